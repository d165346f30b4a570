"""A table's column of scores, as the check `score` on a scale of its own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from workbench.formats.cells import parse_signed_number
from workbench.formats.results.recorded import RECORDED, ending
from workbench.records.errors import InputError
from workbench.records.trial import SCORED, Grade, Scale, scored

SCORE = "score"
UNIT = (0.0, 1.0)
ROUNDING = 1e-6


def read_score(cell: Any) -> float | str | None:
    """A number; a word for how the trial ended instead; or None if not recorded."""
    try:
        score = ending(cell) or parse_signed_number(
            normalize("NFKC", cell) if isinstance(cell, str) else cell
        )
    except InputError as error:
        raise InputError(str(error).replace(", of zero or more", " or -2")) from None
    # Float arithmetic may put a share just outside 0 to 1.
    if isinstance(score, float) and -ROUNDING < score < 1 + ROUNDING:
        return min(1.0, max(0.0, score))
    return score


def scales_of(values: Sequence[Any], checks: Sequence[str | None]) -> list[Scale]:
    """For each row: 0 to 1 if all its check's scores lie there, and else their own range."""
    seen: defaultdict[str | None, set[float]] = defaultdict(set)
    for check, value in zip(checks, values, strict=True):
        seen[check].update([value] if isinstance(value, float) else ())
    scales = {}
    for check, own in seen.items():
        low, high = min(own, default=0), max(own, default=0)
        is_unit = low >= 0 and high <= 1
        scales[check] = (
            UNIT if is_unit else (low, high) if low < high else (min(low, 0), max(high, 0))
        )
    return [scales[check] for check in checks]


@lru_cache(10_000)
def _scored(value: float, scale: Scale, label: str) -> Grade:
    return replace(scored(value, scale, label), check=SCORE, graded_by=RECORDED)


def with_score(
    grades: tuple[Grade, ...], value: Any, scale: Scale, *, is_outcome: bool
) -> tuple[Grade, ...]:
    """A row's grades with its score. One that `is_outcome` gave the row its only grade."""
    if not isinstance(value, float) or not grades or grades[0].passed is None:
        return grades
    if not is_outcome:
        return (*grades, _scored(value, scale, SCORED))
    own = _scored(value, scale, grades[0].label if scale == UNIT else SCORED)
    return (replace(own, explanation=grades[0].explanation, graded_by=grades[0].graded_by),)
