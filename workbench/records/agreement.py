"""How well a judge's labels match the reference labels."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.records.findings import Interval
from workbench.records.hashing import jsonable

PASSES = ("pass", "passed", "true", "yes", "y", "1", "good", "correct", "ok", "success")
FAILS = ("fail", "failed", "false", "no", "n", "0", "bad", "incorrect", "wrong", "failure")
VERDICT_WORDS = dict.fromkeys(PASSES, "pass") | dict.fromkeys(FAILS, "fail")
BLANKS = ("", "nan", "<na>")
NO_VERDICT = "no verdict"


def category(label: object) -> str:
    """A label as text, so that 1, 1.0, True and " Pass" are one label."""
    plain = jsonable(label)
    if isinstance(plain, float) and plain.is_integer():
        plain = int(plain)
    text = "" if plain is None else str(plain).strip().casefold()
    text = text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text
    return NO_VERDICT if text in BLANKS else text


@dataclass(frozen=True, repr=False)
class AgreementFigures:
    """Precision and recall are of catching failures. A figure that does not exist is NaN."""

    count: int
    accuracy: float
    kappa: float
    precision: float
    recall: float
    intervals: Mapping[str, Interval]
    """At 95%, by the figure's name."""
    confusion: Mapping[str, Mapping[str, int]]
    """Counts by the reference label, then by the judge's."""
    disagreements: tuple[int, ...] = field(default=())
    """Positions in the two sequences."""
    left_out: int = 0
    """Pairs whose reference label is blank or unsure."""

    @property
    def failures(self) -> int:
        """How many the reference labels fail."""
        return sum(self.confusion.get("fail", {}).values())

    @property
    def figures(self) -> dict[str, float]:
        """The figures that exist, by name."""
        named = {name: getattr(self, name) for name in ("accuracy", "kappa", "precision", "recall")}
        return {name: value for name, value in named.items() if not math.isnan(value)}

    def to_dict(self) -> dict[str, Any]:
        return dict(jsonable(self))
