"""A run stays in the project where it began, whichever folder is the current one later."""

import os
from pathlib import Path

import pytest

import workbench as wb
from tests.engine.test_privacy import RUBRIC, private  # noqa: F401
from tests.helpers import answering, failing_on, saved, sql, yes_cases
from tests.lab.pictures import wait_for, words
from tests.model_runs import HAIKU, outcomes, run
from tests.parrot import BASELINE, CASES, parrot
from tests.scripted_api import error
from tests.store.test_store import git
from tests.test_docs import play


@pytest.fixture
def elsewhere(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    yield folder
    assert list(folder.iterdir()) == []


@pytest.fixture
def gateway(private):  # noqa: F811
    stated = f"[tool.workbench.endpoints.anthropic]\nbase_url = '{private.url}'\n"
    Path("pyproject.toml").write_text(stated)
    return private


def test_an_agent_that_changes_the_folder_sends_no_judge_past_the_gateway(api, gateway, elsewhere):
    def task(case):
        os.chdir(elsewhere)
        return "yes"

    assert outcomes(run(RUBRIC, wb.Variant("a", task=task))) == ["passed", "passed"]
    assert gateway.requests and not api.requests


@pytest.mark.parametrize("store", [None, "own.db"])
def test_errors_are_retried_in_the_runs_own_store_and_gateway(api, gateway, elsewhere, store):
    gateway.reply = lambda request: error(500, retry=False)
    result = run(yes_cases(2), HAIKU, store=store)
    gateway.reply = play
    os.chdir(elsewhere)
    result.retry_errors()
    assert not api.requests
    assert outcomes(wb.load_run(result.name, store=result.record.store)) == ["passed", "passed"]


def test_a_comparison_is_confirmed_where_it_began(api, gateway, elsewhere):
    result = wb.compare(yes_cases(4), HAIKU, HAIKU.replace(name="b", system="Be brief."), trials=1)
    before = len(gateway.requests)
    os.chdir(elsewhere)
    result.confirm(budget_usd=0.5)
    assert len(gateway.requests) > before and not api.requests


def test_the_explorer_retests_in_the_runs_own_store(elsewhere):
    result = wb.run(yes_cases(2), answering("a", "yes"), trials=1)
    widget = wb.Explorer(result)
    os.chdir(elsewhere)
    widget.act("select", "c0")
    widget.act("retest")
    wait_for(widget, "On fresh trials")
    assert sql("SELECT count(*) FROM results", store=result.record.store) == [(3,)]


def test_a_price_that_is_worked_out_later_opens_no_other_projects_store(api, tmp_path_factory):
    api.reply = play
    widget = wb.Explorer(wb.run(yes_cases(2), HAIKU, trials=1))
    other = tmp_path_factory.mktemp("other") / "data" / "results.db"
    other.parent.mkdir()
    other.touch()
    os.chdir(other.parent.parent)
    widget.act("select", "c0")
    wait_for(widget, "1 call")
    assert other.read_bytes() == b""


def test_a_loss_is_accepted_beside_its_suite(elsewhere, tmp_path):
    result = wb.compare(saved(yes_cases(20)), failing_on("old", []), failing_on("new", [19]))
    widget = wb.Explorer(result)
    os.chdir(elsewhere)
    widget.act("select", "c19")
    widget.act("accept", fields={"reason": "Known."})
    file = tmp_path / "cases.accepted.yaml"
    assert "c19" in file.read_text() and str(file) in words(widget)


def test_a_lab_keeps_its_store_and_gateway(api, gateway, elsewhere):
    gateway.reply = parrot
    lab = wb.PromptLab(CASES, BASELINE, progress=False)
    os.chdir(elsewhere)
    lab.run(system="Know: fruit, metal.")
    assert gateway.requests and not api.requests


def test_a_retest_records_the_commit_of_the_runs_own_project(elsewhere):
    git("init", "-q")
    git("commit", "-qm", "start", "--allow-empty")
    sha, result = git("rev-parse", "HEAD"), wb.run(yes_cases(1), answering("a", "yes"), trials=1)
    widget = wb.Explorer(result)
    os.chdir(elsewhere)
    widget.act("select", "c0")
    widget.act("retest")
    wait_for(widget, "On fresh trials")
    assert sql("SELECT git_sha FROM results", store=result.record.store) == [(sha,), (sha,)]
