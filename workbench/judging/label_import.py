"""A file of labels on outputs, read and put into the store."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.formats.cells import is_blank, is_missing, parse_number, plain_name
from workbench.formats.columns import match_columns, names_in
from workbench.formats.results import recorded as trial_cells
from workbench.judging.label_files import (
    LIKELY,
    VERDICTS,
    plain_rows,
    read_labels_table,
    text_of,
    verdict_word,
)
from workbench.judging.labels import (
    ReviewItem,
    check_name,
    items_of,
    judges_rows,
    label_row,
    refresh_standing,
    store_of,
    verdict_of,
)
from workbench.project import StrPath
from workbench.records.case import Case
from workbench.records.errors import InputError, refuse
from workbench.records.hashing import digest
from workbench.records.labels import HUMAN, MODEL, Label
from workbench.records.secrets import Redactor
from workbench.records.trial import Trial
from workbench.store.labels import LabelRow, write_labels, write_sample
from workbench.studies.results import Result

COLUMNS = {
    "label": (*LIKELY["human"], "label", "verdict"),
    "case_id": ("case_id", "case", *LIKELY["id"]),
    "input": ("input", "question", "prompt", "query"),
    "output": ("output", "answer", "response", "actual_output"),
    "expected": ("expected", "reference", "expected_output"),
    "note": ("note", "notes", "comment", "human_note"),
    "graded_by": ("labelled_by", "labeled_by", "graded_by"),
    **{name: (name,) for name in ("variant", "trial", "probability", "rubric", "tool_calls")},
}


@dataclass(frozen=True, slots=True)
class LabelledOutput:
    label: Label
    where: str
    fields: Mapping[str, Any]
    """Those of `COLUMNS` that the row has."""
    row: Mapping[str, Any]
    probability: float | None

    def case_and_trial(self) -> tuple[Case, Trial]:
        """The row as something to judge."""
        fields = self.fields
        if "output" not in fields:
            raise InputError(f"{self.where} has no 'output' for the judge to read. Add one.")
        asked = fields.get("input", "")
        known = {name: fields[name] for name in ("expected", "rubric") if name in fields}
        case_id = text_of(fields.get("case_id")) or digest(asked or fields["output"])[:8]
        others = {name: value for name, value in self.row.items() if not is_blank(value)}
        case = Case.read({"id": case_id, "input": asked, **known, "metadata": others}, self.where)
        calls = trial_cells.tool_calls(fields.get("tool_calls"))
        return case, Trial(
            "labels",
            case_id,
            1,
            output=trial_cells.text(fields["output"]),
            tool_calls=calls if isinstance(calls, tuple) else (),
        )


def read_labelled_outputs(path: StrPath) -> list[LabelledOutput]:
    """The rows that have a label. A row with no `labelled_by` is taken to be a person's."""
    table = read_labels_table(path, [*VERDICTS, *names_in(COLUMNS)])
    headers = match_columns(table.columns, COLUMNS)
    refuse(f"{path} has two columns for {f!r}. Rename one." for f in headers if headers[f][1:])
    columns = {field: plain_name(header) for field, [header] in headers.items()}
    if "label" not in columns:
        raise InputError(f"{path} has no column 'label'. Add one, with pass or fail on each row.")
    if columns.get("graded_by") == "graded_by" and "outcome" in table.columns:
        del columns["graded_by"]  # in an export of trials, it names the check's grader
    found, problems = [], []
    for place, row in enumerate(plain_rows(table)):
        fields = {
            field: row[column]
            for field, column in columns.items()
            if not is_blank(row.get(column)) or (field == "output" and column in row)
        }
        if not is_missing(fields.get("label")):
            try:
                label, chance = _label(fields), _probability(fields)
                found.append(LabelledOutput(label, table.where(place), fields, row, chance))
            except InputError as error:
                problems.append(f"{table.where(place)}: {error}")
    refuse(problems if found or problems else [f"{path} has no labels. Fill in pass or fail."])
    return found


def _label(fields: Mapping[str, Any]) -> Label:
    if (word := verdict_word(fields["label"])) is None:
        raise InputError(f"the label is {fields['label']!r:.60}. Write pass, fail or unsure.")
    by = text_of(fields.get("graded_by", HUMAN))
    by = HUMAN if by.casefold() == HUMAN else by
    return Label(word, text_of(fields.get("note")), graded_by=by)


def _probability(fields: Mapping[str, Any]) -> float | None:
    chance = parse_number(fields.get("probability"))
    if chance is not None and not 0 < chance <= 1:
        raise InputError(f"the probability is {chance:g}. Give more than 0, and at most 1.")
    return chance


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
