"""Which of several candidates to put forward, with the losers stopped early.

A race only selects. Its pick is then measured on fresh trials, so no false-alarm rate rests on it.
Arrays have a row for each candidate and a column for each case.
"""

from collections.abc import Collection, Sequence

import numpy as np

from workbench.stats.intervals import Floats, Ints
from workbench.stats.stopping import FIRST_CASES, MOST_TRIALS_IN_ALL

MARKED_RATIO = 1.25
# These were set by simulation, for the fewest trials that pick well nine times in ten.
CAUTION, CAUTION_OF_THE_PICK = 1.6, 1.0
"""How many standard errors of luck a rival, and the pick, are allowed."""
FINEST = 0.4
"""As a share of the margin: a rival whose standard error is this small has run enough."""
NO_WORSE = 0.7
"""As a share of the margin: how far behind the best a cheaper one may be seen to lie."""
LEAST_NOISE = 0.02
GROWTH = 1.3

Costs = Sequence[float | None]


def pick(rates: Sequence[float], costs: Costs, margin: float) -> int:
    """The best; or the cheapest that is markedly cheaper, and well within the margin of it."""
    best = int(np.argmax(rates))
    bargains = [
        (cost, -rate, place)
        for place, (rate, cost) in enumerate(zip(rates, costs, strict=True))
        if rate >= rates[best] - margin * NO_WORSE and _is_cheaper(cost, costs[best])
    ]
    if not bargains:
        return best
    alike = [found for found in bargains if not _is_cheaper(min(bargains)[0], found[0])]
    return min(alike, key=lambda found: found[1:])[2]


def _is_cheaper(cost: float | None, other: float | None) -> bool:
    return cost is not None and bool(other) and cost * MARKED_RATIO <= (other or 0)


class Race:
    """Run the trials that are `wanted` and `record` them, until it is `over`.

    A candidate rests while it is out of reach of the pick, and runs again if the pick falls back.
    """

    def __init__(self, candidates: int, cases: int, margin: float) -> None:
        self._margin = margin
        self.wanted = np.zeros((candidates, cases), dtype=np.int64)
        """The trials in all, not those still to run."""
        self.wanted[:, :FIRST_CASES] = 1
        self.rates = np.zeros(candidates)
        """Made comparable, where the candidates ran different numbers of cases."""
        self.is_over = False

    def record(self, passes: Ints, costs: Costs, barred: Collection[int]) -> None:
        """Take in the passes among all the trials wanted. The `barred` cannot be chosen."""
        ran = self.wanted > 0
        sizes, by_case = ran.sum(axis=1), passes / np.maximum(self.wanted, 1)
        usual = by_case[sizes == sizes.max()].mean(axis=0)
        self.rates = ((by_case - usual) * ran).sum(axis=1) / sizes + usual.sum() / sizes.max()
        rates = np.where(np.isin(np.arange(len(ran)), list(barred)), -np.inf, self.rates)
        noise = _noise(passes, self.wanted)
        errors = np.sqrt((noise * ran / np.maximum(self.wanted, 1)).sum(axis=1)) / sizes
        picked = pick(rates.tolist(), costs, self._margin)
        at_most = rates + CAUTION * errors + CAUTION_OF_THE_PICK * errors[picked]
        is_cheaper = np.array([_is_cheaper(cost, costs[picked]) for cost in costs])
        rivals = (at_most > rates[picked] + self._margin) | (
            is_cheaper & (at_most > rates.max() - self._margin / 2)
        )
        rivals &= errors > self._margin * FINEST
        rivals &= self.wanted.sum(axis=1) < max(MOST_TRIALS_IN_ALL, len(noise))
        rivals[picked] = False
        self.is_over = not rivals.any()
        if not self.is_over:
            # The pick may only have been lucky, and its trials bear on every rival.
            is_unsure = 2 * errors[picked] ** 2 > errors[rivals].min() ** 2
            for place in [picked] if is_unsure else np.flatnonzero(rivals).tolist():
                _ask_for_more(self.wanted[place], noise)


def _ask_for_more(wanted: Ints, noise: Floats) -> None:
    """Every case once; after that, the noisier a case, the more trials."""
    total = int(wanted.sum())
    more = max(FIRST_CASES, int(total * (GROWTH - 1)))
    if total < len(wanted):
        wanted[: total + more] = 1
        return
    for _ in range(more):
        wanted[np.argmax(noise / (wanted * (wanted + 1)))] += 1


def _noise(passes: Ints, trials: Ints) -> Floats:
    """Each case's variance from trial to trial. Until it has repeats, candidates stand for them."""
    rates = passes / np.maximum(trials, 1)
    within, repeats = (passes * (1 - rates)).sum(axis=0), np.maximum(trials - 1, 0).sum(axis=0)
    entrants = (trials > 0).sum(axis=0)
    pooled = rates.sum(axis=0) / np.maximum(entrants, 1)
    across = entrants * pooled * (1 - pooled)
    usual = (across.sum() + 0.5) / max(1, (entrants - 1).clip(min=0).sum())
    guess = (across + usual) / np.maximum(entrants, 1)
    return np.asarray((within + 3 * guess) / (repeats + 3) + LEAST_NOISE)
