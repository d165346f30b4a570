"""Rewordings of a case say little more than the case does about cases beyond the suite."""

from collections.abc import Mapping, Sequence

import numpy as np

from workbench.records.case import Case
from workbench.stats.intervals import Floats

Families = Mapping[str, str]
"""By the id of each rewording, that of the case which it rewords."""


def families_of(cases: Mapping[str, Case]) -> Families:
    return {case_id: case.family for case_id, case in cases.items() if case.rewording_of}


def by_family(values: Floats, case_ids: Sequence[str], families: Families) -> Floats:
    """One value for each family: the mean of those of its cases."""
    if not families:
        return values
    places: dict[str, int] = {}
    members = [places.setdefault(families.get(case, case), len(places)) for case in case_ids]
    return np.asarray(np.bincount(members, values) / np.bincount(members)) if members else values
