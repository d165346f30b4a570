"""OpenAI's Responses API, translated from and to Anthropic's Messages API."""

import json
from collections.abc import Iterator

from workbench.models.calls import Json, Request, blocks_of
from workbench.models.providers.base import FURTHER
from workbench.models.providers.chat import (
    RETURNED,
    data_url,
    failed,
    schema_format,
    text_of,
    usage_of,
    words_in,
)
from workbench.models.providers.streams import arguments_in

FEWEST_OUTPUT_TOKENS = 16
STOP_REASONS = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}


def can_carry(request: Request) -> bool:
    return not request.get("stop_sequences") and request["max_tokens"] >= FEWEST_OUTPUT_TOKENS


def to_response(request: Request, model: str, *, thinks: bool) -> Json:
    """Nothing is stored at OpenAI, so a model's reasoning travels with the turns, encrypted."""
    config = request.get("output_config", {})
    effort = config.get("effort")
    body = {
        "model": model,
        "instructions": text_of(request.get("system", "")) or None,
        "input": [item for turn in request["messages"] for item in _items(turn)],
        "max_output_tokens": request["max_tokens"],
        "temperature": request.get("temperature"),
        "reasoning": effort and {"effort": effort},
        "tools": [_function(tool) for tool in request.get("tools", ())] or None,
        "store": False,
        "include": ["reasoning.encrypted_content"] if thinks or effort else None,
    }
    if "format" in config:
        body["text"] = {"format": {"type": "json_schema", **schema_format(config)}}
    body |= request.get(FURTHER, {})
    return {name: value for name, value in body.items() if value is not None}


def from_response(response: Json) -> Json:
    items = response["output"]
    # An id ties an item to the reasoning before it, which must then be sent back too.
    keeps_ids = all(item.get("encrypted_content") for item in items if item["type"] == "reasoning")
    content = [block for item in items for block in _blocks(item, keeps_ids)]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    why = (response.get("incomplete_details") or {}).get("reason")
    if any(part["type"] == "refusal" for part in parts):
        ending = {"stop_reason": "refusal"}
    elif why in STOP_REASONS:
        ending = {"stop_reason": STOP_REASONS[why]}
    elif (status := response.get("status", "completed")) != "completed":
        ending = failed(f"the server ended the reply early ({why or status})")
    else:
        calls_a_tool = any(block["type"] == "tool_use" for block in content)
        ending = {"stop_reason": "tool_use" if calls_a_tool else "end_turn"}
    usage = usage_of(response.get("usage"), "input", "output")
    kinds = [item["type"] for item in items]
    searches, in_files = kinds.count("web_search_call"), kinds.count("file_search_call")
    if usage and (searches or in_files):
        usage["server_tool_use"] = {"web_search_requests": searches, "file_searches": in_files}
    return {"content": content, "model": response.get("model"), "usage": usage, **ending}


def _blocks(item: Json, keeps_ids: bool) -> Iterator[Json]:
    names = ("id", "phase") if keeps_ids else ("phase",)
    kept = {RETURNED: {name: item[name] for name in names if item.get(name)}}
    if item["type"] == "reasoning" and keeps_ids:
        thought = "\n".join(part["text"] for part in item.get("summary") or ())
        whole: Json = {
            name: item[name] for name in ("type", "id", "encrypted_content") if name in item
        }
        whole["summary"] = item.get("summary") or []
        yield {"type": "thinking", "thinking": thought, "signature": "", RETURNED: whole}
    elif item["type"] == "function_call":
        call = {"id": item["call_id"], "name": item["name"]}
        yield {"type": "tool_use", **call, "input": arguments_in(item.get("arguments")), **kept}
    elif item["type"] == "custom_tool_call":
        yield {
            "type": "tool_use",
            "id": item["call_id"],
            "name": item["name"],
            "input": item["input"],
        }
    elif item["type"].endswith("_call"):  # a tool of OpenAI's own, or of an MCP server's
        name = item.get("name") or item["type"].removesuffix("_call")
        given = item.get("action") or arguments_in(item.get("arguments"))
        yield {"type": "server_tool_use", "id": item.get("id"), "name": name, "input": given}
        if (result := item.get("output") or item.get("results")) is not None:
            yield {"type": "server_tool_result", "tool_use_id": item.get("id"), "content": result}
    elif item["type"] == "message":
        words = "".join(part.get("text") or part.get("refusal") or "" for part in item["content"])
        if item.get("phase") == "commentary":  # said on the way, and no part of the answer
            yield {"type": "thinking", "thinking": words, "signature": "", **kept}
        else:
            yield {"type": "text", "text": words, **kept}


def _items(turn: Json) -> Iterator[Json]:
    parts = []
    for block in blocks_of(turn["content"]):
        kind, kept = block["type"], block.get(RETURNED, {})
        if kind == "tool_result":
            result = text_of(block.get("content", ""))
            yield {
                "type": "function_call_output",
                "call_id": block["tool_use_id"],
                "output": result,
            }
        elif kind == "tool_use":
            call = {"call_id": block["id"], "name": block["name"]}
            call |= {"id": kept["id"]} if "id" in kept else {}
            yield {"type": "function_call", **call, "arguments": json.dumps(block["input"])}
        elif kept.get("type") == "reasoning":
            yield kept
        elif turn["role"] == "user":
            parts.append(_part(block))
        elif kind == "text" or "phase" in kept:
            yield _said(block[kind], kept)
    if parts:
        is_text = all(part["type"] == "input_text" for part in parts)
        yield {"role": "user", "content": "\n".join(p["text"] for p in parts) if is_text else parts}


def _said(words: str, kept: Json) -> Json:
    if "id" not in kept:
        return {"role": "assistant", "content": words, **kept}
    content = [{"type": "output_text", "text": words, "annotations": []}]
    return {
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": content,
    } | kept


def _part(block: Json) -> Json:
    if (words := words_in(block)) is not None:
        return {"type": "input_text", "text": words}
    url = data_url(block)
    if block["type"] == "image":
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    if url.startswith("data:"):
        return {"type": "input_file", "filename": "document.pdf", "file_data": url}
    return {"type": "input_file", "file_url": url}


def _function(tool: Json) -> Json:
    """Left to itself, this API would make every optional argument a required one."""
    if "input_schema" not in tool:  # one that the server runs
        return tool
    described = {"description": tool["description"]} if "description" in tool else {}
    function = {"name": tool["name"], "parameters": tool["input_schema"], **described}
    return {"type": "function", **function, "strict": tool.get("strict", False)}
