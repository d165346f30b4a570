"""A session: the store, budget, gateway, masking and progress of one call that may cost money.

All paid work runs in one, on a loop of its own in a background thread. That works alike in a
script, in a kernel whose own loop is running, and in a widget that must leave the kernel free.
Work that is nested, such as a night and its retests, shares the session, and so the budget.
"""

from __future__ import annotations

import asyncio
import gc
import secrets
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack, ExitStack
from typing import Any, Generic, TypeVar

from workbench.agents.base import Services
from workbench.models.budget import Budget
from workbench.models.calls import Request
from workbench.models.gateway import Gateway
from workbench.models.prices import Prices
from workbench.models.recording.recorder import Recorder
from workbench.records.errors import BudgetReached, FatalError
from workbench.records.hashing import digest
from workbench.records.options import Options
from workbench.records.run import Progress
from workbench.records.secrets import Redactor
from workbench.records.trial import total_cost
from workbench.store.database import Store
from workbench.store.journal import StoredJournal
from workbench.user_code import LoopThread, Runner, Seats
from workbench.views.progress import ProgressBar

T = TypeVar("T")

TICK_S = 0.2
SILENCE_S = 30.0
SPENT = "spent/"
STARTING = "starting"
"""The phase in which a local model is fetched and loaded."""
# Modest, because the user's agent has rate limits of its own that we cannot see.
OWN_AGENT_CONCURRENCY = 8
SETUPS = 32
# The gateway paces model calls. These only bound memory, or let a whole batch gather.
MOST_IN_FLIGHT = 1_000
MOST_IN_A_BATCH = 100_000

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


