"""A scheduled check: fresh trials of today's agent, held to the pinned baseline."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from typing import Unpack

from workbench.agents import make_agent
from workbench.analysis.changes import changes_between_runs
from workbench.analysis.findings import analyze, as_dict
from workbench.analysis.gate import cases_that
from workbench.analysis.tally import Side
from workbench.engine.ledger import made_up_name
from workbench.engine.session import Session
from workbench.formats.cases.dataset import Cases
from workbench.monitoring.baselines import Baseline, graded_counts, read_baseline, rebuilt
from workbench.monitoring.queries import (
    Accepted,
    add_night,
    add_pin,
    cases_of,
    grader_keys,
    list_pins,
)
from workbench.monitoring.recheck import Dips
from workbench.records.case import UNNAMED_SUITE, Case
from workbench.records.errors import FatalError, StoreError
from workbench.records.findings import Findings, Summary
from workbench.records.hashing import digest
from workbench.records.options import OptionArguments, Options
from workbench.records.run import Claim, Note, Objection, RunRecord
from workbench.records.variant import Variant
from workbench.store.database import Store
from workbench.store.runs import Source, conclude, earlier_runs, has_run, read_run, with_sources
from workbench.studies.designs import design_study
from workbench.studies.reanalysis import changes_noted
from workbench.studies.results import Comparison, Run, result_of
from workbench.studies.running import Design, LiveRun, Running
from workbench.views.wording import count

MOST_ERRORS_IN_A_BASELINE = 0.1
ALIKE = 0.8
NOT_CONCLUDED = "the night was never held to its baseline"
ON_A_RUNNER = "WORKBENCH_BASELINE"
"""From a workflow: "kept", "lost" (its store was not restored) or "new" (the user wants a pin)."""


def nightly(cases: Cases, variant: Variant, **options: Unpack[OptionArguments]) -> Run | Comparison:
    """Run the suite afresh, hold it to the pinned baseline, and retest what dipped.

    The first night passes, and is pinned.

    Args:
        cases: The suite. It is named after its file, unless the option `suite` names it.
        variant: Today's agent.
        options: As for `run`. One budget covers the retests too. A `name` resumes an unfinished
            night, but never replays a finished one.
    """
    design = _named(night_design(cases, variant, options))
    running = Running(design, then=partial(_judge_night, design))
    try:
        return result_of(running.wait())
    except FatalError as fault:
        _keep_the_cause(design, running.record(), str(fault).partition("\n")[0])
        raise


def _keep_the_cause(design: Design, night: RunRecord, cause: str) -> None:
    """So that the history and `load_run` can say why the night did not finish."""
    run_id, name = night.run_id or night.name, night.variants[0].name
    with suppress(StoreError), Store(design.options.store) as store:
        if night.stopped == "fault" and has_run(store, run_id):
            record = replace(night, objections=[("undecided", cause)])
            _concluded(store, design, record, [Source(run_id, name, name)], None)


def night_design(cases: Cases, variant: Variant, options: OptionArguments) -> Design:
    """An experiment's trials="auto" suits its comparison, so a night takes the usual number."""
    given = {key: value for key, value in options.items() if (key, value) != ("trials", "auto")}
    design = design_study("run", cases, [variant], Options(**given))
    # This stands until the night is concluded, so one that is killed never reads as a pass.
    return replace(design, role="night", objections=[("undecided", NOT_CONCLUDED)])


def _named(design: Design) -> Design:
    """Under the user's name if that is new, or its night or retests are unfinished."""
    name = design.options.name
    if name is not None:
        with Store(design.options.store) as store:
            nights = earlier_runs(store, name, "night")
            if not nights or not nights[-1].finished:
                return design
            retests = earlier_runs(store, f"{nights[-1].id}-retests", "retests")
        if retests and not retests[-1].finished:
            return replace(design, reopen=nights[-1].id)
    name = f"{name or 'nightly'}-{made_up_name()}"
    return replace(design, options=design.options.model_copy(update={"name": name}))


