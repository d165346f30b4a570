"""How well a judge's labels match people's: the figures, and how they are shown."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench.judging.label_files import (
    NO_VERDICT,
    LabelPair,
    LabelPairs,
    category,
    verdict_word,
)
from workbench.records.errors import InputError
from workbench.records.findings import Interval
from workbench.stats.agreement import design_effect, kappa, kappa_interval, wilson
from workbench.views.figures import Figure
from workbench.views.headline import Headline
from workbench.views.sheet import Listing, Sheet, ShownAsSheet
from workbench.views.wording import count, listed, percent, percent_range

NAMES = {"accuracy": "agreement", "recall": "recall", "precision": "precision", "kappa": "kappa"}
READINGS = {
    "accuracy": "of the labels match",
    "recall": "of the failures are caught",
    "precision": "of the judge's fails are real",
    "kappa": "0 is chance, 1 is perfect",
}
MOST_CATEGORIES_SHOWN = 12
INTERVAL_KEY = "Brackets are 95% intervals."
MOST_CATEGORIES = 200
SCORE = re.compile(r"0?\.\d*[1-9]\d*")
UNKNOWN = (NO_VERDICT, "unsure")


@dataclass(frozen=True, slots=True)
class OrderCounts:
    """How a pairwise judge did on the items that it saw in both orders."""

    items: int
    correct: Mapping[str, int]
    """By order."""
    correct_in_both: int
    same_in_both: int


@dataclass(frozen=True, repr=False)
class Agreement(ShownAsSheet):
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
        """The figures as JSON data."""
        fields = {name: value for name, value in super().to_dict().items() if name != "items"}
        return fields | {"disagreements": self.disagreeing}

    @property
    def disagreeing(self) -> list[str | int]:
        """The disagreements by id, or failing that by position."""
        return [self.items[place] if self.items else place for place in self.disagreements]

    def sheet(self) -> Sheet:
        """What is displayed, as plain data."""
        agreed = self.count - len(self.disagreements)
        left_out = f"{self.left_out:,} with a blank or unsure human label are left out."
        differing = list(dict.fromkeys(map(str, self.disagreeing)))
        place = "on" if self.items else "at positions"
        return Sheet(
            Headline("plain", "AGREEMENT", f"{agreed:,} of {count(self.count, 'label')} match"),
            subject=f"They differ {place} {listed(differing, 8)}." if differing else "",
            warnings=[left_out] if self.left_out else [],
            figures=agreement_figures(self),
            listings=[confusion(self, "human"), *([_orders(self.orders)] if self.orders else [])],
            footer=INTERVAL_KEY,
        )


def agreement_figures(found: Agreement) -> list[Figure]:
    return [_figure(found, name) for name in NAMES if name in found.figures]


def confusion(found: Agreement, reference: str) -> Listing:
    names = list(found.confusion)[:MOST_CATEGORIES_SHOWN]
    rows = [
        [f"{reference}: {row}", *(f"{found.confusion[row][column]:,}" for column in names)]
        for row in names
        if any(found.confusion[row].values())
    ]
    return Listing("", ["", *(f"judge: {name}" for name in names)], rows)


def side_by_side(groups: Mapping[str, Agreement], what: str) -> Listing:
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


def _figure(found: Agreement, name: str) -> Figure:
    value, (low, high) = found.figures[name], found.intervals[name]
    return Figure(
        NAMES[name],
        _value(found, name),
        range=f"[{low:.3f}, {high:.3f}]" if name == "kappa" else percent_range((low, high)),
        reading=READINGS[name],
        point=max(0.0, value),
        interval=(max(0.0, low), max(0.0, high)),
    )


def _value(found: Agreement, name: str) -> str:
    if name not in found.figures:
        return ""
    return f"{found.kappa:.3f}" if name == "kappa" else percent(found.figures[name])


def _same(orders: OrderCounts | None) -> str:
    return f"{orders.same_in_both:,} of {orders.items:,}" if orders else ""


def _orders(orders: OrderCounts) -> Listing:
    counts = {f"correct, {order}": number for order, number in orders.correct.items()}
    counts |= {"correct in both": orders.correct_in_both, "same in both": orders.same_in_both}
    return Listing("", ["items", *counts], [[f"{n:,}" for n in (orders.items, *counts.values())]])


def agreement_by(pairs: LabelPairs, by: Sequence[str] = ()) -> dict[str, Agreement]:
    """One agreement for each judge in a file, and for each value of the `by` columns."""
    return {name: _of_rows(rows) for name, rows in pairs.grouped(by).items()}


def _of_rows(rows: Sequence[LabelPair]) -> Agreement:
    cases = [row.fields.get("case_id") or row.fields.get("case") or row.id for row in rows]
    found = agreement_of([row.human for row in rows], [row.judge for row in rows], cases)
    return replace(found, orders=_order_counts(rows), items=tuple(row.id for row in rows))


def _order_counts(rows: Sequence[LabelPair]) -> OrderCounts | None:
    """Where a pairwise judge saw each item in two orders, and labels name outputs, not places."""
    orders = sorted({row.order for row in rows})
    if len(orders) != 2:
        return None
    seen = {(row.id, row.order): (category(row.human), category(row.judge)) for row in rows}
    ids = [item for item in {row.id for row in rows} if all((item, o) in seen for o in orders)]
    both = [[seen[item, order] for order in orders] for item in ids]
    right = [[human == judge for human, judge in pair] for pair in both]
    return OrderCounts(
        items=len(both),
        correct={order: sum(pair[place] for pair in right) for place, order in enumerate(orders)},
        correct_in_both=sum(map(all, right)),
        same_in_both=sum(first[1] == second[1] for first, second in both),
    )


def agreement_of(human: object, judge: object, cases: Sequence[object] | None) -> Agreement:
    """The agreement of two lists of labels. `cases` gives each pair's case, if any is shared."""
    humans, judges = _categories(human, "human"), _categories(judge, "judge")
    if len(humans) != len(judges):
        raise InputError(
            f"There are {len(humans):,} human labels and {len(judges):,} judge labels. "
            "Give one of each for every item, in the same order."
        )
    if cases is not None and len(cases) != len(humans):
        raise InputError(
            f"There are {len(cases):,} cases for {len(humans):,} labels. Give one each."
        )
    humans, judges = _as_verdicts(humans, judges)
    pairs = {n: p for n, p in enumerate(zip(humans, judges, strict=True)) if p[0] not in UNKNOWN}
    if not pairs:
        raise InputError("There are no human labels to agree with. Give at least one.")
    counts = Counter(pairs.values())
    names = sorted({name for pair in counts for name in pair}, key=_order)
    if scores := [name for name in {*judges} - {*humans} if SCORE.fullmatch(name)]:
        raise InputError(
            f"The judge's labels hold scores, such as {min(scores)}. Turn them into pass and fail "
            "at a threshold of your choice."
        )
    if len(names) > MOST_CATEGORIES:
        raise InputError(
            f"There are {len(names):,} different labels; the limit is {MOST_CATEGORIES}. "
            "Give categories such as pass and fail, not scores or free text."
        )
    table = [[counts[row, column] for column in names] for row in names]
    shares = _shares(counts)
    figures = {name: part / whole if whole else math.nan for name, (part, whole) in shares.items()}
    agreed = [said == judged for said, judged in pairs.values()]
    effect = 1 if cases is None else design_effect([cases[n] for n in pairs], agreed)
    intervals = {name: wilson(figures[name], n / effect) for name, (_, n) in shares.items() if n}
    return Agreement(
        count=len(pairs),
        accuracy=figures["accuracy"],
        kappa=kappa(table),
        precision=figures["precision"],
        recall=figures["recall"],
        intervals=intervals
        | {"kappa": kappa_interval([[n / effect for n in row] for row in table])},
        confusion={row: {column: counts[row, column] for column in names} for row in names},
        disagreements=tuple(n for n, (said, judged) in pairs.items() if said != judged),
        left_out=len(humans) - len(pairs),
    )


