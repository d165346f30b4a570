"""Read a file of cases, ours or another tool's."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from workbench.formats.cases import promptfoo, pydantic_evals
from workbench.formats.cases.columns import (
    KNOWN_HEADERS,
    check_header,
    is_own_column,
    names_a_check,
    names_an_input,
    plan_columns,
)
from workbench.formats.cases.dataset import Dataset, Names
from workbench.formats.cases.fields import case_fields, refuse_answer_in_input
from workbench.formats.columns import mentioned_in
from workbench.formats.tables import Table, read_table
from workbench.project import StrPath, locate, name_in_project
from workbench.records.case import Case, derived_id, name_suite, refuse_duplicates
from workbench.records.errors import MOST_PROBLEMS_LISTED, InputError, refuse
from workbench.records.files import File, files_in

Fields = dict[str, Any]
NO_ID = "(no id)"
TOTAL = re.compile(
    r"(?:(?:grand |sub)?total(?: cases| tests| questions| rows)?|count|合计|总计|共)[\s:：=]*(\d+)"
    r"\s*(?:(?:test )?cases|tests|questions|rows|条|个)?",
    re.IGNORECASE,
)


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
    path: StrPath,
    *,
    tags: Names = None,
    split: Names = None,
    ids: Names = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
) -> Dataset:
    """The cases in a JSONL, JSON, YAML, CSV, TSV or xlsx file, optionally only some of them.

    `tags`, `split` and `ids` select cases, as in `Dataset.select`. `columns` says which field a
    header fills, as in {"Ask": "input", "Must fix by": "metadata"}, where "metadata" means your
    own data. `sheet` names the sheet of a workbook.
    Every problem in the file is reported at once, by line and with its remedy.
    """
    reading = describe_reading(path, columns=columns, sheet=sheet)
    return reading.cases.select(tags=tags, split=split, ids=ids)


def describe_reading(
    path: StrPath, *, columns: Mapping[str, str] | None = None, sheet: str | None = None
) -> Reading:
    """Read a case file, and say how: its format, header, columns and counts."""
    table, cases, filled = read_cases(path, columns, sheet)
    name_suite(cases, name_in_project(path))
    was_passing = [c for c in cases if c.selected_by and c.selected_by.was == "passing"]
    passing_ids = {case.id for case in was_passing}
    dataset = Dataset([case for case in cases if case.id not in passing_ids], was_passing)
    derived = "id" not in filled.values()
    return Reading(table.name, table.format, table.header_line, filled, dataset, derived)


def read_cases(
    path: StrPath, given: Mapping[str, str] | None = None, sheet: str | None = None
) -> tuple[Table, list[Case], dict[str, str]]:
    """The file's table, the case in each of its rows, and the field that each column fills."""
    problems: list[str] = []
    headers = [*KNOWN_HEADERS, *mentioned_in(given or {})]
    table = _without_totals(read_table(path, headers, problems, sheet))
    table = _opened(table, given or {})
    read = _record_reader(table, given or {}, problems)
    columns: dict[str, str] = {}
    drafts = []
    read_files = files_in(locate(path).parent)
    for record, where in table.records():
        try:
            fields, targets = read(record)
            columns |= targets
            fields = with_files(fields, read_files)
            drafts.append((fields, where))
        except InputError as error:
            case = f"case {str(record['id'])!r}: " if record.get("id") else ""
            problems += [f"{where}: {case}{line}" for line in re.split(r"\n(?! )", str(error))]
    has_ids = "id" in columns.values()
    cases = []
    for fields, where in drafts:
        try:
            cases.append(Case.read(fields if has_ids else {"id": NO_ID, **fields}, where))
        except InputError as error:
            problems.append(str(error).replace(f"case {NO_ID!r}: ", ""))
    cases = cases if has_ids else _with_derived_ids(cases)
    try:
        refuse_duplicates(cases)
    except InputError as error:
        problems += str(error).split("\n")
    refuse(_in_file_order(problems, table))
    if not cases:
        raise InputError(f"{path} holds no cases. Add one, with an 'id' and an 'input'.")
    return table, cases, columns


def with_files(fields: Fields, read_files: Callable[[Any], tuple[File, ...]]) -> Fields:
    """A case's fields, with its files read from beside the file that it stands in."""
    if not fields.get("files"):
        return fields
    try:
        return fields | {"files": read_files(fields["files"])}
    except InputError as error:
        remedy = "If these are not for the agent, call them 'metadata.files'."
        raise InputError(f"{error} {remedy}" if "no file" in str(error) else str(error)) from None


