"""Simulated agents that pass each case at a given rate, and such rates from public results."""

import random
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd

import workbench as wb

QUIET = {"store": ":memory:", "progress": False}


@cache
def case_rates(path):
    """A row for each variant, a column for each case."""
    trials = pd.read_csv(path)
    return trials.groupby(["variant", "case_id"]).passed.mean().unstack().to_numpy()


def cruxeval(data):
    return case_rates(data / "cruxeval-output" / "trials_temp0.8.csv.gz")


def draw_rates(kind, count, rng, data):
    """Per-case rates for one suite. A CRUXEval suite comes from one model, chosen at random."""
    if kind == "tau-bench":
        return rng.choice(case_rates(data / "tau-bench-airline" / "trials.csv")[0], count)
    if kind == "CRUXEval":
        return rng.choice(rng.choice(cruxeval(data)), count)
    return rng.uniform(*{"reliable": (0.9, 1), "flaky": (0.35, 0.65)}[kind], count)


@cache
def numbered_cases(count):
    return tuple(wb.Case(id=str(index), input="go", expected="yes") for index in range(count))


class Agent:
    """Passes case i with chance `rates[i]`. Each case has its own seeded stream of outcomes."""

    def __init__(self, name, rates, seed=0, error_rate=0.0, cost_usd=None):
        self.name, self.rates, self.seed, self.error_rate = name, rates, seed, error_rate
        self.cost_usd, self.calls = cost_usd, Counter()

    def variant(self, **settings):
        async def task(case):
            output = self.answer(int(case.id))
            return {"output": output, "cost_usd": self.cost_usd} if self.cost_usd else output

        return wb.Variant(self.name, task=task, **settings)

    def answer(self, index):
        self.calls[index] += 1
        stream = random.Random(f"{self.name} {self.seed} {index} {self.calls[index]}")
        if stream.random() < self.error_rate:
            raise ConnectionError("the service is down")
        return "yes" if stream.random() < self.rates[index] else "no"


def study(function, before, after, seed=0, **options):
    """Run `wb.compare` or `wb.check_regressions`; give the comparison, its gate and its calls."""
    old, new = Agent("old", before, seed), Agent("new", after, seed)
    cases = numbered_cases(len(before))
    result = function(cases, old.variant(), new.variant(), **QUIET, name=f"seed-{seed}", **options)
    return summary(result) | {"calls": old.calls.total() + new.calls.total()}


def summary(result):
    found = result.to_dict()
    return found["comparisons"][0] | {"gate": found["gate"]}


def averages(rows):
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
