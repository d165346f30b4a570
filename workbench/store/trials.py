"""Writing and reading trials and their grades."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from workbench.records.hashing import digest
from workbench.records.limits import without_collection
from workbench.records.run import Role
from workbench.records.trial import Commit, Grade, Trial, one_for_each_check
from workbench.store.codec import (
    REFERENCE,
    GradeDecoder,
    column_text,
    decode_trial,
    dump,
    encode_grade,
    encode_trial,
    with_long_texts,
    without_long_texts,
)
from workbench.store.database import AMONG, Store

SUPERSEDED = "\x1f"
"""Between a grader's key and what tells a former grade of its from the present one."""
COLUMNS = (
    "t.id, t.variant, t.case_id, t.trial, t.case_hash, t.ran_at, t.git_sha, t.git_dirty, "
    "t.agent_model, t.status, t.cost_usd, t.latency_s, t.body"
)


class TrialKey(NamedTuple):
    """What a trial is stored by, under one run name."""

    variant: str
    fingerprint: str
    case_id: str
    case_hash: str
    sample: str
    """Keeps apart the trials that measure, that retest, and that follow a selection."""
    number: int

    @property
    def slot(self) -> tuple[str, str, str, int]:
        """Which try it is, whatever the variant and the case held at the time."""
        return self.variant, self.case_id, self.sample, self.number

    @property
    def in_journal(self) -> str:
        return f"trials/{dump(self)}"


class TrialRow(NamedTuple):
    id: int
    key: TrialKey
    endpoint: str | None
    is_answer: bool
    """False for an error, which measured nothing."""


def insert_trial(
    writer: sqlite3.Connection, run_id: str, key: TrialKey, trial: Trial, endpoint: str | None
) -> int:
    commit = (trial.commit.sha, trial.commit.dirty) if trial.commit else (None, None)
    facts = (column_text(trial.model), trial.status, trial.cost_usd, trial.latency_s)
    row = (run_id, *key, trial.ran_at, *commit, *facts, _body(writer, trial), endpoint)
    cursor = writer.execute(f"INSERT INTO trials VALUES (NULL{', ?' * len(row)})", row)
    return int(cursor.lastrowid or 0)


def rewrite_trial(writer: sqlite3.Connection, trial: Trial) -> None:
    row = (trial.status, _body(writer, trial), trial.id)
    writer.execute("UPDATE trials SET status = ?, body = ? WHERE id = ?", row)


def _body(writer: sqlite3.Connection, trial: Trial) -> str:
    body, texts = without_long_texts(encode_trial(trial))
    if texts:
        writer.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?)", texts.items())
    return body


def insert_grades(writer: sqlite3.Connection, trial_id: int, grades: Mapping[str, Grade]) -> None:
    rows = [(trial_id, grader, encode_grade(grade)) for grader, grade in grades.items()]
    writer.executemany("INSERT OR REPLACE INTO grades VALUES (?, ?, ?)", rows)


def supersede_grades(
    writer: sqlite3.Connection, trial_id: int, grades: Mapping[str, Grade]
) -> None:
    """Store grades for an old trial. Runs that used another grade by the same grader keep it."""
    for grader, grade in grades.items():
        old = writer.execute(
            "SELECT body FROM grades WHERE trial_id = ? AND grader = ? AND body != ?",
            (trial_id, grader, encode_grade(grade)),
        ).fetchone()
        if old:
            former = f"{grader}{SUPERSEDED}{digest(old[0])}"
            writer.execute(
                "INSERT OR IGNORE INTO grades VALUES (?, ?, ?)", (trial_id, former, *old)
            )
            writer.execute(
                "UPDATE outcomes SET graders = replace(graders, ?, ?) WHERE trial_id = ?",
                (dump(grader), dump(former), trial_id),
            )
    insert_grades(writer, trial_id, grades)


