"""Run a notebook, and write its four files and the page that lists the folder's reports."""

import json
import re
import secrets
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import nbformat
from filelock import FileLock

from workbench.formats.files import read_text, replacing, write_text
from workbench.monitoring.history import history, only_series_of
from workbench.monitoring.views import render_html
from workbench.project import current_commit, project_root
from workbench.records.errors import InputError, WorkbenchError
from workbench.records.hashing import jsonable
from workbench.records.secrets import Redactor, keys_in
from workbench.reports.execution import Execution, execute
from workbench.reports.keys import masked, without_keys
from workbench.reports.page import HEADLINES, about, render_page, render_summary
from workbench.reports.subject import Subject, declared
from workbench.store.database import now
from workbench.studies.command_line import EXIT_CODES, WRONG_CALL
from workbench.views.shown import styles
from workbench.views.templating import macros
from workbench.views.text import escape_markdown
from workbench.views.wording import visible

REPORTS, ARCHIVE = "reports", "archive"
MARK = '<meta name="generator" content="workbench report">'
MOST_LISTED = 400
WORST_FIRST = {"fail": 0, "undecided": 1, "pass": 2}


def write_index(folder: Path, store: Path | None, redact: Redactor) -> Path | None:
    """None where the folder has an index.html of someone else's, which is left alone."""
    path = folder / "index.html"
    if path.exists() and MARK.encode() not in path.read_bytes():
        return None
    files = sorted(folder.glob(f"{ARCHIVE}/*/*.json"), reverse=True)
    rows = [row for file in files[:MOST_LISTED] if (row := _row(file, folder))]
    pieces = macros("notebook")
    body = pieces.index(rows, len(files) - MOST_LISTED, _trend(store))
    return write_text(path, redact(visible(str(pieces.page("Reports", styles(), "", body)))))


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
    nights = [point for point in trend.points if point.role == "night"]
    return render_html(replace(only_series_of(trend, nights), left_out={}) if nights else trend)


@dataclass(frozen=True)
class Report:
    summary: dict[str, Any]
    page: Path
    index: Path | None
    headline: str
    """The first line of the card of its worst result, if it has any."""


def make_report(subject: Subject, out: Path, *, timeout_s: float, show_code: bool) -> Report:
    """Each run keeps its files in a folder of its own, and the newest are copied to `out`."""
    notebook, folder, values, stem = subject.notebook, subject.folder, subject.values, subject.name
    started_at, began = now(), time.monotonic()
    own = _own_folder(out, subject, started_at)
    if out.resolve() == project_root() / REPORTS:
        _keep_out_of_git(out, stem)
    commit = current_commit()
    ran = execute(notebook, values, folder, timeout_s)
    redact = _redactor(subject, ran)
    shown = masked(values, redact)
    summary = {
        "name": stem,
        **redact(_outcome(ran)),
        "started_at": started_at,
        "seconds": round(time.monotonic() - began, 1),
        "commit": jsonable(commit),
        "parameters": jsonable(shown),
    }
    executed = without_keys(ran.notebook, shown, redact)
    found = sorted(ran.found, key=lambda f: WORST_FIRST[f["result"]["gate"]] if f["result"] else 3)
    write_text(own / f"{stem}.ipynb", nbformat.writes(executed) + "\n")
    write_text(own / f"{stem}.html", render_page(executed, summary, folder, show_code))
    write_text(own / f"{stem}.md", render_summary(summary, redact([f["markdown"] for f in found])))
    write_text(own / f"{stem}.json", json.dumps(summary, indent=2) + "\n")
    stores = [Path(f["store"]) for f in ran.found if f["store"]]
    store = stores[-1] if stores else project_root(folder) / "data/results.db"
    with FileLock(out / ARCHIVE / ".lock"):
        for file in own.iterdir():
            with replacing(out / file.name) as draft:
                shutil.copyfile(file, draft)
        index = write_index(out, store, redact)
    headline = redact(found[0]["headline"]) if found else ""
    return Report(summary, out / f"{stem}.html", index, headline)


def _redactor(subject: Subject, ran: Execution) -> Redactor:
    """As in the store, a word of the suite is no secret. Nor is a status, such as "pass"."""
    defaults = {name: given.default for name, given in declared(subject.notebook).items()}
    keys = [*keys_in([subject.values, defaults]), *ran.loaded_keys]
    words = [*HEADLINES, *(found["cases"] for found in ran.found)]
    return Redactor([*keys, *map(escape_markdown, keys)], lambda: " ".join(words))


def _keep_out_of_git(out: Path, stem: str) -> None:
    """Reports hold customers' words. The folder may also hold the user's files, which stay in."""
    file = out / ".gitignore"
    name = re.sub(r"[][*?]", r"\\\g<0>", stem)
    ours = [f"/{name}.{suffix}" for suffix in ("html", "ipynb", "json", "md")]
    with FileLock(out / ARCHIVE / ".lock"):
        lines = read_text(file).splitlines() if file.exists() else ["/.gitignore"]
        missing = [line for line in (f"/{ARCHIVE}/", "/index.html", *ours) if line not in lines]
        if missing and "*" not in lines:
            write_text(file, "\n".join([*lines, *missing, ""]))


def _own_folder(out: Path, subject: Subject, started_at: str) -> Path:
    """Made before the notebook runs, so that nothing is paid for that could not be written."""
    if out.resolve() == subject.source.parent:
        raise InputError(
            f"The report could overwrite its own notebook or experiment in {out}. "
            "Choose another --out."
        )
    own = out / ARCHIVE / f"{started_at[:23].replace(':', '')}-{secrets.token_hex(2)}"
    try:
        own.mkdir(parents=True)
    except OSError as error:
        raise InputError(
            f"Cannot write in {out}: {error.strerror}. Choose another --out."
        ) from None
    return own


def _outcome(ran: Execution) -> dict[str, Any]:
    return {
        "status": ran.status,
        "gate": ran.status if ran.status in WORST_FIRST else None,
        "exit_code": 0 if ran.status == "completed" else EXIT_CODES.get(ran.status, WRONG_CALL),
        "message": ran.message,
        "results": [found["result"] for found in ran.found if found["result"]],
        "alerts": [alert for found in ran.found for alert in found["alerts"]],
    }
