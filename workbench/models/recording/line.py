"""The line between a call's two halves.

The agent's own client sends the request, on the agent's own thread, so its endpoint, key, proxy
and certificates stay as they are. The engine's loop says when, and whether to send it again.
"""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from workbench.models.calls import encode

LAST_EVENTS_S = 1.0
"""How long a stream is read on once the agent has closed it: the usage comes last."""


@dataclass(frozen=True, slots=True)
class Send:
    """An order to send this body."""

    url: str
    content: bytes
    is_aside: bool = False
    """The reply is for the recorder alone."""


@dataclass(frozen=True, slots=True)
class HttpReply:
    """What a server answered. As an order: what to give the agent, with nothing sent."""

    status: int
    headers: Mapping[str, str]
    content: bytes

    @classmethod
    def of(cls, response: Any, content: bytes) -> Self:
        return cls(response.status_code, plain_headers(response), content)


def plain_headers(message: Any) -> dict[str, str]:
    """Those of a request or response of `httpx`, whose own mapping is slow to read."""
    return {k.decode("latin-1").lower(): v.decode("latin-1") for k, v in message.headers.raw}


Order = Send | HttpReply | None
"""None: give the agent what the last attempt came to."""
Outcome = HttpReply | Exception


def refusal(why: object) -> HttpReply:
    """The SDKs would retry an exception, and they stop at once on this status."""
    error = {"type": "billing_error", "message": f"The workbench did not send this call: {why}"}
    headers = {"content-type": "application/json", "x-should-retry": "false"}
    return HttpReply(402, headers, encode({"type": "error", "error": error}))


class Line:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.order: Future[Order] = Future()
        """What the agent's side waits for."""
        self.hides_usage = False
        """Whether the stream has a chunk of usage that the agent did not ask for."""
        self.was_cut = False
        """Whether the call was ended while its request was out."""
        self.read_ahead: Callable[[], None] = lambda: None
        """Has the rest of a stream read, where that would wait for the agent."""
        self.task: asyncio.Task[None] | None = None
        self._listener = self.order
        self._outcome: asyncio.Future[Outcome] | None = None
        self._last: list[Order] = []

    def report(self, outcome: Outcome) -> None:
        """From the agent's side: what an attempt came to. `order` then awaits the next one."""
        self.order = Future()
        self._loop.call_soon_threadsafe(self._receive, outcome, self.order)

    def hang_up(self, after_s: float = 0.0) -> None:
        """From the agent's side: it no longer waits for the reply."""
        self._loop.call_soon_threadsafe(self._loop.call_later, after_s, self._cancel)

    async def ask(self, order: Send) -> Outcome:
        self._outcome = self._loop.create_future()
        self._tell(order)
        try:
            return await self._outcome
        except asyncio.CancelledError:
            self.was_cut = True
            raise

    def end(self, order: HttpReply | None) -> None:
        self._last = [order]
        self._tell(order)

    def _receive(self, outcome: Outcome, listener: Future[Order]) -> None:
        self._listener = listener
        if self._last:
            self._tell(self._last[0])
        elif self._outcome and not self._outcome.done():
            self._outcome.set_result(outcome)

    def _tell(self, order: Order) -> None:
        with suppress(InvalidStateError):  # the agent is busy sending, or has hung up
            self._listener.set_result(order)

    def _cancel(self) -> None:
        if self.task:
            self.task.cancel()
