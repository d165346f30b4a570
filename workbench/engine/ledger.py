"""A run's identity in the store: which trials it may reuse, and the writing of new ones."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from workbench import hook
from workbench.engine.setup import Setup
from workbench.project import current_commit
from workbench.records.case import Case
from workbench.records.run import RunRecord, Study
from workbench.records.trial import Grade, Trial
from workbench.store import trials as queries
from workbench.store.database import Store, now
from workbench.store.journal import StoredJournal
from workbench.store.runs import EarlierRun, latest_run
from workbench.store.trials import TrialKey


def made_up_name() -> str:
    return f"{datetime.now():%Y-%m-%d-%H%M%S}-{secrets.token_hex(3)}"


def blank_record(setup: Setup, name: str, study: Study) -> RunRecord:
    """The record of a run before its first trial, with no key in it."""
    infos = [agent.info for agent in setup.agents.values()]
    return RunRecord(
        name=name,
        study=study,
        variants=[replace(info, settings=setup.redact(info.settings)) for info in infos],
        trials=[],
        cases={case.id: _without_keys(case, setup) for case in setup.cases},
        baseline=None if study == "run" else infos[0].name,
        margin=setup.options.margin,
        rules=setup.rules,
    )


class Ledger:
    """Continues the newest run under the name where that is the same run; else starts `name#2`."""

    def __init__(self, store: Store, setup: Setup, blank: RunRecord, reopen: str | None) -> None:
        """`reopen` is the id of a finished run that is to be added to rather than repeated."""
        self.store, self._setup = store, setup
        self._exporter = None
        if project := setup.options.trace:
            self._exporter = hook("exporter")(project, setup.redact)
        name, earlier = blank.name, latest_run(store, blank.name)
        if earlier and self._continues(earlier, blank, reopen):
            self.run_id, started_at = earlier.id, earlier.started_at
        else:
            self.run_id, started_at = _unused_id(store, name, earlier), now()
        judges = [
            replace(info, name=check)
            for check, judge in setup.judges.items()
            if (info := judge.standing(store, blank.variants))
        ]
        self.record = replace(
            blank,
            run_id=self.run_id,
            store=str(store.path),
            started_at=started_at,
            commit=current_commit(),
            judges=judges,
        )
        self.journal = StoredJournal(store, name, setup.redact)
        opaque = {name for name, agent in setup.agents.items() if agent.variant.is_opaque}
        self.reusable = {
            key: trial_id
            for key, trial_id, run_id in queries.index_answered(store, name)
            if key.variant not in opaque or run_id == self.run_id
        }
        """Trial ids by key."""
        self.errors_cost_usd = queries.cost_of_errors(store, self.run_id)
        """What the trials that are about to be retried have cost."""

    def _continues(self, earlier: EarlierRun, blank: RunRecord, reopen: str | None) -> bool:
        if earlier.selections != blank.selections:
            return False
        is_closed = (
            earlier.finished and earlier.id != reopen and not self._setup.options.retry_errors
        )
        for name, agent in self._setup.agents.items():
            if earlier.fingerprints.get(name, agent.info.fingerprint) != agent.info.fingerprint:
                return False
            if agent.variant.is_opaque and is_closed:
                return False
        return True

    def save(
        self, key: TrialKey, trial: Trial, journal_key: str, grades: Mapping[str, Grade] | None
    ) -> Trial:
        """Commit a new trial, and its grades if they are all in. Returns it as it is stored."""
        trial = self._setup.redact.trial(trial)
        trial = self._exporter.linked(trial) if self._exporter else trial
        with self.store.transaction() as writer:
            trial = replace(trial, id=queries.insert_trial(writer, self.run_id, key, trial))
            self.journal.delete_within(writer, f"{journal_key}/")
            if grades is not None:
                queries.insert_grades(writer, trial.id or 0, grades)
                queries.insert_outcomes(writer, self.run_id, [(trial, grades)])
        if self._exporter and grades is not None:
            self._exporter.send([trial], self.record)
        return trial

    def save_grade(self, trial_id: int, grader: str, grade: Grade, journal_key: str) -> None:
        """Commit a grade that was paid for, before the trial's other grades are in."""
        with self.store.transaction() as writer:
            queries.insert_grades(writer, trial_id, {grader: grade})
            self.journal.delete_within(writer, f"{journal_key}/")

    def save_outcomes(
        self,
        graded: Sequence[tuple[Trial, Mapping[str, Grade]]],
        unsaved: Mapping[int, Mapping[str, Grade]],
    ) -> None:
        """Make stored trials part of this run, with any grades that are not yet stored, by id."""
        with self.store.transaction() as writer:
            for trial_id, grades in unsaved.items():
                queries.insert_grades(writer, trial_id, grades)
            queries.insert_outcomes(writer, self.run_id, graded)
        if self._exporter:
            self._exporter.send([trial for trial, _ in graded], self.record)


def _unused_id(store: Store, name: str, earlier: EarlierRun | None) -> str:
    count = earlier.count + 1 if earlier else 1
    while True:
        run_id = name if count == 1 else f"{name}#{count}"
        if not store.query("SELECT 1 FROM runs WHERE id = ?", [run_id]):
            return run_id
        count += 1


def _without_keys(case: Case, setup: Setup) -> Case:
    fields = case.to_dict()
    masked = setup.redact(fields)
    return case if masked == fields else Case(**masked)
