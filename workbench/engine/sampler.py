"""Gives a study the trials that it asks for, and runs only those that the store lacks."""

import random
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from operator import attrgetter

from workbench.engine.grading import Answer, Grading, why_not_whole
from workbench.engine.ledger import Ledger
from workbench.engine.outages import Outages
from workbench.engine.session import Session
from workbench.engine.setup import Setup
from workbench.engine.worker import Slot, Stored, Worker, trial_key
from workbench.models.calls import Request
from workbench.records.case import Case
from workbench.records.errors import BudgetReached
from workbench.records.hashing import digest
from workbench.records.limits import collecting_seldom, without_collection
from workbench.records.run import Stop
from workbench.records.trial import Trial, in_order
from workbench.records.variant import Variant
from workbench.store.trial_rows import Grades
from workbench.store.trials import TrialKey, TrialRow, count_history, read_trials

__all__ = ["Sampler", "Slot"]

Work = Callable[[], Awaitable[Trial]]
FRESH = "fresh "


class Sampler:
    def __init__(self, setup: Setup, ledger: Ledger, session: Session) -> None:
        self._setup, self._ledger, self.session = setup, ledger, session
        self._grading = Grading(setup, ledger, session)
        self.worker, self.record = Worker(setup, ledger, session, self._grading), ledger.record
        self.seed = int(digest(ledger.record.name), 16) % 2**32
        """Stable for a name, so that a resumed study asks for the same slots."""
        self.stopped: Stop | None = None
        self.has_begun = False
        self.limit: int | None = None
        """The most trials that the run may have. Slots past it are left out."""
        self.allows_idle_swaps = False
        """For a run on a few cases, which need not use every text that is swapped."""
        self._outages = Outages(setup, ledger.store)
        self._is_ready = False
        self._unprepared: dict[tuple[str, str | None], Request] = {}
        self._trials: dict[TrialKey, Trial] = {}
        self._asked: set[TrialKey] = set()

    async def draw(self, slots: Iterable[Slot], *, fresh: bool = False) -> list[Trial | None]:
        """The trial for each slot; None where the run stopped before it.

        `fresh` slots are a second sample, which shares no trial with the first.
        """
        with without_collection():
            asked = list(slots)
            keys = [trial_key(self._setup, slot) for slot in asked]
            if fresh:
                keys = [key._replace(sample=FRESH + key.sample) for key in keys]
            wanted = dict(zip(keys, asked, strict=True))
            for key in wanted.keys() & self._trials.keys():
                del wanted[key]
            if self.limit is not None:
                wanted = dict(islice(wanted.items(), max(0, self.limit - len(self._asked))))
            self._asked.update(wanted)
            work, unchecked = self._replay(wanted)
        if unchecked and not self.stopped:
            checked = await self._grading.recheck(list(unchecked.values()))
            for key, trial in zip(unchecked, checked, strict=True):
                self._note(key, trial)
        if work and not self.stopped:
            await self._work_through(self._interleaved(work))
            self._mark_outages([key for key in work if key in self._trials])
        checks_swaps = not self.stopped and not self.allows_idle_swaps
        for name in {key.variant for key in wanted} if checks_swaps else ():
            own = (trial for key, trial in self._trials.items() if key.variant == name)
            if (agent := self._setup.agents[name]).variant.swaps:
                agent.refuse_idle_swaps(list(own))
        return list(map(self._trials.get, keys))

    def was_picked(self, variant: Variant, cases: Iterable[Case]) -> bool:
        """Whether a sweep under this name has picked it, by the first sample of these cases."""
        keys = (trial_key(self._setup, Slot(case, variant, 1)) for case in cases)
        return any(self._ledger.rows(key._replace(sample=FRESH + key.sample)) for key in keys)

    def set_aside(self, *variants: Variant) -> None:
        """Take their first sample out of the rates, as it has been used to select."""
        names = {variant.name for variant in variants}
        moved = {
            key: trial.but(purpose="selection")
            for key, trial in self._trials.items()
            if key.variant in names and trial.purpose == "measure"
            if not key.sample.startswith(FRESH)
        }
        self._ledger.save_purposes(list(moved.values()))
        self._trials |= moved

    def measured(self, variant: Variant) -> dict[str, list[Trial]]:
        """The variant's trials so far that count toward its rates, by case id."""
        by_case: dict[str, list[Trial]] = {case.id: [] for case in self._setup.cases}
        name = variant.name
        for trial in self._trials.values():
            if trial.variant == name and trial.purpose == "measure":
                by_case[trial.case_id].append(trial)
        return {case: sorted(own, key=attrgetter("number")) for case, own in by_case.items() if own}

    async def history(self, cases: Iterable[Case], variant: Variant) -> dict[str, tuple[int, int]]:
        """Passes and trials from earlier runs: a prior to steer by, never evidence."""
        if variant.is_opaque:  # its earlier trials may be another agent's
            return {}
        record, info = self._ledger.record, self._setup.agents[variant.name].info
        before = self._ledger.first_started_at
        counts = count_history(self._ledger.store, info.fingerprint, before, record.name)
        return {c.id: counts[key] for c in cases if (key := (c.id, c.content_hash)) in counts}

    @property
    def trials(self) -> list[Trial]:
        """Every trial so far."""
        trials = self._trials.copy().values()  # a copy, since other threads read this mid-run
        return in_order(trials, self._setup.agents, [case.id for case in self._setup.cases])

    @property
    def missing(self) -> int:
        return len(self._asked) - len(self._trials)

    def _replay(
        self, wanted: dict[TrialKey, Slot]
    ) -> tuple[dict[TrialKey, Work], dict[TrialKey, Answer]]:
        """Take what the store has. Returns the work that is left, and what lacks only checks."""
        work: dict[TrialKey, Work] = {}
        unchecked: dict[TrialKey, Answer] = {}
        replayed: dict[TrialKey, Trial] = {}
        outcomes = []
        needs_models = needs_judges = False
        latest = list(map(self._ledger.latest, wanted))
        ids = [row.id for rows, _ in latest for row in rows]
        read = read_trials(self._ledger.store, ids, replayed=True) if ids else {}
        for (key, slot), (rows, current) in zip(wanted.items(), latest, strict=True):
            case = slot.case
            if current and not self._setup.is_outdated(case, read[current.id][0]):
                trial, grades = read[current.id]
                answer = case, _for(slot, trial), grades
                reruns = current.id not in self._ledger.kept and self._setup.needs_rerun(
                    case, trial
                )
                graded = self._grading.replay(*answer)
                if graded and not reruns:
                    replayed[key] = graded[0]
                    outcomes.append(graded)
                    continue
                # A new grader must see what was really said.
                if graded or not why_not_whole(trial):
                    needs_judges = needs_judges or self._grading.lacks_a_verdict(*answer)
                    if reruns:
                        work[key] = self._run(slot, key, rows, read, current)
                    elif self._grading.lacks_only_checks(*answer):
                        unchecked[key] = answer
                    else:
                        work[key] = partial(self._grading.regrade, *answer)
                    continue
            needs_models = needs_judges = True
            work[key] = self._run(slot, key, rows, read, None)
        self._begin(needs_models=needs_models, needs_judges=needs_judges)
        if replayed:
            self._ledger.save_outcomes(outcomes, {})
            self._trials |= replayed
            self.session.done += len(replayed)
            self.session.total += len(replayed)
        return work, unchecked

    def _run(
        self,
        slot: Slot,
        key: TrialKey,
        rows: Sequence[TrialRow],
        read: Mapping[int, tuple[Trial, Grades]],
        current: TrialRow | None,
    ) -> Work:
        """The making of a trial, on the replies of the slot's latest trials."""
        earlier = [Stored(row, _for(slot, read[row.id][0]), read[row.id][1]) for row in rows]
        answer = next((old for old in earlier if old.row is current), None)
        return partial(self.worker.run, slot, key, earlier, answer)

    def _mark_outages(self, keys: Sequence[TrialKey]) -> None:
        """Before any policy sees the trials, so that an outage draws no retests."""
        fresh = {self._trials[key].id: key for key in keys if not self._trials[key].replayed}
        trials = [self._trials[key] for key in fresh.values()]
        for trial in list(self._outages.among(trials, self._trials.values())):
            self._ledger.save_as_error(trial)
            self._trials[fresh[trial.id]] = trial

    def _begin(self, *, needs_models: bool, needs_judges: bool) -> None:
        """Check every request before the first is sent. A pure replay needs no key."""
        if not self._is_ready and needs_judges:
            for request in self._setup.requests(of_agents=needs_models):
                self.session.gateway.check(request)
                self._unprepared.setdefault((request["model"], request.get("base_url")), request)
            self._is_ready = needs_models
        if not self.has_begun:
            self._ledger.begin()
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
        session = self.session
        phase, session.phase = session.phase, "starting"
        while self._unprepared:
            await session.gateway.prepare(self._unprepared.popitem()[1])
        session.phase = phase
        with collecting_seldom():
            await session.each([partial(self._make, *item) for item in work])

    async def _make(self, key: TrialKey, make_trial: Work) -> None:
        if self.stopped:
            raise BudgetReached(self.session.stopped)
        try:
            with self._ledger.tracing():
                self._note(key, await make_trial())
        except BudgetReached:
            self.stopped = "budget"  # the trials in flight are paid for, so they are left to finish
            raise

    def _note(self, key: TrialKey, trial: Trial) -> None:
        self._trials[key] = trial
        if trial.passed is None:
            self.session.errors.append(trial.reason)


def _for(slot: Slot, stored: Trial) -> Trial:
    return stored if stored.purpose == slot.purpose else stored.but(purpose=slot.purpose)
