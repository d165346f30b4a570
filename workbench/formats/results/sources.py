"""Open one source of results, whichever tool wrote it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from workbench.formats.columns import mentioned_in, names_in
from workbench.formats.files import suffix_of
from workbench.formats.results import inspect_logs, promptfoo
from workbench.formats.results.columns import NAMES
from workbench.formats.results.recorded import Recorded
from workbench.formats.results.table import read_trial_table
from workbench.formats.tables import frame_table, read_table
from workbench.project import StrPath, locate
from workbench.records.errors import InputError, refuse

if TYPE_CHECKING:
    import pandas as pd


def read_source(source: StrPath | pd.DataFrame, columns: Mapping[str, str]) -> Recorded:
    problems: list[str] = []
    headers = [*names_in(NAMES), *mentioned_in(columns)]
    if not isinstance(source, (str, os.PathLike)):
        table = frame_table(source)
    elif suffix_of(locate(source)) == ".eval":
        with _expecting("an Inspect log", str(source)):
            return inspect_logs.read_archive(locate(source))
    else:
        table = read_table(source, headers, problems)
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
