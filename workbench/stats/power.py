"""What a suite can detect, and what more cases or more trials would be likely to show."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from workbench.stats.intervals import Floats, change_interval

POWER = 0.8
MOST_CASES = 100_000
MOST_TRIALS = 50

_LIKELY = float(ndtri(POWER))
_LIKELY_BOTH_WAYS = float(ndtri((1 + POWER) / 2))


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


@dataclass(frozen=True)
class Forecast:
    """Projects the per-case `changes` onto a larger run, supposing that their mean is true."""

    changes: Floats
    noise: float
    """The part of their variance that comes from trials, and so shrinks with more of them."""
    confidence: float
    margin: float

    def cases_needed(self) -> int | None:
        """How many cases in all would probably give a verdict."""
        return _least(
            range(len(self.changes) + 1, MOST_CASES),
            lambda cases: self._likely(self.changes, cases, np.sqrt(self.changes.var() / cases)),
        )

    def trials_needed(self, trials: int) -> int | None:
        """How many trials a case in all, up from `trials`, would probably give a verdict."""

        def enough(total: int) -> bool:
            changes, wobble = self._repeated(total / trials)
            return self._likely(changes, len(changes), wobble)

        return _least(range(trials + 1, MOST_TRIALS + 1), enough)

    def could_settle(self, factor: float) -> bool:
        """Whether `factor` times the trials might, with some luck, give a verdict."""
        changes, wobble = self._repeated(factor)
        return self._settled(changes, len(changes), -wobble, -wobble)

    def _repeated(self, factor: float) -> tuple[Floats, float]:
        """The changes with less noise in them, and how far their mean may move on the way."""
        variance, mean = self.changes.var(), self.changes.mean()
        removed = self.noise * (1 - 1 / factor)
        kept = max(variance - removed, variance / factor) / variance if variance else 1.0
        return mean + (self.changes - mean) * np.sqrt(kept), np.sqrt(removed / len(self.changes))

    def _likely(self, changes: Floats, cases: int, wobble: float) -> bool:
        return self._settled(changes, cases, _LIKELY * wobble, _LIKELY_BOTH_WAYS * wobble)

    def _settled(self, changes: Floats, cases: int, shrink: float, grow: float) -> bool:
        """Whether a difference shows though it shrinks, or stays in the margin though it grows."""
        size = abs(changes.mean())
        levels, counts = np.unique(changes * (-1 if changes.mean() < 0 else 1), return_counts=True)

        def interval(shift: float) -> tuple[float, float]:
            moved = np.clip(levels + max(shift, -size), -1, 1)
            return change_interval(moved, counts / len(changes), cases, self.confidence)

        return interval(-shrink)[0] > 0 or max(np.abs(interval(grow))) <= self.margin


def _least(options: range, enough: Callable[[int], bool]) -> int | None:
    index = bisect_left(options, True, key=enough)
    return options[index] if index < len(options) else None
