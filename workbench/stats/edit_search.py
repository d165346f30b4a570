"""Which trials to ask for next, to tell whether an edit of a prompt is worth keeping.

A race asks whether the edit mends the cases that it aims at, and a screen whether it breaks any
that passed. Both weigh "some of these cases moved" against "none did". How flaky a case is likely
to be is learnt from the suite itself, so a steady agent needs fewer trials than a noisy one.

A row of counts is a case's good trials, then its bad ones. All this only steers a search. No
reported figure rests on it: those come from one look at fresh trials.
"""

from abc import ABC, abstractmethod
from typing import Literal

import numpy as np

from workbench.stats.intervals import Floats, Ints

_RATES = np.array([0.003, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.997])
_USUAL = np.array([0.2, 0.08, 0.07, 0.06, 0.06, 0.07, 0.1, 0.14, 0.22])
"""How common each rate is, before the suite has shown its own."""
_LOG_CHANCES = np.log([_RATES, 1 - _RATES])
USUAL_WEIGHT = 8
"""In cases."""
FITTING_STEPS = 10
SMALLEST_MOVE = 0.19

# The thresholds are Bayes factors, set by simulation for the most gain from a number of trials.
MENDED_SHARES = (0.5, 0.95)
FIRST_TRIALS, MOST_UNAIMED, MOST_IN_A_RACE = 2, 12, 24
HOPEFUL_ABOVE, MOST_A_HOPEFUL = 2.0, 5
DROP_BELOW, PROMISING_ABOVE, WIN_ABOVE, WIN_AT_THE_END = 0.5, 2.5, 9.0, 3.0
FEWEST_FRESH, LEAST_LEAD = 2, 2

BROKEN_SHARES, FEW_CASES = (0.1, 0.25), 3
SMALLEST_STEP, STEPS = 6, 8
LARGE_SCREEN = 100
"""Of more cases, nearly every step has a suspect, so the rest do not wait for it."""
BROKE_ABOVE, SUSPECT_ABOVE, HELD_BELOW = 6.0, 3.0, 0.25
MOST_A_CASE, MOST_PASSES, FOLLOW_UPS = 6, 3, 20

Outcome = Literal["won", "tied", "lost"]


def usual_trials(cases: int, *, is_a_repair: bool = False) -> int:
    """The default cap. A repair ends in a comparison on every case, so it gets more."""
    return max(300, cases * (14 if is_a_repair else 10))


def likely_rates(counts: Floats) -> Floats:
    """Each case's expected rate, with the prior fitted to all of them."""
    fits = _fits(counts)
    return np.asarray(_normalised(fits * _prior(fits)) @ _RATES)


def _prior(fits: Floats) -> Floats:
    """By expectation and maximisation."""
    prior = _USUAL
    for _ in range(FITTING_STEPS):
        prior = (prior * (1 / (fits @ prior) @ fits) + USUAL_WEIGHT * _USUAL) / (
            len(fits) + USUAL_WEIGHT
        )
    return prior


def _fits(counts: Floats | Ints) -> Floats:
    logs = counts @ _LOG_CHANCES
    return np.asarray(np.exp(logs - logs.max(axis=1, keepdims=True)))


