"""The card and the cases that need a look, as plain text, terminal output and Markdown.

Users' text goes to rich as `Text`, which is never read as markup.
"""

import io
import re
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from workbench.analysis.states import ACCUSATIONS
from workbench.records.findings import CaseRow, Findings
from workbench.views.card import Card, build_card
from workbench.views.facts import in_detail
from workbench.views.figures import Figure
from workbench.views.ranking import Entrant
from workbench.views.trials import LEGEND, OUTCOMES, TONES, needs_a_look, plain_marks, short_reason
from workbench.views.wording import count, one_line

STYLES = {"good": "green", "bad": "red", "open": "yellow", "plain": ""}
WIDEST = 100
LABEL_WIDTH = 13
IN_ASCII = str.maketrans({"→": "->", "×": "x", "·": "|", "…": "...", "✓": "+", "✗": "x"})
MOST_ROWS = 12
MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]|~$!#]")
ICONS = {"good": "✅", "bad": "❌", "open": "⚠️", "plain": "➖"}


def print_card(card: Card, console: Console) -> None:
    line = card.headline
    decision = _text(line.decision, f"bold {STYLES[line.tone]}")
    _print(console, Text.assemble(decision, ": ", _text(line.because, "bold")))
    _print(console, _text(card.subject))
    _print(console, _text(card.context, "dim"))
    for warning in card.warnings:
        _print(console, _text(warning, "yellow"), _text("!", "bold yellow"), 2)
    console.print()
    if card.ranking:
        _print_ranking(card.ranking, console)
    if card.lead_title:
        console.print()
        _print(console, _text(card.lead_title, "bold"))
    _print_figures(card.figures, console)
    console.print()
    for label, lines in card.facts:
        _print_labelled(console, label, map(_text, lines))
    state = _text(card.gate, f"bold {STYLES[TONES[card.gate]]}")
    decided = one_line(f"(decision: {card.decision}{card.decided_for})")
    state.append(f" {decided}" if card.decision else "", "not bold default")
    _print_labelled(console, "gate", [state, *map(_text, card.gate_reasons)])
    console.print()
    _print_labelled(console, "Next:", [_text(card.next)], 6)
    _print(console, _text(card.key, "dim"))
    _print(console, _text(card.provenance, "dim"))


def print_cases(name: str, rows: Sequence[CaseRow], more: int, console: Console) -> None:
    console.print()
    _print(console, _text(f"Cases to look at for {name}", "bold"))
    ids = [one_line(row.case_id, 80) for row in rows]
    id_width = min(32, max(map(cell_len, ids)))
    trials = [" → ".join(filter(None, map(plain_marks, (r.baseline, r.candidate)))) for r in rows]
    for row, case_id, marks in zip(rows, ids, trials, strict=True):
        state = _text(row.state, STYLES[TONES.get(row.state, "plain")])
        _print(console, Text(f"{_pad(case_id, id_width)}  {marks}"), state, LABEL_WIDTH)
        reason = short_reason(row, min(console.width, WIDEST) - LABEL_WIDTH)
        _print(console, Text(reason, "dim"), indent=LABEL_WIDTH)
    if more:
        _print(console, _text(f"and {count(more, 'more case')}, which the HTML report lists"))
    shown = "".join(trials)
    key = [f"{mark} {word}" for mark, word, _ in OUTCOMES.values() if mark in shown]
    _print(console, Text("  ".join(key), "dim"))


def _print_figures(figures: Sequence[Figure], console: Console) -> None:
    label_width = max([LABEL_WIDTH, *(cell_len(one_line(f.label)) + 2 for f in figures)])
    columns = [(figure.value, figure.change, figure.range) for figure in figures]
    widths = [max(map(len, column)) for column in zip(*columns, strict=True)]
    for figure, cells in zip(figures, columns, strict=True):
        numbers = "  ".join(c.rjust(width) for c, width in zip(cells, widths, strict=True) if width)
        line = Text.assemble(
            f"{numbers}  ", _text(figure.reading, STYLES[figure.tone]), f" {figure.caveat}"
        )
        _print(console, line, _text(figure.label, "bold"), min(label_width, 30))
        for note in figure.notes:
            _print(console, _text(note, "dim"), indent=LABEL_WIDTH)


