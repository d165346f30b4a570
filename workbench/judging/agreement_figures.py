"""How well a judge's labels match the reference labels: the figures, and how they are shown."""

import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.records.findings import Interval
from workbench.records.hashing import jsonable
from workbench.views.figures import Figure
from workbench.views.sheet import Listing, Sheet
from workbench.views.wording import count, listed, percent, percent_range

BLANKS = ("", "nan", "<na>", "n/a", "#n/a", "-")
NO_VERDICT = "no verdict"
NAMES = {"accuracy": "agreement", "recall": "recall", "precision": "precision", "kappa": "kappa"}
READINGS = {
    "accuracy": "of the labels match",
    "recall": "of the failures are caught",
    "precision": "of the judge's fails are real",
    "kappa": "0 is chance, 1 is perfect",
}
MOST_CATEGORIES_SHOWN = 12
KEY = "Brackets are 95% intervals."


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


def agreement_sheet(found: AgreementFigures) -> Sheet:
    agreed = found.count - len(found.disagreements)
    left_out = f"{found.left_out:,} with a blank or unsure human label are left out."
    differing = list(dict.fromkeys(map(str, found.disagreeing)))
    place = "on" if found.items else "at positions"
    return Sheet(
        ("AGREEMENT", f"{agreed:,} of {count(found.count, 'label')} match", "plain"),
        subject=f"They differ {place} {listed(differing, 8)}." if differing else "",
        warnings=[left_out] if found.left_out else [],
        figures=agreement_figures(found),
        listings=[confusion(found, "human"), *([_orders(found.orders)] if found.orders else [])],
        footer=KEY,
    )


def agreement_figures(found: AgreementFigures) -> list[Figure]:
    return [_figure(found, name) for name in NAMES if name in found.figures]


def confusion(found: AgreementFigures, reference: str) -> Listing:
    names = list(found.confusion)[:MOST_CATEGORIES_SHOWN]
    rows = [
        [f"{reference}: {row}", *(f"{found.confusion[row][column]:,}" for column in names)]
        for row in names
        if any(found.confusion[row].values())
    ]
    return Listing("", ["", *(f"judge: {name}" for name in names)], rows)


def side_by_side(groups: Mapping[str, AgreementFigures], what: str) -> Listing:
    """One line for each judge or group."""
    rows = [
        [
            name,
            f"{found.count:,}",
            *(_value(found, figure) for figure in NAMES),
            _same(found.orders),
        ]
        for name, found in groups.items()
    ]
    header = [what, "labels", *NAMES.values(), "same in both orders"]
    width = len(header) if any(row[-1] for row in rows) else -1
    return Listing("", header[:width], [row[:width] for row in rows])


def _figure(found: AgreementFigures, name: str) -> Figure:
    value, (low, high) = found.figures[name], found.intervals[name]
    return Figure(
        NAMES[name],
        _value(found, name),
        range=f"[{low:.3f}, {high:.3f}]" if name == "kappa" else percent_range((low, high)),
        reading=READINGS[name],
        point=max(0.0, value),
        interval=(max(0.0, low), max(0.0, high)),
    )


def _value(found: AgreementFigures, name: str) -> str:
    if name not in found.figures:
        return ""
    return f"{found.kappa:.3f}" if name == "kappa" else percent(found.figures[name])


def _same(orders: OrderCounts | None) -> str:
    return f"{orders.same_in_both:,} of {orders.items:,}" if orders else ""


def _orders(orders: OrderCounts) -> Listing:
    counts = {f"correct, {order}": number for order, number in orders.correct.items()}
    counts |= {"correct in both": orders.correct_in_both, "same in both": orders.same_in_both}
    return Listing("", ["items", *counts], [[f"{n:,}" for n in (orders.items, *counts.values())]])
