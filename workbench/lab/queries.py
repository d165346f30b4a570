"""What a prompt lab keeps: its revisions, its draft, its looks at held-out cases and its saves."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.records.findings import Interval
from workbench.records.run import VariantInfo
from workbench.store.codec import dump
from workbench.store.database import Store
from workbench.store.runs import earlier_runs, unused_id

Summary = Mapping[str, Any]
"""A run's findings, as `to_dict()` gives them. Empty for a run that was killed."""


@dataclass(frozen=True, slots=True)
class Revision:
    name: str
    basis: str
    """A digest of the baseline, cases and graders that it was tried with."""
    texts: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Standing:
    """A revision's figures, from its stored summary. Contrasts are as `to_dict()` gives them."""

    name: str
    is_current: bool
    has_ended: bool
    errors: int
    rates: Mapping[str, tuple[float | None, Interval | None]]
    """Its own and the baseline's pass rate on the failing cases, by variant."""
    contrast: Mapping[str, Any] | None
    held_out: Mapping[str, Any] | None

    @property
    def merit(self) -> tuple[bool, float]:
        """Whether it won on held-out cases, then its gain. What broke a case has no merit."""
        contrasts = [found for found in (self.contrast, self.held_out) if found]
        if not self.has_ended or any(found["gate"] == "fail" for found in contrasts):
            return False, 0
        return bool(self.held_out and self.held_out["verdict"] == "better"), contrasts[0][
            "delta"
        ] or 0


@dataclass(frozen=True, slots=True)
class Suggestion:
    """An edit that a model proposed. Nothing changes until it is accepted."""

    texts: Mapping[str, str]
    reason: str
    themes: tuple[str, ...]
    model: str
    cost_usd: float | None


@dataclass(frozen=True, slots=True)
class Look:
    """One comparison on held-out cases."""

    lab: str
    revision: str
    run_name: str


@dataclass(frozen=True, slots=True)
class LabWork:
    """Everything is oldest first."""

    revisions: Mapping[str, Revision]
    looks: list[Look]
    saved: list[tuple[str, str]]
    """The revision and the file."""
    summaries: Mapping[str, Summary]
    """By run name."""
    run_ids: Mapping[str, str]


def read_work(store: Store, lab: str, held_out: str) -> LabWork:
    """Another lab's looks at the same held-out cases count too."""
    revisions = store.query(
        "SELECT name, basis, texts FROM revisions WHERE lab = ? ORDER BY rowid", [lab]
    )
    looks = store.query(
        "SELECT lab, revision, run_name FROM held_out_looks WHERE lab = ? OR cases = ?"
        " ORDER BY rowid",
        [lab, held_out],
    )
    saved = store.query(
        "SELECT revision, path FROM saved_revisions WHERE lab = ? ORDER BY rowid", [lab]
    )
    runs = store.query(
        "SELECT name, id, summary FROM runs WHERE role = 'lab' AND parent = ? ORDER BY rowid", [lab]
    )
    return LabWork(
        {name: Revision(name, basis, json.loads(texts)) for name, basis, texts in revisions},
        [Look(*look) for look in looks],
        saved,
        {name: json.loads(summary or "{}") for name, _, summary in runs},
        {name: run_id for name, run_id, _ in runs},
    )


def known_fingerprint(store: Store, lab: str, baseline: VariantInfo) -> str:
    """The one that the lab's work is kept under. Before format 6, code was hashed differently."""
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


def read_draft(store: Store, lab: str, baseline: str) -> dict[str, str]:
    rows = store.query(
        "SELECT texts FROM revision_drafts WHERE lab = ? AND baseline IN (?, '')"
        " ORDER BY baseline DESC",
        [lab, baseline],
    )
    return next((json.loads(texts) for (texts,) in rows), {})


def write_draft(store: Store, lab: str, baseline: str, texts: Mapping[str, str]) -> None:
    row = (lab, baseline, dump(texts))
    with store.transaction() as writer:
        writer.execute("INSERT OR REPLACE INTO revision_drafts VALUES (?, ?, ?)", row)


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