class Session:
    """`store`, `journal`, `gateway` and `services` are open while the work runs."""

    def __init__(self, name: str, options: Options, redact: Redactor | None = None) -> None:
        self.name, self.options, self.redact = name, options, redact or Redactor()
        self.budget, self.prices = Budget(options.budget_usd), Prices(options.prices)
        self.phase = "waiting for the store"
        self.done = self.total = 0
        self.errors: list[str] = []
        """Why each trial or question that ended in an error did."""
        self.stopped: str | None = None
        """Why the budget left some of the work undone."""
        self.has_unknown_costs = False
        self.account: str | None = None
        """The name to note its spending under, for `spent_under`."""
        self._worked = 0
        self._started = self._working_since = self._heard_at = time.monotonic()
        self._heard: object = None

    def start(self, work: Callable[[Session], Awaitable[T]]) -> Job[T]:
        """Do the work in the background."""
        with self.options.in_project():
            return Job(self._open_for(work))

    def wait(self, job: Job[T], announcement: str = "") -> T:
        """Block until the end, under a progress bar. An interrupt stops the spending first."""
        try:
            if not self.options.progress:
                return job.result()
            with ProgressBar() as bar:
                if announcement:
                    bar.say(announcement)
                return job.result(lambda: bar.update(self.progress))
        except KeyboardInterrupt:
            job.stop()  # it may have come while the bar was opening
            raise

    @property
    def spent_usd(self) -> float | None:
        """None where some of it has no known price."""
        is_unknown = self.has_unknown_costs or self.budget.unpriced_models
        return None if is_unknown else self.budget.spent_usd

    @property
    def progress(self) -> Progress:
        moment, done, total = time.monotonic(), self.done, self.total
        pace = (moment - self._working_since) / self._worked if self._worked else None
        elapsed, remaining = moment - self._started, pace and pace * (total - done)
        phase = self.phase
        if hasattr(self, "gateway") and (waiting := self.gateway.waiting or self._silence(moment)):
            phase, remaining = waiting, None
        return Progress(
            self.name, phase, done, total, len(self.errors), self.spent_usd, elapsed, remaining
        )

    def _silence(self, moment: float) -> str:
        """A service that hangs raises nothing until the timeout, which is minutes away."""
        heard = self.phase, self.done, self.budget.calls_ended
        if heard != self._heard:
            self._heard, self._heard_at = heard, moment
        silent_s = moment - self._heard_at
        is_expected = self.options.batch or self.phase == STARTING
        return "" if is_expected or silent_s < SILENCE_S else f"no reply for {silent_s:.0f} s"

    def check(self, requests: Iterable[Request]) -> None:
        """Refuse requests that are known to fail, before any is sent."""
        for request in requests:
            self.gateway.check(request)

    async def each(self, tasks: Sequence[Callable[[], Awaitable[T]]]) -> list[T | None]:
        """The tasks' results in order; None for each that the budget did not reach.

        They start in order. Any other exception cancels the rest, and is raised.
        """
        results: list[T | None] = [None] * len(tasks)
        queue = iter(enumerate(tasks))
        self.total += len(tasks)
        self._worked, self._working_since = 0, time.monotonic()

        async def take_turns() -> None:
            for place, task in queue:
                try:
                    results[place] = await task()
                except BudgetReached as reached:  # a later task may need only what is stored
                    self.stopped = self.stopped or str(reached)
                else:
                    self.done += 1
                    self._worked += 1

        width = MOST_IN_A_BATCH if self.options.batch else self.options.concurrency
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(width or MOST_IN_FLIGHT, len(tasks))):
                    workers.create_task(take_turns())
        except ExceptionGroup as faults:
            fault = faults.exceptions[0]
        else:
            return results
        raise fault  # outside the handler: IPython prints a raw traceback for what a group led to

    async def _open_for(self, work: Callable[[Session], Awaitable[T]]) -> T:
        options = self.options
        try:
            async with AsyncExitStack() as stack:
                gc.freeze()  # or each full collection would walk the whole of the user's notebook
                stack.callback(gc.unfreeze)
                tools, tasks, seats = await self._runners(stack)
                self.store = stack.enter_context(Store(options.store))
                if options.name and self.store.is_on_disk:
                    stack.enter_context(await self._turn_under(options.name))
                self.journal = StoredJournal(self.store, self.name, self.redact)
                stack.callback(self._note_spending)
                self.gateway = Gateway(
                    self.budget,
                    prices=self.prices,
                    journal=self.journal,
                    batch=options.batch,
                    concurrency=options.concurrency,
                )
                await stack.enter_async_context(self.gateway)
                recorder = await stack.enter_async_context(Recorder(self.gateway, self.redact))
                own_agents = asyncio.Semaphore(seats)
                # A batch must gather all its trials, however much each set-up holds.
                setups = sys.maxsize if options.batch else options.concurrency or SETUPS
                limits = own_agents, asyncio.Semaphore(setups)
                self.services = Services(self.gateway, recorder, self.budget, tools, tasks, *limits)
                self.phase = "running"
                return await work(self)
        except FatalError as fault:
            raise type(fault)(self.redact(str(fault))) from None

    def _note_spending(self) -> None:
        if self.account and self.spent_usd != 0:
            journal = StoredJournal(self.store, self.account, self.redact)
            journal.put(SPENT + secrets.token_hex(8), {"usd": self.spent_usd})

    async def _runners(self, stack: AsyncExitStack) -> tuple[Runner, Runner, int]:
        """What runs the user's tools, what their tasks, and how many tasks to keep in flight."""
        chosen = self.options.concurrency
        if self.options.executor is None:
            seats = chosen or OWN_AGENT_CONCURRENCY
            return Seats(chosen or MOST_IN_FLIGHT), Seats(seats), seats
        from workbench.engine.cluster import ClusterRunner

        cluster = await stack.enter_async_context(ClusterRunner(self.options.executor))
        return cluster, cluster, chosen or cluster.seats

    async def _turn_under(self, name: str) -> ExitStack:
        """Two runs under one name would pay twice, so the second waits, and replays the first."""
        while not (held := self.store.try_lock(digest(name))):
            await asyncio.sleep(TICK_S)
        return held


def spent_under(store: Store, account: str) -> float | None:
    """What the sessions with this `account` have spent. None if some of that is unknown."""
    notes = StoredJournal(store, account, Redactor()).scan(SPENT).values()
    return total_cost(note["usd"] for note in notes)
