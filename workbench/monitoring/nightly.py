"""A scheduled check: fresh trials of today's agent, held to the pinned baseline."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Unpack

from workbench.agents import make_agent
from workbench.analysis.findings import analyze
from workbench.analysis.tally import Side, graded_rate
from workbench.engine.ledger import made_up_name
from workbench.monitoring.baselines import Baseline, pinned_run, read_baseline, rebuilt
from workbench.monitoring.queries import add_night, add_pin, grader_keys
from workbench.monitoring.recheck import Dips
from workbench.monitoring.trend_points import RETESTS
from workbench.records.case import Case
from workbench.records.errors import FatalError
from workbench.records.findings import Findings
from workbench.records.gate import OVERALL
from workbench.records.options import OptionArguments, Options
from workbench.records.run import Claim, RunRecord
from workbench.records.trial import total_cost
from workbench.records.variant import Variant
from workbench.store.database import Store
from workbench.store.runs import latest_run
from workbench.studies.designs import design_study
from workbench.studies.reanalysis import joined
from workbench.studies.results import Comparison, Run
from workbench.studies.running import Design, Running

MOST_ERRORS_IN_A_BASELINE = 0.1


def nightly(
    cases: Iterable[Case], variant: Variant, **options: Unpack[OptionArguments]
) -> Run | Comparison:
    """Run the suite afresh, compare it with the pinned baseline, and retest what dipped.

    The first night passes, and is pinned. A `name` resumes an unfinished night, but never replays
    a finished one.
    """
    design = night_design(cases, variant, options)
    settings = design.options
    fresh = settings.model_copy(update={"name": _name(settings)})
    tonight = Running(replace(design, options=fresh)).wait().record
    run_id = tonight.run_id or tonight.name
    with Store(settings.store) as store:
        pinned = pinned_run(store, tonight.cases.values(), variant.name)
        if pinned is None:
            findings = _first_night(store, tonight, settings)
            add_night(store, run_id, None, findings.gate, [])
            return Run(findings)
        baseline = read_baseline(store, pinned, {case.id: case for case in design.cases})
        graders = grader_keys(store, run_id)
        regraded = {c for c, known in baseline.stored.items() if graders[c] - known.graders}
        dips = Dips(baseline.stored, Side(tonight.trials).verdicts, regraded)
        result = Comparison(_compared(design, tonight, baseline, dips))
        add_night(store, run_id, pinned, result.gate, result.regressed)
    return result


def night_design(cases: Iterable[Case], variant: Variant, options: OptionArguments) -> Design:
    """An experiment's trials="auto" suits its comparison, so a night takes the usual number."""
    given = {key: value for key, value in options.items() if (key, value) != ("trials", "auto")}
    return design_study("run", cases, [variant], Options(**given))


def _name(options: Options) -> str:
    if options.name is not None:
        with Store(options.store) as store:
            earlier = latest_run(store, options.name)
        if earlier is None or not earlier.finished:
            return options.name
    return f"{options.name or 'nightly'}-{made_up_name()}"


def _first_night(store: Store, tonight: RunRecord, options: Options) -> Findings:
    """Nothing can have regressed yet, so only the gate's own rules can fail it."""
    findings = analyze(
        replace(tonight, rules={OVERALL: "advisory", **tonight.rules}), options.label
    )
    ((name, summary),) = findings.variants.items()
    if tonight.stopped or summary.errors > MOST_ERRORS_IN_A_BASELINE * summary.trials:
        flaw = "it is unfinished" if tonight.stopped else "too many trials ended in an error"
    elif not summary.passed:
        flaw = "no trial passed, so nothing could ever regress"
    else:
        add_pin(store, tonight.run_id or tonight.name, name, by_user=False)
        note = "There was no baseline to compare with, so this run is now pinned as the baseline."
        return replace(findings, record=replace(findings.record, notes=[*tonight.notes, note]))
    reasons = [*findings.gate_reasons, f"this run cannot serve as the first baseline: {flaw}"]
    gate = findings.gate if findings.gate == "fail" else "undecided"
    return replace(findings, gate=gate, gate_reasons=reasons)


