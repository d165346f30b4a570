"""Matching a file's labels to a result's outputs, and putting them into the store."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.formats.cells import is_missing
from workbench.formats.files import suffix_of
from workbench.formats.results import recorded as trial_cells
from workbench.formats.tables import Table
from workbench.judging.answer_ids import outputs_named
from workbench.judging.label_files import text_of
from workbench.judging.labelled_outputs import (
    LabelledOutput,
    fields_of,
    is_review,
    labelled_outputs,
    read_outputs_table,
)
from workbench.judging.labels import (
    ReviewItem,
    check_name,
    items_of,
    judges_rows,
    label_row,
    measured_outputs,
    record_sample,
    refresh_standing,
    require_lasting_store,
    require_result,
    store_of,
    verdict_of,
)
from workbench.judging.review_page import PAGE_SUFFIXES
from workbench.project import StrPath
from workbench.records.errors import InputError, refuse
from workbench.records.labels import HUMAN, MODEL, Label
from workbench.records.run import RunRecord
from workbench.records.secrets import Redactor
from workbench.store.labels import LabelRow, reviewers, write_labels, write_sample
from workbench.studies.results import Result
from workbench.views.wording import one_line

Matched = list[tuple[ReviewItem, LabelledOutput]]
LONGEST_NAME = 100


def import_labels(
    result: Result, path: StrPath, *, check: str | None = None, reviewer: str | None = None
) -> int:
    """Store a file's labels on this result's outputs, and return how many there were.

    The file is stored whole or not at all, and importing it again changes nothing.

    Args:
        result: The run or comparison whose outputs were labelled.
        path: What a colleague sent back from `export_review`: the page's saved file, or the filled
            sheet. Or a table of your own with `case_id` and `label`, and with `variant`, `trial`
            or `output` where a case has several answers.
        check: The check that the labels are about. By default, the one that the review was made
            for, or else the whole trial.
        reviewer: The colleague whose labels these are. By default, the name in the file. Labels
            with no name, in a table of your own, are stored as yours.
    """
    require_result(result)
    require_lasting_store(result.record)
    if reviewer is not None and not (isinstance(reviewer, str) and reviewer.strip()):
        raise InputError(f"reviewer is {reviewer!r:.40}. Give the colleague's name.")
    if suffix_of(Path(path)) in PAGE_SUFFIXES:
        raise InputError(
            f"{path} is a page, and holds no labels. Ask your colleague to press 'Save my labels' "
            "on it, and to send the .json file that this makes."
        )
    table = read_outputs_table(path)
    store_labels = _import_review if is_review(table) else _import_table
    imported = store_labels(result, table, check, reviewer)
    refresh_standing(result)
    return imported


def _import_review(result: Result, table: Table, check: str | None, reviewer: str | None) -> int:
    record, outputs = result.record, measured_outputs(result.record)
    rows = {table.where(place): fields for place, fields in enumerate(fields_of(table))}
    ids = {
        where: text_of(fields.get("answer_id"))
        for where, fields in rows.items()
        if "answer_id" in fields or not is_missing(fields.get("label"))
    }
    name, found = outputs_named(result, outputs, ids, table.name)
    if check is not None and check_name(record, check) != name:
        raise InputError(f"{table.name} is a review of {name!r}, not {check!r}. Leave check= out.")
    given = labelled_outputs(table)
    names = _signatures(rows, reviewer, table.name)
    matched = [(outputs[found[row.where]][0], row) for row in given]
    _write(record, name, matched, [names[row.where] for row in given])
    record_sample(record, name, outputs, set(found.values()))
    return len(matched)


def _signatures(
    rows: Mapping[str, Mapping[str, Any]], reviewer: str | None, file: str
) -> dict[str, str]:
    """Each row's reviewer. A name written once, on any row, signs the whole sheet."""
    written = {where: reviewer or text_of(row.get("reviewer")) for where, row in rows.items()}
    names = list(filter(None, written.values()))
    if not names:
        raise InputError(
            f"{file} does not say whose labels these are. Give reviewer='their name' (in a "
            "terminal, --reviewer), or fill in the column 'your name'."
        )
    if len(set(map(_same_name, names))) > 1:
        refuse(
            f"{where} has a label and no name, in a file with several names. Say whose it is."
            for where, name in written.items()
            if not name and not is_missing(rows[where].get("label"))
        )
    return {where: name or names[0] for where, name in written.items()}


