"""What a run showed. Analysis makes these records, views render them, `to_dict` prints them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from workbench.records.run import GateState, RunRecord, Verdict
from workbench.records.trial import Trial

Interval = tuple[float, float]
CaseState = Literal[
    "regressed",
    "suspect",
    "accepted",
    "failing",
    "errors",
    "flaky",
    "rose",
    "fixed",
    "changed",
    "removed",
    "added",
    "not run",
    "stable",
]
"""Worst first. `failing`: never passed. `rose`: did better, but is not confirmed as `fixed`.
`errors`: too many errors to say. `changed`, `removed` and `added` cases cannot be paired.
`accepted`: it is regressed or suspect, and the user has let that through."""

Decision = Literal["ship", "review", "open", "either", "keep"]
"""The most hopeful first."""


@dataclass(frozen=True, slots=True)
class Summary:
    """One variant's measured trials. Rates average over cases, and errors count as not passed."""

    cases: int
    trials: int
    passed: int
    failed: int
    """Includes the refused and the truncated."""
    errors: int
    """Trials of unknown outcome: `agent_errors` + `grader_errors`."""
    refused: int
    truncated: int
    agent_errors: int
    grader_errors: int
    broken_grades: int
    """Every grade that is an error, on trials that another check failed too."""
    retests: int
    selection_trials: int
    """Those by which a sweep picked it. They are in no rate."""
    replayed: int
    pass_rate: float | None
    interval: Interval | None
    pass_at_k: Mapping[int, float]
    pass_hat_k: Mapping[int, float]
    pass_at_k_interval: Mapping[int, Interval]
    pass_hat_k_interval: Mapping[int, Interval]
    check_rates: Mapping[str, float]
    tag_rates: Mapping[str, float]
    cost_usd: float | None
    """The agent's cost over all trials, retests too. None if any is unknown."""
    known_cost_usd: float
    cost_per_trial_usd: float | None
    cost_per_pass_usd: float | None
    judge_cost_usd: float | None
    saved_by_cache_usd: float
    saved_by_batch_usd: float
    median_latency_s: float | None
    p95_latency_s: float | None
    mean_tool_calls: float | None
    failed_tool_calls: int | None
    tool_failure: str
    """The commonest of them, as "tool: what it raised"."""
    input_tokens: int | None
    output_tokens: int | None
    models: Sequence[str]


@dataclass(frozen=True, slots=True)
class Beyond:
    """A difference on cases like these, which only more cases can settle."""

    interval: Interval | None
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class Difference:
    """Candidate minus baseline over the cases that both ran."""

    cases: int
    baseline: float
    candidate: float
    delta: float
    interval: Interval
    verdict: Verdict
    beyond: Beyond | None = None


@dataclass(frozen=True, slots=True)
class Shift:
    """A marked change in behaviour that the pass rate does not show."""

    measure: str
    baseline: float
    candidate: float
    description: str
    """Ready to print, such as "tool calls 3.1 → 5.0"."""


@dataclass(frozen=True, slots=True)
class LabelSpread:
    """The labels that a function extracted from one variant's answers."""

    shares: Mapping[str, float]
    consistency: float | None
    """The chance that two trials of one case give the same label."""


@dataclass(frozen=True, slots=True)
class Plan:
    """What this suite can detect, and what it would take to settle an open result."""

    detectable: float | None
    more_cases: int | None = None
    """To settle `beyond`."""
    more_trials: int | None = None
    """More trials a case, to settle the verdict on these cases."""
    more_cases_cost_usd: float | None = None
    more_trials_cost_usd: float | None = None
    advice: str = ""
    """One or two sentences, ready to print."""


@dataclass(frozen=True, slots=True)
class CaseRow:
    """One line of the grid. With no baseline, the variant's trials stand under `candidate`."""

    case_id: str
    state: CaseState
    baseline: Sequence[Trial]
    candidate: Sequence[Trial]
    """Measured trials first, then retests."""
    reason: str
    """The commonest reason for not passing, on the side that matters."""


@dataclass(frozen=True, slots=True)
class Contrast:
    """One candidate against the baseline. The lists hold case ids."""

    baseline: str
    candidate: str
    scope: Literal["suite", "failing cases", "regressions only"]
    """What `delta` is about. A gain on the failing cases is not a gain on the suite."""
    delta: float | None
    interval: Interval | None
    verdict: Verdict
    """On these cases, as `interval` is."""
    beyond: Beyond
    without_accepted: Difference | None
    """The same, less the cases whose loss is accepted. It then decides."""
    confidence: float
    """Above 0.95 where several candidates share the false-alarm rate."""
    margin: float
    baseline_rate: float | None
    candidate_rate: float | None
    errors_could_change_verdict: bool
    nothing_passed: bool
    """Whether both variants failed every graded trial, which says nothing of either."""
    comparable: int
    measured: int
    """Those of them that the rates are over."""
    was_passing: int
    """Cases outside a failing-case dataset that were checked for regressions only."""
    regressed: Sequence[str]
    suspect: Sequence[str]
    accepted: Mapping[str, str]
    """The reason for each known loss that was let through."""
    lapsed: Sequence[str]
    """Cases that were accepted once, and have changed since."""
    cleared: Sequence[str]
    fixed: Sequence[str]
    rose: Sequence[str]
    mended: Sequence[str]
    """Cases that were `fixed`, or seen to rise by over 50 points."""
    unknown: Sequence[str]
    """Cases where errors may hide a regression."""
    changed: Sequence[str]
    removed: Sequence[str]
    added: Sequence[str]
    not_run: Sequence[str]
    k: int | None
    pass_hat_k: Difference | None
    """At `k`, the most trials that every paired case has; None below two."""
    pass_at_k: Difference | None
    by_check: Mapping[str, Difference]
    by_tag: Mapping[str, Difference]
    differs_in: Sequence[str]
    """The keys of `VariantInfo.settings` that differ."""
    shifts: Sequence[Shift]
    spending: Sequence[Shift]
    """Marked changes in cost and latency on these cases."""
    saves: bool
    """Whether it is markedly cheaper or faster, and markedly worse in neither."""
    plan: Plan | None = None
    gate: GateState = "undecided"
    gate_reasons: Sequence[str] = ()
    decision: Decision = "open"

    @property
    def deciding_verdict(self) -> Verdict:
        """The verdict, with the accepted losses left out unless it is better even with them."""
        if not self.accepted or self.verdict == "better" or self.delta is None:
            return self.verdict
        return self.without_accepted.verdict if self.without_accepted else "equivalent"


@dataclass(frozen=True, slots=True)
class Findings:
    record: RunRecord
    variants: Mapping[str, Summary]
    comparisons: Sequence[Contrast]
    rows: Mapping[str, Sequence[CaseRow]]
    """By candidate, or by variant where there is no baseline. Worst first."""
    gate: GateState
    gate_reasons: Sequence[str]
    labels: Mapping[str, LabelSpread] = field(default_factory=dict)
    lead: str | None = None
    """The candidate that the decision is about."""
    decision: Decision | None = None
    """None where there is no baseline."""

    @property
    def leading(self) -> Contrast:
        return next(found for found in self.comparisons if found.candidate == self.lead)

    @property
    def choice(self) -> str | None:
        """Where either will do, the baseline; but a candidate that may be better, at no price."""
        if self.decision == "either":
            may_gain = self.leading.deciding_verdict == "no_worse" and not self.leading.spending
            return self.lead if may_gain else self.record.baseline
        return {"ship": self.lead, "keep": self.record.baseline}.get(self.decision or "")
