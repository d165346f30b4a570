"""How well a judge's labels match people's."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from workbench.judging.agreement_figures import (
    NO_VERDICT,
    AgreementFigures,
    OrderCounts,
    agreement_sheet,
    category,
)
from workbench.judging.label_files import LabelPair, LabelPairs, read_label_pairs, verdict_word
from workbench.judging.shown import Shown
from workbench.project import StrPath
from workbench.records.errors import InputError
from workbench.stats.agreement import kappa, kappa_interval, wilson
from workbench.views.sheet import Sheet

MOST_CATEGORIES = 200
SCORE = re.compile(r"0?\.\d*[1-9]\d*")
UNKNOWN = (NO_VERDICT, "unsure")


@dataclass(frozen=True, repr=False)
class Agreement(AgreementFigures, Shown):
    def sheet(self) -> Sheet:
        return agreement_sheet(self)


def agreement(
    human: Iterable[Any] | StrPath,
    judge: Iterable[Any] | StrPath | None = None,
    *,
    where: Mapping[str, object] | None = None,
    columns: Mapping[str, str] | None = None,
) -> Agreement:
    """Accuracy, Cohen's kappa, and the precision and recall of catching failures.

    Give two sequences of labels; a file with both; or two files, which are joined by id. Labels are
    booleans, 0 and 1, words such as "pass" and "fail", or any other categories. A blank from the
    judge counts as a disagreement; a pair whose human label is blank or "unsure" is left out.

    For files, `where` keeps the rows with these values, and `columns` names the columns `human`,
    `judge` and `id` where they are not found by themselves.
    """
    if isinstance(human, str | PathLike) and isinstance(judge, str | PathLike | None):
        groups = agreement_by(read_label_pairs(human, judge, columns or {}).where(where or {}))
        if len(groups) > 1:
            raise InputError(
                f"{human} holds the labels of {len(groups)} judges. Choose one, as in "
                f"where={{'judge': {next(iter(groups))!r}}}."
            )
        return next(iter(groups.values()))
    if where or columns:
        raise InputError("where= and columns= are for files. Leave them out with lists of labels.")
    return _of_labels(human, judge)


def agreement_by(pairs: LabelPairs, by: Sequence[str] = ()) -> dict[str, Agreement]:
    """One agreement for each judge in a file, and for each value of the `by` columns."""
    return {name: _of_rows(rows) for name, rows in pairs.grouped(by).items()}


def _of_rows(rows: Sequence[LabelPair]) -> Agreement:
    found = _of_labels([row.human for row in rows], [row.judge for row in rows])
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


def _of_labels(human: object, judge: object) -> Agreement:
    humans, judges = _categories(human, "human"), _categories(judge, "judge")
    if len(humans) != len(judges):
        raise InputError(
            f"There are {len(humans):,} human labels and {len(judges):,} judge labels. "
            "Give one of each for every item, in the same order."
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
    intervals = {name: wilson(figures[name], n) for name, (_, n) in shares.items() if n}
    return Agreement(
        count=len(pairs),
        accuracy=figures["accuracy"],
        kappa=kappa(table),
        precision=figures["precision"],
        recall=figures["recall"],
        intervals=intervals | {"kappa": kappa_interval(table)},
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
