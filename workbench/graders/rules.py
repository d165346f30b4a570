"""Whether each rule of the gate has a check to apply to. One that has none guards nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches

from workbench.graders import checks
from workbench.graders.base import Check, under_the_name
from workbench.graders.functions import FunctionGrader
from workbench.graders.suite import Step
from workbench.records.errors import refuse, suggest
from workbench.records.gate import OVERALL, Rule, flaw_in
from workbench.records.run import Objection
from workbench.records.trial import SCORED, Scale, Trial

Plan = Mapping[str, Sequence[Step]]
A_SLIP = 0.85
"""A name that is so like a known one is taken for a slip, and not for a key of a mapping."""


def idle_rules(rules: Mapping[str, Rule], plan: Plan) -> list[str]:
    """The names in the gate that are no check of the plan."""
    known = _kinds(plan) if rules else {}
    return [
        check
        for check, rule in rules.items()
        if check not in known and not (rule == "advisory" and check in checks.__all__)
    ]


def awaited_rules(rules: Mapping[str, Rule], plan: Plan) -> list[str]:
    """The names that only a function's mapping can supply. Refuses any other idle rule."""
    if not rules:
        return []
    kinds, idle = _kinds(plan), idle_rules(rules, plan)
    graders = (step.grader for steps in plan.values() for step in steps)
    may_come = any(isinstance(grader, FunctionGrader) for grader in graders)
    awaited = [c for c in idle if may_come and not get_close_matches(c, kinds, 1, A_SLIP)]
    refuse(_is_unknown(check, kinds) for check in idle if check not in awaited)
    refuse(
        flaw
        for check, (scale, can_fail) in kinds.items()
        if check in rules and (flaw := flaw_in(rules[check], check, scale, can_fail=can_fail))
    )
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


def _kinds(plan: Plan) -> dict[str, tuple[Scale | None, bool]]:
    """By check, its scale and whether it can fail.

    A built-in check names the same parts for any answer, so an empty one shows them.
    """
    kinds: dict[str, tuple[Scale | None, bool]] = {}
    for step in {step.key: step for steps in plan.values() for step in steps}.values():
        kinds[step.name] = step.grader.scale, step.grader.can_fail
        if isinstance(step.grader, Check):
            grade = under_the_name(
                step.name, step.grader.test(Trial("", "", 0, metadata={"context": []}))
            )
            kinds |= {g.check: (g.scale, g.label != SCORED) for g in grade.parts or (grade,)}
    return {OVERALL: (None, any(can_fail for _, can_fail in kinds.values())), **kinds}
