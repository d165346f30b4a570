"""Many paid tasks at once, outside a study."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from workbench.engine.pool import for_each
from workbench.records.errors import BudgetReached
from workbench.records.run import Progress

T = TypeVar("T")


class Worklist:
    def __init__(self, name: str, batch: bool, spent_usd: Callable[[], float | None]) -> None:
        self._name, self._spent_usd = name, spent_usd
        self._batch = batch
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
        self._total += len(tasks)

        async def do(place: int) -> None:
            try:
                results[place] = await tasks[place]()
                self._done += 1
            except BudgetReached as reached:  # a later task may need only what is stored
                self.stopped = str(reached)

        await for_each(range(len(tasks)), do, self._batch, None)
        return results
