"""What a suite can detect, and what it would take to settle an open comparison."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from workbench.analysis.families import by_family, families_of
from workbench.analysis.measures import wants_more_trials
from workbench.analysis.states import Pairing
from workbench.records.findings import Contrast, Plan, Summary
from workbench.records.run import RunRecord
from workbench.stats.intervals import Floats
from workbench.stats.power import cases_needed, smallest_detectable, trial_noise, trials_needed
from workbench.stats.stopping import Stopping


def plan_for(
    found: Contrast, pairing: Pairing, summaries: Mapping[str, Summary], record: RunRecord
) -> Plan | None:
    """None after an outage, which needs a retry; and for a night, which needs to prove no gain."""
    is_blind = found.errors_could_change_verdict or found.unknown or found.nothing_passed
    if not pairing.measured or is_blind or record.role == "night":
        return None
    deciding = (
        found.grounds.check
        if found.grounds and found.grounds.check in found.scores
        else found.measure
    )
    if not (sides := pairing.tallies(deciding, pairing.measured)):
        return None
    before, after = (side.observed() for side in sides)
    changes, cases = after.values - before.values, len(before.values)
    noise = float(np.mean(before.variances + after.variances))
    if math.isnan(noise):  # with one trial a case, flips both ways are all that shows of it
        noise = float(np.mean(changes**2) - abs(changes.mean()))
    trials = max(1, round(min(float(side.trials.mean()) for side in sides)))
    price = price_of(summaries[found.baseline], summaries[found.candidate])

    more_trials = more_cases = None
    if wants_more_trials(found) and found.candidate not in record.sequential:
        test = Stopping(cases, found.margin, 1 - found.confidence, after=trials)
        settled_by = (test.looks, test.confidence, found.margin, found.saves)
        more_trials = trials_needed((before, after), trials, *settled_by) - trials
    changes = by_family(changes, sides[0].case_ids, families_of(record.cases))
    cases = len(changes)
    beyond = found.scores[deciding].beyond if deciding else found.beyond
    if beyond and beyond.verdict == "inconclusive":
        all_cases = cases_needed(changes, found.confidence, found.margin)
        more_cases = round_up(all_cases - cases) if all_cases else None
    trials_cost, cases_cost = (
        _cost(more_trials, len(pairing.measured), price),
        _cost(more_cases, trials, price),
    )
    advice = []
    if more_trials:
        more = f"{_more(more_trials, 'trial')} of each case{_price(trials_cost)}"
        advice.append(f"About {more} would settle it on these cases.")
    if more_cases:
        goal = "settle it" if deciding else _goal(float(changes.mean()), found.margin)
        more = f"{_more(more_cases, 'case')}{_price(cases_cost)}"
        advice.append(f"About {more} would {goal} beyond them.")
    smallest = smallest_detectable(cases, max(0.0, float(noise)), found.confidence)
    return Plan(smallest, more_cases, more_trials, cases_cost, trials_cost, " ".join(advice))


def price_of(*sides: Summary) -> float | None:
    """What one more trial of each would cost, with its judging and its simulated user."""
    prices = [
        side.cost_per_trial_usd
        + ((side.judge_cost_usd or 0) + (side.simulator_cost_usd or 0))
        / (side.trials + side.retests + side.selection_trials)
        for side in sides
        if side.cost_per_trial_usd is not None
    ]
    return sum(prices) if len(prices) == len(sides) else None


def detectable(passes: ArrayLike, trials: ArrayLike) -> Plan:
    """What a comparison on these cases, with as many trials, could detect."""
    counts = np.asarray([passes, trials], dtype=float)
    counts = counts[:, counts[1] > 0]
    if not counts.size:
        return Plan(None)
    smallest = smallest_detectable(counts.shape[1], 2 * _noise_at_most(*counts), 0.95)
    advice = "Too few cases to show a difference beyond them; one on these cases can be shown."
    if smallest:
        advice = (
            f"This suite can detect a difference of about {_points(smallest)} points or more "
            "beyond its cases. More trials settle a smaller one on these cases."
        )
    return Plan(smallest, advice=advice)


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


def round_up(count: int) -> int:
    """To two significant figures: a forecast is no finer."""
    step: int = 10 ** max(0, len(str(count)) - 2)
    return math.ceil(count / step) * step


def _cost(more: int | None, pairs_each: int, price: float | None) -> float | None:
    return None if more is None or price is None else more * pairs_each * price


def _more(count: int, noun: str) -> str:
    return f"{count:,} more {noun}{'' if count == 1 else 's'}"


def _price(usd: float | None) -> str:
    return f" (${max(usd, 0.01):,.2f})" if usd else ""
