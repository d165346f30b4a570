"""A study from its inputs to its findings, in the foreground or the background."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace

from workbench.analysis.findings import analyze
from workbench.engine.ledger import Ledger, blank_record, made_up_name
from workbench.engine.sampler import Sampler
from workbench.engine.session import Job, Session
from workbench.engine.setup import Setup, set_up
from workbench.engine.stale_code import refuse_stale_code
from workbench.formats.accepted import read_accepted
from workbench.graders.rules import never_came
from workbench.records.case import Case, Suite, homes_of
from workbench.records.errors import FatalError
from workbench.records.findings import Findings
from workbench.records.options import Options
from workbench.records.run import (
    Claim,
    Note,
    Objection,
    Progress,
    Role,
    RunRecord,
    Sequential,
    Study,
)
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.views.next_step import run_again
from workbench.views.wording import count, listed, money

CAPABILITY, REGRESSION = "capability", "regression"
# A case that truly passes 70% of the time gets this far without a failure 4 times in 100.
RELIABLE_AFTER = 9
MOST_REASONS = 3


@dataclass
class Conclusions:
    """What a procedure found beyond the trials themselves, by candidate."""

    so_far: Callable[[], Findings]
    """What the run shows at this moment."""
    claims: dict[str, dict[str, Claim]] = field(default_factory=dict)
    sequential: dict[str, Sequential] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    promotable: list[str] = field(default_factory=list)
    finalists: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Design:
    """What to run. `procedure` decides which trials to ask the sampler for."""

    study: Study
    cases: Sequence[Case]
    variants: Sequence[Variant]
    options: Options
    procedure: Callable[[Design, Sampler, Conclusions], Awaitable[None]]
    reopen: str | None = None
    """The id of a finished run to add to."""
    notes: Sequence[Note] = ()
    suite: Suite = field(default_factory=Suite)
    role: Role = "study"
    parent: str | None = None
    objections: Sequence[Objection] = ()
    whole: Sequence[Case] = ()
    """The cases that these were selected from."""
    none_was_passing: bool = False
    focus: str | None = None
    is_confirming: bool = False

    def set_up(self) -> Setup:
        """Check the inputs."""
        if self.parent is None and self.reopen is None:
            refuse_stale_code()
        follows_a_run = self.parent is not None or any(case.selected_by for case in self.cases)
        with self.options.in_project():
            return set_up(
                self.cases, self.variants, self.options, None if follows_a_run else self.whole
            )

    def continuing(self, record: RunRecord) -> Design:
        """The same design, pointed at the run that it produced."""
        options = self.options.model_copy(update={"name": record.name})
        return replace(self, options=options, reopen=record.run_id)


def in_project_of(design: Design | None) -> AbstractContextManager[None]:
    """A result that was loaded has no design, and goes by the current folder."""
    return design.options.in_project() if design else nullcontext()


class LiveRun:
    """One run of a design. Its inputs are checked at once, and `conduct` draws its trials."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.setup = design.set_up()
        homes = homes_of(design.cases, design.suite)
        ids = {case.id for case in design.cases}
        self._record = replace(
            blank_record(self.setup, design.options.name or made_up_name(), design.study),
            suite=design.suite,
            role=design.role,
            parent=design.parent,
            objections=design.objections,
            none_was_passing=design.none_was_passing,
            homes=homes,
            focus=design.focus,
            is_confirming=design.is_confirming,
            accepted=[known for known in read_accepted(homes.values()) if known.case in ids],
        )
        self._sampler: Sampler | None = None
        self._conclusions = Conclusions(
            lambda: analyze(self.record()), notes=[*design.notes, *self.setup.notes]
        )
        self._spent_before = 0.0

    def record(self) -> RunRecord:
        """The run as it stands at this moment."""
        sampler, found = self._sampler, self._conclusions
        if sampler is None:
            return self._record
        trials, session = sampler.trials, sampler.session
        notes = [*found.notes, *_paid_again(dict(sampler.worker.paid_again))]
        notes += session.services.recorder.notes
        if sampler.stopped == "budget":
            why = session.budget.stand_in_note if trials else session.stopped
            notes += [Note(why)] if why else []
        if session.budget.is_user_set:
            notes += self._uncounted(trials)
        return replace(
            self._record,
            trials=trials,
            claims=dict(found.claims),
            sequential=dict(found.sequential),
            notes=notes,
            objections=[*self._record.objections, *never_came(self.setup.awaited, trials)],
            promotable=found.promotable,
            finalists=list(found.finalists),
            stopped=sampler.stopped,
            missing=sampler.missing,
            spent_usd=session.spent_usd and session.spent_usd - self._spent_before,
            budget_usd=session.budget.cap_usd,
        )

    async def conduct(self, session: Session) -> Findings:
        design, found = self.design, self._conclusions
        ledger = Ledger(session.store, session.journal, self.setup, self._record, design.reopen)
        self._record, self._spent_before = ledger.record, session.budget.spent_usd
        found.notes += [
            Note(
                f"The code of {name} has changed and its version has not, so it was not run again."
            )
            for name in ledger.edited_under_a_version
        ]
        if lost_usd := ledger.errors_cost_usd:
            found.notes.append(
                Note(f"Earlier tries that hit an error cost {money(lost_usd)} more.")
            )
        self._sampler = sampler = Sampler(self.setup, ledger, session)
        fault = None
        try:
            await design.procedure(design, sampler, found)
            await self._offer_promotions(sampler)
        except asyncio.CancelledError:
            sampler.stopped = "interrupted"
        except FatalError as error:
            sampler.stopped, fault = "fault", error
        finally:
            for agent in self.setup.agents.values():
                await agent.close()
        findings = (ledger.close if sampler.has_begun else analyze)(
            self.record(), design.options.label
        )
        if fault:
            raise fault
        return findings

    def _uncounted(self, trials: Sequence[Trial]) -> list[Note]:
        counted = {trial.variant for trial in trials if trial.cost_usd is not None or trial.usage}
        answered = {trial.variant for trial in trials if trial.status == "ok"} - counted
        return [
            Note(f"{v.name} reports no cost, so the budget cannot count it. Give it max_cost_usd.")
            for v in self.design.variants
            if v.name in answered and v.max_cost_usd is None
        ]

    async def _offer_promotions(self, sampler: Sampler) -> None:
        name = replace(self._record, finalists=self._conclusions.finalists).subject.name
        variant = next(variant for variant in self.design.variants if variant.name == name)
        ready = await reliable_capabilities(sampler, self.design.cases, variant)
        if ready:
            self._conclusions.promotable = ready
            self._conclusions.notes.append(Note(promotion_offer(ready)))


