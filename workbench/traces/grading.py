"""Traces as a run: each is a case with one trial, which the usual graders judge."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from workbench.agents.base import Agent, AgentMaker, Attempt, Services
from workbench.graders.base import Check
from workbench.graders.suite import Step, plan_grading
from workbench.records.case import Case
from workbench.records.errors import CallError, InputError
from workbench.records.options import OptionArguments, Options
from workbench.records.trial import Usage
from workbench.records.variant import Variant
from workbench.studies.designs import design_study
from workbench.studies.results import Run
from workbench.studies.running import Running
from workbench.traces.records import IN_PHOENIX, RECORDED, Trace

TOOL_CHECKS = ("must_call", "must_not_call", "max_tool_calls", "tool_arguments", "tool_order")
RETRIEVED = re.compile(r"retrieval\.documents\.\d+\.document\.content")


@dataclass(frozen=True, eq=False)
class Recording(AgentMaker):
    traces: Mapping[str, Trace]
    """By the id of the case."""
    needs_steps: bool
    """Whether a grader may read the tool calls, so that a trace which lacks some is an error."""

    def __call__(self, case: Case) -> Trace:
        return self.traces[case.id]

    def agent(self, variant: Variant) -> Agent:
        return RecordedAgent(variant)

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


def grade_traces(
    traces: Sequence[Trace], variant: str, answers_only: bool, options: OptionArguments
) -> Run:
    if not traces:
        raise InputError("There are no traces to grade. Pull a longer stretch of time.")
    if not options.get("graders"):
        raise InputError("Give a check, a judge or a function to grade the traces with.")
    if options.setdefault("trials", 1) != 1:
        raise InputError("A trace is one trial, and cannot be run again. Leave trials out.")
    if options.get("trace"):
        raise InputError(
            "These are traces already. Write grades back with Phoenix().annotate(run)."
        )
    by_id = {trace.id: trace for trace in traces}
    cases = list(map(_case, by_id.values()))
    graders = [step.grader for step in steps_for(cases[0], Options(**options))]
    needs_steps = any(
        kind_of(grader) in TOOL_CHECKS if isinstance(grader, Check) else not answers_only
        for grader in graders
    )
    recording = Recording(by_id, needs_steps)
    agent = Variant(variant, task=recording, max_cost_usd=0)
    design = design_study("run", cases, [agent], Options(**{"suite": "traffic", **options}))
    design = replace(design, role="traffic")
    return Run(Running(design).wait(), design)


def steps_for(case: Case, options: Options) -> list[Step]:
    """The run's graders, each under the name that its grades carry."""
    return plan_grading([case], options.graders, options.rules, [])[case.id]


def _case(trace: Trace) -> Case:
    """What was retrieved becomes the `context`, which a judge sees."""
    fields = (field for span in trace.spans for field in span.fields.items())
    documents = [value for name, value in fields if RETRIEVED.fullmatch(name)]
    context = {"context": list(dict.fromkeys(map(str, documents)))} if documents else {}
    return Case(id=trace.id, input=trace.input or "", metadata=context)


def kind_of(check: Check) -> str:
    """Its name in `wb.checks`, whatever it has been renamed to."""
    return check.test.__qualname__.partition(".")[0]
