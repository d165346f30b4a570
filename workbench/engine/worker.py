"""The making of one trial, which then goes to be graded and committed.

Only paid replies are replayed. The user's tools, set-up, task and function graders run again, and
a trial goes on live from the first request that differs from the stored one.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

from workbench.agents.base import Attempt
from workbench.analysis.changes import what_differs_in
from workbench.engine.conversation import Conversations
from workbench.engine.grading import Grading, describe_failure, why_not_whole
from workbench.engine.ledger import Ledger
from workbench.engine.session import Session
from workbench.engine.setup import Setup
from workbench.models.calls import Meter, without_reasoning
from workbench.records.case import Case
from workbench.records.errors import BudgetReached, FatalError
from workbench.records.files import with_mentions
from workbench.records.limits import MAX_OUTPUT_CHARS, longest_text
from workbench.records.secrets import WAS_MASKED
from workbench.records.trial import Purpose, Trial, Usage
from workbench.records.variant import Variant
from workbench.store.codec import dump
from workbench.store.database import now
from workbench.store.trial_rows import Grades
from workbench.store.trials import TrialKey, TrialRow


class Slot(NamedTuple):
    """A trial to ask for. Numbers start at 1, apart for each case, variant and purpose."""

    case: Case
    variant: Variant
    number: int
    purpose: Purpose = "measure"


@dataclass(slots=True)
class Stored:
    """An earlier trial in a slot, with every grade that it ever got."""

    row: TrialRow
    trial: Trial
    grades: Grades


def trial_key(setup: Setup, slot: Slot) -> TrialKey:
    case, info = slot.case, setup.agents[slot.variant.name].info
    sample = f"{slot.purpose} after {case.selected_by.id}" if case.selected_by else slot.purpose
    return TrialKey(info.name, info.fingerprint, case.id, case.content_hash, sample, slot.number)


class Worker:
    def __init__(self, setup: Setup, ledger: Ledger, session: Session, grading: Grading) -> None:
        self._setup, self._ledger, self._session = setup, ledger, session
        self._grading = grading
        self._conversations = Conversations(setup.simulator)
        self.paid_again: Counter[str] = Counter()
        """How many stored trials were drawn anew, by what differed."""

    async def run(
        self, slot: Slot, key: TrialKey, earlier: Sequence[Stored], current: Stored | None
    ) -> Trial:
        """Run the agent, on the `earlier` trials' replies as far as they go, and grade it."""
        agent, services = self._setup.agents[key.variant], self._session.services
        meter = Meter(key.in_journal, self._setup.options.timeout)
        usable = [old for old in earlier if self._may_lend(old, current)]
        for old in reversed(usable):
            replies = agent.replies_in(slot.case, old.trial, is_same=old is current)
            meter.stored = {**meter.stored, **replies}
        attempt, usable_trials = Attempt(meter), [old.trial for old in usable]
        try:
            if (
                current
                and not self._setup.is_played_by_code(slot.case)
                and await agent.would_repeat(slot.case, current.trial, attempt, services)
            ):
                if not self._left_another_state(current, attempt):
                    return await self._grading.regrade(slot.case, current.trial, current.grades)
                metadata = {**current.trial.metadata, "state": attempt.metadata["state"]}
                trial = replace(current.trial, id=None, metadata=metadata)
                return await self._copy(slot, key, trial, current, attempt)
            attempt = Attempt(meter)
            await self._conversations.run(agent, slot.case, attempt, services, usable_trials)
        except (FatalError, BudgetReached):
            raise
        except Exception as error:
            attempt.end("error", describe_failure(error))
        trial, meter = self._trial(slot, attempt), attempt.meter
        if not meter.calls or meter.replayed < meter.calls:
            self._session.has_unknown_costs |= trial.cost_usd is None
            if answered := next((old for old in earlier if old.row.is_answer), None):
                self.paid_again[self._what_differed(answered, key, trial)] += 1
        elif twins := [old for old in usable if self._says_the_same(old.trial, trial)]:
            twin = current if current and current in twins else twins[0]
            if twin is current and not self._left_another_state(twin, attempt):
                return await self._grading.regrade(slot.case, twin.trial, twin.grades)
            return await self._copy(slot, key, trial, twin, attempt)
        return await self._grading.keep(slot.case, key, trial, {})

    def _may_lend(self, old: Stored, current: Stored | None) -> bool:
        """A masked reply must never become a new trial's answer: a check may look for the key."""
        is_usable = old is current or not why_not_whole(old.trial)
        return is_usable and self._ledger.is_same_endpoint(old.row)

    def _says_the_same(self, old: Trial, new: Trial) -> bool:
        masked = self._setup.redact.trial(new) if old.metadata.get(WAS_MASKED) else new
        # The user's own agent may make something else of the same replies.
        said = attrgetter("status", "transcript", "output", "tool_calls", "context", "conversation")
        return dump(said(old)) == dump(said(masked))

    def _left_another_state(self, stored: Stored, attempt: Attempt) -> bool:
        state = self._setup.redact(attempt.metadata.get("state"))
        return "state" in attempt.metadata and state != stored.trial.state

    async def _copy(
        self, slot: Slot, key: TrialKey, trial: Trial, twin: Stored, attempt: Attempt
    ) -> Trial:
        """The case, the variant or the state has changed, and no request has."""
        facts = ("ran_at", "commit", "cost_usd", "latency_s", "timings")
        trial = replace(trial, replayed=True, **{name: getattr(twin.trial, name) for name in facts})
        grades = twin.grades if twin.row.case_hash == key.case_hash else {}
        if self._left_another_state(twin, attempt):  # which code reads, and judges do not
            judged = {
                step.key for step in self._grading.steps(slot.case, trial) if step.grader.models
            }
            grades = {grader: grades[grader] for grader in judged if grader in grades}
        return await self._grading.keep(slot.case, key, trial, grades)

    def _what_differed(self, old: Stored, key: TrialKey, trial: Trial) -> str:
        agent = self._setup.agents[key.variant]
        if agent.variant.is_opaque and not any(call.exchange for call in old.trial.timings):
            return f"{key.variant} has no version to say that it is unchanged"
        if not self._ledger.is_same_endpoint(old.row):
            return "the endpoint changed"
        if not self._ledger.is_alike(old.row):
            today = next(i for i in self._ledger.record.variants if i.name == key.variant)
            return what_differs_in(self._ledger.known.get(old.row.fingerprint), today)
        if old.row.case_hash != key.case_hash:
            return "the case changed"
        calls = zip(old.trial.tool_calls, trial.tool_calls, strict=False)
        moved = (f"{new.name} returned something else" for was, new in calls if was != new)
        other = "the agent sent another request" if agent.variant.is_own else ""
        if trial.conversation != old.trial.conversation:
            other = "the conversation went another way"
        return why_not_whole(old.trial) or next(moved, other or "a tool returned something else")

    def _trial(self, slot: Slot, attempt: Attempt) -> Trial:
        meter = attempt.meter
        _hold_to_limits(attempt)
        output = without_reasoning(attempt.output)
        if output != attempt.output:
            attempt.metadata["reasoning"] = attempt.output.removesuffix(output)
            if attempt.status == "ok" and not (output or attempt.tool_calls):
                attempt.end("error", "the reply holds reasoning and no answer")
        return Trial(
            slot.variant.name,
            slot.case.id,
            slot.number,
            output="" if attempt.status == "error" else output,
            status=attempt.status,
            error=attempt.error,
            tool_calls=tuple(attempt.tool_calls),
            transcript=tuple(with_mentions(attempt.transcript, slot.case.files)),
            model=meter.model,
            usage=None if meter.usage == Usage() else meter.usage,
            cost_usd=meter.cost_usd,
            latency_s=None if meter.was_batched else meter.working_s,
            timings=tuple(attempt.timings),
            ran_at=now(),
            commit=self._ledger.record.commit,
            case_hash=slot.case.content_hash,
            purpose=slot.purpose,
            metadata=attempt.metadata | meter.savings,
        )


def _hold_to_limits(attempt: Attempt) -> None:
    # The user's turns are left out: a case may hold a large document.
    said: list[object] = [attempt.output, attempt.metadata]
    said += [turn for turn in attempt.transcript if turn["role"] == "assistant"]
    said += [part for call in attempt.tool_calls for part in (call.arguments, call.result)]
    if longest_text(said) > MAX_OUTPUT_CHARS:
        what = "the answer" if len(attempt.output) > MAX_OUTPUT_CHARS else "a text in the trial"
        attempt.end("error", f"{what} is over the limit of {MAX_OUTPUT_CHARS:,} characters")
        attempt.output, attempt.tool_calls, attempt.transcript, attempt.metadata = "", [], [], {}
