"""`workbench report`: any notebook, its parameters, its exit code, and its page."""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat.v4 import new_markdown_cell

import workbench as wb
from tests.conftest import DUMMY_KEY
from tests.helpers import SONNET
from tests.report_tools import (
    experiment,
    hard_to_read_on_a_phone,
    notebook,
    open_offline,
    workbench,
)
from tests.scripted_api import error, system_text
from tests.scripted_support import play_support
from workbench.formats.examples import lay_out_project
from workbench.reports.page import render_markdown
from workbench.reports.subject import declared, read_notebook, read_values, typed

DEFAULTS = """
%load_ext autoreload
ticket = "001"  # a = b
count, ratio = 3, 0.5
strict: bool = False
tags = ["a"]
limit: int | None = None
anything = None
weights = {"a": 1}
"""
IN_A_GROUP = "raise RuntimeError('mine') from ExceptionGroup('tasks', [OSError('no route')])"


def summary(name="note", out="reports"):
    return json.loads(Path(out, f"{name}.json").read_text())


def everything_written():
    files = [file for file in Path("reports").rglob("*") if file.is_file()]
    return "\n".join(file.read_text() for file in files)


@pytest.mark.browser
def test_the_nightly_notebook_passes_and_then_names_what_a_broken_prompt_broke(api, page):
    api.reply = play_support
    lay_out_project(Path.cwd())
    first = workbench("report", "notebooks/nightly.ipynb")
    assert (first.returncode, summary("nightly")["gate"]) == (0, "pass"), first.stdout
    prompt = Path("data/support/prompt.txt")
    prompt.write_text(prompt.read_text().replace("a final-sale item, ", ""))
    api.requests.clear()

    second = workbench("report", "notebooks/nightly.ipynb")

    assert (second.returncode, api.rejections) == (1, []), second.stdout
    regressed = summary("nightly")["results"][0]["comparisons"][0]["regressed"]
    assert len(regressed) == 3 and "final-sale-damaged" in regressed
    assert any("final-sale" in system_text(request) for request in api.requests)
    text = open_offline(page, "reports/nightly.html")
    for place in (text, Path("reports/nightly.md").read_text(), second.stdout):
        assert all(case_id in place for case_id in regressed)
    assert "Changed between them: the system prompt" in text and "import workbench" not in text
    assert "final-sale item" in page.locator(".wb-settings del").first.inner_text()
    for selector, least in (("svg.wb-plot", 4), ("table", 3)):
        boxes = [part.bounding_box() for part in page.locator(f"{selector}:visible").all()]
        assert len(boxes) >= least and all(box["height"] > 20 for box in boxes)
    assert page.locator(".wb-runs tr").count() == 3

    open_offline(page, "reports/index.html")
    assert page.locator(".reports .wb-state").all_inner_texts() == ["fail", "pass"]
    assert page.locator("svg.wb-plot").count() == 3
    assert page.locator(".wb-marked").count() == 1 and hard_to_read_on_a_phone(page) == []
    page.locator(".reports a").last.click()
    assert "now pinned as the baseline" in page.inner_text("body")


OWN_AGENT = """
import os
def answer(case):
    if os.environ.get("SHOP") == "down":
        raise ConnectionError("the shop does not answer")
    import anthropic
    turns = [{"role": "user", "content": case.input}]
    with anthropic.Anthropic() as client:
        reply = client.messages.create(model="claude-haiku-4-5", max_tokens=9, messages=turns)
    return reply.content[0].text
"""


