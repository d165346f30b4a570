"""A small result in the card's dress: a headline, figures and tables, as HTML or text."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from markupsafe import Markup

from workbench.records.trial import Trial
from workbench.views.figures import Figure
from workbench.views.html import scoped, styles
from workbench.views.templating import asset, macros
from workbench.views.wording import Tone, one_line, visible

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


@dataclass(frozen=True, slots=True)
class Sheet:
    headline: tuple[str, str, Tone]
    """The decision, its reason and its tone."""
    subject: str = ""
    warnings: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    listings: Sequence[Listing] = ()
    advice: str = ""
    footer: str = ""


def sheet_html(sheet: Sheet) -> str:
    return _styles() + _body(sheet)


def sheet_page(sheet: Sheet) -> str:
    page = macros("report").page(sheet.headline[0], Markup(_styles()), Markup(_body(sheet)))
    return visible(str(page))


def sheet_text(sheet: Sheet) -> str:
    decision, because, _ = sheet.headline
    opening = [f"{decision}: {because}", sheet.subject, *(f"! {line}" for line in sheet.warnings)]
    figures = [
        (f.label, f.value, f.change, f.range, " ".join([f.reading, f.caveat, *f.notes]))
        for f in sheet.figures
    ]
    closing = [sheet.advice and f"Next: {sheet.advice}", sheet.footer]
    blocks = [_lines(opening), _table(figures), *map(_listed, sheet.listings), _lines(closing)]
    return "\n\n".join(filter(None, blocks))


@cache
def _styles() -> str:
    css = asset("sheet.css")
    return f"{styles()}<style>{css}</style>"


def _body(sheet: Sheet) -> str:
    return scoped(macros("sheet").sheet(sheet, ROWS_IN_HTML))


def _lines(lines: Sequence[str]) -> str:
    return "\n".join(one_line(line) for line in lines if line)


def _listed(listing: Listing) -> str:
    rows = listing.rows[:ROWS_IN_TEXT] if listing.title else listing.rows
    if not rows:
        return ""
    more = len(listing.rows) - len(rows)
    parts = [
        one_line(listing.title),
        _table([listing.header, *rows]),
        more and f"and {more:,} more",
    ]
    return "\n".join(part for part in parts if isinstance(part, str) and part)


def _table(rows: Sequence[Sequence[str]]) -> str:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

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
