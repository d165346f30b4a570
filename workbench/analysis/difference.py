"""The paired difference between two variants, with what errors leave open."""

from __future__ import annotations

from collections.abc import Mapping

from workbench.analysis.tally import Tally, Verdicts
from workbench.records.findings import Difference
from workbench.stats.intervals import paired_interval, verdict


def difference(
    baseline: Tally, candidate: Tally, confidence: float, margin: float, k: int = 1
) -> tuple[Difference, bool]:
    """The difference in pass^k, and whether errors could change its verdict.

    An errored trial might have passed or failed, so the interval spans both readings. An outage
    is then neither a regression nor an improvement.
    """
    before, after = baseline.rates(k), candidate.rates(k)
    readings = [paired_interval(before, after, confidence)]
    if baseline.errors.any():
        readings.append(paired_interval(baseline.rates(k, errors_pass=True), after, confidence))
    if candidate.errors.any():
        readings.append(paired_interval(before, candidate.rates(k, errors_pass=True), confidence))
    lows, highs = zip(*readings, strict=True)
    interval = (min(lows), max(highs))
    is_open = len({verdict(reading, margin) for reading in readings}) > 1
    found = Difference(
        cases=len(before),
        baseline=float(before.mean()),
        candidate=float(after.mean()),
        delta=float((after - before).mean()),
        interval=interval,
        verdict="inconclusive" if is_open else verdict(interval, margin),
    )
    return found, is_open


def breakdown(
    parts: Mapping[str, tuple[Verdicts, Verdicts]], confidence: float, margin: float
) -> dict[str, Difference]:
    """A difference for each check or tag. They share one false-alarm rate between them."""
    paired = {name: [c for c in before if c in after] for name, (before, after) in parts.items()}
    paired = {name: case_ids for name, case_ids in paired.items() if case_ids}
    each = 1 - (1 - confidence) / max(1, len(paired))
    differences = {}
    for name, case_ids in paired.items():
        before, after = (Tally.of(verdicts, case_ids) for verdicts in parts[name])
        differences[name], _ = difference(before, after, each, margin)
    return differences
