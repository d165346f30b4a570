"""Runs over time: the points of a trend, and the alerts that it raises."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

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

    @property
    def failed(self) -> int:
        return self.trials - self.passed - self.errors


CheckCounts = Mapping[str, Mapping[str, tuple[int, int]]]
"""By check and case: the trials that passed the check, and those that it graded."""


class Ruling(NamedTuple):
    """How a night fared against its baseline. Other runs have no `gate`."""

    gate: GateState | None = None
    reason: str = ""
    """The first reason why the gate did not pass."""
    regressed: Sequence[str] = ()
    unsettled: Sequence[str] = ()
    """Cases that may have regressed, or that errors kept from being checked."""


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
    ruling: Ruling = field(default_factory=Ruling)
    accepted: Collection[str] = ()
    """The cases whose loss the user has accepted, then or since."""
    outage: str = ""
    """The cause, where the run says too little of the agent to have a rate."""
    in_failing_cases: CheckCounts = field(default_factory=dict)
    """Of the cases that passed no trial, where a broken check cannot show in the pass rate."""
    scores: Mapping[str, Mean] = field(default_factory=dict)
    case_scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By check and case: the mean score, from 0 to 1."""

    @property
    def day(self) -> str:
        return self.at[:10] if self.at else self.run

    @property
    def regressed(self) -> list[str]:
        return [case_id for case_id in self.ruling.regressed if case_id not in self.accepted]

    @property
    def failures(self) -> list[CaseCount]:
        """The cases that failed a trial: those that regressed, then the worst. Errors are none."""
        failed, regressed = [count for count in self.counts if count.failed], set(self.regressed)
        return sorted(failed, key=lambda c: (c.case_id not in regressed, c.passed / c.trials))

    @property
    def lost_share(self) -> float:
        """The share of its trials that ended in an error or could not run."""
        asked = self.trials + self.prevented
        return (self.errors + self.prevented) / asked if asked else 1.0

    def as_an_outage(self, cause: str) -> "TrendPoint":
        """Without its rates, so that it is a gap in every chart and table."""
        rates: dict[str, Any] = dict.fromkeys(("pass_rate", "interval", "k", "pass_hat_k"))
        return replace(self, outage=cause, scores={}, case_scores={}, **rates)


@dataclass(frozen=True, slots=True)
class Alert:
    """A drop or an outage that has lasted for more than one run.

    Args:
        kind: "drop" where the answers got worse, and "outage" where the agent gave none.
        suite: The suite's name.
        variant: The agent's name.
        run: The run in which it began.
        day: The date of that run.
        commit: The git commit of that run, if there is one.
        detected: The later run that settled it.
        ended: The first run that was back at the old level; None while it lasts.
        before: The pass rate before it began.
        after: The pass rate since.
        cases: The ids of the cases that fell most.
        changes: What differs between the run in which it began and the one before.
        evidence: What shows it besides the rates: an outage's errors, or the nights' retests.
        score: The name of a score, if `before` and `after` are its means.
        check: The name of a check, if they are its pass rates in cases that already failed another.
    """

    kind: Literal["drop", "outage"]
    suite: str
    variant: str
    run: str
    day: str
    commit: Commit | None
    detected: str
    ended: str | None
    before: float
    after: float
    cases: Sequence[str]
    changes: Sequence[str]
    evidence: str = ""
    score: str | None = None
    check: str | None = None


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


def by_recency(points: Sequence[TrendPoint]) -> list[list[TrendPoint]]:
    """Each series, ending with the one that ran last."""
    place = {point.run: place for place, point in enumerate(points)}
    return sorted(by_series(points).values(), key=lambda series: place[series[-1].run])


def latest_measure(points: Sequence[TrendPoint]) -> TrendPoint:
    """The latest point that was no outage, or else the latest."""
    return next((point for point in reversed(points) if not point.outage), points[-1])
