"""Asking judges outside a study, and waiting for them under a progress bar."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypedDict, TypeVar

from workbench.engine.session import Session
from workbench.graders.asking import ask
from workbench.graders.base import Setting
from workbench.graders.judge import Judge
from workbench.graders.judge_prompt import question_and_files
from workbench.models.calls import Meter, Request
from workbench.models.providers import destination
from workbench.project import StrPath
from workbench.records.case import Case
from workbench.records.errors import CallError, refuse, suggest
from workbench.records.hashing import digest, jsonable
from workbench.records.options import Options
from workbench.records.run import RunRecord, VariantInfo
from workbench.records.trial import Grade, Trial
from workbench.store.journal import read_answer, write_answer
from workbench.views.wording import money

T = TypeVar("T")


class ConsultOptions(TypedDict, total=False):
    """As for `run`."""

    budget_usd: float | None
    store: StrPath | None
    prices: dict[str, Any] | None
    batch: bool
    concurrency: int | None
    timeout: float | None
    progress: bool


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


async def grade_all(session: Session, questions: Sequence[Question]) -> list[Grade | None]:
    """A grade for each question; None where the budget ran out. Nothing is paid for twice."""
    keys = list(map(_key_of, questions))
    distinct = dict(zip(keys, questions, strict=True))
    grades = await session.each([partial(_grade, session, *q) for q in distinct.items()])
    by_key = dict(zip(distinct, grades, strict=True))
    return [by_key[key] for key in keys]


def _key_of(asked: Question) -> str:
    """Two cases may differ in nothing but what is attached."""
    judge, case, trial, variant, repeat = asked
    shown = [judge.fingerprint, judge.material(case, trial, variant), repeat]
    return f"grades/{digest([*shown, *question_and_files(case)[1]])}"


async def _grade(session: Session, key: str, asked: Question) -> Grade:
    if kept := read_answer(session.store, key, asked.judge.endpoint):
        return Grade(**kept)
    session.check(asked.judge.requests(asked.case))
    setting = Setting(session.gateway, asked.variant, key, session.options.timeout)
    grade = await asked.judge.grade(asked.case, asked.trial, setting)
    grade = replace(grade, explanation=session.redact(grade.explanation))
    if grade.passed is None:
        session.errors.append(grade.explanation)
    _keep(session, key, asked.judge.endpoint, None if grade.passed is None else jsonable(grade))
    return grade


async def answer(session: Session, request: Request, read: Callable[[str], T | None]) -> T | None:
    """What `read` makes of the reply, kept as JSON data. None where the call failed."""
    key = f"answers/{digest(request)}"
    endpoint = destination(request)
    found: T | None = read_answer(session.store, key, endpoint)
    if found is None:
        session.check([request])
        try:
            found = await ask(session.gateway, request, Meter(key, session.options.timeout), read)
        except CallError as error:
            session.errors.append(session.redact(str(error)))
        _keep(session, key, endpoint, found)
    return session.redact(found)


def _keep(session: Session, key: str, endpoint: str, found: Any) -> None:
    if found is not None:
        write_answer(session.store, key, endpoint, session.redact(found))
    session.journal.delete(f"{key}/")


def left_undone(session: Session) -> list[str]:
    """Warnings about the calls that failed, or that the budget stopped."""
    failed = [
        f"{len(session.errors):,} went unanswered. The first: {e}" for e in session.errors[:1]
    ]
    stopped = f"{session.stopped} What was paid for is kept, so a second call goes on."
    return [stopped, *failed] if session.stopped else failed


def checked_options(options: ConsultOptions, **more: Any) -> Options:
    known = list(ConsultOptions.__annotations__)
    refuse(f"{k!r} is not an option here. {suggest(k, known)}" for k in options if k not in known)
    return Options(**options, **more)


def consult(
    name: str, work: Callable[[Session], Awaitable[T]], options: Options, models: Iterable[str]
) -> T:
    """Say which models will be asked, and wait for the work."""
    session, named = Session(name, options), ", ".join(dict.fromkeys(models))
    return session.wait(session.start(work), named and f"Asking {named}.")


def spending(models: Iterable[str], spent_usd: float | None) -> str:
    """A result's footer: the models that were asked, and what that cost."""
    cost = "cost unknown" if spent_usd is None else f"{money(spent_usd)} spent"
    return f"{', '.join(dict.fromkeys(models))} · {cost}"
