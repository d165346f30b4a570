"""What a set of held-out cases can prove at best."""

from __future__ import annotations

import itertools
from functools import cache

import numpy as np

from workbench.stats.intervals import paired_interval


@cache
def fewest_gains(cases: int) -> int:
    """How many cases must go from failing to passing for "better". It may be more than `cases`."""

    def is_enough(gains: int) -> bool:
        after = np.arange(max(cases, gains)) < gains
        return paired_interval(np.zeros(after.size), after)[0] > 0

    return next(filter(is_enough, itertools.count(1)))
