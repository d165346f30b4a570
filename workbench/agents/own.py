"""The user's own agent: what a function and a URL share, and the function itself."""

from __future__ import annotations

import copy
import json
import math
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from workbench.agents.base import Agent, Attempt, Services, describe_function
from workbench.records.case import Case
from workbench.records.errors import CallError
from workbench.records.hashing import as_text, jsonable
from workbench.records.limits import size_problem
from workbench.records.trial import ToolCall, Usage
from workbench.records.variant import Variant
from workbench.user_code import require_parameters

ANSWER_SHAPE = 'text, or {"output": ..., "tool_calls": [{"name": ..., "arguments": ...}]}'


class OwnAgent(Agent):
    """An agent whose insides we cannot see. Its cost is unknown unless it reports one."""

    _dearest_usd = 0.0
    """Stands in for `max_cost_usd` under the default cap."""

    @abstractmethod
    async def ask(self, case: Case, attempt: Attempt, services: Services) -> Any:
        """The agent's raw answer. Adds the time that it took to the meter."""

    async def attempt(self, case: Case, attempt: Attempt, services: Services) -> None:
        ceiling, meter = self.variant.max_cost_usd, attempt.meter
        meter.cost_usd = 0.0 if ceiling == 0 else None
        async with services.own_agents:
            worst = self._dearest_usd if ceiling is None else ceiling
            async with services.budget.reserve(worst) as hold:
                try:
                    _read_answer(await self.ask(case, attempt, services), attempt)
                finally:
                    if meter.cost_usd is not None:
                        hold.settle(meter.cost_usd)
                        self._dearest_usd = max(self._dearest_usd, meter.cost_usd)


class FunctionAgent(OwnAgent):
    def __init__(self, variant: Variant) -> None:
        assert variant.task
        require_parameters(variant.task, "task", "case", *(["state"] if variant.setup else []))
        super().__init__(variant, task=describe_function(variant.task))
        self._task = variant.task

    async def ask(self, case: Case, attempt: Attempt, services: Services) -> Any:
        # An agent that appends to the case's messages must not change the next trial's input.
        is_immutable = isinstance(case.input, str) and not case.metadata
        own_copy = case if is_immutable else copy.deepcopy(case)
        call = partial(self._task, own_copy, *([attempt.state] if self.variant.setup else []))
        returned = await services.runner(call, attempt.meter.timeout_s)
        attempt.meter.working_s = returned.seconds
        if returned.error:
            raise CallError(returned.problem)
        return returned.value


def _read_answer(answer: Any, attempt: Attempt) -> None:
    if problem := size_problem(answer):
        raise CallError(f"the agent's answer cannot be kept: {problem}")
    answer = jsonable(answer) if hasattr(type(answer), "model_dump") else answer
    if not (isinstance(answer, Mapping) and answer.keys() & {"output", "tool_calls"}):
        if not isinstance(answer, (str, int, float, list, Mapping)):
            raise CallError(f"the agent returned {answer!r:.80}; it must return {ANSWER_SHAPE}")
        answer = {"output": answer}
    _read_account(answer, attempt)
    if answer.get("error"):
        raise CallError(f"the agent reported: {as_text(answer['error'])}")
    calls = answer.get("tool_calls") or []
    if not isinstance(calls, (list, tuple)):
        raise CallError(f"the agent's tool_calls are {calls!r:.80}; it must return {ANSWER_SHAPE}")
    attempt.tool_calls += map(_read_tool_call, jsonable(calls))
    output = answer.get("output")
    attempt.output = "" if output is None and calls else as_text(output)
    if isinstance(answer.get("metadata"), Mapping):
        attempt.metadata |= jsonable(answer["metadata"])


def _read_account(answer: Mapping[str, Any], attempt: Attempt) -> None:
    meter, cost, usage = attempt.meter, jsonable(answer.get("cost_usd")), answer.get("usage")
    if isinstance(cost, (int, float)) and math.isfinite(cost) and cost >= 0:
        meter.cost_usd = float(cost)
    if isinstance(answer.get("model"), str):
        meter.model = answer["model"]
    if isinstance(counts := jsonable(usage), dict):
        meter.usage = Usage(
            **{n: v for n in Usage.__slots__ if isinstance(v := counts.get(n), int)}
        )


def _read_tool_call(call: Any) -> ToolCall:
    """Our own shape, a bare name, or a call as Anthropic's or OpenAI's SDK gives it."""
    if isinstance(call, str):
        return ToolCall(call)
    if isinstance(call, dict) and isinstance(call.get("function"), dict):
        call = call["function"]
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        raise CallError(
            f"the tool call {call!r:.80} has no name; the agent must return {ANSWER_SHAPE}"
        )
    arguments = next((call[key] for key in ("arguments", "input", "args") if key in call), None)
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = jsonable(json.loads(arguments))
    result = as_text(call["result"]) if "result" in call else None
    return ToolCall(call["name"], arguments, result, bool(call.get("is_error")))
