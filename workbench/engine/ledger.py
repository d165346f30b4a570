"""A run's identity in the store: which trials it may draw on, and the writing of new ones."""

import asyncio
import secrets
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import datetime
from itertools import chain, takewhile

from workbench import hook
from workbench.agents.base import Agent
from workbench.analysis.findings import Labeller, analyze, as_dict
from workbench.engine.setup import Setup
from workbench.project import current_commit
from workbench.records.case import Case
from workbench.records.findings import Findings
from workbench.records.run import RunRecord, Study, VariantInfo
from workbench.records.trial import Grade, Trial
from workbench.store import runs
from workbench.store import trials as queries
from workbench.store.database import Store, now
from workbench.store.journal import StoredJournal
from workbench.store.runs import EarlierRun
from workbench.store.trial_rows import Grades
from workbench.store.trials import TrialKey, TrialRow

MOST_EARLIER = 3
"""How many of a slot's trials may lend their replies, so that undoing an edit costs nothing."""
SEEN = "seen"
"""In place of an endpoint, for a trial of the user's own agent whose calls can be replayed."""


def made_up_name() -> str:
    return f"{datetime.now():%Y-%m-%d-%H%M%S}-{secrets.token_hex(3)}"


def blank_record(setup: Setup, name: str, study: Study) -> RunRecord:
    """The record of a run before its first trial, with no key in it."""
    first, *others = setup.agents.values()
    infos = [first.info, *(_told_apart(agent, first) for agent in others)]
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
    """Goes on with the newest run under the name if that is unfinished. Else it begins `name#2`.

    A finished run is thus never left half rewritten. If the new run turns out to have replaced
    none of its trials, the two are merged at the end.
    """

    def __init__(
        self,
        store: Store,
        journal: StoredJournal | None,
        setup: Setup,
        blank: RunRecord,
        reopen: str | None = None,
    ) -> None:
        """`reopen` is the id of a finished run that is to be added to rather than repeated."""
        self.store, self._journal, self._setup = store, journal, setup
        project = setup.options.trace
        self._exporter = hook("exporter")(project, setup.redact) if project else None
        self._ending: list[tuple[Trial, Grades]] = []
        self._unsaved: dict[int, Grades] = {}
        self._today = {info.name: info for info in blank.variants}
        self._rows = queries.index_trials(store, blank.name, blank.role)
        opaque = {name for name, agent in setup.agents.items() if agent.variant.is_opaque}
        rows = chain.from_iterable(self._rows.values() if opaque else ())
        seen = {row.variant for row in rows if row.endpoint == SEEN}
        self._opaque = opaque - seen
        """The variants that run afresh each time."""
        earlier = runs.earlier_runs(store, blank.name, blank.role)
        infos = [info for run in earlier for info in run.all_variants]
        self.known = {info.fingerprint: info for info in infos}
        """By fingerprint, the variants that have run under the name."""
        self._alike = {
            (info.name, info.fingerprint)
            for info in (*infos, *blank.variants)
            if self._is_alike(info)
        }
        alike = list(takewhile(lambda run: self._repeats(run, blank), reversed(earlier)))
        resumed = alike.pop(0) if alike and self._resumes(alike[0], reopen) else None
        self.kept = queries.ids_in_run(store, resumed.id, resumed.finished) if resumed else set()
        """The trials of the run that is resumed. They stay as they are."""
        if resumed and resumed.is_pinned:
            alike, resumed = [resumed, *alike], None
        self.run_id = resumed.id if resumed else runs.unused_id(store, blank.name)
        is_night = blank.role == "night"  # it must show how the agent does tonight
        self._repeated = alike[0] if alike and not is_night else None
        self._former = [
            info for run in (resumed, self._repeated) if run for info in run.all_variants
        ]
        started_at = resumed.started_at if resumed else now()
        self.first_started_at = alike[-1].started_at if alike else started_at
        self.record = replace(
            blank,
            run_id=self.run_id,
            store=str(store.path),
            started_at=started_at,
            commit=current_commit(),
            is_confirming=blank.is_confirming or self._was_confirming(resumed),
            judges=[
                replace(info, name=check)
                for check, judge in setup.judges.items()
                if (info := judge.standing(store, blank.variants))
            ],
        )
        if is_night:
            self._rows = {
                slot: [row for row in own if row.id in self.kept]
                for slot, own in self._rows.items()
            }

    def begin(self) -> None:
        """The header also keeps the variants that it replaces, which stored trials refer to."""
        former = {(i.name, i.fingerprint): i for i in self._former if i != self._today.get(i.name)}
        runs.begin_run(self.store, self.record, list(former.values()))

    @property
    def errors_cost_usd(self) -> float:
        """What was lost on the trials that are about to be retried."""
        ids = [self.run_id, *([self._repeated.id] if self._repeated else [])]
        return queries.cost_of_errors(self.store, ids)

    def rows(self, key: TrialKey) -> Sequence[TrialRow]:
        """Every trial that was drawn under the name for the same try at a case, newest first."""
        return self._rows.get(key.slot, ())

    def latest(self, key: TrialKey) -> tuple[Sequence[TrialRow], TrialRow | None]:
        """The slot's newest trials; and among them, this agent's answer to this very case."""
        rows, current = self.rows(key), None
        for row in rows:
            if row.is_answer and row.case_hash == key.case_hash and self.is_alike(row):
                if row.id in self.kept:
                    return [row], row
                is_opaque = key.variant in self._opaque
                current = current or (row if not is_opaque and self.is_same_endpoint(row) else None)
        if len(rows) > MOST_EARLIER:
            rows = [row for n, row in enumerate(rows) if n < MOST_EARLIER or row is current]
        return rows, current

    def is_alike(self, row: TrialRow) -> bool:
        """Whether its variant was today's in all but code, which is judged by running it."""
        return (row.variant, row.fingerprint) in self._alike

    def is_same_endpoint(self, row: TrialRow) -> bool:
        return row.endpoint in (None, SEEN, self._setup.agents[row.variant].endpoint)

    def _is_alike(self, info: VariantInfo) -> bool:
        today = self._today.get(info.name)
        return today is not None and today.is_same_but_for_code(info)

    def _was_confirming(self, resumed: EarlierRun | None) -> bool:
        """An agent that runs afresh makes a new comparison, which nobody has asked to confirm."""
        run = resumed or (None if self._opaque else self._repeated)
        return bool(run and run.is_confirming and run.variants.keys() == self._today.keys())

    def _repeats(self, run: EarlierRun, blank: RunRecord) -> bool:
        shared = run.variants.keys() & self._today.keys()
        is_alike = all(self._is_alike(run.variants[name]) for name in shared)
        return is_alike and run.selections == blank.selections

    def _resumes(self, run: EarlierRun, reopen: str | None) -> bool:
        """Trials from before and after an edit of the agent's code must not mix."""
        has_opaque = any(agent.variant.is_opaque for agent in self._setup.agents.values())
        is_retried = self._setup.options.retry_errors and has_opaque
        is_open = not run.finished or run.id == reopen or is_retried
        return is_open and not self.edited(run.variants, versioned=False)

    def edited(self, earlier: Mapping[str, VariantInfo], *, versioned: bool) -> list[str]:
        """The variants, with a version or without one, whose source text has changed since."""
        return [
            name
            for name, today in self._today.items()
            if name in earlier
            and ("version" in today.settings) == versioned
            and today.code_differs(earlier[name])
        ]

    @property
    def edited_under_a_version(self) -> list[str]:
        return self.edited(self._repeated.variants, versioned=True) if self._repeated else []

    def tracing(self) -> AbstractContextManager[None]:
        """Around the making of one trial, so that the user's own spans join its trace."""
        return self._exporter.joined() if self._exporter else nullcontext()

    def save(self, key: TrialKey, trial: Trial, grades: Grades, *, is_graded: bool) -> Trial:
        """Commit a new trial with its grades so far. Returns it masked, and linked to its trace."""
        trial = self._setup.redact.trial(trial)
        trial = self._exporter.linked(trial) if self._exporter else trial
        agent = self._setup.agents[key.variant]
        is_seen = agent.variant.is_own and any(timing.exchange for timing in trial.timings)
        endpoint = SEEN if is_seen else agent.endpoint
        with self.store.transaction() as writer:
            trial_id = queries.insert_trial(writer, self.run_id, key, trial, endpoint)
            trial = trial.but(id=trial_id)
            if self._journal:
                self._journal.delete_within(writer, f"{key.in_journal}/")
            queries.insert_grades(writer, {trial_id: grades})
            if is_graded:
                queries.insert_outcomes(writer, self.run_id, [(trial, grades)])
        if self._exporter and is_graded:
            self._exporter.send([trial], self.record)
        return trial

    def save_as_error(self, trial: Trial) -> None:
        """For a trial of this run that turns out to have met an outage."""
        with self.store.transaction() as writer:
            queries.rewrite_trial(writer, trial)
            queries.insert_outcomes(writer, self.run_id, [(trial, ())])

    def save_purposes(self, trials: Sequence[Trial]) -> None:
        with self.store.transaction() as writer:
            queries.set_purposes(writer, self.run_id, trials)

    def save_grade(self, trial_id: int, grader: str, grade: Grade, journal_key: str) -> None:
        """Commit a grade that was paid for, before the trial's other grades are in."""
        with self.store.transaction() as writer:
            queries.supersede_grades(writer, {trial_id: {grader: grade}})
            if self._journal:
                self._journal.delete_within(writer, f"{journal_key}/")

    async def save_outcome(self, trial: Trial, grades: Grades, unsaved: Grades) -> None:
        """As `save_outcomes`. Trials whose grading ends in one turn of the loop share a commit."""
        self._ending.append((trial, grades))
        self._unsaved[trial.id or 0] = unsaved
        try:
            await asyncio.sleep(0)
        finally:
            if self._ending:
                self.save_outcomes(self._ending, self._unsaved)
                self._ending, self._unsaved = [], {}

    def save_outcomes(
        self, graded: Sequence[tuple[Trial, Grades]], unsaved: Mapping[int, Grades]
    ) -> None:
        """Make stored trials part of this run, with any grades that are not yet stored, by id."""
        with self.store.transaction() as writer:
            queries.supersede_grades(writer, unsaved)
            queries.insert_outcomes(writer, self.run_id, graded)
        if self._exporter:
            self._exporter.send([trial for trial, _ in graded], self.record)

    def close(self, record: RunRecord, label: Labeller | None = None) -> Findings:
        """Store how the run ended, and return what it showed."""
        if (run := self._repeated) and self._merges_into(run, record):
            record = replace(record, run_id=run.id, started_at=run.started_at)
        findings = analyze(record, label)
        runs.end_run(self.store, findings.record, as_dict(findings), self.run_id)
        return findings

    def _merges_into(self, run: EarlierRun, record: RunRecord) -> bool:
        if record.stopped or run.is_pinned or not run.finished or self._opaque:
            return False
        return not runs.replaces_a_trial(self.store, self.run_id, run.id)


def _told_apart(agent: Agent, baseline: Agent) -> VariantInfo:
    """Two functions from one factory have the same source text, yet they differ."""
    info, task = agent.info, agent.info.settings.get("task")
    functions = [
        getattr(side.variant.task, "func", side.variant.task) for side in (agent, baseline)
    ]
    if functions[0] == functions[1] or task != baseline.info.settings.get("task"):
        return info
    return replace(info, settings={**info.settings, "task": f"{task}, another instance"})


def _without_keys(case: Case, setup: Setup) -> Case:
    fields = case.to_dict()
    if not case.files and not setup.redact.finds_a_key(fields):
        return case
    masked = setup.redact(fields)
    if case.files:
        masked["files"] = [file.masked(setup.redact) for file in case.files]
    return case if masked == fields else Case(**masked)
