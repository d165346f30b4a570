"""Model calls outside a study, under a budget: for audits, probes, themes and widgets."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypedDict, TypeVar, Unpack

from workbench.engine.sampler import MOST_IN_A_BATCH, MOST_IN_FLIGHT
from workbench.models.budget import Budget
from workbench.models.calls import Meter, Reply, Request
from workbench.models.gateway import Gateway
from workbench.models.prices import Prices
from workbench.project import StrPath
from workbench.records.errors import BudgetReached, FatalError, refuse, suggest
from workbench.records.options import Options
from workbench.records.progress import Progress
from workbench.records.secrets import Redactor
from workbench.store.database import IN_MEMORY, Store
from workbench.store.journal import StoredJournal
from workbench.store.labels import read_answer, write_answer

T = TypeVar("T")


class ConsultOptions(TypedDict, total=False):
    """As for `run`."""

    budget_usd: float | None
    store: StrPath | None
    prices: dict[str, Any] | None
    batch: bool
    concurrency: int | None
    timeout: float | None
    progress: bool


class Consultation:
    """A gateway with a budget, and a store that keeps each paid answer."""

    def __init__(self, name: str, store: Store, options: Options) -> None:
        self.name, self.store, self.options = name, store, options
        self.budget = Budget(options.budget_usd)
        self.redact = Redactor()
        self._journal = StoredJournal(store, f"({name})", self.redact)
        self.gateway = Gateway(
            self.budget,
            prices=Prices(options.prices),
            journal=self._journal,
            batch=options.batch,
            concurrency=options.concurrency,
        )
        self.stopped: str | None = None
        """Why some of the work was left undone."""
        self._has_unpriced_calls = False
        self._done = self._total = 0
        self._started = time.monotonic()

    @property
    def spent_usd(self) -> float | None:
        return None if self._has_unpriced_calls else self.budget.spent_usd

    @property
    def progress(self) -> Progress:
        done, total, elapsed = self._done, self._total, time.monotonic() - self._started
        remaining = elapsed / done * (total - done) if done else None
        return Progress(self.name, "asking", done, total, 0, self.spent_usd, elapsed, remaining)

    async def call(self, request: Request) -> Reply:
        """One reply, which is not kept. Raises `CallError` or `BudgetReached`."""
        self.check([request])
        return await self.gateway.call(request, Meter("", self.options.timeout))

    def check(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self.gateway.check(request)
            self._has_unpriced_calls |= not self.gateway.prices.knows(request["model"])

    def recall(self, key: str) -> Any:
        """The answer that was kept under a key, or None."""
        return read_answer(self.store, key)

    def keep(self, key: str, answer: Any) -> None:
        """Commit an answer, unless it is None. Its calls must have had `key` as `Meter.key`."""
        if answer is not None:
            write_answer(self.store, key, self.redact(answer))
        self._journal.delete(f"{key}/")

    async def each(self, tasks: Sequence[Callable[[], Awaitable[T]]]) -> list[T | None]:
        """The tasks' results in order; None for each that the budget did not reach."""
        results: list[T | None] = [None] * len(tasks)
        queue = enumerate(tasks)
        self._total += len(tasks)

        async def take_turns() -> None:
            for place, task in queue:
                try:
                    results[place] = await task()
                    self._done += 1
                except BudgetReached as reached:  # a later task may need only what is kept
                    self.stopped = str(reached)

        width = MOST_IN_A_BATCH if self.options.batch else MOST_IN_FLIGHT
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(width, len(tasks))):
                    workers.create_task(take_turns())
        except ExceptionGroup as faults:
            raise faults.exceptions[0] from None
        return results


@asynccontextmanager
async def consult(
    name: str = "consultation", **options: Unpack[ConsultOptions]
) -> AsyncIterator[Consultation]:
    """Use inside a coroutine that `Job` runs. With no `store`, nothing outlasts the block."""
    checked = checked_options(options)
    with Store(options.get("store", IN_MEMORY)) as store:
        consultation = Consultation(name, store, checked)
        try:
            async with consultation.gateway:
                yield consultation
        except FatalError as fault:
            raise type(fault)(consultation.redact(str(fault))) from None


def checked_options(options: ConsultOptions) -> Options:
    known = list(ConsultOptions.__annotations__)
    refuse(f"{k!r} is not an option here. {suggest(k, known)}" for k in options if k not in known)
    return Options(**options)
