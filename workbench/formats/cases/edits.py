"""Edit the user's case file in place, changing only what has to change."""

from __future__ import annotations

import codecs
import io
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from workbench.formats.cases.columns import JSON_MARK, Place, plan_columns
from workbench.formats.cases.dataset import Dataset, case_cells, case_records, list_cell
from workbench.formats.cases.reader import read_cases
from workbench.formats.cells import plain_name
from workbench.formats.files import is_packed, read_text, replacing
from workbench.formats.grids import csv_text, guard
from workbench.formats.json_text import Located, items, members, to_json
from workbench.formats.tables import Table
from workbench.formats.yaml_text import to_yaml
from workbench.project import StrPath, locate
from workbench.records.case import Case, refuse_duplicates
from workbench.records.errors import InputError
from workbench.records.hashing import digest

NEWLINE = "\0"
"""Stands for the file's own line ending, apart from any line break inside a cell."""


def add_tag(
    path: StrPath, ids: str | Iterable[str], tag: str, columns: Mapping[str, str] | None = None
) -> list[str]:
    """Tag the cases with these ids. Returns the ids of those that did not have the tag yet."""
    if not tag.strip():
        raise InputError("The tag is blank. Give it a name, such as 'regression'.")
    file = locate(path)
    table, cases, filled = read_cases(file, columns)
    wanted = [ids] if isinstance(ids, str) else list(ids)
    chosen = {case.id for case in Dataset(cases).select(ids=wanted)} if wanted else set()
    tagged = {
        row: case.replace(tags=(*case.tags, tag))
        for row, case in enumerate(cases)
        if case.id in chosen and tag not in case.tags
    }
    changed = [case.id for case in tagged.values()]
    if tagged:
        remedy = f"Add the tag {tag!r} by hand to: {', '.join(changed)}."
        text = _editable_text(file, table, remedy)
        column = next((name for name, field in filled.items() if field == "tags"), "tags")
        edits = _tagging(text, table, column, {row: c.tags for row, c in tagged.items()})
        after = [tagged.get(row, case) for row, case in enumerate(cases)]
        _apply(file, _edited(text, edits), after, remedy, columns)
    return changed


def append_cases(path: StrPath, cases: Iterable[Case]) -> Path:
    """Add cases at the end of a case file, which is made if there is none."""
    file, new = locate(path), list(cases)
    if not file.exists() or file.stat().st_size == 0:
        return Dataset(new).save(file)
    table, old, columns = read_cases(file)
    if "id" not in columns.values():
        raise InputError(f"The cases in {file} have no ids. Add ids, or use a file of its own.")
    refuse_duplicates([*old, *new])
    if new:
        remedy = "Save the new cases in a file of their own."
        text = _editable_text(file, table, remedy)
        edits = _appending(text, table, case_records(new, file))
        _apply(file, _edited(text, edits), [*old, *new], remedy)
    return file


def _editable_text(file: Path, table: Table, remedy: str) -> str:
    if is_packed(file) or (table.is_grid and not table.delimiter):
        raise InputError(f"{file} is not plain text, so it cannot be edited without loss. {remedy}")
    return read_text(file)


def _edited(text: str, edits: Iterable[Edit]) -> str:
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    result, done = io.StringIO(newline=""), 0
    for start, end, new in sorted(edits, key=lambda edit: edit.start):
        result.write(text[done:start] + new.replace(NEWLINE, newline))
        done = end
    return result.getvalue() + text[done:]


def _apply(
    file: Path,
    text: str,
    wanted: Sequence[Case],
    remedy: str,
    columns: Mapping[str, str] | None = None,
) -> None:
    """The edit stands only if the file then reads as exactly the cases that are wanted."""
    with file.open("rb") as stream:
        marked = stream.read(3) == codecs.BOM_UTF8
    with replacing(file) as draft:
        draft.write_bytes(text.encode("utf-8-sig" if marked else "utf-8", "backslashreplace"))
        try:
            found = read_cases(draft, columns)[1]
            matches = list(map(_content, found)) == list(map(_content, wanted))
        except InputError:
            matches = False
        if not matches:
            raise InputError(
                f"{file} is laid out in a way that cannot take this edit without loss, so it was "
                f"left as it is. {remedy}"
            )


