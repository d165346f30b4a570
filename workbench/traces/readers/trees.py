"""Spans, in any order, into traces: each with its request, its answer and its tool calls."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import reduce
from operator import add
from typing import Any, TypeVar

from workbench.formats.cells import first, mapping, structure
from workbench.formats.json_text import json_or_text
from workbench.formats.messages import (
    Message,
    messages_in,
    read_message,
    read_tool_call,
    text_of,
    text_or_blank,
)
from workbench.records.trial import ToolCall
from workbench.traces.readers.otel_spans import count
from workbench.traces.records import Span, Trace

T = TypeVar("T")
SPAN_COUNT = "workbench.spans"
"""On the root of a trial's trace: how many spans the whole trace has."""
REQUEST_KEYS = (
    *("input", "question", "query", "prompt", "message", "user_message", "user_input"),
    *("user_query", "request", "text"),
)
ANSWER_KEYS = (
    *("output", "answer", "final_output", "final_answer", "response", "result", "reply"),
    *("completion", "output_text", "text", "content"),
)


def assemble(spans: Iterable[Span]) -> list[Trace]:
    """In the order of their first spans. A span that was exported twice counts once."""
    grouped: dict[str, dict[object, Span]] = defaultdict(dict)
    for place, span in enumerate(spans):
        grouped[span.trace_id][span.id or place] = span
    return [_trace(trace_id, _Tree(list(own.values()))) for trace_id, own in grouped.items()]


