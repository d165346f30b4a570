"""What a suite can detect, and what more cases or more trials would be likely to show."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri, stdtrit

from workbench.stats.intervals import Floats, change_interval
from workbench.stats.trial_noise import Observed, is_settled, suite_interval

POWER = 0.8
MOST_CASES = 100_000

_LIKELY = float(ndtri(POWER))
_LIKELY_BOTH_WAYS = float(ndtri((1 + POWER) / 2))
_EVEN_ODDS = ndtri((np.arange(9) + 0.5) / 9)


def trial_noise(passes: Floats, trials: Floats) -> float | None:
    """The mean variance of a case's observed rate about its true one; None with no repeats."""
    repeated = trials > 1
    if not repeated.any():
        return None
    rates = passes[repeated] / trials[repeated]
    variance = np.mean(rates * (1 - rates) * trials[repeated] / (trials[repeated] - 1))
    return float(variance * np.mean(1 / trials))


def smallest_detectable(cases: int, noise: float, confidence: float) -> float | None:
    """The least difference found four times in five, if it comes of cases that flip outright.

    `noise` is the variance of an unchanged case's difference. This is the power formula of
    McNemar's test; a change that is spread thinly over all cases is easier to find.
    """
    sizes = np.arange(1, 1001) / 1000
    critical = stdtrit(cases + 2, (1 + confidence) / 2)
    needed = critical * np.sqrt(noise + sizes) + _LIKELY * np.sqrt(noise + sizes - sizes**2)
    found = sizes[sizes * np.sqrt(cases) >= needed]
    return float(found[0]) if found.size else None


def cases_needed(changes: Floats, confidence: float, margin: float) -> int | None:
    """How many cases in all would probably give a verdict beyond them, if their mean is true."""
    size = abs(changes.mean())
    levels, counts = np.unique(changes * (-1 if changes.mean() < 0 else 1), return_counts=True)

    def is_enough(cases: int) -> bool:
        """Whether a difference shows though it shrinks, or stays in the margin though it grows."""
        wobble = np.sqrt(changes.var() / cases)
        shrunk, grown = (
            change_interval(
                np.clip(levels + max(shift, -size), -1, 1), counts / len(changes), cases, confidence
            )
            for shift in (-_LIKELY * wobble, _LIKELY_BOTH_WAYS * wobble)
        )
        return bool(shrunk[0] > 0 or max(np.abs(grown)) <= margin)

    options = range(len(changes) + 1, MOST_CASES)
    index = bisect_left(options, True, key=is_enough)
    return options[index] if index < len(options) else None


def trials_needed(
    sides: tuple[Observed, Observed],
    trials: int,
    planned: Sequence[int],
    confidence: float,
    margin: float,
    saves: bool,
) -> int:
    """The trials a case at which the `planned` looks should settle it.

    It is the mean over the differences that the `trials` so far leave likely.
    """
    changes = sides[1].values - sides[0].values
    delta = float(changes.mean())
    # With one trial a case, flips in both directions are all that shows of the noise.
    guess = max(0.0, float(np.mean(changes**2)) - abs(delta)) / 2
    sides = (
        sides[0]._replace(variances=np.nan_to_num(sides[0].variances, nan=guess)),
        sides[1]._replace(variances=np.nan_to_num(sides[1].variances, nan=guess)),
    )
    spread = np.sqrt(sum(side.variances.sum() for side in sides)) / len(changes)
    needed: dict[float, int] = {}
    for look in planned:
        share = trials / look
        old, new = (s._replace(variances=s.variances * share, flips=s.flips * share) for s in sides)
        low, high = suite_interval(old, new, confidence)
        for odds in _EVEN_ODDS:
            shift = odds * spread * np.sqrt(1 - share)
            if is_settled((low + shift, high + shift), margin, saves):
                needed.setdefault(odds, look)
        if len(needed) == len(_EVEN_ODDS):
            break
    return round(float(np.mean([needed.get(odds, planned[-1]) for odds in _EVEN_ODDS])))
