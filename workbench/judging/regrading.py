"""New graders for trials that have already been run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from workbench.analysis.findings import analyze, as_dict
from workbench.engine.consult import ConsultOptions, checked_options
from workbench.engine.ledger import blank_record
from workbench.engine.regrade import Absent, regraded
from workbench.engine.setup import Setup
from workbench.engine.worklist import Worklist
from workbench.graders.judges import judges_of, with_current_standing
from workbench.graders.suite import Step, plan_grading
from workbench.judging.consulting import case_of, watch
from workbench.judging.labels import items_of, judges_rows
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.gate import OVERALL, Rule
from workbench.records.options import Options
from workbench.records.run import Claim, RunRecord
from workbench.records.secrets import Redactor
from workbench.store.database import IN_MEMORY, Store, store_path
from workbench.store.labels import read_labels, write_labels
from workbench.store.runs import end_run
from workbench.studies.results import Comparison, Result, Run, result_of
from workbench.views.wording import listed

SUFFIX = "-regraded"
Verdicts = defaultdict[tuple[str, str], list[bool | None]]


def regrade(
    result: Result,
    graders: Any = None,
    *,
    cases: Iterable[Case] = (),
    gate: Mapping[str, Any] | None = None,
    **options: Unpack[ConsultOptions],
) -> Run | Comparison:
    """Grade a result's trials again, without its agents, as the run `NAME-regraded`.

    `graders`, if given, take the place of the run's; each case's own checks stay. `cases` replace
    those with the same ids, to mend an expectation or to supply what recorded results lack.
    """
    record = result.record
    checked_options(options)
    if graders is None:
        graders = result.design.options.graders if result.design else [*judges_of(record).values()]
    name = (record.run_id or record.name).replace("#", "-").removesuffix(SUFFIX) + SUFFIX
    given = Options(**{"store": record.store, **options}, name=name, graders=graders, gate=gate)
    setup = _set_up(record, given, {case.id: case for case in cases})
    is_here = record.run_id and IN_MEMORY != record.store == str(store_path(given.store))
    trials = [replace(t, id=t.id if is_here else None, replayed=True) for t in record.trials]
    blank = replace(
        blank_record(setup, name, record.study),
        baseline=record.baseline,
        margin=record.margin,
        stopped=record.stopped,
        missing=record.missing,
        notes=[_note(record, setup)],
    )
    started: list[Worklist] = []
    models = [model for judge in setup.judges.values() for model in judge.models if given.progress]
    fresh = watch(regraded(setup, blank, trials, started), started, models)
    asked = {name: c for name, c in fresh.cases.items() if c.input or name in record.cases}
    return _concluded(with_claims(replace(fresh, cases=asked), record))


def _set_up(record: RunRecord, options: Options, given: Mapping[str, Case]) -> Setup:
    if not any(trial.output or trial.tool_calls for trial in record.trials):
        raise InputError(f"{record.name!r} has no outputs to grade. Load results that have them.")
    known = {trial.case_id: case_of(record, trial) for trial in record.trials}
    hashes = {trial.case_id: trial.case_hash for trial in record.trials}
    cases = [_in_place_of(case, given.get(case.id)) for case in known.values()]
    steps = plan_grading(cases, options.graders, options.rules, record.variants)
    if record.study == "recorded":
        steps |= {case.id: _as_recorded(steps[case.id]) for case in cases if case.id not in given}
    for case in cases:
        if case.content_hash != hashes[case.id]:  # stored grades were for the case as it was then
            steps[case.id] = [
                replace(s, key=f"{s.key}:{case.content_hash}") for s in steps[case.id]
            ]
    rules = options.rules if options.gate is not None else _remaining(record.rules, steps)
    if rules != options.rules:  # refuses a case that the kept rules leave unable to fail
        plan_grading(cases, options.graders, rules, record.variants)
    agents: Any = {info.name: Absent(info) for info in record.variants}
    return Setup(cases, agents, steps, rules, options, Redactor())


def _note(record: RunRecord, setup: Setup) -> str:
    kept = {step.name for steps in setup.steps.values() for step in steps}
    gone = sorted({grade.check for trial in record.trials for grade in trial.grades} - kept)
    without = f", without {listed(gone)}" if gone else ""
    return f"These are the trials of {record.run_id or record.name}, graded again{without}."


def _in_place_of(old: Case, new: Case | None) -> Case:
    if new is None:
        return old
    if old.input and new.input != old.input:
        raise InputError(f"{new.label} asks something else than these trials answered. Run it.")
    return new.replace(selected_by=old.selected_by)


def _as_recorded(steps: list[Step]) -> list[Step]:
    """Another tool's `expected` was meant for that tool's scorer, so it serves as a reference."""
    return [step for step in steps if step.name != "expected"] or steps


def _remaining(rules: Mapping[str, Rule], steps: Mapping[str, Sequence[Step]]) -> dict[str, Rule]:
    names = {OVERALL, *(step.name for own in steps.values() for step in own)}
    return {check: rule for check, rule in rules.items() if check in names}


def _concluded(record: RunRecord) -> Run | Comparison:
    """Set the new judges' verdicts beside the labels, and store the run's summary."""
    if record.store == IN_MEMORY:
        return result_of(analyze(record))
    with Store(record.store) as store:
        labels = read_labels(store, None)
        items = [item for item in items_of(record) if item.output in labels] if labels else []
        write_labels(store, judges_rows(items))
        findings = analyze(with_current_standing(record))
        end_run(store, findings.record, as_dict(findings))
    return result_of(findings)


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
