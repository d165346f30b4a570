"""The user's own agent: what a function and a URL share, and the function itself."""

import asyncio
import copy
import re
import sys
from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any

from workbench.agents.base import Agent, Attempt, Services, describe_function
from workbench.formats.messages import read_tool_call
from workbench.records.case import Case
from workbench.records.errors import CallError, InputError
from workbench.records.hashing import as_text, digest, jsonable
from workbench.records.limits import size_problem
from workbench.records.trial import Usage
from workbench.records.variant import Variant
from workbench.user_code import bound_values, require_parameters, wants_text

ANSWER_SHAPE = 'text, or {"output": ..., "tool_calls": [{"name": ..., "arguments": ...}]}'

CALLS_KEY = re.compile(r"tools?[ _-]?(?:calls?|called|uses?|used)|calls", re.IGNORECASE)
MOST_COST_USD = 1e6
LEAST_USD = 1e-9
"""Set aside for a trial of unknown cost, so that none starts once the budget is spent."""
MOST_AT_ONCE = 1_000
ANSWER_KEYS = {"tool_calls", "cost_usd", "usage", "model", "error", "metadata"}


class OwnAgent(Agent):
    """An agent whose insides we cannot see. Its cost is unknown unless it reports one.

    With no `max_cost_usd`, its dearest trial so far is set aside for each one. So that there is
    such a trial to go by, the first runs alone, and each that ends lets one more run at once.
    """

    def __init__(self, variant: Variant, **described: Any) -> None:
        super().__init__(variant, **described)
        self._dearest_usd = LEAST_USD
        self._is_unmetered = False
        self._ramp = asyncio.Semaphore(1 if variant.max_cost_usd is None else sys.maxsize)

    @abstractmethod
    async def ask(self, case: Case, attempt: Attempt, services: Services) -> Any:
        """The agent's raw answer. Adds the time that it took to the meter."""

    async def attempt(self, case: Case, attempt: Attempt, services: Services) -> None:
        try:
            async with self._ramp, services.own_agents:
                await self._within_budget(case, attempt, services)
        finally:
            self._ramp.release()
        if self._dearest_usd == LEAST_USD and not self._is_unmetered:
            self._is_unmetered = True  # it reports no cost, so there is nothing to wait for
            for _ in range(MOST_AT_ONCE):
                self._ramp.release()

    async def _within_budget(self, case: Case, attempt: Attempt, services: Services) -> None:
        ceiling, meter, prices = self.variant.max_cost_usd, attempt.meter, services.gateway.prices
        meter.cost_usd = 0.0 if ceiling == 0 else None
        async with services.budget.reserve(
            self._dearest_usd if ceiling is None else ceiling
        ) as hold:
            try:
                _read_answer(await self.ask(case, attempt, services), attempt)
            finally:
                if meter.cost_usd is None and meter.usage != Usage():
                    meter.cost_usd = prices.cost(meter.model or "", meter.usage)
                charge = meter.cost_usd
                if charge is None and meter.usage != Usage() and ceiling is None:
                    services.budget.unpriced_models.add(meter.model or "")
                    charge = prices.charge(meter.model or "", meter.usage)
                if charge is not None:
                    hold.settle(charge)
                    self._dearest_usd = max(self._dearest_usd, charge)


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
        # An agent that appends to the case's messages must not change the next trial's input.
        is_immutable = isinstance(case.input, str) and not case.metadata
        given = str(case) if self._wants_text else case if is_immutable else copy.deepcopy(case)
        call = partial(self._task, given, *([attempt.state] if self.variant.setup else []))
        returned = await services.runner(call, attempt.meter.timeout_s)
        attempt.meter.working_s = returned.seconds
        if returned.error:
            hint = ". A task is given a case: use case.input" if "'Case'" in returned.error else ""
            raise CallError(returned.problem + hint)
        return returned.value


def _read_answer(answer: Any, attempt: Attempt) -> None:
    if problem := size_problem(answer):
        raise CallError(f"the agent's answer cannot be kept: {problem}")
    if isinstance(answer, (str, int, float, list)):
        answer = {"output": answer}
    elif hasattr(type(answer), "model_dump"):  # a pydantic model: our shape, or a structured answer
        fields = jsonable(answer)
        answer = fields if "output" in fields else {"output": fields}
    is_mapping = isinstance(answer, Mapping)
    if not (is_mapping and ("output" in answer or (answer and answer.keys() <= ANSWER_KEYS))):
        raise CallError(f"the agent returned {answer!r:.80}; it must return {ANSWER_SHAPE}")
    _read_account(answer, attempt)
    if answer.get("error"):
        raise CallError(f"the agent reported: {as_text(answer['error'])}")
    if "tool_calls" not in answer and (
        slip := next(filter(CALLS_KEY.fullmatch, map(str, answer)), "")
    ):
        raise CallError(
            f"the agent returned {slip!r}, which would be ignored; call it 'tool_calls'"
        )
    calls = answer.get("tool_calls") or []
    if not isinstance(calls, (list, tuple)):
        raise CallError(f"the agent's tool_calls are {calls!r:.80}; it must return {ANSWER_SHAPE}")
    try:
        attempt.tool_calls += [read_tool_call(call, require_name=True) for call in jsonable(calls)]
    except InputError as error:
        raise CallError(f"{error} The agent must return {ANSWER_SHAPE}") from None
    output = answer.get("output")
    attempt.output = "" if output is None and calls else as_text(output)
    if isinstance(answer.get("metadata"), Mapping):
        attempt.metadata |= jsonable(answer["metadata"])


def _read_account(answer: Mapping[str, Any], attempt: Attempt) -> None:
    meter, cost, usage = attempt.meter, jsonable(answer.get("cost_usd")), answer.get("usage")
    if isinstance(cost, (int, float)) and 0 <= cost <= MOST_COST_USD:
        meter.cost_usd = float(cost)
    if isinstance(answer.get("model"), str):
        meter.model = answer["model"]
    if isinstance(counts := jsonable(usage), dict):
        meter.usage = Usage(
            **{n: v for n in Usage.__slots__ if isinstance(v := counts.get(n), int)}
        )
