"""Traces from a file or a DataFrame, in whichever tool's shape its records turn out to be."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.formats.cells import first, structure
from workbench.formats.files import read_text, suffix_of
from workbench.formats.json_text import json_values
from workbench.formats.messages import messages_in, read_conversation, read_message
from workbench.formats.tables import JSON_SUFFIXES, Record, frame_table, read_table
from workbench.project import StrPath, locate
from workbench.records.errors import InputError, refuse
from workbench.records.hashing import digest, jsonable
from workbench.traces.readers import langfuse, otel_spans
from workbench.traces.readers.otel_spans import paths
from workbench.traces.readers.trees import ANSWER_KEYS, REQUEST_KEYS, assemble
from workbench.traces.records import Span, Trace

HEADERS = ("id", "trace_id", "span_id", "context_span_id", "name", "input", "output", "timestamp")
OTLP_KEYS = frozenset({"resourceSpans", "resource_spans", "batches"})
WRAPPERS = ("data", "spans", "traces", "items", "records", "rows", "result")
LANGFUSE_KEYS = frozenset({"trace", "observations", "input", "output", "timestamp"})
CONVERSATION_KEYS = (
    *("messages", "conversation", "conversations", "transcript", "turns", "chat", "dialogue"),
    *("history", "chat_history", "traj", "trajectory", "request"),
)
MESSAGE_KEYS = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})
PAGING = re.compile(r"meta|cursor|pag|next|total|count|more|limit|offset|object|status|link|st_id")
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
    seen: dict[tuple[str, str], Span] = {}
    for fields, where in records:
        try:
            found = list(_spans(fields, where))
            spans += found
            for span in found if len(found) > 1 or found[0].kind != "header" else ():
                if span.id and _differ(seen.setdefault((span.trace_id, span.id), span), span):
                    raise InputError(f"an earlier {span.id} differs. Give each its own id.")
        except (ValueError, TypeError, OverflowError) as error:
            malformed = f"a field is malformed ({error}). Correct or clear it."
            problems.append(f"{where}: {error if isinstance(error, InputError) else malformed}")
    refuse(problems)
    if not spans:
        raise InputError(
            f"There are no traces in {name}. Give a Langfuse export, Phoenix or OpenInference "
            "spans, OTLP JSON, or records with an input and an output."
        )
    return assemble(_each_its_own_trace(_with_known_calls(spans)))


def _differ(earlier: Span, later: Span) -> bool:
    """A step may be exported twice, perhaps before it had ended."""
    pairs = (earlier.input, later.input), (earlier.output, later.output)
    return any(None not in pair and pair[0] != pair[1] for pair in pairs)


def _each_its_own_trace(spans: Sequence[Span]) -> Iterator[Span]:
    """A log may give many requests one id, such as a session's. The second becomes "id#2"."""
    has_steps = {span.trace_id for span in spans if span.kind != "header"}
    taken = {span.trace_id for span in spans}
    uses: Counter[str] = Counter()
    headers: dict[tuple[str, float | None], Span] = {}
    for span in spans:
        name = span.trace_id
        if span.kind == "header":
            earlier = headers.setdefault((name, None if name in has_steps else span.start), span)
            is_copy = (
                not _differ(earlier, span) if name in has_steps else span.start and earlier == span
            )
            if earlier is span or not is_copy:
                uses[name] += 1
                while uses[name] > 1 and f"{name}#{uses[name]}" in taken:
                    uses[name] += 1
                name += f"#{uses[name]}" * (uses[name] > 1)
            elif name not in has_steps:
                continue
        yield span if name == span.trace_id else replace(span, trace_id=name)


def _with_known_calls(spans: list[Span]) -> list[Span]:
    """A conversation without calls made none, if the log shows that it does record them."""
    chats = [span.kind == "header" and _conversation(span.fields) for span in spans]
    if not any(
        chat and (span.calls or span.fields.get("tools"))
        for chat, span in zip(chats, spans, strict=True)
    ):
        return spans
    return [
        replace(s, calls=s.calls or ()) if chat else s for chat, s in zip(chats, spans, strict=True)
    ]