@pytest.mark.browser
def test_a_refused_key_and_an_outage_are_named_everywhere_and_are_gaps(api, page, monkeypatch):
    experiment("night.yaml")
    Path("agent.py").write_text(OWN_AGENT)
    api.reply = lambda request: "yes"
    suite = wb.load_experiment("night.yaml")
    wb.nightly(suite.cases, suite.variants[0], **suite.options)
    api.reply = lambda request: error(401, "invalid x-api-key")

    for gaps, (shop, exit_code, cause) in enumerate(
        [("up", 2, "invalid x-api-key"), ("down", 3, "the shop does not answer")], 1
    ):
        monkeypatch.setenv("SHOP", shop)
        done = workbench("report", "night.yaml", "--name", "night")

        assert done.returncode == exit_code and cause in done.stdout, done.stdout
        assert cause in summary("night")["message"]
        assert cause in Path("reports/night.md").read_text().partition("<sub>")[0]
        for name, top in (("night", ".banner"), ("index", ".reports > div")):
            text = open_offline(page, f"reports/{name}.html")
            assert cause in page.locator(top).first.inner_text() and "Traceback" not in text
            chart = page.locator(".wb-trend").first
            assert [chart.locator(mark).count() for mark in (".wb-dot", ".wb-gap")] == [1, gaps]
            assert cause in page.locator(".wb-runs tr").nth(1).inner_text()
            assert hard_to_read_on_a_phone(page) == []


@pytest.mark.browser
def test_an_experiment_file_alone_gets_a_page_of_its_own(page):
    for folder in ("desk", "shop"):
        experiment(f"{folder}/night.yaml", trials=5, name="upgrade")
    wb.run(wb.load_experiment("desk/night.yaml").cases, wb.Variant("scratch", task=lambda _: "no"))
    Path("shop/agent.py").write_text("def answer(case):\n    return 1 +\n")

    desk, shop = (workbench("report", f"{folder}/night.yaml") for folder in ("desk", "shop"))

    assert (desk.returncode, shop.returncode) == (0, 2), desk.stdout
    (result,) = summary("nightly-desk-night")["results"]
    assert result["variants"]["own"]["trials"] == 5 and "upgrade" not in result["name"]
    for name in ("nightly-desk-night", "index"):
        text = open_offline(page, f"reports/{name}.html")
        assert page.locator(".wb-runs tr").count() == 2 and "scratch" not in text
    text = open_offline(page, "reports/nightly-shop-night.html")
    assert "Loading agent.py failed" in text and "Traceback" not in text and "crashed" not in text


