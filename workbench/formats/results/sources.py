"""Open one source of results, whichever tool wrote it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from workbench.formats.files import suffix_of
from workbench.formats.results import inspect_logs, promptfoo
from workbench.formats.results.columns import KNOWN_HEADERS
from workbench.formats.results.recorded import Recorded
from workbench.formats.results.table import read_trial_table
from workbench.formats.tables import Table, read_table
from workbench.project import StrPath, locate
from workbench.records.errors import InputError, refuse
from workbench.records.hashing import jsonable

if TYPE_CHECKING:
    import pandas as pd


def read_source(source: StrPath | pd.DataFrame, columns: Mapping[str, str]) -> Recorded:
    problems: list[str] = []
    if not isinstance(source, (str, os.PathLike)):
        table = _frame_table(source)
    elif suffix_of(locate(source)) == ".eval":
        with _expecting("an Inspect log", str(source)):
            return inspect_logs.read_archive(locate(source))
    else:
        table = read_table(source, {*KNOWN_HEADERS, *columns.values()}, problems)
    document = table.document or (table.rows[0] if table.rows else {})
    if inspect_logs.is_log(document):
        refuse(problems)
        with _expecting("an Inspect log", table.name):
            return inspect_logs.read_log(document, table.name)
    if promptfoo.holds_results(table):
        refuse(problems)
        with _expecting("promptfoo's results", table.name):
            return promptfoo.read_results(table)
    if not table.rows:
        refuse(problems or [f"{table.name} holds no trials. Give one row for each trial."])
    return read_trial_table(table, columns, problems)


def _frame_table(frame: pd.DataFrame) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = list(map(str, frame.columns))
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"The DataFrame has two columns called {min(repeated)!r}. Rename one.")
    values: list[Any] = [
        jsonable(column.astype(object).where(column.notna(), None).tolist())
        for _, column in frame.items()
    ]
    rows = [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]
    return Table("the DataFrame", "DataFrame", names, rows, range(len(rows)), unit="row")


@contextmanager
def _expecting(shape: str, name: str) -> Iterator[None]:
    """Another tool's file may be of a version that lacks any key, or has any type under it."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"{name} looks like {shape}, but not of a shape that is known here ({error!r:.200}). "
            "Export a table with the columns variant, case_id and passed instead."
        ) from None
