"""The interval for a difference on these very cases, where only trial noise stands in the way.

Each case's noise is estimated from its own trials. A few trials often miss a rare outcome, so the
interval also allows for about three flips that were not seen, and for fewer once many are. Where
the flips that were seen lean one way, as when passing cases sometimes fail, that end is wider.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from workbench.stats.intervals import Floats, Ints, Verdict, pass_hat_k, verdict

# Both were set by simulation, for the most power that keeps the coverage from three cases up.
UNSEEN_FLIPS = 0.75
"""Times the square of the critical value."""
LEAN = 0.5
PLAIN_GAIN = 0.1


class Observed(NamedTuple):
    """One variant's figure on each case, and how noisy it is."""

    values: Floats
    variances: Floats
    """NaN where there are too few trials to tell."""
    leans: Floats
    """Down to -1 where the rare outcome is a failure, up to 1 where it is a pass; or NaN."""
    flips: Floats
    """How far one trial can move the value."""


def observe(
    passes: Ints, trials: Ints, k: int = 1, figure: Callable[..., Floats] = pass_hat_k
) -> Observed:
    """Each case's pass^k or pass@k, with the jackknife's variance."""
    rates = passes / trials
    less_a_pass = figure(np.maximum(passes - 1, 0), trials - 1, k)
    less_a_failure = figure(np.minimum(passes, trials - 1), trials - 1, k)
    leans = np.clip((1 - 2 * rates) * trials / np.maximum(trials - 2, 1), -1, 1)
    return Observed(
        values=figure(passes, trials, k),
        variances=(trials - 1) * rates * (1 - rates) * (less_a_failure - less_a_pass) ** 2,
        leans=np.where(trials > 2, leans, np.nan),
        flips=k / trials,
    )


def suite_interval(before: Observed, after: Observed, confidence: float) -> tuple[float, float]:
    """An interval for the mean of `after - before` that these cases would give in the long run."""
    changes = after.values - before.values
    cases, mean = len(changes), float(changes.mean())
    # With no repeats, all that sets a case apart from the rest is taken for noise.
    is_single = np.isnan(before.variances + after.variances)
    apart = (changes - mean) * is_single
    parts = [
        (np.where(is_single, 0, before.variances), -before.leans),
        (np.where(is_single, 0, after.variances), after.leans),
        (apart**2 * cases / max(1, cases - 1), apart),
    ]
    sizes = np.maximum(before.flips, after.flips)
    flip = float(sizes @ sizes / sizes.sum())
    seen = sum(float(variances.sum()) for variances, _ in parts) / flip**2
    z = float(ndtri((1 + confidence) / 2))
    unseen = UNSEEN_FLIPS * z**2
    variance = seen + unseen**2 / (unseen + seen)

    def reach(way: int) -> float:
        leaning = sum(float(v @ np.nan_to_num(way * leans, nan=1)) for v, leans in parts)
        skew = LEAN * z**2 / 2 * min(1, max(0, leaning / flip**2 / (seen + 1)))
        return float(skew + np.sqrt(skew**2 + z**2 * variance)) * flip / cases

    return max(-1.0, mean - reach(-1)), min(1.0, mean + reach(1))


def suite_verdict(interval: tuple[float, float], margin: float) -> Verdict:
    """As `verdict`, but it is worth knowing when only a loss is ruled out."""
    found = verdict(interval, margin)
    return "no_worse" if found == "inconclusive" and interval[0] >= -margin else found


def is_settled(interval: tuple[float, float], margin: float, saves: bool) -> bool:
    """Whether to stop. To be no worse is enough if it `saves`, or if a plain gain is ruled out."""
    found = suite_verdict(interval, margin)
    if found == "no_worse":
        return saves or interval[1] < min(2 * margin, PLAIN_GAIN)
    return found != "inconclusive"
