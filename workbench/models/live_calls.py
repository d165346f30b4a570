"""Live calls to one model at one endpoint: reserve, wait for a turn, send, retry."""

import asyncio
import re
import time
from collections import defaultdict
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import partial

from workbench.models.budget import Budget, Hold
from workbench.models.calls import InputTokens, Json, Meter, Request, count_input, read_usage
from workbench.models.downtime import Downtime, Tries
from workbench.models.pacing import MOST_PAUSED_S, HttpFault, Pacer, SentRequest, read_limits
from workbench.models.prices import Prices
from workbench.models.providers.base import Answer, Provider
from workbench.models.providers.complaints import Filtered, NotSent, Ominous, OneInput
from workbench.models.server_tools import (
    SEARCH_USD,
    fewer_uses,
    met_the_limit,
    most_uses,
    search_fees,
)
from workbench.records.errors import BudgetReached, CallError, FatalError
from workbench.records.hashing import digest
from workbench.records.trial import Usage

# Bounds what a server can have written before it dropped the connection.
FASTEST_TOKENS_PER_S = 1000
# One case may make a server hang up; several, with no answer ever, are the endpoint's fault.
MOST_UNANSWERED = 3
# So many inputs that get one and the same 400 raise the question whether any input would.
REJECTED_ALIKE = 3
AN_ID = re.compile(r"[\w-]*\d[\w-]{7,}")
ABOUT_SCHEMAS = re.compile(
    r"response_format|json_schema|output_config(?!\.effort)|text\.format|structured.output", re.I
)
HARMLESS = [{"role": "user", "content": "Reply with the word OK."}]
CHECK_TOKENS, CHECK_TIMEOUT_S = 16, 60.0
NOTICEABLE_PAUSE_S = 2.0


class SchemaRefused(FatalError):
    """The model takes no output schema. That dooms an agent that has one; a judge does without."""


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
    patience_s: float | None = None
    """How long to wait for a model that is down, if not the usual time."""
    fatal_fault: str | None = None
    """Why no more calls may be sent."""

    def worst_case(self, call: Call, most_output: int, *, batch: bool = False) -> float:
        model, read = call.request["model"], call.tokens.at_most
        if uses := most_uses(call.request):
            read += uses * self.prices.context_window(model)
        return uses * SEARCH_USD + self.prices.ceiling(model, read, most_output, batch=batch)

    def reserve(
        self, call: Call, *, ahead: bool, batch: bool = False
    ) -> AbstractAsyncContextManager[Hold]:
        """Set the call's worst case aside."""
        worst_case = self.worst_case(call, call.request["max_tokens"], batch=batch)
        setting = "the search tool's max_uses" if most_uses(call.request) else "max_tokens"
        return self.budget.reserve(worst_case, ahead=ahead, setting=setting)

    def settle(self, hold: Hold, call: Call, message: Json, *, batch: bool = False) -> Usage:
        """Charge a reply to the budget. One that states no usage keeps its whole worst case."""
        if not message.get("usage"):
            return Usage()
        usage = read_usage(message["usage"])
        tokens_usd = self.prices.charge(call.request["model"], usage, batch=batch)
        hold.settle(tokens_usd + search_fees(message))
        return usage


