"""Results that were run before, here or elsewhere."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from workbench.analysis.findings import analyze
from workbench.formats.results.reader import read_trials
from workbench.graders.judges import with_current_standing
from workbench.project import StrPath
from workbench.records.run import RunRecord
from workbench.store.database import Store
from workbench.store.runs import read_run, resolve_run
from workbench.studies.results import Comparison, Result, Run, result_of


def load_trials(source: Any, *, columns: Mapping[str, str] | None = None) -> Run:
    """Results recorded elsewhere: a file, several files or a DataFrame.

    `columns` maps our field names to the source's, where those are not found by themselves.
    """
    return Run(read_trials(source, columns=columns))


def load_run(name: str, *, store: StrPath | None = None) -> Run | Comparison:
    """A stored run, finished or not. It calls no model."""
    return result_of(analyze(record_of(name, store)))


def record_of(run: Result | str, store: StrPath | None) -> RunRecord:
    if isinstance(run, Result):
        return run.record
    with Store(store, create=False) as opened:
        return with_current_standing(read_run(opened, resolve_run(opened, run)))
