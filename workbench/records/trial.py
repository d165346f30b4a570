"""One attempt by one variant at one case, and the grades that it got."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, make_dataclass, replace
from operator import attrgetter
from typing import Any, Literal

PASS_MARK = 0.5
CALLS_NOT_SEEN = (
    "the agent's tool calls were not seen. Have it return "
    '{"output": ..., "tool_calls": [...]}, with [] if it made none'
)
CALLS_UNSEEN = "calls_unseen"
"""Set in the metadata of a trial whose agent did not say which tools it called."""
WAS_PRUNED = "was_pruned"
"""Set in the metadata of a trial whose transcript has been deleted."""
SIMULATED = "workbench.simulation"
"""In the metadata of a trial with one: see `records.conversation`."""

SCORED = "scored"
"""The label of a number that is only compared by its mean, and never fails a trial."""
PART_OF = "part_of"
"""In the details of a grade that is one of several from a grader: the name of that grader."""

SUMS_UP = "sums_up"
"""In the details of such a grade, where it is worked out from the others."""

Scale = tuple[float, float]
"""The worst value, then the best."""
SPOT_CHECK = 0
"""The number of a baseline's retest that was drawn whatever came before, to compare scores."""

Status = Literal["ok", "refused", "truncated", "error"]
"""How the agent ended. A refusal or truncation is the agent's own failure; an error is unknown."""

Outcome = Literal["passed", "failed", "refused", "truncated", "error", "grader_error"]
OUTCOMES: dict[bool | None, Outcome] = {True: "passed", False: "failed", None: "grader_error"}

Purpose = Literal["measure", "retest", "selection"]
"""Only `measure` trials count toward rates. A `retest` was drawn because of what came before.
A sweep picked its finalist by the `selection` trials."""


@dataclass(frozen=True, slots=True)
class Commit:
    sha: str
    dirty: bool


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. As in Anthropic's API, `input_tokens` leaves out cached tokens."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_5m_tokens: int = 0
    cache_write_1h_tokens: int = 0

    @property
    def prompt_tokens(self) -> int:
        """All input tokens, cached or not."""
        written = self.cache_write_5m_tokens + self.cache_write_1h_tokens
        return self.input_tokens + self.cache_read_tokens + written

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_5m_tokens + other.cache_write_5m_tokens,
            self.cache_write_1h_tokens + other.cache_write_1h_tokens,
        )


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One call of a tool that the agent made, and what came back.

    Args:
        name: The tool's name.
        arguments: What the agent passed to it, usually as a mapping.
        result: The tool's answer as text, or None if that is not known.
        is_error: Whether the call failed, in which case `result` says why.
        was_rejected: Whether it never ran, as there is no such tool or the arguments do not fit.
    """

    name: str
    arguments: Any = None
    result: str | None = None
    is_error: bool = False
    was_rejected: bool = False

    def __getitem__(self, name: str) -> Any:
        """So that a grader can read a call in the shape that a task returns it."""
        return getattr(self, name)


@dataclass(frozen=True, slots=True)
class Timing:
    """When one model or tool call happened."""

    kind: Literal["model", "tool"]
    index: int
    """The place of the reply in the transcript, or of the call among the tool calls."""
    ended_at: float
    """Unix time."""
    seconds: float
    usage: Usage | None = None
    cost_usd: float | None = None
    request: str | None = None
    """A digest of the request. The same one is answered with this reply again."""
    stop_reason: str | None = None
    exchange: Mapping[str, str] | None = None
    """For a call that the user's own code made: its packed `reply`, and its `model`, `system`
    and `tools` where they differ from those of the call before."""


@dataclass(frozen=True, slots=True)
class Grade:
    """One check's verdict on one trial. Return one from a grader to give a reason with it.

    Give a `label`, a `score` or both, and perhaps an `explanation`. The workbench adds the rest.

    Args:
        label: "pass", "fail" or "error", or a word of your own. With your own word, or none, the
            score decides.
        score: A number from 0 to 1. Unless the label says otherwise, 0.5 or more passes.
        explanation: Why the trial got this grade. It is shown beside a failure.
        check: The name of the check that gave it.
        graded_by: "code", or who else gave it, such as a judge.
        advisory: Whether it is only shown, and does not decide whether the trial passed.
        cost_usd: What grading cost, or None if that is not known.
        details: Further data from the grader, such as a judge's votes.
        scale: For a check that gives numbers, the two values for which the score is 0 and 1.
        parts: For a grader that makes several checks, their grades. The trial has those instead.
    """

    label: str = ""
    score: float | None = None
    explanation: str = ""
    check: str = field(default="", kw_only=True)
    graded_by: str = field(default="code", kw_only=True)
    advisory: bool = field(default=False, kw_only=True)
    cost_usd: float | None = field(default=0.0, kw_only=True)
    details: Mapping[str, Any] | None = field(default=None, kw_only=True)
    scale: Scale | None = field(default=None, kw_only=True)
    parts: tuple[Grade, ...] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        label, score = self.label, self.score
        if isinstance(label, bool):
            label = "pass" if label else "fail"
        if not isinstance(label, str):
            raise TypeError(f"a grade's label must be text, not {label!r:.80}")
        if label.lower() in ("pass", "fail"):
            label = label.lower()
            score = float(label == "pass") if score is None else score
        if label != "error":
            if score is None or not 0 <= score <= 1:
                raise ValueError(f"a grade needs a score from 0 to 1, not {score!r:.80}")
            label, score = label or ("pass" if score >= PASS_MARK else "fail"), float(score)
        object.__setattr__(self, "label", label)
        object.__setattr__(self, "score", score)
        if self.scale is not None:  # JSON has only lists
            object.__setattr__(self, "scale", tuple(self.scale))

    @property
    def value(self) -> float | None:
        """The score on the check's own scale."""
        if self.score is None or self.scale is None:
            return self.score
        return on_scale(self.score, self.scale)

    @property
    def names(self) -> tuple[str, ...]:
        """Those under which a rule of the gate applies to it: its own, then its grader's."""
        whole = self.details and self.details.get(PART_OF)
        return (self.check, whole) if whole else (self.check,)

    @property
    def sums_up(self) -> bool:
        return bool(self.details and self.details.get(SUMS_UP))

    @property
    def approves(self) -> bool | None:
        """To set beside a person's pass or fail. A mere score approves in its upper half."""
        return (self.score or 0) >= PASS_MARK if self.label == SCORED else self.passed

    @property
    def passed(self) -> bool | None:
        """Whether the check passed, or None if the grader broke."""
        if self.label == "error" or self.score is None:
            return None
        return self.label in ("pass", SCORED) or (self.label != "fail" and self.score >= PASS_MARK)