async def _judge_night(design: Design, session: Session, own: Findings) -> Findings:
    store, tonight = session.store, replace(own.record, objections=[])
    name = tonight.variants[0].name
    sources = [Source(tonight.run_id or tonight.name, name, name)]
    baseline = None if _is_asked_to_pin() else read_baseline(store, tonight)
    if baseline is None:
        record = _first_night(store, tonight, own.variants[name])
        return _concluded(store, design, record, sources, None)
    dips = _dips(store, design, tonight, baseline)
    record, sources = _beside(store, tonight, baseline, dips, sources)
    findings = _concluded(store, design, record, sources, baseline)
    if dips.cases and design.options.retest and not tonight.stopped:
        retests = await _retests(session, design, record, dips)
        record = replace(
            record,
            claims={name: {**record.claims[name], **retests.claims.get(name, {})}},
            notes=[*record.notes, *(note for note in retests.notes if note not in record.notes)],
            stopped=retests.stopped,
            missing=retests.missing,
            spent_usd=session.spent_usd,
        )
        if has_run(store, run_id := retests.run_id or retests.name):
            sources += [Source(run_id, info.name, info.name) for info in retests.variants]
        findings = _concluded(store, design, record, sources, baseline)
    # A new variant was held to another's nights. One that the user pinned may be meant for all.
    if findings.gate == "pass" and baseline.pin.variant != name and not baseline.pin.by_user:
        add_pin(store, tonight.run_id or tonight.name, name, by_user=False)
    return findings


def _concluded(
    store: Store,
    design: Design,
    record: RunRecord,
    sources: Sequence[Source],
    baseline: Baseline | None,
) -> Findings:
    """The night as `load_run` will show it."""
    findings = analyze(with_sources(store, record, sources), design.options.label)
    conclude(store, record, sources, as_dict(findings))
    regressed = [case_id for found in findings.comparisons for case_id in found.regressed]
    add_night(
        store,
        record.run_id or record.name,
        baseline.pin.run_id if baseline else None,
        findings.gate,
        regressed,
    )
    return findings


def _first_night(store: Store, tonight: RunRecord, summary: Summary) -> RunRecord:
    run_id = tonight.run_id or tonight.name
    if os.environ.get(ON_A_RUNNER) == "lost":
        reason = (
            "the stored baseline was not restored, so there is nothing to hold this night to. If "
            f"it is gone for good, {_how_to_pin(run_id)}"
        )
        return replace(tonight, objections=[("undecided", reason)])
    if tonight.stopped or summary.errors > MOST_ERRORS_IN_A_BASELINE * summary.trials:
        flaw = "it is unfinished" if tonight.stopped else "too many trials ended in an error"
    elif not summary.passed and all(s.mean == s.scale[0] for s in summary.scores.values()):
        flaw = f"no trial passed. If that is as it should be, {_how_to_pin(run_id)}"
    elif not _is_asked_to_pin() and (other := _baseline_left_behind(store, tonight)):
        flaw = (
            f"cases fail here that may be those of the baseline {other.run_id}. To hold them to "
            f"it, pass suite={other.suite.name!r} and keep their ids; to start afresh, "
            f"{_how_to_pin(run_id)}"
        )
    else:
        add_pin(store, run_id, tonight.variants[0].name, by_user=_is_asked_to_pin())
        why = "As asked," if _is_asked_to_pin() else "There was no baseline to compare with, so"
        note = f"{why} this run is now pinned as the baseline."
        return replace(tonight, notes=[*tonight.notes, Note(note)])
    reason = f"this run cannot serve as the first baseline: {flaw}"
    return replace(tonight, objections=[("undecided", reason)])


def _baseline_left_behind(store: Store, tonight: RunRecord) -> Accepted | None:
    """Moving a file or renaming its cases must not make a failure the baseline."""
    failing = [tonight.cases[t.case_id] for t in tonight.trials if t.passed is False]
    unnamed = {name for (name,) in store.query("SELECT name FROM unnamed_suites")}
    for pin in list_pins(store) if failing else ():
        if pin.suite == tonight.suite and pin.suite.name != UNNAMED_SUITE:
            return pin
        if _has_twins(_passed_in(store, pin), failing, by_id=pin.suite.name in unnamed):
            return pin
    return None


def _passed_in(store: Store, run: Accepted) -> list[Case]:
    passed = {case_id for case_id, count in graded_counts(store, run).items() if count.passed}
    return [case for case in cases_of(store, run.run_id) if case.id in passed]


def _has_twins(old: Sequence[Case], new: Sequence[Case], *, by_id: bool = False) -> bool:
    """Whether two share their input, or their id and most of their input."""
    inputs, texts = {digest(case.input) for case in new}, {case.id: str(case) for case in new}
    pairs = ((str(case)[:1000], texts[case.id][:1000]) for case in old if case.id in texts)
    return any(digest(case.input) in inputs for case in old) or any(
        by_id or SequenceMatcher(None, *pair).ratio() >= ALIKE for pair in pairs
    )


def _is_asked_to_pin() -> bool:
    return os.environ.get(ON_A_RUNNER) == "new"


