"""These run the real SmolLM2-360M, which the first of them downloads and converts."""

import json
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

import workbench as wb
from tests.model_runs import lookup, outcomes, questions, run, start_script, wait_until
from workbench.models.local_server import converted
from workbench.models.providers import local
from workbench.records.errors import FatalError, InputError

SMALL = wb.Variant("small", model="local:smollm2-360m", max_tokens=16, temperature=0)
REPOSITORY = local.SHORT_NAMES["smollm2-360m"]
CAPITAL = [wb.Case(id="capital", input="What is the capital of France?", must_include=["Paris"])]


def server():
    return local._servers[REPOSITORY]


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def test_it_answers_for_nothing_and_later_runs_share_it(capfd):
    [trial] = run(CAPITAL, SMALL, budget_usd=0).trials
    assert (trial.passed, trial.cost_usd, trial.model) == (True, 0, "local:smollm2-360m")
    first = server()
    capfd.readouterr()
    assert outcomes(run(CAPITAL, SMALL.replace(max_tokens=2))) == ["truncated"]
    assert server() is first
    assert capfd.readouterr() == ("", "")


def test_an_output_schema_is_enforced():
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
    variant = SMALL.replace(output_schema=schema | {"additionalProperties": False}, max_tokens=30)
    assert json.loads(run(CAPITAL, variant).trials[0].output) == {"city": "Paris"}


def test_a_prompt_past_the_context_window_is_one_trials_error():
    long = wb.Case(id="long", input="word " * 9000, must_include=["word"])
    assert outcomes(run([long, *CAPITAL], SMALL)) == ["error", "passed"]


def test_the_server_is_on_loopback_and_wants_its_key():
    run(CAPITAL, SMALL)
    url = urlsplit(server().ready.result()["url"])
    assert url.hostname == "127.0.0.1"
    connection = HTTPConnection(url.netloc)
    connection.request("POST", "/v1/chat/completions", "{}")
    assert connection.getresponse().status == 401
    connection.close()


def test_a_server_that_died_is_started_again():
    run(CAPITAL, SMALL)
    server().stop()
    assert outcomes(run(CAPITAL, SMALL)) == ["passed"]


def test_the_server_ends_when_its_parent_is_killed():
    with start_script(
        "from workbench.models.providers.local import ModelServer\n"
        f"print(ModelServer({REPOSITORY!r}).ready.result()['url'], flush=True); time.sleep(120)"
    ) as parent:
        url = next(line.strip() for line in parent.stdout if line.startswith("http"))
        assert is_listening(url)
        parent.kill()
    wait_until(lambda: not is_listening(url))


def test_a_gguf_file_is_served_but_not_without_its_tools():
    variant = SMALL.replace(model=f"local:{converted(REPOSITORY, print)}")
    assert outcomes(run(CAPITAL, variant)) == ["passed"]
    with pytest.raises(InputError, match="would run without them"):
        run(CAPITAL, variant.replace(tools=[lookup]))


def test_a_broken_file_stops_the_run(tmp_path):
    (tmp_path / "broken.gguf").write_text("not a model")
    with pytest.raises(FatalError, match="whole GGUF file"):
        run(CAPITAL, SMALL.replace(model="local:broken.gguf"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"tools": [lookup]}, "would run without them"),
        ({"thinking": True}, "would ignore thinking"),
        ({"model": "local:smolm2-360m"}, "Did you mean 'smollm2-360m'"),
        ({"model": "local:absent.gguf"}, "no such file"),
    ],
)
def test_what_cannot_work_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        run(questions(1), SMALL.replace(**settings))
