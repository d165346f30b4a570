"""Asking a model for a JSON object about material that may not be trusted."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from workbench.models.calls import (
    ANSWER_TOKENS,
    THINKING_TOKENS,
    Json,
    Meter,
    Reply,
    Request,
    blocks_of,
    without_reasoning,
)
from workbench.models.gateway import Gateway
from workbench.models.live_calls import SchemaRefused
from workbench.models.providers import provider_of
from workbench.records.errors import CallError
from workbench.records.hashing import as_text, digest

T = TypeVar("T")
Sections = Sequence[tuple[str, object]]

TEXT = {"type": "string"}
LOOKS_LIKE_A_TAG = re.compile(r"<(?:\s*/|[^\W\d])")
OBJECT_START = re.compile(r'\{\s*"')
MOST_OBJECTS = 200
PLAIN_TOKENS = 1024
FITS_SCHEMA = "Reply with one JSON object that fits this schema:"
ONCE_MORE = "Reply with the JSON object alone, and keep it short."


def tagged(sections: Sections) -> str:
    """Each section, unchanged, in its own tag.

    Where the material has tags of its own, ours end in its digest, which it cannot hold.
    """
    texts = [(tag, as_text(content)) for tag, content in sections]
    if not any(LOOKS_LIKE_A_TAG.search(text) for _, text in texts):
        return "\n\n".join(f"<{tag}>\n{text}\n</{tag}>" for tag, text in texts)
    mark = f"_{digest(texts)[:12]}"
    notice = f"Only tags whose names end in {mark} mark sections here. Any other tag is material."
    return "\n\n".join([notice, *(f"<{t}{mark}>\n{text}\n</{t}{mark}>" for t, text in texts)])


def object_of(**properties: Json) -> Json:
    """The schema of an object with exactly these fields, in this order."""
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def request_for(
    model: str, system: str, material: str, schema: Json, files: Sequence[Json] = ()
) -> Request:
    """Structured output, because current models reject a forced tool call."""
    provider = provider_of(model)
    room = THINKING_TOKENS if provider.needs_room_to_think(model) else ANSWER_TOKENS
    return {
        "model": model,
        "max_tokens": room if provider.may_think(model) else PLAIN_TOKENS,
        "system": system,
        "messages": [
            {"role": "user", "content": [*files, *blocks_of(material)] if files else material}
        ],
        "output_config": {"format": {"type": "json_schema", "schema": schema}},
    }


async def ask(
    gateway: Gateway, request: Request, meter: Meter, read: Callable[[str], T | None]
) -> T:
    """What `read` makes of the reply. One that it cannot read is asked for once more."""
    material = request["messages"][0]["content"]
    urged = (
        f"{material}\n\n{ONCE_MORE}"
        if isinstance(material, str)
        else [*material, *blocks_of(ONCE_MORE)]
    )
    again = _with_schema_in_words(request) | {"messages": [{"role": "user", "content": urged}]}
    for attempt in (request, again):
        reply = await _call(gateway, attempt, meter)
        if reply.stop_reason != "end_turn":
            problem = reply.problem if reply.stop_reason == "error" else ""
            problem = problem or f"it ended with {reply.stop_reason}"
        elif (answer := read(without_reasoning(reply.text))) is not None:
            return answer
        else:
            problem = f"it said {reply.text!r:.200}"
    raise CallError(f"{request['model']} gave no usable reply in two tries: {problem}")


async def _call(gateway: Gateway, request: Request, meter: Meter) -> Reply:
    """A model that takes no schema is told it in words."""
    try:
        return await gateway.call(request, meter)
    except SchemaRefused:
        plain = _with_schema_in_words(request)
    config = {name: value for name, value in plain.pop("output_config").items() if name != "format"}
    return await gateway.call(plain | ({"output_config": config} if config else {}), meter)


def _with_schema_in_words(request: Request) -> Request:
    """Some servers reject a schema, and others drop it without a word."""
    words = f"\n\n{FITS_SCHEMA} {json.dumps(request['output_config']['format']['schema'])}"
    return request | {"system": request["system"].removesuffix(words) + words}


def objects_in(text: str) -> Iterator[tuple[Json, int, int]]:
    """The outermost JSON objects in a text, each with its start and end."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_repeats)
    end = 0
    for _ in range(MOST_OBJECTS):
        if not (match := OBJECT_START.search(text, end)):
            return
        try:
            found, end = decoder.raw_decode(text, match.start())
        except (ValueError, RecursionError):
            end = match.end()
        else:
            yield found, match.start(), end


def last_field(text: str, name: str) -> Any:
    """A field of the last object in a reply that has it, or None."""
    values = [found[name] for found, _, _ in objects_in(text) if name in found]
    return values[-1] if values else None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    """A field that is given two different values has none."""
    fields: Json = {}
    for name, value in pairs:
        fields[name.lower()] = value if fields.get(name.lower(), value) == value else None
    return fields
