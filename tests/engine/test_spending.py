"""The cap holds for an agent of the user's own, and odd input costs no trial."""

import time
from collections import namedtuple

import pytest

import workbench as wb
from tests.helpers import answering, yes_cases

DEAR = {"input_tokens": 100_000, "output_tokens": 20_000}


def reporting(account, calls):
    def task(case):
        calls.append(case.id)
        time.sleep(0.01)
        return {"output": "yes", **account}

    return wb.Variant("own", task=task)


@pytest.mark.parametrize("concurrency", [None, 50])
def test_an_agent_that_reports_five_dollars_a_trial_stops_at_the_cap(concurrency):
    calls = []
    wb.run(yes_cases(20), reporting({"cost_usd": 5}, calls), concurrency=concurrency)
    assert len(calls) == 5


@pytest.mark.parametrize("model", ["claude-opus-5-6", "openai:claude-opus-5-6"])
def test_reported_usage_is_priced_by_the_models_name(model):
    calls = []
    run = wb.run(yes_cases(40), reporting({"model": model, "usage": DEAR}, calls))
    assert run.record.stopped == "budget"
    assert 20 < len(calls) * run.trials[0].cost_usd == pytest.approx(run.record.spent_usd)
    assert run.record.spent_usd <= 25


@pytest.mark.parametrize("named", [{"model": "house-model"}, {}])
def test_usage_with_no_known_price_counts_at_the_stand_in(named):
    calls = []
    run = wb.run(yes_cases(20), reporting({"usage": DEAR, **named}, calls))
    assert (len(calls), run.record.spent_usd, run.trials[0].cost_usd) == (12, None, None)
    assert "stand-in" in " ".join(run.record.notes)


def test_a_budget_is_accepted_for_any_task():
    run = wb.run(yes_cases(2), answering("own", "yes"), budget_usd=25)
    assert run.gate == "pass" and "own reports no cost" in " ".join(run.record.notes)
    assert wb.run(yes_cases(2), answering("own", "yes"), budget_usd=0).trials == []


def test_a_regression_check_refuses_a_number_of_trials():
    with pytest.raises(wb.InputError, match="Leave trials out"):
        wb.check_regressions(yes_cases(2), answering("a", "yes"), answering("b", "yes"), trials=50)


def test_odd_metadata_and_named_tuples_run_and_are_stored():
    point = namedtuple("Point", "x y")(1, 2)
    cases = [wb.Case(id="c", input={"at": point}, expected="yes", place=point)]
    odd = {"output": "yes", "metadata": {"tool_call_count": "3", "at": point}}
    variants = [wb.Variant(name, task=lambda case: odd) for name in "ab"]
    result = wb.compare(
        cases, *variants, graders=[lambda c, t: wb.Grade("pass", details={"at": point})]
    )
    assert result.gate == wb.load_run(result.name).gate == "pass"
    assert len(result.to_frame()) == 6


@pytest.mark.parametrize("concurrency", [None, 50])
def test_a_free_first_trial_does_not_open_the_gates(concurrency):
    paid = []

    def task(case):
        paid.append(cost := 5 if paid else 0)
        time.sleep(0.01)
        return {"output": "yes", "cost_usd": cost}

    wb.run(yes_cases(20), wb.Variant("own", task=task), concurrency=concurrency)
    assert sum(paid) == 25


def test_many_variants_share_the_first_trials_lesson():
    calls = []
    variants = [reporting({"cost_usd": 5}, calls).replace(name=name) for name in "abcdefgh"]
    wb.compare(yes_cases(5), *variants)
    assert len(calls) == 5


def test_own_agents_take_turns_after_the_first_trial():
    order = []

    def own(name):
        return wb.Variant(name, task=lambda case: order.append(name) or time.sleep(0.002) or "yes")

    wb.compare(yes_cases(20), own("a"), own("b"))
    assert 22 <= order[:60].count("a") <= 38
