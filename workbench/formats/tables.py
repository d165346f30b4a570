"""One reader of records for JSONL, JSON, YAML, CSV, TSV and Excel files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import yaml

from workbench.formats.cells import name_key
from workbench.formats.files import read_text, suffix_of
from workbench.formats.grids import Grid, read_csv, read_workbook
from workbench.formats.json_text import items, json_values, members, parse_json
from workbench.formats.yaml_text import parse_yaml, yaml_documents
from workbench.project import StrPath, locate
from workbench.records.errors import InputError, refuse
from workbench.records.hashing import jsonable

if TYPE_CHECKING:
    import pandas as pd

JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
YAML_SUFFIXES = (".yaml", ".yml")
CSV_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
FRAME, LIST = "DataFrame", "list"
"""The formats of tables that come from memory."""
RECORD_KEYS = frozenset({"input", "question", "prompt", "vars", "case_id", "passed", "reward"})
# Keys under which a document may keep its list of records.
WRAPPERS = (
    *("cases", "tests", "test_cases", "goldens", "examples", "samples", "trials", "labels"),
    *("results", "records", "rows", "items", "data"),
)


class Record(NamedTuple):
    fields: dict[str, Any]
    where: str
    """Such as "cases.csv, line 4"."""


@dataclass(frozen=True, slots=True)
class Table:
    """A file's records. In a grid (CSV or workbook) a row is a list of text; else a mapping."""

    name: str
    format: str
    columns: list[str]
    rows: Sequence[Any]
    lines: Sequence[int]
    header_line: int | None = None
    delimiter: str = ""
    document: Mapping[str, Any] | None = None
    """The mapping round the records, where the file has one."""
    places: Sequence[Any] = ()
    """Each record's JSON span or YAML node, for editing it in place."""
    unit: str = "line"

    @property
    def is_grid(self) -> bool:
        return self.header_line is not None

    @property
    def has_cells(self) -> bool:
        """Whether all rows share one header, and their text is as people type it in a cell."""
        return self.is_grid or self.format == FRAME

    def where(self, index: int) -> str:
        return f"{self.name}, {self.unit} {self.lines[index]}"

    def column(self, name: str) -> list[Any]:
        """One value a row; None where a record has no such key."""
        if self.is_grid:
            position = self.columns.index(name)
            return [row[position] for row in self.rows]
        return [row.get(name) for row in self.rows]

    def records(self) -> Iterator[Record]:
        for index, row in enumerate(self.rows):
            fields = dict(zip(self.columns, row, strict=True)) if self.is_grid else row
            fields.pop("", None)
            yield Record(fields, self.where(index))


def read_table(
    path: StrPath,
    headers: Iterable[str] = (),
    problems: list[str] | None = None,
    sheet: str | None = None,
) -> Table:
    """The records of a file, in the format that its suffix names.

    `headers` are names that the header is likely to have, which tell it from a title.
    Bad rows are refused together, or added to `problems` for a caller that will find more.
    """
    file, found = locate(path), [] if problems is None else problems
    name, suffix = str(path), suffix_of(file)
    known = set(map(name_key, headers)) - {""}
    if sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise InputError(f"{name} is not a workbook, so it has no sheet {sheet!r}. Name no sheet.")
    if suffix in WORKBOOK_SUFFIXES:
        table = _grid_table(read_workbook(file, known, sheet), name, found)
    elif suffix in CSV_SUFFIXES:
        table = _grid_table(read_csv(read_text(file), name, known), name, found)
    elif suffix in JSON_SUFFIXES:
        table = _json_table(read_text(file), name, known, found)
    elif suffix in YAML_SUFFIXES:
        table = _yaml_table(read_text(file), name, known, found)
    else:
        raise InputError(
            f"{name} is {'a folder' if file.is_dir() else 'not in a known format'}. Give a file "
            "that ends in .jsonl, .json, .yaml, .csv, .tsv or .xlsx."
        )
    if problems is None:
        refuse(found)
    return table


def frame_table(frame: pd.DataFrame) -> Table:
    """A DataFrame's rows as JSON data, with None for a missing value."""
    columns = named_columns(frame)
    values: list[Any] = [
        jsonable(column.astype(object).where(column.notna(), None).tolist())
        for column in columns.values()
    ]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]
    return Table("the DataFrame", FRAME, list(columns), rows, range(len(rows)), unit="row")


def named_columns(frame: pd.DataFrame) -> dict[str, pd.Series[Any]]:
    """A named index counts as a column: Phoenix keeps its ids there."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(name).strip() for name in frame.columns]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"The DataFrame has two columns called {min(repeated)!r}. Rename one.")
    return {name: column for name, (_, column) in zip(names, frame.items(), strict=True)}


def read_document(path: StrPath) -> Any:
    """The one value in a YAML or JSON file. A key that is given twice is refused."""
    file = locate(path)
    parse = parse_json if suffix_of(file) in JSON_SUFFIXES else parse_yaml
    return parse(read_text(file), str(path))


def stem_of(path: StrPath) -> str:
    """A file's name without its format: "night" for "runs/night.csv.gz"."""
    return Path(Path(path).name.removesuffix(".gz")).stem


