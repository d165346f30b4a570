"""The user's own agent: what a function and a URL share, and the function itself."""

import asyncio
import re
import sys
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from workbench.agents.answers import read_answer
from workbench.agents.base import Agent, Attempt, Services, describe_function
from workbench.models.downtime import Downtime, GaveUp, Tries
from workbench.models.pacing import HttpFault
from workbench.models.providers.complaints import SPEND_WORDS
from workbench.records.case import Case
from workbench.records.errors import CallError, InputError
from workbench.records.hashing import digest
from workbench.records.trial import Usage
from workbench.records.variant import Variant
from workbench.user_code import bound_values, own_copy, require_parameters, wants_text

T = TypeVar("T")
# How Anthropic's and OpenAI's SDKs, and Pydantic AI, tell of a service that is too busy.
BUSY = re.compile(r"(?:^anthropic\.\w+|Error code|status_code): (429|503|529)\b(?!.*too large)")
LEAST_USD = 1e-9
"""Set aside for a trial of unknown cost, so that none starts once the budget is spent."""
MOST_AT_ONCE = 1_000


class OwnAgent(Agent):
    """An agent whose insides we cannot see. Its cost is unknown unless it reports one.

    With no `max_cost_usd`, its dearest trial so far is set aside for each one. So that there is
    such a trial to go by, the first runs alone, and each that ends lets one more run at once.
    Until it has a trial of its own, it goes by the dearest of the other variants'.
    """

    def __init__(self, variant: Variant, **described: Any) -> None:
        super().__init__(variant, **described)
        self._is_unmetered = False
        self._ramp = asyncio.Semaphore(1 if variant.max_cost_usd is None else sys.maxsize)
        self._downtime = Downtime(f"the agent {variant.name!r}", self.may_be_down)

    def may_be_down(self, fault: HttpFault) -> bool:
        return True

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
        if is_silent and not self._is_unmetered:
            self._is_unmetered = True  # it reports no cost, so there is nothing to wait for
            for _ in range(MOST_AT_ONCE):
                self._ramp.release()

    async def _piloted(self, case: Case, attempt: Attempt, services: Services) -> None:
        if self.variant.max_cost_usd is None and not services.dearest_usd:
            async with services.pilot:
                if not services.dearest_usd:
                    return await self._within_budget(case, attempt, services)
        return await self._within_budget(case, attempt, services)

    async def _within_budget(self, case: Case, attempt: Attempt, services: Services) -> None:
        ceiling, meter, prices = self.variant.max_cost_usd, attempt.meter, services.gateway.prices
        meter.cost_usd = 0.0 if ceiling == 0 else None
        name, dearest = self.variant.name, services.dearest_usd
        likely = dearest.get(name, max(dearest.values(), default=0)) or LEAST_USD
        async with services.budget.reserve(likely if ceiling is None else ceiling) as hold:
            try:
                read_answer(await self.ask(case, attempt, services), attempt)
            finally:
                if meter.cost_usd is None and meter.usage != Usage():
                    meter.cost_usd = prices.cost(meter.model or "", meter.usage)
                charge = meter.cost_usd
                if charge is None and meter.usage != Usage() and ceiling is None:
                    services.budget.unpriced_models.add(meter.model or "")
                    charge = prices.charge(meter.model or "", meter.usage)
                if charge is not None:
                    hold.settle(charge)
                dearest[name] = max(dearest.get(name, 0), charge or 0)


class FunctionAgent(OwnAgent):
    def __init__(self, variant: Variant) -> None:
        assert variant.task
        require_parameters(variant.task, "task", "case", *(["state"] if variant.setup else []))
        bound = bound_values(variant.task)
        arguments = {"task_arguments": digest(bound)[:12]} if bound else {}
        super().__init__(variant, task=describe_function(variant.task), **arguments)
        self._task, self._wants_text = variant.task, wants_text(variant.task)

    def check(self, case: Case) -> None:
        if self._wants_text and case.later_turns:
            raise InputError(f"{case.label} has later_turns, so the task must take the whole case.")

    async def ask(self, case: Case, attempt: Attempt, services: Services) -> Any:
        once = partial(self._ask_once, case, attempt, services)
        # A second try would find the state as the first one left it.
        return await (once() if self.variant.setup else self.patiently(once, services))

    async def _ask_once(self, case: Case, attempt: Attempt, services: Services) -> Any:
        given = str(case) if self._wants_text else own_copy(case)
        call = partial(self._task, given, *([attempt.state] if self.variant.setup else []))
        returned = await services.run_task(call, attempt.meter.timeout_s)
        attempt.meter.working_s = returned.seconds
        if returned.error:
            if (busy := BUSY.search(returned.error)) and not SPEND_WORDS.search(returned.error):
                raise HttpFault(returned.problem, int(busy[1]))
            hint = ". A task is given a case: use case.input" if "'Case'" in returned.error else ""
            raise CallError(returned.problem + hint)
        return returned.value
