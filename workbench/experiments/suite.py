"""A suite as a value, for pytest to collect."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Unpack

from workbench.experiments.experiment_file import Experiment
from workbench.formats.cases.dataset import Dataset
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.options import OptionArguments
from workbench.records.variant import Variant


def suite(
    cases: Iterable[Case], *variants: Variant, **options: Unpack[OptionArguments]
) -> Experiment:
    """What `run` or `compare` would run. Named `test_...` in a test file, it becomes tests."""
    if not variants:
        raise InputError("A suite needs a variant: wb.suite(cases, variant).")
    return Experiment(cases if isinstance(cases, Dataset) else Dataset(cases), variants, options)
