"""Make the store smaller, and keep what later nights and people's labels rest on."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from numbers import Real

from workbench.project import StrPath
from workbench.records.conversation import without_words
from workbench.records.errors import InputError
from workbench.records.labels import HUMAN, MODEL
from workbench.records.trial import WAS_PRUNED, Trial
from workbench.store.codec import REFERENCE, dump
from workbench.store.database import AMONG, Store
from workbench.store.trials import read_trials, rewrite_trial
from workbench.views.wording import count

TRIALS_AT_ONCE = 500
PRUNABLE = f"""
    WITH kept (id) AS (
        SELECT id FROM runs WHERE updated_at >= ?1
        UNION SELECT run_id FROM pins
        UNION SELECT run_id FROM outcomes JOIN labels USING (trial_id)
            WHERE labels.graded_by = ?2 OR source = ?3
    )
    SELECT id FROM trials
    WHERE run_id NOT IN kept AND id NOT IN (SELECT trial_id FROM outcomes WHERE run_id IN kept)
    AND coalesce(json_extract(body, '$.metadata.{WAS_PRUNED}'), '') NOT IN ('runs', ?4)
"""


@dataclass(frozen=True, slots=True)
class Pruned:
    trials: int
    bytes_before: int
    bytes_after: int

    def __repr__(self) -> str:
        before, after = (f"{size / 1e6:,.1f} MB" for size in (self.bytes_before, self.bytes_after))
        return f"Pruned {count(self.trials, 'trial')}. The store went from {before} to {after}."


def prune(older_than_days: float, *, runs: bool = False, store: StrPath | None = None) -> Pruned:
    """Delete the transcripts and tool results of old runs. This cannot be undone.

    Rates, grades, costs and the history stay. So does all of each run that is pinned or has a
    label. A pruned trial cannot be replayed or graded again.

    Args:
        older_than_days: Runs that were last used longer ago than this are pruned.
        runs: Delete their answers, tool arguments, errors and states too.
        store: The store's path. By default, data/results.db under the project's root.
    """
    if not isinstance(older_than_days, Real) or not 0 <= older_than_days <= 36_500:
        raise InputError(f"older_than_days is {older_than_days!r:.40}. Give a number of days.")
    before = (datetime.now(UTC) - timedelta(days=older_than_days)).isoformat()
    level = "runs" if runs else "transcripts"
    with Store(store, create=False) as opened:
        size = _size(opened)
        ids = [row[0] for row in opened.query(PRUNABLE, [before, HUMAN, MODEL, level])]
        for start in range(0, len(ids), TRIALS_AT_ONCE):
            some = read_trials(opened, ids[start : start + TRIALS_AT_ONCE])
            with opened.transaction() as writer:
                for trial, _ in some.values():
                    rewrite_trial(writer, _pruned(trial, level))
        with opened.transaction() as writer:
            bodies = writer.execute("SELECT body FROM trials WHERE instr(body, '§')")
            used = {key for (body,) in bodies for key in REFERENCE.findall(body)}
            writer.execute(f"DELETE FROM texts WHERE digest NOT {AMONG}", [dump(list(used))])
        opened.shrink()
        return Pruned(len(ids), size, _size(opened))


def _pruned(trial: Trial, level: str) -> Trial:
    calls = tuple(replace(call, result=None) for call in trial.tool_calls)
    metadata = without_words(trial.metadata)
    trial = replace(trial, transcript=(), timings=(), tool_calls=calls, metadata=metadata)
    if level == "runs":
        calls = tuple(replace(call, arguments=None) for call in calls)
        trial = replace(trial, output="", error=None, tool_calls=calls, metadata={})
    return replace(trial, metadata={**trial.metadata, WAS_PRUNED: level})


def _size(store: Store) -> int:
    return int(
        store.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]
    )
