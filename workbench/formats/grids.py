"""CSV files and workbooks as rows of text: finding the header, and keeping text as text."""

import csv
import datetime
import io
import re
import warnings
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from workbench.formats.cells import name_key
from workbench.formats.files import is_packed, open_archive
from workbench.records.errors import InputError, suggest
from workbench.records.limits import MAX_OUTPUT_CHARS, MAX_VALUES

DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
SAMPLE_ROWS = 30
SAMPLE_CHARS = 200_000
# A formula that a script wrote has no result stored, and would read as an empty cell.
NO_RESULT = re.compile(rb'<c r="(\w+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
MAX_SHEET_CELLS = 20 * MAX_VALUES
LOCALE_OR_PADDING = re.compile(r"\[\$-[^\]]*\]|[_*].|[\\\"]")
CURRENCY = re.compile(r"\[\$([^\]-]+)[^\]]*\]")
NUMBER = re.compile(r"([$€£¥]? ?)(#,##)?(0+)(?:\.(0+))?( ?[$€£¥%]?)")
CLOCK = re.compile(r"\[?(h+|m+)\]?([:.])(mm|ss)(:ss)?( ?am/pm)?")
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


@dataclass(frozen=True, slots=True)
class Grid:
    """The rows from the header down, and the line on which each starts."""

    rows: list[list[str]]
    lines: list[int]
    format: str
    delimiter: str = ""


def read_csv(text: str, name: str, known: Container[str]) -> Grid:
    """Rows split at the delimiter that gives the most plausible header."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_OUTPUT_CHARS))
    samples = {delimiter: _sample(text, delimiter) for delimiter in DELIMITERS}
    delimiter = max(samples, key=lambda delimiter: _fit(samples[delimiter], known))
    sample = samples[delimiter]
    header = _header_index(sample, known)
    # Where the header is typed "id, input", the space after each comma is not data.
    after_first = sample[header][1:] if sample else []
    padded = bool(after_first) and all(cell.startswith(" ") for cell in after_first if cell)
    padded = padded and any(after_first)
    stream = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # StringIO takes 4x
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=padded, strict=True)
    rows: list[list[str]] = []
    lines, line = [], 1
    try:
        for row in reader:
            if row or len(rows) < header:
                rows.append(row)
                lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: {_explain(error)}") from None
    if padded:
        rows = [[cell.strip(" ") for cell in row] for row in rows]
    return Grid(rows[header:], lines[header:], f"CSV with {DELIMITERS[delimiter]}", delimiter)


def read_workbook(path: Path, known: Container[str], sheet: str | None) -> Grid:
    """The sheet of that name, or else the visible one with the most plausible header."""
    if is_packed(path):
        raise InputError(f"{path} is a packed workbook. Unpack it.")
    with open_archive(path) as archive:
        for member in archive.namelist():
            if "worksheets/" in member and (cell := NO_RESULT.search(archive.read(member))):
                raise InputError(
                    f"{path}: cell {cell[1].decode()} holds a formula that was never worked out. "
                    "Open the workbook in a spreadsheet program and save it again."
                )
        sheets = _sheets(path, sheet)
    sheets = {title: rows for title, rows in sheets.items() if _is_table(rows, known)} or sheets
    fits = {title: _fit(rows[:SAMPLE_ROWS], known) for title, rows in sheets.items()}
    if not fits:
        return Grid([], [], "Excel workbook")
    title = max(fits, key=lambda title: fits[title][0])
    rivals = [other for other in fits if fits[other][0] >= min(fits[title][0], 2)]
    if len(rivals) > 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(map(repr, rivals))} could each be the table. "
            "Hide the ones that are not. For cases, you can name one instead: "
            f"sheet={title!r} (`sheet:` under an experiment's `cases:`, or --sheet)."
        )
    rows = sheets[title]
    header = _header_index(rows[:SAMPLE_ROWS], known)
    lines = list(range(header + 1, len(rows) + 1))
    return Grid(rows[header:], lines, f"Excel workbook, sheet {title!r}")


def _sample(text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        stream = io.StringIO(text[:SAMPLE_CHARS], newline="")
        rows.extend(islice(csv.reader(stream, delimiter=delimiter), SAMPLE_ROWS))
    return rows


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _is_table(rows: Sequence[Sequence[str]], known: Container[str]) -> bool:
    """A lone row, or a column of notes, is not."""
    filled = list(islice(filter(None, rows), SAMPLE_ROWS))
    return len(filled) > 1 and any(_filled(row) > 1 or _known_count(row, known) for row in filled)


def _known_count(row: Sequence[str], known: Container[str]) -> int:
    return sum(name in known for name in {name_key(cell) for cell in row if len(cell) < 100})


def _header_index(rows: Sequence[Sequence[str]], known: Container[str]) -> int:
    """The row with the most known names, down to the first full row; else the first wide one."""
    widths = [_filled(row) for row in rows]
    if not any(widths):
        return 0
    candidates = range(widths.index(max(widths)) + 1)
    best = max(candidates, key=lambda index: (_known_count(rows[index], known), -index))
    is_wide = sum(width > 1 for width in widths) > widths.count(1)
    if _known_count(rows[best], known):
        return best
    least = max(2, max(widths) // 2 + 1) if is_wide else 1
    return next(index for index, width in enumerate(widths) if width >= least)


def _fit(rows: Sequence[Sequence[str]], known: Container[str]) -> tuple[int, bool, float, int]:
    """How much the rows look like a table, for comparing delimiters and sheets."""
    if not rows:
        return (0, False, 0.0, 0)
    start = _header_index(rows, known)
    header, body = rows[start], [row for row in rows[start:] if _filled(row)]
    regular = sum(len(row) == len(header) for row in body) / max(len(body), 1)
    return (_known_count(header, known), len(header) > 1, regular, len(header))


def _explain(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a cell holds more than {MAX_OUTPUT_CHARS:,} characters. Shorten it."
    return (
        "a quote is not closed, or text follows the closing quote. Put the whole cell in quotes, "
        'and write each quote inside it twice ("").'
    )


def _sheets(path: Path, name: str | None) -> dict[str, list[list[str]]]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as stream:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            chosen = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            if name is not None:
                wanted = str(name).strip().casefold()
                chosen = [s for s in book.worksheets if s.title.strip().casefold() == wanted]
                if not chosen:
                    remedy = suggest(str(name), book.sheetnames)
                    raise InputError(f"{path} has no sheet {name!r}. {remedy}")
            sheets = {sheet.title: list(_sheet_rows(sheet, path)) for sheet in chosen}
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error class of its own for a bad file
        raise InputError(
            f"{path} cannot be read as a workbook ({error!r:.200}). Save it again as .xlsx or CSV."
        ) from None
    return {title: rows for title, rows in sheets.items() if any(rows)}


def _sheet_rows(sheet: Any, path: Path) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # the size that a file claims is often wrong
    cells = 0
    for row in sheet.iter_rows():
        cells += len(row) + 10
        if cells > MAX_SHEET_CELLS:
            raise InputError(f"{path} has too many cells for a workbook. Save it as CSV.")
        texts = [
            "" if cell.value is None else _as_shown(cell.value, cell.number_format) for cell in row
        ]
        yield texts if any(texts) else []


def _as_shown(value: object, number_format: str) -> str:
    """A workbook's cell as its author saw it, except that nothing is rounded away."""
    if isinstance(value, str):
        return re.sub("_x000[dD]_", "\r", value)
    if isinstance(value, bool):
        return str(value).upper()
    layout = LOCALE_OR_PADDING.sub("", CURRENCY.sub(r"\1", number_format.partition(";")[0]))
    if isinstance(value, (int, float)):
        return _number(value, layout.strip())
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.time):
        since_midnight = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
        return _clock(since_midnight, layout) or value.isoformat()
    if isinstance(value, datetime.timedelta):
        return _clock(value, layout) or str(value)
    return str(value)


