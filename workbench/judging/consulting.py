"""Asking judges outside a study, and waiting for them under a progress bar."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from workbench.engine.bridge import Job
from workbench.engine.consult import Consultation, ConsultOptions, consult
from workbench.engine.worklist import Worklist
from workbench.graders.base import Setting
from workbench.graders.judge import Judge
from workbench.records.case import Case
from workbench.records.hashing import digest, jsonable
from workbench.records.run import RunRecord, VariantInfo
from workbench.records.trial import Grade, Trial
from workbench.views.progress import ProgressBar

T = TypeVar("T")


class Question(NamedTuple):
    """One trial for one judge."""

    judge: Judge
    case: Case
    trial: Trial
    variant: VariantInfo
    repeat: int = 0
    """A question that differs only in this is asked again, not recalled."""


def question(judge: Judge, record: RunRecord, trial: Trial, repeat: int = 0) -> Question:
    variant = next(info for info in record.variants if info.name == trial.variant)
    return Question(judge, case_of(record, trial), trial, variant, repeat)


def case_of(record: RunRecord, trial: Trial) -> Case:
    """Recorded results may lack their inputs."""
    return record.cases.get(trial.case_id) or Case(id=trial.case_id, input="")


async def grade_all(
    consultation: Consultation, questions: Sequence[Question]
) -> list[Grade | None]:
    """None where the budget ran out. No question is paid for twice."""
    keys = [
        f"grades/{digest([q.judge.fingerprint, q.judge.material(*q[1:4]), q.repeat])}"
        for q in questions
    ]
    distinct = dict(zip(keys, questions, strict=True))
    grades = await consultation.each([partial(_grade, consultation, *q) for q in distinct.items()])
    by_key = dict(zip(distinct, grades, strict=True))
    return [by_key[key] for key in keys]


async def _grade(consultation: Consultation, key: str, asked: Question) -> Grade:
    if kept := consultation.recall(key):
        return Grade(**kept)
    consultation.check(asked.judge.requests(asked.case))
    setting = Setting(consultation.gateway, asked.variant, key, consultation.options.timeout)
    grade = await asked.judge.grade(asked.case, asked.trial, setting)
    grade = replace(grade, explanation=consultation.redact(grade.explanation))
    if grade.passed is None:
        consultation.errors.append(grade.explanation)
    consultation.keep(key, None if grade.passed is None else jsonable(grade))
    return grade


def wait_for(
    name: str,
    work: Callable[[Consultation], Awaitable[T]],
    options: ConsultOptions,
    models: Iterable[str],
) -> T:
    started: list[Worklist] = []

    async def conduct() -> T:
        async with consult(name, **options) as consultation:
            started.append(consultation.work)
            return await work(consultation)

    return watch(conduct(), started, models if options.get("progress", True) else ())


def watch(work: Coroutine[Any, Any, T], started: Sequence[Worklist], models: Iterable[str]) -> T:
    """Say which models will be asked, then wait. `started` gains the worklist once there is one."""
    if not (named := ", ".join(dict.fromkeys(models))):
        return Job(work).result()
    with ProgressBar() as bar:
        bar.say(f"Asking {named}.")
        return Job(work).result(lambda: bar.update(started[0].progress) if started else None)
