"""One candidate against the baseline."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

from workbench.analysis.differences import Standard, breakdown, difference, span
from workbench.analysis.gate import past_a_guardrail
from workbench.analysis.shifts import find_shifts, is_a_saving, spending_shifts
from workbench.analysis.states import ACCUSATIONS, Pairing
from workbench.analysis.tally import Tally, cases_by_tag
from workbench.records.case import Case
from workbench.records.findings import Beyond, CaseState, Contrast, Difference
from workbench.records.run import RunRecord, Sequential
from workbench.stats.changes import BREAK
from workbench.stats.intervals import pass_at_k, verdict
from workbench.stats.trial_noise import suite_verdict

FALSE_ALARM_RATE = 0.05
NIGHTLY_FALSE_ALARM_RATE = 0.005
"""Half of it is a false `worse`, which is then less than once in a year of nights."""
K_WHEN_STOPPED = 3
"""Where the run chose its own number of trials, pass^k is for this k."""
WIDEST_MARGIN = 3
"""On failing cases, as a multiple of the suite's."""


def margin_on(cases: Collection[Case], margin: float) -> float:
    """The margin is in points of the whole suite, so on its failing cases alone it is wider."""
    failing = sum(bool(case.selected_by and case.selected_by.was == "failing") for case in cases)
    return min(margin * min(WIDEST_MARGIN, len(cases) / failing), 0.99) if failing else margin


def scope_of(cases: Iterable[Case]) -> Literal["suite", "failing cases", "regressions only"]:
    was = {case.selected_by.was for case in cases if case.selected_by}
    return "failing cases" if "failing" in was else "regressions only" if was else "suite"


def false_alarm_rate(candidates: int, *, is_finalist: bool) -> float:
    """Candidates share it, but a sweep's finalist is measured afresh and by itself."""
    return FALSE_ALARM_RATE / (1 if is_finalist else candidates)


def contrast(
    record: RunRecord, name: str, pairing: Pairing
) -> tuple[Contrast, dict[str, CaseState]]:
    """The contrast, with its gate and decision still to come, and the state of each case."""
    assert record.baseline is not None
    alpha = false_alarm_rate(len(record.variants) - 1, is_finalist=name in record.finalists)
    here = 1 - alpha
    if is_night := record.role == "night":
        alpha = NIGHTLY_FALSE_ALARM_RATE
    elif (stopped := record.sequential.get(name)) and stopped.confidence:
        here = stopped.confidence
    claims = pairing.claims(record.claims.get(name, {}), alpha)
    states = pairing.states(claims)
    accepted = _accepted(record, pairing, states)
    states |= dict.fromkeys(accepted, "accepted")
    in_state = defaultdict(list)
    for case_id, state in states.items():
        in_state[state].append(case_id)

    cases = record.cases.values()
    scope = "regressions only" if record.study == "regressions" else scope_of(cases)
    sides = (pairing.baseline, pairing.candidate)
    shown = [] if all(side.is_bare for side in sides) else pairing.measured
    before, after = ({case: side.measured[case] for case in shown} for side in sides)
    spending = spending_shifts(before, after)
    # To be no worse on the cases that fail says nothing of the suite.
    saves = scope == "suite" and is_a_saving(spending)
    standard = Standard(margin_on(cases, record.margin), 1 - alpha, here, saves, is_night)
    figures = _figures(record, name, pairing, standard, accepted)
    figures["errors_could_change_verdict"] |= pairing.screen_was_errored(record.margin)
    passed = {v for side in sides for case in pairing.comparable for v in side.all_verdicts(case)}
    if nothing_passed := False in passed and True not in passed:
        figures["verdict"] = "inconclusive"
        figures["beyond"] = replace(figures["beyond"], verdict="inconclusive")
    infos = {info.name: info for info in record.variants}
    once_accepted = {known.case for known in record.accepted}
    found = Contrast(
        nothing_passed=nothing_passed,
        baseline=record.baseline,
        candidate=name,
        scope=scope,
        confidence=1 - alpha,
        margin=standard.margin,
        comparable=len(pairing.comparable),
        measured=len(pairing.measured),
        was_passing=sum(bool(c.selected_by and c.selected_by.was == "passing") for c in cases),
        regressed=in_state["regressed"],
        suspect=in_state["suspect"],
        accepted=accepted,
        lapsed=[
            case
            for case in (*in_state["regressed"], *in_state["suspect"])
            if case in once_accepted
            and not record.accepts(case, pairing.candidate.content_of(case))
        ],
        cleared=[c for c, claim in claims.items() if claim == "cleared" and pairing.change(c) <= 0],
        fixed=in_state["fixed"],
        rose=in_state["rose"],
        mended=[*in_state["fixed"], *(c for c in in_state["rose"] if pairing.change(c) > BREAK)],
        unknown=in_state["errors"],
        changed=in_state["changed"],
        removed=in_state["removed"],
        added=in_state["added"],
        not_run=in_state["not run"],
        differs_in=infos[record.baseline].differences(infos[name]),
        shifts=find_shifts(before, after),
        spending=spending,
        saves=saves,
        **figures,
    )
    return found, states


