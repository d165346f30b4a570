"""Langfuse's traces, observations and scores, from its API and from its exports."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from workbench.formats.cells import first, mapping, mappings, parse_outcome, plain_name, structure
from workbench.formats.json_text import json_or_text
from workbench.formats.results import recorded
from workbench.records.trial import Usage
from workbench.traces.readers.otel_spans import (
    KINDS,
    TOOL_NAMES,
    count,
    moment,
    number,
    text,
    unquoted,
)
from workbench.traces.records import Annotation, Span

SOURCES: dict[str, Any] = {"ANNOTATION": "human", "EVAL": "model"}
CACHE_READS = ("cache_read_input_tokens", "input_cached_tokens", "input_cache_read")
CACHE_WRITES = ("cache_creation_input_tokens", "input_cache_creation")
# For a header that has lost its capitals.
COMPOUNDS = {
    name.replace("_", ""): name
    for name in (
        *("trace_id", "parent_observation_id", "is_root_observation", "start_time", "end_time"),
        *("usage_details", "cost_details", "provided_model_name", "status_message", "user_id"),
    )
}


def plain_keys(record: Mapping[str, Any]) -> dict[str, Any]:
    """The API writes `traceId`, the Python client `trace_id`, and a table's header "Trace ID"."""
    return {_plain_name(key): value for key, value in record.items()}


@lru_cache(maxsize=4096)
def _plain_name(key: str) -> str:
    name = plain_name(key)
    return COMPOUNDS.get(name, name)


def is_observation(fields: Mapping[str, Any]) -> bool:
    marks = ("type", "parent_observation_id", "is_root_observation")
    return "trace_id" in fields and "id" in fields and any(mark in fields for mark in marks)


def read_trace(document: Mapping[str, Any], fallback_id: str) -> Iterator[Span]:
    """A trace's own record, if there is one, and the observations that come with it."""
    header = plain_keys(mapping(document.get("trace"))) or document
    listed = mappings(document.get("observations")) or mappings(header.get("observations"))
    observations = [plain_keys(observation) for observation in listed]
    own_id = text(header, ("trace_id", "id"))
    trace_id = own_id or text(observations[0] if observations else {}, ["trace_id"]) or fallback_id
    if own_id or not observations or first(header, ("input", "output", "scores")):
        scores = first(header, ["scores"]) or document.get("scores")
        yield _header({**header, "scores": scores}, trace_id)
    for fields in observations:
        yield read_observation({**fields, "trace_id": fields.get("trace_id") or trace_id})


def read_observation(fields: Mapping[str, Any]) -> Span:
    metadata = mapping(fields.get("metadata"))
    attributes = mapping(metadata.get("attributes"))
    named = str(fields.get("type")).lower()
    kind = KINDS.get(named) or KINDS.get(str(attributes.get("openinference.span.kind")).lower())
    is_root = parse_outcome(fields.get("is_root_observation"))
    failed = str(fields.get("level")).upper() == "ERROR"
    return Span(
        trace_id=str(fields["trace_id"]),
        id=text(fields, ["id"]) or "",
        parent_id=None if is_root else text(fields, ["parent_observation_id"]),
        name=(kind == "tool" and text(attributes, TOOL_NAMES)) or text(fields, ["name"]) or named,
        kind=kind or "step",
        start=moment(fields.get("start_time")),
        end=moment(fields.get("end_time")),
        input=unquoted(fields.get("input")),
        output=unquoted(fields.get("output")),
        model=text(fields, ("model", "provided_model_name")),
        usage=_usage(fields),
        cost_usd=_cost(fields),
        error=(text(fields, ["status_message"]) or "it ended in an error") if failed else None,
        calls=_calls(fields) or None,
        fields=_own_fields(fields) | {"metadata": metadata},
        annotations=_scores(fields.get("scores")),
    )


def _header(fields: Mapping[str, Any], trace_id: str) -> Span:
    start = moment(first(fields, ("timestamp", "start_time")))
    milliseconds = number(fields, ["latency_ms"])
    latency = number(fields, ["latency"]) if milliseconds is None else milliseconds / 1000
    used = {"input", "output", "observations", "scores", "trace"}
    used |= {"name"} if "timestamp" in fields and "id" in fields else set()  # the trace's own
    return Span(
        trace_id=trace_id,
        id=f"trace {trace_id}",
        parent_id=None,
        name=text(fields, ["name"]) or "trace",
        kind="header",
        start=start,
        end=start + latency if start and latency else None,
        input=unquoted(fields.get("input")),
        output=unquoted(fields.get("output")),
        model=text(fields, ["model"]),
        usage=_usage(fields),
        cost_usd=_cost(fields),
        error=recorded.error(fields.get("error") or None),
        calls=_calls(fields),
        fields={key: value for key, value in fields.items() if key not in used},
        annotations=_scores(fields.get("scores")),
    )


def _own_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    names = ("user_id", "session_id", "environment", "tags", "project_id")
    return {name: fields[name] for name in names if fields.get(name)}


def _usage(fields: Mapping[str, Any]) -> Usage | None:
    """Here the input's count leaves out the cached tokens."""
    details = plain_keys(mapping(fields.get("usage_details")) or mapping(fields.get("usage")))
    sent, received = ("input_tokens", "prompt_tokens"), ("output_tokens", "completion_tokens")
    fresh = count(details, ("input", *sent)) or count(fields, ("input_usage", *sent))
    output = count(details, ("output", *received)) or count(fields, ("output_usage", *received))
    output += count(details, ("output_reasoning_tokens", "output_reasoning"))
    usage = Usage(fresh, output, count(details, CACHE_READS), count(details, CACHE_WRITES))
    if usage != Usage():
        return usage
    total = count(details, ["total"]) or count(fields, ("total_usage", "total_tokens"))
    return Usage(total) if total else None


def _cost(fields: Mapping[str, Any]) -> float | None:
    """Langfuse writes 0 where it has no price."""
    listed = number(mapping(fields.get("cost_details")), ["total"])
    return listed or number(fields, ("total_cost", "calculated_total_cost")) or None


def _calls(fields: Mapping[str, Any]) -> tuple[Any, ...] | None:
    """Each call is JSON text, with its name in a list of its own."""
    calls, names = structure(fields.get("tool_calls")), structure(fields.get("tool_call_names"))
    if not isinstance(calls, list):
        return None
    entries = [json_or_text(call) for call in calls]
    if isinstance(names, list) and len(names) == len(entries):
        pairs = zip(names, entries, strict=True)
        return tuple({"name": name, **mapping(entry)} for name, entry in pairs)
    return tuple(entries)


def _scores(cell: Any) -> tuple[Annotation, ...]:
    """A list of records; or, in a table's export, each name with its values."""
    scores = [plain_keys(score) for score in mappings(cell)]
    for name, values in mapping(cell).items():
        scores += [
            {"name": name, "value": v} for v in (values if type(values) is list else [values])
        ]
    return tuple(
        Annotation(
            str(score.get("name")),
            text(score, ["string_value"]) or (value if isinstance(value, str) else None),
            value if isinstance(value, (int, float)) else None,
            text(score, ["comment"]) or "",
            SOURCES.get(str(score.get("source")), "code"),
        )
        for score in scores
        if (value := first(score, ("value", "string_value"))) is not None
    )
