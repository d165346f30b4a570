"""A few cents' worth against the real Anthropic API. Opt in with `make test-live`."""

import pytest

import workbench as wb
from tests.conftest import REPOSITORY
from tests.helpers import HAIKU

pytestmark = pytest.mark.live


def test_the_refund_agent_on_haiku_and_sonnet():
    experiment = wb.load_experiment(REPOSITORY / "data/support/experiment.yaml")
    chosen = experiment.select(ids=["refund-twice", "returns-policy"])
    result = chosen.run(trials=1, retest=False, budget_usd=0.25)
    for figures in result.to_dict()["variants"].values():
        assert (figures["trials"], figures["errors"]) == (2, 0)
        assert figures["mean_tool_calls"] > 0 and 0 < figures["cost_usd"] < 0.1


def test_a_judge_tells_a_right_answer_from_a_wrong_one():
    answers = {"right": "Paris.", "wrong": "Madrid."}
    cases = [wb.Case(id=name, input="What is the capital of France?") for name in answers]
    agent = wb.Variant("fixed", task=lambda case: answers[case.id], max_cost_usd=0)
    judge = wb.Judge("The answer is factually correct.", model=HAIKU)
    run = wb.run(cases, agent, trials=1, graders=[judge], budget_usd=0.05)
    assert [trial.outcome for trial in run.trials] == ["passed", "failed"]
