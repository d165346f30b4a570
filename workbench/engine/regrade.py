"""Grading trials that have already been run, as a run of their own, with no agent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from workbench.agents.base import Agent, Attempt, Services
from workbench.engine.ledger import Ledger
from workbench.engine.session import open_session
from workbench.engine.setup import Setup
from workbench.engine.worker import Worker
from workbench.engine.worklist import Worklist
from workbench.records.case import Case
from workbench.records.errors import CallError, FatalError
from workbench.records.hashing import digest
from workbench.records.run import RunRecord, VariantInfo
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.store.runs import begin_run
from workbench.store.trials import TrialKey, insert_trial, read_trials


class Absent(Agent):
    """Stands for an agent that has answered, and cannot be asked again."""

    def __init__(self, info: VariantInfo) -> None:
        self.info = info
        self.variant = Variant(info.name, task=str, version=info.fingerprint or "recorded")

    async def attempt(self, case: Case, attempt: Attempt, services: Services) -> None:
        raise CallError("the agent is not here")


async def regraded(
    setup: Setup, blank: RunRecord, trials: Sequence[Trial], started: list[Worklist]
) -> RunRecord:
    """The record of `trials` under the setup's graders. Those with no id are stored first."""
    cases = {case.id: case for case in setup.cases}
    async with open_session(setup, blank) as (ledger, services):
        worker = Worker(setup, ledger, services)
        begin_run(ledger.store, ledger.record)
        trials = _stored(setup, ledger, trials)
        known = read_trials(ledger.store, [trial.id or 0 for trial in trials])
        jobs = [(cases[t.case_id], t, known[t.id or 0][1]) for t in trials]
        is_priced = True
        if not all(worker.replay(*job) for job in jobs):
            for request in setup.requests(of_agents=False):
                services.gateway.check(request)
                is_priced &= services.gateway.prices.knows(request["model"])
        work = Worklist(blank.name, setup.options.batch, lambda: services.budget.spent_usd)
        started.append(work)
        try:
            graded = await work.each([partial(worker.regrade, *job) for job in jobs])
        except FatalError as fault:
            raise type(fault)(setup.redact(str(fault))) from None
        return replace(
            ledger.record,
            trials=[trial for trial in graded if trial],
            stopped="budget" if work.stopped else blank.stopped,
            missing=blank.missing + graded.count(None),
            notes=[*blank.notes, *filter(None, [work.stopped])],
            spent_usd=services.budget.spent_usd if is_priced else None,
            budget_usd=services.budget.cap_usd,
        )


def _stored(setup: Setup, ledger: Ledger, trials: Sequence[Trial]) -> list[Trial]:
    infos: Mapping[str, VariantInfo] = {info.name: info for info in ledger.record.variants}
    stored = []
    with ledger.store.transaction() as writer:
        for trial in trials:
            if trial.id is None:
                trial = setup.redact.trial(replace(trial, ran_at=trial.ran_at or ""))
                # By content, so that an edited file never gets the grades of its earlier self.
                sample = f"{trial.purpose} {digest(replace(trial, grades=()))}"
                which = (trial.case_id, trial.case_hash or "", sample, trial.number)
                key = TrialKey(trial.variant, infos[trial.variant].fingerprint, *which)
                row = ledger.reusable.get(key) or insert_trial(writer, ledger.run_id, key, trial)
                trial = replace(trial, id=row)
            stored.append(trial)
    return stored
