"""How often verdicts are right, and what they cost, on simulated agents with real per-case rates.

python -m tests.benchmarks.verdicts DATA_FOLDER [--runs N] [--only SECTION...]
"""

import argparse
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

import workbench as wb
from tests.benchmarks.intervals import simulate
from tests.benchmarks.suites import (
    QUIET,
    Agent,
    averages,
    cruxeval,
    draw_rates,
    numbered_cases,
    study,
    summary,
)

REAL = ("tau-bench", "CRUXEval")
KINDS = (*REAL, "reliable", "flaky")
BROKEN = 3
EXACT_TRIALS = 13


def unchanged(kind, runs, data):
    """`compare` with its defaults, on 60 cases of an agent against itself."""
    rows = []
    for seed in range(runs):
        rates = draw_rates(kind, 60, np.random.default_rng(seed), data)
        found = study(wb.compare, rates, rates, seed)
        gate = {"gate passes": found["gate"] == "pass", "gate fails": found["gate"] == "fail"}
        rows.append(gate | {"trials": found["calls"]})
    return averages(rows)


def rerun_of_failing(kind, runs, data):
    """An agent against itself on the cases that it failed."""
    rows = []
    for seed in range(runs):
        rates = draw_rates(kind, 60, np.random.default_rng(seed), data)
        old, new = Agent("old", rates, seed).variant(), Agent("new", rates, seed).variant()
        failing = wb.run(numbered_cases(60), old, **QUIET).failing()
        found = summary(wb.compare(failing, old, new, **QUIET))
        rows.append(
            {
                "better on its failures": found["verdict"] == "better",
                "gate fails there": found["gate"] == "fail",
            }
        )
    return averages(rows)


def broken_suites(kind, runs, data, cases=60, fall=(1.0, 0.2)):
    """Rates before and after the first three cases fall from one rate to another."""
    for seed in range(runs):
        before = draw_rates(kind, cases, np.random.default_rng(seed), data)
        after = before.copy()
        before[:BROKEN], after[:BROKEN] = fall
        yield before, after


def regressions(suites):
    """`check_regressions`, beside the naive rule and the equal-trials exact test."""
    rows = []
    for seed, (before, after) in enumerate(suites):
        found = study(wb.check_regressions, before, after, seed)
        named = np.isin(np.arange(len(before)), [int(case) for case in found["regressed"]])
        rng = np.random.default_rng([seed, 1])
        rows.append(
            _score("", named)
            | {"trials": found["calls"]}
            | _score("naive ", _naive(before, after, rng))
            | _score("exact ", _exact(before, after, rng))
        )
    return averages(rows)


def _score(method, named):
    return {f"{method}found": named[:BROKEN].mean(), f"{method}false alarm": named[BROKEN:].any()}


def _naive(before, after, rng):
    """Passed before, fails now: one trial a side."""
    return rng.binomial(1, before) > rng.binomial(1, after)


def _exact(before, after, rng):
    """Fisher's test on 13 trials a side, with Bonferroni's correction."""
    old, new = rng.binomial(EXACT_TRIALS, [before, after])
    return hypergeom.cdf(new, 2 * EXACT_TRIALS, old + new, EXACT_TRIALS) <= 0.05 / len(before)


def distant_pairs(data):
    """Every pair of CRUXEval models more than 5 points apart, weaker first."""
    pairs = permutations(cruxeval(data), 2)
    return [(weak, strong) for weak, strong in pairs if strong.mean() - weak.mean() > 0.05]


def auto(pairs):
    """`trials="auto"`. Every other run has the second of the pair as its baseline."""
    rows = []
    for seed, pair in enumerate(pairs):
        step = -1 if seed % 2 else 1
        found = study(wb.compare, *pair[::step], seed, trials="auto")
        names = (*("second wins", "first wins")[::step], "equivalent", "no_worse", "inconclusive")
        verdicts = dict(zip(names, ("better", "worse", *names[2:]), strict=True))
        shares = {name: found["verdict"] == verdict for name, verdict in verdicts.items()}
        rows.append(shares | {"trials": found["calls"]})
    return averages(rows)


def interval_table(runs, data):
    return {
        f"{cases} cases x {trials}": simulate(cruxeval(data), cases, trials, 100 * runs)
        for cases, trials in product((8, 15, 30, 60), (1, 3, 10))
    }


def gate_table(runs, data):
    return {
        kind: unchanged(kind, runs, data) | rerun_of_failing(kind, runs, data) for kind in KINDS
    }


def regression_table(runs, data):
    settings = [
        *product(KINDS, [60], [(1, 0.2)]),
        *product(REAL, [60], [(1, 0), (1, 0.5), (0.95, 0.2), (0.9, 0.2)]),
        *product(["reliable"], [60], [(0.95, 0.2), (0.9, 0.2)]),
        *product(REAL, [20, 600], [(1, 0), (1, 0.2), (1, 0.5)]),
    ]
    return {
        f"{kind}, {cases} cases, {fall[0]:.0%} to {fall[1]:.0%}": regressions(
            broken_suites(kind, runs // 4 if cases > 60 else runs, data, cases, fall)
        )
        for kind, cases, fall in settings
    }


def auto_table(runs, data):
    models = np.random.default_rng(0).choice(cruxeval(data), runs // 2)
    return {
        "800 cases, over 5 points apart": auto(distant_pairs(data)),
        "800 cases, unchanged": auto([(rates, rates) for rates in models]),
    }


SECTIONS = {
    "intervals": interval_table,
    "gate": gate_table,
    "regressions": regression_table,
    "auto": auto_table,
}


def main(sections, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public results")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    options = parser.parse_args()
    for name in options.only:
        table = pd.DataFrame(sections[name](options.runs, options.data)).T
        print(f"{name}\n{table.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main(SECTIONS, __doc__)
