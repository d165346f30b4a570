"""A trial's grades: which of the stored ones stand, giving the rest, and committing them."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from workbench.engine.ledger import Ledger
from workbench.engine.seen_grades import grade_in_view
from workbench.engine.session import Session
from workbench.engine.setup import Setup
from workbench.graders.base import CHECKS_VERSION, Check, Setting, under_the_name
from workbench.graders.suite import Step
from workbench.models.calls import without_reasoning
from workbench.records.case import Case
from workbench.records.errors import BudgetReached, CallError, FatalError
from workbench.records.gate import rule_for, under_rules
from workbench.records.secrets import WAS_MASKED
from workbench.records.trial import WAS_PRUNED, Grade, Trial, one_for_each_check
from workbench.store.trial_rows import Grades
from workbench.store.trials import TrialKey
from workbench.user_code import describe_error

NOT_WHOLE = {WAS_MASKED: "a key was masked in it", WAS_PRUNED: "it has been pruned"}
"""Why a stored trial may no longer hold all that the agent said."""
HELD_TO_A_BASELINE = ("night", "retests", "lab")
COMMIT_EVERY_S = 0.1
Answer = tuple[Case, Trial, Grades]
"""A stored trial to grade, with its case and the grades that it has."""


class _Replayed(NamedTuple):
    """The latest replay: all that its grades depended on, and the grades by step and by check."""

    alike: object
    grades: Grades
    checks: tuple[Grade, ...]


def why_not_whole(trial: Trial) -> str:
    for flag, why in NOT_WHOLE.items():
        if trial.metadata.get(flag):
            return why
    return ""


class Grading:
    def __init__(self, setup: Setup, ledger: Ledger, session: Session) -> None:
        self._setup, self._ledger, self._session = setup, ledger, session
        self._replayed = _Replayed(None, {}, ())
        self._as_kept_before = lru_cache(maxsize=4096)(self._as_kept)

    def steps(self, case: Case, trial: Trial) -> list[Step]:
        """An error's text, or half an answer, never reaches a check."""
        return self._setup.steps[case.id] if trial.status == "ok" else []

    def replay(self, case: Case, trial: Trial, stored: Grades) -> tuple[Trial, Grades] | None:
        """The trial as its stored grades judge it, or None where one must be given again."""
        # The tries at a case come in a row, and most have the very same grades.
        alike = case.id, trial.status, trial.id in self._ledger.kept, stored
        if alike == self._replayed.alike and WAS_MASKED not in trial.metadata:
            return trial.but(grades=self._replayed.checks), self._replayed.grades
        grades: dict[str, Grade] = {}
        for step in self.steps(case, trial):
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
        steps = self.steps(case, trial)
        if not any(step.grader.models for step in steps):
            return False
        others = {step.key: stored[step.key] for step in steps if step.key in stored}
        judged = (s for s in steps if s.grader.models and not self._is_skipped(s, others))
        return any(not self._standing(step, trial, stored) for step in judged)

    def lacks_only_checks(self, case: Case, trial: Trial, stored: Grades) -> bool:
        """Whether `recheck` can grade it: no model is to be asked, and none of the user's code."""
        for step in self.steps(case, trial):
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

    async def keep(self, case: Case, key: TrialKey, trial: Trial, known: Grades) -> Trial:
        """Commit a new trial, and grade it."""
        steps = self.steps(case, trial)
        if all(isinstance(step.grader, Check) for step in steps):
            grades = {step.key: await self._grade(step, case, trial) for step in steps}
            return self._ledger.save(key, self._graded(trial, grades), grades, is_graded=True)
        # Slow graders could be interrupted, so the paid answer is committed first. They still
        # see it unmasked: a check may be looking for a leaked key.
        stored = self._ledger.save(key, trial, known, is_graded=False)
        return await self._conclude(case, trial.but(id=stored.id), known, stored)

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
        steps = self.steps(case, trial)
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
            grade = Grade("error", None, describe_failure(error))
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


def _grade_key(step: Step, trial: Trial) -> str:
    return f"grades/{trial.id}/{step.key}"


def describe_failure(error: Exception) -> str:
    return str(error) if isinstance(error, CallError) else describe_error(error)
