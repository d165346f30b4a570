"""Draw the trials that tell the cases which broke, or were fixed, from those that are flaky."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal

import numpy as np

from workbench.engine.sampler import Sampler, Slot
from workbench.records.case import Case
from workbench.records.run import Claim
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.stats.retesting import Retest, dipped, tally


async def find_regressions(
    sampler: Sampler, cases: Sequence[Case], baseline: Variant, candidate: Variant, alpha: float
) -> dict[str, Claim]:
    """Find the cases that broke, starting from one candidate trial of each.

    The chance of naming any case that is no worse is at most `alpha`.
    """
    stored = await sampler.history(cases, baseline)
    history = np.array([_history(case, stored.get(case.id, (0, 0))) for case in cases])
    # A case that is here because it passed must not add to the rates.
    measured = [
        case for case in cases if not (case.selected_by and case.selected_by.was == "passing")
    ]
    screen = await sampler.draw([Slot(case, candidate, 1) for case in measured])
    first = dict(zip((case.id for case in measured), screen, strict=True))
    seen = np.array([tally([], _outcomes([first.get(case.id)])) for case in cases])
    retest = Retest(seen.reshape(-1, 4), history.reshape(-1, 2), alpha)
    return await drive(sampler, retest, cases, (baseline, candidate))


async def settle(
    sampler: Sampler,
    cases: Sequence[Case],
    baseline: Variant,
    candidate: Variant,
    alpha: float,
    *,
    direction: Literal["down", "up"] = "down",
) -> dict[str, Claim]:
    """Retest the cases whose measured trials dipped ("down") or rose ("up").

    The chance of any false `regressed`, or of any false `fixed`, is at most `alpha`.
    """
    # A fix is a regression with the two sides swapped.
    sides = (baseline, candidate) if direction == "down" else (candidate, baseline)
    higher, lower = (sampler.measured(side) for side in sides)
    seen = np.array(
        [
            tally(_outcomes(higher.get(case.id, ())), _outcomes(lower.get(case.id, ())))
            for case in cases
        ]
    ).reshape(-1, 4)
    moved = np.flatnonzero(dipped(seen)).tolist()
    retest = Retest(seen[moved], np.zeros((len(moved), 2)), alpha)
    claims = await drive(sampler, retest, [cases[index] for index in moved], sides)
    if direction == "down":
        return claims
    return {
        case_id: "fixed" if claim == "regressed" else claim
        for case_id, claim in claims.items()
        if claim != "suspect"
    }


async def drive(
    sampler: Sampler, retest: Retest, cases: Sequence[Case], sides: tuple[Variant, Variant]
) -> dict[str, Claim]:
    drawn: Counter[tuple[int, int]] = Counter()
    while not sampler.stopped and (wanted := retest.wanted()).any():
        asked = {int(row): wanted[row].tolist() for row in np.flatnonzero(wanted.any(axis=1))}
        slots = []
        for row, counts in asked.items():
            for side, variant in enumerate(sides):
                for _ in range(counts[side]):
                    drawn[row, side] += 1
                    slots.append(Slot(cases[row], variant, drawn[row, side], "retest"))
        outcomes = iter(_outcomes(await sampler.draw(slots)))
        retest.record(
            {
                row: (list(islice(outcomes, of_first)), list(islice(outcomes, of_second)))
                for row, (of_first, of_second) in asked.items()
            }
        )
    return {case.id: found for case, found in zip(cases, retest.findings(), strict=True) if found}


def _history(case: Case, stored: tuple[int, int]) -> tuple[int, int]:
    """The baseline's earlier passes and failures. The store may hold the selecting trials too."""
    passes, trials = stored
    if case.selected_by and case.selected_by.trials > trials:
        passes, trials = case.selected_by.passed, case.selected_by.trials
    return passes, trials - passes


def _outcomes(trials: Iterable[Trial | None]) -> list[bool | None]:
    return [trial.passed if trial else None for trial in trials]
