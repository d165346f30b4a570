"""Writing and reading runs."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from workbench.records.case import Case, Suite
from workbench.records.errors import InputError, suggest
from workbench.records.gate import parse_rules, under_rules
from workbench.records.hashing import digest, jsonable
from workbench.records.limits import without_collection
from workbench.records.run import (
    Acceptance,
    JudgeInfo,
    Note,
    Role,
    RunRecord,
    Sequential,
    VariantInfo,
)
from workbench.records.trial import Commit, Trial, in_order
from workbench.store.cases import insert_files, stored_cases, stored_fields
from workbench.store.codec import decode_all, dump
from workbench.store.database import AMONG, Store, now
from workbench.store.trials import read_run_trials

PLAIN_FIELDS = (
    *("study", "baseline", "margin", "claims", "stopped", "missing"),
    *("spent_usd", "budget_usd", "promotable"),
)
LATER_FIELDS: dict[str, Any] = {
    "finalists": (),
    "none_was_passing": False,
    "homes": {},
    "focus": None,
    "is_confirming": False,
}
"""Those that older runs lack, with what they then stand at."""
MERGING = (
    "UPDATE trials SET run_id = :into WHERE run_id = :from",
    # After a replay, nearly all of them are there already.
    "INSERT OR REPLACE INTO outcomes"
    " SELECT :into, n.trial_id, n.purpose, n.outcome, n.graded_by, n.reason, n.graders"
    " FROM outcomes n LEFT JOIN outcomes o ON o.run_id = :into AND o.trial_id = n.trial_id"
    " WHERE n.run_id = :from AND (n.purpose, n.outcome, n.graded_by, n.reason, n.graders)"
    " IS NOT (o.purpose, o.outcome, o.graded_by, o.reason, o.graders)",
    "DELETE FROM outcomes WHERE run_id = :from",
)


@dataclass(frozen=True, slots=True)
class EarlierRun:
    id: str
    started_at: str
    finished: bool
    is_pinned: bool
    variants: Mapping[str, VariantInfo]
    selections: list[str]
    former_variants: list[VariantInfo]
    is_confirming: bool

    @property
    def all_variants(self) -> list[VariantInfo]:
        return [*self.former_variants, *self.variants.values()]


class Source(NamedTuple):
    """Trials of a stored run that a conclusion rests on."""

    run_id: str
    variant: str
    shown_as: str
    case_ids: Sequence[str] | None = None
    """By default, all."""


def earlier_runs(store: Store, name: str, role: Role) -> list[EarlierRun]:
    """The runs of one role under a name, oldest first."""
    rows = store.query(
        "SELECT id, started_at, finished, id IN (SELECT run_id FROM pins),"
        " json_extract(header, '$.variants'), json_extract(header, '$.selections'),"
        " coalesce(json_extract(header, '$.former_variants'), '[]'),"
        " json_extract(header, '$.is_confirming')"
        " FROM runs WHERE name = ? AND role = ? ORDER BY rowid",
        [name, role],
    )
    return [
        EarlierRun(
            run_id,
            started_at,
            bool(finished),
            bool(pinned),
            {info["name"]: VariantInfo(**info) for info in json.loads(variants)},
            json.loads(selections),
            [VariantInfo(**info) for info in json.loads(former)],
            bool(confirms),
        )
        for run_id, started_at, finished, pinned, variants, selections, former, confirms in rows
    ]


def unused_id(store: Store, name: str) -> str:
    """The name itself, or else `name#2`, `name#3` and so on."""
    ((count,),) = store.query("SELECT count(*) FROM runs WHERE name = ?", [name])
    while has_run(store, run_id := f"{name}#{count + 1}" if count else name):
        count += 1
    return run_id


def has_run(store: Store, run_id: str) -> bool:
    return bool(store.query("SELECT 1 FROM runs WHERE id = ?", [run_id]))


def children_of(store: Store, run_id: str, role: Role) -> list[str]:
    """Their ids, oldest first."""
    sql = "SELECT id FROM runs WHERE parent = ? AND role = ? ORDER BY rowid"
    return [child for (child,) in store.query(sql, [run_id, role])]


def begin_run(store: Store, record: RunRecord, former: Sequence[VariantInfo] = ()) -> None:
    """Write a run's header before its first trial, so that a killed run can still be opened."""
    bodies = [dump(stored_fields(case)) for case in record.cases.values()]
    cases = {digest(body): body for body in bodies}
    header = _header(replace(record, stopped="interrupted"))
    header |= {"cases": list(cases), "selections": record.selections}
    header["former_variants"] = jsonable(former)
    commit = (record.commit.sha, record.commit.dirty) if record.commit else (None, None)
    row = (record.run_id, record.name, record.started_at, now(), *commit, dump(header))
    facts = (record.role, record.parent, record.suite.name, record.suite.part)
    is_plain = record.role in ("study", "night") and not record.selections
    unnamed = unnamed_suites(store, record.cases.values()) if is_plain else []
    with store.transaction() as writer:
        writer.executemany("INSERT OR IGNORE INTO cases VALUES (?, ?)", cases.items())
        insert_files(writer, record.cases.values())
        writer.execute(
            "INSERT INTO runs (id, name, started_at, updated_at, git_sha, git_dirty, header,"
            f" role, parent, suite, part) VALUES (?{', ?' * 10}) ON CONFLICT (id) DO UPDATE"
            " SET updated_at = excluded.updated_at, finished = 0, header = excluded.header,"
            " suite = excluded.suite, part = excluded.part",
            (*row, *facts),
        )
        for name in unnamed:
            writer.execute("DELETE FROM unnamed_suites WHERE name = ?", [name])
            writer.execute(
                "UPDATE runs SET suite = ?, part = iif(part = '', ?, part) WHERE suite = ?",
                (record.suite.name, record.suite.part, name),
            )


