"""How often decisions are right, and what they cost, on simulated agents with real per-case rates.

python -m tests.benchmarks.decisions DATA_FOLDER [--runs N] [--only SECTION...]
"""

from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import workbench as wb
from tests.benchmarks.suites import QUIET, Agent, averages, cruxeval, draw_rates, numbered_cases
from tests.benchmarks.verdicts import REAL, main

CANDIDATES = 12
MOST_EQUAL_TRIALS = 30
SPREADS = ("evenly from -5 to +20", "normal, +5 ± 7", "one +15, the rest +5")


def compare(seed, *rates, costs=None, **options):
    """The result, and a function that counts the calls made so far."""
    costs = costs or [None] * len(rates)
    agents = [
        Agent(f"v{number}", own, seed, cost_usd=cost)
        for number, (own, cost) in enumerate(zip(rates, costs, strict=True))
    ]
    variants = [agent.variant() for agent in agents]
    options = QUIET | {"name": f"seed-{seed}"} | options
    result = wb.compare(numbered_cases(len(rates[0])), *variants, **options)
    return result, lambda: sum(agent.calls.total() for agent in agents)


def moved(rates, gain):
    """The same share of every case's failures becomes passes, or of its passes failures."""
    room = 1 - rates if gain > 0 else rates
    return rates + room * np.clip(gain / max(room.mean(), 1e-9), -1, 1)


def apart(kind, cases, rng, data):
    """A suite on which the second agent is 10 to 25 points better.

    CRUXEval has real pairs of models. tau-bench has one model, so its rates are moved.
    """
    while True:
        if kind == "CRUXEval":
            before, after = rng.choice(cruxeval(data), 2)[:, rng.choice(800, cases)]
        else:
            before = draw_rates(kind, cases, rng, data)
            after = moved(before, rng.uniform(0.1, 0.25))
        if 0.1 <= (after - before).mean() <= 0.25:
            return before, after


def gains(kind, cases, trials, runs, data):
    rows = []
    for seed in range(runs):
        before, after = apart(kind, cases, np.random.default_rng(seed), data)
        result, calls = compare(seed, before, after, trials=trials)
        low, high = result.interval
        rows.append(
            {"better": result.verdict == "better", "beyond": result.beyond.verdict == "better"}
            | {"covered": low <= (after - before).mean() <= high}
            | _decisions(result)
            | {"trials": calls()}
        )
    return averages(rows)


def coverage(kind, cases, runs, data):
    """Of the suite's own difference, and of the difference on all the cases it was drawn from."""
    rows = []
    for seed in range(runs):
        rng = np.random.default_rng([cases, seed])
        if kind == "CRUXEval":
            everything = rng.choice(cruxeval(data), 2, replace=False)
        elif kind == "tau-bench":
            rates = draw_rates(kind, 1000, rng, data)
            everything = np.array([rates, moved(rates, rng.uniform(-0.25, 0.25))])
        else:
            everything = np.repeat(np.array(kind)[:, None], 2, axis=1)
        suite = everything[:, rng.choice(everything.shape[1], cases)]
        passed = rng.random((2, cases, 3)) < suite[..., None]
        table = pd.DataFrame(np.argwhere(passed | True), columns=["variant", "case_id", "trial"])
        result = wb.load_trials(table.assign(passed=passed.ravel())).compare("0", "1")
        found = {"these": (result.interval, suite), "beyond": (result.beyond.interval, everything)}
        rows.append(
            {
                name: low - 1e-9 <= np.diff(rates, axis=0).mean() <= high + 1e-9
                for name, ((low, high), rates) in found.items()
            }
        )
    return averages(rows)


def cheaper(kind, loss, runs, data):
    """At a fifth of the cost, on 30 cases, with `auto`."""
    rows = []
    for seed in range(runs):
        rates = draw_rates(kind, 30, np.random.default_rng(seed), data)
        result, calls = compare(seed, rates, moved(rates, -loss), costs=[5e-3, 1e-3], trials="auto")
        rows.append(_decisions(result) | {"trials": calls()})
    return averages(rows)