def _content(case: Case) -> str:
    """Neither an empty cell nor the input under its column's name adds anything."""
    metadata = {key: value for key, value in case.metadata.items() if value not in ("", case.input)}
    return digest(case.to_dict() | {"metadata": metadata, "files": [f.sha256 for f in case.files]})


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def _tagging(text: str, table: Table, column: str, tags: Mapping[int, Sequence[str]]) -> list[Edit]:
    """Give each row in `tags` those tags, of which the last is new. A grid has them in `column`."""
    if table.is_grid:
        grid = _GridText(text, table)
        edits = grid.add_columns([column])
        return edits + [grid.set_cell(row, column, list_cell(new)) for row, new in tags.items()]
    tag = _tag_yaml if table.format == "YAML" else _tag_json
    return [tag(text, table.places[row], new) for row, new in tags.items()]


def _appending(text: str, table: Table, records: Sequence[Mapping[str, Any]]) -> list[Edit]:
    if table.is_grid:
        return _GridText(text, table).append(records)
    last = table.places[-1]
    if table.format == "JSONL":
        return [_lines_at_end(text, list(map(to_json, records)))]
    if table.format == "JSON":
        indent = _indent_at(text, last.start)
        step = 2 if "\n" in text[last.start : last.end] else None
        blocks = [textwrap.indent(to_json(record, step), indent) for record in records]
        return [_insert(last.end, "".join(f",\n{block}" for block in blocks))]
    line_start = text.rfind("\n", 0, last.start_mark.index) + 1
    dash = text.rfind("-", 0, last.start_mark.index)
    indent = _indent_at(text, max(dash, 0) if text[line_start:].lstrip()[0] != "-" else line_start)
    block = "".join(f"\n{indent}{line}" for line in to_yaml(records).split("\n")[:-1])
    return [_insert(_end_of_line(text, _end_of_node(text, last)), block)]


def _insert(place: int, text: str) -> Edit:
    return Edit(place, place, text.replace("\n", NEWLINE))


def _lines_at_end(text: str, lines: Sequence[str]) -> Edit:
    opening = "" if text.endswith(("\n", "\r")) else NEWLINE
    return Edit(len(text), len(text), opening + "".join(line + NEWLINE for line in lines))


def _indent_at(text: str, place: int) -> str:
    line = text[text.rfind("\n", 0, place) + 1 : _end_of_line(text, place)]
    return line[: len(line) - len(line.lstrip())]


def _end_of_line(text: str, place: int) -> int:
    found = re.compile(r"\r?\n").search(text, place)
    return found.start() if found else len(text)


def _tag_json(text: str, record: Located, tags: Sequence[str]) -> Edit:
    fields = members(text, record)
    old = next((span for name, span in fields.items() if plain_name(name) == "tags"), None)
    if old and not (isinstance(old.value, list) and old.value):
        return Edit(old.start, old.end, to_json(tags))
    parts = list(items(text, old or record))
    own_lines = "\n" in text[(old or record).start : parts[0].start]
    gap = f"\n{_indent_at(text, parts[0].start)}" if own_lines else " "
    added = to_json(tags[-1]) if old else f'"tags": {to_json(tags)}'
    return _insert(parts[-1].end, f",{gap}{added}")


def _tag_yaml(text: str, record: yaml.MappingNode, tags: Sequence[str]) -> Edit:
    start, end = record.start_mark.index, record.end_mark.index
    own = [(key, value) for key, value in record.value if start <= key.start_mark.index < end]
    listed = f"[{', '.join(map(_yaml_entry, tags))}]"
    for key, old in own:
        if plain_name(key.value) != "tags":
            continue
        if old.start_mark.index < key.start_mark.index:  # an alias, which other cases share
            return Edit(key.end_mark.index, _end_of_line(text, key.end_mark.index), f": {listed}")
        if not (isinstance(old, yaml.SequenceNode) and old.value):
            return Edit(key.end_mark.index, old.end_mark.index, f": {listed}")
        last = _end_of_node(text, old.value[-1])
        if old.flow_style:
            return _insert(last, f", {_yaml_entry(tags[-1])}")
        entry = f"\n{_indent_at(text, old.value[-1].start_mark.index)}- {_yaml_entry(tags[-1])}"
        return _insert(_end_of_line(text, last), entry)
    key, value = own[0]
    if record.flow_style:
        return _insert(value.end_mark.index, f", tags: {listed}")
    after = max(key.end_mark.index, _end_of_node(text, value))
    return _insert(_end_of_line(text, after), f"\n{' ' * key.start_mark.column}tags: {listed}")


