"""The columns in which a table of trials holds its cases."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench.formats.json_text import json_or_text
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.hashing import jsonable

SHOWN = (
    *("input", "expected", "must_include", "must_not_include", "must_call", "must_not_call"),
    *("max_tool_calls", "rubric", "tags", "split", "rewording_of"),
)
"""The fields that get a column each, where some case has them."""
CASE_FIELDS = "case_fields"
"""A column of JSON, with all that the plain text of the other columns would not give back."""
NOT_SAVED = "workbench.not_saved"
"""In the metadata of a case that was read back: the fields that no table could hold."""


def case_columns(
    cases: Mapping[str, Case], ids: Sequence[str], cell: Callable[[str, Any], Any] = lambda _, v: v
) -> dict[str, list[Any]]:
    """A row for each of the `ids`. `cell` turns a field's name and value into what is written."""
    rows = {
        case_id: {
            name: cell(name, jsonable(value))
            for name, value in cases[case_id].to_dict().items()
            if name in SHOWN and (name, value) != ("input", "")
        }
        for case_id in set(ids) & cases.keys()
    }
    used = {name for row in rows.values() for name in row}
    return {name: [rows.get(i, {}).get(name) for i in ids] for name in SHOWN if name in used}


def other_fields(case: Case) -> dict[str, Any]:
    """For the column `CASE_FIELDS`."""
    fields = case.to_dict()
    for name in ("id", "tags", "rewording_of", "selected_by"):
        fields.pop(name, None)
    if isinstance(case.input, str):
        del fields["input"]
    if isinstance(case.expected, str) and case.expected:
        del fields["expected"]
    is_code = jsonable(case.checks) != list(case.checks)
    if lost := ["files"] * bool(case.files) + ["checks"] * is_code:
        fields = {name: value for name, value in fields.items() if name not in lost}
        fields["metadata"] = {**case.metadata, NOT_SAVED: lost}
    return fields


def read_other_fields(cell: Any) -> Mapping[str, Any]:
    fields = json_or_text(cell) or {}
    if not isinstance(fields, Mapping) or "files" in fields:
        raise InputError(f"{cell!r:.80} is not what save() writes here. Remove the column.")
    return fields


def can_run_again(case: Case) -> bool:
    """Whether recorded results hold enough of this case."""
    return bool(case.input or case.user) and NOT_SAVED not in case.metadata