def unnamed_suites(store: Store, cases: Iterable[Case]) -> list[str]:
    """The suites from before suites had names that share half their cases with these."""
    rows = store.query("SELECT name, questions FROM unnamed_suites")
    asked = {json.dumps([case.id, jsonable(case.input)]) for case in cases} if rows else set()
    theirs = {name: set(json.loads(questions)) for name, questions in rows}
    return [n for n, own in theirs.items() if 2 * len(own & asked) >= max(len(own), len(asked))]


def replaces_a_trial(store: Store, run_id: str, earlier_id: str) -> bool:
    """Whether a run has another answer than an earlier one for some try at an unchanged case."""
    slots = (
        "SELECT t.id, t.variant, t.case_id, t.case_hash, t.sample, t.trial FROM outcomes o"
        " JOIN trials t ON t.id = o.trial_id WHERE o.run_id = ?1 AND t.status != 'error'"
        " AND NOT EXISTS (SELECT 1 FROM outcomes WHERE run_id = ?2 AND trial_id = o.trial_id)"
    )
    new = {row[1:] for row in store.query(slots, [run_id, earlier_id])}
    return bool(new) and any(row[1:] in new for row in store.query(slots, [earlier_id, run_id]))


def end_run(
    store: Store, record: RunRecord, summary: Mapping[str, Any], begun_as: str | None
) -> None:
    """Record how a run ended, and make its rows in `results` exactly those of its card.

    A run that was `begun_as` another id is merged into the one that it has now. The rows of
    candidates that were compared earlier under that id stay.
    """
    kept = dump([trial.id for trial in record.trials])
    with store.transaction() as writer:
        ((begun,),) = writer.execute("SELECT header FROM runs WHERE id = ?", [begun_as])
        if begun_as != record.run_id:
            for statement in MERGING:
                writer.execute(statement, {"into": record.run_id, "from": begun_as})
            writer.execute("DELETE FROM runs WHERE id = ?", [begun_as])
        header = dump(json.loads(begun) | _header(record))
        facts = (record.stopped is None, record.suite.name, record.suite.part)
        writer.execute(
            "UPDATE runs SET updated_at = ?, header = ?, summary = ?, finished = ?, suite = ?,"
            " part = ? WHERE id = ?",
            (now(), header, dump(summary), *facts, record.run_id),
        )
        writer.execute(
            f"DELETE FROM outcomes WHERE run_id = ? AND trial_id NOT {AMONG}"
            f" AND (SELECT variant FROM trials WHERE id = trial_id) {AMONG}",
            (record.run_id, kept, dump([info.name for info in record.variants])),
        )


def conclude(
    store: Store, record: RunRecord, sources: Sequence[Source], summary: Mapping[str, Any]
) -> None:
    """Store what a run came to when it was set beside others, for `read_concluded`."""
    conclusion = dump({"header": _header(record), "sources": sources, "summary": summary})
    with store.transaction() as writer:
        writer.execute("UPDATE runs SET conclusion = ? WHERE id = ?", (conclusion, record.run_id))


def set_accepted(store: Store, record: RunRecord) -> None:
    """Bring a finished run's accepted losses up to date."""
    with store.transaction() as writer:
        writer.execute(
            "UPDATE runs SET header = json_set(header, '$.accepted', json(?1)),"
            " conclusion = json_set(conclusion, '$.header.accepted', json(?1)) WHERE id = ?2",
            (dump(jsonable(record.accepted)), record.run_id),
        )


def resolve_run(store: Store, name: str) -> str:
    """The id of the newest run under a name. `name#1` is the first of them.

    A name that the user chose goes before the same one that the workbench made up.
    """
    rows = store.query(
        "SELECT id FROM runs WHERE name = ?1 OR id = ?1 OR id || '#1' = ?1"
        " ORDER BY parent IS NULL DESC, rowid DESC LIMIT 1",
        [name],
    )
    if not rows:
        known = [row[0] for row in store.query("SELECT id FROM runs ORDER BY rowid DESC")]
        raise InputError(f"{store.path} has no run called {name!r}. {suggest(name, known)}")
    return str(rows[0][0])


