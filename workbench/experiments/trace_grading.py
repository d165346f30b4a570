"""Traces as a run: each is a case with one trial, which the usual graders judge."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.agents.recorded import Recording
from workbench.experiments.results import Run
from workbench.experiments.studies import run
from workbench.graders.base import Check
from workbench.graders.suite import Step, plan_grading
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.options import OptionArguments, Options
from workbench.records.trace import Trace
from workbench.records.variant import Variant

TOOL_CHECKS = ("must_call", "must_not_call", "max_tool_calls", "tool_arguments", "tool_order")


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
    graders = [step.grader for step in shared_steps(Options(**options))]
    needs_steps = any(
        kind_of(grader) in TOOL_CHECKS if isinstance(grader, Check) else not answers_only
        for grader in graders
    )
    recording = Recording({trace.id: trace for trace in traces}, needs_steps)
    cases = [Case(id=trace.id, input=trace.input or "") for trace in recording.traces.values()]
    return run(cases, Variant(variant, task=recording, max_cost_usd=0), **options)


def shared_steps(options: Options) -> list[Step]:
    """The run's graders, each under the name that its grades carry."""
    return plan_grading([Case(id="any", input="")], options.graders, options.rules, [])["any"]


def kind_of(check: Check) -> str:
    """Its name in `wb.checks`, whatever it has been renamed to."""
    return check.test.__qualname__.partition(".")[0]
