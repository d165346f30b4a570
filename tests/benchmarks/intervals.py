"""Coverage and power of the fixed-sample intervals, on suites drawn from per-case rates."""

import numpy as np
from scipy.special import stdtrit

from workbench.stats.intervals import mean_interval, paired_interval


def simulate(rates, cases, trials, runs):
    """Each run draws cases and two models (rows of `rates`), and reruns the first model too."""
    rng = np.random.default_rng([cases, trials])
    truth = rates.mean(axis=1)
    rate_covered = covered = alarms = found = found_by_t = 0
    for _ in range(runs):
        old, new = rng.choice(len(rates), 2, replace=False)
        chosen = rng.choice(rates.shape[1], cases)
        before, again, after = rng.binomial(trials, rates[[old, old, new]][:, chosen]) / trials
        low, high = mean_interval(before)
        rate_covered += low <= truth[old] <= high
        low, high = paired_interval(before, again)
        alarms += not low <= 0 <= high
        low, high = paired_interval(before, after)
        covered += low <= truth[new] - truth[old] <= high
        found += low > 0 if truth[new] > truth[old] else high < 0
        gains = (after - before) * np.sign(truth[new] - truth[old])
        found_by_t += gains.mean() > stdtrit(cases - 1, 0.975) * gains.std(ddof=1) / np.sqrt(cases)
    return {
        "rate covered": rate_covered / runs,
        "difference covered": covered / runs,
        "false verdict": alarms / runs,
        "power against t": found / found_by_t,
    }
