"""When a comparison has seen enough, with the false-verdict rate held however often it looks.

The first pass takes the cases in random order, one trial a side, under a confidence sequence
made by betting (Waudby-Smith and Ramdas, 2024). If the cases run out, planned looks with more
trials a case use what is left of the false-verdict rate.
"""

from collections.abc import Sequence

import numpy as np

from workbench.stats.intervals import Floats, Verdict, paired_interval, verdict
from workbench.stats.power import Forecast, trial_noise

FIRST_CASES = 10
FEWEST_CASES = 8
LARGE_SUITE = 200
HUGE_SUITE = 500

_BETS = np.array([0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 0.95])
# Small differences cost the most trials, so most of the stake goes on the bets that suit them,
# where the suite is large enough for such bets ever to pay.
_CAUTIOUS = np.log([0.01, 0.24, 0.48, 0.16, 0.05, 0.03, 0.03])
_BOLD = np.log([0.01, 0.02, 0.07, 0.2, 0.25, 0.2, 0.25])
_LEVELS = np.array([-1.0, 0.0, 1.0])


def most_trials(cases: int) -> int:
    """The cap on trials a case."""
    return max(_looks(cases))


def _looks(cases: int) -> dict[int, float]:
    """Each look's trials a case, and its share of the false-verdict rate."""
    if cases > HUGE_SUITE:
        return {1: 1.0}
    return {1: 0.6, 2: 0.2, 4: 0.2} if cases > LARGE_SUITE else {1: 0.25, 3: 0.5, 6: 0.25}


class Stopping:
    """One candidate's comparison. Run what `wanted` says and `record` it, until it is None."""

    def __init__(self, cases: int, margin: float, alpha: float) -> None:
        self._cases, self._margin = cases, margin
        self._stakes = _CAUTIOUS if cases > LARGE_SUITE else _BOLD
        self._alphas = {trials: alpha * share for trials, share in _looks(cases).items()}
        self.wanted: tuple[int, int] | None = (min(FIRST_CASES, cases), 1) if cases else None
        """The first so many cases, with so many trials a side."""
        self.delta = 0.0
        self.interval = (-1.0, 1.0)

    @property
    def verdict(self) -> Verdict:
        return verdict(self.interval, self._margin)

    def record(
        self, baseline: Sequence[Sequence[bool | None]], candidate: Sequence[Sequence[bool | None]]
    ) -> None:
        """Take in every outcome so far, by case and trial. None is an error.

        Each end of the interval counts the errors against itself, so they never make a verdict.
        """
        before, after = np.array(baseline, dtype=float), np.array(candidate, dtype=float)
        cases, trials = before.shape
        alpha = self._alphas[trials]
        worst = _rates(before, 1), _rates(after, 0)
        best = _rates(before, 0), _rates(after, 1)
        self.delta = float(np.mean(_rates(after, 0) - _rates(before, 0)))
        if trials == 1:
            low = _lowest_mean(_count(worst[1] - worst[0]), self._stakes, alpha / 2)
            high = -_lowest_mean(_count(best[0] - best[1]), self._stakes, alpha / 2)
        else:
            low, high = paired_interval(*worst, 1 - alpha)[0], paired_interval(*best, 1 - alpha)[1]
        self.interval = (low, high)
        outage = np.isnan(before + after).mean() > 0.5
        if self.verdict != "inconclusive" or outage:
            self.wanted = None
        elif cases < self._cases:
            step = _step(_rates(after, 0) - _rates(before, 0), self._stakes, alpha / 2)
            self.wanted = (min(self._cases, cases + step), 1)
        else:
            self.wanted = self._next_look(np.nan_to_num(before), np.nan_to_num(after))

    def _next_look(self, before: Floats, after: Floats) -> tuple[int, int] | None:
        """More trials of every case, unless even the last look could hardly give a verdict."""
        trials = before.shape[1]
        later = [look for look in self._alphas if look > trials]
        if not later:
            return None
        if trials > 1:
            each = np.full(self._cases, float(trials))
            noise = sum(trial_noise(side.sum(axis=1), each) or 0.0 for side in (before, after))
            changes = after.mean(axis=1) - before.mean(axis=1)
            forecast = Forecast(changes, noise, 1 - self._alphas[later[-1]], self._margin)
            if not forecast.could_settle(later[-1] / trials):
                return None
        return self._cases, later[0]


def _rates(outcomes: Floats, errors_as: float) -> Floats:
    return np.asarray(np.nan_to_num(outcomes, nan=errors_as).mean(axis=1))


def _count(changes: Floats) -> Floats:
    return np.asarray((changes[:, None] == _LEVELS).sum(axis=0), dtype=float)


def _log_wealth(counts: Floats, stakes: Floats, mean: float) -> float:
    """What betting that the mean change is above `mean` has made of one unit."""
    gains = np.log1p(np.outer(_BETS, (_LEVELS - mean) / (1 + mean)))
    return float(np.logaddexp.reduce(stakes + gains @ counts))


def _lowest_mean(counts: Floats, stakes: Floats, alpha: float) -> float:
    """Wealth falls as the mean rises; those means where it reaches 1 / alpha are ruled out."""
    low, high = -1.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        if _log_wealth(counts, stakes, middle) >= -np.log(alpha):
            low = middle
        else:
            high = middle
    return low


def _step(changes: Floats, stakes: Floats, alpha: float) -> int:
    """Many cases a round while a verdict is far off, and few when it is near."""
    lead = max(0.0, *(_log_wealth(_count(side), stakes, 0) for side in (changes, -changes)))
    return max(FEWEST_CASES, int(1.4 * (-np.log(alpha) - lead) * np.sqrt(len(changes))))
