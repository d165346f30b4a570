"""Failure themes, ranked."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

from workbench.experiments.judging.shown import Shown, spending
from workbench.experiments.selection import failing_cases
from workbench.formats.cases.dataset import Dataset
from workbench.records.case import Case
from workbench.records.errors import InputError, suggest
from workbench.records.run import RunRecord
from workbench.records.trial import Trial
from workbench.views.sheet import Listing, Sheet
from workbench.views.wording import count

SEVERITIES = {"low": 1, "medium": 2, "high": 3}


@dataclass(repr=False)
class Theme:
    name: str
    description: str
    severity: float
    """The model's guess, from 1 to 3. Set it, and the ranking follows."""
    record: RunRecord
    trials: list[Trial] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    """The model's descriptions of its failures."""

    @property
    def score(self) -> float:
        return len(self.trials) * self.severity

    @property
    def case_ids(self) -> list[str]:
        return list(dict.fromkeys(trial.case_id for trial in self.trials))

    def dataset(self) -> Dataset:
        """Its cases. As with `failing()`, a comparison on them draws fresh baseline trials."""
        ((variant, _),) = Counter(trial.variant for trial in self.trials).most_common(1)
        whole = failing_cases(self.record, variant, self.record.cases, None)
        own = dict.fromkeys(self.case_ids)
        chosen = [_as_failing(case) for case in (*whole, *whole.passing) if case.id in own]
        return Dataset(chosen, [case for case in whole.passing if case.id not in own])

    def __repr__(self) -> str:
        return f"Theme({self.name!r}, {len(self.trials)} trials, severity {self.severity:g})"


@dataclass(repr=False)
class Themes(Shown):
    """Worst first. Take one by its place or its name."""

    _themes: list[Theme]
    model: str
    spent_usd: float | None
    problems: Sequence[str] = ()

    def __iter__(self) -> Iterator[Theme]:
        return iter(sorted(self._themes, key=lambda theme: -theme.score))

    def __len__(self) -> int:
        return len(self._themes)

    def __getitem__(self, which: int | str) -> Theme:
        if not isinstance(which, str):
            return list(self)[which]
        named = {theme.name: theme for theme in self}
        if which not in named:
            raise InputError(f"There is no theme {which!r}. {suggest(which, named)}")
        return named[which]

    def set_severity(self, which: int | str, severity: float) -> Self:
        if not isinstance(severity, Real) or not 0 <= severity < math.inf:
            raise InputError(f"The severity is {severity!r:.40}. Give a number, 0 or more.")
        self[which].severity = severity
        return self

    def to_dict(self) -> dict[str, Any]:
        fields = ("name", "description", "severity", "score", "case_ids", "examples")
        themes = [{f: getattr(t, f) for f in fields} | {"trials": len(t.trials)} for t in self]
        about = {"model": self.model, "spent_usd": self.spent_usd, "problems": list(self.problems)}
        return {"themes": themes, **about}

    def sheet(self) -> Sheet:
        total = sum(len(theme.trials) for theme in self)
        if not total:
            return Sheet(("NO THEMES", "no trial failed", "good"))
        rows = [(t.name, f"{len(t.trials):,}", f"{t.severity:g}", t.description) for t in self]
        listings = [Listing("", ("Theme", "Trials", "Severity", "What goes wrong"), rows)]
        for theme in self:
            trials = [(t.case_id, f"{t.variant} #{t.number}", t.reason) for t in theme.trials]
            title = f"{theme.name}: {count(len(theme.case_ids), 'case')}"
            listings.append(Listing(title, ("Case", "Trial", "Reason"), trials, theme.trials))
        worst = f"{self[0].name} ({len(self[0].trials):,} of {count(total, 'failed trial')})"
        return Sheet(
            ("FIX FIRST", worst, "open") if self[0].score else ("NO THEMES", worst, "open"),
            subject="Ranked by trials × severity. Severity is the model's guess until you set it.",
            warnings=self.problems,
            listings=listings,
            footer=spending([self.model], self.spent_usd),
        )


def _as_failing(case: Case) -> Case:
    """A person may have failed a case that the graders passed."""
    selection = case.selected_by and case.selected_by.model_copy(update={"was": "failing"})
    return case.replace(selected_by=selection)
