"""Results from one source, as columns, before they are joined with others into a run."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.records.trial import Grade, Trial

RECORDED = "recorded"
CHECK = "outcome"


@dataclass(slots=True)
class Recorded:
    """`columns` has a list for each known field of `Trial`, except `number`. It may also have
    `label` (what the source calls the trial) and the case's `input`, `expected` and `tags`."""

    columns: dict[str, list[Any]]
    where: Callable[[int], str]
    notes: list[str] = field(default_factory=list)
    missing: int = 0
    task: str | None = None
    """Set where the source is one run of one task, whose names say nothing of other runs."""


def as_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Rows that all have the same keys."""
    return {name: [row[name] for row in rows] for name in rows[0]} if rows else {}


def overall_grade(passed: bool, explanation: str = "", graded_by: str = RECORDED) -> Grade:
    return Grade("pass" if passed else "fail", None, explanation, check=CHECK, graded_by=graded_by)


def agreeing(grades: tuple[Grade, ...], passed: bool, explanation: str = "") -> tuple[Grade, ...]:
    """Grades that give the recorded outcome. Where they would not, they become advice."""
    if Trial("", "", 0, grades).passed is passed:
        return grades
    advice = [replace(grade, advisory=True) for grade in grades if grade.check != CHECK]
    return (*advice, overall_grade(passed, explanation))


def utc_time(value: Any) -> str | None:
    """ISO 8601 in UTC; None for anything else, as 01/02/2026 names no one day."""
    try:
        moment = datetime.datetime.fromisoformat(str(value).strip())
        return moment.astimezone(datetime.UTC).isoformat() if moment.utcoffset() else str(value)
    except (ValueError, OverflowError):
        return None
