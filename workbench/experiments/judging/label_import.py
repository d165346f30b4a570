"""Labels from a file, put into the store."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from workbench.experiments.judging.labels import (
    ReviewItem,
    check_name,
    items_of,
    judges_rows,
    label_row,
    refresh_standing,
    store_of,
    verdict_of,
)
from workbench.experiments.results import Result
from workbench.formats.label_files import text_of
from workbench.formats.labelled_outputs import LabelledOutput, read_labelled_outputs
from workbench.formats.results import cells as trial_cells
from workbench.project import StrPath
from workbench.records.errors import InputError, refuse
from workbench.records.labels import HUMAN, MODEL, Label
from workbench.records.secrets import Redactor
from workbench.store.labels import LabelRow, write_labels, write_sample


def import_labels(result: Result, path: StrPath, *, check: str | None = None) -> int:
    """Store a file's labels on this result's outputs, and return how many there were.

    A row has `case_id` and `label`, and `variant`, `trial` or `output` where the case has several
    answers. `probability` is its chance of having been drawn; without it, the rows are taken to be
    a random sample of the passes and a random sample of the failures.
    """
    record, name = result.record, check_name(result.record, check)
    items = [item for item in items_of(record) if item.trial.purpose == "measure"]
    by_case = defaultdict(list)
    for item in items:
        by_case[item.trial.case_id].append(item)
    matched, problems = [], []
    for row in read_labelled_outputs(path):
        try:
            matched.append((_match(row, by_case[text_of(row.fields.get("case_id"))]), row))
        except InputError as error:
            problems.append(f"{row.where}: {error}")
    refuse(problems)
    labels = one_label_each(matched)

    def stratum(item: ReviewItem) -> tuple[str, bool | None]:
        return item.trial.variant, verdict_of(item.trial, name)

    drawn, there = Counter(stratum(item) for item, _ in matched), Counter(map(stratum, items))
    chances = {
        item.draw: row.probability or min(1.0, drawn[stratum(item)] / there[stratum(item)])
        for item, row in matched
    }
    with store_of(record) as store:
        write_labels(store, [*imported_rows(labels, name), *judges_rows(i for i, _ in labels)])
        write_sample(store, name, chances)
    refresh_standing(result)
    return len(matched)


def one_label_each(
    matched: Iterable[tuple[ReviewItem, LabelledOutput]],
) -> list[tuple[ReviewItem, Label]]:
    """Each output once. Refuses one that is labelled in two ways."""
    first: dict[str, tuple[ReviewItem, LabelledOutput]] = {}
    refuse(
        f"{row.where} and {earlier.where} label the same output in two ways. Keep one."
        for item, row in matched
        if (earlier := first.setdefault(item.output, (item, row))[1]).label.label != row.label.label
    )
    return [(item, row.label) for item, row in first.values()]


def imported_rows(labels: Iterable[tuple[ReviewItem, Label]], check: str) -> list[LabelRow]:
    redact = Redactor()
    return [
        label_row(
            item,
            check,
            HUMAN if label.graded_by == HUMAN else MODEL,
            Label(label.label, redact(label.note), graded_by=label.graded_by),
        )
        for item, label in labels
    ]


def _match(row: LabelledOutput, items: Sequence[ReviewItem]) -> ReviewItem:
    fields = row.fields
    if not items:
        raise InputError(f"the run has no case {fields.get('case_id')!r}. Check 'case_id'.")
    if "variant" in fields:
        items = [item for item in items if item.trial.variant == text_of(fields["variant"])]
    if "trial" in fields:
        items = [item for item in items if item.trial.number == trial_cells.label(fields["trial"])]
    if "output" in fields:
        words = trial_cells.text(fields["output"]).split()
        items = [item for item in items if item.trial.output.split() == words]
    if not items:
        raise InputError("no trial of that case has this variant, number and output. Check them.")
    if len({item.output for item in items}) > 1:
        raise InputError("that case has several answers. Say which, with 'variant' and 'trial'.")
    return items[0]
