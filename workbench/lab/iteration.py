"""Iterate on a prompt: find what fails, try revisions on that, and confirm on held-out cases."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Unpack

from workbench.analysis.findings import analyze
from workbench.engine.session import Job
from workbench.formats.cases.dataset import Cases, Dataset
from workbench.lab.editing import Editing
from workbench.lab.revisions import (
    Look,
    Revision,
    StoredSummary,
    add_look,
    add_revision,
)
from workbench.lab.search.advisers import AdviserArgument
from workbench.lab.search.brief import Brief
from workbench.lab.search.searching import Searching
from workbench.lab.suggestion import (
    Suggesting,
    Suggestion,
    adviser_for,
)
from workbench.lab.under_way import remember, under_way
from workbench.records.case import Case, focus_of
from workbench.records.errors import InputError
from workbench.records.options import OptionArguments, Options
from workbench.records.variant import Variant
from workbench.store.database import IN_MEMORY, Store
from workbench.store.runs import has_run, read_run
from workbench.studies.designs import design_study
from workbench.studies.procedures import split_cases
from workbench.studies.prompt_files import (
    edited,
)
from workbench.studies.results import Result, result_of
from workbench.studies.running import Design, Running

RESERVED = ("baseline-", "sample-", "held-out-", "search-")


class Iteration(Editing):
    """All that `PromptLab` does, for scripts. Its work is kept in the store under `name`.

    Args:
        cases: The suite, or `run.failing()`. Some cases are held out for `confirm`.
        baseline: The variant whose texts are edited, and that each revision is compared with.
        **options: Those of `compare`. They hold for each run, so `budget_usd` caps each.
    """

    def __init__(self, cases: Cases, baseline: Variant, **options: Unpack[OptionArguments]) -> None:
        given = Options(**options)
        if given.store == IN_MEMORY or given.trials == "auto":
            raise InputError(
                "A prompt lab needs a store on disk and a number of trials. Give both."
            )
        super().__init__(cases, baseline, given.name or f"{baseline.name}-lab", given)
        self._key = self.options.store, self.name
        self._selection: tuple[StoredSummary, Dataset] | None = None
        self.on_start: Callable[[Running], None] = lambda running: None

    @property
    def has_failures(self) -> bool:
        """Whether the failing cases have been selected, here or by `run.failing()`."""
        return self.revisions.has_selected or self._came_selected

    def selecting_result(self) -> Result | None:
        """The baseline's run that showed which cases fail, without any held-out case."""
        return (
            self._earlier_run
            if self._came_selected
            else self.revisions.load(self.revisions.selecting_run)
        )

    @property
    def baseline_errors(self) -> int:
        """How many trials of the baseline's run ended in an error."""
        return self.revisions.errors_in(self.revisions.selecting_run)

    def next_design(self, name: str = "") -> Design:
        """The baseline's run until that is done; then the draft's.

        Args:
            name: What to call the revision, if the draft is a new one. By default r1, r2 and so on.
        """
        if not self.has_failures:
            return self.retry_design()
        if self.draft == self.original:
            raise InputError("The draft is the same as the baseline. Edit it first.")
        if self.tried:
            return self._revision_design(edited(self.baseline, self.draft, self.tried.name))
        return self._revision_design(edited(self.baseline, self.draft, self._new_name(name)))

    def retry_design(self, revision: str | None = None) -> Design:
        """What is left of a run: the trials that did not run, or ended in an error.

        Args:
            revision: Whose run. By default, the baseline's.
        """
        if revision:
            return self._revision_design(self.variant_of(revision))
        cases = [case.replace(selected_by=None) for case in self.cases]
        return self._design(self.revisions.selecting_run, cases, [self.baseline])

    def confirmation_design(self, revision: str) -> Design:
        """Both variants on the held-out cases: what is left of the last look, or else a new one.

        Args:
            revision: The name of the revision to confirm.
        """
        if not self.held_out:
            raise InputError("No case is held out. Give some cases the split 'test'.")
        variants = [self.baseline, self.variant_of(revision)]
        look = self.revisions.open_look(revision) or self.revisions.next_look
        return self._design(look, self.held_out, variants)

    def start(self, name: str = "") -> Running:
        """Start `next_design` in the background. Call `reload` once it has ended.

        Args:
            name: What to call the revision, if the draft is a new one.
        """
        self._make_ready()
        design = self.next_design(name)
        if design.study == "compare" and not self.tried:
            design.set_up()  # what cannot run is no revision
            revision = Revision(design.variants[1].name, self.basis, self.redact(self.draft))
            with Store(self.options.store) as store:
                add_revision(store, self.name, revision)
        return self._launch(design)

    def start_retrying(self, revision: str | None = None) -> Running:
        """Start `retry_design` in the background.

        Args:
            revision: Whose run to finish. By default, the baseline's.
        """
        self._make_ready()
        return self._launch(self.retry_design(revision))

    def start_confirming(self, revision: str) -> Running:
        """Start `confirmation_design`. It counts as a look from its first answer, even if stopped.

        Args:
            revision: The name of the revision to confirm.
        """
        self._make_ready()
        design = self.confirmation_design(revision)
        design.set_up()
        look = Look(self.name, revision, str(design.options.name))
        if not self.revisions.open_look(revision):
            with Store(self.options.store) as store:
                add_look(store, look, self.held_out_key)
        return self._launch(design, look.run_name)

    def start_optimizing(
        self, adviser: AdviserArgument = None, max_trials: int | None = None
    ) -> Searching:
        """Have `optimize` go on from the draft, in the background. Its edits become revisions.

        Args:
            adviser: The model or function that proposes edits, as in `optimize`.
            max_trials: The most trials that the search may draw.
        """
        self._make_ready()
        brief = Brief.to_optimize(self, self.draft, max_trials)
        return remember(self._key, Searching(brief, adviser, afresh=True))

    @property
    def searching(self) -> Searching | None:
        """The search that is under way."""
        return under_way(self._key, Searching)

    @property
    def running(self) -> Running | None:
        """The run that is under way."""
        return under_way(self._key, Running)

    @property
    def suggesting(self) -> Suggesting | None:
        """The suggestion that is under way."""
        return under_way(self._key, Suggesting)

    def run(self, name: str = "", **texts: str) -> Result:
        """Edit the draft and try it, after finding the failing cases if that is still to do.

        Args:
            name: What to call the revision. By default r1, r2 and so on.
            **texts: New texts by name, such as `system=`. With none, the draft runs as it is.
        """
        self.overwrite(texts)
        # Once revisions stand on the baseline's selection, only a run of it alone changes that.
        is_first = self.draft == self.original or not self.revisions.current
        if not self.has_failures or (self.baseline_errors and is_first):
            selecting = self._finish(self.start_retrying())
            if self.draft == self.original or not self.has_failures:
                return selecting
        elif self.draft == self.original and (earlier := self.selecting_result()):
            return earlier
        return self._finish(self.start(name))

    def confirm(self, revision: str | None = None) -> Result:
        """Compare a revision with the baseline on the held-out cases.

        Args:
            revision: Its name. By default, the winner so far.
        """
        return self._finish(self.start_confirming(revision or self._winner()))

    def to_improve(self, revision: str | None = None) -> Result | None:
        """The result whose failures a next edit should mend: never one on held-out cases.

        Args:
            revision: Whose failures. By default, the baseline's.
        """
        return (self.revisions.result(revision) if revision else None) or self.selecting_result()

    def start_suggesting(self, revision: str | None, model: str | None = None) -> Job[Suggestion]:
        """Have a model propose an edit of the draft. After `reload`, it is `suggestion`.

        Args:
            revision: Whose failures it reads; None for the baseline's.
            model: The model to ask. By default, one of the baseline's provider.
        """
        result = self.to_improve(revision)
        if result is None:
            raise InputError("There are no failures to learn from yet. Run the baseline first.")
        with self.options.in_project():
            model = model or adviser_for(self.baseline, self.options.endpoints)
        return remember(self._key, Suggesting(self, result, self.draft, model)).job

    @property
    def _came_selected(self) -> bool:
        return all(case.selected_by for case in self.cases)

    @cached_property
    def _earlier_run(self) -> Result | None:
        selection = self.cases[0].selected_by
        with Store(self.options.store) as store:
            if not selection or not has_run(store, selection.run):
                return None
            record = read_run(store, selection.run)
        cases = {case.id: case for case in self.cases}
        trials = [t for t in record.trials if t.variant == selection.variant and t.case_id in cases]
        variants = [info for info in record.variants if info.name == selection.variant]
        alone = replace(
            record, study="run", baseline=None, variants=variants, focus=selection.check
        )
        return Result(analyze(replace(alone, trials=trials, cases=cases)))

    @property
    def _failing(self) -> Dataset:
        """Always taken from the store, so that it is the same selection in every kernel."""
        if self._selection is None or self._selection[0] != self.revisions.selection:
            selecting = None if self._came_selected else self.selecting_result()
            if selecting is None:
                failing = Dataset(*split_cases(self.cases))
                failing.none_was_passing = self.none_was_passing
            else:
                failing = seen_to_fail(selecting, self.cases)
            self._selection = self.revisions.selection, failing
        return self._selection[1]

    def _revision_design(self, candidate: Variant) -> Design:
        run, variants = f"{self.name}/{candidate.name}", [self.baseline, candidate]
        return self._design(self.revisions.shared_run, self._failing, variants, kept_as=run)

    def _design(
        self, run_name: str, cases: Iterable[Case], variants: list[Variant], kept_as: str = ""
    ) -> Design:
        retries = bool(self.revisions.errors_in(kept_as or run_name))
        options = self.options.model_copy(update={"name": run_name, "retry_errors": retries})
        design = design_study("compare" if variants[1:] else "run", cases, variants, options)
        focus = design.focus or (focus_of(self.cases) if variants[1:] else None)
        return replace(design, role="lab", parent=self.name, focus=focus)

    def _new_name(self, name: str) -> str:
        taken = {self.baseline.name, *self.revisions.all}
        name = " ".join(name.split())
        if name in taken or name.startswith(RESERVED) or not name.isprintable():
            raise InputError(f"The name {name!r} is taken or not printable. Choose another.")
        numbered = (f"r{number}" for number in itertools.count(len(self.revisions.all) + 1))
        return name or next(free for free in numbered if free not in taken)

    def _make_ready(self) -> None:
        if self.running or self.searching:
            raise InputError("This lab is already running. Wait for it, or stop it.")
        self.reload()

    def _launch(self, design: Design, *look: str) -> Running:
        self.reload()
        notes = [self.revisions.tally_with(*look)] if design.variants[1:] else []
        running = remember(self._key, Running(replace(design, notes=notes)))
        self.on_start(running)
        return running

    def _finish(self, running: Running) -> Result:
        try:
            result = result_of(running.wait())
        finally:
            self.reload()
        if result.record.stopped == "interrupted":  # by the Stop button, which must end a loop too
            raise KeyboardInterrupt("Stopped. Finished trials are kept; run it again to resume.")
        return result


def seen_to_fail(selecting: Result, cases: Sequence[Case]) -> Dataset:
    """A case with errors and no failure is not known to fail, so it is checked as a passing one."""
    trials, chosen = selecting.trials, selecting.failing(cases=cases)
    unknown = {trial.case_id for trial in trials if trial.passed is None}
    unknown -= {trial.case_id for trial in trials if trial.passed is False}
    moved = [
        case.replace(selected_by=case.selected_by.model_copy(update={"was": "passing"}))
        for case in chosen
        if case.id in unknown and case.selected_by
    ]
    failing = (case for case in chosen if case.id not in unknown)
    return Dataset(failing, [*chosen.passing, *moved]) if moved else chosen
