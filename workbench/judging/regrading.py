"""New graders for trials that have already been run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, starmap
from typing import Any, Unpack

from workbench.agents.base import Agent, Attempt, Services
from workbench.analysis.dips import dips
from workbench.analysis.summary import summarise
from workbench.analysis.tally import Side, distinct_grades
from workbench.engine.grading import Answer, Grading
from workbench.engine.ledger import Ledger, blank_record
from workbench.engine.session import Session
from workbench.engine.setup import Setup
from workbench.formats.cases.dataset import Cases, Dataset
from workbench.graders.judges import judges_of, recipients, with_current_standing
from workbench.graders.rules import awaited_rules, never_came
from workbench.graders.suite import Step, plan_grading
from workbench.judging.consulting import (
    ConsultOptions,
    case_of,
    checked_options,
    consult,
)
from workbench.judging.labels import items_of, judges_rows
from workbench.records.case import Case
from workbench.records.errors import CallError, InputError
from workbench.records.findings import Findings
from workbench.records.gate import OVERALL, Rule, Target
from workbench.records.hashing import digest
from workbench.records.limits import collecting_seldom
from workbench.records.options import Options
from workbench.records.run import Claim, Note, Objection, RunRecord, Sequential, VariantInfo
from workbench.records.secrets import Redactor
from workbench.records.trial import CALLS_UNSEEN, SPOT_CHECK, Trial
from workbench.records.variant import Variant
from workbench.store.database import IN_MEMORY, store_path
from workbench.store.labels import read_labels, write_labels
from workbench.store.runs import begin_run
from workbench.store.trials import TrialKey, insert_trial, read_grades
from workbench.studies.results import Comparison, Result, Run, result_of
from workbench.views.wording import listed

CARRIED_OVER = ("accepted", "homes", "finalists", "none_was_passing", "focus")


def regrade(
    result: Result,
    graders: Any = None,
    *,
    cases: Cases = (),
    gate: Mapping[str, Any] | None = None,
    **options: Unpack[ConsultOptions],
) -> Run | Comparison:
    """Grade a result's trials again, without running its agents, as the run `NAME-regraded`.

    Args:
        result: A run or comparison, or recorded results from `load_trials`.
        graders: The graders to use in place of the run's; by default, the run's own. Each case's
            own checks apply either way.
        cases: Cases that replace those with the same ids, to mend an expectation or to supply
            what recorded results lack.
        gate: The gate's rules by check. By default, the run's rules for the checks that remain.
        options: `budget_usd`, `store`, `prices`, `batch`, `concurrency`, `timeout` and `progress`,
            as on `Options`. By default, the store is that of the result.
    """
    record = result.record
    if graders is None:
        graders = result.design.options.graders if result.design else [*judges_of(record).values()]
    source = record.parent if record.role == "regraded" else record.run_id
    name = f"{source or record.name}-regraded".replace("#", "-")
    is_stored = source or record.role != "regraded"
    more = {"name": name if is_stored else record.name, "graders": graders, "gate": gate}
    given = checked_options({"store": record.store, **options}, **more)
    setup = _set_up(record, given, {case.id: case for case in Dataset(cases)})
    is_here = record.run_id and IN_MEMORY != record.store == str(store_path(given.store))
    trials = [t.but(id=t.id if is_here else None, replayed=True) for t in record.trials]
    if record.run_id is None and not any(t.tool_calls or t.transcript for t in trials):
        # Recorded results that list no call at all do not say that there was none.
        is_stated = any("tool_call_count" in trial.metadata for trial in trials)
        unseen = {} if is_stated or record.variants[0].settings else {CALLS_UNSEEN: True}
        trials = [replace(trial, metadata={**trial.metadata, **unseen}) for trial in trials]
    blank = replace(
        blank_record(setup, name, record.study),
        baseline=record.baseline,
        margin=record.margin,
        stopped=record.stopped,
        missing=record.missing,
        notes=[Note(_note(record, setup))],
        role="regraded",
        parent=source,
        suite=record.suite,
        **{name: getattr(record, name) for name in CARRIED_OVER},
    )
    models = [model for judge in setup.judges.values() for model in judge.models]
    work = partial(_regrade, setup, blank, replace(record, trials=trials))
    return result_of(consult(blank.name, work, given, models))


class FinishedAgent(Agent):
    """Stands for an agent that has answered, and cannot be asked again."""

    def __init__(self, info: VariantInfo) -> None:
        self.info = info
        self.variant = Variant(info.name, task=str, version=info.fingerprint or "recorded")

    async def attempt(self, case: Case, attempt: Attempt, services: Services) -> None:
        raise CallError("the agent is not here")


async def _regrade(
    setup: Setup, blank: RunRecord, original: RunRecord, session: Session
) -> Findings:
    ledger = Ledger(session.store, session.journal, setup, blank)
    grading, cases = Grading(setup, ledger, session), {case.id: case for case in setup.cases}
    begin_run(session.store, ledger.record)
    trials = _stored(setup, ledger, original.trials)
    known = read_grades(session.store, [trial.id or 0 for trial in trials])
    answers = [(cases[t.case_id], t, known[t.id or 0]) for t in trials]
    with collecting_seldom():
        graded = await _grade_all(answers, grading, setup, session)
    record = replace(
        ledger.record,
        trials=[trial for trial in graded if trial],
        cases={
            n: case for n, case in ledger.record.cases.items() if case.input or n in original.cases
        },
        stopped="budget" if session.stopped else blank.stopped,
        missing=blank.missing + graded.count(None),
        notes=[*blank.notes, *map(Note, filter(None, [session.stopped]))],
        objections=list(never_came(setup.awaited, filter(None, graded))),
        spent_usd=session.spent_usd,
        budget_usd=session.budget.cap_usd,
    )
    # The new judges' verdicts are set beside people's labels.
    labels = read_labels(session.store, None)
    items = [item for item in items_of(record) if item.output in labels] if labels else []
    write_labels(session.store, judges_rows(items))
    record = _with_uncompared_scores(with_claims(record, original))
    return ledger.close(with_current_standing(record))


async def _grade_all(
    answers: Sequence[Answer], grading: Grading, setup: Setup, session: Session
) -> list[Trial | None]:
    """In their order; None where the budget ran out."""
    is_quick = list(starmap(grading.lacks_only_checks, answers))
    others = [answer for answer, quick in zip(answers, is_quick, strict=True) if not quick]
    if any(starmap(grading.lacks_a_verdict, others)):
        session.check(setup.requests(of_agents=False))
    checked = iter(await grading.recheck(list(compress(answers, is_quick))))
    rest = iter(await session.each([partial(grading.regrade, *answer) for answer in others]))
    return [next(checked if quick else rest) for quick in is_quick]


def _stored(setup: Setup, ledger: Ledger, trials: Sequence[Trial]) -> list[Trial]:
    """The trials with ids. Those that were recorded elsewhere are stored for that."""
    infos = {info.name: info for info in ledger.record.variants}
    stored = []
    with ledger.store.transaction() as writer:
        for trial in trials:
            if trial.id is None:
                trial = setup.redact.trial(replace(trial, ran_at=trial.ran_at or ""))
                # By content, so that an edited file never gets the grades of its earlier self.
                sample = f"{trial.purpose} {digest(replace(trial, grades=()))}"
                which = (trial.case_id, trial.case_hash or "", sample, trial.number)
                key = TrialKey(trial.variant, infos[trial.variant].fingerprint, *which)
                rows = (row.id for row in ledger.rows(key))
                row = next(rows, None) or insert_trial(writer, ledger.run_id, key, trial, None)
                trial = replace(trial, id=row)
            stored.append(trial)
    return stored


def _set_up(record: RunRecord, options: Options, given: Mapping[str, Case]) -> Setup:
    if not any(trial.output or trial.tool_calls for trial in record.trials):
        raise InputError(f"{record.name!r} has no outputs to grade. Load results that have them.")
    latest = {trial.case_id: trial for trial in record.trials}
    cases = [_in_place_of(case_of(record, t), given.get(t.case_id)) for t in latest.values()]
    steps = plan_grading(cases, options.graders, options.rules, recipients(record))
    if record.study == "recorded":
        steps |= {case.id: _as_recorded(steps[case.id]) for case in cases if case.id not in given}
    for case in cases:
        if case.content_hash != latest[case.id].case_hash:  # its grades were for the case as it was
            steps[case.id] = [
                replace(s, key=f"{s.key}:{case.content_hash}") for s in steps[case.id]
            ]
    rules = options.rules if options.gate is not None else _remaining(record, steps)
    awaited = awaited_rules(rules, steps) if options.gate is not None else []
    if rules != options.rules:  # refuses a case that the kept rules leave unable to fail
        plan_grading(cases, options.graders, rules, recipients(record))
    agents: Any = {info.name: FinishedAgent(info) for info in record.variants}
    return Setup(cases, agents, steps, rules, options, Redactor(), awaited)


def _note(record: RunRecord, setup: Setup) -> str:
    kept = {step.name for steps in setup.steps.values() for step in steps}
    gone = sorted({grade.names[-1] for grade in distinct_grades(record.trials)} - kept)
    without = f", without {listed(gone)}" if gone else ""
    return f"These are the trials of {record.run_id or record.name}, graded again{without}."


def _in_place_of(old: Case, new: Case | None) -> Case:
    if new is None:
        return old
    # Recorded results may have an input, and lack the files or the brief that went with it.
    asked = new.question if old.files or old.user else new.input
    if old.question and asked != old.question:
        raise InputError(f"{new.label} asks something else than these trials answered. Run it.")
    return new.replace(selected_by=old.selected_by)


def _as_recorded(steps: list[Step]) -> list[Step]:
    """Another tool's `expected` was meant for that tool's scorer, so it serves as a reference."""
    return [step for step in steps if step.name != "expected"] or steps


def _remaining(record: RunRecord, steps: Mapping[str, Sequence[Step]]) -> dict[str, Rule]:
    """The rules of the graders that stay."""
    kept = {OVERALL, *(step.name for own in steps.values() for step in own)}
    kept |= {g.check for trial in record.trials for g in trial.grades if g.names[-1] in kept}
    return {check: rule for check, rule in record.rules.items() if check in kept}


def _with_uncompared_scores(record: RunRecord) -> RunRecord:
    """A regression check that had no scores ran the baseline only where a case was in doubt."""
    if record.study != "regressions" or any(t.number == SPOT_CHECK for t in record.trials):
        return record
    name = record.subject.name
    side = Side(
        [t.but(purpose="measure") for t in record.trials if (t.variant, t.number) == (name, 1)]
    )
    if not (scores := summarise(side, record.cases).scores):
        return record
    means = listed([f"{check} {own.mean:.2f}" for check, own in scores.items()])
    note = (
        f"On average, {name} scores {means}. The check ran {record.baseline} only where a case was "
        "in doubt, so there is nothing to compare that with. Run check_regressions again for it."
    )
    doubts: list[Objection] = [
        ("undecided", f"{check!r} could not be compared with the baseline")
        for check in scores
        if check in side.counted and not isinstance(record.rules.get(check), Target)
    ]
    return replace(
        record, notes=[*record.notes, Note(note)], objections=[*record.objections, *doubts]
    )


def with_claims(regraded: RunRecord, original: RunRecord) -> RunRecord:
    """Keep the original's claims and stopping points where what they rest on has not changed.

    A case that was only screened has no measured trials to test, so a new dip there is `suspect`.
    """
    if regraded.baseline is None:
        return regraded
    old, new, baseline = _by_pair(original), _by_pair(regraded), regraded.baseline
    measured = {
        t.case_id for t in regraded.trials if (t.variant, t.purpose) == (baseline, "measure")
    }
    claims: defaultdict[str, dict[str, Claim]] = defaultdict(dict)
    for variant, case_id in [pair for pair in new if pair[0] != baseline]:
        before, after = new[baseline, case_id], new[variant, case_id]
        claim = original.claims.get(variant, {}).get(case_id)
        is_screened = regraded.study == "regressions" or case_id not in measured
        if not (claim or is_screened):
            continue
        if _outcomes(before, after) == _outcomes(old[baseline, case_id], old[variant, case_id]):
            if claim:
                claims[variant][case_id] = claim
        elif is_screened and _dips(before, after):
            claims[variant][case_id] = "suspect"
    sequential = _stopping_points(regraded, original) if original.sequential else {}
    return replace(regraded, claims=dict(claims), sequential=sequential)


def _stopping_points(regraded: RunRecord, original: RunRecord) -> dict[str, Sequential]:
    was, now = (Side(record.trials, record.focus) for record in (original, regraded))
    return {
        name: replace(
            stopped,
            scores={c: v for c, v in stopped.scores.items() if _scores(was, c) == _scores(now, c)},
        )
        for name, stopped in original.sequential.items()
        if was.verdicts == now.verdicts
    }


def _by_pair(record: RunRecord) -> defaultdict[tuple[str, str], list[Trial]]:
    trials = defaultdict(list)
    for trial in record.trials:
        trials[trial.variant, trial.case_id].append(trial)
    return trials


def _outcomes(before: Sequence[Trial], after: Sequence[Trial]) -> object:
    """What a claim about the case rests on."""
    return [[trial.passed for trial in side] for side in (before, after)], {*dips(before, after)}


def _scores(side: Side, check: str) -> object:
    return {c: [(g.score, g.scale) for g in own] for c, own in side.grades.get(check, {}).items()}


def _dips(before: Sequence[Trial], after: Sequence[Trial]) -> bool:
    """A baseline that was never run may well have passed."""
    return bool(dips(before, after)) if before else any(trial.passed is False for trial in after)
