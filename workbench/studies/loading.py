"""Results that were run before, here or elsewhere."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from workbench.analysis.findings import analyze, with_stored_labels
from workbench.formats.results.reader import read_trials
from workbench.graders.judges import with_current_standing
from workbench.project import StrPath
from workbench.records.hashing import as_text
from workbench.records.limits import without_collection
from workbench.records.run import RunRecord
from workbench.records.secrets import Redactor
from workbench.store.database import Store, store_path
from workbench.store.runs import earlier_runs, read_concluded, read_run, read_summary, resolve_run
from workbench.studies.results import Comparison, Result, Run, result_of
from workbench.studies.running import Design


def load_trials(source: Any, *, columns: Mapping[str, str] | None = None) -> Run:
    """Open results that another tool or script recorded. It calls no model.

    Args:
        source: The path of a file, a list of paths, or a DataFrame.
        columns: Which field each column holds, as in {"ok": "passed"}. By default, that is read
            from the columns' names.
    """
    record = read_trials(source, columns=columns)
    redact = Redactor(suite=lambda: as_text([case.to_dict() for case in record.cases.values()]))
    trials = [redact.trial(t) if t.output or t.error or t.transcript else t for t in record.trials]
    return Run(replace(record, trials=trials))


def load_run(name: str, *, store: StrPath | None = None) -> Run | Comparison:
    """Open a stored run, finished or not, with the gate that it had. It calls no model.

    Args:
        name: The run's name, for the newest run under it, or an id such as "upgrade#1".
        store: The store's path. By default, data/results.db under the project's root.
    """
    with Store(store, create=False) as opened:
        run_id = resolve_run(opened, name)
    return load_by_id(run_id, store)


@without_collection()
def load_by_id(run_id: str, store: StrPath | None) -> Run | Comparison:
    with Store(store, create=False) as opened:
        findings = analyze(with_current_standing(read_concluded(opened, run_id)))
        return result_of(with_stored_labels(findings, read_summary(opened, run_id)))


def record_of(run: Result | str, store: StrPath | None) -> RunRecord:
    if isinstance(run, Result):
        return run.record
    with Store(store, create=False) as opened:
        return with_current_standing(read_run(opened, resolve_run(opened, run)))


def to_confirm(design: Design) -> Design:
    """It goes on from the newest run under its name, if there is one."""
    design = replace(design, is_confirming=True)
    if design.options.name is None or not store_path(design.options.store).exists():
        return design
    with Store(design.options.store) as store:
        runs = earlier_runs(store, design.options.name, design.role)
    return replace(design, reopen=runs[-1].id) if runs else design
