"""Results that were run before, here or elsewhere."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Unpack

from workbench.analysis.findings import analyze
from workbench.experiments.judging.run_judges import with_current_standing
from workbench.experiments.monitoring.baselines import PINNED, pinned_record
from workbench.experiments.reanalysis import AnalysisOptions, joined, narrowed
from workbench.experiments.results import Comparison, Result, Run, result_of
from workbench.formats.results.reader import read_trials
from workbench.project import StrPath
from workbench.records.run import RunRecord
from workbench.store.database import Store
from workbench.store.runs import read_run, resolve_run


def load_trials(source: Any, *, columns: Mapping[str, str] | None = None) -> Run:
    """Results recorded elsewhere: a file, several files or a DataFrame.

    `columns` maps our field names to the source's, where those are not found by themselves.
    """
    return Run(read_trials(source, columns=columns))


def load_run(name: str, *, store: StrPath | None = None) -> Run | Comparison:
    """A stored run, finished or not. It calls no model."""
    return result_of(analyze(_record(name, store)))


def compare_runs(
    baseline: Result | str,
    candidate: Result | str,
    *,
    store: StrPath | None = None,
    **options: Unpack[AnalysisOptions],
) -> Comparison:
    """Compare two results, or two stored runs by name. Of a comparison, its candidate is taken.

    The baseline "pinned" is the run that is pinned for the candidate's suite.
    """
    after = _record(candidate, store)
    before = pinned_record(after, store) if baseline == PINNED else _record(baseline, store)
    record = joined(before, after)
    record = narrowed(record, record.variants[0].name, (), options)
    return Comparison(analyze(record, options.get("label")))


def _record(run: Result | str, store: StrPath | None) -> RunRecord:
    if isinstance(run, Result):
        return run.record
    with Store(store, create=False) as opened:
        return with_current_standing(read_run(opened, resolve_run(opened, run)))
