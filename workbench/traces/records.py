"""What a tracing tool recorded of one request to an agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from workbench.records.case import Case
from workbench.records.trial import PASS_MARK, ToolCall, Usage

SpanKind = Literal["model", "tool", "step", "aside", "header"]
"""A `step` is an agent or a chain. An `aside`, such as a retriever, never holds the request or
the answer. A `header` is a record of the trace as a whole."""

RECORDED = "recorded traces"
"""The `task` setting of a variant whose trials were read from traces."""
IN_PHOENIX = "in_phoenix"
"""In a trial's metadata: its `trace_id`, root `span_id` and `project`, and if it was `pulled`."""
PASSING = frozenset({"pass", "passed", "correct", "good", "thumbs_up", "👍"})
FAILING = frozenset({"fail", "failed", "incorrect", "wrong", "bad", "thumbs_down", "👎"})


@dataclass(frozen=True, slots=True)
class Annotation:
    """A Phoenix annotation or a Langfuse score."""

    name: str
    label: str | None = None
    score: float | None = None
    explanation: str = ""
    by: Literal["human", "model", "code"] = "code"

    @property
    def passed(self) -> bool | None:
        """For an annotation that is known to be a verdict, where a high score is good."""
        word = (self.label or "").strip().lower().replace(" ", "_")
        if word in PASSING or word in FAILING:
            return word in PASSING
        return self.score >= PASS_MARK if self.score is not None and 0 <= self.score <= 1 else None


@dataclass(frozen=True, slots=True)
class Span:
    """One step, in the same terms whichever tool recorded it."""

    trace_id: str
    id: str
    parent_id: str | None
    name: str
    kind: SpanKind
    start: float | None = None
    """Unix time."""
    end: float | None = None
    input: Any = None
    output: Any = None
    is_plain: bool = False
    """The output is text as it stands, even where it looks like JSON."""
    model: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    error: str | None = None
    calls: tuple[Any, ...] | None = None
    """The tool calls that it asked for, where the record lists them apart from its output."""
    fields: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Its attributes or metadata."""
    annotations: tuple[Annotation, ...] = ()


@dataclass(frozen=True, slots=True)
class Trace:
    """One request and its answer. None means not recorded."""

    id: str
    input: Any
    """Text, a mapping or a list of messages, as in a case."""
    output: str | None
    tool_calls: tuple[ToolCall, ...] = ()
    incomplete: str | None = None
    """Why `tool_calls` may be short of the truth; None where the trace is whole."""
    error: str | None = None
    model: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    started_at: datetime | None = None
    latency_s: float | None = None
    url: str | None = None
    project: str | None = None
    """The Phoenix project that it was pulled from."""
    annotations: tuple[Annotation, ...] = ()
    spans: tuple[Span, ...] = field(default=(), repr=False)
    """The root first, then each span before its children."""

    @property
    def tokens(self) -> int | None:
        return self.usage.prompt_tokens + self.usage.output_tokens if self.usage else None


@dataclass(frozen=True, slots=True)
class Draft:
    """A case that a model wrote, or one made from traces that asked the same thing, and masked."""

    case: Case
    answer: str | None
    """What the first of them answered."""
    reasons: Sequence[str]
    traces: Mapping[str, str | None]
    """Their addresses, by id."""
    written_by: str | None = None

    @property
    def id(self) -> str:
        return self.case.id
