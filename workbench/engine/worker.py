"""One trial from start to store: make it, grade it, commit it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from workbench.agents.base import Attempt, Services
from workbench.engine.ledger import Ledger
from workbench.engine.setup import Setup
from workbench.graders.base import Check, Setting
from workbench.graders.suite import Step
from workbench.models.calls import Meter
from workbench.records.case import Case
from workbench.records.errors import BudgetReached, CallError, FatalError
from workbench.records.gate import under_rules
from workbench.records.limits import MAX_OUTPUT_CHARS
from workbench.records.secrets import WAS_MASKED
from workbench.records.trial import Grade, Purpose, Trial, Usage
from workbench.records.variant import Variant
from workbench.store.codec import dump
from workbench.store.database import now
from workbench.store.trials import TrialKey
from workbench.user_code import describe_error

Grades = Mapping[str, Grade]
"""By the key of the step that gave each."""


class Slot(NamedTuple):
    """A trial to ask for. Numbers start at 1, apart for each case, variant and purpose."""

    case: Case
    variant: Variant
    number: int
    purpose: Purpose = "measure"


def trial_key(setup: Setup, slot: Slot) -> TrialKey:
    case, info = slot.case, setup.agents[slot.variant.name].info
    sample = f"{slot.purpose} after {case.selected_by.id}" if case.selected_by else slot.purpose
    return TrialKey(info.name, info.fingerprint, case.id, case.content_hash, sample, slot.number)


class Worker:
    def __init__(self, setup: Setup, ledger: Ledger, services: Services) -> None:
        self._setup, self._ledger, self._services = setup, ledger, services

    async def fresh(self, slot: Slot, key: TrialKey) -> Trial:
        """Run the agent and grade its answer."""
        journal_key = f"trials/{dump(key)}"
        trial = await self._attempt(slot, journal_key)
        steps = self._steps(slot.case, trial)
        if all(isinstance(step.grader, Check) for step in steps):
            grades = {step.key: await self._grade(step, slot.case, trial) for step in steps}
            return self._ledger.save(key, self._graded(trial, grades), journal_key, grades)
        # Slow graders could be interrupted, so the paid answer is committed first. They still
        # see it unmasked: a check may be looking for a leaked key.
        stored = self._ledger.save(key, trial, journal_key, None)
        graded = await self.regrade(slot.case, replace(trial, id=stored.id), {})
        return replace(stored, grades=graded.grades)

    def replay(self, case: Case, trial: Trial, stored: Grades) -> tuple[Trial, Grades] | None:
        """The trial as its stored grades judge it, or None where one is missing or broke."""
        grades: dict[str, Grade] = {}
        for step in self._steps(case, trial):
            if not self._is_skipped(step, grades):
                if step.key not in stored or stored[step.key].passed is None:
                    return None
                grades[step.key] = stored[step.key]
        return self._graded(trial, grades), grades

    async def regrade(self, case: Case, trial: Trial, stored: Grades) -> Trial:
        """Give a stored trial the grades that it lacks."""
        grades: dict[str, Grade] = {}
        free: dict[str, Grade] = {}  # not worth a commit of their own
        for step in self._steps(case, trial):
            if self._is_skipped(step, grades):
                continue
            grade = stored.get(step.key)
            if grade is None or grade.passed is None:
                grade = await self._grade(step, case, trial)
                if isinstance(step.grader, Check):
                    free[step.key] = grade
                else:
                    self._ledger.save_grade(trial.id or 0, step.key, grade, _grade_key(step, trial))
            grades[step.key] = grade
        trial = self._graded(trial, grades)
        self._ledger.save_outcomes([(trial, grades)], {trial.id or 0: free})
        return trial

    def _steps(self, case: Case, trial: Trial) -> list[Step]:
        """An error's text, or half an answer, never reaches a check."""
        return self._setup.steps[case.id] if trial.status == "ok" else []

    def _is_skipped(self, step: Step, grades: Grades) -> bool:
        """A model is not paid to grade what code has failed, unless the gate needs its grade."""
        rules = self._setup.rules
        if not step.grader.models or rules.get(step.name, "advisory") != "advisory":
            return False
        return any(
            grade.passed is False
            and grade.graded_by == "code"
            and rules.get(grade.check) != "advisory"
            for grade in grades.values()
        )

    def _graded(self, trial: Trial, grades: Grades) -> Trial:
        return under_rules(replace(trial, grades=tuple(grades.values())), self._setup.rules)

    async def _attempt(self, slot: Slot, journal_key: str) -> Trial:
        meter = Meter(journal_key, self._setup.options.timeout)
        attempt = Attempt(meter)
        try:
            await self._setup.agents[slot.variant.name].run(slot.case, attempt, self._services)
        except (FatalError, BudgetReached):
            raise
        except Exception as error:
            attempt.end("error", _describe(error))
        if len(attempt.output) > MAX_OUTPUT_CHARS:
            attempt.end("error", f"the answer is over the limit of {MAX_OUTPUT_CHARS:,} characters")
            attempt.transcript.clear()
        return Trial(
            slot.variant.name,
            slot.case.id,
            slot.number,
            output="" if attempt.status == "error" else attempt.output,
            status=attempt.status,
            error=attempt.error,
            tool_calls=tuple(attempt.tool_calls),
            transcript=tuple(attempt.transcript),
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
        info = self._setup.agents[trial.variant].info
        timeout = self._setup.options.timeout
        setting = Setting(self._services.gateway, info, _grade_key(step, trial), timeout)
        try:
            if trial.metadata.get(WAS_MASKED):
                raise CallError(
                    "a key was masked in the stored trial, so run it afresh to grade it"
                )
            grade = await step.grader.grade(case, trial, setting)
        except (FatalError, BudgetReached):
            raise
        except Exception as error:
            grade = Grade("error", None, _describe(error))
        redact = self._setup.redact
        explanation, details = redact(str(grade.explanation or "")), redact(grade.details)
        return replace(
            grade,
            label=redact(grade.label),
            check=step.name,
            explanation=explanation,
            details=details,
        )


def _grade_key(step: Step, trial: Trial) -> str:
    return f"grades/{trial.id}/{step.key}"


def _describe(error: Exception) -> str:
    return str(error) if isinstance(error, CallError) else describe_error(error)
