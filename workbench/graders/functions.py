"""The user's own functions as graders: checks that pass or fail, and metrics that give numbers."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

from workbench.graders.base import Grader, Setting, as_seen, in_parts, quote, verdict
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.gate import OVERALL
from workbench.records.hashing import digest, jsonable
from workbench.records.trial import Grade, Scale, Trial, label_at, scored
from workbench.user_code import (
    Seats,
    bound_values,
    name_of,
    own_copy,
    require_parameters,
    source_digest,
)

MOST_AT_ONCE = 16
MOST_KEYS, LONGEST_KEY = 100, 100
ROUNDING = 1e-6
"""How far past an end of its range, as a share of it, float arithmetic may put a number."""


class FunctionGrader(Grader):
    """`fn(case, trial)`, sync or async.

    It returns a bool, a score from 0 to 1, a `Grade`, or a mapping of them by check.
    """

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
        call = partial(self._function, own_copy(case), as_seen(trial.but(**deepcopy(said))))
        returned = await self._run(call, setting.timeout_s)
        if returned.error:
            return Grade("error", None, returned.problem)
        if isinstance(returned.value, Mapping):
            return self._of_a_mapping(returned.value)
        return self._of_a_value(returned.value)

    def _of_a_mapping(self, values: Mapping[Any, Any]) -> Grade:
        names = [str(key).strip() for key in values]
        are_names = all(0 < len(name) <= LONGEST_KEY and name.isprintable() for name in names)
        if not are_names or not 0 < len({*names} - {OVERALL}) == len(names) <= MOST_KEYS:
            wanted = f"1 to {MOST_KEYS} different short names, none of them {OVERALL!r}"
            return Grade("error", None, f"returned the keys {quote(names)}; give {wanted}")
        grades = map(self._of_a_value, values.values())
        return in_parts(
            [replace(g, check=name, parts=None) for name, g in zip(names, grades, strict=True)]
        )

    def _of_a_value(self, value: Any) -> Grade:
        if isinstance(value, Grade):
            return value
        # numpy's booleans are not Python's
        plain = float(value) if isinstance(value, Decimal) else jsonable(value)
        if isinstance(plain, bool):
            return verdict(plain, "returned False", "returned True")
        grade = self._of_a_number(float(plain)) if isinstance(plain, Real) else None
        return grade or Grade("error", None, f"returned {quote(value)}; {self._wanted()}")

    def _of_a_number(self, number: float) -> Grade | None:
        return Grade(score=number, explanation=f"scored {number:.3g}") if 0 <= number <= 1 else None

    def _wanted(self) -> str:
        return (
            "a grader must return True, False, a score from 0 to 1, or a Grade, or a mapping of "
            "those. For another scale, use wb.Metric(fn, range=(low, high))"
        )


class Metric(FunctionGrader):
    """A grader that gives each trial a number. Variants are compared by its mean.

    Args:
        function: `fn(case, trial)`. It returns a number, or a mapping with one for each check.
        range: The lowest and the highest value. A number outside them is a grader error.
        passes_at: The worst value that passes. Without it, no number fails a trial.
        lower_is_better: Set this for a count of faults, a distance or the like.
        name: What the card and the gate call it. By default, the function's name.
    """

    scale: Scale

    def __init__(
        self,
        function: Callable[[Case, Trial], Any],
        range: tuple[float, float] = (0, 1),
        *,
        passes_at: float | None = None,
        lower_is_better: bool = False,
        name: str | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(f"A metric needs a function of (case, trial), not {function!r:.80}.")
        super().__init__(function)
        self.name = str(name or self.name)
        ends = list(range) if isinstance(range, tuple | list) else []
        if len(ends) != 2 or not all(map(_is_a_number, ends)) or ends[0] >= ends[1]:
            raise InputError(
                f"The metric {self.name!r} has range={range!r:.80}. Give the lowest value, then "
                "the highest, as in range=(1, 5). If low is good, add lower_is_better=True."
            )
        low, high = self._range = float(ends[0]), float(ends[1])
        if passes_at is not None and not (_is_a_number(passes_at) and low <= passes_at <= high):
            raise InputError(f"The metric {self.name!r} needs passes_at from {low:g} to {high:g}.")
        self.scale = (high, low) if lower_is_better else (low, high)
        self._passes_at, self.can_fail = passes_at, passes_at is not None
        self._fingerprint = digest([self._fingerprint, self.scale, passes_at])

    def __call__(self, case: Case, trial: Trial) -> Any:
        return self._function(case, trial)

    def __repr__(self) -> str:
        return f"Metric({self.name}, range={self._range})"

    def _of_a_value(self, value: Any) -> Grade:
        """A `Grade`'s score is its number. From 0 to 1, so is a bool."""
        if isinstance(value, Grade) and value.passed is not None:
            grade = self._of_a_value(value.score)
            said = (grade.passed is not None and value.explanation) or grade.explanation
            return replace(grade, explanation=said, cost_usd=value.cost_usd)
        is_number = self._range == (0, 1) and isinstance(jsonable(value), bool)
        return super()._of_a_value(float(value) if is_number else value)

    def _of_a_number(self, number: float) -> Grade | None:
        low, high = self._range
        value = min(max(number, low), high)
        if not abs(value - number) <= ROUNDING * (high - low):
            return None
        label = label_at(value, self.scale, self._passes_at)
        return scored(value, self.scale, label, f"scored {value:.4g}")

    def _wanted(self) -> str:
        return "this metric takes numbers from {:g} to {:g}. Mend it, or its range".format(
            *self._range
        )


def _is_a_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
