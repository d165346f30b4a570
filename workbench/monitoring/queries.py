"""Many runs at once, without reading their trials; and which of them are pinned."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.analysis.dips import guarded_checks
from workbench.monitoring.records import CaseCount, CheckCounts, Ruling
from workbench.records.case import Case, Suite
from workbench.records.gate import parse_rules, under_rules
from workbench.records.labels import HUMAN
from workbench.records.run import GateState, Role
from workbench.records.trial import Commit
from workbench.store.codec import dump
from workbench.store.database import AMONG, Store, now
from workbench.store.runs import read_cases
from workbench.store.trials import SUPERSEDED, graded_as

SUBJECT = (
    "coalesce(json_extract(header, '$.finalists[#-1]'),"
    " json_extract(header, '$.variants[#-1].name'))"
)


@dataclass(frozen=True, slots=True)
class StoredRun:
    id: str
    role: Role
    parent: str | None
    suite: Suite
    started_at: str
    commit: Commit | None
    header: Mapping[str, Any]
    summary: Mapping[str, Any] | None
    """None where the run is under way, or was killed."""
    ruling: Ruling
    """As it stood on the night."""
    fault: str
    """What stopped a night, if a fault did."""


class Accepted(NamedTuple):
    """A run that was pinned, or a night that passed."""

    run_id: str
    variant: str
    """The variant whose baseline it is part of."""
    at: str
    suite: Suite
    own_variant: str
    """The variant in the run whose trials count: its `subject`."""
    by_user: bool = False
    baseline_id: str | None = None


def list_runs(store: Store) -> list[StoredRun]:
    """Every run, oldest first."""
    rows = store.query(
        "SELECT id, role, parent, suite, part, started_at, git_sha, git_dirty, header,"
        " coalesce(summary, 'null'), gate, coalesce(regressed, '[]'),"
        " json_extract(coalesce(conclusion, '{}'), '$.summary.gate_reasons[0]',"
        "  '$.summary.comparisons[0].suspect', '$.summary.comparisons[0].unknown',"
        "  '$.header.objections[0][1]')"
        " FROM runs LEFT JOIN nights ON run_id = id ORDER BY started_at, runs.rowid"
    )
    return list(map(_stored_run, rows))


def _stored_run(row: Sequence[Any]) -> StoredRun:
    run_id, role, parent, suite, part, at, sha, dirty, header, summary, gate, broke, more = row
    header, (reason, suspect, unknown, objection) = json.loads(header), json.loads(more)
    return StoredRun(
        *(run_id, role, parent, Suite(suite, part), at),
        Commit(sha, bool(dirty)) if sha else None,
        header,
        json.loads(summary),
        Ruling(gate, reason or "", json.loads(broke), [*(suspect or ()), *(unknown or ())]),
        (objection or "") if header["stopped"] == "fault" else "",
    )


def drew_since(store: Store, run: StoredRun, variant: str) -> bool:
    """Whether any of a variant's trials in a run is as new as the run."""
    sql = "SELECT 1 FROM results WHERE run_id = ? AND variant = ? AND ran_at >= ? LIMIT 1"
    return bool(store.query(sql, [run.id, variant, run.started_at]))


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


def checks_of_failed_trials(store: Store, run: Accepted) -> dict[str, dict[str, tuple[int, int]]]:
    """By case and check: in how many of the trials that failed it passed, and was not graded."""
    ((rules,),) = store.query(
        "SELECT json_extract(header, '$.rules') FROM runs WHERE id = ?", [run.run_id]
    )
    rules = parse_rules(json.loads(rules))
    ids = store.query(
        "SELECT trial_id, graders FROM outcomes o JOIN trials t ON t.id = trial_id"
        " WHERE o.run_id = ? AND variant = ? AND purpose = 'measure' AND outcome = 'failed'",
        [run.run_id, run.own_variant],
    )
    by_case = defaultdict(list)
    for trial in graded_as(store, [(trial_id, "measure", graders) for trial_id, graders in ids]):
        by_case[trial.case_id].append(under_rules(trial, rules))
    return {
        case_id: {
            check: (verdicts.count(True), verdicts.count(None))
            for check in guarded_checks(trials)
            if (verdicts := [trial.passed_on(check) for trial in trials])
        }
        for case_id, trials in by_case.items()
    }


def count_checks(store: Store, run_id: str, variant: str, case_ids: Sequence[str]) -> CheckCounts:
    counts: defaultdict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for check, case_id, passed, graded in store.query(
        "SELECT check_name, case_id, sum(label = 'pass'), count(*) FROM all_grades"
        " WHERE run_id = ? AND variant = ? AND purpose = 'measure' AND outcome = 'failed'"
        f" AND case_id {AMONG} AND label IN ('pass', 'fail') GROUP BY 1, 2",
        [run_id, variant, dump(case_ids)],
    ):
        counts[check][case_id] = passed, graded
    return dict(counts)


def score_means(
    store: Store, run_id: str, checks: Collection[str]
) -> list[tuple[str, str, str, float]]:
    """Each variant, check and case, with its mean score from 0 to 1 over the graded trials."""
    return store.query(
        "SELECT variant, check_name, case_id, avg(score) FROM all_grades WHERE run_id = ?"
        " AND purpose = 'measure' AND label != 'error'"
        " AND check_name IN (SELECT value FROM json_each(?))"
        " GROUP BY 1, 2, 3",
        [run_id, dump(list(checks))],
    )


def add_pin(store: Store, run_id: str, variant: str, *, by_user: bool) -> None:
    with store.transaction() as writer:
        writer.execute("INSERT INTO pins VALUES (?, ?, ?, ?)", (run_id, variant, by_user, now()))


def list_pins(store: Store) -> list[Accepted]:
    """Newest first."""
    rows = store.query(
        f"SELECT run_id, variant, pinned_at, suite, part, {SUBJECT}, by_user"
        " FROM pins JOIN runs ON id = run_id ORDER BY pins.rowid DESC"
    )
    return [
        Accepted(run_id, variant, at, Suite(suite, part), own, bool(by_user))
        for run_id, variant, at, suite, part, own, by_user in rows
    ]


def add_night(
    store: Store, run_id: str, baseline_id: str | None, gate: GateState, regressed: Sequence[str]
) -> None:
    with store.transaction() as writer:
        writer.execute(
            "INSERT OR REPLACE INTO nights VALUES (?, ?, ?, ?)",
            (run_id, baseline_id, gate, dump(list(regressed))),
        )


def passing_nights(store: Store, suite: str) -> list[Accepted]:
    """Oldest first."""
    rows = store.query(
        f"SELECT id, {SUBJECT}, started_at, part, baseline_id FROM nights"
        " JOIN runs ON id = run_id WHERE suite = ? AND gate = 'pass' ORDER BY runs.rowid",
        [suite],
    )
    return [
        Accepted(run_id, variant, at, Suite(suite, part), variant, baseline_id=baseline_id)
        for run_id, variant, at, part, baseline_id in rows
    ]


def cases_of(store: Store, run_id: str) -> list[Case]:
    ((keys,),) = store.query(
        "SELECT json_extract(header, '$.cases') FROM runs WHERE id = ?", [run_id]
    )
    return read_cases(store, json.loads(keys))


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
        keys[case_id].add(key.partition(SUPERSEDED)[0])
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
        " JOIN labels h ON h.output = j.output AND h.graded_by = ?"
        " WHERE j.source IN (SELECT value FROM json_each(?))",
        [HUMAN, dump(list(judge_keys))],
    )
    return None if moment is None else str(moment)
