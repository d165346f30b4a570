"""Reading a value out of an answer, and deciding whether it is the expected one."""

import json
import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from workbench.records.errors import CallError
from workbench.records.hashing import jsonable

FENCE = re.compile(r"```[\w-]*[ \t]*\r?\n(.*)```", re.DOTALL)
DIGITS = r"(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3}(?!\d))?"
# A dash after a letter or digit, as in "A-18" or "3-4", is a hyphen and not a sign.
NUMBER = re.compile(rf"(?:(?<!\w)([-+−])[$€£¥]?)?(?<![\d.])({DIGITS})")
UNREADABLE = object()
PATTERN_TIMEOUT_S = 2


def folded(text: str) -> str:
    """Text without the differences that a reader would not count: case, and kind of quote mark."""
    plain = unicodedata.normalize("NFC", text).casefold()
    return plain.replace("’", "'").replace("“", '"').replace("”", '"').replace("\u00a0", " ")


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


def numbers_in(text: str) -> list[Decimal]:
    return [_number(match) for match in NUMBER.finditer(text)]


def matches(output: str, expected: Any) -> bool:
    """Whether the whole answer is the expected value.

    Text matches whatever its case and surrounding space. Anything else is compared as a value,
    so 18 matches "18.0" and not "318". A table holds only text, so text that is plainly a value
    ("18", but not "0042" or "1.10") is tried as that value too.
    """
    if isinstance(expected, str):
        if folded(output.strip()) == folded(expected.strip()):
            return True
        expected = _spelled_value(expected.strip())
        if expected is UNREADABLE:
            return False
    return same_value(_answer_value(unfenced(output)), jsonable(expected))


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


def _answer_value(text: str) -> Any:
    if match := NUMBER.fullmatch(text):
        return _number(match)
    try:
        return parse_json(text.lower() if text.lower() in ("true", "false", "null") else text)
    except ValueError:
        return UNREADABLE


def _spelled_value(text: str) -> Any:
    try:
        value = json.loads(text, parse_constant=_not_json)
    except (ValueError, RecursionError):
        return UNREADABLE
    return value if isinstance(value, (dict, list)) or json.dumps(value) == text else UNREADABLE


def _number(match: re.Match[str]) -> Decimal:
    sign = "-" if match[1] in ("-", "−") else ""
    return Decimal(sign + match[2].replace(",", ""))


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, Decimal)) and not isinstance(value, bool)


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
