"""The options that every study takes."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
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
from workbench.records.paths import holding_root, project_root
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
    """The keywords that `run`, `compare` and the other functions that take `**options` accept.

    Pass them straight to the function, as in `wb.compare(cases, old, new, trials=5)`.

    Args:
        trials: How many times each variant tries each case; by default 3. In a comparison, "auto"
            goes on until there is a decision.
        graders: Checks, judges and functions `fn(case, trial)` to apply to every case, on top of
            the case's own checks.
        name: What to store the run under. Reusing a name resumes that run and replays the replies
            that were paid for. By default a name is made up, and every trial is fresh.
        suite: The name that links this run to a pinned baseline and a trend. By default, the case
            file's path without its suffix.
        store: The SQLite file that keeps the run. By default, data/results.db under the project's
            root.
        budget_usd: The most that this call may spend, on agents and judges together; by default
            $25. At the cap, the run stops and returns what it has.
        concurrency: The most trials or model calls at once. By default, 8 trials of your own agent,
            and as many calls of the built-in agent as the rate limit allows.
        timeout: Seconds that a trial may work, and again each grader, before it is an error; by
            default 600. Waits for a rate limit do not count. None means no limit.
        batch: Whether to send the built-in agent's and the judges' calls through Anthropic's
            Message Batches, which cost half and can take up to 24 hours.
        prices: A `Price` for each model whose list price is unknown or is not what you pay.
        endpoints: By provider, the `base_url`, `headers` and `api_key_env` of a gateway for
            built-in agents and judges. It does not redirect your own agent's calls.
        executor: A Dask client on which to run tasks and tools. By default they run in this
            process.
        gate: A rule for each check that needs one: "guardrail", "advisory", or a target such as 0.8
            or "pass^3 >= 0.9". The key "overall" stands for the whole trial.
        margin: The largest loss that still counts as no worse, as a share of the pass rate or of a
            score's scale. The default, 0.05, is 5 points.
        retest: Whether to run extra trials of the cases that dip, to tell a regression from chance.
            With False, most such cases stay `suspect`.
        retry_errors: With `name`, keep that run's finished trials without calling the agent again,
            and rerun only those that ended in an error.
        check_passing: Whether a comparison on `result.failing()` also checks that the cases which
            passed still pass. By default it does.
        label: A function from an answer to a class, such as "buy" or "sell". The card then shows
            how the answers are spread over the classes.
        simulator: Who plays the user in cases that have a `user`: a model, or `fn(case, messages)`
            that returns the next message, or None to end. By default, Claude Sonnet.
        reviewer: Who checks that the simulated user kept to the brief: a model, a function, or
            False for nobody. By default, the simulator's model.
        max_user_turns: How many messages the simulated user may write; by default 20.
        trace: True to send each trial to Phoenix as a trace, or the name of the Phoenix project to
            send it to.
        progress: Whether to show a progress bar.
    """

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
    _root: Path = PrivateAttr(default_factory=project_root)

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

    def in_project(self) -> AbstractContextManager[None]:
        """Work in the project where these were given: a notebook may have changed folder since."""
        return holding_root(self._root)
