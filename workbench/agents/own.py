"""The user's own agent: how it is held to the budget, whatever of it can be seen."""

import asyncio
import sys
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any, TypeVar

from workbench.agents.answers import take_answer
from workbench.agents.base import Agent, Attempt, Services
from workbench.models.budget import ROUNDING_USD, Hold
from workbench.models.calls import Meter
from workbench.models.downtime import Downtime, GaveUp, Tries
from workbench.models.pacing import HttpFault
from workbench.models.recording.seen_calls import SeenCalls
from workbench.records.case import Case
from workbench.records.trial import Usage, total_cost
from workbench.records.variant import Variant

T = TypeVar("T")
LEAST_USD = 1e-9
"""Set aside for a trial of unknown cost, so that none starts once the budget is spent."""
MOST_AT_ONCE = 1_000


class OwnAgent(Agent):
    """Its cost is unknown unless its calls are seen, or it reports one.

    With no `max_cost_usd`, its dearest trial so far is set aside for each one. So that there is
    such a trial to go by, the first runs alone, and each that ends lets one more run at once.
    Until it has a trial of its own, it goes by the dearest of the other variants'.
    An agent whose calls are seen needs none of that, since each call is held to the budget.
    """

    def __init__(self, variant: Variant, **described: Any) -> None:
        super().__init__(variant, **described)
        self._is_unramped = False
        self._reports_more = False
        """Whether it has reported a cost beyond that of its seen calls."""
        self._ramp = asyncio.Semaphore(1 if variant.max_cost_usd is None else sys.maxsize)
        self._downtime = Downtime(f"the agent {variant.name!r}", self.may_be_down)

    def may_be_down(self, fault: HttpFault) -> bool:
        return True

    def is_seen(self, meter: Meter) -> bool:
        """Whether its calls are known to pass through the recorder."""
        return False

    def watching(
        self, case: Case, attempt: Attempt, services: Services, hold: Hold
    ) -> AbstractAsyncContextManager[SeenCalls | None]:
        return nullcontext()

    async def patiently(self, ask: Callable[[], Awaitable[T]], services: Services) -> T:
        """Try again after an `HttpFault`, and wait out an overload as for a model."""

        async def attempt(tries: Tries) -> T:
            self._downtime.depart(tries)
            return await ask()

        services.gateway.own_agents.add(self._downtime)
        try:
            return await self._downtime.see_through(attempt)
        except GaveUp:  # nothing tells an outage from one bad input here, so the run goes on
            return await ask()

    @abstractmethod
    async def ask(self, case: Case, attempt: Attempt, services: Services) -> Any:
        """The agent's raw answer. Adds the time that it took to the meter."""

    async def attempt(self, case: Case, attempt: Attempt, services: Services) -> None:
        # The seat comes first, so that the variants keep their turns.
        async with services.own_agents, self._ramp:
            try:
                await self._piloted(case, attempt, services)
            finally:
                self._ramp.release()
        is_silent = attempt.meter.cost_usd is None and not services.dearest_usd[self.variant.name]
        if not self._is_unramped and (is_silent or self.is_seen(attempt.meter)):
            self._is_unramped = True  # there is no more to learn of its cost
            for _ in range(MOST_AT_ONCE):
                self._ramp.release()

    async def _piloted(self, case: Case, attempt: Attempt, services: Services) -> None:
        if self.variant.max_cost_usd is None and not services.dearest_usd:
            async with services.pilot:
                if not services.dearest_usd:
                    return await self._within_budget(case, attempt, services)
        return await self._within_budget(case, attempt, services)

    async def _within_budget(self, case: Case, attempt: Attempt, services: Services) -> None:
        """A trial may hold several runs of the agent, so each only adds to the trial's meter."""
        whole, before = attempt.meter, attempt.meter.cost_usd
        said = Meter(whole.key, whole.timeout_s, cost_usd=None)
        async with self._room(whole, services) as hold:
            try:
                async with self.watching(case, attempt, services, hold) as attempt.seen:
                    attempt.meter = said
                    answer = await self.ask(case, attempt, services)
                take_answer(answer, attempt)
            finally:
                seen, attempt.seen, attempt.meter = attempt.seen, None, whole
                if seen and seen.calls:
                    cost, counted = self._with_seen(said, seen, hold)
                else:
                    cost, counted = self._as_reported(said, hold, services)
                    whole.usage, whole.model = whole.usage + said.usage, said.model or whole.model
                whole.cost_usd = total_cost([before, cost])
                whole.working_s += said.working_s
                dearest, name = services.dearest_usd, self.variant.name
                dearest[name] = max(dearest.get(name, 0), counted)

    @asynccontextmanager
    async def _room(self, meter: Meter, services: Services) -> AsyncIterator[Hold]:
        budget, dearest, ceiling = services.budget, services.dearest_usd, self.variant.max_cost_usd

        def likely() -> float:
            known = dearest.get(self.variant.name, max(dearest.values(), default=0))
            return (known or LEAST_USD) if ceiling is None else ceiling

        # The hold ends with the first seen call, so it alone would let trials crowd in.
        is_seen = self.is_seen(meter)
        is_all_seen = is_seen and not self._reports_more
        is_replay = is_all_seen and bool(meter.stored)
        async with (
            budget.expecting(likely) if (is_seen or ceiling) and not is_replay else nullcontext(),
            budget.reserve(0 if is_all_seen else likely()) as hold,
        ):
            yield hold

    def _with_seen(self, said: Meter, seen: SeenCalls, hold: Hold) -> tuple[float | None, float]:
        """The run's cost, and what it counts for. What the agent reports includes what was seen."""
        unseen = (said.cost_usd or 0.0) - seen.counted_usd
        hold.settle(unseen if unseen > ROUNDING_USD else 0.0)
        self._reports_more |= bool(hold.spent_usd)
        if seen.cost_usd is None:
            return said.cost_usd, seen.counted_usd + hold.spent_usd
        return seen.cost_usd + hold.spent_usd, seen.counted_usd + hold.spent_usd

    def _as_reported(
        self, said: Meter, hold: Hold, services: Services
    ) -> tuple[float | None, float]:
        ceiling, prices = self.variant.max_cost_usd, services.gateway.prices
        model = said.model or ""
        cost = 0.0 if said.cost_usd is None and ceiling == 0 else said.cost_usd
        if cost is None and said.usage != Usage():
            cost = prices.cost(model, said.usage)
        charge = cost
        if charge is None and said.usage != Usage() and ceiling is None:
            services.budget.unpriced_models.add(model)
            charge = prices.charge(model, said.usage)
        if charge is not None:
            hold.settle(services.recorder.beyond_strays(charge))
        return cost, charge or 0.0
