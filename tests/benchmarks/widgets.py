"""Time the widgets in JupyterLab, on 2,000 cases x 5 trials: python -m tests.benchmarks.widgets"""

import os
import random
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from shutil import which

from playwright.sync_api import sync_playwright

import workbench as wb
from tests.jupyter_lab import Notebook, jupyter_lab, notebook_of

CASES, TRIALS, REPEATS = 2000, 5, 5
WORDS = [f"word{n}" for n in range(300)]
# From the event to the first frame after the kernel's answer, and after any "Loading…" has gone.
TIMER = """async act => {
    const frame = () => new Promise(done => requestAnimationFrame(done));
    const began = performance.now();
    const until = async isSo => {
        while (!isSo()) await frame();
        await frame();
        return performance.now() - began;
    };
    const answered = await until(await eval(act)());
    const isDone = () => !document.querySelector(".wb-doing");
    return [answered, isDone() ? answered : await until(isDone)];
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
KERNEL_CPU = "import time; print(time.thread_time())"
ROW = ".wb-row:nth-child({n}) .wb-line"
TYPE = ("textarea", "Answer in {n} words.")
STOP = ("[data-action=stop]", "")
# The actions of one group take turns. A second group starts from where the first left off.
WIDGETS = {
    "wb.Explorer(result)": [
        {"open a row": (ROW, "")},
        {"filter by state": ("[data-action=state]", "")},
        {"filter by tag": ("[data-field=tag]", "tag{n}")},
        {"search": ("[data-field=search]", "word1{n}")},
    ],
    "wb.Explorer(result)  # unfiltered": [
        {"select all": ("[data-action=select_all]", "")},
        {
            "name the file": ("[data-field=file]", "picked-{n}.jsonl"),
            "save as dataset": ("[data-action=save]", ""),
        },
        {"retest": ("[data-action=retest]", ""), "stop": STOP},
    ],
    "wb.PromptLab(cases, baseline, trials=TRIALS)": [
        {"open a row": (ROW, "")},
        {
            "first look at a revision": ("[data-action=show][data-value=r1]", ""),
            "compare two revisions": ("[data-field=against]", "r2"),
            "save as winner": ("[data-action=save]", ""),  # which drops what was loaded
        },
        {"confirm": ("[data-action=confirm]", "")},
        {"type an edit": TYPE, "run": ("[data-action=run]", ""), "stop": STOP},
    ],
    "wb.Labeler(result)": [{"label": ("[data-action=label]", "")}],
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
        for source, groups in WIDGETS.items():
            cell = "jupyterapp.shell.currentWidget.content.widgets[1].model.sharedModel"
            page.evaluate(f"source => {cell}.setSource(source)", source)
            print(f"{source}  (load {os.getloadavg()[0]:.1f})")
            report(notebook, [("open", OPEN, ".jp-Notebook")] * REPEATS)
            for group in groups:
                uses = [
                    (name, USE % (target.format(n=n), text.format(n=n)), target.format(n=n))
                    for n in range(2, 2 + REPEATS)
                    for name, (target, text) in group.items()
                ]
                report(notebook, uses)
            notebook.save()
            print(f"  saved notebook: {notebook.path.stat().st_size / 1e6:.2f} MB")
        notebook.close()


def report(notebook, uses):
    """The CPU time is that of the kernel's own thread, which answers the clicks."""
    page, times = notebook.page, defaultdict(list)
    for name, script, target in uses:
        page.wait_for_selector(f"{target}:not(:disabled)")
        page.wait_for_selector(".wb-doing", state="detached")
        began = float(notebook.evaluate(KERNEL_CPU))
        answered, done = page.evaluate(TIMER, script)
        cpu = float(notebook.evaluate(KERNEL_CPU)) - began
        assert not notebook.alert.all_inner_texts()
        times[name].append((answered, done, 1000 * cpu))
        page.wait_for_timeout(700)
    for name, rows in times.items():
        answered, done, cpu = (statistics.median(column) for column in zip(*rows, strict=True))
        print(
            f"  {name}: answered in {answered:.0f} ms (slowest {max(rows)[0]:.0f}), "
            f"done in {done:.0f} ms, CPU {cpu:.0f} ms"
        )


if __name__ == "__main__":
    main()
