"""Stop when the answer is known: draw the trials that `stats.stopping` asks for."""

from __future__ import annotations

import random
from collections.abc import Sequence

from workbench.engine.sampler import Sampler, Slot
from workbench.records.case import Case
from workbench.records.run import Sequential
from workbench.records.variant import Variant
from workbench.stats.stopping import Stopping

ALPHA = 0.05

Outcomes = dict[tuple[str, str, int], bool | None]
"""By variant, case and trial number. Trials that were not run are absent."""


async def run_until_known(
    sampler: Sampler,
    cases: Sequence[Case],
    baseline: Variant,
    candidates: Sequence[Variant],
    margin: float,
) -> dict[str, Sequential]:
    """Compare each candidate with the baseline until its verdict is known or cannot be had."""
    order = sorted(cases, key=lambda case: case.id)
    random.Random(sampler.seed).shuffle(order)
    alpha = ALPHA / len(candidates)
    tests = {candidate.name: Stopping(len(order), margin, alpha) for candidate in candidates}
    outcomes: Outcomes = {}
    while not sampler.stopped:
        asked = [(variant, size) for variant in candidates if (size := tests[variant.name].wanted)]
        if not asked:
            break
        slots = {
            (variant.name, case.id, number): Slot(case, variant, number)
            for candidate, (count, trials) in asked
            for number in range(1, trials + 1)
            for case in order[:count]
            for variant in (baseline, candidate)
            if (variant.name, case.id, number) not in outcomes
        }
        drawn = await sampler.draw(list(slots.values()))
        outcomes |= {key: trial.passed for key, trial in zip(slots, drawn, strict=True) if trial}
        for candidate, (count, trials) in asked:
            sides = [
                _table(outcomes, side, order[:count], trials) for side in (baseline, candidate)
            ]
            whole = min(len(side) for side in sides)
            # The first pass may be read wherever the budget cut it; a later look only when whole.
            if whole == count or (trials == 1 and whole):
                tests[candidate.name].record(sides[0][:whole], sides[1][:whole])
        if None in drawn:
            break
    return {
        name: Sequential(test.delta, test.interval, test.verdict) for name, test in tests.items()
    }


def _table(
    outcomes: Outcomes, variant: Variant, cases: Sequence[Case], trials: int
) -> list[list[bool | None]]:
    """Outcomes by case and trial, up to the first case that lacks one."""
    table = []
    for case in cases:
        keys = [(variant.name, case.id, number) for number in range(1, trials + 1)]
        if not all(key in outcomes for key in keys):
            break
        table.append([outcomes[key] for key in keys])
    return table
