"""A search that is aimed at what a candidate broke."""

from collections.abc import Mapping, Sequence
from typing import Any

from workbench.analysis.decision import is_unguarded
from workbench.analysis.dips import plainest_dips
from workbench.lab.search.advisers import AdviserArgument
from workbench.lab.search.brief import UNGUARDED, Brief
from workbench.lab.search.optimization import Optimization
from workbench.lab.search.optimizing import inherited_options, search_options
from workbench.lab.search.searching import Searching
from workbench.lab.workspace import Workspace, held_out_ids
from workbench.records.errors import InputError
from workbench.stats.edit_search import usual_trials
from workbench.studies.results import Comparison


class Repair:
    """What `result.repair()` does."""

    def __init__(
        self,
        result: Comparison,
        adviser: AdviserArgument,
        max_trials: int | None,
        options: Mapping[str, Any],
    ) -> None:
        design, found = result.design, result.findings.leading
        assert design
        if design.role == "lab":
            raise InputError(
                "This comparison has only a part of the suite, and a repair must guard all of it. "
                "Run wb.compare(cases, baseline, revised), and repair that."
            )
        if not (aims := _what_broke(result)):
            raise InputError(
                f"{found.candidate} broke nothing, so there is nothing to repair. To work on the "
                "cases that fail, use wb.optimize(cases, variant)."
            )
        given = search_options(inherited_options(dict(design.options)) | dict(options))
        cases = [case.replace(selected_by=None) for case in design.cases]
        candidate = next(v for v in design.variants if v.name == found.candidate)
        space = Workspace(cases, candidate, given.name or f"{result.name}-repair", given)
        unseen = held_out_ids([case for case in cases if case.id in aims])
        unseen |= {case.id for case in space.held_out if case.id not in aims}
        self._adviser = adviser
        self._brief = Brief(
            space,
            space.original,
            [case for case in cases if case.id not in unseen],
            [case for case in cases if case.id in unseen],
            aims,
            usual_trials(len(cases), is_a_repair=True) if max_trials is None else max_trials,
            focus=design.focus,
            objections=[UNGUARDED] if is_unguarded(found, result.record) else [],
            repairs=result,
            known=[trial for trial in result.trials if trial.variant == candidate.name],
        ).checked()

    def run(self) -> Optimization:
        return Searching(self._brief, self._adviser).wait()


def _what_broke(result: Comparison) -> dict[str, Sequence[str]]:
    """The checks by case. Where it is worse overall, every case that dipped or fell counts."""
    found = result.findings.leading
    is_worse = found.deciding_verdict == "worse"
    aims: dict[str, Sequence[str]] = {}
    for row in result.findings.rows[found.candidate]:
        if row.state in ("regressed", "suspect"):
            aims[row.case_id] = plainest_dips(row.baseline, row.candidate)
        elif is_worse and row.state == "fell":
            aims[row.case_id] = list(found.scores)
        elif (
            is_worse
            and row.state == "flaky"
            and (dips := plainest_dips(row.baseline, row.candidate))
        ):
            aims[row.case_id] = dips
    return aims
