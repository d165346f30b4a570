"""What became of each case, and its line in the grid."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from statistics import fmean
from typing import Literal, NamedTuple, get_args

import numpy as np

from workbench.analysis.dips import dips, plainest_dips, worst_by_case
from workbench.analysis.tally import Side, Tally, graded_rate, widest
from workbench.records.findings import CaseRow, CaseState, Findings
from workbench.records.run import Claim, RunRecord
from workbench.records.trial import SCORED, Grade, Trial, on_scale
from workbench.stats.changes import BREAK, classify_changes
from workbench.stats.recheck import fewer_passes_p

ACCUSATIONS: tuple[Literal["regressed", "suspect"], ...] = ("regressed", "suspect")
SEVERITY = {state: rank for rank, state in enumerate(get_args(CaseState))}
MISSING_BY_CHANCE = 0.01
MARKED_MOVE = 0.199
"""Of a score on one case, as a share of its scale."""


class Move(NamedTuple):
    gain: float
    words: str


class Pairing:
    """Two variants' cases, matched by id and content."""

    def __init__(
        self, record: RunRecord, baseline: Side, candidate: Side, *, only_scores: bool = False
    ) -> None:
        self.baseline, self.candidate = sides = baseline, candidate
        self.scales = {
            check: widest(side.scales[check] for side in sides if check in side.scales)
            for check in sorted(
                {**baseline.scales, **candidate.scales}, key=lambda c: c != record.focus
            )
        }
        self.counted, self.can_fail = (
            baseline.counted | candidate.counted,
            baseline.can_fail | candidate.can_fail,
        )
        self.has_only_scores = only_scores or (
            any(side.has_only_scores for side in sides)
            and all(side.has_only_scores or not side.counted for side in sides)
        )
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

    def graded_by(self, check: str, among: Iterable[str]) -> list[str]:
        """The cases that the check applies to."""
        before, after = (side.grades.get(check, ()) for side in (self.baseline, self.candidate))
        if among is self.measured:  # each case may have checks of its own, as for its fields
            return sorted({*before, *after} & self._places.keys(), key=self._places.__getitem__)
        return [case_id for case_id in among if case_id in before or case_id in after]

    def tallies(self, score: str | None, among: Sequence[str]) -> tuple[Tally, Tally] | None:
        """Of a score, or else of passes, on the cases that both sides have it for."""
        if score is None:
            if among is self.measured:
                return (self.before, self.after) if among else None
            old, new = (Tally.of(side.verdicts, among) for side in (self.baseline, self.candidate))
            return (old, new) if among else None
        case_ids = self.graded_by(score, among)
        before, after = (
            side.grades_of(score, case_ids) for side in (self.baseline, self.candidate)
        )
        if not (shared := [case_id for case_id in before if case_id in after]):
            return None
        old, new = (
            Tally.of_scores({case_id: side[case_id] for case_id in shared}, self.scales[score])
            for side in (before, after)
        )
        return old, new

    def deciding(self, among: Sequence[str]) -> list[str | None]:
        """What the decision goes by: the pass rate, as None, and the scores that count."""
        scores = [
            check for check in self.scales if check in self.counted and self.graded_by(check, among)
        ]
        return [*([] if self.has_only_scores or not among else [None]), *scores]

    def _differs(self, case_id: str) -> bool:
        before, after = (
            self.baseline.content_hashes(case_id),
            self.candidate.content_hashes(case_id),
        )
        return bool(before and after and before != after)

    def claims(self, retested: Mapping[str, Claim], alpha: float) -> dict[str, Claim]:
        """What retesting showed and, for the other cases, what the measured trials alone show."""
        before, after = self.before, self.after
        counts = np.array([before.passes, before.graded, after.passes, after.graded]).T.tolist()
        owners = list(self.measured)
        for case_id in self.measured if self.baseline.focus or len(self.counted) > 1 else ():
            sides = (side.measured[case_id] for side in (self.baseline, self.candidate))
            # Checks that fail together are one test, which keeps its power.
            tables = {tuple(row) for row in dips(*sides).values()}
            for kept, lost, now_kept, now_lost in sorted(tables):
                table = [kept, kept + lost, now_kept, now_kept + now_lost]
                if table != counts[self._places[case_id]]:
                    counts.append(table)
                    owners.append(case_id)
        columns = np.array(counts, dtype=np.int64).reshape(-1, 4).T
        changes = classify_changes(columns[0], columns[1], columns[2], columns[3], alpha)
        return {**worst_by_case(zip(owners, changes, strict=True)), **retested}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {case_id: place for place, case_id in enumerate(self.measured)}

    def checks_broken(self, case_ids: Iterable[str]) -> dict[str, list[str]]:
        """Regressed cases by check."""
        found = defaultdict(list)
        for case_id in case_ids:
            for check in plainest_dips(
                self.baseline.all_of(case_id), self.candidate.all_of(case_id)
            ):
                found[check].append(case_id)
        return dict(found)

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

    def missing_checks(self, *, may_be_dropped: bool) -> list[str]:
        """As when a mapping lacks a key. One whose grader is gone altogether is not missed."""
        before, after = self.baseline, self.candidate
        graders = {g.names[-1] for own in after.grades.values() for g in next(iter(own.values()))}
        missing = []
        for check in before.counted & before.grades.keys() if len(self.counted) > 1 else ():
            cases = [case_id for case_id in before.grades[check] if case_id in after.measured]
            grader = next(iter(before.grades[check].values()))[0].names[-1]
            if check in after.grades or (grader in graders and not may_be_dropped):
                had, has = (side.how_often_given(check, cases) for side in (before, after))
                if has[0] < has[1] and fewer_passes_p(*had, *has) < MISSING_BY_CHANCE:
                    missing.append(check)
        return sorted(missing)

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
        if self._errors_could_hide_a_check(case_id):
            return "errors"
        if claim is None and self.change(case_id) > 0:
            return "rose"
        state, moved = state_alone([*before, *after]), self.score_moves.get(case_id)
        if moved and state in ("stable", "flaky"):
            return "rose" if moved.gain > 0 else "fell"
        return state

    def _errors_could_hide_a_check(self, case_id: str) -> bool:
        """A trial that fails one check is no error, though another's grader broke on it."""
        if not self.candidate.has_broken_grades:
            return False
        before, after = self.baseline.all_of(case_id), self.candidate.all_of(case_id)
        broken = {g.check for t in after for g in t.grades if g.label == "error" and not g.advisory}
        return any(
            _errors_could_hide_a_break(
                *([t.passed_on(check) for t in side] for side in (before, after))
            )
            for check in broken
        )

    @cached_property
    def score_moves(self) -> dict[str, Move]:
        """For each case on which a score that counts moved markedly: its worst move."""
        moves: dict[str, Move] = {}
        for check in self.scales.keys() & self.counted:
            if tallies := self.tallies(check, self.measured):
                old, new = (tally.rates().tolist() for tally in tallies)
                is_known = (tallies[0].errors + tallies[1].errors == 0).tolist()
                for case_id, was, now in compress(
                    zip(tallies[0].case_ids, old, new, strict=True), is_known
                ):
                    if abs(now - was) >= MARKED_MOVE:
                        values = (on_scale(share, self.scales[check]) for share in (was, now))
                        move = Move(now - was, f"{check}: " + "{:.3g} → {:.3g}".format(*values))
                        moves[case_id] = min(move, moves.get(case_id, move))
        return moves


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


