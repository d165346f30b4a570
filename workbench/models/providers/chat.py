"""OpenAI's chat completions, translated from and to Anthropic's Messages API."""

import json
import re
import uuid
from collections.abc import Iterator
from typing import Any

from workbench.models.calls import Json, Request, blocks_of
from workbench.models.providers.base import FURTHER
from workbench.models.providers.streams import arguments_in
from workbench.records.errors import CallError

RETURNED = "returned"
"""On a block of a reply, what the server put beside it and wants back in the next request."""
REASONING_FIELDS = (
    *("reasoning_content", "reasoning", "reasoning_details"),
    *("thinking_blocks", "extra_content"),
)
FINISHED = ("", "stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "end")
STOP_REASONS = {
    **dict.fromkeys(("length", "model_length", "max_tokens"), "max_tokens"),
    **dict.fromkeys(("content_filter", "refusal", "sensitive"), "refusal"),
    "stop_sequence": "stop_sequence",
}
# No tokenizer makes much fewer tokens of a text than it has of these.
WORD_PIECE = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|[^\W_]{1,12}")
SMALLEST_CONTEXT, SURELY_CUT = 2000, 0.8


def to_chat(request: Request, model: str, limit_field: str = "max_tokens") -> Json:
    """The body of a chat completion. `limit_field` is the server's name for `max_tokens`."""
    system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
    turns = [turn for message in (*system, *request["messages"]) for turn in _turns(message)]
    config = request.get("output_config", {})
    body = {
        "model": model,
        "messages": turns,
        limit_field: request["max_tokens"],
        "temperature": request.get("temperature"),
        "stop": request.get("stop_sequences"),
        "reasoning_effort": config.get("effort"),
        "tools": [_function(tool) for tool in request.get("tools", ())] or None,
    }
    if "format" in config:
        body["response_format"] = {"type": "json_schema", "json_schema": schema_format(config)}
    body |= request.get(FURTHER, {})
    return {name: value for name, value in body.items() if value is not None}


def from_chat(completion: Json) -> Json:
    """A chat completion as an Anthropic message."""
    choice = completion["choices"][0]
    turn = choice["message"]
    content: list[Json] = []
    kept = {name: turn[name] for name in REASONING_FIELDS if turn.get(name) is not None}
    if kept:
        thought = str(kept.get("reasoning_content") or kept.get("reasoning") or "")
        content.append({"type": "thinking", "thinking": thought, "signature": "", RETURNED: kept})
    if words := text_of(turn.get("content") or turn.get("refusal") or ""):
        content.append({"type": "text", "text": words})
    calls = [_tool_use(call) for call in turn.get("tool_calls") or ()]
    finish = "refusal" if turn.get("refusal") else str(choice.get("finish_reason") or "").lower()
    if finish in STOP_REASONS:
        ending = {"stop_reason": STOP_REASONS[finish]}
    elif finish in FINISHED and not choice.get("error"):
        # Some servers finish with "stop" although they call a tool.
        ending = {"stop_reason": "tool_use" if calls else "end_turn"}
    else:
        ending = failed(f"the server ended the reply early ({finish or 'error'})")
    usage = usage_of(completion.get("usage"), "prompt", "completion")
    return {"content": content + calls, "model": completion.get("model"), "usage": usage, **ending}


def failed(problem: str) -> Json:
    """The ending of a reply that was paid for, and must not be graded."""
    return {"stop_reason": "error", "stop_details": {"problem": problem}}


def noting_a_cut(message: Json, sent: Json) -> Json:
    """Ollama drops what does not fit its context, and only its count of tokens tells."""
    usage = message["usage"] or {}
    read = usage.get("input_tokens", 0)
    if read < SMALLEST_CONTEXT or usage["cache_read_input_tokens"]:
        return message
    texts = (text_of(turn["content"] or "") for turn in sent["messages"])
    pieces = sum(len(WORD_PIECE.findall(text)) for text in texts)
    if read + usage["cache_creation_input_tokens"] >= SURELY_CUT * pieces:
        return message
    return message | failed(
        f"the server read only {read:,} tokens of a prompt of about {pieces:,} words, and cut the "
        "rest. Raise its context length (for Ollama, OLLAMA_CONTEXT_LENGTH)"
    )


def schema_format(output_config: Json) -> Json:
    schema = output_config["format"]["schema"]
    return {"name": "answer", "schema": schema, "strict": _is_strict(schema)}


def usage_of(usage: Json | None, read: str, written: str) -> Json | None:
    """In Anthropic's shape. `read` and `written` are the API's words for input and output."""
    if not usage:
        return None
    prompt, details = usage[f"{read}_tokens"], usage.get(f"{read}_tokens_details") or {}
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
    kept = details.get("cache_write_tokens") or 0
    # Gemini bills its thinking, and counts it in the total alone.
    output = max(usage[f"{written}_tokens"], (usage.get("total_tokens") or 0) - prompt)
    return {
        "input_tokens": max(0, prompt - cached - kept),
        "output_tokens": output,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": kept,
    }


def _turns(message: Json) -> Iterator[Json]:
    parts, calls = [], []
    reasoning: Json = {}
    for block in blocks_of(message["content"]):
        kept = block.get(RETURNED, {})
        if block["type"] == "tool_result":
            result = text_of(block.get("content", ""))
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result}
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            calls.append({**kept, "id": block["id"], "type": "function", "function": function})
        elif block["type"] in ("thinking", "redacted_thinking"):
            reasoning |= {name: kept[name] for name in REASONING_FIELDS if name in kept}
        else:
            parts.append(_part(block))
    content = text_of(parts) if all(part["type"] == "text" for part in parts) else parts
    if calls:
        yield {"role": "assistant", "content": content or None, "tool_calls": calls, **reasoning}
    elif parts:
        yield {"role": message["role"], "content": content, **reasoning}


