"""One made-up trace, written as each tool writes it."""

import base64
import json
from datetime import UTC, datetime
from pathlib import Path

import workbench as wb

QUESTION, ANSWER = "Where is my lamp?", "It arrives on Friday."
CALL = wb.ToolCall("lookup", {"item": "lamp"}, "in transit")
START = 1_798_000_000


def iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat().replace("+00:00", "Z")


def span(trace, number, kind, parent=1, **attributes):
    """As Phoenix's API gives it. `__` in a keyword stands for a dot."""
    return {
        "name": attributes.pop("name", kind.lower()),
        "context": {"trace_id": f"{trace:032x}", "span_id": f"{trace:010x}{number:06x}"},
        "parent_id": f"{trace:010x}{parent:06x}" if parent and parent != number else None,
        "span_kind": kind,
        "start_time": iso(number),
        "end_time": iso(10 if number == 1 else number + 0.5),
        "status_code": "ERROR" if "error" in attributes else "OK",
        "status_message": attributes.pop("error", ""),
        "attributes": {key.replace("__", "."): value for key, value in attributes.items()},
    }


def tokens(prompt, completion):
    return {"llm__token_count__prompt": prompt, "llm__token_count__completion": completion}


def phoenix_spans(trace=1, question=QUESTION, answer=ANSWER, call=CALL, **root):
    """An agent's span of 900 tokens, over model calls of 400 and 500 and a tool call."""
    tool = {"input__value": json.dumps(call.arguments), "output__value": call.result}
    sides = {"input__value": question, "output__value": answer}
    return [
        span(trace, 1, "AGENT", **sides, **tokens(800, 100), **root),
        span(trace, 2, "LLM", llm__model_name="m", **tokens(350, 50)),
        span(trace, 3, "TOOL", tool__name=call.name, **tool),
        span(trace, 4, "LLM", llm__model_name="m", **tokens(450, 50)),
    ]


def flat(record):
    attributes = record["attributes"] | {"openinference.span.kind": record["span_kind"]}
    times = {
        key: int(datetime.fromisoformat(record[key]).timestamp() * 1e9)
        for key in ("start_time", "end_time")
    }
    ids = {**record["context"], "parent_span_id": record["parent_id"]}
    return {"name": record["name"], **ids, **times, "attributes": attributes}


def otlp(records, as_base64=False):
    def encoded(hexadecimal):
        return base64.b64encode(bytes.fromhex(hexadecimal)).decode() if as_base64 else hexadecimal

    def tagged(value):
        return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}

    spans = [
        {
            "traceId": encoded(one["trace_id"]),
            "spanId": encoded(one["span_id"]),
            "parentSpanId": encoded(one["parent_span_id"] or ""),
            "name": one["name"],
            "kind": 1,
            "startTimeUnixNano": str(one["start_time"]),
            "endTimeUnixNano": str(one["end_time"]),
            "attributes": [{"key": k, "value": tagged(v)} for k, v in one["attributes"].items()],
            "status": {},
        }
        for one in map(flat, records)
    ]
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": spans}]}]}


def observation(record):
    """As Langfuse's v2 API gives it."""
    own = record["attributes"]
    usage = {
        "input": own.get("llm.token_count.prompt"),
        "output": own.get("llm.token_count.completion"),
    }
    return {
        "id": record["context"]["span_id"],
        "traceId": record["context"]["trace_id"],
        "projectId": "p1",
        "parentObservationId": record["parent_id"],
        "type": record["span_kind"].replace("LLM", "GENERATION"),
        "name": own.get("tool.name", record["name"]),
        "startTime": record["start_time"],
        "endTime": record["end_time"],
        "level": "DEFAULT",
        "environment": "default",
        "input": own.get("input.value"),
        "output": own.get("output.value"),
        "model": own.get("llm.model_name"),
        "usageDetails": usage if usage["input"] else {},
    }


def loaded(document, name="traces.json", **mapping):
    """Write a document, or a list as lines if the name ends in .jsonl, and read it."""
    parts = document if name.endswith(".jsonl") else [document]
    Path(name).write_text("\n".join(map(json.dumps, parts)), encoding="utf-8")
    return wb.load_traces(name, **mapping)
