"""Trials as a DataFrame or a file, one row a trial, in a form that `read_trials` reads back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.formats.files import replacing, write_text
from workbench.formats.grids import csv_text, guard, write_workbook
from workbench.formats.json_text import to_json
from workbench.formats.messages import text_or_blank
from workbench.formats.results.saved_cases import CASE_FIELDS, case_columns, other_fields
from workbench.project import StrPath
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.hashing import jsonable
from workbench.records.trial import Grade, Trial

if TYPE_CHECKING:
    import pandas as pd

GRADE_DEFAULTS = jsonable(Grade("error")) | {"label": ""}
FRACTIONS = ("cost_usd", "latency_s")


COLUMNS: dict[str, Callable[[Trial], Any]] = {
    "variant": attrgetter("variant"),
    "case_id": attrgetter("case_id"),
    "trial": attrgetter("number"),
    "passed": lambda trial: trial.outcome == "passed",
    **{name: attrgetter(name) for name in ("outcome", "purpose", "output", "reason", "error")},
    "graded_by": lambda trial: (grade := trial.deciding_grade) and grade.graded_by,
    "tool_calls": attrgetter("tool_call_count"),
    "input_tokens": lambda trial: trial.usage and trial.usage.input_tokens,
    "output_tokens": lambda trial: trial.usage and trial.usage.output_tokens,
    "cache_read_tokens": lambda trial: trial.usage and trial.usage.cache_read_tokens,
    "cache_write_tokens": lambda trial: (
        trial.usage and trial.usage.cache_write_5m_tokens + trial.usage.cache_write_1h_tokens
    ),
    **{name: attrgetter(name) for name in (*FRACTIONS, "model", "ran_at")},
    "git_sha": lambda trial: trial.commit and trial.commit.sha,
    "git_dirty": lambda trial: trial.commit and trial.commit.dirty,
    "replayed": attrgetter("replayed"),
    "case_hash": attrgetter("case_hash"),
}


def trials_frame(trials: Sequence[Trial], cases: Mapping[str, Case] | None = None) -> pd.DataFrame:
    """One row a trial, with a `score.NAME` column for each check. `cases` adds their fields."""
    columns = _columns(trials, cases or {}, _as_data)
    frame = exact_frame(columns)
    fractions = [name for name in columns if name in FRACTIONS or name.startswith("score.")]
    return frame.astype({"passed": bool, "replayed": bool} | dict.fromkeys(fractions, float))


def write_trials(
    trials: Sequence[Trial], path: StrPath, cases: Mapping[str, Case] | None = None
) -> Path:
    """Save the frame's rows as CSV, TSV, JSONL, JSON or xlsx, by the path's suffix."""
    suffix = Path(path).suffix.lower()
    is_json = suffix in (".jsonl", ".json")
    columns = _columns(trials, cases or {}, _as_data if is_json else _as_text)
    if is_json:
        # JSON has room for the whole of each tool call and grade.
        columns["tool_calls"] = [t.tool_calls or t.tool_call_count for t in trials]
        columns["grades"] = [_grade_fields(trial.grades) for trial in trials]
        columns["transcript"] = [trial.transcript for trial in trials]
        rows = zip(*columns.values(), strict=True)
        lines = [to_json(dict(zip(columns, row, strict=True))) for row in rows]
        if suffix == ".json":
            return write_text(path, "[\n" + ",\n".join(lines) + "\n]\n")
        return write_text(path, "".join(f"{line}\n" for line in lines))
    grid = [tuple(columns), *zip(*columns.values(), strict=True)]
    if suffix in (".csv", ".tsv"):
        guarded = ([guard(v) if v and isinstance(v, str) else v for v in row] for row in grid)
        # Without the byte-order mark, Excel does not read the file as UTF-8.
        return write_text(path, "\ufeff" + csv_text(guarded, "," if suffix == ".csv" else "\t"))
    if suffix == ".xlsx":
        with replacing(path) as draft:
            write_workbook(grid, draft)
        return Path(path).expanduser()
    raise InputError(f"Cannot save trials as {path}. End it in .csv, .jsonl or .xlsx.")


def exact_frame(columns: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """A frame in which no text is converted, and whole numbers stay whole beside missing ones."""
    import pandas as pd

    def series(values: Sequence[Any]) -> pd.Series[Any]:
        kinds = set(map(type, values))
        if kinds in ({int}, {float}, {bool}, {float, type(None)}):
            return pd.Series(values)
        if kinds == {int, type(None)} and all(abs(value or 0) < 2**63 for value in values):
            return pd.Series(values, dtype="Int64")
        return pd.Series(values, dtype=object)  # pandas' own text type refuses lone surrogates

    return pd.DataFrame({name: series(values) for name, values in columns.items()})


def _as_data(field: str, value: Any) -> Any:
    """Lists of names and phrases are JSON text, so that rows can be grouped by them."""
    return (
        to_json(value) if isinstance(value, list) and field not in ("input", "expected") else value
    )


def _as_text(_: str, value: Any) -> str | None:
    return None if value is None else text_or_blank(value)


def _columns(
    trials: Sequence[Trial], cases: Mapping[str, Case], cell: Callable[[str, Any], Any]
) -> dict[str, list[Any]]:
    columns = {name: list(map(value_of, trials)) for name, value_of in COLUMNS.items()}
    ids = columns["case_id"]
    columns |= case_columns(cases, ids, cell)
    for row, trial in enumerate(trials):
        for grade in trial.grades:
            name = f"score.{grade.check}"
            if name not in columns:
                columns[name] = [None] * len(trials)
            columns[name][row] = grade.value
    # Recorded results share their grades, which are then written out once.
    distinct = {id(trial.grades): trial.grades for trial in trials}
    texts = {key: to_json(_grade_fields(grades)) for key, grades in distinct.items()}
    columns["grades"] = [texts[id(trial.grades)] for trial in trials]
    others = {i: to_json(own) for i in set(ids) & cases.keys() if (own := other_fields(cases[i]))}
    return columns | ({CASE_FIELDS: list(map(others.get, ids))} if others else {})


def _grade_fields(grades: Sequence[Grade]) -> list[dict[str, Any]]:
    return [
        {
            name: getattr(grade, name)
            for name, default in GRADE_DEFAULTS.items()
            if getattr(grade, name) != default
        }
        for grade in grades
    ]
