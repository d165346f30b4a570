"""Iterate on a prompt: find what fails, try revisions on that, and confirm on held-out cases."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Unpack

import numpy as np

from workbench.analysis.findings import analyze
from workbench.engine.session import Job, Session
from workbench.engine.setup import set_up
from workbench.formats.cases.dataset import Dataset
from workbench.formats.files import read_text, write_text
from workbench.lab.revisions import (
    Look,
    Revision,
    Revisions,
    add_look,
    add_revision,
    add_saved,
    known_fingerprint,
    read_draft,
    write_draft,
)
from workbench.lab.suggestion import Suggestion, adviser_for, suggest_edit
from workbench.project import StrPath, project_root
from workbench.records.case import Case, focus_of
from workbench.records.errors import InputError
from workbench.records.hashing import digest
from workbench.records.options import OptionArguments, Options
from workbench.records.variant import Variant
from workbench.stats.trial_noise import observe, suite_interval
from workbench.store.database import IN_MEMORY, Store, store_path
from workbench.store.runs import has_run, read_run
from workbench.studies.designs import design_study
from workbench.studies.own_texts import with_own_texts
from workbench.studies.procedures import split_cases
from workbench.studies.prompt_files import (
    PromptFile,
    Texts,
    as_yaml,
    edited,
    prompt_file,
    texts_of,
)
from workbench.studies.results import Result, result_of
from workbench.studies.running import Design, Running

SPLIT_NAMES = (("test", "heldout", "holdout"), ("val", "valid", "validation"))
SHARE = 0.3
FEWEST_TO_SPLIT = 8
RESERVED = ("baseline-", "sample-", "held-out-")
# Running a cell again makes a new lab, which must still be able to stop the old one's run.
_under_way: dict[tuple[Path, str], Running] = {}


def held_out_ids(cases: Sequence[Case]) -> set[str]:
    """The `test` split, else the `validation` split, else about 30% of the cases.

    That choice goes by each id alone, so a case does not change sides as the suite grows. A case
    and its rewordings are on one side.
    """
    chosen = _held_out_families(cases)
    return {case.id for case in cases if case.family in chosen}


def _held_out_families(cases: Sequence[Case]) -> set[str]:
    families = dict.fromkeys(case.family for case in cases)
    for names in SPLIT_NAMES:
        marked = {
            c.family for c in cases if "".join(filter(str.isalpha, c.split or "")).lower() in names
        }
        if 0 < len(marked) < len(families):
            return marked
    if len(families) < FEWEST_TO_SPLIT:
        return set()
    draws = {family: int(digest(family), 16) % 10_000 / 10_000 for family in families}
    lowest, *_, highest = sorted(draws, key=draws.__getitem__)
    return {lowest, *(family for family, draw in draws.items() if draw < SHARE)} - {highest}


@cache
def fewest_gains(cases: int, trials: int) -> int:
    """How many cases must go from failing to passing for "better". It may be more than `cases`."""

    def is_enough(gains: int) -> bool:
        each = np.full(max(cases, gains), trials)
        mended = each * (np.arange(len(each)) < gains)
        return suite_interval(observe(0 * each, each), observe(mended, each), 0.95)[0] > 0

    return next(filter(is_enough, itertools.count(1)))


class Iteration:
    """All that `PromptLab` does, for scripts. Its work is kept in the store under `name`."""

    def __init__(
        self, cases: Iterable[Case], baseline: Variant, **options: Unpack[OptionArguments]
    ) -> None:
        given = Options(**options)
        if given.store == IN_MEMORY or given.trials == "auto":
            raise InputError(
                "A prompt lab needs a store on disk and a number of trials. Give both."
            )
        was_passing = cases.passing if isinstance(cases, Dataset) else ()
        checked = design_study("run", cases, [baseline], given)
        everything = [*checked.cases, *was_passing]
        # Where all that passed is held out, it is checked on confirming.
        self._none_was_passing = checked.none_was_passing or bool(was_passing)
        self.options = given.model_copy(update={"store": store_path(given.store)})
        baseline = with_own_texts(baseline, checked.cases, self.options)
        self.name, self.baseline = given.name or f"{baseline.name}-lab", baseline
        setup = set_up(everything, [baseline], given)
        held_out = held_out_ids(everything)
        self.cases = [case for case in everything if case.id not in held_out]
        self.held_out = [c.replace(selected_by=None) for c in everything if c.id in held_out]
        self._redact, info = setup.redact, setup.agents[baseline.name].info
        with Store(self.options.store) as store:
            self._fingerprint = known_fingerprint(store, self.name, info)
            kept = read_draft(store, self.name, self._fingerprint)
        graded = {
            case.id: [case.content_hash, case.selected_by, [s.key for s in setup.steps[case.id]]]
            for case in self.cases
        }
        basis = [baseline.name, self._fingerprint, graded, given.trials, given.rules]
        # A task's texts are its parameters' defaults, which its source need not show.
        has_texts = baseline.task and self._fingerprint == info.fingerprint
        self._basis = digest([*basis, *([texts_of(baseline)] if has_texts else [])])[:8]
        self._held_out_key = digest(sorted(case.content_hash for case in self.held_out))
        self.original = texts_of(baseline)
        self.draft = self._known(kept)
        self.on_start: Callable[[Running], None] = lambda running: None
        self.reload()

    def reload(self) -> None:
        """Take in what the store has gained."""
        with Store(self.options.store) as store:
            self.revisions = Revisions(store, self.name, self._basis, self._held_out_key)

    def edit(self, texts: Texts) -> None:
        """Change the draft. It is kept at once, though it may not be fit to run yet."""
        if texts.keys() - self.original.keys():
            edited(self.baseline, texts, "draft")  # refuses the unknown name
        self.draft = {**self.draft, **texts}
        with Store(self.options.store) as store:
            write_draft(store, self.name, self._fingerprint, self._redact(self.draft))

    def restore(self, revision: str | None = None) -> None:
        """Make the draft a revision's texts, or the baseline's."""
        self.edit(self._known(self.revisions[revision].texts if revision else {}))

    @property
    def tried(self) -> Revision | None:
        """The revision that the draft is the same as."""
        texts = self._redact(self.draft)
        return next((r for r in self.revisions.current if r.texts == texts), None)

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

    def next_design(self, name: str = "") -> Design:
        """The baseline's run until that is done; then the draft's, as a revision called `name`."""
        if not self.has_failures:
            cases = [case.replace(selected_by=None) for case in self.cases]
            return self._design(self.revisions.selecting_run, cases, [self.baseline])
        if self.draft == self.original:
            raise InputError("The draft is the same as the baseline. Edit it first.")
        tried = self.tried
        candidate = edited(self.baseline, self.draft, tried.name if tried else self._new_name(name))
        variants = [self.baseline, candidate]
        return self._design(self.revisions.shared_run, self._failing, variants)

    def confirmation_design(self, revision: str) -> Design:
        """Both variants on the held-out cases, under a name that no trial has yet."""
        if not self.held_out:
            raise InputError("No case is held out. Give some cases the split 'test'.")
        number = 1 + sum(look.lab == self.name for look in self.revisions.looks)
        variants = [self.baseline, self.variant_of(revision)]
        return self._design(f"{self.name}/held-out-{number}", self.held_out, variants)

    def start(self, name: str = "") -> Running:
        """Start `next_design` in the background. Call `reload` once it has ended."""
        self._make_ready()
        design = self.next_design(name)
        if design.study == "compare" and not self.tried:
            design.set_up()  # what cannot run is no revision
            revision = Revision(design.variants[1].name, self._basis, self._redact(self.draft))
            with Store(self.options.store) as store:
                add_revision(store, self.name, revision)
        return self._launch(design)

    def start_confirming(self, revision: str) -> Running:
        """It counts as a look at the held-out cases from its start, even if it is stopped."""
        self._make_ready()
        design = self.confirmation_design(revision)
        design.set_up()  # what cannot run is no look
        with Store(self.options.store) as store:
            look = Look(self.name, revision, str(design.options.name))
            add_look(store, look, self._held_out_key)
        return self._launch(design)

    @property
    def running(self) -> Running | None:
        running = _under_way.get((self.options.store, self.name))
        return running if running and not running.job.future.done() else None

    def run(self, name: str = "", **texts: str) -> Result:
        """Edit the draft and try it, after finding the failing cases if that is still to do."""
        self.edit(texts)
        if not self.has_failures:
            selecting = self._finish(self.start())
            if self.draft == self.original or not self.has_failures:
                return selecting
        elif self.draft == self.original and (earlier := self.selecting_result()):
            return earlier
        return self._finish(self.start(name))

    def confirm(self, revision: str | None = None) -> Result:
        """Compare a revision, by default the winner, with the baseline on the held-out cases."""
        return self._finish(self.start_confirming(revision or self._winner()))

    def variant_of(self, revision: str) -> Variant:
        return edited(self.baseline, self._known(self.revisions[revision].texts), revision)

    @property
    def variant(self) -> Variant:
        """The winner; the baseline while no revision has gained on it."""
        winner = self.revisions.winner
        return self.variant_of(winner) if winner else self.baseline

    def prompt_file(self, path: StrPath, revision: str | None = None) -> PromptFile:
        """What `save` would write, and what would be lost by it."""
        name, target = revision or self._winner(), project_root() / Path(path).expanduser()
        file = prompt_file(target, name, self._known(self.revisions[name].texts), self.original)
        if not target.is_file():
            return file
        now = read_text(target)
        earlier = [self.revisions[r] for r, saved in self.revisions.saved if saved == str(target)]
        is_ours = now == file.text or any(
            now in (*r.texts.values(), as_yaml(r.name, self._known(r.texts), self.original))
            for r in earlier
        )
        return file if is_ours else file._replace(overwrites=now)

    def save(self, path: StrPath, revision: str | None = None, *, overwrite: bool = False) -> Path:
        """Make a revision the winner, and write it to a prompt file under the project's root."""
        file = self.prompt_file(path, revision)
        if file.overwrites is not None and not overwrite:
            raise InputError(
                f"{path} holds text that this lab did not write. Choose another name, or pass "
                "overwrite=True."
            )
        write_text(file.path, file.text)
        with Store(self.options.store) as store:
            add_saved(store, self.name, file.revision, str(file.path))
        self.reload()
        return file.path

    def to_improve(self, revision: str | None = None) -> Result | None:
        """The result whose failures a next edit should mend: never one on held-out cases."""
        return (self.revisions.result(revision) if revision else None) or self.selecting_result()

    def start_suggesting(self, revision: str | None, model: str | None = None) -> Job[Suggestion]:
        """Have a model propose an edit of the draft. `edit(suggestion.texts)` accepts it."""
        result = self.to_improve(revision)
        if result is None:
            raise InputError("There are no failures to learn from yet. Run the baseline first.")
        model = model or adviser_for(self.baseline.model, self.options.endpoints)
        options = self.options.model_copy(update={"name": None, "batch": False, "executor": None})
        session = Session("(suggestion)", options, self._redact)
        return session.start(partial(suggest_edit, result, self._redact(self.draft), model))

    def _winner(self) -> str:
        if self.revisions.winner is None:
            raise InputError("No revision has gained on the baseline yet. Name the one you mean.")
        return self.revisions.winner

    def _known(self, texts: Texts) -> dict[str, str]:
        """The baseline may have gained or lost a tool since the texts were stored."""
        return {key: texts.get(key, text) for key, text in self.original.items()}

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

    @cached_property
    def _failing(self) -> Dataset:
        """Always taken from the store, so that it is the same selection in every kernel."""
        selecting = None if self._came_selected else self.selecting_result()
        if selecting is None:
            failing = Dataset(*split_cases(self.cases))
            failing.none_was_passing = self._none_was_passing
            return failing
        return selecting.failing(cases=self.cases)

    def _design(self, run_name: str, cases: Iterable[Case], variants: list[Variant]) -> Design:
        options = self.options.model_copy(update={"name": run_name})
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
        if self.running:
            raise InputError("This lab is already running. Wait for it, or stop it.")
        self.reload()

    def _launch(self, design: Design) -> Running:
        self.reload()
        running = Running(
            replace(design, notes=[self.revisions.tally] * (len(design.variants) > 1))
        )
        _under_way[self.options.store, self.name] = running
        self.on_start(running)
        return running

    def _finish(self, running: Running) -> Result:
        try:
            return result_of(running.wait())
        finally:
            self.reload()
