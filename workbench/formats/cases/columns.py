"""Which field of a case each column of a file fills."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from workbench.formats.cells import plain_name
from workbench.records.case import FIELDS
from workbench.records.errors import InputError
from workbench.records.near_miss import EXPECTED_NAMES, near_miss

JSON_MARK = " (json)"
PHRASE_FIELDS = ("must_include", "must_not_include", "later_turns")
NAME_FIELDS = ("must_call", "must_not_call", "tags")
LIST_FIELDS = (*PHRASE_FIELDS, *NAME_FIELDS)
CHECKING_FIELDS = {*FIELDS} - {
    "id",
    "input",
    "later_turns",
    "tags",
    "split",
    "metadata",
    "selected_by",
}

# Names that fill a field where no column has the field's own name, in ranks: the first rank that
# a file uses wins.
OTHER_NAMES = {
    "id": (
        *(("case_id",), ("test_id", "test_case_id"), ("sample_id", "example_id", "task_id")),
        ("question_id", "编号"),
        ("case_name", "test_name"),
    ),
    "input": (
        (
            *("inputs", "question", "prompt", "query", "user_input", "user_message", "messages"),
            *("user_prompt", "user_query", "instruction", "problem", "input_text", "输入", "问题"),
        ),
    ),
    "expected": (
        (*EXPECTED_NAMES, "ideal", "期望输出", "预期输出", "标准答案"),
        ("target", "gold"),
        ("answer", "答案"),
    ),
    "must_call": (("expected_tools",),),
    "metadata": (("additional_metadata",),),
    "split": (("splits",),),
}
# These are the expectation only where nothing else checks the case.
WEAK_EXPECTED_NAMES = (("output", "outputs"), ("reference",))
GIVES_AWAY_THE_ANSWER = re.compile(
    r"(?:expected|gold|correct|true)_.*|label|solution|actual_output"
)
KNOWN_HEADERS = frozenset(
    {*FIELDS, *(name for ranks in OTHER_NAMES.values() for rank in ranks for name in rank)}
)
NESTED = re.compile(r"(input|expected|output|metadata)\.(.+)", re.IGNORECASE | re.DOTALL)
PHOENIX_NESTED = re.compile(r"(input|output|metadata)[._](.+)", re.DOTALL)
SPELLINGS = {field.replace("_", ""): field for field in FIELDS}


class Target(NamedTuple):
    """A field, or one key inside it. The field "" stands for a column of the user's own."""

    field: str
    key: str | None = None

    def __str__(self) -> str:
        return f"{self.field or 'metadata'}.{self.key}" if self.key else self.field


def is_own_column(name: str) -> bool:
    """Whether a column of this name is always read as the user's own data."""
    reserved = KNOWN_HEADERS.union(*WEAK_EXPECTED_NAMES)
    return not (plain_name(name) in reserved or "." in name or near_miss(name, FIELDS))


def names_an_input(columns: Iterable[str]) -> bool:
    """Whether one of the columns is the input, under any of its names."""
    names = ("input", *OTHER_NAMES["input"][0])
    return any(plain_name(column.removesuffix(JSON_MARK)) in names for column in columns)


@lru_cache(maxsize=256)
def plan_columns(columns: tuple[str, ...], *, has_input: bool) -> dict[str, Target]:
    """A target for each column. Without `has_input`, the user's own columns form the input."""
    names = {column: column.removesuffix(JSON_MARK) for column in columns}
    nested = PHOENIX_NESTED if "example_id" in columns and not has_input else NESTED
    plan = {name: _by_own_name(name, nested) for name in names.values()}
    _refuse_two_spellings(plan)
    for field, ranks in OTHER_NAMES.items():
        _adopt(plan, field, ranks)
    if not CHECKING_FIELDS.intersection(target.field for target in plan.values()):
        _adopt(plan, "expected", WEAK_EXPECTED_NAMES)
    if not has_input and not any(target.field == "input" for target in plan.values()):
        for name, target in plan.items():
            if not (target.field or near_miss(name, FIELDS) or _is_an_answer(name)):
                plan[name] = Target("input", name)
    return {column: plan[name] for column, name in names.items()}


def _is_an_answer(name: str) -> bool:
    """Such a column stays out of the input, where the agent would see it."""
    plain = plain_name(name)
    ranks = (*OTHER_NAMES["expected"], *WEAK_EXPECTED_NAMES)
    return any(plain in rank for rank in ranks) or bool(GIVES_AWAY_THE_ANSWER.fullmatch(plain))


def _by_own_name(name: str, nested: re.Pattern[str]) -> Target:
    if parts := nested.fullmatch(name):
        return Target(parts[1].lower().replace("output", "expected"), parts[2])
    field = SPELLINGS.get(plain_name(name).replace("_", ""))
    return Target(field) if field else Target("", name)


def _refuse_two_spellings(plan: dict[str, Target]) -> None:
    first: dict[Target, str] = {}
    for name, target in plan.items():
        if first.setdefault(target, name) != name:
            raise InputError(f"{first[target]!r} and {name!r} are both {target}. Keep one.")


def _adopt(plan: dict[str, Target], field: str, ranks: Iterable[tuple[str, ...]]) -> None:
    if any(target.field == field for target in plan.values()):
        return
    for rank in ranks:
        found = [name for name in plan if not plan[name].field and plain_name(name) in rank]
        if len(found) == 1:
            plan[found[0]] = Target(field)
        elif field == "input":
            plan.update({name: Target(field, name) for name in found})
        elif found:
            raise InputError(
                f"{' and '.join(map(repr, found))} could each be {field!r}. "
                f"Rename the right one to {field!r}."
            )
        if found:
            return
