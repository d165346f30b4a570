"""Search, filter, open, retest, save and accept the cases of a result."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from markupsafe import Markup

from workbench.analysis.states import ACCUSATIONS
from workbench.formats.cases.dataset import Dataset
from workbench.lab.case_search import FACETS, CaseSearch
from workbench.lab.grid_panel import GridPanel, Quoter
from workbench.lab.under_way import remember, under_way
from workbench.project import StrPath, project_root
from workbench.records.errors import InputError
from workbench.records.findings import CaseRow
from workbench.records.options import Options
from workbench.records.run import RunRecord
from workbench.records.trial import Trial
from workbench.store.database import IN_MEMORY, Store
from workbench.store.runs import children_of
from workbench.studies.accepting import where_kept
from workbench.studies.designs import design_study
from workbench.studies.loading import load_by_id
from workbench.studies.results import Comparison, Result, result_of
from workbench.studies.running import Design, Running, in_project_of
from workbench.views.card import build_card
from workbench.views.templating import macros
from workbench.views.wording import Tone, count, one_line, sentence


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

    Where some fail, all are marked as `failing()` marks them: these trials then never measure the
    failing ones again, and the rest are checked for regressions.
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
    selection = result.failing(variant=variant)
    failing, passing = (
        [c for c in some if c.id in case_ids] for some in (selection, selection.passing)
    )
    if failing:
        return Dataset(failing, passing).save(target)
    picked = (case for case in known.values() if case.id in case_ids)
    return Dataset(case.replace(selected_by=None) for case in picked).save(target)


def _retest_ids(record: RunRecord) -> list[str]:
    if not record.run_id or record.store in (None, IN_MEMORY) or record.role == "night":
        return []
    with Store(record.store) as store:
        return children_of(store, record.run_id, "retests")


class Explorer(GridPanel):
    """A result's case grid, with search, filters, diffs and transcripts.

    Args:
        result: What `run`, `compare` or `load_run` returned. Retest needs one that ran in this
            kernel.
    """

    def __init__(self, result: Result) -> None:
        if not isinstance(result, Result):
            raise InputError(f"{result!r:.80} is not a result. Give what run or compare returned.")
        super().__init__()
        self.result = result
        self.retests = retests_of(result)
        """Each retest of selected cases, as a result of its own."""
        self._selected: set[str] = set()
        self._forecast = Quoter(self.refresh)
        self._fields = dict.fromkeys(("search", *FACETS), "")
        self._fields |= {
            "variant": next(iter(result.findings.rows), ""),
            "file": "data/selected.jsonl",
            "reason": "",
        }
        self._saved: tuple[str, str, frozenset[str]] | None = None
        self._key = result.record.store, result.record.run_id or id(result)
        self._index()
        if running := under_way(self._key, Running):
            self._follow(running)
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
            self._index()
            self._fields |= {
                f: "" for f in FACETS if self._fields[f] not in self._search.choices[f]
            }
        if fields.keys() - {"file", "reason"}:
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
        picked, path = frozenset(self.selected), project_root() / Path(file).expanduser()
        if self._saved != (variant, file, picked) or not path.exists():
            with self._announcing("Saving…"):
                save_picked(self.result, variant, picked, file)
            self._saved = variant, file, picked
        self._tell(f"Saved {count(len(picked), 'case')} to {path}.")

    def _on_accept(self, _: str) -> None:
        result, losses = self.result, self._losses_selected
        if losses and isinstance(result, Comparison):
            try:
                for case_id in losses:
                    result.accept(case_id, reason=self._fields["reason"])
            finally:
                self._index()
            self._selected, self._fields["reason"] = set(), ""
            with in_project_of(result.design):
                kept = where_kept(result.record, losses[0])
            self._tell(f"Accepted {count(len(losses), 'case')}. {kept}")
            self._update_snapshots()

    @property
    def _losses_selected(self) -> list[str]:
        rows = (row for row in self._all_rows if row.state in ACCUSATIONS)
        return [row.case_id for row in rows if row.case_id in self._selected]

    def _on_retest(self, _: str) -> None:
        if self._running is None:
            with self._announcing("Starting…"):
                design = retest_design(self.result, self._fields["variant"], self.selected)
                self._follow(remember(self._key, Running(design)))

    def _follow(self, running: Running) -> None:
        self._running = running
        self._watch(running.job.future, partial(self._retested, running))

    def _retested(self, running: Running) -> None:
        self._running = None
        if not running.job.future.cancelled():
            retest = result_of(running.job.future.result(), running.design)
            self.retests.append(retest)
            self._index()
            self._tell(*_what_it_showed(retest))

    def _draw(self) -> Markup:
        if self._findings is not self.result.findings:  # as after retry_errors()
            self._index()
        variant, picked, price = self._fields["variant"], frozenset(self.selected), None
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
            losses=len(self._losses_selected),
            has_all=bool(self._rows) and all(row.case_id in picked for row in self._rows),
            price=price,
            progress=self._running and self._running.progress,
        )
        return html

    def _static(self) -> str:
        return self.result._repr_html_()


def _what_it_showed(retest: Result) -> tuple[str, Tone]:
    errors = Counter(trial.reason for trial in retest.trials if trial.passed is None)
    if errors:
        reason = sentence(one_line(errors.most_common(1)[0][0], 300))
        share = f"{errors.total():,} of {count(len(retest.trials), 'trial')}"
        return f"{share} of the retest ended in an error, so retest again: {reason}", "open"
    if retest.record.stopped:
        why = "at the budget" if retest.record.stopped == "budget" else "early"
        return f"The retest stopped {why}, after {count(len(retest.trials), 'trial')}.", "open"
    states = Counter(row.state for rows in retest.findings.rows.values() for row in rows)
    found = ", ".join(f"{number:,} {state}" for state, number in states.items())
    where = "Retests stand under each case's marks, and change no rate."
    return f"On fresh trials: {found}. {where}", "plain"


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
