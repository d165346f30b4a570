"""Draw trials until a comparison is settled, or until a race has a winner."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np

from workbench.analysis.gate import past_a_guardrail
from workbench.analysis.shifts import is_a_saving, spending_shifts
from workbench.engine.sampler import Sampler, Slot
from workbench.records.case import Case
from workbench.records.run import Sequential
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.stats.racing import Race
from workbench.stats.stopping import Stopping
from workbench.studies.running import Design


class Sample:
    """Trials by variant and case, with the cases in an order that is random but fixed by name."""

    def __init__(self, sampler: Sampler, cases: Sequence[Case], *, fresh: bool = False) -> None:
        self._sampler, self._fresh = sampler, fresh
        self.cases = sorted(cases, key=lambda case: case.id)
        random.Random(sampler.seed).shuffle(self.cases)
        self._trials: defaultdict[str, dict[str, list[Trial]]] = defaultdict(dict)

    async def fill(self, wanted: Iterable[tuple[Variant, Iterable[int]]]) -> bool:
        """Bring each variant up to so many trials of each case. False if the run has stopped."""
        slots = [
            Slot(case, variant, number)
            for variant, counts in wanted
            for case, count in zip(self.cases, counts, strict=False)
            for number in range(len(self.of(variant).get(case.id, ())) + 1, count + 1)
        ]
        drawn = await self._sampler.draw(slots, fresh=self._fresh)
        for trial in filter(None, drawn):
            self._trials[trial.variant].setdefault(trial.case_id, []).append(trial)
        return None not in drawn

    def of(self, variant: Variant) -> dict[str, list[Trial]]:
        return self._trials[variant.name]

    def all_of(self, variant: Variant) -> list[Trial]:
        return [trial for trials in self.of(variant).values() for trial in trials]

    def table(self, variant: Variant, cases: int, trials: int) -> list[list[bool | None]]:
        """Outcomes by case and trial, up to the first case that lacks one."""
        table = []
        for case in self.cases[:cases]:
            own = self.of(variant).get(case.id, ())[:trials]
            if len(own) < trials:
                break
            table.append([trial.passed for trial in own])
        return table

    def cost_of(self, variant: Variant) -> float | None:
        """Of a trial, with every case weighing the same."""
        by_case = [
            [trial.cost_usd for trial in trials if trial.cost_usd is not None]
            for trials in self.of(variant).values()
        ]
        known = [fmean(costs) for costs in by_case if costs]
        return fmean(known) if known else None


async def run_until_settled(
    design: Design, sample: Sample, candidate: Variant, test: Stopping, accepted: Mapping[str, str]
) -> Sequential | None:
    """None if it stopped before its first look. `accepted` has the content of such cases, by id."""
    baseline, rules, stopped = design.variants[0], design.options.rules, None
    is_accepted = np.array([accepted.get(case.id) == case.content_hash for case in sample.cases])
    can_save = not any(case.selected_by for case in sample.cases)
    is_going = True
    while is_going and test.wanted and not past_a_guardrail(sample.all_of(candidate), rules):
        cases, trials = test.wanted
        is_going = await sample.fill((side, [trials] * cases) for side in (baseline, candidate))
        before, after = (sample.table(side, cases, trials) for side in (baseline, candidate))
        whole = min(len(before), len(after))
        # The first pass may be read wherever the budget cut it; a later look only when whole.
        if whole == cases or (trials == 1 and whole):
            spending = spending_shifts(sample.of(baseline), sample.of(candidate))
            saves = can_save and is_a_saving(spending)
            test.record(before[:whole], after[:whole], saves, is_accepted[:whole])
            stopped = Sequential(test.delta, test.interval, test.confidence)
    return stopped


async def race(design: Design, sample: Sample, margin: float) -> list[float]:
    """Each candidate's pass rate, with as few trials as it takes to pick one."""
    candidates = design.variants[1:]
    running = Race(len(candidates), len(sample.cases), margin)
    while not running.is_over:
        if not await sample.fill(zip(candidates, running.wanted.tolist(), strict=True)):
            break
        passes = [
            [
                sum(bool(t.passed) for t in sample.of(variant).get(case.id, ()))
                for case in sample.cases
            ]
            for variant in candidates
        ]
        trials = [sample.all_of(variant) for variant in candidates]
        barred = [n for n, own in enumerate(trials) if past_a_guardrail(own, design.options.rules)]
        running.record(np.array(passes), [sample.cost_of(v) for v in candidates], barred)
        if fmean(trial.passed is None for own in trials for trial in own) > 0.5:
            break
    return list(running.rates)
