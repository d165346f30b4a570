"""Gives a study the trials that it asks for, and runs only those that the store lacks."""

from __future__ import annotations

import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

from workbench.agents.base import Services
from workbench.engine.ledger import Ledger
from workbench.engine.pool import for_each
from workbench.engine.setup import Setup
from workbench.engine.worker import Slot, Worker, trial_key
from workbench.models.calls import Request
from workbench.records.case import Case
from workbench.records.errors import BudgetReached
from workbench.records.hashing import digest
from workbench.records.run import Progress, Stop
from workbench.records.secrets import WAS_MASKED
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.store.runs import begin_run
from workbench.store.trials import TrialKey, count_history, read_trials

__all__ = ["Sampler", "Slot"]

Work = Callable[[], Awaitable[Trial]]


class Sampler:
    def __init__(self, setup: Setup, ledger: Ledger, services: Services) -> None:
        self._setup, self._ledger, self._services = setup, ledger, services
        self._worker = Worker(setup, ledger, services)
        self.seed = int(digest(ledger.record.name), 16) % 2**32
        """Stable for a name, so that a resumed study asks for the same slots."""
        self.phase = "running"
        self.stopped: Stop | None = None
        self.stop_reason: str | None = None
        self.has_begun = False
        self._is_ready = False
        self._unprepared: dict[tuple[str, str | None], Request] = {}
        self._trials: dict[TrialKey, Trial] = {}
        self._asked: set[TrialKey] = set()
        self._errors = self._worked = 0
        self._started = self._working_since = time.monotonic()

    async def draw(self, slots: Iterable[Slot]) -> list[Trial | None]:
        """The trial for each slot; None where the run stopped before it."""
        keyed = [(trial_key(self._setup, slot), slot) for slot in slots]
        wanted = {key: slot for key, slot in keyed if key not in self._trials}
        self._asked.update(wanted)
        work = self._replay(wanted)
        if work and not self.stopped:
            await self._work_through(self._interleaved(work))
        return [self._trials.get(key) for key, _ in keyed]

    def measured(self, variant: Variant) -> dict[str, list[Trial]]:
        """The variant's trials so far that count toward its rates, by case id."""
        by_case = defaultdict(list)
        for trial in self.trials:
            if trial.variant == variant.name and trial.purpose == "measure":
                by_case[trial.case_id].append(trial)
        return dict(by_case)

    async def history(self, cases: Iterable[Case], variant: Variant) -> dict[str, tuple[int, int]]:
        """Passes and trials from earlier runs: a prior to steer by, never evidence."""
        if variant.is_opaque:  # its earlier trials may be another agent's
            return {}
        record, info = self._ledger.record, self._setup.agents[variant.name].info
        before = record.started_at or ""
        counts = count_history(self._ledger.store, info.fingerprint, before, record.name)
        return {c.id: counts[key] for c in cases if (key := (c.id, c.content_hash)) in counts}

    @property
    def trials(self) -> list[Trial]:
        """Every trial so far, in an order that does not depend on which finished first."""
        variants = {name: place for place, name in enumerate(self._setup.agents)}
        cases = {case.id: place for place, case in enumerate(self._setup.cases)}
        return sorted(
            self._trials.copy().values(),  # a copy, since other threads read this mid-run
            key=lambda t: (variants[t.variant], cases[t.case_id], t.purpose, t.number),
        )

    @property
    def missing(self) -> int:
        return len(self._asked) - len(self._trials)

    @property
    def spent_usd(self) -> float | None:
        """What this call has paid; None where some of it has no known price."""
        fresh = (trial for trial in self._trials.copy().values() if not trial.replayed)
        costs = (c for t in fresh for c in (t.cost_usd, *(grade.cost_usd for grade in t.grades)))
        return None if None in costs else self._services.budget.spent_usd

    @property
    def progress(self) -> Progress:
        moment, done, total = time.monotonic(), len(self._trials), len(self._asked)
        pace = (moment - self._working_since) / self._worked if self._worked else None
        remaining = pace and pace * (total - done)
        name, elapsed = self._ledger.record.name, moment - self._started
        return Progress(
            name, self.phase, done, total, self._errors, self.spent_usd, elapsed, remaining
        )

    def _replay(self, wanted: dict[TrialKey, Slot]) -> dict[TrialKey, Work]:
        """Take what the store has, and return the work that is left."""
        reusable = self._ledger.reusable
        ids = {key: reusable[key] for key in wanted if key in reusable}
        stored = read_trials(self._ledger.store, list(ids.values())) if ids else {}
        work: dict[TrialKey, Work] = {}
        replayed = {}
        for key, slot in wanted.items():
            if key not in ids:
                work[key] = partial(self._worker.fresh, slot, key)
                continue
            fields, grades = stored[ids[key]]
            trial = Trial(**fields, purpose=slot.purpose, replayed=True)
            if graded := self._worker.replay(slot.case, trial, grades):
                replayed[key] = graded
            elif trial.metadata.get(WAS_MASKED):  # a new grader must see what was really said
                work[key] = partial(self._worker.fresh, slot, key)
                del ids[key]
            else:
                work[key] = partial(self._worker.regrade, slot.case, trial, grades)
        self._begin(needs_models=len(ids) < len(wanted), needs_judges=bool(work))
        if replayed:
            self._ledger.save_outcomes(list(replayed.values()), {})
            self._trials |= {key: trial for key, (trial, _) in replayed.items()}
        return work

    def _begin(self, *, needs_models: bool, needs_judges: bool) -> None:
        """Check every request before the first is sent. A pure replay needs no key."""
        if not self._is_ready and needs_judges:
            for request in self._setup.requests(of_agents=needs_models):
                self._services.gateway.check(request)
                self._unprepared.setdefault((request["model"], request.get("base_url")), request)
            self._is_ready = needs_models
        if not self.has_begun:
            begin_run(self._ledger.store, self._ledger.record)
            self.has_begun = True

    def _interleaved(self, work: dict[TrialKey, Work]) -> list[tuple[TrialKey, Work]]:
        """Cases in random order with the variants alternating, so that drift hits all alike."""
        shuffler = random.Random(self.seed)
        case_ids = list(dict.fromkeys(key.case_id for key in work))
        shuffler.shuffle(case_ids)
        place = {case_id: index for index, case_id in enumerate(case_ids)}
        variants = {name: index for index, name in enumerate(self._setup.agents)}

        def turn(item: tuple[TrialKey, Work]) -> tuple[int, ...]:
            key = item[0]
            rotated = (variants[key.variant] + place[key.case_id]) % len(variants)
            return place[key.case_id], key.number, rotated

        return sorted(work.items(), key=turn)

    async def _work_through(self, work: Sequence[tuple[TrialKey, Work]]) -> None:
        phase, self.phase = self.phase, "starting"
        while self._unprepared:
            await self._services.gateway.prepare(self._unprepared.popitem()[1])
        self.phase, self._worked, self._working_since = phase, 0, time.monotonic()
        options = self._setup.options
        await for_each(work, self._make, options.batch, options.concurrency)

    async def _make(self, item: tuple[TrialKey, Work]) -> None:
        if self.stopped:
            return
        key, make_trial = item
        try:
            trial = self._trials[key] = await make_trial()
        except BudgetReached as reached:
            # The trials in flight are paid for, so they are left to finish.
            self.stopped, self.stop_reason = "budget", str(reached)
        else:
            self._worked += 1
            self._errors += trial.passed is None
