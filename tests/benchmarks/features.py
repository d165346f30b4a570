"""Each feature through each interface: python -m tests.benchmarks.features [NAME ...]

A NAME picks the features whose names start with it, as `open`, `replay` and `regrade` do. The
agents answer at once, so the times are the workbench's own. The sizes are of each of two variants.
Times on the command line include the start of the process.
"""

import argparse
import gc
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

import workbench as wb
from tests.benchmarks.recorder import CALLS, server_elsewhere

SIZES = {"60 x 3": (60, 3), "6,000 x 10": (6000, 10)}
QUIET = {"progress": False}
AGENT = """
import random
async def agent(case):
    words = random.choices(["the", "order", "was", "sent", "back", "today"], k=40)
    return " ".join(["yes" if random.random() < case.metadata["rate"] else "no", *words])
def orders(case, trial):
    return trial.output.count("order")
"""
ON_THE_SDK = """
from tests.agents.unedited.on_sdks import anthropic_sync
ask = anthropic_sync()
def agent(case):
    return "yes " + ask(case.input)
"""
EXPERIMENT = """
cases: cases.jsonl
variants:
  old: {task: "agent.py:agent", version: 1}
  new: {like: old, version: 2}
"""
SWEPT = 8
MOST_SEEN = 300
"""The most cases for the agent on the SDK, whose own CPU is most of its time."""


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
    wb.Dataset(list(cases)[:MOST_SEEN]).save("some.jsonl")
    Path("agent.py").write_text(AGENT)
    root = Path(__file__).parents[2]
    Path("on_the_sdk.py").write_text(f"import sys; sys.path.append({str(root)!r}){ON_THE_SDK}")
    candidates = (f"  new{n}: {{like: old, version: {n}}}\n" for n in range(3, SWEPT + 2))
    fixed = f"{EXPERIMENT}trials: {trials}\n"
    seen = fixed.replace("agent.py", "on_the_sdk.py").replace("cases.jsonl", "some.jsonl")
    experiments = {
        "experiment": fixed,
        "scores": fixed + 'checks: [{metric: "agent.py:orders", range: [0, 40]}]',
        "sweep": f"{EXPERIMENT}{''.join(candidates)}trials: auto",
        "seen": f"{seen}concurrency: 16\nbudget_usd: 1000",
    }
    for name, text in experiments.items():
        Path(f"{name}.yaml").write_text(text)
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
        assert done.returncode != 2 and b"Traceback" not in done.stderr, done.stderr

    return call


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def shown(time_s):
    return f"{time_s:.2f} s" if time_s >= 0.005 else "<0.01 s"


def timed(work, *needs):
    """What `work` needs is made first, and is not timed."""

    def figure():
        for make in needs:
            make()
        gc.collect()  # each feature pays for its own garbage
        return shown(seconds(work))

    return figure


def opening(make, path):
    def figure():
        make()
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            return timed(lambda: page.goto(Path(path).resolve().as_uri()))()

    return figure


def size_of(make, path):
    def figure():
        make()
        return f"{Path(path).stat().st_size / 1e6:.2f} MB"

    return figure


