"""One candidate against the baseline."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Literal

from workbench.analysis import measures
from workbench.analysis.differences import Standard
from workbench.analysis.families import families_of
from workbench.analysis.gate import past_a_guardrail
from workbench.analysis.shifts import find_shifts, is_a_saving, spending_shifts
from workbench.analysis.states import ACCUSATIONS, Pairing
from workbench.records.case import Case
from workbench.records.findings import CaseState, Contrast
from workbench.records.run import RunRecord
from workbench.stats.changes import BREAK

FALSE_ALARM_RATE = 0.05
NIGHTLY_FALSE_ALARM_RATE = 0.005
"""Half of it is a false `worse`, which is then less than once in a year of nights."""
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
    saves = scope == "suite" and is_a_saving(spending) and bool(pairing.after.passes.any())
    margin, families = margin_on(cases, record.margin), families_of(record.cases)
    standard = Standard(margin, 1 - alpha, here, saves, is_night, families)
    broken = {*in_state["regressed"], *in_state["suspect"]}
    figures = measures.figures(record, name, pairing, standard, accepted, broken)
    figures["errors_could_change_verdict"] |= pairing.screen_was_errored(record.margin)
    passed = {v for side in sides for case in pairing.comparable for v in side.all_verdicts(case)}
    has_scored = any(
        found.scale and {found.baseline, found.candidate} != {found.scale[0]}
        for found in figures["scores"].values()
    )
    has_failed = False in passed and True not in passed
    is_all_worst = pairing.has_only_scores and figures["scores"] and None not in passed
    if nothing_passed := bool(has_failed or is_all_worst) and not has_scored:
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
        regressed_on=pairing.checks_broken(in_state["regressed"]),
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
        missing_checks=pairing.missing_checks(may_be_dropped=is_night),
        changed=in_state["changed"],
        removed=in_state["removed"],
        added=in_state["added"],
        not_run=in_state["not run"],
        differs_in=infos[record.baseline].differences(infos[name]),
        shifts=find_shifts(before, after, has_calls=any(side.may_have_calls for side in sides)),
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
