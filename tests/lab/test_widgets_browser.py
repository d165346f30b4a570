"""Each widget in a real JupyterLab, driven as a person would drive it."""

import re
import threading

import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

import workbench as wb
from tests.jupyter_lab import Notebook, jupyter_lab, notebook_of
from tests.parrot import parrot
from tests.scripted_api import error, last_user_text, system_text

pytestmark = pytest.mark.browser

# Both at once, so that the kernel cannot have enabled Run in between.
PASTE_AND_RUN = """(editor, text) => {
    const keys = {key: "Enter", ctrlKey: true};
    editor.value = text;
    editor.dispatchEvent(new Event("input", {bubbles: true}));
    editor.dispatchEvent(new KeyboardEvent("keydown", {...keys, bubbles: true}));
}"""
AWKWARD = ["</table><script>window.ran = 1</script>", "was $12, now $9", "=2+3"]
AWKWARD_RUN = f"""
cases = [wb.Case(id=n, input=text, expected="x") for n, text in zip((7, 10, 1e3), {AWKWARD!r})]
echo = wb.Variant("echo", task=lambda case: case.input, version=1)
result = wb.run(cases, echo, trials=1, name="awkward", progress=False)
"""


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    with jupyter_lab(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture
def run_cells(page, server, api):
    """An error that a widget shows, or that its script raises, fails the test."""
    api.reply = parrot
    opened, crashes = [], []
    page.on("pageerror", lambda crash: "blob:" in crash.stack and crashes.append(crash))

    def run(*cells):
        setup = f"""import os, workbench as wb
from tests.parrot import BASELINE, CASES
from workbench.engine import session
session.SILENCE_S = 1.5
os.environ["ANTHROPIC_BASE_URL"] = {api.url!r}"""
        opened.append(Notebook(page, server, notebook_of(setup, *cells)))
        opened[0].run_all()
        return opened[0]

    yield run
    shown = opened[0].alert.all_inner_texts()
    opened[0].close()
    assert (shown, crashes) == ([], [])


def refuse_the_key(request):
    return error(401, "invalid x-api-key")


def fail(request):
    return error(500, "upstream is down", retry=False)


def meet_a_refused_key(notebook, api, button):
    api.reply = refuse_the_key
    notebook.button(button).click()
    expect(notebook.alert).to_contain_text("ANTHROPIC_API_KEY")
    notebook.button("Dismiss").click()


def expect_it_dead(notebook):
    expect(notebook.widget.get_by_role("status")).to_contain_text("Run this cell again")


def exported(notebook):
    return HTMLExporter().from_notebook_node(notebook.save())[0]


def test_a_prompt_is_edited_run_stopped_resumed_and_confirmed(run_cells, api, page):
    notebook = run_cells("lab = wb.PromptLab(CASES, BASELINE, concurrency=1)\nlab")
    lab, button = notebook.widget, notebook.button
    page.locator(".cm-content").nth(1).click()
    page.keyboard.press("Control+End")
    page.keyboard.type("  # typed in the cell")
    meet_a_refused_key(notebook, api, re.compile(r"Run the baseline 33 calls, \$0\.\d+"))
    api.reply = fail
    button("Run the baseline").click()
    expect(lab.locator(".wb-card")).to_contain_text("upstream is down")
    expect(lab.locator(".wb-failure")).to_have_count(0)
    api.reply = parrot
    button("Retry the baseline's 33 errors").dblclick()
    expect(button("Edit to run")).to_be_disabled()
    expect(lab.locator(".wb-failure").first).to_contain_text("no idea")

    editor = lab.get_by_label("System prompt")
    editor.click()
    page.keyboard.type(" Oops")
    page.keyboard.press("Control+z")
    expect(editor).not_to_have_value(re.compile("Oops"))
    editor.fill("Know: fruit. And metal.")
    expect(page.locator(".cm-content").nth(1)).to_contain_text("# typed in the cell")
    expect(lab.locator(".wb-changes ins")).to_contain_text("And metal")
    lab.get_by_label("Revision name").fill("007")
    released = threading.Event()

    def stall_on_fruit(request):
        if "metal" in system_text(request) and "fruit" in last_user_text(request):
            released.wait(120)
        return parrot(request)

    api.reply = stall_on_fruit
    button(re.compile(r"^Run \d+ calls")).click()
    expect(lab.get_by_role("timer")).to_contain_text(re.compile(r"no reply for \d+ s: 48/"))
    expect(notebook.row("metal-0")).to_contain_text("✓✓✓")
    assert notebook.evaluate("print('the kernel is free')") == "the kernel is free"
    button("Stop").click()
    expect(lab).to_contain_text("Finished trials are kept")
    notebook.start("while True: lab.run()")
    expect(lab.get_by_role("timer")).to_contain_text("no reply for")
    button("Stop").click()
    assert notebook.outcome().startswith("Stopped")
    released.set()

    api.requests.clear()
    notebook.restart_kernel()
    expect_it_dead(notebook)
    editor.fill("Typed with no kernel.")
    notebook.run_again()
    expect(editor).to_have_value("Typed with no kernel.")
    editor.press("Control+z")
    expect(editor).to_have_value("Know: fruit. And metal.")
    expect(notebook.row("metal-0")).to_contain_text("✓✓✓")
    button("Resume 007").click()
    expect(button("007 has run")).to_be_disabled()
    assert {last_user_text(request).split()[0] for request in api.requests} == {"fruit"}
    notebook.row("metal-0").click()
    expect(notebook.row("metal-0")).to_contain_text("no idea")

    editor.fill("Know: fruit")
    lab.get_by_label("Revision name").fill("1e3")
    editor.fill("Know: fruit.")
    expect(button("Edit to run")).to_be_disabled()
    editor.evaluate(PASTE_AND_RUN, "Know: fruit")
    expect(button("1e3 has run")).to_be_disabled()
    expect(lab.locator(".wb-plot .wb-dot")).to_have_count(3)
    assert {"base", "007", "1e3"} <= {*lab.locator(".wb-plot text").all_text_contents()}
    lab.get_by_label("Compare with").select_option("007")
    expect(lab.locator(".wb-subject")).to_contain_text("007 → 1e3")

    button("Suggest").click()
    expect(lab.get_by_label("Suggested edit").locator("ins")).to_contain_text("metal")
    expect(editor).to_have_value("Know: fruit")
    button("Accept").click()
    expect(editor).to_have_value("Know: fruit, metal")

    lab.get_by_label("Revision", exact=True).select_option("007")
    expect(lab.locator(".wb-subject")).to_contain_text("base → 007")
    expect(lab.locator(".wb-headline")).to_be_in_viewport()
    button("Confirm on held-out cases").click()
    expect(lab.locator(".wb-card")).to_contain_text(
        "2 revisions tried; held-out cases looked at once"
    )
    expect(lab.locator(".wb-headline")).to_be_in_viewport()
    expect(lab.locator(".wb-next")).to_contain_text("Save 007 as the winner")
    button("Save as winner").click()
    expect(lab.get_by_role("status")).to_contain_text("Saved 007")
    expect(lab.get_by_role("status")).to_be_in_viewport()
    assert "And metal." in (notebook.folder / "prompts" / "base-lab.yaml").read_text()
    assert notebook.evaluate("print(lab.variant.system)") == "Know: fruit. And metal."
    assert "looked at once" in exported(notebook)


def test_a_result_is_searched_opened_retested_and_saved(run_cells, api, page):
    notebook = run_cells(
        'metals = BASELINE.replace(name="metals", system="Know: metal.")',
        'wb.Explorer(wb.compare(CASES, BASELINE, metals, name="swap", progress=False))',
    )
    explorer, rows = notebook.widget, notebook.widget.locator(".wb-row")
    notebook.button("5 regressed").click()
    explorer.get_by_label("Split").select_option("test")
    expect(rows).to_have_count(2)
    notebook.button("Clear filters").click()
    expect(rows).to_have_count(15)
    page.keyboard.type("/metal-4")
    expect(rows).to_have_count(1)

    rows.locator(".wb-line").click()
    explorer.get_by_label("metals trial").get_by_role("button", name="3").click()
    expect(rows).to_contain_text("metals, trial 3")
    page.keyboard.press("t")
    expect(rows.locator(".wb-transcripts")).to_contain_text(re.compile(r"assistant\s*no idea"))

    rows.get_by_role("checkbox").click()
    notebook.button("Save as dataset").dblclick()
    expect(explorer.get_by_role("status")).to_contain_text("Saved 1 case")
    assert [c.id for c in wb.load_cases(notebook.folder / "data/selected.jsonl")] == ["metal-4"]
    meet_a_refused_key(notebook, api, "Retest 6 calls")
    released = threading.Event()
    api.reply = lambda request: released.wait(120) and "late"
    notebook.button("Retest 6 calls").click()
    expect(explorer.get_by_role("timer")).to_contain_text("no reply for")
    notebook.button("Stop").click()
    expect(explorer.get_by_role("status")).to_contain_text("The retest stopped early")
    released.set()
    api.reply = parrot
    notebook.button("Retest 6 calls").click()
    expect(rows).to_contain_text("retests 3/3")
    api.reply = fail
    notebook.button("Retest 6 calls").click()
    expect(explorer.get_by_role("status")).to_contain_text("upstream is down")

    still = page.locator("[data-still] .wb-headline")
    expect(still).to_be_hidden()
    notebook.reopen()
    expect(still).to_be_visible()
    expect(page.get_by_text("model not found")).to_be_hidden()
    notebook.run_again()
    expect(notebook.row("metal-4")).to_contain_text("retests 3/6, 3 errors")


def test_outputs_are_labelled_and_are_still_labelled_after_a_restart(run_cells, api, page):
    api.reply = lambda request: (fail if "fruit 0" in last_user_text(request) else parrot)(request)
    notebook = run_cells(
        'run = wb.run(CASES, BASELINE.replace(name="secret"), name="week", progress=False)',
        "labeler = wb.Labeler(run, passes=0)\nlabeler",
    )
    labeler = notebook.widget
    expect(labeler.get_by_role("note")).to_contain_text("upstream is down")
    api.reply = refuse_the_key  # labelling calls no model
    assert "secret" not in labeler.inner_html()
    labeler.locator(".wb-answer").click()
    page.keyboard.type("nfar too curt\nf")
    expect(labeler.locator(".wb-reveal")).to_contain_text("from secret: labelled fail")
    for key, done in zip("puzp", (2, 3, 2, 3), strict=True):
        page.keyboard.press(key)
        expect(labeler).to_contain_text(f"{done} of 10 labelled")
    expect(labeler).to_contain_text("agrees on 33.3% of 3")
    page.keyboard.type("bmdd")  # to JupyterLab, these add, convert and delete a cell
    page.keyboard.press("Control+s")
    expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
    assert notebook.path.read_text().count('"cell_type": "code"') == 3
    expect(page.locator(".jp-Cell")).to_have_count(3)
    notebook.button("Pass").dblclick(delay=150)
    notebook.settle()
    notebook.start("import time; open('hanging', 'w'); time.sleep(120)")
    while not (notebook.folder / "hanging").exists():
        page.wait_for_timeout(50)
    notebook.button("Unsure").click()
    expect(labeler).to_have_attribute("aria-busy", "true")
    notebook.command("notebook:interrupt-kernel")
    expect(labeler).to_contain_text("5 of 10 labelled")
    notebook.restart_kernel()
    expect_it_dead(notebook)
    labeler.get_by_label("Note").fill("typed with no kernel")
    api.reply = parrot
    notebook.run_again()
    expect(labeler).to_contain_text("5 of 10 labelled")
    expect(labeler.get_by_label("Note")).to_have_value("typed with no kernel")
    assert "Note: far too curt" in exported(notebook)


def test_text_stays_text_and_an_error_in_a_handler_is_seen(run_cells, page):
    notebook = run_cells(AWKWARD_RUN, "explorer = wb.Explorer(result)\nexplorer")
    for case_id, output in zip(("7", "10", "1000.0"), AWKWARD, strict=True):
        notebook.row(case_id).click()
        expect(notebook.row(case_id).locator(".wb-diff > .wb-text")).to_have_text(output)
    assert notebook.widget.locator("script, mjx-container").count() == 0
    assert page.evaluate("window.ran") is None

    notebook.widget.get_by_label("Select every case").click()
    notebook.widget.get_by_label("Dataset file").fill("cases.csv")
    notebook.button("Save as dataset").click()
    expect(notebook.widget.get_by_role("status")).to_contain_text("Saved 3 cases")
    assert not re.search(r'(^|,)"?=', (notebook.folder / "cases.csv").read_text(), re.M)

    notebook.evaluate("wb.Dataset.save = lambda *_: 1 / 0")
    notebook.widget.get_by_label("Dataset file").fill("more.csv")
    notebook.button("Save as dataset").click()
    expect(notebook.alert).to_contain_text("ZeroDivisionError")
    expect(notebook.alert).to_be_in_viewport()
    assert notebook.evaluate("explorer.act('save')") == "division by zero"
    notebook.button("Dismiss").click()
    expect(notebook.alert).to_have_count(0)
