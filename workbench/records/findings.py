"""What a run showed. Analysis makes these records, views render them, `to_dict` prints them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from workbench.records.run import GateState, RunRecord, Verdict
from workbench.records.trial import Scale, Trial

Interval = tuple[float, float]
CaseState = Literal[
    "regressed",
    "suspect",
    "accepted",
    "failing",
    "errors",
    "fell",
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
`accepted`: it is regressed or suspect, and the user has let that through. `fell`: a score of
it is markedly lower, which may be chance."""

Decision = Literal["ship", "review", "open", "either", "keep"]
"""The most hopeful first."""


@dataclass(frozen=True, slots=True)
class Mean:
    """A score's mean over cases, on its own scale. Errors count as the worst value."""

    mean: float
    interval: Interval
    scale: Scale
    is_advisory: bool


@dataclass(frozen=True, slots=True)
class Summary:
    """One variant's figures, from `result.summary()`. None means not known.

    Rates average over cases, leave retests out, and count errors as not passed.

    Attributes:
        cases: How many cases it ran.
        trials: How many trials the rates rest on: `passed` + `failed` + `errors`.
        pass_rate: The share of a case's trials that passed, averaged over cases. None where there
            are no trials, or scores alone.
        interval: The interval for the pass rate on cases like these.
        pass_at_k: By k, the chance that at least one of k trials of a case passes.
        pass_hat_k: By k, the chance that all of k trials of a case pass.
        check_rates: The pass rate of each check.
        tag_rates: The pass rate of the cases with each tag.
        scores: For each check that gives numbers, its `mean` and `interval`.
        cost_usd: What the agent cost over all trials, retests too.
        cost_per_trial_usd: What the agent cost for one trial, on average.
        judge_cost_usd: What judging its trials cost.
        median_latency_s: The median time of a trial, in seconds.
        mean_tool_calls: The mean number of tool calls in a trial.
        models: The models that answered, as the API named them.
    """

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
    scores: Mapping[str, Mean]
    tag_rates: Mapping[str, float]
    cost_usd: float | None
    known_cost_usd: float
    cost_per_trial_usd: float | None
    cost_per_pass_usd: float | None
    judge_cost_usd: float | None
    simulator_cost_usd: float | None
    """Of simulated users, their reviews, and the draws in which they strayed."""
    simulators: Sequence[str]
    conversations: int
    redrawn: int
    """How often one was thrown away and drawn again, as the simulated user strayed."""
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
    """A figure for the baseline and for the candidate, over the cases that both ran.

    Attributes:
        cases: How many cases that is.
        baseline: The baseline's rate or mean.
        candidate: The candidate's rate or mean.
        delta: The candidate's less the baseline's.
        interval: The interval for `delta`, on these cases.
        verdict: What that interval shows, such as "better".
        beyond: The `interval` and `verdict` on cases like these.
        scale: For a score, its worst and best value. None for a rate.
    """

    cases: int
    baseline: float
    candidate: float
    delta: float
    interval: Interval
    verdict: Verdict
    beyond: Beyond | None = None
    scale: Scale | None = None

    @property
    def gain(self) -> float:
        """The difference as a share of the scale, with a gain above zero."""
        return self.delta / (self.scale[1] - self.scale[0]) if self.scale else self.delta


@dataclass(frozen=True, slots=True)
class Grounds:
    """The difference that the decision rests on: a loss if there is one, and else a gain."""

    check: str | None
    """None for the pass rate."""
    difference: Difference
    cases: Literal["measured", "not accepted", "screened"] = "measured"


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
class ClassFigures:
    precision: float
    """0 for a class that was never answered."""
    recall: float
    f1: float
    trials: int
    """Those whose case expects this class."""


@dataclass(frozen=True, slots=True)
class Confusion:
    """One variant's measured trials as a classifier's. Those that met an error are left out."""

    cases: int
    matrix: Mapping[str, Mapping[str, int]]
    """Trials by the expected class, then by the answer. Empty cells are left out."""
    classes: Mapping[str, ClassFigures]
    accuracy: float
    macro_f1: float


@dataclass(frozen=True, slots=True)
class Plan:
    """What a suite can detect and what would settle an open result, from `result.plan()`.

    Attributes:
        detectable: The smallest difference that a comparison would find four times in five.
        more_trials: How many more trials of each case would settle the verdict on these cases.
        more_trials_cost_usd: About what those trials would cost.
        more_cases: How many more cases would settle `beyond`.
        more_cases_cost_usd: About what running those cases would cost.
        advice: The same in one or two sentences.
    """

    detectable: float | None
    more_cases: int | None = None
    more_trials: int | None = None
    more_cases_cost_usd: float | None = None
    more_trials_cost_usd: float | None = None
    advice: str = ""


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
    """One candidate against the baseline, from `result.contrast(name)`.

    It has `delta`, `interval`, `verdict`, `beyond`, `scores`, `regressed`, `regressed_on`,
    `suspect`, `fixed`, `gate` and `decision`, as a `Comparison` has. Its lists hold case ids.

    Attributes:
        baseline_rate: The baseline's pass rate, over the cases that both ran.
        candidate_rate: The candidate's pass rate, over the same cases.
        by_check: The `Difference` in the pass rate of each check.
        by_tag: The `Difference` on the cases with each tag.
        pass_hat_k: The `Difference` in pass^k, where k is the most trials that every case has.
        pass_at_k: The same for pass@k. Both are None below two trials.
        cleared: Cases that dipped, and were then put down to chance.
        rose: Cases that did better, but are not confirmed as `fixed`.
        accepted: The reason for each known loss that was let through, by case id.
        gate_reasons: Why the gate did not pass, in words.
    """

    baseline: str
    candidate: str
    scope: Literal["suite", "failing cases", "regressions only"]
    """What `delta` is about. A gain on the failing cases is not a gain on the suite."""
    delta: float | None
    interval: Interval | None
    verdict: Verdict
    """On these cases, as `interval` is."""
    beyond: Beyond
    measure: str | None
    """The score that those figures are of, where there are scores alone. Else the pass rate."""
    scores: Mapping[str, Difference]
    grounds: Grounds | None
    gain: float | None
    """The mean gain in the pass rate and the scores that count, as a share of their scales."""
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
    regressed_on: Mapping[str, Sequence[str]]
    """The same cases, by the checks that they broke on."""
    suspect: Sequence[str]
    accepted: Mapping[str, str]
    lapsed: Sequence[str]
    """Cases that were accepted once, and have changed since."""
    cleared: Sequence[str]
    fixed: Sequence[str]
    rose: Sequence[str]
    mended: Sequence[str]
    """Cases that were `fixed`, or seen to rise by over 50 points."""
    unknown: Sequence[str]
    """Cases where errors may hide a regression."""
    missing_checks: Sequence[str]
    """Checks that the candidate's answers got less often than chance explains."""
    changed: Sequence[str]
    removed: Sequence[str]
    added: Sequence[str]
    not_run: Sequence[str]
    k: int | None
    pass_hat_k: Difference | None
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
    fails_a_rule: bool = False
    decision: Decision = "open"

    @property
    def deciding_verdict(self) -> Verdict:
        """Of the pass rate and the scores together."""
        if self.grounds is None:
            return "equivalent" if self.accepted and self.measured else "inconclusive"
        return "inconclusive" if self.nothing_passed else self.grounds.difference.verdict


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
    confusion: Mapping[str, Confusion] = field(default_factory=dict)
    """By variant, where the cases expect one of a few classes."""
    has_agents: bool = field(default=True, compare=False)
    """False for a result that was loaded, to which `confirm()` and the like cannot add."""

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
