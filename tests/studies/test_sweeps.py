"""Of several candidates one is picked, and then measured on fresh trials."""

import numpy as np
import pytest

import workbench as wb
from tests.benchmarks import decisions
from tests.benchmarks.suites import Agent, numbered_cases
from tests.helpers import answering, failing_on, sql, words, yes_cases

OLD = failing_on("old", range(15), 0.003)
both_ways = pytest.mark.parametrize("trials", [3, "auto"])


@both_ways
def test_the_cheapest_that_is_no_worse_than_the_best_is_the_choice(trials):
    candidates = [
        failing_on("dear", range(3), 0.01),
        failing_on("cheap", range(3), 0.002),
        failing_on("cheapest", range(9), 0.0005),
        failing_on("bad", range(25), 0.0005),
    ]
    result = wb.compare(yes_cases(30), OLD, *candidates, trials=trials, name="sweep")
    assert (result.decision, result.choice, result.gate) == ("ship", "cheap", "pass")
    assert (result.verdict, result.contrast("bad").gate != "pass") == ("better", True)
    assert wb.load_run("sweep").to_dict() == result.to_dict()
    assert "cheap 90.0% +40.0" in words(result) and "$2.00 the choice: better" in words(result)


@both_ways
def test_the_trials_that_picked_a_candidate_do_not_measure_it(trials):
    lucky = Agent("lucky", [1] * 30)
    variant, rates = lucky.variant(), [0] * 15 + [1] * 15
    old, *others = (Agent(name, rates) for name in ("old", "b", "c"))

    def luck_runs_out(case):
        # The baseline's fresh trials begin only once the pick is made.
        if old.calls.total() >= (90 if trials == 3 else 0):
            lucky.rates = rates
        return old.answer(int(case.id))

    variants = wb.Variant("old", task=luck_runs_out), variant, *(a.variant() for a in others)
    result = wb.compare(numbered_cases(30), *variants, trials=trials, concurrency=1)
    assert (result.record.finalists, result.choice) == (["lucky"], "old")
    assert result.delta < 0.04 and result.summary("lucky").selection_trials > 0
    assert sql("SELECT count(*) FROM results") == [(len(result.to_frame()),)]
    assert wb.load_trials(result.save("all.csv", retests=True)).summary("lucky").pass_rate < 0.54


def test_losers_stop_early_and_a_second_run_pays_nothing():
    agents = [Agent(f"v{n}", [rate] * 30) for n, rate in enumerate([0.5, 0.9, 0.1, 0.2, 0.1])]
    variants = [agent.variant(version="1") for agent in agents]
    first = wb.compare(numbered_cases(30), *variants, trials="auto", name="race")
    calls = [agent.calls.total() for agent in agents]
    assert first.choice == "v1" and max(calls[2:]) <= 20
    assert (
        wb.compare(numbered_cases(30), *variants, trials="auto", name="race").delta == first.delta
    )
    assert [agent.calls.total() for agent in agents] == calls


@both_ways
def test_a_rival_that_breaks_nothing_takes_the_place_of_one_that_does(trials):
    candidates = [failing_on("a", [29]), failing_on("b", [0, 1]), failing_on("c", range(12))]
    result = wb.compare(yes_cases(30), OLD, *candidates, trials=trials)
    assert (result.decision, result.choice) == ("ship", "b")
    result = wb.compare(yes_cases(30), OLD, *candidates[::2], OLD.replace(name="d"), trials=trials)
    assert (result.decision, result.choice, result.regressed) == ("review", None, ["c29"])
    assert result.accept("c29", reason="known").choice == "a"


@both_ways
def test_a_candidate_that_fails_a_guardrail_is_not_chosen(trials):
    def polite(case, trial):
        return trial.variant != "rude"

    candidates = [failing_on("rude", ()), failing_on("b", range(8)), failing_on("c", range(14))]
    rules = {"graders": [polite], "gate": {"polite": "guardrail"}}
    assert wb.compare(yes_cases(30), OLD, *candidates, trials=trials, **rules).choice == "b"


@both_ways
def test_a_candidate_in_an_outage_has_not_lost(trials):
    candidates = [
        answering("down", OSError("no route")),
        failing_on("b", range(8)),
        OLD.replace(name="c"),
    ]
    result = wb.compare(yes_cases(30), OLD, *candidates, trials=trials)
    assert (result.decision, result.choice, result.gate) == ("open", None, "undecided")
    assert "errors could hide that down is the better choice" in words(result)


@both_ways
def test_where_nothing_gains_the_baseline_stays(trials):
    candidates = [failing_on(name, range(20 + n)) for n, name in enumerate("abc")]
    result = wb.compare(yes_cases(30), OLD, *candidates, trials=trials)
    assert (result.decision, result.choice, result.gate) == ("keep", "old", "fail")


def test_a_sweep_that_the_budget_stops_names_no_choice_and_resumes():
    candidates = [failing_on(name, range(n * 5), 0.003) for n, name in enumerate("abc")]
    options = {"trials": "auto", "name": "race"}
    first = wb.compare(yes_cases(30), OLD, *candidates, budget_usd=0.1, **options)
    assert (first.choice, words(first).startswith("Unfinished")) == (None, True)
    assert wb.compare(yes_cases(30), OLD, *candidates, **options).choice == "a"


def test_eighteen_candidates_fit_on_one_screen():
    candidates = [failing_on(f"v{n}", range(n), 0.001) for n in range(18)]
    card = repr(wb.compare(yes_cases(30), OLD, *candidates))
    assert card.startswith("Ship v0") and len(card.splitlines()) <= 45


def test_a_race_picks_well_in_fewer_trials_than_equal_shares(public_data):
    setting = "CRUXEval", decisions.SPREADS[0]
    raced = decisions.sweep(*setting, "auto", 12, public_data)
    assert raced["good choice"] >= 0.8
    assert raced["trials"] < np.prod([13, 30, 3])


def test_the_pick_stands_for_the_sweep_and_is_never_measured_by_what_picked_it():
    old = OLD.replace(version="1")
    best, *rest = (failing_on(f"v{n}", range(n * 5), 0.003, version="1") for n in range(3))
    sweep = wb.compare(yes_cases(30), old, best, *rest, name="sweep")
    assert wb.compare_runs(wb.run(yes_cases(30), old), sweep).delta == sweep.delta == 0.5
    selecting = {trial.id for trial in sweep.trials if trial.purpose == "selection"}
    again = wb.compare(yes_cases(30), old, best, name="sweep")
    assert selecting.isdisjoint(trial.id for trial in again.trials)
    assert (again.choice, again.record.spent_usd) == ("v0", 0)
    assert wb.regrade(sweep).choice == "v0"


def test_of_two_candidates_at_fixed_trials_either_can_fail_the_gate():
    result = wb.compare(yes_cases(30), OLD, failing_on("good", ()), failing_on("bad", range(30)))
    assert (result.choice, result.gate) == ("good", "fail")