def _part(block: Json) -> Json:
    if (words := words_in(block)) is not None:
        return {"type": "text", "text": words}
    url = data_url(block)
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    if not url.startswith("data:"):
        raise CallError("a chat completion cannot carry a document by its URL")
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}


def words_in(block: Json) -> str | None:
    """The text of a block that is nothing else. OpenAI's only kind of document is a PDF."""
    if block.get("source", {}).get("type") == "text":
        return f"<document>\n{block['source']['data']}\n</document>"
    return str(block["text"]) if block["type"] == "text" else None


def data_url(block: Json) -> str:
    """An image or a document, as an address or as data."""
    source = block.get("source", {})
    if source.get("type") not in ("base64", "url"):
        raise CallError(f"OpenAI's formats cannot carry this {block['type']} block")
    return str(source.get("url") or f"data:{source['media_type']};base64,{source['data']}")


def text_of(content: str | list[Json]) -> str:
    return "\n".join(block["text"] for block in blocks_of(content) if block["type"] == "text")


def _function(tool: Json) -> Json:
    if "input_schema" not in tool:  # one that the server runs
        return tool
    function = {"name": tool["name"], "parameters": tool["input_schema"]}
    function |= {name: tool[name] for name in ("description", "strict") if name in tool}
    return {"type": "function", "function": function}


def _is_strict(schema: Any) -> bool:
    """OpenAI enforces a schema only where each object is closed and requires every property."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        is_optional = set(schema.get("properties", ())) - set(schema.get("required", ()))
        if is_optional or schema.get("additionalProperties") is not False:
            return False
    return all(map(_is_strict, schema.values()))


def _tool_use(call: Json) -> Json:
    function, id_ = call["function"], call.get("id") or f"call_{uuid.uuid4().hex[:24]}"
    block = {"type": "tool_use", "id": id_, "name": function["name"]}
    kept = {k: v for k, v in call.items() if v and k not in ("id", "type", "function", "index")}
    arguments = arguments_in(function.get("arguments"))
    return block | {"input": arguments} | ({RETURNED: kept} if kept else {})