def insert_outcomes(
    writer: sqlite3.Connection, run_id: str, graded: Iterable[tuple[Trial, Iterable[str]]]
) -> None:
    """Make trials part of a run, each with the fingerprints of the grades that it used."""
    rows = []
    for trial, graders in graded:
        deciding = trial.deciding_grade
        verdict = (trial.outcome, deciding and deciding.graded_by, column_text(trial.reason))
        rows.append((run_id, trial.id, trial.purpose, *verdict, dump(list(graders))))
    writer.executemany("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def set_purposes(writer: sqlite3.Connection, run_id: str, trials: Iterable[Trial]) -> None:
    rows = [(trial.purpose, run_id, trial.id) for trial in trials]
    writer.executemany("UPDATE outcomes SET purpose = ? WHERE run_id = ? AND trial_id = ?", rows)


def index_trials(store: Store, name: str, role: Role) -> list[TrialRow]:
    """The trials that were drawn under a name, newest first."""
    rows = store.query(
        "SELECT t.variant, t.fingerprint, t.case_id, t.case_hash, t.sample, t.trial,"
        " t.id, t.endpoint, t.status != 'error' FROM runs r JOIN trials t ON t.run_id = r.id"
        " WHERE r.name = ? AND r.role = ? ORDER BY t.id DESC",
        [name, role],
    )
    return [TrialRow(row[6], TrialKey(*row[:6]), row[7], row[8]) for row in rows]


def ids_in_run(store: Store, run_id: str, with_replayed: bool) -> set[int]:
    """The trials that a run drew."""
    drawn = "SELECT id FROM trials WHERE run_id = ?1"
    sql = f"{drawn} UNION SELECT trial_id FROM outcomes WHERE run_id = ?1 AND ?2"
    return {trial_id for (trial_id,) in store.query(sql, [run_id, with_replayed])}


@without_collection()
def read_trials(
    store: Store, ids: Sequence[int]
) -> dict[int, tuple[dict[str, Any], dict[str, Grade]]]:
    """By id: each trial's fields, and every grade that it ever got, by grader."""
    decoded = GradeDecoder()
    grades: defaultdict[int, dict[str, Grade]] = defaultdict(dict)
    for trial_id, grader, body in store.query(
        f"SELECT trial_id, grader, body FROM grades WHERE trial_id {AMONG}", [dump(ids)]
    ):
        grades[trial_id][grader] = decoded[body]
    rows = store.query(f"SELECT {COLUMNS} FROM trials t WHERE t.id {AMONG}", [dump(ids)])
    shared = {key for row in rows if not row[-1].isascii() for key in REFERENCE.findall(row[-1])}
    texts = dict(store.query(f"SELECT * FROM texts WHERE digest {AMONG}", [dump(list(shared))]))
    return {row[0]: (_fields(row, texts), grades[row[0]]) for row in rows}


@without_collection()
def read_run_trials(store: Store, run_id: str) -> list[Trial]:
    """The trials that a run stands on, graded as that run graded them."""
    outcomes = store.query(
        "SELECT trial_id, purpose, graders FROM outcomes WHERE run_id = ?", [run_id]
    )
    return graded_as(store, outcomes)


def graded_as(store: Store, outcomes: Sequence[tuple[int, Any, str]]) -> list[Trial]:
    """Trials by their id, purpose and graders, as the table of outcomes has those."""
    stored = read_trials(store, [trial_id for trial_id, _, _ in outcomes])
    trials = []
    for trial_id, purpose, graders in outcomes:
        fields, grades = stored[trial_id]
        used = one_for_each_check(grades[grader] for grader in json.loads(graders))
        trials.append(Trial(**fields, grades=used, purpose=purpose))
    return trials


def latest_on_case(store: Store, case_hash: str, *, seen: bool = False) -> list[Trial]:
    """The newest trials of a case that called a tool and were no errors, in any run.

    With `seen`, those in which the user's own code was seen to call a model.
    """
    sql = (
        "SELECT id FROM trials WHERE case_hash = ? AND status != 'error'"
        " AND instr(body, ?) ORDER BY id DESC LIMIT 200"
    )
    mark = '"exchange":{' if seen else '"tool_calls":[{'
    ids = [trial_id for (trial_id,) in store.query(sql, [case_hash, mark])]
    return [Trial(**fields) for fields, _ in read_trials(store, ids).values()]


def count_history(
    store: Store, fingerprint: str, before: str, name: str
) -> dict[tuple[str, str], tuple[int, int]]:
    """Passes and trials by case id and hash, from earlier runs under other names."""
    rows = store.query(
        "SELECT t.case_id, t.case_hash, sum(o.outcome = 'passed'), count(*)"
        " FROM trials t JOIN outcomes o ON o.trial_id = t.id AND o.run_id = t.run_id"
        " JOIN runs r ON r.id = t.run_id"
        " WHERE t.fingerprint = ? AND t.ran_at <= ? AND r.name != ?"
        " AND o.outcome NOT IN ('error', 'grader_error') GROUP BY 1, 2",
        [fingerprint, before, name],
    )
    return {(case_id, case_hash): (passes, count) for case_id, case_hash, passes, count in rows}


def cost_of_errors(store: Store, run_ids: Sequence[str]) -> float:
    """Less that of the replies which a retry can use."""
    ((cost,),) = store.query(
        "SELECT total(cost_usd - (SELECT total(json_extract(value, '$.cost_usd'))"
        "  FROM json_each(body, '$.timings')"
        "  WHERE json_extract(value, '$.stop_reason') = 'tool_use'"
        f")) FROM trials WHERE run_id {AMONG} AND status = 'error'",
        [dump(run_ids)],
    )
    return float(round(cost, 9))


def recent_effort(store: Store, fingerprint: str, batch: bool) -> tuple[float, float] | None:
    """The mean calls and cost of an agent's last trials. A batched trial has no latency."""
    ((calls, cost),) = store.query(
        "SELECT avg(max(1, (SELECT count(*) FROM json_each(body, '$.timings')"
        "  WHERE json_extract(value, '$.kind') = 'model'))), avg(cost_usd)"
        " FROM (SELECT body, cost_usd FROM trials WHERE fingerprint = ? AND status != 'error'"
        "  AND cost_usd IS NOT NULL AND (latency_s IS NULL) = ? ORDER BY id DESC LIMIT 200)",
        [fingerprint, batch],
    )
    return None if cost is None else (calls, cost)


def _fields(row: Sequence[Any], texts: Mapping[str, str]) -> dict[str, Any]:
    trial_id, variant, case_id, number, case_hash, ran_at, sha, dirty, *rest = row
    model, status, cost_usd, latency_s, body = rest
    return decode_trial(with_long_texts(body, texts)) | {
        "id": trial_id,
        "variant": variant,
        "case_id": case_id,
        "number": number,
        "case_hash": case_hash,
        "ran_at": ran_at,
        "commit": Commit(sha, bool(dirty)) if sha else None,
        "model": model,
        "status": status,
        "cost_usd": cost_usd,
        "latency_s": latency_s,
    }