def _normalised(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


class Duel(ABC):
    """Call `wanted`, run those trials and `record` them, until nothing is wanted.

    `known` has the incumbent's counts on every case so far, and `entered` the rows to try.
    """

    def __init__(self, known: Floats, entered: Ints, moves: Floats) -> None:
        self._known, self._entered, self._moves = known.astype(float), entered, moves
        self.fresh = np.zeros((len(entered), 2, 2), dtype=np.int64)
        """By entered case: the counts of the incumbent's new trials, then of the edit's."""

    @abstractmethod
    def wanted(self) -> Ints:
        """For each entered case, how many more trials of the incumbent and of the edit."""

    @property
    def is_settled(self) -> bool:
        return not self.wanted().any()

    def record(self, place: int, side: int, is_good: bool) -> None:
        """Take in one trial of the entered case at `place`. Side 0 is the incumbent."""
        self.fresh[place, side, 0 if is_good else 1] += 1

    def odds_by_case(self) -> Floats:
        """The Bayes factor that the edit moved each case."""
        counts = self._known.copy()
        counts[self._entered] += self.fresh[:, 0]
        fits = _fits(counts)
        prior = _prior(fits)
        stuck = np.diag(~self._moves.any(axis=1))
        moved = _normalised(self._moves * prior + stuck)
        before, after = (fits * prior)[self._entered], _fits(self.fresh[:, 1])
        return np.asarray((before @ moved * after).sum(axis=1) / (before * after).sum(axis=1))

    @property
    def _trials(self) -> Ints:
        return np.asarray(self.fresh.sum(axis=2))


def _pooled(odds: Floats, shares: tuple[float, ...]) -> float:
    """The Bayes factor that one of these shares of the cases moved."""
    logs = np.log1p(np.outer(shares, odds - 1)).sum(axis=1)
    return float(np.exp(np.minimum(logs, 500)).mean())


class EditRace(Duel):
    """The edit runs alone while it may be a dud, and then beside fresh trials of the incumbent.

    An edit that `is_unaimed` may mend any few of its targets, so it meets more of them before it
    is dropped. One that `may_tie` needs no gain.
    """

    def __init__(
        self, known: Floats, entered: Ints, *, is_unaimed: bool = False, may_tie: bool = False
    ) -> None:
        super().__init__(known, entered, np.subtract.outer(_RATES, _RATES) <= -SMALLEST_MOVE)
        self._may_tie = may_tie
        self._fewest = max(FIRST_TRIALS, min(len(entered), MOST_UNAIMED) * is_unaimed)
        self._any = (min(1 / len(entered), MENDED_SHARES[0]), *MENDED_SHARES)

    def wanted(self) -> Ints:
        trials, wanted, odds = self._trials, np.zeros_like(self._trials), self.odds_by_case()
        (old, new), (good, bad) = trials.sum(axis=0), self.fresh[:, 1].T
        if self.outcome == "won":
            return wanted
        goes_on = new < self._fewest or _pooled(odds, MENDED_SHARES) >= DROP_BELOW
        hopefuls = np.flatnonzero((odds > HOPEFUL_ABOVE) & (bad == 0) & (good < MOST_A_HOPEFUL))
        is_over = new >= MOST_IN_A_RACE or not (goes_on or hopefuls.size)
        is_promising = _pooled(odds, self._any) > PROMISING_ABOVE or (is_over and self._may_tie)
        is_promising |= bool((good[bad == 0] >= MOST_A_HOPEFUL).any())
        if is_promising and (owed := max(FEWEST_FRESH, (good.sum() + 1) // 2) - old) > 0:
            for _ in range(owed):
                wanted[np.argmax(good + trials[:, 1] / 2 - trials[:, 0] - wanted[:, 0]), 0] += 1
        elif not is_over and goes_on:
            for _ in range(max(1, new // 3) if new >= FIRST_TRIALS else FIRST_TRIALS):
                wanted[np.argmin(trials[:, 1] + wanted[:, 1]), 1] += 1
        elif not is_over:
            wanted[hopefuls, 1] = 1
        return wanted

    @property
    def outcome(self) -> Outcome:
        old, new = self._trials.sum(axis=0)
        old_good, new_good = self.fresh[:, :, 0].sum(axis=0)
        if old < FEWEST_FRESH:
            return "lost"
        lead = new_good - old_good * new / old
        bar = WIN_AT_THE_END if new >= MOST_IN_A_RACE else WIN_ABOVE
        if lead >= LEAST_LEAD and _pooled(self.odds_by_case(), self._any) > bar:
            return "won"
        return "tied" if self._may_tie and lead >= 0 else "lost"


class Screen(Duel):
    """One trial of the edit on each case in turn, and more of both sides where it fails.

    On a noisy suite it then goes round again, until a break of several cases is unlikely.
    """

    def __init__(self, known: Floats, entered: Ints) -> None:
        super().__init__(known, entered, np.subtract.outer(_RATES, _RATES) >= SMALLEST_MOVE)
        cases = max(2, len(entered))
        self._several = tuple(np.clip(FEW_CASES / cases, BROKEN_SHARES, 0.9))
        self._any = (1 / cases, *self._several)

    def wanted(self) -> Ints:
        trials, wanted, odds = self._trials, np.zeros_like(self._trials), self.odds_by_case()
        if _pooled(odds, self._any) > BROKE_ABOVE:
            return wanted
        has_room = trials.sum() < FOLLOW_UPS + MOST_PASSES * len(trials)
        places = np.flatnonzero((odds > SUSPECT_ABOVE) & (trials[:, 1] < MOST_A_CASE) & has_room)
        if not places.size or len(trials) > LARGE_SCREEN:
            waiting = np.flatnonzero(trials[:, 1] == 0)
            if not waiting.size and has_room and _pooled(odds, self._several) > HELD_BELOW:
                waiting = np.argsort(-odds / np.sqrt(trials[:, 1]), kind="stable")
            places = np.union1d(places, waiting[: max(SMALLEST_STEP, len(trials) // STEPS)])
        known = self._known[self._entered].sum(axis=1) + trials[:, 0]
        is_edits_turn = (known >= trials[:, 1]) | (self.fresh[:, 1, 1] == 0)
        wanted[places, is_edits_turn[places].astype(int)] = 1
        return wanted

    @property
    def is_settled(self) -> bool:
        """If the trials run out, it is enough that every case was tried and none is a suspect."""
        is_clear = self._trials[:, 1].all() and not (self.odds_by_case() > SUSPECT_ABOVE).any()
        return bool(is_clear) or super().is_settled

    @property
    def broken(self) -> Ints:
        """The places of the entered cases that seem broken, the plainest first."""
        odds = self.odds_by_case()
        order = np.argsort(-odds, kind="stable")
        is_broken = _pooled(odds, self._any) > 1 + 1e-9
        return order[: max(1, int((odds > SUSPECT_ABOVE).sum())) if is_broken else 0]
