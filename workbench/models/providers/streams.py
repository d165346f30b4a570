"""A streamed reply, put together as if it had come whole. One that broke off raises KeyError."""

import json
from collections import defaultdict
from itertools import chain
from typing import Any

from workbench.models.calls import Json

GROWING = ("content", "refusal", "reasoning", "reasoning_content", "arguments", "text", "summary")
"""The fields of a chat completion that come in pieces."""


def whole_message(events: list[Json]) -> Json:
    """From the events of Anthropic's Messages API."""
    last_of: dict[str, Json] = {}
    blocks: dict[int, Json] = {}
    deltas: defaultdict[int, list[Json]] = defaultdict(list)
    for event in events:
        if event["type"] == "content_block_delta":
            deltas[event["index"]].append(event["delta"])
        elif event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        else:
            last_of[event["type"]] = event
    message, last = last_of["message_start"]["message"], last_of["message_delta"]
    last_of.pop("message_stop")
    for index, own in deltas.items():
        for field in dict.fromkeys(chain.from_iterable(own)):
            if field in ("text", "thinking", "signature", "partial_json", "citation"):
                _add_parts(blocks[index], field, [delta[field] for delta in own if field in delta])
    counts = {name: n for name, n in (last.get("usage") or {}).items() if n is not None}
    usage = (message.get("usage") or {}) | counts
    return {**message, **last["delta"], "content": list(blocks.values()), "usage": usage}


def _add_parts(block: Json, field: str, parts: list[Any]) -> None:
    if field == "citation":
        block["citations"] = parts
    elif field == "partial_json":
        block["input"] = arguments_in("".join(parts))
    else:
        block[field] = (block.get(field) or "") + "".join(parts)


def whole_response(events: list[Json]) -> Json:
    """From the events of OpenAI's Responses API, the last of which holds it all."""
    ends = ("response.completed", "response.incomplete", "response.failed")
    last = {event["type"] in (*ends, "error"): event for event in events}[True]
    return {"error": last} if last["type"] == "error" else dict(last["response"])


def whole_completion(chunks: list[Json]) -> Json:
    """From the chunks of a chat completion."""
    whole: Json = {}
    choice: Json = {}
    for chunk in chunks:
        whole |= {name: chunk[name] for name in ("model", "usage") if chunk.get(name)}
        for part in chunk.get("choices") or ():
            _grow(
                choice, {"message": part.get("delta"), "finish_reason": part.get("finish_reason")}
            )
    return whole | {
        "choices": [{"message": {}, **choice, "finish_reason": choice["finish_reason"]}]
    }


def _grow(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        if name in GROWING and isinstance(value, str):
            whole[name] = whole.get(name, "") + value
        elif isinstance(value, dict):
            _grow(whole.setdefault(name, {}), value)
        elif isinstance(value, list):
            items = whole.setdefault(name, [])
            for item in value:
                begun = [old for old in items if _continues(old, item)]
                _grow(begun[-1], item) if begun else items.append(item)
        elif value:
            whole[name] = value


def _continues(old: Any, new: Any) -> bool:
    """Some servers number every tool call 0, and tell them apart by id alone."""
    if not isinstance(new, dict) or old.get("index") != new.get("index"):
        return False
    return all(new.get(name) in (None, "", old.get(name)) for name in ("id", "type"))


def arguments_in(given: str | Json | None) -> Json:
    """A malformed call is the model's mistake: the tool rejects it, and the model is told."""
    if not given or not isinstance(given, str):
        return given or {}
    try:
        parsed = json.loads(given)
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"malformed_arguments": given}
