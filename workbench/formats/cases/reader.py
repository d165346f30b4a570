"""Read a file of cases, ours or another tool's."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from workbench.formats.cases.columns import (
    KNOWN_HEADERS,
)
from workbench.formats.cases.dataset import Cases, Dataset, Names, as_cases
from workbench.formats.cases.records import cases_in
from workbench.formats.columns import mentioned_in
from workbench.formats.tables import Table, read_table
from workbench.project import StrPath, locate, name_in_project
from workbench.records.case import Case, name_suite
from workbench.records.errors import InputError


@dataclass(frozen=True, slots=True)
class Reading:
    """How a case file was read. `str()` gives it as text."""

    path: str
    format: str
    header_line: int | None
    columns: Mapping[str, str]
    """The field that each column fills, such as "expected" or "metadata.region"."""
    cases: Dataset
    derived_ids: bool

    @property
    def counts(self) -> dict[str, int]:
        """How many cases use each field."""
        return dict(Counter(field for case in self.cases for field in case.to_dict()))

    @property
    def tags(self) -> dict[str, int]:
        return dict(Counter(tag for case in self.cases for tag in case.tags).most_common())

    @property
    def splits(self) -> dict[str, int]:
        return dict(Counter(case.split for case in self.cases if case.split))

    def __str__(self) -> str:
        header = f", header on line {self.header_line}" if self.header_line else ""
        count = f"{len(self.cases):,} case{'s' * (len(self.cases) != 1)}"
        width = max(map(len, self.columns), default=0)
        lines = [f"{self.path}: {count} ({self.format}{header})", ""]
        lines += [f"  {column:<{width}}  ->  {field}" for column, field in self.columns.items()]
        lines.append("")
        for title, counts in (
            ("Fields", self.counts),
            ("Tags", self.tags),
            ("Splits", self.splits),
        ):
            if counts:
                lines.append(f"{title}: " + ", ".join(f"{k} ({n:,})" for k, n in counts.items()))
        if len(parts := [c for c, field in self.columns.items() if field == f"input.{c}"]) > 1:
            lines.append(f"With no template, the agent sees all of: {', '.join(parts)}.")
        if self.derived_ids:
            lines.append("The file has no ids, so each is derived from its case's input.")
        if self.cases.passing:
            lines.append(f"Riding along, as they were passing: {len(self.cases.passing):,}.")
        return "\n".join(lines)


def load_cases(
    path: StrPath | Cases,
    *,
    tags: Names = None,
    split: Names = None,
    ids: Names = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Dataset:
    """Read the cases of a file, a DataFrame or a list of dicts, or only some of them.

    Every problem is reported at once, by line and with its remedy.

    Args:
        path: A JSONL, JSON, YAML, CSV, TSV or xlsx file; or a DataFrame, or a list of dicts.
        tags: Keep only the cases that have one of these tags. By default, all.
        split: Keep only the cases in this split, or in one of these. By default, all.
        ids: Keep only the cases with these ids. By default, all.
        columns: Which field a header fills, as in {"Ask": "input", "Must fix by": "metadata"},
            where "metadata" means your own data. By default, each header's name decides.
        sheet: The sheet of a workbook to read. By default, the visible one that has a header.
    """
    if isinstance(path, str | os.PathLike):
        cases = describe_reading(path, columns=columns, sheet=sheet).cases
    elif sheet is not None:
        raise InputError(f"Only a workbook has a sheet {sheet!r}. Name no sheet.")
    elif not (cases := _with_passing_apart(as_cases(path, columns or {}))) and not cases.passing:
        raise InputError("There are no cases in it. Add one, with an 'id' and an 'input'.")
    return cases.select(tags=tags, split=split, ids=ids)


def _with_passing_apart(cases: Sequence[Case]) -> Dataset:
    was_passing = [c for c in cases if c.selected_by and c.selected_by.was == "passing"]
    passing_ids = {case.id for case in was_passing}
    return Dataset([case for case in cases if case.id not in passing_ids], was_passing)


def describe_reading(
    path: StrPath, *, columns: Mapping[str, str] | None = None, sheet: str | None = None
) -> Reading:
    """Read a case file, and say how: its format, header, columns and counts."""
    table, cases, filled = read_cases(path, columns, sheet)
    name_suite(cases, name_in_project(path))
    dataset = _with_passing_apart(cases)
    derived = "id" not in filled.values()
    return Reading(table.name, table.format, table.header_line, filled, dataset, derived)


def read_cases(
    path: StrPath, given: Mapping[str, str] | None = None, sheet: str | None = None
) -> tuple[Table, list[Case], dict[str, str]]:
    """The file's table, the case in each of its rows, and the field that each column fills."""
    problems: list[str] = []
    table = read_table(path, [*KNOWN_HEADERS, *mentioned_in(given or {})], problems, sheet)
    table, cases, columns = cases_in(table, given or {}, locate(path).parent, problems)
    if not cases:
        raise InputError(f"{path} holds no cases. Add one, with an 'id' and an 'input'.")
    return table, cases, columns
