"""The request, the answer and the tool calls in what a span recorded as its input or output.

Each framework wraps them differently: as Anthropic's, OpenAI's or Google's messages, as
LangChain's objects, or as a function's arguments.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from workbench.formats.json_text import json_or_text
from workbench.formats.messages import as_text, text_of
from workbench.traces.readers.span_values import first, mapping, mappings, structure

REQUEST_KEYS = (
    *("input", "question", "query", "prompt", "message", "user_message", "user_input"),
    *("user_query", "request", "text"),
)
ANSWER_KEYS = (
    *("output", "answer", "final_output", "final_answer", "response", "result", "reply"),
    *("completion", "output_text", "text", "content"),
)
ROLES = {
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolmessage"), "tool"),
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
}
CALL_TYPES = ("tool_use", "tool_call", "tool-call", "function_call")
RESULT_TYPES = ("tool_result", "tool-result", "tool_call_response", "function_call_output")
TEXT_TYPES = (None, "text", "input_text", "output_text")
CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "id")
Message = dict[str, Any]


def request_in(payload: Any) -> Any:
    """As a case's input, without the system prompt, which is the agent's. None if there is none."""
    value = _without_signature(json_or_text(payload))
    if messages := messages_in(value):
        turns = [
            {"role": message["role"], "content": message["content"]}
            for message in messages
            if message["role"] in ("user", "assistant") and message["content"].strip()
        ]
        while turns and turns[-1]["role"] != "user":
            turns.pop()
        return turns[0]["content"] if len(turns) == 1 else turns or None
    if isinstance(value, dict):
        filled = {key: item for key, item in value.items() if item not in (None, "", [], {})}
        if len(filled) == 1 and isinstance(only := first(filled, REQUEST_KEYS), (str, dict)):
            return request_in(only)
        return value if filled else None
    return as_text(value) if value != [] and as_text(value).strip() else None


def answer_in(payload: Any) -> str | None:
    """The text that was answered. Data that wraps no known answer is given as JSON."""
    value = json_or_text(payload)
    if value in (None, {}, []):
        return None
    if said := replies_in(value):
        return next((message["content"] for message in reversed(said) if message["content"]), "")
    if isinstance(value, dict):
        inner = first(value, ANSWER_KEYS)
        if isinstance(inner, str) or (inner is not None and len(value) == 1):
            return inner if isinstance(inner, str) else answer_in(inner)
    return as_text(payload)


def arguments_in(payload: Any) -> Any:
    """A tool's arguments. Some frameworks record them as Python prints them."""
    value = structure(payload)
    return _without_signature(value) if isinstance(value, dict) and "kwargs" in value else value


def result_in(payload: Any) -> str:
    """What a tool returned, without the message that LangChain wraps it in."""
    message = _message(mapping(payload))
    return message["content"] if message and message["role"] == "tool" else as_text(payload)


def replies_in(payload: Any) -> list[Message]:
    """The assistant's messages since the user last spoke."""
    said: list[Message] = []
    for message in messages_in(json_or_text(payload)):
        if message["role"] == "user" and message["content"]:
            said = []
        elif message["role"] == "assistant":
            said.append(message)
    return said


def messages_in(value: Any) -> list[Message]:
    """Each with a `role`, text as `content`, `calls`, and `results` by the id of their call."""
    if isinstance(value, list):
        if [*map(type, value)] == [str, str] and value[0] in ROLES:  # LangGraph's ("user", text)
            return messages_in({"role": value[0], "content": value[1]})
        return [message for item in value for message in messages_in(item)]
    if not isinstance(value, dict):
        return []
    if message := _message(value):
        return [message]
    keys = ("messages", "choices", "generations", "candidates", "contents", "message")
    for key in (*keys, "new_message", "content", "output", "input"):
        if found := messages_in(value.get(key)):
            return found
    return []


def _without_signature(value: Any) -> Any:
    """Langfuse's decorator records `{"args": [...], "kwargs": {...}}`."""
    if not isinstance(value, dict) or not value or value.keys() - {"args", "kwargs"}:
        return value
    args, kwargs = value.get("args") or [], mapping(value.get("kwargs"))
    if not args:
        return kwargs
    return args[0] if isinstance(args, list) and len(args) == 1 and not kwargs else value


def _message(entry: Mapping[str, Any]) -> Message | None:
    kind = entry.get("type")
    if kind in (*CALL_TYPES, *RESULT_TYPES):  # an item of OpenAI's Responses API
        entry = {"role": "assistant" if kind in CALL_TYPES else "tool", "content": [entry]}
    elif kind == "constructor" and isinstance(entry.get("id"), list) and entry["id"]:  # LangChain
        entry = {**mapping(entry.get("kwargs")), "role": entry["id"][-1]}
    elif isinstance(entry.get("data"), dict):
        entry = {**entry["data"], "role": kind}
    role = ROLES.get(str(first(entry, ("role", "type"))).lower())
    if role is None or entry.keys().isdisjoint(("content", "parts", "tool_calls")):
        return None
    content = first(entry, ("content", "parts"))
    parts = content if isinstance(content, list) else [as_text(content)]
    blocks = mappings(parts)
    words = text_of([_words(part) for part in parts])
    results = {
        str(first(block, CALL_IDS)): first(block, ("content", "output", "response", "result"))
        for block in blocks
        if block.get("type") in RESULT_TYPES
    }
    if entry.get("tool_call_id"):
        role, results = "tool", {str(entry["tool_call_id"]): words}
    return {
        "role": role,
        "content": words,
        "calls": list(_calls(entry, blocks)),
        "results": results,
    }


def _words(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    is_text = part.get("type") in TEXT_TYPES and not part.get("thought")
    return first(part, ("text", "content")) if is_text else None


def _calls(entry: Mapping[str, Any], blocks: list[Message]) -> Iterator[Message]:
    inline = [
        block
        if block.get("type") in CALL_TYPES
        else first(block, ("function_call", "functionCall"))
        for block in blocks
    ]
    for call in mappings(entry.get("tool_calls")) or mappings(
        [*inline, entry.get("function_call")]
    ):
        yield {"tool_name": call.get("toolName"), **call, "id": first(call, CALL_IDS)}
