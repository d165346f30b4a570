"""Agreement between two raters, from their confusion matrix."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from workbench.stats.rates import Floats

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
