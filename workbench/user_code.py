"""Calling the user's tasks, tools and graders, which may block, hang or raise anything.

None of it runs on the engine's own loop, so a timeout or an interrupt always takes effect.
"""

from __future__ import annotations

import asyncio
import contextvars
import copy
import inspect
import os
import re
import sysconfig
import threading
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

from workbench.records.case import Case
from workbench.records.errors import CallError, InputError, ToolError
from workbench.records.hashing import digest

HUNG_AFTER_S = 30
MOST_CAUSES = 8
OUTAGE_STATUSES = (401, 408, 429, 500, 502, 503, 504, 529)
OUTAGE = re.compile(
    r"(?<!No)Connect\w*(?:Error|Exception|Failure|Timeout)|Timeout(?:Error|Exception)|\bgaierror"
    r"|(?:Read|Write|Pool)Timeout|ServiceUnavailable|RateLimitError|Throttl|\bECONN[A-Z]+|\bETIMEDOUT"
    r"|(?i:connection (?:refused|reset|timed out|(?:is |was )?closed)|service unavailable"
    r"|(?:could not|can't|cannot|unable to|failed to) connect to|server has gone away"
    r"|unable to open database|database is locked|network is unreachable|no route to host"
    r"|name or service not known|in name resolution|bad gateway|gateway time-?out"
    r"|(?:lost|closed the|terminating) connection|too many (?:clients|connections|requests))"
)
# What a message quotes may be a customer's words, as in: no ticket matches 'connection refused'.
QUOTED = re.compile(r"(?<=\w )(['\"])[^'\"]*\1")
OTHER_LOOP = re.compile(r"different (?:event )?loop|Event loop is closed")
OTHER_LOOP_REMEDY = (
    ". An async client belongs to the event loop that first used it, such as a notebook's. "
    "Make the client inside the function, or make a new one before the run"
)
LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    f"{Path(__file__).parent}{os.sep}",
    "<frozen",
)
OUR_TASK = "workbench-call"
"""The name of the asyncio task that runs one async call of the user's."""
TRACE_PARENT: contextvars.ContextVar[str] = contextvars.ContextVar("trace_parent", default="")
"""The span of the trial that is being made, as W3C's `traceparent`. Empty unless it is traced."""
SHORTEST_EXTENSION_S = 0.01
_excused: contextvars.ContextVar[Callable[[], float]] = contextvars.ContextVar(
    "excused", default=float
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
    is_outage: bool = False
    """Whether it raised because a service could not be reached."""
    goes_on: Future[Returned] | None = None
    """For a call that timed out and cannot be stopped: done when it ends."""

    @staticmethod
    def raised(error: BaseException, seconds: float = 0.0) -> Returned:
        frames = [(f.f_code.co_filename, n) for f, n in traceback.walk_tb(error.__traceback__)]
        own = [frame for frame in frames if not is_library(frame[0])] or frames[1:]
        lines = [f" ({Path(file).name}, line {number})" for file, number in own[-1:]]
        summary = "".join(traceback.format_exception_only(error)).strip()
        summary = str(error) if isinstance(error, CallError) else summary
        if isinstance(error, ToolError):
            return Returned(None, f"{ToolError.__name__}: {error}", seconds, line="".join(lines))
        if any(OTHER_LOOP.search(str(cause)) for cause in _causes(error)):
            lines.append(OTHER_LOOP_REMEDY)
        return Returned(None, summary, seconds, False, "".join(lines), _is_outage(error))

    @property
    def problem(self) -> str:
        return f"{self.error}{self.line}"

    @staticmethod
    def late(timeout_s: float | None) -> Returned:
        return Returned(None, f"timed out after {timeout_s:g} s", timeout_s or 0.0, timed_out=True)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(MOST_CAUSES):
        if error is None:
            return
        yield error
        inner = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None
        error = inner or error.__cause__ or error.__context__


def _is_outage(error: BaseException) -> bool:
    for cause in _causes(error):
        holders = (cause, getattr(cause, "response", None))
        statuses = [getattr(h, name, None) for h in holders for name in ("status_code", "status")]
        kinds = " ".join(kind.__name__ for kind in type(cause).__mro__)
        if any(status in OUTAGE_STATUSES for status in statuses if isinstance(status, int)):
            return True
        if says_outage(f"{kinds}: {cause}"):
            return True
    return False


def says_outage(failure: str) -> bool:
    """Whether a tool's failure, as text, says that a service could not be reached."""
    return bool(OUTAGE.search(QUOTED.sub("", failure[:2000])))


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
    if returned.timed_out and not done.cancel():
        return replace(returned, goes_on=done)
    if inspect.isawaitable(returned.value):  # such as a lambda around an async function
        return await _on_user_loop(lambda: returned.value, timeout_s)
    return returned


class Seats:
    """Runs so many calls at once. One that has timed out keeps its seat until it really ends."""

    def __init__(self, count: int) -> None:
        self._count, self._free = count, asyncio.Semaphore(count)
        self._overdue = 0
        self._full_since = 0.0

    async def __call__(self, call: Callable[[], Any], timeout_s: float | None) -> Returned:
        if not await self._take():
            error = f"not run: {self._count} calls that timed out still hold every seat"
            return Returned(None, error, timed_out=True)
        returned = Returned()
        try:
            returned = await run_here(call, timeout_s)
            return replace(returned, goes_on=None) if returned.goes_on else returned
        finally:
            if returned.goes_on is None:
                self._free.release()
            else:
                self._overdue, self._full_since = self._overdue + 1, time.monotonic()
                asyncio.wrap_future(returned.goes_on).add_done_callback(self._ended)

    async def _take(self) -> bool:
        if not self._free.locked():
            return await self._free.acquire()
        while self._overdue < self._count or time.monotonic() < self._full_since + HUNG_AFTER_S:
            with suppress(TimeoutError):
                async with asyncio.timeout(HUNG_AFTER_S):
                    return await self._free.acquire()
        return False

    def _ended(self, _: object) -> None:
        self._overdue -= 1
        self._free.release()


def own_copy(case: Case) -> Case:
    """For the user's code, so that what it does to the case reaches no other trial."""
    if isinstance(case.input, str) and isinstance(case.expected, str | None) and not case.checks:
        return case.model_copy(
            update={"metadata": copy.deepcopy(case.metadata) if case.metadata else {}}
        )
    return copy.deepcopy(case)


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

    loop, tasks = _user_loop.loop, []
    loop.call_soon_threadsafe(lambda: tasks.append(loop.create_task(work(), name=OUR_TASK)))
    try:
        returned = await _wait(done, timeout_s)
    finally:
        if not done.done():
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())
    if done.cancel():
        # It never began: another call is blocking the loop, which is not this one's fault.
        _user_loop.abandon(loop)
        return await _on_user_loop(call, timeout_s)
    return returned


@contextmanager
def excusing(waited_s: Callable[[], float]) -> Iterator[None]:
    """Within this, time limits leave out the seconds for which we have held the code back."""
    token = _excused.set(waited_s)
    try:
        yield
    finally:
        _excused.reset(token)


@asynccontextmanager
async def time_limit(seconds: float | None) -> AsyncIterator[None]:
    loop, waited_s = asyncio.get_running_loop(), _excused.get()
    end = loop.time() + (seconds or 0)
    timer: asyncio.TimerHandle | None

    def check() -> None:
        nonlocal timer
        if (left := end + waited_s() - loop.time()) > 0:
            timer = loop.call_later(max(left, SHORTEST_EXTENSION_S), check)
        else:
            limit.reschedule(0)

    async with asyncio.timeout(None) as limit:
        timer = None if seconds is None else loop.call_at(end, check)
        try:
            yield
        finally:
            if timer:
                timer.cancel()


async def _wait(done: Future[Returned], timeout_s: float | None) -> Returned:
    try:
        async with time_limit(timeout_s):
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
