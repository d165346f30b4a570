"""Who labelled a run's answers, and where they disagree with each other and with the graders."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

from workbench.formats.results.exports import exact_frame
from workbench.judging.labels import (
    ReviewItem,
    check_name,
    items_of,
    require_result,
    store_of,
    verdict_of,
)
from workbench.records.gate import OVERALL
from workbench.records.labels import HUMAN, WORDS, Label, Word, combined
from workbench.store.labels import read_every_label
from workbench.studies.results import Result
from workbench.views.headline import Headline
from workbench.views.sheet import Listing, Sheet, ShownAsSheet
from workbench.views.wording import count, listed, one_line, percent

if TYPE_CHECKING:
    import pandas as pd

YOU = "(you)"
COLUMNS = (
    *("case_id", "variant", "trial", "output", "check", "grader"),
    *("reviewer", "label", "note", "counts_as", "disputed"),
)


@dataclass(frozen=True, slots=True)
class ReviewedAnswer:
    """One distinct output, and what each person said of it."""

    item: ReviewItem
    check: str
    labels: Mapping[str, Label]
    """By the person's name. The user's own is under "(you)"."""

    @property
    def grader(self) -> bool | None:
        """Whether the graders passed it."""
        return verdict_of(self.item.trial, self.check)

    @property
    def counts_as(self) -> Word:
        """The one label that agreement, calibration and the true pass rate use."""
        return combined(list(self.labels.values())).label

    @property
    def is_disputed(self) -> bool:
        """Whether one person passed it and another failed it."""
        return {True, False} <= {label.passed for label in self.labels.values()}


@dataclass(frozen=True, repr=False)
class Reviews(ShownAsSheet):
    """People's labels on one result, person by person."""

    answers: Sequence[ReviewedAnswer]

    @property
    def reviewers(self) -> list[str]:
        """The names of those who gave a label."""
        return sorted({name for answer in self.answers for name in answer.labels})

    @property
    def disagreements(self) -> list[ReviewedAnswer]:
        """The answers that one person passed and another failed."""
        return [answer for answer in self.answers if answer.is_disputed]

    def to_frame(self) -> pd.DataFrame:
        """One row for each person's label on each answer."""
        rows = self._rows()
        return exact_frame({name: [row[name] for row in rows] for name in COLUMNS})

    def to_dict(self) -> dict[str, Any]:
        """The names, the number of disagreements and the rows of `to_frame`, as JSON data."""
        found = {"reviewers": self.reviewers, "disagreements": len(self.disagreements)}
        return found | {"labels": self._rows()}

    def _rows(self) -> list[dict[str, Any]]:
        rows = []
        for answer in self.answers:
            trial = answer.item.trial
            about = trial.case_id, trial.variant, trial.number, trial.output, answer.check
            for name, label in answer.labels.items():
                said = name, label.label, label.note, answer.counts_as, answer.is_disputed
                rows.append(dict(zip(COLUMNS, (*about, _word(answer.grader), *said), strict=True)))
        return rows

    def sheet(self) -> Sheet:
        """What is displayed, as plain data."""
        if not self.answers:
            how = "Send a file from wb.export_review, and give what comes back to wb.import_labels."
            return Sheet(
                Headline("plain", "NO LABELS YET", "nobody has labelled these answers"), how
            )
        names, split = self.reviewers, self.disagreements
        overruled = [a for a in self.answers if {a.counts_as, _word(a.grader)} == {"pass", "fail"}]
        labelled = f"{listed(names)} labelled {count(len(self.answers), 'answer')}"
        headline = Headline("plain", "REVIEWED", labelled)
        if split:
            headline = Headline("open", "PEOPLE DISAGREE", f"on {count(len(split), 'answer')}")
        tied = sum(answer.counts_as == "unsure" for answer in split)
        settle = (
            f"The figures leave out {count(tied, 'answer')} with as many passes as fails. To "
            "settle one, label it yourself in wb.Labeler(result)."
        )
        people = [_person(name, self.answers) for name in names]
        pairs = [row for pair in combinations(names, 2) if (row := _pair(*pair, self.answers))]
        return Sheet(
            headline,
            subject=f"{labelled}." if split else "",
            warnings=[settle] if tied else [],
            listings=[
                Listing("", ("Person", "Pass", "Fail", "Unsure", "Match the graders"), people),
                Listing("", ("Two people", "Match each other"), pairs),
                _listing("on which people disagree", split),
                _listing("on which people overrule the graders", overruled),
            ],
        )


def _word(verdict: bool | None) -> str:
    return "error" if verdict is None else WORDS[verdict]


def _person(name: str, answers: Sequence[ReviewedAnswer]) -> list[str]:
    said = [(a.labels[name].passed, a.grader) for a in answers if name in a.labels]
    counts = (sum(passed is verdict for passed, _ in said) for verdict in WORDS)
    return [name, *(f"{number:,}" for number in counts), _share(said)]


def _pair(one: str, other: str, answers: Sequence[ReviewedAnswer]) -> list[str]:
    shared = [a.labels for a in answers if one in a.labels and other in a.labels]
    share = _share([(labels[one].passed, labels[other].passed) for labels in shared])
    return [f"{one} and {other}", share] if share else []


def _share(pairs: Sequence[tuple[bool | None, bool | None]]) -> str:
    """How many agree, of the pairs in which both sides said pass or fail."""
    same = [first is second for first, second in pairs if None not in (first, second)]
    return f"{sum(same):,} of {len(same):,} ({percent(sum(same) / len(same))})" if same else ""


def _listing(which: str, answers: Sequence[ReviewedAnswer]) -> Listing:
    rows = [
        (
            a.item.trial.case_id + ("" if a.check == OVERALL else f" ({a.check})"),
            f"graders: {_word(a.grader)}; "
            + "; ".join(
                f"{name}: {own.label}" + (f" ({own.note})" if own.note else "")
                for name, own in a.labels.items()
            ),
            one_line(a.item.trial.output, 120),
        )
        for a in answers
    ]
    title = f"{count(len(rows), 'answer')} {which}"
    return Listing(title, ("Case", "Labels", "Answer"), rows, [a.item.trial for a in answers])


def reviews(result: Result, *, check: str | None = None) -> Reviews:
    """Show each person's labels on a result, and where people disagree. It calls no model.

    Args:
        result: The run or comparison whose answers were labelled.
        check: Show only the labels on this check. By default, all of them.
    """
    require_result(result)
    with store_of(result.record) as store:
        given = read_every_label(store, check and check_name(result.record, check))
    by_output: defaultdict[str, dict[str, dict[str, Label]]] = defaultdict(dict)
    for (output, name), labels in given.items():
        if people := {own.reviewer or YOU: own for own in labels if own.graded_by == HUMAN}:
            by_output[output][name] = dict(sorted(people.items()))
    items = {item.output: item for item in items_of(result.record)} if by_output else {}
    return Reviews(
        [
            ReviewedAnswer(item, name, labels)
            for output, item in items.items()
            for name, labels in by_output.get(output, {}).items()
        ]
    )
