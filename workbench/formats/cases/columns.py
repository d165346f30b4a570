"""Which field of a case each column of a file fills."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from workbench.formats.cases import headers
from workbench.formats.cells import plain_name
from workbench.records.case import FIELDS
from workbench.records.errors import InputError, refuse, suggest
from workbench.records.near_miss import EXPECTED_NAMES, near_miss

JSON_MARK = " (json)"
PHRASE_FIELDS = ("must_include", "must_not_include", "later_turns")
NAME_FIELDS = ("must_call", "must_not_call", "tags")
LIST_FIELDS = (*PHRASE_FIELDS, *NAME_FIELDS)
MAY_SAY_NOTHING = (*LIST_FIELDS, "checks", "rubric")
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


class Place(NamedTuple):
    """A field, or one key inside it. The field "" stands for a column of the user's own."""

    field: str
    key: str | None = None

    def __str__(self) -> str:
        return f"{self.field or 'metadata'}.{self.key}" if self.key else self.field


class Doubt(NamedTuple):
    problem: str
    field: str
    """What the remedy proposes for the column."""


Given = tuple[tuple[str, Place], ...]
"""The user's own word on what some columns fill."""


class LikelyHeaders(Container[str]):
    """The plain names that tell a header of cases from a title, and its sheet from others."""

    def __init__(self, given: Iterable[str]) -> None:
        self.names = KNOWN_HEADERS.union(filter(None, map(plain_name, given)))

    def __contains__(self, name: object) -> bool:
        words = str(name).replace("_", " ")
        return name in self.names or bool(headers.meaning(words) or headers.means_the_input(words))


def given_targets(wanted: Mapping[str, str], columns: Sequence[str]) -> Given:
    """`columns={header: field}`, checked against the file's own `columns`."""
    if not isinstance(wanted, Mapping):
        raise InputError(f"columns is {wanted!r:.80}. Give a mapping, such as {{'Ask': 'input'}}.")
    spelt = {plain_name(column) or column: column for column in columns}
    given, problems = {}, []
    for header, field in wanted.items():
        column = header if header in columns else spelt.get(plain_name(header))
        target = _by_own_name(str(field), NESTED)
        if not column:
            remedy = suggest(str(header), filter(None, columns))
            problems.append(f"there is no column {header!r}. {remedy}")
        elif not target.field:
            remedy = suggest(str(field), FIELDS)
            problems.append(f"{header!r} cannot fill {field!r}, which is not a field. {remedy}")
        else:
            given[column.removesuffix(JSON_MARK)] = target
    refuse(problems)
    inputs = list(given.values()).count(Place("input"))
    whole = {Place("metadata"), *([Place("input")] if inputs > 1 else [])}
    return tuple((name, Place(t.field, name) if t in whole else t) for name, t in given.items())


def is_own_column(name: str) -> bool:
    """Whether a column of this name is always read as the user's own data."""
    reserved = KNOWN_HEADERS.union(*WEAK_EXPECTED_NAMES)
    return not (plain_name(name) in reserved or "." in name or _doubt(name, {}))


def names_an_input(columns: Iterable[str]) -> bool:
    """Whether one of the columns is the input, under any of its names."""
    names = ("input", *OTHER_NAMES["input"][0])
    return any(plain_name(column.removesuffix(JSON_MARK)) in names for column in columns)


@lru_cache(maxsize=256)
def plan_columns(
    columns: tuple[str, ...], *, has_input: bool, grid: bool = False, given: Given = ()
) -> dict[str, Place]:
    """A target for each column, or one refusal for all that are in doubt.

    Without `has_input`, the user's own columns form the input. Only in a `grid` are headers read
    by their meaning.
    """
    names = {column: column.removesuffix(JSON_MARK) for column in columns}
    nested = PHOENIX_NESTED if "example_id" in columns and not has_input else NESTED
    said = dict(given)
    plan = {name: said.get(name) or _by_own_name(name, nested) for name in names.values()}
    for field, ranks in OTHER_NAMES.items():
        _adopt(plan, field, ranks)
    if grid:
        _adopt_by_meaning(plan)
    if not _is_checked(plan):
        _adopt(plan, "expected", WEAK_EXPECTED_NAMES)
    doubts = {name: doubt for name in _own(plan) if (doubt := _doubt(name, plan))}
    if not has_input and not any(target.field == "input" for target in plan.values()):
        doubts |= _form_the_input(plan, [name for name in _own(plan) if name not in doubts])
    _refuse_doubts(plan, doubts)
    return {column: plan[name] for column, name in names.items()}


