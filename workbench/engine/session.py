"""Opens, and closes again, everything that a run needs: store, lock, budget and clients."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from workbench.agents.base import Services
from workbench.engine.ledger import Ledger
from workbench.engine.setup import Setup
from workbench.models.budget import Budget
from workbench.models.gateway import Gateway
from workbench.models.prices import Prices
from workbench.records.hashing import digest
from workbench.records.run import RunRecord
from workbench.store.database import Store
from workbench.user_code import Runner, run_here

# Modest, because the user's agent has rate limits of its own that we cannot see.
OWN_AGENT_CONCURRENCY = 8
SETUPS = 32


@asynccontextmanager
async def open_session(
    setup: Setup, blank: RunRecord, reopen: str | None = None
) -> AsyncIterator[tuple[Ledger, Services]]:
    options = setup.options
    budget, prices = Budget(options.budget_usd), Prices(options.prices)
    async with AsyncExitStack() as stack:
        runner: Runner = run_here
        seats = OWN_AGENT_CONCURRENCY
        if options.executor is not None:
            from workbench.engine.cluster import ClusterRunner

            runner = cluster = await stack.enter_async_context(ClusterRunner(options.executor))
            seats = cluster.seats
        store = stack.enter_context(Store(options.store))
        if options.name and store.is_on_disk:
            await stack.enter_async_context(_sole_runner(store, options.name))
        ledger = Ledger(store, setup, blank, reopen)
        gateway = Gateway(
            budget,
            prices=prices,
            journal=ledger.journal,
            batch=options.batch,
            concurrency=options.concurrency,
        )
        await stack.enter_async_context(gateway)
        for agent in setup.agents.values():
            stack.push_async_callback(agent.close)
        own_agents = asyncio.Semaphore(options.concurrency or seats)
        # A batch must gather all its trials, however much each set-up holds.
        setups = asyncio.Semaphore(sys.maxsize if options.batch else options.concurrency or SETUPS)
        yield ledger, Services(gateway, budget, runner, own_agents, setups)


@asynccontextmanager
async def _sole_runner(store: Store, name: str) -> AsyncIterator[None]:
    """Two runs under one name would pay twice, so the second waits and then replays the first."""
    while not (lock := store.try_lock(digest(name))):
        await asyncio.sleep(0.2)
    try:
        yield
    finally:
        lock.release()
