"""Finding cases in a result, and what can be done with those picked: retest them or save them."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from workbench.formats.cases.dataset import Dataset
from workbench.project import StrPath, project_root
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.findings import CaseRow
from workbench.records.options import Options
from workbench.records.run import RunRecord
from workbench.store.database import IN_MEMORY, Store
from workbench.store.runs import children_of
from workbench.studies.designs import design_study
from workbench.studies.loading import load_by_id
from workbench.studies.results import Result
from workbench.studies.running import Design

FACETS = ("state", "tag", "check", "split")


class CaseSearch:
    def __init__(self, rows: Sequence[CaseRow], cases: Mapping[str, Case]) -> None:
        self._rows, self._cases = rows, cases
        self._facets = [_facets(row, cases.get(row.case_id)) for row in rows]
        self.choices = {
            facet: Counter(value for own in self._facets for value in own[facet])
            for facet in FACETS
        }
        """For each facet, how many cases have each value."""

    def find(self, text: str = "", **facets: str) -> list[CaseRow]:
        """The rows, in order, that hold every word of `text` and match every facet given."""
        words, wanted = _folded(text).split(), [item for item in facets.items() if item[1]]
        return [
            row
            for place, row in enumerate(self._rows)
            if all(value in self._facets[place][facet] for facet, value in wanted)
            and all(word in self._texts[place] for word in words)
        ]

    @cached_property
    def _texts(self) -> list[str]:
        return [_folded("\n".join(_words(r, self._cases.get(r.case_id)))) for r in self._rows]


def _facets(row: CaseRow, case: Case | None) -> dict[str, Iterable[str]]:
    grades = (grade for trial in (*row.baseline, *row.candidate) for grade in trial.grades)
    return {
        "state": [row.state],
        "tag": dict.fromkeys(case.tags if case else ()),
        "check": dict.fromkeys(grade.check for grade in grades if not grade.passed),
        "split": [case.split] if case and case.split else [],
    }


def _words(row: CaseRow, case: Case | None) -> Iterable[str]:
    found = [row.case_id]
    if case:
        found += [str(case.input), *case.tags]
    for trial in (*row.baseline, *row.candidate):
        found += [trial.output, trial.error or ""]
        found += [grade.explanation for grade in trial.grades]
        found += [f"{call.name} {call.arguments} {call.result or ''}" for call in trial.tool_calls]
    return dict.fromkeys(found)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def retest_design(result: Result, variant: str, case_ids: Collection[str]) -> Design:
    """Fresh trials of the picked cases, as a run of their own, so the result's rates stay."""
    design, record = result.design, result.record
    if design is None:
        raise InputError("This result was loaded, so there is no agent to retest with.")
    cases = [case.replace(selected_by=None) for case in design.cases if case.id in case_ids]
    variants = [v for v in design.variants if v.name in (record.baseline, variant)]
    trials = Options().trials if design.options.trials == "auto" else design.options.trials
    name = f"{record.run_id}/retest-{len(_retest_ids(record)) + 1}"
    options = design.options.model_copy(update={"name": name, "trials": trials})
    again = design_study("compare" if record.baseline else "run", cases, variants, options)
    return replace(again, role="retests", parent=record.run_id)


def retests_of(result: Result) -> list[Result]:
    """The stored retests of a result's cases, oldest first."""
    return [load_by_id(run_id, result.record.store) for run_id in _retest_ids(result.record)]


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


def _retest_ids(record: RunRecord) -> list[str]:
    if not record.run_id or record.store in (None, IN_MEMORY) or record.role == "night":
        return []
    with Store(record.store) as store:
        return children_of(store, record.run_id, "retests")
