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


PHONE = {"width": 390, "height": 800}
HARD_TO_READ = """() => {
  const shown = e => e.checkVisibility() && !e.closest("pre, style, title, .wb-reason");
  const found = [...document.querySelectorAll("body *")].filter(shown)
    .filter(e => e.getBoundingClientRect().right > innerWidth)
    .map(e => `off screen: ${e.outerHTML.slice(0, 80)}`);
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode, range = document.createRange();
    for (const word of shown(node.parentElement) ? node.data.matchAll(/[\\w-]*sale[\\w-]*/g) : []) {
      range.setStart(node, word.index), range.setEnd(node, word.index + word[0].length);
      if (range.getClientRects().length > 1) found.push(`broken: ${word[0]}`);
    }
  }
  return found;
}"""


def hard_to_read_on_a_phone(page):
    """What lies off the screen, and each id with "sale" in it that is split over two lines."""
    page.set_viewport_size(PHONE)
    return page.evaluate(HARD_TO_READ)
