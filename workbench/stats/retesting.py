"""Which trials to ask for next, to tell the cases that broke from those that are only flaky.

First a screen, one trial at a time on whichever side tells more, drops the cases that look
unchanged. The rest share the false-alarm rate by how broken they look, and are judged on fresh
pairs of trials alone.

A row of counts is baseline passes, baseline failures, candidate passes, candidate failures. The
priors here decide where trials go and how much power they have. No false-alarm rate rests on them.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.special import expit

from workbench.stats.intervals import Floats, Ints, Mask

_RATES = np.array([0.005, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.995])
# Most real cases nearly always pass or nearly always fail. The weights were tuned by simulation,
# for the most breaks found in the fewest trials over reliable, mixed and flaky suites.
_UNCHANGED = np.array([0.787, 0.03, 0.016, 0.016, 0.005, 0.005, 0.008, 0.011, 0.122])
_BEFORE_A_BREAK = np.array([0, 0, 0, 0.002, 0.01, 0.025, 0.04, 0.105, 0.818])
_AFTER_A_BREAK = np.array([0.35, 0.09, 0.27, 0.125, 0.135, 0.02, 0.01, 0, 0])
_SMALLEST_BREAK = 0.19
Outcomes = Sequence[bool | None]
Finding = Literal["regressed", "suspect", "cleared"]

SCREEN_ROUNDS = 4
PAIRS_BY_ROUND = (2, 2, 2, 3, 5, 8, 14, 24)
CLEAR_BELOW = 0.49
"""The Bayes factor at which a case is let go: with no failure, after three passes."""
NEARLY_ALL = 0.9
GRACE_PAIRS = 1.5
"""Past this many pairs a real break should have shown, so the bar for staying open rises."""
CONFIRM_ABOVE = 50.0
"""The Bayes factor that ends a case's screen, and above which it is never let go."""
PRIOR_ODDS = 0.01
MOST_REMEMBERED = 8
STALE = 0.05
"""Agents drift, so history counts as a few trials at most, and has this chance of being wrong."""
FEW_CASES, FEW_SHARE = 4, 0.2
PATIENCE = 3
"""Rounds in a row with nothing but errors, after which a case is left unsettled."""


def _log_chances(baseline: Floats, candidate: Floats) -> Floats:
    return np.log([baseline, 1 - baseline, candidate, 1 - candidate])


_weights = np.outer(_BEFORE_A_BREAK, _AFTER_A_BREAK)
_weights *= np.subtract.outer(_RATES, _RATES) >= _SMALLEST_BREAK
_before, _after = (_RATES[index] for index in np.nonzero(_weights))
_BREAK_PRIOR = np.log(_weights[_weights > 0] / _weights.sum())
_BROKEN = _log_chances(_before, _after)
_MIDWAY = _log_chances((_before + _after) / 2, (_before + _after) / 2)
_SAME = _log_chances(_RATES, _RATES)


def log_odds(counts: Floats) -> Floats:
    """The log Bayes factor of a break against no change."""
    return _log_sum(_broken(counts)) - _log_sum(_same(counts))


def baseline_tells_more(counts: Floats) -> Mask:
    """Whether a break and no change disagree most about the baseline's next trial."""
    broken, same = _shares(_broken(counts)), _shares(_same(counts))
    overlap = np.sqrt((broken @ np.exp(_BROKEN).T) * (same @ np.exp(_SAME).T))
    return np.asarray(overlap[:, :2].sum(axis=1) < overlap[:, 2:].sum(axis=1))


def log_evidence(earlier: Floats, pairs: Floats) -> Floats:
    """The log of an e-process against "the candidate is no worse", on fresh `pairs` of trials.

    Each break is scored against both sides passing at the rate midway between its two. For a pair
    that ratio has a mean of at most 1 whenever the candidate is no worse, whatever the true rates.
    The `earlier` counts only choose how to mix the breaks.
    """
    mixture = _broken(earlier)
    return _log_sum(mixture + pairs @ (_BROKEN - _MIDWAY)) - _log_sum(mixture)


def convicted(log_e: Floats, weights: Floats, alpha: float) -> Mask:
    """The cases for which every set that holds them has a weighted mean e-value of 1 / alpha.

    The set of unchanged cases ever reaches that with a chance of at most alpha (Ville's
    inequality), so that bounds the chance of any false conviction, however often one looks.
    """
    surplus = weights * (np.exp(np.minimum(log_e, 500)) - 1 / alpha)
    return np.asarray(surplus >= -surplus[surplus < 0].sum())


def _broken(counts: Floats) -> Floats:
    return np.asarray(counts @ _BROKEN + _BREAK_PRIOR)


def _same(counts: Floats) -> Floats:
    return np.asarray(counts @ _SAME + np.log(_UNCHANGED))


def _log_sum(logs: Floats) -> Floats:
    return np.asarray(np.logaddexp.reduce(logs, axis=1))


def _shares(logs: Floats) -> Floats:
    return np.asarray(np.exp(logs - _log_sum(logs)[:, None]))


