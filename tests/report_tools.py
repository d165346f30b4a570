"""Notebooks made on the spot, the command line in a process of its own, and pages seen offline."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook


def workbench(*words):
    command = [sys.executable, "-m", "workbench", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


def notebook(*cells, parameters=None, path="note.ipynb"):
    """Cells are code, or nbformat cells. It has no kernelspec."""
    tagged = [new_code_cell(parameters, metadata={"tags": ["parameters"]})] if parameters else []
    made = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=[*tagged, *made]), path)
    return Path(path)


def experiment(path, **fields):
    """One case, and two variants that pass it."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).with_name("agent.py").write_text("def answer(case):\n    return 'yes'\n")
    cases = [{"id": "quick", "input": "hi", "expected": "yes"}]
    variants = {name: {"task": "agent.py:answer"} for name in ("own", "other")}
    Path(path).write_text(json.dumps({"cases": cases, "variants": variants, **fields}))
    return Path(path)


def open_offline(page, path):
    """The page's text. It fails on any request, and on any error in the console."""
    trouble = []
    page.context.set_offline(True)
    page.on("request", lambda r: r.url.startswith(("data:", "blob:")) or trouble.append(r.url))
    page.on("pageerror", lambda error: trouble.append(error.message))
    page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
    address = Path(path).resolve().as_uri()
    page.goto(address)
    assert trouble == [address]
    return page.inner_text("body")
