"""A prompt that a lab tried, and how it did."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.records.findings import Interval


@dataclass(frozen=True, slots=True)
class Revision:
    name: str
    basis: str
    """A digest of the baseline, cases and graders that it was tried with."""
    texts: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Standing:
    """A revision's figures, from its stored summary. Contrasts are as `to_dict()` gives them."""

    name: str
    is_current: bool
    has_ended: bool
    errors: int
    rates: Mapping[str, tuple[float | None, Interval | None]]
    """Its own and the baseline's pass rate on the failing cases, by variant."""
    contrast: Mapping[str, Any] | None
    held_out: Mapping[str, Any] | None

    @property
    def merit(self) -> tuple[bool, float]:
        """Whether it won on held-out cases, then its gain. What broke a case has no merit."""
        contrasts = [found for found in (self.contrast, self.held_out) if found]
        if not self.has_ended or any(found["gate"] == "fail" for found in contrasts):
            return False, 0
        return bool(self.held_out and self.held_out["verdict"] == "better"), contrasts[0][
            "delta"
        ] or 0


@dataclass(frozen=True, slots=True)
class Suggestion:
    """An edit that a model proposed. Nothing changes until it is accepted."""

    texts: Mapping[str, str]
    reason: str
    themes: tuple[str, ...]
    model: str
    cost_usd: float | None
