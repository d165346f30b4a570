"""Claude through Anthropic's SDK, and what each Claude model is known to reject."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Literal, cast

from workbench.models.calls import SNAPSHOT_DATE, Request, encode
from workbench.models.providers.base import (
    CONNECT_TIMEOUT_S,
    EFFORTS,
    READ_TIMEOUT_S,
    Answer,
    Provider,
)
from workbench.records.errors import FatalError, InputError
from workbench.records.secrets import Redactor

if TYPE_CHECKING:
    import anthropic
    import httpx2

EFFORTS_4_6 = ("low", "medium", "high", "max")
SMALLEST_THINKING_BUDGET = 1024
BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems"),
)
RETIRED = re.compile(r"claude-(?:instant|[123]\b|sonnet-4(?:-[05])?$|opus-4(?:-[01])?$)")


@dataclass(frozen=True)
class Traits:
    """What one Claude model accepts. A model that is not listed is left to the API to judge."""

    cache_minimum: int = 512
    thinking: tuple[str, ...] = ("adaptive",)
    efforts: tuple[str, ...] = EFFORTS
    takes_prefill: bool = False
    thinks_at_top_efforts: bool = False


OPTIONAL = ("adaptive", "disabled")
TRAITS = {
    "opus-5-6": Traits(),
    "opus-5-5": Traits(),
    "sonnet-5-6": Traits(),
    "fable-5-2": Traits(),
    "fable-5-1": Traits(),
    "fable-5": Traits(),
    "sonnet-5-5": Traits(thinking=("adaptive", "between_tools"), thinks_at_top_efforts=True),
    "haiku-5-5": Traits(thinking=OPTIONAL, thinks_at_top_efforts=True),
    "opus-5": Traits(thinking=OPTIONAL, thinks_at_top_efforts=True),
    "sonnet-5": Traits(1024, OPTIONAL),
    "opus-4-8": Traits(1024, OPTIONAL),
    "opus-4-7": Traits(2048, OPTIONAL),
    "opus-4-6": Traits(4096, (*OPTIONAL, "enabled"), EFFORTS_4_6),
    "sonnet-4-6": Traits(1024, (*OPTIONAL, "enabled"), EFFORTS_4_6),
    "opus-4-5": Traits(4096, ("enabled", "disabled"), EFFORTS[:3], takes_prefill=True),
    "haiku-4-5": Traits(4096, ("enabled", "disabled"), (), takes_prefill=True),
}
UNLISTED = Traits(cache_minimum=1024)
THINKING_SETTINGS = {
    "adaptive": "thinking=True",
    "disabled": "thinking=False",
    "enabled": "a number of tokens, such as thinking=2048",
    "between_tools": 'thinking={"type": "between_tools"}',
}


class Anthropic(Provider):
    """Bodies stay plain JSON: the SDK's typed models would double the CPU."""

    prefix = price_list = "anthropic"
    default_url, url_variable = "https://api.anthropic.com", "ANTHROPIC_BASE_URL"
    models = tuple(f"claude-{name}" for name in TRAITS)
    has_batches = True
    takes_temperature = False
    key_remedy = "Set ANTHROPIC_API_KEY to a valid key that may use this model."

    @classmethod
    def problems(cls, request: Request) -> Iterator[str]:
        model = request["model"]
        if "temperature" in request:
            yield f"{model} takes no temperature: Anthropic's API rejects it. Leave it out."
        traits = _traits_of(model)
        if traits is None:
            return
        if "format" in request.get("output_config", ()):
            for problem in _schema_problems(request["output_config"]["format"]["schema"]):
                yield f"{model} rejects the output schema: {problem}"
        effort = request.get("output_config", {}).get("effort")
        if effort and effort not in traits.efforts:
            choices = ", ".join(traits.efforts)
            remedy = f"Choose from: {choices}." if choices else "Leave it out."
            yield f"{model} rejects effort={effort!r}. {remedy}"
        messages = request["messages"]
        if messages and messages[-1]["role"] == "assistant" and not traits.takes_prefill:
            yield f"{model} rejects a prefilled reply. End the messages with a user turn."
        if "thinking" in request:
            yield from _thinking_problems(request, traits, effort)

    @classmethod
    def efforts(cls, model: str) -> tuple[str, ...]:
        return (_traits_of(model) or UNLISTED).efforts

    @classmethod
    def may_think(cls, model: str) -> bool:
        return "adaptive" in (_traits_of(model) or UNLISTED).thinking

    @classmethod
    def cache_minimum(cls, model: str) -> int:
        return (_traits_of(model) or UNLISTED).cache_minimum

    @classmethod
    def is_retired(cls, model: str) -> bool:
        return bool(RETIRED.match(SNAPSHOT_DATE.sub("", cls.name_of(model))))

    @classmethod
    def retires_on(cls, model: str) -> date | None:
        """The announced day, from Anthropic's SDK, so that upgrading it brings newer notices."""
        from anthropic.resources.messages import DEPRECATED_MODELS

        day = DEPRECATED_MODELS.get(cls.name_of(model))
        if day is None:
            return None
        return datetime.strptime(re.sub(r"(?<=\d)(?:st|nd|rd|th)", "", day), "%B %d, %Y").date()

    def __init__(self, model: str, base_url: str | None, api_key_env: str | None) -> None:
        key = self.named_key(base_url, api_key_env)
        self._client = client = _connect(base_url, key, self.headers_to_withhold(base_url))
        self.set_address(str(client.base_url), client.api_key, client.auth_token)

    def body_of(self, request: Request) -> Request:
        return request | {"model": self.name_of(request["model"])}

    async def send(self, request: Request) -> Answer:
        body = encode(self.body_of(request))
        response = await self.fetch("post", "/v1/messages", body, request["model"])
        return self.read(response.content), response.headers

    async def fetch(
        self, method: Literal["get", "post"], path: str, body: bytes | None = None, model: str = ""
    ) -> httpx2.Response:
        """One request, with the SDK's errors turned into ours."""
        import anthropic
        import httpx2

        client = self._client
        try:
            if method == "get":
                return await client.get(path, cast_to=httpx2.Response)
            return await client.post(path, cast_to=httpx2.Response, content=body)
        except anthropic.APIStatusError as error:
            response = error.response
            failure = self.rejected(model, response.status_code, response.text, response.headers)
        except anthropic.APIConnectionError as error:
            failure = self.unanswered(error)
        except anthropic.AnthropicError as error:
            failure = FatalError(self.redact(f"Anthropic's credentials cannot be used: {error}"))
        raise failure

    async def close(self) -> None:
        await self._client.close()


