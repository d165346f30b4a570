"""The page that lists a folder's reports, under the trend."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from workbench.experiments.monitoring.history import history, narrowed
from workbench.formats.files import write_text
from workbench.records.errors import WorkbenchError
from workbench.records.secrets import Redactor
from workbench.reporting.page import HEADLINES, about
from workbench.views.history import render_body
from workbench.views.html import styles
from workbench.views.templating import macros
from workbench.views.wording import visible

ARCHIVE = "archive"
MARK = '<meta name="generator" content="workbench report">'
MOST_LISTED = 400


def write_index(folder: Path, store: Path | None) -> Path | None:
    """None where the folder has an index.html of someone else's, which is left alone."""
    path = folder / "index.html"
    if path.exists() and MARK.encode() not in path.read_bytes():
        return None
    files = sorted(folder.glob(f"{ARCHIVE}/*/*.json"), reverse=True)
    rows = [row for file in files[:MOST_LISTED] if (row := _row(file, folder))]
    pieces = macros("notebook")
    body = pieces.index(rows, len(files) - MOST_LISTED, _trend(store))
    return write_text(
        path, Redactor()(visible(str(pieces.page("Reports", Markup(styles()), "", body))))
    )


def _row(file: Path, folder: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, LookupError, TypeError):  # someone has edited or moved it
        summary = json.loads(file.read_bytes())
        return {
            "link": quote(file.with_suffix(".html").relative_to(folder).as_posix()),
            "name": summary["name"],
            "tone": HEADLINES[summary["status"]][0],
            "status": summary["status"],
            "about": about(summary).removeprefix(f"{visible(summary['name'])} · "),
            "message": summary["message"],
        }
    return None


def _trend(store: Path | None) -> str:
    """A damaged store must not cost a report its index, or its exit code."""
    if not store or not store.exists():
        return ""
    try:
        trend = history(store=store).trend
    except WorkbenchError as error:
        return str(error)
    # Where some agents are checked every night, the others are experiments.
    nights = [point for point in trend.points if point.gate]
    return render_body(replace(narrowed(trend, nights), left_out={}) if nights else trend)