class Running:
    """A study under way in the background, in a session of its own.

    `then` may do more paid work in that session, and gives the findings in place of the study's.
    """

    def __init__(
        self, design: Design, then: Callable[[Session, Findings], Awaitable[Findings]] | None = None
    ) -> None:
        self.design, self._then = design, then
        with design.options.in_project():
            self._run = LiveRun(design)
        self.record = self._run.record
        self.name = self.record().name
        self._session = Session(self.name, design.options, self._run.setup.redact)
        self._session.account = design.parent if design.role == "lab" else None
        self.holds_a_cell = False
        """Whether the main thread is waiting for it, so that only an interrupt can stop it."""
        self.job: Job[Findings] = self._session.start(self._conduct)

    @property
    def progress(self) -> Progress:
        return self._session.progress

    def wait(self) -> Findings:
        """Block until the end, under a progress bar. An interrupt stops the spending first."""
        self.holds_a_cell = threading.current_thread() is threading.main_thread()
        judges = self._run.setup.judges.values()
        models = ", ".join(dict.fromkeys(model for judge in judges for model in judge.models))
        players = ", ".join(simulator.models if (simulator := self._run.setup.simulator) else ())
        said = [
            players and f"Simulating users with {players}.",
            models and f"Judging with {models}.",
        ]
        try:
            return self._session.wait(self.job, " ".join(filter(None, said)))
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"Stopped. {self._how_to_resume()}") from None
        except FatalError as fault:
            resume = f"\n{self._how_to_resume()}" if self.progress.done else ""
            raise type(fault)(f"{fault}{resume}") from None

    def _how_to_resume(self) -> str:
        kept = f"{self.progress.done:,} of {self.progress.total:,} trials are kept"
        return f"{kept}; to resume, {run_again(self.name)}."

    async def _conduct(self, session: Session) -> Findings:
        findings = await self._run.conduct(session)
        return await self._then(session, findings) if self._then else findings


def _paid_again(reasons: Mapping[str, int]) -> Iterator[Note]:
    for why, number in sorted(reasons.items(), key=lambda reason: -reason[1])[:MOST_REASONS]:
        yield Note(f"{count(number, 'stored trial')} had to be run again: {why}.")


async def reliable_capabilities(
    sampler: Sampler, cases: Sequence[Case], variant: Variant
) -> list[str]:
    """The ids of those that this variant has always passed, here and in its earlier runs."""
    hopefuls = [case for case in cases if CAPABILITY in case.tags and REGRESSION not in case.tags]
    if not hopefuls:
        return []
    history, measured = await sampler.history(hopefuls, variant), sampler.measured(variant)
    ready = []
    for case in hopefuls:
        passes, trials = history.get(case.id, (0, 0))
        now = [trial.passed for trial in measured.get(case.id, ())]
        if now and all(now) and passes == trials and trials + len(now) >= RELIABLE_AFTER:
            ready.append(case.id)
    return ready


def promotion_offer(case_ids: Sequence[str]) -> str:
    return (
        f"Passing reliably: {count(len(case_ids), 'capability case')} ({listed(case_ids)}). "
        f"result.promote(CASE_FILE) adds the tag {REGRESSION!r} there."
    )
