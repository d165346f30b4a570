"""Runs over time: the points of a trend, and the alerts that it raises."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from workbench.records.case import UNNAMED_SUITE
from workbench.records.findings import Interval, Mean
from workbench.records.run import GateState, JudgeInfo, Role, VariantInfo
from workbench.records.trial import Commit


class CaseCount(NamedTuple):
    """One case's measured trials in one run."""

    case_id: str
    case_hash: str
    passed: int
    errors: int
    trials: int
    reason: str
    """Why one of them did not pass."""


@dataclass(frozen=True, slots=True)
class TrendPoint:
    """One variant in one run. Errors count as not passed."""

    run: str
    variant: VariantInfo
    at: str | None
    commit: Commit | None
    models: Sequence[str]
    counts: Sequence[CaseCount]
    trials: int
    passed: int
    errors: int
    pass_rate: float | None
    interval: Interval | None
    k: int | None
    """The most trials that every case has."""
    pass_hat_k: float | None
    cost_usd: float | None
    latency_s: float | None
    suite: str = UNNAMED_SUITE
    role: Role = "study"
    prevented: int = 0
    """Trials that a fault, such as a revoked key, kept from running."""
    judges: Sequence[JudgeInfo] = ()
    gate: GateState | None = None
    """For a nightly run, how it fared against its baseline."""
    regressed: Sequence[str] = ()
    scores: Mapping[str, Mean] = field(default_factory=dict)
    case_scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By check and case: the mean score, from 0 to 1."""

    @property
    def day(self) -> str:
        return self.at[:10] if self.at else self.run

    @property
    def failures(self) -> list[CaseCount]:
        """The cases with a trial that did not pass: those that regressed, then the worst."""
        failed = [count for count in self.counts if count.passed < count.trials]
        return sorted(failed, key=lambda c: (c.case_id not in self.regressed, c.passed / c.trials))


@dataclass(frozen=True, slots=True)
class Alert:
    """A lasting drop. `run`, `day` and `commit` say where it began."""

    kind: Literal["drop", "outage"]
    """`drop`: the answers got worse. `outage`: the agent gave none."""
    suite: str
    variant: str
    run: str
    day: str
    commit: Commit | None
    detected: str
    """The run that settled it."""
    ended: str | None
    """The first run back at the old level; None while the drop lasts."""
    before: float
    after: float
    cases: Sequence[str]
    """Those that fell most."""
    changes: Sequence[str]
    """What differs from the run before."""
    evidence: str = ""
    """Why it is taken for an outage."""
    score: str | None = None
    """The score whose mean `before` and `after` are. Else they are pass rates."""


@dataclass(frozen=True, slots=True)
class Trend:
    """Points in order of time, and how many runs of each kind say nothing of a whole suite."""

    points: Sequence[TrendPoint]
    alerts: Sequence[Alert]
    left_out: Mapping[str, int] = field(default_factory=dict)


def by_series(points: Sequence[TrendPoint]) -> dict[tuple[str, str], list[TrendPoint]]:
    """The points by suite and variant name."""
    series: dict[tuple[str, str], list[TrendPoint]] = {}
    for point in points:
        series.setdefault((point.suite, point.variant.name), []).append(point)
    return series
