"""Failure themes, ranked."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Self

from workbench.formats.dataset import Dataset
from workbench.records.case import Case
from workbench.records.errors import InputError, suggest
from workbench.records.trial import Trial

SEVERITIES = {"low": 1, "medium": 2, "high": 3}


@dataclass(repr=False)
class Theme:
    name: str
    description: str
    severity: float
    """The model's guess, from 1 to 3. Set it, and the ranking follows."""
    cases: Mapping[str, Case]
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
        return Dataset(self.cases[case_id] for case_id in self.case_ids)

    def __repr__(self) -> str:
        return f"Theme({self.name!r}, {len(self.trials)} trials, severity {self.severity:g})"


@dataclass(repr=False)
class Themes:
    """Worst first. Take one by its place or its name."""

    _themes: list[Theme]
    model: str
    spent_usd: float | None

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
