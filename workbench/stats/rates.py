"""Unbiased pass@k and pass^k for each case, from its passes and trials."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Up to here a plain product is quick, and keeps round figures round.
LONGEST_PRODUCT = 32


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
