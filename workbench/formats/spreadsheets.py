"""Write CSV files and workbooks in which text stays text, and undo that guard on reading."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from workbench.records.errors import InputError

MAX_CELL_CHARS = 32_767
MAX_SHEET_ROWS = 1_048_576
# Text that already starts with apostrophes gets one more, so that the guard can be undone.
FORMULA = re.compile(r"(?!-\d+(?:\.\d+)?\Z)'*(?:\s*[=+\-@]|[\t\r])")
ESCAPE_CODES = r"u(005[cf]|00[01][0-9a-f]|d[89a-f][0-9a-f]{2}|fff[ef])"
ESCAPE = re.compile(rf"\\{ESCAPE_CODES}")
NOT_IN_CSV = re.compile(rf"[\x00\ud800-\udfff]|\\(?={ESCAPE_CODES})")
# A workbook takes `_x000D_` for an escape of its own.
NOT_IN_WORKBOOK = re.compile(
    rf"[\x01-\x08\x0b-\x1f\ufffe\uffff]|(?<=x[0-9A-Fa-f]{{4}})_|{NOT_IN_CSV.pattern}"
)


def is_safe_cell(text: str) -> bool:
    """Whether a CSV file can hold the text as it is."""
    return guard(text) == text


def guard(text: str, unwritable: re.Pattern[str] = NOT_IN_CSV) -> str:
    """An apostrophe before what could run as a formula, and `\\uXXXX` for what cannot be held."""
    text = unwritable.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return f"'{text}" if FORMULA.match(text) else text


def unguard(text: str) -> str:
    if text.startswith("'") and FORMULA.match(text):
        text = text[1:]
    return ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "\\u" in text else text


def csv_text(rows: Iterable[Iterable[Any]], delimiter: str = ",") -> str:
    stream = io.StringIO(newline="")
    csv.writer(stream, delimiter=delimiter).writerows(rows)
    return stream.getvalue()


def write_workbook(rows: Sequence[Sequence[Any]], path: Path) -> None:
    """One sheet whose first row is the header."""
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    guarded = [[guard(v, NOT_IN_WORKBOOK) if isinstance(v, str) else v for v in r] for r in rows]
    longest = max(len(value) for row in guarded for value in row if isinstance(value, str))
    if len(rows) > MAX_SHEET_ROWS or longest > MAX_CELL_CHARS:
        raise InputError(
            f"A workbook holds at most {MAX_SHEET_ROWS:,} rows and {MAX_CELL_CHARS:,} characters "
            "in a cell, and would cut these results short. Save them as .csv or .jsonl."
        )
    with path.open("wb") as stream:
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet("trials")
        sheet.freeze_panes = "A2"
        for row in guarded:
            cells = [WriteOnlyCell(sheet, value) for value in row]
            for cell in cells:
                if cell.data_type == "e":  # text such as "#N/A"
                    cell.data_type = "s"
            sheet.append(cells)
        book.save(stream)
