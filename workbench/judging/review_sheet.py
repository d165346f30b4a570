"""A review as a workbook or a CSV file, with one row for each answer."""

import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

from workbench.formats.files import replacing, write_text
from workbench.formats.grids import NOT_IN_WORKBOOK, csv_text, guard
from workbench.judging.blind_answers import BlindQuestion, BlindReview, Part
from workbench.project import StrPath
from workbench.records.files import TEXT, File
from workbench.records.labels import WORDS
from workbench.records.media import preview

WIDTHS = {
    "question": 44,
    "what a right answer must do": 32,
    "answer": 52,
    "tools used": 36,
    "label": 10,
    "note": 26,
    "your name": 14,
    "answer id": 12,
}
"""The columns, with their widths in a workbook."""
TO_FILL = {
    "label": "Choose pass, fail or unsure.",
    "note": "Optional: say why.",
    "your name": "Once is enough, on any row.",
}
HOW_TO = (
    "Read each question and its answer on the sheet 'review'.",
    "Under 'label', choose pass if the answer is right, fail if it is not, or unsure. Add a note "
    "if you like.",
    "Write your name once under 'your name'. Leave the column 'answer id' as it is.",
    "Save the file and send it back. You need not label every row: work from the top.",
)
MOST_IN_A_CELL = 32_000
"""In UTF-16 units. A spreadsheet holds 32,767, and breaks a longer cell of a CSV file apart."""
LINE_POINTS, TALLEST_ROW_POINTS = 15, 409
PICTURE_ROWS = 40


def write_csv(review: BlindReview, path: StrPath) -> None:
    # Without the byte-order mark, Excel does not read the file as UTF-8.
    write_text(path, "\ufeff" + csv_text(_rows(review, "not in this file")))


def write_workbook(review: BlindReview, path: StrPath) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    book.active.title = "review"
    _lay_out(book.active, _rows(review, "see the sheet 'files'"))
    how_to = book.create_sheet("how to")
    for line in HOW_TO:
        how_to.append([line])
    files = dict.fromkeys(file for answer in review.answers for file in answer.question.files)
    if pictured := [file for file in files if file.media_type != TEXT]:
        _add_pictures(book.create_sheet("files"), pictured)
    with replacing(path) as draft:
        book.save(draft)


def _rows(review: BlindReview, where_files_are: str) -> list[list[str]]:
    """The header and the answers, less any column of text that no answer fills."""
    instructions = [Part("", review.instructions)] if review.instructions else []
    rows = [
        {
            "question": _cell(_with_files(answer.question, where_files_are)),
            "what a right answer must do": _cell([*instructions, *answer.question.wanted]),
            "answer": _cell(_said(answer.parts)),
            "tools used": _cell(part for part in answer.parts if part.kind == "work"),
            "answer id": answer.id,
        }
        for answer in review.answers
    ]
    header = [name for name in WIDTHS if name in TO_FILL or any(row[name] for row in rows)]
    return [header, *([row.get(name, "") for name in header] for row in rows)]


def _said(parts: Iterable[Part]) -> list[Part]:
    said = [part for part in parts if part.kind != "work"]
    return said if len(said) > 1 else [part._replace(title="") for part in said]


def _with_files(question: BlindQuestion, where_files_are: str) -> list[Part]:
    files = [
        Part(
            f"File {_name(file)}",
            file.read_text() if file.media_type == TEXT else f"({where_files_are})",
        )
        for file in question.files
    ]
    return [*question.asked, *files]


def _name(file: File) -> str:
    """With a mark that tells two files of one name apart."""
    return f"{file.name} [{file.sha256[:4]}]"


def _cell(parts: Iterable[Part]) -> str:
    """Text that no spreadsheet takes for a formula, cut to what one holds."""
    blocks = (f"{title}:\n{text}" if title else text for title, text, _ in parts)
    whole = guard("\n\n".join(blocks).replace("\r\n", "\n"), NOT_IN_WORKBOOK)
    shown = whole.encode("utf-16-le")[: 2 * MOST_IN_A_CELL].decode("utf-16-le", "ignore")
    if cut := len(whole) - len(shown):
        return f"{shown}\n[{cut:,} more characters do not fit in a cell. Ask for the page.]"
    return shown


def _lay_out(sheet: Any, rows: Sequence[Sequence[str]]) -> None:
    from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
    from openpyxl.worksheet.datavalidation import DataValidation

    header = rows[0]
    wrapped, ruled = (
        Alignment(vertical="top", wrap_text=True),
        Border(bottom=Side("thin", "BBBBBB")),
    )
    to_fill = PatternFill("solid", fgColor="FFF8DC")
    for number, row in enumerate(rows, 1):
        for column, (name, text) in enumerate(zip(header, row, strict=True), 1):
            cell = sheet.cell(number, column, text or None)
            cell.data_type = "s" if text else cell.data_type  # even text such as "#N/A"
            cell.alignment, cell.border = wrapped, ruled
            if name in TO_FILL:
                # As text, so that a note such as "- too curt" is not taken for a formula.
                cell.fill, cell.number_format = to_fill, "@"
        lines = max(_lines(text, WIDTHS[name]) for name, text in zip(header, row, strict=True))
        sheet.row_dimensions[number].height = min(LINE_POINTS * lines + 6, TALLEST_ROW_POINTS)
    for cell in sheet[1]:
        cell.font = Font(bold=True)
        sheet.column_dimensions[cell.column_letter].width = WIDTHS[cell.value]
        if cell.value in TO_FILL:
            rule = DataValidation(prompt=TO_FILL[cell.value], showInputMessage=True)
            if cell.value == "label":
                rule.type, rule.formula1 = "list", f'"{",".join(WORDS.values())}"'
            rule.add(f"{cell.column_letter}2:{cell.column_letter}{len(rows)}")
            sheet.add_data_validation(rule)
    sheet.freeze_panes = "A2"


def _lines(text: str, width: int) -> int:
    return sum(math.ceil(len(line) / (width - 2)) or 1 for line in text.split("\n"))


def _add_pictures(sheet: Any, files: Sequence[File]) -> None:
    import PIL.Image
    from openpyxl.drawing.image import Image

    for place, file in enumerate(files):
        row = 1 + place * PICTURE_ROWS
        drawn = preview(file.read_bytes(), file.media_type)
        about = "" if file.media_type.startswith("image/") else ", first page"
        sheet.cell(
            row, 1, _cell([Part("", f"File {_name(file)}{about if drawn else ': no picture'}")])
        )
        if drawn:
            png = io.BytesIO()  # a workbook cannot hold a WebP
            PIL.Image.open(io.BytesIO(drawn)).save(png, "PNG")
            sheet.add_image(Image(png), f"A{row + 1}")
