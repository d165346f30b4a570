"""What a suite can detect, and what would settle an open result."""

import numpy as np
import pytest

from tests.helpers import recorded
from workbench.stats.intervals import paired_interval, verdict


def plan_for(before, after, trials=3, **columns):
    return recorded({"a": before, "b": after}, trials, **columns).compare("a").plan()


def test_a_settled_result_needs_no_advice():
    found = plan_for([0] * 20, [3] * 20)
    assert (found.advice, found.more_cases, found.more_trials) == ("", None, None)
    assert 0 < found.detectable < 1


def test_cases_that_disagree_need_more_cases_to_say_anything_beyond_them():
    before, after = [0] * 5 + [3] * 19, [3] * 5 + [0] * 3 + [3] * 16
    found = plan_for(before, after, cost_usd=0.005)
    assert found.more_trials is None
    assert found.more_cases_cost_usd == pytest.approx(found.more_cases * 3 * 0.01)
    assert "would settle a gain of 8 points beyond them" in found.advice

    rng, rates = np.random.default_rng(0), np.array([before, after]) / 3
    suites = (rates[:, rng.choice(24, 24 + found.more_cases)] for _ in range(500))
    settled = np.mean([verdict(paired_interval(*suite), 0.05) == "better" for suite in suites])
    assert 0.72 < settled < 0.9


def test_noise_between_trials_needs_more_trials():
    found = plan_for([1, 2] * 15, [2, 1] * 12 + [3, 3] * 3, cost_usd=0.005)
    assert found.more_trials_cost_usd == pytest.approx(found.more_trials * 30 * 0.01)
    assert f"{found.more_trials} more trials of each case" in found.advice


def test_identical_results_are_told_what_equivalence_takes():
    found = plan_for([3] * 8, [3] * 8)
    assert "within 5 points" in found.advice
    assert "$" not in found.advice
    suite = np.ones(8 + found.more_cases)
    assert verdict(paired_interval(suite, suite), 0.05) == "equivalent"
    assert verdict(paired_interval(suite[1:], suite[1:]), 0.05) == "inconclusive"
    trials = 3 + found.more_trials
    assert recorded(dict.fromkeys("ab", (trials,) * 8), trials).compare("a").verdict == "equivalent"


def test_a_tiny_difference_is_planned_as_equivalence():
    found = plan_for([3, 2, 1] * 20, [2, 3, 1] * 19 + [2, 3, 0])
    assert "within 5 points" in found.advice
    assert found.more_cases < 500


def test_one_noisy_trial_a_case_needs_more_than_a_quiet_one():
    noisy, quiet = plan_for([1, 0] * 10, [0, 1] * 10, 1), plan_for([1, 0] * 10, [1, 0] * 10, 1)
    assert noisy.more_trials > quiet.more_trials > 0


def size(passes, cases):
    return recorded({"a": [passes] * cases}).plan().detectable


def test_the_detectable_difference_is_detected():
    rng, smallest = np.random.default_rng(0), size(3, 60)
    intervals = [paired_interval(np.ones(60), rng.random(60) > smallest) for _ in range(300)]
    assert 0.8 <= np.mean([high < 0 for _, high in intervals]) < 0.99


def test_more_cases_and_less_noise_detect_more():
    assert size(3, 600) < size(3, 60) < size(2, 60)
    assert size(3, 3) is None
