"""Edit a prompt beside its failures, and see each revision against the baseline."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, Unpack

from markupsafe import Markup

from workbench.analysis.findings import analyze
from workbench.engine.session import Job
from workbench.lab import views
from workbench.lab.grid_panel import GridPanel, Quote, Quoter
from workbench.lab.iteration import Iteration
from workbench.lab.search.advisers import AdviserArgument
from workbench.lab.search.searching import Searching
from workbench.lab.search_control import SearchControl
from workbench.lab.suggestion import Suggestion, adviser_for, estimate_suggestion
from workbench.lab.views import (
    after_confirming,
    before_confirming,
    failures,
    how_to_use,
    lab_card,
    revisions_chart,
)
from workbench.models.providers import known_models, provider_of
from workbench.records.case import Case
from workbench.records.errors import WorkbenchError
from workbench.records.findings import Findings
from workbench.records.options import OptionArguments
from workbench.records.variant import Variant
from workbench.studies.prompt_files import PromptFile
from workbench.studies.results import Result
from workbench.studies.running import Running
from workbench.views.html import IN_A_NOTEBOOK, grid
from workbench.views.shown import scoped
from workbench.views.templating import ENVIRONMENT, asset, macros
from workbench.views.widget import PANEL_CSS, with_panel_styles

TEXT_FIELD = "text "
Loaded = tuple[Result | None, Result | None]
"""The result on show, and the one whose failures are listed."""
_loader = ThreadPoolExecutor(1, "workbench-loader")


class View(NamedTuple):
    """What the card is about. With no revision, that is the baseline."""

    revision: str | None
    against: str = ""
    is_held_out: bool = False


ENVIRONMENT.globals.update(lab=views)


class PromptLab(GridPanel):
    """Iterate on `baseline`'s prompt. The options are those of `compare`, and hold for each run.

    `models` adds to the model picker. `adviser` is the model behind Suggest and Optimize, or a
    function for Optimize alone, and `max_trials` caps each click on Optimize.
    """

    _page_size = 10
    _css = PANEL_CSS + asset("optimization.css")

    def __init__(
        self,
        cases: Iterable[Case],
        baseline: Variant,
        *,
        models: Sequence[str] = (),
        adviser: AdviserArgument = None,
        max_trials: int | None = None,
        **options: Unpack[OptionArguments],
    ) -> None:
        self.iteration = iteration = Iteration(cases, baseline, **options)
        super().__init__()
        own = [models] if isinstance(models, str) else models
        self._models = [baseline.model, *own, *known_models()]
        usual = adviser_for(baseline.model, iteration.options.endpoints)
        self._adviser = adviser if adviser and isinstance(adviser, str) else usual
        self._optimizer = SearchControl(iteration, adviser, max_trials, self.refresh)
        self._run_price, self._confirm_price = Quoter(self.refresh), Quoter(self.refresh)
        self._suggest_price = Quoter(self.refresh)
        self._asking: Job[Suggestion] | None = None
        self._suggestion: Suggestion | None = None
        self._undo: Mapping[str, str] | None = None
        self._loading: Future[Loaded] | None = None
        self._replacing: PromptFile | None = None
        file = re.sub(r"[^\w.-]+", "-", iteration.name)
        self._fields = {"name": "", "file": f"prompts/{file}.yaml"}
        self._show_latest()
        iteration.on_start = self._follow
        if iteration.running:
            self._follow(iteration.running)
        if iteration.searching:
            self._follow_search(iteration.searching)
        self.refresh()

    @property
    def variant(self) -> Variant:
        """The revision saved as the winner; until then, the best so far, or else the baseline."""
        return self.iteration.variant

    def run(self, name: str = "", **texts: str) -> Result:
        """Edit and run from code, and wait for the result."""
        try:
            return self.iteration.run(name, **texts)
        finally:
            with self._changing():
                self._running = self.iteration.running
                self._show_latest()
                self._update_snapshots()

    def __repr__(self) -> str:
        return f"PromptLab({self.iteration.name!r}: {self.iteration.revisions.tally})"

    def _show_latest(self) -> None:
        latest = self.iteration.tried or next(reversed(self.iteration.revisions.current), None)
        self._view = view = self._view_of(latest.name if latest else None)
        self._loading, self._doing = None, ""
        self._present(*self._load(view))

    def _view_of(self, revision: str | None) -> View:
        """A revision that Optimize kept may have met only the held-out cases."""
        revisions = self.iteration.revisions
        standing = revisions.standing(revision) if revision and revision in revisions.all else None
        is_held_out = standing and standing.is_unmeasured and standing.held_out
        return View(revision, is_held_out=bool(is_held_out))

    def _load(self, view: View) -> Loaded:
        revisions, revision = self.iteration.revisions, view.revision
        to_improve = self.iteration.to_improve(revision)
        if revision and view.is_held_out:
            return revisions.load(revisions.confirmation_run(revision)), to_improve
        if revision and view.against:
            return revisions.compare(view.against, revision), to_improve
        return to_improve, to_improve

    def _show(self, view: View, then: Callable[[], None] = lambda: None) -> None:
        """Trials are read in the background, and the view asked for last is the one shown."""
        self._view, self._replacing = view, None
        self._doing = f"Loading {view.revision or self.iteration.baseline.name}…"
        loading = self._loading = _loader.submit(self._load, view)

        def end() -> None:
            if self._loading is loading:
                self._loading, self._doing = None, ""
                if loading.exception():
                    self._view = self._card_view
                else:
                    self._present(*loading.result())
                    then()

        self._watch(loading, end)

    def _present(self, result: Result | None, to_improve: Result | None) -> None:
        self._failures = failures(to_improve.findings) if to_improve else []
        self._to_improve = to_improve
        self._take(result.findings if result else None)

    def _take(self, findings: Findings | None) -> None:
        self._findings, self._card_view = findings, self._view
        rows = findings.rows[findings.record.variants[-1].name] if findings else []
        self._rows = sorted(rows, key=lambda row: row.state == "not run")
        progress = self._running.progress if self._running else None
        self._card = findings and lab_card(findings, self._view.is_held_out, progress)

    def _typed(self, fields: Mapping[str, str]) -> None:
        texts = {
            k.removeprefix(TEXT_FIELD): v for k, v in fields.items() if k.startswith(TEXT_FIELD)
        }
        super()._typed({key: text for key, text in fields.items() if key in ("name", "file")})
        if texts:
            if self.iteration.baseline.model and "model" in texts:
                effort = texts.get("effort", self.iteration.draft["effort"])
                texts["effort"] = effort if effort in _efforts(texts["model"]) else ""
            self._edit(texts)
            self._undo = None
        if "file" in fields:
            self._replacing = None
        if fields.keys() & {"shown", "against"}:
            shown = fields.get("shown", self._view.revision)
            against = fields.get("against", self._view.against)
            self._show(View(shown, against) if against not in ("", shown) else self._view_of(shown))

    def _edit(self, texts: Mapping[str, str]) -> None:
        self._undo = self.iteration.draft
        self.iteration.edit(texts)

    def _on_restore(self, revision: str) -> None:
        self._undo = self.iteration.draft
        self.iteration.restore(revision or None)

    def _on_undo(self, _: str) -> None:
        self.iteration.edit(self._undo or {})
        self._undo = None

    def _on_show(self, revision: str) -> None:
        self._show(self._view_of(revision))

    def _on_show_held_out(self, revision: str) -> None:
        self._show(View(revision, is_held_out=True))

    @property
    def _is_busy(self) -> bool:
        return bool(self._running or self._optimizer.searching)

    def _on_run(self, _: str) -> None:
        if not self._is_busy:
            with self._announcing("Starting…"):
                self.iteration.start(self._fields["name"])
            self._fields["name"] = ""

    def _on_confirm(self, _: str) -> None:
        if self._view.revision and not self._is_busy:
            with self._announcing("Starting…"):
                self.iteration.start_confirming(self._view.revision)

    def _follow(self, running: Running) -> None:
        design = running.design
        revision = design.variants[1].name if design.study == "compare" else None
        is_held_out = running.name == self.iteration.revisions.confirmation_run(revision or "")
        view = View(revision, is_held_out=is_held_out)

        def tick() -> None:
            findings = analyze(running.record())
            with self._changing():
                if self._running is running:
                    self._take(findings)

        def end() -> None:
            if self._running is running:  # a script may have started the next already
                self._running = None
                self.iteration.reload()
                self._show(view, self._update_snapshots)

        with self._changing():
            self._running, self._view, self._page = running, view, 0
            self._loading, self._replacing, self._doing = None, None, ""
            tick()
        self._watch(running.job.future, end, tick)

    def _on_optimize(self, _: str) -> None:
        if not self._is_busy:
            with self._announcing("Starting…"):
                self._follow_search(self._optimizer.start())

    def _on_take_over(self, _: str) -> None:
        if self._optimizer.searching:
            self._optimizer.searching.job.stop()

    def _follow_search(self, searching: Searching) -> None:
        iteration, self._optimizer.searching = self.iteration, searching

        def tick() -> None:
            with self._changing():
                if {step.revision for step in searching.steps} - {None, *iteration.revisions.all}:
                    iteration.reload()

        def end() -> None:
            self._optimizer.searching = None
            iteration.reload()
            kept = [step.revision for step in searching.steps if step.revision]
            # What the user has typed meanwhile stays in the editors.
            if kept and iteration.draft == searching.brief.start:
                self._on_restore(kept[-1])
            self._show(self._view_of(kept[-1]) if kept else self._view, self._update_snapshots)
            if not searching.job.future.cancelled():
                found = searching.job.future.result()
                if found.problem:
                    raise WorkbenchError(found.problem)

        self._watch(searching.job.future, end, tick)

    def _on_suggest(self, _: str) -> None:
        if self._asking:
            return
        job = self._asking = self.iteration.start_suggesting(self._view.revision, self._adviser)
        self._suggestion = None

        def end() -> None:
            self._asking = None
            self._suggestion = None if job.future.cancelled() else job.future.result()

        self._watch(job.future, end)

    def _on_stop_asking(self, _: str) -> None:
        if self._asking:
            self._asking.stop()

    def _on_accept(self, _: str) -> None:
        if self._suggestion:
            self._edit(self._suggestion.texts)
        self._suggestion = None

    def _on_reject(self, _: str) -> None:
        self._suggestion = None

    def _on_save(self, _: str) -> None:
        self._save(agreed=None)

    def _on_replace(self, _: str) -> None:
        self._save(agreed=self._replacing)

    def _on_keep_file(self, _: str) -> None:
        self._replacing = None

    def _save(self, agreed: PromptFile | None) -> None:
        """The user's own text is overwritten only if it is still what they were shown."""
        self._replacing = None
        file = self.iteration.prompt_file(self._fields["file"].strip(), self._view.revision)
        if file.overwrites is not None and file != agreed:
            self._replacing = file
            return
        with self._announcing("Saving…"):
            self.iteration.save(file.path, file.revision, overwrite=True)
            self._update_snapshots()
        usage = how_to_use(file.path, file.holds, self.iteration.baseline)
        self._notice = f"Saved {file.revision}. It is now lab.variant.\n{usage}"

    def _draw(self) -> Markup:
        iteration, parts = self.iteration, macros("lab")
        models = efforts = None
        if iteration.baseline.model:
            models = list(dict.fromkeys([*self._models, iteration.draft["model"]]))
            efforts = ["", *_efforts(iteration.draft["model"])]
        bar, price = self._draw_bar()
        editors = parts.editors(iteration.draft, models, efforts, price and price.problem)
        left = parts.draft_side(
            iteration, editors, self._undo is not None, self._suggestion, self._draw_failures()
        )
        record = self._findings and self._findings.record
        page = record and self._grid(record, record.variants[-1].name)
        right = parts.result_side(
            self._card, self._card_view, self._draw_next(), page, self._draw_chart()
        )
        search = self._optimizer.draw(is_busy=self._is_busy)
        html: Markup = parts.prompt_lab(iteration, bar, search, left, right, self._draw_revisions())
        return html

    def _draw_bar(self) -> tuple[Markup, Quote | None]:
        iteration, name = self.iteration, None
        tried = iteration.tried and iteration.revisions.standing(iteration.tried.name)
        verb, can_run = "Run", True
        if not iteration.has_failures:
            verb = "Run the baseline"
        elif iteration.draft == iteration.original:
            verb, can_run = "Edit to run a revision", False
        elif tried and tried.is_unmeasured:
            verb = f"Run {tried.name}"
        elif tried and tried.has_ended and not tried.errors:
            verb, can_run = f"{tried.name} has run: edit to try another", False
        elif tried:
            verb = f"{'Retry the errors of' if tried.has_ended else 'Resume'} {tried.name}"
        else:
            name = self._fields["name"]
        price = None
        if can_run and not self._is_busy:
            price = self._run_price.of(
                (iteration.revisions, iteration.draft), iteration.next_design
            )
        else:
            self._run_price.forget()
        progress = self._running and self._running.progress
        return macros("lab").run_bar(verb, price, name, progress), price

    def _draw_failures(self) -> Markup:
        if self._to_improve is None:
            return Markup()
        price = None
        if self.iteration.draft and any(
            failure.trial.passed is False for failure in self._failures
        ):
            plan = self._to_improve, self.iteration.draft, self._adviser, self.iteration.options
            price = self._suggest_price.of(self._to_improve, partial(estimate_suggestion, *plan))
            price = price._replace(
                detail=f"{self._adviser} groups the failures and proposes an edit."
            )
        record = self._to_improve.record
        html: Markup = macros("lab").failures_section(
            record, self._failures, price, bool(self._asking)
        )
        return html

    def _draw_next(self) -> Markup:
        iteration, view = self.iteration, self._card_view
        is_midway = self._is_busy or (self._loading and view == self._view)
        if is_midway or not view.revision or not self._findings:
            return Markup()
        standing = iteration.revisions.standing(view.revision)
        if view.is_held_out:
            advice = after_confirming(self._findings)
        elif standing.held_out:
            advice = "It has met the held-out cases: its entry under Revisions opens that card."
        else:
            advice = before_confirming(
                standing,
                len(iteration.cases),
                len(iteration.held_out),
                int(iteration.options.trials),
            )
        design = partial(iteration.confirmation_design, view.revision)
        price = self._confirm_price.of((iteration.revisions, view.revision), design)
        html: Markup = macros("lab").next_step(
            advice, price, self._fields["file"], self._replacing, self._loading is not None
        )
        return html

    def _draw_revisions(self) -> Markup:
        if not self.iteration.revisions.all:
            return Markup()
        history = self._draw_history(self._view.revision or "")
        view = None if self._running else self._view
        html: Markup = macros("lab").revisions_section(self.iteration, history, view)
        return html

    def _draw_history(self, shown: str | None) -> Markup:
        """With None as `shown`, it has no buttons."""
        revisions = self.iteration.revisions
        if not revisions.all:
            return Markup()
        running = self._running and self._running.design.variants[-1].name
        html: Markup = macros("lab").history(revisions.standings, revisions.winner, shown, running)
        return html

    def _draw_chart(self) -> Markup:
        return revisions_chart(self.iteration.baseline.name, self.iteration.revisions.standings)

    def _static(self) -> str:
        history, chart = self._draw_history(None), self._draw_chart()
        search = self._optimizer.draw_still()
        summary = macros("lab").still(self.iteration, self._card, search, history, chart)
        html = with_panel_styles(summary)
        if self._findings:
            record = self._findings.record
            names = record.baseline or "", record.variants[-1].name
            html += scoped(grid(self._rows, record.cases, names, IN_A_NOTEBOOK.share(1)))
        return html


def _efforts(model: str) -> Sequence[str]:
    return provider_of(model).efforts(model)
