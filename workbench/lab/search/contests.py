"""The trials of a search. Each survey, race and screen is a stored run, so a search resumes."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import numpy as np

from workbench.engine.sampler import Sampler, Slot
from workbench.engine.session import Session
from workbench.lab.search.allowance import Allowance
from workbench.lab.search.knowledge import IsGood
from workbench.records.case import Case
from workbench.records.findings import Findings
from workbench.records.options import Options
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.stats.edit_search import Duel
from workbench.store.runs import earlier_runs
from workbench.studies.running import Conclusions, Design, LiveRun

FIRST_SURVEY = "survey"


class Contests:
    """`name` is the search's. If it `resumes`, the trials that it has are kept as they are."""

    def __init__(
        self, name: str, options: Options, session: Session, allowance: Allowance, *, resumes: bool
    ) -> None:
        self._name, self._session, self._allowance = name, session, allowance
        self._options, self._resumes = options.model_copy(update={"label": None}), resumes
        self.has_met_the_budget = False

    async def survey(self, label: str, cases: Sequence[Case], variant: Variant) -> list[Trial]:
        """One trial of each case, and another where that was an error."""

        async def draw(sampler: Sampler) -> None:
            first = await sampler.draw(Slot(case, variant, 1, "selection") for case in cases)
            lost = [c for c, t in zip(cases, first, strict=True) if t and t.passed is None]
            if 2 * len(lost) <= len(cases):
                await sampler.draw(Slot(case, variant, 2, "selection") for case in lost)

        return await self._conduct(label, cases, [variant], draw)

    async def duel(
        self, label: str, cases: Sequence[Case], sides: Sequence[Variant], duel: Duel, test: IsGood
    ) -> list[Trial]:
        """Draw what `duel` wants, until it has had enough or the allowance ends."""

        async def draw(sampler: Sampler) -> None:
            numbers: Counter[tuple[int, int]] = Counter()
            while (wanted := duel.wanted()).any():
                turns = [
                    (p, s) for p, s in np.argwhere(wanted).tolist() for _ in range(wanted[p, s])
                ]
                slots = []
                for place, side in turns:
                    numbers[place, side] += 1
                    slots.append(Slot(cases[place], sides[side], numbers[place, side], "selection"))
                trials = await sampler.draw(slots)
                if None in trials:
                    return
                for (place, side), trial in zip(turns, filter(None, trials), strict=True):
                    # An error counts against the edit, whichever side it hit.
                    duel.record(place, side, not side if trial.passed is None else test(trial))

        return await self._conduct(label, cases, sides, draw)

    async def look(self, design: Design) -> Findings:
        """A comparison, whose retests stop at `max_trials`."""
        left = self._allowance.max_trials - self._allowance.trials

        async def capped(own: Design, sampler: Sampler, found: Conclusions) -> None:
            sampler.limit, sampler.allows_idle_swaps = left, True
            await design.procedure(own, sampler, found)

        return await self._run(replace(design, procedure=capped))

    async def _conduct(
        self,
        label: str,
        cases: Sequence[Case],
        variants: Sequence[Variant],
        draw: Callable[[Sampler], Awaitable[None]],
    ) -> list[Trial]:
        async def capped(_: Design, sampler: Sampler, __: Conclusions) -> None:
            sampler.limit = self._allowance.left_to_finish
            sampler.allows_idle_swaps = label != FIRST_SURVEY
            await draw(sampler)

        if not cases:
            return []
        options = self._options.model_copy(update={"name": f"{self._name}/{label}"})
        design = Design("run", cases, variants, options, capped, role="lab", parent=self._name)
        record = (await self._run(design)).record
        if record.stopped == "interrupted":
            raise asyncio.CancelledError
        self.has_met_the_budget |= record.stopped == "budget"
        return list(record.trials)

    async def _run(self, design: Design) -> Findings:
        session = self._session
        earlier = earlier_runs(session.store, str(design.options.name), design.role)
        if self._resumes and earlier:
            design = replace(design, reopen=earlier[-1].id)
        return await self._allowance.counting(LiveRun(design).conduct(session))
