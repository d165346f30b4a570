"""A Phoenix that is down, hangs, wants a key or pages oddly."""

import subprocess
import sys
import threading

import pytest

import workbench as wb
from tests.helpers import answering, yes_cases
from tests.loopback import page_of, serving
from tests.trace_records import phoenix_spans, span

SCRIPT = """
import workbench as wb
cases = [wb.Case(id="a", input="a", expected="yes")]
print(wb.run(cases, wb.Variant("v", task=lambda case: "yes"), trace=True).pass_rate)
"""


def test_a_run_goes_on_without_phoenix_and_publishing_says_what_to_do():
    run = wb.run(yes_cases(3), answering("v", "yes"), trace=True)
    assert run.pass_rate == 1
    with pytest.raises(wb.FatalError, match="workbench phoenix"):
        run.to_phoenix()


def test_neither_a_run_nor_its_process_waits_for_a_phoenix_that_hangs(monkeypatch):
    released = threading.Event()
    with serving(lambda *_: (released.wait(), 500, {})[1:]) as url:
        monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", url)
        try:
            done = subprocess.run(
                [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=50
            )
        finally:
            released.set()
    assert (done.returncode, done.stdout) == (0, "1.0\n")
    assert done.stderr.count("to_phoenix()") == 1 and "Traceback" not in done.stderr


def test_the_usual_variables_give_the_server_and_its_key(monkeypatch):
    seen = []

    def refuse(path, query, headers):
        seen.append((path, headers["authorization"]))
        return 401, {"detail": headers["authorization"]}

    with serving(refuse) as url:
        monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", f"{url}/s/team/v1/traces")
        monkeypatch.setenv("PHOENIX_API_KEY", "dummy-phoenix-key")
        with pytest.raises(wb.FatalError, match="Check PHOENIX_API_KEY") as refusal:
            wb.Phoenix().traces()
    assert seen == [("/s/team/v1/projects", "Bearer dummy-phoenix-key")]
    assert "dummy-phoenix-key" not in str(refusal.value)


def test_every_page_of_spans_is_read_though_one_is_empty():
    spans = [*phoenix_spans(), *(span(1, number, "TOOL") for number in range(5, 1051))]
    listed = {"projects": [{"name": "default"}], "traces": [spans[0]["context"]], "spans": spans}

    def answer(path, query, headers):
        page, cursor = page_of(listed.get(path.split("/")[-1], []), query.get("cursor", [0])[0])
        return 200, {"data": page, "next_cursor": cursor}

    with serving(answer) as url:
        [trace] = wb.Phoenix(url).traces()
    assert len(trace.spans) == 1050


def test_a_bad_project_name_is_refused_before_any_trial(api):
    with pytest.raises(wb.InputError, match="Phoenix project"):
        wb.run(yes_cases(1), wb.Variant("v", model="claude-haiku-4-5"), trace="a/b")
    assert api.requests == []
