"""A case: one input, and what a right answer to it must and must not do."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)

from workbench.records.errors import InputError, explain, refuse
from workbench.records.files import File, as_files
from workbench.records.hashing import as_text, digest
from workbench.records.limits import size_problem
from workbench.records.near_miss import EXPECTED_NAMES, near_miss

UNNAMED_SUITE = "default"
ROLES = ("system", "developer", "user", "assistant", "tool", "function")
ROLES_THAT_WAIT = ("system", "developer", "assistant")
RESPONSES_ITEMS = ("function_call", "function_call_output", "reasoning")
WORDS_IN_ID = 4


def is_gap(value: Any) -> bool:
    """Whether this is how pandas or NumPy mark an empty cell: NaN, NaT or `pd.NA`."""
    if isinstance(value, (str, list, dict)):  # most are, and the test below is slow
        return False
    return type(value).__name__ == "NAType" or (not isinstance(value, Sized) and value != value)


def _as_list(value: Any) -> Sequence[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value  # a cell read from Parquet
    if value is None:
        return ()
    entries = value if isinstance(value, (list, tuple, set, frozenset)) else (value,)
    return [entry for entry in entries if not is_gap(entry)]


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, (int, float)) and not isinstance(value, bool) else value


def _without_gaps(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A table's row without its empty cells, and without what they did to their columns."""
    given = {name: value for name, value in fields.items() if not is_gap(value)}
    for name in ("must_include", "must_not_include"):
        if type(given.get(name)) is float and given[name].is_integer():
            given[name] = int(given[name])  # pandas makes 30.0 of 30 in a column with a gap
    is_empty = isinstance(given.get("expected"), str | None) and not given.get("expected")
    if is_empty and (given.get("rubric") or _as_list(given.get("must_include"))):
        given.pop("expected", None)  # no answer can be both empty and right
    if given.get("input") is None and (given.get("user") or _as_list(given.get("files"))):
        given["input"] = ""
    return given


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]
Files = Annotated[
    tuple[File, ...],
    PlainValidator(lambda given: as_files(_as_list(given))),
    PlainSerializer(lambda files: list(map(str, files))),
]


class Selection(BaseModel, frozen=True, extra="forbid"):
    """How a case came to be in a failing-case dataset.

    `id` names the selecting trials as a whole. Trials drawn for a selected case are keyed by it,
    so those that selected the case can never be replayed to measure it.
    """

    id: str
    run: str
    variant: str
    was: Literal["failing", "passing"]
    passed: int
    trials: int
    check: str | None = None
    """Where it was selected by one check: that one."""

    @model_serializer(mode="wrap")
    def _without_gaps(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if value is not None}


