"""A variant: the agent under test."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveInt,
    PrivateAttr,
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

OWN_KINDS = ("task", "command", "url")
PROMPTED = {"model", "system", "prompt", "steps", "tools", "max_turns", "effort"}
SAMPLED = {"examples", "max_tokens", "thinking", "temperature", "stop_sequences", "output_schema"}
PICKING = {"model": "model_swaps", "system": "system_edits"}
"""Where each of these is kept when it is given as a mapping."""
SWAPS = {*PICKING, *PICKING.values(), "effort", "tool_descriptions", "hidden_tools", "muted_tools"}
SETTINGS_OF = {
    "model": {*PROMPTED, *SAMPLED, *ROUTING, "request_fields"},
    "agent_sdk": {*PROMPTED, *ROUTING, "agent_sdk", "builtin_tools", "max_cost_usd"},
    "task": {"task", "max_cost_usd", "capture", *SWAPS},
    "command": {"command", "cwd", "max_cost_usd", "capture", *SWAPS},
    "url": {"url", "headers", "max_cost_usd", "request_fields", "reply_fields"},
}
Filled = Annotated[str, Field(min_length=1)]


class Variant(BaseModel):
    """One version of the agent under test.

    For your own agent, give `task`, `command` or `url`. Beside `task` or `command`, the settings
    `model`, `system`, `effort` and `tool_descriptions` are swapped into the calls that your agent
    makes. With none of the three, `model` runs in the built-in agent, a plain tool loop. A setting
    that you leave out is not sent, so the model's own default applies.

    Args:
        name: What results call this variant.
        task: Your agent as a function, sync or async. It gets the case and returns the answer.
        command: Your agent as a program, such as `["node", "agent.js"]`. It reads the input on
            standard input and prints the answer.
        url: Your agent as a service. It is sent `{"input": ...}` by POST.
        model: The model's id. For your own agent, it replaces the model of every call; a mapping
            from old id to new replaces only those.
        system: The system prompt, which for the built-in agent is a template. For your own agent,
            it replaces the prompt of every call; a mapping from old passage to new replaces only
            those.
        effort: How hard the model works: "low", "medium", "high", "xhigh" or "max".
        tool_descriptions: For a task or command, new descriptions by tool name.
        hidden_tools: For a task or command, the names of tools that the model is not to be offered.
        muted_tools: For a task or command, the names of tools whose results the model gets as
            blanks.
        model_swaps: Where a mapping given as `model` is kept.
        system_edits: Where a mapping given as `system` is kept.
        capture: Whether to record the model calls of a task or command. With False they are left
            alone, so nothing can be swapped or replayed.
        cwd: The folder in which a command runs. By default, the current one.
        max_cost_usd: The most that one trial can cost, for an agent whose calls cannot be seen. The
            budget sets this much aside for each trial.
        request_fields: For a `url`, the body to send, with templates such as "{input}". For the
            built-in agent, further fields of the provider's API.
        reply_fields: For a `url`, where the reply holds each part, as in `{"output":
            "choices.0.text"}`.
        headers: HTTP headers for the `url`, or for the built-in agent's model calls.
        setup: `fn(case)`, run before each trial. What it returns is the trial's state, which a task
            gets as its second argument and a tool through `State`.
        teardown: `fn(state)`, run after each trial, even one that failed. What it returns, if
            anything, is stored as `trial.state`.
        version: Your promise that the agent is unchanged for as long as this is. Under a reused run
            name, stored trials are then used without running your code.
        prompt: For the built-in agent, a template for the user's message, such as "Ticket:
            {input}". By default the input is sent as it is.
        steps: In place of `prompt`, several templates, each sent after the answer to the one
            before.
        examples: Pairs of a user's message and a good reply, sent before the case.
        tools: What the built-in agent may call: functions, `Tool`s, JSON schemas and `MCP` servers.
        max_tokens: The longest reply. By default 4,096 tokens, or 16,000 for a model that thinks.
        max_turns: The most model replies, tool calls included, to one message of the user; by
            default 12.
        thinking: True for adaptive thinking, False for none, a number of tokens, or the API's own
            object.
        temperature: The sampling temperature, for "openai:" and "local:" models only.
        stop_sequences: Texts at which the model stops writing.
        output_schema: A JSON schema that the model's answer is made to fit.
        base_url: The gateway or server for the built-in agent's calls. By default, the provider's.
        api_key_env: The name of the environment variable that holds the key for those calls.
        agent_sdk: Whether to run `model` in the Claude Agent SDK, in place of the built-in agent.
        builtin_tools: Which of that SDK's own tools it may use, such as "Read". They run for real
            on your machine.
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
    command: tuple[str, ...] = ()
    cwd: str | None = None
    capture: bool = True
    model_swaps: dict[Filled, Filled] = {}
    system_edits: dict[Filled, str] = {}
    tool_descriptions: dict[str, str] = {}
    hidden_tools: Texts = ()
    muted_tools: Texts = ()
    request_fields: dict[str, Any] = {}
    reply_fields: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    setup: Callable[..., Any] | None = None
    teardown: Callable[..., Any] | None = None
    max_cost_usd: NonNegativeFloat | None = None
    version: Text | None = None
    _own_texts: Mapping[str, str] = PrivateAttr({})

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
        return {
            PICKING[name] if name in PICKING and isinstance(value, Mapping) else name: value
            for name, value in settings.items()
        }

    @field_validator("command", mode="before")
    @classmethod
    def _command_is_words(cls, command: Any) -> Any:
        """Text is split as a shell would split it, though no shell runs it."""
        words = shlex.split(command) if isinstance(command, str) else command
        return list(map(_as_word, words)) if isinstance(words, (list, tuple)) else words

    @field_validator("cwd", mode="before")
    @classmethod
    def _folder_is_text(cls, folder: Any) -> Any:
        return _as_word(folder)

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
        kinds = [kind for kind in OWN_KINDS if getattr(self, kind) not in (None, ())]
        if len(kinds) > 1 or not (kinds or self.model):
            raise ValueError("give exactly one of task=, command= and url=, or a model= alone.")
        unused = self.chosen().keys() - SETTINGS_OF[self.kind]
        if names := ", ".join(sorted(unused - {"name", "version", "setup", "teardown"})):
            raise ValueError(f"an agent with {self.kind}= would ignore {names}. Leave that out.")
        if not self.capture and self.swaps:
            raise ValueError(f"with capture=False, {', '.join(self.swaps)} cannot be swapped.")
        if self.prompt and self.steps:
            raise ValueError("give prompt= or steps=, not both: the first step is the prompt.")
        if self.teardown and not self.setup:
            raise ValueError("teardown= is given what setup= returns. Add a setup=.")
        self.endpoint.shown()  # so that a stored run of this agent can be judged where it ran
        return self

    @property
    def endpoint(self) -> Endpoint:
        """Where its model's calls go, as far as it says so itself."""
        return (
            Endpoint() if self.is_own else Endpoint(self.base_url, self.api_key_env, self.headers)
        )

    @property
    def kind(self) -> str:
        """Which agent runs it: "model" (built in), "agent_sdk", "task", "command" or "url"."""
        own = (kind for kind in OWN_KINDS if getattr(self, kind) not in (None, ()))
        return next(own, "agent_sdk" if self.agent_sdk else "model")

    @property
    def is_own(self) -> bool:
        """Whether it is the user's own function, program or URL."""
        return self.task is not None or bool(self.command or self.url)

    @property
    def swaps(self) -> list[str]:
        """The settings that it swaps into the calls of the user's own agent."""
        return sorted(SWAPS.intersection(self.chosen())) if self.is_own else []

    @property
    def own_texts(self) -> Mapping[str, str]:
        """What the agent itself was seen to send, by editable name. It is no setting."""
        return self._own_texts

    def knowing(self, own_texts: Mapping[str, str]) -> Self:
        """The same variant, with these as its `own_texts`."""
        copy = self.model_copy()
        copy._own_texts = own_texts
        return copy

    @property
    def is_opaque(self) -> bool:
        """Whether nothing short of running it tells if the agent has changed."""
        return self.is_own and self.version is None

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
        """A copy of the variant with some settings changed.

        If `base_url` changes to another host, the key and headers are not carried over.

        Args:
            changes: The new value of each setting that changes. To compare the copy with the
                original, give it a new `name`.
        """
        kept = self.chosen()
        for name in changes.keys() & PICKING:
            kept = {k: v for k, v in kept.items() if k not in (name, PICKING[name])}
        if self.base_url and "base_url" in changes:
            hosts = {
                urlsplit(check_base_url(url) or "").netloc
                for url in (self.base_url, changes["base_url"])
            }
            kept = {k: v for k, v in kept.items() if len(hosts) == 1 or k not in ROUTING}
        changed = type(self)(**{**kept, **changes})
        return changed.knowing(self.own_texts) if self.kind not in changes else changed

    def grid(self, **settings: Sequence[Any] | Mapping[str, Any]) -> list[Self]:
        """One named variant for each combination of the values given, to pass to `compare`.

        Args:
            settings: For each setting to vary, a list of values, or a mapping from a short label to
                each value. The labels make up the names, as in "base/claude-haiku-4-5/terse".
        """
        return [self.replace(**changes) for changes in combinations(self.name, settings)]

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return list(self.shown().items())


def _as_word(value: object) -> object:
    return str(value) if isinstance(value, (PurePath, int, float)) else value


def _keys(example: Mapping[str, Any]) -> tuple[str, str]:
    return ("user", "assistant") if "user" in example else ("input", "output")
