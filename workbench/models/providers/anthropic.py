"""Claude through Anthropic's SDK, and what each Claude model is known to reject."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from workbench.models.calls import SNAPSHOT_DATE, Json, Request
from workbench.models.providers.base import EFFORTS, FURTHER, NO_KEY, Answer
from workbench.models.providers.complaints import Complaint
from workbench.models.providers.sdk import LONGEST_UNSTREAMED, SdkProvider
from workbench.models.providers.streams import whole_message
from workbench.records.endpoint import Endpoint
from workbench.records.errors import InputError
from workbench.records.secrets import Redactor

if TYPE_CHECKING:
    import httpx2

WORKSPACE_HEADER, WORKSPACE_VARIABLE = "anthropic-workspace-id", "ANTHROPIC_WORKSPACE_ID"
TOKEN_VARIABLE = "ANTHROPIC_AUTH_TOKEN"
NO_TELEMETRY = {"open_telemetry": False}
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


class Anthropic(SdkProvider):
    prefix = price_list = sdk_name = "anthropic"
    default_url, url_variable = "https://api.anthropic.com", "ANTHROPIC_BASE_URL"
    models = tuple(f"claude-{name}" for name in TRAITS)
    has_batches = True
    takes_temperature = False
    key_variable = "ANTHROPIC_API_KEY"
    model_remedy = "Check the model's id, and the base URL, which does not end in /v1."

    @classmethod
    @cache
    def traits(cls, model: str) -> Traits | None:
        name = SNAPSHOT_DATE.sub("", cls.maker_name(cls.name_of(model))).removeprefix("claude-")
        return TRAITS.get(name.replace("mythos", "fable"))

    @classmethod
    def variables(cls, endpoint: Endpoint) -> set[str]:
        names = super().variables(endpoint)
        if Anthropic.key_variable in names and os.environ.get(TOKEN_VARIABLE):
            names = names - {Anthropic.key_variable} | {TOKEN_VARIABLE}
        is_own = not cls.is_cloud and cls.is_own_address(endpoint.base_url)
        return names | ({WORKSPACE_VARIABLE} if is_own and workspace_header() else set())

    @classmethod
    def problems(cls, request: Request) -> Iterator[str]:
        model = request["model"]
        if "temperature" in request:
            yield f"{model} takes no temperature: Anthropic's API rejects it. Leave it out."
        traits = cls.traits(model)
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
        return (cls.traits(model) or UNLISTED).efforts

    @classmethod
    def may_think(cls, model: str) -> bool:
        return "adaptive" in (cls.traits(model) or UNLISTED).thinking

    @classmethod
    def thinks_unasked(cls, model: str, effort: str | None) -> bool:
        """Claude 4 thinks only when it is told to."""
        return cls.may_think(model) and not re.search(r"(?:opus|sonnet)-4", model)

    @classmethod
    def cache_minimum(cls, model: str) -> int:
        return (cls.traits(model) or UNLISTED).cache_minimum

    @classmethod
    def is_retired(cls, model: str) -> bool:
        return bool(RETIRED.match(SNAPSHOT_DATE.sub("", cls.maker_name(cls.name_of(model)))))

    @classmethod
    def retires_on(cls, model: str) -> date | None:
        """The announced day, from Anthropic's SDK, so that upgrading it brings newer notices."""
        from anthropic.resources.messages import DEPRECATED_MODELS

        day = DEPRECATED_MODELS.get(cls.name_of(model))
        if day is None:
            return None
        return datetime.strptime(re.sub(r"(?<=\d)(?:st|nd|rd|th)", "", day), "%B %d, %Y").date()

    def __init__(self, model: str, endpoint: Endpoint) -> None:
        import anthropic
        import httpx2

        self._sdk = anthropic
        self._credential_errors = self._credential_errors or (anthropic.AnthropicError,)
        # A workspace belongs to the usual key, and another key would be refused with it.
        is_usual_key = endpoint.api_key_env in (None, self.key_variable)
        settings = self.client_settings(endpoint, workspace_header() if is_usual_key else {})
        unusable: tuple[type[Exception], ...] = (*self._credential_errors, httpx2.InvalidURL)
        try:
            self._client = client = self.connect(model, endpoint, settings | NO_TELEMETRY)
        except InputError:
            raise
        except unusable as error:
            problem = f"The client for {model} cannot be set up ({error}). {self.key_remedy}"
            raise InputError(Redactor(endpoint.secrets())(problem)) from None
        keys = [getattr(client, name, None) for name in ("api_key", "auth_token", "access_token")]
        self.set_address(str(client.base_url), endpoint, *keys)
        # A whole URL spares the SDK a join on each call, but a cloud's client rewrites the path.
        self._path = "/v1/messages" if self.is_cloud else f"{client.base_url.join('v1/messages')}"

    def connect(self, model: str, endpoint: Endpoint, settings: Json) -> Any:
        """The SDK's client, or `InputError`."""
        key = self.key_for(endpoint) or (None if self.prefix == self.sdk_name else NO_KEY)
        if self.prefix != self.sdk_name:  # the SDK would fall back on Anthropic's address
            settings["base_url"] = settings["base_url"] or self.own_url()
        client = self._sdk.AsyncAnthropic(api_key=key, **settings)
        client.api_key = (client.api_key or "").strip() or None
        headers = {name.lower() for name in client.default_headers}
        if client.credentials or headers & {"authorization", "x-api-key"}:
            return client
        raise InputError(
            "No Anthropic credentials were found. Set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN "
            'or ANTHROPIC_PROFILE), or try a model that needs no key: "local:smollm2-360m".'
        )

    def body_of(self, request: Request) -> Request:
        turns = filter(None, map(_without_blanks, request["messages"]))
        body: Json = request | {"model": self.name_of(request["model"]), "messages": list(turns)}
        further: Json = body.pop(FURTHER, {})
        return body | further

    async def send(self, request: Request) -> Answer:
        body, model = self.body_of(request), request["model"]
        if request["max_tokens"] > LONGEST_UNSTREAMED:
            body["stream"] = True
        reply, headers = await self.post(self._path, body, model, whole_message)
        return self.read(reply, model), headers

    async def fetch(
        self, method: Literal["get", "post"], path: str, body: bytes | None = None
    ) -> httpx2.Response:
        """One request to another of the API's paths."""
        import httpx2

        content = {"content": body} if method == "post" else {}
        sent = getattr(self._client, method)(path, cast_to=httpx2.Response, **content)
        response: httpx2.Response = await self.guarded(sent, "")
        return response

    def doom(self, model: str, status: int, complaint: Complaint, said: str) -> str | None:
        if status == 400 and WORKSPACE_HEADER in complaint.message:
            return (
                f"The key needs a workspace ({said}). Set {WORKSPACE_VARIABLE} to its id or, with "
                f"base_url or api_key_env, give headers={{{WORKSPACE_HEADER!r}: ...}}."
            )
        return super().doom(model, status, complaint, said)


def workspace_header() -> dict[str, str]:
    workspace = os.environ.get(WORKSPACE_VARIABLE, "").strip()
    return {WORKSPACE_HEADER: workspace} if workspace else {}


def _without_blanks(turn: Json) -> Json | None:
    """Claude may answer with a blank text or with nothing, yet rejects both in a request."""
    content = turn["content"]
    if turn["role"] != "assistant":
        return turn
    if isinstance(content, str):
        return turn if content.strip() else None
    kept = [block for block in content if block["type"] != "text" or block["text"].strip()]
    return turn | {"content": kept} if kept else None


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
