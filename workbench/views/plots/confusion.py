"""A confusion matrix as a heat map."""

from collections import Counter
from collections.abc import Sequence

from workbench.analysis.classes import OTHER
from workbench.records.findings import Confusion, Findings
from workbench.views.classes import MOST_COLUMNS
from workbench.views.plots import base
from workbench.views.plots.base import Figure, Panel, wrapped
from workbench.views.plots.shown import foremost, left_out
from workbench.views.wording import count, percent

REST = "(other classes)"
# Shades are see-through, so that the theme's own text reads on them.
SHADES = [[0, "rgba(232, 69, 69, 0.6)"], [0.499, "rgba(232, 69, 69, 0.1)"]]
SHADES += [[0.501, "rgba(18, 153, 90, 0.1)"], [1, "rgba(18, 153, 90, 0.5)"]]


def confusion_plot(findings: Findings) -> Figure | None:
    """The baseline's and the lead's. Of many classes, those with the most mistakes."""
    wanted = [findings.record.baseline, findings.lead] if findings.lead else foremost(findings)
    found = {name: own for name, own in findings.confusion.items() if name in wanted}
    if not found:
        return None
    mistakes = {
        truth: sum(n for own in found.values() for a, n in own.matrix[truth].items() if a != truth)
        for own in found.values()
        for truth in own.classes
    }
    classes = sorted(sorted(mistakes, key=lambda truth: -mistakes[truth])[:MOST_COLUMNS])
    errors = sum(findings.variants[name].agent_errors for name in wanted if name)
    caption = "In trials. Rows: expected. Columns: answered."
    caption += f" Left out: {count(errors, 'error')}." * bool(errors)
    if len(classes) < len(mistakes):
        caption += f" The {len(classes)} of {len(mistakes)} classes with the most mistakes."
    return base.stacked(
        [_panel(name, own, classes) for name, own in found.items()],
        each=max(140, 24 * len(classes)),
        gap=30 + 6 * max(len(base.short(name)) for name in classes),
        title="Confusion matrix",
        caption=caption + left_out(findings, [name for name in wanted if name]),
    )


def _panel(name: str, found: Confusion, classes: Sequence[str]) -> Panel:
    rows = {truth: Counter[str]() for truth in classes}
    for truth in classes:
        for answer, n in found.matrix[truth].items():
            rows[truth][answer if answer in (*classes, OTHER) else REST] += n
    answers = [*classes, *(a for a in (REST, OTHER) if any(a in row for row in rows.values()))]
    shades, numbers, hovers = [], [], []
    for truth in classes:
        row = rows[truth]
        shares = {answer: n / sum(row.values()) for answer, n in row.items()}
        shades.append(
            [shares[a] * (1 if a == truth else -1) if a in row else None for a in answers]
        )
        numbers.append([f"{row[answer]:,}" if answer in row else "" for answer in answers])
        told = {
            answer: f"{name}\nexpected: {truth}\nanswered: {answer}\n{count(n, 'trial')}, "
            f"{percent(shares[answer])} of the class"
            for answer, n in row.items()
        }
        hovers.append([wrapped(told.get(answer, "")) for answer in answers])
    heat = {
        "type": "heatmap",
        "name": base.escape(name),
        **{"z": shades, "zmin": -1, "zmax": 1, "colorscale": SHADES, "showscale": False},
        **{"text": numbers, "texttemplate": "%{text}", "textfont": {"color": base.INK, "size": 11}},
        **{"hovertext": hovers, "hoverinfo": "text", "hoverongaps": False, "xgap": 2, "ygap": 2},
    }
    x = base.rows_axis(list(map(base.short, answers))) | {"range": [-0.5, len(answers) - 0.5]}
    y = base.rows_axis(list(map(base.short, classes)))
    heading = f"{base.short(name)}: macro F1 {found.macro_f1:.2f}"
    return Panel(heading, [heat], x | {"showgrid": False}, y | {"showgrid": False})
