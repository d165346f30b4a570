"""What became of each case, and its line in the grid."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, get_args

from workbench.analysis.tally import Side, Tally, graded_rate
from workbench.records.findings import CaseRow, CaseState
from workbench.records.run import Claim, RunRecord
from workbench.records.trial import Trial
from workbench.stats.changes import BREAK, classify_changes

ACCUSATIONS: tuple[Literal["regressed", "suspect"], ...] = ("regressed", "suspect")
SEVERITY = {state: rank for rank, state in enumerate(get_args(CaseState))}


class Pairing:
    """Two variants' cases, matched by id and content."""

    def __init__(self, record: RunRecord, baseline: Side, candidate: Side) -> None:
        self.baseline, self.candidate = baseline, candidate
        self.unpaired: dict[str, CaseState] = {}
        self.comparable: list[str] = []
        ran = [{**side.measured, **side.retests} for side in (baseline, candidate)]
        is_recorded = record.study == "recorded"
        for case_id in {**({} if is_recorded else record.cases), **ran[0], **ran[1]}:
            before, after = (case_id in side for side in ran)
            if is_recorded and before != after:
                self.unpaired[case_id] = "removed" if before else "added"
            elif is_recorded and self._differs(case_id):
                self.unpaired[case_id] = "changed"
            # A regression check needs no baseline trial where the candidate passed.
            elif after and (before or _is_only_screened(record, case_id)):
                self.comparable.append(case_id)
            else:
                self.unpaired[case_id] = "not run"
        self.measured = [
            case_id
            for case_id in self.comparable
            if case_id in baseline.measured and case_id in candidate.measured
        ]
        self.before = Tally.of(baseline.verdicts, self.measured)
        self.after = Tally.of(candidate.verdicts, self.measured)

    def _differs(self, case_id: str) -> bool:
        before, after = (
            self.baseline.content_hashes(case_id),
            self.candidate.content_hashes(case_id),
        )
        return bool(before and after and before != after)

    def claims(self, retested: Mapping[str, Claim], alpha: float) -> dict[str, Claim]:
        """What retesting showed and, for the other cases, what the measured trials alone show."""
        before, after = self.before, self.after
        changes = classify_changes(before.passes, before.graded, after.passes, after.graded, alpha)
        claims = {
            case: change for case, change in zip(self.measured, changes, strict=True) if change
        }
        return {**claims, **retested}

    def states(self, claims: Mapping[str, Claim]) -> dict[str, CaseState]:
        states = {case_id: self._state(case_id, claims.get(case_id)) for case_id in self.comparable}
        # Only a night makes claims about an edited case.
        accused = {c: claim for c in self.unpaired if (claim := claims.get(c)) in ACCUSATIONS}
        return states | self.unpaired | accused

    def screen_was_errored(self, margin: float) -> bool:
        """Whether errors alone could put the candidate behind, on the cases that have no rates."""
        screened = set(self.comparable) - set(self.measured)
        verdicts = [v for case_id in screened for v in self.candidate.all_verdicts(case_id)]
        return verdicts.count(None) > max(1, margin * len(verdicts))

    def change(self, case_id: str) -> float:
        """The rise in the case's pass rate, over measured trials with a known outcome."""
        before, after = (
            graded_rate(s.verdicts.get(case_id, ())) for s in (self.baseline, self.candidate)
        )
        return 0.0 if before is None or after is None else after - before

    def _state(self, case_id: str, claim: Claim | None) -> CaseState:
        if claim and claim != "cleared":
            return claim
        before, after = self.baseline.all_verdicts(case_id), self.candidate.all_verdicts(case_id)
        if graded_rate(after) is None or _errors_could_hide_a_break(before, after):
            return "errors"
        if claim is None and self.change(case_id) > 0:
            return "rose"
        return state_alone([*before, *after])


def _errors_could_hide_a_break(before: Sequence[bool | None], after: Sequence[bool | None]) -> bool:
    """Whether it would be broken had the baseline's errors passed and the candidate's failed."""
    if None not in before and None not in after:
        return False
    at_best = 1 - before.count(False) / len(before) if before else 1.0
    is_blind = bool(before) and graded_rate(before) is None and False in after
    return is_blind or at_best - after.count(True) / len(after) >= BREAK


def _is_only_screened(record: RunRecord, case_id: str) -> bool:
    selection = record.cases[case_id].selected_by if case_id in record.cases else None
    return record.study == "regressions" or bool(selection and selection.was == "passing")


def state_alone(verdicts: Sequence[bool | None]) -> CaseState:
    if not verdicts:
        return "not run"
    if True in verdicts:
        return "flaky" if False in verdicts else "stable"
    return "failing" if False in verdicts else "errors"


def rows(states: Mapping[str, CaseState], baseline: Side | None, candidate: Side) -> list[CaseRow]:
    """Worst first: by state, then by how far the case fell."""
    ranked: list[tuple[int, float, int, CaseRow]] = []
    for case_id, state in states.items():
        before = baseline.all_of(case_id) if baseline else []
        after = candidate.all_of(case_id)
        was = graded_rate(baseline.all_verdicts(case_id)) if baseline else 1
        change = (graded_rate(candidate.all_verdicts(case_id)) or 0) - (was or 0)
        reason = _commonest_reason(after) or _commonest_reason(before)
        row = CaseRow(case_id, state, before, after, reason)
        ranked.append((SEVERITY[state], change, len(ranked), row))
    return [row for *_, row in sorted(ranked)]


def _commonest_reason(trials: Iterable[Trial]) -> str:
    reasons = Counter(filter(None, (trial.reason for trial in trials)))
    return max(reasons, key=reasons.__getitem__, default="")
