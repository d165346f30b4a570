"""The widgets' notebooks under papermill on the real local model, and their export to HTML."""

from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter

from tests.test_example_notebooks import papermill

SEEN = {
    "prompt-lab": ["1 revision tried", "instructions → two-examples", "assistant:"],
    "review": ["instructions → with-examples", "labelled", "The next output"],
}


@pytest.mark.browser
@pytest.mark.parametrize("name", SEEN)
def test_it_runs_unattended_and_its_export_shows_the_work_offline(name, page):
    code, outputs = papermill(name, "-p", "trials", "1", "-p", "tag", "smoke")
    assert code == 0, outputs
    notebook = nbformat.read("out.ipynb", 4)
    assert "widgets" not in notebook.metadata and "widget-view" not in outputs
    Path("out.html").write_text(HTMLExporter().from_notebook_node(notebook)[0], encoding="utf-8")
    page.context.set_offline(True)
    page.goto(Path("out.html").resolve().as_uri())
    shown = " ".join(page.locator(".wb").all_inner_texts())
    assert [text for text in SEEN[name] if text not in shown] == []
    assert page.locator('[data-case="charged-twice"]').count() == 1