def exact_name(store: Store, run_id: str) -> str:
    """What `resolve_run` takes for this very run: its bare id may be the name of a newer one."""
    return run_id if resolve_run(store, run_id) == run_id else f"{run_id}#1"


@without_collection()
def read_run(store: Store, run_id: str) -> RunRecord:
    """The run with its own trials."""
    ((name, started_at, sha, dirty, role, parent, suite, part, text),) = store.query(
        "SELECT name, started_at, git_sha, git_dirty, role, parent, suite, part, header"
        " FROM runs WHERE id = ?",
        [run_id],
    )
    header = json.loads(text)
    fields = _fields(header)
    variants = [info.name for info in fields["variants"]]
    cases = {case.id: case for case in read_cases(store, header["cases"])}
    trials = in_order(read_run_trials(store, run_id), variants, cases)
    if rules := fields["rules"]:
        trials = [under_rules(trial, rules) for trial in trials]
    return RunRecord(
        name=name,
        run_id=run_id,
        store=str(store.path),
        started_at=started_at,
        commit=Commit(sha, bool(dirty)) if sha else None,
        role=role,
        parent=parent,
        suite=Suite(suite, part),
        trials=trials,
        cases=cases,
        **fields,
    )


def read_concluded(store: Store, run_id: str) -> RunRecord:
    """The run as it was shown: for a night, beside its baseline and with its retests."""
    record = read_run(store, run_id)
    ((text,),) = store.query("SELECT conclusion FROM runs WHERE id = ?", [run_id])
    if text is None:
        return record
    conclusion = json.loads(text)
    concluded = replace(record, **_fields(conclusion["header"]))
    return with_sources(store, concluded, [Source(*source) for source in conclusion["sources"]])


def with_sources(store: Store, record: RunRecord, sources: Sequence[Source]) -> RunRecord:
    """The record with these trials in place of its own."""
    runs = {run_id: read_run(store, run_id) for run_id in {source.run_id for source in sources}}
    trials: list[Trial] = []
    cases: dict[str, Case] = {}
    for run_id, variant, shown_as, case_ids in sources:
        run = runs[run_id]
        wanted = set(run.cases if case_ids is None else case_ids)
        is_earlier = record.run_id not in (run_id, run.parent)
        cases |= {case.id: case for case in run.cases.values() if case.id in wanted}
        trials += [
            trial.but(variant=shown_as, replayed=is_earlier)
            for trial in run.trials
            if trial.variant == variant and trial.case_id in wanted
            if trial.purpose == "measure" or not is_earlier
        ]
    return replace(record, trials=trials, cases=cases)


def read_summary(store: Store, run_id: str) -> dict[str, Any]:
    """The findings that a run ended with, as `to_dict()` gave them; empty if it was killed."""
    ((own, concluded),) = store.query(
        "SELECT iif(json_extract(summary, '$.stopped') IS json_extract(header, '$.stopped'),"
        " summary, NULL), json_extract(conclusion, '$.summary') FROM runs WHERE id = ?",
        [run_id],
    )
    return dict(json.loads(concluded or own or "{}"))


def read_cases(store: Store, keys: Collection[str]) -> list[Case]:
    rows = store.query(
        "SELECT body FROM json_each(?) j JOIN cases c ON c.key = j.value ORDER BY j.key",
        [dump(list(keys))],
    )
    return stored_cases(store, decode_all([body for (body,) in rows]))


def _header(record: RunRecord) -> dict[str, Any]:
    fields: tuple[str, ...] = (
        *PLAIN_FIELDS,
        "variants",
        "sequential",
        "judges",
        "objections",
        "accepted",
    )
    fields += tuple(LATER_FIELDS)
    return {field: jsonable(getattr(record, field)) for field in fields} | {
        "rules": {check: str(rule) for check, rule in record.rules.items()},
        "notes": [[note, note.kind] for note in record.notes],
    }


def _fields(header: Mapping[str, Any]) -> dict[str, Any]:
    return {field: header[field] for field in PLAIN_FIELDS} | {
        "variants": [VariantInfo(**info) for info in header["variants"]],
        **{field: header.get(field, default) for field, default in LATER_FIELDS.items()},
        "accepted": [Acceptance(**found) for found in header.get("accepted", ())],
        "rules": parse_rules(header["rules"]),
        "notes": [Note(*note) for note in header["notes"]],
        "objections": list(map(tuple, header["objections"])),
        "sequential": {
            candidate: Sequential(
                found["delta"],
                tuple(found["interval"]),
                found.get("confidence"),
                found.get("scores", {}),
            )
            for candidate, found in header["sequential"].items()
        },
        "judges": [
            JudgeInfo(**info | {key: tuple(info[key]) for key in ("models", "cautions")})
            for info in header["judges"]
        ],
    }
