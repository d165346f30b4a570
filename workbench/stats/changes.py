"""What changed between two fixed samples: single cases, and measures such as length or cost."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from workbench.stats.intervals import Floats, Ints, Mask, log_choose

Change = Literal["regressed", "fixed", "suspect", "cleared"]

BREAK = 0.5
"""A dip is cleared once a fall of this much in the case's pass rate is ruled out."""

_ROUNDING = 1 + 1e-9
MOST_EXACT = 60


def classify_changes(
    baseline_passes: ArrayLike,
    baseline_trials: ArrayLike,
    candidate_passes: ArrayLike,
    candidate_trials: ArrayLike,
    alpha: float = 0.05,
) -> list[Change | None]:
    """What each case's counts show; None for no dip and no proven rise, or a side with no trials.

    The chance of any false `regressed` in the suite is at most alpha / 2, and so is that of any
    false `fixed`: Fisher's exact test, with Holm's correction on the p-values that each case's
    totals make possible, so that cases which always pass or always fail cost no power.
    """
    columns = [baseline_passes, baseline_trials, candidate_passes, candidate_trials]
    counts = np.asarray(columns, dtype=np.int64).T
    tested = np.flatnonzero((counts[:, 1] > 0) & (counts[:, 3] > 0))
    changes: list[Change | None] = [None] * len(counts)
    if not tested.size:
        return changes
    tables, table_of, copies = np.unique(
        counts[tested], axis=0, return_inverse=True, return_counts=True
    )
    p_values, fell = _significant_falls(tables, copies, alpha / 2)
    _, rose = _significant_falls(tables[:, [2, 3, 0, 1]], copies, alpha / 2)
    dipped = tables[:, 2] * tables[:, 1] < tables[:, 0] * tables[:, 3]
    harmless = (_largest_fall(tables, alpha) < BREAK) & (p_values > alpha)
    for case, table in zip(tested, table_of.ravel(), strict=True):
        if fell[table]:
            changes[case] = "regressed"
        elif rose[table]:
            changes[case] = "fixed"
        elif dipped[table]:
            changes[case] = "cleared" if harmless[table] else "suspect"
    return changes


def _significant_falls(tables: Ints, copies: Ints, alpha: float) -> tuple[Floats, Mask]:
    """Each distinct table's one-sided p-value, and whether it survives the step-down correction."""
    fisher = [_fisher(*table) for table in tables.tolist()]
    p_values = np.array([p_value for p_value, _ in fisher])
    order = np.argsort(p_values)
    order = order[p_values[order] <= alpha * _ROUNDING]
    risk = np.zeros(len(order))
    for table, (p_value, possible) in enumerate(fisher):
        # The chance that this table, unchanged, would look as bad as each one not ranked after it.
        reached = np.searchsorted(possible, p_values[order] * _ROUNDING, side="right")
        chance = np.concatenate([[0.0], possible])[reached]
        risk += copies[table] * chance * (p_values[order] <= p_value * _ROUNDING)
    significant = np.zeros(len(tables), dtype=bool)
    significant[order] = np.maximum.accumulate(risk) <= alpha * _ROUNDING
    return p_values, significant


def _fisher(passes: int, trials: int, new_passes: int, new_trials: int) -> tuple[float, Floats]:
    """The p-value for a fall, and every p-value that the same totals could give, in order."""
    total = passes + new_passes
    new = np.arange(max(0, total - trials), min(total, new_trials) + 1)
    ways = log_choose(new_trials, new) + log_choose(trials, total - new)
    tails = np.cumsum(np.exp(ways - log_choose(trials + new_trials, total)))
    return float(tails[new_passes - new[0]]), tails


def _largest_fall(tables: Ints, alpha: float) -> Floats:
    """Newcombe's one-sided upper bound on the baseline's rate less the candidate's."""
    z = float(ndtri(1 - alpha))
    trials = tables[:, [1, 3]]
    rates = tables[:, [0, 2]] / trials
    centre = (rates * trials + z**2 / 2) / (trials + z**2)
    reach = z * np.sqrt(trials * rates * (1 - rates) + z**2 / 4) / (trials + z**2)
    above, below = (centre + reach - rates)[:, 0], (rates - centre + reach)[:, 1]
    return np.asarray(rates[:, 0] - rates[:, 1] + np.hypot(above, below))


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
