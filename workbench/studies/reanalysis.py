"""New questions for trials that have already been run: other pairs, and which cases fail."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, TypedDict

from workbench.analysis.changes import changes_between_runs
from workbench.analysis.gate import flaws_in
from workbench.analysis.tally import Side, Tally
from workbench.formats.accepted import read_accepted
from workbench.formats.cases.dataset import Dataset
from workbench.graders.rules import refuse_unknown_rules
from workbench.records.case import UNNAMED_SUITE, Case, Selection, bring_home, homes_of
from workbench.records.errors import InputError, refuse, suggest
from workbench.records.gate import under_rules
from workbench.records.hashing import digest
from workbench.records.options import Options
from workbench.records.run import Note, RunRecord
from workbench.records.trial import Trial


class AnalysisOptions(TypedDict, total=False):
    gate: Mapping[str, Any] | None
    margin: float
    label: Callable[[str], Any] | None


def narrowed(
    record: RunRecord, baseline: str, candidates: Sequence[str], given: AnalysisOptions
) -> RunRecord:
    """The record of a comparison between some of a run's variants."""
    infos = {info.name: info for info in record.variants}
    names = [baseline, *(candidates or [name for name in infos if name != baseline])]
    refuse(f"There is no variant {n!r}. {suggest(n, infos)}" for n in names if n not in infos)
    if len(set(names)) < max(2, len(names)):
        raise InputError(f"A comparison needs different variants; there are: {', '.join(infos)}.")
    known = list(AnalysisOptions.__annotations__)
    refuse(
        f"{key!r} is not an option here. {suggest(key, known)}" for key in given if key not in known
    )
    options = Options(**{"margin": record.margin, "gate": record.rules, **given})
    rules = options.rules
    trials = [trial for trial in record.trials if trial.variant in names]
    if "gate" in given:
        refuse_unknown_rules(rules, trials)
        trials = [under_rules(trial, rules) for trial in trials]
        side = Side(trials)
        refuse(flaw for name, rule in rules.items() for flaw in flaws_in(rule, name, side))
    same_baseline = baseline == record.baseline
    return replace(
        record,
        study=record.study if same_baseline else "recorded",
        variants=[infos[name] for name in names],
        trials=trials,
        baseline=baseline,
        margin=options.margin,
        rules=rules,
        claims=record.claims if same_baseline else {},
        sequential=record.sequential if same_baseline else {},
        finalists=[name for name in record.finalists if name in names and same_baseline],
        accepted=read_accepted(own.values()) if (own := homes(record)) else record.accepted,
    )


def homes(record: RunRecord) -> Mapping[str, str]:
    """Older runs know only their suite's name. Results from a DataFrame have no home at all."""
    if record.homes or record.run_id is None:
        return record.homes
    return (
        homes_of((), record.suite)
        if record.suite.name == UNNAMED_SUITE
        else {"": record.suite.name}
    )


def joined(baseline: RunRecord, candidate: RunRecord) -> RunRecord:
    """Two runs as one record: the last variant of each, named apart where they share a name."""
    for selecting, selected in ((baseline, candidate), (candidate, baseline)):
        name = selecting.run_id or selecting.name
        if any(
            case.selected_by and case.selected_by.run == name for case in selected.cases.values()
        ):
            raise InputError(
                f"The cases were selected for failing in {name!r}, so a mere rerun would beat it. "
                "Use wb.compare(failing, baseline, candidate), which draws fresh baseline trials."
            )
    infos = [record.subject for record in (baseline, candidate)]
    names = [info.name for info in infos]
    if names[0] == names[1]:
        names = [record.run_id or record.name for record in (baseline, candidate)]
    if names[0] == names[1]:
        names = ["before", "after"]
    trials = [
        replace(trial, variant=name)
        for record, info, name in zip((baseline, candidate), infos, names, strict=True)
        for trial in record.trials
        if trial.variant == info.name and trial.purpose == "measure"
    ]
    apart = Note("These runs were not interleaved, so anything that changed between them counts.")
    return RunRecord(
        name=f"{baseline.run_id or baseline.name} against {candidate.run_id or candidate.name}",
        study="recorded",
        variants=[replace(info, name=name) for info, name in zip(infos, names, strict=True)],
        trials=trials,
        cases={**baseline.cases, **candidate.cases},
        baseline=names[0],
        store=candidate.store if candidate.store == baseline.store else None,
        started_at=candidate.started_at,
        commit=candidate.commit,
        margin=candidate.margin,
        rules=candidate.rules,
        judges=candidate.judges,
        homes=homes(candidate),
        focus=candidate.focus,
        stopped=baseline.stopped or candidate.stopped,
        missing=baseline.missing + candidate.missing,
        notes=[apart, *changes_noted(baseline, candidate)],
    )


def changes_noted(before: RunRecord, after: RunRecord) -> list[Note]:
    changes = "; ".join(changes_between_runs(before, after))
    return [Note(f"Changed between them: {changes}.", "changes")] if changes else []


def failing_cases(
    record: RunRecord, variant: str, cases: Mapping[str, Case], check: str | None
) -> Dataset:
    """The cases with a trial that did not pass, with all the others kept beside them."""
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
        "id": digest(
            [
                record.name,
                variant,
                [(t.case_id, t.id, t.ran_at) for t in trials],
                *filter(None, [check]),
            ]
        ),
        "run": record.run_id or record.name,
        "variant": variant,
        "check": check,
    }
    weak = _weak_cases(side, check)
    failing, passing = [], []
    for case_id, own in by_case.items():
        verdicts = [trial.passed for trial in own]
        counts = {"passed": verdicts.count(True), "trials": len(own) - verdicts.count(None)}
        if case_id in weak or _fails(own, check):
            failing.append(_selected(cases[case_id], was="failing", **origin, **counts))
        else:
            passing.append(_selected(cases[case_id], was="passing", **origin, **counts))
    bring_home([*failing, *passing], homes(record))
    dataset = Dataset(failing, passing)
    dataset.none_was_passing = not passing and not record.selections
    return dataset


def _weak_cases(side: Side, check: str | None) -> set[str]:
    """With no pass mark, a case fails if it is short of the best, and not above the mean."""
    nothing_failed = all(trial.passed is not False for trial in side.trials)
    scores = side.counted if check is None and (side.has_only_scores or nothing_failed) else {check}
    weak: set[str] = set()
    for name in side.scales.keys() & side.grades.keys() & scores - side.can_fail:
        tally = Tally.of_scores(side.grades_of(name, side.grades[name]), side.scales[name])
        shares = tally.rates().round(9)
        weak.update(compress(tally.case_ids, (shares <= shares.mean().round(9)) & (shares < 1)))
    return weak


def _fails(trials: Sequence[Trial], check: str | None) -> bool:
    if check is None:
        return not all(trial.passed for trial in trials)
    return any(not g.passed for trial in trials for g in trial.grades if g.check == check)


def _selected(case: Case, **selection: object) -> Case:
    return case.replace(selected_by=Selection.model_validate(selection))
