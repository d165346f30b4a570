"""Cases into the text of a file, such that reading it gives the same cases."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from workbench.formats.cases.columns import JSON_MARK, LIST_FIELDS, is_own_column
from workbench.formats.cells import NO_TOOL, is_missing, is_placeholder, plain_name
from workbench.formats.files import write_text
from workbench.formats.json_text import to_json
from workbench.formats.spreadsheets import csv_text, is_safe_cell
from workbench.formats.tables import YAML_SUFFIXES
from workbench.formats.yaml_text import to_yaml
from workbench.project import StrPath
from workbench.records.case import Case, refuse_duplicates
from workbench.records.errors import InputError
from workbench.records.hashing import jsonable

SIMPLE_ENTRY = re.compile(r"\w(?:[\w .:/-]*\w)?")


def write_cases(cases: Sequence[Case], path: StrPath) -> Path:
    refuse_duplicates(cases)
    suffix = Path(path).suffix.lower()
    records = [jsonable(case.to_dict()) for case in cases]
    if suffix in (".jsonl", ".ndjson"):
        text = "".join(f"{to_json(record)}\n" for record in records)
    elif suffix == ".json":
        text = f"{to_json(records, indent=2)}\n"
    elif suffix in YAML_SUFFIXES:
        if re.search("[\ud800-\udfff]", json.dumps(records, ensure_ascii=False)):
            raise InputError("YAML cannot hold a lone surrogate. Save these cases as .jsonl.")
        text = to_yaml(records)
    elif suffix in (".csv", ".tsv"):
        everywhere = set.intersection(*(set(case.metadata) for case in cases)) if cases else set()
        rows = [case_cells(case, everywhere) for case in cases]
        header = list(dict.fromkeys(["id", "input", *(name for row in rows for name in row)]))
        grid = [header, *([row.get(name, "") for name in header] for row in rows)]
        text = "\ufeff" + csv_text(grid, "," if suffix == ".csv" else "\t")
    else:
        raise InputError(f"Cannot save cases as {path}. End it in .jsonl, .json, .yaml or .csv.")
    return write_text(path, text)


def case_cells(case: Case, bare: Collection[str]) -> dict[str, str]:
    """A case as a row. What plain text would change or run goes in a column marked "(json)".

    Keys of `metadata` get a column of their own name only if in `bare`: an empty cell there reads
    as empty text, while under `metadata.NAME` it reads as no key.
    """
    fields = jsonable(case.to_dict())
    metadata = fields.pop("metadata", {})
    if all(SIMPLE_ENTRY.fullmatch(key) for key in metadata):
        fields |= {
            k if k in bare and is_own_column(k) else f"metadata.{k}": v for k, v in metadata.items()
        }
    else:
        fields["metadata"] = metadata
    cells = {}
    for name, value in fields.items():
        if name in LIST_FIELDS:
            cells[name] = list_cell(value)
        elif name in ("checks", "selected_by", "max_tool_calls", "metadata"):
            cells[name] = to_json(value)
        elif _stays_as_text(name, value):
            cells[name] = value
        else:
            cells[name + JSON_MARK] = to_json(value)
    return cells


def list_cell(entries: Sequence[str]) -> str:
    simple = all(SIMPLE_ENTRY.fullmatch(entry) for entry in entries)
    cell = "; ".join(entries)
    reads_as_empty = is_placeholder(cell) or is_missing(cell) or plain_name(cell) in NO_TOOL
    return cell if simple and not reads_as_empty else to_json(entries)


def _stays_as_text(name: str, value: Any) -> bool:
    if not (isinstance(value, str) and value.strip() and is_safe_cell(value)):
        return False
    if name == "rubric":
        return not is_placeholder(value)
    if name == "input":
        return not value.lstrip().startswith("[")
    return name not in ("id", "split") or value == value.strip()
