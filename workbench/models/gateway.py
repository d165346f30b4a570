"""The one door through which a run's agents and judges call models."""

from __future__ import annotations

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Self, cast

from workbench.models.batch_api import BatchApi
from workbench.models.batches import NOT_BILLED, Batcher
from workbench.models.budget import Budget
from workbench.models.caching import PromptCache
from workbench.models.calls import (
    Journal,
    Json,
    Meter,
    Reply,
    Request,
    endpoint_of,
    read_usage,
    split_model,
)
from workbench.models.endpoints import Endpoint
from workbench.models.lane import Call, Cashier, Lane
from workbench.models.pacing import Pacer
from workbench.models.prices import Prices
from workbench.models.tokens import count_input
from workbench.records.errors import CallError, FatalError, InputError, import_extra, refuse
from workbench.records.hashing import digest
from workbench.records.trial import Usage

if TYPE_CHECKING:
    from workbench.models.anthropic_api import AnthropicEndpoint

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
        self._cashier = Cashier(budget, prices, seats)
        self._endpoints: dict[tuple[str, str | None], Endpoint] = {}
        self._lanes: dict[tuple[str, str | None], Lane] = {}
        self._batchers: dict[Endpoint, Batcher] = {}
        self._cache = PromptCache()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for batcher in self._batchers.values():
            await batcher.close()
        for endpoint in self._endpoints.values():
            await endpoint.close()

    def check(self, request: Request) -> None:
        """Raise `InputError` for whatever is known to doom the request. Nothing is sent."""
        model = request["model"]
        problems = list(self._endpoint(request).problems(request))
        if self._batch and split_model(model)[0] != "anthropic":
            problems.append(f"batch=True needs Anthropic's models, not {model}. Leave it out.")
        if self.budget.is_user_set and not self.prices.knows(model):
            problems.append(
                f"budget_usd cannot be enforced, because {model} has no known price. Check its "
                f"id, or give prices={{{model!r}: Price(input=..., output=...)}} in dollars per "
                "million tokens."
            )
        refuse(problems)

    async def prepare(self, request: Request) -> None:
        """Do the slow set-up that must not count as a trial's latency."""
        self.prices.knows(request["model"])
        await self._endpoint(request).prepare(request)

    async def call(self, request: Request, meter: Meter) -> Reply:
        """Get one reply, and add what it cost to `meter`.

        Raises `CallError` where this call failed, `FatalError` where every call would, and
        `BudgetReached`.
        """
        asked = digest(request)
        if stored := meter.stored.get((meter.calls, asked)):
            return self._replay(request["model"], *stored, meter)
        key = f"{meter.key}/{meter.calls}/{asked}"
        entry = self._journal.get(key) if self._journal else None
        if entry and entry.get("endpoint") in (None, _destination(request)):
            meter.working_s += entry.get("working_s", 0.0)
        else:
            entry = await self._buy(request, meter, key)
        return self._account(request["model"], entry, meter, asked)

    def forget_fault(self) -> None:
        """Let other work go on after a `FatalError`, which need not apply to its models."""
        self._cashier.fatal_fault = None

    def _replay(self, model: str, reply: Reply, seconds: float, meter: Meter) -> Reply:
        """It counts at its original cost and latency, and nothing against the budget."""
        cost = self.prices.cost(model, reply.usage) if reply.cost_usd is None else reply.cost_usd
        meter.replayed += 1
        meter.working_s += seconds
        meter.add(reply := replace(reply, cost_usd=cost))
        return reply

    async def _buy(self, request: Request, meter: Meter, key: str) -> Json:
        if self._cashier.fatal_fault:
            raise FatalError(self._cashier.fatal_fault)
        before = meter.working_s
        if meter.timeout_s is not None and before >= meter.timeout_s:
            raise CallError(f"timed out after {meter.timeout_s:g} s")
        sent = {name: value for name, value in request.items() if name != "base_url"}
        call = Call(sent, meter, count_input(sent))
        try:
            await self._endpoint(request).prepare(request)
        except InputError as error:  # a replay is begun with no key, and has come to need one
            raise FatalError(str(error)) from None
        try:
            if split_model(request["model"])[0] == "anthropic":
                batcher = self._batcher(request)
                # It was paid for under an earlier run's cap, whether or not this run batches.
                result = await batcher.reattach(key)
                if result["type"] == NOT_BILLED["type"]:
                    await self._cache.mark(call, lead=not self._batch)
                    result = await self._submit(batcher, call, key) if self._batch else {}
                if result:
                    return batcher.entry(request["model"], result)
            message = await self._lane(request).call(call)
        finally:
            call.tried.set()
        entry = {"message": message, "working_s": meter.working_s - before}
        self._cache.note(call, went_on=message["stop_reason"] in UNFINISHED)
        if self._journal and message["stop_reason"] in UNFINISHED:
            self._journal.put(key, entry | {"endpoint": _destination(request)})
        return entry

    async def _submit(self, batcher: Batcher, call: Call, key: str) -> Json:
        worst_case = self._cashier.worst_case(call, batch=True)
        async with self.budget.reserve(worst_case, ahead=call.goes_ahead) as hold:
            result = await batcher.submit(key, call.request)
            if result["type"] == "succeeded":
                self._cashier.settle(hold, call, result["message"], batch=True)
            else:
                hold.settle(0.0)
        return result

    def _account(self, model: str, entry: Json, meter: Meter, asked: str) -> Reply:
        message, batch = entry["message"], entry.get("batch", False)
        usage = read_usage(message["usage"]) if message.get("usage") else Usage()
        cost = self.prices.cost(model, usage, batch=batch) if message.get("usage") else None
        meter.was_batched |= batch
        if cost:
            live = self.prices.cost(model, usage) or 0.0
            plain = self.prices.cost(model, Usage(usage.prompt_tokens, usage.output_tokens)) or 0.0
            meter.saved_by_batch_usd += live - cost
            meter.saved_by_cache_usd += plain - live
        content, details = message["content"], message.get("stop_details")
        answered_by = message.get("model") or model
        reply = Reply(content, message["stop_reason"], answered_by, usage, cost, details, asked)
        meter.add(reply)
        return reply

    def _lane(self, request: Request) -> Lane:
        place = (request["model"], request.get("base_url"))
        if place not in self._lanes:
            endpoint = self._endpoint(request)
            chosen = None if split_model(place[0])[0] == "local" else self._concurrency
            pacer = Pacer(chosen or endpoint.most_in_flight, chosen=bool(chosen))
            self._lanes[place] = Lane(endpoint, pacer, self._cashier)
        return self._lanes[place]

    def _batcher(self, request: Request) -> Batcher:
        endpoint = self._endpoint(request)
        if endpoint not in self._batchers:
            api = BatchApi(cast("AnthropicEndpoint", endpoint))
            self._batchers[endpoint] = Batcher(api, self._journal)
        return self._batchers[endpoint]

    def _endpoint(self, request: Request) -> Endpoint:
        model, base_url = request["model"], request.get("base_url")
        provider = split_model(model)[0]
        place = (model if provider == "local" else provider, base_url)
        if place not in self._endpoints:
            self._endpoints[place] = _connect(model, base_url)
        return self._endpoints[place]


def _destination(request: Request) -> str:
    return endpoint_of(request["model"], request.get("base_url"))


def _connect(model: str, base_url: str | None) -> Endpoint:
    """Each provider's library takes up to a second to import, so load only the one in use."""
    provider = split_model(model)[0]
    if provider == "local":
        from workbench.models.local import LocalEndpoint

        return LocalEndpoint(model)
    if provider == "openai":
        import_extra("openai", "openai")
        from workbench.models.openai_api import OpenAIEndpoint

        return OpenAIEndpoint(base_url)
    from workbench.models.anthropic_api import AnthropicEndpoint

    return AnthropicEndpoint(base_url)