class _Tree:
    """Spans are known by their place in `spans`, which is the order in which they started."""

    def __init__(self, spans: list[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: (span.kind != "header", span.start or 0))
        places = {span.id: place for place, span in enumerate(self.spans)}
        has_header = self.spans[0].kind == "header"
        self.children: dict[int | None, list[int]] = defaultdict(list)
        self.tops: list[Span] = []
        """The spans, the header apart, whose parents are not among the others."""
        for place, span in enumerate(self.spans):
            parent = places.get(span.parent_id) if span.parent_id else None
            if parent is None and span.kind != "header":
                self.tops.append(span)
            self.children[0 if parent is None and has_header and place else parent].append(place)
        self.order = list(self._walk(self.children[None], lambda place: self.children[place]))
        # What is left has a circle of parents.
        self.lost = sorted(set(range(len(spans))) - set(self.order))
        self.order += self.lost

    def main_line(self, *, backward: bool = False) -> Iterator[Span]:
        """The spans that may hold the request or the answer, the outermost first."""

        def onward(parent: int | None) -> list[int]:
            places = [
                p for p in self.children[parent] if self.spans[p].kind not in ("tool", "aside")
            ]
            return sorted(places, key=self._ending, reverse=True) if backward else places

        return (self.spans[place] for place in self._walk(onward(None), onward))

    def total(self, amount_of: Callable[[Span], T | None], size: Callable[[T], float]) -> T | None:
        """A parent may repeat what its children counted, so the larger of the two stands."""
        totals: dict[int | None, T] = {}
        for place in (*reversed(self.order), None):
            parts: list[T] = [totals[p] for p in self.children.get(place, ()) if p in totals]
            found: list[T] = [reduce(add, parts)] if parts else []
            own: T | None = None if place is None else amount_of(self.spans[place])
            if own is not None:
                found.append(own)
            if found:
                totals[place] = max(found, key=size)
        return totals.get(None)

    def _ending(self, place: int) -> tuple[float, int]:
        return self.spans[place].end or self.spans[place].start or 0, place

    @staticmethod
    def _walk(tops: list[int], onward: Callable[[int], list[int]]) -> Iterator[int]:
        stack = tops[::-1]
        while stack:
            yield (place := stack.pop())
            stack += reversed(onward(place))


def _trace(trace_id: str, tree: _Tree) -> Trace:
    spans = tuple(tree.spans[place] for place in tree.order)
    requests = (request_in(span.input) for span in tree.main_line())
    output, error = _ending(tree)
    start = min((span.start for span in spans if span.start), default=None)
    end = max((span.end for span in spans if span.end), default=None)
    models = [span for span in tree.main_line(backward=True) if span.model]
    return Trace(
        id=trace_id,
        input=next(filter(None, requests), None),
        output=output,
        tool_calls=_tool_calls(tree.spans),
        incomplete=_gap(tree),
        error=error,
        model=models[0].model if models else None,
        usage=tree.total(lambda span: span.usage, lambda u: u.prompt_tokens + u.output_tokens),
        cost_usd=tree.total(lambda span: span.cost_usd, float),
        started_at=datetime.fromtimestamp(start, UTC) if start else None,
        latency_s=round(end - start, 6) if start and end and end >= start else None,
        annotations=tuple(dict.fromkeys(note for span in spans for note in span.annotations)),
        spans=spans,
    )


def _ending(tree: _Tree) -> tuple[str | None, str | None]:
    """The answer and the error. What came before a crash is not the answer."""
    crash = next((span.error for span in tree.tops if span.kind in ("step", "model")), None)
    for span in tree.main_line(backward=True):
        is_text = span.is_plain and isinstance(span.output, str)
        answer = span.output if is_text else answer_in(span.output)
        if answer or span.error or (answer is not None and (is_text or span.kind == "model")):
            return answer, span.error or (crash if len(tree.tops) == 1 else None)
    return None, None


def _gap(tree: _Tree) -> str | None:
    root, tops = tree.spans[tree.order[0]], tree.tops
    steps = [span for span in tree.spans if span.kind != "header"]
    orphans = [span for span in tops if span.parent_id]
    if expected := count(root.fields, [SPAN_COUNT]):
        return "some of its steps are missing" if len(steps) < expected else None
    if not steps and root.calls is not None:
        return None
    if not steps or (len(steps) == 1 and steps[0].kind != "model"):
        return "its steps were not recorded"
    # One outermost step with an unknown parent was called by another service, and is whole.
    if tree.lost or (orphans and (len(tops) > 1 or orphans[0].kind != "step")):
        return "some of its steps are missing"
    if all(span.input is None and span.output is None for span in steps):
        return "its steps have no inputs or outputs"
    return None


def _tool_calls(spans: Sequence[Span]) -> tuple[ToolCall, ...]:
    """The tools that ran; and those that a model asked for, where no span records that tool."""
    tools = {span.id: span for span in spans if span.kind == "tool"}
    names = {span.name for span in tools.values()}
    calls: list[ToolCall] = []
    asked: set[object] = set()
    results: dict[str, Any] | None = None
    for span in spans:
        if span.kind == "tool":
            outer = tools.get(span.parent_id or "")
            if not outer or outer.name != span.name:  # else two libraries recorded one call
                calls.append(_ran(span))
            continue
        for entry in _requested(span):
            call = read_tool_call(entry)
            call_id = entry.get("id") if isinstance(entry, dict) else None
            # A span may be called "execute_tool search", or "crm.search".
            if (call_id and str(call_id) in asked) or any(_names(n, call.name) for n in names):
                continue
            asked.add(str(call_id))
            results = _results(spans) if results is None else results
            found = results.get(str(call_id)) if call_id else None
            calls.append(call if found is None else replace(call, result=text_of(found)))
    return tuple(calls)


def _names(span_name: str, tool: str) -> bool:
    return span_name == tool or span_name.endswith(tuple(f"{mark}{tool}" for mark in " .:/"))


def _ran(span: Span) -> ToolCall:
    result = span.error if span.output is None else _result_in(span.output)
    return ToolCall(span.name, _arguments_in(span.input), result, span.error is not None)


def _requested(span: Span) -> Sequence[Any]:
    if span.kind != "model":
        return span.calls or ()
    asked = [call for reply in _replies_in(span.output) for call in reply["calls"]]
    return asked or span.calls or ()


def _results(spans: Sequence[Span]) -> dict[str, Any]:
    """What the tools answered, as later model calls were told."""
    return {
        call_id: result
        for span in spans
        if span.kind == "model"
        for message in messages_in(json_or_text(span.input))
        for call_id, result in message["results"].items()
    }


def request_in(payload: Any) -> Any:
    """As a case's input, without the system prompt, which is the agent's. None if there is none."""
    value = _without_signature(json_or_text(payload))
    if messages := messages_in(value):
        turns = [
            {"role": message["role"], "content": message["content"]}
            for message in messages
            if message["role"] in ("user", "assistant") and message["content"].strip()
        ]
        while turns and turns[-1]["role"] != "user":
            turns.pop()
        return turns[0]["content"] if len(turns) == 1 else turns or None
    if isinstance(value, dict):
        filled = {key: item for key, item in value.items() if item not in (None, "", [], {})}
        if len(filled) == 1 and isinstance(only := first(filled, REQUEST_KEYS), (str, dict)):
            return request_in(only)
        return value if filled else None
    return text_or_blank(value) if value != [] and text_or_blank(value).strip() else None


def answer_in(payload: Any) -> str | None:
    """The text that was answered. Data that wraps no known answer is given as JSON."""
    value = json_or_text(payload)
    if value in (None, {}, []):
        return None
    if said := _replies_in(value):
        return next((message["content"] for message in reversed(said) if message["content"]), "")
    if isinstance(value, dict):
        inner = first(value, ANSWER_KEYS)
        if isinstance(inner, str) or (inner is not None and len(value) == 1):
            return inner if isinstance(inner, str) else answer_in(inner)
    # A conversation in which the user spoke last has no answer.
    return None if isinstance(value, list) and messages_in(value) else text_or_blank(payload)


def _arguments_in(payload: Any) -> Any:
    """A tool's arguments. Some frameworks record them as Python prints them."""
    value = structure(payload)
    return _without_signature(value) if isinstance(value, dict) and "kwargs" in value else value


def _result_in(payload: Any) -> str:
    """What a tool returned, without the message that LangChain wraps it in."""
    message = read_message(mapping(payload))
    return message["content"] if message and message["role"] == "tool" else text_or_blank(payload)


def _replies_in(payload: Any) -> list[Message]:
    """The assistant's messages since the user last spoke."""
    said: list[Message] = []
    for message in messages_in(json_or_text(payload)):
        if message["role"] == "user" and message["content"]:
            said = []
        elif message["role"] == "assistant":
            said.append(message)
    return said


def _without_signature(value: Any) -> Any:
    """Langfuse's decorator records `{"args": [...], "kwargs": {...}}`."""
    if not isinstance(value, dict) or not value or value.keys() - {"args", "kwargs"}:
        return value
    args, kwargs = value.get("args") or [], mapping(value.get("kwargs"))
    if not args:
        return kwargs
    return args[0] if isinstance(args, list) and len(args) == 1 and not kwargs else value
