"""Confirm before accusing: real breaks are named, and noise is not."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.benchmarks import verdicts
from tests.benchmarks.suites import QUIET, Agent, numbered_cases, study, summary
from workbench.stats.retesting import Retest, convicted, log_evidence

counts = st.lists(st.integers(0, 10), min_size=4, max_size=4)


def follow(retest, baseline, candidate):
    """Answer a policy with a constant outcome on each side; give its findings and its trials."""
    trials = 0
    while (wanted := retest.wanted()).any():
        trials += wanted.sum()
        asked = {case: sizes for case, sizes in enumerate(wanted) if sizes.any()}
        retest.record(
            {case: ([baseline] * old, [candidate] * new) for case, (old, new) in asked.items()}
        )
    return retest.findings(), trials


def one_case(seen=(0, 0, 0, 0), history=(0, 0)):
    return Retest(np.array([seen]), np.array([history]), 0.05)


@given(counts, counts, st.floats(0, 1), st.floats(0, 1))
def test_evidence_cannot_be_expected_to_grow_unless_the_candidate_is_worse(earlier, pairs, a, b):
    old, new = sorted([a, b])
    outcomes = np.array([[x, 1 - x, y, 1 - y] for x, y in product((0, 1), repeat=2)])
    chances = np.prod(np.array([old, 1 - old, new, 1 - new]) ** outcomes, axis=1)
    now = log_evidence(np.array([earlier]), np.array([pairs]))
    after = log_evidence(np.array([earlier] * 4), pairs + outcomes)
    assert chances @ np.exp(after - now) <= 1 + 1e-9


@given(st.lists(st.tuples(st.floats(-3, 8), st.floats(0.01, 1)), min_size=1, max_size=5))
def test_conviction_is_closed_testing(cases):
    log_e, weights = np.array(cases).T
    sets = [np.array(held) for held in product([False, True], repeat=len(cases)) if any(held)]
    kept = [s for s in sets if np.average(np.exp(log_e[s]), weights=weights[s]) < 20]
    expected = [not any(held[case] for held in kept) for case in range(len(cases))]
    assert convicted(log_e, weights, 0.05).tolist() == expected


@pytest.mark.parametrize("trials", [1, 3])
@pytest.mark.parametrize("cases", [1, 8, 600])
def test_one_broken_case_is_named(cases, trials):
    found = study(wb.compare, [1] * cases, [0] + [1] * (cases - 1), trials=trials)
    assert (found["regressed"], found["suspect"], found["gate"]) == (["0"], [], "fail")
    assert found["calls"] <= 2 * cases * trials + 10


def test_a_suite_that_mostly_broke_costs_little_more_a_case():
    found = study(wb.check_regressions, [1] * 60, [0] * 50 + [1] * 10)
    assert sorted(map(int, found["regressed"])) == list(range(50))
    assert found["calls"] <= 50 * 12 + 10 * 3


def test_passing_cases_need_three_trials_and_no_baseline():
    found = study(wb.check_regressions, [1] * 20, [1] * 20)
    assert (found["gate"], found["calls"]) == ("pass", 60)


def test_cases_that_never_passed_need_one_trial_a_side():
    found = study(wb.check_regressions, [0] * 20, [0] * 20)
    assert (found["gate"], found["suspect"], found["calls"]) == ("undecided", [], 40)


def test_in_a_passing_suite_one_baseline_failure_excuses_nothing():
    assert study(wb.check_regressions, [0] + [1] * 19, [0] + [1] * 19)["calls"] == 3 + 19 * 3


@pytest.mark.parametrize("down", ["old", "new"])
def test_an_outage_neither_accuses_nor_passes(down):
    agents = [
        Agent(name, [rate] * 10, error_rate=name == down) for name, rate in [("old", 1), ("new", 0)]
    ]
    variants = [agent.variant() for agent in agents]
    found = summary(wb.check_regressions(numbered_cases(10), *variants, **QUIET))
    assert (found["regressed"], found["gate"]) == ([], "undecided")
    assert sum(agent.calls.total() for agent in agents) <= 50


def test_scattered_errors_do_not_hide_a_break():
    old, new = Agent("old", [1] * 10, 0, 0.1), Agent("new", [0] + [1] * 9, 0, 0.1)
    result = wb.check_regressions(numbered_cases(10), old.variant(), new.variant(), **QUIET)
    assert summary(result)["regressed"] == ["0"]


@pytest.mark.parametrize("seen", [(3, 0, 0, 3), (1, 2, 0, 3)])
def test_a_dip_stays_suspect_when_its_retests_are_errors(seen):
    assert follow(one_case(seen), None, None)[0] == ["suspect"]


def test_the_trials_that_raised_a_suspicion_are_not_evidence():
    assert follow(one_case((10, 0, 0, 10)), True, True)[0] != ["regressed"]


def test_history_saves_trials_but_never_convicts():
    assert follow(one_case(history=(0, 9)), False, False) == ([None], 1)
    assert follow(one_case(history=(900, 0)), False, False)[0] == [None]


def test_a_replay_asks_for_the_same_trials(tmp_path):
    old, new = Agent("old", [1] + [0.5] * 19), Agent("new", [0] + [0.5] * 19)
    arguments = numbered_cases(20), old.variant(version="1"), new.variant(version="1")
    options = {"store": tmp_path / "results.db", "name": "nightly", "progress": False}
    first = summary(wb.check_regressions(*arguments, **options))
    calls = old.calls + new.calls
    assert summary(wb.check_regressions(*arguments, **options)) == first
    assert (first["regressed"], old.calls + new.calls) == (["0"], calls)


def test_fixes_are_confirmed_on_request():
    old, new = Agent("old", [0] + [1] * 9), Agent("new", [1] * 10)
    result = wb.compare(numbered_cases(10), old.variant(), new.variant(), **QUIET)
    assert summary(result)["fixed"] == []
    assert summary(result.confirm())["fixed"] == ["0"]


@pytest.mark.parametrize("kind", verdicts.REAL)
def test_three_breaks_in_sixty_cases(kind, public_data):
    found = verdicts.regressions(verdicts.broken_suites(kind, 25, public_data))
    assert found["found"] >= 0.9
    assert found["false alarm"] <= 0.05
    assert found["trials"] <= 320


def test_an_unchanged_agent_passes_the_gate(public_data):
    found = verdicts.unchanged("tau-bench", 25, public_data)
    assert found["gate passes"] >= 0.9
    assert found["gate fails"] <= 0.05


def test_a_rerun_is_not_better_on_its_own_failures(public_data):
    assert verdicts.rerun_of_failing("tau-bench", 20, public_data)["better on its failures"] <= 0.05
