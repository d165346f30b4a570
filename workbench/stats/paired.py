"""Whether a measure with no fixed range, such as length or cost, moved across the cases."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from workbench.stats.rates import Floats

MOST_EXACT = 60


def signed_rank_p(changes: Floats) -> float:
    """Wilcoxon's two-sided p-value for per-case changes; exact, ties too, in small samples.

    Ranks keep one runaway trial from making, or hiding, a shift.
    """
    changes = changes[changes != 0]
    _, level, ties = np.unique(np.abs(changes), return_inverse=True, return_counts=True)
    doubled_ranks = (2 * np.cumsum(ties) - ties + 1)[level]
    smaller = min(doubled_ranks[changes > 0].sum(), doubled_ranks[changes < 0].sum())
    if len(changes) > MOST_EXACT:
        spread = np.sqrt(np.sum(doubled_ranks.astype(float) ** 2)) / 2
        return float(2 * ndtr((smaller - doubled_ranks.sum() / 2) / spread))
    chances = np.ones(1)
    for rank in doubled_ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))
