"""Run a notebook, and write its four files."""

from __future__ import annotations

import json
import secrets
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
from filelock import FileLock

from workbench.formats.files import replacing, write_text
from workbench.project import current_commit, project_root
from workbench.records.errors import InputError
from workbench.records.hashing import jsonable
from workbench.reporting.execution import Execution, execute
from workbench.reporting.index import ARCHIVE, write_index
from workbench.reporting.keys import masked, redactor_for, without_keys
from workbench.reporting.page import render_page, render_summary
from workbench.reporting.parameters import declared
from workbench.reporting.subject import Subject
from workbench.store.database import now

EXIT_CODES = {"pass": 0, "completed": 0, "fail": 1, "undecided": 3}
BROKEN = 2
WORST_FIRST = {"fail": 0, "undecided": 1, "pass": 2}


@dataclass(frozen=True)
class Report:
    summary: dict[str, Any]
    page: Path
    index: Path | None


def make_report(subject: Subject, out: Path, *, timeout_s: float, show_code: bool) -> Report:
    """Each run keeps its files in a folder of its own, and the newest are copied to `out`."""
    notebook, folder, values, stem = subject.notebook, subject.folder, subject.values, subject.name
    parameters = declared(notebook)
    started_at, began = now(), time.monotonic()
    own = _own_folder(out, subject, started_at)
    redact = redactor_for(values, {name: p.default for name, p in parameters.items()})
    commit = current_commit()
    ran = execute(notebook, values, folder, timeout_s)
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
    with FileLock(out / ARCHIVE / ".lock"):
        for file in own.iterdir():
            with replacing(out / file.name) as draft:
                shutil.copyfile(file, draft)
        index = write_index(out, stores[-1] if stores else project_root(folder) / "data/results.db")
    return Report(summary, out / f"{stem}.html", index)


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
        "exit_code": EXIT_CODES.get(ran.status, BROKEN),
        "message": ran.message,
        "results": [found["result"] for found in ran.found if found["result"]],
        "alerts": [alert for found in ran.found for alert in found["alerts"]],
    }
