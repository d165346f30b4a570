"""What a suite can detect, and the cheapest way to settle an open comparison."""

import math

import numpy as np
from numpy.typing import ArrayLike

from workbench.records.findings import Plan
from workbench.stats.intervals import Floats, paired_interval, verdict
from workbench.stats.power import Forecast, smallest_detectable, trial_noise

Counts = tuple[ArrayLike, ArrayLike]
"""Passes and trials, by case."""


def plan(
    baseline: Counts,
    candidate: Counts,
    *,
    confidence: float,
    margin: float,
    cost_per_pair_usd: float | None,
) -> Plan:
    """The plan for paired cases. `cost_per_pair_usd` is the price of one trial of each variant.

    The numbers give a verdict four times in five if the observed difference is the true one.
    """
    counts = np.asarray([*baseline, *candidate], dtype=float)
    counts = counts[:, (counts[1] > 0) & (counts[3] > 0)]
    cases = counts.shape[1]
    if not cases:
        return Plan(None, None, None, None, None, "")
    before, after = counts[0] / counts[1], counts[2] / counts[3]
    changes = after - before
    noises = [trial_noise(counts[0], counts[1]), trial_noise(counts[2], counts[3])]
    repeated = None not in noises
    # With one trial a case, flips in both directions are all that shows of the noise.
    noise = sum(filter(None, noises)) if repeated else np.mean(changes**2) - abs(changes.mean())
    smallest = smallest_detectable(cases, max(0.0, noise), confidence)
    if verdict(paired_interval(before, after, confidence), margin) != "inconclusive":
        return Plan(smallest, None, None, None, None, "")

    forecast = Forecast(changes, noise, confidence, margin)
    trials = max(1, round(counts[[1, 3]].mean()))
    all_cases = forecast.cases_needed()
    all_trials = forecast.trials_needed(trials) if repeated else None
    more_cases = _round_up(all_cases - cases) if all_cases else None
    more_trials = all_trials - trials if all_trials else None
    cases_cost = _cost(more_cases, trials, cost_per_pair_usd)
    trials_cost = _cost(more_trials, cases, cost_per_pair_usd)

    advice = "No practical number of cases would settle this"
    if more_cases:
        goal = _goal(float(changes.mean()), margin)
        advice = f"About {_more(more_cases, 'case')}{_price(cases_cost)} would {goal}"
    if more_trials:
        link = "so would" if more_cases else "try"
        advice += f"; {link} {_more(more_trials, 'trial')} of each case{_price(trials_cost)}."
    elif repeated:
        advice += "; more trials of these would not."
    else:
        advice += ". One trial a case cannot show whether more trials would help."
    return Plan(smallest, more_cases, more_trials, cases_cost, trials_cost, advice)


def detectable(passes: ArrayLike, trials: ArrayLike) -> Plan:
    """What a comparison on these cases, with as many trials, could detect."""
    counts = np.asarray([passes, trials], dtype=float)
    counts = counts[:, counts[1] > 0]
    if not counts.size:
        return Plan(None, None, None, None, None, "")
    smallest = smallest_detectable(counts.shape[1], 2 * _noise_at_most(*counts), 0.95)
    advice = "Too few cases to detect a difference in pass rate; single cases can still be checked."
    if smallest:
        advice = f"This suite can detect a difference of about {_points(smallest)} points or more."
    return Plan(smallest, None, None, None, None, advice)


def _noise_at_most(passes: Floats, trials: Floats) -> float:
    noise = trial_noise(passes, trials)
    return float(passes.var()) if noise is None else noise


def _goal(delta: float, margin: float) -> str:
    # Below about half the margin, equivalence is reached before a difference is.
    if abs(delta) < margin / 2 or abs(delta) < 0.005:
        return f"show whether the two are within {margin * 100:g} points"
    return f"settle a {'gain' if delta > 0 else 'loss'} of {_points(delta)} points"


def _points(share: float) -> str:
    return f"{abs(share) * 100:.{0 if abs(share) >= 0.015 else 1}f}"


def _round_up(count: int) -> int:
    """To two significant figures: a forecast is no finer."""
    step: int = 10 ** max(0, len(str(count)) - 2)
    return math.ceil(count / step) * step


def _cost(more: int | None, pairs_each: int, price: float | None) -> float | None:
    return None if more is None or price is None else more * pairs_each * price


def _more(count: int, noun: str) -> str:
    return f"{count:,} more {noun}{'' if count == 1 else 's'}"


def _price(usd: float | None) -> str:
    return f" (${max(usd, 0.01):,.2f})" if usd else ""
