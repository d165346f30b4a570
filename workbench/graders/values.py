"""Reading a value out of an answer, and deciding whether it is the expected one."""

import json
import re
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from workbench.graders.base import quote
from workbench.graders.numbers import only_number, places_inside_numbers
from workbench.graders.text import on_one_line, plain
from workbench.records.errors import CallError
from workbench.records.hashing import jsonable

FENCE = re.compile(r"```[\w-]*[ \t]*\r?\n(.*)```", re.DOTALL)
UNREADABLE = object()
PATTERN_TIMEOUT_S = 2


def phrases_in(
    output: str, phrases: Sequence[str], *, any_case: bool, at_start: bool = False
) -> list[str]:
    """The phrases that a reader would find in the answer. "30 days" is not in "130 days"."""

    def spelling(text: str) -> str:
        return plain(text).casefold() if any_case else plain(text)

    answer = spelling(output).lstrip() if at_start else spelling(output)
    line, inside = on_one_line(answer), bytearray()

    def is_there(phrase: str) -> bool:
        wanted = on_one_line(spelling(phrase))
        if wanted != phrase and not any(map(str.isalnum, wanted)):  # it is about that very mark
            return output.lstrip().startswith(phrase) if at_start else phrase in output
        has_digits, end = any(map(str.isdecimal, wanted)), len(wanted) if at_start else None
        place = line.find(wanted, 0, end)
        if place >= 0 and has_digits and not inside:
            inside[:] = places_inside_numbers(answer)
        while place >= 0 and has_digits and (inside[place] or inside[place + len(wanted)]):
            place = line.find(wanted, place + 1, end)
        return place >= 0

    return list(filter(is_there, phrases))


def parse_json(text: str) -> Any:
    """Strict JSON with exact numbers. Raises `ValueError`."""
    try:
        return json.loads(text, parse_float=Decimal, parse_constant=_not_json)
    except (RecursionError, ArithmeticError):
        raise ValueError("too deep or too large to read") from None


def unfenced(text: str) -> str:
    """The inside of an answer that is one Markdown code block; else the answer."""
    match = FENCE.fullmatch(text.strip())
    return (match[1] if match else text).strip()


def search(pattern: re.Pattern[str], text: str) -> str | None:
    """The first match. Python's own `re` cannot be stopped, and some patterns never end."""
    import regex

    flags = sum(getattr(regex, flag) for flag in "AIMSX" if pattern.flags & getattr(re, flag))
    try:
        match = regex.search(pattern.pattern, text, flags, timeout=PATTERN_TIMEOUT_S)
    except TimeoutError:
        raise CallError(f"the pattern took over {PATTERN_TIMEOUT_S} s. Simplify it") from None
    return match[0] if match else None


def matches(output: str, expected: Any) -> bool:
    """Whether the whole answer is the expected value.

    Text matches whatever its case and surrounding space. Anything else is compared as a value,
    so 18 matches "18.0" and not "318". A table holds only text, so text that is plainly a value
    ("18", but not "0042" or "1.10") is tried as that value too.
    """
    if isinstance(expected, str):
        if _is_same_text(output.strip(), expected.strip()):
            return True
        expected = spelled_value(expected.strip())
        if expected is UNREADABLE:
            return False
    return same_value(answer_value(output), jsonable(expected))


def spelling_of(answer: Any) -> Hashable:
    """The same for answers that match one expected text, number or truth value."""
    if isinstance(answer, str):
        value = spelled_value(answer.strip())
        if not isinstance(value, bool | int | float):
            return on_one_line(plain(answer)).casefold().strip()
        answer = value
    return isinstance(answer, bool), Decimal(str(answer)) if _is_number(answer) else answer


def same_value(actual: Any, expected: Any) -> bool:
    """Equality of JSON values, in which `true` is not 1 and 18 is 18.0."""
    if isinstance(expected, Mapping):
        return (
            isinstance(actual, Mapping)
            and actual.keys() == expected.keys()
            and all(same_value(actual[key], value) for key, value in expected.items())
        )
    if isinstance(expected, list):
        same_length = isinstance(actual, list) and len(actual) == len(expected)
        return same_length and all(map(same_value, actual, expected))
    if _is_number(actual) and _is_number(expected):
        return Decimal(str(actual)) == Decimal(str(expected))
    return type(actual) is type(expected) and actual == expected


def _is_same_text(output: str, expected: str) -> bool:
    """An answer may be wrapped anywhere, unless the expectation has lines of its own."""
    given, wanted = (on_one_line(plain(text)).casefold().strip() for text in (output, expected))
    return given == wanted and expected.count("\n") in (0, output.count("\n"))


def answer_value(output: str) -> Any:
    text = unfenced(output)
    if (number := only_number(plain(text).strip())) is not None:
        return number
    try:
        return parse_json(text.lower() if text.lower() in ("true", "false", "null") else text)
    except ValueError:
        return UNREADABLE


def spelled_value(text: str) -> Any:
    try:
        value = json.loads(text, parse_constant=_not_json)
    except (ValueError, RecursionError):
        return UNREADABLE
    return value if isinstance(value, (dict, list)) or json.dumps(value) == text else UNREADABLE


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, Decimal)) and not isinstance(value, bool)


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def shown(value: Any) -> str:
    """A value as its case file spells it."""
    if isinstance(value, str):
        return quote(value)
    text = json.dumps(value, skipkeys=True, default=_as_data, ensure_ascii=False)
    return text if len(text) <= 120 else f"{text[:119]}…"


def _as_data(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else jsonable(value)
