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
`errors`: too many errors to say. `changed`, `removed` and `added` cases cannot be paired."""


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
class Difference:
    """Candidate minus baseline over the cases that both ran."""

    cases: int
    baseline: float
    candidate: float
    delta: float
    interval: Interval
    verdict: Verdict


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
    more_cases: int | None
    more_trials: int | None
    """More trials a case; None where no number of them would do."""
    more_cases_cost_usd: float | None
    more_trials_cost_usd: float | None
    advice: str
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
    confidence: float
    """Above 0.95 where several candidates share the false-alarm rate."""
    margin: float
    baseline_rate: float | None
    candidate_rate: float | None
    errors_could_change_verdict: bool
    nothing_passed: bool
    """Whether both variants failed every graded trial, which says nothing of either."""
    comparable: int
    was_passing: int
    """Cases outside a failing-case dataset that were checked for regressions only."""
    regressed: Sequence[str]
    suspect: Sequence[str]
    cleared: Sequence[str]
    fixed: Sequence[str]
    rose: Sequence[str]
    unknown: Sequence[str]
    """Cases where errors may hide a regression."""
    changed: Sequence[str]
    removed: Sequence[str]
    added: Sequence[str]
    not_run: Sequence[str]
    k: int | None
    pass_hat_k: Difference | None
    """At `k`, the most trials that every paired case has; None below two."""
    by_check: Mapping[str, Difference]
    by_tag: Mapping[str, Difference]
    differs_in: Sequence[str]
    """The keys of `VariantInfo.settings` that differ."""
    shifts: Sequence[Shift]
    plan: Plan | None
    gate: GateState
    gate_reasons: Sequence[str]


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
