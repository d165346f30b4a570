"""The line between a call's two halves.

The agent's own client sends the request, on the agent's own thread, so its endpoint, key, proxy
and certificates stay as they are. The engine's loop says when, and whether to send it again.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any

from workbench.models.calls import encode
from workbench.models.recording.mailbox import Mailbox, call_soon

LAST_EVENTS_S = 1.0
"""How long a stream is read on once the agent has closed it: the usage comes last."""


@dataclass(slots=True)
class Send:
    """An order to send this body."""

    url: str
    content: bytes
    is_aside: bool = False
    """The reply is for the recorder alone."""


@dataclass(slots=True)
class HttpReply:
    """What a server answered. As an order: what to give the agent, with nothing sent."""

    status: int
    headers: Mapping[str, str]
    content: bytes


Order = Send | HttpReply | None
"""None: give the agent what the last attempt came to."""
Outcome = HttpReply | Exception


def plain_headers(message: Any) -> dict[str, str]:
    """Those of a request or a response of `httpx`, whose own mapping is slow to read."""
    return {k.decode("latin-1").lower(): v.decode("latin-1") for k, v in message.headers.raw}


def refusal(why: object) -> HttpReply:
    """The SDKs would retry an exception, and they stop at once on this status."""
    error = {"type": "billing_error", "message": f"The workbench did not send this call: {why}"}
    headers = {"content-type": "application/json", "x-should-retry": "false"}
    return HttpReply(402, headers, encode({"type": "error", "error": error}))


class Line:
    def __init__(self, engine: Mailbox) -> None:
        self._engine = engine
        self._orders: SimpleQueue[Order] = SimpleQueue()
        self._waiter: asyncio.Future[None] | None = None
        """What an async agent waits on, while there is no order for it."""
        self.hides_usage = False
        """Whether the stream has a chunk of usage that the agent did not ask for."""
        self.was_cut = False
        """Whether the call was ended while its request was out."""
        self.read_ahead: Callable[[], None] = lambda: None
        """Has the rest of a stream read, where that would wait for the agent."""
        self.task: asyncio.Task[None] | None = None
        self._outcome: asyncio.Future[Outcome] | None = None

    def next_order(self) -> Order:
        """From the agent's side: wait to be told what to do."""
        return self._orders.get()

    async def next_order_async(self) -> Order:
        try:
            while True:
                self._waiter = asyncio.get_running_loop().create_future()
                if not self._orders.empty():
                    return self._orders.get()
                await self._waiter
        finally:
            self._waiter = None

    def report(self, outcome: Outcome) -> None:
        """From the agent's side: what an attempt came to."""
        self._engine.post(self._receive, outcome)

    def hang_up(self, after_s: float = 0.0) -> None:
        """From the agent's side: it no longer waits for the reply."""
        self._engine.post(self._engine.loop.call_later, after_s, self._cancel)

    async def ask(self, order: Send) -> Outcome:
        self._outcome = self._engine.loop.create_future()
        self.tell(order)
        try:
            return await self._outcome
        except asyncio.CancelledError:
            self.was_cut = True
            raise

    def tell(self, order: Order) -> None:
        """Any order but a `Send` ends the call. An agent that is busy sending finds it later."""
        self._orders.put(order)
        if waiter := self._waiter:
            with suppress(RuntimeError):  # the agent's loop is closed
                call_soon(waiter.get_loop(), partial(_wake, waiter))

    def _receive(self, outcome: Outcome) -> None:
        if self._outcome and not self._outcome.done():
            self._outcome.set_result(outcome)

    def _cancel(self) -> None:
        if self.task:
            self.task.cancel()


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
