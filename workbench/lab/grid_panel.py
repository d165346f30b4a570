"""What the explorer and the prompt lab share: a paged case grid, and the price of a button."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from workbench.records.case import Case
from workbench.records.findings import CaseRow
from workbench.records.run import RunRecord
from workbench.records.trial import Trial
from workbench.studies.estimate import Estimate, estimate_design
from workbench.studies.running import Design, Running
from workbench.views.html import trial_marks
from workbench.views.templating import ENVIRONMENT
from workbench.views.trials import choices
from workbench.views.widget import Panel, problem_of
from workbench.views.wording import cost_text, count

TYPING_PAUSE_S = 0.25
_worker = ThreadPoolExecutor(1, "workbench-forecast")


class Quote(NamedTuple):
    """What a button would spend, or the problem that keeps it from running."""

    label: str
    detail: str = ""
    problem: str = ""
    is_stale: bool = False


@dataclass(frozen=True, slots=True)
class GridPage:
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


ENVIRONMENT.globals.update(row_key=row_key, trial_marks=trial_marks)


class GridPanel(Panel):
    """A widget with a paged grid of cases, and at most one run under way."""

    _page_size = 20

    def __init__(self) -> None:
        super().__init__()
        self._rows: Sequence[CaseRow] = []
        self._running: Running | None = None
        self._page = 0
        self._opened: str | None = None
        self._picks: dict[str, int] = {}
        self._shows_transcripts = False

    def _grid(self, record: RunRecord, variant: str) -> GridPage:
        self._page = min(self._page, max(0, len(self._rows) - 1) // self._page_size)
        start = self._page * self._page_size
        return GridPage(
            rows=self._rows[start : start + self._page_size],
            start=start,
            total=len(self._rows),
            names=[*filter(None, [record.baseline]), variant],
            cases=record.cases,
            opened=self._opened,
            picks=self._picks,
            shows_transcripts=self._shows_transcripts,
        )

    def _on_stop(self, _: str) -> None:
        if self._running:
            self._running.job.stop()

    def _on_page(self, step: str) -> None:
        self._page = max(0, self._page + int(step))

    def _on_open(self, key: str) -> None:
        """`key` is `row_key` of a case. A second click closes it."""
        place = self._place_of(key)
        if place is None or self._rows[place].case_id == self._opened:
            self._opened = None
        else:
            self._open(place)

    def _on_step(self, step: str) -> None:
        place = self._place_of(row_key(self._opened or ""))
        place = self._page * self._page_size if place is None else place + int(step)
        if 0 <= place < len(self._rows):
            self._open(place)

    def _on_pick(self, pick: str) -> None:
        side, place = pick.split()
        self._picks[side] = int(place)

    def _on_transcripts(self, _: str) -> None:
        self._shows_transcripts = not self._shows_transcripts

    def _open(self, place: int) -> None:
        self._opened, self._picks = self._rows[place].case_id, {}
        self._page = place // self._page_size

    def _place_of(self, key: str) -> int | None:
        return next((n for n, row in enumerate(self._rows) if row_key(row.case_id) == key), None)


class Quoter:
    """Works out a button's price in the background, once typing has paused."""

    def __init__(self, redraw: Callable[[], None]) -> None:
        self._redraw = redraw
        self._wanted: object = None
        self._asking = object()
        self._known: tuple[object, Quote] = (None, Quote("…"))

    def of(self, key: object, work: Callable[[], Design | Estimate]) -> Quote:
        """The price of the work that `key` stands for; until that is known, the last one."""
        if key != self._wanted:
            self._wanted, self._asking = key, object()
            _worker.submit(self._work_out, self._asking, work, time.monotonic() + TYPING_PAUSE_S)
        answered, price = self._known
        return price._replace(is_stale=answered is not self._asking)

    def forget(self) -> None:
        """Drop the price that is being worked out: the draft may have changed under it."""
        self._wanted, self._asking = None, object()

    def _work_out(self, asking: object, work: Callable[[], Design | Estimate], due: float) -> None:
        time.sleep(max(0, due - time.monotonic()))
        if asking is self._asking:
            try:
                planned = work()
                price = _price(estimate_design(planned) if isinstance(planned, Design) else planned)
            except Exception as error:
                price = Quote("", problem=problem_of(error))
            if asking is self._asking:
                self._known = asking, price
                self._redraw()


def _price(estimate: Estimate) -> Quote:
    calls = count(estimate.calls + estimate.judge_calls, "call")
    return Quote(f"{calls}, {cost_text(estimate.total_usd)}", repr(estimate))
