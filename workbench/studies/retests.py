"""Draw the trials that tell the cases which broke, or were fixed, from those that are flaky."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from statistics import median
from typing import NamedTuple

import numpy as np

from workbench.analysis.dips import WHOLE, counts_on, dips, guarded_checks, worst_by_case
from workbench.analysis.tally import Side, Tally, share_of
from workbench.engine.sampler import Sampler, Slot
from workbench.records.case import Case
from workbench.records.run import Claim
from workbench.records.trial import SPOT_CHECK, Trial
from workbench.records.variant import Variant
from workbench.stats.retesting import Retest, dipped

FIRST_SPOT_CHECKS = 12
LOWEST, PLUNGE = 4, 0.399
"""So many of the lowest cases are looked at, if they lie this share of the scale below the rest."""
WORTH_A_FULL_LOOK = 1.0
"""By this many standard errors a score must have fallen there, for all cases to be compared."""

Sides = tuple[Variant, Variant]
Drawn = Counter[tuple[str, str]]
"""The retests so far, by case and variant. A later test must not see them again."""


class Guarded(NamedTuple):
    """One row of a `Retest`."""

    case: Case
    check: str = WHOLE


async def find_regressions(
    sampler: Sampler, cases: Sequence[Case], baseline: Variant, candidate: Variant, alpha: float
) -> dict[str, Claim]:
    """Find the cases that broke, starting from one candidate trial of each.

    The chance of naming any case that is no worse on any check is at most `alpha`. Scores can
    raise a false alarm too, so where there are any, they get half of it.
    """
    stored = await sampler.history(cases, baseline)
    # A case that is here because it passed must not add to the rates.
    rides_along = [case for case in cases if case.selected_by and case.selected_by.was == "passing"]
    drawn = Counter((case.id, candidate.name) for case in rides_along)
    slots = (
        Slot(c, candidate, 1, "retest" if drawn[c.id, candidate.name] else "measure") for c in cases
    )
    after = _by_case(await sampler.draw(slots))
    # Where the screen wants a trial of the baseline, it gets the spot check first, for nothing.
    spot_checked = await _spot_check(sampler, cases, baseline, after)
    for case_id in spot_checked:
        drawn[case_id, baseline.name] = SPOT_CHECK - 1
    if spot_checked:
        alpha /= 2
    rows: list[Guarded] = []
    whole, history = [], []
    for case in cases:
        checks = guarded_checks(after.get(case.id, ()))
        passes, failures = _history(case, stored.get(case.id, (0, 0)))
        parts = checks if checks[1:] else []
        whole += [len(rows)] * (1 + len(parts))
        rows += [Guarded(case, check) for check in (WHOLE, *parts)]
        history += [(passes, failures), *[(passes, 0)] * len(parts)]
    seen = [counts_on(check, (), after.get(case.id, ())) for case, check in rows]
    retest = Retest(
        np.reshape(seen, (-1, 4)), np.reshape(history, (-1, 2)), alpha, np.array(whole, dtype=int)
    )
    return await drive(sampler, retest, rows, (baseline, candidate), drawn)


async def retest_dips(
    sampler: Sampler, cases: Sequence[Case], sides: Sides, alpha: float, drawn: Drawn
) -> dict[str, Claim]:
    """The chance of any false `regressed` is at most `alpha`."""
    before, after = map(sampler.measured, sides)
    seen = {
        Guarded(case, check): counts
        for case in cases
        for check, counts in dips(before.get(case.id, ()), after.get(case.id, ())).items()
    }
    return await retest_counts(sampler, seen, sides, alpha, drawn)


async def retest_rises(
    sampler: Sampler, cases: Sequence[Case], sides: Sides, alpha: float, drawn: Drawn
) -> dict[str, Claim]:
    """A fix is a regression with the sides swapped. It is of the whole trial, or of the focus."""
    before, after = map(sampler.measured, sides)
    check = sampler.record.focus or WHOLE
    counts = {c: counts_on(check, after.get(c.id, ()), before.get(c.id, ())) for c in cases}
    seen = {Guarded(case, check): row for case, row in counts.items() if dipped(np.array([row]))[0]}
    claims = await retest_counts(sampler, seen, sides[::-1], alpha, drawn)
    return {
        case_id: "fixed" if claim == "regressed" else claim
        for case_id, claim in claims.items()
        if claim != "suspect"
    }


async def retest_counts(
    sampler: Sampler, seen: dict[Guarded, list[int]], sides: Sides, alpha: float, drawn: Drawn
) -> dict[str, Claim]:
    retest = Retest(np.reshape(list(seen.values()), (-1, 4)), np.zeros((len(seen), 2)), alpha)
    return await drive(sampler, retest, list(seen), sides, drawn)


async def drive(
    sampler: Sampler,
    retest: Retest,
    rows: Sequence[Guarded],
    sides: Sides,
    drawn: Drawn,
) -> dict[str, Claim]:
    """The rows of one case share its trials."""
    while not sampler.stopped and (wanted := retest.wanted()).any():
        asked: dict[str, list[int]] = {}
        cases = {}
        for row in np.flatnonzero(wanted.any(axis=1)).tolist():
            case = cases[rows[row].case.id] = rows[row].case
            asked[case.id] = np.maximum(asked.get(case.id, 0), wanted[row]).tolist()
        slots = []
        for case_id, counts in asked.items():
            for variant, count in zip(sides, counts, strict=True):
                for _ in range(count):
                    drawn[case_id, variant.name] += 1
                    slots.append(
                        Slot(cases[case_id], variant, drawn[case_id, variant.name], "retest")
                    )
        fresh = iter(await sampler.draw(slots))
        trials = {
            case_id: [list(islice(fresh, n)) for n in counts] for case_id, counts in asked.items()
        }
        retest.record(
            {
                row: (_outcomes(trials[case.id][0], check), _outcomes(trials[case.id][1], check))
                for row, (case, check) in enumerate(rows)
                if case.id in trials
            }
        )
    return worst_by_case(zip((row.case.id for row in rows), retest.findings(), strict=True))


async def _spot_check(
    sampler: Sampler, cases: Sequence[Case], baseline: Variant, after: dict[str, list[Trial]]
) -> dict[str, list[Trial]]:
    """Scores need the baseline's trials too: on a few cases, and on all if they look lower."""
    new = Side([trial.but(purpose="measure") for own in after.values() for trial in own])
    if not (scores := new.scales.keys() & new.counted):
        return {}
    order = random.Random(sampler.seed).sample(sorted(cases, key=lambda c: c.id), len(cases))
    trials = await sampler.draw(
        Slot(c, baseline, SPOT_CHECK, "retest") for c in order[:FIRST_SPOT_CHECKS]
    )
    old = Side([trial.but(purpose="measure") for trial in trials if trial])
    is_lower = any(_looks_lower(old, new, check) for check in scores)
    for check in sorted(scores):
        is_lower = is_lower or await _has_plunged(sampler, cases, baseline, new, check)
    if is_lower:
        trials = await sampler.draw(Slot(case, baseline, SPOT_CHECK, "retest") for case in order)
    return _by_case(trials)


