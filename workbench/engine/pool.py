"""Many pieces of work at once, in order, with bounded memory."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")

# The gateway paces model calls. These only bound memory, or let a whole batch gather.
MOST_IN_FLIGHT = 1_000
MOST_IN_A_BATCH = 100_000


async def for_each(
    items: Sequence[T], handle: Callable[[T], Awaitable[None]], batch: bool, width: int | None
) -> None:
    """Start the items in order, `width` at a time. An exception cancels the rest and is raised."""
    queue = iter(items)

    async def take_turns() -> None:
        for item in queue:
            await handle(item)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(MOST_IN_A_BATCH if batch else width or MOST_IN_FLIGHT, len(items))):
                workers.create_task(take_turns())
    except ExceptionGroup as faults:
        raise faults.exceptions[0] from faults.exceptions[0].__cause__
