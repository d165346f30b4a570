"""A DataFrame or a list of dicts as a table of cases, which is then read as a file's is."""

from __future__ import annotations

import datetime
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

from workbench.formats.cases.columns import is_own_column, names_an_id
from workbench.formats.cells import name_key
from workbench.formats.columns import mentioned_in
from workbench.formats.tables import FRAME, LIST, Table, named_columns
from workbench.records.case import is_gap
from workbench.records.errors import InputError
from workbench.records.files import File
from workbench.records.hashing import jsonable
from workbench.records.limits import size_problem

if TYPE_CHECKING:
    import pandas as pd

GAP = float("nan")


def is_frame(source: object) -> TypeGuard[pd.DataFrame]:
    """Without importing pandas."""
    return hasattr(type(source), "iloc") and hasattr(type(source), "columns")


def table_of_frame(frame: pd.DataFrame, stated: Mapping[str, str]) -> Table:
    """Every row has every column, with NaN in an empty cell. Empty rows are left out."""
    if "id" not in map(name_key, mentioned_in(stated)) and _has_ids_in_its_index(frame):
        frame = frame.rename_axis("id")
    columns = {name: _cells(column) for name, column in named_columns(frame).items()}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    kept = [n for n, row in enumerate(rows) if any(cell is not GAP for cell in row.values())]
    return Table("the DataFrame", FRAME, list(columns), [rows[n] for n in kept], kept, unit="row")


def table_of_dicts(records: Mapping[int, Mapping[Any, Any]]) -> Table:
    """`records` has each by its place in the list."""
    rows = [{str(name): _plain(value) for name, value in own.items()} for own in records.values()]
    columns = list({name: None for row in rows for name in row})
    return Table("the list", LIST, columns, rows, list(records), unit="item")


def _has_ids_in_its_index(frame: pd.DataFrame) -> bool:
    """Not if a column has them, or the index is row numbers, or is named as another field."""
    name = frame.index.name
    if frame.index.nlevels > 1 or names_an_id(map(str, frame.columns)):
        return False
    return frame.index.inferred_type != "integer" if name is None else is_own_column(str(name))


def _cells(column: pd.Series[Any]) -> Sequence[Any]:
    gaps = column.isna().tolist()
    cells = [GAP if gap else _plain(v) for v, gap in zip(column.tolist(), gaps, strict=True)]
    # pandas makes 30.0 of 30 in a column with a gap.
    is_whole = column.dtype.kind == "f" and all(c is GAP or c.is_integer() for c in cells)
    return [c if c is GAP else int(c) for c in cells] if is_whole and any(gaps) else cells


def _plain(cell: Any) -> Any:
    if isinstance(cell, list | tuple | Mapping) and (problem := size_problem(cell)):
        raise InputError(f"A case cannot be read: {problem}. Flatten or shorten it.")
    return _converted(cell)


def _converted(value: Any) -> Any:
    """NumPy's values, tuples, sets, paths and dates as a file would give them. Checks stay."""
    if isinstance(value, Mapping):
        return {key: _converted(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_converted, value))
    if is_gap(value):
        return GAP
    if hasattr(type(value), "tolist"):
        return _converted(value.tolist())
    if isinstance(value, os.PathLike) and not isinstance(value, File):
        return os.fspath(value)
    return jsonable(value) if isinstance(value, set | frozenset | datetime.date) else value
