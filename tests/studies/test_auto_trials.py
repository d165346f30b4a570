"""`trials="auto"` stops when the answer is known."""

import numpy as np
import pytest

import workbench as wb
from tests.benchmarks import verdicts
from tests.benchmarks.suites import QUIET, Agent, numbered_cases, study, summary
from workbench.stats.stopping import Stopping, most_trials


def auto(before, after):
    return study(wb.compare, before, after, trials="auto")


def test_a_plain_difference_leaves_most_cases_unrun():
    found = auto([0.9] * 800, [0.2] * 800)
    assert found["verdict"] == "worse"
    assert found["interval"][0] < found["delta"] < found["interval"][1] < 0
    assert found["calls"] <= 80


def test_a_small_suite_gets_more_trials():
    assert auto([0] * 8, [1] * 8)["verdict"] == "better"


def test_repeats_do_not_count_as_cases():
    found = auto([0] * 2 + [1] * 6, [1] * 8)
    assert found["verdict"] == "inconclusive"
    assert found["calls"] < 2 * 8 * most_trials(8)


def test_identical_agents_are_equivalent_given_enough_cases():
    found = auto([1] * 800, [1] * 800)
    assert (found["verdict"], found["calls"] < 600) == ("equivalent", True)
    assert auto([1] * 8, [1] * 8)["verdict"] == "inconclusive"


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
    assert bad < 40 < same == old


def test_a_replay_takes_the_same_cases(tmp_path):
    old, new = Agent("old", [0.8] * 300), Agent("new", [0.5] * 300)
    arguments = numbered_cases(300), old.variant(version="1"), new.variant(version="1")
    options = {"store": tmp_path / "results.db", "name": "a", "trials": "auto", "progress": False}
    first = summary(wb.compare(*arguments, **options))
    calls = old.calls + new.calls
    assert summary(wb.compare(*arguments, **options)) == first
    assert old.calls + new.calls == calls


@pytest.mark.parametrize(("cases", "gain"), [(30, 0), (60, 0.1), (250, 0), (600, 0.1)])
def test_the_interval_covers_wherever_it_stops(cases, gain):
    rng, missed = np.random.default_rng(cases), 0
    for _ in range(400):
        before, after = rng.random((2, cases, 6)) < [[[0.5]], [[0.5 + gain]]]
        test = Stopping(cases, 0.05, 0.05)
        while test.wanted:
            count, trials = test.wanted
            test.record(before[:count, :trials], after[:count, :trials])
        missed += not test.interval[0] <= gain <= test.interval[1]
    assert missed / 400 <= 0.05


def test_distant_models_are_told_apart_in_a_tenth_of_the_trials(public_data):
    found = verdicts.auto(verdicts.distant_pairs(public_data)[::11])
    assert found["second wins"] >= 0.9
    assert found["first wins"] == 0
    assert found["trials"] <= 480
