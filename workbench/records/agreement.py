"""How well a judge's labels match the reference labels."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.records.findings import Interval
from workbench.records.hashing import jsonable

BLANKS = ("", "nan", "<na>", "n/a", "#n/a", "-")
NO_VERDICT = "no verdict"


def category(label: object) -> str:
    """A label as text, so that 1, 1.0, True and " Pass" are one label."""
    plain = jsonable(label)
    if isinstance(plain, float) and plain.is_integer():
        plain = int(plain)
    text = "" if plain is None else unicodedata.normalize("NFKC", str(plain))
    text = text.strip().casefold().removesuffix(".")
    text = text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text
    return NO_VERDICT if text in BLANKS else text


@dataclass(frozen=True, slots=True)
class OrderCounts:
    """How a pairwise judge did on the items that it saw in both orders."""

    items: int
    correct: Mapping[str, int]
    """By order."""
    correct_in_both: int
    same_in_both: int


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
    disagreements: tuple[int, ...] = ()
    """Positions in the two sequences."""
    left_out: int = 0
    """Pairs whose reference label is blank or unsure."""
    items: tuple[str, ...] = ()
    """The id at each position, where the labels came from a file."""
    orders: OrderCounts | None = None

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
        fields = {name: value for name, value in jsonable(self).items() if name != "items"}
        return fields | {"disagreements": self.disagreeing}

    @property
    def disagreeing(self) -> list[str | int]:
        """The disagreements by id, or failing that by position."""
        return [self.items[place] if self.items else place for place in self.disagreements]
