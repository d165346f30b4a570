"""A variant: the agent under test."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from workbench.records.case import Text, Texts
from workbench.records.endpoint import (
    ROUTING,
    Endpoint,
    check_base_url,
    check_headers,
    check_url,
    check_variable_name,
)
from workbench.records.errors import InputError, explain
from workbench.records.grid import combinations
from workbench.records.secrets import endpoint_secrets, public_url

KINDS = ("model", "task", "url")
PROMPTED = {"model", "system", "prompt", "steps", "tools", "max_turns", "effort"}
SAMPLED = {"examples", "max_tokens", "thinking", "temperature", "stop_sequences", "output_schema"}
SETTINGS_OF = {
    "model": {*PROMPTED, *SAMPLED, *ROUTING},
    "agent_sdk": {*PROMPTED, *ROUTING, "agent_sdk", "builtin_tools", "max_cost_usd"},
    "task": {"task", "max_cost_usd"},
    "url": {"url", "headers", "max_cost_usd"},
}


class Variant(BaseModel):
    """The built-in agent (`model=`), your own function (`task=`) or your HTTP agent (`url=`).

    Settings that you leave out are not sent, so the model's own defaults apply.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    name: Text = Field(min_length=1)
    model: str | None = Field(None, min_length=1)
    system: str | None = None
    prompt: str | None = None
    steps: Texts = ()
    examples: tuple[tuple[str, str], ...] = ()
    tools: tuple[Any, ...] = ()
    max_tokens: PositiveInt | None = None
    max_turns: PositiveInt | None = None
    thinking: bool | PositiveInt | dict[str, Any] | None = None
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    temperature: NonNegativeFloat | None = None
    stop_sequences: Texts = ()
    output_schema: dict[str, Any] | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    agent_sdk: bool = False
    builtin_tools: Texts = ()
    task: Callable[..., Any] | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    setup: Callable[..., Any] | None = None
    teardown: Callable[..., Any] | None = None
    max_cost_usd: NonNegativeFloat | None = None
    version: Text | None = None

    def __init__(self, name: str, **settings: Any) -> None:
        try:
            super().__init__(name=name, **settings)
        except ValidationError as error:
            raise InputError(f"variant {name!r}: {explain(error, Variant.model_fields)}") from None

    @model_validator(mode="before")
    @classmethod
    def _prompts_are_text(cls, settings: dict[str, Any]) -> dict[str, Any]:
        for name in ("system", "prompt"):
            if f"{name}_file" in settings or isinstance(settings.get(name), PurePath):
                raise ValueError(f"give the file's text, as in {name}=Path(...).read_text().")
        return settings

    @field_validator("examples", mode="before")
    @classmethod
    def _examples_are_pairs(cls, examples: Any) -> Any:
        if not isinstance(examples, (list, tuple)):
            return examples
        turns = [e["content"] for e in examples if isinstance(e, Mapping) and "content" in e]
        if turns and len(turns) == len(examples) and len(turns) % 2 == 0:
            return list(zip(turns[::2], turns[1::2], strict=True))
        pairs = [tuple(map(e.get, _keys(e))) if isinstance(e, Mapping) else e for e in examples]
        if any(not isinstance(p, (list, tuple)) or None in p or len(p) != 2 for p in pairs):
            raise ValueError("each example needs a user turn and an assistant turn, as a pair.")
        return pairs

    _check_url = field_validator("url")(check_url)
    _check_base_url = field_validator("base_url")(check_base_url)
    _check_api_key_env = field_validator("api_key_env")(check_variable_name)
    _check_headers = field_validator("headers", mode="before")(check_headers)

    @model_validator(mode="after")
    def _is_one_kind_of_agent(self) -> Self:
        kinds = [kind for kind in KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError("give exactly one of model=, task= and url=.")
        unused = self.chosen().keys() - SETTINGS_OF[self.kind]
        if names := ", ".join(sorted(unused - {"name", "version", "setup", "teardown"})):
            raise ValueError(f"an agent with {self.kind}= would ignore {names}. Leave that out.")
        if self.prompt and self.steps:
            raise ValueError("give prompt= or steps=, not both: the first step is the prompt.")
        if self.teardown and not self.setup:
            raise ValueError("teardown= is given what setup= returns. Add a setup=.")
        self.endpoint.shown()  # so that a stored run of this agent can be judged where it ran
        return self

    @property
    def endpoint(self) -> Endpoint:
        """Where its model's calls go, as far as it says so itself."""
        return Endpoint(self.base_url, self.api_key_env, self.headers) if self.model else Endpoint()

    @property
    def kind(self) -> str:
        """Which agent runs it: "model" (the built-in one), "agent_sdk", "task" or "url"."""
        if self.model is None:
            return "url" if self.task is None else "task"
        return "agent_sdk" if self.agent_sdk else "model"

    @property
    def is_opaque(self) -> bool:
        """Whether nothing short of running it tells if the agent has changed."""
        return self.model is None and self.version is None

    def chosen(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        fields = type(self).model_fields
        return {name: value for name, value in self if value != fields[name].default}

    def secrets(self) -> list[str]:
        """What in the agent's URL and headers may be a key."""
        of_servers = [key for tool in self.tools for key in getattr(tool, "secrets", ())]
        of_agent = endpoint_secrets(self.url, self.headers) if self.url else self.endpoint.secrets()
        return [*of_agent, *of_servers]

    def shown(self) -> dict[str, Any]:
        """The chosen settings, with nothing that may be a key."""
        settings = self.chosen() | self.endpoint.shown()
        if self.url:
            settings["url"] = public_url(self.url)
            settings |= {"headers": sorted(self.headers)} if self.headers else {}
        return settings

    def replace(self, **changes: Any) -> Self:
        """A copy with some settings changed. A key or header does not follow to another host."""
        kept = self.chosen()
        if self.base_url and "base_url" in changes:
            hosts = {
                urlsplit(check_base_url(url) or "").netloc
                for url in (self.base_url, changes["base_url"])
            }
            kept = {k: v for k, v in kept.items() if len(hosts) == 1 or k not in ROUTING}
        return type(self)(**{**kept, **changes})

    def grid(self, **settings: Sequence[Any] | Mapping[str, Any]) -> list[Self]:
        """One named variant for each combination of the values given.

        Args:
            settings: For each setting to vary, a list of values, or a mapping from a short label
                to each value. The labels make up the names, as in "base/claude-haiku-4-5/terse".
        """
        return [self.replace(**changes) for changes in combinations(self.name, settings)]

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return list(self.shown().items())


def _keys(example: Mapping[str, Any]) -> tuple[str, str]:
    return ("user", "assistant") if "user" in example else ("input", "output")
