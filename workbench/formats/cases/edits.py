"""Edit the user's case file in place, changing only what has to change."""

from __future__ import annotations

import codecs
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from workbench.formats.cases import text_edits
from workbench.formats.cases.dataset import Dataset
from workbench.formats.cases.reader import read_cases
from workbench.formats.cases.text_edits import Edit
from workbench.formats.files import is_packed, read_text, replacing
from workbench.formats.tables import Table
from workbench.project import StrPath, locate
from workbench.records.case import Case, refuse_duplicates
from workbench.records.errors import InputError
from workbench.records.hashing import digest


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
        edits = text_edits.tagging(text, table, column, {row: c.tags for row, c in tagged.items()})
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
        _apply(file, _edited(text, text_edits.appending(text, table, new)), [*old, *new], remedy)
    return file


def _editable_text(file: Path, table: Table, remedy: str) -> str:
    if is_packed(file) or (table.is_grid and not table.delimiter):
        raise InputError(f"{file} is not plain text, so it cannot be edited without loss. {remedy}")
    return read_text(file)


def _edited(text: str, edits: Iterable[Edit]) -> str:
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    result, done = io.StringIO(newline=""), 0
    for start, end, new in sorted(edits, key=lambda edit: edit.start):
        result.write(text[done:start] + new.replace(text_edits.NEWLINE, newline))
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
    return digest(case.to_dict() | {"metadata": metadata})
