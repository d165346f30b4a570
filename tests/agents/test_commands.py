"""An agent that is a program, and the proxy that sees its calls."""

import base64
import sys
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

import workbench as wb
from tests.agents.test_seen_calls import slow_stream  # noqa: F401
from tests.loopback import serving
from tests.model_runs import outcomes, questions, run, wait_until
from tests.scripted_api import DROP, message

# ruff: noqa: F811
CALLING = """
import json, os, sys, urllib.request
body = {"model": "claude-haiku-4-5", "max_tokens": 99, "stream": True}
body["messages"] = [{"role": "user", "content": sys.stdin.read()}]
headers = {"x-api-key": "its-own", "anthropic-version": "1", "content-type": "application/json"}
url = os.environ["ANTHROPIC_BASE_URL"]
request = urllib.request.Request(f"{url}/v1/messages", json.dumps(body).encode(), headers)
reply = urllib.request.urlopen(request)
"""


def program(code, **settings):
    return wb.Variant("program", command=[sys.executable, "-S", "-c", code], **settings)


def shell(line, **settings):
    return wb.Variant("shell", command=["sh", "-c", line], **settings)


def test_the_input_goes_in_as_text_and_the_answer_may_be_json():
    hostile = wb.Case(id="c", input="$(touch made) ; é", expected="$(touch made) ; é")
    assert run([hostile], wb.Variant("cat", command="cat")).pass_rate == 1
    answer = {"output": "yes", "tool_calls": [{"name": "find"}], "context": ["a page"]}
    case = wb.Case(id="c", input=answer, expected="yes", must_call="find")
    [trial] = run([case], wb.Variant("cat", command=["cat"])).trials
    assert (trial.outcome, trial.context, Path("made").exists()) == ("passed", ["a page"], False)


@pytest.mark.parametrize(
    ("line", "said"),
    [("echo '<0>'; echo no stock >&2; exit 3", "status 3: no stock"), ("true", "no answer")],
)
def test_a_crash_or_silence_is_an_error(line, said):
    [trial] = run(questions(1), shell(line)).trials
    assert trial.outcome == "error" and said in trial.error


@pytest.mark.parametrize(("ending", "outcome"), [("wait", "error"), ("cat", "passed")])
def test_what_it_started_ends_with_it(ending, outcome):
    result = run(questions(1), shell(f"sleep 60 & echo $! > pid; {ending}"), timeout=1)
    assert outcomes(result) == [outcome]
    pid = int(Path("pid").read_text())
    wait_until(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie", 5)


def test_each_trial_has_an_address_of_its_own_that_ends_with_it(api):
    result = run(questions(2), program(f"{CALLING}\nreply.read(); print(url)"))
    first, second = (trial.output for trial in result.trials)
    assert first != second and first.startswith("http://127.0.0.1:")
    assert [headers["x-api-key"] for headers in api.headers] == ["its-own"] * 2
    with pytest.raises(urllib.error.URLError):
        urllib.request.urlopen(f"{first}/v1/models")
    guessing = CALLING.replace('["ANTHROPIC_BASE_URL"]', '["ANTHROPIC_BASE_URL"][:-1]')
    assert "404" in run(questions(1), program(guessing)).trials[0].error
    assert len(api.requests) == 2


def test_a_stream_is_passed_on_as_it_comes(slow_stream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", slow_stream[0])
    [trial] = run(questions(1), program(f"{CALLING}\nprint(reply.readline())"), timeout=10).trials
    assert "message_start" in trial.output and trial.cost_usd is None


def test_the_proxy_adds_nothing_to_a_request_and_keeps_no_cookie(monkeypatch):
    def answer(path, query, headers):
        seen.append({name.lower(): value for name, value in headers.items()})
        return 200, message("<0>"), {"set-cookie": "session=first"}

    seen = []
    with serving(answer) as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url.replace("127.0.0.1", "me:word@localhost"))
        run(questions(2), program(f"{CALLING}\nprint(reply.read())"), concurrency=1)
    own = {"x-api-key", "anthropic-version", "content-type", "user-agent"}
    assert [set(headers) - own for headers in seen] == [
        {"host", "content-length", "authorization"}
    ] * 2
    assert seen[0]["authorization"] == f"Basic {base64.b64encode(b'me:word').decode()}"


def test_calls_go_on_through_the_proxy_that_the_environment_names(monkeypatch):
    def relay(path, query, headers):
        hosts.append(headers["host"])
        return 200, message("<0>"), {}

    hosts = []
    with serving(relay) as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://localhost:9")
        monkeypatch.setenv("http_proxy", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        [trial] = run(questions(1), program(f"{CALLING}\nprint(reply.read())")).trials
    assert (trial.outcome, hosts) == ("passed", ["localhost:9"])


def test_a_call_that_the_server_drops_is_sent_again(api):
    replies = iter([DROP, "yes"])
    api.reply = lambda request: next(replies)
    [trial] = run(questions(1), program(f"{CALLING}\nprint(reply.read())")).trials
    assert "message_stop" in trial.output and len(api.requests) == 2


def test_what_cannot_run_or_would_go_astray_is_refused_first(monkeypatch):
    with pytest.raises(wb.InputError, match="no program that can be run"):
        run(questions(1), wb.Variant("a", command=["node agent.js"]))
    monkeypatch.delenv("OPENAI_BASE_URL")
    Path(".env").write_text("export OPENAI_BASE_URL=http://127.0.0.1:9/v1\n")
    with pytest.raises(wb.InputError, match=r"\.env sets OPENAI_BASE_URL"):
        run(questions(1), shell("cat"))
    assert run(questions(1), shell("cat", capture=False)).pass_rate == 1


def test_an_experiment_files_command_runs_beside_it():
    Path("suite").mkdir()
    Path("suite/answer.txt").write_text("yes\n")
    Path("suite/experiment.yaml").write_text(
        "cases: [{input: a, expected: 'yes'}]\nvariants: {mine: {command: cat answer.txt}}"
    )
    assert wb.load_experiment("suite/experiment.yaml").run(trials=1).pass_rate == 1
