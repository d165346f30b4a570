"""When a comparison has seen enough, with the false-verdict rate held however often it looks.

The first pass takes the cases in random order, one trial a side, under a confidence sequence
made by betting (Waudby-Smith and Ramdas, 2024). If the cases run out, planned looks with more
trials a case share what is left of the false-verdict rate, all at one critical value.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from workbench.stats.intervals import Floats, Mask
from workbench.stats.trial_noise import is_settled, observe, observe_scores, suite_interval

FIRST_CASES = 10
FEWEST_CASES = 8
LARGE_SUITE = 200
MOST_TRIALS_IN_ALL = 2000
"""For each variant. The last look is the first that reaches it."""
GROWTH = 1.35
CONFIRMING_SHARE = 0.2
"""The false-verdict rate for going on after a fixed number of trials, as a share of the usual."""

Interval = tuple[float, float]

_BETS = np.array([0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 0.95])
# Small differences cost the most trials, so most of the stake goes on the bets that suit them,
# where the suite is large enough for such bets ever to pay.
_CAUTIOUS = np.log([0.01, 0.24, 0.48, 0.16, 0.05, 0.03, 0.03])
_BOLD = np.log([0.01, 0.02, 0.07, 0.2, 0.25, 0.2, 0.25])


class Table(NamedTuple):
    """One measure by case and trial, from 0 to 1. NaN is an error."""

    before: Floats
    after: Floats
    accepted: Mask
    """The cases on which a loss decides nothing."""
    is_score: bool = False

    @property
    def changes(self) -> Floats:
        return np.asarray(
            np.nan_to_num(self.after).mean(axis=1) - np.nan_to_num(self.before).mean(axis=1)
        )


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
        """Of each look. Several measures share what it leaves."""
        first = (cases, self.looks[0]) if after else (min(FIRST_CASES, cases), 1)
        self.wanted: tuple[int, int] | None = first
        """The first so many cases, with so many trials a side."""
        self.fewest_trials = 0
        self.may_leave_cases = True
        """Whether a plain gain may end the first pass of a large suite."""

    def record(self, tables: Sequence[Table], saves: bool) -> list[tuple[float, float, float]]:
        """Take in every outcome so far. Gives each measure's difference, and its interval's ends.

        It stops when the result is settled, whichever way the errors might have gone.
        """
        assert self.wanted is not None
        cases, trials = self.wanted
        readings = [self._readings(table, len(tables)) for table in tables]
        found = [
            (float(table.changes.mean()), worst[0], best[1])
            for table, (worst, best) in zip(tables, readings, strict=True)
        ]
        for place, table in enumerate(tables):
            counted = ~(table.accepted & (table.changes < 0))
            if found[place][1] <= 0 and counted.any() and not counted.all():
                rest = table._replace(before=table.before[counted], after=table.after[counted])
                readings[place] = self._readings(rest, len(tables))
        worst, best = zip(*readings, strict=True)
        is_known = all(self._are_settled(reading, saves) for reading in (worst, best))
        # Nothing in a small suite is shipped until every case has had two trials to show a break.
        is_a_switch = saves and not any(low > 0 for low, _ in worst)
        may_leave = cases == self._cases or (self.may_leave_cases and not is_a_switch)
        has_run_enough = (
            trials > 1 or (self._is_large and may_leave)
        ) and trials >= self.fewest_trials
        may_stop = has_run_enough or any(high < 0 for _, high in worst)
        is_outage = np.isnan(tables[0].before + tables[0].after).mean() > 0.5
        if is_outage or (may_stop and is_known):
            self.wanted = None
        elif cases < self._cases:
            step = min(
                _step(table.changes, self._stakes, self._first_alpha / 2) for table in tables
            )
            self.wanted = (min(self._cases, cases + step), 1)
        else:
            self.wanted = next(((cases, look) for look in self.looks if look > trials), None)
        return found

    def _are_settled(self, intervals: Sequence[Interval], saves: bool) -> bool:
        has_moved = any(low > 0 or high < 0 for low, high in intervals)
        return has_moved or all(is_settled(found, self._margin, saves) for found in intervals)

    def _readings(self, table: Table, measures: int) -> tuple[Interval, Interval]:
        """The interval had the errors all gone against the candidate, and all for it."""
        found = [
            self._interval(
                np.nan_to_num(table.before, nan=1 - way),
                np.nan_to_num(table.after, nan=way),
                table.is_score,
                measures,
            )
            for way in ((0, 1) if np.isnan(table.before + table.after).any() else (0,))
        ]
        return found[0], found[-1]

    def _interval(self, before: Floats, after: Floats, is_score: bool, measures: int) -> Interval:
        cases, trials = before.shape
        if trials == 1:
            changes, alpha = (after - before)[:, 0], self._first_alpha / 2 / measures
            low, high = (_lowest_mean(side, self._stakes, alpha) for side in (changes, -changes))
            return low, -high
        each = np.full(cases, trials)
        old, new = (
            observe_scores(side.sum(axis=1), (side**2).sum(axis=1), each)
            if is_score
            else observe(side.sum(axis=1).astype(np.int64), each)
            for side in (before, after)
        )
        return suite_interval(old, new, 1 - (1 - self.confidence) / measures)


def _log_wealth(changes: Floats, stakes: Floats, mean: float) -> float:
    """What betting that the mean change is above `mean` has made of one unit."""
    gains = np.log1p(np.outer(_BETS, (changes - mean) / (1 + mean)))
    return float(np.logaddexp.reduce(stakes + gains.sum(axis=1)))


def _lowest_mean(changes: Floats, stakes: Floats, alpha: float) -> float:
    """Wealth falls as the mean rises; those means where it reaches 1 / alpha are ruled out."""
    low, high = -1.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        if _log_wealth(changes, stakes, middle) >= -np.log(alpha):
            low = middle
        else:
            high = middle
    return low


def _step(changes: Floats, stakes: Floats, alpha: float) -> int:
    """Many cases a round while a verdict is far off, and few when it is near."""
    lead = max(0.0, *(_log_wealth(side, stakes, 0) for side in (changes, -changes)))
    return max(FEWEST_CASES, int(1.4 * (-np.log(alpha) - lead) * np.sqrt(len(changes))))
