"""The request, the answer and the tool calls in what a span recorded as its input or output.

Each framework wraps them differently: as Anthropic's, OpenAI's or Google's messages, as
LangChain's objects, or as a function's arguments.
"""

from __future__ import annotations

from typing import Any

from workbench.formats.cells import first, mapping, structure
from workbench.formats.json_text import json_or_text
from workbench.formats.messages import Message, as_text, messages_in, read_message

REQUEST_KEYS = (
    *("input", "question", "query", "prompt", "message", "user_message", "user_input"),
    *("user_query", "request", "text"),
)
ANSWER_KEYS = (
    *("output", "answer", "final_output", "final_answer", "response", "result", "reply"),
    *("completion", "output_text", "text", "content"),
)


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
    message = read_message(mapping(payload))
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


def _without_signature(value: Any) -> Any:
    """Langfuse's decorator records `{"args": [...], "kwargs": {...}}`."""
    if not isinstance(value, dict) or not value or value.keys() - {"args", "kwargs"}:
        return value
    args, kwargs = value.get("args") or [], mapping(value.get("kwargs"))
    if not args:
        return kwargs
    return args[0] if isinstance(args, list) and len(args) == 1 and not kwargs else value
