"""Failing-case datasets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from workbench.analysis.tally import Side
from workbench.formats.cases.dataset import Dataset
from workbench.records.case import Case, Selection
from workbench.records.errors import InputError, suggest
from workbench.records.hashing import digest
from workbench.records.run import RunRecord
from workbench.records.trial import Trial


def failing_cases(
    record: RunRecord, variant: str, cases: Mapping[str, Case], check: str | None
) -> Dataset:
    """The cases with a trial that did not pass, with those that always passed riding along."""
    trials = [trial for trial in record.trials if trial.variant == variant]
    side = Side(trials)
    if check is not None and check not in side.grades:
        raise InputError(f"This run has no check {check!r}. {suggest(check, side.grades)}")
    by_case = {case_id: side.all_of(case_id) for case_id in {**side.measured, **side.retests}}
    if absent := [case_id for case_id in by_case if case_id not in cases]:
        raise InputError(
            f"The input of case {absent[0]!r} is not known, so it could not be run again. "
            "Pass the cases too: run.failing(cases=wb.load_cases(...))."
        )
    origin = {
        "id": digest([record.name, variant, [(t.case_id, t.id, t.ran_at) for t in trials]]),
        "run": record.run_id or record.name,
        "variant": variant,
    }
    failing, passing = [], []
    for case_id, own in by_case.items():
        verdicts = [trial.passed for trial in own]
        counts = {"passed": verdicts.count(True), "trials": len(own) - verdicts.count(None)}
        if _fails(own, check):
            failing.append(_selected(cases[case_id], was="failing", **origin, **counts))
        elif all(verdicts):
            passing.append(_selected(cases[case_id], was="passing", **origin, **counts))
    return Dataset(failing, passing)


def _fails(trials: Sequence[Trial], check: str | None) -> bool:
    if check is None:
        return not all(trial.passed for trial in trials)
    return any(not g.passed for trial in trials for g in trial.grades if g.check == check)


def _selected(case: Case, **selection: object) -> Case:
    return case.replace(selected_by=Selection.model_validate(selection))
