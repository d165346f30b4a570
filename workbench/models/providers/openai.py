"""OpenAI or any server that speaks its chat completions, and the translation to that format."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from typing import Any, cast
from urllib.parse import urlsplit

from workbench.models.calls import Json, Request, blocks_of, encode
from workbench.models.providers.base import (
    CONNECT_TIMEOUT_S,
    NO_KEY,
    READ_TIMEOUT_S,
    Answer,
    Provider,
)
from workbench.records.errors import CallError, InputError, import_extra

OPENAI_HOSTS = ("api.openai.com", ".openai.azure.com")
# A self-hosted server queues what it cannot run, and that wait would count as the trial's time.
MOST_IN_FLIGHT_ELSEWHERE = 16
THINKERS = re.compile(
    r"\b(?:o\d|gpt-(?:[5-9]|oss)|r1|qwq|qwen3|gemini|deepseek|grok|claude|magistral)|think|reason",
    re.I,
)
STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}


class OpenAI(Provider):
    prefix = price_list = "openai"
    default_url, url_variable = "https://api.openai.com/v1", "OPENAI_BASE_URL"
    key_remedy = "Set OPENAI_API_KEY to a valid key that may use this model."

    @classmethod
    def needs_room_to_think(cls, model: str) -> bool:
        return bool(THINKERS.search(model))

    def __init__(self, model: str, base_url: str | None, api_key_env: str | None) -> None:
        import_extra("openai", "openai")
        import httpx2
        import openai

        url = self.url(base_url)
        key = self.named_key(base_url, api_key_env) or os.environ.get("OPENAI_API_KEY", "").strip()
        withheld = self.headers_to_withhold(base_url)
        withheld += (
            [] if self.is_own_address(base_url) else ["OpenAI-Organization", "OpenAI-Project"]
        )
        self.set_address(url, key)
        is_openai = (urlsplit(url).hostname or "").endswith(OPENAI_HOSTS)
        if is_openai and not key:
            raise InputError(
                "No OpenAI key was found. Set OPENAI_API_KEY or, for another compatible server, "
                "give base_url= or set OPENAI_BASE_URL."
            )
        if not is_openai:
            self.most_in_flight = MOST_IN_FLIGHT_ELSEWHERE
        # OpenAI's reasoning models reject the older name; other servers may ignore the newer one.
        self._limit_field = "max_completion_tokens" if is_openai else "max_tokens"
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=key or NO_KEY,
            default_headers=cast(Any, dict.fromkeys(withheld, openai.omit)),
            max_retries=0,
            timeout=httpx2.Timeout(READ_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
            http_client=openai.DefaultAioHttpClient(),
        )

    async def send(self, request: Request) -> Answer:
        import httpx2
        import openai

        model, field = request["model"], self._limit_field
        body = encode(to_chat(request, self.name_of(model), field))
        try:
            response = await self._client.post(
                "/chat/completions",
                cast_to=httpx2.Response,
                content=body,
                options={"security": {"bearer_auth": True}},
            )
        except openai.APIStatusError as error:
            response = error.response
            failure = self.rejected(model, response.status_code, response.text, response.headers)
        except openai.APIConnectionError as error:
            failure = self.unanswered(error)
        else:
            return self.read(response.content), response.headers
        if field == "max_tokens" and "max_completion_tokens" in str(failure):
            self._limit_field = "max_completion_tokens"  # a proxy in front of OpenAI
            return await self.send(request)
        raise failure

    def to_message(self, body: Any) -> Json:
        return from_chat(body)

    async def close(self) -> None:
        await self._client.close()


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
        schema = config["format"]["schema"]
        described = {"name": "answer", "schema": schema, "strict": _is_strict(schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": described}
    return {name: value for name, value in body.items() if value is not None}


def from_chat(completion: Json) -> Json:
    """A chat completion as an Anthropic message."""
    choice = completion["choices"][0]
    turn = choice["message"]
    content: list[Json] = []
    if thought := turn.get("reasoning_content") or turn.get("reasoning"):
        content.append({"type": "thinking", "thinking": thought, "signature": ""})
    if words := _text(turn.get("content") or turn.get("refusal") or ""):
        content.append({"type": "text", "text": words})
    calls = [_tool_use(call) for call in turn.get("tool_calls") or ()]
    # Some servers finish with "stop" although they call a tool.
    stop_reason = STOP_REASONS.get(choice.get("finish_reason"), "tool_use" if calls else "end_turn")
    return {
        "content": content + calls,
        "stop_reason": "refusal" if turn.get("refusal") else stop_reason,
        "model": completion.get("model"),
        "usage": _usage(completion["usage"]) if completion.get("usage") else None,
    }


def _turns(message: Json) -> Iterator[Json]:
    parts, calls = [], []
    for block in blocks_of(message["content"]):
        if block["type"] == "tool_result":
            result = _text(block.get("content", ""))
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": result}
        elif block["type"] == "tool_use":
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            calls.append({"id": block["id"], "type": "function", "function": function})
        elif block["type"] not in ("thinking", "redacted_thinking"):
            parts.append(_part(block))
    content = _text(parts) if all(part["type"] == "text" for part in parts) else parts
    if calls:
        yield {"role": "assistant", "content": content or None, "tool_calls": calls}
    elif parts:
        yield {"role": message["role"], "content": content}


def _part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    if block["type"] == "document" and block["source"]["type"] == "base64":
        data = f"data:{block['source']['media_type']};base64,{block['source']['data']}"
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": data}}
    if block["type"] != "image":
        raise CallError(f"a chat completion cannot carry a {block['type']} block")
    source = block["source"]
    url = source.get("url") or f"data:{source['media_type']};base64,{source['data']}"
    return {"type": "image_url", "image_url": {"url": url}}


def _text(content: str | list[Json]) -> str:
    return "\n".join(block["text"] for block in blocks_of(content) if block["type"] == "text")


def _function(tool: Json) -> Json:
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
    arguments = call["function"].get("arguments") or {}
    if isinstance(arguments, str):
        try:
            parsed = json.loads(arguments)
        except ValueError:
            parsed = None
        # A malformed call is the model's mistake: the tool rejects it, and the model is told.
        arguments = parsed if isinstance(parsed, dict) else {"malformed_arguments": arguments}
    name, id_ = call["function"]["name"], call.get("id") or f"call_{uuid.uuid4().hex[:24]}"
    return {"type": "tool_use", "id": id_, "name": name, "input": arguments}


def _usage(usage: Json) -> Json:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return {
        "input_tokens": usage["prompt_tokens"] - cached,
        "output_tokens": usage["completion_tokens"],
        "cache_read_input_tokens": cached,
    }
