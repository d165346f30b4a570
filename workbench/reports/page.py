"""An executed notebook as one page, and its summary as Markdown."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup
from nbformat import NotebookNode

from workbench.reports.keys import WIDGET_STATE
from workbench.reports.outputs import Outputs
from workbench.views.shown import styles
from workbench.views.templating import macros
from workbench.views.text import ICONS, escape_markdown
from workbench.views.wording import Tone, as_text, seconds, visible

HEADLINES: dict[str, tuple[Tone, str]] = {
    "pass": ("good", "The gate passed"),
    "completed": ("plain", "The notebook ran to its end"),
    "fail": ("bad", "The gate failed"),
    "undecided": ("open", "The gate is undecided"),
    "error": ("bad", "The notebook could not finish"),
    "crashed": ("bad", "The notebook crashed"),
    "timed out": ("bad", "The notebook timed out"),
    "stopped": ("open", "The notebook was stopped"),
    "kernel died": ("bad", "The notebook lost its kernel"),
}
LONGEST_COMMENT = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""


def render_page(
    notebook: NotebookNode, summary: Mapping[str, Any], folder: Path, show_code: bool
) -> str:
    widgets = notebook.metadata.get("widgets", {}).get(WIDGET_STATE, {}).get("state", {})
    outputs, pieces = Outputs(widgets, folder), macros("notebook")
    cells: list[str] = []
    for cell in notebook.cells:
        # Prose about cells that never ran would describe what is not there.
        if not cell.metadata.papermill.get("start_time"):
            break
        if cell.cell_type == "markdown":
            cells.append(outputs.markdown(cell.source, cell.get("attachments")))
        elif cell.cell_type == "code":
            # The banner has all there is to say of one of the workbench's own errors.
            is_told = summary["status"] == "error" and cell.metadata.papermill.get("exception")
            shown = [out for out in cell.outputs if not (is_told and out.output_type == "error")]
            cells += [pieces.code(cell.source) if show_code else "", outputs.all(shown)]
    body = Markup().join(cells)
    tone, headline = HEADLINES[summary["status"]]
    banner = pieces.banner(tone, headline, summary["message"], about(summary))
    head = styles() + _plotly_library(body)
    return str(pieces.page(f"{summary['name']}: {headline}", head, banner, body))


def about(summary: Mapping[str, Any]) -> str:
    """Which notebook ran, when, and with what."""
    commit = summary["commit"]
    parts = [
        summary["name"],
        f"{summary['started_at'][:16].replace('T', ' ')} UTC",
        seconds(summary["seconds"]),
        commit and f"commit {commit['sha'][:7]}{' with edits' * commit['dirty']}",
        *(f"{name} = {as_text(value):.120}" for name, value in summary["parameters"].items()),
    ]
    return visible(" · ".join(filter(None, parts)))


def render_summary(summary: Mapping[str, Any], sections: Sequence[str]) -> str:
    """`sections` is the Markdown of each result and history, the weightiest first."""
    tone, headline = HEADLINES[summary["status"]]
    lines = summary["message"].splitlines()[:20]
    blocks = [
        f"## {ICONS[tone]} {headline}",
        "<br>".join(escape_markdown(line, 500) for line in lines),
        f"<sub>{escape_markdown(about(summary))}</sub>",
    ]
    for section in sections:
        if sum(map(len, blocks)) + len(section) > LONGEST_COMMENT:
            blocks.append("The page has more.")
            break
        blocks.append(section.strip())
    return "\n\n".join(filter(None, blocks)) + "\n"


def _plotly_library(body: str) -> Markup:
    """Once, where a chart needs it and no output has brought it along."""
    if "Plotly.newPlot" not in body or re.search(r"\* plotly\.js v\d", body):
        return Markup()
    from plotly.offline import get_plotlyjs

    return Markup(f"<script>{get_plotlyjs()}</script>")