def _yaml_entry(tag: str) -> str:
    return tag if re.fullmatch(r"[\w-]+", tag) and to_yaml([tag]) == f"- {tag}\n" else to_json(tag)


def _end_of_node(text: str, node: Any) -> int:
    """Just after a node's last character. A block's own end lies past the comments after it."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        start: int = node.start_mark.index
        return start + len(text[start : node.end_mark.index].rstrip())
    is_mapping = isinstance(node, yaml.MappingNode)
    children = [part for pair in node.value for part in pair] if is_mapping else node.value
    return max(_end_of_node(text, child) for child in children)


class _GridText:
    """Where the cells of a CSV file stand in its text."""

    def __init__(self, text: str, table: Table) -> None:
        self.text, self.table, self.columns = text, table, list(table.columns)
        lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|$)", text)
        self.line_starts = [0, 0, *accumulate(map(len, lines))]
        self.cell = re.compile(rf' *"(?:[^"]|"")*+"|[^{table.delimiter}\r\n]*')

    def add_columns(self, names: Sequence[str]) -> list[Edit]:
        """Widen the header and each row, so that the file stays rectangular for other readers."""
        new = [name for name in names if name not in self.columns]
        width = len(self.columns)
        self.columns += new
        if not new:
            return []
        edits = [self._widen(self.table.header_line or 1, width, new)]
        return edits + [self._widen(line, width, [""] * len(new)) for line in self.table.lines]

    def set_cell(self, row: int, column: str, value: str) -> Edit:
        spans = list(self._cells(self.table.lines[row]))
        position, cell = self.columns.index(column), self._row([value])
        if position >= len(self.table.columns):  # it follows the delimiter that `_widen` adds
            end = spans[: len(self.table.columns)][-1][1]
            return Edit(end, end, cell)
        if position < len(spans):
            return Edit(*spans[position], cell)
        padding = self.table.delimiter * (position - len(spans) + 1)
        return Edit(spans[-1][1], spans[-1][1], padding + cell)

    def append(self, records: Sequence[Mapping[str, Any]]) -> list[Edit]:
        named = tuple(filter(None, self.columns))
        plan = plan_columns(named)
        column_of = {target: column for column, target in plan.items() if JSON_MARK not in column}
        rows = []
        for record in records:
            cells = case_cells(record, named)
            parts = record["input"] if isinstance(record["input"], dict) else {}
            if parts and all(Place("input", key) in column_of for key in parts):
                del cells[f"input{JSON_MARK}"]
                cells |= {column_of[Place("input", k)]: guard(str(v)) for k, v in parts.items()}
            rows.append({column_of.get(Place(name), name): cell for name, cell in cells.items()})
        edits = self.add_columns(list({name: None for row in rows for name in row}))
        lines = [self._row([row.get(name, "") for name in self.columns]) for row in rows]
        return [*edits, _lines_at_end(self.text, lines)]

    def _widen(self, line: int, width: int, cells: Sequence[str]) -> Edit:
        spans = list(self._cells(line))[:width]
        added = self._row([""] * (width - len(spans) + 1) + list(cells))
        return Edit(spans[-1][1], spans[-1][1], added)

    def _row(self, cells: Sequence[str]) -> str:
        return csv_text([cells], self.table.delimiter).removesuffix("\r\n")

    def _cells(self, line: int) -> Iterator[tuple[int, int]]:
        start = self.line_starts[line]
        while found := self.cell.match(self.text, start):
            yield found.span()
            if not self.text.startswith(self.table.delimiter, found.end()):
                return
            start = found.end() + 1
