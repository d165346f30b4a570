"""Search, filter, open, retest and save the cases of a result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from markupsafe import Markup

from workbench.lab.grid_panel import GridPanel, Quoter
from workbench.lab.picking import FACETS, CaseSearch, retest_design, retests_of, save_picked
from workbench.records.errors import InputError
from workbench.records.findings import CaseRow
from workbench.records.trial import Trial
from workbench.studies.results import Result, result_of
from workbench.studies.running import Running
from workbench.views.card import build_card
from workbench.views.templating import macros
from workbench.views.wording import count


class Explorer(GridPanel):
    """A result's case grid, with search, filters, diffs and transcripts."""

    def __init__(self, result: Result) -> None:
        if not isinstance(result, Result):
            raise InputError(f"{result!r:.80} is not a result. Give what run or compare returned.")
        super().__init__()
        self.result = result
        self.retests = retests_of(result)
        """Each retest of selected cases, as a result of its own."""
        self._selected: set[str] = set()
        self._running: Running | None = None
        self._forecast = Quoter(self.refresh)
        self._fields = dict.fromkeys(("search", *FACETS), "")
        self._fields |= {
            "variant": next(iter(result.findings.rows), ""),
            "file": "data/selected.jsonl",
        }
        self._index()
        self.refresh()

    @property
    def selected(self) -> list[str]:
        """The ids of the ticked cases, in the grid's order."""
        return [row.case_id for row in self._all_rows if row.case_id in self._selected]

    def __repr__(self) -> str:
        return repr(self.result)

    def _index(self) -> None:
        self._findings = findings = self.result.findings
        self._card = build_card(findings)
        self._all_rows = list(findings.rows.get(self._fields["variant"], ()))
        for retest in self.retests:
            again = {
                row.case_id: row for row in retest.findings.rows.get(self._fields["variant"], ())
            }
            self._all_rows = [_with_retests(row, again.get(row.case_id)) for row in self._all_rows]
        self._search = CaseSearch(self._all_rows, findings.record.cases)
        self._filter()

    def _filter(self) -> None:
        facets = {facet: self._fields[facet] for facet in FACETS}
        self._rows = self._search.find(self._fields["search"], **facets)

    def _typed(self, fields: Mapping[str, str]) -> None:
        super()._typed(fields)
        if "variant" in fields:
            self._fields |= dict.fromkeys(FACETS, "")
            self._selected.clear()
            self._index()
        if fields.keys() - {"file"}:
            self._page = 0
            self._filter()

    def _on_state(self, state: str) -> None:
        self._typed({"state": "" if state == self._fields["state"] else state})

    def _on_clear(self, _: str) -> None:
        self._typed(dict.fromkeys(("search", *FACETS), ""))

    def _on_select(self, key: str) -> None:
        if (place := self._place_of(key)) is not None:
            self._selected ^= {self._rows[place].case_id}

    def _on_select_all(self, _: str) -> None:
        found = {row.case_id for row in self._rows}
        self._selected = (
            self._selected - found if found <= self._selected else self._selected | found
        )

    def _on_unselect(self, _: str) -> None:
        self._selected = set()

    def _on_save(self, _: str) -> None:
        variant, file = self._fields["variant"], self._fields["file"].strip()
        with self._announcing("Saving…"):
            path = save_picked(self.result, variant, self._selected, file)
        self._notice = f"Saved {count(len(self._selected), 'case')} to {path}."

    def _on_retest(self, _: str) -> None:
        if self._running is None:
            with self._announcing("Starting…"):
                design = retest_design(self.result, self._fields["variant"], self._selected)
                running = self._running = Running(design)
            self._watch(running.job.future, partial(self._retested, running))

    def _on_stop(self, _: str) -> None:
        if self._running:
            self._running.job.stop()

    def _retested(self, running: Running) -> None:
        self._running = None
        if not running.job.future.cancelled():
            retest = result_of(running.job.future.result(), running.design)
            self.retests.append(retest)
            self._index()
            states = Counter(row.state for rows in retest.findings.rows.values() for row in rows)
            found = ", ".join(f"{number:,} {state}" for state, number in states.items())
            ending = "Retest stopped early" if retest.record.stopped else "On fresh trials"
            self._notice = (
                f"{ending}: {found}. Retests stand under each case's marks, and change no rate."
            )

    def _draw(self) -> Markup:
        if self._findings is not self.result.findings:  # as after retry_errors()
            self._index()
        variant, picked, price = self._fields["variant"], frozenset(self._selected), None
        if picked and not self._running:
            design = partial(retest_design, self.result, variant, picked)
            price = self._forecast.of((variant, picked, len(self.retests)), design)
        html: Markup = macros("explorer").explorer(
            card=self._card,
            fields=self._fields,
            variants=list(self._findings.rows),
            choices=self._search.choices,
            page=self._grid(self.result.record, variant),
            selected=picked,
            has_all=bool(self._rows) and all(row.case_id in picked for row in self._rows),
            price=price,
            progress=self._running and self._running.progress,
        )
        return html

    def _static(self) -> str:
        return self.result._repr_html_()


def _with_retests(row: CaseRow, again: CaseRow | None) -> CaseRow:
    if again is None:
        return row
    return replace(
        row,
        baseline=_followed_by(row.baseline, again.baseline),
        candidate=_followed_by(row.candidate, again.candidate),
    )


def _followed_by(trials: Sequence[Trial], fresh: Sequence[Trial]) -> list[Trial]:
    first = 1 + sum(trial.purpose == "retest" for trial in trials)
    return [*trials, *(replace(t, purpose="retest", number=n) for n, t in enumerate(fresh, first))]
