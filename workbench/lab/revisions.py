"""What a prompt lab keeps in the store: its revisions, saves, spending and held-out looks.

Nothing here calls a model.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from workbench.analysis.findings import analyze
from workbench.engine.session import spent_under
from workbench.lab.search_log import read_searches
from workbench.records.errors import InputError, suggest
from workbench.records.findings import Interval
from workbench.records.run import Note, VariantInfo, Verdict
from workbench.store.codec import dump
from workbench.store.database import Store
from workbench.store.runs import earlier_runs, unused_id
from workbench.studies.loading import load_by_id
from workbench.studies.reanalysis import joined
from workbench.studies.results import Comparison, Result
from workbench.views.wording import count

StoredSummary = Mapping[str, Any]
"""A run's findings, as `to_dict()` gives them. Empty for a run that was killed."""
ERRORS = """
    SELECT run_id, count(*) FROM outcomes JOIN runs ON id = run_id
    WHERE role = 'lab' AND parent = ? AND outcome IN ('error', 'grader_error') GROUP BY run_id
"""
LOOKS = """
    SELECT lab, revision, run_name, cases = ?2, EXISTS (
        SELECT 1 FROM runs JOIN trials ON run_id = runs.id
        WHERE name = run_name AND status != 'error'
    )
    FROM held_out_looks WHERE lab = ?1 OR cases = ?2 ORDER BY rowid
"""


@dataclass(frozen=True, slots=True)
class Revision:
    name: str
    basis: str
    """A digest of the baseline, cases and graders that it was tried with."""
    texts: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class RevisionFigures:
    """A revision's figures, from its stored summaries.

    Contrasts are as `to_dict()` gives them, with `errors`: how many of the run's trials, retests
    too, ended in one.
    """

    name: str
    is_current: bool
    has_ended: bool
    errors: int
    rates: Mapping[str, tuple[float | None, Interval | None]]
    """Its own and the baseline's pass rate, or else score, on the failing cases, by variant."""
    contrast: Mapping[str, Any] | None
    held_out: Mapping[str, Any] | None
    cost_per_trial: Mapping[str, float | None]
    """Its own and the baseline's, by variant."""
    is_unmeasured: bool = False
    """Whether a search kept it, and it has had no run of its own on the failing cases."""

    @property
    def is_measured(self) -> bool:
        """Whether its gain on the failing cases can be shown."""
        return self.is_current and self.has_ended and not self.errors

    @property
    def merit(self) -> tuple[bool, float]:
        """A sort key: whether it won on held-out cases, then its gain.

        A failed gate scores 0, and so do errors, which may hide what it broke.
        """
        contrasts = [found for found in (self.contrast, self.held_out) if found]
        is_whole = self.has_ended or (self.is_unmeasured and self.held_out)
        if not is_whole or any(found["gate"] == "fail" or found["errors"] for found in contrasts):
            return False, 0
        is_confirmed = bool(self.held_out and verdict_of(self.held_out) == "better")
        return is_confirmed, contrasts[0].get("gain", contrasts[0]["delta"]) or 0


@dataclass(frozen=True, slots=True)
class Look:
    """One comparison on held-out cases. They are counted, as each makes a win less sure."""

    lab: str
    revision: str
    run_name: str


def known_fingerprint(store: Store, lab: str, baseline: VariantInfo) -> str:
    """The fingerprint that the lab's work is kept under. Before format 6, hashing differed."""
    sql = "SELECT json_extract(header, '$.variants[0]') FROM runs WHERE role = 'lab' AND parent = ?"
    infos = (VariantInfo(**json.loads(info)) for (info,) in store.query(sql, [lab]))
    older = [info for info in infos if not info.has_source and baseline.is_same_but_for_code(info)]
    return (older[-1] if older else baseline).fingerprint


def add_revision(store: Store, lab: str, revision: Revision) -> None:
    row = (lab, revision.name, revision.basis, dump(revision.texts))
    with store.transaction() as writer:
        writer.execute("INSERT INTO revisions VALUES (?, ?, ?, ?)", row)


def add_look(store: Store, look: Look, held_out: str) -> None:
    row = (look.lab, look.revision, held_out, look.run_name)
    with store.transaction() as writer:
        writer.execute("INSERT INTO held_out_looks VALUES (?, ?, ?, ?)", row)


def add_saved(store: Store, lab: str, revision: str, path: str) -> None:
    with store.transaction() as writer:
        writer.execute("INSERT INTO saved_revisions VALUES (?, ?, ?)", (lab, revision, path))


