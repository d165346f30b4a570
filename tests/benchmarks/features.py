"""Each feature through each interface: python -m tests.benchmarks.features [DATA_FOLDER]

The agents are functions that answer at once, so the times are the workbench's own. The sizes are
of each of two variants. Times on the command line include the start of the process.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

import workbench as wb

SIZES = {"60 x 3": (60, 3), "6,000 x 10": (6000, 10)}
AGENT = """
import random
async def agent(case):
    words = random.choices(["the", "order", "was", "sent", "back", "today"], k=40)
    return " ".join(["yes" if random.random() < case.metadata["rate"] else "no", *words])
"""
EXPERIMENT = """
cases: cases.jsonl
variants:
  old: {task: "agent.py:agent", version: 1}
  new: {like: old, version: 2}
"""


def write_inputs(count, trials):
    draw = random.Random(0)
    cases = wb.Dataset(
        wb.Case(
            id=n, input=f"Where is order {n}?", must_include="yes", tags=[f"t{n % 12}"], rate=rate
        )
        for n, rate in enumerate(draw.choices([1, 0.8, 0], [8, 1, 1], k=count))
    )
    for suffix in ("jsonl", "csv"):
        cases.save(f"cases.{suffix}")
    Path("agent.py").write_text(AGENT)
    Path("experiment.yaml").write_text(f"{EXPERIMENT}trials: {trials}")
    rows = range(count * trials)
    labels = (f"{n},{n % 3 > 0},{(n % 3 > 0) == (draw.random() < 0.9)}\n" for n in rows)
    Path("labels.csv").write_text("id,human_label,judge_label\n" + "".join(labels))
    traces = (json.dumps({"id": n, "input": f"Question {n}", "output": "An answer."}) for n in rows)
    Path("traces.jsonl").write_text("\n".join(traces))
    cell = nbformat.v4.new_code_cell("import workbench as wb\nwb.load_run('big')")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), "show.ipynb")


def command(*arguments):
    def call():
        done = subprocess.run([sys.executable, "-m", "workbench", *arguments], capture_output=True)
        assert done.returncode != 2, done.stderr

    return call


def open_page(path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        return seconds(lambda: page.goto(Path(path).resolve().as_uri()))


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(count, trials):
    """Yields the feature, the interface and its figure."""
    write_inputs(count, trials)
    experiment, quiet = wb.load_experiment("experiment.yaml"), {"progress": False}
    results = []
    timed = [
        ("load cases", "Python", lambda: wb.load_cases("cases.csv")),
        ("load cases", "command line", command("cases", "cases.csv")),
        (
            "run",
            "Python",
            lambda: wb.run(experiment.cases, experiment.variants[0], trials=trials, **quiet),
        ),
        ("compare", "Python", lambda: results.append(experiment.run(name="big", **quiet))),
        ("compare", "command line", command("run", "experiment.yaml")),
        ("replay", "Python", lambda: experiment.run(name="big", **quiet)),
        ("open a stored run", "Python", lambda: wb.load_run("big").gate),
        ("open a stored run", "command line", command("show", "big")),
        ("export", "Python", lambda: results[0].save("trials.csv")),
        ("analyze", "Python", lambda: wb.load_trials("trials.csv").compare("old")),
        ("analyze", "command line", command("analyze", "trials.csv", "--baseline", "old")),
        ("regrade", "Python", lambda: wb.regrade(results[0], [wb.checks.length(max=999)], **quiet)),
        ("calibrate", "Python", lambda: wb.agreement("labels.csv").kappa),
        ("calibrate", "command line", command("calibrate", "labels.csv")),
        ("history", "Python", lambda: repr(wb.history())),
        ("history", "command line", command("history")),
        ("import traces", "Python", lambda: wb.load_traces("traces.jsonl")),
        ("import traces", "command line", command("traces", "traces.jsonl")),
        ("card", "terminal", lambda: repr(results[0])),
        ("card, grid and diffs", "notebook", lambda: results[0]._repr_html_()),
        ("explorer", "widget", lambda: wb.Explorer(results[0])),
        ("labeler", "widget", lambda: wb.Labeler(results[0])),
        ("report: build", "Python", lambda: results[0].to_html("report.html")),
        ("report: run a notebook", "command line", command("report", "show.ipynb")),
    ]
    for feature, interface, work in timed:
        yield feature, interface, f"{seconds(work):.2f} s"
    yield "report: open", "Chromium", f"{open_page('report.html'):.2f} s"
    yield "report: size", "", f"{Path('report.html').stat().st_size / 1e6:.1f} MB"


def main(data_folder=None):
    crux = data_folder and Path(data_folder).resolve() / "cruxeval-output/trials_temp0.8.csv.gz"
    columns = []
    for size in [(20, 2), *SIZES.values()]:  # the first warms the imports
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            columns.append(list(measure(*size)))
            os.chdir(Path(__file__).parent)
    print(f"| Feature | Through | {' | '.join(SIZES)} |\n|---|---|---|---|")
    for (feature, interface, small), (*_, large) in zip(*columns[1:], strict=True):
        print(f"| {feature} | {interface} | {small} | {large} |")
    importing = [sys.executable, "-c", "import workbench"]
    print(f"\nimport workbench: {seconds(lambda: subprocess.run(importing)):.2f} s")
    print(f"workbench --help: {seconds(command('--help')):.2f} s")
    if crux:
        print(f"CRUXEval, summary: {seconds(command('analyze', crux, '--json')):.2f} s")
        against = command("analyze", crux, "--baseline", "codellama-34b", "--json")
        print(f"CRUXEval, 30 candidates: {seconds(against):.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
