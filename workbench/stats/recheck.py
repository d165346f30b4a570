"""Whether a case broke, where only today's agent can be run again: new trials against stored ones.

Each case gets Fisher's exact test at no more than two numbers of trials, which share its level and
are fixed beforehand by how many stored trials there are. A case may be let go at any time, which
can only make false alarms rarer.
"""

from collections.abc import Sequence
from math import ceil, comb

from workbench.stats.retesting import Finding

MOST_TRIALS = 60
LAST_LOOK = 24
BROKEN_RATE = 0.2
"""Where the stored trials allow it, a case that fell this far is convicted at the first look."""
LET_GO_ABOVE = 0.3
WORTH_A_LAST_LOOK = 0.03
SUSPECT_BELOW = 0.003
THIN = 6
STEP = 3


class Recheck:
    """One case. `level` is its share of the false-alarm rate."""

    def __init__(self, stored_passes: int, stored_trials: int, level: float) -> None:
        self._stored = stored_passes, stored_trials
        self._looks = _looks(stored_trials, level)
        self._level = level / len(self._looks)
        # A few stored passes can prove little, so a case that now mostly fails is left open.
        is_thin = stored_passes == stored_trials < THIN
        starkest = fewer_passes_p(stored_trials, stored_trials, 0, self._looks[-1])
        self._suspect_below = max(WORTH_A_LAST_LOOK if is_thin else SUSPECT_BELOW, starkest)

    def wanted(self, outcomes: Sequence[bool]) -> int:
        """How many more trials to draw, given today's so far."""
        passes, seen = sum(outcomes), len(outcomes)
        ahead = [look for look in self._looks if look > seen]
        if not ahead or self._is_convicted(outcomes):
            return 0
        bar = WORTH_A_LAST_LOOK if seen >= self._looks[0] else LET_GO_ABOVE
        is_ordinary = passes > 0 and self._p(passes, seen) > bar
        is_hopeless = self._p(passes, self._looks[-1]) > self._suspect_below
        return 0 if is_hopeless or is_ordinary else min(ahead[0] - seen, max(STEP, seen // 2))

    def finding(self, outcomes: Sequence[bool]) -> Finding:
        if self._is_convicted(outcomes):
            return "regressed"
        is_low = self._p(sum(outcomes), len(outcomes)) <= self._suspect_below
        return "suspect" if is_low or self.wanted(outcomes) else "cleared"

    def _is_convicted(self, outcomes: Sequence[bool]) -> bool:
        reached = [look for look in self._looks if look <= len(outcomes)]
        return any(self._p(sum(outcomes[:look]), look) <= self._level for look in reached)

    def _p(self, passes: int, trials: int) -> float:
        return fewer_passes_p(*self._stored, passes, trials)


def _looks(stored: int, level: float) -> list[int]:
    """An early look where the stored trials are many; else as many trials as any proof needs."""
    for trials in range(1, LAST_LOOK):
        if fewer_passes_p(stored, stored, ceil(BROKEN_RATE * trials), trials) <= level / 2:
            return [trials, LAST_LOOK]
    enough = (
        n for n in range(LAST_LOOK, MOST_TRIALS) if fewer_passes_p(stored, stored, 0, n) <= level
    )
    return [next(enough, LAST_LOOK)]


def fewer_passes_p(passes: int, trials: int, new_passes: int, new_trials: int) -> float:
    """The chance of so few new passes, were nothing changed."""
    total = passes + new_passes
    ways = sum(comb(new_trials, new) * comb(trials, total - new) for new in range(new_passes + 1))
    return ways / comb(trials + new_trials, total)
