"""Ready-made code checks, known to users as `wb.checks`.

Pass them as `graders=`, or name them under `checks` in a case or an experiment file.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from workbench.graders.base import check, quote, verdict
from workbench.graders.fields import by_field, fields_of
from workbench.graders.numbers import last_number
from workbench.graders.retrieval import recall as recall
from workbench.graders.text import plain
from workbench.graders.values import (
    matches,
    parse_json,
    phrases_in,
    same_value,
    search,
    shown,
    unfenced,
)
from workbench.records.case import Text, Texts
from workbench.records.trial import Grade, ToolCall, Trial

__all__ = [
    *("contains", "contains_any", "equals", "expected", "includes_any", "json_schema", "length"),
    *("max_cost", "max_latency", "max_tool_calls", "must_call", "must_include", "must_not_call"),
    *("must_not_include", "not_contains", "not_regex", "number", "one_of", "recall", "regex"),
    *("starts_with", "tool_arguments", "tool_order", "valid_json"),
]
Test = Callable[[Trial], Grade]
SomeTexts = Annotated[Texts, Field(min_length=1)]


@check
def expected(value: Any) -> Test:
    """The whole answer is this value. It is the check behind a case's `expected`.

    Each field of a JSON object is a check too, and the share of them that is right is a score.

    Args:
        value: Text, which matches in any letter case; or a number or JSON, which match by value.
    """
    wanted, fields = shown(value), fields_of(value)

    def test(trial: Trial) -> Grade:
        return _is_wanted(matches(trial.output, value), wanted, trial)

    # The name of this lambda is part of the check's key.
    return lambda trial: by_field(test(trial), trial.output, fields) if fields else test(trial)


@check
def one_of(values: Annotated[list[Any], Field(min_length=1)]) -> Test:
    """The whole answer is one of these values.

    Args:
        values: The acceptable answers, each compared as for `expected`.
    """
    wanted = f"one of {shown(values)}"
    return lambda trial: _is_wanted(any(matches(trial.output, v) for v in values), wanted, trial)


@check
def equals(text: Text) -> Test:
    """The answer is exactly this text, apart from space around it.

    Args:
        text: The answer, character for character.
    """
    return lambda trial: _is_wanted(trial.output.strip() == text.strip(), quote(text), trial)


@check
def starts_with(texts: SomeTexts) -> Test:
    """The answer starts with one of these phrases, in the same letter case.

    Args:
        texts: A phrase, or a list of phrases.
    """
    wanted = f"a start of {_listed(texts, 'or')}"

    def test(trial: Trial) -> Grade:
        found = phrases_in(trial.output, texts, any_case=False, at_start=True)
        return _is_wanted(bool(found), wanted, trial)

    return test


@check
def must_include(texts: SomeTexts) -> Test:
    """The answer has all of these phrases, in any letter case.

    Args:
        texts: A phrase, or a list of phrases.
    """
    return lambda trial: _has_all(texts, phrases_in(_all_said(trial), texts, any_case=True))


@check
def must_not_include(texts: SomeTexts) -> Test:
    """The answer has none of these phrases, in any letter case.

    Args:
        texts: A phrase, or a list of phrases.
    """
    return lambda trial: _has_none(texts, phrases_in(_all_said(trial), texts, any_case=True))


@check
def includes_any(texts: SomeTexts) -> Test:
    """The answer has at least one of these phrases, in any letter case.

    Args:
        texts: A phrase, or a list of phrases.
    """
    return lambda trial: _has_any(texts, phrases_in(_all_said(trial), texts, any_case=True))


@check
def contains(texts: SomeTexts) -> Test:
    """The answer has all of these phrases, in the same letter case.

    Args:
        texts: A phrase, or a list of phrases.
    """
    return lambda trial: _has_all(texts, phrases_in(_all_said(trial), texts, any_case=False))


@check
def not_contains(texts: SomeTexts) -> Test:
    """The answer has none of these phrases, in the same letter case.

    Args:
        texts: A phrase, or a list of phrases.
    """
    return lambda trial: _has_none(texts, phrases_in(_all_said(trial), texts, any_case=False))


@check
def contains_any(texts: SomeTexts) -> Test:
    """The answer has at least one of these phrases, in the same letter case.

    Args:
        texts: A phrase, or a list of phrases.
    """
    return lambda trial: _has_any(texts, phrases_in(_all_said(trial), texts, any_case=False))


@check
def regex(pattern: re.Pattern[str]) -> Test:
    """The pattern matches somewhere in the answer.

    Args:
        pattern: A regular expression, as text or compiled.
    """
    wanted = f"a match for {quote(pattern.pattern)}"
    return lambda trial: _is_wanted(_first_match(pattern, trial) is not None, wanted, trial)


@check
def not_regex(pattern: re.Pattern[str]) -> Test:
    """The pattern matches nowhere in the answer.

    Args:
        pattern: A regular expression, as text or compiled.
    """

    def test(trial: Trial) -> Grade:
        found = _first_match(pattern, trial)
        return _has_none([pattern.pattern], [] if found is None else [found])

    return test


@check
def valid_json() -> Test:
    """The answer is JSON and nothing else."""
    return lambda trial: _is_json(trial.output)


@check
def json_schema(schema: dict[str, Any]) -> Test:
    """The answer, alone or in one code block, is JSON that fits the schema.

    Args:
        schema: A JSON schema. A `$ref` to another document is never fetched.
    """
    import jsonschema
    from referencing import Registry

    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"the schema is not valid: {error.message}") from None
    # With a registry of its own, the validator never fetches a `$ref` from the network.
    validator = kind(schema, registry=Registry())

    def test(trial: Trial) -> Grade:
        text = unfenced(trial.output)
        if not (parsed := _is_json(text)).passed:
            return parsed
        error = jsonschema.exceptions.best_match(validator.iter_errors(json.loads(text)))
        problem = f"{error.json_path}: {error.message:.200}" if error else ""
        return verdict(error is None, problem, "fits the schema")

    return test


@check
def length(
    min: NonNegativeInt = 0,
    max: NonNegativeInt | None = None,
    unit: Literal["characters", "words"] = "characters",
) -> Test:
    """The answer's length is within the bounds. Give `min`, `max` or both.

    Args:
        min: The shortest that passes.
        max: The longest that passes. By default there is no limit.
        unit: What to count: "characters" or "words".
    """
    if (min, max) == (0, None) or (max is not None and max < min):
        raise ValueError("give a min, a max, or both in that order")

    def test(trial: Trial) -> Grade:
        size = len(trial.output.split() if unit == "words" else trial.output)
        bound = f"at least {min}" if size < min else f"at most {max}"
        fits = min <= size and (max is None or size <= max)
        return verdict(fits, f"{size} {unit}, wanted {bound}", f"{size} {unit}")

    return test


@check
def number(value: Decimal, tolerance: Annotated[Decimal, Field(ge=0)] = Decimal(0)) -> Test:
    """The last number in the answer is the right one.

    Args:
        value: The right number.
        tolerance: How far off it may be, either way. By default it must be exact.
    """
    wanted = f"{value} ± {tolerance}" if tolerance else str(value)

    def test(trial: Trial) -> Grade:
        found = last_number(plain(trial.output))
        if found is None:
            return _is_wanted(False, wanted, trial)
        close = value - tolerance <= found <= value + tolerance
        return verdict(close, f"wanted {wanted}, got {found!s:.40}", f"is {wanted}")

    return test


@check
def must_call(tools: SomeTexts) -> Test:
    """Each tool is called, in any order, at least as often as it is listed.

    Args:
        tools: A tool's name, or a list of names.
    """

    def test(trial: Trial) -> Grade:
        called = Counter(call.name for call in _that_ran(trial))
        short = [
            f"called {name} {called[name]} of {count} times"
            if called[name]
            else f"never called {name}"
            for name, count in Counter(tools).items()
            if called[name] < count
        ]
        return verdict(not short, "; ".join(short), f"called {', '.join(tools)}")

    return test


@check
def must_not_call(tools: SomeTexts) -> Test:
    """None of these tools is called.

    Args:
        tools: A tool's name, or a list of names.
    """

    def test(trial: Trial) -> Grade:
        called = [name for name in tools if any(call.name == name for call in trial.tool_calls)]
        return verdict(
            not called, f"called {', '.join(called)}", f"never called {', '.join(tools)}"
        )

    return test


@check
def max_tool_calls(limit: NonNegativeInt) -> Test:
    """The agent makes no more than a given number of tool calls.

    Args:
        limit: The most calls that pass, over all tools.
    """
    return lambda trial: _within(len(trial.tool_calls), limit, "{} tool calls")


@check
def tool_arguments(tool: str, arguments: dict[str, Any]) -> Test:
    """Some call to the tool has these arguments.

    Args:
        tool: The tool's name.
        arguments: The value that each named argument must have. The call may have others too.
    """

    def fits(given: Any) -> bool:
        return isinstance(given, Mapping) and all(
            name in given and same_value(given[name], value) for name, value in arguments.items()
        )

    def test(trial: Trial) -> Grade:
        given = [call.arguments for call in _that_ran(trial) if call.name == tool]
        got = f"got {shown(given[-1])}" if given else "it was never called"
        wanted = f"{tool} with {shown(arguments)}"
        return verdict(any(map(fits, given)), f"wanted {wanted}; {got}", f"called {wanted}")

    return test


@check
def tool_order(tools: SomeTexts) -> Test:
    """These tools are called in this order. Other calls may come between.

    Args:
        tools: The tools' names, in order.
    """

    def test(trial: Trial) -> Grade:
        names = [call.name for call in _that_ran(trial)]
        remaining = iter(names)
        wanted, got = " → ".join(tools), " → ".join(names) or "no calls"
        in_order = all(name in remaining for name in tools)
        return verdict(in_order, f"wanted {wanted}, got {got}", f"called {wanted}")

    return test


@check
def max_latency(seconds: NonNegativeFloat) -> Test:
    """The trial is fast enough.

    Args:
        seconds: The longest that it may take, not counting waits for a rate limit.
    """
    return lambda trial: _within(trial.latency_s, seconds, "{:.3g} s")


@check
def max_cost(usd: NonNegativeFloat) -> Test:
    """The trial is cheap enough. An unknown cost is an error, not a pass.

    Args:
        usd: The most that the agent may spend on one trial, in dollars.
    """
    return lambda trial: _within(trial.cost_usd, usd, "${:.3g}")


def _that_ran(trial: Trial) -> list[ToolCall]:
    """A rejected call does nothing that is required, though it is still a forbidden attempt."""
    return [call for call in trial.tool_calls if not call.was_rejected]


def _all_said(trial: Trial) -> str:
    return "\n\n".join(trial.replies)


def _first_match(pattern: re.Pattern[str], trial: Trial) -> str | None:
    found = (search(pattern, reply) for reply in trial.replies)
    return next((match for match in found if match is not None), None)


def _is_wanted(is_it: bool, wanted: str, trial: Trial) -> Grade:
    return verdict(is_it, f"wanted {wanted}, got {quote(trial.output[:200])}", f"is {wanted}")


def _is_json(text: str) -> Grade:
    try:
        parse_json(text)
    except ValueError as error:
        return Grade("fail", 0.0, f"not JSON: {error}")
    return Grade("pass", 1.0, "is JSON")


def _has_all(texts: Sequence[str], found: Sequence[str]) -> Grade:
    missing = [text for text in texts if text not in found]
    return verdict(not missing, f"lacks {_listed(missing, 'and')}", f"has {_listed(texts, 'and')}")


def _has_any(texts: Sequence[str], found: Sequence[str]) -> Grade:
    return verdict(
        bool(found), f"has none of {_listed(texts, 'or')}", f"has {_listed(found, 'and')}"
    )


def _has_none(texts: Sequence[str], found: Sequence[str]) -> Grade:
    return verdict(not found, f"has {_listed(found, 'and')}", f"has no {_listed(texts, 'or')}")


def _listed(texts: Sequence[str], word: str) -> str:
    return f" {word} ".join(map(quote, texts))


def _within(amount: float | None, limit: float, form: str) -> Grade:
    if amount is None:
        return Grade("error", None, f"not known, so it cannot be held to {form.format(limit)}")
    shown = form.format(amount)
    return verdict(amount <= limit, f"{shown}, over the limit of {form.format(limit)}", shown)
