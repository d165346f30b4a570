"""What can be done with cases that someone picked out of a result: retest them, or keep them."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from workbench.experiments.loading import load_run
from workbench.experiments.results import Result
from workbench.experiments.studies import design_study
from workbench.experiments.study import Design
from workbench.formats.cases.dataset import Dataset
from workbench.project import StrPath, project_root
from workbench.records.errors import InputError
from workbench.records.options import Options
from workbench.records.run import RunRecord
from workbench.store.database import IN_MEMORY, Store
from workbench.store.revisions import has_run


def retest_design(result: Result, variant: str, case_ids: Collection[str]) -> Design:
    """Fresh trials of the picked cases, as a run of their own, so the result's rates stay."""
    design, record = result.design, result.record
    if design is None:
        raise InputError("This result was loaded, so there is no agent to retest with.")
    cases = [case.replace(selected_by=None) for case in design.cases if case.id in case_ids]
    variants = [v for v in design.variants if v.name in (record.baseline, variant)]
    trials = Options().trials if design.options.trials == "auto" else design.options.trials
    name = _retest_name(record, len(_retest_names(record)) + 1)
    options = design.options.model_copy(update={"name": name, "trials": trials})
    return design_study("compare" if record.baseline else "run", cases, variants, options)


def retests_of(result: Result) -> list[Result]:
    """The stored retests of a result's cases, oldest first."""
    return [load_run(name, store=result.record.store) for name in _retest_names(result.record)]


def save_picked(result: Result, variant: str, case_ids: Collection[str], path: StrPath) -> Path:
    """Write a new case file under the project's root.

    Failing cases are marked as `failing()` marks them, so these trials never measure them again.
    """
    target = project_root() / Path(path).expanduser()
    if target.exists():
        raise InputError(f"{path} exists already. Choose another name.")
    known = {
        **result.record.cases,
        **{c.id: c for c in (result.design.cases if result.design else ())},
    }
    if absent := [case_id for case_id in case_ids if case_id not in known]:
        raise InputError(
            f"These results do not hold the input of {absent[0]!r}, so it cannot be saved."
        )
    failing = {case.id: case for case in result.failing(variant=variant)}
    picked = (case for case in known.values() if case.id in case_ids)
    return Dataset(failing.get(c.id) or c.replace(selected_by=None) for c in picked).save(target)


def _retest_name(record: RunRecord, number: int) -> str:
    return f"{record.run_id}/retest-{number}"


def _retest_names(record: RunRecord) -> list[str]:
    names: list[str] = []
    if record.run_id and record.store not in (None, IN_MEMORY):
        with Store(record.store) as store:
            while has_run(store, name := _retest_name(record, len(names) + 1)):
                names.append(name)
    return names