def _accepted(
    record: RunRecord, pairing: Pairing, states: Mapping[str, CaseState]
) -> dict[str, str]:
    if not record.accepted:
        return {}
    barred = past_a_guardrail(pairing.candidate.trials, record.rules)
    return {
        case_id: known.reason
        for case_id, state in states.items()
        if state in ACCUSATIONS and case_id not in barred
        if (known := record.accepts(case_id, pairing.candidate.content_of(case_id)))
    }


def _figures(
    record: RunRecord, name: str, pairing: Pairing, standard: Standard, accepted: Collection[str]
) -> dict[str, Any]:
    unknown = ("delta", "interval", "baseline_rate", "candidate_rate", "without_accepted")
    figures: dict[str, Any] = dict.fromkeys((*unknown, "k", "pass_hat_k", "pass_at_k"))
    if not pairing.measured:
        rest = {"verdict": "inconclusive", "errors_could_change_verdict": False}
        return (
            figures | rest | {"beyond": Beyond(None, "inconclusive"), "by_check": {}, "by_tag": {}}
        )
    before, after = pairing.before, pairing.after
    overall, is_open = difference(before, after, standard)
    k = int(min(before.trials.min(), after.trials.min()))
    if stopped := record.sequential.get(name):
        overall, k = _as_stopped(overall, stopped, standard), min(k, K_WHEN_STOPPED)
        is_open &= not standard.weight_of(overall.verdict)
        overall = replace(overall, verdict="inconclusive") if is_open else overall
    counted = [case_id for case_id in pairing.measured if case_id not in accepted]
    if accepted and counted:
        old, new = (Tally.of(s.verdicts, counted) for s in (pairing.baseline, pairing.candidate))
        figures["without_accepted"], is_rest_open = difference(old, new, standard)
        is_open = is_rest_open and overall.verdict != "better"
    if k > 1:
        figures["k"], figures["pass_hat_k"] = k, difference(before, after, standard, k)[0]
        figures["pass_at_k"] = difference(before, after, standard, k, pass_at_k)[0]
    figures |= {name: getattr(overall, name) for name in ("delta", "interval", "verdict", "beyond")}
    figures |= {"baseline_rate": overall.baseline, "candidate_rate": overall.candidate}
    return (
        figures | {"errors_could_change_verdict": is_open} | _breakdowns(record, pairing, standard)
    )


def _as_stopped(found: Difference, stopped: Sequential, standard: Standard) -> Difference:
    """Only the interval of the look that it stopped at allows for the looks before."""
    assert found.beyond and found.beyond.interval
    further = span(found.beyond.interval, stopped.interval)
    return replace(
        found,
        delta=stopped.delta,
        interval=stopped.interval,
        verdict=suite_verdict(stopped.interval, standard.margin),
        beyond=Beyond(further, verdict(further, standard.margin)),
    )


def _breakdowns(record: RunRecord, pairing: Pairing, standard: Standard) -> dict[str, Any]:
    baseline, candidate = pairing.baseline, pairing.candidate
    checks = {}
    for check in {**baseline.grades, **candidate.grades}:
        graded = {**baseline.grades.get(check, {}), **candidate.grades.get(check, {})}
        case_ids = [case_id for case_id in pairing.measured if case_id in graded]
        checks[check] = (
            baseline.verdicts_of(check, case_ids),
            candidate.verdicts_of(check, case_ids),
        )
    tags = {
        tag: ({case_id: baseline.verdicts[case_id] for case_id in case_ids}, candidate.verdicts)
        for tag, case_ids in cases_by_tag(record.cases, pairing.measured).items()
    }
    return {"by_check": breakdown(checks, standard), "by_tag": breakdown(tags, standard)}
