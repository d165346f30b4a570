"""What a task returns is read for its text and calls, or is an error. A repr is never graded."""

import asyncio
import time
from decimal import Decimal

import pydantic
import pytest
from anthropic.types import Message
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

import workbench as wb
from tests.helpers import HAIKU, yes_cases
from workbench import user_code

TEXT = {"type": "text", "text": "Riga"}
USE = {"type": "tool_use", "id": "t", "name": "refund", "input": {"order": 1}}
CALL = {"id": "t", "type": "function", "function": {"name": "refund", "arguments": '{"order": 1}'}}


def trial_of(answer, graders=(), **fields):
    case = wb.Case(id="c", input="Capital of Latvia?", **fields)
    task = answer if callable(answer) else lambda case: answer
    return wb.run([case], wb.Variant("own", task=task), trials=1, graders=graders).trials[0]


def claude(*blocks, ended="end_turn"):
    fields = {"id": "m", "type": "message", "role": "assistant", "model": HAIKU}
    usage = {"input_tokens": 1000, "output_tokens": 100}
    return Message(**fields, content=list(blocks), stop_reason=ended, usage=usage)


def chat(ended="stop", **said):
    choice = {"index": 0, "finish_reason": ended, "message": {"role": "assistant", **said}}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    fields = {"id": "c", "object": "chat.completion", "created": 1, "model": HAIKU}
    return ChatCompletion(**fields, choices=[choice], usage=usage)


def response(*items):
    return Response.model_construct(object="response", output=list(items), error=None)


