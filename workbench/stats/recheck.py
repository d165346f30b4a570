"""Whether a case broke, where only today's agent can be run again: new trials against stored ones.

Each case gets one Fisher's exact test, on a number of trials that is fixed beforehand by how many
stored trials there are. A case may be let go early, which can only make false alarms rarer.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import comb

from workbench.stats.retesting import Finding

MOST_TRIALS = 60
ENOUGH_FOR_POWER = 24
BROKEN_RATE = 0.2
"""Where the stored trials allow it, a case that fell this far can be convicted."""
LET_GO_ABOVE = 0.3
SUSPECT_BELOW = 0.01
STEP = 3


class Recheck:
    """One case. `level` is its share of the false-alarm rate."""

    def __init__(self, stored_passes: int, stored_trials: int, level: float) -> None:
        self._stored = stored_passes, stored_trials
        self._level = level
        self._planned = _planned_trials(stored_trials, level)
        # With too few stored trials to prove anything, a case that now always fails stays open.
        starkest = _fisher(stored_trials, stored_trials, 0, self._planned)
        self._suspect_below = max(SUSPECT_BELOW, starkest)

    def wanted(self, outcomes: Sequence[bool]) -> int:
        """How many more trials to draw, given today's so far."""
        left = self._planned - len(outcomes)
        if left <= 0 or not outcomes:
            return 0
        passes = sum(outcomes)
        is_hopeless = self._p(passes, self._planned) > self._suspect_below
        is_ordinary = passes > 0 and self._p(passes, len(outcomes)) > LET_GO_ABOVE
        return 0 if is_hopeless or is_ordinary else min(left, max(STEP, len(outcomes) // 2))

    def finding(self, outcomes: Sequence[bool]) -> Finding:
        if self.wanted(outcomes):
            return "suspect"
        p_value = self._p(sum(outcomes), len(outcomes))
        if len(outcomes) < self._planned:
            return "cleared"
        if p_value <= self._level:
            return "regressed"
        return "suspect" if p_value <= self._suspect_below else "cleared"

    def _p(self, passes: int, trials: int) -> float:
        return _fisher(*self._stored, passes, trials)


def _planned_trials(stored: int, level: float) -> int:
    for trials in range(1, MOST_TRIALS):
        passes = round(BROKEN_RATE * trials + 0.5) if trials < ENOUGH_FOR_POWER else 0
        if _fisher(stored, stored, passes, trials) <= level:
            return trials
    return ENOUGH_FOR_POWER


def _fisher(passes: int, trials: int, new_passes: int, new_trials: int) -> float:
    """The chance of so few new passes, were nothing changed."""
    total = passes + new_passes
    ways = sum(comb(new_trials, new) * comb(trials, total - new) for new in range(new_passes + 1))
    return ways / comb(trials + new_trials, total)
