"""Results from one source, as columns, before they are joined with others into a run."""

from __future__ import annotations

import datetime
from collections import Counter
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


def agreeing(grades: tuple[Grade, ...], passed: bool, explanation: str = "") -> tuple[Grade, ...]:
    """Grades that give the recorded outcome. Where they would not, they become advice."""
    if Trial("", "", 0, grades).passed is passed:
        return grades
    advice = [replace(grade, advisory=True) for grade in grades if grade.check != CHECK]
    label = "pass" if passed else "fail"
    return (*advice, Grade(label, None, explanation, check=CHECK, graded_by=RECORDED))


def joined_by_trial(recorded: Recorded) -> Recorded:
    """From one row a `check` to one row a trial, which has a grade for each of its checks."""
    columns = recorded.columns
    checks = [check or CHECK for check in columns.pop("check")]
    named_by = [columns[name] for name in ("variant", "case_id", "label") if name in columns]
    seen: Counter[tuple[Any, ...]] = Counter()
    trials: dict[tuple[Any, ...], list[int]] = {}
    for row, key in enumerate(zip(*named_by, strict=True)):
        seen[key, checks[row]] += 1  # a check that comes again belongs to the next trial
        trials.setdefault((key, seen[key, checks[row]]), []).append(row)
    # A row that ended badly speaks for its trial.
    leads = [min(rows, key=lambda row: columns["status"][row] == "ok") for rows in trials.values()]
    joined = {name: [values[row] for row in leads] for name, values in columns.items()}
    joined["grades"] = [
        tuple(replace(grade, check=checks[row]) for row in rows for grade in columns["grades"][row])
        for rows in trials.values()
    ]
    return Recorded(joined, lambda index: recorded.where(leads[index]), recorded.notes)


def utc_time(value: Any) -> str | None:
    """ISO 8601 in UTC; None for anything else, as 01/02/2026 names no one day."""
    try:
        moment = datetime.datetime.fromisoformat(str(value).strip())
        return moment.astimezone(datetime.UTC).isoformat() if moment.utcoffset() else str(value)
    except (ValueError, OverflowError):
        return None
