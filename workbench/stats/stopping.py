"""When a comparison has seen enough, with the false-verdict rate held however often it looks.

The first pass takes the cases in random order, one trial a side, under a confidence sequence
made by betting (Waudby-Smith and Ramdas, 2024). If the cases run out, planned looks with more
trials a case share what is left of the false-verdict rate, all at one critical value.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from workbench.stats.intervals import Floats, Mask
from workbench.stats.trial_noise import is_settled, observe, suite_interval

FIRST_CASES = 10
FEWEST_CASES = 8
LARGE_SUITE = 200
MOST_TRIALS_IN_ALL = 2000
"""For each variant. The last look is the first that reaches it."""
GROWTH = 1.35
CONFIRMING_SHARE = 0.4
"""The false-verdict rate for going on after a fixed number of trials, as a share of the usual."""

Outcomes = Sequence[Sequence[bool | None]]
"""By case and trial. None is an error."""

_BETS = np.array([0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 0.95])
# Small differences cost the most trials, so most of the stake goes on the bets that suit them,
# where the suite is large enough for such bets ever to pay.
_CAUTIOUS = np.log([0.01, 0.24, 0.48, 0.16, 0.05, 0.03, 0.03])
_BOLD = np.log([0.01, 0.02, 0.07, 0.2, 0.25, 0.2, 0.25])
_LEVELS = np.array([-1.0, 0.0, 1.0])


def looks(cases: int, after: int = 1) -> list[int]:
    """The trials a case at each look that follows so many."""
    last, planned = max(MOST_TRIALS_IN_ALL / cases, 2 * after, 4), [after]
    while planned[-1] < last:
        planned.append(max(planned[-1] + 1, round(planned[-1] * GROWTH)))
    return planned[1:]


def look_confidence(planned: Sequence[int], alpha: float) -> float:
    """The level at which any of the looks misses with chance alpha (Siegmund's approximation)."""
    steps, z = np.diff(np.log(planned)), np.arange(1.5, 8, 0.005)
    crossings = (steps * np.exp(-0.583 * np.outer(z, np.sqrt(steps)))).sum(axis=1)
    misses = 2 * ndtr(-z) + z * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * crossings
    return float(1 - 2 * ndtr(-z[np.argmax(misses <= alpha)]))


class Stopping:
    """One candidate's comparison. Run what `wanted` says and `record` it, until it is None.

    With `after`, it goes on from a comparison that has been looked at after so many trials a case.
    """

    def __init__(self, cases: int, margin: float, alpha: float, after: int = 0) -> None:
        self._cases, self._margin, self._is_large = cases, margin, cases > LARGE_SUITE
        self._stakes = _CAUTIOUS if self._is_large else _BOLD
        self._first_alpha = alpha * (0.75 if self._is_large else 0.1)
        self.looks = looks(cases, after or 1)
        rest = alpha * CONFIRMING_SHARE if after else alpha - self._first_alpha
        self.confidence = look_confidence(self.looks, rest)
        first = (cases, self.looks[0]) if after else (min(FIRST_CASES, cases), 1)
        self.wanted: tuple[int, int] | None = first
        """The first so many cases, with so many trials a side."""
        self.delta = 0.0
        self.interval = (-1.0, 1.0)

    def record(self, baseline: Outcomes, candidate: Outcomes, saves: bool, accepted: Mask) -> None:
        """Take in every outcome so far. A loss on an `accepted` case does not decide anything.

        It stops when the result is settled, whichever way the errors might have gone.
        """
        before, after = np.array(baseline, dtype=float), np.array(candidate, dtype=float)
        cases, trials = before.shape
        changes = np.nan_to_num(after).mean(axis=1) - np.nan_to_num(before).mean(axis=1)
        readings = self._readings(before, after)
        self.delta, self.interval = float(changes.mean()), (readings[0][0], readings[-1][1])
        counted = ~(accepted & (changes < 0))
        if self.interval[0] <= 0 and counted.any() and not counted.all():
            readings = self._readings(before[counted], after[counted])
        is_known = all(is_settled(reading, self._margin, saves) for reading in readings)
        # Nothing in a small suite is shipped until every case has had two trials to show a break.
        may_stop = trials > 1 or self._is_large or readings[0][1] < 0
        is_outage = np.isnan(before + after).mean() > 0.5
        if is_outage or (may_stop and is_known):
            self.wanted = None
        elif cases < self._cases:
            step = _step(changes, self._stakes, self._first_alpha / 2)
            self.wanted = (min(self._cases, cases + step), 1)
        else:
            self.wanted = next(((cases, look) for look in self.looks if look > trials), None)

    def _readings(self, before: Floats, after: Floats) -> list[tuple[float, float]]:
        """The interval had the errors all gone against the candidate, and all for it."""
        ways = (0, 1) if np.isnan(before + after).any() else (0,)
        return [
            self._interval(np.nan_to_num(before, nan=1 - way), np.nan_to_num(after, nan=way))
            for way in ways
        ]

    def _interval(self, before: Floats, after: Floats) -> tuple[float, float]:
        cases, trials = before.shape
        if trials == 1:
            changes, alpha = (after - before)[:, 0], self._first_alpha / 2
            low, high = (_lowest_mean(_count(c), self._stakes, alpha) for c in (changes, -changes))
            return low, -high
        old, new = (
            observe(side.sum(axis=1).astype(np.int64), np.full(cases, trials))
            for side in (before, after)
        )
        return suite_interval(old, new, self.confidence)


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
