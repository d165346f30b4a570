"""`trials="auto"` stops when the answer is known."""

import numpy as np
import pytest
from scipy.special import ndtri

import workbench as wb
from tests.benchmarks import verdicts
from tests.benchmarks.suites import QUIET, Agent, numbered_cases, study, summary
from workbench.stats.stopping import Stopping, Table


def auto(before, after):
    return study(wb.compare, before, after, trials="auto")


def test_a_plain_difference_leaves_most_cases_unrun():
    found = auto([0.9] * 800, [0.2] * 800)
    assert found["verdict"] == "worse"
    assert found["interval"][0] < found["delta"] < found["interval"][1] < 0
    assert found["calls"] <= 80


def test_a_small_suite_gets_more_trials():
    assert auto([0] * 8, [1] * 8)["verdict"] == "better"


def test_repeats_settle_these_cases_and_do_not_count_as_cases():
    found = auto([0] * 2 + [1] * 6, [1] * 8)
    assert (found["verdict"], found["beyond"]["verdict"]) == ("better", "inconclusive")
    assert found["calls"] <= 2 * 8 * 4


def test_no_case_of_a_small_suite_goes_unchecked():
    found = auto([0] * 50 + [1] * 10, [1] * 59 + [0])
    assert (found["decision"], found["regressed"], found["not_run"]) == ("review", ["59"], [])


@pytest.mark.parametrize("cases", [1, 8, 800])
def test_identical_agents_end_as_equivalent(cases):
    found = auto([1] * cases, [1] * cases)
    assert (found["verdict"], found["decision"], found["calls"] < 600) == (
        "equivalent",
        "either",
        True,
    )


@pytest.mark.parametrize("down", ["old", "new"])
@pytest.mark.parametrize("error_rate", [0.3, 1])
def test_errors_make_no_verdict(down, error_rate):
    agents = [Agent(name, [1] * 300, 0, error_rate * (name == down)) for name in ("old", "new")]
    variants = [agent.variant() for agent in agents]
    found = summary(wb.compare(numbered_cases(300), *variants, trials="auto", **QUIET))
    assert (found["verdict"], found["gate"]) == ("inconclusive", "undecided")
    assert error_rate < 1 or agents[0].calls.total() <= 10


def test_each_candidate_stops_on_its_own():
    agents = [Agent(name, [rate] * 600) for name, rate in [("old", 1), ("bad", 0), ("same", 1)]]
    variants = [agent.variant() for agent in agents]
    result = wb.compare(numbered_cases(600), *variants, trials="auto", **QUIET).to_dict()
    assert [found["verdict"] for found in result["comparisons"]] == ["worse", "equivalent"]
    old, bad, same = (agent.calls.total() for agent in agents)
    assert bad < 40 < old <= same


def test_a_replay_takes_the_same_cases(tmp_path):
    old, new = Agent("old", [0.8] * 300), Agent("new", [0.5] * 300)
    arguments = numbered_cases(300), old.variant(version="1"), new.variant(version="1")
    options = {"store": tmp_path / "results.db", "name": "a", "trials": "auto", "progress": False}
    first = summary(wb.compare(*arguments, **options))
    calls = old.calls + new.calls
    assert summary(wb.compare(*arguments, **options)) == first
    assert old.calls + new.calls == calls


@pytest.mark.parametrize(
    ("cases", "rate", "gain"), [(3, 0.5, 0), (12, 0.9, 0.07), (60, 0.5, 0.1), (600, 0.5, 0.1)]
)
def test_the_interval_covers_wherever_it_stops(cases, rate, gain):
    rng, missed, accepted = np.random.default_rng(cases), 0, np.zeros(cases, dtype=bool)
    for _ in range(200):
        test = Stopping(cases, 0.05, 0.05)
        before, after = rng.random((2, cases, test.looks[-1])) < [[[rate]], [[rate + gain]]]
        while test.wanted:
            count, trials = test.wanted
            seen = (side[:count, :trials].astype(float) for side in (before, after))
            ((_, low, high),) = test.record([Table(*seen, accepted[:count])], False)
        missed += not low <= gain <= high
    assert missed / 200 <= 0.065


def test_the_looks_share_the_rate_of_false_verdicts():
    test = Stopping(30, 0.05, 0.05, after=3)
    steps = np.random.default_rng(0).normal(size=(50_000, len(test.looks)))
    scores = np.cumsum(steps * np.sqrt(np.diff([0, *test.looks])), axis=1) / np.sqrt(test.looks)
    crossed = (np.abs(scores) > ndtri((1 + test.confidence) / 2)).any(axis=1)
    assert crossed.mean() == pytest.approx(0.01, abs=0.002)


def test_distant_models_are_told_apart_in_a_tenth_of_the_trials(public_data):
    found = verdicts.auto(verdicts.distant_pairs(public_data)[::11])
    assert found["second wins"] >= 0.9
    assert found["first wins"] == 0
    assert found["trials"] <= 480
