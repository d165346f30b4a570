"""The difference between two variants: on these cases, and beyond them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from workbench.analysis.tally import Figure, Tally, Verdicts
from workbench.records.findings import Beyond, Contrast, Difference, Interval
from workbench.records.run import Verdict
from workbench.stats.intervals import paired_interval, pass_hat_k, verdict
from workbench.stats.trial_noise import is_settled, suite_interval, suite_verdict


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

    def shared_by(self, parts: int) -> "Standard":
        further, here = (1 - (1 - c) / parts for c in (self.confidence, self.confidence_here))
        return replace(self, confidence=further, confidence_here=here)

    def weight_of(self, found: Verdict) -> int:
        """-1 for a loss, 1 for a gain, and 0 for neither."""
        if found == "worse":
            return -1
        return 0 if self.is_nightly else is_a_gain(found, self.saves)


def is_a_gain(found: Verdict, saves: bool) -> bool:
    return found == "better" or (saves and found in ("equivalent", "no_worse"))


def wants_more_trials(found: Contrast) -> bool:
    """Whether they could change the decision."""
    may_gain = (found.delta or 0) > 0 or found.saves
    if found.decision == "keep" and not (found.regressed and may_gain):
        return False
    if found.interval is None or found.deciding_verdict in ("better", "worse", "equivalent"):
        return False
    deciding = found.without_accepted.interval if found.without_accepted else found.interval
    return not (found.nothing_passed or is_settled(deciding, found.margin, found.saves))


def difference(
    baseline: Tally, candidate: Tally, standard: Standard, k: int = 1, figure: Figure = pass_hat_k
) -> tuple[Difference, bool]:
    """The difference in pass^k or pass@k, and whether errors could make it a gain or a loss.

    An errored trial might have passed or failed, so each interval spans both readings. An outage
    is then neither a regression nor an improvement.
    """
    before, after = baseline.observed(k, figure), candidate.observed(k, figure)
    readings = [(before, after)]
    if baseline.errors.any():
        readings.append((baseline.observed(k, figure, errors_pass=True), after))
    if candidate.errors.any():
        readings.append((before, candidate.observed(k, figure, errors_pass=True)))
    here = [suite_interval(*reading, standard.confidence_here) for reading in readings]
    further = [
        paired_interval(old.values, new.values, standard.confidence) for old, new in readings
    ]
    if standard.is_nightly:  # so a loss must show beyond these cases too
        here = [
            span(own, wide) if own[1] < 0 else own for own, wide in zip(here, further, strict=True)
        ]
    margin = standard.margin
    is_open = len({standard.weight_of(suite_verdict(reading, margin)) for reading in here}) > 1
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
    return found, is_open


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
        differences[name], _ = difference(before, after, each)
    return differences