def test_a_missing_key_is_a_message_that_says_where_keys_go(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    monkeypatch.setenv("HOME", str(Path.cwd()))
    experiment("night.yaml", variants={"own": {"model": "claude-haiku-4-5"}})
    done = workbench("report", "night.yaml", "--name", "mine")
    assert (done.returncode, summary("mine")["status"]) == (2, "error")
    assert "~/.config/workbench/env" in done.stdout and "InputError" not in done.stdout


def test_plain_papermill_runs_the_nightly_notebook(api):
    api.reply = play_support
    lay_out_project(Path.cwd())
    words = ["notebooks/nightly.ipynb", "out.ipynb", "-p", "trials", "1", "-p", "model", SONNET]
    file = Path("data/support/experiment.yaml")
    own = "model: local:smollm2-360m\n    temperature: 0.7"
    file.write_text(re.sub("model: .*", own, file.read_text(), count=1))
    done = subprocess.run([sys.executable, "-m", "papermill", *words], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert wb.history().to_frame().trials.tolist() == [60]


@pytest.mark.browser
def test_charts_tables_prices_and_widgets_show_offline(page):
    notebook(
        new_markdown_cell("It was $12, **now** $9, and $x_1^2$ holds. ![](chart%20one.png)"),
        new_markdown_cell("![logo](http://127.0.0.1:9/logo.png)"),
        "import numpy as np, pandas as pd, ipywidgets as w, plotly.graph_objects as go\n"
        "from IPython.display import HTML\nimport matplotlib.pyplot as plt\n"
        "plt.plot([1, 2]); plt.savefig('chart one.png'); plt.show()",
        "bars = go.Bar(x=['a', '</script>'], y=np.array([1.5, 2]))\ngo.Figure(bars)",
        "go.FigureWidget(bars)",
        "HTML(go.Figure(bars).to_html(include_plotlyjs='cdn', full_html=False))",
        "go.Figure(bars).show(renderer='notebook_connected')",
        "pd.DataFrame({'said': ['</table><script>', '=2+3']})",
        "out, slider = w.Output(), w.IntSlider(3, description='Trials')\n"
        "w.VBox([w.HBox([slider, w.Dropdown(options=['x', 'why'], value='why')]), out])",
        "slider.value = 7\nwith out:\n    print('<b>inside</b>')",
        path="my notes/sales {x}.ipynb",
    )
    assert workbench("report", "my notes/sales {x}.ipynb").returncode == 0

    text = open_offline(page, "reports/sales {x}.html")

    for shown in ("was $12, now $9", "</table><script>", "Trials: 7", "why", "<b>inside</b>"):
        assert shown in text
    assert "Left out, as this page works offline" in text and "ipywidgets" not in text
    assert page.locator("math").count() == 1
    assert page.locator(".js-plotly-plot .barlayer .point").count() == 8
    assert (
        page.evaluate("[...document.images].map(image => image.naturalWidth > 100)") == [True] * 2
    )


@pytest.mark.parametrize(
    ("code", "exit_code", "status", "said"),
    [
        ("import workbench as wb\nraise wb.GateError('errors', 'undecided')", 3, "undecided", ""),
        (IN_A_GROUP, 2, "crashed", "Cell 2 raised RuntimeError: mine\nCaused by ExceptionGroup"),
        ("import time; print('waiting'); time.sleep(600)", 2, "timed out", "Cell 2"),
        ("import os; os._exit(1)", 2, "kernel died", "Cell 2"),
    ],
)
def test_the_page_is_written_however_the_notebook_ends(code, exit_code, status, said):
    notebook("print('got' + ' here')", code, "print('too' + ' far')")
    done = workbench("report", "note.ipynb", "--json", *(["--timeout", 3] * ("sleep" in code)))
    assert (done.returncode, json.loads(done.stdout)["status"]) == (exit_code, status)
    assert said in summary()["message"]
    html = Path("reports/note.html").read_text()
    assert "got here" in html and "too far" not in html


def test_stopping_a_report_ends_its_kernel_and_leaves_a_page():
    notebook("import os, time\nos.mkdir(f'kernel-{os.getpid()}')\ntime.sleep(600)")
    with subprocess.Popen([sys.executable, "-m", "workbench", "report", "note.ipynb"]) as report:
        while not (marks := list(Path().glob("kernel-*"))) and report.poll() is None:
            time.sleep(0.05)
        report.terminate()
    assert (report.returncode, summary()["status"]) == (2, "stopped")
    with pytest.raises(ProcessLookupError):
        os.kill(int(marks[0].name.removeprefix("kernel-")), 0)


def test_a_swallowed_assertion_is_still_the_gate():
    run = "wb.run([wb.Case(id=1, input='a', expected='b')], wb.Variant('v', task=lambda c: 'no'))"
    path = notebook("import workbench as wb", f"%%capture\n{run}.assert_passed()", "print('on')")
    assert (workbench("report", path).returncode, summary()["gate"]) == (1, "fail")


def test_only_an_asserted_result_is_the_gate():
    notebook(
        "import workbench as wb\ncases = [wb.Case(id='a', input='a', expected='yes')]\n"
        "old, new = (wb.run(cases, wb.Variant(a, task=lambda _: a)) for a in ('no', 'yes'))",
        "new.assert_passed()\nraise SystemExit",
    )
    assert workbench("report", "note.ipynb").returncode == 0
    gates = [result["gate"] for result in summary()["results"]]
    assert (summary()["gate"], gates) == ("pass", ["fail", "pass"])


def test_no_key_reaches_a_report(api, monkeypatch):
    api.reply = lambda request: error(401, f"invalid x-api-key: {DUMMY_KEY}")
    keys = ["hunter2<&>hunter2", "p4ss", "T0KEN1234567890abcdefgh", "env-s3cret", "d3fault-k3y"]
    monkeypatch.setenv("DATABASE_URL", f"postgres://me:{keys[3]}@127.0.0.1:9/shop")
    notebook(
        "import os, pandas as pd, workbench as wb\nprint(api_key, url, token, sort_key)\n"
        "os.system('echo $ANTHROPIC_API_KEY $DATABASE_URL')\npd.DataFrame([[api_key]])",
        "cases = [wb.Case(id='a', input='a', expected='a')]\n"
        "wb.run(cases, wb.Variant('own', url=url, headers={'x-key': api_key}), trials=1)",
        "wb.run(cases, wb.Variant('haiku', model='claude-haiku-4-5'))",
        parameters=f"api_key = password = url = ''\ntoken = '{keys[4]}'\nsort_key = 'created_at'",
    )
    url = f"{api.url}/agent?token={keys[2]}"
    values = ["-p", "api_key", keys[0], "-p", "password", keys[1], "-p", "url", url]
    done = workbench("report", "note.ipynb", *values, "--show-code")
    written = everything_written() + done.stdout + done.stderr
    assert done.returncode == 2 and "[redacted]" in written and "created_at" in written
    assert "HTTP 401" in summary()["message"]
    assert [key for key in ("hunter2", *keys, DUMMY_KEY) if key in written] == []


def test_no_password_of_the_environment_reaches_a_report(monkeypatch):
    names = "PGPASSWORD DB_PASS GITHUB_PAT AWS_BEARER_TOKEN_BEDROCK OPENAI_API_KEY_2".split()  # noqa: SIM905
    values = {name: f"zqx-{letter}-words" for name, letter in zip(names, "abcde", strict=True)} | {
        "DATABASE_URL": "postgres://me:zqx%40f%2F1@127.0.0.1:9/shop",
        "JDBC_URL": "jdbc:mysql://me:zqx#g/2@127.0.0.1:9/shop",
        "SHORT_PASSWORD": "zqx&h",
        "AWS_SECRET_ACCESS_KEY": "/zqx/i+3abcdefgh",
    }
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    notebook(
        "import os, workbench as wb\nfrom urllib.parse import quote\n"
        "os.environ['LOADED_TOKEN'] = 'zq' + 'x-from-a-file'\n"
        f"said = [os.environ[name] for name in {[*values, 'LOADED_TOKEN']}]\n"
        "said += [quote(f'key={key}', safe='') for key in said[:5] + said[7:]]\n"
        "said = ' '.join([api_key, 'zq' + 'x@f/1', 'zq' + 'x#g/2', *said])\nprint(said)",
        "def agent(case):\n    raise ValueError(said)\n"
        "result = wb.run([wb.Case(id='a', input='a', expected='a')], wb.Variant('v', task=agent))",
        "agent(None)",
        parameters="api_key = ''",
    )
    done = workbench("report", "note.ipynb", "-p", "api_key", "zqx_given_1")
    assert "raised ValueError: [redacted]" in done.stdout
    assert re.findall(r".{0,20}zqx.{0,20}", everything_written() + done.stdout + done.stderr) == []


def test_a_password_that_is_a_word_of_the_suite_spoils_no_report(monkeypatch):
    for name, word in {
        "DB_PASSWORD": "password",
        "SORT_KEY": "created_at",
        "DB_PASS": "pass",
    }.items():
        monkeypatch.setenv(name, word)
    case = {"id": "reset-password", "input": "My password, by created_at?", "expected": "yes"}
    done = workbench("report", experiment("night.yaml", cases=[case]))
    written = everything_written()
    assert done.returncode == 0 and "reset-password" in written and "[redacted]" not in written


@pytest.mark.parametrize("is_laid_out", [True, False])
def test_reports_stay_out_of_git_unless_the_user_chose_their_folder(is_laid_out):
    subprocess.run(["git", "init", "-q"], check=True)
    Path(".gitignore").write_text("*.log\n")
    if is_laid_out:
        lay_out_project(Path.cwd())
    notebook("1", path="a [1].ipynb")
    assert workbench("report", "a [1].ipynb").returncode == 0
    assert workbench("report", "a [1].ipynb", "--out", "site").returncode == 0
    Path("reports/mine.py").touch()
    added = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], text=True)
    in_reports = [name for name in added.splitlines() if name.startswith("reports/")]
    assert in_reports == ["reports/.gitignore" if is_laid_out else "reports/mine.py"]
    assert "site/index.html" in added


