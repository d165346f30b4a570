"""The one door through which a run's agents and judges call models."""

from __future__ import annotations

import asyncio
from contextlib import nullcontext
from typing import Self

from workbench.models.budget import Budget
from workbench.models.calls import Journal, Json, Meter, Reply, Request, read_usage, split_model
from workbench.models.endpoints import Endpoint
from workbench.models.lane import Call, Lane, Till
from workbench.models.pacing import Pacer
from workbench.models.prices import Prices, prompt_tokens
from workbench.models.rules import claude_problems
from workbench.models.tokens import count_input
from workbench.records.errors import CallError, FatalError, refuse
from workbench.records.hashing import digest
from workbench.records.trial import Usage

UNFINISHED = ("tool_use", "pause_turn")


class Gateway:
    """Paces, retries, prices and records every call of one run, on one event loop."""

    def __init__(
        self,
        budget: Budget,
        *,
        prices: Prices,
        journal: Journal | None = None,
        batch: bool = False,
        concurrency: int | None = None,
    ) -> None:
        self.budget = budget
        self.prices = prices
        self._journal = journal
        self._batch = batch
        self._concurrency = concurrency
        seats = asyncio.Semaphore(concurrency) if concurrency else nullcontext()
        self._till = Till(budget, prices, seats)
        self._endpoints: dict[tuple[str, str | None], Endpoint] = {}
        self._lanes: dict[tuple[str, str | None], Lane] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for endpoint in self._endpoints.values():
            await endpoint.close()

    def check(self, request: Request) -> None:
        """Raise `InputError` for whatever is known to doom the request. Nothing is sent."""
        model = request["model"]
        problems = list(claude_problems(request))
        if self.budget.is_user_set and not self.prices.knows(model):
            problems.append(
                f"budget_usd cannot be enforced, because {model} has no known price. Check its "
                f"id, or give prices={{{model!r}: Price(input=..., output=...)}} in dollars per "
                "million tokens."
            )
        refuse(problems)
        self._endpoint(request)

    async def prepare(self, request: Request) -> None:
        """Do the slow set-up that must not count as a trial's latency."""
        self.prices.knows(request["model"])
        self._endpoint(request)

    async def call(self, request: Request, meter: Meter) -> Reply:
        """Get one reply, and add what it cost to `meter`.

        Raises `CallError` where this call failed, `FatalError` where every call would, and
        `BudgetReached`.
        """
        key = f"{meter.key}/{meter.calls}/{digest(request)}"
        entry = self._journal.get(key) if self._journal else None
        if entry:
            meter.working_s += entry.get("working_s", 0.0)
        else:
            entry = await self._buy(request, meter, key)
        return self._account(request["model"], entry, meter)

    async def _buy(self, request: Request, meter: Meter, key: str) -> Json:
        if self._till.doom:
            raise FatalError(self._till.doom)
        before = meter.working_s
        if meter.timeout_s is not None and before >= meter.timeout_s:
            raise CallError(f"timed out after {meter.timeout_s:g} s")
        sent = {name: value for name, value in request.items() if name != "base_url"}
        message = await self._lane(request).call(Call(sent, meter, count_input(sent)))
        entry = {"message": message, "working_s": meter.working_s - before}
        if self._journal and message["stop_reason"] in UNFINISHED:
            self._journal.put(key, entry)
        return entry

    def _account(self, model: str, entry: Json, meter: Meter) -> Reply:
        message, batch = entry["message"], entry.get("batch", False)
        usage = read_usage(message["usage"]) if message.get("usage") else Usage()
        cost = self.prices.cost(model, usage, batch=batch) if message.get("usage") else None
        meter.calls += 1
        meter.usage += usage
        meter.model = message.get("model") or model
        meter.cost_usd = None if cost is None or meter.cost_usd is None else meter.cost_usd + cost
        if cost:
            live = self.prices.cost(model, usage) or 0.0
            plain = self.prices.cost(model, Usage(prompt_tokens(usage), usage.output_tokens)) or 0.0
            meter.known_cost_usd += cost
            meter.saved_by_batch_usd += live - cost
            meter.saved_by_cache_usd += plain - live
        content, details = message["content"], message.get("stop_details")
        return Reply(content, message["stop_reason"], meter.model, usage, cost, details)

    def _lane(self, request: Request) -> Lane:
        place = (request["model"], request.get("base_url"))
        if place not in self._lanes:
            endpoint = self._endpoint(request)
            ceiling = self._concurrency or endpoint.most_in_flight
            pacer = Pacer(ceiling, chosen=bool(self._concurrency))
            self._lanes[place] = Lane(endpoint, pacer, self._till)
        return self._lanes[place]

    def _endpoint(self, request: Request) -> Endpoint:
        place = (split_model(request["model"])[0], request.get("base_url"))
        if place not in self._endpoints:
            from workbench.models.anthropic_api import AnthropicEndpoint

            self._endpoints[place] = AnthropicEndpoint(place[1])
        return self._endpoints[place]
