"""The agent's side of a seen call, for the clients of `httpx` and `httpx2`, sync and async.

A stream reaches the agent piece by piece as it comes. It is also read ahead of the agent, so that
a call which the agent makes in the middle of one never waits for that one's place.
"""

import asyncio
import re
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from datetime import timedelta
from functools import cache
from queue import SimpleQueue
from typing import Any

from workbench.models.recording.line import LAST_EVENTS_S, HttpReply, Line, Send

USAGE_CHUNK = re.compile(rb'^data:(?=.*"choices": ?\[\])(?=.*"usage": ?\{).*\n', re.MULTILINE)
OF_THE_BYTES = ("content-length", "content-encoding", "transfer-encoding")
Piece = bytes | BaseException | None
"""None ends a stream."""


class Exchange:
    """One call. `library` is the module of the agent's client, and `request` is as it made it."""

    def __init__(self, library: Any, request: Any, line: Line, *, is_streamed: bool) -> None:
        self._library, self._request, self._line = library, request, line
        self._is_streamed = is_streamed
        self._last: Any = None
        self._pieces: list[bytes] = []
        self._unfinished_line = b""
        self._has_ended = False

    def carry(self, send: Callable[[Any], Any]) -> Any:
        while isinstance(order := self._line.order.result(), Send):
            try:
                self._last = response = send(self._as_ordered(order))
                if self._is_streamed and self._is_for_the_agent(order):
                    pieces: SimpleQueue[Piece] = SimpleQueue()
                    threading.Thread(target=self._read, args=[pieces.put], daemon=True).start()
                    return self._streaming(pieces)
                response.read()
            except Exception as error:
                self._last = error
            if self._report(order):
                return self._last
        return self._ending(order)

    async def carry_async(self, send: Callable[[Any], Awaitable[Any]]) -> Any:
        try:
            while isinstance(order := await asyncio.wrap_future(self._line.order), Send):
                try:
                    self._last = response = await send(self._as_ordered(order))
                    if self._is_streamed and self._is_for_the_agent(order):
                        pieces: asyncio.Queue[Piece] = asyncio.Queue()
                        self._reader = asyncio.create_task(self._read_async(pieces.put_nowait))
                        return self._streaming(pieces)
                    await response.aread()
                except Exception as error:
                    self._last = error
                if self._report(order):
                    return self._last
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

    def _is_for_the_agent(self, order: Send) -> bool:
        return bool(self._last.is_success) and not order.is_aside and not self._line.was_cut

    def _report(self, order: Send) -> bool:
        """True where the agent has its reply, and need not wait for the engine."""
        last = self._last
        if isinstance(last, Exception):
            self._line.report(last)
            return False
        is_answered = self._is_for_the_agent(order)
        self._line.report(HttpReply(last.status_code, dict(last.headers.items()), last.content))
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

    def _streaming(self, pieces: Any) -> Any:
        real = self._last
        headers = [(k, v) for k, v in real.headers.multi_items() if k not in OF_THE_BYTES]
        stream = _stream_type(self._library)(pieces, self._closed)
        return self._response(real.status_code, headers, stream=stream, extensions=real.extensions)

    def _closed(self) -> None:
        if not self._has_ended:
            self._line.hang_up(LAST_EVENTS_S)

    def _read(self, put: Callable[[Piece], None]) -> None:
        try:
            for piece in self._last.iter_bytes():
                put(self._noted(piece))
        except Exception as error:
            self._end_stream(put, error)
        else:
            self._end_stream(put, None)
        finally:
            self._last.close()

    async def _read_async(self, put: Callable[[Piece], None]) -> None:
        try:
            async for piece in self._last.aiter_bytes():
                put(self._noted(piece))
        except (Exception, asyncio.CancelledError) as error:
            self._end_stream(put, error)
        else:
            self._end_stream(put, None)
        finally:
            await self._last.aclose()

    def _noted(self, piece: bytes) -> bytes:
        """What of a piece the agent is to get."""
        if self._line.was_cut:
            raise self._library.ReadError("The workbench ended this call: its trial has ended.")
        self._pieces.append(piece)
        if not self._line.hides_usage:
            return piece
        lines, end, self._unfinished_line = (self._unfinished_line + piece).rpartition(b"\n")
        return USAGE_CHUNK.sub(b"", lines + end)

    def _end_stream(self, put: Callable[[Piece], None], error: BaseException | None) -> None:
        """What has come is reported even after an error, since it may be the whole reply."""
        self._has_ended = True
        real = self._last
        reply = HttpReply(real.status_code, dict(real.headers.items()), b"".join(self._pieces))
        self._line.report(reply)
        put(self._unfinished_line)
        put(error)


@cache
def _stream_type(library: Any) -> type:
    class Pieces(library.SyncByteStream, library.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, queue: Any, close: Callable[[], None]) -> None:
            self._queue, self.close = queue, close

        def __iter__(self) -> Iterator[bytes]:
            while isinstance(piece := self._queue.get(), bytes):
                yield piece
            if piece:
                raise piece

        async def __aiter__(self) -> AsyncIterator[bytes]:
            while isinstance(piece := await self._queue.get(), bytes):
                yield piece
            if piece:
                raise piece

        async def aclose(self) -> None:
            self.close()

    return Pieces