def rows(
    states: Mapping[str, CaseState], pairing: Pairing | None, candidate: Side
) -> list[CaseRow]:
    """Worst first: by state, then by how far the case fell."""
    ranked: list[tuple[int, float, int, CaseRow]] = []
    for case_id, state in states.items():
        before = pairing.baseline.all_of(case_id) if pairing else []
        after = candidate.all_of(case_id)
        if checks := _checks_to_show(state, before, after, candidate.focus):
            before, after = (
                [trial.judged_by(checks) for trial in side] for side in (before, after)
            )
        was = graded_rate([trial.passed for trial in before]) if pairing else 1
        change = (graded_rate([trial.passed for trial in after]) or 0) - (was or 0)
        reason = _commonest_reason(after) or _commonest_reason(before)
        if pairing and state in ("fell", "rose") and case_id in pairing.score_moves:
            move = pairing.score_moves[case_id]
            change, reason = (change, reason) if change > 0 else move
        elif not pairing and candidate.has_only_scores:
            scores = [g.score or 0 for trial in after for g in trial.grades if not g.advisory]
            change = fmean(scores or [0])
        row = CaseRow(case_id, state, before, after, reason)
        ranked.append((SEVERITY[state], change, len(ranked), row))
    return [row for *_, row in sorted(ranked)]


def _checks_to_show(
    state: CaseState, before: Sequence[Trial], after: Sequence[Trial], focus: str | None
) -> list[str]:
    """A check that always fails would hide the one that broke, in the marks and in the reason."""
    is_hidden = focus or any(trial.passed is False for trial in before)
    if (
        state in (*ACCUSATIONS, "accepted")
        and is_hidden
        and (broken := plainest_dips(before, after))
    ):
        return broken
    return [focus] if focus else []


def _commonest_reason(trials: Iterable[Trial]) -> str:
    reasons = Counter(filter(None, (trial.reason for trial in trials)))
    return max(reasons, key=reasons.__getitem__, default="")


def shortfalls(row: CaseRow, findings: Findings) -> list[Trial]:
    """The trials to learn from. With scores alone, those short of the best count as failures."""
    if findings.variants[findings.record.subject.name].pass_rate not in (None, 1):
        return [trial for trial in row.candidate if not trial.passed]
    return [trial for trial in map(held_to_the_best, row.candidate) if not trial.passed]


def held_to_the_best(trial: Trial) -> Trial:
    """The trial as if a score with no pass mark failed it unless it were the best."""

    def as_failure(grade: Grade) -> Grade:
        return replace(grade, label="fail") if grade.label == SCORED and grade.score != 1 else grade

    return trial.but(grades=tuple(map(as_failure, trial.grades)))
