"""Calling the user's tasks, tools and graders, which may block, hang or raise anything.

None of it runs on the engine's own loop, so a timeout or an interrupt always takes effect.
"""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import os
import sysconfig
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

from workbench.records.errors import InputError
from workbench.records.hashing import digest

LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    f"{Path(__file__).parent}{os.sep}",
    "<frozen",
)


def is_library(path: str) -> bool:
    return path.startswith(LIBRARY_FOLDERS) or "site-packages" in path or "dist-packages" in path


@dataclass(frozen=True, slots=True)
class Returned:
    """What a call came to. `error` is set where it raised or timed out."""

    value: Any = None
    error: str | None = None
    seconds: float = 0.0
    timed_out: bool = False
    line: str = ""
    """Where it raised. That helps the user, but is no business of a model's."""

    @staticmethod
    def raised(error: BaseException, seconds: float = 0.0) -> Returned:
        frames = [(f.f_code.co_filename, n) for f, n in traceback.walk_tb(error.__traceback__)]
        own = [frame for frame in frames if not is_library(frame[0])] or frames[1:]
        lines = [f" ({Path(file).name}, line {number})" for file, number in own[-1:]]
        summary = "".join(traceback.format_exception_only(error)).strip()
        return Returned(None, summary, seconds, line="".join(lines))

    @property
    def problem(self) -> str:
        return f"{self.error}{self.line}"

    @staticmethod
    def late(timeout_s: float | None) -> Returned:
        return Returned(None, f"timed out after {timeout_s:g} s", timeout_s or 0.0, timed_out=True)


class Runner(Protocol):
    """Runs a call with its arguments bound, here or on other machines."""

    async def __call__(self, call: Callable[[], Any], timeout_s: float | None) -> Returned: ...


class LoopThread:
    """An event loop on a daemon thread, started when first used."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._running is None or not self._running[1].is_alive():  # as after a fork
                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name=self._name, daemon=True)
                thread.start()
                self._running = loop, thread
            return self._running[0]

    def abandon(self, loop: asyncio.AbstractEventLoop) -> None:
        """Give later work a new loop, because this one is stuck."""
        with self._lock:
            if self._running and self._running[0] is loop:
                self._running = None


# One loop for the life of the process, since an async client stays bound to its first loop.
_user_loop = LoopThread("workbench-user-code")


async def run_here(call: Callable[[], Any], timeout_s: float | None) -> Returned:
    """Run a sync call on a thread of its own, and an async one on the users' loop."""
    if is_async(call):
        return await _on_user_loop(call, timeout_s)
    done: Future[Returned] = Future()
    context = contextvars.copy_context()

    def work() -> None:
        if done.set_running_or_notify_cancel():
            done.set_result(context.run(call_now, call))

    # A daemon, unlike a pool's thread, cannot keep the process alive once it has timed out.
    threading.Thread(target=work, daemon=True).start()
    returned = await _wait(done, timeout_s)
    if inspect.isawaitable(returned.value):  # such as a lambda around an async function
        return await _on_user_loop(lambda: returned.value, timeout_s)
    return returned


def call_now(call: Callable[[], Any]) -> Returned:
    started = time.perf_counter()
    try:
        return Returned(call(), None, time.perf_counter() - started)
    except BaseException as error:
        return Returned.raised(error, time.perf_counter() - started)


async def _on_user_loop(call: Callable[[], Awaitable[Any]], timeout_s: float | None) -> Returned:
    done: Future[Returned] = Future()

    async def work() -> None:
        if done.set_running_or_notify_cancel():
            started = time.perf_counter()
            try:
                returned = Returned(await call(), None, time.perf_counter() - started)
            except BaseException as error:
                returned = Returned.raised(error, time.perf_counter() - started)
            done.set_result(returned)  # at once: the next call may block this loop

    loop = _user_loop.loop
    scheduled = asyncio.run_coroutine_threadsafe(work(), loop)
    try:
        returned = await _wait(done, timeout_s)
    finally:
        if not done.done():
            scheduled.cancel()
    if done.cancel():
        # It never began: another call is blocking the loop, which is not this one's fault.
        _user_loop.abandon(loop)
        return await _on_user_loop(call, timeout_s)
    return returned


async def _wait(done: Future[Returned], timeout_s: float | None) -> Returned:
    try:
        async with asyncio.timeout(timeout_s):
            return await asyncio.wrap_future(done)
    except TimeoutError:
        return Returned.late(timeout_s)


def is_async(call: Callable[..., Any]) -> bool:
    target = call.func if isinstance(call, partial) else call
    return inspect.iscoroutinefunction(target) or inspect.iscoroutinefunction(type(target).__call__)


def describe_error(error: BaseException) -> str:
    """The exception, and the line that raised it."""
    return Returned.raised(error).problem


def require_parameters(function: Callable[..., Any], role: str, *names: str) -> None:
    """Refuse a function that cannot be called with these arguments."""
    try:
        inspect.signature(function).bind(*names)
    except TypeError as error:
        raise InputError(
            f"The {role} {name_of(function)!r} cannot be called as fn({', '.join(names)}): "
            f"{error}. Change its parameters."
        ) from None
    except ValueError:  # some built-ins do not publish a signature
        return


def wants_text(function: Callable[..., Any]) -> bool:
    """Whether its first parameter is annotated `str`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return False
    return any(first.annotation in (str, "str") for first in islice(parameters, 1))


def name_of(function: Callable[..., Any]) -> str:
    target = function.func if isinstance(function, partial) else function
    return str(getattr(target, "__name__", type(target).__name__)).strip("<>")


def source_digest(function: Callable[..., Any]) -> str:
    """Of the function's own text, to say what changed. It never causes a replay."""
    function = function.func if isinstance(function, partial) else function
    target = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    try:
        source = inspect.getsource(target)
    except (OSError, TypeError):  # typed at a prompt, or not written in Python
        source = name_of(function)
    return digest(source)[:12]


def bound_values(function: Callable[..., Any]) -> list[tuple[object, object]]:
    """The texts and numbers that a `partial` binds. They are settings, and not code."""
    given = (
        [*enumerate(function.args), *function.keywords.items()]
        if isinstance(function, partial)
        else []
    )
    return [pair for pair in given if isinstance(pair[1], (str, int, float))]
