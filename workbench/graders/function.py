"""The user's own function as a grader."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

from workbench.fingerprints import fingerprint
from workbench.graders.base import Grader, Setting, quote, verdict
from workbench.records.case import Case
from workbench.records.hashing import jsonable
from workbench.records.trial import Grade, Trial
from workbench.user_code import name_of, require_parameters, run_here

MOST_AT_ONCE = 16


class FunctionGrader(Grader):
    """`fn(case, trial)`, sync or async, returning a bool, a score from 0 to 1, or a `Grade`."""

    def __init__(self, function: Callable[[Case, Trial], Any]) -> None:
        require_parameters(function, "grader", "case", "trial")
        self.name = name_of(function)
        self._function = function
        self._fingerprint = fingerprint(function)
        self._turns = asyncio.Semaphore(MOST_AT_ONCE)

    def key(self, case: Case) -> str:
        # A trial is keyed without the tags and split, but this function may read them.
        return ":".join([self._fingerprint, case.split or "", *case.tags])

    async def grade(self, case: Case, trial: Trial, setting: Setting) -> Grade:
        async with self._turns:
            returned = await run_here(partial(self._function, case, trial), setting.timeout_s)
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