def _grid_table(grid: Grid, name: str, problems: list[str]) -> Table:
    unit = "line" if grid.delimiter else "row"
    header = grid.rows[0] if grid.rows else []
    columns = [cell.strip().strip("\ufeff\u200b") for cell in header]
    while columns and not columns[-1]:
        columns.pop()
    header_line, width = grid.lines[0] if grid.rows else 1, len(columns)
    refuse(
        f"{name}, {unit} {header_line}: the column {column!r:.80} is given twice. Rename one."
        for column, count in Counter(filter(None, columns)).items()
        if count > 1
    )
    rows, lines = [], []
    for row, line in zip(grid.rows, grid.lines, strict=True):
        if row == header or not (row and (row[0].strip() or "".join(row).strip())):
            continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                problems.append(
                    f"{name}, {unit} {line}: there are {len(row)} cells under {width} headers. "
                    "Name the extra column, or put quotes round a cell that holds the delimiter."
                )
                continue
            row = row[:width] + [""] * (width - len(row))
        rows.append(row)
        lines.append(line)
    return Table(name, grid.format, columns, rows, lines, header_line, grid.delimiter, unit=unit)


def _path_to_records(value: Any, known: Container[str]) -> list[str]:
    """The keys that lead from a document to its list of records; none if it is itself one."""
    if not isinstance(value, dict) or not RECORD_KEYS.isdisjoint(value):
        return []
    lists = [k for k, v in value.items() if isinstance(v, list) and (not v or type(v[0]) is dict)]
    for key in WRAPPERS:
        if key in lists:
            return [key]
        if deeper := _path_to_records(value.get(key), ()):
            return [key, *deeper]
    is_wrapper = known and len(lists) == 1 and not _has_known_key(value, known)
    return lists if is_wrapper and isinstance(lists[0], str) else []


def _has_known_key(value: Any, known: Container[str]) -> bool:
    return isinstance(value, dict) and any(name_key(str(key)) in known for key in value)


def _is_keyed_by_id(value: Any, known: Container[str]) -> bool:
    """As in {"refund": {"input": ...}, "hours": {"input": ...}}."""
    if not isinstance(value, dict) or not value or not RECORD_KEYS.isdisjoint(value):
        return False
    return all(_has_known_key(record, known) for record in value.values())


def _json_table(text: str, name: str, known: Container[str], problems: list[str]) -> Table:
    spans = json_values(text, name, problems)
    kind, document = "JSONL", None
    if len(spans) == 1:
        [span] = spans
        for key in _path_to_records(span.value, known):
            document, span = spans[0].value, members(text, span)[key]
        if isinstance(span.value, list):
            kind, spans = "JSON", list(items(text, span))
        elif _is_keyed_by_id(span.value, known):
            keyed = members(text, span).items()
            kind, spans = "JSON", [s._replace(value={"id": key, **s.value}) for key, s in keyed]
    entries, line, counted = [], 1, 0
    for span in spans:
        line += text.count("\n", counted, span.start)
        counted = span.start
        entries.append((span.value, line, span))
    return _document_table(name, kind, entries, document, problems)


def _yaml_table(text: str, name: str, known: Container[str], problems: list[str]) -> Table:
    entries, document = [], None
    for value, node in yaml_documents(text, name):
        for key in _path_to_records(value, known):
            document = document or value
            value, node = value[key], {k.value: child for k, child in node.value}[key]
        pairs = [(value, node)]
        if isinstance(value, list) and node.tag.endswith(":seq"):
            pairs = list(zip(value, node.value, strict=True))
        elif _is_keyed_by_id(value, known):
            keyed = zip(value.values(), node.value, strict=False)
            pairs = [({"id": key.value, **record}, place) for record, (key, place) in keyed]
        entries += [(_as_typed(r, n), n.start_mark.line + 1, n) for r, n in pairs if r is not None]
    return _document_table(name, "YAML", entries, document, problems)


def _as_typed(record: Any, node: yaml.Node) -> Any:
    """`expected:` with nothing after it is an empty cell, while `expected: null` is a value."""
    if not isinstance(record, dict):
        return record
    unset = {key.value for key, child in node.value if child.value == "" and "null" in child.tag}
    return {str(key): value for key, value in record.items() if key not in unset}


def _document_table(
    name: str,
    kind: str,
    entries: Sequence[tuple[Any, int, Any]],
    document: Mapping[str, Any] | None,
    problems: list[str],
) -> Table:
    problems += [
        f"{name}, line {line}: {value!r:.60} is not a record. Give named fields, such as "
        '{"id": "a", "input": "Hello"}.'
        for value, line, _ in entries
        if not isinstance(value, dict)
    ]
    kept = [entry for entry in entries if isinstance(entry[0], dict)]
    rows, lines, places = zip(*kept, strict=True) if kept else ((), (), ())
    columns = list({key: None for row in rows for key in row})
    table = Table(name, kind, columns, rows, lines, document=document, places=places)
    if len(set(lines)) < len(lines):  # a line with several records on it says too little
        return replace(table, lines=range(1, len(rows) + 1), unit="record")
    return table
