"""What every kind of agent has in common."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from workbench.models.budget import Budget
from workbench.models.calls import Meter, Request
from workbench.models.gateway import Gateway
from workbench.records.case import Case
from workbench.records.hashing import digest, jsonable
from workbench.records.run import VariantInfo
from workbench.records.trial import Status, Timing, ToolCall
from workbench.records.variant import Variant
from workbench.user_code import Runner


@dataclass(frozen=True, slots=True)
class Services:
    """What the agents of one run share."""

    gateway: Gateway
    budget: Budget
    runner: Runner
    own_agents: asyncio.Semaphore
    """Holds back the user's own functions and URLs, first come first served."""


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

    def end(self, status: Status, why: str) -> None:
        self.status, self.error = status, why


class Agent(ABC):
    def __init__(self, variant: Variant, **described: Any) -> None:
        """`described` holds plain data in place of the settings that are functions."""
        self.variant = variant
        settings = jsonable(variant.shown() | described)
        del settings["name"]
        # The card shows a URL without its query and headers, yet they may choose the agent.
        identity = {**settings, "max_cost_usd": None, "endpoint": variant.endpoint_identity()}
        self.info = VariantInfo(variant.name, digest(identity), settings)

    def first_request(self, case: Case) -> Request | None:
        """The first model call for a case, if the workbench makes it. May raise `InputError`."""
        return None

    @abstractmethod
    async def attempt(self, case: Case, attempt: Attempt, services: Services) -> None:
        """Fill in the attempt. A `CallError` becomes that trial's error."""

    async def close(self) -> None:  # noqa: B027
        """Release what the run's attempts shared."""
