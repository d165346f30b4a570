"""An agent that has answered already: its trials are read from traces."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from workbench.agents.base import Agent, Attempt, Services
from workbench.records.case import Case
from workbench.records.errors import CallError
from workbench.records.trace import IN_PHOENIX, RECORDED, Trace
from workbench.records.trial import Usage
from workbench.records.variant import Variant


@dataclass(frozen=True, eq=False)
class Recording:
    """Stands as a variant's `task`."""

    traces: Mapping[str, Trace]
    """By the id of the case."""
    needs_steps: bool
    """Whether a grader may read the tool calls, so that a trace which lacks some is an error."""

    def __call__(self, case: Case) -> Trace:
        return self.traces[case.id]

    def __repr__(self) -> str:
        return RECORDED


class RecordedAgent(Agent):
    def __init__(self, variant: Variant) -> None:
        assert isinstance(variant.task, Recording)
        super().__init__(variant, task=repr(variant.task))
        self._recording = variant.task

    async def attempt(self, case: Case, attempt: Attempt, services: Services) -> None:
        trace, meter = self._recording(case), attempt.meter
        meter.model, meter.cost_usd = trace.model, trace.cost_usd
        meter.usage = trace.usage or Usage()
        meter.working_s = trace.latency_s or 0.0
        meter.was_batched = trace.latency_s is None  # which leaves the trial's latency unknown
        attempt.tool_calls += trace.tool_calls
        attempt.metadata |= {"trace_url": trace.url} if trace.url else {}
        if trace.project:
            ids = {"trace_id": trace.id, "span_id": trace.spans[0].id}
            attempt.metadata[IN_PHOENIX] = ids | {"project": trace.project, "pulled": True}
        if trace.error:
            raise CallError(f"the agent failed: {trace.error}")
        if trace.output is None or trace.input is None:
            side = "output" if trace.output is None else "input"
            raise CallError(f"the trace records no {side}. Name its field with .map({side}=...)")
        if trace.incomplete and self._recording.needs_steps:
            raise CallError(
                f"the trace is incomplete: {trace.incomplete}, so its tool calls are not known. "
                "If no grader reads them, pass answers_only=True"
            )
        attempt.output = trace.output
