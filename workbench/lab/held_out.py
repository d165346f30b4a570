"""Which cases are kept back while a prompt is tuned on the others, and what they can prove."""

import itertools
from collections.abc import Sequence
from functools import cache

import numpy as np

from workbench.records.case import Case
from workbench.records.hashing import digest
from workbench.stats.intervals import paired_interval

SPLIT_NAMES = (("test", "heldout", "holdout"), ("val", "valid", "validation"))
SHARE = 0.3
FEWEST_TO_SPLIT = 8


def held_out_ids(cases: Sequence[Case]) -> set[str]:
    """The `test` split, else the `validation` split, else about 30% of the cases.

    That choice goes by each id alone, so a case does not change sides as the suite grows.
    """
    for names in SPLIT_NAMES:
        marked = {
            c.id for c in cases if "".join(filter(str.isalpha, c.split or "")).lower() in names
        }
        if 0 < len(marked) < len(cases):
            return marked
    if len(cases) < FEWEST_TO_SPLIT:
        return set()
    draws = {case.id: int(digest(case.id), 16) % 10_000 / 10_000 for case in cases}
    lowest, *_, highest = sorted(draws, key=draws.__getitem__)
    return {lowest, *(case_id for case_id, draw in draws.items() if draw < SHARE)} - {highest}


@cache
def fewest_gains(cases: int) -> int:
    """How many cases must go from failing to passing for "better". It may be more than `cases`."""

    def is_enough(gains: int) -> bool:
        after = np.arange(max(cases, gains)) < gains
        return paired_interval(np.zeros(after.size), after)[0] > 0

    return next(filter(is_enough, itertools.count(1)))
