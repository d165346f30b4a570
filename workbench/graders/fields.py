"""Extraction: an expected JSON object is checked field by field, with partial credit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from workbench.graders.base import OWN_NAME, verdict
from workbench.graders.values import UNREADABLE, answer_value, same_value, shown, spelled_value
from workbench.records.hashing import jsonable
from workbench.records.trial import SUMS_UP, Grade, scored

MOST_FIELDS = 50
"""Of more, only the share that is right is kept."""
MOST_NAMED = 3

Fields = dict[tuple[str, ...], Any]
"""Values by their path. A list is one field."""


def fields_of(expected: Any) -> Fields:
    """None unless it is an object, or the text of one, with several fields."""
    value = spelled_value(expected.strip()) if isinstance(expected, str) else jsonable(expected)
    found = dict(_leaves(value, ())) if isinstance(value, Mapping) else {}
    return found if len(found) > 1 else {}


def by_field(whole: Grade, output: str, fields: Fields) -> Grade:
    """The `whole` answer's grade, with one for each field and a score for the share of them."""
    answer = answer_value(output)
    grades = [_field(path, wanted, answer, whole) for path, wanted in fields.items()]
    wrong = [
        f"{'.'.join(path)}: {grade.explanation}"
        for path, grade in zip(fields, grades, strict=True)
        if not grade.passed
    ]
    if isinstance(answer, Mapping) and not whole.passed:
        extra = [".".join(path) for path, _ in _leaves(answer, ()) if path not in fields]
        faults = wrong or [f"{path}: not wanted" for path in extra]
        more = [f"{len(faults) - MOST_NAMED:,} more"] if faults[MOST_NAMED:] else []
        whole = replace(whole, explanation="; ".join([*faults[:MOST_NAMED], *more]))
    right = len(fields) - len(wrong)
    share = scored(right / len(fields), (0, 1), explanation=f"{right} of {len(fields)} right")
    each = grades if len(grades) <= MOST_FIELDS else []
    first, last = (
        replace(grade, check=OWN_NAME + suffix, details={SUMS_UP: True})
        for grade, suffix in ((whole, ""), (share, " fields"))
    )
    parts = [first, *each, last]
    return replace(whole, parts=tuple(parts))


def _field(path: tuple[str, ...], wanted: Any, answer: Any, whole: Grade) -> Grade:
    got = answer
    for key in path:
        got = got.get(key, UNREADABLE) if isinstance(got, Mapping) else UNREADABLE
    lack = "it is missing" if isinstance(answer, Mapping) else "the answer is no JSON object"
    # An expectation that is text also matches the same text in other capitals.
    is_right = bool(whole.passed) or same_value(got, wanted)
    fault = f"wanted {shown(wanted)}, {f'but {lack}' if got is UNREADABLE else f'got {shown(got)}'}"
    grade = verdict(is_right, fault, f"is {shown(wanted)}")
    return replace(grade, check=".".join([OWN_NAME, *path]))


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping) and value:
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    else:
        yield path, value
