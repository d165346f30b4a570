"""Whether each rule of the gate has a check to apply to. One that has none guards nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches

from workbench.graders import checks
from workbench.graders.base import Check, under_the_name
from workbench.graders.functions import FunctionGrader
from workbench.graders.suite import Step
from workbench.records.errors import refuse, suggest
from workbench.records.gate import OVERALL, Rule, targets_off_scale
from workbench.records.run import Objection
from workbench.records.trial import Scale, Trial

Plan = Mapping[str, Sequence[Step]]
A_SLIP = 0.85
"""A name that is so like a known one is taken for a slip, and not for a key of a mapping."""


def idle_rules(rules: Mapping[str, Rule], plan: Plan) -> list[str]:
    """The names in the gate that are no check of the plan."""
    known = _scales(plan) if rules else {}
    return [
        check
        for check, rule in rules.items()
        if check not in known and not (rule == "advisory" and check in checks.__all__)
    ]


def awaited_rules(rules: Mapping[str, Rule], plan: Plan) -> list[str]:
    """The names that only a function's mapping can supply. Refuses any other idle rule."""
    if not rules:
        return []
    scales, idle = _scales(plan), idle_rules(rules, plan)
    graders = (step.grader for steps in plan.values() for step in steps)
    may_come = any(isinstance(grader, FunctionGrader) for grader in graders)
    awaited = [c for c in idle if may_come and not get_close_matches(c, scales, 1, A_SLIP)]
    refuse(_is_unknown(check, scales) for check in idle if check not in awaited)
    refuse(targets_off_scale({c: rule for c, rule in rules.items() if c in scales}, scales))
    return awaited


def never_came(awaited: Sequence[str], trials: Iterable[Trial]) -> Iterator[Objection]:
    names = _names_in(trials if awaited else ())
    for check in awaited:
        if names and check not in names:
            yield "undecided", _is_unknown(check, names)


def refuse_unknown_rules(rules: Mapping[str, Rule], trials: Iterable[Trial]) -> None:
    known = [OVERALL, *_names_in(trials)]
    refuse(_is_unknown(check, known) for check in rules if check not in known)


def _names_in(trials: Iterable[Trial]) -> list[str]:
    return sorted({name for trial in trials for grade in trial.grades for name in grade.names})


def _is_unknown(check: str, known: Iterable[str]) -> str:
    return f"The gate names {check!r}, which is not a check in this run. {suggest(check, known)}"


def _scales(plan: Plan) -> dict[str, Scale | None]:
    """By check. A built-in one names the same parts for any answer, so an empty one shows them."""
    scales: dict[str, Scale | None] = {OVERALL: None}
    for step in {step.key: step for steps in plan.values() for step in steps}.values():
        scales[step.name] = step.grader.scale
        if isinstance(step.grader, Check):
            grade = under_the_name(step.name, step.grader.test(Trial("", "", 0)))
            scales |= {part.check: part.scale for part in grade.parts or ()}
    return scales
