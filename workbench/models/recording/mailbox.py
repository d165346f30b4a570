"""Calls that other threads hand to an event loop."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context
from typing import Any


def call_soon(loop: asyncio.AbstractEventLoop, call: Callable[[], object]) -> None:
    """From any thread, and in no caller's context. The loop's own thread need not wake it."""
    is_awake = asyncio._get_running_loop() is loop
    (loop.call_soon if is_awake else loop.call_soon_threadsafe)(call, context=Context())


class Mailbox:
    """As `call_soon_threadsafe`, but calls that pile up wake the loop once: waking it is dear."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._calls: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._is_due = False

    def post(self, call: Callable[..., object], *arguments: Any) -> None:
        """From any thread. The calls are made in order, and in no caller's context."""
        self._calls.append((call, arguments))
        if not self._is_due:
            self._wake()

    def _wake(self) -> None:
        self._is_due = True
        call_soon(self.loop, self._deliver)

    def _deliver(self) -> None:
        self._is_due = False
        try:
            while self._calls:
                call, arguments = self._calls.popleft()
                call(*arguments)
        except BaseException:
            self._wake()  # for the rest
            raise