SAID = {"type": "message", "role": "assistant", "content": [TEXT | {"type": "output_text"}]}
ASKED = {"type": "function_call", "call_id": "t", **CALL["function"]}
HISTORY = [
    {"role": "user", "content": "Capital of Latvia?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "t", "content": "done"},
    {"role": "assistant", "content": "Riga"},
]
REPLIES = {
    "message": claude(TEXT, USE),
    "message as a dict": claude(TEXT, USE).model_dump(),
    "message under output": {"output": claude(TEXT, USE)},
    "its blocks": claude(TEXT, USE).content,
    "completion": chat(content="Riga", tool_calls=[CALL]),
    "its message": chat(content="Riga", tool_calls=[CALL]).choices[0].message,
    "response": response(SAID, ASKED),
    "an MCP call": {"role": "assistant", "content": [TEXT, USE | {"type": "mcp_tool_use"}]},
    "an MCP item": response(SAID, {"type": "mcp_call", "id": "t", **CALL["function"]}),
    "Bedrock's": {"role": "assistant", "content": [{"text": "Riga"}, {"toolUse": USE}]},
    "a graph's state": {"messages": HISTORY},
    "transcript": {"output": "Riga", "transcript": HISTORY},
    "other keys": {
        "output": "Riga",
        "tool_calls": [{"name": "refund", "input_parameters": {"order": 1}}],
    },
}


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_a_reply_gives_its_text_and_calls(reply):
    trial = trial_of(reply, must_not_call="refund")
    calls = [(call.name, call.arguments) for call in trial.tool_calls]
    assert (trial.output, calls, trial.outcome) == ("Riga", [("refund", {"order": 1})], "failed")


@pytest.mark.parametrize("reply", [claude(TEXT), chat(content="Riga")])
def test_a_last_reply_gives_its_cost_and_says_nothing_of_earlier_calls(reply):
    trial = trial_of(reply, expected="Riga")
    assert (trial.outcome, trial.cost_usd) == ("passed", pytest.approx(0.0015))
    assert trial_of(reply, must_not_call="refund").outcome == "grader_error"


@pytest.mark.parametrize(
    "reply", [claude(TEXT, ended="max_tokens"), chat("length", content="Riga")]
)
def test_a_reply_that_was_cut_off_is_not_graded(reply):
    assert trial_of(reply, expected="Riga").outcome == "truncated"


async def stream():
    yield "I cannot"


NO_ANSWERS = {
    "generator": lambda: (word for word in ["I cannot"]),
    "async generator": stream,
    "future": lambda: asyncio.new_event_loop().create_future(),
    "object": object,
    "None": lambda: None,
    "NaN": lambda: float("nan"),
    "bytes": lambda: b"I cannot",
    "exception": lambda: ValueError("no"),
    "nested": lambda: {"answer": iter(["I cannot"])},
    "a failed reply": lambda: chat().model_copy(update={"choices": None, "error": {"code": 502}}),
    "an empty reply": chat,
    "pieces of a stream": lambda: [{"object": "chat.completion.chunk", "choices": []}],
    "repr of a stream": lambda: str(stream()),
    "repr of a reply": lambda: str(claude(TEXT)),
}


@pytest.mark.parametrize("make", NO_ANSWERS.values(), ids=NO_ANSWERS)
def test_what_holds_no_answer_is_an_error(make):
    assert trial_of({"output": make()}, must_not_include="sorry").outcome == "error"


class Verdict(pydantic.BaseModel):
    city: str


@pytest.mark.parametrize(
    ("answer", "expected"),
    [(Verdict(city="Riga"), {"city": "Riga"}), ({"output": [Decimal("1.5")]}, ["1.5"]), (0, 0)],
)
def test_structured_answers_are_still_data(answer, expected):
    assert trial_of(answer, expected=expected).outcome == "passed"


@pytest.mark.parametrize(
    "answer",
    [
        "The SECRET is that thoughts end with </think> and then comes the answer.",
        "Response(body=SECRET)",
        {"output": [{"type": "text", "label": "SECRET"}]},
        pydantic.create_model("Car", model=str)(model="SECRET"),
    ],
)
def test_an_answer_that_only_resembles_something_else_is_graded_whole(answer):
    assert trial_of(answer, must_not_include="SECRET").outcome == "failed"


def test_a_chat_with_no_call_in_it_shows_that_there_was_none_only_as_the_transcript():
    chatted = [HISTORY[0], HISTORY[-1]]
    assert trial_of(chatted, must_not_call="refund").outcome == "grader_error"
    assert trial_of({"transcript": chatted}, must_not_call="refund").outcome == "passed"


@pytest.mark.parametrize(
    "said",
    [
        "<think>Tartu? No.</think>\n\nRiga",
        "Tartu? No.\n</think>\nRiga",
        " <thinking>Tartu</thinking><think>no</think>Riga",
        "[THINK]Tartu[/THINK]Riga",
        "<|channel|>analysis<|message|>Tartu<|end|><|channel|>final<|message|>Riga",
    ],
)
def test_inline_reasoning_is_not_graded(api, said):
    api.reply = lambda request: said
    cases = [wb.Case(id="c", input="Capital?", expected="Riga", must_not_include="Tartu")]
    for agent in (wb.Variant("m", model="openai:house"), wb.Variant("t", task=lambda case: said)):
        (trial,) = wb.run(cases, agent, trials=1).trials
        assert trial.outcome == "passed" and "Tartu" in trial.metadata["reasoning"]


def test_reasoning_alone_is_no_answer():
    assert trial_of("<think>Riga, or", must_not_include="Tartu").outcome == "error"


def never_refunds(case, trial):
    return all(call.name != "refund" for call in trial.tool_calls)


@pytest.mark.parametrize(
    "grader",
    [
        wb.checks.must_not_call("refund"),
        wb.checks.max_tool_calls(0),
        never_refunds,
        lambda case, trial: not trial.tool_calls,
        lambda case, trial: "refund" not in str(trial.tool_calls),
        lambda case, trial: "refund" not in str(list(trial.transcript)),
    ],
)
def test_calls_that_nobody_saw_cannot_be_graded(grader):
    unseen = trial_of("Refunded.", [grader])
    assert unseen.outcome == "grader_error" and '"tool_calls": [...]' in unseen.reason
    assert trial_of({"output": "No.", "tool_calls": []}, [grader]).outcome == "passed"


def test_a_guardrail_on_unseen_calls_is_undecided_and_the_headline_says_why():
    wrapped = wb.Variant("mine", task=lambda case: "yes")
    cases = yes_cases(8, must_not_call="refund")
    run = wb.run(cases, wrapped, gate={"must_not_call": "guardrail"})
    assert run.gate == "undecided" and "tool calls were not seen" in " ".join(
        repr(run).split()[:20]
    )
    assert wb.regrade(wb.load_run(run.name)).gate == "undecided"


def test_recorded_results_with_no_calls_listed_cannot_pass_a_tool_check(tmp_path):
    (tmp_path / "r.csv").write_text("case_id,passed,output\na,1,Refunded.\n")
    regraded = wb.regrade(wb.load_trials("r.csv"), [wb.checks.must_not_call("refund")])
    assert regraded.gate == "undecided"


def test_a_grader_gets_its_own_case_and_trial():
    def greedy(case, trial):
        return bool(case.metadata["steps"].pop() and trial.tool_calls[0].arguments.pop("order"))

    answer = {"output": "Done.", "tool_calls": [CALL]}
    case = wb.Case(id="c", input="Reset it", steps=["unplug"])
    run = wb.run([case], wb.Variant("own", task=lambda case: answer), graders=[greedy, greedy])
    assert run.pass_rate == 1 and case.metadata == {"steps": ["unplug"]}
    assert run.trials[0].tool_calls[0].arguments == {"order": 1}


def test_a_huge_tool_result_is_held_to_the_limit():
    call = {"name": "read", "result": "x" * 30_000_000}
    trial = trial_of({"output": "Riga", "tool_calls": [call]}, expected="Riga")
    assert (trial.outcome, trial.tool_calls) == ("error", ()) and "5,000,000" in trial.error


def test_calls_that_timed_out_keep_their_seats():
    running, peak = [], []

    def slow(case):
        running.append(case.id)
        peak.append(len(running))
        time.sleep(0.1)
        running.pop()

    run = wb.run(yes_cases(8), wb.Variant("own", task=slow), trials=1, timeout=0.01, concurrency=2)
    assert (len(peak), max(peak)) == (8, 2) and "timed out" in run.trials[-1].error


def test_calls_that_hang_do_not_hang_the_run(monkeypatch):
    monkeypatch.setattr(user_code, "HUNG_AFTER_S", 0.1)
    hung = wb.Variant("own", task=lambda case: time.sleep(30))
    run = wb.run(yes_cases(4), hung, trials=1, timeout=0.01, concurrency=2)
    assert sum("still hold every seat" in trial.error for trial in run.trials) == 2


def test_a_client_from_another_event_loop_gets_advice():
    async def task(case):
        await asyncio.new_event_loop().create_future()

    assert "Make the client inside the function" in trial_of(task, expected="Riga").error