def _own(plan: Mapping[str, Place]) -> list[str]:
    return [name for name, target in plan.items() if not target.field]


def _is_checked(plan: Mapping[str, Place]) -> bool:
    return any(target.field in CHECKING_FIELDS for target in plan.values())


def _unread_meaning(name: str, plan: Mapping[str, Place]) -> str | None:
    """Beside `expected`, a column such as `correct_answer` is the user's own."""
    field = headers.meaning(name)
    return None if field == "expected" and Place(field) in plan.values() else field


def _adopt_by_meaning(plan: dict[str, Place]) -> None:
    for name in _own(plan):
        if field := _unread_meaning(name, plan):
            plan[name] = Place(field)
    _adopt(plan, "input", [tuple(map(plain_name, filter(headers.means_the_input, _own(plan))))])


def _doubt(name: str, plan: Mapping[str, Place]) -> Doubt | None:
    """Why a column cannot pass as the user's own data, if it may be meant as a check."""
    slip = near_miss(name, FIELDS)
    # Spelling says little about what a sentence such as "Must fix by" means.
    if field := _unread_meaning(name, plan) or (len(name.split()) < 3 and slip):
        return Doubt(f"{name!r} is not a field. Did you mean {field!r}?", field)
    if slip or headers.sounds_like_an_expectation(name):
        tools = re.search("tool|工具", name, re.IGNORECASE)
        fields = "must_call, must_not_call" if tools else "must_include, must_not_include"
        return Doubt(
            f"{name!r} may be an expectation, which nothing would check. Say which it is: "
            f"{fields}, expected or rubric.",
            "FIELD",
        )
    return None


def _form_the_input(plan: dict[str, Place], own: Sequence[str]) -> dict[str, Doubt]:
    parts = [name for name in own if not (_is_an_answer(name) or headers.numbers_the_rows(name))]
    checked = _is_checked(plan) or any(map(_is_an_answer, own))
    plan.update({name: Place("input", name) for name in parts})
    unsafe = headers.may_hold_the_answer(parts, checked=checked)
    if len(parts) < 2 or not unsafe:
        return {}
    problem = (
        f"no column is named as the input, and {', '.join(map(repr, unsafe))} could give the "
        "answer away. Say which columns are the input: the agent sees only those."
    )
    return {"HEADER": Doubt(problem, "input")}


def _refuse_doubts(plan: Mapping[str, Place], doubts: dict[str, Doubt]) -> None:
    first: dict[Place, str] = {}
    for name, target in plan.items():
        if first.setdefault(target, name) != name:
            problem = f"{first[target]!r} and {name!r} could each be {str(target)!r}."
            doubts[name] = Doubt(problem, "metadata")
    if doubts:
        columns = {name: doubt.field for name, doubt in doubts.items()}
        remedy = (
            f"Rename {'them' if len(doubts) > 1 else 'it'}, or pass columns={columns!r} "
            "(`columns:` under an experiment's `cases:`, or --column 'HEADER=FIELD'). "
            "The field 'metadata' keeps a column as your own data."
        )
        problems = [doubt.problem for doubt in doubts.values()]
        raise InputError(
            " ".join([*problems, remedy])
            if len(doubts) == 1
            else "\n  ".join([f"{len(doubts)} names are unclear.", *problems, remedy])
        )


def _is_an_answer(name: str) -> bool:
    """Such a column stays out of the input, where the agent would see it."""
    plain = plain_name(name)
    ranks = (*OTHER_NAMES["expected"], *WEAK_EXPECTED_NAMES)
    return any(plain in rank for rank in ranks) or bool(GIVES_AWAY_THE_ANSWER.fullmatch(plain))


def _by_own_name(name: str, nested: re.Pattern[str]) -> Place:
    if parts := nested.fullmatch(name):
        return Place(parts[1].lower().replace("output", "expected"), parts[2])
    field = SPELLINGS.get(plain_name(name).replace("_", ""))
    return Place(field) if field else Place("", name)


def _adopt(plan: dict[str, Place], field: str, ranks: Iterable[tuple[str, ...]]) -> None:
    if any(target.field == field for target in plan.values()):
        return
    for rank in ranks:
        found = [name for name in plan if not plan[name].field and plain_name(name) in rank]
        in_parts = field == "input" and len(found) > 1
        plan.update({name: Place(field, name if in_parts else None) for name in found})
        if found:
            return
