"""Every comparison ends in ship, review, either, keep or open, the same in every view."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.benchmarks import decisions
from tests.benchmarks.suites import Agent, numbered_cases
from tests.helpers import failing_on, recorded, words, yes_cases

OLD = failing_on("old", range(10), 0.005)


@pytest.mark.parametrize(
    ("wrong", "cost_usd", "decision", "choice", "gate", "headline"),
    [
        ([0], 0.015, "ship", "new", "pass", "Ship new: 22 points better, at 3 times the cost"),
        (
            range(10),
            0.001,
            "ship",
            "new",
            "pass",
            "Switch to new: no worse, at a fifth of the cost",
        ),
        (
            [38, 39],
            0.015,
            "review",
            None,
            "fail",
            "Review new: 20 points better, but 2 cases broke",
        ),
        ([*range(9), 39], 0.001, "review", None, "fail", "Review new: no worse, at a fifth of"),
        (range(10), 0.0045, "either", "old", "pass", "Either will do: new is within 5 points"),
        (range(9), 0.005, "either", "new", "pass", "Either will do: new is no worse, and may be"),
        (range(9), 0.01, "either", "old", "pass", "Stay with old: new is no worse, and may be"),
        ([*range(9), 39], 0.005, "keep", "old", "fail", "Keep old: new broke 1 case, and no gain"),
        (range(14), 0.001, "keep", "old", "fail", "Keep old: new is 10 points worse, and 4 cases"),
    ],
)
def test_each_decision_reads_the_same_everywhere(wrong, cost_usd, decision, choice, gate, headline):
    result = wb.compare(yes_cases(40), OLD, failing_on("new", wrong, cost_usd), name="a")
    for found in (result, wb.load_run("a")):
        assert (found.decision, found.choice, found.gate) == (decision, choice, gate)
    data = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (data["decision"], data["choice"]) == (decision, choice)
    assert words(result).startswith(headline)
    assert headline in result.to_markdown()
    assert f'data-decision="{decision}"' in result._repr_html_()
    junit = ElementTree.parse(result.to_junit("junit.xml"))
    assert junit.find(".//property[@name='decision']").get("value") == decision


def test_four_mended_cases_are_enough_to_ship():
    old, fix = failing_on("old", range(4)), failing_on("fix", ())
    for cases in (yes_cases(13), wb.run(yes_cases(13), old).failing()):
        result = wb.compare(cases, old, fix)
        assert words(result).startswith(
            "Ship fix: mends all 4 failing cases, and the other 9 still"
        )
        assert "pass^3" in words(result) and "pass@3" in words(result)
    assert (result.verdict, result.beyond.verdict) == ("better", "inconclusive")
    assert result.beyond.interval == pytest.approx((-0.199, 1), abs=0.001)


def test_a_gain_on_failing_cases_ships_only_if_what_passed_was_checked():
    old, fix = failing_on("old", range(4)), failing_on("fix", ())
    failing = wb.run(yes_cases(13), old).failing()
    assert wb.compare(failing, old, fix, check_passing=False).decision == "open"
    assert wb.compare(list(failing), old, fix).decision == "open"
    assert wb.compare(wb.run(yes_cases(4), old).failing(), old, fix).decision == "ship"


def test_to_be_cheaper_on_the_failing_cases_alone_is_no_reason_to_ship():
    failing = wb.run(yes_cases(40), OLD).failing()
    assert (
        wb.compare(failing, OLD, failing_on("new", range(10), 0.001), trials=8).decision == "either"
    )


@pytest.mark.parametrize(
    ("cost", "latency", "decision"),
    [(1, 1, "ship"), (0.2, 3, "ship"), (5, 1, "either"), (0.2, 9, "either"), (0.9, 2.9, "either")],
)
def test_a_saving_counts_unless_it_is_a_trade(cost, latency, decision):
    is_new = np.repeat([False, True], 120)
    spent = {"cost_usd": np.where(is_new, cost, 1) / 100, "latency_s": np.where(is_new, latency, 3)}
    assert recorded({"a": [3] * 40, "b": [3] * 40}, **spent).compare("a").decision == decision


def test_a_failed_rule_is_never_up_for_review():
    result = wb.compare(yes_cases(40), OLD, failing_on("new", [39]), gate={"overall": 0.99})
    assert (result.verdict, result.regressed, result.decision) == ("better", ["c39"], "keep")


def test_confirm_settles_an_open_result_at_about_the_stated_price():
    result = wb.compare(yes_cases(8), failing_on("old", [0], 0.005), failing_on("new", [0], 0.001))
    assert (result.decision, result.choice, result.gate) == ("open", None, "pass")
    said = re.search(
        r"Next: result.confirm.. would settle it .about (\d+) trials, .([\d.]+)", words(result)
    )
    assert result.confirm().decision == "ship"
    trials = len(result.trials)
    assert (trials - 48, result.record.spent_usd) == pytest.approx(
        [*map(float, said.groups())], rel=0.05
    )
    assert len(result.confirm().trials) == trials
    assert wb.load_run(result.name).to_dict()["comparisons"] == result.to_dict()["comparisons"]


def test_confirm_keeps_to_the_budget_and_goes_on_from_there():
    variants = failing_on("old", [0], 0.005), failing_on("new", [0], 0.001)
    result = wb.compare(yes_cases(8), *variants, budget_usd=0.5).confirm()
    assert (result.decision, result.record.stopped) == ("open", "budget")
    assert result.record.spent_usd == pytest.approx(0.5, abs=0.005)
    assert result.confirm(budget_usd=5).decision == "ship"


def test_confirm_keeps_what_broke_and_a_rerun_under_the_name_stays_confirmed():
    variants = (
        failing_on("old", [0], 0.005, version="1"),
        failing_on("new", [7], 0.001, version="1"),
    )
    result = wb.compare(yes_cases(8), *variants, name="a", budget_usd=0.5)
    assert result.confirm(budget_usd=5).regressed == ["c7"]
    again = wb.compare(yes_cases(8), *variants, name="a")
    assert (again.decision, again.interval) == (result.decision, result.interval)
    assert (result.decision, again.record.spent_usd) == ("review", 0)


def test_a_saving_ships_no_case_of_a_large_suite_unrun():
    variants = failing_on("old", (), 0.005), failing_on("new", [299], 0.001)
    result = wb.compare(yes_cases(300), *variants, trials="auto")
    assert (result.decision, result.regressed) == ("review", ["c299"])


def test_auto_runs_enough_trials_for_a_target_on_pass_hat_k():
    gate = {"overall": "pass^6 >= 0.9"}
    assert (
        wb.compare(yes_cases(20), OLD, failing_on("new", ()), trials="auto", gate=gate).choice
        == "new"
    )


@pytest.mark.parametrize(("errors", "gate"), [(1, "pass"), (30, "undecided")])
def test_errors_hold_up_the_gate_only_if_they_could_make_a_gain_or_a_loss(errors, gate):
    lost = [None] * 90 + ["timed out" if n % 3 == 0 and n < 3 * errors else None for n in range(90)]
    result = recorded({"a": [3] * 30, "b": [3] * 30}, error=lost).compare("a")
    assert (result.decision, result.gate) == ("open", gate)


def test_errors_end_auto_early_and_the_next_step_is_to_retry_them():
    old, new = Agent("old", [1] * 20), Agent("new", [1] * 20, error_rate=0.2)
    result = wb.compare(numbered_cases(20), old.variant(), new.variant(), trials="auto")
    assert (result.decision, new.calls.total() < 300) == ("open", True)
    assert "Next: result.retry_errors()" in words(result)
    new.error_rate = 0
    assert result.retry_errors().decision == "either"


@pytest.mark.parametrize(
    ("wrong", "decision"), [(range(10), "either"), ([39], "review"), (range(20), "keep")]
)
def test_a_night_decides_as_a_comparison_does(wrong, decision):
    assert wb.nightly(yes_cases(40), OLD).decision is None
    new = failing_on("old", wrong, 0.005, version="2")
    assert wb.nightly(yes_cases(40), new).decision == decision
    assert wb.compare(yes_cases(40), OLD, new.replace(name="new")).decision == decision


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=12))
def test_the_interval_holds_the_difference_and_turns_with_the_sides(passes):
    trials = recorded(dict(zip("ab", zip(*passes, strict=True), strict=True)), 4)
    forward, back = trials.compare("a"), trials.compare("b")
    assert -1 <= forward.interval[0] <= forward.delta <= forward.interval[1] <= 1
    assert forward.interval == pytest.approx((-back.interval[1], -back.interval[0]))


def test_a_case_with_one_trial_among_many_repeated_ones_keeps_its_doubt():
    rows = [(v, c, t, True) for v in "ab" for c in range(10) for t in range(50 if c else 1)]
    table = pd.DataFrame(rows, columns=["variant", "case_id", "trial", "passed"])
    assert wb.load_trials(table).compare("a").interval[0] < -0.1


@pytest.mark.parametrize("rates", [(0.97, 0.97), (1, 0.97), (0.5, 0.5)])
def test_the_interval_covers_on_three_cases(rates):
    assert decisions.coverage(rates, 3, 100, None)["these"] >= 0.94


def test_real_gains_are_found_on_a_dozen_cases(public_data):
    assert decisions.gains("CRUXEval", 12, 3, 60, public_data)["better"] >= 0.45
    assert decisions.gains("CRUXEval", 12, "auto", 20, public_data)["better"] >= 0.95
