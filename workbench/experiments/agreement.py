"""How well a judge's labels match people's."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from workbench.records.agreement import NO_VERDICT, VERDICT_WORDS, AgreementFigures, category
from workbench.records.errors import InputError
from workbench.stats.agreement import kappa, kappa_interval, wilson

MOST_CATEGORIES = 200
UNKNOWN = (NO_VERDICT, "unsure")


class Agreement(AgreementFigures):
    def __repr__(self) -> str:
        return f"Agreement({self.count} labels: {self.figures})"


def agreement(human: Iterable[Any], judge: Iterable[Any]) -> Agreement:
    """Accuracy, Cohen's kappa, and the precision and recall of catching failures.

    Labels are booleans, 0 and 1, words such as "pass" and "fail", or any other categories. A blank
    from the judge counts as a disagreement; a pair whose human label is blank is left out.
    """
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


def _categories(labels: Iterable[Any], side: str) -> list[str]:
    if isinstance(labels, (str, bytes, Mapping, set)) or not isinstance(labels, Iterable):
        raise InputError(f"{side} is {labels!r:.80}. Give a list of labels, one for each item.")
    return [category(label) for label in labels]


def _as_verdicts(humans: list[str], judges: list[str]) -> tuple[list[str], list[str]]:
    """Spell passes and failures one way, unless 0 and 1 are two steps of a longer scale."""
    if any(name.isdecimal() and name not in VERDICT_WORDS for name in {*humans, *judges}):
        return humans, judges
    return [VERDICT_WORDS.get(h, h) for h in humans], [VERDICT_WORDS.get(j, j) for j in judges]


def _shares(counts: Counter[tuple[str, str]]) -> dict[str, tuple[int, int]]:
    caught = counts["fail", "fail"]
    return {
        "accuracy": (sum(n for (h, j), n in counts.items() if h == j), counts.total()),
        "precision": (caught, sum(n for (_, j), n in counts.items() if j == "fail")),
        "recall": (caught, sum(n for (h, _), n in counts.items() if h == "fail")),
    }


def _order(name: str) -> tuple[bool, bool, str]:
    return name != "pass", name == NO_VERDICT, name
