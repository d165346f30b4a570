"""Finding the request, the answer and the tool calls in what each framework records."""

import json

import pandas as pd
import pytest

import workbench as wb
from tests.trace_records import (
    ANSWER,
    CALL,
    QUESTION,
    loaded,
    observation,
    otlp,
    phoenix_spans,
    span,
)

ASKED = {"id": "c1", "function": {"name": "lookup", "arguments": '{"item": "lamp"}'}}
USER = {"role": "user", "content": QUESTION}
CONVERSATIONS = {
    "openai chat": (
        [{"role": "system", "content": "Be kind."}, USER],
        {"choices": [{"message": {"role": "assistant", "content": None, "tool_calls": [ASKED]}}]},
        [USER, {"role": "tool", "tool_call_id": "c1", "content": "in transit"}],
        {"choices": [{"message": {"role": "assistant", "content": ANSWER}}]},
    ),
    "openai responses": (
        [USER],
        {"output": [{"type": "function_call", "call_id": "c1", "id": "f", **ASKED["function"]}]},
        [USER, {"type": "function_call_output", "call_id": "c1", "output": "in transit"}],
        {"output": [{"role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}]},
    ),
    "anthropic": (
        {"model": "m", "system": "Be kind.", "messages": [USER]},
        {"role": "assistant", "content": [
            {"type": "tool_use", "id": "c1", "name": "lookup", "input": {"item": "lamp"}}]},
        {"messages": [USER, {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "c1", "content": "in transit"}]}]},
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": ANSWER}]},
    ),
    "langchain": (
        {"messages": [{"type": "human", "content": QUESTION}]},
        {"type": "ai", "content": "", "tool_calls": [
            {"id": "c1", "name": "lookup", "args": {"item": "lamp"}}]},
        [{"type": "tool", "tool_call_id": "c1", "content": "in transit"}],
        {"lc": 1, "type": "constructor", "id": ["AIMessage"], "kwargs": {"content": ANSWER}},
    ),
}  # fmt: skip


@pytest.mark.parametrize("style", CONVERSATIONS)
def test_without_tool_spans_the_model_calls_tell_the_story(style):
    said = list(map(json.dumps, CONVERSATIONS[style]))
    calls = [
        span(1, 2 + n, "LLM", input__value=said[2 * n], output__value=said[2 * n + 1])
        for n in (0, 1)
    ]
    spans = [span(1, 1, "CHAIN"), *calls]
    for records in (spans, list(map(observation, spans))):
        [trace] = loaded(records)
        assert (trace.input, trace.output, trace.tool_calls) == (QUESTION, ANSWER, (CALL,))


def test_messages_as_a_phoenix_dataframe_nests_them():
    call = {"tool_call.function.name": "lookup", "tool_call.function.arguments": '{"item": "lamp"}'}
    row = {
        "context.span_id": "a",
        "context.trace_id": "t",
        "span_kind": "LLM",
        "attributes.llm.input_messages": [{"message.role": "user", "message.content": QUESTION}],
        "attributes.llm.output_messages": [
            {"message.content": ANSWER, "message.tool_calls": [call]}
        ],
    }
    pd.DataFrame([row]).to_csv("spans.csv")
    for source in (pd.DataFrame([row]), "spans.csv"):
        [trace] = wb.load_traces(source)
        assert (trace.input, trace.output) == (QUESTION, ANSWER)
        assert trace.tool_calls == (wb.ToolCall("lookup", {"item": "lamp"}),)


def test_what_langgraph_records():
    result = json.dumps({"type": "tool", "data": {"content": "in transit", "tool_call_id": "c1"}})
    tool = span(1, 2, "TOOL", name="lookup", input__value="{'item': 'lamp'}", output__value=result)
    state = {
        "messages": [{"type": "human", "content": QUESTION}, {"type": "ai", "content": ANSWER}]
    }
    asked = json.dumps({"messages": [["user", QUESTION]]})
    [trace] = loaded(
        [span(1, 1, "CHAIN", input__value=asked, output__value=json.dumps(state)), tool]
    )
    assert (trace.input, trace.output, trace.tool_calls) == (QUESTION, ANSWER, (CALL,))


def test_opentelemetrys_own_conventions():
    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    chat = {"operation.name": "chat", "usage.input_tokens": 7, "usage.output_tokens": 2}
    chat |= {"input.messages": said("user", QUESTION), "output.messages": said("assistant", ANSWER)}
    tool = {
        "operation.name": "execute_tool",
        "tool.name": "lookup",
        "tool.call.result": "in transit",
    }
    tool["tool.call.arguments"] = '{"item": "lamp"}'
    steps = [
        span(1, n, "", **{f"gen_ai.{k}": v for k, v in own.items()})
        for n, own in enumerate(({}, tool, chat), 1)
    ]
    [trace] = loaded(otlp(steps))
    assert (trace.input, trace.output, trace.tool_calls, trace.tokens) == (
        QUESTION,
        ANSWER,
        (CALL,),
        9,
    )


def test_a_conversation_stays_a_list_of_messages():
    turns = [USER, {"role": "assistant", "content": "Which?"}, {"role": "user", "content": "Red."}]
    assert loaded(phoenix_spans(question=json.dumps({"messages": turns})))[0].input == turns


def test_a_structured_answer_is_kept_whole():
    for answer in ('{"label": "spam", "score": 0.9}', "0042", "null"):
        assert loaded(phoenix_spans(answer=answer))[0].output == answer
    plain = phoenix_spans(answer='{"answer": "4"}', output__mime_type="text/plain")
    assert loaded(plain)[0].output == '{"answer": "4"}'


def test_what_came_before_a_crash_is_not_the_answer():
    spans = [
        span(1, 1, "AGENT", input__value="Hi", error="boom"),
        span(1, 2, "LLM", output__value="Hm"),
    ]
    [trace] = loaded(spans)
    assert (trace.output, trace.error) == (None, "boom")
