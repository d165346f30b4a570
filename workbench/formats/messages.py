"""The one reader of messages and tool calls that were recorded elsewhere.

It knows the shapes of Anthropic, OpenAI (chat completions and Responses), Google, Bedrock,
LangChain, Vercel's AI SDK, Inspect and OpenTelemetry. A trial's transcript is in Anthropic's.
"""

from collections.abc import Mapping
from typing import Any, TypedDict

from workbench.formats.cells import first, mapping, mappings
from workbench.formats.json_text import json_or_text, to_json
from workbench.records.errors import InputError
from workbench.records.trial import ToolCall

ROLES = {
    **dict.fromkeys(("user", "human", "humanmessage"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "aimessage", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("gpt", "bot", "agent"), "assistant"),
    "customer": "user",
    **dict.fromkeys(("tool", "function", "toolmessage"), "tool"),
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
}
WRAPPERS = (
    *("messages", "choices", "generations", "candidates", "contents", "message", "new_message"),
    *("content", "output", "input"),
)
CALL_TYPES = (
    *("tool_use", "tool_call", "tool-call", "function_call"),
    *("mcp_tool_use", "server_tool_use", "mcp_call", "custom_tool_call"),
)
RESULT_TYPES = (
    *("tool_result", "tool-result", "tool_call_response", "function_call_output"),
    *("mcp_tool_result", "custom_tool_call_output"),
)
TEXT_TYPES = (None, "text", "input_text", "output_text", "refusal")
CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
ARGUMENT_KEYS = ("arguments", "args", "input", "kwargs", "parameters", "input_parameters")
RESULT_KEYS = ("result", "output", "response")


class Message(TypedDict):
    role: str
    content: str
    """Its text alone."""
    calls: list[dict[str, Any]]
    """Each has an `id`, and is otherwise as recorded, for `read_tool_call`."""
    results: dict[str, Any]
    """What tools answered, by the id of the call."""
    blocks: list[dict[str, Any]]
    """All of it, as Anthropic's content blocks."""


def text_or_blank(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else to_json(value)


def text_of(content: Any) -> str:
    """A message's text, without its reasoning and images."""
    if isinstance(content, list):
        return "\n".join(words for words in map(_words, content) if isinstance(words, str))
    return text_or_blank(content)


def read_tool_call(entry: Any, *, require_name: bool = False) -> ToolCall:
    """One tool call, in any usual shape.

    `entry` is a bare name, or a mapping with the name, the arguments (which may be JSON text) and
    perhaps the result and `is_error`. OpenAI's `function` wrapper is opened, and a shell command
    may have `stdout`, `stderr` and `exit_code` as its result. A call with no name is called
    "tool" or "bash"; with `require_name`, it raises `InputError`.
    """
    fields = entry if isinstance(entry, dict) else {"name": entry}
    if isinstance(fields.get("function"), dict):
        fields = fields | fields["function"]
    name = first(fields, ("name", "function", "tool", "tool_name", "toolName"))
    if require_name and not isinstance(name, str):
        raise InputError(f"the tool call {entry!r:.80} has no name. Give it a 'name'.")
    arguments = json_or_text(first(fields, ARGUMENT_KEYS))
    result = next(
        (text_or_blank(fields[k]) for k in RESULT_KEYS if fields.get(k) is not None), None
    )
    if result is None and fields.keys() & {"stdout", "stderr", "exit_code"}:
        if arguments is None:
            arguments = {key: fields[key] for key in ("command", "commands") if key in fields}
        code = fields.get("exit_code")
        streams = [text_or_blank(fields.get(key)).rstrip("\n") for key in ("stdout", "stderr")]
        printed = "\n".join(filter(None, [*streams, f"exit code {code}" if code else ""]))
        return ToolCall(
            text_or_blank(name or "bash"), arguments, printed, bool(code) or _failed(fields)
        )
    return ToolCall(text_or_blank(name or "tool"), arguments, result, _failed(fields))


def messages_in(value: Any) -> list[Message]:
    """The messages in `value`: one, a list of them, or a request or reply that wraps them."""
    if isinstance(value, list):
        if [*map(type, value)] == [str, str] and value[0] in ROLES:  # LangGraph's ("user", text)
            return messages_in({"role": value[0], "content": value[1]})
        return [message for item in value for message in messages_in(item)]
    if not isinstance(value, dict):
        return []
    if message := read_message(value):
        return [message]
    return next(filter(None, (messages_in(value.get(key)) for key in WRAPPERS)), [])


def read_conversation(value: Any) -> dict[str, Any]:
    """The `transcript`, `tool_calls` and `output` of a trial, from the messages in `value`."""
    messages = [message for message in messages_in(value) if message["role"] != "system"]
    calls: list[dict[str, Any]] = []
    waiting: dict[str, dict[str, Any]] = {}  # some logs use one id for several calls
    for message in messages:
        calls += message["calls"]
        waiting |= {str(call["id"]): call for call in message["calls"]}
        for block in of_type("tool_result", message["blocks"]):
            if call := waiting.pop(str(block.get("tool_use_id")), None):
                call.update(result=text_of(block.get("content")), is_error=block.get("is_error"))
    said = [message["content"] for message in messages if message["role"] == "assistant"]
    return {
        "transcript": tuple(map(as_turn, messages)),
        "tool_calls": tuple(map(read_tool_call, calls)),
        "output": next(filter(None, reversed(said)), ""),
    }


def read_message(entry: Mapping[str, Any]) -> Message | None:
    """`entry` as a message; None if it is not one."""
    kind = entry.get("type")
    if kind in (*CALL_TYPES, *RESULT_TYPES):  # an item of OpenAI's Responses API
        entry = {"role": "assistant" if kind in CALL_TYPES else "tool", "content": [entry]}
    elif kind == "constructor" and isinstance(entry.get("id"), list) and entry["id"]:  # LangChain
        entry = {**mapping(entry.get("kwargs")), "role": entry["id"][-1]}
    elif isinstance(entry.get("data"), dict) and "role" not in entry:
        entry = {**entry["data"], "role": kind}
    elif "from" in entry and "value" in entry:  # ShareGPT
        entry = {"role": entry["from"], "content": entry["value"]}
    role = ROLES.get(str(first(entry, ("role", "type"))).strip().lower())
    if role is None or entry.keys().isdisjoint(("content", "parts", "tool_calls", "function_call")):
        return None
    content = first(entry, ("content", "parts", "refusal"))
    parts = content if isinstance(content, list) else [text_or_blank(content)]
    words = text_of(parts)
    # LangChain gives each call twice: in the content, and under `tool_calls`.
    calls = mappings(entry.get("tool_calls"))
    calls = calls or mappings([*map(_call_in, parts), entry.get("function_call")])
    calls = [{**call, "id": first(call, CALL_IDS)} for call in calls]
    blocks = [as_block(part) for part in parts if part and not _call_in(part)]
    blocks += map(_tool_use, calls)
    answers_a_call = role == "tool" or isinstance(first(entry, ["tool_call_id"]), str)
    if answers_a_call and not of_type("tool_result", blocks):
        role, blocks = "tool", [_tool_result({**entry, "content": words or text_or_blank(content)})]
    results = {str(b.get("tool_use_id")): b.get("content") for b in of_type("tool_result", blocks)}
    return Message(role=role, content=words, calls=calls, results=results, blocks=blocks)


def as_turn(message: Message) -> dict[str, Any]:
    is_text = all(block.get("type") == "text" for block in message["blocks"])
    return {
        "role": "assistant" if message["role"] == "assistant" else "user",
        "content": message["content"] if is_text else message["blocks"],
    }


def _words(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    is_text = part.get("type") in TEXT_TYPES and not part.get("thought")
    return first(part, ("text", "content", "refusal")) if is_text else None


def _call_in(part: Any) -> Any:
    if not isinstance(part, dict):
        return None
    is_call = part.get("type") in CALL_TYPES
    return part if is_call else first(part, ("function_call", "functionCall", "toolUse"))


def as_block(part: Any) -> dict[str, Any]:
    if not isinstance(part, dict) or isinstance(_words(part), str):
        return {"type": "text", "text": text_or_blank(_words(part))}
    if result := mapping(part.get("toolResult")):
        return _tool_result(result | {"is_error": result.get("status") == "error"})
    return _tool_result(part) if part.get("type") in RESULT_TYPES else part


def _tool_use(entry: dict[str, Any]) -> dict[str, Any]:
    call = read_tool_call(entry)
    return {"type": "tool_use", "id": entry["id"], "name": call.name, "input": call.arguments}


def _tool_result(fields: Mapping[str, Any]) -> dict[str, Any]:
    content = first(fields, ("content", *RESULT_KEYS, "error"))
    return {
        "type": "tool_result",
        "tool_use_id": first(fields, CALL_IDS),
        "content": content if isinstance(content, list) else text_or_blank(content),
        "is_error": _failed(fields),
    }


def of_type(kind: str, blocks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [block for block in blocks if block.get("type") == kind]


def _failed(fields: Mapping[str, Any]) -> bool:
    return bool(fields.get("is_error") or fields.get("error"))