def keep_newest(store: Store, shared_run: str, lab: str) -> None:
    """Copy a run's newest comparison to the run `<lab>/<candidate>`. No trial is copied.

    Revisions share a run name, so that they share a baseline sample, and each takes the place
    of the one before under that name.
    """
    with store.transaction() as writer:
        newest = writer.execute(
            "SELECT id, updated_at, header FROM runs WHERE name = ? AND role = 'lab'"
            " ORDER BY rowid DESC",
            [shared_run],
        ).fetchone()
        if newest is None:
            return
        source, updated_at, header = newest
        names = [variant["name"] for variant in json.loads(header)["variants"]]
        name = f"{lab}/{names[-1]}"
        copy = next((run.id for run in earlier_runs(store, name, "lab")), unused_id(store, name))
        is_current = "SELECT 1 FROM runs WHERE id = ? AND updated_at = ? AND finished"
        if writer.execute(is_current, [copy, updated_at]).fetchone():
            return
        # A summary that names another candidate is left over from before a killed run.
        writer.execute(
            "INSERT OR REPLACE INTO runs"
            " (id, name, started_at, updated_at, finished, git_sha, git_dirty, header,"
            "  role, parent, suite, part, summary)"
            " SELECT ?1, ?4, updated_at, updated_at, finished, git_sha, git_dirty, header, role,"
            "  parent, suite, part,"
            "  iif(json_extract(summary, '$.comparisons[0].candidate') = ?2, summary, NULL)"
            " FROM runs WHERE id = ?3",
            [copy, names[-1], source, name],
        )
        writer.execute("DELETE FROM outcomes WHERE run_id = ?", [copy])
        writer.execute(
            "INSERT INTO outcomes (run_id, trial_id, purpose, outcome, graded_by, reason, graders)"
            " SELECT ?, o.trial_id, o.purpose, o.outcome, o.graded_by, o.reason, o.graders"
            " FROM outcomes o JOIN trials t ON t.id = o.trial_id"
            " WHERE o.run_id = ? AND t.variant IN (?, ?)",
            [copy, source, *names],
        )


