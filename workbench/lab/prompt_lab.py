"""Edit a prompt beside its failures, and see each revision against the baseline."""

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Unpack

from markupsafe import Markup

from workbench.analysis.findings import analyze
from workbench.formats.cases.dataset import Cases
from workbench.lab import views
from workbench.lab.advice import advice
from workbench.lab.grid_panel import GridPanel
from workbench.lab.iteration import Iteration
from workbench.lab.run_control import RunControl
from workbench.lab.save_control import SaveControl
from workbench.lab.search.advisers import AdviserArgument
from workbench.lab.search.searching import Searching
from workbench.lab.search_control import SearchControl
from workbench.lab.suggest_control import SuggestControl
from workbench.lab.suggestion import adviser_for
from workbench.lab.views import lab_card
from workbench.models.providers import known_models, provider_of
from workbench.records.errors import WorkbenchError
from workbench.records.findings import Findings
from workbench.records.options import OptionArguments
from workbench.records.variant import Variant
from workbench.studies.prompt_files import Texts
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
    look: str | None = None
    """The name of its run on held-out cases, if the card is about that."""


ENVIRONMENT.globals.update(lab=views)


class PromptLab(GridPanel):
    """Edit a prompt beside its failures in a notebook, and measure each revision.

    Args:
        cases: The suite, or `run.failing()`. Some cases are held out for the final test.
        baseline: The variant whose texts are edited, and that each revision is compared with.
        models: More models for the model picker.
        adviser: The model behind Suggest and Optimize, or a function for Optimize alone. By
            default, a model of the baseline's provider.
        max_trials: The most trials that one click on Optimize may draw.
        **options: Those of `compare`. They hold for each run, so `budget_usd` caps each click.
    """

    _page_size = 10
    _css = PANEL_CSS + asset("optimization.css")

    def __init__(
        self,
        cases: Cases,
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
        usual = adviser_for(baseline, iteration.options.endpoints)
        model = adviser if adviser and isinstance(adviser, str) else usual
        self._runner, self._saver = RunControl(iteration, self.refresh), SaveControl(iteration)
        self._suggester = SuggestControl(iteration, model, self.refresh)
        self._optimizer = SearchControl(iteration, adviser, max_trials, self.refresh)
        self._undo: list[Texts] = []
        self._loading: Future[Loaded] | None = None
        self._subject = iteration.options.store, iteration.name
        file = re.sub(r"[^\w.-]+", "-", iteration.name)
        self._fields = {"name": "", "file": f"prompts/{file}.yaml"}
        self._show_latest()
        iteration.on_start = self._follow
        if iteration.running:
            self._follow(iteration.running)
        if iteration.searching:
            self._follow_search(iteration.searching)
        self._follow_suggesting()
        self.refresh()

    @property
    def variant(self) -> Variant:
        """The revision saved as the winner; until then, the best so far, or else the baseline."""
        return self.iteration.variant

    def run(self, name: str = "", **texts: str) -> Result:
        """Edit and run from code, and wait for the result.

        Args:
            name: What to call the revision. By default r1, r2 and so on.
            **texts: New texts by name, such as `system=`. With none, the draft runs as it is.
        """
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
        name = latest.name if latest else None
        look = name and self.iteration.revisions.open_look(name)
        self._view = view = View(name, look=look) if look else self._view_of(name)
        self._loading, self._doing = None, ""
        self._present(*self._load(view))

    def _view_of(self, revision: str | None) -> View:
        """A revision that Optimize kept may have met only the held-out cases."""
        revisions = self.iteration.revisions
        standing = revisions.standing(revision) if revision and revision in revisions.all else None
        if standing and standing.is_unmeasured and standing.held_out:
            return View(revision, look=revisions.confirmation_run(standing.name))
        return View(revision)

    def _load(self, view: View) -> Loaded:
        revisions, revision = self.iteration.revisions, view.revision
        to_improve = self.iteration.to_improve(revision)
        if look := revisions.load(view.look):
            return look, to_improve
        if revision and view.against:
            return revisions.compare(view.against, revision), to_improve
        return to_improve, to_improve

    def _show(self, view: View, then: Callable[[], None] = lambda: None) -> None:
        """Trials are read in the background, and the view asked for last is the one shown."""
        self._view = view
        self._saver.cancel()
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
        self._suggester.list_failures(to_improve)
        if result is to_improve:  # a look that never began has no card
            self._view = self._view._replace(look=None)
        self._take(result.findings if result else None)

    def _take(self, findings: Findings | None) -> None:
        self._findings, self._card_view = findings, self._view
        rows = findings.rows[findings.record.variants[-1].name] if findings else []
        self._rows = sorted(rows, key=lambda row: row.state == "not run")
        progress = self._running.progress if self._running else None
        self._card = findings and lab_card(findings, bool(self._view.look), progress)

    def _typed(self, fields: Mapping[str, str]) -> None:
        super()._typed({key: text for key, text in fields.items() if key in ("name", "file")})
        if texts := _texts_in(fields):
            if self.iteration.baseline.model and "model" in texts:
                effort = texts.get("effort", self.iteration.draft["effort"])
                texts["effort"] = effort if effort in _efforts(texts["model"]) else ""
            self.iteration.edit(texts)
            self._undo.clear()
        if "file" in fields:
            self._saver.cancel()
        if fields.keys() & {"shown", "against"}:
            shown = fields.get("shown", self._view.revision)
            against = fields.get("against", self._view.against)
            self._show(View(shown, against) if against not in ("", shown) else self._view_of(shown))

    def _recover(self, fields: Mapping[str, str]) -> None:
        self._overwrite(_texts_in(fields))

    def _overwrite(self, texts: Texts) -> None:
        before = self.iteration.draft
        self.iteration.overwrite(texts)
        self._undo += [before] * (before != self.iteration.draft)

    def _on_restore(self, revision: str) -> None:
        self._overwrite(self.iteration.texts_of(revision or None))

    def _on_bring_back(self, key: str) -> None:
        self._overwrite(self.iteration.earlier_drafts.get(key, {}))

    def _on_undo(self, _: str) -> None:
        if self._undo:
            self.iteration.overwrite(self._undo.pop())

    def _on_show(self, revision: str) -> None:
        self._show(self._view_of(revision))

    def _on_show_held_out(self, revision: str) -> None:
        self._show(View(revision, look=self.iteration.revisions.confirmation_run(revision)))

    @property
    def _is_busy(self) -> bool:
        return bool(self._running or self._optimizer.searching)

    def _on_run(self, _: str) -> None:
        if not self._is_busy:
            with self._announcing("Starting…"):
                self.iteration.start(self._fields["name"])
            self._fields["name"] = ""

    def _on_retry(self, revision: str) -> None:
        if not self._is_busy:
            with self._announcing("Starting…"):
                self.iteration.start_retrying(revision or None)

    def _on_confirm(self, _: str) -> None:
        if self._view.revision and not self._is_busy:
            with self._announcing("Starting…"):
                self.iteration.start_confirming(self._view.revision)

    def _follow(self, running: Running) -> None:
        design = running.design
        revision = design.variants[1].name if design.study == "compare" else None
        is_a_look = revision and running.name != self.iteration.revisions.shared_run
        view = View(revision, look=running.name if is_a_look else None)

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
            self._loading, self._doing = None, ""
            self._saver.cancel()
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
        if not self._suggester.asking:
            self._suggester.start(self._view.revision)
            self._follow_suggesting()

    def _follow_suggesting(self) -> None:
        def end() -> None:
            self._suggester.asking = None
            self.iteration.reload()

        if asking := self.iteration.suggesting:
            self._suggester.asking = asking
            self._watch(asking.job.future, end)

    def _on_stop_asking(self, _: str) -> None:
        if self._suggester.asking:
            self._suggester.asking.job.stop()

    def _on_accept(self, _: str) -> None:
        if self.iteration.suggestion:
            self._overwrite(self.iteration.suggestion.applied_to(self.iteration.draft))
        self.iteration.close_suggestion()

    def _on_reject(self, _: str) -> None:
        self.iteration.close_suggestion()

    def _on_save(self, _: str, *, is_answer: bool = False) -> None:
        path, revision = self._fields["file"], self._view.revision
        if file := self._saver.check(path, revision, is_answer=is_answer):
            with self._announcing("Saving…"):
                self._tell(self._saver.save(file))
                self._update_snapshots()

    def _on_replace(self, _: str) -> None:
        self._on_save("", is_answer=True)

    def _on_keep_file(self, _: str) -> None:
        self._saver.cancel()

    def _draw(self) -> Markup:
        iteration, parts = self.iteration, macros("lab")
        models = efforts = None
        if iteration.baseline.model:
            models = list(dict.fromkeys([*self._models, iteration.draft["model"]]))
            efforts = ["", *_efforts(iteration.draft["model"])]
        bar, price = self._runner.draw_bar(
            self._fields["name"], self._running, is_busy=self._is_busy
        )
        editors = parts.editors(iteration.draft, models, efforts, price and price.problem)
        left = parts.draft_side(iteration, editors, bool(self._undo), self._suggester.draw())
        record = self._findings and self._findings.record
        page = record and self._grid(record, record.variants[-1].name)
        right = parts.result_side(iteration, self._card, self._card_view, self._draw_next(), page)
        running = self._running and self._running.design.variants[-1].name
        bottom = parts.revisions_section(iteration, self._view, running)
        search = self._optimizer.draw(is_busy=self._is_busy)
        html: Markup = parts.prompt_lab(iteration, bar, search, left, right, bottom)
        return html

    def _draw_next(self) -> Markup:
        view, is_loading = self._card_view, self._loading is not None
        is_midway = self._is_busy or (is_loading and view == self._view)
        if is_midway or not view.revision or not self._findings:
            return Markup()
        look = self._findings if view.look else None
        html: Markup = macros("lab").next_step(
            advice(self.iteration, self.iteration.revisions, view.revision, look),
            self._runner.draw_next(view.revision, is_loading=is_loading),
            self._fields["file"],
            self._saver.draw_question(),
            is_loading,
        )
        return html

    def _static(self) -> str:
        still = macros("lab").still(self.iteration, self._card, self._optimizer.draw_still())
        html = with_panel_styles(still)
        if self._findings:
            record = self._findings.record
            names = record.baseline or "", record.variants[-1].name
            html += scoped(grid(self._rows, record.cases, names, IN_A_NOTEBOOK.share(1)))
        return html


def _texts_in(fields: Mapping[str, str]) -> dict[str, str]:
    return {k.removeprefix(TEXT_FIELD): v for k, v in fields.items() if k.startswith(TEXT_FIELD)}


def _efforts(model: str) -> Sequence[str]:
    return provider_of(model).efforts(model)
