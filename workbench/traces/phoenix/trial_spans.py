"""A finished trial as an OpenInference trace, with its grades and labels as annotations.

The trace is built from the trial's record, not by instrumenting a client. So each token is
counted once, the judges' calls are not in it, and keys have been masked already.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.formats.json_text import to_json
from workbench.formats.messages import messages_in, text_or_blank
from workbench.models.providers import split_model
from workbench.models.recording.evidence import IN_A_TOOL, seen_settings
from workbench.records.gate import OVERALL
from workbench.records.hashing import digest
from workbench.records.labels import HUMAN, Label
from workbench.records.run import RunRecord
from workbench.records.trial import Timing, ToolCall, Trial, Usage
from workbench.traces.http import Json, iso
from workbench.traces.readers.otel_spans import moment
from workbench.traces.readers.trees import SPAN_COUNT
from workbench.traces.records import IN_PHOENIX

OURS = {"source": "workbench"}
"""Marks what the workbench wrote, and so may write again."""
OUTCOME = "all checks"
"""Phoenix lists names in alphabetical order, and this should come first."""
RESERVED_NAMES = {"note": "note check"}


@dataclass(frozen=True, slots=True)
class _Step:
    name: str
    kind: str
    start: float
    end: float
    attributes: Json
    error: str | None = None


def place_of(trial: Trial) -> Json:
    """Where the trial's trace is in Phoenix; empty if it was not traced."""
    return dict(trial.metadata.get(IN_PHOENIX) or {})


def trace_ids(trial: Trial) -> tuple[str, str]:
    """The ids of a trial's trace and of its root span, which are the same every time."""
    if place := place_of(trial):
        return place["trace_id"], place["span_id"]
    said = [trial.variant, trial.case_id, trial.purpose, trial.number, trial.ran_at, trial.output]
    trace_id = (digest(said) + digest([said]))[:32]
    return trace_id, trace_id[-16:]


def period(trial: Trial) -> tuple[float, float]:
    """When the trial started and ended, in Unix time."""
    end = moment(trial.ran_at) or time.time()
    starts = [timing.ended_at - timing.seconds for timing in trial.timings]
    end = max([end, *(timing.ended_at for timing in trial.timings)])
    return min([end - (trial.latency_s or 0), *starts]), end


def spans_of(trial: Trial, record: RunRecord) -> list[Json]:
    """The root, then a span for each model call and each tool call, as Phoenix takes them."""
    trace_id, root_id = trace_ids(trial)
    settings = next((v.settings for v in record.variants if v.name == trial.variant), {})
    start, end = period(trial)
    steps = [*_model_steps(trial, settings, start, end), *_tool_steps(trial, end)]
    case = record.cases.get(trial.case_id)
    about = {"run": record.name, "variant": trial.variant, "case": trial.case_id}
    attributes = {
        **_value("input", case.input if case else None),
        **_value("output", None if trial.status == "error" else trial.output),
        "metadata": about | {"trial": trial.number, "purpose": trial.purpose},
        SPAN_COUNT: len(steps) + 1,
    }
    error = None if trial.status == "ok" else trial.error or trial.status
    root = _Step(f"{trial.variant}: {trial.case_id}", "AGENT", start, end, attributes, error)
    return [
        {
            "name": step.name,
            "context": {
                "trace_id": trace_id,
                "span_id": digest([root_id, place])[:16] if place else root_id,
            },
            "parent_id": root_id if place else None,
            "span_kind": step.kind,
            "start_time": iso(step.start),
            "end_time": iso(step.end),
            "status_code": "ERROR" if step.error else "OK",
            "status_message": step.error or "",
            "attributes": {k: v for k, v in step.attributes.items() if v is not None},
        }
        for place, step in enumerate([root, *steps])
    ]


def _model_steps(
    trial: Trial, settings: Mapping[str, Any], start: float, end: float
) -> Iterator[_Step]:
    timings = [timing for timing in trial.timings if timing.kind == "model"]
    seen = (sent for _, sent in seen_settings(trial))
    for timing in timings:
        own = next(seen) if timing.exchange else {}
        asked = own or settings
        model = split_model(own["model"])[1] if own else trial.model
        attributes = _of_the_model(model, asked) | _tokens(timing.usage)
        if timing.index != IN_A_TOOL:
            system = [{"role": "system", "content": asked["system"]}] if asked.get("system") else []
            sent = [*system, *trial.transcript[: timing.index]]
            received = trial.transcript[timing.index : timing.index + 1]
            attributes |= _value("input", sent) | _value("output", list(received))
            attributes |= _messages("llm.input_messages", sent)
            attributes |= _messages("llm.output_messages", received)
        name = attributes["llm.model_name"] or "model"
        yield _Step(name, "LLM", *_period_of(timing), attributes)
    if not timings and trial.usage:  # an agent that was not seen reports only a total
        attributes = _of_the_model(trial.model, settings) | _tokens(trial.usage)
        yield _Step("all model calls", "LLM", start, end, attributes)