def _compared(design: Design, tonight: RunRecord, baseline: Baseline, dips: Dips) -> Findings:
    today, pinned = design.variants[0], baseline.record
    old = replace(pinned.variants[-1], name=f"{today.name} (pinned)")
    trials = [replace(trial, variant=old.name, replayed=True) for trial in pinned.trials]
    record = joined(replace(pinned, variants=[old], trials=trials), tonight)
    changed = [note for note in record.notes if note.startswith("Changed between")]
    record = replace(
        record,
        name=tonight.name,
        run_id=tonight.run_id,
        is_nightly=True,
        spent_usd=tonight.spent_usd,
        budget_usd=tonight.budget_usd,
        notes=[f"The baseline is the run {pinned.run_id}.", *changed, *tonight.notes],
    )
    if dips.regraded:
        note = "The graders have changed since, so pin a new baseline if they are here to stay."
        record = replace(record, notes=[*record.notes, note])
    claims: dict[str, Claim] = dict.fromkeys(dips.counts(), "suspect")
    if claims and design.options.retest and not tonight.stopped:
        retests = _retests(design, tonight, dips, rebuilt(old.settings, today, old.name))
        claims |= retests.claims.get(today.name, {})
        record = _with_retests(record, retests)
    # What dipped below the pinned run, but not below the nights that matched it, is noise.
    before = {case_id: graded_rate(seen) or 0 for case_id, seen in Side(trials).verdicts.items()}
    failed = {case: graded_rate(seen) or 0 for case, seen in dips.tonight.items() if False in seen}
    noise = [case_id for case_id, rate in failed.items() if rate < before.get(case_id, 0)]
    claims = {**dict.fromkeys(noise, "cleared"), **claims}
    findings = analyze(replace(record, claims={today.name: claims}), design.options.label)
    # A night asks whether anything broke, so it needs no advice on proving a gain.
    return replace(findings, comparisons=[replace(findings.comparisons[0], plan=None)])


def _retests(design: Design, tonight: RunRecord, dips: Dips, old: Variant | None) -> RunRecord:
    """A run of their own, so that they stay out of the night's rates and cost."""
    today = design.variants[0]
    alone = replace(design, procedure=dips)
    earlier = [tonight]
    is_other = old and make_agent(old).info.fingerprint != tonight.variants[0].fingerprint
    if old and (is_other or dips.regraded):
        paired = _following(replace(alone, study="regressions", variants=[old, today]), earlier)
        try:
            return paired.wait().record
        except FatalError:  # Its model may have been retired. Any other fault will be met again.
            earlier.append(paired.record())
    last = _following(alone, earlier).wait().record
    return replace(last, spent_usd=total_cost(record.spent_usd for record in (*earlier[1:], last)))


def _following(design: Design, earlier: Sequence[RunRecord]) -> Running:
    """Start on what the night's earlier runs have left of its budget."""
    today, tonight = design.variants[-1], earlier[0]
    changes: dict[str, object] = {"name": tonight.name + RETESTS}
    # The default cap cannot be passed on where part of the spending has no known price.
    is_priced = today.model is not None and tonight.spent_usd is not None
    if tonight.budget_usd is not None and (is_priced or design.options.budget_usd is not None):
        paid = sum(_most_paid(record, today) for record in earlier)
        changes["budget_usd"] = max(0.0, tonight.budget_usd - paid)
    return Running(replace(design, options=design.options.model_copy(update=changes)))


def _most_paid(record: RunRecord, variant: Variant) -> float:
    if record.spent_usd is not None:
        return record.spent_usd
    return sum(
        ((variant.max_cost_usd or 0) if trial.cost_usd is None else trial.cost_usd)
        + sum(grade.cost_usd or 0 for grade in trial.grades)
        for trial in record.trials
    )


def _with_retests(record: RunRecord, retests: RunRecord) -> RunRecord:
    return replace(
        record,
        trials=[*record.trials, *retests.trials],
        notes=[*record.notes, *retests.notes],
        stopped=retests.stopped,
        missing=retests.missing,
        spent_usd=total_cost([record.spent_usd, retests.spent_usd]),
    )
