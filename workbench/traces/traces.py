"""Traces of real traffic: read them, look at them, and grade them as they stand."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack, overload

from workbench.formats.results.exports import exact_frame
from workbench.records.errors import InputError, suggest
from workbench.records.options import OptionArguments
from workbench.traces.readers.files import fields_of, read_traces, value_at
from workbench.traces.readers.trees import answer_in, request_in
from workbench.traces.records import Trace
from workbench.views.shown import Shown
from workbench.views.templating import macros
from workbench.views.wording import count, listed, one_line, readable, visible

if TYPE_CHECKING:
    import pandas as pd

    from workbench.studies.results import Run

TRACES_SHOWN, TRACES_SURVEYED = 10, 200
COLUMNS = (
    *("id", "started_at", "input", "output", "tool_calls", "tokens", "cost_usd", "latency_s"),
    *("model", "error", "incomplete", "url"),
)


class Traces(Shown, Sequence[Trace]):
    """A list of traces, each with an `input`, an `output` and `tool_calls`. Displays as a table."""

    def __init__(self, traces: Iterable[Trace] = ()) -> None:
        self._traces = tuple(traces)

    def fields(self) -> pd.DataFrame:
        """A DataFrame of the fields in the first 200 traces: how many have each, and an example."""
        counts: Counter[str] = Counter()
        examples: dict[str, str] = {}
        for trace in self._traces[:TRACES_SURVEYED]:
            for name, value in fields_of(trace).items():
                counts[name] += 1
                if name not in examples:
                    examples[name] = one_line(readable(value), 80)
        columns: dict[str, list[Any]] = {
            "field": [*counts],
            "traces": [*counts.values()],
            "example": [*examples.values()],
        }
        return exact_frame(columns)

    def map(self, *, input: str | None = None, output: str | None = None) -> Traces:
        """The same traces, with the input, the output or both read from other fields.

        Args:
            input: The field that holds the request, as `fields()` lists it. By default it is
                unchanged.
            output: The field that holds the answer. By default it is unchanged.
        """
        traces = self._traces
        for side, field, read in (("input", input, request_in), ("output", output, answer_in)):
            if field is not None:
                values = [read(value_at(trace, field, last=side == "output")) for trace in traces]
                if traces and all(value is None for value in values):
                    known = {name for t in traces[:TRACES_SURVEYED] for name in fields_of(t)}
                    raise InputError(f"No trace has {field!r}. {suggest(field, sorted(known))}")
                changes: list[Any] = [{side: value} for value in values]
                traces = tuple(replace(t, **new) for t, new in zip(traces, changes, strict=True))
        return Traces(traces)

    def sample(self, size: int, *, seed: int = 0) -> Traces:
        """Some of the traces, drawn at random and kept in order.

        Args:
            size: How many to draw. If there are no more than this, all are kept.
            seed: The same seed draws the same sample.
        """
        if type(size) is not int or size < 1:
            raise InputError(f"size is {size!r:.40}. Give a whole number, 1 or more.")
        places = random.Random(seed).sample(range(len(self)), min(size, len(self)))
        return Traces(self._traces[place] for place in sorted(places))

    def grade(
        self,
        *checks: Any,
        variant: str = "production",
        answers_only: bool = False,
        **options: Unpack[OptionArguments],
    ) -> Run:
        """Grade the recorded answers, as a run with one trial a trace. The agent is not run.

        Args:
            checks: The checks, judges and functions to grade with. Only judges call a model.
            variant: What results call the agent. Runs with the same one make one trend.
            answers_only: Set this if your functions and judges read no tool calls. Otherwise a
                trace that lacks some of its steps is an error.
            options: Those of `run`, except `trials` and `trace`.
        """
        from workbench.traces.grading import grade_traces

        options["graders"] = [*checks, *options.get("graders", ())]
        return grade_traces(self, variant, answers_only, options)

    def to_frame(self) -> pd.DataFrame:
        """A DataFrame with one row for each trace."""
        return exact_frame({name: [getattr(trace, name) for trace in self] for name in COLUMNS})

    @overload
    def __getitem__(self, index: int) -> Trace: ...
    @overload
    def __getitem__(self, index: slice) -> Traces: ...
    def __getitem__(self, index: int | slice) -> Trace | Traces:
        return Traces(self._traces[index]) if isinstance(index, slice) else self._traces[index]

    def __len__(self) -> int:
        return len(self._traces)

    def __iter__(self) -> Iterator[Trace]:
        return iter(self._traces)

    def _text(self) -> str:
        lines = [self._title()]
        for trace, asked, answered, tools in self._rows():
            lines += ["", visible(trace.id)]
            lines += [f"  input   {asked}", f"  output  {answered}", f"  tools   {tools}"]
        return "\n".join([*lines, "", *_notes(self)]).rstrip()

    def _html(self) -> str:
        return str(macros("traces").table(self._title(), self._rows(), _notes(self)))

    def _title(self) -> str:
        days = sorted({f"{trace.started_at:%Y-%m-%d}" for trace in self if trace.started_at})
        period = " to ".join(dict.fromkeys([*days[:1], *days[-1:]]))
        return ", ".join(filter(None, [count(len(self), "trace"), period]))

    def _rows(self) -> list[tuple[Trace, str, str, str]]:
        return [(t, _asked(t), _answered(t), _tools(t)) for t in self._traces[:TRACES_SHOWN]]


def load_traces(source: Any, *, input: str | None = None, output: str | None = None) -> Traces:
    """Read traces from a Langfuse export, Phoenix or OpenInference spans, OTLP JSON, or a log.

    Args:
        source: A JSON, JSONL or CSV file, a list of such files, or a DataFrame.
        input: The field that holds the request, as `.fields()` lists it. By default it is found by
            its name.
        output: The field that holds the answer. By default it is found by its name.
    """
    traces = Traces(read_traces(source)).map(input=input, output=output)
    if all(map(_is_unrecognised, traces)):
        raise InputError(
            "These records have no input or output that is known by its name. They hold: "
            f"{listed(list(fields_of(traces[0])), 30)}. Name two of them with input= and output=."
        )
    return traces


def _is_unrecognised(trace: Trace) -> bool:
    [root, *steps] = trace.spans
    is_a_bare_record = root.kind == "header" and not steps and trace.started_at is None
    has_more = bool(root.fields.keys() - {"id", "name"})
    return is_a_bare_record and has_more and trace.input is None and trace.output is None


def _notes(traces: Sequence[Trace]) -> list[str]:
    notes = [f"The first {TRACES_SHOWN} are shown."] if len(traces) > TRACES_SHOWN else []
    gaps = Counter(trace.incomplete for trace in traces if trace.incomplete)
    notes += [f"{number:,} incomplete: {why}." for why, number in gaps.items()]
    for side in ("input", "output"):
        if lacking := sum(getattr(t, side) is None and not t.error for t in traces):
            remedy = f".fields() lists what they hold, and .map({side}=...) chooses a field."
            notes.append(f"{lacking:,} with no {side}: {remedy}")
    return notes


def _asked(trace: Trace) -> str:
    if isinstance(trace.input, list):
        earlier = count(len(trace.input) - 1, "earlier message")
        return f"{one_line(trace.input[-1]['content'], 160)} (after {earlier})"
    return "not recorded" if trace.input is None else one_line(readable(trace.input), 160)


def _answered(trace: Trace) -> str:
    if trace.error:
        return one_line(f"error: {trace.error}", 160)
    return "not recorded" if trace.output is None else one_line(trace.output, 160)


def _tools(trace: Trace) -> str:
    names = listed([call.name for call in trace.tool_calls], last="then")
    if trace.incomplete:
        return f"{names}, perhaps more" if names else "not known"
    return names or "none"