def _of_the_model(answering: str | None, settings: Mapping[str, Any]) -> Json:
    provider, asked_for = split_model(settings.get("model", ""))
    model = answering or asked_for or None
    attributes = {"llm.model_name": model, "llm.provider": provider if asked_for else None}
    for place, tool in enumerate(settings.get("tools", ())):
        attributes[f"llm.tools.{place}.tool.json_schema"] = to_json(tool)
    return attributes


def _tool_steps(trial: Trial, end: float) -> Iterator[_Step]:
    timed = {timing.index: timing for timing in trial.timings if timing.kind == "tool"}
    for place, call in enumerate(trial.tool_calls):
        # A call that was not timed keeps its place: by the next one that was, or by the end.
        later = (_period_of(timing)[0] for index, timing in timed.items() if index > place)
        instant = min(later, default=end) - (len(trial.tool_calls) - place) * 2e-6
        times = _period_of(timed[place]) if place in timed else (instant, instant)
        yield _tool_step(call, *times)


def _tool_step(call: ToolCall, start: float, end: float) -> _Step:
    attributes = {
        "tool.name": call.name,
        **_value("input", call.arguments),
        **_value("output", call.result),
    }
    error = (call.result or "the tool failed") if call.is_error else None
    return _Step(call.name, "TOOL", start, end, attributes, error)


def _period_of(timing: Timing) -> tuple[float, float]:
    return timing.ended_at - timing.seconds, timing.ended_at


def _value(side: str, value: Any) -> Json:
    if value is None:
        return {}
    mime_type = "text/plain" if isinstance(value, str) else "application/json"
    return {f"{side}.value": text_or_blank(value), f"{side}.mime_type": mime_type}


def _messages(prefix: str, turns: Sequence[Mapping[str, Any]]) -> Json:
    """In OpenInference, each tool result is a message of its own."""
    flat: list[Json] = []
    for message in messages_in(list(turns)):
        for call_id, result in message["results"].items():
            flat.append({"role": "tool", "tool_call_id": call_id, "content": text_or_blank(result)})
        if message["content"] or message["calls"]:
            flat.append({"role": message["role"], "content": message["content"] or None})
        for place, call in enumerate(message["calls"]):
            key = f"tool_calls.{place}.tool_call"
            flat[-1][f"{key}.id"] = call["id"]
            flat[-1][f"{key}.function.name"] = call.get("name")
            flat[-1][f"{key}.function.arguments"] = to_json(call.get("input"))
    return {
        f"{prefix}.{place}.message.{key}": value
        for place, fields in enumerate(flat)
        for key, value in fields.items()
    }


def _tokens(usage: Usage | None) -> Json:
    if usage is None:
        return {}
    counts = {
        "prompt": usage.prompt_tokens,
        "completion": usage.output_tokens,
        "total": usage.prompt_tokens + usage.output_tokens,
        "prompt_details.cache_read": usage.cache_read_tokens,
        "prompt_details.cache_write": usage.cache_write_5m_tokens + usage.cache_write_1h_tokens,
    }
    return {f"llm.token_count.{name}": count for name, count in counts.items()}


def verdicts_of(trial: Trial, labels: Mapping[str, Label]) -> list[Json]:
    """The outcome, each grade, and the `labels` by their check.

    An error scores 0 overall. Phoenix leaves a missing score out of its mean, which would then
    be higher than the pass rate.
    """
    word = {"passed": "pass", "failed": "fail"}.get(trial.outcome, trial.outcome)
    found = [_verdict(OUTCOME, "CODE", word, float(bool(trial.passed)), trial.reason)]
    for grade in trial.grades:
        kind = "CODE" if grade.graded_by == "code" else "LLM"
        name = RESERVED_NAMES.get(grade.check, grade.check)
        found.append(_verdict(name, kind, grade.label, grade.score, grade.explanation))
    for check, label in labels.items():
        score = None if label.passed is None else float(label.passed)
        name = HUMAN if check == OVERALL else f"{HUMAN}: {check}"
        found.append(_verdict(name, "HUMAN", label.label, score, label.note))
    return list({verdict["name"]: verdict for verdict in reversed(found)}.values())[::-1]


def _verdict(name: str, kind: str, label: str, score: float | None, explanation: str) -> Json:
    result = {"label": label, "score": score, "explanation": explanation or None}
    return {"name": name, "annotator_kind": kind, "result": result, "metadata": OURS}
