"""Writing and reading trials and their grades."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from workbench.records.hashing import digest
from workbench.records.limits import without_collection
from workbench.records.run import Role
from workbench.records.trial import Trial
from workbench.store.codec import column_text, dump, encode_grade, encode_trial, without_long_texts
from workbench.store.database import AMONG, Store
from workbench.store.trial_rows import GRADES, Grades, RowReader, select_trials

SUPERSEDED = "\x1f"
"""Between a grader's key and what tells a former grade of its from the present one."""
Place = tuple[str, str, str, int]
"""The variant, the case, the sample and the number."""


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
    def slot(self) -> Place:
        """Which try it is, whatever the variant and the case held at the time."""
        return self.variant, self.case_id, self.sample, self.number

    @property
    def in_journal(self) -> str:
        return f"trials/{dump(self)}"


@dataclass(slots=True)
class TrialRow:
    id: int
    case_hash: str
    variant: str
    fingerprint: str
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


def insert_grades(writer: sqlite3.Connection, by_trial: Mapping[int, Grades]) -> None:
    distinct = {id(grade): grade for grades in by_trial.values() for grade in grades.values()}
    bodies = {identity: encode_grade(grade) for identity, grade in distinct.items()}
    rows = [
        (trial_id, grader, bodies[id(grade)])
        for trial_id, grades in by_trial.items()
        for grader, grade in grades.items()
    ]
    writer.executemany("INSERT OR REPLACE INTO grades VALUES (?, ?, ?)", rows)


def supersede_grades(writer: sqlite3.Connection, by_trial: Mapping[int, Grades]) -> None:
    """Store grades for old trials. Runs that used another grade by the same grader keep it."""
    graders = list({grader for grades in by_trial.values() for grader in grades})
    if not graders:
        return
    sql = f"SELECT * FROM grades WHERE trial_id {AMONG} AND +grader {AMONG}"
    for trial_id, grader, old in writer.execute(sql, (dump([*by_trial]), dump(graders))).fetchall():
        if (grade := by_trial[trial_id].get(grader)) and encode_grade(grade) != old:
            former = f"{grader}{SUPERSEDED}{digest(old)}"
            writer.execute("INSERT OR IGNORE INTO grades VALUES (?, ?, ?)", (trial_id, former, old))
            writer.execute(
                "UPDATE outcomes SET graders = replace(graders, ?, ?) WHERE trial_id = ?",
                (dump(grader), dump(former), trial_id),
            )
    insert_grades(writer, by_trial)


def insert_outcomes(
    writer: sqlite3.Connection, run_id: str, graded: Iterable[tuple[Trial, Iterable[str]]]
) -> None:
    """Make trials part of a run, each with the fingerprints of the grades that it used."""
    ids = defaultdict(list)
    for trial, graders in graded:
        deciding, outcome = trial.deciding_grade, trial.outcome
        reason = "" if outcome == "passed" else column_text(trial.reason)
        ids[trial.purpose, outcome, deciding and deciding.graded_by, reason, *graders].append(
            trial.id
        )
    writer.executemany(
        "INSERT OR REPLACE INTO outcomes SELECT ?1, value, ?3, ?4, ?5, ?6, ?7 FROM json_each(?2)",
        [(run_id, dump(own), *alike[:4], _listed(*alike[4:])) for alike, own in ids.items()],
    )


@lru_cache(maxsize=1024)
def _listed(*graders: str) -> str:
    return dump(graders)


def set_purposes(writer: sqlite3.Connection, run_id: str, trials: Iterable[Trial]) -> None:
    rows = [(trial.purpose, run_id, trial.id) for trial in trials]
    writer.executemany("UPDATE outcomes SET purpose = ? WHERE run_id = ? AND trial_id = ?", rows)


@without_collection()
def index_trials(store: Store, name: str, role: Role) -> Mapping[Place, Sequence[TrialRow]]:
    """The trials that were drawn under a name, by `TrialKey.slot`, newest first."""
    parts = store.query_in_parts(
        "SELECT t.id, t.case_id, t.case_hash, t.trial,"
        " json_array(t.variant, t.fingerprint, t.sample, t.endpoint, t.status != 'error')"
        " FROM runs r JOIN trials t ON t.run_id = r.id WHERE r.name = ? AND r.role = ?",
        [name, role],
    )
    index: defaultdict[Place, list[TrialRow]] = defaultdict(list)
    read = cache(json.loads)
    for trial_id, case_id, case_hash, number, alike in chain.from_iterable(parts):
        variant, fingerprint, sample, endpoint, is_answer = read(alike)
        row = TrialRow(trial_id, case_hash, variant, fingerprint, endpoint, is_answer)
        index[variant, case_id, sample, number].append(row)
    for rows in index.values():
        if len(rows) > 1:
            rows.sort(key=attrgetter("id"), reverse=True)
    return index


def ids_in_run(store: Store, run_id: str, with_replayed: bool) -> set[int]:
    """The trials that a run drew."""
    drawn = "SELECT id FROM trials WHERE run_id = ?1"
    sql = f"{drawn} UNION SELECT trial_id FROM outcomes WHERE run_id = ?1 AND ?2"
    return {trial_id for (trial_id,) in store.query(sql, [run_id, with_replayed])}


@without_collection()
def read_trials(
    store: Store, ids: Sequence[int], *, replayed: bool = False
) -> dict[int, tuple[Trial, Grades]]:
    """By id: each trial without its grades, and every grade that it ever got."""
    ungraded = select_trials("'measure'", "'[]'")
    sql = f"{ungraded} FROM trials t WHERE t.id {AMONG}"
    trials, grades = RowReader(store).read(sql, [dump(ids)], replayed=replayed)
    return {pair[0].id or 0: pair for pair in zip(trials, grades, strict=True)}


def read_grades(store: Store, ids: Sequence[int]) -> dict[int, Grades]:
    """By id: every grade that each trial ever got."""
    sql = f"SELECT t.id, CAST({GRADES} AS BLOB) FROM trials t WHERE t.id {AMONG}"
    read = RowReader(store).grades
    return {trial_id: read(grades) for trial_id, grades in store.query(sql, [dump(ids)])}


@without_collection()
def read_run_trials(store: Store, run_id: str) -> list[Trial]:
    """The trials that a run stands on, graded as that run graded them."""
    sql = (
        f"{select_trials('o.purpose', 'o.graders')} FROM outcomes o"
        " JOIN trials t ON t.id = o.trial_id WHERE o.run_id = ? ORDER BY o.trial_id"
    )
    return RowReader(store).read(sql, [run_id])[0]


@without_collection()
def graded_as(store: Store, outcomes: Sequence[tuple[int, Any, str]]) -> list[Trial]:
    """Trials by their id, purpose and graders, as the table of outcomes has those."""
    trial_id, purpose, graders = (f"json_extract(o.value, '$[{place}]')" for place in range(3))
    sql = (
        f"{select_trials(purpose, graders)} FROM json_each(?) o"
        f" CROSS JOIN trials t ON t.id = {trial_id}"
    )
    return RowReader(store).read(sql, [dump(outcomes)])[0]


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
    return [trial for trial, _ in read_trials(store, ids).values()]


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
