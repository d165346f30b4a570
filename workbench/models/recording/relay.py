"""A seen call on its way: the gateway's budget, pacing and retries, with the agent as sender."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from workbench.models.calls import InputTokens, Json, Meter, Request
from workbench.models.downtime import Tries
from workbench.models.live_calls import CHECK_TOKENS, Call, LiveCaller, RunLimits
from workbench.models.pacing import HttpFault, Pacer
from workbench.models.providers.base import Answer, Provider
from workbench.models.providers.complaints import NotSent, Ominous
from workbench.models.recording.line import HttpReply, Line, Outcome, Send
from workbench.models.recording.requests import SeenRequest
from workbench.records.endpoint import Endpoint
from workbench.records.errors import FatalError
from workbench.records.secrets import Redactor

CHECK_INPUT = InputTokens(20, 200)
NOT_SENT = {"ConnectError", "ConnectTimeout", "PoolTimeout"}


class Delivered(HttpFault):
    """The agent has the failure already, so only the agent can be tried again."""

    is_of_a_reply = False
    """The server had begun to answer, and broke off."""

    @property
    def may_pass(self) -> bool:
        return False


@dataclass(slots=True)
class RelayedCall(Call):
    send: Callable[[], Awaitable[Answer]] = field(init=False)


class AgentsServer(Provider):
    """The server that an agent has chosen. It reads replies and errors, and sends nothing."""

    key_remedy = "Check the key that the agent uses."

    def __init__(self, request: SeenRequest) -> None:
        self.set_address(request.route.base_url, Endpoint(), *request.keys)

    async def send(self, request: Request) -> Answer:
        raise NotImplementedError("the agent's own client sends")

    async def close(self) -> None:
        """There is no connection of its own."""

    def message_in(self, reply: bytes, request: SeenRequest) -> Json:
        dialect = request.route.dialect
        try:
            whole = dialect.whole(reply)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise HttpFault(f"the reply from {self.address} broke off before its end") from None
        return self.read(whole, request.name, dialect.translate)

    def fault_in(self, outcome: Outcome, request: SeenRequest) -> HttpFault:
        """No fault ends the run by itself, since the agent may have a way round it."""
        if isinstance(outcome, HttpReply):
            said = Redactor(request.keys)(outcome.content.decode(errors="replace"))
            found = self.rejected(request.name, outcome.status, said, outcome.headers)
            fault = Ominous(str(found), outcome.status, outcome.headers)
            fault.doom = getattr(found, "doom", "")
            if isinstance(found, FatalError):
                fault.doom, fault.is_certain = str(found), True
                fault.headers["x-should-retry"] = "false"
            return fault
        kinds = {kind.__name__ for kind in type(outcome).__mro__}
        said = self.redact(f"no answer from {self.address}: {outcome!r:.200}")
        if kinds & NOT_SENT:
            return NotSent(said)
        # The agent chose its own timeout, and what to do after it.
        is_worth_a_retry = "TransportError" in kinds and "TimeoutException" not in kinds
        return HttpFault(said) if is_worth_a_retry else Delivered(said)


class Relay(LiveCaller):
    """The calls of the user's code to one model at one server."""

    def __init__(self, model: str, server: AgentsServer, pacer: Pacer, limits: RunLimits) -> None:
        super().__init__(model, server, pacer, limits)
        self.server = server
        self.priced_as = model
        """A deployment or a gateway's alias has the price of the model that answers for it."""

    async def relay(
        self,
        request: SeenRequest,
        line: Line,
        call: RelayedCall,
        on_the_wire: Callable[[int], None],
    ) -> tuple[Json, bytes, float]:
        """The reply as a message and as it came, and its seconds."""
        replies: list[tuple[bytes, float]] = []

        async def send(order: Send, asked: Request) -> Answer:
            started = time.monotonic()
            on_the_wire(1)
            try:
                outcome = await self._ask(line, order, request)
            finally:
                on_the_wire(-1)
            if not isinstance(outcome, HttpReply) or outcome.status >= 300:
                raise self.server.fault_in(outcome, request)
            message = self._read(outcome.content, request, order)
            replies.append((outcome.content, time.monotonic() - started))
            if not self._limits.prices.knows(asked["model"]):
                self._learn_price(message, asked)
            return message, outcome.headers

        async def check(tries: Tries) -> Json:
            asked = {"model": call.request["model"], "max_tokens": CHECK_TOKENS}
            aside = RelayedCall(asked, Meter("", is_grade=True), CHECK_INPUT)
            aside.send = partial(send, Send(request.url, request.harmless(), is_aside=True), asked)
            return await self._attempt(aside, tries)

        call.send = partial(send, Send(request.url, request.content), call.request)
        try:
            message = await self._downtime.see_through(partial(self._attempt, call), check)
        except HttpFault as fault:
            raise self._with_its_doom(fault) from None
        return message, *replies[-1]

    async def _send(self, call: Call) -> Answer:
        assert isinstance(call, RelayedCall)
        return await call.send()

    async def _ask(self, line: Line, order: Send, request: SeenRequest) -> Outcome:
        if order.is_aside or (asking := request.asking_for_usage()) is None:
            return await line.ask(order)
        line.hides_usage = True
        outcome = await line.ask(Send(order.url, asking))
        is_refused = isinstance(outcome, HttpReply) and outcome.status in (400, 422)
        if isinstance(outcome, HttpReply) and is_refused and b"stream_options" in outcome.content:
            line.hides_usage = False
            return await line.ask(order)
        return outcome

    def _read(self, reply: bytes, request: SeenRequest, order: Send) -> Json:
        try:
            return self.server.message_in(reply, request)
        except (HttpFault, FatalError) as error:
            if order.is_aside:
                raise
            fault = Delivered(str(error), getattr(error, "status", 400))
            fault.may_be_billed = fault.is_of_a_reply = True
            raise fault from None

    def _learn_price(self, message: Json, asked: Request) -> None:
        answering = str(message.get("model") or "")
        if self._limits.prices.knows(answering):
            self._limits.budget.unpriced_models.discard(asked["model"])
            self.priced_as = asked["model"] = answering

    def _with_its_doom(self, fault: HttpFault) -> HttpFault:
        """A model that has served others is not doomed by what one call got."""
        if isinstance(fault, NotSent) and not self.server.has_answered:
            doomed = Ominous(str(fault))
            doomed.doom = f"There was {fault}. Check the network and the agent's base URL."
            return doomed
        if isinstance(fault, Ominous) and self._served and not fault.is_certain:
            fault.doom = ""
        return fault
