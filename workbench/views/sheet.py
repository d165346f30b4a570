"""A small result laid out like the card: a headline, figures and tables, as HTML or text."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from workbench.records.hashing import jsonable
from workbench.records.trial import Trial
from workbench.views.figures import Figure
from workbench.views.headline import Headline
from workbench.views.shown import Shown
from workbench.views.templating import macros
from workbench.views.wording import Tone, one_line

ROWS_IN_HTML, ROWS_IN_TEXT = 40, 10
TEXT_WIDTH, CELL_IN_TEXT = 100, 160


@dataclass(frozen=True, slots=True)
class Listing:
    """A table. One with a title is folded away under it."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    trials: Sequence[Trial] = ()
    """One for each row, which then opens on that trial."""
    tones: Sequence[Tone] = ()
    """One for each row, for the word in its second cell."""


class Line(NamedTuple):
    """A finding under a coloured label. Unlike a table's cell, it is never cut short."""

    tone: Tone
    label: str
    text: str


@dataclass(frozen=True, slots=True)
class Sheet:
    headline: Headline
    subject: str = ""
    warnings: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    lines: Sequence[Line] = ()
    listings: Sequence[Listing] = ()
    footer: str = ""


class ShownAsSheet(Shown):
    """A dataclass that displays as its `sheet()`."""

    def sheet(self) -> Sheet:
        """What is displayed, as plain data."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The findings as JSON data."""
        return dict(jsonable(self))

    def _text(self) -> str:
        return sheet_text(self.sheet())

    def _html(self) -> str:
        return str(macros("sheet").sheet(self.sheet(), ROWS_IN_HTML))

    def _title(self) -> str:
        return self.sheet().headline.decision


def sheet_text(sheet: Sheet) -> str:
    opening = [str(sheet.headline), sheet.subject, *(f"! {line}" for line in sheet.warnings)]
    figures = [
        (f.label, f.value, f.change, f.range, " ".join([f.reading, f.caveat, *f.notes]))
        for f in sheet.figures
    ]
    width = max((len(line.label) for line in sheet.lines), default=0)
    blocks = [
        "\n".join(one_line(line) for line in opening if line),
        table_text(figures),
        "\n".join(f"  {line.label:{width}}  {one_line(line.text)}" for line in sheet.lines),
        *map(_listing_text, sheet.listings),
        one_line(sheet.footer),
    ]
    return "\n\n".join(filter(None, blocks))


def _listing_text(listing: Listing) -> str:
    rows = listing.rows[:ROWS_IN_TEXT] if listing.title else listing.rows
    if not rows:
        return ""
    more = len(listing.rows) - len(rows)
    rest = f"and {more:,} more" if more else ""
    return "\n".join(
        filter(None, [one_line(listing.title), table_text([listing.header, *rows]), rest])
    )


def table_text(rows: Sequence[Sequence[str]]) -> str:
    table = Table.grid(padding=(0, 2))
    used = [
        place for place, column in enumerate(zip(*rows, strict=True)) if "".join(column).strip()
    ]
    for _ in used:
        table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(row[place], CELL_IN_TEXT)) for place in used))
    sink = io.StringIO()
    Console(file=sink, width=TEXT_WIDTH, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in sink.getvalue().splitlines()).rstrip()
