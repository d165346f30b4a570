"""Sends a run's trials to Phoenix as they finish, from a thread that the run never waits for."""

import asyncio
import atexit
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from workbench.records.run import RunRecord
from workbench.records.secrets import Redactor
from workbench.records.trial import Trial
from workbench.traces.phoenix.client import TRIALS_PROJECT, PhoenixApi, batches, check_project
from workbench.traces.phoenix.trial_spans import spans_of, trace_ids, verdicts_of
from workbench.traces.records import IN_PHOENIX
from workbench.user_code import TRACE_PARENT, LoopThread

TRIALS_IN_A_BATCH = 100
GATHER_S, PAUSE_AFTER_FAULT_S = 0.1, 30
# How long a script that has ended waits in silence: for a first answer, and for a later one.
FIRST_PATIENCE_S, LATER_PATIENCE_S = 2, 10

_log = logging.getLogger("workbench")
_thread = LoopThread("workbench-traces")


class Exporter:
    def __init__(self, project: bool | str, redact: Redactor) -> None:
        self._project = check_project(project if isinstance(project, str) else TRIALS_PROJECT)
        self._api, self._redact = PhoenixApi(), redact
        self._lock = threading.Lock()
        self._waiting: list[Trial] = []
        self._sending: Future[None] | None = None
        self._began = self._resume_at = 0.0
        self._has_warned = False
        self._otel: tuple[Any, Any] | None = None
        with suppress(ImportError):  # without it, the user's code makes no spans
            from opentelemetry import context
            from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

            self._otel = context, TraceContextTextMapPropagator()

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Choose the ids of a trial's trace, and make its root the parent of the user's spans."""
        parent = f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"
        with ExitStack() as stack:
            stack.callback(TRACE_PARENT.reset, TRACE_PARENT.set(parent))
            if self._otel:
                context, propagator = self._otel
                token = context.attach(propagator.extract({"traceparent": parent}))
                stack.callback(context.detach, token)
            yield

    def linked(self, trial: Trial) -> Trial:
        """The trial with its trace's ids and address. An address that the agent gave is kept."""
        trace_id, span_id = TRACE_PARENT.get().split("-")[1:3] or trace_ids(trial)
        ids = {"trace_id": trace_id, "span_id": span_id, "project": self._project}
        url = self._api.trace_url(trace_id)
        return replace(trial, metadata={"trace_url": url, **trial.metadata, IN_PHOENIX: ids})

    def send(self, trials: Iterable[Trial], record: RunRecord) -> None:
        """Queue graded trials, and return at once."""
        with self._lock:
            if time.monotonic() < self._resume_at:
                return
            self._waiting += trials
            if self._sending is None:
                self._began = time.monotonic()
                atexit.register(self._finish)
                self._sending = asyncio.run_coroutine_threadsafe(self._drain(record), _thread.loop)

    async def _drain(self, record: RunRecord) -> None:
        asyncio.get_running_loop().set_default_executor(_InlineExecutor())
        while trials := self._take():
            try:
                async with self._api:
                    for batch in batches(trials, TRIALS_IN_A_BATCH):
                        await self._export(batch, record)
            except Exception as error:
                self._give_up(str(error))
            await asyncio.sleep(GATHER_S)

    async def _export(self, unmasked: list[Trial], record: RunRecord) -> None:
        trials = list(map(self._redact.trial, unmasked))
        await self._api.add_spans(self._project, [s for t in trials for s in spans_of(t, record)])
        verdicts = {trace_ids(trial)[1]: verdicts_of(trial, {}) for trial in trials}
        await self._api.annotate(verdicts, just_sent=True)

    def _take(self) -> list[Trial]:
        with self._lock:
            trials, self._waiting = self._waiting, []
            if not trials:
                self._sending = None
                atexit.unregister(self._finish)
            return trials

    def _give_up(self, why: str) -> None:
        with self._lock:
            self._waiting, self._resume_at = [], time.monotonic() + PAUSE_AFTER_FAULT_S
        if not self._has_warned:
            self._has_warned = True
            remedy = "No trial is lost: result.to_phoenix() sends the traces later."
            _log.warning("Some traces were not sent. %s %s", self._redact(why), remedy)

    def _finish(self) -> None:
        """At the end of the process, wait for as long as Phoenix goes on answering."""
        sending, answers = self._sending, self._api.answers
        patience = (
            LATER_PATIENCE_S if answers else self._began + FIRST_PATIENCE_S - time.monotonic()
        )
        while sending and not wait([sending], max(patience, GATHER_S)).done:
            if self._api.answers == answers:
                self._give_up(f"Phoenix at {self._api.address} does not answer.")
                sending.cancel()
                time.sleep(GATHER_S)  # for the connection to close
                return
            answers, patience = self._api.answers, LATER_PATIENCE_S


class _InlineExecutor(ThreadPoolExecutor):
    """Looks up host names on the loop's own thread: a pool takes no work once Python is exiting."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(function(*args, **kwargs))
        return done
