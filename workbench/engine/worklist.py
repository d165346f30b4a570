"""Many paid tasks at once, outside a study."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from workbench.engine.sampler import MOST_IN_A_BATCH, MOST_IN_FLIGHT
from workbench.records.errors import BudgetReached
from workbench.records.progress import Progress

T = TypeVar("T")


class Worklist:
    def __init__(self, name: str, batch: bool, spent_usd: Callable[[], float | None]) -> None:
        self._name, self._spent_usd = name, spent_usd
        self._width = MOST_IN_A_BATCH if batch else MOST_IN_FLIGHT
        self._done = self._total = 0
        self._started = time.monotonic()
        self.stopped: str | None = None
        """Why the budget left some of the work undone."""

    @property
    def progress(self) -> Progress:
        done, total, elapsed = self._done, self._total, time.monotonic() - self._started
        remaining = elapsed / done * (total - done) if done else None
        return Progress(
            self._name, "judging", done, total, 0, self._spent_usd(), elapsed, remaining
        )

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
                except BudgetReached as reached:  # a later task may need only what is stored
                    self.stopped = str(reached)

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(self._width, len(tasks))):
                    workers.create_task(take_turns())
        except ExceptionGroup as faults:
            raise faults.exceptions[0] from None
        return results
