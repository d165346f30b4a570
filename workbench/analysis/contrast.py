"""One candidate against the baseline."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from workbench.analysis.plan import plan
from workbench.analysis.shifts import find_shifts
from workbench.analysis.states import Pairing
from workbench.analysis.tally import Tally, Verdicts, cases_by_tag
from workbench.records.findings import CaseState, Contrast, Difference, Plan, Shift, Summary
from workbench.records.run import RunRecord
from workbench.stats.intervals import paired_interval, verdict

FALSE_ALARM_RATE = 0.05
NIGHTLY_FALSE_ALARM_RATE = 0.005
"""Half of it is a false `worse`, which is then less than once in a year of nights."""


def difference(
    baseline: Tally, candidate: Tally, confidence: float, margin: float, k: int = 1
) -> tuple[Difference, bool]:
    """The difference in pass^k, and whether errors could change its verdict.

    An errored trial might have passed or failed, so the interval spans both readings. An outage
    is then neither a regression nor an improvement.
    """
    before, after = baseline.rates(k), candidate.rates(k)
    readings = [paired_interval(before, after, confidence)]
    if baseline.errors.any():
        readings.append(paired_interval(baseline.rates(k, errors_pass=True), after, confidence))
    if candidate.errors.any():
        readings.append(paired_interval(before, candidate.rates(k, errors_pass=True), confidence))
    lows, highs = zip(*readings, strict=True)
    interval = (min(lows), max(highs))
    is_open = len({verdict(reading, margin) for reading in readings}) > 1
    found = Difference(
        cases=len(before),
        baseline=float(before.mean()),
        candidate=float(after.mean()),
        delta=float((after - before).mean()),
        interval=interval,
        verdict="inconclusive" if is_open else verdict(interval, margin),
    )
    return found, is_open


def breakdown(
    parts: Mapping[str, tuple[Verdicts, Verdicts]], confidence: float, margin: float
) -> dict[str, Difference]:
    """A difference for each check or tag. They share one false-alarm rate between them."""
    paired = {name: [c for c in before if c in after] for name, (before, after) in parts.items()}
    paired = {name: case_ids for name, case_ids in paired.items() if case_ids}
    each = 1 - (1 - confidence) / max(1, len(paired))
    differences = {}
    for name, case_ids in paired.items():
        before, after = (Tally.of(verdicts, case_ids) for verdicts in parts[name])
        differences[name], _ = difference(before, after, each, margin)
    return differences


def contrast(
    record: RunRecord, name: str, pairing: Pairing, summaries: Mapping[str, Summary]
) -> tuple[Contrast, dict[str, CaseState]]:
    """The contrast, with its gate still to be decided, and the state of each case."""
    assert record.baseline is not None
    rate = NIGHTLY_FALSE_ALARM_RATE if record.role == "night" else FALSE_ALARM_RATE
    alpha = rate / (len(record.variants) - 1)
    claims = pairing.claims(record.claims.get(name, {}), alpha)
    states = pairing.states(claims)
    in_state = defaultdict(list)
    for case_id, state in states.items():
        in_state[state].append(case_id)
    infos = {info.name: info for info in record.variants}
    was = [case.selected_by.was for case in record.cases.values() if case.selected_by]
    figures = _figures(record, name, pairing, 1 - alpha)
    figures["errors_could_change_verdict"] |= pairing.screen_was_errored(record.margin)
    sides = (pairing.baseline, pairing.candidate)
    passed = {v for side in sides for case in pairing.comparable for v in side.all_verdicts(case)}
    if nothing_passed := False in passed and True not in passed:
        figures["verdict"] = "inconclusive"
    found = Contrast(
        nothing_passed=nothing_passed,
        baseline=record.baseline,
        candidate=name,
        scope=_scope(record, was),
        confidence=1 - alpha,
        margin=record.margin,
        comparable=len(pairing.comparable),
        was_passing=was.count("passing"),
        regressed=in_state["regressed"],
        suspect=in_state["suspect"],
        cleared=[c for c, claim in claims.items() if claim == "cleared" and pairing.change(c) <= 0],
        fixed=in_state["fixed"],
        rose=in_state["rose"],
        unknown=in_state["errors"],
        changed=in_state["changed"],
        removed=in_state["removed"],
        added=in_state["added"],
        not_run=in_state["not run"],
        differs_in=infos[record.baseline].differences(infos[name]),
        shifts=_shifts(pairing),
        plan=None,
        gate="undecided",
        gate_reasons=[],
        **figures,
    )
    # A night asks whether anything broke, so it needs no advice on proving a gain.
    advice = None if record.role == "night" else _plan(found, pairing, summaries)
    return replace(found, plan=advice), states


def _shifts(pairing: Pairing) -> list[Shift]:
    sides = pairing.baseline, pairing.candidate
    if all(side.is_bare for side in sides):
        return []
    return find_shifts(
        *({case: side.measured[case] for case in pairing.measured} for side in sides)
    )


def _scope(
    record: RunRecord, was: list[Any]
) -> Literal["suite", "failing cases", "regressions only"]:
    if record.study == "regressions" or (was and "failing" not in was):
        return "regressions only"
    return "failing cases" if was else "suite"


def _figures(record: RunRecord, name: str, pairing: Pairing, confidence: float) -> dict[str, Any]:
    if not pairing.measured:
        unknown = ("delta", "interval", "baseline_rate", "candidate_rate", "k", "pass_hat_k")
        rest = {"verdict": "inconclusive", "errors_could_change_verdict": False}
        return dict.fromkeys(unknown) | rest | {"by_check": {}, "by_tag": {}}
    before, after, margin = pairing.before, pairing.after, record.margin
    overall, is_open = difference(before, after, confidence, margin)
    decisive = record.sequential.get(name) or overall
    k = int(min(before.trials.min(), after.trials.min()))
    figures = {
        "delta": decisive.delta,
        "interval": decisive.interval,
        "verdict": decisive.verdict,
        "baseline_rate": overall.baseline,
        "candidate_rate": overall.candidate,
        "errors_could_change_verdict": is_open and decisive.verdict == "inconclusive",
        "k": k if k > 1 else None,
        "pass_hat_k": difference(before, after, confidence, margin, k)[0] if k > 1 else None,
    }
    return figures | _breakdowns(record, pairing, confidence)


def _breakdowns(record: RunRecord, pairing: Pairing, confidence: float) -> dict[str, Any]:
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
    return {
        "by_check": breakdown(checks, confidence, record.margin),
        "by_tag": breakdown(tags, confidence, record.margin),
    }


def _plan(found: Contrast, pairing: Pairing, summaries: Mapping[str, Summary]) -> Plan | None:
    """After an outage, the remedy is to retry it, and not more cases."""
    if (
        not pairing.measured
        or found.errors_could_change_verdict
        or found.unknown
        or found.nothing_passed
    ):
        return None
    sides = [summaries[found.baseline], summaries[found.candidate]]
    prices = [
        side.cost_per_trial_usd + (side.judge_cost_usd or 0) / (side.trials + side.retests)
        for side in sides
        if side.cost_per_trial_usd is not None
    ]
    made = plan(
        (pairing.before.passes, pairing.before.trials),
        (pairing.after.passes, pairing.after.trials),
        confidence=found.confidence,
        margin=found.margin,
        cost_per_pair_usd=sum(prices) if len(prices) == len(sides) else None,
    )
    return (
        made
        if found.verdict == "inconclusive"
        else Plan(made.detectable, None, None, None, None, "")
    )
