"""What the widgets' templates are given, and the styles that they add to the report's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from workbench.records.case import Case
from workbench.records.findings import CaseRow
from workbench.records.trial import Trial
from workbench.views import lab
from workbench.views.diffs import TOKEN, changed_runs
from workbench.views.grid import trial_marks
from workbench.views.progress import status
from workbench.views.templating import ENVIRONMENT
from workbench.views.trials import choices

CONTEXT_CHARS = 48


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


def inline_diff(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Pieces tagged "del", "ins" or "span". What stayed is cut short, to keep edits in view."""
    runs = [
        run for run in changed_runs(TOKEN.findall(before), TOKEN.findall(after)) if any(run[:2])
    ]
    for place, (was, now, changed) in enumerate(runs):
        if changed:
            yield from ((tag, text) for tag, text in (("del", was), ("ins", now)) if text)
        else:
            head = was[:CONTEXT_CHARS].rpartition(" ")[0] if place else ""
            tail = was[-CONTEXT_CHARS:].partition(" ")[2] if place < len(runs) - 1 else ""
            yield "span", f"{head} … {tail}" if len(was) > 2 * CONTEXT_CHARS else was


def panel_styles() -> str:
    templates = files("workbench.views") / "templates"
    return "".join((templates / f"{name}.css").read_text("utf-8") for name in ("styles", "panels"))


ENVIRONMENT.globals.update(
    lab=lab, row_key=row_key, inline_diff=inline_diff, trial_marks=trial_marks, status=status
)
