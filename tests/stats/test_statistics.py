"""Rates, intervals and per-case tests on fixed samples."""

from fractions import Fraction
from math import comb

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from tests.benchmarks import intervals as simulation
from tests.benchmarks.suites import case_rates, cruxeval
from workbench.stats.changes import classify_changes, signed_rank_p
from workbench.stats.intervals import mean_interval, paired_interval, pass_at_k, pass_hat_k, verdict

shares = st.one_of(st.sampled_from([0, 1 / 3, 2 / 3, 1]), st.floats(0, 1))


def classify(*cases, alpha=0.05):
    return classify_changes(*np.array(cases).T, alpha=alpha)


@given(st.data())
def test_rates_match_exact_arithmetic(data):
    trials = data.draw(st.sampled_from([1, 3, 10, 100, 10_000]))
    passes, k = data.draw(st.integers(0, trials)), data.draw(st.integers(1, trials))
    every = Fraction(comb(passes, k), comb(trials, k))
    some = 1 - Fraction(comb(trials - passes, k), comb(trials, k))
    assert pass_hat_k([passes], [trials], k)[0] == pytest.approx(float(every), abs=1e-10)
    assert pass_at_k([passes], [trials], k)[0] == pytest.approx(float(some), abs=1e-10)


def test_no_rate_exists_beyond_a_cases_trials():
    assert pass_at_k([2, 0], [5, 2], 2).mean() == pytest.approx(0.35)
    assert pass_hat_k([2, 0], [5, 2], 2).mean() == pytest.approx(0.05)
    assert np.isnan(pass_at_k([2, 0], [5, 2], 3)).tolist() == [False, True]


def test_tau_bench_published_figures(public_data):
    trials = pd.read_csv(public_data / "tau-bench-airline" / "trials.csv").groupby("case_id").passed
    found = [pass_hat_k(trials.sum(), trials.size(), k).mean() for k in (1, 2, 3, 4)]
    assert found == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)


@given(st.lists(st.tuples(shares, shares), min_size=1, max_size=40))
def test_intervals_have_width_hold_the_estimate_and_stay_in_range(pairs):
    before, after = np.array(pairs).T
    low, high = mean_interval(before)
    assert 0 <= low <= before.mean() <= high <= 1
    assert high - low > 0.01
    low, high = paired_interval(before, after)
    assert -1 <= low <= (after - before).mean() <= high <= 1
    assert high - low > 0.01
    assert paired_interval(after, before) == pytest.approx((-high, -low))
    wider = paired_interval(before, after, 0.99)
    assert wider[0] <= low
    assert wider[1] >= high


@pytest.mark.parametrize(("passes", "cases"), [(0, 8), (7, 8), (20, 60), (400, 800)])
def test_on_single_trials_the_interval_is_wilsons(passes, cases):
    alpha = 2 * stats.norm.sf(stats.t.ppf(0.975, cases / 2 + 2))
    wilson = proportion_confint(passes, cases, alpha, method="wilson")
    assert mean_interval(np.arange(cases) < passes) == pytest.approx(wilson, abs=1e-3)


def test_in_a_large_sample_the_paired_interval_is_students():
    before, after = np.random.default_rng(0).binomial(3, [[0.5], [0.55]], (2, 2000)) / 3
    students = stats.ttest_rel(after, before).confidence_interval()
    assert paired_interval(before, after) == pytest.approx(tuple(students), abs=5e-4)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([0] * 8, [1] * 8, "better"),
        ([1] * 8, [0] * 8, "worse"),
        ([0] * 3, [1] * 3, "inconclusive"),
        ([1] * 8, [1] * 8, "inconclusive"),
        ([1] * 100, [1] * 100, "equivalent"),
        ([2 / 3] + [1] * 19, [1] * 20, "inconclusive"),
        ([], [], "inconclusive"),
    ],
)
def test_verdicts(before, after, expected):
    assert verdict(paired_interval(before, after), 0.05) == expected


def test_bashkit_sonnet_is_worse(public_data):
    haiku, sonnet = case_rates(public_data / "bashkit-haiku-sonnet" / "trials.csv")
    assert (sonnet - haiku).mean() == pytest.approx(-0.098, abs=5e-4)
    assert verdict(paired_interval(haiku, sonnet), 0.05) == "worse"


@pytest.mark.parametrize("cases", [8, 15, 30, 60])
@pytest.mark.parametrize("trials", [1, 3, 10])
def test_coverage_and_power_on_cruxeval(public_data, cases, trials):
    found = simulation.simulate(cruxeval(public_data), cases, trials, runs=2000)
    assert found["rate covered"] >= 0.94
    assert found["difference covered"] >= 0.94
    assert found["false verdict"] <= 0.05
    assert cases < 60 or found["power against t"] >= 0.9


def test_each_kind_of_change():
    cases = {
        (10, 10, 0, 10): "regressed",
        (0, 10, 10, 10): "fixed",
        (10, 10, 9, 10): "cleared",
        (3, 3, 2, 3): "suspect",
        (3, 3, 0, 3): "suspect",
        (1, 3, 3, 3): None,
        (3, 3, 3, 3): None,
        (3, 3, 0, 0): None,
    }
    assert classify(*cases) == list(cases.values())
    assert classify_changes([], [], [], []) == []


@given(st.integers(0, 12), st.integers(0, 9))
def test_a_lone_case_gets_fishers_exact_test(passes, new_passes):
    table = [[passes, 12 - passes], [new_passes, 9 - new_passes]]
    significant = stats.fisher_exact(table, alternative="greater").pvalue <= 0.025
    assert (classify((passes, 12, new_passes, 9)) == ["regressed"]) == significant


def test_stable_cases_cost_no_power_and_flaky_ones_do():
    assert classify((5, 5, 0, 5), *[(5, 5, 5, 5)] * 600)[0] == "regressed"
    assert classify((5, 5, 0, 5), *[(2, 5, 3, 5)] * 600)[0] == "suspect"


@pytest.mark.parametrize("trials", [5, 10, 30])
def test_an_unchanged_flaky_suite_rarely_has_a_claim(trials):
    random, each = np.random.default_rng(trials), np.full(60, trials)
    alarms = 0
    for _ in range(300):
        before, after = random.binomial(trials, 0.5, (2, 60))
        alarms += bool({"regressed", "fixed"} & set(classify_changes(before, each, after, each)))
    assert alarms / 300 <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 300)


@pytest.mark.parametrize(("cases", "method"), [(12, "exact"), (50, "exact"), (300, "approx")])
def test_signed_ranks_match_scipy(cases, method):
    changes = np.random.default_rng(cases).normal(0.2, 1, cases)
    assert signed_rank_p(changes) == pytest.approx(stats.wilcoxon(changes, method=method).pvalue)


def test_signed_ranks_with_ties_and_zeros():
    assert signed_rank_p(np.array([1.0] * 8 + [0.0] * 5)) == pytest.approx(2 / 2**8)
    assert signed_rank_p(np.zeros(5)) == 1