def _number(value: float, layout: str) -> str:
    percent = "%" * layout.endswith("%")
    value = value * 100 if percent else value
    exact = str(value) if isinstance(value, int) else f"{value:.15g}"
    if parts := NUMBER.fullmatch(layout):
        before, grouped, whole, decimals, after = parts.groups("")
        width = len(whole) + len(decimals) + bool(decimals)
        padded = f"{abs(value):0{width}.{len(decimals)}f}"
        if float(padded) == abs(float(exact)):
            # A bare 1,234 could be read back as a decimal, so only money keeps its commas.
            digits = f"{abs(value):,.{len(decimals)}f}" if grouped and before + after else padded
            return f"{'-' * (value < 0)}{before}{digits}{after}"
    return exact + percent


def _clock(span: datetime.timedelta, layout: str) -> str | None:
    parts = CLOCK.fullmatch(layout.lower())
    if not parts or span.microseconds or span.days < 0:
        return None
    first, mark, _, with_seconds, half_day = parts.groups("")
    minutes, seconds = divmod(int(span.total_seconds()), 60)
    if first[0] == "m":
        return f"{minutes:0{len(first)}}{mark}{seconds:02}"
    hours, minutes = divmod(minutes, 60)
    ending = f":{seconds:02}" if with_seconds or seconds else ""
    if half_day:
        ending += half_day.replace("am/pm", "AM" if hours % 24 < 12 else "PM")
        hours = hours % 12 or 12
    return f"{hours:0{len(first)}}{mark}{minutes:02}{ending}"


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