def test_overlapping_runs_each_keep_their_report_and_their_typed_parameters():
    notebook("print(f'<{ticket!r}|{count + 1}>')", parameters=DEFAULTS)
    Path("values.yaml").write_text("ticket: 1.10\ncount: 4\n")
    calls = [["-p", "ticket", "007", "-p", "count", "-2"], ["-f", "values.yaml"]]
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda words: workbench("report", "note.ipynb", *words), calls))
    assert [call.returncode for call in done] == [0, 0]
    kept = "".join(file.read_text() for file in Path("reports").glob("archive/*/note.ipynb"))
    assert "<'007'|-1>" in kept and "<'1.10'|5>" in kept
    assert Path("reports/index.html").read_text().count("note.html") == 2


def test_a_wrong_call_runs_nothing_and_overwrites_nothing():
    source = notebook("open('ran', 'w')", parameters=DEFAULTS).read_text()
    Path("other.ipynb").write_text('{"cells": 3}')
    for words, said in (
        (["note.ipynb", "-p", "tickets", "1"], "Did you mean 'ticket'"),
        (["note.ipynb", "--out", "."], "overwrite its own notebook"),
        (["nigt.yaml"], "nigt.yaml"),
        (["other.ipynb"], "not a Jupyter notebook"),
    ):
        done = workbench("report", *words)
        assert done.returncode == 2 and said in done.stderr
    assert not Path("ran").exists() and Path("note.ipynb").read_text() == source