def on_scale(score: float, scale: Scale) -> float:
    """Rounded far enough that 3 of 5 is 3 again."""
    worst, best = scale
    return round(worst + score * (best - worst), 12 - math.ceil(math.log10(abs(best - worst))))


def scored(value: float, scale: Scale, label: str = SCORED, explanation: str = "") -> Grade:
    """The grade for a value on a scale. With the label "", the upper half of the scale passes."""
    worst, best = scale
    return Grade(label, (value - worst) / (best - worst), explanation, scale=scale)


def label_at(value: float, scale: Scale, passes_at: float | None) -> str:
    if passes_at is None:
        return SCORED
    return "pass" if (value - passes_at) * (scale[1] - scale[0]) >= 0 else "fail"


def one_for_each_check(grades: Iterable[Grade]) -> tuple[Grade, ...]:
    """A part whose name another check has taken goes by its grader's name as well."""
    given = tuple(grades)
    if not any(map(_PARTS, given)):
        return given
    found = []
    taken = {grade.check for grade in given}
    for grade in given:
        for part in grade.parts or (grade,):
            is_taken = part.check in taken and part.check != grade.check
            found.append(replace(part, check=f"{grade.check}.{part.check}") if is_taken else part)
            taken.add(found[-1].check)
    return tuple(found)


