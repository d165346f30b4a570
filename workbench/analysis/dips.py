"""Which checks of a case did worse. Each is guarded by itself, so one that fails hides no other."""

from collections.abc import Iterable, Sequence

from workbench.records.run import Claim
from workbench.records.trial import SCORED, Trial
from workbench.stats.recheck import fewer_passes_p
from workbench.stats.retesting import tally

WHOLE = ""
"""Stands for the trial as a whole among a case's checks."""
WORST_FIRST: Sequence[Claim] = ("regressed", "suspect", "fixed", "cleared")
NAMED_BELOW = 0.02
"""The p-value at which a further check of a regressed case is named as broken."""


def guarded_checks(trials: Iterable[Trial]) -> list[str]:
    """Those that can fail a trial."""
    grades = (grade for trial in trials for grade in trial.grades)
    return list(dict.fromkeys(g.check for g in grades if not g.advisory and g.label != SCORED))


def counts_on(check: str, before: Iterable[Trial], after: Iterable[Trial]) -> list[int]:
    """The baseline's passes and failures, then the candidate's."""
    return tally([t.passed_on(check) for t in before], [t.passed_on(check) for t in after])


def dips(before: Sequence[Trial], after: Sequence[Trial]) -> dict[str, list[int]]:
    """The counts of the whole trial, and of single checks, where the candidate did worse.

    Where the baseline never failed, any check that breaks shows in the whole.
    """
    if all(trial.passed for trial in after):
        return {}
    checks = guarded_checks(before) if any(trial.passed is False for trial in before) else []
    return _dipped([WHOLE, *(checks if checks[1:] else ())], before, after)


def plainest_dips(before: Sequence[Trial], after: Sequence[Trial]) -> list[str]:
    """Of a case that regressed: the check that fell most plainly, and any other that did."""
    checks = guarded_checks([*before, *after])
    chances = {
        check: fewer_passes_p(kept, kept + lost, now_kept, now_kept + now_lost)
        for check, (kept, lost, now_kept, now_lost) in _dipped(checks, before, after).items()
    }
    if not chances:  # as where the baseline's trials are stored elsewhere
        return [check for check in checks if any(t.passed_on(check) is False for t in after)]
    bar = max(NAMED_BELOW, min(chances.values()))
    return [check for check, chance in chances.items() if chance <= bar]


def worst_by_case(claims: Iterable[tuple[str, Claim | None]]) -> dict[str, Claim]:
    worst: dict[str, Claim] = {}
    for case_id, claim in claims:
        if claim:
            worst[case_id] = min(claim, worst.get(case_id, claim), key=WORST_FIRST.index)
    return worst


def _dipped(
    checks: Iterable[str], before: Sequence[Trial], after: Sequence[Trial]
) -> dict[str, list[int]]:
    counts = {check: counts_on(check, before, after) for check in checks}
    return {check: row for check, row in counts.items() if row[0] * row[3] > row[1] * row[2]}
