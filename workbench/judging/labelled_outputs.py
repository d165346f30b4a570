"""Reading a file in which each row labels one output."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.formats.cells import is_blank, is_missing, parse_number, plain_name
from workbench.formats.columns import match_columns, names_in
from workbench.formats.results import recorded as trial_cells
from workbench.formats.tables import Table
from workbench.judging.answer_ids import AnswerId
from workbench.judging.label_files import (
    LIKELY,
    VERDICTS,
    plain_rows,
    read_labels_table,
    text_of,
    verdict_word,
)
from workbench.project import StrPath
from workbench.records.case import Case
from workbench.records.errors import InputError, refuse
from workbench.records.hashing import digest
from workbench.records.labels import HUMAN, Label
from workbench.records.trial import Trial

COLUMNS = {
    "label": (*LIKELY["human"], "label", "verdict"),
    "case_id": ("case_id", "case", *LIKELY["id"]),
    "input": ("input", "question", "prompt", "query"),
    "output": ("output", "answer", "response", "actual_output"),
    "expected": ("expected", "reference", "expected_output"),
    "note": ("note", "notes", "comment", "human_note"),
    "graded_by": ("labelled_by", "labeled_by", "graded_by"),
    "reviewer": ("reviewer", "your_name"),
    "answer_id": ("answer_id",),
    **{name: (name,) for name in ("variant", "trial", "probability", "rubric", "tool_calls")},
}


@dataclass(frozen=True, slots=True)
class LabelledOutput:
    """A row that has a label."""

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


def read_outputs_table(path: StrPath) -> Table:
    return read_labels_table(path, [*VERDICTS, *names_in(COLUMNS)])


def is_review(table: Table) -> bool:
    """Whether it came from `export_review`. Another tool's file may have an answer_id too."""
    columns = match_columns(table.columns, COLUMNS)
    ids = table.column(columns["answer_id"][0]) if "answer_id" in columns else []
    return any(AnswerId.read(text_of(cell)) for cell in ids)


def fields_of(table: Table) -> list[dict[str, Any]]:
    """For each row, those of `COLUMNS` that it has."""
    name, headers = table.name, match_columns(table.columns, COLUMNS)
    refuse(f"{name} has two columns for {f!r}. Rename one." for f in headers if headers[f][1:])
    columns = {field: plain_name(header) for field, [header] in headers.items()}
    if "label" not in columns:
        raise InputError(f"{name} has no column 'label'. Add one, with pass or fail on each row.")
    if columns.get("graded_by") == "graded_by" and "outcome" in table.columns:
        del columns["graded_by"]  # in an export of trials, it names the check's grader
    return [
        {
            field: row[column]
            for field, column in columns.items()
            if not is_blank(row.get(column)) or (field == "output" and column in row)
        }
        for row in plain_rows(table)
    ]


def labelled_outputs(table: Table) -> list[LabelledOutput]:
    """The rows that have a label. A row with no `labelled_by` is taken to be a person's."""
    found, problems = [], []
    for place, (fields, row) in enumerate(zip(fields_of(table), plain_rows(table), strict=True)):
        if not is_missing(fields.get("label")):
            try:
                label, chance = _label(fields), _probability(fields)
                found.append(LabelledOutput(label, table.where(place), fields, row, chance))
            except InputError as error:
                problems.append(f"{table.where(place)}: {error}")
    if not (found or problems):
        raise InputError(f"{table.name} has no labels. Fill in pass or fail.")
    refuse(problems)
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