@dataclass(frozen=True, slots=True)
class Trial:
    """One attempt by one variant at one case. A field that is None is not known, and is not zero.

    Args:
        variant: The variant's name.
        case_id: The case's id.
        number: Which attempt at the case it was, counted from 1.
        grades: A `Grade` for each check.
        output: The agent's final answer.
        status: How the agent ended: "ok", "refused", "truncated" or "error".
        error: What went wrong, unless the status is "ok".
        tool_calls: Each `ToolCall` that the agent made, in order.
        transcript: The messages, in the shape of Anthropic's API and without the system prompt.
        model: The model's name as the API returned it.
        usage: The tokens that it used: `input_tokens`, `output_tokens` and those of the cache.
        cost_usd: What the agent cost, without judges.
        latency_s: The seconds that it worked, without waits for a rate limit, a retry or a batch.
        timings: When each call of a model or tool ended, and how long it took.
        ran_at: When it ended, in ISO 8601 and UTC.
        commit: The project's git commit at that time, with `sha` and `dirty`.
        case_hash: A digest of the case as it then was, which shows whether it has been edited.
        purpose: "measure" if it counts toward the rates, and else "retest" or "selection".
        replayed: Whether it came from the store, and was not paid for again.
        id: Its row in the store.
        metadata: Further JSON data, such as `saved_by_cache_usd`, `saved_by_batch_usd`,
            `trace_url`, and `tool_call_count` for recorded results that give only the number.
    """

    variant: str
    case_id: str
    number: int
    grades: tuple[Grade, ...] = ()
    output: str = ""
    status: Status = "ok"
    error: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    transcript: tuple[Mapping[str, Any], ...] = ()
    model: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    latency_s: float | None = None
    timings: tuple[Timing, ...] = ()
    ran_at: str | None = None
    commit: Commit | None = None
    case_hash: str | None = None
    purpose: Purpose = "measure"
    replayed: bool = False
    id: int | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)

    @property
    def state(self) -> Any:
        """For a variant with a `setup`: the state that the trial left, as JSON data."""
        return self.metadata.get("state")

    @property
    def context(self) -> Any:
        """What the agent says that it retrieved."""
        return self.metadata.get("context")

    @property
    def conversation(self) -> Sequence[Mapping[str, str]]:
        """With a simulated user: what each side said, as `role` and `content`. Else empty."""
        return self.metadata[SIMULATED].get("messages", ()) if SIMULATED in self.metadata else ()

    @property
    def replies(self) -> list[str]:
        """All that the agent said to a simulated user. The last, or only, is `output`."""
        if SIMULATED not in self.metadata:
            return [self.output]
        own = self.conversation[self.metadata[SIMULATED].get("given", 0) : -1]
        return [*(said["content"] for said in own if said["role"] == "assistant"), self.output]

    @property
    def has_unseen_calls(self) -> bool:
        return CALLS_UNSEEN in self.metadata or self.tool_call_count > len(self.tool_calls)

    def but(self, **changes: Any) -> Trial:
        """As `dataclasses.replace`, and several times as fast."""
        trial = _Unfrozen(*_TRIAL_VALUES(self))
        for name, value in changes.items():
            setattr(trial, name, value)
        trial.__class__ = Trial
        return trial

    @property
    def tool_call_count(self) -> int:
        """Recorded results may give only the number."""
        if self.tool_calls or "tool_call_count" not in self.metadata:
            return len(self.tool_calls)
        return stated if isinstance(stated := self.metadata["tool_call_count"], int) else 0

    @property
    def outcome(self) -> Outcome:
        """One of "passed", "failed", "refused", "truncated", "error" and "grader_error"."""
        return OUTCOMES[self.passed] if self.status == "ok" else self.status

    @property
    def passed(self) -> bool | None:
        """Whether it passed, or None if an error or a missing grade leaves that unknown."""
        if self.status != "ok":
            return None if self.status == "error" else False
        verdict, is_graded = True, False
        for grade in self.grades:
            if not grade.advisory:
                if (passed := grade.passed) is False:
                    return False  # a failed check settles it, even where another check broke
                verdict, is_graded = verdict and bool(passed), True
        return True if verdict and is_graded else None

    def passed_on(self, check: str | None) -> bool | None:
        """As `passed`, for one check. None where the check gave the answer no grade."""
        if not check or self.status != "ok":
            return self.passed
        return next((grade.passed for grade in self.grades if grade.check == check), None)

    def judged_by(self, checks: Collection[str]) -> Trial:
        """The trial as if only these checks counted, if it has any of them."""
        if not any(grade.check in checks for grade in self.grades):
            return self
        grades = (replace(grade, advisory=grade.check not in checks) for grade in self.grades)
        return self.but(grades=tuple(grades))

    @property
    def deciding_grade(self) -> Grade | None:
        """The first failed check; else the first broken one; else the last, which let it pass."""
        broken = last = None
        for grade in self.grades:
            if not grade.advisory:
                if (passed := grade.passed) is False:
                    return grade
                broken, last = broken or (None if passed else grade), grade
        return broken or last

    @property
    def reason(self) -> str:
        """Why the trial did not pass; empty where it did."""
        if self.status != "ok":
            return self.error or self.status
        grade = self.deciding_grade
        if grade is None:
            return "not graded"
        return "" if grade.passed else f"{grade.check}: {grade.explanation or grade.label}"


_PARTS, _TRIAL_VALUES = attrgetter("parts"), attrgetter(*Trial.__slots__)
_Unfrozen: Callable[..., Trial] = make_dataclass("Unfrozen", Trial.__slots__, slots=True)
"""Laid out as a `Trial`, which it can thus become. A frozen class is five times as slow to fill."""


def trials_of(*columns: Iterable[Any]) -> list[Trial]:
    """Many trials, quickly: from a column of values for each field of `Trial`, in its order."""
    trials = list(map(_Unfrozen, *columns))
    for trial in trials:
        trial.__class__ = Trial
    return trials


def total_cost(costs: Iterable[float | None]) -> float | None:
    """A sum with an unknown in it is unknown."""
    listed = list(costs)
    return None if None in listed else sum(filter(None, listed), 0.0)


def in_order(
    trials: Iterable[Trial], variants: Iterable[str], case_ids: Collection[str]
) -> list[Trial]:
    """Those of these variants and cases, in an order that does not depend on which ended first."""
    groups: dict[tuple[str, str], list[Trial]] = {
        (variant, case_id): [] for variant in variants for case_id in case_ids
    }
    for trial in trials:
        if (group := groups.get((trial.variant, trial.case_id))) is not None:
            group.append(trial)
    turn = attrgetter("purpose", "number")
    return [trial for group in groups.values() for trial in sorted(group, key=turn)]
