"""What every grader has in common, and the two kinds that call no model: checks and functions."""

from __future__ import annotations

import functools
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec

from pydantic import ConfigDict, ValidationError, validate_call

from workbench.records.case import Case
from workbench.records.errors import CallError, InputError, explain, suggest
from workbench.records.hashing import digest, jsonable
from workbench.records.run import JudgeInfo, VariantInfo
from workbench.records.trial import CALLS_NOT_SEEN, Grade, Trial
from workbench.user_code import (
    Seats,
    bound_values,
    name_of,
    own_copy,
    require_parameters,
    source_digest,
)

if TYPE_CHECKING:
    from workbench.models.calls import Request
    from workbench.models.gateway import Gateway
    from workbench.store.database import Store

# Raise this when a built-in check changes its mind, so that stored grades are not reused. It is no
# part of a check's key, or every baseline and lab would count as edited.
CHECKS_VERSION = {"version": 2}
MOST_AT_ONCE = 16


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

    @property
    def models(self) -> Sequence[str]:
        """The models that it calls. Such a grader sees only trials that passed the code checks."""
        return ()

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
        """The same check under the name that the card and the gate will know it by."""
        return Check(name, self.arguments, self.test)


def verdict(passed: bool, otherwise: str, because: str = "") -> Grade:
    """A pass with its explanation, or a failure with what was wrong."""
    return Grade("pass", 1.0, because) if passed else Grade("fail", 0.0, otherwise)


def quote(value: object, limit: int = 120) -> str:
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


class FunctionGrader(Grader):
    """`fn(case, trial)`, sync or async, returning a bool, a score from 0 to 1, or a `Grade`."""

    def __init__(self, function: Callable[[Case, Trial], Any]) -> None:
        require_parameters(function, "grader", "case", "trial")
        self.name = name_of(function)
        self._function = function
        self._version = getattr(function, "version", None)
        self._fingerprint = digest(
            [self._version or source_digest(function), bound_values(function)]
        )
        self._run = Seats(MOST_AT_ONCE)

    def key(self, case: Case) -> str:
        # A trial is keyed without the tags and split, but this function may read them.
        return ":".join([self._fingerprint, case.split or "", *case.tags])

    def holds(self, grade: Grade) -> bool:
        """What a function reads may have changed, unless it has a `version` that says not."""
        return self._version is not None

    async def grade(self, case: Case, trial: Trial, setting: Setting) -> Grade:
        # What it does to these must not reach the next grader or trial.
        said = {name: getattr(trial, name) for name in ("tool_calls", "transcript", "metadata")}
        call = partial(self._function, own_copy(case), as_seen(replace(trial, **deepcopy(said))))
        returned = await self._run(call, setting.timeout_s)
        if returned.error:
            return Grade("error", None, returned.problem)
        return _as_grade(returned.value)


def _as_grade(value: Any) -> Grade:
    if isinstance(value, Grade):
        return value
    plain = jsonable(value)  # numpy's booleans are not Python's
    if isinstance(plain, bool):
        return verdict(plain, "returned False", "returned True")
    if isinstance(plain, Real) and 0 <= float(plain) <= 1:
        return Grade(score=float(plain), explanation=f"scored {plain:.3g}")
    wanted = "True, False, a score from 0 to 1, or a Grade"
    return Grade("error", None, f"returned {quote(value)}; a grader must return {wanted}")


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
    if not parameters and given in (None, True):
        built = make_check()
    elif parameters > 1 and isinstance(given, Mapping):
        built = make_check(**given)
    elif kind == "length":
        raise InputError("the check 'length' needs its bounds by name, such as {'max': 200}.")
    else:
        built = make_check(given)
    return built.named(str(fields.get("name", kind)))


def _plain(value: Any) -> Any:
    return [value.pattern, value.flags] if isinstance(value, re.Pattern) else jsonable(value)
