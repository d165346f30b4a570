"""The evaluators in a pydantic-evals dataset, as the assertions that mean the same."""

from typing import Any

from workbench.formats.columns import how_to_state
from workbench.records.errors import InputError

COLUMN = "evaluators"
FIRST_ARGUMENTS = {"LLMJudge": "rubric", "MaxDuration": "seconds", "IsInstance": "type_name"}


def assertions_for(evaluators: Any, expected: Any) -> list[dict[str, Any]]:
    """In promptfoo's terms. An evaluator is a name, or a name with its argument or arguments."""
    assertions = []
    for evaluator in evaluators if isinstance(evaluators, list) else [evaluators]:
        is_named = isinstance(evaluator, dict) and len(evaluator) == 1
        [(name, given)] = evaluator.items() if is_named else [(evaluator, {})]
        if not isinstance(given, dict):
            given = {FIRST_ARGUMENTS.get(name, "value"): given}
        match name, given:
            case "EqualsExpected", _:
                assertions += [] if expected is None else [{"type": "equals", "value": expected}]
            case "Equals", {"value": value}:
                assertions.append({"type": "equals", "value": value})
            case "Contains", {"value": str(value)}:
                kind = "contains" if given.get("case_sensitive", True) else "icontains"
                assertions.append({"type": kind, "value": value})
            case "LLMJudge", {"rubric": str(rubric)}:
                assertions.append({"type": "llm-rubric", "value": rubric})
            case "MaxDuration", {"seconds": int(seconds) | float(seconds)}:
                assertions.append({"type": "latency", "threshold": seconds * 1000})
            case "IsInstance", {"type_name": "str"}:
                pass  # every answer is text
            case _:
                raise InputError(
                    f"the evaluator {evaluator!r:.80} has no equivalent here. Remove it, and pass "
                    f"a Python function in graders= instead. To apply none of the {COLUMN}, pass "
                    f"{how_to_state({COLUMN: 'metadata'}, in_experiment=True)}."
                )
    return assertions
