"""The one bridge from synchronous callers to the async core.

The core runs on a loop of its own in a background thread. That works alike in a script, in a
kernel whose own loop is running, and in a widget that must leave the kernel free.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, Generic, TypeVar

from workbench.user_code import LoopThread

T = TypeVar("T")
TICK_S = 0.2
_engine = LoopThread("workbench-engine")


class Job(Generic[T]):
    """A coroutine running in the background."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self.future: Future[T] = Future()
        """Done only once the coroutine has really ended, clean-up and all."""
        self._loop = _engine.loop
        self._stopping = threading.Lock()
        self._loop.call_soon_threadsafe(self._start, coroutine)

    def _start(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._task = self._loop.create_task(coroutine)
        self._task.add_done_callback(self._finish)

    def _finish(self, task: asyncio.Task[T]) -> None:
        if task.cancelled():
            self.future.cancel()
            self.future.set_running_or_notify_cancel()
        elif error := task.exception():
            self.future.set_exception(error)
        else:
            self.future.set_result(task.result())

    def stop(self) -> None:
        """Cancel the work, once: a second cancellation would cut its clean-up short."""
        if self._stopping.acquire(blocking=False):
            self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    def result(self, on_tick: Callable[[], None] = lambda: None) -> T:
        """Wait for the end. An interrupt stops the work before it is passed on."""
        try:
            while not wait([self.future], TICK_S).done:
                on_tick()
        except BaseException:
            self.stop()
            wait([self.future])
            raise
        return self.future.result()
