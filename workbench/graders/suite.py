"""Which graders apply to each case, and in what order."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.formats.cells import plain_name
from workbench.graders import checks, judges
from workbench.graders.base import Check, Grader, build_check
from workbench.graders.functions import FunctionGrader
from workbench.graders.judge import Judge
from workbench.graders.retrieval import RELEVANT
from workbench.records.case import Case
from workbench.records.errors import InputError, refuse
from workbench.records.gate import Rule
from workbench.records.run import VariantInfo
from workbench.records.trial import Grade

LIST_FIELDS = ("must_include", "must_not_include", "must_call", "must_not_call")


@dataclass(frozen=True, slots=True)
class Step:
    """One grader as it applies to one case."""

    name: str
    key: str
    grader: Grader


def plan_grading(
    cases: Sequence[Case],
    graders: Iterable[Any],
    rules: Mapping[str, Rule],
    variants: Sequence[VariantInfo],
) -> dict[str, list[Step]]:
    """Each case's steps by its id, code before models. Refuses a case that cannot fail."""
    shared = [_as_grader(grader) for grader in graders]
    if not any(isinstance(g, Judge) and "rubric" in g.settings.needs for g in shared):
        shared.append(judges.rubric())
    shared = [g.for_suite(cases, variants) if isinstance(g, Judge) else g for g in shared]
    plan, problems = {}, []
    for case in cases:
        try:
            plan[case.id] = _steps(case, shared, rules, variants)
        except InputError as error:
            problems.append(f"{case.label}: {error}")
    refuse(problems)
    return plan


def unchecked_cases(cases: Iterable[Case]) -> list[str]:
    """The ids of cases with no check of their own. Refuses checks that cannot be built."""
    anything = Check("anything", None, lambda trial: Grade("pass"))
    plan = plan_grading(list(cases), [anything], {}, [])
    return [case_id for case_id, steps in plan.items() if len(steps) == 1]


def grader_from_file(spec: object, folder: Path) -> Grader:
    """An entry under `checks` in an experiment file that lies in `folder`."""
    if isinstance(spec, Mapping) and "judge" in spec:
        beside = {plain_name(str(key)): value for key, value in spec.items() if key != "judge"}
        return judges.from_entry(spec["judge"], folder).replace(**beside)
    return build_check(spec)


def _as_grader(grader: Any) -> Grader:
    if isinstance(grader, Grader):
        return grader
    if any(grader is make for make in judges.READY_MADE.values()):
        return _as_grader(grader())
    return FunctionGrader(grader) if callable(grader) else grader_from_file(grader, Path())


def _steps(
    case: Case,
    graders: Sequence[Grader],
    rules: Mapping[str, Rule],
    variants: Sequence[VariantInfo],
) -> list[Step]:
    shared = _applying(graders, case)
    judging = [grader for grader in shared if isinstance(grader, Judge)]
    for judge in judging:
        judge.require(case, variants)
    needed = {name for judge in judging for name in judge.settings.needs}
    own = _own_graders(case, compares_expected=not needed & {"rubric", "reference"})
    is_retrieval = not (shared or own) and RELEVANT in case.metadata
    own = _applying([checks.recall()] if is_retrieval else own, case)
    seen: Counter[str] = Counter()
    steps = []
    # Shared graders are numbered first, so that each has the same name on every case.
    for grader in (*shared, *own):
        seen[grader.name] += 1
        name = grader.name if seen[grader.name] == 1 else f"{grader.name} {seen[grader.name]}"
        steps.append(Step(name, f"{name}:{grader.key(case)}", grader))
    ruled = [name for name, rule in rules.items() if rule != "advisory"]
    has_a_ruled_part = any(name.startswith(step.name) for name in ruled for step in steps)
    if all(rules.get(step.name) == "advisory" for step in steps) and not has_a_ruled_part:
        raise InputError(
            "nothing checks it, so it cannot fail. Give it 'expected', 'must_include' or "
            "another check, or pass graders=."
        )
    own_first = steps[len(shared) :] + steps[: len(shared)]
    return sorted(own_first, key=lambda step: bool(step.grader.models))


def _applying(graders: Iterable[Grader], case: Case) -> list[Grader]:
    return list(filter(None, (grader.for_case(case) for grader in graders)))


def _own_graders(case: Case, *, compares_expected: bool) -> list[Grader]:
    """Where a judge takes `expected` as its reference, the answer need not match it."""
    graders: list[Grader] = []
    if case.has_expected and compares_expected:
        graders.append(checks.expected(case.expected))
    for field in LIST_FIELDS:
        if values := getattr(case, field):
            graders.append(getattr(checks, field)(values))
    if case.max_tool_calls is not None:
        graders.append(checks.max_tool_calls(case.max_tool_calls))
    return [*graders, *map(build_check, case.checks)]
