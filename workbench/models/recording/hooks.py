"""The entrance for code in this process: what is wrapped during a run, and put back after it.

Both SDKs, and the frameworks on top of them, send through `httpx2` or `httpx`. A context variable
says whose call it is. Threads and pools do not pass one on, so they are wrapped too.
"""

import asyncio
import importlib
import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, NamedTuple, Protocol

from workbench.models.recording.clients import Exchange
from workbench.models.recording.line import Line, plain_headers
from workbench.models.recording.requests import SeenRequest, route_of
from workbench.models.recording.seen_calls import IsAlive, SeenCalls
from workbench.user_code import OUR_TASK

LIBRARIES = ("httpx2", "httpx")
AGENT_SDK_MARK = "CLAUDE_AGENT_SDK_VERSION"
"""The Claude Agent SDK gives this to the program that makes its calls."""


class Listener(Protocol):
    """A run's recorder."""

    thread: threading.Thread

    @property
    def is_watching(self) -> bool: ...

    def open(self, seen: SeenCalls | None, request: SeenRequest, maker: IsAlive | None) -> Line: ...

    def redirect(self, seen: SeenCalls, environment: Mapping[str, str]) -> dict[str, str]: ...


class Owner(NamedTuple):
    """Whose calls are made here. With no listener, they are left alone."""

    listener: Listener | None = None
    seen: SeenCalls | None = None
    thread: threading.Thread | None = None
    is_at_work: IsAlive | None = None
    """The thread that the user's code handed work to, and whether that work goes on."""


NOBODY = Owner()
_owner: ContextVar[Owner | None] = ContextVar("workbench_owner", default=None)
_listeners: list[Listener] = []
_undo, _lock = ExitStack(), threading.Lock()
if hasattr(os, "register_at_fork"):  # a child has no engine to wait for
    os.register_at_fork(after_in_child=_listeners.clear)


class owned_by:
    def __init__(self, owner: Owner | None) -> None:
        self._owner = owner

    def __enter__(self) -> None:
        self._token = _owner.set(self._owner)

    def __exit__(self, *_: object) -> None:
        _owner.reset(self._token)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Runs may overlap, so the first wraps and the last puts back."""
    with _lock:
        if not _listeners:
            _wrap_all()
        _listeners.append(listener)
    try:
        yield
    finally:
        with _lock:
            _listeners.remove(listener)
            if not _listeners:
                _undo.close()


def _wrap_all() -> None:
    libraries = set()  # one may be an alias of the other
    for name in LIBRARIES:
        with suppress(ImportError):
            libraries.add(importlib.import_module(name))
    for library in libraries:
        _wrap(library.Client, "send", partial(_sending, library))
        _wrap(library.AsyncClient, "send", partial(_sending_async, library))
    _wrap(threading.Thread, "start", _starting)
    _wrap(ThreadPoolExecutor, "submit", _submitting)
    _wrap(subprocess.Popen, "__init__", _spawning)


def _wrap(holder: type, name: str, wrap: Callable[[Any], Any]) -> None:
    original = vars(holder)[name]
    wrapper = wraps(original)(wrap(getattr(holder, name)))
    setattr(holder, name, wrapper)

    @_undo.callback
    def put_back() -> None:
        # Where another library has wrapped ours meanwhile, ours stays in its chain and is idle.
        if vars(holder)[name] is wrapper:
            setattr(holder, name, original)


def _sending(library: Any, send: Any) -> Any:
    def wrapper(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
        exchange = _exchange(library, request)
        if exchange is None:
            return send(client, request, stream=stream, **options)
        with owned_by(NOBODY):  # a transport may send through another client
            response = exchange.carry(partial(send, client, stream=True, **options))
        if not stream:
            response.read()
        return response

    return wrapper


def _sending_async(library: Any, send: Any) -> Any:
    async def wrapper(client: Any, request: Any, *, stream: bool = False, **options: Any) -> Any:
        exchange = _exchange(library, request)
        if exchange is None:
            return await send(client, request, stream=stream, **options)
        with owned_by(NOBODY):
            response = await exchange.carry_async(partial(send, client, stream=True, **options))
        if not stream:
            await response.aread()
        return response

    return wrapper


def _exchange(library: Any, request: Any) -> Exchange | None:
    """None for any request but a model call of the user's code in a run."""
    owner = _owner.get()
    if owner is None or (owner.listener and owner.listener not in _listeners):
        owner = _whoever_watches()
    listener, thread = owner.listener, threading.current_thread()
    if listener is None or thread is listener.thread:
        return None
    if request.method != "POST" or not route_of(url := str(request.url)):
        return None
    try:
        seen = SeenRequest.read(url, plain_headers(request), request.content)
    except library.RequestNotRead:  # an upload
        return None
    if seen is None:
        return None
    line = listener.open(owner.seen, seen, _maker(owner, thread))
    return Exchange(library, request, line, is_streamed=seen.is_streamed)


def _whoever_watches() -> Owner:
    """A thread from before the run may work for a trial. The main one is the user's own."""
    if threading.current_thread() is threading.main_thread():
        return NOBODY
    return next((Owner(each) for each in _listeners[::-1] if each.is_watching), NOBODY)


def _maker(owner: Owner, thread: threading.Thread) -> IsAlive | None:
    loop = asyncio._get_running_loop()
    if loop and (task := asyncio.current_task(loop)) and task.get_name() != OUR_TASK:
        return lambda: not task.done()
    return owner.is_at_work if thread is owner.thread else None


def _starting(start: Any) -> Any:
    def wrapper(thread: threading.Thread) -> None:
        owner = _owner.get()
        is_ours = owner and owner.listener and threading.current_thread() is owner.listener.thread
        if owner and not is_ours:
            run = thread.run

            def run_as_its_starter() -> None:
                vars(thread).pop("run", None)
                with owned_by(owner._replace(thread=thread, is_at_work=thread.is_alive)):
                    run()

            vars(thread)["run"] = run_as_its_starter
        start(thread)

    return wrapper


def _submitting(submit: Any) -> Any:
    def wrapper(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (owner := _owner.get()) is None:
            return submit(pool, function, *args, **kwargs)

        def work() -> Any:
            running = [threading.current_thread()]
            try:
                with owned_by(owner._replace(thread=running[0], is_at_work=lambda: bool(running))):
                    return function(*args, **kwargs)
            finally:
                running.clear()

        with owned_by(None):  # a worker that starts now is the pool's, and not this trial's
            return submit(pool, work)

    return wrapper


def _spawning(spawn: Any) -> Any:
    def wrapper(process: Any, *args: Any, **options: Any) -> None:
        owner, environment = _owner.get() or NOBODY, options.get("env") or {}
        if owner.listener and owner.seen and AGENT_SDK_MARK in environment:
            is_ours = threading.current_thread() is owner.listener.thread
            if not is_ours and not owner.seen.is_over:
                options["env"] = owner.listener.redirect(owner.seen, environment)
        spawn(process, *args, **options)

    return wrapper
