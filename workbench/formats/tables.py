"""One reader of records for JSONL, JSON, YAML, CSV, TSV and Excel files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from workbench.formats.cells import parse_outcome, plain_name
from workbench.formats.files import read_text, suffix_of
from workbench.formats.grids import Grid, read_csv, read_workbook
from workbench.formats.json_text import Span, items, json_values, members, parse_json
from workbench.formats.yaml_text import parse_yaml, yaml_documents
from workbench.project import StrPath, locate
from workbench.records.errors import InputError, refuse

__all__ = [
    "Record",
    "Table",
    "parse_outcome",
    "plain_name",
    "read_document",
    "read_records",
    "read_table",
]

JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
YAML_SUFFIXES = (".yaml", ".yml")
CSV_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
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


def read_records(path: StrPath, known: Collection[str] = ()) -> list[Record]:
    """Each record with its place. `known` is as for `read_table`."""
    return list(read_table(path, known).records())


def read_table(
    path: StrPath, known: Collection[str] = (), problems: list[str] | None = None
) -> Table:
    """The records of a file, in the format that its suffix names.

    `known` holds plain names that the header is likely to have, which tell it from a title.
    Bad rows are refused together, or added to `problems` for a caller that will find more.
    """
    file, found = locate(path), [] if problems is None else problems
    name, suffix = str(path), suffix_of(file)
    if suffix in WORKBOOK_SUFFIXES:
        table = _grid_table(read_workbook(file, known), name, found)
    elif suffix in CSV_SUFFIXES:
        table = _grid_table(read_csv(read_text(file), name, known), name, found)
    elif suffix in JSON_SUFFIXES:
        table = _json_table(read_text(file), name, found)
    elif suffix in YAML_SUFFIXES:
        table = _yaml_table(read_text(file), name, found)
    else:
        raise InputError(
            f"{name} is {'a folder' if file.is_dir() else 'not in a known format'}. Give a file "
            "that ends in .jsonl, .json, .yaml, .csv, .tsv or .xlsx."
        )
    if problems is None:
        refuse(found)
    return table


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


def _path_to_records(value: Any) -> list[str]:
    """The keys that lead from a document to its list of records; none if it is itself one."""
    if isinstance(value, dict) and not {"input", "case_id", "passed"} & value.keys():
        for key in WRAPPERS:
            inner = value.get(key)
            if isinstance(inner, list) and all(isinstance(item, dict) for item in inner[:1]):
                return [key]
            if deeper := _path_to_records(inner):
                return [key, *deeper]
    return []


def _json_table(text: str, name: str, problems: list[str]) -> Table:
    spans = json_values(text, name, problems)
    kind, document = "JSONL", None
    if len(spans) == 1:
        for key in _path_to_records(spans[0].value):
            document = document or spans[0].value
            spans = [members(text, spans[0])[key]]
        if isinstance(spans[0].value, list):
            kind, spans = "JSON", list(items(text, spans[0]))
    lines, line, counted = [], 1, 0
    for span in spans:
        line += text.count("\n", counted, span.start)
        counted = span.start
        lines.append(line)
    entries = zip([span.value for span in spans], lines, spans, strict=True)
    return _document_table(name, kind, list(entries), document, problems)


def _yaml_table(text: str, name: str, problems: list[str]) -> Table:
    entries, document = [], None
    for value, node in yaml_documents(text, name):
        for key in _path_to_records(value):
            document = document or value
            value, node = value[key], {k.value: child for k, child in node.value}[key]
        pairs = zip(value, node.value, strict=True) if isinstance(value, list) else [(value, node)]
        for record, place in pairs:
            if isinstance(record, dict) and isinstance(place, yaml.MappingNode):
                # `expected:` with nothing after it is an empty cell; `expected: null` is a value.
                unset = {k.value for k, v in place.value if v.value == "" and "null" in v.tag}
                record = {str(k): v for k, v in record.items() if k not in unset}
            if record is not None:
                entries.append((record, place.start_mark.line + 1, place))
    return _document_table(name, "YAML", entries, document, problems)


def _document_table(
    name: str,
    kind: str,
    entries: Sequence[tuple[Any, int, Span | yaml.Node]],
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
    rows, lines, places = ([entry[part] for entry in kept] for part in range(3))
    columns = list({key: None for row in rows for key in row})  # type: ignore[union-attr]
    return Table(name, kind, columns, rows, lines, document=document, places=places)  # type: ignore[arg-type]
