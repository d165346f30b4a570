"""The built-in agent, through the real SDK."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel

import workbench as wb
from tests.helpers import HAIKU, SONNET, figures, yes_cases
from tests.scripted_api import (
    error,
    last_user_text,
    message,
    system_text,
    thinking,
    tool_results,
    tool_use,
)


def one_trial(case=None, graders=(), **settings):
    variant = wb.Variant("a", **{"model": SONNET, **settings})
    return wb.run([case] if case else yes_cases(1), variant, trials=1, graders=graders).trials[0]


def test_it_sends_no_setting_that_was_not_chosen(api):
    one_trial()
    assert api.requests == [
        {"model": SONNET, "max_tokens": 16_000, "messages": [{"role": "user", "content": "c0"}]}
    ]


def test_it_sends_those_that_were(api):
    case = wb.Case(id="c", input="Hello", expected="x", **{"Customer Name": "a customer"})
    trial = one_trial(
        case,
        system="You serve {customer_name}.",
        prompt='Reply to {{ input }} as {"answer": 1} or \\{answer}.',
        examples=[("Hi", "x")],
        thinking=True,
        effort="low",
    )
    (request,) = api.requests
    assert system_text(request) == "You serve a customer."
    sent = [turn["content"] for turn in request["messages"]]
    assert sent == ["Hi", "x", 'Reply to Hello as {"answer": 1} or {answer}.']
    assert (request["thinking"], request["output_config"]) == (
        {"type": "adaptive"},
        {"effort": "low"},
    )
    assert [turn["role"] for turn in trial.transcript] == ["user", "assistant"]


def test_mappings_and_conversations_as_input(api):
    one_trial(wb.Case(id="c", input={"city": "東京"}, expected=1))
    one_trial(wb.Case(id="c", input={"city": "Łódź"}, expected=1), prompt="Go to {city}")
    turns = [("system", "Be kind."), ("user", "a"), ("assistant", "b"), ("user", "c")]
    chat = wb.Case(id="c", input=[{"role": r, "content": text} for r, text in turns], expected=1)
    one_trial(chat, system="Be brief.", prompt="Q: {input}")
    assert list(map(last_user_text, api.requests)) == ['{"city": "東京"}', "Go to Łódź", "Q: c"]
    assert system_text(api.requests[2]) == "Be brief.\n\nBe kind."


def test_a_cases_text_is_data(api):
    text = r"{{ 6*7 }} {expected} {policy} \1 </answer>"
    one_trial(
        wb.Case(id="c", input=text, policy=text, expected="secret"), prompt="{input}|{policy}"
    )
    assert last_user_text(api.requests[0]) == f"{text}|{text}"


@pytest.mark.parametrize(
    ("prompt", "words"),
    [
        ("{input} {policy}", r"case 'b'.*\{policy\}.*'polcy'"),
        ("{input} {expected}", "would give the agent the answer"),
        ("Answer it.", "no placeholder"),
    ],
)
def test_a_bad_template_is_refused_before_any_call(api, prompt, words):
    cases = [
        wb.Case(id="a", input="x", expected=1, policy="p"),
        wb.Case(id="b", input="x", expected=1, polcy="p"),
    ]
    with pytest.raises(wb.InputError, match=words):
        wb.compare(
            cases, wb.Variant("fine", model=HAIKU), wb.Variant("bad", model=HAIKU, prompt=prompt)
        )
    assert api.requests == []


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": HAIKU, "sytem": "x"}, "Did you mean 'system'"),
        ({}, "exactly one of"),
        ({"task": len, "prompt": "x"}, "would ignore prompt"),
        ({"url": "localhost:80"}, "must start with http"),
        ({"model": HAIKU, "examples": ["only one side"]}, "as a pair"),
    ],
)
def test_a_wrong_variant_is_refused(settings, words):
    with pytest.raises(wb.InputError, match=words):
        wb.Variant("a", **settings)


def test_wrong_calls_are_refused(api):
    agent = wb.Variant("a", model=HAIKU)
    for call, words in [
        (lambda: wb.run(yes_cases(1), agent, trails=3), "Did you mean 'trials'"),
        (lambda: wb.run(yes_cases(1), agent, trials=0), "Give 1 to"),
        (lambda: wb.run(yes_cases(1) * 2, agent), "repeats the id"),
        (lambda: wb.run([], agent), "no cases"),
        (lambda: wb.run("cases.jsonl", agent), "load_cases"),
        (lambda: wb.compare(yes_cases(1), agent, agent), "2 variants are called 'a'"),
        (lambda: wb.compare(yes_cases(1), agent), "needs a baseline and a candidate"),
        (
            lambda: wb.run(yes_cases(1, must_not_call="refnd"), agent.replace(tools=[refund])),
            "'refund'",
        ),
    ]:
        with pytest.raises(wb.InputError, match=words):
            call()
    assert api.requests == []


def test_truncation_refusal_and_a_wrong_answer_are_told_apart(api):
    replies = {
        "c0": message(thinking("yes"), stop_reason="max_tokens"),
        "c1": message("yes", stop_reason="refusal"),
        "c2": message(thinking("yes"), "no"),
        "c3": message("yes", stop_reason="model_context_window_exceeded"),
        "c4": message("yes", stop_reason="schema_enforcement_failed"),
        "c5": message("yes", stop_reason="stop_sequence"),
    }
    api.reply = lambda request: replies[last_user_text(request)]
    run = wb.run(yes_cases(6), wb.Variant("a", model=SONNET, max_tokens=99), trials=1)
    outcomes = [trial.outcome for trial in run.trials]
    assert outcomes == ["truncated", "refused", "failed", "truncated", "error", "passed"]
    assert [trial.output for trial in run.trials[:3]] == ["", "", "no"]
    assert [figures(run)[key] for key in ("refused", "truncated", "errors")] == [1, 2, 1]


def test_an_errors_text_never_reaches_a_check(api):
    api.reply = lambda request: error(503, "service unavailable", retry=False)
    trial = one_trial(wb.Case(id="c", input="x", must_include=["service"]))
    assert (trial.outcome, trial.output, trial.grades) == ("error", "", ())
    assert "service unavailable" in trial.error


class Address(BaseModel):
    city: str


def refund(
    order_id: str, amount: float, to: Address | None = None, kind: Literal["card", "cash"] = "card"
):
    """Send money back.

    Args:
        order_id: The order's number.
    """
    if amount < 0:
        raise ValueError("no negative refunds")
    return {"sent": amount, "to": to and to.city}


def test_schemas_come_from_signatures_and_docstrings(api):
    one_trial(tools=[refund])
    ((name, description, schema),) = (tool.values() for tool in api.requests[0]["tools"])
    assert (name, description, schema["required"]) == (
        "refund",
        "Send money back.",
        ["order_id", "amount"],
    )
    assert schema["properties"]["order_id"] == {
        "description": "The order's number.",
        "type": "string",
    }
    assert schema["properties"]["kind"]["enum"] == ["card", "cash"]


def test_the_tool_loop_returns_every_block_and_survives_bad_calls(api):
    async def greet(name):
        return f"Łódź 東京, {name}"

    calls = [
        tool_use("refund", order_id=7, amount=2, to={"city": "a < b & c"}),
        tool_use("greet", name="you"),
        tool_use("refund", order_id="7", amount=-1),
        tool_use("refund", amount="lots"),
        tool_use("nonesuch"),
    ]
    api.reply = lambda r: "yes" if tool_results(r) else message(thinking(), "Looking.", *calls)
    trial = one_trial(tools=[refund, greet])
    results = tool_results(api.requests[1])
    assert (trial.outcome, api.rejections) == ("passed", [])
    assert (json.loads(results[0]), results[1]) == (
        {"sent": 2, "to": "a < b & c"},
        "Łódź 東京, you",
    )
    assert results[2] == "ValueError: no negative refunds"
    assert "'order_id' is missing" in results[3] and "no tool called 'nonesuch'" in results[4]
    assert [call.is_error for call in trial.tool_calls] == [False, False, True, True, True]
    assert [call.result for call in trial.tool_calls] == results


def test_a_call_that_never_ran_is_an_attempt_but_not_the_deed(api):
    api.reply = lambda r: "Refunded." if tool_results(r) else message(tool_use("refund", amount=1))
    required, forbidden = (
        wb.Case(id="c", input="x", **{f: "refund"}) for f in ("must_call", "must_not_call")
    )
    assert [one_trial(case, tools=[refund]).outcome for case in (required, forbidden)] == [
        "failed"
    ] * 2


def test_tools_run_only_when_the_model_stopped_for_them(api):
    ran = []
    api.reply = lambda request: message(tool_use("note", text="half"), stop_reason="max_tokens")
    trial = one_trial(tools=[wb.Tool(lambda text: ran.append(text), name="note")], max_tokens=99)
    assert (trial.outcome, ran) == ("truncated", [])


def test_turns_are_capped(api):
    api.reply = lambda request: message(tool_use("refund", order_id="1", amount=1))
    trial = one_trial(tools=[refund], max_turns=3)
    assert (trial.outcome, len(api.requests), trial.error) == (
        "truncated",
        3,
        "cut off at max_turns=3",
    )


def test_a_paused_turn_is_resumed(api):
    paused = message(
        "y", tool_use("web_search") | {"type": "server_tool_use"}, stop_reason="pause_turn"
    )
    api.reply = lambda request: "es" if len(request["messages"]) > 1 else paused
    assert one_trial().output == "yes"


def test_steps_and_later_turns_share_one_conversation(api):
    api.reply = lambda request: f"answer {len(request['messages'])}"
    case = wb.Case(id="c", input="ACME", later_turns=["Shorter, {please}."], expected="answer 5")
    trial = one_trial(case, steps=["Research {input}.", "Write it up."])
    assert trial.outcome == "passed"
    assert [turn["content"] for turn in trial.transcript[::2]] == [
        "Research ACME.",
        "Write it up.",
        "Shorter, {please}.",
    ]


def test_each_trial_has_its_own_state_which_checks_can_read_later(api):
    closed = []

    def pay(ledger: wb.State[dict], amount: int):
        ledger["paid"].append(amount)

    def paid_once(case, trial):
        return trial.state == {"case": case.id, "paid": [5]}

    api.reply = lambda r: "yes" if tool_results(r) else message(tool_use("pay", amount=5))
    hooks = {
        "setup": lambda case: {"case": case.id, "paid": []},
        "teardown": lambda s: closed.append(s),
    }
    variant = wb.Variant("a", model=HAIKU, tools=[pay], **hooks)
    wb.run(yes_cases(2), variant, name="n")
    assert list(api.requests[0]["tools"][0]["input_schema"]["properties"]) == ["amount"]
    assert wb.run(yes_cases(2), variant, name="n", graders=[paid_once]).gate == "pass"
    assert (len(closed), len(api.requests)) == (12, 12)


def test_teardown_runs_after_an_error_too(api):
    closed = []
    api.reply = lambda request: error(500, retry=False)
    trial = one_trial(setup=lambda case: "open", teardown=lambda state: closed.append(state))
    assert (trial.outcome, closed) == ("error", ["open"])
    assert "in setup: ZeroDivisionError" in one_trial(setup=lambda case: 1 / 0).error


def test_the_estimate_calls_nothing_and_learns_from_the_store(api):
    api.reply = lambda request: message("yes", usage={"input_tokens": 1200, "output_tokens": 120})
    agent = wb.Variant("a", model=HAIKU)
    guess = wb.estimate(yes_cases(10), agent, agent.replace(name="b", model=SONNET))
    assert (guess.trials, guess.calls, api.requests) == (60, 60, []) and guess.cost_usd > 0
    wb.run(yes_cases(10), agent, trials=1, name="n")
    known = wb.estimate(yes_cases(10), agent, name="n")
    assert (known.trials, known.stored, known.cost_usd) == (20, 10, pytest.approx(20 * 0.0018))


def test_the_estimate_says_what_would_be_regretted():
    agent = wb.Variant("a", model=HAIKU, system="Be brief.")
    said = repr(
        wb.estimate(
            yes_cases(2, must_call="ship"), agent, wb.Variant("b", model="claude-sonet-5-6")
        )
    )
    for words in (
        "2 things changed",
        "Did you mean claude-sonnet-5-6",
        "2 of the cases cannot pass",
    ):
        assert words in said
    row = wb.Case(id="c", input={"Ticket": "It broke.", "Team": "repairs"}, must_include="repairs")
    assert "the model sees all of: Ticket, Team" in repr(wb.estimate([row], agent))
    with pytest.raises(wb.InputError, match="temperature"):
        wb.estimate(yes_cases(1), agent.replace(temperature=0))


def test_a_tool_that_raises_is_on_the_card(api):
    api.reply = lambda r: (
        "no" if tool_results(r) else message(tool_use("refund", order_id="1", amount=-1))
    )
    card = " ".join(
        repr(wb.run(yes_cases(2), wb.Variant("a", model=HAIKU, tools=[refund]))).split()
    )
    assert "6 calls failed, most often refund: ValueError: no negative refunds" in card


def test_a_tight_budget_buys_finished_trials(api):
    def reply(request):
        content = (
            "yes" if len(tool_results(request)) == 4 else tool_use("refund", order_id="1", amount=1)
        )
        return message(content, usage={"input_tokens": 2000, "output_tokens": 100})

    api.reply = reply
    variant = wb.Variant("a", model=HAIKU, tools=[refund], max_tokens=200)
    run = wb.run(yes_cases(30), variant, budget_usd=0.15)  # the price of 12 trials
    assert 9 <= len(run.trials) <= 12 and run.to_dict()["spent_usd"] <= 0.15
