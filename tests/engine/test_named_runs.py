"""A run's name is its identity: replay, more trials, new candidates, regrading."""

import itertools

import pytest

import workbench as wb
from tests.helpers import HAIKU, SONNET, answering, figures, sql, yes_cases
from tests.scripted_api import error, last_user_text

AGENT = wb.Variant("agent", model=HAIKU)


def test_repeated_trials_are_independent_then_replayed_then_extended(api):
    answers = itertools.cycle(["yes", "no"])
    api.reply = lambda request: next(answers)

    first = wb.run(yes_cases(1), AGENT, trials=4, name="n")
    assert (len(api.requests), figures(first)["passed"]) == (4, 2)

    replay = wb.run(yes_cases(1), AGENT, trials=4, name="n")
    assert (len(api.requests), figures(replay)["passed"], figures(replay)["replayed"]) == (4, 2, 4)
    assert "Replayed 4 stored trials" in repr(replay)
    assert [t.cost_usd for t in replay.trials] == [t.cost_usd for t in first.trials]
    assert replay.to_dict()["spent_usd"] == 0

    assert figures(wb.run(yes_cases(1), AGENT, trials=6, name="n"))["trials"] == 6
    assert len(api.requests) == 6


def test_without_a_name_every_trial_is_fresh(api):
    first, second = (wb.run(yes_cases(2), AGENT, trials=2) for _ in range(2))
    assert len(api.requests) == 8
    assert first.name != second.name
    assert first.name in repr(first)


def test_a_replay_needs_no_key(api, monkeypatch):
    api.reply = lambda request: "yes"
    wb.run(yes_cases(2), AGENT, name="n")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert wb.run(yes_cases(2), AGENT, name="n").gate == "pass"


def look_up(order: str):
    """Find an order."""


@pytest.mark.parametrize(
    "change",
    [
        {"max_tokens": 99},
        {"tools": [wb.Tool(look_up, description="Find an order, politely.")]},
        {"system": "Be brief."},
    ],
)
def test_a_changed_variant_never_gets_the_others_trials(api, change):
    baseline = AGENT.replace(tools=[look_up])
    wb.run(yes_cases(1), baseline, trials=2, name="n")
    changed = wb.run(yes_cases(1), baseline.replace(**change), trials=2, name="n")
    assert (len(api.requests), figures(changed)["replayed"]) == (4, 0)
    assert sql("SELECT run_id, count(*) FROM results GROUP BY 1") == [("n", 2), ("n#2", 2)]


def test_an_agent_compared_with_itself_gets_independent_trials(api):
    wb.compare(yes_cases(2), AGENT, AGENT.replace(name="twin"), trials=2, name="n")
    assert len(api.requests) == 8


def test_a_new_candidate_reuses_the_baseline_and_keeps_the_old_one(api):
    api.reply = lambda request: "yes"
    wb.compare(yes_cases(2), AGENT, AGENT.replace(name="b", system="B"), name="n")
    wb.compare(yes_cases(2), AGENT, AGENT.replace(name="c", model=SONNET), name="n")
    assert len(api.requests) == 18
    assert dict(sql("SELECT variant, count(*) FROM results GROUP BY 1")) == {
        "agent": 6,
        "b": 6,
        "c": 6,
    }


def test_only_an_edited_case_runs_again(api):
    cases = yes_cases(3)
    wb.run(cases, AGENT, trials=1, name="n")
    cases[1] = cases[1].replace(input="edited")
    cases[2] = cases[2].replace(tags=["retagged"])
    wb.run(cases, AGENT, trials=1, name="n")
    assert [last_user_text(request) for request in api.requests[3:]] == ["edited"]
    assert sql("SELECT count(*) FROM results") == [(3,)]


def test_a_new_grader_regrades_without_the_agent(api):
    api.reply = lambda request: "yes"
    graded = []

    def shorter_than(limit):
        def short(case, trial):
            graded.append(trial.output)
            return len(trial.output) < limit

        return short

    assert wb.run(yes_cases(1), AGENT, name="n", graders=[shorter_than(9)]).gate == "pass"
    assert wb.run(yes_cases(1), AGENT, name="n", graders=[shorter_than(9)]).gate == "pass"
    assert wb.run(yes_cases(1), AGENT, name="n", graders=[shorter_than(2)]).gate == "fail"
    assert (len(graded), len(api.requests)) == (9, 3)
    assert sql("SELECT sum(passed), count(*) FROM results") == [(0, 3)]


def test_running_again_retries_only_the_errors(api):
    api.reply = lambda request: (
        error(500, retry=False) if last_user_text(request) == "c1" else "yes"
    )
    assert figures(wb.run(yes_cases(3), AGENT, trials=2, name="n"))["errors"] == 2
    api.reply, before = (lambda request: "yes"), len(api.requests)
    assert wb.run(yes_cases(3), AGENT, trials=2, name="n").gate == "pass"
    assert len(api.requests) - before == 2
    assert sql("SELECT count(*) FROM trials WHERE status = 'error'") == [(2,)]


def test_retry_errors_leaves_a_functions_good_trials_alone():
    calls = []

    def task(case):
        calls.append(case.id)
        if calls.count("c1") == 1 and case.id == "c1":
            raise ConnectionError("down")
        return "yes"

    result = wb.run(yes_cases(3), wb.Variant("own", task=task), trials=1)
    assert result.gate == "undecided"
    assert result.retry_errors().gate == "pass"
    assert sorted(calls) == ["c0", "c1", "c1", "c2"]


def test_a_function_runs_afresh_and_the_earlier_run_is_kept():
    calls = []
    own = wb.Variant("own", task=lambda case: calls.append(case.id) or "yes")
    for _ in range(2):
        wb.run(yes_cases(2), own, trials=1, name="n")
    assert len(calls) == 4
    assert sql("SELECT run_id, count(*) FROM results GROUP BY 1") == [("n", 2), ("n#2", 2)]
    assert (wb.load_run("n").record.run_id, wb.load_run("n#1").record.run_id) == ("n#2", "n")


def test_a_function_with_a_version_is_replayed():
    calls = []
    own = wb.Variant("own", task=lambda case: calls.append(case.id) or "yes", version=1)
    for variant in (own, own, own.replace(version=2)):
        wb.run(yes_cases(2), variant, trials=1, name="n")
    assert len(calls) == 4


def test_a_stored_run_opens_with_the_same_findings():
    broken = answering("new", {"c1": "no", "c2": RuntimeError("boom")})
    live = wb.compare(yes_cases(5, tags=["t"]), answering("old", "yes"), broken, name="n")
    assert wb.load_run("n").to_dict() == live.to_dict()
    with pytest.raises(wb.InputError, match="no run called 'm'"):
        wb.load_run("m")
