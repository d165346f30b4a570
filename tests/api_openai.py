"""OpenAI's two APIs and the servers that copy one: what each rejects, and how each answers.

A model's name says which server it stands for: `gemini-...`, `deepseek-...`, or OpenRouter's
`maker/model`.
"""

import json
import re

from tests.api_rules import NAME, Rejected, only, require, require_a_stream, signature

CHAT_FIELDS = {"model", "messages", "max_tokens", "max_completion_tokens", "tools", "stop"}
CHAT_FIELDS |= {"temperature", "response_format", "reasoning_effort", "tool_choice"}
CHAT_FIELDS |= {"stream", "stream_options"}
RESPONSE_FIELDS = {"model", "input", "instructions", "max_output_tokens", "temperature", "tools"}
RESPONSE_FIELDS |= {"reasoning", "text", "store", "include", "stream", "max_tool_calls"}
FINISH_REASONS = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}
THOUGHT = "Let me see."


def _check_common(request, allowed, limit):
    for name in request.keys() - allowed:
        raise Rejected(f"Unsupported parameter: '{name}'")
    require(request["model"] != "gpt-5", "The model `gpt-5` has been shut down.", 404)
    require_a_stream(request, limit)


def reasoning_of(model):
    """What the server adds to an assistant's turn, and must get back with its tool calls."""
    if model.startswith("deepseek"):
        return {"reasoning_content": THOUGHT}
    details = [{"type": "reasoning.encrypted", "data": signature(THOUGHT), "index": 0}]
    return {"reasoning_details": details} if model.startswith("google/") else {}


def signature_of(model):
    """What it adds to each tool call."""
    signed = {"extra_content": {"google": {"thought_signature": signature(THOUGHT)}}}
    return signed if model.startswith("gemini") else {}


def check_chat_request(request):
    model = request["model"]
    limit = request.get("max_tokens") or request.get("max_completion_tokens") or 0
    _check_common(request, CHAT_FIELDS, limit)
    if request.get("tools") and re.match(r"gpt-(5\.[4-9]|6)", model):
        raise Rejected(
            f"Function tools are not supported for {model} in /v1/chat/completions. Please use "
            "/v1/responses instead."
        )
    if model.startswith("deepseek") and "json_schema" in request.get("response_format", ()):
        raise Rejected("This response_format type is unavailable now")
    asked = set()
    for turn in request["messages"]:
        require(turn["role"] in ("system", "user", "assistant", "tool"), "unexpected role")
        if turn["role"] == "tool":
            require(turn["tool_call_id"] in asked, "a tool message must answer a tool call")
            asked.remove(turn["tool_call_id"])
            continue
        require(not asked, "each tool call must be followed by a tool message")
        only(turn, {"role", "content", "tool_calls", *reasoning_of(model)})
        calls = turn.get("tool_calls", [])
        for call in calls:
            require(isinstance(call["function"]["arguments"], str), "bad arguments")
            only(call, {"id", "type", "function", *signature_of(model)})
            for holder, wanted in ((turn, reasoning_of(model)), (call, signature_of(model))):
                for name, value in wanted.items():
                    require(holder.get(name) == value, f"{name} must be passed back")
        asked = {call["id"] for call in calls}
    for tool in request.get("tools", []):
        is_named = tool["type"] == "function" and NAME.fullmatch(tool["function"].get("name", ""))
        require(is_named, "tools: bad function")


def as_completion(request, reply, counts):
    model = request["model"]
    words = "".join(block.get("text", "") for block in reply["content"])
    turn = {"role": "assistant", "content": words or None, **reasoning_of(model)}
    for block in reply["content"]:
        if block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            call = {"id": block["id"], "type": "function", "function": function}
            turn.setdefault("tool_calls", []).append(call | signature_of(model))
    finish = FINISH_REASONS.get(reply["stop_reason"], "stop")
    choices = [{"index": 0, "message": turn, "finish_reason": finish}]
    return {"model": model, "choices": choices, "usage": _usage(counts, "prompt", "completion")}


def _usage(counts, read, written):
    cached = counts.get("cache_read_input_tokens", 0)
    kept = counts.get("cache_creation_input_tokens", 0)
    return {
        f"{read}_tokens": counts["input_tokens"] + cached + kept,
        f"{written}_tokens": counts["output_tokens"],
        f"{read}_tokens_details": {"cached_tokens": cached, "cache_write_tokens": kept},
    }


def check_response_request(request):
    _check_common(request, RESPONSE_FIELDS, request["max_output_tokens"])
    require(request["max_output_tokens"] >= 16, "max_output_tokens: below the minimum of 16")
    require(_thinks(request) or "include" not in request, "Encrypted content is not supported")
    for tool in request.get("tools", []):
        if tool == {"type": "web_search"}:
            continue
        only(tool, {"type", "name", "description", "parameters", "strict"}, "tools.")
        require(NAME.fullmatch(tool["name"]) and "strict" in tool, "tools: bad function")
    asked, has_reasoned = set(), False
    for item in request["input"]:
        kind = item.get("type", "message")
        if kind == "reasoning":
            is_whole = item.get("encrypted_content") == signature(item["id"]) and "summary" in item
            require(is_whole, "Items are not persisted when `store` is set to false.", 404)
            has_reasoned = True
        elif kind == "function_call":
            only(item, {"type", "id", "call_id", "name", "arguments"})
            is_bare = "id" in item and _thinks(request) and not has_reasoned
            require(not is_bare, "A function_call was provided without its 'reasoning' item.")
            asked.add(item["call_id"])
        elif kind == "function_call_output":
            require(item["call_id"] in asked, "No tool call found for function call output")
            asked.remove(item["call_id"])
            has_reasoned = False
        elif isinstance(item["content"], list):
            start = "output_" if item["role"] == "assistant" else "input_"
            require(all(p["type"].startswith(start) for p in item["content"]), "Invalid content")
    require(not asked, "No tool output found for function call")


def _thinks(request):
    return not request["model"].startswith("gpt-4")


def turns_of(request):
    """A request to the Responses API as messages, so that one script serves every API."""
    for item in request["input"]:
        if item.get("type") == "function_call_output":
            yield {"role": "tool", "content": item["output"]}
        elif item.get("role") == "user":
            yield item


def as_response(request, reply, counts, number):
    output = []
    if _thinks(request):
        output.append({"type": "reasoning", "id": f"rs_{number}", "summary": []})
        if "reasoning.encrypted_content" in request.get("include", ()):
            output[0]["encrypted_content"] = signature(f"rs_{number}")
    for search in range(counts.get("server_tool_use", {}).get("web_search_requests", 0)):
        found = {"status": "completed", "action": {"type": "search", "query": "it"}}
        output.append({"type": "web_search_call", "id": f"ws_{number}_{search}", **found})
    for block in reply["content"]:
        if block["type"] == "tool_use":
            call = {"id": f"fc_{block['id']}", "call_id": block["id"], "name": block["name"]}
            output.append(
                {"type": "function_call", **call, "arguments": json.dumps(block["input"])}
            )
        elif block["type"] == "text":
            said = {
                "role": "assistant",
                "content": [{"type": "output_text", "text": block["text"]}],
            }
            phase = "commentary" if reply["stop_reason"] == "tool_use" else "final_answer"
            output.append({"type": "message", "id": f"msg_{number}", "phase": phase, **said})
    why = INCOMPLETE.get(reply["stop_reason"])
    return {
        "model": request["model"],
        "status": "incomplete" if why else "completed",
        "incomplete_details": why and {"reason": why},
        "error": None,
        "output": output,
        "usage": _usage(counts, "input", "output"),
    }
