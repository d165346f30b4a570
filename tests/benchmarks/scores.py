"""Scores and single checks: coverage on real scores, false alarms, and the cost of guarding each.

python -m tests.benchmarks.scores DATA_FOLDER [--runs N] [--only SECTION...]
"""

import json
import random
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import ttest_rel

import workbench as wb
from tests.benchmarks.suites import QUIET, averages, draw_rates, study
from tests.benchmarks.verdicts import BROKEN, REAL, main

CHECKS, CASES = 5, 60
SUITE = [wb.Case(id=str(index), input="go") for index in range(CASES)]


async def five_checks(case, trial):
    return {f"check {n}": passed for n, passed in enumerate(json.loads(trial.output)[:CHECKS])}


async def stars(case, trial):
    return json.loads(trial.output)[-2]


async def overlap(case, trial):
    return json.loads(trial.output)[-1]


GRADERS = [five_checks, wb.Metric(stars, range=(1, 5)), wb.Metric(overlap)]


def compared(function, before, after, seed):
    """Agents that pass each check of each case at its rate, and have the same two noisy scores."""
    calls, quality = Counter(), np.random.default_rng([seed, 2]).uniform(0.3, 0.9, CASES)

    def variant(name, rates):
        async def task(case):
            index = int(case.id)
            calls[name, index] += 1
            stream = random.Random(f"{name} {seed} {index} {calls[name, index]}")
            passed = [stream.random() < float(rate) for rate in rates[index]]
            shares = [min(1, max(0, stream.gauss(quality[index], 0.15))) for _ in range(2)]
            return json.dumps([*passed, 1 + round(4 * shares[0]), shares[1]])

        return wb.Variant(name, task=task)

    sides = variant("old", before), variant("new", after)
    return function(SUITE, *sides, graders=GRADERS, name=f"seed-{seed}", **QUIET), calls.total()


def by_check(rates, spread, rng):
    """Rates by case and check, whose product is each case's pass rate."""
    if spread == "on all five":
        return np.repeat(rates[:, None] ** (1 / CHECKS), CHECKS, axis=1)
    table = np.ones((len(rates), CHECKS))
    table[np.arange(len(rates)), rng.integers(CHECKS, size=len(rates))] = rates
    return table


def unchanged_table(runs, data):
    table = {}
    studies = (wb.compare, wb.check_regressions)
    for function, kind, spread in product(studies, REAL, ("on one check", "on all five")):
        rows = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            rates = by_check(draw_rates(kind, CASES, rng, data), spread, rng)
            result, trials = compared(function, rates, rates, seed)
            gate = {"gate fails": result.gate == "fail", "undecided": result.gate == "undecided"}
            rows.append(gate | {"ship": result.decision == "ship", "trials": trials})
        table[f"{function.__name__}, {kind}, failures {spread}"] = averages(rows)
    return table


def broken_table(runs, data):
    """Three cases fall to 20% on one check. `hidden`: they always failed another."""
    table = {}
    for kind, spread, hidden in product(REAL, ("on one check", "on all five"), (False, True)):
        rows = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            before = by_check(draw_rates(kind, CASES, rng, data), spread, rng)
            before[:BROKEN] = 1
            after = before.copy()
            after[:BROKEN, 0] = 0.2
            plain = study(wb.check_regressions, before.prod(axis=1), after.prod(axis=1), seed)
            before[:BROKEN, 1] = after[:BROKEN, 1] = not hidden
            result, trials = compared(wb.check_regressions, before, after, seed)
            named = np.isin(range(CASES), list(map(int, result.regressed_on.get("check 0", ()))))
            rows.append(
                {"found": named[:BROKEN].mean(), "false alarm": named[BROKEN:].any()}
                | {"trials": trials, "with one check": plain["calls"]}
            )
        table[f"{kind}, failures {spread}{', hidden' * hidden}"] = averages(rows)
    return table


def segments_table(runs, data):
    """Random pairs of WMT's ten systems, on a sample of its 1,418 segments."""
    scores = pd.read_csv(data / "wmt-mqm-scores" / "trials.csv")
    systems = scores.pivot(index="variant", columns="case_id", values="score").to_numpy()
    table = {}
    for cases in (30, 60, 200):
        rows = []
        for seed in range(10 * runs):
            rng = np.random.default_rng(seed)
            pair = rng.choice(systems, 2, replace=False)
            sample = pair[:, rng.choice(pair.shape[1], cases, replace=False)]
            trials = pd.DataFrame(list(np.ndindex(2, cases)), columns=["variant", "case_id"])
            found = wb.load_trials(trials.assign(score=sample.ravel())).compare("0", "1")
            beyond, truth = found.scores["score"].beyond, np.diff(pair.mean(axis=1))[0]
            t_test = ttest_rel(sample[1], sample[0])
            rows.append(
                {
                    "covered": beyond.interval[0] <= truth <= beyond.interval[1],
                    "power": beyond.verdict == ("better" if truth > 0 else "worse"),
                    "t-test's power": t_test.pvalue < 0.05 and t_test.statistic * truth > 0,
                }
            )
        table[f"{cases} segments"] = averages(rows)
    return table


SECTIONS = {"segments": segments_table, "unchanged": unchanged_table, "broken": broken_table}

if __name__ == "__main__":
    main(SECTIONS, __doc__)
