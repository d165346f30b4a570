"""A study from its inputs to its findings, in the foreground or the background."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from workbench.analysis.findings import analyze, as_dict
from workbench.engine.bridge import Job
from workbench.engine.ledger import blank_record, made_up_name
from workbench.engine.sampler import Sampler
from workbench.engine.session import open_session
from workbench.engine.setup import set_up
from workbench.fingerprints import remembering
from workbench.records.case import Case
from workbench.records.errors import FatalError
from workbench.records.findings import Findings
from workbench.records.options import Options
from workbench.records.run import Claim, Progress, RunRecord, Sequential, Study
from workbench.records.variant import Variant
from workbench.store.runs import end_run
from workbench.views.card import run_again
from workbench.views.progress import ProgressBar
from workbench.views.wording import count, listed, money

CAPABILITY, REGRESSION = "capability", "regression"
# A case that truly passes 70% of the time gets this far without a failure 4 times in 100.
RELIABLE_AFTER = 9


@dataclass
class Conclusions:
    """What a procedure found beyond the trials themselves, by candidate."""

    claims: dict[str, dict[str, Claim]] = field(default_factory=dict)
    sequential: dict[str, Sequential] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    promotable: list[str] = field(default_factory=list)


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
    notes: Sequence[str] = ()

    def continuing(self, record: RunRecord) -> Design:
        """The same design, pointed at the run that it produced."""
        options = self.options.model_copy(update={"name": record.name})
        return replace(self, options=options, reopen=record.run_id)


class Running:
    """A study under way. Its inputs are checked at once; the rest happens in the background."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.name = design.options.name or made_up_name()
        with remembering() as self._forgive:
            self._setup = set_up(design.cases, design.variants, design.options)
        self._record = blank_record(self._setup, self.name, design.study)
        self._sampler: Sampler | None = None
        self._conclusions = Conclusions(notes=[*design.notes, *self._setup.notes])
        self._budget_usd: float | None = None
        self.job = Job(self._conduct())

    @property
    def progress(self) -> Progress:
        waiting = Progress(self.name, "waiting for the store", 0, 0, 0, None, 0.0, None)
        return self._sampler.progress if self._sampler else waiting

    def record(self) -> RunRecord:
        """The run as it stands at this moment."""
        sampler, found = self._sampler, self._conclusions
        if sampler is None:
            return self._record
        trials, why = sampler.trials, sampler.stop_reason
        return replace(
            self._record,
            trials=trials,
            claims=dict(found.claims),
            sequential=dict(found.sequential),
            notes=[*found.notes, *([why] if why and not trials else [])],
            promotable=found.promotable,
            stopped=sampler.stopped,
            missing=sampler.missing,
            spent_usd=sampler.spent_usd,
            budget_usd=self._budget_usd,
        )

    def wait(self) -> Findings:
        """Block until the end, under a progress bar. An interrupt stops the spending first."""
        try:
            if not self.design.options.progress:
                return self.job.result()
            with ProgressBar() as bar:
                judges = self._setup.judges.values()
                if models := dict.fromkeys(model for judge in judges for model in judge.models):
                    bar.say(f"Judging with {', '.join(models)}.")
                return self.job.result(lambda: bar.update(self.progress))
        except KeyboardInterrupt:
            self.job.stop()  # it may have come while the bar was opening
            raise KeyboardInterrupt(f"Stopped. {self._how_to_resume()}") from None
        except FatalError as fault:
            resume = f"\n{self._how_to_resume()}" if self.progress.done else ""
            raise type(fault)(self._setup.redact(f"{fault}{resume}")) from None
        finally:
            self._forgive()

    def _how_to_resume(self) -> str:
        kept = f"{self.progress.done:,} of {self.progress.total:,} trials are kept"
        return f"{kept}; to resume, {run_again(self.name)}."

    async def _offer_promotions(self, sampler: Sampler) -> None:
        ready = await reliable_capabilities(sampler, self.design.cases, self.design.variants[-1])
        if ready:
            self._conclusions.promotable = ready
            self._conclusions.notes.append(promotion_offer(ready))

    async def _conduct(self) -> Findings:
        design = self.design
        async with open_session(self._setup, self._record, design.reopen) as (ledger, services):
            self._record, self._budget_usd = ledger.record, services.budget.cap_usd
            if ledger.errors_cost_usd:
                cost = money(ledger.errors_cost_usd)
                self._conclusions.notes.append(f"Earlier tries that hit an error cost {cost} more.")
            self._sampler = sampler = Sampler(self._setup, ledger, services)
            fault = None
            try:
                await design.procedure(design, sampler, self._conclusions)
                await self._offer_promotions(sampler)
            except asyncio.CancelledError:
                sampler.stopped = "interrupted"
            except FatalError as error:
                sampler.stopped, fault = "fault", error
            findings = analyze(self.record(), design.options.label)
            if sampler.has_begun:
                end_run(ledger.store, findings.record, as_dict(findings))
            if fault:
                raise fault
            return findings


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
