"""Whether the run passes, fails or leaves it undecided, and why."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from workbench.analysis.tally import Side, Tally
from workbench.records.case import spelt_ids
from workbench.records.findings import Contrast, Grounds, Summary
from workbench.records.gate import OVERALL, Rule, Target, flaw_in, without_a_rule
from workbench.records.run import GateState, Objection, RunRecord
from workbench.records.trial import Grade, Trial, on_scale

MOST_NAMED = 5
ROUNDING = 1e-9
STOPS = {"budget": "the budget", "interrupted": "an interrupt", "fault": "a fault"}
AS_GRADE = {True: Grade("pass"), False: Grade("fail"), None: Grade("error")}


def decide(objections: Iterable[Objection]) -> tuple[GateState, list[str]]:
    """A proven failure outweighs any doubt, and any doubt outweighs a pass."""
    ranked = sorted(dict.fromkeys(objections), key=lambda objection: objection[0] != "fail")
    return (ranked[0][0] if ranked else "pass"), [reason for _, reason in ranked]


def of_the_run(record: RunRecord, summaries: Iterable[Summary]) -> Iterator[Objection]:
    if record.stopped:
        yield "undecided", f"the run is unfinished: {STOPS[record.stopped]} stopped it"
    if len(names := sorted({name for own in summaries for name in own.simulators})) > 1:
        yield "undecided", f"different simulators played the user ({', '.join(names)}): use one"
    yield from record.objections


def against_baseline(found: Contrast, baseline: Side, record: RunRecord) -> Iterator[Objection]:
    if found.regressed:
        checks = (
            list(found.regressed_on) if len({*baseline.counted, *found.regressed_on}) > 1 else []
        )
        on = f" on {', '.join(checks[:MOST_NAMED])}" if checks else ""
        yield "fail", cases_that(found.regressed, f"regressed{on}")
    if found.grounds and found.deciding_verdict == "worse":
        yield "fail", _fall(found.grounds)
    if found.suspect:
        yield "undecided", cases_that(found.suspect, "may have regressed")
    if found.unknown:
        yield "undecided", cases_that(found.unknown, "could not be checked, because of errors")
    for check in found.missing_checks:
        yield (
            "undecided",
            f"{check!r} is missing from answers that had it under the baseline. Give it on every "
            "trial, or make it advisory",
        )
    if found.errors_could_change_verdict:
        yield "undecided", "errors could change the verdict"
    elif baseline.measured and all(trial.passed is None for trial in baseline.trials):
        yield "undecided", "every trial of the baseline ended in an error"
    if found.nothing_passed:
        yield "undecided", "nothing passed, for either variant: look for a fault that they share"
    # A night holds its edited cases to what they did before the edit.
    if not found.comparable and not (record.role == "night" and found.changed):
        yield "undecided", "no case could be compared"


def _fall(grounds: Grounds) -> str:
    found, check = grounds.difference, grounds.check
    where = {"not accepted": ", besides the accepted losses", "screened": " on the screened cases"}
    if found.scale:
        fall = f"the mean of {check!r} went from {found.baseline:.3g} to {found.candidate:.3g}"
    else:
        rate = f"the pass rate of {check!r}" if check else "the pass rate"
        fall = f"{rate} fell by {-found.delta * 100:.1f} points"
    return fall + where.get(grounds.cases, "")


def on_its_own(side: Side, record: RunRecord) -> Iterator[Objection]:
    """With no baseline, every failure blocks, but for those that a rule provides for."""
    if not side.trials:
        yield "undecided", "no trial was run"
    rules = record.rules
    # On a first night, nothing can have regressed yet.
    if OVERALL not in rules and record.role != "night":
        verdicts = [(trial, _verdict_without(trial, rules)) for trial in side.trials]
        yield from _any_failure(verdicts, "")


def under_rules(side: Side, rules: Mapping[str, Rule]) -> Iterator[Objection]:
    for name, rule in rules.items():
        if flaws := flaws_in(rule, name, side):
            yield "undecided", flaws[0]
        elif rule == "guardrail":
            yield from _any_failure(_verdicts_on(side, name), f" the guardrail {name!r}")
        elif isinstance(rule, Target):
            for check in _checks_under(name, side):
                yield from _target(side, check, rule)


def flaws_in(rule: Rule, name: str, side: Side) -> list[str]:
    """What keeps the rule from working on the grades that were in fact given."""
    if isinstance(rule, Target) and rule.sign == ">=":  # a bare number is stored with this sign
        rule = replace(rule, sign="")
    if name == OVERALL:
        return list(filter(None, [flaw_in(rule, name, None, can_fail=not side.has_only_scores)]))
    flaws = [
        flaw_in(rule, c, side.scales.get(c), can_fail=c in side.can_fail or c not in side.scales)
        for c in _checks_under(name, side)
        if c in side.grades
    ]
    # One key that can fail is enough for a guardrail.
    return [] if rule == "guardrail" and not all(flaws) else list(filter(None, flaws))


def _checks_under(name: str, side: Side) -> list[str]:
    """The check of that name, or else the keys of the function of that name."""
    if name == OVERALL or name in side.grades:
        return [name]
    firsts = {check: next(iter(own.values()))[0] for check, own in side.grades.items()}
    return [check for check, grade in firsts.items() if name in grade.names] or [name]


def past_a_guardrail(trials: Iterable[Trial], rules: Mapping[str, Rule]) -> set[str]:
    """The ids of the cases on which a trial failed a guardrail."""
    guardrails = {check for check, rule in rules.items() if rule == "guardrail"}
    return {
        trial.case_id
        for trial in (trials if guardrails else ())
        if (OVERALL in guardrails and trial.passed is False)
        or any(grade.passed is False and guardrails & {*grade.names} for grade in trial.grades)
    }


def _verdict_without(trial: Trial, rules: Mapping[str, Rule]) -> bool | None:
    if trial.status != "ok" or not rules:
        return trial.passed
    verdicts = [grade.passed for grade in without_a_rule(trial.grades, rules)]
    return False if False in verdicts else None if None in verdicts else True


def _verdicts_on(side: Side, check: str) -> list[tuple[Trial, bool | None]]:
    """Retests count here: a broken guardrail is a fact, and not a rate."""
    if check == OVERALL:
        return [(trial, trial.passed) for trial in side.trials]
    graded = [(t, grade.passed) for t in side.trials for grade in t.grades if check in grade.names]
    applies = {trial.case_id for trial, _ in graded}
    answered = {trial.case_id for trial in side.trials if trial.status == "ok"}
    unseen = [t for t in side.trials if t.case_id in applies or t.case_id not in answered]
    return [*graded, *((trial, None) for trial in unseen if trial.status != "ok")]


def _any_failure(verdicts: Sequence[tuple[Trial, bool | None]], what: str) -> Iterator[Objection]:
    failed = {trial.case_id: None for trial, verdict in verdicts if verdict is False}
    unknown = {trial.case_id: None for trial, verdict in verdicts if verdict is None}
    if failed:
        yield "fail", cases_that(list(failed), f"failed{what}")
    if unknown:
        yield (
            "undecided",
            cases_that(list(unknown), f"had trials with no grade{what and f' for{what}'}"),
        )


def _target(side: Side, check: str, target: Target) -> Iterator[Objection]:
    if check == OVERALL:
        grades = {case: [AS_GRADE[t.passed] for t in own] for case, own in side.measured.items()}
    else:
        grades = side.grades_of(check, side.grades.get(check, ()))
    tally = Tally.of({case: [grade.passed for grade in found] for case, found in grades.items()})
    if not grades or tally.trials.min() < (target.k or 1):
        yield "undecided", f"too few trials to hold {check!r} to its target of {target}"
        return
    if target.k:
        low, high = (tally.rates(target.k, errors_pass=best).mean() for best in (False, True))
    else:
        low, high = (_mean_score(grades.values(), unknown) for unknown in (0.0, 1.0))
    scale = (not target.k and side.scales.get(check)) or (0.0, 1.0)
    words = target.on(scale)
    wanted = (target.threshold(scale) - scale[0]) / (scale[1] - scale[0]) - ROUNDING
    if high < wanted:
        yield "fail", f"{check!r} is at {on_scale(low, scale):.3g}, short of its target of {words}"
    elif low < wanted:
        yield "undecided", f"errors could decide whether {check!r} meets its target of {words}"


def _mean_score(by_case: Iterable[Sequence[Grade]], unknown: float) -> float:
    return fmean(
        fmean(unknown if grade.passed is None else grade.score or 0 for grade in grades)
        for grades in by_case
    )


def cases_that(case_ids: Sequence[str], did: str) -> str:
    more = f" and {len(case_ids) - MOST_NAMED:,} more" if len(case_ids) > MOST_NAMED else ""
    noun = "case" if len(case_ids) == 1 else "cases"
    return f"{len(case_ids):,} {noun} {did}: {', '.join(spelt_ids(case_ids[:MOST_NAMED]))}{more}"