async def _has_plunged(
    sampler: Sampler, cases: Sequence[Case], baseline: Variant, new: Side, check: str
) -> bool:
    """A few cases may have fallen far, and a random handful would miss them."""
    tally = Tally.of_scores(new.grades_of(check, new.grades[check]), new.scales[check])
    shares = dict(zip(tally.case_ids, tally.rates().tolist(), strict=True))
    low = median(shares.values()) - PLUNGE
    lowest = sorted((c for c in cases if shares.get(c.id, 1) <= low), key=lambda c: shares[c.id])
    if len(lowest) < 2:
        return False
    trials = await sampler.draw(Slot(case, baseline, 1, "retest") for case in lowest[:LOWEST])
    falls = [
        (share_of(grade, new.scales[check]) or 0) - shares[trial.case_id]
        for trial in filter(None, trials)
        for grade in trial.grades
        if grade.check == check
    ]
    return sum(fall >= PLUNGE for fall in falls) >= 2


def _looks_lower(old: Side, new: Side, check: str) -> bool:
    shared = [case_id for case_id in old.grades.get(check, ()) if case_id in new.grades[check]]
    if len(shared) < FIRST_SPOT_CHECKS / 2:
        return True
    before, after = (
        Tally.of_scores(s.grades_of(check, shared), new.scales[check]) for s in (old, new)
    )
    changes = after.rates() - before.rates()
    return bool(changes.mean() < -WORTH_A_FULL_LOOK * changes.std() / np.sqrt(len(changes)))


def _by_case(trials: Sequence[Trial | None]) -> dict[str, list[Trial]]:
    return {trial.case_id: [trial] for trial in trials if trial}


def _history(case: Case, stored: tuple[int, int]) -> tuple[int, int]:
    """The baseline's earlier passes and failures. The store may hold the selecting trials too."""
    passes, trials = stored
    if case.selected_by and case.selected_by.trials > trials:
        passes, trials = case.selected_by.passed, case.selected_by.trials
    return passes, trials - passes


def _outcomes(trials: Sequence[Trial | None], check: str) -> list[bool | None]:
    return [trial.passed_on(check) if trial else None for trial in trials]
