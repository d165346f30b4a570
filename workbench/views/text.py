"""The card and the cases that need a look, as plain text, terminal output and Markdown."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from workbench.records.findings import CaseRow, Findings
from workbench.views.card import Card, build_card
from workbench.views.marks import LEGEND, needs_a_look, plain_marks, short_reason
from workbench.views.wording import count, one_line

if TYPE_CHECKING:
    from rich.console import Console

MOST_ROWS = 12
MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]|~$!#]")
ICONS = {"good": "✅", "bad": "❌", "open": "⚠️", "plain": "➖"}


def render_text(findings: Findings) -> str:
    from rich.console import Console

    sink = io.StringIO()
    print_findings(findings, Console(file=sink, width=80, color_system=None, force_jupyter=False))
    return sink.getvalue().rstrip()


def print_findings(findings: Findings, console: Console) -> None:
    from workbench.views.terminal import print_card, print_cases

    print_card(build_card(findings), console)
    for name, rows, more in _cases_to_list(findings):
        print_cases(name, rows, more, console)


def render_markdown(findings: Findings) -> str:
    card = build_card(findings)
    blocks = [
        f"### {ICONS[card.headline.tone]} {escape_markdown(str(card.headline))}",
        escape_markdown(f"Tested: {card.subject}. {card.context}"),
        *(f"> {escape_markdown(warning)}" for warning in card.warnings),
        _figure_table(card),
        _fact_list(card),
        f"**Next:** {'<br>'.join(map(escape_markdown, card.next))}" if card.next else "",
        *(_case_table(*listing) for listing in _cases_to_list(findings)),
        f"<sub>{escape_markdown(f'{card.key} {card.provenance}')}</sub>",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _cases_to_list(findings: Findings) -> Iterator[tuple[str, Sequence[CaseRow], int]]:
    """The worst rows of each grid, and how many more there are. A long ranking lists none."""
    if len(findings.rows) > 3:
        return
    for name, rows in findings.rows.items():
        if notable := [row for row in rows if needs_a_look(row)]:
            shown = notable[: MOST_ROWS // len(findings.rows)]
            yield name, shown, len(notable) - len(shown)


def escape_markdown(text: str, most: int = 2000) -> str:
    """Text that makes no markup, mathematics or link, and mentions nobody."""
    plain = one_line(text, most).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    plain = MARKDOWN_SYNTAX.sub(r"\\\g<0>", plain)
    # GitHub links these even when escaped; an empty comment splits them and shows as nothing.
    return re.sub(r"(@(?=[A-Za-z])|#(?=\d)|:(?=//)|\bwww(?=\.))", r"\1<!---->", plain)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line[index] for index in used)} |" for line in lines)


def _figure_table(card: Card) -> str:
    rows = [
        [
            *map(escape_markdown, (f.label, f.value, f.change, f.range, f.reading)),
            "<br>".join(map(escape_markdown, filter(None, [f.caveat, *f.notes]))),
        ]
        for f in card.figures
    ]
    return _table(["", "Rate", "Change", "Interval", "Reading", "Notes"], rows)


def _fact_list(card: Card) -> str:
    facts = [*card.facts, (f"gate {card.gate}", card.gate_reasons)]
    return "\n".join(
        f"- **{label.capitalize()}**{': ' if lines else ''}"
        + "<br>".join(map(escape_markdown, lines))
        for label, lines in facts
    )


def _case_table(name: str, rows: Sequence[CaseRow], more: int) -> str:
    cells = [
        [
            escape_markdown(row.case_id, 80),
            row.state,
            plain_marks(row.baseline),
            plain_marks(row.candidate),
            escape_markdown(short_reason(row, 200)),
        ]
        for row in rows
    ]
    table = _table(["Case", "State", "Baseline", escape_markdown(name), "Reason"], cells)
    rest = f"And {count(more, 'more case')}. " if more else ""
    return f"{table}\n\n<sub>{rest}{LEGEND}</sub>"