class LiveCaller:
    def __init__(self, model: str, provider: Provider, pacer: Pacer, limits: RunLimits) -> None:
        self._model, self._provider, self._pacer, self._limits = model, provider, pacer, limits
        self._downtime = Downtime(model, self._may_be_down, limits.patience_s)
        self._failed_calls = 0
        self._served: Request | None = None
        """The latest request that got a reply."""
        self._rejected: defaultdict[str, set[str]] = defaultdict(set)
        """By a 400's message, the inputs that got it."""
        self._takes_schemas = False
        self._schema_refusal = ""

    @property
    def waiting(self) -> str:
        """What holds its calls up, if anything but the usual pace."""
        is_limited = self._pacer.pause_left_s > NOTICEABLE_PAUSE_S
        limited = f"waiting for {self._model}, which is over its rate limit (HTTP 429)"
        return self._downtime.waiting or (limited if is_limited else "")

    async def call(self, call: Call) -> Json:
        """If the budget has no room for unlimited searches, the call is sent with a limit."""
        lower, shortage = fewer_uses(call.request), None
        limits: Json = {}
        while True:
            try:
                message = await self._call(call)
                break
            except BudgetReached as reached:
                shortage = shortage or reached
                if not (limits := next(lower, {})):
                    raise
                call.request = call.request | limits
        if shortage and met_the_limit(message, limits):
            raise shortage
        return message

    async def _call(self, call: Call) -> Json:
        try:
            return await self._downtime.see_through(partial(self._attempt, call), self._check)
        except HttpFault as fault:
            failure = await self._meaning_of(fault, call)
        except FatalError as error:
            failure = error
        if isinstance(failure, FatalError) and not isinstance(failure, SchemaRefused):
            self._limits.fatal_fault = str(failure)
        raise failure

    def _may_be_down(self, fault: HttpFault) -> bool:
        """One that has never answered is more likely wrong. The pacer sees to rate limits."""
        return self._provider.has_answered and fault.status != 429

    async def _meaning_of(self, fault: HttpFault, call: Call) -> CallError | FatalError:
        """Whether a call that failed for good ends its trial or the run."""
        self._failed_calls += 1
        is_hopeless = isinstance(fault, NotSent) or self._failed_calls >= MOST_UNANSWERED
        if is_hopeless and not self._provider.has_answered:
            return FatalError(f"There was {fault}. Check the network and the base URL.")
        is_rejected = fault.status in (400, 422) and not isinstance(fault, OneInput)
        is_untried = _has_schema(call) and not self._takes_schemas
        if is_rejected and is_untried and ABOUT_SCHEMAS.search(str(fault)):
            self._schema_refusal = (
                f"{self._model} rejects the output schema ({fault}). Change it, or leave it out "
                "and ask for the format in the prompt."
            )
            return SchemaRefused(self._schema_refusal)
        if isinstance(fault, Ominous):
            if not self._served or await self._any_input_gets(fault, call):
                return FatalError(fault.doom)
        elif (
            is_rejected and self._is_common(fault, call) and await self._any_input_gets(fault, call)
        ):
            return FatalError(
                f"{self._model} rejects every call, whatever its input ({fault}). Mend what it "
                "names, in the settings or the account, or use another model."
            )
        return CallError(f"{fault} (tried {call.attempts} times)" if call.attempts > 1 else fault)

    def _is_common(self, fault: HttpFault, call: Call) -> bool:
        """True once for each message: when enough different inputs have got it."""
        inputs = self._rejected[AN_ID.sub("", str(fault))]
        before = len(inputs)
        inputs.add(digest([call.request.get("system"), call.request["messages"]]))
        return before < len(inputs) == REJECTED_ALIKE

    async def _any_input_gets(self, fault: HttpFault, call: Call) -> bool:
        """Whether the same settings fail in the same way on a harmless input."""
        request = {k: v for k, v in call.request.items() if k != "system"} | {"messages": HARMLESS}
        try:
            await self._downtime.see_through(partial(self._attempt, _aside(request)))
        except CallError as again:
            return isinstance(again, HttpFault) and again.status == fault.status
        return False

    async def _check(self, tries: Tries) -> Json:
        """The start of a reply to what was served before, which costs next to nothing."""
        served = self._served or {"model": self._model, "messages": HARMLESS}
        request = {k: v for k, v in served.items() if k not in ("thinking", "output_config")}
        return await self._attempt(_aside(request | {"max_tokens": CHECK_TOKENS}), tries)

    async def _attempt(self, call: Call, tries: Tries) -> Json:
        limits, ahead = self._limits, call.goes_ahead or tries.is_probe
        async with limits.reserve(call, ahead=ahead) as hold:
            hold.settle(0.0)  # nothing is owed until the request leaves
            async with limits.concurrency:
                send = await self._pacer.enter(call.tokens.likely, ahead=ahead)
                try:
                    if limits.fatal_fault:
                        raise FatalError(limits.fatal_fault)
                    if self._schema_refusal and _has_schema(call):
                        raise SchemaRefused(self._schema_refusal)
                    self._downtime.depart(tries)
                    hold.settle(0.0, unsure_usd=hold.held_usd)
                    return await self._exchange(call, tries, send, hold)
                finally:
                    self._pacer.leave()

    async def _exchange(self, call: Call, tries: Tries, send: SentRequest, hold: Hold) -> Json:
        started = time.monotonic()
        try:
            message, headers = await self._send(call)
        except Filtered:
            hold.settle(0.0)
            usage, details = {"input_tokens": 0, "output_tokens": 0}, {"category": "content filter"}
            return {
                "content": [],
                "stop_reason": "refusal",
                "stop_details": details,
                "usage": usage,
            }
        except HttpFault as fault:
            hold.settle(0.0, unsure_usd=self._may_have_cost(call, fault, started))
            if tries.is_probe:
                self._pacer.start_over()
            elif fault.status == 429:
                self._slow_down(send, fault, tries)
            raise
        except FatalError:
            hold.settle(0.0)
            raise
        finally:
            call.attempts += 1
            call.tried.set()
        used = self._limits.settle(hold, call, message)
        self._pacer.served(send, headers, used, call.tokens.likely)
        self._served = call.request
        self._takes_schemas = self._takes_schemas or _has_schema(call)
        return message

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
        if not fault.may_be_billed or isinstance(fault, NotSent):
            return 0.0
        written = int((time.monotonic() - started) * FASTEST_TOKENS_PER_S)
        return self._limits.worst_case(call, min(call.request["max_tokens"], written))

    def _slow_down(self, send: SentRequest, fault: HttpFault, tries: Tries) -> None:
        """The clouds answer an overload with 429 too. That is waited out; a stated limit is not."""
        self._pacer.refused(send, fault)
        if not self._pacer.is_shut_out:
            return
        is_stated = any(read_limits(fault.headers)) or fault.retry_after_s > MOST_PAUSED_S
        if is_stated or not self._served:
            raise FatalError(
                f"The rate limit of {self._model} refuses every call ({fault}). Check the "
                "account's limits and what else is using them, then run again."
            ) from None
        self._pacer.start_over()
        self._downtime.pause(fault, tries)


def _has_schema(call: Call) -> bool:
    return "format" in call.request.get("output_config", ())


def _aside(request: Request) -> Call:
    """A call that belongs to no trial. It counts against the budget like any other."""
    return Call(request, Meter("", CHECK_TIMEOUT_S, is_grade=True), count_input(request))
