"""Results from one source as columns, and their cells as the values that a trial holds."""

import datetime
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.formats.cells import (
    is_blank,
    is_missing,
    parse_list,
    parse_number,
    parse_outcome,
    plain_name,
)
from workbench.formats.json_text import json_or_text
from workbench.formats.messages import read_tool_call, text_or_blank
from workbench.records.errors import InputError
from workbench.records.limits import MAX_OUTPUT_CHARS
from workbench.records.trial import Grade, ToolCall, Trial

RECORDED = "recorded"
CHECK = "outcome"
ENDINGS = {
    **dict.fromkeys(("error", "errored", "exception", "crash", "crashed", "timeout"), "error"),
    **dict.fromkeys(("timed_out", "skip", "skipped", "cancelled", "canceled"), "error"),
    **{ending: ending for ending in ("refused", "truncated", "grader_error")},
}
NO_ERROR = frozenset({"false", "no", "0", "0.0", "ok", "{}", "[]"})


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


def name(value: Any) -> str:
    """A case's id or a variant's name."""
    if is_blank(value):
        raise InputError("it is blank. Fill it in, or remove the row.")
    return text_or_blank(_whole(value)).strip()


def label(value: Any) -> int | str | None:
    """A trial's number, or any other label such as a timestamp."""
    text = text_or_blank(_whole(value)).strip()
    digits = text.removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 10 else text or None


def verdict(value: Any) -> bool | float | str | None:
    """Passed or not; a score; a word for how the trial ended instead; or None if not recorded."""
    if found := ending(value):
        return found
    try:
        return parse_outcome(value)
    except InputError as not_an_outcome:
        if (number := score(value)) is None:
            raise not_an_outcome from None
        return number


def ending(value: Any) -> str | None:
    return ENDINGS.get(plain_name(value)) if isinstance(value, str) else None


def score(value: Any) -> float | None:
    """A number from 0 to 1; None for anything else."""
    try:
        number = parse_number(value)
    except InputError:
        return None
    return number if number is not None and number <= 1 else None


def text(value: Any) -> str:
    if len(shown := text_or_blank(value)) > MAX_OUTPUT_CHARS:
        raise InputError(f"it holds more than {MAX_OUTPUT_CHARS:,} characters. Shorten it.")
    return shown


def optional_text(value: Any) -> str | None:
    return None if is_blank(value) else text(value)


def error(value: Any) -> str | None:
    return None if is_missing(value) or text(value).strip().lower() in NO_ERROR else text(value)


def count(value: Any) -> int | None:
    number = parse_number(value, whole=True)
    return None if number is None else int(number)


def purpose(value: Any) -> str:
    return str(value) if value in ("retest", "selection") else "measure"


def tags(value: Any) -> tuple[str, ...]:
    entries = value if isinstance(value, list) else parse_list(text_or_blank(value))
    return tuple(map(text_or_blank, entries))


def tool_calls(value: Any) -> tuple[ToolCall, ...] | int | None:
    """The calls, or their number where that is all there is."""
    value = json_or_text(value)
    if isinstance(value, str) and re.match(r"\s*(?:[^\W\d]|\[[^{]*$)", value):
        value = None if is_missing(value) else parse_list(value)
    if isinstance(value, (list, dict)):
        return tuple(map(read_tool_call, value if isinstance(value, list) else [value]))
    return count(value)


def grades(value: Any) -> tuple[Grade, ...]:
    """The `grades` column of our own exports."""
    listed = json_or_text(value) or []
    try:
        if all(isinstance(fields, Mapping) for fields in listed):
            return tuple(Grade(**fields) for fields in listed)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{value!r:.80} is not a list of grades. Remove the column.")


def _whole(value: Any) -> Any:
    """pandas turns 7 into 7.0 in a column that has a gap."""
    return int(value) if type(value) is float and value.is_integer() else value
