"""What every grader has in common, and the two kinds that call no model: checks and functions."""

from __future__ import annotations

import functools
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec

from pydantic import ConfigDict, ValidationError, validate_call

from workbench.records.case import Case
from workbench.records.errors import CallError, InputError, explain, suggest
from workbench.records.hashing import digest, jsonable
from workbench.records.run import JudgeInfo, VariantInfo
from workbench.records.trial import CALLS_NOT_SEEN, PART_OF, Grade, Scale, Trial

if TYPE_CHECKING:
    from workbench.models.calls import Request
    from workbench.models.gateway import Gateway
    from workbench.store.database import Store

# Raise this when a built-in check changes its mind, so that stored grades are not reused. It is no
# part of a check's key, or every baseline and lab would count as edited.
CHECKS_VERSION = {"version": 3}
OWN_NAME = "{}"
"""Starts the name of a part, and stands for the name of its grader."""


@dataclass(frozen=True, slots=True)
class Setting:
    """What a grader may need beyond the case and the trial."""

    gateway: Gateway
    variant: VariantInfo
    key: str
    """Identifies this grade of this trial, for `Meter.key`."""
    timeout_s: float | None


class Unseen(tuple[Any, ...]):
    """Stands for tool calls that nobody saw. A grader that looks at them gives no grade."""

    def __iter__(self, *_: object) -> NoReturn:
        raise CallError(CALLS_NOT_SEEN)

    __len__ = __getitem__ = __contains__ = __eq__ = __ne__ = __repr__ = __iter__


def as_seen(trial: Trial) -> Trial:
    """The trial as graders get it."""
    if not trial.has_unseen_calls:
        return trial
    return trial.but(tool_calls=Unseen(), transcript=trial.transcript or Unseen())


class Grader(ABC):
    name: str

    scale: Scale | None = None
    """That of the numbers that it gives, where it has one."""
    can_fail = True

    @property
    def models(self) -> Sequence[str]:
        """The models that it calls."""
        return ()

    def for_case(self, case: Case) -> Grader | None:
        """This grader as it applies to the case; None where it does not."""
        return self

    def requests(self, case: Case) -> Sequence[Request]:
        """Its model calls for a case, with no answer in them yet: to check and to estimate."""
        return ()

    def standing(self, store: Store, variants: Sequence[VariantInfo]) -> JudgeInfo | None:
        """For a model judge: how far its verdicts on these variants can be trusted."""
        return None

    def holds(self, grade: Grade) -> bool:
        """Whether a grade that is stored under its key can be used without grading again."""
        return True

    @abstractmethod
    def key(self, case: Case) -> str:
        """The fingerprint under which its grade for a trial of this case is stored."""

    @abstractmethod
    async def grade(self, case: Case, trial: Trial, setting: Setting) -> Grade:
        """Whatever this raises becomes a grader error on the trial."""


@dataclass(frozen=True)
class Check(Grader):
    """A built-in check: quick, free, and wholly described by its kind and arguments."""

    name: str
    arguments: object
    test: Callable[[Trial], Grade]

    @cached_property
    def _fingerprint(self) -> str:
        return digest([1, self.test.__qualname__, repr(self.arguments)])

    def key(self, case: Case) -> str:
        return self._fingerprint

    def holds(self, grade: Grade) -> bool:
        return grade.details == CHECKS_VERSION

    async def grade(self, case: Case, trial: Trial, setting: Setting) -> Grade:
        return self.test(as_seen(trial))

    def __call__(self, case: Case, trial: Trial) -> Grade:
        return self.test(as_seen(trial))

    def named(self, name: str) -> Check:
        """The same check under another name.

        Args:
            name: What the card and the gate's rules are to call it.
        """
        return replace(self, name=name)


def verdict(passed: bool, otherwise: str, because: str = "") -> Grade:
    """A pass with its explanation, or a failure with what was wrong."""
    return Grade("pass", 1.0, because) if passed else Grade("fail", 0.0, otherwise)


def in_parts(parts: Sequence[Grade]) -> Grade:
    """Several checks' grades as one grader's. It is an error if any is, so that it is retried."""
    is_broken = any(part.passed is None for part in parts)
    return Grade("error", parts=tuple(parts)) if is_broken else Grade("pass", parts=tuple(parts))


def under_the_name(name: str, grade: Grade) -> Grade:
    """The grade and its parts, as the checks that a run knows them by."""
    parts = grade.parts and tuple(
        replace(
            part,
            check=name + part.check.removeprefix(OWN_NAME)
            if part.check.startswith(OWN_NAME)
            else part.check,
            details={**(part.details or {}), PART_OF: name},
        )
        for part in grade.parts
    )
    return replace(grade, check=name, parts=parts)


def quote(value: object, limit: int = 120) -> str:
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


P = ParamSpec("P")
CHECKS: dict[str, Callable[..., Check]] = {}


def check(make_test: Callable[P, Callable[[Trial], Grade]]) -> Callable[P, Check]:
    """Turn a maker of tests into a maker of named checks that validates its arguments."""
    name, signature = make_test.__name__, inspect.signature(make_test)
    validated = validate_call(config=ConfigDict(defer_build=True))(make_test)

    @functools.wraps(make_test)
    def make_check(*args: P.args, **kwargs: P.kwargs) -> Check:
        try:
            arguments = signature.bind(*args, **kwargs).arguments
            test = validated(**arguments)  # type: ignore[call-arg]
        except ValidationError as error:
            raise InputError(f"the check {name!r}: {explain(error)}") from None
        except (TypeError, ValueError) as error:
            takes = ", ".join(signature.parameters) or "nothing"
            raise InputError(f"the check {name!r}: {error}. It takes: {takes}.") from None
        return Check(name, {key: _plain(value) for key, value in arguments.items()}, test)

    CHECKS[name] = make_check
    return make_check


def build_check(spec: object) -> Check:
    """A check from a file: `valid_json`, `{regex: "a+"}` or `{length: {max: 9}, name: short}`."""
    if isinstance(spec, Check):
        raise InputError("write a case's own checks as data, such as {'regex': 'a+'}.")
    fields = {spec: None} if isinstance(spec, str) else spec
    if not isinstance(fields, Mapping) or len(fields.keys() - {"name"}) != 1:
        raise InputError(f"{spec!r:.80} is not a check. Write one such as {{'regex': 'a+'}}.")
    (kind,) = fields.keys() - {"name"}
    if kind not in CHECKS:
        raise InputError(f"there is no check called {kind!r}. {suggest(str(kind), CHECKS)}")
    make_check, given = CHECKS[kind], fields[kind]
    parameters = len(inspect.signature(make_check).parameters)
    if (not parameters or kind == "recall") and (given is None or given is True):
        built = make_check()
    elif parameters > 1 and isinstance(given, Mapping):
        built = make_check(**given)
    elif kind == "length":
        raise InputError("the check 'length' needs its bounds by name, such as {'max': 200}.")
    else:
        built = make_check(given)
    return built.named(str(fields["name"])) if "name" in fields else built


def _plain(value: Any) -> Any:
    return [value.pattern, value.flags] if isinstance(value, re.Pattern) else jsonable(value)
