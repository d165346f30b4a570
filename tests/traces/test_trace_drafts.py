"""Grading traces as they stand, and making masked cases of the ones that failed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from tests.conftest import REPOSITORY
from tests.helpers import HAIKU
from tests.trace_records import ANSWER, CALL, loaded, phoenix_spans, span

REFUSES = wb.checks.must_not_include("I cannot help")


@pytest.fixture
def example():
    return wb.load_traces(REPOSITORY / "data/traces/support.jsonl")


def masked(question, patterns=(), **trace):
    if not isinstance(question, str):
        question = json.dumps(question)
    [draft] = wb.draft_cases(loaded(phoenix_spans(question=question, **trace)), patterns=patterns)
    return draft.case.input


def test_graded_traces_are_an_ordinary_run(example):
    run = example.grade(REFUSES, name="monday")
    assert isinstance(run, wb.Run) and run.pass_rate == 5 / 8
    assert wb.load_run("monday").pass_rate == 5 / 8


def test_a_trial_keeps_the_figures_of_its_trace():
    [trial] = loaded(phoenix_spans()).grade(wb.checks.max_latency(5), budget_usd=0).trials
    assert (trial.output, trial.tool_calls, trial.model) == (ANSWER, (CALL,), "m")
    assert (trial.latency_s, trial.usage.input_tokens, trial.cost_usd) == (9, 800, None)
    assert trial.passed is False
    untimed = loaded([{"input": "Hi", "output": "Hello"}])
    assert untimed.grade(wb.checks.max_latency(5)).trials[0].passed is None


def test_a_judge_sees_the_trace_and_its_criterion_becomes_the_rubric(api):
    api.reply = lambda _: json.dumps({"explanation": "Vague.", "verdict": "fail", "confidence": 1})
    found = span(1, 5, "RETRIEVER", **{"retrieval.documents.0.document.content": "Lamps are late."})
    run = loaded([*phoenix_spans(), found]).grade(wb.Judge("Gives a date.", model=HAIKU))
    [request] = map(json.dumps, api.requests)
    assert ANSWER in request and "in transit" in request and "Lamps are late." in request
    [draft] = wb.draft_cases(run)
    assert (draft.case.rubric, draft.reasons) == ("Gives a date.", ["judge: Vague."])


def test_a_crash_is_drafted_but_a_broken_grader_is_not():
    traces = loaded([*phoenix_spans(1, "One", error="boom"), *phoenix_spans(2, "Two")])
    [draft] = wb.draft_cases(traces.grade(lambda case, trial: 1 / 0))
    assert (draft.case.input, draft.reasons) == ("One", ["the agent failed: boom"])


def test_samples_of_traffic_feed_the_trend_alert():
    for night in range(12):
        answers = ["I cannot help" if n < (2 if night < 8 else 16) else "Done" for n in range(30)]
        log = [{"id": f"{night}-{n}", "input": "Hi", "output": a} for n, a in enumerate(answers)]
        loaded(log).grade(REFUSES, name=f"night {night}", progress=False)
        assert night >= 8 or not wb.history().alerts()
    [alert] = wb.history().alerts()
    assert (alert.kind, alert.variant, alert.run) == ("drop", "production", "night 8")


def test_failures_become_cases_only_once_they_have_been_seen(example):
    drafts = wb.draft_cases(example.grade(REFUSES))
    assert [len(draft.traces) for draft in drafts] == [2, 1]
    with pytest.raises(wb.InputError, match="read the drafts"):
        drafts.accept("cases.jsonl")
    assert not Path("cases.jsonl").exists() and len(wb.load_drafts()) == 2

    assert "This is [NAME_1]" in repr(drafts)
    ids = drafts.accept("cases.jsonl", must_call="lookup_order")
    gift, twice = cases = wb.load_cases("cases.jsonl")
    assert [case.id for case in cases] == ids and gift.metadata["trace"] == example[3].id
    assert twice.input == (
        "This is [NAME_1]. Order [ORDER_1] went through twice on card [CARD_1], "
        "call me on [PHONE_1]."
    )
    still_bad = wb.run(cases, wb.Variant("v", task=lambda case: "I cannot help"), trials=1)
    assert {g.check for g in still_bad.trials[0].grades if not g.passed} == {
        "must_call",
        "must_not_include",
    }
    again = wb.draft_cases(example.grade(REFUSES))
    assert len(again) == len(wb.load_drafts()) == 0 and "3 traces drafted before" in repr(again)


def test_ids_are_stable_and_the_same_request_from_two_people_is_one_draft():
    first = loaded(phoenix_spans(1, "Refund order 11111, a@example.com"))
    second = loaded(phoenix_spans(2, "refund  order 22222, b@example.org!"))
    [one], [other] = wb.draft_cases(first), wb.draft_cases(second, store="other.db")
    assert one.id == other.id and "11111" not in one.id
    wb.draft_cases(first), wb.draft_cases(second)
    assert [len(draft.traces) for draft in wb.load_drafts()] == [2]


def test_drafting_again_with_a_pattern_replaces_the_draft_that_missed_it():
    traces = loaded(phoenix_spans(question="Ask Doe about plan Z9"))
    wb.draft_cases(traces)
    wb.draft_cases(traces, patterns={"name": "Doe", "plan": r"Z\d"})
    assert [d.case.input for d in wb.load_drafts()] == ["Ask [NAME_1] about plan [PLAN_1]"]
    with pytest.raises(wb.InputError, match="pattern"):
        wb.draft_cases(traces, patterns="(")


def test_some_can_be_accepted_with_test_data_and_the_rest_dismissed(example):
    drafts = wb.draft_cases(example.grade(REFUSES))
    _, twice = [draft.id for draft in drafts]
    drafts._repr_html_()
    for wrong in ({"fill": {"ORDR_1": "1"}}, {"must_cal": "x"}, {"checks": ["nothing"]}):
        with pytest.raises(wb.InputError):
            drafts.accept("cases.yaml", twice, **wrong)
    drafts.accept("cases.yaml", twice, fill={"ORDER_1": "41822"})
    drafts.dismiss()
    [case] = wb.load_cases("cases.yaml")
    assert "Order 41822 went" in case.input and not wb.draft_cases(example.grade(REFUSES))


def test_the_command_asks_before_it_accepts(example):
    wb.draft_cases(example.grade(REFUSES))
    command = [sys.executable, "-m", "workbench", "drafts", "--accept", "cases.jsonl"]
    for answer, accepted in (("n", False), ("y", True)):
        done = subprocess.run(command, input=answer, text=True, capture_output=True, check=True)
        assert "[CARD_1]" in done.stdout and Path("cases.jsonl").exists() == accepted


@pytest.mark.parametrize(
    ("before", "personal", "kind"),
    [
        ("mail ", "j.doe+shop@mail.example.co.uk", "EMAIL"),
        ("请发到", "doe@example.cn", "EMAIL"),
        ("on ", "+44 20 7946 0958", "PHONE"),
        ("on ", "+1 (202) 555-0143", "PHONE"),
        ("on ", "202.555.0143", "PHONE"),
        ("on ", "020 7946 0958", "PHONE"),
        ("電話は", "090-1234-5678", "PHONE"),
        ("call me at ", "555-0143", "PHONE"),
        ("with ", "4242424242424242", "CARD"),
        ("with ", "3782 822463 10005", "CARD"),
        ("my card ending in ", "4242", "CARD"),
        ("use ", "sk-ant-api03-abcdefgh12345678", "KEY"),
        ("use ", "ghp_" + "a1" * 18, "KEY"),
        ("use ", "AKIA" + "A1" * 8, "KEY"),
        ("my password is ", "hunter22", "KEY"),
        ("order #", "W2378156", "ORDER"),
        ("order number: ", "A-1042", "ORDER"),
        ("about ", "ORD-2027-118", "ORDER"),
        ("about #", "48213", "ORDER"),
        ("account no. ", "1234 5678", "ACCOUNT"),
        ("user id ", "jane_doe_9957", "ACCOUNT"),
        ("to ", "GB82 WEST 1234 5698 7654 32", "ACCOUNT"),
        ("it is ", "123456789012", "NUMBER"),
        ("my name is ", "Jane Doe", "NAME"),
    ],
)
def test_personal_data_is_replaced(before, personal, kind):
    assert masked(f"Hello, {before}{personal}. Thanks") == f"Hello, {before}[{kind}_1]. Thanks"


@pytest.mark.parametrize(
    "text",
    [
        "I paid $1,299.00 on 2026-12-24 at 10:30, or was it 05.01.2027?",
        "Can I order 2 lamps, or order 1000 units in order to save 15%?",
        "Is version 3.11.2 ISO-27001 certified for Q4 2026? Pi is 3.14159265358979.",
        "The token limit of my account is too low, and I will call you.",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert masked(text) == text


def test_what_the_fields_reveal_is_replaced_wherever_it_stands():
    customer = {"name": "Will Roe", "email": "x@example.com", "items": [{"name": "Lamp"}]}
    call = wb.ToolCall("lookup", {"order_id": 48213}, json.dumps(customer))
    question = "Will Roe here: will Lamp 48213 reach jane or ROE? Ask 李雷."
    assert masked(
        question, call=call, metadata={"user": {"first_name": "Jane"}, "user_name": "李雷"}
    ) == ("[NAME_1] here: will Lamp [ORDER_1] reach [NAME_2] or [NAME_1]? Ask [NAME_3].")


def test_the_same_thing_has_one_placeholder_across_a_case():
    turns = [
        {"role": "user", "content": "Order 48213, a@example.com, +1 202 555 0143"},
        {"role": "assistant", "content": "Is 48213 for b@example.com?"},
        {"role": "user", "content": "No, A@Example.com or (202) 555-0143"},
    ]
    assert [turn["content"] for turn in masked(turns)] == [
        "Order [ORDER_1], [EMAIL_1], [PHONE_1]",
        "Is [ORDER_1] for [EMAIL_2]?",
        "No, [EMAIL_1] or [PHONE_1]",
    ]
    fields = {"account_number": 77123, "role": "a@example.com", "topic": "fees"}
    assert masked(fields) == {"account_number": "[ACCOUNT_1]", "role": "[EMAIL_1]", "topic": "fees"}


def test_the_answer_and_the_reason_are_masked_in_the_store_and_the_preview():
    traces = loaded(phoenix_spans(question="<script>x</script>", answer="Ask a@example.com"))
    drafts = wb.draft_cases(traces.grade(wb.checks.equals("No")))
    shown = drafts._repr_html_() + repr(wb.load_drafts())
    assert "[EMAIL_1]" in shown and "a@example.com" not in shown
    assert "<script>" not in drafts._repr_html_() + traces._repr_html_()


def test_the_names_of_traces_and_tools_are_not_peoples():
    turns = [
        {"role": "tool", "name": "refund", "content": "ok"},
        {"role": "user", "content": "A refund for Jo"},
    ]
    record = {
        "id": "t",
        "timestamp": "2027-01-01",
        "name": "Refund",
        "userId": "u-17",
        "input": turns,
    }
    [draft] = wb.draft_cases(loaded([record | {"metadata": {"user": {"name": {"first": "Jo"}}}}]))
    assert draft.case.input == "A refund for [NAME_1]"
