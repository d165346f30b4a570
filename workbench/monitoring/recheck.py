"""Settle the cases that dipped below a stored baseline.

Two tests share the false-alarm rate. Fresh pairs of the rebuilt baseline and today's agent catch an
edit. More trials of today's agent against the stored ones catch what would break the rebuilt
baseline too, such as a new model behind an alias, or new data behind a tool.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from workbench.analysis.contrast import FALSE_ALARM_RATE
from workbench.analysis.dips import WHOLE, counts_on, worst_by_case
from workbench.analysis.tally import Side
from workbench.engine.sampler import Sampler, Slot
from workbench.monitoring.baselines import Guard
from workbench.records.case import spelt_ids
from workbench.records.run import Claim, Note
from workbench.records.variant import Variant
from workbench.stats.recheck import Recheck
from workbench.stats.retesting import PATIENCE, dipped
from workbench.studies.retests import Guarded, retest_counts
from workbench.studies.running import Conclusions, Design
from workbench.views.wording import listed

# A `worse` verdict takes the other half.
ALPHA = FALSE_ALARM_RATE / 2


@dataclass(frozen=True)
class Dips:
    """A procedure for a design whose variants are today's agent, after any rebuilt baseline."""

    stored: Mapping[str, Guard]
    tonight: Side
    unproven: set[str]
    """Cases whose stored trials can raise a suspicion but prove nothing, as after an edit."""

    def counts(self) -> dict[tuple[str, str], list[int]]:
        """By case and check, where it dipped: the stored passes and failures, then tonight's."""
        rows = {
            (case_id, check): [
                own.passes,
                own.trials - own.passes,
                *counts_on(check, (), trials)[2:],
            ]
            for case_id, trials in self.tonight.measured.items()
            if (known := self.stored.get(case_id))
            for check, own in {WHOLE: known, **known.parts}.items()
        }
        return {guarded: row for guarded, row in rows.items() if dipped(np.array([row]))[0]}

    @property
    def cases(self) -> set[str]:
        """Those that dipped."""
        return {case_id for case_id, _ in self.counts()}

    async def __call__(self, design: Design, sampler: Sampler, found: Conclusions) -> None:
        *rebuilt, today = design.variants
        cases = {case.id: case for case in design.cases}
        seen = {
            Guarded(cases[case_id], check): row for (case_id, check), row in self.counts().items()
        }
        alpha = ALPHA / len(design.variants)
        sampler.session.phase = "retesting suspects"
        paired = (
            await retest_counts(sampler, seen, (rebuilt[0], today), alpha, Counter())
            if rebuilt
            else {}
        )
        rest = {
            row: counts for row, counts in seen.items() if paired.get(row.case.id) != "regressed"
        }
        # A check that never passed cannot dip, so it takes no share.
        guards = sum(
            1 + sum(part.passes > 0 for part in own.parts.values()) for own in self.stored.values()
        )
        alone = await self._against_stored(sampler, rest, today, alpha / guards)
        open_cases = {c: claim for c, claim in alone.items() if claim != "cleared"}
        found.claims[today.name] = alone | paired | open_cases
        if outside := [c for c in alone if (alone[c], paired.get(c)) == ("regressed", "cleared")]:
            said = f"The baseline's own settings now fail {listed(spelt_ids(outside))} too"
            found.notes.append(Note(f"{said}: look at the model, the tools and their data."))

    async def _against_stored(
        self, sampler: Sampler, seen: Mapping[Guarded, list[int]], today: Variant, level: float
    ) -> dict[str, Claim]:
        tests = {row: Recheck(kept, kept + lost, level) for row, (kept, lost, *_) in seen.items()}
        trials = {row.case.id: list(self.tonight.measured[row.case.id]) for row in seen}
        drawn = dict.fromkeys(trials, 0)

        def outcomes(row: Guarded) -> list[bool]:
            return [
                v for trial in trials[row.case.id] if (v := trial.passed_on(row.check)) is not None
            ]

        while not sampler.stopped:
            slots = {
                (row.case.id, more): Slot(row.case, today, drawn[row.case.id] + more, "retest")
                for row, test in tests.items()
                if len(trials[row.case.id]) - len(outcomes(row)) < PATIENCE**2
                for more in range(1, test.wanted(outcomes(row)) + 1)
            }
            if not slots:
                break
            for trial in filter(None, await sampler.draw(slots.values())):
                drawn[trial.case_id] += 1
                trials[trial.case_id].append(trial)
        claims = worst_by_case(
            (row.case.id, test.finding(outcomes(row))) for row, test in tests.items()
        )
        return claims | {c: "suspect" for c in self.unproven if claims.get(c) == "regressed"}
