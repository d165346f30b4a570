"""What every kind of agent has in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from workbench.models.budget import Budget
from workbench.models.calls import Meter, Reply, Request
from workbench.models.gateway import Gateway
from workbench.models.providers import Endpoints, destination, through
from workbench.models.recording.recorder import Recorder
from workbench.models.recording.seen_calls import SeenCalls
from workbench.records.case import Case
from workbench.records.endpoint import Endpoint
from workbench.records.errors import CallError
from workbench.records.hashing import digest, jsonable
from workbench.records.run import VariantInfo
from workbench.records.secrets import endpoint_identity
from workbench.records.trial import Status, Timing, ToolCall, Trial
from workbench.records.variant import Variant
from workbench.user_code import Runner, name_of, require_parameters, run_here, source_digest


@dataclass(frozen=True, slots=True)
class Services:
    """What the agents of one run share."""

    gateway: Gateway
    recorder: Recorder
    budget: Budget
    run_tool: Runner
    run_task: Runner
    own_agents: asyncio.Semaphore
    """Holds back the user's own functions and URLs, first come first served."""
    setups: asyncio.Semaphore
    """Bounds how many trials hold a set-up, such as a database, at once."""
    dearest_usd: dict[str, float] = field(default_factory=dict)
    """By variant, the most that a trial of the user's own agent has cost."""
    pilot: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held by the first such trial, while no cost at all is known."""


@dataclass(slots=True)
class Attempt:
    """A trial in the making. An agent fills it in as it goes, so an error loses nothing."""

    meter: Meter
    output: str = ""
    status: Status = "ok"
    error: str | None = None
    tool_calls: list[ToolCall] = field(default_factory=list)
    transcript: list[dict[str, Any]] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)
    state: Any = None
    """What the variant's `setup` returned for this trial."""
    seen: SeenCalls | None = None
    """While the user's own agent runs, its model calls."""
    saw_calls: bool = False
    """Whether those show every tool call that it made."""
    user: Callable[[], Awaitable[str | None]] | None = None
    """Gives a simulated user's reply to `output`, or None at the end."""

    async def later_turns(self, scripted: Iterable[str]) -> AsyncIterator[str]:
        """The turns that follow the first answer, for as long as all is well."""
        for turn in scripted:
            if self.status == "ok":
                yield turn
        while self.user and self.status == "ok" and (said := await self.user()):
            yield said

    def end(self, status: Status, why: str) -> None:
        self.status, self.error = status, why

    def cut_off(self, setting: str, limit: int, *, is_chosen: bool) -> None:
        """Only a limit that the user chose makes it the agent's failure."""
        if is_chosen:
            self.end("truncated", f"cut off at {setting}={limit}")
        else:
            self.end("error", f"cut off at the default {setting} of {limit:,}. Set {setting}")


DEFAULT_MAX_TURNS = 12
StoredReplies = Mapping[tuple[int, str], tuple[Reply, float]]
"""As `Meter.stored`."""


class Agent(ABC):
    endpoint: str | None = None
    """A digest of where its model's calls go."""

    def __init__(self, variant: Variant, **described: Any) -> None:
        """`described` holds plain data in place of the settings that are functions."""
        self.variant = variant
        for hook, parameter in (("setup", "case"), ("teardown", "state")):
            if function := getattr(variant, hook):
                require_parameters(function, hook, parameter)
                described[hook] = describe_function(function)
        settings = jsonable(variant.shown() | described)
        del settings["name"]
        # The card shows a URL without its query and headers, yet they may choose the agent.
        address = endpoint_identity(variant.url or variant.base_url or "", variant.headers)
        identity = {**settings, "max_cost_usd": None, "endpoint": address}
        identity.pop("api_key_env", None)
        self.info = VariantInfo(variant.name, digest(identity), settings)
        self.call_through({})

    def call_through(self, endpoints: Endpoints) -> None:
        """Take up a run's `endpoints`. Its judges and advisers find them among the settings."""
        self.routing: Request = {}
        """The part of a request that says where it goes."""
        if (model := self.variant.model) and not self.variant.is_own:
            self.routing = through(endpoints, model, self.variant.endpoint).chosen()
            self.endpoint = destination({"model": model, **self.routing})
        if shown := {prefix: Endpoint.of(own).shown() for prefix, own in endpoints.items()}:
            self.info = replace(self.info, settings={**self.info.settings, "endpoints": shown})

    def check(self, case: Case) -> None:  # noqa: B027
        """Raise `InputError` if this agent cannot be given this case."""

    def first_request(self, case: Case) -> Request | None:
        """The first model call for a case, if the workbench makes it."""
        return None

    def tool_function(self, name: str) -> object:
        """What runs the tool of this name, if the workbench runs it."""
        return None

    def needs_rerun(self, trial: Trial) -> bool:
        """Whether any of the user's code had a hand in a trial, and no version vouches for it."""
        variant = self.variant
        return variant.version is None and bool(variant.is_own or variant.setup or trial.tool_calls)

    def replies_in(self, case: Case, trial: Trial, *, is_same: bool) -> StoredReplies:
        """The model's replies in an earlier trial. `is_same`: of this very agent and case."""
        return {}

    def refuse_idle_swaps(self, trials: Sequence[Trial]) -> None:  # noqa: B027
        """Raise `FatalError` if these trials of its own show a swap that changed nothing."""

    async def would_repeat(
        self, case: Case, trial: Trial, attempt: Attempt, services: Services
    ) -> bool:
        """For an agent whose calls cannot be replayed: whether its tools still answer as then."""
        return False

    async def run(self, case: Case, attempt: Attempt, services: Services) -> None:
        async with self.state_for(case, attempt, services):
            return await self.attempt(case, attempt, services)

    @asynccontextmanager
    async def state_for(
        self, case: Case, attempt: Attempt, services: Services
    ) -> AsyncIterator[None]:
        """Between the variant's `setup` and `teardown`, if it has them."""
        if self.variant.setup is None:
            yield
            return
        async with services.setups:
            attempt.state = await _hook("setup", self.variant.setup, case, attempt)
            try:
                yield
            finally:
                attempt.metadata["state"] = _snapshot(attempt.state)
                if self.variant.teardown:
                    left = await _hook("teardown", self.variant.teardown, attempt.state, attempt)
                    attempt.metadata |= {} if left is None else {"state": _snapshot(left)}

    @abstractmethod
    async def attempt(self, case: Case, attempt: Attempt, services: Services) -> None:
        """Fill in the attempt. A `CallError` becomes that trial's error."""

    async def close(self) -> None:  # noqa: B027
        """Release what the run's attempts shared."""


class AgentMaker(ABC):
    """Stands as a variant's `task`, for a kind of agent that a feature brings."""

    @abstractmethod
    def agent(self, variant: Variant) -> Agent: ...


def describe_function(function: Callable[..., Any]) -> str:
    return f"{name_of(function)} ({source_digest(function)})"


async def _hook(role: str, hook: Callable[..., Any], argument: Any, attempt: Attempt) -> Any:
    returned = await run_here(partial(hook, argument), attempt.meter.timeout_s)
    if returned.error:
        raise CallError(f"in {role}: {returned.problem}")
    return returned.value


def _snapshot(state: Any) -> Any:
    """Stored with the trial, so that a check can read it when the run is regraded too."""
    is_plain_object = hasattr(state, "__dict__") and not hasattr(state, "model_dump")
    return jsonable(vars(state) if is_plain_object and not isinstance(state, dict) else state)
