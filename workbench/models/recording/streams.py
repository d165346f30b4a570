"""A streamed reply on its way to the agent, which gets each piece as it comes.

Where the agent stops reading, or makes another call meanwhile, the rest is read ahead of it. So
the usage at the end is seen, and no call waits for the place of a stream that waits for it.
"""

import asyncio
import re
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from functools import cache
from typing import Any

from workbench.models.recording.line import LAST_EVENTS_S, HttpReply, Line, plain_headers

USAGE_CHUNK = re.compile(rb'^data:(?=.*"choices": ?\[\])(?=.*"usage": ?\{).*\n', re.MULTILINE)
Piece = bytes | BaseException | None
"""None ends a stream."""


class Tee:
    """What both kinds share. `real` is the server's response."""

    def __init__(self, real: Any, line: Line) -> None:
        self._real, self._line = real, line
        self._whole: list[bytes] = []
        self._unfinished_line = b""
        self._has_ended = False

    def _noted(self, piece: bytes) -> bytes:
        """What of a piece the agent is to get."""
        if self._line.was_cut:
            raise ConnectionAbortedError("The workbench ended this call: its trial has ended.")
        self._whole.append(piece)
        if not self._line.hides_usage:
            return piece
        lines, end, self._unfinished_line = (self._unfinished_line + piece).rpartition(b"\n")
        return USAGE_CHUNK.sub(b"", lines + end)

    def _last_pieces(self, error: BaseException | None) -> list[Piece]:
        """What has come is reported even after an error, since it may be the whole reply."""
        self._has_ended, self._line.read_ahead = True, lambda: None
        real = self._real
        self._line.report(HttpReply(real.status_code, plain_headers(real), b"".join(self._whole)))
        return [self._unfinished_line, error]


class SyncTee(Tee):
    def __init__(self, real: Any, line: Line) -> None:
        super().__init__(real, line)
        self._source: Iterator[bytes] = real.iter_bytes()
        self._ready: deque[Piece] = deque()
        self._reading = threading.Lock()
        line.read_ahead = self._read_ahead

    def __iter__(self) -> Iterator[bytes]:
        while True:
            if not self._ready:
                self._read_one(unless_ready=True)
            if not isinstance(piece := self._ready.popleft(), bytes):
                break
            yield piece
        if piece:
            raise piece

    def close(self) -> None:
        if not self._has_ended:
            self._line.read_ahead()
            self._line.hang_up(LAST_EVENTS_S)

    def _read_one(self, *, unless_ready: bool = False) -> None:
        with self._reading:
            if self._has_ended or (unless_ready and self._ready):
                return
            try:
                self._ready.append(self._noted(next(self._source)))
            except Exception as error:
                self._ready += self._last_pieces(None if type(error) is StopIteration else error)
                self._real.close()

    def _read_ahead(self) -> None:
        def read_all() -> None:
            while not self._has_ended:
                self._read_one()

        self._line.read_ahead = lambda: None
        threading.Thread(target=read_all, daemon=True).start()


class AsyncTee(Tee):
    """A task is cheap, so this one always reads ahead."""

    def __init__(self, real: Any, line: Line) -> None:
        super().__init__(real, line)
        self._ready: asyncio.Queue[Piece] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read_all())

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(piece := await self._ready.get(), bytes):
            yield piece
        if piece:
            raise piece

    async def aclose(self) -> None:
        if not self._has_ended:
            self._line.hang_up(LAST_EVENTS_S)
            self._reader.get_loop().call_later(2 * LAST_EVENTS_S, self._reader.cancel)

    async def _read_all(self) -> None:
        failure: BaseException | None = None
        try:
            async for piece in self._real.aiter_bytes():
                self._ready.put_nowait(self._noted(piece))
        except (Exception, asyncio.CancelledError) as error:
            failure = error
        for last in self._last_pieces(failure):
            self._ready.put_nowait(last)
        await self._real.aclose()


@cache
def as_stream_of(library_type: type, tee: type) -> type:
    """`httpx` and `httpx2` each insist on a base class of their own."""
    return type(tee.__name__, (tee, library_type), {})
