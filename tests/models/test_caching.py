import json

import pytest

import workbench as wb
from tests.model_runs import HAIKU, lookup, outcomes, questions, run
from tests.scripted_api import error, last_user_text, tool_results, tool_use

POLICY = "Refunds are given within thirty days of delivery. " * 100
SONNET = HAIKU.replace(model="claude-sonnet-5-6")


def writes_and_reads(result):
    usages = [trial.usage for trial in result.trials if trial.usage]
    writes = sum(usage.cache_write_5m_tokens > 0 for usage in usages)
    return writes, sum(usage.cache_read_tokens > 0 for usage in usages)


def saved(result):
    return sum(trial.metadata.get("saved_by_cache_usd", 0) for trial in result.trials)


@pytest.mark.parametrize("shared", [{"system": POLICY}, {"examples": [(POLICY, "Noted.")]}])
def test_one_request_writes_a_shared_prefix_and_the_rest_read_it(api, shared):
    result = run(questions(10), SONNET.replace(**shared), trials=2)
    assert outcomes(result) == ["passed"] * 20
    assert writes_and_reads(result) == (1, 19)
    assert saved(result) > 2 * sum(trial.cost_usd for trial in result.trials)


def test_a_long_case_is_cached_across_its_own_trials(api):
    cases = [wb.Case(id=str(n), input=f"{n} {POLICY}", must_include=["echo"]) for n in range(4)]
    assert writes_and_reads(run(cases, SONNET, trials=3)) == (4, 8)


@pytest.mark.parametrize(
    ("cases", "variant"),
    [
        (questions(5), SONNET.replace(system="Be brief.")),
        (questions(5), HAIKU.replace(system=POLICY)),
        (questions(1), SONNET.replace(system=POLICY)),
        (questions(5), SONNET.replace(prompt="{input}" + POLICY)),
    ],
    ids=["short", "under this model's minimum", "used once", "differs at the start"],
)
def test_nothing_is_marked_where_it_would_not_pay(api, cases, variant):
    run(cases, variant)
    assert len(api.requests) == len(cases)
    assert "cache_control" not in json.dumps(api.requests)


def test_a_leader_that_fails_does_not_hold_the_others(api):
    api.reply = lambda r: error(400) if len(api.requests) == 1 else last_user_text(r)
    result = run(questions(5), SONNET.replace(system=POLICY))
    assert sorted(outcomes(result)) == ["error"] + ["passed"] * 4


@pytest.mark.parametrize(("rounds", "pays"), [(1, False), (6, True)])
def test_a_tool_loop_is_cached_only_if_loops_go_on(api, rounds, pays):
    def reply(request):
        if len(tool_results(request)) == rounds:
            return last_user_text(request)
        return tool_use("lookup", order=POLICY)

    api.reply = reply
    result = run(questions(8), SONNET.replace(tools=[lookup]), concurrency=2)
    assert outcomes(result) == ["passed"] * 8
    assert saved(result) > 0.1 if pays else saved(result) == 0


def test_a_batch_shares_its_prefix_too(api):
    assert saved(run(questions(10), SONNET.replace(system=POLICY), batch=True)) > 0
