"""What the user's own agent returned, as a trial. Whatever holds no answer is an error."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any

from workbench.agents.base import Attempt
from workbench.agents.tools import is_down, outage_of
from workbench.formats.cells import first, mapping, mappings
from workbench.formats.messages import messages_in, read_conversation, read_tool_call
from workbench.models.calls import read_usage
from workbench.records.errors import CallError, InputError
from workbench.records.hashing import as_text, jsonable
from workbench.records.limits import size_problem
from workbench.records.trial import CALLS_UNSEEN, Status, Usage

ANSWER_SHAPE = 'text, or {"output": ..., "tool_calls": [{"name": ..., "arguments": ...}]}'
ANSWER_KEYS = {
    "tool_calls",
    "transcript",
    "context",
    "cost_usd",
    "usage",
    "model",
    "error",
    "metadata",
}
CALLS_KEY = re.compile(r"tools?[ _-]?(?:calls?|called|uses?|used)|calls", re.IGNORECASE)
MOST_COST_USD = 1e6
BLOCK_FIELDS = {"text": "text", "thinking": "thinking", "redacted_thinking": "data"}
BLOCK_FIELDS |= dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), "input")
REPLY_KEYS = {"id", "choices", "created"}
STREAM_PIECE = re.compile(r"completion\.chunk|MessageChunk|content_block_delta|output_text\.delta")
ENDINGS: dict[object, Status] = {
    **dict.fromkeys(("max_tokens", "length", "max_output_tokens"), "truncated"),
    **dict.fromkeys(("refusal", "content_filter"), "refused"),
}
# What `str()` makes of a stream, or of an SDK's reply.
A_REPR = re.compile(
    r"<[\w.<> ]+ at 0x[0-9a-fA-F]+>$|content=['\"\[].* additional_kwargs=\{"
    r"|\[?(?:(?:\w*Message|ChatCompletion|Response)\(id='|TextBlock\(citations=|\w*RunResult\(\w+=)"
)


def take_answer(answer: Any, attempt: Attempt) -> None:
    """Raises `CallError`, with any cost that the agent reported already on the meter."""
    if type(answer) is str and not any(_unreadable(answer)):  # the usual kind needs no reading
        attempt.output = answer
        _note_calls(attempt, are_known=attempt.saw_calls)
    else:
        _read_structure(answer, attempt)


def _note_calls(attempt: Attempt, *, are_known: bool) -> None:
    if not are_known:
        attempt.metadata[CALLS_UNSEEN] = True
    # A failure that the agent got past, by trying again, is none.
    for call in filter(is_down, {call.name: call for call in attempt.tool_calls}.values()):
        raise CallError(outage_of(call))


def _read_structure(answer: Any, attempt: Attempt) -> None:
    if problem := size_problem(answer):
        raise CallError(f"the agent's answer cannot be kept: {problem}")
    fields = _fields(answer)
    _read_account(fields, attempt)
    if fields.get("error"):
        raise CallError(f"the agent reported: {as_text(fields['error'])}")
    slips = (key for key in map(str, fields) if CALLS_KEY.fullmatch(key))
    if "tool_calls" not in fields and (slip := next(slips, "")):
        raise CallError(
            f"the agent returned {slip!r}, which would be ignored; call it 'tool_calls'"
        )
    was_seen = bool(attempt.seen and attempt.seen.answered)
    output = _read_output(fields, attempt)
    if fields.get("tool_calls") is not None:
        _read_calls(fields["tool_calls"], attempt)
    if output is None and not attempt.tool_calls:
        raise CallError(f"the agent's output is None; it must return {ANSWER_SHAPE}")
    # A chat with no call in it may have left them out, unless it is given as the transcript.
    is_stated = any(fields.get(key) is not None for key in ("tool_calls", "transcript"))
    is_shown = attempt.saw_calls if was_seen else bool(attempt.tool_calls)
    _note_calls(attempt, are_known=is_stated or is_shown)
    attempt.output = "" if output is None else as_text(output)
    if isinstance(fields.get("metadata"), Mapping):
        attempt.metadata |= jsonable(fields["metadata"])
    if fields.get("context") is not None:
        attempt.metadata["context"] = jsonable(fields["context"])


def _fields(answer: Any) -> Mapping[str, Any]:
    """The answer in our own shape."""
    is_model = hasattr(type(answer), "model_dump")
    plain = jsonable(answer) if is_model else answer
    if isinstance(plain, Mapping):
        is_ours = "output" in plain or (plain and not is_model and plain.keys() <= ANSWER_KEYS)
        if is_ours and not _is_reply(plain):  # a reply of OpenAI's may have an `output` too
            return plain
        if is_model or _is_reply(plain) or _is_conversation(jsonable(plain)):
            return {"output": plain}
    elif isinstance(plain, (str, int, float, list)):
        return {"output": plain}
    raise CallError(f"the agent returned {answer!r:.80}; it must return {ANSWER_SHAPE}")


def _read_output(fields: Mapping[str, Any], attempt: Attempt) -> Any:
    """The answer itself. An SDK's reply gives its text, and a conversation its last reply's."""
    given = fields.get("output")
    for unread in _unreadable(given):
        raise CallError(
            f"the agent's output holds {unread!s:.80}, which is no answer. Await it or read it "
            "to its end, and return its text"
        )
    output = jsonable(given)
    if isinstance(output, list) and output and _is_block(output[0]) and _is_block(output[-1]):
        output = {"role": "assistant", "content": output}
    if isinstance(output, list) and any(map(_is_piece, output)):
        raise CallError("the agent's output is the pieces of a stream. Join their text")
    if _is_reply(output) or _is_conversation(output):
        _read_reply(output, attempt)
        output = _read_messages(output, attempt)
        if not (output or attempt.tool_calls) and attempt.status == "ok":
            raise CallError("the agent's reply holds no text and no tool call")
    if (transcript := jsonable(fields.get("transcript"))) is not None:
        if not _is_conversation(transcript):
            raise CallError("the agent's transcript holds no message with the role 'assistant'")
        said = _read_messages(transcript, attempt, is_whole=True)
        output = said if output is None else output
    return output


def _read_messages(value: Any, attempt: Attempt, *, is_whole: bool = False) -> str:
    """A lone reply is no transcript, and only a transcript takes the place of what was seen."""
    conversation = read_conversation(value)
    if attempt.seen and attempt.seen.answered and not is_whole:
        return str(conversation["output"])
    attempt.tool_calls[:] = conversation["tool_calls"]
    if is_whole or any(turn["role"] == "user" for turn in conversation["transcript"]):
        attempt.transcript[:] = conversation["transcript"]
    return str(conversation["output"])


def _read_reply(reply: Any, attempt: Attempt) -> None:
    """What an SDK's reply says of its model, its usage and how it ended."""
    fields = mapping(reply)
    if fields.get("error"):
        raise CallError(f"the agent's reply is an error: {as_text(fields['error']):.300}")
    details = [fields, *mappings(fields.get("choices")), mapping(fields.get("response_metadata"))]
    reasons = [first(part, ("stop_reason", "finish_reason")) for part in details]
    for reason in [*reasons, mapping(fields.get("incomplete_details")).get("reason")]:
        if isinstance(reason, str) and reason in ENDINGS:
            how = "cut off at its own limit" if ENDINGS[reason] == "truncated" else "refused"
            attempt.end(ENDINGS[reason], f"{how} ({reason})")
    if attempt.meter.usage == Usage():
        _read_account({key: fields.get(key) for key in ("model", "usage")}, attempt)


