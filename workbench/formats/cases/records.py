"""From the records of a table, ours or another tool's, to cases."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.formats.cases import promptfoo, pydantic_evals
from workbench.formats.cases.columns import (
    check_header,
    is_own_column,
    names_a_check,
    names_an_input,
    plan_columns,
)
from workbench.formats.cases.fields import case_fields, refuse_answer_in_input
from workbench.formats.columns import mentioned_in
from workbench.formats.tables import FRAME, LIST, Table
from workbench.records.case import Case, derived_id, is_gap, refuse_duplicates
from workbench.records.errors import MOST_PROBLEMS_LISTED, InputError, refuse
from workbench.records.files import File, files_in

Fields = dict[str, Any]
NO_ID = "(no id)"
TOTAL = re.compile(
    r"(?:(?:grand |sub)?total(?: cases| tests| questions| rows)?|count|合计|总计|共)[\s:：=]*(\d+)"
    r"\s*(?:(?:test )?cases|tests|questions|rows|条|个)?",
    re.IGNORECASE,
)


def cases_in(
    table: Table, given: Mapping[str, str], folder: Path | None, problems: list[str]
) -> tuple[Table, list[Case], dict[str, str]]:
    """The table as it was understood, the case in each row, and the field that each column fills.

    Args:
        table: The records, from a file or from memory.
        given: The user's `columns`.
        folder: Where the paths under `files` lead from. With None, as for `Case(files=)`.
        problems: Those found so far, to be refused together with the rest.
    """
    table = _opened(_without_totals(table), given)
    read = _record_reader(table, given, problems)
    columns: dict[str, str] = {}
    drafts = []
    read_files = files_in(folder) if folder else None
    for record, where in table.records():
        try:
            fields, targets = read(record)
            columns |= targets
            drafts.append((with_files(fields, read_files) if read_files else fields, where))
        except InputError as error:
            case = f"case {str(record['id'])!r}: " if _has_an_id(record) else ""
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
    return table, cases, columns


def _has_an_id(record: Fields) -> bool:
    return bool(record.get("id")) and not is_gap(record["id"])


def _without_gaps(record: Fields, table: Table) -> Fields:
    """In memory, NaN stands for an empty cell."""
    if table.format not in (FRAME, LIST):
        return record
    return {column: value for column, value in record.items() if not is_gap(value)}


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
    if not table.has_cells:
        return table
    kept: list[int] = []
    for index, row in enumerate(table.rows):
        given = row if table.is_grid else _without_gaps(row, table).values()
        cells = [text for cell in given if (text := str(cell).strip())]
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
        return lambda record: promptfoo.read_test(_without_gaps(record, table), table)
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
        record = _without_gaps(record, table)
        fields = case_fields(record, plan, table.has_cells)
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