def _conversation(fields: Mapping[str, Any]) -> Any:
    listed = (structure(fields[key]) for key in CONVERSATION_KEYS if key in fields)
    return next(filter(messages_in, listed), None)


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
    for number, fields in enumerate(
        _unwrapped([found.value for found in values], len(values) == 1), 1
    ):
        if not isinstance(fields, dict):
            raise InputError(
                f"{path}, record {number}: {fields!r:.60} is not a span or a trace. Export the "
                "file again as JSON or JSONL."
            )
        yield Record(fields, f"{path}, record {number}")


def _unwrapped(value: Any, is_whole_file: bool = False) -> Iterator[Any]:
    """The records in lists, in pages of an API, and in pandas' JSON."""
    if isinstance(value, list) and value and all(map(_is_only_a_message, value)):
        yield {"messages": value}
    elif isinstance(value, list):
        for item in value:
            yield from _unwrapped(item, is_whole_file and len(value) == 1)
    elif not isinstance(value, dict):
        yield value
    elif isinstance(ids := first(value, otel_spans.SPAN_IDS) or _row_numbers(value), dict):
        columns = {name: cells for name, cells in value.items() if isinstance(cells, dict)}
        yield from ({name: cells.get(row) for name, cells in columns.items()} for row in ids)
    elif not OTLP_KEYS.isdisjoint(value):
        yield from otel_spans.otlp_spans(value)
    elif key := _wrapper(value, is_whole_file):
        trace_id = first(value, ("trace_id", "traceId", "id")) if key == "spans" else None
        for record in _unwrapped(value[key]):
            is_bare = trace_id and isinstance(record, dict)
            yield {"traceId": trace_id, **record} if is_bare else record
    else:
        yield value


def _is_only_a_message(item: Any) -> bool:
    return isinstance(item, dict) and item.keys() <= MESSAGE_KEYS and bool(read_message(item))


def _row_numbers(columns: Mapping[str, Any]) -> Any:
    is_frame = all(
        isinstance(c, dict) and c and all(map(str.isdecimal, c)) for c in columns.values()
    )
    return next(iter(columns.values()), None) if is_frame else None


def _wrapper(value: Mapping[str, Any], is_whole_file: bool) -> str | None:
    """The key under which `value` keeps records, unless it is itself a record of a log."""
    if isinstance(value.get("spans"), list) and value["spans"]:
        return "spans"
    key = next((key for key in WRAPPERS if isinstance(value.get(key), (list, dict))), None)
    if key is None or _is_recognised(value):
        return None
    is_page = all(PAGING.search(other.lower()) for other in value if other != key)
    inner = value[key] if isinstance(value[key], list) else [value[key]]
    holds_records = any(isinstance(item, dict) and _is_recognised(item) for item in inner)
    return key if is_page or holds_records or (is_whole_file and inner) else None


def _is_recognised(record: Mapping[str, Any]) -> bool:
    known = {*LANGFUSE_KEYS, *REQUEST_KEYS, *CONVERSATION_KEYS, "traceId"} - {"text"}
    return otel_spans.is_span(record) or not known.isdisjoint(record)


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
    else:
        sides = {"input": first(fields, REQUEST_KEYS), "output": first(fields, ANSWER_KEYS[:-2])}
        if chat := _conversation(fields):
            reply = structure(sides["output"])
            calls = jsonable(read_conversation([chat, reply])["tool_calls"]) or None
            sides = {
                "input": first(fields, REQUEST_KEYS) or chat,
                "output": chat if reply is None else sides["output"],
                "tool_calls": calls if fields.get("tool_calls") is None else fields["tool_calls"],
                "id": first(fields, ("id", "conversation_id")),
            }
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
