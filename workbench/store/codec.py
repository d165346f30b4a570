"""Records to and from the JSON in the store.

It is the standard library's JSON, escaped to ASCII: a lone surrogate, which SQLite and pydantic
both refuse, then survives.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from workbench.records.hashing import jsonable
from workbench.records.trial import Grade, Timing, ToolCall, Trial, Usage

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
    return dump(
        {
            "output": trial.output,
            "error": trial.error,
            "tool_calls": trial.tool_calls,
            "transcript": trial.transcript,
            "usage": trial.usage,
            "timings": trial.timings,
            "metadata": trial.metadata,
        }
    )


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


def decode_trial(body: str) -> dict[str, Any]:
    """The fields of a `Trial` that have no column of their own."""
    fields: dict[str, Any] = json.loads(body)
    fields["tool_calls"] = tuple(ToolCall(**call) for call in fields["tool_calls"])
    fields["transcript"] = tuple(fields["transcript"])
    fields["timings"] = tuple(Timing(**_with_usage(timing)) for timing in fields["timings"])
    return _with_usage(fields)


def _with_usage(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"usage": fields["usage"] and Usage(**fields["usage"])}


def encode_grade(grade: Grade) -> str:
    return dump({name: getattr(grade, name) for name in Grade.__slots__})


class GradeDecoder(dict[str, Grade]):
    """Grades by their JSON. Most grades in a run are alike, so each is built once."""

    def __missing__(self, body: str) -> Grade:
        fields: dict[str, Any] = json.loads(body)
        if fields.get("parts"):
            fields["parts"] = tuple(Grade(**part) for part in fields["parts"])
        grade = self[body] = Grade(**fields)
        return grade
