"""A real Dask cluster on loopback."""

import os
import time
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import workbench as wb
from tests.helpers import HAIKU, sql, yes_cases
from tests.scripted_api import message, tool_results, tool_use


@pytest.fixture(scope="module")
def client():
    quiet = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_workers_death_loses_and_doubles_no_row(client, tmp_path):
    marker = tmp_path / "died"

    def task(case):
        if case.id == "c7" and not marker.exists():
            marker.touch()
            os._exit(1)
        time.sleep(0.005)
        if case.id == "c9":
            raise ValueError("a plain error")
        return {"output": "yes", "metadata": {"pid": os.getpid()}}

    run = wb.run(yes_cases(30), wb.Variant("heavy", task=task), executor=client)
    assert marker.exists()
    assert sql(
        "SELECT count(*), count(DISTINCT case_id || '/' || trial), sum(passed) FROM results"
    ) == [(90, 90, 87)]
    assert sql("SELECT count(*) FROM trials") == [(90,)]
    assert os.getpid() not in {trial.metadata.get("pid") for trial in run.trials}


def test_tools_run_on_workers_while_the_driver_holds_the_budget(client, api):
    async def where():
        return os.getpid()

    api.reply = lambda r: "yes" if tool_results(r) else message(tool_use("where"))
    variant = wb.Variant("a", model=HAIKU, tools=[where], max_tokens=100)
    run = wb.run(yes_cases(40), variant, executor=client, budget_usd=0.01)
    assert run.to_dict()["stopped"] == "budget" and 0 < run.to_dict()["spent_usd"] <= 0.01
    assert run.trials and str(os.getpid()) not in {
        trial.tool_calls[0].result for trial in run.trials
    }


def test_something_else_as_an_executor_is_refused():
    with pytest.raises(wb.InputError, match="synchronous distributed"):
        wb.run(yes_cases(1), wb.Variant("a", task=str), executor=Path())
