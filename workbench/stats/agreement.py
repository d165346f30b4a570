"""A judge against human labels: how far they agree, and the pass rate that people would give.

That is prediction-powered inference (Angelopoulos et al., 2023), stratified by the judge's verdict:
the judge's rate over all trials, plus its mean error on the labelled ones, each weighted by the
inverse of its chance of being drawn. The uncertainty of each stratum and that of the cases are
combined by recovering variances from their score intervals (Zou and Donner, 2008), which keeps
the interval honest where a stratum shows no error at all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from workbench.stats.intervals import Floats, Ints, mean_interval, paired_interval

Z = float(ndtri(0.975))
DRAWS = 4000
MOST_CELLS_DRAWN = 4_000_000


def wilson(share: float, size: float) -> tuple[float, float]:
    """Wilson's 95% interval. `size` may be an effective size, and so fractional."""
    if size <= 0:
        return 0.0, 1.0
    spread = Z**2 / size
    middle = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return max(0.0, min(share, middle - half)), min(1.0, max(share, middle + half))


def design_effect(cases: Sequence[object], agreed: Sequence[bool]) -> float:
    """How many labels are worth one independent label, where several share a case (Kish, 1965)."""
    index = np.unique(np.asarray(cases, dtype=str), return_inverse=True)[1]
    sizes, residuals = np.bincount(index), np.asarray(agreed) - np.mean(agreed)
    most = float(sizes @ sizes / len(index))
    if len(sizes) < 2 or not residuals.any():  # nothing shows how alike a case's labels are
        return most
    by_case = np.bincount(index, residuals)
    effect = by_case @ by_case / (residuals @ residuals) * len(sizes) / (len(sizes) - 1)
    return float(np.clip(effect, 1, most))


def kappa(counts: ArrayLike) -> float:
    """Cohen's kappa (1960). NaN where both raters only ever gave one and the same label."""
    table = np.asarray(counts, dtype=float)
    return float(_kappas(table[None] / table.sum())[0])


def kappa_interval(counts: ArrayLike) -> tuple[float, float]:
    """A 95% interval from the Dirichlet posterior of the table, with two labels' worth of prior.

    Unlike the large-sample formula, it keeps its width where the raters never disagree.
    """
    table = np.asarray(counts, dtype=float)
    estimate = kappa(table)
    if math.isnan(estimate):
        return -1.0, 1.0
    draws = min(DRAWS, MOST_CELLS_DRAWN // table.size)
    shares = np.random.default_rng(0).dirichlet(table.ravel() + 2 / table.size, draws)
    low, high = np.nanquantile(_kappas(shares.reshape(draws, *table.shape)), [0.025, 0.975])
    return min(float(low), estimate), max(float(high), estimate)


def _kappas(shares: Floats) -> Floats:
    observed = np.trace(shares, axis1=1, axis2=2)
    chance = (shares.sum(axis=1) * shares.sum(axis=2)).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray((observed - chance) / (1 - chance))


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