def test_someone_elses_index_is_left_alone():
    notebook("1")
    Path("site").mkdir()
    Path("site/index.html").write_text("mine")
    assert workbench("report", "note.ipynb", "--out", "site").returncode == 0
    assert Path("site/index.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("ticket", "1234e5", "1234e5"),
        ("ticket", "true", "true"),
        ("count", "007", 7),
        ("ratio", "1", 1.0),
        ("strict", "False", False),
        ("tags", "[x, 007]", ["x", "007"]),
        ("tags", "smoke, 007", ["smoke", "007"]),
        ("limit", "5", 5),
        ("anything", "007", "007"),
        ("anything", "5", 5),
        ("weights", '{"b": 2}', {"b": 2}),
    ],
)
def test_a_parameter_takes_the_type_of_its_default(name, text, value):
    parameters = declared(read_notebook(notebook(parameters=DEFAULTS)))
    assert repr(typed({name: text}, parameters)[name]) == repr(value)


@pytest.mark.parametrize("line", ["count: 2.5", "strict: maybe", "ticket: [1]", "weights: 3"])
def test_a_value_of_another_type_is_refused(line):
    Path("values.yaml").write_text(line)
    parameters = declared(read_notebook(notebook(parameters=DEFAULTS)))
    with pytest.raises(wb.InputError, match="like its default"):
        typed(read_values(Path("values.yaml")), parameters)


@given(
    st.lists(
        st.sampled_from(["$5", "$1,200.50", "US$3", "($9)", "$0.41/run", "$HOME"]), min_size=2
    ),
    st.sampled_from([" and ", "-", "/", ", "]),
)
def test_prices_are_never_mathematics(prices, between):
    assert (
        render_markdown(f"From {between.join(prices)}") == f"<p>From {between.join(prices)}</p>\n"
    )


def test_output_widgets_never_leave_the_report_waiting():
    notebook("import ipywidgets; out = ipywidgets.Output()", *["with out: print(1)"] * 250)
    command = [sys.executable, "-m", "workbench", "report", "note.ipynb"]
    assert subprocess.run(command, capture_output=True, timeout=120).returncode == 0