def _read_calls(calls: Any, attempt: Attempt) -> None:
    if not isinstance(calls, (list, tuple)):
        raise CallError(f"the agent's tool_calls are {calls!r:.80}; it must return {ANSWER_SHAPE}")
    try:
        stated = [read_tool_call(call, require_name=True) for call in jsonable(calls)]
    except InputError as error:
        raise CallError(f"{error} The agent must return {ANSWER_SHAPE}") from None
    attempt.tool_calls[:] = stated or attempt.tool_calls


def _read_account(fields: Mapping[str, Any], attempt: Attempt) -> None:
    meter, cost = attempt.meter, jsonable(fields.get("cost_usd"))
    if isinstance(cost, (int, float)) and 0 <= cost <= MOST_COST_USD:
        meter.cost_usd = float(cost)
    if isinstance(fields.get("model"), str):
        meter.model = fields["model"]
    counts = mapping(jsonable(fields.get("usage")))
    whole = {name: n for name, n in counts.items() if isinstance(n, int) and n >= 0}
    if whole.keys() - set(Usage.__slots__):  # as an SDK counts them
        whole["input_tokens"] = first(whole, ("input_tokens", "prompt_tokens")) or 0
        whole["output_tokens"] = first(whole, ("output_tokens", "completion_tokens")) or 0
        meter.usage = read_usage(whole)
    elif whole:
        meter.usage = Usage(**whole)


def _is_conversation(value: Any) -> bool:
    return any(message["role"] == "assistant" for message in messages_in(value))


def _is_block(value: Any) -> bool:
    fields = mapping(value)
    return isinstance(kind := fields.get("type"), str) and BLOCK_FIELDS.get(kind) in fields


def _is_reply(value: Any) -> bool:
    fields = value if isinstance(value, Mapping) else {}
    return fields.get("object") in ("response", "chat.completion") or fields.keys() >= REPLY_KEYS


def _is_piece(value: Any) -> bool:
    fields = mapping(value)
    return bool(STREAM_PIECE.search(f"{fields.get('object')} {fields.get('type')}"))


def _unreadable(value: Any) -> Iterator[object]:
    """The parts of an output whose text would only be their repr."""
    if isinstance(value, str):
        yield from [value] if A_REPR.match(value[:2000]) else []
    elif isinstance(value, (Mapping, list, tuple)):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _unreadable(part)
    elif isinstance(value, (bytes, BaseException)):
        yield repr(value)
    elif not is_dataclass(value) and type(value).__str__.__qualname__ == "object.__str__":
        yield from [value] if isinstance(jsonable(value), str) else []
