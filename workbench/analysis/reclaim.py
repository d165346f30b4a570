"""What is left of a run's retesting once its trials have been graded again."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from workbench.records.run import Claim, RunRecord

Verdicts = defaultdict[tuple[str, str], list[bool | None]]


def with_claims(regraded: RunRecord, original: RunRecord) -> RunRecord:
    """A claim stands where no verdict behind it changed.

    A case that was only screened has no measured trials to speak for it, so a dip there is suspect.
    """
    if regraded.baseline is None:
        return regraded
    old, new, baseline = _verdicts(original), _verdicts(regraded), regraded.baseline
    measured = {
        t.case_id for t in regraded.trials if (t.variant, t.purpose) == (baseline, "measure")
    }
    claims: defaultdict[str, dict[str, Claim]] = defaultdict(dict)
    for variant, case_id in [pair for pair in new if pair[0] != baseline]:
        before, after = new[baseline, case_id], new[variant, case_id]
        if (before, after) == (old[baseline, case_id], old[variant, case_id]):
            if claim := original.claims.get(variant, {}).get(case_id):
                claims[variant][case_id] = claim
        elif (regraded.study == "regressions" or case_id not in measured) and _dips(before, after):
            claims[variant][case_id] = "suspect"
    is_same = all(old[pair] == new[pair] for pair in [*old, *new])
    return replace(regraded, claims=dict(claims), sequential=original.sequential if is_same else {})


def _verdicts(record: RunRecord) -> Verdicts:
    verdicts: Verdicts = defaultdict(list)
    for trial in record.trials:
        verdicts[trial.variant, trial.case_id].append(trial.passed)
    return verdicts


def _dips(before: list[bool | None], after: list[bool | None]) -> bool:
    """A baseline that was never run may well have passed."""
    failed_before = before.count(False) / len(before) if before else 0.0
    return after.count(False) / len(after) > failed_before
