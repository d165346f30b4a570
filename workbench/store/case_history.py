"""How each version of a case has fared, over every trial that the store holds."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from workbench.records.case import Case
from workbench.records.labels import HUMAN
from workbench.store.codec import dump
from workbench.store.database import Store
from workbench.store.runs import read_cases


class Stretch(NamedTuple):
    """One agent's graded trials of one version of a case."""

    case_id: str
    case_hash: str
    fingerprint: str
    passed: int
    trials: int


def stretches(store: Store) -> list[Stretch]:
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
    return [Stretch(*row) for row in rows]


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
