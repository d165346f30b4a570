"""How fast a year of history opens, and how often alerts and nightly checks are right.

python -m tests.benchmarks.history [open] [alerts] [nightly]
"""

import json
import sys
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

import workbench as wb
from tests.benchmarks.suites import Agent, numbered_cases
from workbench.stats.drops import find_drops
from workbench.store.database import Store

YEAR = 365
SUITES = {
    "mixed": lambda rng, n: rng.choice([0.02, 0.3, 0.5, 0.7, 0.9, 1], n, p=[0.1] * 4 + [0.2, 0.4]),
    "reliable": lambda rng, n: rng.uniform(0.97, 1, n),
    "flaky": lambda rng, n: rng.uniform(0.35, 0.65, n),
}


def simulate(rates, trials, rng, wobble=0.0):
    """`rates` has a row for each night. `wobble` moves a whole night's log-odds."""
    odds = rates * np.exp(rng.normal(0, wobble, (len(rates), 1)))
    passes = rng.binomial(trials, odds / (odds + (1 - rates)))
    return passes, np.full_like(passes, trials)


def false_alerts_a_year(kind, cases, trials, years, wobble=0.0):
    rng = np.random.default_rng(0)
    steady = (np.tile(SUITES[kind](rng, cases), (YEAR, 1)) for _ in range(years))
    return np.mean([len(find_drops(*simulate(rates, trials, rng, wobble))) for rates in steady])


def detection(broken, rate, repeats):
    """The share found in two weeks, the median runs taken, and the share dated to the night."""
    rng = np.random.default_rng(0)
    found = []
    for _ in range(repeats):
        rates = np.tile(SUITES["mixed"](rng, 60), (44, 1))
        rates[:, :broken], rates[30:, :broken] = 1, rate
        found += [d for d in find_drops(*simulate(rates, 3, rng)) if d.detected >= 30][:1]
    delay = np.median([drop.detected - 29 for drop in found])
    return len(found) / repeats, delay, np.mean([drop.began == 30 for drop in found])


def alerts():
    print("False alerts a year, over 50 years each")
    for cases, trials in ((60, 3), (5, 1), (200, 3)):
        for kind in SUITES:
            rates = [false_alerts_a_year(kind, cases, trials, 50, wobble) for wobble in (0, 0.3)]
            print(f"  {cases} x {trials} {kind}: {rates[0]:.2f}; uneven nights {rates[1]:.2f}")
    for broken, rate in ((12, 0), (6, 0), (3, 0), (6, 0.5)):
        share, delay, dated = detection(broken, rate, 200)
        print(f"  {broken} fall to {rate}: found {share:.0%} in {delay:g} runs, dated {dated:.0%}")


def nights(before, after, steady_nights, seed):
    """The results of the steady nights after the first, then of one on the `after` rates."""
    agent, cases = Agent("agent", before, seed), numbered_cases(len(before))
    with tempfile.TemporaryDirectory() as folder:
        options = {"store": Path(folder, "results.db"), "progress": False}
        results = [wb.nightly(cases, agent.variant(), **options) for _ in range(steady_nights + 1)]
        agent.rates = after
        return [*results[1:], wb.nightly(cases, agent.variant(), **options)]


def nightly(repeats=30):
    rng = np.random.default_rng(0)
    for kind in SUITES:
        steady = [SUITES[kind](rng, 60) for _ in range(repeats)]
        results = [r for seed, rates in enumerate(steady) for r in nights(rates, rates, 9, seed)]
        retests = np.mean([result.summary().retests for result in results])
        print(f"Unchanged, {kind}: {dict(Counter(r.gate for r in results))}, {retests:.0f} retests")
    for steady_nights in (0, 7):
        for rate in (0, 0.2):
            named = Counter()
            for seed in range(repeats):
                before = np.concatenate([np.ones(3), SUITES["mixed"](rng, 57)])
                after = np.concatenate([np.full(3, rate), before[3:]])
                result = nights(before, after, steady_nights, seed)[-1]
                named["regressed"] += len({"0", "1", "2"} & set(result.regressed))
                named["suspect"] += len({"0", "1", "2"} & set(result.suspect))
            print(f"3 fall to {rate} on night {steady_nights + 2}: {dict(named)} of {3 * repeats}")


def a_year_of_runs(store):
    """Real runs with answers of 2,000 characters, then dated a day apart."""
    rng = np.random.default_rng(0)
    rates = SUITES["mixed"](rng, 60)
    cases = [wb.Case(id=n, input=f"question {n}", must_include="yes") for n in range(60)]

    async def task(case):
        return ("yes" if rng.random() < rates[int(case.id)] else "no") + " because" * 250

    for _ in range(YEAR):
        wb.run(cases, wb.Variant("agent", task=task), store=store, progress=False)
    first = datetime.now(UTC) - timedelta(YEAR)
    days = [((first + timedelta(day)).isoformat(), day + 1) for day in range(YEAR)]
    with Store(store) as opened, opened.transaction() as writer:
        writer.executemany("UPDATE runs SET started_at = ? WHERE rowid = ?", days)


def opening():
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "results.db")
        a_year_of_runs(store)
        for _ in range(3):
            wall, cpu = time.perf_counter(), time.process_time()
            history = wb.history(store=store)
            history._repr_html_()
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            size = store.stat().st_size >> 20
            print(
                json.dumps(
                    {"runs": len(history), "MB": size, "s": round(wall, 2), "CPU s": round(cpu, 2)}
                )
            )


if __name__ == "__main__":
    parts = {"open": opening, "alerts": alerts, "nightly": nightly}
    for part in sys.argv[1:] or parts:
        parts[part]()
