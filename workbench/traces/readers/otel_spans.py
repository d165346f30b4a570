"""OpenTelemetry spans, as OTLP JSON, Phoenix and OpenInference's own exporters write them.

Langfuse's reader shares the reading of their times, counts and text.
"""

import base64
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from workbench.formats.cells import first, is_missing, mapping, mappings, parse_number, structure
from workbench.formats.json_text import json_or_text
from workbench.records.errors import InputError
from workbench.records.trial import Usage
from workbench.traces.records import Annotation, Span, SpanKind

SPAN_IDS = ("context.span_id", "span_id", "spanId")
TRACE_IDS = ("context.trace_id", "trace_id", "traceId")
PARENT_IDS = ("parent_id", "parent_span_id", "parentSpanId", "parentId")
STARTS = ("start_time", "startTimeUnixNano", "start_time_unix_nano", "startTime")
ENDS = ("end_time", "endTimeUnixNano", "end_time_unix_nano", "endTime")
KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("llm", "generation", "chat", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("retriever", "reranker", "embedding", "embeddings", "event"), "aside"),
    **dict.fromkeys(("guardrail", "evaluator"), "aside"),
}
KIND_KEYS = ("openinference.span.kind", "langfuse.observation.type", "gen_ai.operation.name")
TOOL_NAMES = ("tool.name", "gen_ai.tool.name", "ai.toolCall.name")
MODELS = ("llm.model_name", "gen_ai.response.model", "gen_ai.request.model")
INPUTS = (
    *("input.value", "input", "gen_ai.input.messages", "gen_ai.tool.call.arguments"),
    *("gen_ai.prompt", "langfuse.observation.input", "traceloop.entity.input"),
    *("ai.prompt", "ai.prompt.messages", "ai.toolCall.args"),
)
OUTPUTS = (
    *("output.value", "output", "gen_ai.output.messages", "gen_ai.tool.call.result"),
    *("gen_ai.completion", "langfuse.observation.output", "traceloop.entity.output"),
    *("ai.response.text", "ai.toolCall.result"),
)
# Whatever these hold is the user's own data, and keeps its shape.
OPAQUE = frozenset({"input.value", "output.value", "metadata", *INPUTS[2:], *OUTPUTS[2:]})
MESSAGE_KEY = re.compile(
    r"(?:llm\.(input|output)_messages|gen_ai\.(prompt|completion))\.(\d{1,9})\.(?:message\.)?(.+)"
)
MESSAGE_EVENT = re.compile(r"gen_ai\.(?:(user|assistant|system|tool)\.message|choice)")
PART_KEY = re.compile(r"(contents|tool_calls)\.(\d{1,9})\.(?:.*\.)?(\w+)")
BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
ANNOTATORS: dict[str, Any] = {"HUMAN": "human", "LLM": "model"}
LATEST_UNIX_TIME = 1e11


def is_span(record: Mapping[str, Any]) -> bool:
    return first(record, SPAN_IDS) is not None or "span_id" in mapping(record.get("context"))


