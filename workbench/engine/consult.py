"""Model calls outside a study, under a budget: for audits, probes, themes and widgets."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypedDict, TypeVar, Unpack

from workbench.engine.worklist import Worklist
from workbench.graders.asking import ask
from workbench.models.budget import Budget
from workbench.models.calls import Meter, Reply, Request
from workbench.models.gateway import Gateway
from workbench.models.prices import Prices
from workbench.project import StrPath
from workbench.records.errors import CallError, FatalError, refuse, suggest
from workbench.records.hashing import digest
from workbench.records.options import Options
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
        self.store, self.options = store, options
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
        self.work = Worklist(name, options.batch, lambda: self.spent_usd)
        self.errors: list[str] = []
        """Why each call that failed for good did."""
        self._has_unpriced_calls = False

    @property
    def spent_usd(self) -> float | None:
        return None if self._has_unpriced_calls else self.budget.spent_usd

    @property
    def problems(self) -> list[str]:
        """What was left undone, ready to print."""
        failed = [f"{len(self.errors):,} went unanswered. The first: {e}" for e in self.errors[:1]]
        stopped = f"{self.work.stopped} What was paid for is kept, so a second call goes on."
        return [stopped, *failed] if self.work.stopped else failed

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

    async def answer(self, request: Request, read: Callable[[str], T | None]) -> T | None:
        """What `read` makes of the reply, kept as JSON data. None where the call failed."""
        key = f"answers/{digest(request)}"
        answer: T | None = self.recall(key)
        if answer is None:
            self.check([request])
            try:
                answer = await ask(self.gateway, request, Meter(key, self.options.timeout), read)
            except CallError as error:
                self.errors.append(self.redact(str(error)))
            self.keep(key, answer)
        return self.redact(answer)

    async def each(self, tasks: Sequence[Callable[[], Awaitable[T]]]) -> list[T | None]:
        """The tasks' results in order; None for each that the budget did not reach."""
        return await self.work.each(tasks)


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
