"""A sequence of cases that can be filtered, and saved so that it loads back the same."""

from __future__ import annotations

import json
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from workbench.formats.cases.columns import JSON_MARK, LIST_FIELDS, is_own_column
from workbench.formats.cases.in_memory import is_frame, table_of_dicts, table_of_frame
from workbench.formats.cases.records import cases_in
from workbench.formats.cells import NO_TOOL, is_missing, is_placeholder, plain_name
from workbench.formats.files import replacing, write_text
from workbench.formats.grids import csv_text, is_safe_cell
from workbench.formats.json_text import to_json
from workbench.formats.results.exports import exact_frame
from workbench.formats.tables import YAML_SUFFIXES
from workbench.formats.yaml_text import to_yaml
from workbench.project import StrPath
from workbench.records.case import FIELDS, Case, Suite, refuse_duplicates, suite_of
from workbench.records.errors import InputError, refuse, suggest
from workbench.records.files import File
from workbench.records.hashing import jsonable

if TYPE_CHECKING:
    import pandas as pd

Cases: TypeAlias = "Iterable[Case | Mapping[str, Any]] | pd.DataFrame"
Names = str | int | Iterable[str | int] | None
IDS_SHOWN = 3
SUFFIXES = (".jsonl", ".ndjson", ".json", *YAML_SUFFIXES, ".csv", ".tsv")
SIMPLE_ENTRY = re.compile(r"\w(?:[\w .:/-]*\w)?")


def as_cases(source: Cases, columns: Mapping[str, str]) -> list[Case]:
    """Cases as they are, and the rows of a DataFrame or dicts as those of a file would be read."""
    if is_frame(source):
        return cases_in(table_of_frame(source, columns), columns, None, [])[1]
    if isinstance(source, str | bytes | Case | Mapping) or not isinstance(source, Iterable):
        raise InputError(
            f"cases is {source!r:.80}. Give a list of cases or of dicts, a DataFrame, or "
            "wb.load_cases(path)."
        )
    items: list[Any] = list(source)
    dicts = {place: item for place, item in enumerate(items) if not isinstance(item, Case)}
    for item in dicts.values():
        if not isinstance(item, Mapping):
            raise InputError(f"{item!r:.80} is not a case. Make it with Case(id=, input=).")
    read = iter(cases_in(table_of_dicts(dicts), columns, None, [])[1] if dicts else ())
    return [next(read) if place in dicts else item for place, item in enumerate(items)]


class Dataset(Sequence[Case]):
    """Cases in order.

    Args:
        cases: Cases or dicts, or a DataFrame with a row for each case.
        passing: In a failing-case dataset, the cases that passed when it was selected, so that a
            fix can be checked against them. They are not counted by `len()` or iteration.
    """

    def __init__(self, cases: Cases = (), passing: Cases = ()) -> None:
        try:
            self._cases = tuple(as_cases(cases, {}))
        except InputError as error:
            where = " To pass columns=, read them with wb.load_cases(cases, columns=...)."
            raise InputError(f"{error}{where * ('columns=' in str(error))}") from None
        self.passing = tuple(as_cases(passing, {}))
        self._selected_by = ""
        self.whole: Sequence[Case] = ()
        """The cases that these were selected or sliced from."""
        self.none_was_passing = False
        """Whether these are failing cases, and known to have left no passing one behind."""

    def select(self, *, tags: Names = None, split: Names = None, ids: Names = None) -> Dataset:
        """Keep the cases that meet all that is given.

        Args:
            tags: One tag or several, of which a case must have one. By default, any.
            split: One split or several, in one of which a case must be. By default, any.
            ids: One id or several. By default, any.
        """
        everything = (*self, *self.passing)
        any_tag = _wanted("tag", tags, (tag for case in everything for tag in case.tags))
        splits = _wanted("split", split, (case.split for case in everything if case.split))
        any_id = _wanted("id", ids, (case.id for case in everything))
        chosen = [
            case
            for case in self
            if (not any_tag or any_tag.intersection(map(_folded, case.tags)))
            and (not splits or _folded(case.split or "") in splits)
            and (not any_id or case.id in any_id)
        ]
        if self and not chosen:
            asked = {"tags": any_tag, "split": splits, "ids": any_id}
            terms = " and ".join(f"{key} {sorted(names)}" for key, names in asked.items() if names)
            raise InputError(f"No case has {terms}. Select more widely.")
        selected = self._part(chosen)
        if len(chosen) < len(self):
            terms = ", ".join(filter(None, [self._selected_by, *sorted(splits), *sorted(any_tag)]))
            selected._selected_by = "part" if any_id else terms
        else:
            selected._selected_by = self._selected_by
        return selected

    @property
    def suite(self) -> Suite:
        """The suite that these cases are, or are part of. It is named after their file."""
        return suite_of(self, self._selected_by)

    def _part(self, cases: Iterable[Case]) -> Dataset:
        part = Dataset(cases, self.passing)
        part.whole, part.none_was_passing = self.whole or self._cases, self.none_was_passing
        return part

    def save(self, path: StrPath) -> Path:
        """Write the cases, `passing` too, so that `load_cases` reads them back the same.

        Args:
            path: The file to write. Its suffix chooses JSONL, JSON, YAML, CSV or TSV.
        """
        return _write_cases([*self, *self.passing], path)

    def to_frame(self) -> pd.DataFrame:
        """One row a case, with a column for each field in use and each key of `metadata`."""
        rows = []
        for case in self:
            fields = case.to_dict()
            own = fields.pop("metadata", {}).items()
            rows.append(fields | {f"metadata.{k}" if k in FIELDS else k: v for k, v in own})
        names = dict.fromkeys(["id", "input", *(name for row in rows for name in row)])
        return exact_frame({name: [row.get(name) for row in rows] for name in names})

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> Dataset: ...
    def __getitem__(self, index: int | slice) -> Case | Dataset:
        if isinstance(index, slice):
            return self._part(self._cases[index])
        return self._cases[index]

    def __len__(self) -> int:
        return len(self._cases)

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Dataset, list, tuple)) and self._cases == tuple(other)

    def __add__(self, other: Cases) -> Dataset:
        joined = Dataset([*self, *Dataset(other)])
        counted = {case.id for case in joined}
        passing = (*self.passing, *(other.passing if isinstance(other, Dataset) else ()))
        return Dataset(joined, {c.id: c for c in passing if c.id not in counted}.values())

    def __radd__(self, other: Cases) -> Dataset:
        return Dataset(other) + self

    def __repr__(self) -> str:
        ids = [case.id for case in self._cases[:IDS_SHOWN]] + ["..."] * (len(self) > IDS_SHOWN)
        listed = f": {', '.join(ids)}" if ids else ""
        was_passing = (
            f"; {len(self.passing):,} that were passing ride along" if self.passing else ""
        )
        return f"Dataset({len(self):,} case{'s' * (len(self) != 1)}{listed}{was_passing})"


