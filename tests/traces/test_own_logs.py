"""Logs that people keep themselves: every record is a trace."""

import json

import pandas as pd
import pytest

import workbench as wb
from tests.trace_records import ANSWER, CALL, QUESTION, loaded, span

USER, REPLY = {"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}
ASKED = {"name": "lookup", "arguments": '{"item": "lamp"}'}
STEPS = {
    "chat": [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": ASKED}]},
        {"role": "tool", "tool_call_id": "c", "content": CALL.result},
    ],
    "responses": [
        {"type": "function_call", "call_id": "c", **ASKED},
        {"type": "function_call_output", "call_id": "c", "output": CALL.result},
    ],
    "anthropic": [
        {"role": "assistant", "content": [
            {"type": "tool_use", "id": "c", "name": "lookup", "input": CALL.arguments}]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "c", "content": CALL.result}]},
    ],
}  # fmt: skip


@pytest.mark.parametrize("shape", STEPS)
def test_a_conversation_gives_its_request_answer_and_calls(shape):
    chats = [[{"role": "developer", "content": "Be kind."}, USER, *STEPS[shape]], [USER]]
    whole = [{"conversation_id": n, "messages": [*chat, REPLY]} for n, chat in enumerate(chats)]
    apart = [
        {"request": {"messages": c}, "response": {"choices": [{"message": REPLY}]}} for c in chats
    ]
    pd.DataFrame(whole).to_csv("chats.csv")
    bare = [record["messages"] for record in whole] if shape != "responses" else whole
    for traces in (
        *(loaded(log, "l.jsonl") for log in (whole, apart, bare)),
        wb.load_traces("chats.csv"),
    ):
        told = [(trace.input, trace.output, trace.tool_calls) for trace in traces]
        assert told == [(QUESTION, ANSWER, (CALL,)), (QUESTION, ANSWER, ())]
        assert [trace.incomplete for trace in traces] == [None, None]


def test_what_a_conversation_does_not_show_is_unknown():
    answered, waiting = loaded([{"messages": [USER, REPLY]}, {"messages": [USER, REPLY, USER]}])
    assert (answered.output, waiting.output) == (ANSWER, None)
    assert answered.incomplete


@pytest.mark.parametrize(
    "more", [{}, {"items": []}, {"timestamp": "2027-01-01"}, {"data": {"n": 1}}]
)
def test_records_that_share_an_id_are_all_graded(more):
    log = [{"id": "desk", "q": str(n), "a": "Sorry" if n else "Yes", **more} for n in range(3)]
    traces = loaded(log, "log.jsonl", input="q", output="a")
    assert [trace.id for trace in traces] == ["desk", "desk#2", "desk#3"]
    assert traces.grade(wb.checks.must_not_include("sorry")).pass_rate == pytest.approx(1 / 3)


def test_like_records_are_one_only_where_they_have_the_same_id_and_time():
    record = {"input": "q", "output": "a"}
    loaded([record], "a.jsonl"), loaded([record], "b.jsonl")
    assert len(wb.load_traces(["a.jsonl", "b.jsonl"])) == len(loaded([record | {"id": 1}] * 2)) == 2
    assert len(loaded([record | {"id": 1, "timestamp": "2027-01-01T09:00:00"}] * 2)) == 1


def test_a_log_as_pandas_writes_it_and_a_record_that_failed():
    log = {"input": ["q", "r"], "output": ["a", "Let me"], "error": [None, "timeout"]}
    pd.DataFrame(log).to_json("log.json")
    assert [(t.input, t.error) for t in wb.load_traces("log.json")] == [
        ("q", None),
        ("r", "timeout"),
    ]


@pytest.mark.parametrize(
    "events",
    [
        {"user.message": {"content": QUESTION}, "choice": {"message": json.dumps(REPLY)}},
        {
            "user.message": {"content": json.dumps([{"text": QUESTION}])},
            "choice": {"message": json.dumps([{"text": ANSWER}])},
        },
        {
            "content.prompt": {"gen_ai.prompt": json.dumps([USER])},
            "content.completion": {"gen_ai.completion": json.dumps([REPLY])},
        },
    ],
)
def test_messages_recorded_as_span_events(events):
    listed = [{"name": f"gen_ai.{name}", "attributes": said} for name, said in events.items()]
    [trace] = loaded([span(1, 1, "LLM") | {"events": listed}])
    assert (trace.input, trace.output) == (QUESTION, ANSWER)