def _print_ranking(ranking: Sequence[Entrant], console: Console) -> None:
    """A row is never wrapped. Where it would be too wide, the intervals are left out."""
    header = ranking[0].titles
    rows = [
        [one_line(title, 24) for title in header],
        *([one_line(cell, 60) for cell in row.cells] for row in ranking),
    ]
    widths = [max(map(cell_len, column)) * any(column[1:]) for column in zip(*rows, strict=True)]
    if sum(width + 2 for width in widths if width) > max(console.width, WIDEST):
        widths[header.index("interval")] = 0
    styles = [("dim", "dim"), *(("bold" * row.is_choice, STYLES[row.tone]) for row in ranking)]
    for (name, *cells, reading), (style, tone) in zip(rows, styles, strict=True):
        shown = [cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=False) if width]
        line = Text.assemble(
            "  ".join([_pad(name, widths[0]), *shown, ""]), (reading, tone), style=style
        )
        line.rstrip()
        console.print(_encodable(line, console), soft_wrap=True)


def _print_labelled(
    console: Console, label: str, lines: Iterable[Text], indent: int = LABEL_WIDTH
) -> None:
    for index, line in enumerate(lines):
        _print(console, line, None if index else _text(label, "bold"), indent)


def _print(console: Console, text: Text, label: Text | None = None, indent: int = 0) -> None:
    """Wrap `text` under a hanging label, with no trailing spaces."""
    if not text:
        return
    text, label = _encodable(text, console), label and _encodable(label, console)
    if label and label.cell_len >= indent:
        _print(console, label)
        label = None
    for line in text.wrap(console, max(20, min(console.width, WIDEST) - indent)):
        whole = Text.assemble(label or "", " " * (indent - (label.cell_len if label else 0)), line)
        whole.rstrip()
        console.print(whole, soft_wrap=True)
        label = None


def _encodable(text: Text, console: Console) -> Text:
    if console.encoding.startswith("utf"):
        return text
    plain = text.plain.translate(IN_ASCII).encode(console.encoding, "backslashreplace")
    return Text(plain.decode(console.encoding), text.style)


def _text(words: str, style: str = "") -> Text:
    return Text(one_line(words), style)


def _pad(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def render_text(findings: Findings) -> str:
    sink = io.StringIO()
    print_findings(findings, Console(file=sink, width=80, color_system=None, force_jupyter=False))
    return sink.getvalue().rstrip()


def print_findings(findings: Findings, console: Console, *, in_a_shell: bool = False) -> None:
    print_card(build_card(findings, in_a_shell=in_a_shell), console)
    for name, rows, more in _cases_to_list(findings):
        print_cases(name, rows, more, console)


def render_markdown(findings: Findings) -> str:
    card = build_card(findings)
    blocks = [
        f"### {ICONS[card.headline.tone]} {escape_markdown(str(card.headline))}",
        escape_markdown(f"Tested: {card.subject}. {card.context}"),
        *(f"> {escape_markdown(warning)}" for warning in card.warnings),
        _ranking_table(card.ranking) if card.ranking else "",
        f"**{escape_markdown(card.lead_title)}**" if card.lead_title else "",
        _figure_table(card) if card.figures else "",
        _fact_list(card),
        f"**Next:** {escape_markdown(card.next)}" if card.next else "",
        *(_case_table(*listing) for listing in _cases_to_list(findings)),
        f"<sub>{escape_markdown(f'{card.key} {card.provenance}')}</sub>",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _cases_to_list(findings: Findings) -> Iterator[tuple[str, Sequence[CaseRow], int]]:
    """The worst rows of each grid, and how many more. A long ranking lists only breaks."""
    names = [found.candidate for found in in_detail(findings)] or list(findings.rows)
    is_a_ranking = len(findings.rows) > 3
    for name in () if len(names) > 3 else names:
        rows = (row for row in findings.rows[name] if row.state in ACCUSATIONS or not is_a_ranking)
        if notable := [row for row in rows if needs_a_look(row)]:
            shown = notable[: MOST_ROWS // min(3, len(findings.rows))]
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


def _ranking_table(ranking: Sequence[Entrant]) -> str:
    rows = [[escape_markdown(cell) for cell in row.cells] for row in ranking]
    return _table([escape_markdown(title) for title in ranking[0].titles], rows)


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
    decision = [("decision", [card.decision + card.decided_for])] if card.decision else []
    facts = [*card.facts, (f"gate {card.gate}", card.gate_reasons), *decision]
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
