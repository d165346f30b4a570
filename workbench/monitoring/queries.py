"""Many runs at once, without reading their trials; and which of them are pinned."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.monitoring.records import CaseCount
from workbench.records.case import Case
from workbench.records.findings import GateState
from workbench.records.labels import HUMAN
from workbench.records.trial import Commit
from workbench.store.codec import dump
from workbench.store.database import Store, now
from workbench.store.runs import read_cases


@dataclass(frozen=True, slots=True)
class StoredRun:
    id: str
    name: str
    started_at: str
    commit: Commit | None
    header: Mapping[str, Any]
    summary: Mapping[str, Any] | None
    """None where the run is under way, or was killed."""
    gate: GateState | None
    regressed: Sequence[str]


class Pin(NamedTuple):
    run_id: str
    variant: str
    by_user: bool
    case_keys: list[str]


def list_runs(store: Store) -> list[StoredRun]:
    """Every run, oldest first."""
    rows = store.query(
        "SELECT id, name, started_at, git_sha, git_dirty, header, coalesce(summary, 'null'),"
        " gate, coalesce(regressed, '[]') FROM runs LEFT JOIN nights ON run_id = id"
        " ORDER BY started_at, runs.rowid"
    )
    return [
        StoredRun(
            run_id,
            name,
            started_at,
            Commit(sha, bool(dirty)) if sha else None,
            json.loads(header),
            json.loads(summary),
            gate,
            json.loads(regressed),
        )
        for run_id, name, started_at, sha, dirty, header, summary, gate, regressed in rows
    ]


def count_cases(store: Store, run_ids: Sequence[str]) -> dict[tuple[str, str], list[CaseCount]]:
    """By run id and variant."""
    counts = defaultdict(list)
    for run_id in run_ids:  # many small sorts are quicker than one large one
        for variant, *count in store.query(
            "SELECT t.variant, t.case_id, t.case_hash, sum(o.outcome = 'passed'),"
            " sum(o.outcome IN ('error', 'grader_error')), count(*), max(o.reason)"
            " FROM outcomes o JOIN trials t ON t.id = o.trial_id"
            " WHERE o.run_id = ? AND o.purpose = 'measure' GROUP BY 1, 2, 3"
            " ORDER BY CAST(t.case_id AS INTEGER), t.case_id",
            [run_id],
        ):
            counts[run_id, variant].append(CaseCount(*count))
    return dict(counts)


def questions(store: Store, keys: Collection[str]) -> dict[str, str]:
    """By key, each stored case's `question`."""
    cases = read_cases(store, keys)
    return {key: question(case.id, case.input) for key, case in zip(keys, cases, strict=True)}


def question(case_id: str, asked: object) -> str:
    """What tells a case from another suite's, and outlasts an edit of its tags or checks."""
    return dump([case_id, asked])


def add_pin(store: Store, run_id: str, variant: str, *, by_user: bool) -> None:
    with store.transaction() as writer:
        writer.execute("INSERT INTO pins VALUES (?, ?, ?, ?)", (run_id, variant, by_user, now()))


def list_pins(store: Store) -> list[Pin]:
    """Newest first."""
    rows = store.query(
        "SELECT run_id, variant, by_user, json_extract(header, '$.cases')"
        " FROM pins JOIN runs ON id = run_id ORDER BY pins.rowid DESC"
    )
    return [Pin(run, name, bool(by_user), json.loads(keys)) for run, name, by_user, keys in rows]


def add_night(
    store: Store, run_id: str, baseline_id: str | None, gate: GateState, regressed: Sequence[str]
) -> None:
    with store.transaction() as writer:
        writer.execute(
            "INSERT OR REPLACE INTO nights VALUES (?, ?, ?, ?)",
            (run_id, baseline_id, gate, dump(list(regressed))),
        )


def passing_nights(store: Store, baseline_id: str) -> list[tuple[str, str, str]]:
    """Id, variant and fingerprint of the nights that passed against a baseline, oldest first."""
    return store.query(
        "SELECT id, json_extract(header, '$.variants[0].name'),"
        " json_extract(header, '$.variants[0].fingerprint') FROM nights JOIN runs ON id = run_id"
        " WHERE baseline_id = ? AND gate = 'pass' ORDER BY runs.rowid",
        [baseline_id],
    )


def posted_alerts(store: Store) -> set[str]:
    return {key for (key,) in store.query("SELECT key FROM posted_alerts")}


def add_posted_alerts(store: Store, keys: Iterable[str]) -> None:
    with store.transaction() as writer:
        writer.executemany("INSERT OR IGNORE INTO posted_alerts VALUES (?)", zip(keys))


def grader_keys(store: Store, run_id: str) -> dict[str, set[str]]:
    """By case id, the fingerprints of the graders that a run used."""
    keys = defaultdict(set)
    for case_id, key in store.query(
        "SELECT DISTINCT t.case_id, used.value FROM outcomes o JOIN trials t ON t.id = o.trial_id,"
        " json_each(o.graders) used WHERE o.run_id = ?",
        [run_id],
    ):
        keys[case_id].add(key)
    return keys


class CaseTally(NamedTuple):
    """One agent's graded trials of one version of a case."""

    case_id: str
    case_hash: str
    fingerprint: str
    passed: int
    trials: int


def case_tallies(store: Store) -> list[CaseTally]:
    """In order of their first trial. A trial that no run stands on any more goes by its grades."""
    rows = store.query(
        "SELECT case_id, case_hash, fingerprint, sum(passed), count(passed) FROM ("
        "  SELECT t.id, t.case_id, t.case_hash, t.fingerprint, CASE"
        "   WHEN o.outcome IN ('error', 'grader_error') OR t.status = 'error' THEN NULL"
        "   WHEN o.outcome IS NOT NULL THEN o.outcome = 'passed'"
        "   ELSE (SELECT min(json_extract(body, '$.label') = 'pass') FROM grades"
        "         WHERE trial_id = t.id) END AS passed"
        "  FROM trials t LEFT JOIN outcomes o ON o.trial_id = t.id AND o.run_id = t.run_id"
        ") GROUP BY 1, 2, 3 HAVING count(passed) ORDER BY min(id)"
    )
    return [CaseTally(*row) for row in rows]


def case_versions(store: Store) -> list[Case]:
    """Every version of every case that was ever run."""
    return read_cases(store, [key for (key,) in store.query("SELECT key FROM cases")])


def last_audit(store: Store, judge_keys: Collection[str]) -> str | None:
    """When a person last labelled an output that one of these judges graded."""
    ((moment,),) = store.query(
        "SELECT max(h.labelled_at) FROM labels j"
        " JOIN labels h ON h.output = j.output AND h.source = ?"
        " WHERE j.source IN (SELECT value FROM json_each(?))",
        [HUMAN, dump(list(judge_keys))],
    )
    return None if moment is None else str(moment)
