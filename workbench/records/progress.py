"""How far a run has come."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Progress:
    name: str
    phase: str
    done: int
    total: int
    """It grows when suspects are retested."""
    errors: int
    spent_usd: float | None
    elapsed_s: float
    remaining_s: float | None
