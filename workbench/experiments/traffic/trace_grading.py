"""Traces as a run: each is a case with one trial, which the usual graders judge."""

from __future__ import annotations

import re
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
RETRIEVED = re.compile(r"retrieval\.documents\.\d+\.document\.content")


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
    return run(cases, Variant(variant, task=recording, max_cost_usd=0), **options)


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
