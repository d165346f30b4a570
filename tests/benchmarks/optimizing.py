"""`wb.optimize` beside the real gepa, in worlds where a prompt's true pass rate is known.

    python -m tests.benchmarks.optimizing [--seeds 60] [--methods workbench gepa] [--worlds noisy]

gepa must be installed for its rows. Gains are points of pass rate over all of a world's cases, and
"claimed" is what the method itself reports.
"""

import argparse
import math
import time

import numpy as np

import workbench as wb
from tests.benchmarks.prompt_world import World

WORLDS = {
    "noisy": {},
    "exact": {"noisy": False},
    "null": {"null": True},
    "null-exact": {"null": True, "noisy": False},
    "flaky": {"low": 0.35, "high": 0.75},
    "subtle": {"low": 0.7, "high": 0.9},
    "good-adviser": {"fix": 0.6, "trade": 0.1},
    "poor-adviser": {"fix": 0.08, "trade": 0.15, "hint": 0.4},
    "small-themes": {"themes": 12, "weak": 6},
    "mostly-passing": {"weak": 2},
}
BUDGETS = {"workbench": [600], "gepa": [1200, 2400]}


def run_workbench(world, budget, seed):
    """The prompt that it ends with, the gain that it claims, and whether it says to ship."""

    async def agent(case, system=world.seed_prompt):
        passed, feedback = world.trial(system, int(case.input))
        return "handled" if passed else feedback

    def adviser(texts, failures):
        prompt, cited = world.advise(texts["system"], [trial.output for trial in failures])
        return wb.Edit(texts={"system": prompt}, targets=[failures[n].case_id for n in cited])

    cases = [wb.Case(id=f"{seed}-{n}", input=str(n), expected="handled") for n in world.cases]
    found = wb.optimize(
        cases,
        wb.Variant("seed", task=agent),
        adviser=adviser,
        max_trials=budget,
        name=f"world-{seed}",
        store=":memory:",
        concurrency=1,
        progress=False,
    )
    assert found.trials == world.calls <= budget
    return found.texts["system"], found.delta, found.decision == "ship"


def run_gepa(world, budget, seed):
    """With its defaults, which validate on the cases that it trains on."""
    import gepa
    from gepa.core.adapter import EvaluationBatch

    class Adapter:
        def evaluate(self, batch, candidate, capture_traces=False):
            trials = [world.trial(candidate["prompt"], case) for case in batch]
            feedback, scores = [text for _, text in trials], [float(ok) for ok, _ in trials]
            return EvaluationBatch(feedback, scores, feedback if capture_traces else None)

        def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
            return {"prompt": [{"Feedback": text} for text in eval_batch.trajectories]}

        def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
            feedback = [row["Feedback"] for row in reflective_dataset["prompt"]]
            return {"prompt": world.advise(candidate["prompt"], feedback)[0]}

    class Quiet:
        def log(self, message):
            pass

    found = gepa.optimize(
        {"prompt": world.seed_prompt},
        world.cases,
        adapter=Adapter(),
        max_metric_calls=budget,
        seed=seed,
        logger=Quiet(),
    )
    claimed = found.val_aggregate_scores[found.best_idx] - found.val_aggregate_scores[0]
    return found.best_candidate["prompt"], claimed, claimed > 0


METHODS = {"workbench": run_workbench, "gepa": run_gepa}


def measure(name, method, budget, seeds):
    rows, began = [], time.process_time()
    for seed in seeds:
        world = World(seed, **WORLDS[name])
        prompt, claimed, ships = METHODS[method](world, budget, seed)
        gain = world.true_rate(prompt) - world.true_rate(world.seed_prompt)
        broke = bool(world.broken(prompt))
        rows.append((world.calls, world.advice_calls, 100 * gain, 100 * claimed, broke, ships))
    calls, advice, gain, claimed, broke, ships = np.mean(rows, axis=0)
    error = np.std([row[2] for row in rows], ddof=1) / math.sqrt(len(rows))
    return (
        f"| {name} | {method} | {budget} | {calls:.0f} | {advice:.0f} | {gain:.1f} ± {error:.1f} "
        f"| {claimed:.1f} | {broke:.0%} | {ships:.0%} "
        f"| {(time.process_time() - began) / len(rows):.2f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--worlds", nargs="+", default=list(WORLDS), choices=WORLDS)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--budgets", nargs="+", type=int)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    print("| World | Method | Cap | Trials | Edits | True gain | Claimed | Broke | Ships | CPU s |")
    for name in given.worlds:
        for method in given.methods:
            for budget in given.budgets or BUDGETS[method]:
                print(measure(name, method, budget, seeds), flush=True)


if __name__ == "__main__":
    main()
