"""Settle the cases that dipped below a stored baseline.

Two tests share the false-alarm rate. Fresh pairs of the rebuilt baseline and today's agent catch an
edit. More trials of today's agent against the stored ones catch what would break the rebuilt
baseline too, such as a new model behind an alias, or new data behind a tool.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from workbench.analysis.contrast import FALSE_ALARM_RATE
from workbench.engine.sampler import Sampler, Slot
from workbench.monitoring.baselines import Guard
from workbench.records.case import Case, spelt_ids
from workbench.records.run import Claim, Note
from workbench.records.variant import Variant
from workbench.stats.recheck import Recheck
from workbench.stats.retesting import PATIENCE, Retest, dipped, tally
from workbench.studies.retests import drive
from workbench.studies.running import Conclusions, Design
from workbench.views.wording import listed

# A `worse` verdict takes the other half.
ALPHA = FALSE_ALARM_RATE / 2


@dataclass(frozen=True)
class Dips:
    """A procedure for a design whose variants are today's agent, after any rebuilt baseline."""

    stored: Mapping[str, Guard]
    tonight: Mapping[str, Sequence[bool | None]]
    unproven: set[str]
    """Cases whose stored trials can raise a suspicion but prove nothing, as after an edit."""

    def counts(self) -> dict[str, list[int]]:
        """For each case that dipped, its stored passes and failures, then tonight's."""
        rows = {
            case_id: [known.passes, known.trials - known.passes, *tally([], outcomes)[2:]]
            for case_id, outcomes in self.tonight.items()
            if (known := self.stored.get(case_id))
        }
        return {case_id: row for case_id, row in rows.items() if dipped(np.array([row]))[0]}

    async def __call__(self, design: Design, sampler: Sampler, found: Conclusions) -> None:
        *rebuilt, today = design.variants
        counts = self.counts()
        cases = [case for case in design.cases if case.id in counts]
        alpha = ALPHA / len(design.variants)
        sampler.session.phase = "retesting suspects"
        paired: dict[str, Claim] = {}
        if rebuilt:
            seen = np.array([counts[case.id] for case in cases])
            retest = Retest(seen, np.zeros((len(cases), 2)), alpha)
            paired = await drive(sampler, retest, cases, (rebuilt[0], today))
        rest = [case for case in cases if paired.get(case.id) != "regressed"]
        alone = await self._against_stored(sampler, rest, today, alpha / len(self.stored))
        open_cases = {c: claim for c, claim in alone.items() if claim != "cleared"}
        found.claims[today.name] = alone | paired | open_cases
        if outside := [c for c in alone if (alone[c], paired.get(c)) == ("regressed", "cleared")]:
            said = f"The baseline's own settings now fail {listed(spelt_ids(outside))} too"
            found.notes.append(Note(f"{said}: look at the model, the tools and their data."))

    async def _against_stored(
        self, sampler: Sampler, cases: Sequence[Case], today: Variant, level: float
    ) -> dict[str, Claim]:
        tests = {
            c.id: Recheck(self.stored[c.id].passes, self.stored[c.id].trials, level) for c in cases
        }
        outcomes = {case.id: [v for v in self.tonight[case.id] if v is not None] for case in cases}
        drawn, errors = dict.fromkeys(tests, 0), dict.fromkeys(tests, 0)
        while not sampler.stopped:
            slots = [
                Slot(case, today, drawn[case.id] + more, "retest")
                for case in cases
                if errors[case.id] < PATIENCE**2
                for more in range(1, tests[case.id].wanted(outcomes[case.id]) + 1)
            ]
            if not slots:
                break
            for trial in filter(None, await sampler.draw(slots)):
                drawn[trial.case_id] += 1
                errors[trial.case_id] += trial.passed is None
                outcomes[trial.case_id] += [] if trial.passed is None else [trial.passed]
        claims: dict[str, Claim] = {c: test.finding(outcomes[c]) for c, test in tests.items()}
        return claims | {c: "suspect" for c in self.unproven if claims.get(c) == "regressed"}
