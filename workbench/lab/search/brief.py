"""What a search is asked to do."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Self

from workbench.lab.search.allowance import FEWEST_TRIALS, TRIALS_A_CASE, fewest_in_a_look
from workbench.lab.suggestion import editable_of
from workbench.lab.workspace import Workspace
from workbench.records.case import Case, focus_of
from workbench.records.errors import InputError
from workbench.records.hashing import digest
from workbench.records.run import Objection
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.stats.edit_search import usual_trials
from workbench.studies.prompt_files import Texts
from workbench.studies.results import Comparison
from workbench.views.wording import count

UNGUARDED: Objection = "undecided", "no passing case was checked"


@dataclass(frozen=True)
class Brief:
    space: Workspace
    start: Texts
    working: Sequence[Case]
    held_out: Sequence[Case]
    """They are screened, and nothing of them reaches the adviser or the prompt."""
    aims: Mapping[str, Sequence[str]]
    """The cases to mend, each with the checks to mend on it; none stands for all."""
    max_trials: int
    focus: str | None = None
    objections: Sequence[Objection] = ()
    repairs: Comparison | None = None
    """For a repair, the comparison in which the cases broke."""
    known: Sequence[Trial] = field(default=(), repr=False)
    """Earlier trials of the start, to steer by."""

    @classmethod
    def to_optimize(cls, space: Workspace, start: Texts, max_trials: int | None) -> Self:
        focus = focus_of(space.cases)
        cases = [*space.cases, *space.held_out]
        is_unguarded = not space.none_was_passing and all(
            case.selected_by and case.selected_by.was == "failing" for case in space.cases
        )
        brief = cls(
            space,
            start,
            [case.replace(selected_by=None) for case in space.cases],
            space.held_out,
            {case.id: [focus] if focus else [] for case in cases},
            usual_trials(len(cases)) if max_trials is None else max_trials,
            focus,
            [UNGUARDED] if is_unguarded else [],
        )
        return brief.checked()

    @property
    def cases(self) -> list[Case]:
        return [*self.working, *self.held_out]

    @property
    def reference(self) -> Variant:
        """What the last look compares with."""
        design = self.repairs and self.repairs.design
        return design.variants[0] if design else self.space.baseline

    @property
    def look_cases(self) -> Sequence[Case]:
        return self.held_out if self.held_out and not self.repairs else self.cases

    @property
    def key(self) -> str:
        """The same for a search that is resumed or repeated."""
        cases = [[(c.id, c.content_hash) for c in part] for part in (self.working, self.held_out)]
        repaired = self.repairs and self.repairs.record.run_id
        return digest([self.space.basis, dict(self.start), cases, self.aims, repaired])

    def checked(self) -> Self:
        """Refuse what cannot work. Where `max_trials` cannot cover every case, take a sample."""
        most, fewest = self.max_trials, fewest_in_a_look(self.space.options)
        least = FEWEST_TRIALS * fewest
        if isinstance(most, bool) or not isinstance(most, Integral) or most < least:
            raise InputError(f"max_trials is {most!r:.40}. Give a whole number, {least} or more.")
        if not editable_of(self.start):
            raise InputError(
                f"{self.space.baseline.name} has no text to edit, as no model call of it was seen. "
                "Give it a parameter whose default is text, as in def agent(case, system=PROMPT)."
            )
        size, room = len(self.cases), int(most) // (TRIALS_A_CASE + 2 * (fewest - 1))
        if size <= room:
            return replace(self, max_trials=int(most))
        held = self._sample(self.held_out, round(room * len(self.held_out) / size), room)
        working = self._sample(self.working, room - len(held), room)
        left_out = count(size - len(held) - len(working), "case")
        doubt = f"{left_out} went unchecked, as max_trials={most} covers only {room:,}"
        return replace(
            self,
            working=working,
            held_out=held,
            max_trials=int(most),
            objections=[*self.objections, ("undecided", doubt)],
        )

    def _sample(self, cases: Sequence[Case], size: int, room: int) -> list[Case]:
        """Those that are aimed at come first."""
        shuffled = random.Random(0).sample(sorted(cases, key=lambda case: case.id), len(cases))
        return sorted(shuffled, key=lambda c: c.id not in self.aims)[: min(max(size, 1), room - 1)]