class Case(BaseModel):
    """One input for your agent, with what a right answer must and must not do.

    Only `id` and `input` are required. A keyword that is not listed here is kept in `metadata`.

    Args:
        id: A name that no other case in the suite has. Results are matched up by it.
        input: What the agent is asked: text, a mapping, or a list of messages. It may be left out
            if there are `files` or a `user`.
        files: Paths of images, PDFs and text files that go with the input.
        later_turns: Further messages from the user, one after each answer. The last answer is
            graded.
        user: Instructions for a simulated user, who then holds a conversation with the agent.
        expected: The value that the whole answer must be. With a `rubric`, it is instead an example
            of a good answer for the judge.
        must_include: Phrases that the answer must all contain, in any letter case.
        must_not_include: Phrases that the answer must not contain, in any letter case.
        must_call: Tools that the agent must call, in any order. List one twice to require two
            calls.
        must_not_call: Tools that the agent must not call.
        max_tool_calls: The most tool calls allowed. By default there is no limit.
        checks: Further ready-made checks, written as data: "valid_json", or `{"length": {"max":
            80}}`.
        rubric: What a good answer does, in words. A model judge then grades the answer against it.
        tags: Words by which to select cases and to break results down.
        split: The part of the suite that the case is in, such as "test" to hold it out from tuning.
        rewording_of: The id of a case that this one asks in other words. Together they count as one
            case for `beyond`.
        metadata: Your own data, for your task, your graders and prompt templates.
        selected_by: Which run chose the case as failing or passing. `result.failing()` sets it;
            leave it alone.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    id: Text
    input: Any
    files: Files = ()
    later_turns: Texts = ()
    user: str | None = None
    expected: Any = None
    must_include: Texts = ()
    must_not_include: Texts = ()
    must_call: Texts = ()
    must_not_call: Texts = ()
    max_tool_calls: NonNegativeInt | None = None
    checks: Annotated[tuple[Any, ...], BeforeValidator(_as_list)] = ()
    rubric: str | None = None
    tags: Texts = ()
    split: Text | None = None
    rewording_of: Text | None = None
    metadata: dict[str, Any] = {}
    selected_by: Selection | None = None

    _where: str = PrivateAttr("")
    _suite: tuple[str, int] | None = PrivateAttr(None)
    """The name and size of the suite that it was loaded with."""
    _home: str = PrivateAttr("")
    """The name that its suite was first given, which is that of its file."""

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            subject = f"case {fields['id']!r}" if "id" in fields else "a case"
            raise InputError(f"{subject}: {explain(error)}") from None

    @classmethod
    def read(cls, fields: Mapping[str, Any], where: str) -> Self:
        """A case from a file. `where`, such as "cases.csv, line 4", goes into every message."""
        try:
            case = cls(**{str(name): value for name, value in fields.items()})
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        case._where = where
        return case

    @model_validator(mode="before")
    @classmethod
    def _gather_metadata(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if problem := size_problem(fields):
            raise ValueError(f"{problem}. Flatten or shorten it.")
        known = _without_gaps({name: value for name, value in fields.items() if name in FIELDS})
        other = {name: None if is_gap(v) else v for name, v in fields.items() if name not in FIELDS}
        for name in other:
            if meant := _field_meant(name, known):
                raise ValueError(
                    f"{name!r} is not a field. Did you mean {meant!r}? To keep it as your own "
                    f"data, put it under 'metadata' (in a table, call it 'metadata.{name}')."
                )
        metadata = known.get("metadata") or {}
        merged = {**metadata, **other} if isinstance(metadata, Mapping) else metadata
        return {**known, "metadata": merged}

    @field_validator("id")
    @classmethod
    def _id_is_not_blank(cls, value: str) -> str:
        if not value.strip():
            raise ValueError("the id is blank. Give each case an id of its own.")
        return value

    @field_validator("input", mode="before")
    @classmethod
    def _input_has_a_known_shape(cls, value: Any) -> Any:
        value = _as_text(value)
        if isinstance(value, (list, tuple)) and value and all(map(is_message, value)):
            return list(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, str):
            return value
        raise ValueError(
            f"input is {value!r:.80}. Give text, a mapping, or a list of messages that each "
            f"have a 'role' ({', '.join(ROLES)}) and a 'content'."
        )

    @field_validator("must_include", "must_not_include", "must_call", "must_not_call")
    @classmethod
    def _no_blank_entries(cls, values: tuple[str, ...]) -> tuple[str, ...]:
        if not all(value.strip() for value in values):
            raise ValueError(f"{list(values)} has a blank entry, which checks nothing. Remove it.")
        return values

    @field_validator("user", mode="before")
    @classmethod
    def _brief_is_text(cls, value: Any) -> Any:
        if not isinstance(value, str | None):
            raise ValueError(
                f"user is {value!r:.80}. Give a simulated user's brief as text or, to keep it as "
                "your own data, put it under 'metadata'."
            )
        return value if value and value.strip() else None

    @field_validator("selected_by", mode="wrap")
    @classmethod
    def _selection_is_ours(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(
                f"selected_by is {value!r:.80}, which is not what run.failing() writes. Remove it, "
                "or put it under 'metadata'."
            ) from None

    @property
    def has_expected(self) -> bool:
        """Whether `expected` was given: `None`, `0`, `False` and `""` are expectations too."""
        return "expected" in self.model_fields_set

    @property
    def label(self) -> str:
        """The case as messages name it, with its file and line where it has them."""
        return f"{self._where}: case {self.id!r}" if self._where else f"case {self.id!r}"

    @cached_property
    def content_hash(self) -> str:
        """Covers what is asked and what is expected, but not how the case is filed."""
        fields = self.to_dict()
        for filing in ("id", "tags", "split", "rewording_of", "selected_by"):
            fields.pop(filing, None)
        return digest(fields | ({"files": [f.sha256 for f in self.files]} if self.files else {}))

    @property
    def question(self) -> Any:
        """All that is put to the agent, as plain data, to tell whether two cases ask the same."""
        more = [*(file.sha256 for file in self.files), *filter(None, [self.user])]
        return [self.input, *more] if more else self.input

    @property
    def family(self) -> str:
        """The id that a case and its rewordings share."""
        return self.rewording_of or self.id

    @property
    def user_speaks_first(self) -> bool:
        """Whether the input leaves the agent nothing to answer until the simulated user speaks."""
        if isinstance(self.input, list):
            return bool(self.user) and self.input[-1].get("role") in ROLES_THAT_WAIT
        return bool(self.user) and isinstance(self.input, str) and not self.input.strip()

    def to_dict(self) -> dict[str, Any]:
        """The fields that are set, such that `Case(**fields)` gives this case back."""
        fields: dict[str, Any] = {}
        for name in FIELDS:
            value = getattr(self, name)
            if name == "input" or (name == "expected" and self.has_expected):
                fields[name] = value
            elif isinstance(value, Selection):
                fields[name] = value.model_dump()
            elif value not in (None, (), {}):
                fields[name] = list(value) if isinstance(value, tuple) else value
        return fields

    def replace(self, **changes: Any) -> Self:
        """A copy of the case with some fields changed.

        Args:
            changes: The new value of each field that changes.
        """
        case = type(self)(**{**self.to_dict(), **changes})
        case._where, case._suite, case._home = self._where, self._suite, self._home
        return case

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.id)

    def __str__(self) -> str:
        """The input alone, so that a prompt that is built from a case cannot hold its answer."""
        return as_text(self.input)

    def __repr__(self) -> str:
        return f"Case({', '.join(f'{name}={value!r}' for name, value in self.to_dict().items())})"


FIELDS = tuple(Case.model_fields)


def _field_meant(name: str, given: Mapping[str, Any]) -> str | None:
    """The field that an unknown name was probably meant to be."""
    plain = re.sub(r"[\s-]+", "_", name.strip().lower())
    if plain in EXPECTED_NAMES and "expected" not in given:
        return "expected"
    return near_miss(name, FIELDS)


@dataclass(frozen=True, slots=True)
class Suite:
    """Which cases a run was on. Baselines and trends go by it."""

    name: str = UNNAMED_SUITE
    part: str = ""
    """Where it was only some of them: what they were selected by, or else "part"."""

    def __str__(self) -> str:
        return f"{self.name} ({self.part})" if self.part else self.name


def name_suite(cases: Sequence[Case], name: str) -> None:
    """Say that cases which have just been read are the whole of a suite."""
    for case in cases:
        case._suite, case._home = (name, len(cases)), case._home or name


def homes_of(cases: Sequence[Case], suite: Suite) -> dict[str, str]:
    """As `RunRecord.homes`. Cases that were made in code are at home in data/."""
    homes = {case.id: home for case in cases if (home := case._home)}
    first = next(iter(homes.values()), "data/" + re.sub(r"[^\w-]+", "-", suite.name)[:100])
    return {"": first} | {case_id: home for case_id, home in homes.items() if home != first}


def bring_home(cases: Iterable[Case], homes: Mapping[str, str]) -> None:
    """Cases that come out of the store do not know their file."""
    for case in cases:
        case._home = case._home or homes.get(case.id, homes.get("", ""))


def suite_of(cases: Sequence[Case], selected_by: str = "") -> Suite:
    """The suite of the first case that was loaded with one."""
    loaded = [case._suite for case in cases if case._suite]
    if not loaded:
        return Suite(part=selected_by)
    name, size = loaded[0]
    is_whole = loaded.count(loaded[0]) >= size
    return Suite(name, "" if is_whole else selected_by or "part")


def focus_of(cases: Iterable[Case]) -> str | None:
    """The one check that all these cases were selected by."""
    checks = {case.selected_by.check if case.selected_by else None for case in cases}
    return checks.pop() if len(checks) == 1 else None


def spelt_ids(case_ids: Iterable[str]) -> list[str]:
    """Ids for a sentence, where a bare number would read as a count."""
    return [f"#{case_id}" if case_id.isdecimal() else case_id for case_id in case_ids]


def refuse_duplicates(cases: Iterable[Case]) -> None:
    """Results are paired by id, so two cases may not share one. Nor may rewordings form chains."""
    first: dict[str, Case] = {}
    problems = []
    for case in cases:
        if case.id in first:
            earlier = first[case.id]._where or "an earlier case"
            problems.append(f"{case.label} repeats the id of {earlier}. Give each its own id.")
        first.setdefault(case.id, case)
    problems += [
        f"{case.label} rewords {case.family!r}, which is itself a rewording. Set its "
        f"rewording_of to {first[case.family].family!r}."
        for case in first.values()
        if case.family in first and first[case.family].family != case.family
    ]
    refuse(problems)


def is_message(item: object) -> bool:
    """Whether this may stand in a case's input: a message in Anthropic's or OpenAI's shape."""
    if not isinstance(item, Mapping):
        return False
    says_something = not item.keys().isdisjoint(("content", "tool_calls", "function_call"))
    return (item.get("role") in ROLES and says_something) or item.get("type") in RESPONSES_ITEMS


def derived_id(case_input: Any, content: Any) -> str:
    """The input's first words and a hash of `content`: readable, and the same in any row order."""
    if isinstance(case_input, list) and case_input and isinstance(case_input[-1], dict):
        case_input = case_input[-1].get("content")
    parts = case_input.values() if isinstance(case_input, dict) else [case_input]
    words = re.findall(r"[^\W_]+", " ".join(str(part)[:200] for part in parts).lower())
    return f"{'-'.join(words[:WORDS_IN_ID])[:32].rstrip('-') or 'case'}-{digest(content)[:8]}"
