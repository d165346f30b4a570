"""Unbiased pass@k and pass^k for each case, and the interval and verdict for a mean over cases.

An interval holds every mean that Pearson's chi-square test cannot reject, among all distributions
on the range, those with values that the sample missed included. For pass-or-fail values that is
Wilson's interval, and for their paired differences Tango's. The critical value is Student's.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln, stdtrit

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Up to here a plain product is quick, and keeps round figures round.
LONGEST_PRODUCT = 32
Verdict = Literal["better", "worse", "equivalent", "no_worse", "inconclusive"]

_OFFSETS = np.concatenate([[0.0], np.geomspace(1e-5, 1e3, 96)])


def pass_hat_k(passes: ArrayLike, trials: ArrayLike, k: int) -> Floats:
    """The chance that all of k trials pass: C(passes, k) / C(trials, k).

    NaN for a case with fewer than k trials, where no unbiased figure exists.
    """
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    c, n = np.broadcast_arrays(np.asarray(passes, dtype=float), np.asarray(trials, dtype=float))
    chance = np.where(n < k, np.nan, 0.0)
    possible = (c >= k) & (n >= k)
    c, n = c[possible], n[possible]
    if k <= LONGEST_PRODUCT:
        drawn = np.arange(k)[:, None]
        chance[possible] = np.prod((c - drawn) / (n - drawn), axis=0)
    else:
        chance[possible] = np.exp(log_choose(c, k) - log_choose(n, k))
    return chance


def pass_at_k(passes: ArrayLike, trials: ArrayLike, k: int) -> Floats:
    """The chance that any of k trials passes: 1 - C(failures, k) / C(trials, k)."""
    if k == 1:
        return pass_hat_k(passes, trials, 1)
    return 1 - pass_hat_k(np.subtract(trials, passes), trials, k)


def log_choose(n: ArrayLike, k: ArrayLike) -> Floats:
    """The logarithm of the binomial coefficient, for 0 <= k <= n."""
    rest = np.subtract(n, k)
    return np.asarray(gammaln(np.add(n, 1)) - gammaln(np.add(k, 1)) - gammaln(rest + 1))


def mean_interval(values: ArrayLike, confidence: float = 0.95) -> tuple[float, float]:
    """An interval for the mean of per-case values from 0 to 1."""
    sample = np.asarray(values, dtype=float)
    if sample.size == 0:
        return 0.0, 1.0
    # Half the usual degrees of freedom lift the dips in Wilson's coverage above 94%.
    slack = _slack(sample.size, sample.size / 2 + 2, confidence)
    levels, shares = _tally(sample)
    low = _lowest_mean(levels, shares, 0.0, slack)
    high = -_lowest_mean(-levels, shares, -1.0, slack)
    mean = float(sample.mean())
    return min(max(0.0, low), mean), max(min(1.0, high), mean)


def paired_interval(
    baseline: ArrayLike, candidate: ArrayLike, confidence: float = 0.95
) -> tuple[float, float]:
    """An interval for the mean of `candidate - baseline`, over per-case values from 0 to 1."""
    changes = np.asarray(candidate, dtype=float) - np.asarray(baseline, dtype=float)
    if changes.size == 0:
        return -1.0, 1.0
    levels, shares = _tally(changes)
    low, high = change_interval(levels, shares, changes.size, confidence)
    mean = float(changes.mean())
    return min(low, mean), max(high, mean)


def change_interval(
    levels: Floats, shares: Floats, cases: int, confidence: float
) -> tuple[float, float]:
    """`paired_interval` for a suite in which each share of the cases changed by its level."""
    slack = _slack(cases, cases + 2, confidence)
    return _lowest_change(levels, shares, slack), -_lowest_change(-levels, shares, slack)


def verdict(interval: tuple[float, float], margin: float) -> Verdict:
    """A difference that excludes zero is real, however small; else it may be within the margin."""
    low, high = interval
    if low > 0:
        return "better"
    if high < 0:
        return "worse"
    return "equivalent" if -margin <= low and high <= margin else "inconclusive"


def _tally(sample: Floats) -> tuple[Floats, Floats]:
    levels, counts = np.unique(sample.round(12), return_counts=True)
    return levels, counts / sample.size


def _slack(cases: int, freedom: float, confidence: float) -> float:
    return 1 + float(stdtrit(freedom, (1 + confidence) / 2)) ** 2 / cases


def _lowest_mean(levels: Floats, shares: Floats, floor: float, slack: float) -> float:
    """The least mean of a distribution p above `floor` with sum(shares**2 / p) <= slack.

    Solved through its dual, where every pivot gives a safe bound, so a grid loses no coverage.
    """
    pivots = floor - _OFFSETS
    roots = np.sqrt(levels - pivots[:, None]) @ shares
    return float(np.max(pivots + roots**2 / slack))


def _lowest_change(levels: Floats, shares: Floats, slack: float) -> float:
    if levels @ shares > 0:
        # Were nothing changed, the losses that the sample missed would mirror the changes that it
        # has. Testing against those, not against total losses, keeps the t-test's power.
        typical = float(levels**2 @ shares / (np.abs(levels) @ shares))
        gain = _lowest_mean(levels, shares, min(float(levels.min()), -typical), slack)
        if gain > 0:
            return gain
    return max(-1.0, _lowest_mean(levels, shares, -1.0, slack))
