"""`workbench doctor --live` against the strict server."""

import json
from pathlib import Path

import pytest

import workbench as wb
from tests.model_runs import HAIKU, questions, run
from tests.report_tools import workbench
from tests.scripted_api import error, tool_results, tool_use
from tests.test_docs import play

RUBRIC = [wb.Case(id="c", input="A customer's secret", rubric="Is kind")]


def refund(order: str) -> str:
    raise AssertionError("the user's tools must not be run")


def willing(request):
    if request.get("tools") and not tool_results(request):
        tool = request["tools"][0]
        return tool_use(tool.get("name") or tool["function"]["name"])
    return play(request)


def tried(checkup):
    return {(one.model, one.what): one.problem for one in checkup.tried}


def test_each_model_tool_loop_and_judge_is_tried_once_for_cents(api):
    api.reply = willing
    agent = wb.Variant("a", model="claude-opus-5-6", tools=[refund], max_tokens=64_000)
    thinker = HAIKU.replace(thinking=30_000, max_tokens=40_000)
    variants = [*agent.grid(system=["One.", "Two."]), thinker, wb.Variant("own", task=refund)]
    checkup = wb.doctor(wb.suite(RUBRIC, *variants), live=True)
    assert tried(checkup) == {
        ("claude-opus-5-6", "a reply"): None,
        ("claude-opus-5-6", "a tool loop"): None,
        ("claude-haiku-4-5", "a reply"): None,
        ("claude-haiku-5-5", "a verdict"): None,
        ("claude-opus-5-5", "a verdict"): None,
    }
    assert len(api.requests) == 6 and 0 < checkup.spent_usd < 0.02
    assert "refund" in str(api.requests) and "secret" not in str(api.requests)
    assert repr(checkup).startswith("Ready") and "not run: own" in repr(checkup)
    assert not Path("data").exists()


def test_every_fault_is_named_with_its_remedy_and_none_is_waited_out(api, hurried):
    hurried(patience_s=600)
    api.keeps_no_data = True
    api.reply = lambda r: error(529) if r["model"] == "claude-opus-5-5" else play(r)
    variants = [
        HAIKU.replace(name="typo", model="claude-hiaku"),
        HAIKU.replace(name="barred", model="claude-opus-5-6"),
        HAIKU.replace(name="deaf", model="openai:house", tools=[refund]),
        HAIKU.replace(name="hot", temperature=1),
        HAIKU.replace(name="keyless", model="claude-sonnet-5-6", api_key_env="NOT_SET"),
    ]
    checkup = wb.doctor(wb.suite(RUBRIC, *variants), live=True)
    found = tried(checkup)
    assert "Check the model's id" in found["claude-hiaku", "a reply"]
    assert "retention to be enabled. Mend the" in found["claude-opus-5-6", "a reply"]
    assert "did not call the tool" in found["openai:house", "a tool loop"]
    assert "takes no temperature" in found["claude-haiku-4-5", "a reply"]
    assert "NOT_SET is not set" in found["claude-sonnet-5-6", "a reply"]
    assert "overloaded" in found["claude-opus-5-5", "a verdict"]
    assert found["claude-haiku-5-5", "a verdict"] is None
    assert repr(checkup).startswith("Not ready: 6 of 8 checks failed")


def test_with_no_experiment_it_tries_the_last_run_or_the_defaults(api):
    api.reply = willing
    assert {model for model, _ in tried(wb.doctor(live=True))} == {
        "claude-haiku-5-5",
        "claude-opus-5-5",
    }
    run(questions(1))
    assert tried(wb.doctor(live=True)) == {(HAIKU.model, "a reply"): None}
    asked = len(api.requests)
    assert "budget" in wb.doctor(live=True, budget_usd=0).problems[0].message
    assert len(api.requests) == asked


@pytest.mark.parametrize(("needs_workspace", "status"), [(False, 0), (True, 1)])
def test_the_command_exits_1_and_says_a_shared_cause_once(api, needs_workspace, status):
    api.reply, api.needs_workspace = willing, needs_workspace
    Path("e.yaml").write_text(
        "cases: [{input: a, rubric: b}]\nvariants: {a: {model: claude-haiku-4-5}}"
    )
    done = workbench("doctor", "e.yaml", "--live", "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, len(found["tried"]), len(found["problems"])) == (status, 3, status)
    assert done.stdout.count("Set ANTHROPIC_WORKSPACE_ID") == 4 * status