class Retest:
    """Call `wanted`, run those trials and `record` them, until nothing is wanted.

    `seen` has a row of counts for each case: baseline passes and failures, then the candidate's.
    `history` has the baseline's passes and failures from before this run.

    A row may instead be for one check of a case, and `whole` then gives the row of that case.
    While the baseline passes the case, any check that breaks shows in the case's own row. So a
    check's row sleeps unless the baseline fails there.
    """

    def __init__(
        self, seen: Floats, history: Floats, alpha: float, whole: Ints | None = None
    ) -> None:
        self._alpha = alpha
        self._whole = np.arange(len(seen)) if whole is None else whole
        self._is_part = self._whole != np.arange(len(seen))
        self._asleep = self._is_part
        self._seen = seen.astype(float)
        remembered = history.sum(axis=1, keepdims=True)
        self._prior = np.zeros_like(self._seen)
        self._prior[:, :2] = history * MOST_REMEMBERED / np.maximum(remembered, MOST_REMEMBERED)
        self._pairs = np.zeros_like(self._seen)
        self._screened = self._prior
        self._weights = np.zeros(len(seen))
        self._failed_rounds = np.zeros(len(seen), dtype=int)
        self._regressed = np.zeros(len(seen), dtype=bool)
        self._cleared = np.zeros(len(seen), dtype=bool)
        self._dipped = np.zeros(len(seen), dtype=bool)
        self._round = 0
        self._review()

    def wanted(self) -> Ints:
        """For each row, how many more trials of the baseline and of the candidate."""
        wanted = np.zeros((len(self._seen), 2), dtype=np.int64)
        if self._round < SCREEN_ROUNDS:
            side = np.where(baseline_tells_more(self._seen + self._prior), 0, 1)
            side[self._seen[:, 2:].sum(axis=1) == 0] = 1
            cases = np.flatnonzero(self._screening())
            wanted[cases, side[cases]] = 1
        elif self._round < SCREEN_ROUNDS + len(PAIRS_BY_ROUND):
            wanted[self._open()] = PAIRS_BY_ROUND[self._round - SCREEN_ROUNDS]
        return wanted

    def record(self, outcomes: dict[int, tuple[Outcomes, Outcomes]]) -> None:
        """Take in a round: by row, the baseline's and the candidate's. None is an error."""
        for case, (baseline, candidate) in outcomes.items():
            counts = tally(baseline, candidate)
            self._seen[case] += counts
            if self._round >= SCREEN_ROUNDS:
                whole = [pair for pair in zip(baseline, candidate, strict=True) if None not in pair]
                counts = tally([pair[0] for pair in whole], [pair[1] for pair in whole])
                self._pairs[case] += counts
            self._failed_rounds[case] = 0 if any(counts) else self._failed_rounds[case] + 1
        self._round += 1
        self._review()

    def findings(self) -> list[Finding | None]:
        """By row; None for one that never dipped. An unexplained failure is a suspect."""
        found = np.full(len(self._seen), None)
        no_baseline = (self._seen[:, 3] > 0) & (self._seen[:, :2].sum(axis=1) == 0)
        found[self._dipped | (no_baseline & ~self._cleared)] = "suspect"
        found[self._dipped & self._cleared] = "cleared"
        found[self._regressed] = "regressed"
        found[self._asleep] = None
        return list(found)

    def _review(self) -> None:
        known = self._seen + self._prior
        if self._round <= SCREEN_ROUNDS:
            self._asleep = self._is_part & (self._seen[self._whole, 1] == 0)
        self._odds = np.logaddexp(
            log_odds(known) + np.log(1 - STALE), log_odds(self._seen) + np.log(STALE)
        )
        self._dipped |= dipped(self._seen)
        if self._round > SCREEN_ROUNDS:
            evidence = log_evidence(self._screened, self._pairs)
            self._regressed |= self._open() & convicted(evidence, self._weights, self._alpha)
        pairs = self._pairs[:, :2].sum(axis=1)
        bar = np.clip(CLEAR_BELOW * (pairs / GRACE_PAIRS) ** 2, CLEAR_BELOW, CONFIRM_ABOVE)
        bar[self._may_go_early()] = np.inf
        retested = (self._round > 0) & (self._failed_rounds == 0)
        checked = (self._seen[:, 2:].sum(axis=1) > 0) & ~self._unlucky(known)
        self._cleared |= self._open() & retested & checked & (self._odds < np.log(bar))
        if self._round <= SCREEN_ROUNDS:
            self._screened = known
            self._weights = self._open() * expit(self._odds + np.log(PRIOR_ODDS))
            if not self._screening().any():
                self._round = SCREEN_ROUNDS

    def _may_go_early(self) -> Mask:
        """The checks of failing cases that have only passed, while none of their kind has dipped.

        Breaks seldom come alone. But where nearly every case fails, these are all that is guarded.
        """
        awake = self._is_part & ~self._asleep
        says_more = (self._seen != self._seen[self._whole]).any(axis=1)
        is_in_doubt = (awake & says_more & dipped(self._seen)).any()
        fails = self._seen[~self._is_part, 1] > 0
        is_calm = not is_in_doubt and fails.sum() < NEARLY_ALL * len(fails)
        return np.asarray(awake & (self._seen[:, 3] == 0) & is_calm)

    def _unlucky(self, known: Floats) -> Mask:
        """Where few cases fail, one failure of the baseline is too little to excuse a case."""
        once = self._open() & (known[:, 0] == 0) & (known[:, 1] == 1) & (known[:, 2] == 0)
        once &= ~self._is_part
        return np.asarray(once & (once.sum() <= max(FEW_CASES, FEW_SHARE * (~self._is_part).sum())))

    def _open(self) -> Mask:
        is_closed = self._regressed | self._cleared | self._asleep
        return np.asarray(~is_closed & (self._failed_rounds < PATIENCE))

    def _screening(self) -> Mask:
        return np.asarray(self._open() & (self._odds < np.log(CONFIRM_ABOVE)))


def tally(baseline: Outcomes, candidate: Outcomes) -> list[int]:
    """A row of counts. Errors are left out."""
    return [side.count(passed) for side in (baseline, candidate) for passed in (True, False)]


def dipped(counts: Floats) -> Mask:
    """Whether the candidate's pass rate is below the baseline's."""
    return counts[:, 0] * counts[:, 3] > counts[:, 1] * counts[:, 2]