def _without_totals(table: Table) -> Table:
    """A row such as "Total: 36" is no case. Spread over cells, it must count the rows above."""
    if not table.is_grid:
        return table
    kept: list[int] = []
    for index, row in enumerate(table.rows):
        cells = [cell.strip() for cell in row if cell.strip()]
        total = len(cells) < 3 and TOTAL.fullmatch(" ".join(cells))
        if not (total and kept and (len(cells) == 1 or total[1] == str(len(kept)))):
            kept.append(index)
    return replace(table, rows=[table.rows[n] for n in kept], lines=[table.lines[n] for n in kept])


def _opened(table: Table, wanted: Mapping[str, str]) -> Table:
    """Where the input is one level down, as in {"row": {"question": ...}}, so is the answer."""
    has_input = names_an_input(table.columns) or "input" in mentioned_in(wanted)
    is_stated = all(any(name in table.columns for name in pair) for pair in wanted.items())
    if table.is_grid or (has_input and is_stated) or promptfoo.holds_tests(table):
        return table
    rows = [dict(row) for row in table.rows]
    for row in rows:
        for outer in [key for key in row if isinstance(row[key], dict) and is_own_column(key)]:
            row |= {f"{outer}.{k}" if k in row else str(k): v for k, v in row.pop(outer).items()}
    return replace(table, rows=rows, columns=list({key: None for row in rows for key in row}))


def _refuse_checks_beside_the_cases(table: Table, shared: Mapping[str, Any]) -> None:
    """They would be dropped, unless a YAML anchor has put them into the cases."""
    groups = [shared, *(group for group in shared.values() if isinstance(group, dict))]
    refuse(
        f"{table.name}: {name!r} stands beside the cases, where nothing would check it. Move it "
        "into each case, or remove it and pass graders=."
        for group in groups
        for name, value in group.items()
        if value and names_a_check(str(name)) and not any(value in r.values() for r in table.rows)
    )


def _record_reader(
    table: Table, wanted: Mapping[str, str], problems: list[str]
) -> Callable[[Fields], tuple[Fields, dict[str, str]]]:
    """From a record to a case's fields, and the field that each column filled."""
    if promptfoo.holds_tests(table):
        if wanted:
            raise InputError(f"{table.name} holds promptfoo's tests. Load it without `columns`.")
        return partial(promptfoo.read_test, table=table)
    shared = dict(table.document or {})
    shared_evaluators = shared.pop(pydantic_evals.COLUMN, None) or []
    _refuse_checks_beside_the_cases(table, shared)
    evaluates = not table.is_grid and pydantic_evals.COLUMN not in mentioned_in(wanted)
    if not table.is_grid and pydantic_evals.COLUMN not in table.columns:
        wanted = {
            header: field for header, field in wanted.items() if header != pydantic_evals.COLUMN
        }
    elif evaluates:
        wanted = {**wanted, pydantic_evals.COLUMN: "metadata"}
    try:
        stated = check_header(table, wanted)
    except InputError as error:
        header = f", {table.unit} {table.header_line}" if table.is_grid else ""
        raise InputError(
            "\n".join([f"{table.name}{header}: {error}", *problems[:MOST_PROBLEMS_LISTED]])
        ) from None

    def read(record: Fields) -> tuple[Fields, dict[str, str]]:
        plan = plan_columns(tuple(record), stated)
        fields = case_fields(record, plan, table.is_grid)
        if not any(field.startswith("input") for _, field in stated):
            refuse_answer_in_input(fields)
        for listed in (record.get(pydantic_evals.COLUMN), shared_evaluators) if evaluates else ():
            assertions = pydantic_evals.assertions_for(listed or [], fields.get("expected"))
            promptfoo.add_assertions(fields, assertions)
        return fields, {column: str(place) for column, place in plan.items()}

    return read


def _with_derived_ids(cases: list[Case]) -> list[Case]:
    """Ids follow what is asked alone, so that mending an expectation keeps a case's history."""
    ids = [derived_id(case.input or case.user or "", case.question) for case in cases]
    uses = Counter(ids)
    return [
        case.replace(id=name if uses[name] == 1 else derived_id(case.input, case.content_hash))
        for case, name in zip(cases, ids, strict=True)
    ]


def _in_file_order(problems: Iterable[str], table: Table) -> list[str]:
    """By line. A fault that many rows share, such as a misspelt header, is told once."""
    place = re.compile(rf"{re.escape(table.name)}, \w+ (\d+):? (?:case (?:'.*?'|\".*?\"): )?")
    alike: dict[str, list[tuple[int, str]]] = {}
    for problem in problems:
        found = place.match(problem)
        line, cause = (int(found[1]), problem[found.end() :]) if found else (1 << 62, problem)
        alike.setdefault(cause, []).append((line, problem))
    told = []
    for (line, first), *others in alike.values():
        if len(others) < 3:
            told += [(line, first), *others]
        else:
            told.append((line, f"{first} The same goes for {len(others):,} more {table.unit}s."))
    return [problem for _, problem in sorted(told)]
