"""The fields that traces hold, for choosing the input and the output by hand."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from workbench.formats.traces.span_values import paths
from workbench.records.trace import Span, Trace

STEP_MARK = "/"


def fields_of(trace: Trace) -> dict[str, Any]:
    """The root's fields by their paths, and each other step's as `its name/path`."""
    found: dict[str, Any] = {}
    for place, span in enumerate(trace.spans):
        prefix = f"{span.name}{STEP_MARK}" if place else ""
        for path, value in _paths(span):
            found.setdefault(prefix + path, value)
    return found


def value_at(trace: Trace, field: str, *, last: bool) -> Any:
    """Of several steps with one name, the first is taken, or else the `last`."""
    named = [span for span in trace.spans if field.startswith(f"{span.name}{STEP_MARK}")]
    places = [(span, field[len(span.name) + 1 :]) for span in (named[::-1] if last else named)]
    for span, wanted in (*places, (trace.spans[0], field)):
        for path, value in _paths(span):
            if path == wanted:
                return value
    return None


def _paths(span: Span) -> Iterator[tuple[str, Any]]:
    repeats = ("input.", "output.", "llm.input_messages.", "llm.output_messages.")
    own = {key: value for key, value in span.fields.items() if not key.startswith(repeats)}
    return paths({**own, "input": span.input, "output": span.output})