def _how_to_pin(run_id: str) -> str:
    if ON_A_RUNNER in os.environ:
        return 'choose "Run workflow" on GitHub, and tick "Pin this run as the new baseline"'
    return f"run `workbench pin {shlex.quote(run_id)}`"


def _dips(store: Store, design: Design, tonight: RunRecord, baseline: Baseline) -> Dips:
    graders = grader_keys(store, tonight.run_id or tonight.name)
    hashes = {case.id: case.content_hash for case in design.cases}
    unproven = {
        case_id
        for case_id, guard in baseline.guards.items()
        if guard.has_just_risen or not guard.fits(hashes[case_id], graders[case_id])
    }
    return Dips(baseline.guards, Side(tonight.trials), unproven)


def _beside(
    store: Store, tonight: RunRecord, baseline: Baseline, dips: Dips, own: Sequence[Source]
) -> tuple[RunRecord, list[Source]]:
    """The night beside its baseline, before any retest."""
    pinned, today = read_run(store, baseline.pin.run_id), tonight.variants[0]
    old = replace(pinned.subject, name=f"{today.name} (pinned)")
    shown = defaultdict(list, {baseline.pin: list(baseline.gone)})
    for case_id, guard in baseline.guards.items():
        shown[guard.shown].append(case_id)
    sources = [Source(run.run_id, run.own_variant, old.name, ids) for run, ids in shown.items()]
    notes = [Note(f"The baseline is the run {pinned.run_id}."), *changes_noted(pinned, tonight)]
    if later := sorted(shown.keys() - {baseline.pin}, key=lambda run: run.at):
        cases = count(sum(len(shown[run]) for run in later), "case")
        said = f"For {cases} that did better, were edited or were added since, it is a later night."
        since = "; ".join(changes_between_runs(read_run(store, later[-1].run_id), tonight))
        notes.insert(1, Note(said))
        if since and not any(since in note for note in notes):
            notes.append(Note(f"Changed since the last of those: {since}.", "changes"))
    # A case that failed tonight, but no more often than on the stored nights, shows only noise.
    failed = [
        c for c, seen in dips.tonight.verdicts.items() if False in seen and c in baseline.guards
    ]
    claims: dict[str, Claim] = dict.fromkeys(failed, "cleared")
    claims |= dict.fromkeys(sorted(dips.cases), "suspect")
    if dips.unproven.intersection(dips.cases) or baseline.pin.variant != today.name:
        notes.append(Note(f"To accept this night as it is, {_how_to_pin(own[0].run_id)}."))
    record = replace(
        tonight,
        study="recorded",
        variants=[old, today],
        baseline=old.name,
        claims={today.name: claims},
        notes=[*notes, *tonight.notes],
        objections=list(_unguarded(store, tonight, baseline, dips)),
    )
    return record, [*sources, *own]


def _unguarded(
    store: Store, tonight: RunRecord, baseline: Baseline, dips: Dips
) -> Iterator[Objection]:
    """What pairing by id and content cannot see."""
    new = [
        c for c, seen in dips.tonight.verdicts.items() if c not in baseline.guards and not all(seen)
    ]
    absent = (
        [c for c in _passed_in(store, baseline.pin) if c.id not in tonight.cases] if new else []
    )
    if new and (baseline.gone or _has_twins(absent, [tonight.cases[c] for c in new])):
        did = "did not pass under a new id, while cases that passed are gone"
        remedy = _how_to_pin(tonight.run_id or tonight.name)
        yield "undecided", f"{cases_that(new, did)}. If that is meant, {remedy}"
    unseen = [
        c for c, seen in dips.tonight.verdicts.items() if c in dips.unproven and set(seen) == {None}
    ]
    if unseen:
        yield "undecided", cases_that(unseen, "could not be checked, because of errors")


async def _retests(session: Session, design: Design, night: RunRecord, dips: Dips) -> RunRecord:
    """A run of their own, so that they stay out of the night's rates."""
    today, (was, now) = design.variants[0], night.variants
    options = design.options.model_copy(update={"name": f"{night.run_id}-retests"})
    alone = replace(
        design, options=options, procedure=dips, role="retests", parent=night.run_id, objections=[]
    )
    old = rebuilt(was.settings, today, was.name)
    if old and make_agent(old).info.fingerprint != now.fingerprint:
        paired = replace(alone, study="regressions", variants=[old, today])
        try:
            return (await LiveRun(paired).conduct(session)).record
        except FatalError:  # Its model may have been retired. Any other fault will be met again.
            session.gateway.forget_fault()
    return (await LiveRun(alone).conduct(session)).record