def _connect(
    base_url: str | None, key: str | None, withheld: list[str]
) -> anthropic.AsyncAnthropic:
    import anthropic
    import httpx2

    try:
        client = anthropic.AsyncAnthropic(
            base_url=base_url,
            api_key=key,
            default_headers=cast(Any, dict.fromkeys(withheld, anthropic.omit)),
            max_retries=0,
            timeout=httpx2.Timeout(READ_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
            open_telemetry=False,
            http_client=anthropic.DefaultAioHttpClient(),
        )
    except (anthropic.AnthropicError, httpx2.InvalidURL) as error:
        problem = Redactor()(f"Anthropic's client cannot be set up ({error}).")
    else:
        client.api_key = (client.api_key or "").strip() or None  # as pasted, or read from a file
        headers = {name.lower() for name in client.default_headers}
        if client.credentials or headers & {"authorization", "x-api-key"}:
            return client
        problem = "No Anthropic credentials were found."
    raise InputError(
        f"{problem} Set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN or ANTHROPIC_PROFILE), or try "
        'a model that needs no key: "local:smollm2-360m".'
    )


def _traits_of(model: str) -> Traits | None:
    name = SNAPSHOT_DATE.sub("", Anthropic.name_of(model)).removeprefix("claude-")
    return TRAITS.get(name.replace("mythos", "fable"))


def _thinking_problems(request: Request, traits: Traits, effort: str | None) -> Iterator[str]:
    model, mode = request["model"], request["thinking"].get("type")
    if mode not in traits.thinking:
        choices = " or ".join(THINKING_SETTINGS[known] for known in traits.thinking)
        yield f"{model} rejects thinking of type {mode!r}. Leave thinking out, or give {choices}."
    elif mode == "enabled":
        tokens = request["thinking"].get("budget_tokens", 0)
        if not SMALLEST_THINKING_BUDGET <= tokens < request["max_tokens"]:
            yield (
                f"{model} rejects a thinking budget of {tokens} tokens. Give at least "
                f"{SMALLEST_THINKING_BUDGET}, and less than max_tokens ({request['max_tokens']})."
            )
    elif mode != "adaptive" and traits.thinks_at_top_efforts and effort in ("xhigh", "max"):
        yield f"{model} must think at effort={effort!r}. Lower the effort, or leave thinking out."


def _schema_problems(schema: object) -> Iterator[str]:
    if not isinstance(schema, dict):
        return
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        yield 'every object in it needs "additionalProperties": false. Add that.'
    for keyword in filter(schema.__contains__, BOUNDS):
        yield f"{keyword!r} is not supported. Take it out, and test the bound with a check."
    children = [schema.get("items"), *schema.get("anyOf", ()), *schema.get("allOf", ())]
    for named in ("properties", "$defs", "definitions"):
        children += schema.get(named, {}).values()
    for child in children:
        yield from _schema_problems(child)