def _wanted(kind: str, names: Names, present: Iterable[str]) -> set[str]:
    if names is None:
        return set()
    wanted = [str(names)] if isinstance(names, (str, int)) else [str(name) for name in names]
    spelling = str if kind == "id" else _folded
    known = {spelling(name): name for name in present}
    refuse(
        f"No case has the {kind} {name!r}. {suggest(name, known.values())}"
        for name in [name for name in wanted if spelling(name) not in known][:20]
    )
    return set(map(spelling, wanted))


def _folded(name: str) -> str:
    """A case tagged "Smoke" must not drop out of the smoke tests unseen."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _write_cases(cases: Sequence[Case], path: StrPath) -> Path:
    refuse_duplicates(cases)
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"Cannot save cases as {path}. End it in .jsonl, .json, .yaml or .csv.")
    records = case_records(cases, path)
    if suffix in (".jsonl", ".ndjson"):
        text = "".join(f"{to_json(record)}\n" for record in records)
    elif suffix == ".json":
        text = f"{to_json(records, indent=2)}\n"
    elif suffix in YAML_SUFFIXES:
        if re.search("[\ud800-\udfff]", json.dumps(records, ensure_ascii=False)):
            raise InputError("YAML cannot hold a lone surrogate. Save these cases as .jsonl.")
        text = to_yaml(records)
    else:
        everywhere = set.intersection(*(set(case.metadata) for case in cases)) if cases else set()
        rows = [case_cells(record, everywhere) for record in records]
        header = list(dict.fromkeys(["id", "input", *(name for row in rows for name in row)]))
        grid = [header, *([row.get(name, "") for name in header] for row in rows)]
        text = "\ufeff" + csv_text(grid, "," if suffix == ".csv" else "\t")
    return write_text(path, text)


def case_records(cases: Iterable[Case], path: StrPath) -> list[dict[str, Any]]:
    """The cases as JSON data for the case file at `path`, from which their files' paths lead."""
    target = Path(path).expanduser().absolute()
    path_of = cache(partial(_path_from, target))
    return [
        jsonable(
            case.to_dict()
            | ({"files": [path_of(f, f.origin) for f in case.files]} if case.files else {})
        )
        for case in cases
    ]


def _path_from(case_file: Path, file: File, place: Path) -> str:
    """A file that is no longer in its place is written out beside the cases."""
    if not file.is_at(place):
        place = case_file.with_suffix(".files") / file.sha256[:12] / file.name
        with replacing(place) as draft:
            draft.write_bytes(file.read_bytes())
    place = place.parent.resolve() / place.name
    is_on_the_drive = place.drive == case_file.drive
    start = case_file.parent.resolve()
    return Path(os.path.relpath(place, start) if is_on_the_drive else place).as_posix()


def case_cells(record: Mapping[str, Any], bare: Collection[str]) -> dict[str, str]:
    """A record as a row. What plain text would change or run goes in a column marked "(json)".

    Keys of `metadata` get a column of their own name only if in `bare`: an empty cell there reads
    as empty text, while under `metadata.NAME` it reads as no key.
    """
    fields = dict(record)
    metadata = fields.pop("metadata", {})
    if all(SIMPLE_ENTRY.fullmatch(key) for key in metadata):
        fields |= {
            k if k in bare and is_own_column(k) else f"metadata.{k}": v for k, v in metadata.items()
        }
    else:
        fields["metadata"] = metadata
    cells = {}
    for name, value in fields.items():
        if name in LIST_FIELDS:
            cells[name] = list_cell(value)
        elif name in ("checks", "selected_by", "max_tool_calls", "metadata"):
            cells[name] = to_json(value)
        elif _stays_as_text(name, value):
            cells[name] = value
        else:
            cells[name + JSON_MARK] = to_json(value)
    return cells


def list_cell(entries: Sequence[str]) -> str:
    simple = all(SIMPLE_ENTRY.fullmatch(entry) for entry in entries)
    cell = "; ".join(entries)
    reads_as_empty = is_placeholder(cell) or is_missing(cell) or plain_name(cell) in NO_TOOL
    return cell if simple and not reads_as_empty else to_json(entries)


def _stays_as_text(name: str, value: Any) -> bool:
    if not (isinstance(value, str) and value.strip() and is_safe_cell(value)):
        return False
    if name == "rubric":
        return not is_placeholder(value)
    if name == "input":
        return not value.lstrip().startswith("[")
    return name not in ("id", "split") or value == value.strip()
