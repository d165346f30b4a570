"""The difference between two variants in one measure: on these cases, and beyond them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from workbench.analysis.families import Families, by_family
from workbench.analysis.tally import Figure, Tally, Verdicts
from workbench.records.findings import Beyond, Difference, Interval
from workbench.records.run import Verdict
from workbench.records.trial import Scale, on_scale
from workbench.stats.intervals import paired_interval, pass_hat_k, verdict
from workbench.stats.trial_noise import suite_interval, suite_verdict


@dataclass(frozen=True)
class Standard:
    """What a difference must show."""

    margin: float
    confidence: float
    """For `beyond`."""
    confidence_here: float
    """For these cases. It is higher where there were many looks."""
    saves: bool = False
    """Whether the candidate is cheaper or faster, so that to be no worse is a gain."""
    is_nightly: bool = False
    """A check that runs every night asks only if it is `worse`, and must seldom say so falsely."""
    families: Families = field(default_factory=dict)
    """Each counts as one case for `beyond`."""

    def shared_by(self, parts: float, *, beyond_too: bool = True) -> "Standard":
        further, here = (1 - (1 - c) / parts for c in (self.confidence, self.confidence_here))
        return replace(
            self, confidence=further if beyond_too else self.confidence, confidence_here=here
        )

    def weight_of(self, found: Verdict) -> int:
        """-1 for a loss, 1 for a gain, and 0 for neither."""
        if found == "worse":
            return -1
        return 0 if self.is_nightly else is_a_gain(found, self.saves)


def is_a_gain(found: Verdict, saves: bool) -> bool:
    return found == "better" or (saves and found in ("equivalent", "no_worse"))


class Measured(NamedTuple):
    difference: Difference
    at_worst: Verdict
    at_best: Verdict
    """Had every error gone against the candidate, and for it."""


def measure(
    baseline: Tally, candidate: Tally, standard: Standard, k: int = 1, figure: Figure = pass_hat_k
) -> Measured:
    """The difference in a score, pass^k or pass@k, in shares of its scale.

    An errored trial might have passed or failed, so each interval spans both readings. An outage
    is then neither a regression nor an improvement.
    """
    before, after = baseline.observed(k, figure), candidate.observed(k, figure)
    readings = [(before, after)]
    if baseline.errors.any():
        readings.insert(0, (baseline.observed(k, figure, errors_pass=True), after))
    if candidate.errors.any():
        readings.append((before, candidate.observed(k, figure, errors_pass=True)))
    here = [suite_interval(*reading, standard.confidence_here) for reading in readings]
    units = partial(by_family, case_ids=baseline.case_ids, families=standard.families)
    further = [
        paired_interval(units(old.values), units(new.values), standard.confidence)
        for old, new in readings
    ]
    if standard.is_nightly:  # so a loss must show beyond these cases too
        here = [
            span(own, wide) if own[1] < 0 else own for own, wide in zip(here, further, strict=True)
        ]
    margin = standard.margin
    at_worst, at_best = (suite_verdict(reading, margin) for reading in (here[0], here[-1]))
    is_open = standard.weight_of(at_worst) != standard.weight_of(at_best)
    is_agreed = len({verdict(reading, margin) for reading in further}) == 1
    found = Difference(
        cases=len(before.values),
        baseline=float(before.values.mean()),
        candidate=float(after.values.mean()),
        delta=float((after.values - before.values).mean()),
        interval=span(*here),
        verdict="inconclusive" if is_open else suite_verdict(span(*here), margin),
        beyond=Beyond(
            span(*further), verdict(span(*further), margin) if is_agreed else "inconclusive"
        ),
    )
    return Measured(found, at_worst, at_best)


def as_stopped(found: Measured, stopped: Sequence[float], standard: Standard) -> Measured:
    """Only the figures of the look that it stopped at allow for the looks before."""
    difference, (delta, low, high) = found.difference, stopped
    assert difference.beyond and difference.beyond.interval
    further = span(difference.beyond.interval, (low, high))
    shown = suite_verdict((low, high), standard.margin)
    is_open = standard.weight_of(found.at_worst) != standard.weight_of(found.at_best)
    beyond = Beyond(further, verdict(further, standard.margin))
    difference = replace(
        difference, delta=delta, interval=(low, high), verdict=shown, beyond=beyond
    )
    if is_open and not standard.weight_of(shown):
        return found._replace(difference=replace(difference, verdict="inconclusive"))
    return Measured(difference, shown, shown)


def on_its_scale(found: Difference, scale: Scale | None) -> Difference:
    if scale is None:
        return found
    assert found.beyond and found.beyond.interval
    steps = (0.0, scale[1] - scale[0])

    def stretched(interval: Interval) -> Interval:
        low, high = sorted(on_scale(end, steps) for end in interval)
        return low, high

    return replace(
        found,
        baseline=on_scale(found.baseline, scale),
        candidate=on_scale(found.candidate, scale),
        delta=on_scale(found.delta, steps),
        interval=stretched(found.interval),
        beyond=replace(found.beyond, interval=stretched(found.beyond.interval)),
        scale=scale,
    )


def in_shares(found: Difference) -> Interval:
    """Its interval as shares of the scale, with a gain above zero."""
    width = found.scale[1] - found.scale[0] if found.scale else 1
    low, high = sorted(end / width for end in found.interval)
    return low, high


def span(*intervals: Interval) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def breakdown(
    parts: Mapping[str, tuple[Verdicts, Verdicts]], standard: Standard
) -> dict[str, Difference]:
    """A difference for each check or tag. They share one false-alarm rate between them."""
    paired = {name: [c for c in before if c in after] for name, (before, after) in parts.items()}
    paired = {name: case_ids for name, case_ids in paired.items() if case_ids}
    each = standard.shared_by(max(1, len(paired)))
    differences = {}
    for name, case_ids in paired.items():
        before, after = (Tally.of(verdicts, case_ids) for verdicts in parts[name])
        differences[name] = measure(before, after, each).difference
    return differences
