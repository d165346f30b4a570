"""A widget with a case grid: pages of rows, of which one opens into its diff."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.records.findings import CaseRow
from workbench.records.run import RunRecord
from workbench.views.panels import Page, row_key
from workbench.widgets.panel import Panel


class GridPanel(Panel):
    _page_size = 20

    def __init__(self) -> None:
        super().__init__()
        self._rows: Sequence[CaseRow] = []
        self._page = 0
        self._opened: str | None = None
        self._picks: dict[str, int] = {}
        self._shows_transcripts = False

    def _grid(self, record: RunRecord, variant: str) -> Page:
        self._page = min(self._page, max(0, len(self._rows) - 1) // self._page_size)
        start = self._page * self._page_size
        return Page(
            rows=self._rows[start : start + self._page_size],
            start=start,
            total=len(self._rows),
            names=[*filter(None, [record.baseline]), variant],
            cases=record.cases,
            opened=self._opened,
            picks=self._picks,
            shows_transcripts=self._shows_transcripts,
        )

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
