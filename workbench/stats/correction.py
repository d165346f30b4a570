"""A judge's pass rate, corrected by human labels on a sample of the trials.

This is prediction-powered inference (Angelopoulos et al., 2023), stratified by the judge's verdict:
the judge's rate over all trials, plus its mean error on the labelled ones, each weighted by the
inverse of its chance of being drawn. The uncertainty of each stratum and that of the cases are
combined by recovering variances from their score intervals (Zou and Donner, 2008), which keeps
the interval honest where a stratum shows no error at all.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.stats.agreement import wilson
from workbench.stats.intervals import mean_interval, paired_interval
from workbench.stats.rates import Floats, Ints


@dataclass(frozen=True)
class Sample:
    """One variant's trials. NaN stands for no verdict, no label and not drawn."""

    cases: Ints
    """Each trial's case, numbered from 0 with no gaps."""
    judged: Floats
    labels: Floats
    probabilities: Floats


@dataclass(frozen=True)
class _Corrected:
    by_case: Floats
    below: list[float]
    above: list[float]
    """How far each stratum's labels leave room for the rate to be from the estimate."""


def corrected_rate(sample: Sample) -> tuple[float, tuple[float, float]]:
    """The mean over cases, with its 95% interval. A trial with no verdict counts as not passed."""
    found = _correct(sample)
    rate = float(found.by_case.mean())
    low, high = _widened(rate, mean_interval(found.by_case), found.below, found.above)
    return rate, (max(0.0, low), min(1.0, high))


def corrected_difference(baseline: Sample, candidate: Sample) -> tuple[float, tuple[float, float]]:
    """Over the same cases. Each side is corrected by its own labels: a judge may favour one."""
    old, new = _correct(baseline), _correct(candidate)
    delta = float((new.by_case - old.by_case).mean())
    of_cases = paired_interval(old.by_case, new.by_case)
    low, high = _widened(delta, of_cases, [*new.below, *old.above], [*new.above, *old.below])
    return delta, (max(-1.0, low), min(1.0, high))


def _correct(sample: Sample) -> _Corrected:
    sizes = np.bincount(sample.cases)
    shares = 1 / (sizes[sample.cases] * sizes.size)
    expected = np.zeros(shares.size)
    below, above = [], []
    for verdict in (0.0, 1.0):
        stratum = sample.judged == verdict
        labelled = stratum & ~np.isnan(sample.labels + sample.probabilities)
        rate, size = verdict, 0.0
        if labelled.any():
            weights = shares[labelled] / sample.probabilities[labelled]
            rate = min(1.0, float(np.average(sample.labels[labelled], weights=weights)))
            # Kish's effective size, by case: a judge tends to err alike on one case's trials.
            size = weights.sum() ** 2 / (np.bincount(sample.cases[labelled], weights) ** 2).sum()
        (low, high), share = wilson(rate, size), float(shares[stratum].sum())
        expected[stratum] = rate
        below.append(share * (rate - low))
        above.append(share * (high - rate))
    return _Corrected(np.minimum(1.0, np.bincount(sample.cases, expected) / sizes), below, above)


def _widened(
    estimate: float, interval: tuple[float, float], below: Sequence[float], above: Sequence[float]
) -> tuple[float, float]:
    low, high = interval
    return estimate - math.hypot(estimate - low, *below), estimate + math.hypot(
        high - estimate, *above
    )
