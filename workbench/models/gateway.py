"""The one door through which a run's agents and judges call models."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from typing import Self, cast

from workbench.models.batches import NOT_BILLED, Batcher
from workbench.models.budget import Budget
from workbench.models.caching import PromptCache
from workbench.models.calls import (
    UNFIT,
    Journal,
    Json,
    Meter,
    Reply,
    Request,
    count_input,
    digest_of,
    read_usage,
)
from workbench.models.downtime import Downtime
from workbench.models.live_calls import Call, LiveCaller, RunLimits
from workbench.models.pacing import Pacer
from workbench.models.prices import Prices
from workbench.models.providers import (
    destination,
    prefix_problem,
    provider_of,
    request_problems,
    resolve,
)
from workbench.models.providers.anthropic import Anthropic
from workbench.models.providers.base import Provider
from workbench.models.server_tools import search_fees
from workbench.records.endpoint import ROUTING
from workbench.records.errors import CallError, FatalError, InputError, refuse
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
        patience_s: float | None = None,
    ) -> None:
        self.budget = budget
        self.prices = prices
        self.journal = journal
        self._batch = batch
        self._concurrency = concurrency
        slots = asyncio.Semaphore(concurrency) if concurrency else nullcontext()
        self.limits = RunLimits(budget, prices, slots, patience_s)
        self._providers: dict[tuple[object, ...], Provider] = {}
        self._connections: dict[tuple[object, ...], Provider] = {}
        """The same, by model, to spare each call the look-up."""
        self._live_callers: dict[tuple[object, ...], LiveCaller] = {}
        self._pacers: dict[tuple[object, ...], Pacer] = {}
        self._destinations: dict[tuple[object, ...], str] = {}
        self.own_agents: set[Downtime | LiveCaller] = set()
        """Those of the user's own agents, so that `waiting` can speak for them too."""
        self._batchers: dict[Provider, Batcher] = {}
        self._cache = PromptCache()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for batcher in self._batchers.values():
            await batcher.close()
        for provider in self._providers.values():
            await provider.close()

    @property
    def waiting(self) -> str:
        """Which service holds the run up, and why. Empty if none. Any thread may ask."""
        services: list[LiveCaller | Downtime] = [*self._live_callers.values(), *self.own_agents]
        return next(filter(None, (service.waiting for service in services)), "")

    def check(self, request: Request) -> None:
        """Raise `InputError` for whatever is known to doom the request. Nothing is sent."""
        refuse(request_problems(request, batch=self._batch))
        self._connect(request)

    async def prepare(self, request: Request) -> None:
        """Do the slow set-up that must not count as a trial's latency."""
        self.prices.knows(request["model"])
        await self._connect(request).prepare(request)

    async def call(self, request: Request, meter: Meter) -> Reply:
        """Get one reply, and add what it cost to `meter`.

        Raises `CallError` where this call failed, `FatalError` where every call would, and
        `BudgetReached`.
        """
        asked = digest_of(request)
        if stored := meter.stored.get((meter.calls, asked)):
            return self._replay(request["model"], *stored, meter)
        key = f"{meter.key}/{meter.calls}/{asked}"
        entry = self.journal.get(key) if self.journal else None
        if entry and entry.get("endpoint") in (None, self._destination(request)):
            meter.working_s += entry.get("working_s", 0.0)
        else:
            entry = await self._buy(request, meter, key)
        if entry["message"]["stop_reason"] == UNFIT:  # billed, of no use, and rarely so twice
            self.account(request["model"], entry, meter, asked)
            meter.calls -= 1
            entry = await self._buy(request, meter, key)
        return self.account(request["model"], entry, meter, asked)

    def forget_fault(self) -> None:
        """Let other work go on after a `FatalError`, which need not apply to its models."""
        self.limits.fatal_fault = None

    def _replay(self, model: str, reply: Reply, seconds: float, meter: Meter) -> Reply:
        """It counts at its original cost and latency, and nothing against the budget."""
        cost = self.prices.cost(model, reply.usage) if reply.cost_usd is None else reply.cost_usd
        meter.replayed += 1
        meter.working_s += seconds
        meter.add(reply := replace(reply, cost_usd=cost))
        return reply

    async def _buy(self, request: Request, meter: Meter, key: str) -> Json:
        if self.limits.fatal_fault:
            raise FatalError(self.limits.fatal_fault)
        before = meter.working_s
        if meter.timeout_s is not None and before >= meter.timeout_s:
            raise CallError(f"timed out after {meter.timeout_s:g} s")
        sent = {name: value for name, value in request.items() if name not in ROUTING}
        call = Call(sent, meter, count_input(sent))
        try:
            provider = self._connect(request)
            await provider.prepare(request)
        except InputError as error:  # a replay is begun with no key, and has come to need one
            raise FatalError(str(error)) from None
        model = request["model"]
        batcher = self._batcher(provider) if provider.has_batches else None
        try:
            # It was paid for under an earlier run's cap, whether or not this run batches.
            if batcher and (result := await batcher.reattach(key))["type"] != NOT_BILLED["type"]:
                return batcher.entry(model, result)
            if not self.prices.knows(model):
                self.budget.unpriced_models.add(model)
            if minimum := provider.cache_minimum(model):
                await self._cache.mark(call, minimum, lead=not self._batch)
            if batcher and self._batch:
                return batcher.entry(model, await self._submit(batcher, call, key))
            message = await self._live_caller(request).call(call)
        finally:
            call.tried.set()
        entry = {"message": message, "working_s": meter.working_s - before}
        went_on = message["stop_reason"] in UNFINISHED or meter.goes_on
        self._cache.note(call, went_on)
        if self.journal and went_on:
            self.journal.put(key, entry | {"endpoint": self._destination(request)})
        return entry

    async def _submit(self, batcher: Batcher, call: Call, key: str) -> Json:
        async with self.limits.reserve(call, ahead=call.goes_ahead, batch=True) as hold:
            result = await batcher.submit(key, call.request)
            if result["type"] == "succeeded":
                self.limits.settle(hold, call, result["message"], batch=True)
            else:
                hold.settle(0.0)
        return result

    def account(self, model: str, entry: Json, meter: Meter, asked: str) -> Reply:
        """Add a reply to the meter."""
        message, batch = entry["message"], entry.get("batch", False)
        usage = read_usage(message["usage"]) if message.get("usage") else Usage()
        cost = self.prices.cost(model, usage, batch=batch) if message.get("usage") else None
        meter.was_batched |= batch
        if cost and (batch or usage.prompt_tokens > usage.input_tokens):
            live = self.prices.cost(model, usage) or 0.0
            plain = self.prices.cost(model, Usage(usage.prompt_tokens, usage.output_tokens)) or 0.0
            meter.saved_by_batch_usd += live - cost
            meter.saved_by_cache_usd += plain - live
        cost = None if cost is None else cost + search_fees(message)
        content, details = message["content"], message.get("stop_details")
        answered_by = message.get("model") or model
        reply = Reply(content, message["stop_reason"], answered_by, usage, cost, details, asked)
        meter.add(reply)
        return reply

    def pacer(self, server: Provider, model: str, account: object = (None, None)) -> Pacer:
        """A server limits a model's calls together, be they a judge's or the user's own code's."""
        place = getattr(server, "address", server), model, account
        if place not in self._pacers:
            chosen = None if server.is_local else self._concurrency
            self._pacers[place] = Pacer(chosen or server.most_in_flight, chosen=bool(chosen))
        return self._pacers[place]

    def _live_caller(self, request: Request) -> LiveCaller:
        place = _place(request)
        if place not in self._live_callers:
            provider = self._connect(request)
            pacer = self.pacer(provider, request["model"], place[2:])
            self._live_callers[place] = LiveCaller(request["model"], provider, pacer, self.limits)
        return self._live_callers[place]

    def _batcher(self, provider: Provider) -> Batcher:
        if provider not in self._batchers:
            self._batchers[provider] = Batcher(cast(Anthropic, provider), self.journal)
        return self._batchers[provider]

    def _connect(self, request: Request) -> Provider:
        """One connection for all of a server's models."""
        if known := self._connections.get(_place(request)):
            return known
        model = request["model"]
        if problem := prefix_problem(model):  # even a call that nobody checked must go nowhere
            raise InputError(problem)
        provider = provider_of(model)
        place = (model if provider.is_local else provider, *_place(request)[1:])
        if place not in self._providers:
            self._providers[place] = provider(model, resolve(request))
        return self._connections.setdefault(_place(request), self._providers[place])

    def _destination(self, request: Request) -> str:
        if (place := _place(request)) not in self._destinations:
            self._destinations[place] = destination(request)
        return self._destinations[place]


def _place(request: Request) -> tuple[object, ...]:
    base_url, api_key_env, headers = map(request.get, ROUTING)
    return request["model"], base_url, api_key_env, headers and tuple(headers.items())
