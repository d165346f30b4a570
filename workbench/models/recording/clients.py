"""The agent's side of a seen call, for the clients of `httpx` and `httpx2`, sync and async."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from workbench.models.recording.line import HttpReply, Line, Send, plain_headers
from workbench.models.recording.streams import USAGE_CHUNK, AsyncTee, SyncTee, as_stream_of

OF_THE_BYTES = ("content-length", "content-encoding", "transfer-encoding")


class Exchange:
    """One call. `library` is the module of the agent's client, and `request` is as it made it."""

    def __init__(self, library: Any, request: Any, line: Line, *, is_streamed: bool) -> None:
        self._library, self._request, self._line = library, request, line
        self._is_streamed = is_streamed
        self._last: Any = None

    def carry(self, send: Callable[[Any], Any]) -> Any:
        while isinstance(order := self._line.next_order(), Send):
            try:
                outcome = send(self._as_ordered(order))
                if self._is_streamed and self._is_for_the_agent(outcome, order):
                    return self._streaming(outcome, self._library.SyncByteStream, SyncTee)
                outcome.read()
            except Exception as error:
                outcome = error
            if self._report(outcome, order):
                return outcome
        return self._ending(order)

    async def carry_async(self, send: Callable[[Any], Awaitable[Any]]) -> Any:
        try:
            while isinstance(order := await self._line.next_order_async(), Send):
                try:
                    outcome = await send(self._as_ordered(order))
                    if self._is_streamed and self._is_for_the_agent(outcome, order):
                        return self._streaming(outcome, self._library.AsyncByteStream, AsyncTee)
                    await outcome.aread()
                except Exception as error:
                    outcome = error
                if self._report(outcome, order):
                    return outcome
        except asyncio.CancelledError:
            self._line.hang_up()
            raise
        return self._ending(order)

    def _as_ordered(self, order: Send) -> Any:
        own = self._request
        if order.content is own.content:
            return own
        headers = [pair for pair in own.headers.raw if pair[0].lower() != b"content-length"]
        return self._library.Request(
            own.method, order.url, headers=headers, content=order.content, extensions=own.extensions
        )

    def _is_for_the_agent(self, response: Any, order: Send) -> bool:
        return bool(response.is_success) and not order.is_aside and not self._line.was_cut

    def _report(self, outcome: Any, order: Send) -> bool:
        """True where the agent has its reply, and need not wait for the engine."""
        self._last = self._last if order.is_aside else outcome
        if isinstance(outcome, Exception):
            self._line.report(outcome)
            return False
        is_answered = self._is_for_the_agent(outcome, order)
        self._line.report(HttpReply(outcome.status_code, plain_headers(outcome), outcome.content))
        return is_answered

    def _ending(self, order: HttpReply | None) -> Any:
        if order is not None:
            content = USAGE_CHUNK.sub(b"", order.content) if self._line.hides_usage else None
            return self._response(order.status, order.headers, content=content or order.content)
        if isinstance(self._last, Exception):
            raise self._last
        if self._last.status_code != 401:  # after which a client may fetch a new token
            self._last.headers["x-should-retry"] = "false"  # every retry has been made
        return self._last

    def _response(self, status: int, headers: Any, **body: Any) -> Any:
        response = self._library.Response(status, headers=headers, request=self._request, **body)
        response.elapsed = timedelta()
        return response

    def _streaming(self, real: Any, library_type: type, tee: type) -> Any:
        headers = [(k, v) for k, v in real.headers.raw if k.lower().decode() not in OF_THE_BYTES]
        stream = as_stream_of(library_type, tee)(real, self._line)
        return self._response(real.status_code, headers, stream=stream, extensions=real.extensions)
