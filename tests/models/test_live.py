"""A few cents' worth against real services. Opt in with `make test-live`.

WORKBENCH_LIVE_MODELS names the models to try, with spaces between them. By default, Haiku.
"""

import os

import pytest

import workbench as wb
from tests.conftest import REPOSITORY
from tests.helpers import HAIKU
from tests.model_runs import lookup

pytestmark = pytest.mark.live
MODELS = os.environ.get("WORKBENCH_LIVE_MODELS", HAIKU).split()
on_anthropic = pytest.mark.skipif(HAIKU not in MODELS, reason="other models were named")


@pytest.mark.parametrize("model", MODELS)
def test_a_reply_a_tool_loop_and_the_default_judges(model):
    cases = [wb.Case(id="c", input="Where is order 7?", rubric="It says where.")]
    checkup = wb.doctor(wb.suite(cases, wb.Variant("a", model=model, tools=[lookup])), live=True)
    assert {one.what for one in checkup.tried} == {"a reply", "a tool loop", "a verdict"}
    assert not checkup.problems, repr(checkup)


@pytest.mark.parametrize("model", MODELS)
def test_a_streamed_tool_loop(model):
    cases = [wb.Case(id="c", input="Where is order 7?", must_call="lookup")]
    agent = wb.Variant("a", model=model, tools=[lookup], max_tokens=16_001)
    [trial] = wb.run(cases, agent, trials=1, budget_usd=1).trials
    assert trial.passed and trial.usage.output_tokens, trial.reason


@on_anthropic
def test_the_refund_agent_on_haiku_and_sonnet():
    experiment = wb.load_experiment(REPOSITORY / "data/support/experiment.yaml")
    chosen = experiment.select(ids=["refund-twice", "returns-policy"])
    result = chosen.run(trials=1, retest=False, budget_usd=0.25)
    for figures in result.to_dict()["variants"].values():
        assert (figures["trials"], figures["errors"]) == (2, 0)
        assert figures["mean_tool_calls"] > 0 and 0 < figures["cost_usd"] < 0.1


@on_anthropic
def test_a_judge_tells_a_right_answer_from_a_wrong_one():
    answers = {"right": "Paris.", "wrong": "Madrid."}
    cases = [wb.Case(id=name, input="What is the capital of France?") for name in answers]
    agent = wb.Variant("fixed", task=lambda case: answers[case.id], max_cost_usd=0)
    judge = wb.Judge("The answer is factually correct.", model=HAIKU)
    run = wb.run(cases, agent, trials=1, graders=[judge], budget_usd=0.05)
    assert [trial.outcome for trial in run.trials] == ["passed", "failed"]