class Revisions:
    """A snapshot of a lab's work, oldest first.

    `basis` is a digest of the baseline, cases and graders in use, and
    `held_out`, of the held-out cases.
    """

    def __init__(self, store: Store, lab: str, basis: str, held_out: str) -> None:
        self._path, self._lab, self._basis = store.path, lab, basis
        self.selecting_run = f"{lab}/baseline-{basis}"
        self.shared_run = f"{lab}/sample-{basis}"
        keep_newest(store, self.shared_run, lab)
        sql = "SELECT name, basis, texts FROM revisions WHERE lab = ? ORDER BY rowid"
        self.all = {n: Revision(n, b, json.loads(texts)) for n, b, texts in store.query(sql, [lab])}
        begun = store.query(LOOKS, [lab, held_out])
        self.looks = [Look(*row[:3]) for row in begun if row[4]]
        """Those that got an answer. Another lab's looks at the same held-out cases count too."""
        self._own_looks = [Look(*row[:3]) for row in begun if row[0] == lab]
        self._on_these_cases = {row[2] for row in begun if row[3]}
        sql = "SELECT revision, path FROM saved_revisions WHERE lab = ? ORDER BY rowid"
        self.saved: list[tuple[str, str]] = store.query(sql, [lab])
        """Each save's revision and file."""
        sql = "SELECT name, id, summary FROM runs WHERE role = 'lab' AND parent = ? ORDER BY rowid"
        runs = store.query(sql, [lab])
        self._summaries = {name: json.loads(summary or "{}") for name, _, summary in runs}
        self._run_ids = {name: run_id for name, run_id, _ in runs}
        errors = dict(store.query(ERRORS, [lab]))
        self._errors = {name: errors.get(run_id, 0) for name, run_id in self._run_ids.items()}
        self._results: dict[str, Result] = {}
        self.spent_usd = spent_under(store, lab)
        """On all its runs, searches and suggestions. None if some of that is unknown."""
        self.searches = read_searches(store, lab)
        self._searched = {step.revision for log in self.searches for step in log.steps}

    def __getitem__(self, name: str) -> Revision:
        if name not in self.all:
            raise InputError(f"There is no revision {name!r}. {suggest(name, self.all)}")
        return self.all[name]

    @property
    def current(self) -> list[Revision]:
        """Those that were tried against this baseline, on these cases, with these graders."""
        return [revision for revision in self.all.values() if revision.basis == self._basis]

    @property
    def has_selected(self) -> bool:
        """Whether the baseline's run ended, and showed more than an outage."""
        sides = self.selection.get("variants", {}).values()
        is_answered = all(side["errors"] * 2 < side["trials"] for side in sides)
        return self._has_ended(self.selecting_run) and is_answered

    @property
    def selection(self) -> StoredSummary:
        """The baseline's run that shows which cases fail."""
        summary: StoredSummary = self._summaries.get(self.selecting_run, {})
        return summary

    def errors_in(self, run_name: str | None) -> int:
        """How many trials of a run that has ended are to be retried."""
        return self._errors[run_name] if run_name and self._has_ended(run_name) else 0

    @property
    def tally(self) -> Note:
        """How many revisions and looks there were. More of either makes a gain less sure."""
        return self.tally_with()

    def tally_with(self, *coming: str) -> Note:
        """The tally once the looks with these run names have been made."""
        looks = len({*coming, *(look.run_name for look in self.looks)})
        words = {0: "not yet looked at", 1: "looked at once", 2: "looked at twice"}
        looked = words.get(looks, f"looked at {looks} times")
        return Note(f"{count(len(self.all), 'revision')} tried; held-out cases {looked}.", "tally")

    @property
    def next_look(self) -> str:
        """A name for a comparison on held-out cases that no trial has yet."""
        return f"{self._lab}/held-out-{1 + len(self._own_looks)}"

    def open_look(self, revision: str) -> str | None:
        """The run of the revision's last look, if it was stopped or has errors to retry."""
        last = next(reversed(self._looks_at(revision)), None)
        is_open = last in self._on_these_cases and (
            not self._has_ended(last) or self.errors_in(last)
        )
        return last if is_open else None

    def standing(self, name: str) -> RevisionFigures:
        run, look = f"{self._lab}/{name}", self.confirmation_run(name)
        sides = self._summaries.get(run, {}).get("variants", {})
        return RevisionFigures(
            name=name,
            is_current=self[name].basis == self._basis,
            has_ended=self._has_ended(run),
            errors=self.errors_in(run),
            rates={key: _rate_or_score(side) for key, side in sides.items()},
            contrast=self._contrast(run),
            held_out=self._contrast(look) if look and self._has_ended(look) else None,
            cost_per_trial={key: side.get("cost_per_trial_usd") for key, side in sides.items()},
            is_unmeasured=name in self._searched and run not in self._summaries,
        )

    @property
    def standings(self) -> list[RevisionFigures]:
        return [self.standing(name) for name in self.all]

    @property
    def winner(self) -> str | None:
        """The revision saved last; until then, the one with the most gain that broke nothing."""
        if self.saved and self[self.saved[-1][0]].basis == self._basis:
            return self.saved[-1][0]
        standings = (self.standing(revision.name) for revision in reversed(self.current))
        leader = max(standings, key=lambda standing: standing.merit, default=None)
        return leader.name if leader and leader.merit > (False, 0) else None

    def confirmation_run(self, name: str) -> str | None:
        """The look that stands for a revision.

        Looking again undoes no failed gate. Otherwise it is the last that ended, if possible
        with no errors.
        """

        def weight(run: str) -> tuple[bool, ...]:
            has_ended, contrast = self._has_ended(run), self._contrast(run) or {}
            is_clean = has_ended and not self.errors_in(run)
            return has_ended and contrast["gate"] == "fail", is_clean, has_ended

        return max(reversed(self._looks_at(name)), key=weight, default=None)

    def result(self, name: str) -> Result | None:
        """A revision against the baseline sample; None if it stopped before its first trial."""
        return self.load(f"{self._lab}/{self[name].name}")

    def load(self, run_name: str | None) -> Result | None:
        if run_name is None or run_name not in self._summaries:
            return None
        if run_name not in self._results:
            result = self._results[run_name] = load_by_id(self._run_ids[run_name], self._path)
            notes = [self.tally if note.kind == "tally" else note for note in result.record.notes]
            result.findings = replace(result.findings, record=replace(result.record, notes=notes))
        return self._results[run_name]

    def compare(self, first: str, second: str) -> Comparison:
        """One revision against another on the failing cases, from the trials that they have."""
        results = []
        for name in (first, second):
            if self[name].basis != self._basis or not (result := self.result(name)):
                raise InputError(f"{name} has no trials on these cases. Run it first.")
            results.append(result)
        record = joined(results[0].record, results[1].record)
        measured = {trial.case_id for trial in record.trials}
        cases = {case_id: case for case_id, case in record.cases.items() if case_id in measured}
        return Comparison(analyze(replace(record, cases=cases, notes=[self.tally, *record.notes])))

    def _looks_at(self, revision: str) -> list[str]:
        return [look.run_name for look in self._own_looks if look.revision == revision]

    def _has_ended(self, run_name: str | None) -> bool:
        summary = self._summaries.get(run_name or "")
        return bool(summary and not summary["stopped"] and not summary["missing"])

    def _contrast(self, run_name: str) -> Mapping[str, Any] | None:
        if not (summary := self._summaries.get(run_name)):
            return None
        return {**summary["comparisons"][0], "errors": self._errors[run_name]}


def verdict_of(contrast: Mapping[str, Any]) -> Verdict:
    """Of the pass rate and the scores together. Older runs have the former alone."""
    grounds = None if contrast.get("nothing_passed") else contrast.get("grounds")
    verdict: Verdict = (grounds["difference"] if grounds else contrast)["verdict"]
    return verdict


def _rate_or_score(side: Mapping[str, Any]) -> tuple[float | None, Interval | None]:
    score = next(iter(side.get("scores", {}).values()), None)
    if score and side["pass_rate"] is None:
        return score["mean"], score["interval"]
    return side["pass_rate"], side["interval"]
