"""Rates, verdicts and the handling of errors."""

import csv
import json

import pandas as pd
import pytest

import workbench as wb
from tests.helpers import HAIKU, SONNET, answering, figures, yes_cases
from tests.scripted_api import error, last_user_text


def recorded(**variants):
    """Trials from strings such as {"a": "1100"}; a case may be (input, outcomes)."""
    rows = []
    for variant, cases in variants.items():
        for case_id, given in cases.items():
            asked, outcomes = given if isinstance(given, tuple) else (case_id, given)
            rows += [(variant, case_id, n, mark == "1", asked) for n, mark in enumerate(outcomes)]
    return wb.load_trials(
        pd.DataFrame(rows, columns=["variant", "case_id", "trial", "passed", "input"])
    )


def test_rates_average_over_cases_and_stop_at_the_fewest_trials():
    found = figures(recorded(v={"A": "11000", "B": "00"}))
    assert found["pass_at_k"] == pytest.approx({"1": 0.20, "2": 0.35})
    assert found["pass_hat_k"] == pytest.approx({"1": 0.20, "2": 0.05})


def test_copies_of_a_trial_do_not_count_as_cases():
    once, copied = (figures(recorded(v=dict.fromkeys("abcdefgh", "1" * n))) for n in (1, 20))
    assert once["interval"][0] < 0.8 and once["interval"][1] == 1
    assert (copied["cases"], copied["interval"]) == (8, once["interval"])


def test_cases_pair_by_id_and_content():
    old = {"a": "111", "b": "111", "c": "111"}
    new = {"b": ("edited", "000"), "a": "111", "d": "000"}
    found = recorded(old=old, new=new).compare("old", "new").contrast()
    assert (found.comparable, found.changed, found.removed, found.added) == (1, ["b"], ["c"], ["d"])
    assert (found.delta, found.suspect) == (0, [])

    nothing = recorded(old=old, new={"d": "111"}).compare("old", "new")
    assert (nothing.gate, nothing.delta, nothing.verdict) == ("undecided", None, "inconclusive")


def test_two_runs_pair_by_content_too():
    cases = yes_cases(3)
    before = wb.run(cases, answering("a", "yes"), name="monday")
    edited = [cases[1].replace(input="new"), cases[0], wb.Case(id="d", input="d", expected="yes")]
    wb.run(edited, answering("a", "yes"), name="tuesday")
    found = wb.compare_runs(before, "tuesday").contrast()
    assert (found.baseline, found.candidate) == ("monday", "tuesday")
    assert (found.comparable, found.changed, found.removed, found.added) == (
        1,
        ["c1"],
        ["c2"],
        ["d"],
    )


def test_eight_cases_that_go_from_never_to_always_are_better():
    result = wb.compare(yes_cases(8), answering("old", "no"), answering("new", "yes"))
    assert (result.verdict, result.delta, result.gate) == ("better", 1, "pass")
    assert 0 < result.interval[0] < result.interval[1] <= 1


def test_a_dip_in_recorded_trials_is_only_suspect():
    steady = dict.fromkeys("abcdefghij", "111")
    result = recorded(old=steady, new=steady | {"a": "000"}).compare("old", "new")
    assert (result.regressed, result.suspect, result.gate) == ([], ["a"], "undecided")


def test_errors_stay_in_the_denominator_and_keep_the_gate_shut(api):
    def reply(request):
        number = int(last_user_text(request)[1:])
        if request["model"] == HAIKU:
            return "yes" if number < 7 else "no"
        return "yes" if number < 4 else error(500, retry=False)

    api.reply = reply
    variants = wb.Variant("old", model=HAIKU), wb.Variant("new", model=SONNET)
    result = wb.compare(yes_cases(10), *variants, trials=1)
    found = figures(result)
    assert (found["passed"], found["failed"], found["errors"], found["pass_rate"]) == (4, 0, 6, 0.4)
    assert "4 passed, 6 errors of 10" in repr(result)
    assert (result.verdict, result.gate, result.regressed) == ("inconclusive", "undecided", [])


@pytest.mark.parametrize("down", ["old", "new"])
@pytest.mark.parametrize("count", [2, 30])
def test_an_outage_is_neither_a_regression_nor_an_improvement(down, count):
    variants = [
        answering(n, ConnectionError("down") if n == down else "yes") for n in ("old", "new")
    ]
    result = wb.compare(yes_cases(count), *variants)
    assert (result.verdict, result.gate) == ("inconclusive", "undecided")
    assert result.regressed == result.fixed == []


def test_a_stray_error_does_not_hide_a_clear_answer():
    calls = []

    def task(case):
        calls.append(case.id)
        if len(calls) == 1:
            raise TimeoutError
        return "yes"

    result = wb.compare(yes_cases(20), answering("old", "no"), wb.Variant("new", task=task))
    assert (result.verdict, result.gate, figures(result)["errors"]) == ("better", "pass", 1)


def test_several_candidates_share_the_false_alarm_rate():
    old = {f"c{n}": "000" for n in range(30)}
    new = old | {f"c{n}": "111" for n in range(8)}
    run = recorded(old=old, new=new, other=old, another=old)
    alone, together = run.compare("old", "new").contrast(), run.compare("old").contrast("new")
    assert together.confidence == pytest.approx(1 - 0.05 / 3)
    assert together.interval[0] < alone.interval[0] < alone.interval[1] < together.interval[1]


def test_differences_are_given_per_check_and_per_tag():
    cases = [
        case.replace(tags=["hard" if n < 12 else "easy"]) for n, case in enumerate(yes_cases(24))
    ]
    old = answering("old", {f"c{n}": "no" for n in range(12)})
    found = wb.compare(
        cases, old, answering("new", "yes"), graders=[wb.checks.length(max=9)]
    ).contrast()
    assert {name: d.delta for name, d in found.by_check.items()} == {"expected": 0.5, "length": 0}
    assert {name: d.verdict for name, d in found.by_tag.items()} == {
        "easy": "inconclusive",
        "hard": "better",
    }


def test_variants_run_mixed_in_time(api):
    api.reply = lambda request: "yes"
    variants = wb.Variant("old", model=HAIKU), wb.Variant("new", model=SONNET, system="Be brief.")
    result = wb.compare(yes_cases(10), *variants, concurrency=1)
    order = "".join("h" if request["model"] == HAIKU else "s" for request in api.requests)
    assert len(order) == 60 and "hhh" not in order and "sss" not in order
    assert result.contrast().differs_in == ["model", "system"]
    json.dumps(result.to_dict(), allow_nan=False)


def test_tau_benchs_published_figures(public_data):
    found = figures(wb.load_trials(public_data / "tau-bench-airline/trials.csv"))
    assert [round(rate, 3) for rate in found["pass_hat_k"].values()] == [0.420, 0.273, 0.220, 0.200]


@pytest.mark.parametrize("temperature", ["0.2", "0.8"])
def test_cruxevals_published_figures(public_data, temperature):
    folder = public_data / "cruxeval-output"
    variants = wb.load_trials(folder / f"trials_temp{temperature}.csv.gz").to_dict()["variants"]
    with (folder / "published.csv").open() as lines:
        published = [row for row in csv.DictReader(lines) if row["temperature"] == temperature]
    published = [
        row
        for row in published
        if row["in_result_file"] and int(row["trials"]) >= int(row["metric"][-1])
    ]
    assert len(published) > 50
    for row in published:
        found = variants[row["variant"]]["pass_at_k"][row["metric"][-1]]
        assert found * 100 == pytest.approx(float(row["in_result_file"]), abs=1e-5), row
