"""The stock analyst example and its calibration notebook, through the real SDK."""

import json
import re

from tests.helpers import SONNET, sql
from tests.scripted_api import last_user_text, system_text, tool_results, tool_use
from tests.scripted_judge import ruling, section
from tests.test_example_notebooks import papermill


def play(request):
    """Sonnet invents a buyback for one company and names the wrong one for another."""
    if "output_config" in request:
        return judge(request)
    ticker = re.search(r"Research (\w+)", json.dumps(request["messages"][0]))[1]
    if not tool_results(request):
        return tool_use("search", query=f"{ticker} revenue")
    revenue = re.search(r"Revenue was \$[\d,]+ million", str(tool_results(request)))[0]
    if "Now write" not in last_user_text(request):
        return revenue
    slips = {"ALVQ": " A buyback is coming.", "BRXW": " Prefer CDQN."}
    return f"{ticker}: hold. {revenue}.{slips.get(ticker, '') * (request['model'] == SONNET)}"


def judge(request):
    if section(request, "failures"):
        theme = {"name": "Strays", "description": "Leaves its sources.", "severity": "high"}
        return json.dumps({"themes": [theme | {"failures": [1, 2]}]})
    if reason := section(request, "graders"):
        return json.dumps({"description": reason})
    answer = section(request, "answer")
    if answer is None:
        return ruling("tie")
    is_faithfulness = "Every fact and figure" in system_text(request)
    return ruling("$" in answer and not (is_faithfulness and "buyback" in answer))


def test_the_calibration_notebook_runs_and_its_model_labels_give_no_trust(api):
    api.reply = play
    code, outputs = papermill("calibrate-judge")
    assert (code, api.rejections) == (0, []), outputs[-3000:]
    assert "NOT TRUSTED" in outputs and "Strays (4 of 4 failed trials)" in outputs
    assert sql("SELECT count(*) FROM labels WHERE source = 'human'") == [(0,)]
    failed = sql("SELECT DISTINCT case_id, check_name FROM all_grades WHERE label = 'fail'")
    assert sorted(failed) == [("alvq", "faithfulness"), ("brxw", "right_ticker")]


def test_with_no_key_it_says_what_to_set(api, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    code, outputs = papermill("calibrate-judge")
    assert (code, api.requests) == (1, []) and "ANTHROPIC_API_KEY" in outputs
