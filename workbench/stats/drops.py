"""Where a lasting drop began in a series of runs, found run by run as each comes in.

After each run, the latest few are tested against the steady runs before them, case by case, with
the exact form of the Cochran-Mantel-Haenszel test. Adding, removing or editing cases therefore
moves nothing. The worst of the latest runs is left out of the test, so no single run can alert.
Arrays have a row for each run and a column for each case.
"""

from dataclasses import dataclass, field

import numpy as np

from workbench.stats.intervals import Floats, Ints, log_choose

LONGEST_WINDOW = 14
LONGEST_REFERENCE = 30
LONGEST_MEMORY = 90
CAUTION = 8
DROP_BELOW = 1e-3
"""The p-value that raises an alert. It was set by simulation, as tests on one series overlap."""
RECOVERY_BELOW = 1e-3
WORTH_TESTING = 2.0
"""Below this many standard deviations, the exact test cannot come near either p-value."""
BLIP = 12.0
"""A squared deviation of this many times the usual one is no ordinary variation."""
MEDIAN_CHI_SQUARE = 0.455


@dataclass
class Drop:
    """Positions in the series."""

    began: int
    detected: int
    reference: list[int] = field(repr=False)
    ended: int | None = None


def find_drops(passes: Ints, trials: Ints) -> list[Drop]:
    """Each lasting drop. One that never ends becomes the level that the next is measured from."""
    series = _Series(passes, trials)
    drops: list[Drop] = []
    lasting: list[Drop] = []
    level: list[int] = []
    for run in list(series.usable):
        level.append(run)
        if series.was_a_blip(level):
            series.usable.remove(level.pop(-3))
        if lasting and (back := series.recovery(level, lasting[-1].reference)):
            while lasting and series.is_back(back, level[: -len(back)], lasting[-1].reference):
                ended = lasting.pop()
                ended.ended = back[0]
            level = [*ended.reference, *back]
        elif window := series.fall(level):
            drops.append(Drop(window[0], run, level[: -len(window)][-LONGEST_REFERENCE:]))
            lasting.append(drops[-1])
            level = window
    return drops


class _Series:
    def __init__(self, passes: Ints, trials: Ints) -> None:
        self._counts = np.stack([passes, trials], axis=1).astype(float)
        self.usable = np.flatnonzero(trials.any(axis=1)).tolist()
        """The runs with a trial in them, less the blips seen so far."""

    def fall(self, level: list[int]) -> list[int]:
        """The latest runs, if they lie lastingly below those before them."""
        for size in self._likeliest(level, sign=1):
            window = level[-size:]
            reference = level[:-size][-LONGEST_REFERENCE:]
            gaps = self._gaps(window, reference)
            if size > 1 and min(gaps[0], gaps[-1], np.median(gaps)) >= gaps.mean() / 2 > 0:
                rest = np.delete(window, gaps.argmax()).tolist()
                log_p = _log_p(self._sum(rest), self._sum(reference))
                return window if log_p < np.log(DROP_BELOW) * self._dispersion(window[0]) else []
        return []

    def recovery(self, level: list[int], old: list[int]) -> list[int]:
        """The latest runs, if they have risen from the fallen level back to the `old` one."""
        for size in self._likeliest(level, sign=-1)[:1]:
            window, fallen = level[-size:], level[:-size][-LONGEST_REFERENCE:]
            log_p = _log_p(self._sum(fallen), self._sum(window))
            if log_p < np.log(RECOVERY_BELOW) and self.is_back(window, fallen, old):
                return window
        return []

    def was_a_blip(self, level: list[int]) -> bool:
        """Whether the third run from the end fell far, and the two since are back as before."""
        reference, latest = level[-LONGEST_REFERENCE - 3 : -3], level[-3:]
        score = _scores(self._counts[latest[0]], self._sum([*reference, latest[0]]))
        if score < BLIP**0.5 or score**2 < BLIP * self._dispersion(latest[0]):
            return False
        fall, *since = self._gaps(latest, reference)
        return bool(max(since) < fall / 4)

    def is_back(self, window: list[int], fallen: list[int], old: list[int]) -> bool:
        """Whether most of the fall has been made up."""
        return bool(self._gaps(window, old).mean() < self._gaps(fallen, old).mean() / 3)

    def _likeliest(self, level: list[int], sign: int) -> list[int]:
        """The numbers of latest runs that stand out, below (1) or above (-1): furthest first."""
        latest = self._counts[level[: -LONGEST_WINDOW - LONGEST_REFERENCE - 1 : -1]].cumsum(axis=0)
        sizes = np.arange(1, min(LONGEST_WINDOW, len(level) - 1) + 1)
        totals = latest[np.minimum(sizes + LONGEST_REFERENCE, len(latest)) - 1]
        scores = sign * _scores(latest[sizes - 1], totals)
        return [int(sizes[i]) for i in np.argsort(-scores) if scores[i] > WORTH_TESTING]

    def _dispersion(self, before: int) -> float:
        """How much more the earlier runs vary than chance explains, erring high where they are few.

        It is taken from the steps between neighbours, of which a lasting drop spoils only one.
        """
        runs = self._counts[[run for run in self.usable if run < before][-LONGEST_MEMORY:]]
        steps = _scores(runs[1:], runs[1:] + runs[:-1]) ** 2
        if not steps.size:
            return 1.0
        usual = steps[steps <= BLIP * max(1.0, float(np.median(steps)) / MEDIAN_CHI_SQUARE)]
        return 1 + max(0.0, float(usual.mean()) - 1) * (1 + CAUTION / usual.size)

    def _gaps(self, runs: list[int], reference: list[int]) -> Floats:
        """How far each run's pass rate is below the reference's, on the cases that both have."""
        passes, trials = self._sum(reference)
        counts = self._counts[runs] * (trials > 0)
        expected = counts[:, 1] @ (passes / np.maximum(trials, 1))
        shortfall = expected - counts[:, 0].sum(axis=1)
        return np.asarray(shortfall / np.maximum(counts[:, 1].sum(axis=1), 1))

    def _sum(self, runs: list[int]) -> Floats:
        return np.asarray(self._counts[runs].sum(axis=0))


def _scores(parts: Floats, totals: Floats) -> Floats:
    """By how many standard deviations each part's passes fall short of its share of the total."""
    drawn, everything = parts[..., 1, :], np.maximum(totals[..., 1, :], 1)
    rate = totals[..., 0, :] / everything
    shortfall = (drawn * rate - parts[..., 0, :]).sum(axis=-1)
    variance = drawn * rate * (1 - rate) * (everything - drawn) / np.maximum(everything - 1, 1)
    return np.asarray(shortfall / np.sqrt(np.maximum(variance.sum(axis=-1), 1e-12)))


def _log_p(lower: Floats, higher: Floats) -> float:
    """The log of the chance of so few passes in `lower`, were each case the same in both."""
    chances, room = np.ones(1), 0
    for (passed, drawn), (others, rest) in zip(lower.T.tolist(), higher.T.tolist(), strict=True):
        total = passed + others
        possible = np.arange(max(0, total - rest), min(total, drawn) + 1)
        if len(possible) > 1:
            ways = log_choose(drawn, possible) + log_choose(rest, total - possible)
            chances = np.convolve(chances, np.exp(ways - log_choose(drawn + rest, total)))
            room += int(passed - possible[0])
    return float(np.log(max(chances[: room + 1].sum(), 1e-300)))
