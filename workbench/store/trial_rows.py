"""From rows of the store to trials and grades, by the hundred thousand.

Each column takes time to fetch. So all that most trials of a run have alike comes as one column,
and each distinct value of it is read once.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

from workbench.records.trial import Commit, Grade, Trial, one_for_each_check, trials_of
from workbench.store.codec import (
    BODY,
    REFERENCE,
    decode_grade,
    decode_trials,
    dump,
    with_long_texts,
)
from workbench.store.database import AMONG, Store

Grades = Mapping[str, Grade]
"""By the key of the step that gave each."""
# No text holds these two bytes.
NEXT_GRADE, ITS_BODY = b"\xff", b"\xfe"
GRADES = (
    "coalesce((SELECT group_concat(x'ff' || grader || x'fe' || body, '') FROM grades"
    " WHERE trial_id = t.id), '')"
)


class Alike(NamedTuple):
    variant: str
    model: str | None
    status: str
    commit: Commit | None
    purpose: str
    used: tuple[Grade, ...]
    every: Grades


def select_trials(purpose: str, graders: str) -> str:
    """The start of a query on `trials t`, given the SQL for two columns of an outcome."""
    alike = f"t.variant, t.agent_model, t.status, t.git_sha, t.git_dirty, {purpose}, {graders}"
    return (
        "SELECT t.id, t.case_id, t.trial, t.case_hash, t.ran_at, t.cost_usd, t.latency_s, t.body,"
        f" CAST(json_array({alike}) || {GRADES} AS BLOB)"
    )


class RowReader:
    def __init__(self, store: Store) -> None:
        self._store = store
        read_grades = partial(_grades, cache(_grade))
        self.grades = cache(read_grades)
        """Reads the column `GRADES`."""
        self._alike = cache(partial(_alike, cache(json.loads), read_grades))

    def read(
        self, sql: str, parameters: Sequence[Any], *, replayed: bool = False
    ) -> tuple[list[Trial], list[Grades]]:
        """The trials of a query that starts with `select_trials`, and every grade of each."""
        trials: list[Trial] = []
        every_grade: list[Grades] = []
        for rows in self._store.query_in_parts(sql, parameters):
            columns = zip(*rows, strict=True)
            ids, cases, numbers, hashes, times, costs, latencies, bodies, alike = columns
            variants, models, statuses, commits, purposes, grades, every = zip(
                *map(self._alike, alike), strict=True
            )
            decoded = decode_trials(self._with_their_texts(bodies))
            outputs, errors, calls, transcripts, usages, timings, metadata = (
                map(itemgetter(name), decoded) for name in BODY
            )
            trials += trials_of(
                *(variants, cases, numbers, grades, outputs, statuses, errors, calls, transcripts),
                *(models, usages, costs, latencies, timings, times, commits, hashes, purposes),
                *(repeat(replayed), ids, metadata),
            )
            every_grade += every
        return trials, every_grade

    def _with_their_texts(self, bodies: Sequence[str]) -> Sequence[str]:
        if all(map(str.isascii, bodies)):
            return bodies
        keys = {key for body in bodies if not body.isascii() for key in REFERENCE.findall(body)}
        sql = f"SELECT * FROM texts WHERE digest {AMONG}"
        texts = dict(self._store.query(sql, [dump(list(keys))]))
        return [with_long_texts(body, texts) for body in bodies]


def _alike(
    read_json: Callable[[Any], Any], read_grades: Callable[[bytes], Grades], column: bytes
) -> Alike:
    facts, mark, grades = column.partition(NEXT_GRADE)
    variant, model, status, sha, dirty, purpose, graders = read_json(facts)
    commit, every = Commit(sha, bool(dirty)) if sha else None, read_grades(mark + grades)
    used = one_for_each_check(map(every.__getitem__, read_json(graders)))
    return Alike(variant, model, status, commit, purpose, used, every)


def _grades(read: Callable[[bytes], tuple[str, Grade]], column: bytes) -> Grades:
    return dict(map(read, column.split(NEXT_GRADE)[1:]))


def _grade(stored: bytes) -> tuple[str, Grade]:
    grader, _, body = stored.partition(ITS_BODY)
    return grader.decode(), decode_grade(body.decode())
