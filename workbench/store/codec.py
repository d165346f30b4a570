"""Records to and from the JSON in the store.

It is the standard library's JSON, escaped to ASCII: a lone surrogate, which SQLite and pydantic
both refuse, then survives.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.records.hashing import jsonable
from workbench.records.trial import Grade, Timing, ToolCall, Trial, Usage

BODY = ("output", "error", "tool_calls", "transcript", "usage", "timings", "metadata")
"""The fields of a `Trial` that have no column of their own."""
SHORTEST_SHARED = 512
# All up to a string that may be long, and then that string.
NEXT_LONG_STRING = re.compile(
    rf'((?:[^"]*+"[^"\\]{{0,{SHORTEST_SHARED - 3}}}+")*+[^"]*+)("(?:[^"\\]++|\\.)*+"|\Z)'
)
# Nothing else in the JSON can look like this, since all of that is escaped to ASCII.
REFERENCE = re.compile(r'"§([0-9a-f]+)"')


def _as_data(value: Any) -> Any:
    """Most values that JSON lacks are these, which `jsonable` is slow to take apart."""
    if type(value) in (Usage, Timing, Grade):
        return {name: getattr(value, name) for name in value.__slots__}
    return jsonable(value)


dump = json.JSONEncoder(separators=(",", ":"), default=_as_data).encode


def column_text(text: str | None) -> str | None:
    """Text for a plain column, which cannot hold a lone surrogate."""
    return text and text.encode(errors="backslashreplace").decode()


def encode_trial(trial: Trial) -> str:
    return dump({name: getattr(trial, name) for name in BODY})


def without_long_texts(body: str) -> tuple[str, dict[str, str]]:
    """JSON with a reference in place of each long string; and those strings, by digest."""
    texts: dict[str, str] = {}

    def shared(found: re.Match[str]) -> str:
        before, string = found.groups()
        if len(string) < SHORTEST_SHARED:
            return found[0]
        key = hashlib.sha256(string.encode()).hexdigest()[:24]
        texts[key] = string
        return f'{before}"§{key}"'

    return NEXT_LONG_STRING.sub(shared, body) if len(body) > 2 * SHORTEST_SHARED else body, texts


def with_long_texts(body: str, texts: Mapping[str, str]) -> str:
    return body if body.isascii() else REFERENCE.sub(lambda found: texts[found[1]], body)


def decode_all(bodies: Sequence[str]) -> list[Any]:
    """One call for many texts of JSON, which then share their keys too."""
    return list(json.loads(f"[{','.join(bodies)}]"))


def decode_trials(bodies: Sequence[str]) -> list[dict[str, Any]]:
    """For each, the fields in `BODY`."""
    decoded = decode_all(bodies)
    for fields in decoded:
        calls, timings, usage = fields["tool_calls"], fields["timings"], fields["usage"]
        fields["tool_calls"] = tuple([ToolCall(**call) for call in calls]) if calls else ()
        fields["timings"] = tuple(map(_timing, timings)) if timings else ()
        fields["transcript"] = tuple(fields["transcript"])
        if usage:
            fields["usage"] = Usage(**usage)
    return decoded


def _timing(fields: dict[str, Any]) -> Timing:
    fields["usage"] = fields["usage"] and Usage(**fields["usage"])
    return Timing(**fields)


def encode_grade(grade: Grade) -> str:
    return dump({name: getattr(grade, name) for name in Grade.__slots__})


def decode_grade(body: str) -> Grade:
    fields: dict[str, Any] = json.loads(body)
    if fields.get("parts"):
        fields["parts"] = tuple(Grade(**part) for part in fields["parts"])
    return Grade(**fields)
