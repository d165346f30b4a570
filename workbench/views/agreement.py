"""Agreement between a judge and its reference labels, as figures and a confusion matrix."""

from __future__ import annotations

from collections.abc import Mapping

from workbench.records.agreement import AgreementFigures, OrderCounts
from workbench.views.figures import Figure
from workbench.views.sheet import Listing, Sheet
from workbench.views.wording import count, listed, percent, percent_range

NAMES = {"accuracy": "agreement", "recall": "recall", "precision": "precision", "kappa": "kappa"}
READINGS = {
    "accuracy": "of the labels match",
    "recall": "of the failures are caught",
    "precision": "of the judge's fails are real",
    "kappa": "0 is chance, 1 is perfect",
}
MOST_CATEGORIES_SHOWN = 12
KEY = "Brackets are 95% intervals."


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
