"""Writing and reading runs."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from workbench.records.case import Case
from workbench.records.errors import InputError, suggest
from workbench.records.gate import parse_rules, under_rules
from workbench.records.hashing import digest, jsonable
from workbench.records.run import JudgeInfo, RunRecord, Sequential, VariantInfo
from workbench.records.trial import Commit
from workbench.store.codec import dump
from workbench.store.database import Store, now
from workbench.store.trials import read_run_trials

PLAIN_FIELDS = (
    *("study", "baseline", "margin", "claims", "stopped", "missing"),
    *("spent_usd", "budget_usd", "notes", "promotable"),
)


@dataclass(frozen=True, slots=True)
class EarlierRun:
    """The newest run under a name."""

    id: str
    count: int
    started_at: str
    finished: bool
    fingerprints: Mapping[str, str]
    selections: list[str]


def latest_run(store: Store, name: str) -> EarlierRun | None:
    rows = store.query(
        "SELECT id, started_at, finished, header FROM runs WHERE name = ? ORDER BY rowid",
        [name],
    )
    if not rows:
        return None
    run_id, started_at, finished, text = rows[-1]
    header = json.loads(text)
    fingerprints = {info["name"]: info["fingerprint"] for info in header["variants"]}
    return EarlierRun(
        run_id, len(rows), started_at, bool(finished), fingerprints, header["selections"]
    )


def begin_run(store: Store, record: RunRecord) -> None:
    """Write a run's header before its first trial, so that a killed run can still be opened."""
    bodies = [dump(case.to_dict()) for case in record.cases.values()]
    cases = {digest(body): body for body in bodies}
    header = _header(replace(record, stopped="interrupted"))
    header |= {"cases": list(cases), "selections": record.selections}
    sha, dirty = (record.commit.sha, record.commit.dirty) if record.commit else (None, None)
    with store.transaction() as writer:
        writer.executemany("INSERT OR IGNORE INTO cases VALUES (?, ?)", cases.items())
        writer.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?, 0, ?, ?, ?, NULL) ON CONFLICT (id) DO UPDATE"
            " SET updated_at = excluded.updated_at, finished = 0, header = excluded.header",
            (record.run_id, record.name, record.started_at, now(), sha, dirty, dump(header)),
        )


def end_run(store: Store, record: RunRecord, summary: Mapping[str, Any]) -> None:
    """Record how a run ended, and make its rows in `results` exactly those of its card.

    The rows of candidates that were compared earlier under the same name stay.
    """
    kept = dump([trial.id for trial in record.trials])
    with store.transaction() as writer:
        (begun,) = writer.execute("SELECT header FROM runs WHERE id = ?", [record.run_id])
        header = json.loads(begun[0]) | _header(record)
        writer.execute(
            "UPDATE runs SET updated_at = ?, finished = ?, header = ?, summary = ? WHERE id = ?",
            (now(), record.stopped is None, dump(header), dump(summary), record.run_id),
        )
        writer.execute(
            "DELETE FROM outcomes"
            " WHERE run_id = ? AND trial_id NOT IN (SELECT value FROM json_each(?))"
            " AND (SELECT variant FROM trials WHERE id = trial_id)"
            " IN (SELECT value FROM json_each(?))",
            (record.run_id, kept, dump([info.name for info in record.variants])),
        )


def resolve_run(store: Store, name: str) -> str:
    """The id of the newest run under a name. `name#1` is the first of them."""
    rows = store.query(
        "SELECT id FROM runs WHERE name = ?1 OR id = ?1 OR id || '#1' = ?1"
        " ORDER BY rowid DESC LIMIT 1",
        [name],
    )
    if not rows:
        known = [row[0] for row in store.query("SELECT id FROM runs ORDER BY rowid DESC")]
        raise InputError(f"{store.path} has no run called {name!r}. {suggest(name, known)}")
    return str(rows[0][0])


def read_run(store: Store, run_id: str) -> RunRecord:
    ((name, started_at, sha, dirty, text),) = store.query(
        "SELECT name, started_at, git_sha, git_dirty, header FROM runs WHERE id = ?", [run_id]
    )
    header = json.loads(text)
    rules = parse_rules(header["rules"])
    variants = {info["name"]: VariantInfo(**info) for info in header["variants"]}
    cases = {case.id: case for case in read_cases(store, header["cases"])}
    trials = read_run_trials(store, run_id)
    return RunRecord(
        name=name,
        run_id=run_id,
        store=str(store.path),
        started_at=started_at,
        commit=Commit(sha, bool(dirty)) if sha else None,
        variants=list(variants.values()),
        trials=[
            under_rules(t, rules) for t in trials if t.variant in variants and t.case_id in cases
        ],
        cases=cases,
        rules=rules,
        sequential={
            candidate: Sequential(**found | {"interval": tuple(found["interval"])})
            for candidate, found in header["sequential"].items()
        },
        judges=[
            JudgeInfo(**info | {key: tuple(info[key]) for key in ("models", "cautions")})
            for info in header["judges"]
        ],
        **{field: header[field] for field in PLAIN_FIELDS},
    )


def read_cases(store: Store, keys: Collection[str]) -> list[Case]:
    rows = store.query(
        "SELECT body FROM json_each(?) j JOIN cases c ON c.key = j.value ORDER BY j.key",
        [dump(list(keys))],
    )
    return [Case(**json.loads(body)) for (body,) in rows]


def _header(record: RunRecord) -> dict[str, Any]:
    fields = (*PLAIN_FIELDS, "variants", "sequential", "judges")
    rules = {check: str(rule) for check, rule in record.rules.items()}
    return {field: jsonable(getattr(record, field)) for field in fields} | {"rules": rules}
