"""The shipped notebooks: on the real local model, and on Claude models through the real SDK."""

import ast
import json
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import nbformat
import pytest

from tests.conftest import REPOSITORY
from tests.conversations import play_shop
from tests.documents import play_clerk
from tests.helpers import HAIKU, SONNET, sql
from tests.scripted_api import system_text
from tests.scripted_support import play_support
from workbench.formats.examples import lay_out_project
from workbench.views.shown import Shown


def papermill(name, *parameters):
    lay_out_project(Path.cwd())
    command = [
        sys.executable,
        "-m",
        "papermill",
        f"notebooks/{name}.ipynb",
        "out.ipynb",
        "--cwd",
        "notebooks",
    ]
    code = subprocess.run([*command, *parameters], capture_output=True).returncode
    cells = nbformat.read("out.ipynb", 4).cells
    return code, str([output for cell in cells for output in cell.get("outputs", ())])


def run_cells(name, **parameters):
    """As `papermill`, without the seconds that a kernel takes. Gives what the cells end in."""
    lay_out_project(Path.cwd())
    names, shown = {}, []
    with chdir("notebooks"):
        for cell in nbformat.read(f"{name}.ipynb", 4).cells:
            body = ast.parse(cell.source).body if cell.cell_type == "code" else []
            last = body.pop().value if body and isinstance(body[-1], ast.Expr) else None
            exec(compile(ast.Module(body, []), name, "exec"), names)
            names |= parameters if "parameters" in cell.metadata.get("tags", ()) else {}
            shown += [eval(compile(ast.Expression(last), name, "eval"), names)] if last else []
    pages = [value._repr_html_() for value in shown if isinstance(value, Shown)]
    return " ".join([*map(repr, shown), *pages])


def test_the_upgrade_notebook_catches_and_repairs_a_model_that_forgets_a_rule(api):
    def play(request):
        if "format" in request.get("output_config", {}):
            edit = {"text": "system", "old": "", "new": "Read final_sale before any refund."}
            return json.dumps({"reason": "It skips a rule.", "targets": [], "edits": [edit]})
        if "final_sale" in system_text(request):
            return play_support(request)
        forgetful = {"system": system_text(request).replace("final-sale", "")}
        return play_support(request | forgetful if request["model"] == SONNET else request)

    api.reply = play
    code, outputs = papermill("upgrade")
    assert (code, api.rejections) == (0, []), outputs
    assert "3 cases broke" in outputs and "final-sale-damaged" in outputs
    assert "application/vnd.plotly.v1+json" in outputs
    passes = "SELECT variant, agent_model, sum(passed) FROM results GROUP BY 1, run_id ORDER BY 1"
    assert sql(passes) == [
        *[("current", HAIKU, 180)] * 2,
        ("upgrade", SONNET, 171),
        ("upgrade-edit-1", SONNET, 180),
    ]
    assert "Read final_sale" in Path("reports/upgrade-result.html").read_text("utf-8")


def test_the_extraction_notebook_grades_documents_by_field(api):
    api.reply = play_clerk
    outputs = run_cells("extraction", model=SONNET, trials=2)
    assert api.rejections == []
    rates = sql(
        "SELECT check_name, avg(score) FROM all_grades WHERE variant = 'brief'"
        " AND purpose = 'measure' AND check_name LIKE 'expected.%' GROUP BY 1"
    )
    fields = dict.fromkeys(("vendor", "number", "date", "currency"), 1) | {"total": 4 / 12}
    assert dict(rates) == {f"expected.{field}": rate for field, rate in fields.items()}
    assert "Ship spelt-out" in outputs and "data:image/webp" in outputs
    assert "Difference by check" in outputs
    assert sql("SELECT count(*) FROM files") == [(12,)]


def test_the_conversations_notebook_catches_a_prompt_that_lost_a_rule(api):
    api.reply = play_shop
    outputs = run_cells("conversations", model=SONNET, trials=2)
    assert api.rejections == []
    assert dict(sql("SELECT variant, sum(passed) FROM results GROUP BY 1")) == {
        "current": 24,
        "shorter": 20,
    }
    for said in ("Keep current", "final-sale-insists", "simulated user $", "4 draft cases"):
        assert said in outputs


@pytest.mark.parametrize("model", [HAIKU, SONNET])
@pytest.mark.parametrize("name", ["quickstart", "prompt-lab"])
def test_a_notebook_for_the_local_model_runs_on_claude_too(api, name, model):
    api.reply = lambda request: '{"order_id": null}'
    run_cells(name, model=model, trials=1, tag="smoke")
    assert api.rejections == []
    assert sql("SELECT DISTINCT agent_model, outcome = 'error' FROM results") == [(model, 0)]


def test_with_no_credentials_it_says_what_to_set(api, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    code, outputs = papermill("upgrade")
    assert (code, api.requests) == (1, []) and "ANTHROPIC_API_KEY" in outputs


def test_the_quick_start_runs_on_the_local_model():
    code, outputs = papermill("quickstart", "-p", "trials", "1", "-p", "tag", "smoke")
    assert code == 0, outputs
    assert sql("SELECT count(*), sum(cost_usd), sum(outcome = 'error') FROM results") == [(8, 0, 0)]


@pytest.mark.parametrize(
    "path", sorted(REPOSITORY.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_shipped_notebooks_hold_no_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)
