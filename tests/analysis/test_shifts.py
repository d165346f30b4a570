"""Changes in behaviour that a pass rate hides."""

import numpy as np
import pytest

from workbench.analysis.shifts import find_shifts, label_shifts, label_spread
from workbench.records.trial import ToolCall, Trial


def trials(make=dict, cases=20, **fields):
    return {
        str(case): [Trial("agent", str(case), number, **make(), **fields) for number in (1, 2, 3)]
        for case in range(cases)
    }


@pytest.mark.parametrize(
    ("field", "before", "after", "description"),
    [
        ("tool_calls", (ToolCall("a"),) * 3, (ToolCall("a"),) * 5, "tool calls 3.0 → 5.0"),
        ("metadata", {"tool_call_count": 4}, {"tool_call_count": 0}, "tool calls 4.0 → 0.0"),
        ("output", "x" * 100, "x" * 1200, "length 100 → 1,200 characters"),
        ("status", "ok", "refused", "refusals 0% → 100%"),
        ("cost_usd", 0.00088, 0.00176, "cost $0.88 → $1.76 per 1,000 trials"),
        ("latency_s", 4.1, 6.0, "latency 4.10 s → 6.00 s"),
    ],
)
def test_a_marked_change_is_reported(field, before, after, description):
    shifts = find_shifts(trials(**{field: before}), trials(**{field: after}))
    assert [shift.description for shift in shifts] == [description]


@pytest.mark.parametrize(
    ("field", "before", "after"),
    [
        ("latency_s", 0.001, 0.009),
        ("latency_s", 4.0, 4.4),
        ("output", "no", "yes"),
        ("cost_usd", None, 0.5),
    ],
)
def test_slight_or_unknown_changes_are_not(field, before, after):
    assert find_shifts(trials(**{field: before}), trials(**{field: after})) == []


def test_an_outage_is_not_a_shift():
    assert find_shifts(trials(output="x" * 100), trials(status="error")) == []


def test_one_runaway_trial_is_not_a_shift():
    after = trials(output="x" * 100) | trials(output="x" * 100_000, cases=1)
    assert find_shifts(trials(output="x" * 100), after) == []


def test_an_unchanged_noisy_agent_is_quiet():
    rng = np.random.default_rng(0)

    def noisy():
        return {
            "output": "x" * int(rng.lognormal(5, 1)),
            "latency_s": rng.lognormal(1, 1),
            "cost_usd": rng.lognormal(-6, 1),
            "metadata": {"tool_call_count": int(rng.poisson(2))},
            "status": "refused" if rng.random() < 0.1 else "ok",
        }

    assert sum(bool(find_shifts(trials(noisy), trials(noisy))) for _ in range(200)) <= 14


def test_label_spread_weighs_cases_equally():
    spread = label_spread({"a": ["buy"] * 9, "b": ["hold", "hold", "buy"], "c": []})
    assert spread.shares == pytest.approx({"buy": 2 / 3, "hold": 1 / 3})
    assert spread.consistency == pytest.approx(2 / 3)
    assert label_spread({"a": ["buy"]}).consistency is None


def test_a_candidate_that_always_says_hold_is_flagged():
    before = {str(case): ["buy", "hold", "sell", "buy"] for case in range(20)}
    shifts = label_shifts(before, {case: ["hold"] * 4 for case in before})
    assert [shift.description for shift in shifts[:2]] == [
        'says "hold" in 25% → 100% of answers',
        'more consistent (17% → 100%) by nearly always saying "hold"',
    ]


def test_consistency_with_varied_answers_is_not_flagged():
    labels = ["buy", "hold", "sell"]
    before = {str(case): labels for case in range(30)}
    assert label_shifts(before, {case: [labels[int(case) % 3]] * 3 for case in before}) == []
    assert label_shifts(before, {}) == []