def unchanged(kind, cases, how, runs, data):
    rows = []
    for seed in range(runs):
        rates = draw_rates(kind, cases, np.random.default_rng(seed), data)
        with TemporaryDirectory() as folder:
            options = {"confirm()": {"store": f"{folder}/results.db"}, "auto": {"trials": "auto"}}
            result, calls = compare(seed, rates, rates, **options.get(how, {}))
            if how == "confirm()":
                result.confirm()
        rows.append(_decisions(result) | {"gate fails": result.gate == "fail", "trials": calls()})
    return averages(rows)


def field(kind, spread, rng, data):
    """A baseline on 30 cases, then 12 candidates that are its rates moved up or down."""
    rates = draw_rates(kind, 30, rng, data)
    gains = {
        "evenly from -5 to +20": np.linspace(-0.05, 0.2, CANDIDATES),
        "normal, +5 ± 7": rng.normal(0.05, 0.07, CANDIDATES),
        "one +15, the rest +5": [0.15, *[0.05] * (CANDIDATES - 1)],
    }[spread]
    return np.array([rates, *(moved(rates, gain) for gain in rng.permutation(gains))])


def sweep(kind, spread, trials, runs, data):
    rows = []
    for seed in range(runs):
        rates = field(kind, spread, np.random.default_rng(seed), data)
        result, calls = compare(seed, *rates, trials=trials)
        means = dict(zip(result.findings.variants, rates.mean(axis=1), strict=True))
        is_good = means.get(result.choice, -1) >= max(means.values()) - 0.05
        claimed = result.findings.leading
        overstated = claimed.delta - (means[claimed.candidate] - means["v0"])
        rows.append({"good choice": is_good, "trials": calls(), "overstated": overstated})
    return averages(rows)


def bare_equal_shares(kind, spread, runs, data):
    """The trials for the top scorer to be a good choice in 90%, with nothing confirmed or guarded.

    Nobody could know that number beforehand, as it depends on the true rates.
    """
    fields = np.array([field(kind, spread, np.random.default_rng(s), data) for s in range(runs)])
    fields, rng = np.repeat(fields, 10, axis=0), np.random.default_rng(0)
    means = fields.mean(axis=2)
    for trials in range(1, MOST_EQUAL_TRIALS):
        scores = rng.binomial(trials, fields).sum(axis=2) + rng.random(means.shape) / 2
        picked = means[np.arange(len(means)), scores.argmax(axis=1)]
        if np.mean(picked >= means.max(axis=1) - 0.05) >= 0.9:
            break
    return trials * fields[0].size, trials


def _decisions(result):
    return {name: result.decision == name for name in ("ship", "review", "either", "keep", "open")}


def gain_table(runs, data):
    return {
        f"{kind}, {cases} cases, {trials}": gains(kind, cases, trials, runs, data)
        for trials, kind, cases in product((3, "auto"), REAL, (12, 30))
    }


def coverage_table(runs, data):
    kinds = (*REAL, (0.97, 0.97), (1, 0.97), (0.5, 0.5))
    return {
        f"{kind}, {cases} cases": coverage(kind, cases, 5 * runs, data)
        for kind, cases in product(kinds, (3, 6, 12, 30, 60))
    }


def cheaper_table(runs, data):
    return {
        f"{kind}, {loss * 100:.0f} points worse": cheaper(kind, loss, runs, data)
        for loss, kind in product((0, 0.07), REAL)
    }


def unchanged_table(runs, data):
    return {
        f"{kind}, 30 cases, {how}": unchanged(kind, 30, how, runs, data)
        for how, kind in product(("3 trials", "confirm()", "auto"), REAL)
    }


def sweep_table(runs, data):
    table = {}
    for kind, spread in product(REAL, SPREADS):
        bare, trials = bare_equal_shares(kind, spread, runs, data)
        equal = sweep(kind, spread, trials, runs // 2, data)
        while equal["good choice"] < 0.9 and trials < MOST_EQUAL_TRIALS:
            trials += max(1, trials // 4)
            equal = sweep(kind, spread, trials, runs // 2, data)
        others = {"equal n": trials, "equal trials": equal["trials"], "bare equal": bare}
        table[f"{kind}, {spread}"] = sweep(kind, spread, "auto", runs, data) | others
    return table


SECTIONS = {
    "gains": gain_table,
    "coverage": coverage_table,
    "cheaper": cheaper_table,
    "unchanged": unchanged_table,
    "sweeps": sweep_table,
}

if __name__ == "__main__":
    main(SECTIONS, __doc__)