def otlp_spans(request: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The spans in an OTLP export request."""
    for resource in mappings(first(request, ("resourceSpans", "resource_spans", "batches"))):
        scopes = first(resource, ("scopeSpans", "scope_spans", "instrumentationLibrarySpans"))
        for scope in mappings(scopes):
            yield from mappings(scope.get("spans"))


def read_span(record: Mapping[str, Any]) -> Span:
    record = {**record, **mapping(record.get("context"))}
    fields = _event_fields(record) | _attributes(record)
    model = text(fields, MODELS)
    named = text(fields, KIND_KEYS) or text(record, ("span_kind", "spanKind")) or ""
    kind = KINDS.get(named.lower(), "step")
    if named.lower() in ("", "unknown"):
        kind = "tool" if first(fields, TOOL_NAMES) else "model" if model else "step"
    sent, received = _messages(fields) if kind == "model" else ([], [])
    span_id = _id(first(record, SPAN_IDS)) or ""
    return Span(
        trace_id=_id(first(record, TRACE_IDS)) or "",
        id=span_id,
        parent_id=_id(first(record, PARENT_IDS)),
        name=(kind == "tool" and text(fields, TOOL_NAMES)) or text(record, ["name"]) or kind,
        kind=kind,
        start=moment(first(record, STARTS)),
        end=moment(first(record, ENDS)),
        input=sent or _value(fields, INPUTS, "input.mime_type"),
        output=received or _value(fields, OUTPUTS, "output.mime_type"),
        is_plain=fields.get("output.mime_type") == "text/plain",
        model=model,
        usage=_usage(fields),
        cost_usd=number(fields, ("llm.cost.total", "gen_ai.usage.cost")),
        error=_error(record),
        fields=fields,
        annotations=tuple(map(read_annotation, mappings(record.get("annotations")))),
    )


def read_annotation(record: Mapping[str, Any]) -> Annotation:
    result = mapping(record.get("result")) or record
    score = result.get("score")
    return Annotation(
        str(record.get("name")),
        text(result, ["label"]),
        score if isinstance(score, (int, float)) else None,
        text(result, ["explanation"]) or "",
        ANNOTATORS.get(str(record.get("annotator_kind")), "code"),
    )


def _id(value: Any) -> str | None:
    """In hexadecimal, which is how Phoenix and Langfuse show it."""
    written = "" if value is None else str(value).strip()
    if BASE64_ID.fullmatch(written):
        written = base64.b64decode(written).hex()
    written = written.removeprefix("0x")
    return written if written.strip("0") or 0 < len(written) < 16 else None


def _attributes(record: Mapping[str, Any]) -> dict[str, Any]:
    """Under dotted keys, whether they came as pairs, nested, or one a column."""
    given = structure(record.get("attributes"))
    fields: dict[str, Any] = {}
    _flatten(_pairs(given) if isinstance(given, list) else mapping(given), "", fields)
    for key, value in record.items():
        if "." in key or key in ("input", "output", "metadata"):
            name = key.removeprefix("attributes.")
            _flatten({name: structure(value) if name.endswith("_messages") else value}, "", fields)
    return fields


def _event_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """Messages that were recorded as events, under the names that they have as attributes."""
    fields: dict[str, Any] = {}
    for event in mappings(record.get("events")):
        if named := MESSAGE_EVENT.fullmatch(str(event.get("name"))):
            said = _attributes(event)
            said = mapping(said.get("gen_ai.event.content")) or said
            body = first(said, ("message", "message.content", "content"))
            message = {**said, "role": named[1] or "assistant", "content": body}
            if mappings(body):  # a list of parts, as JSON text
                message["content"] = mappings(body)
            elif not {"content", "tool_calls"}.isdisjoint(mapping(body)):
                message |= {"content": None, **mapping(body)}
            side = "gen_ai.input.messages" if named[1] else "gen_ai.output.messages"
            fields.setdefault(side, []).append(message)
        elif str(event.get("name")).startswith("gen_ai."):
            fields |= _attributes(event)
    return fields


def _flatten(values: Mapping[Any, Any], prefix: str, fields: dict[str, Any]) -> None:
    for key, value in values.items():
        name = f"{prefix}{key}"
        if not isinstance(value, (dict, list)) or name in OPAQUE or _is_bare_value(name, value):
            if value is not None:
                fields[name] = value
        else:
            _flatten(
                value if isinstance(value, dict) else dict(enumerate(value)), f"{name}.", fields
            )


def _is_bare_value(name: str, value: Any) -> bool:
    return name.endswith(".arguments") or (name in ("input", "output") and "value" not in value)


def _pairs(pairs: Any) -> dict[str, Any]:
    return {str(pair.get("key")): _any_value(pair.get("value")) for pair in mappings(pairs)}


def _any_value(tagged: Any) -> Any:
    """OTLP's `{"intValue": "7"}` and its kin."""
    for tag, value in tagged.items() if isinstance(tagged, dict) else ():
        if value is None:
            continue
        if tag.startswith("array"):
            return [_any_value(item) for item in mappings(mapping(value).get("values"))]
        if tag.startswith("kvlist"):
            return _pairs(mapping(value).get("values"))
        return int(value) if tag.startswith("int") else value
    return None if isinstance(tagged, dict) else tagged


def _value(fields: Mapping[str, Any], keys: tuple[str, ...], mime_key: str) -> Any:
    value = next((fields[key] for key in keys if key in fields), None)
    return unquoted(value) if fields.get(mime_key) == "application/json" else value


def _messages(fields: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
    """The messages that a model was sent, and those that it sent back, in OpenAI's shape."""
    sent: dict[int, dict[str, Any]] = {}
    received: dict[int, dict[str, Any]] = {}
    for key, value in fields.items():
        if match := MESSAGE_KEY.fullmatch(key):
            side = sent if (match[1] or match[2]) in ("input", "prompt") else received
            role = "user" if side is sent else "assistant"
            message = side.setdefault(int(match[3]), {"role": role})
            if part := PART_KEY.fullmatch(match[4]):
                message.setdefault(part[1], {}).setdefault(int(part[2]), {})[part[3]] = value
            elif match[4] in ("role", "content", "tool_call_id"):
                message[match[4]] = value
    for message in (*sent.values(), *received.values()):
        parts = _in_order(message.pop("contents", {}))
        message.setdefault("content", [part for part in parts if part.get("type") != "reasoning"])
        message["tool_calls"] = _in_order(message.get("tool_calls", {}))
    return _in_order(sent), _in_order(received)


def _in_order(numbered: Mapping[int, Any]) -> list[Any]:
    return [numbered[place] for place in sorted(numbered)]


def _usage(fields: Mapping[str, Any]) -> Usage | None:
    """Here the prompt's count includes the cached tokens."""
    ours, theirs = "llm.token_count.", "gen_ai.usage."
    prompt = count(fields, (f"{ours}prompt", f"{theirs}input_tokens", f"{theirs}prompt_tokens"))
    output = count(
        fields, (f"{ours}completion", f"{theirs}output_tokens", f"{theirs}completion_tokens")
    )
    prompt = prompt or max(count(fields, (f"{ours}total", f"{theirs}total_tokens")) - output, 0)
    if not prompt and not output:
        return None
    read = count(fields, (f"{ours}prompt_details.cache_read", f"{theirs}cache_read.input_tokens"))
    written = count(
        fields, (f"{ours}prompt_details.cache_write", f"{theirs}cache_creation.input_tokens")
    )
    cached = read + written
    return Usage(prompt - cached if prompt >= cached else prompt, output, read, written)


def _error(record: Mapping[str, Any]) -> str | None:
    status = {**record, **mapping(record.get("status"))}
    code = str(first(status, ("status_code", "statusCode", "code", "status"))).upper()
    if code != "2" and not code.endswith("ERROR"):
        return None
    said = text(status, ("status_message", "statusMessage", "message", "description"))
    return said or "it ended in an error"


def text(fields: Mapping[str, Any], keys: Iterable[str]) -> str | None:
    value = first(fields, keys)
    return None if value is None else str(value)


def number(fields: Mapping[str, Any], keys: Iterable[str]) -> float | None:
    value = first(fields, keys)
    if type(value) in (int, float):
        return float(value) if 0 <= value < math.inf else None
    return None if isinstance(value, (dict, list)) else parse_number(value)


def count(fields: Mapping[str, Any], keys: Iterable[str]) -> int:
    return int(number(fields, keys) or 0)


def moment(value: Any) -> float | None:
    """Unix time from ISO 8601 (UTC unless it says otherwise), or from seconds to nanoseconds."""
    if is_missing(value):
        return None
    if isinstance(value, list) and len(value) == 2:  # OpenTelemetry for JavaScript
        return float(value[0]) + float(value[1]) / 1e9
    with suppress(ValueError, TypeError):
        amount = float(value)
        for unit in (1, 1e3, 1e6, 1e9):
            if 0 <= amount / unit < LATEST_UNIX_TIME:
                return amount / unit or None
    try:
        parsed = datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise InputError(
            f"{value!r:.60} is not a time. Write it as in 2027-01-31T09:30:00Z."
        ) from None
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def unquoted(value: Any) -> Any:
    """Text that was written out as a JSON string, without its quotes."""
    if isinstance(value, str) and value.startswith('"') and value.endswith('"'):
        with suppress(ValueError):
            return json.loads(value)
    return value


def paths(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """A value and everything in it, JSON within text too, under paths such as `input.user.0`."""
    value = json_or_text(value)
    if path and value is not None:
        yield path, value
    if isinstance(value, (dict, list)):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths(child, f"{path}.{key}" if path else str(key))
