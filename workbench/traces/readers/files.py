"""Traces from a file or a DataFrame, in whichever tool's shape its records turn out to be."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from workbench.formats.cells import first
from workbench.formats.files import read_text, suffix_of
from workbench.formats.json_text import json_values
from workbench.formats.tables import JSON_SUFFIXES, Record, frame_table, read_table
from workbench.project import StrPath, locate
from workbench.records.errors import InputError, refuse
from workbench.records.hashing import digest
from workbench.traces.readers import langfuse, otel_spans
from workbench.traces.readers.otel_spans import paths
from workbench.traces.readers.trees import ANSWER_KEYS, REQUEST_KEYS, assemble
from workbench.traces.records import Span, Trace

HEADERS = ("id", "trace_id", "span_id", "context_span_id", "name", "input", "output", "timestamp")
OTLP_KEYS = frozenset({"resourceSpans", "resource_spans", "batches"})
WRAPPERS = ("data", "spans", "traces", "items", "records", "rows", "result")
LANGFUSE_KEYS = frozenset({"trace", "observations", "input", "output", "timestamp"})
STEP_MARK = "/"


def read_traces(source: Any) -> list[Trace]:
    """`source` is a path, several paths, or a DataFrame. A trace may be spread over files."""
    if hasattr(source, "to_dict"):
        name, rows = "the DataFrame", frame_table(source).rows
        records = (Record(row, f"{name}, row {number}") for number, row in enumerate(rows, 1))
    else:
        files = source if isinstance(source, (list, tuple)) else [source]
        name = ", ".join(map(str, files))
        records = (record for file in files for record in _file_records(file))
    spans: list[Span] = []
    problems = []
    said: dict[str, tuple[Any, Any]] = {}
    for fields, where in records:
        try:
            for span in _spans(fields, where):
                spans.append(span)
                sides = span.input, span.output
                if span.kind == "header" and said.setdefault(span.id, sides) != sides:
                    raise InputError(f"an earlier {span.id} differs. Give each its own id.")
        except (ValueError, TypeError, OverflowError) as error:
            cause = error if isinstance(error, InputError) else f"a field is malformed ({error})."
            problems.append(f"{where}: {cause}")
    refuse(problems)
    if not spans:
        raise InputError(
            f"There are no traces in {name}. Give a Langfuse export, Phoenix or OpenInference "
            "spans, OTLP JSON, or records with an input and an output."
        )
    return assemble(spans)


def _file_records(path: StrPath) -> Iterator[Record]:
    if not isinstance(path, str) and not hasattr(path, "__fspath__"):
        raise InputError(f"{path!r:.80} is not a path. Give a file of traces, or a DataFrame.")
    file = locate(path)
    if suffix_of(file) not in JSON_SUFFIXES:
        for fields, where in read_table(path, HEADERS).records():
            yield Record({key: cell for key, cell in fields.items() if cell != ""}, where)
        return
    problems: list[str] = []
    values = json_values(read_text(file), str(path), problems)
    refuse(problems)
    for number, fields in enumerate(_unwrapped([found.value for found in values]), 1):
        if not isinstance(fields, dict):
            raise InputError(
                f"{path}, record {number}: {fields!r:.60} is not a span or a trace. Export the "
                "file again as JSON or JSONL."
            )
        yield Record(fields, f"{path}, record {number}")


def _unwrapped(value: Any) -> Iterator[Any]:
    """The records in lists, in pages of an API, and in pandas' JSON."""
    if isinstance(value, list):
        for item in value:
            yield from _unwrapped(item)
    elif not isinstance(value, dict):
        yield value
    elif isinstance(ids := first(value, otel_spans.SPAN_IDS), dict):
        columns = {name: cells for name, cells in value.items() if isinstance(cells, dict)}
        yield from ({name: cells.get(row) for name, cells in columns.items()} for row in ids)
    elif not OTLP_KEYS.isdisjoint(value):
        yield from otel_spans.otlp_spans(value)
    elif key := _wrapper(value):
        trace_id = first(value, ("trace_id", "traceId", "id")) if key == "spans" else None
        for record in _unwrapped(value[key]):
            is_bare = trace_id and isinstance(record, dict)
            yield {"traceId": trace_id, **record} if is_bare else record
    else:
        yield value


def _wrapper(value: Mapping[str, Any]) -> str | None:
    if isinstance(value.get("spans"), list) and value["spans"]:
        return "spans"
    if otel_spans.is_span(value) or not value.keys().isdisjoint({*LANGFUSE_KEYS, *REQUEST_KEYS}):
        return None
    return next((key for key in WRAPPERS if isinstance(value.get(key), (list, dict))), None)


def _spans(record: Mapping[str, Any], where: str) -> Iterator[Span]:
    if otel_spans.is_span(record):
        span = otel_spans.read_span(record)
        if not span.trace_id and span.parent_id:
            raise InputError("this span has no trace id. Export the spans with their trace ids.")
        yield span if span.trace_id else replace(span, trace_id=span.id)
        return
    fields = langfuse.plain_keys(record)
    if langfuse.is_observation(fields):
        if not fields["trace_id"]:
            raise InputError("this observation has no trace id. Export it with its trace id.")
        yield langfuse.read_observation(fields)
    elif fields:
        sides = {"input": first(fields, REQUEST_KEYS), "output": first(fields, ANSWER_KEYS[:-2])}
        # Without an id, two like records are still two traces.
        fallback_id = digest([sides, where.rpartition(" ")[2]])
        yield from langfuse.read_trace(fields | sides, fallback_id)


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
