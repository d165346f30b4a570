"""Which trials each kind of study asks for. The pure policies in `stats` choose; these draw."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal

import numpy as np

from workbench.analysis.contrast import FALSE_ALARM_RATE
from workbench.engine.sampler import Sampler, Slot
from workbench.records.case import Case
from workbench.records.run import Claim, Sequential
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.stats.retesting import Retest, dipped, tally
from workbench.stats.stopping import LARGE_SUITE, Stopping
from workbench.studies.running import Conclusions, Design

ALPHA = 0.05

Outcomes = dict[tuple[str, str, int], bool | None]
"""By variant, case and trial number. Trials that were not run are absent."""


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


async def measure(design: Design, sampler: Sampler, found: Conclusions) -> None:
    """The same number of trials of every variant on every case, or as many as a verdict needs."""
    cases, _ = split_cases(design.cases)
    trials = design.options.trials
    if isinstance(trials, int):
        numbers = range(1, trials + 1)
        await sampler.draw(Slot(c, v, n) for c in cases for v in design.variants for n in numbers)
    elif cases:
        baseline, *candidates = design.variants
        margin = design.options.margin
        found.sequential |= await run_until_known(sampler, cases, baseline, candidates, margin)


async def measure_and_retest(design: Design, sampler: Sampler, found: Conclusions) -> None:
    await measure(design, sampler, found)
    await _retest(design, sampler, found, in_any_case=False)


async def confirm(design: Design, sampler: Sampler, found: Conclusions) -> None:
    """As a comparison, but every dip and every rise is retested."""
    await measure(design, sampler, found)
    await _retest(design, sampler, found, in_any_case=True)
    baseline, *candidates = design.variants
    cases, _ = split_cases(design.cases)
    sampler.session.phase = "confirming fixes"
    for candidate in candidates:
        alpha = FALSE_ALARM_RATE / 2 / len(candidates)
        fixes = await settle(sampler, cases, baseline, candidate, alpha, direction="up")
        found.claims[candidate.name] = fixes | found.claims.get(candidate.name, {})


async def screen(design: Design, sampler: Sampler, found: Conclusions) -> None:
    """Only look for cases that broke."""
    baseline, candidate = design.variants
    sampler.session.phase = "looking for regressions"
    claims = await find_regressions(sampler, design.cases, baseline, candidate, FALSE_ALARM_RATE)
    found.claims[candidate.name] = claims


async def _retest(design: Design, sampler: Sampler, found: Conclusions, in_any_case: bool) -> None:
    baseline, *candidates = design.variants
    cases, was_passing = split_cases(design.cases)
    # A gate can also fail on a `worse` verdict, which takes the other half of the rate.
    alpha = FALSE_ALARM_RATE / 2 / len(candidates) / (2 if cases and was_passing else 1)
    for candidate in candidates:
        claims = found.claims.setdefault(candidate.name, {})
        if cases and (in_any_case or _is_worth_retesting(design, found, candidate)):
            sampler.session.phase = "retesting suspects"
            claims |= await settle(sampler, cases, baseline, candidate, alpha)
        if was_passing:
            sampler.session.phase = "checking what passed"
            claims |= await find_regressions(sampler, was_passing, baseline, candidate, alpha)


def _is_worth_retesting(design: Design, found: Conclusions, candidate: Variant) -> bool:
    """Retests must not eat what `trials="auto"` saved by stopping early."""
    stopped = found.sequential.get(candidate.name)
    verdict = stopped.verdict if stopped else None
    is_settled = verdict == "worse" or (verdict == "better" and len(design.cases) > LARGE_SUITE)
    return design.options.retest and not is_settled


def split_cases(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    """The cases to measure, and those that ride along with a failing-case dataset."""
    was_passing = {c.id: c for c in cases if c.selected_by and c.selected_by.was == "passing"}
    return [case for case in cases if case.id not in was_passing], list(was_passing.values())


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