def _categories(labels: object, side: str) -> list[str]:
    if isinstance(labels, (str, bytes, Mapping, set)) or not isinstance(labels, Iterable):
        raise InputError(f"{side} is {labels!r:.80}. Give a list of labels, one for each item.")
    return [category(label) for label in labels]


def _as_verdicts(humans: list[str], judges: list[str]) -> tuple[list[str], list[str]]:
    """Spell passes and failures one way, unless the words are steps of a longer scale."""
    spelt = {name: verdict_word(name) or name for name in {*humans, *judges}}
    others = set(spelt.values()) - {"pass", "fail", "error", *UNKNOWN}
    would_merge = any(len({spelt[n] for n in side}) < len(set(side)) for side in (humans, judges))
    if others and (would_merge or any(len(name) == 1 or name.isdecimal() for name in others)):
        return humans, judges
    return [spelt[name] for name in humans], [spelt[name] for name in judges]


def _shares(counts: Counter[tuple[str, str]]) -> dict[str, tuple[int, int]]:
    caught = counts["fail", "fail"]
    return {
        "accuracy": (sum(n for (h, j), n in counts.items() if h == j), counts.total()),
        "precision": (caught, sum(n for (_, j), n in counts.items() if j == "fail")),
        "recall": (caught, sum(n for (h, _), n in counts.items() if h == "fail")),
    }


def _order(name: str) -> tuple[bool, bool, str]:
    return name != "pass", name == NO_VERDICT, name
