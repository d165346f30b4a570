"""Conversations and tool calls as other tools record them, in the shapes that a trial holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from workbench.formats.json_text import json_or_text, to_json
from workbench.records.trial import ToolCall

ARGUMENT_KEYS = ("arguments", "args", "input", "kwargs", "parameters", "input_parameters")
RESULT_KEYS = ("result", "output", "response")
SHELL_RESULT_KEYS = ("stdout", "stderr", "exit_code")


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else to_json(value)


def text_of(content: Any) -> str:
    """A message's text, without its reasoning and images."""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(part for part in parts if isinstance(part, str))
    return as_text(content)


def tool_call(entry: Any) -> ToolCall:
    """A call given as a name, in OpenAI's or Anthropic's shape, or as a shell command."""
    if not isinstance(entry, dict):
        return ToolCall(as_text(entry))
    function = entry.get("function")
    fields = entry | (function if isinstance(function, dict) else {"name": function, **entry})
    name = fields.get("name") or fields.get("tool") or fields.get("tool_name")
    arguments = json_or_text(_first(fields, ARGUMENT_KEYS))
    if not fields.keys().isdisjoint(SHELL_RESULT_KEYS):
        if arguments is None:
            arguments = {key: fields[key] for key in ("command", "commands") if key in fields}
        code = fields.get("exit_code")
        streams = [as_text(fields.get(key)).rstrip("\n") for key in ("stdout", "stderr")]
        printed = "\n".join(filter(None, [*streams, f"exit code {code}" if code else ""]))
        return ToolCall(as_text(name or "bash"), arguments, printed, bool(code))
    result = _first(fields, RESULT_KEYS)
    failed = bool(fields.get("is_error") or fields.get("error"))
    shown = None if result is None else as_text(result)
    return ToolCall(as_text(name or "tool"), arguments, shown, failed)


def read_conversation(messages: Any) -> dict[str, Any]:
    """The `transcript`, `tool_calls` and `output` of a trial, from its messages."""
    turns = [
        turn
        for message in (messages if isinstance(messages, list) else [])
        if isinstance(message, dict) and (turn := _turn(message))
    ]
    blocks = [
        block
        for turn in turns
        if isinstance(turn["content"], list)
        for block in turn["content"]
        if isinstance(block, dict)
    ]
    calls: list[dict[str, Any]] = []
    waiting: dict[str, dict[str, Any]] = {}  # some logs use one id for several calls
    for block in blocks:
        if block.get("type") == "tool_use":
            calls.append(dict(block))
            waiting[str(block.get("id"))] = calls[-1]
        elif call := waiting.pop(str(block.get("tool_use_id", "")), None):
            call.update(result=text_of(block.get("content")), is_error=block.get("is_error"))
    said = [text_of(turn["content"]) for turn in turns if turn["role"] == "assistant"]
    return {
        "transcript": tuple(turns),
        "tool_calls": tuple(map(tool_call, calls)),
        "output": next(filter(None, reversed(said)), ""),
    }


def _turn(message: Mapping[str, Any]) -> dict[str, Any] | None:
    role, content = message.get("role"), message.get("content")
    if role == "tool":
        error = message.get("error")
        result = {
            "type": "tool_result",
            "tool_use_id": message.get("tool_call_id"),
            "content": text_of(content) or as_text(error),
            "is_error": bool(error),
        }
        return {"role": "user", "content": [result]}
    if role not in ("user", "assistant"):
        return None
    if isinstance(entries := message.get("tool_calls"), list) and entries:
        blocks = [{"type": "text", "text": text}] if (text := text_of(content)) else []
        return {"role": role, "content": [*blocks, *map(_tool_use, entries)]}
    return {"role": role, "content": content if isinstance(content, list) else as_text(content)}


def _tool_use(entry: Any) -> dict[str, Any]:
    call = tool_call(entry)
    call_id = entry.get("id") if isinstance(entry, dict) else None
    return {"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments}


def _first(fields: Mapping[str, Any], keys: Iterable[str]) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)
