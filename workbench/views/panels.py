"""What the widgets' templates are given, and the styles that they add to the report's."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from workbench.records.case import Case
from workbench.records.findings import CaseRow
from workbench.records.trial import Trial
from workbench.views import lab
from workbench.views.grid import trial_marks
from workbench.views.progress import status
from workbench.views.templating import ENVIRONMENT
from workbench.views.trials import choices


class Price(NamedTuple):
    """What a button would spend, or the problem that keeps it from running."""

    label: str
    detail: str = ""
    problem: str = ""
    is_stale: bool = False


@dataclass(frozen=True, slots=True)
class Page:
    """One page of a grid, and the state of the row that is open."""

    rows: Sequence[CaseRow]
    start: int
    total: int
    names: Sequence[str]
    cases: Mapping[str, Case]
    opened: str | None
    picks: Mapping[str, int]
    shows_transcripts: bool

    def sides(self, row: CaseRow) -> Iterator[tuple[str, Sequence[Trial], Trial | None]]:
        """Each side's trials and the one picked: at first, those of the most telling pair."""
        sides = zip(("before", "after"), (row.baseline, row.candidate), choices(row), strict=True)
        for side, trials, ranked in sides:
            picked = self.picks.get(side, len(trials))
            default = ranked[0].trial if ranked else None
            yield side, trials, trials[picked] if picked < len(trials) else default


def row_key(case_id: str) -> str:
    """A case's id in a form that comes back from the browser unchanged."""
    return ascii(case_id)[1:-1]


def hunks(before: str, after: str) -> Iterator[tuple[str, str]]:
    """The changed lines of two texts with a line on either side, so that an edit is in view."""
    old, new = before.splitlines(), after.splitlines()
    for steps in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(1):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = steps[0], steps[-1]
        yield "\n".join(old[old_start:old_end]), "\n".join(new[new_start:new_end])


def panel_styles() -> str:
    templates = files("workbench.views") / "templates"
    return "".join((templates / f"{name}.css").read_text("utf-8") for name in ("styles", "panels"))


ENVIRONMENT.globals.update(
    lab=lab, row_key=row_key, hunks=hunks, trial_marks=trial_marks, status=status
)
