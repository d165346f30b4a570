"""JSON text into values, with the place where each record stands."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from workbench.records.errors import InputError
from workbench.records.hashing import jsonable
from workbench.records.limits import MAX_BRACKETS, MAX_NESTING, size_problem

MOST_BAD_LINES = 50
TOO_DEEP = f"this is nested more than {MAX_NESTING} levels deep. Flatten it."
SPACE = re.compile(r"[\s\ufeff]*")
SEPARATOR = re.compile(r"[\s,:]*")


class Located(NamedTuple):
    """A value and its offsets in the text."""

    value: Any
    start: int
    end: int


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise InputError(f"the key {key!r:.80} is given twice. Keep one of them.")
            seen.add(key)
    return fields


DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)


def parse_json(text: str, name: str) -> Any:
    """The one JSON value in `text`. Messages start with `name`."""
    problems: list[str] = []
    spans = json_values(text, name, problems)
    if problems or len(spans) != 1:
        raise InputError(problems[0] if problems else f"{name}: give exactly one JSON value.")
    return spans[0].value


def json_or_text(text: Any) -> Any:
    """The list or mapping that a cell spells in JSON; anything else as it is."""
    if isinstance(text, str) and text.lstrip().startswith(("[", "{")):
        try:
            return parse_json(text, "a cell")
        except InputError:
            pass
    return text


def json_values(text: str, name: str, problems: list[str]) -> list[Located]:
    """Each top-level value, whether there is one in all or one a line."""
    if text.count("{") + text.count("[") > MAX_BRACKETS:  # each would take some 60 bytes
        raise InputError(f"{name} has over {MAX_BRACKETS:,} lists and mappings. Split it.")
    spans: list[Located] = []
    start = _skip(SPACE, text, 0)
    while start < len(text) and len(problems) < MOST_BAD_LINES:
        try:
            value, end = DECODER.raw_decode(text, start)
            _refuse_deep(value, text, start, end)
            spans.append(Located(value, start, end))
        except (ValueError, RecursionError) as error:
            end = _next_record(text, start)
            problems.append(f"{name}, {_explain(error, text, start, end)}")
        start = _skip(SPACE, text, end + text.startswith(",", end))
    return spans


def items(text: str, container: Located) -> Iterator[Located]:
    """What stands directly inside a list or mapping; a mapping's keys and values alternate."""
    start = _skip(SEPARATOR, text, container.start + 1)
    while start < container.end - 1:
        value, end = DECODER.raw_decode(text, start)
        yield Located(value, start, end)
        start = _skip(SEPARATOR, text, end)


def members(text: str, mapping: Located) -> dict[str, Located]:
    parts = list(items(text, mapping))
    return {key.value: value for key, value in zip(parts[::2], parts[1::2], strict=True)}


def _skip(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start


def _next_record(text: str, start: int) -> int:
    """Where to go on after a fault: the next line that opens a record, outside any list."""
    found = -1 if text[start] == "[" else text.find("\n{", start)
    return len(text) if found < 0 else found


def _refuse_deep(value: Any, text: str, start: int, end: int) -> None:
    if text.count("[", start, end) + text.count("{", start, end) <= MAX_NESTING:
        return
    for record in value if isinstance(value, list) else [value]:
        if "nested" in (size_problem(record) or ""):
            raise RecursionError


def _explain(error: Exception, text: str, start: int, end: int) -> str:
    place = min(error.pos, end - 1) if isinstance(error, json.JSONDecodeError) else start
    line = text.count("\n", 0, max(start, place)) + 1
    if isinstance(error, RecursionError):
        return f"line {line}: {TOO_DEEP}"
    if isinstance(error, InputError):
        return f"line {line}: {error}"
    if not isinstance(error, json.JSONDecodeError):
        return f"line {line}: a number is too long. Put it in quotes."
    return (
        f"line {line}: this is not valid JSON ({error.msg.removesuffix(' at')}). Look for a "
        "missing bracket, comma or quote, a comma after the last item, a comment, a \\ that is not "
        'doubled, or a quote other than ".'
    )


def to_json(value: Any, indent: int | None = None) -> str:
    """Readable JSON, with escapes for what UTF-8 cannot hold or an editor takes for a new line."""
    text = json.dumps(jsonable(value), ensure_ascii=False, indent=indent)
    return re.sub("[\x85\u2028\u2029\ud800-\udfff]", lambda m: f"\\u{ord(m[0]):04x}", text)