def _import_table(result: Result, table: Table, check: str | None, reviewer: str | None) -> int:
    record, name = result.record, check_name(result.record, check)
    items = [item for item in items_of(record) if item.trial.purpose == "measure"]
    by_case = defaultdict(list)
    for item in items:
        by_case[item.trial.case_id].append(item)
    matched, problems = [], []
    given = labelled_outputs(table)
    if not any("case_id" in row.fields for row in given):
        raise InputError(
            f"{table.name} names no case or answer for its labels. It needs a column 'case_id' "
            "or, in a colleague's review, the column 'answer id' as it was sent."
        )
    for row in given:
        try:
            matched.append((_match(row, by_case[text_of(row.fields.get("case_id"))]), row))
        except InputError as error:
            problems.append(f"{row.where}: {error}")
    refuse(problems)

    def stratum(item: ReviewItem) -> tuple[str, bool | None]:
        return item.trial.variant, verdict_of(item.trial, name)

    drawn, there = Counter(stratum(item) for item, _ in matched), Counter(map(stratum, items))
    chances = {
        item.draw: row.probability or min(1.0, drawn[stratum(item)] / there[stratum(item)])
        for item, row in matched
    }
    _write(record, name, matched, [reviewer or text_of(r.fields.get("reviewer")) for r in given])
    with store_of(record) as store:
        write_sample(store, name, chances)
    return len(matched)


def _write(record: RunRecord, check: str, matched: Matched, names: Sequence[str]) -> None:
    """Store each row's label under its name, spelt as the store first had it."""
    with store_of(record) as store:
        spelt = {_same_name(name): name for name in reviewers(store)}
        signed = []
        for (item, row), name in zip(matched, Redactor()(list(names)), strict=True):
            known = spelt.setdefault(_same_name(name), one_line(name, LONGEST_NAME))
            label = replace(row.label, reviewer=known if row.label.graded_by == HUMAN else "")
            signed.append((item, replace(row, label=label)))
        labels = one_label_each(signed)
        write_labels(store, [*imported_rows(labels, check), *judges_rows(i for i, _ in labels)])


def _same_name(name: str) -> str:
    """Capitals and spacing do not make another person."""
    return unicodedata.normalize("NFKC", one_line(name, LONGEST_NAME)).casefold()


def read_labelled_outputs(path: StrPath) -> list[LabelledOutput]:
    """The labelled rows of a file that stands by itself, with no result to import it into."""
    table = read_outputs_table(path)
    if is_review(table):
        raise InputError(
            f"{path} is a colleague's review. Load it with wb.import_labels(result, path), and "
            "then give wb.calibrate the result."
        )
    return labelled_outputs(table)


def one_label_each(
    matched: Iterable[tuple[ReviewItem, LabelledOutput]],
) -> list[tuple[ReviewItem, Label]]:
    """Each person's label on each output, once. Refuses two that contradict each other."""
    first: dict[tuple[str, str], tuple[ReviewItem, LabelledOutput]] = {}
    problems = []
    for item, row in matched:
        _, earlier = first.setdefault((item.output, row.label.reviewer), (item, row))
        if earlier.label.label != row.label.label:
            both = f"{row.where} and {earlier.where}"
            problems.append(f"{both} label the same output in two ways. Keep one.")
    refuse(problems)
    return [(item, row.label) for item, row in first.values()]


def imported_rows(labels: Iterable[tuple[ReviewItem, Label]], check: str) -> list[LabelRow]:
    """The labels as rows for the store, with any key in a note masked."""
    redact = Redactor()
    return [
        label_row(
            item,
            check,
            HUMAN if label.graded_by == HUMAN else MODEL,
            replace(label, note=redact(label.note)),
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
