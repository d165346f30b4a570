"""The options that every study takes."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from workbench.records.case import Text
from workbench.records.endpoint import read_endpoints
from workbench.records.errors import InputError, explain
from workbench.records.gate import Rule, parse_rules
from workbench.records.limits import MAX_TRIALS, MAX_USER_TURNS
from workbench.records.run import DEFAULT_MARGIN


class OptionArguments(TypedDict, total=False):
    """The keywords of `run`, `compare` and the other studies, for editors and type checkers."""

    trials: int | Literal["auto"]
    graders: Sequence[Any]
    name: str | None
    suite: str | None
    store: str | os.PathLike[str] | None
    budget_usd: float | None
    concurrency: int | None
    timeout: float | None
    batch: bool
    prices: Mapping[str, Any] | None
    endpoints: Mapping[str, Mapping[str, Any]] | None
    executor: Any
    gate: Mapping[str, Any] | None
    margin: float
    retest: bool
    retry_errors: bool
    check_passing: bool
    label: Callable[[str], Any] | None
    simulator: str | Callable[..., Any] | None
    reviewer: str | Callable[..., Any] | Literal[False] | None
    max_user_turns: int | None
    trace: bool | str
    progress: bool


def _as_tuple(graders: Any) -> Any:
    return tuple(graders) if isinstance(graders, (list, tuple)) else (graders,) if graders else ()


def _as_endpoints(endpoints: Any) -> Any:
    return {} if endpoints is None else read_endpoints(endpoints)


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    trials: int | Literal["auto"] = 3
    graders: Annotated[tuple[Any, ...], BeforeValidator(_as_tuple)] = ()
    name: Text | None = None
    suite: Text | None = None
    store: Any = None
    budget_usd: float | None = Field(None, ge=0)
    concurrency: PositiveInt | None = None
    timeout: PositiveFloat | None = 600
    batch: bool = False
    prices: dict[str, Any] | None = None
    endpoints: Annotated[dict[str, Any], BeforeValidator(_as_endpoints)] = Field({}, repr=False)
    executor: Any = None
    gate: dict[str, Any] | None = None
    margin: float = Field(DEFAULT_MARGIN, gt=0, lt=1)
    retest: bool = True
    retry_errors: bool = False
    check_passing: bool = True
    label: Callable[[str], Any] | None = None
    simulator: Any = None
    reviewer: Any = None
    max_user_turns: PositiveInt | None = Field(None, le=MAX_USER_TURNS)
    trace: bool | str = False
    progress: bool = True

    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise InputError(f"Options: {explain(error, Options.model_fields)}") from None

    @field_validator("trials", mode="before")
    @classmethod
    def _is_a_count_or_auto(cls, trials: Any) -> Any:
        text = str(trials).strip().lower()
        if text == "auto" or (text.isdecimal() and 1 <= int(text) <= MAX_TRIALS):
            return text
        raise ValueError(f"trials is {trials!r:.40}. Give 1 to {MAX_TRIALS:,}, or 'auto'.")

    @field_validator("name", "suite")
    @classmethod
    def _is_a_plain_name(cls, name: str | None, info: ValidationInfo) -> str | None:
        if name is not None and (not name.strip() or not name.isprintable()):
            remedy = "Give printable text, or leave it out."
            raise ValueError(f"{info.field_name} is {name!r:.40}. {remedy}")
        return name

    @field_validator("simulator", "reviewer")
    @classmethod
    def _is_a_model_or_a_function(cls, who: Any, info: ValidationInfo) -> Any:
        is_off = who is False and info.field_name == "reviewer"
        if who is None or is_off or callable(who) or (isinstance(who, str) and who.strip()):
            return who
        remedy = "Give a model's id, or a function of (case, messages)."
        raise ValueError(f"{info.field_name} is {who!r:.40}. {remedy}")

    @field_validator("store")
    @classmethod
    def _is_a_path(cls, store: Any) -> Any:
        if not isinstance(store, str | os.PathLike | None):
            raise ValueError(f"store is {store!r:.40}. Give the path of a file.")
        return store

    @model_validator(mode="after")
    def _knows_what_to_retry(self) -> Self:
        if self.retry_errors and self.name is None:
            raise ValueError("retry_errors needs the name of the run whose errors to retry.")
        return self

    @property
    def rules(self) -> dict[str, Rule]:
        return parse_rules(self.gate or {})
