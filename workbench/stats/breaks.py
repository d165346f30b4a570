"""What one case's trials say about a break: odds that steer, and evidence that convicts.

A row of counts is baseline passes, baseline failures, candidate passes, candidate failures. The
priors here decide where trials go and how much power they have. No false-alarm rate rests on them.
"""

from __future__ import annotations

import numpy as np

from workbench.stats.rates import Floats, Mask

_RATES = np.array([0.005, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.995])
# Most real cases nearly always pass or nearly always fail. The weights were tuned by simulation,
# for the most breaks found in the fewest trials over reliable, mixed and flaky suites.
_UNCHANGED = np.array([0.787, 0.03, 0.016, 0.016, 0.005, 0.005, 0.008, 0.011, 0.122])
_BEFORE_A_BREAK = np.array([0, 0, 0, 0.002, 0.01, 0.025, 0.04, 0.105, 0.818])
_AFTER_A_BREAK = np.array([0.35, 0.09, 0.27, 0.125, 0.135, 0.02, 0.01, 0, 0])
_SMALLEST_BREAK = 0.19


def _log_chances(baseline: Floats, candidate: Floats) -> Floats:
    return np.log([baseline, 1 - baseline, candidate, 1 - candidate])


_weights = np.outer(_BEFORE_A_BREAK, _AFTER_A_BREAK)
_weights *= np.subtract.outer(_RATES, _RATES) >= _SMALLEST_BREAK
_before, _after = (_RATES[index] for index in np.nonzero(_weights))
_BREAK_PRIOR = np.log(_weights[_weights > 0] / _weights.sum())
_BROKEN = _log_chances(_before, _after)
_MIDWAY = _log_chances((_before + _after) / 2, (_before + _after) / 2)
_SAME = _log_chances(_RATES, _RATES)


def log_odds(counts: Floats) -> Floats:
    """The log Bayes factor of a break against no change."""
    return _log_sum(_broken(counts)) - _log_sum(_same(counts))


def baseline_tells_more(counts: Floats) -> Mask:
    """Whether a break and no change disagree most about the baseline's next trial."""
    broken, same = _shares(_broken(counts)), _shares(_same(counts))
    overlap = np.sqrt((broken @ np.exp(_BROKEN).T) * (same @ np.exp(_SAME).T))
    return np.asarray(overlap[:, :2].sum(axis=1) < overlap[:, 2:].sum(axis=1))


def log_evidence(earlier: Floats, pairs: Floats) -> Floats:
    """The log of an e-process against "the candidate is no worse", on fresh `pairs` of trials.

    Each break is scored against both sides passing at the rate midway between its two. For a pair
    that ratio has a mean of at most 1 whenever the candidate is no worse, whatever the true rates.
    The `earlier` counts only choose how to mix the breaks.
    """
    mixture = _broken(earlier)
    return _log_sum(mixture + pairs @ (_BROKEN - _MIDWAY)) - _log_sum(mixture)


def convicted(log_e: Floats, weights: Floats, alpha: float) -> Mask:
    """The cases for which every set that holds them has a weighted mean e-value of 1 / alpha.

    The set of unchanged cases ever reaches that with a chance of at most alpha (Ville's
    inequality), so that bounds the chance of any false conviction, however often one looks.
    """
    surplus = weights * (np.exp(np.minimum(log_e, 500)) - 1 / alpha)
    return np.asarray(surplus >= -surplus[surplus < 0].sum())


def _broken(counts: Floats) -> Floats:
    return np.asarray(counts @ _BROKEN + _BREAK_PRIOR)


def _same(counts: Floats) -> Floats:
    return np.asarray(counts @ _SAME + np.log(_UNCHANGED))


def _log_sum(logs: Floats) -> Floats:
    return np.asarray(np.logaddexp.reduce(logs, axis=1))


def _shares(logs: Floats) -> Floats:
    return np.asarray(np.exp(logs - _log_sum(logs)[:, None]))
