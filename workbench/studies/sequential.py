"""Draw trials until a comparison is settled, or until a race has a winner."""

import math
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from statistics import fmean, median

import numpy as np

from workbench.analysis.gate import past_a_guardrail
from workbench.analysis.shifts import ByCase, is_a_saving, spending_shifts
from workbench.analysis.tally import Side, share_of
from workbench.engine.sampler import Sampler, Slot
from workbench.records.case import Case
from workbench.records.run import Sequential
from workbench.records.trial import Scale, Trial
from workbench.records.variant import Variant
from workbench.stats.racing import Race, Spending
from workbench.stats.stopping import FIRST_CASES, Stopping, Table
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
        slots = (
            Slot(case, variant, number)
            for variant, counts in wanted
            for case, count in zip(self.cases, counts, strict=False)
            for number in range(len(self.of(variant).get(case.id, ())) + 1, count + 1)
        )
        drawn = await self._sampler.draw(slots, fresh=self._fresh)
        for trial in filter(None, drawn):
            self._trials[trial.variant].setdefault(trial.case_id, []).append(trial)
        return None not in drawn

    def of(self, variant: Variant) -> dict[str, list[Trial]]:
        return self._trials[variant.name]

    def all_of(self, variant: Variant) -> list[Trial]:
        return [trial for trials in self.of(variant).values() for trial in trials]

    def whole(self, variants: Sequence[Variant], cases: int, trials: int) -> list[Case]:
        """Of the first so many cases, those up to the first that lacks a trial."""
        return list(
            takewhile(
                lambda case: all(len(self.of(v).get(case.id, ())) >= trials for v in variants),
                self.cases[:cases],
            )
        )

    def merits(
        self, variants: Sequence[Variant], focus: str | None
    ) -> list[dict[str, list[float]]]:
        """By variant and case, each trial's mean over the pass rate and the scores that count."""
        measures = _measures(Side([trial for v in variants for trial in self.all_of(v)], focus))
        return [
            {
                case_id: np.nan_to_num([_values(own, *measure, focus) for measure in measures])
                .mean(axis=0)
                .tolist()
                for case_id, own in self.of(variant).items()
            }
            for variant in variants
        ]

    def spending_of(self, variant: Variant) -> Spending:
        """Its mean cost, with every case weighing the same, and its median latency."""
        by_case = [
            [trial.cost_usd for trial in trials if trial.cost_usd is not None]
            for trials in self.of(variant).values()
        ]
        costs = [fmean(own) for own in by_case if own]
        times = [t.latency_s for t in self.all_of(variant) if t.latency_s and t.status != "error"]
        return Spending(fmean(costs) if costs else None, median(times) if times else None)


async def run_until_settled(
    design: Design, sample: Sample, candidate: Variant, test: Stopping, accepted: Collection[str]
) -> Sequential | None:
    """None if it stopped before its first look. `accepted` has the ids of known losses."""
    sides, rules, stopped = (design.variants[0], candidate), design.options.rules, None
    can_save = not any(case.selected_by for case in sample.cases)
    is_going = True
    while is_going and test.wanted and not past_a_guardrail(sample.all_of(candidate), rules):
        cases, trials = test.wanted
        is_going = await sample.fill((side, [trials] * cases) for side in sides)
        whole = sample.whole(sides, cases, trials)
        # The first pass may be read wherever the budget cut it; a later look only when whole.
        if len(whole) == cases or (trials == 1 and whole):
            before, after = (
                {c.id: sample.of(side)[c.id][:trials] for c in whole} for side in sides
            )
            tables = _tables(before, after, accepted, design.focus)
            saves = can_save and is_a_saving(spending_shifts(before, after))
            found = dict(zip(tables, test.record(list(tables.values()), saves), strict=True))
            delta, low, high = found.get(None, (0.0, -1.0, 1.0))
            scores = {check: list(figures) for check, figures in found.items() if check}
            stopped = Sequential(delta, (low, high), test.confidence, scores)
    return stopped


def _measures(side: Side) -> list[tuple[str | None, Scale]]:
    """What decides: the pass rate, as None, and the scores that count."""
    scores = [(check, scale) for check, scale in side.scales.items() if check in side.counted]
    return [*([] if side.has_only_scores else [(None, (0.0, 1.0))]), *scores]


def _values(
    trials: Sequence[Trial], check: str | None, scale: Scale, focus: str | None
) -> list[float]:
    """From 0 to 1. NaN is an error, or an answer to which the score does not apply."""
    values: list[float | None] = []
    for trial in trials:
        if check is None or trial.status != "ok":
            values.append((trial.judged_by([focus]) if focus else trial).passed)
        else:
            values.append(
                next((share_of(g, scale) for g in trial.grades if g.check == check), None)
            )
    return [math.nan if value is None else float(value) for value in values]


def _tables(
    before: ByCase, after: ByCase, accepted: Collection[str], focus: str | None
) -> dict[str | None, Table]:
    both = Side(
        [trial for side in (before, after) for own in side.values() for trial in own], focus
    )
    tables = {}
    for check, scale in _measures(both):
        ids = [case_id for case_id in before if check is None or case_id in both.grades[check]]
        old, new = (
            np.array([_values(side[c], check, scale, focus) for c in ids])
            for side in (before, after)
        )
        tables[check] = Table(old, new, np.array([c in accepted for c in ids]), check is not None)
    return tables


async def race(design: Design, sample: Sample, margin: float) -> list[float]:
    """Each candidate's merit, with as few trials as it takes to pick one; none in an outage."""
    baseline, *candidates = design.variants
    # The baseline does not race, but a race is wasted if it is down.
    await sample.fill([(baseline, [1] * FIRST_CASES)])
    running = Race(len(candidates), len(sample.cases), margin)
    while not running.is_over:
        if not await sample.fill(zip(candidates, running.wanted.tolist(), strict=True)):
            break
        merits = [
            [own.get(case.id, []) for case in sample.cases]
            for own in sample.merits(candidates, design.focus)
        ]
        totals, squares = (
            np.array(
                [[sum(merit**power for merit in own) for own in by_case] for by_case in merits]
            )
            for power in (1, 2)
        )
        trials = [sample.all_of(variant) for variant in candidates]
        barred = [n for n, own in enumerate(trials) if past_a_guardrail(own, design.options.rules)]
        running.record(totals, squares, [sample.spending_of(v) for v in candidates], barred)
        if _is_an_outage(sample.all_of(baseline)) or all(map(_is_an_outage, trials)):
            return []
    return list(running.rates)


def _is_an_outage(trials: Sequence[Trial]) -> bool:
    return 2 * sum(trial.passed is None for trial in trials) > len(trials)
