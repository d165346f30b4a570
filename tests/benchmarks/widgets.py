"""Time the widgets in JupyterLab, on 2,000 cases x 5 trials: python -m tests.benchmarks.widgets"""

import random
import statistics
import tempfile
from pathlib import Path
from shutil import which

from playwright.sync_api import sync_playwright

import workbench as wb
from tests.jupyter_lab import Notebook, jupyter_lab, notebook_of

CASES, TRIALS, REPEATS = 2000, 5, 5
WORDS = [f"word{n}" for n in range(300)]
# From the event to the first frame after the kernel's answer is drawn.
TIMER = """async act => {
    const frame = () => new Promise(done => requestAnimationFrame(done));
    const began = performance.now();
    const isDone = await eval(act)();
    while (!isDone()) await frame();
    await frame();
    return performance.now() - began;
}"""
OPEN = """() => {
    const notebook = jupyterapp.shell.currentWidget.content;
    const old = notebook.widgets[1].node.querySelector(".wb-panel");
    notebook.activeCellIndex = 1;
    jupyterapp.commands.execute("notebook:run-cell");
    return () => ![null, old].includes(notebook.widgets[1].node.querySelector(".wb-panel"));
}"""
USE = """() => {
    const root = document.querySelector(".wb-live"), target = root.querySelector(`%s`), text = `%s`;
    if (text) {
        target.value = text;
        target.dispatchEvent(new Event("input", {bubbles: true}));
    } else target.click();
    return () => root.ariaBusy == "false";
}"""
ROW = ".wb-row:nth-child({n}) .wb-line"
WIDGETS = {
    "wb.Explorer(result)": {
        "open a row": (ROW, ""),
        "filter by state": ("[data-action=state]", ""),
        "filter by tag": ("[data-field=tag]", "tag{n}"),
        "search": ("[data-field=search]", "word1{n}"),
        "select all": ("[data-action=select_all]", ""),
    },
    "wb.PromptLab(cases, baseline, trials=TRIALS)": {
        "open a row": (ROW, ""),
        "type an edit": ("textarea", "Answer in {n} words."),
        "show another revision": ("[aria-current=false] [data-action=show]", ""),
    },
    "wb.Labeler(result)": {"label": ("[data-action=label]", "")},
}


def agent(case, system="Answer."):
    """120 words. A fifth of the cases are flaky."""
    draw = random.Random()
    is_wrong = int(case.id) % 5 == 0 and draw.random() < 0.5
    return " ".join(["wrong" if is_wrong else "right", *draw.choices(WORDS, k=120)])


def suite(count, split):
    return [
        wb.Case(id=n, input=f"Question {n}", must_include="right", tags=f"tag{n % 7}", split=split)
        for n in count
    ]


def prepare():
    """A comparison, and a lab with two revisions, each over all the cases."""
    cases = suite(range(CASES), "dev") + suite(range(CASES, CASES + 20), "test")
    baseline = wb.Variant("baseline", task=agent, max_cost_usd=0)
    options = {"trials": TRIALS, "progress": False}
    for system in ("Answer well.", "Answer better."):
        wb.Iteration(cases, baseline, **options).run(system=system)
    candidate = baseline.replace(name="candidate")
    return cases, baseline, wb.compare(cases[:CASES], baseline, candidate, retest=False, **options)


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        jupyter_lab(Path(folder)) as server,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=which("chromium")).new_page()
        setup = "from tests.benchmarks.widgets import *\ncases, baseline, result = prepare()"
        notebook = Notebook(page, server, notebook_of(setup, ""))
        notebook.command("notebook:run-all-cells")
        for source, actions in WIDGETS.items():
            cell = "jupyterapp.shell.currentWidget.content.widgets[1].model.sharedModel"
            page.evaluate(f"source => {cell}.setSource(source)", source)
            print(source)
            report(page, "open", [OPEN] * REPEATS)
            for name, (selector, text) in actions.items():
                uses = [
                    USE % (selector.format(n=n), text.format(n=n)) for n in range(2, 2 + REPEATS)
                ]
                report(page, name, uses)
            notebook.save()
            print(f"  saved notebook: {notebook.path.stat().st_size / 1e6:.2f} MB")
        notebook.close()


def report(page, name, scripts):
    times = []
    for script in scripts:
        times.append(page.evaluate(TIMER, script))
        page.wait_for_timeout(1000)
    print(f"  {name}: median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


if __name__ == "__main__":
    main()
