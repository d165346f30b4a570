"""One trial from start to store: make it, grade it, commit it.

Only paid replies are replayed. The user's tools, set-up, task and function graders run again, and
a trial goes on live from the first request that differs from the stored one.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from workbench.agents.base import Attempt
from workbench.analysis.changes import what_differs_in
from workbench.engine.conversation import Conversations
from workbench.engine.ledger import Ledger
from workbench.engine.seen_grades import grade_in_view
from workbench.engine.session import Session
from workbench.engine.setup import Setup
from workbench.graders.base import CHECKS_VERSION, Check, Setting, under_the_name
from workbench.graders.suite import Step
from workbench.models.calls import Meter, without_reasoning
from workbench.records.case import Case
from workbench.records.errors import BudgetReached, CallError, FatalError
from workbench.records.files import with_mentions
from workbench.records.gate import rule_for, under_rules
from workbench.records.limits import MAX_OUTPUT_CHARS, longest_text
from workbench.records.secrets import WAS_MASKED
from workbench.records.trial import WAS_PRUNED, Grade, Purpose, Trial, Usage, one_for_each_check
from workbench.records.variant import Variant
from workbench.store.codec import dump
from workbench.store.database import now
from workbench.store.trial_rows import Grades
from workbench.store.trials import TrialKey, TrialRow
from workbench.user_code import describe_error

NOT_WHOLE = {WAS_MASKED: "a key was masked in it", WAS_PRUNED: "it has been pruned"}
"""Why a stored trial may no longer hold all that the agent said."""


HELD_TO_A_BASELINE = ("night", "retests", "lab")
COMMIT_EVERY_S = 0.1
Answer = tuple[Case, Trial, Grades]
"""A stored trial to grade, with its case and the grades that it has."""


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


class _Replayed(NamedTuple):
    """The latest replay: all that its grades depended on, and the grades by step and by check."""

    alike: object
    grades: Grades
    checks: tuple[Grade, ...]


def trial_key(setup: Setup, slot: Slot) -> TrialKey:
    case, info = slot.case, setup.agents[slot.variant.name].info
    sample = f"{slot.purpose} after {case.selected_by.id}" if case.selected_by else slot.purpose
    return TrialKey(info.name, info.fingerprint, case.id, case.content_hash, sample, slot.number)


def why_not_whole(trial: Trial) -> str:
    for flag, why in NOT_WHOLE.items():
        if trial.metadata.get(flag):
            return why
    return ""


class Worker:
    def __init__(self, setup: Setup, ledger: Ledger, session: Session) -> None:
        self._setup, self._ledger, self._session = setup, ledger, session
        self._conversations = Conversations(setup.simulator)
        self.paid_again: Counter[str] = Counter()
        """How many stored trials were drawn anew, by what differed."""
        self._replayed = _Replayed(None, {}, ())
        self._as_kept_before = lru_cache(maxsize=4096)(self._as_kept)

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
                    return await self.regrade(slot.case, current.trial, current.grades)
                metadata = {**current.trial.metadata, "state": attempt.metadata["state"]}
                trial = replace(current.trial, id=None, metadata=metadata)
                return await self._copy(slot, key, trial, current, attempt)
            attempt = Attempt(meter)
            await self._conversations.run(agent, slot.case, attempt, services, usable_trials)
        except (FatalError, BudgetReached):
            raise
        except Exception as error:
            attempt.end("error", _describe(error))
        trial, meter = self._trial(slot, attempt), attempt.meter
        if not meter.calls or meter.replayed < meter.calls:
            self._session.has_unknown_costs |= trial.cost_usd is None
            if answered := next((old for old in earlier if old.row.is_answer), None):
                self.paid_again[self._what_differed(answered, key, trial)] += 1
        elif twins := [old for old in usable if self._says_the_same(old.trial, trial)]:
            twin = current if current and current in twins else twins[0]
            if twin is current and not self._left_another_state(twin, attempt):
                return await self.regrade(slot.case, twin.trial, twin.grades)
            return await self._copy(slot, key, trial, twin, attempt)
        return await self._keep(slot.case, key, trial, {})

    def replay(self, case: Case, trial: Trial, stored: Grades) -> tuple[Trial, Grades] | None:
        """The trial as its stored grades judge it, or None where one must be given again."""
        # The tries at a case come in a row, and most have the very same grades.
        alike = case.id, trial.status, trial.id in self._ledger.kept, stored
        if alike == self._replayed.alike and WAS_MASKED not in trial.metadata:
            return trial.but(grades=self._replayed.checks), self._replayed.grades
        grades: dict[str, Grade] = {}
        for step in self._steps(case, trial):
            if not self._is_skipped(step, grades):
                if not (grade := self._standing(step, trial, stored)):
                    return None
                grades[step.key] = grade
        trial = self._graded(trial, grades)
        if WAS_MASKED not in trial.metadata:
            self._replayed = _Replayed(alike, grades, trial.grades)
        return trial, grades

    def lacks_a_verdict(self, case: Case, trial: Trial, stored: Grades) -> bool:
        """Whether a judge is likely to be asked, going by the other graders' stored grades."""
        steps = self._steps(case, trial)
        if not any(step.grader.models for step in steps):
            return False
        others = {step.key: stored[step.key] for step in steps if step.key in stored}
        judged = (s for s in steps if s.grader.models and not self._is_skipped(s, others))
        return any(not self._standing(step, trial, stored) for step in judged)

    def lacks_only_checks(self, case: Case, trial: Trial, stored: Grades) -> bool:
        """Whether `recheck` can grade it: no model is to be asked, and none of the user's code."""
        for step in self._steps(case, trial):
            if not (isinstance(step.grader, Check) or self._standing(step, trial, stored)):
                return False
        return True

    async def recheck(self, answers: Sequence[Answer]) -> list[Trial]:
        """As `regrade`, for trials that lack only checks. Those are free, and share commits."""
        trials: list[Trial] = []
        self._session.total += len(answers)
        while len(trials) < len(answers):
            graded, unsaved, until = [], {}, time.monotonic() + COMMIT_EVERY_S
            for place in range(len(trials), len(answers)):
                trial, grades, new = await self._regraded(*answers[place])
                graded.append((trial, grades))
                unsaved[trial.id or 0] = new
                if time.monotonic() > until:
                    break
            self._ledger.save_outcomes(graded, unsaved)
            trials += [trial for trial, _ in graded]
            self._session.done += len(graded)
            await asyncio.sleep(0)  # so that an interrupt is heard
        return trials

    async def regrade(self, case: Case, trial: Trial, stored: Grades) -> Trial:
        """Give a stored trial the grades that it lacks."""
        return await self._conclude(case, trial, stored, trial)

    async def _conclude(self, case: Case, trial: Trial, known: Grades, as_stored: Trial) -> Trial:
        """Grade `trial`, and make `as_stored` part of the run with those grades."""
        graded, grades, unsaved = await self._regraded(case, trial, known)
        as_stored = as_stored.but(grades=graded.grades)
        await self._ledger.save_outcome(as_stored, grades, unsaved)
        return as_stored

    async def _regraded(
        self, case: Case, trial: Trial, stored: Grades
    ) -> tuple[Trial, Grades, Grades]:
        """The trial, all its grades, and those of them that the caller is to commit at once."""
        grades: dict[str, Grade] = {}
        unsaved: dict[str, Grade] = {}
        steps = self._steps(case, trial)
        for step in steps:
            if self._is_skipped(step, grades):
                continue
            if not (grade := self._standing(step, trial, stored)):
                grade = await self._grade(step, case, trial)
                is_last_code = step is steps[-1] and not step.grader.models
                if isinstance(step.grader, Check) or is_last_code:  # needs no commit of its own
                    unsaved[step.key] = grade
                elif grade != stored.get(step.key):
                    self._ledger.save_grade(trial.id or 0, step.key, grade, _grade_key(step, trial))
            grades[step.key] = grade
        return self._graded(trial, grades), grades, unsaved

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
            judged = {step.key for step in self._steps(slot.case, trial) if step.grader.models}
            grades = {grader: grades[grader] for grader in judged if grader in grades}
        return await self._keep(slot.case, key, trial, grades)

    async def _keep(self, case: Case, key: TrialKey, trial: Trial, known: Grades) -> Trial:
        steps = self._steps(case, trial)
        if all(isinstance(step.grader, Check) for step in steps):
            grades = {step.key: await self._grade(step, case, trial) for step in steps}
            return self._ledger.save(key, self._graded(trial, grades), grades, is_graded=True)
        # Slow graders could be interrupted, so the paid answer is committed first. They still
        # see it unmasked: a check may be looking for a leaked key.
        stored = self._ledger.save(key, trial, known, is_graded=False)
        return await self._conclude(case, trial.but(id=stored.id), known, stored)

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

    def _standing(self, step: Step, trial: Trial, stored: Grades) -> Grade | None:
        """The stored grade, if it can stand."""
        grade = stored.get(step.key)
        if grade is None or grade.passed is None:
            return None
        if step.grader.holds(grade) or trial.id in self._ledger.kept:
            return grade
        # To run code on a masked answer could turn a leak into a pass.
        is_masked = trial.metadata.get(WAS_MASKED) and not trial.metadata.get(WAS_PRUNED)
        return grade if is_masked and not step.grader.models else None

    def _steps(self, case: Case, trial: Trial) -> list[Step]:
        """An error's text, or half an answer, never reaches a check."""
        return self._setup.steps[case.id] if trial.status == "ok" else []

    def _is_skipped(self, step: Step, grades: Grades) -> bool:
        """A model is not paid to grade what code has failed, unless its grade is needed.

        The gate may need it; so does a mean; and so does any run that is held against another.
        """
        if not step.grader.models:
            return False
        rules, record = self._setup.rules, self._ledger.record
        if rules.get(step.name, "advisory") != "advisory":
            return False
        if step.grader.scale or record.baseline is not None or record.role in HELD_TO_A_BASELINE:
            return False
        return any(
            grade.passed is False
            and grade.graded_by == "code"
            and rule_for(grade, rules) != "advisory"
            for grade in one_for_each_check(grades.values())
        )

    def _graded(self, trial: Trial, grades: Grades) -> Trial:
        return under_rules(trial.but(grades=one_for_each_check(grades.values())), self._setup.rules)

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

    async def _grade(self, step: Step, case: Case, trial: Trial) -> Grade:
        try:
            if why := why_not_whole(trial):
                raise CallError(f"the stored trial cannot be graded, as {why}. Run it afresh")
            # It may have been recorded elsewhere, or by an earlier release.
            if trial.replayed and (answer := without_reasoning(trial.output)) != trial.output:
                trial = trial.but(output=answer)
            grader = step.grader
            grade = (
                grader(case, trial)
                if isinstance(grader, Check)
                else await self._ask(step, case, trial)
            )
        except (FatalError, BudgetReached):
            raise
        except Exception as error:
            grade = Grade("error", None, _describe(error))
        self._session.has_unknown_costs |= grade.cost_usd is None
        if not isinstance(step.grader, Check):
            return under_the_name(step.name, self._masked(grade))
        is_plain = grade.details is None and grade.parts is None  # and so it can be hashed
        return (self._as_kept_before if is_plain else self._as_kept)(step.name, grade)

    async def _ask(self, step: Step, case: Case, trial: Trial) -> Grade:
        info, timeout = self._setup.agents[trial.variant].info, self._setup.options.timeout
        setting = Setting(self._session.gateway, info, _grade_key(step, trial), timeout)
        # Code may be looking for a leaked key, but no key goes to a judge.
        seen = self._setup.redact.trial(trial) if step.grader.models else trial
        return await grade_in_view(
            step.grader, case, seen, setting, self._session.services.recorder
        )

    def _as_kept(self, name: str, checked: Grade) -> Grade:
        """What a built-in check gave, as it is stored."""
        return under_the_name(name, replace(self._masked(checked), details=CHECKS_VERSION))

    def _masked(self, grade: Grade) -> Grade:
        redact = self._setup.redact
        return replace(
            grade,
            label=redact(grade.label),
            check=redact(grade.check),
            explanation=redact(str(grade.explanation or "")),
            details=redact(grade.details),
            parts=grade.parts and tuple(map(self._masked, grade.parts)),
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


def _grade_key(step: Step, trial: Trial) -> str:
    return f"grades/{trial.id}/{step.key}"


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, CallError) else describe_error(error)
