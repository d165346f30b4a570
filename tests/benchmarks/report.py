"""Time building and opening a report: python -m tests.benchmarks.report"""

import random
import tempfile
import time
from pathlib import Path
from shutil import which

from playwright.sync_api import sync_playwright

from workbench.analysis.findings import analyze
from workbench.records.case import Case
from workbench.records.run import RunRecord, VariantInfo
from workbench.records.trial import Grade, ToolCall, Trial
from workbench.views import shown
from workbench.views.html import IN_A_NOTEBOOK, IN_A_PAGE, render_report

SIZES = [(60, 3), (167, 3), (6000, 10)]
WORDS = [f"word{n}" for n in range(300)]


def render_page(findings):
    return shown.page("Benchmark", render_report(findings, IN_A_PAGE))


def render_fragment(findings):
    return shown.fragment(render_report(findings, IN_A_NOTEBOOK))


def synthetic(case_count, trial_count):
    """Two variants whose every answer differs: 120 words and two tool calls."""
    draw = random.Random(0)
    cases, trials = {}, []
    for index in range(case_count):
        case = cases[f"case-{index}"] = Case(id=f"case-{index}", input=f"Question {index}")
        answer, rate = draw.choices(WORDS, k=120), draw.choice([1, 1, 0.9, 0.5])
        for variant in "ab":
            for number in range(1, trial_count + 1):
                words = list(answer)
                for place in draw.sample(range(120), 12):
                    words[place] = draw.choice(WORDS)
                grade = Grade(draw.random() < rate, explanation=words[0], check="expected")
                calls = tuple(ToolCall("look_up", {"term": word}, "found") for word in words[:2])
                trials.append(
                    Trial(variant, case.id, number, (grade,), " ".join(words), tool_calls=calls)
                )
    return RunRecord("timing", "compare", [VariantInfo("a"), VariantInfo("b")], trials, cases, "a")


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def open_page(page, path):
    page.goto(path.as_uri())
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")


def main():
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        page = playwright.chromium.launch(executable_path=which("chromium")).new_page()
        path = Path(folder) / "report.html"
        for cases, trials in SIZES:
            findings = analyze(synthetic(cases, trials))
            report, build_s = timed(render_page, findings)
            fragment, fragment_s = timed(render_fragment, findings)
            size = path.write_bytes(report.encode())
            _, open_s = timed(open_page, page, path)
            print(
                f"{cases:,} cases x {trials} trials: report {size / 1e6:.1f} MB, built in "
                f"{build_s:.2f} s, opened in {open_s:.2f} s; notebook output "
                f"{len(fragment.encode()) / 1e6:.2f} MB in {fragment_s:.2f} s"
            )


if __name__ == "__main__":
    main()
