"""Live calls to one model at one endpoint: reserve, wait for a turn, send, retry."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from workbench.models.budget import Budget, Hold
from workbench.models.calls import InputTokens, Json, Meter, Request, read_usage
from workbench.models.pacing import HttpFault, Pacer, retry
from workbench.models.prices import Prices
from workbench.models.providers.base import Answer, NotSent, Provider
from workbench.records.errors import CallError, FatalError
from workbench.records.trial import Usage

# Bounds what a server can have written before it dropped the connection.
FASTEST_TOKENS_PER_S = 1000
# One case may make a server hang up; several, with no answer ever, are the endpoint's fault.
MOST_UNANSWERED = 3


@dataclass(slots=True)
class Call:
    request: Request
    meter: Meter
    tokens: InputTokens
    attempts: int = 0
    tried: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once an attempt has ended, in whatever way."""

    @property
    def goes_ahead(self) -> bool:
        """Work that is under way is finished before new work starts."""
        return bool(self.attempts or self.meter.calls or self.meter.is_grade)


@dataclass
class RunLimits:
    """What holds back the calls of one run, whatever their model."""

    budget: Budget
    prices: Prices
    concurrency: AbstractAsyncContextManager[object]
    """Holds all models together to the concurrency that the user chose."""
    fatal_fault: str | None = None
    """Why no more calls may be sent."""

    def worst_case(self, call: Call, *, batch: bool = False) -> float:
        model, output = call.request["model"], call.request["max_tokens"]
        return self.prices.ceiling(model, call.tokens.at_most, output, batch=batch)

    def settle(self, hold: Hold, call: Call, message: Json, *, batch: bool = False) -> Usage:
        """Charge a reply to the budget. One that states no usage keeps its whole worst case."""
        if not message.get("usage"):
            return Usage()
        usage = read_usage(message["usage"])
        hold.settle(self.prices.charge(call.request["model"], usage, batch=batch))
        return usage


class LiveCaller:
    def __init__(self, provider: Provider, pacer: Pacer, limits: RunLimits) -> None:
        self._provider = provider
        self._pacer = pacer
        self._limits = limits
        self._failed_calls = 0

    async def call(self, call: Call) -> Json:
        try:
            return await retry(lambda: self._attempt(call))
        except HttpFault as fault:
            self._failed_calls += 1
            is_hopeless = isinstance(fault, NotSent) or self._failed_calls >= MOST_UNANSWERED
            if is_hopeless and not self._provider.has_answered:
                raise FatalError(
                    f"There was {fault}. Check the network and the base URL."
                ) from None
            tries = f" (tried {call.attempts} times)" if call.attempts > 1 else ""
            raise CallError(f"{fault}{tries}") from None

    async def _attempt(self, call: Call) -> Json:
        limits, worst_case = self._limits, self._limits.worst_case(call)
        async with limits.budget.reserve(worst_case, ahead=call.goes_ahead) as hold:
            hold.settle(0.0)  # nothing is owed until the request leaves
            async with limits.concurrency:
                send = await self._pacer.enter(call.tokens.likely, ahead=call.goes_ahead)
                started = time.monotonic()
                try:
                    if limits.fatal_fault:
                        raise FatalError(limits.fatal_fault)
                    hold.settle(0.0, unsure_usd=worst_case)
                    message, headers = await self._send(call)
                except HttpFault as fault:
                    hold.settle(0.0, unsure_usd=self._may_have_cost(call, fault, started))
                    if fault.status == 429:
                        self._pacer.refused(send, fault)
                        self._stop_if_shut_out(call, fault)
                    raise
                except FatalError as error:
                    hold.settle(0.0)
                    limits.fatal_fault = str(error)
                    raise
                else:
                    usage = limits.settle(hold, call, message)
                    self._pacer.served(send, headers, usage, call.tokens.likely)
                    return message
                finally:
                    call.attempts += 1
                    call.tried.set()
                    self._pacer.leave()

    async def _send(self, call: Call) -> Answer:
        meter, started = call.meter, time.monotonic()
        left = None if meter.timeout_s is None else meter.timeout_s - meter.working_s
        try:
            async with asyncio.timeout(left):
                answer = await self._provider.send(call.request)
        except TimeoutError:
            meter.working_s += time.monotonic() - started
            raise CallError(f"timed out after {meter.timeout_s:g} s") from None
        meter.working_s += time.monotonic() - started
        return answer

    def _may_have_cost(self, call: Call, fault: HttpFault, started: float) -> float:
        if fault.status or isinstance(fault, NotSent):
            return 0.0
        written = int((time.monotonic() - started) * FASTEST_TOKENS_PER_S)
        output = min(call.request["max_tokens"], written)
        return self._limits.prices.ceiling(call.request["model"], call.tokens.at_most, output)

    def _stop_if_shut_out(self, call: Call, fault: HttpFault) -> None:
        if self._pacer.is_shut_out:
            self._limits.fatal_fault = (
                f"The rate limit of {call.request['model']} refuses every call ({fault}). Check "
                "the account's limits and what else is using them, then run again."
            )
            raise FatalError(self._limits.fatal_fault) from None