def features(trials):
    """The feature, the interface, and what gives its figure."""
    plain, scores, sweep, seen = (
        wb.load_experiment(f"{name}.yaml") for name in ("experiment", "scores", "sweep", "seen")
    )
    big = cache(partial(plain.run, name="big", **QUIET))
    scored = cache(partial(scores.run, **QUIET))
    export = cache(lambda: big().save("trials.csv"))
    report = cache(lambda: big().to_html("report.html"))
    review = cache(lambda: wb.export_review(big(), "review.html"))
    alone = partial(wb.run, plain.cases, plain.variants[0], trials=trials, **QUIET)
    short = wb.checks.length(max=999)
    own, python, line = (
        f"own agent, {CALLS} calls a trial, up to {MOST_SEEN} cases",
        "Python",
        "command line",
    )

    def of_big(work):
        return timed(lambda: work(big()), big)

    def regrading(grader):
        return of_big(lambda result: wb.regrade(result, [grader], **QUIET))

    return [
        ("load cases", python, timed(lambda: wb.load_cases("cases.csv"))),
        ("load cases", line, timed(command("cases", "cases.csv"))),
        ("run", python, timed(alone)),
        ("compare", python, timed(big)),
        ("compare", line, timed(command("run", "experiment.yaml"))),
        ("replay", python, timed(partial(plain.run, name="big", **QUIET), big)),
        ("replay", line, timed(command("run", "experiment.yaml", "--name", "big"), big)),
        ("open a stored run", python, timed(lambda: wb.load_run("big").gate, big)),
        ("open a stored run", line, timed(command("show", "big"), big)),
        ("export", python, timed(export, big)),
        ("analyze", python, timed(lambda: wb.load_trials("trials.csv").compare("old"), export)),
        ("analyze", line, timed(command("analyze", "trials.csv", "--baseline", "old"), export)),
        ("regrade with a check", python, regrading(short)),
        ("regrade with a function", python, regrading(lambda case, trial: bool(trial.output))),
        ("scores", python, timed(scored)),
        ("scores", line, timed(command("run", "scores.yaml"))),
        ("scores: card", "notebook", timed(lambda: scored()._repr_html_(), scored)),
        (f"sweep of {SWEPT}", python, timed(partial(sweep.run, **QUIET))),
        (f"sweep of {SWEPT}", line, timed(command("run", "sweep.yaml"))),
        (own, python, timed(partial(seen.run, **QUIET))),
        (own, line, timed(command("run", "seen.yaml"))),
        ("calibrate", python, timed(lambda: wb.agreement("labels.csv").kappa)),
        ("calibrate", line, timed(command("calibrate", "labels.csv"))),
        ("history", python, timed(lambda: repr(wb.history()), big)),
        ("history", line, timed(command("history"), big)),
        ("import traces", python, timed(lambda: wb.load_traces("traces.jsonl"))),
        ("import traces", line, timed(command("traces", "traces.jsonl"))),
        ("card", "terminal", of_big(repr)),
        ("card, grid and diffs", "notebook", of_big(lambda result: result._repr_html_())),
        ("plot: cases", python, of_big(lambda result: result.plot("cases").to_json())),
        ("plot: pass^k", python, of_big(lambda result: result.plot("pass_k").to_json())),
        ("plot: scores", python, timed(lambda: scored().plot("scores").to_json(), scored)),
        ("frame by trial", python, of_big(lambda result: result.to_frame())),
        ("frame by case", python, of_big(lambda result: result.to_frame(by="case"))),
        ("frame by variant", python, of_big(lambda result: result.to_frame(by="variant"))),
        ("explorer", "widget", of_big(wb.Explorer)),
        ("labeler", "widget", of_big(wb.Labeler)),
        ("review: build", python, timed(review, big)),
        ("review: build", line, timed(command("export-review", "big", "other.html"), big)),
        ("review: open", "Chromium", opening(review, "review.html")),
        ("review: size", "", size_of(review, "review.html")),
        ("report: build", python, timed(report, big)),
        ("report: run a notebook", line, timed(command("report", "show.ipynb"), big)),
        ("report: open", "Chromium", opening(report, "report.html")),
        ("report: size", "", size_of(report, "report.html")),
    ]


def measure(count, trials, names):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_inputs(count, trials)
        chosen = (row for row in features(trials) if row[0].startswith(tuple(names) or ""))
        return [(feature, interface, figure()) for feature, interface, figure in chosen]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--small", action="store_true", help="leave out the large size")
    parser.add_argument("--data", type=Path, help="the folder of the public data, for CRUXEval")
    given = parser.parse_args()
    sizes = dict([*SIZES.items()][: 1 if given.small else None])
    with server_elsewhere():
        if not measure(20, 2, given.names):  # which warms the imports
            parser.error(f"no feature's name starts with {' or '.join(given.names)}")
        columns = [measure(*size, given.names) for size in sizes.values()]
    print(f"| Feature | Through | {' | '.join(sizes)} |\n|---|---|{'---|' * len(sizes)}")
    for row in zip(*columns, strict=True):
        print(f"| {' | '.join([*row[0][:2], *(figure for *_, figure in row)])} |")
    if not given.names:
        importing = [sys.executable, "-c", "import workbench"]
        print(f"\nimport workbench: {seconds(lambda: subprocess.run(importing)):.2f} s")
        print(f"workbench --help: {seconds(command('--help')):.2f} s")
    if given.data:
        crux = given.data / "cruxeval-output/trials_temp0.8.csv.gz"
        print(f"CRUXEval, summary: {seconds(command('analyze', crux, '--json')):.2f} s")
        against = command("analyze", crux, "--baseline", "codellama-34b", "--json")
        print(f"CRUXEval, 30 candidates: {seconds(against):.2f} s")


if __name__ == "__main__":
    main()
