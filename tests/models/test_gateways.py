"""A base URL, headers and a named key, stated once: who gets them, and who does not."""

import json
import os
from pathlib import Path

import pytest

import workbench as wb
from tests.conftest import DUMMY_KEY
from tests.engine.test_privacy import RUBRIC, private  # noqa: F401
from tests.helpers import answering
from tests.model_runs import HAIKU, outcomes, questions, run, start_script
from tests.scripted_api import Response, error
from tests.test_docs import play

KEY, PASS, TEAM = "gateway-key-4711", "door-code-0815", "team-of-nine"
FAILS = [wb.Case(id="f", input="hi", expected="no")]


@pytest.fixture
def gateway(private, monkeypatch):  # noqa: F811
    monkeypatch.setenv("CORP", KEY)
    monkeypatch.setenv("DOOR", PASS)
    headers = {"X-Door": "${DOOR}", "X-Team": TEAM}
    private.stated = {"base_url": private.url, "api_key_env": "CORP", "headers": headers}
    return private


def state_for_the_project(stated, provider="anthropic"):
    Path("pyproject.toml").write_text(
        f"[tool.workbench.endpoints.{provider}]\nbase_url = '{stated['base_url']}'\n"
        f"api_key_env = 'CORP'\nheaders = {{X-Door = '${{DOOR}}', X-Team = '{TEAM}'}}\n"
    )


def assert_only_the_gateway_knows(gateway, api, *results):
    sent = {(h["authorization"], h["x-door"], h["x-team"]) for h in gateway.headers}
    assert sent == {(f"Bearer {KEY}", PASS, TEAM)} and not api.headers
    shown = [repr(r) + r.to_html("r.html").read_text() + json.dumps(r.to_dict()) for r in results]
    shown += [str(file.read_bytes()) for file in Path("data").glob("results.db*") if file.is_file()]
    assert not [secret for secret in (KEY, PASS, TEAM) if secret in "".join(shown)]


@pytest.mark.parametrize("agent", ["model", "task"])
@pytest.mark.parametrize("where", ["variant or judge", "option", "file", "project"])
def test_it_is_stated_once_for_agents_judges_and_advisers(api, gateway, where, agent):
    stated, cases = gateway.stated, [*RUBRIC, *FAILS]
    variant, options = HAIKU if agent == "model" else answering("own", "yes"), {}
    if where == "project":
        state_for_the_project(stated)
    elif where == "option":
        options = {"endpoints": {"anthropic": stated}}
    elif where == "file":
        Path("own.py").write_text("def answer(case): return 'yes'")
        own = {"model": HAIKU.model} if agent == "model" else {"task": "own.py:answer"}
        file = {"cases": [c.to_dict() for c in cases], "variants": {"a": own}}
        Path("e.yaml").write_text(json.dumps(file | {"endpoints": {"anthropic": stated}}))
        experiment = wb.load_experiment("e.yaml")
        [variant], options = experiment.variants, experiment.options
    elif agent == "model":
        variant = HAIKU.replace(**stated)
    else:
        options = {"graders": [wb.judges.rubric(**stated)]}
    result = run(cases, variant, **options)
    assert outcomes(result) == ["passed", "passed", "failed"]
    stored = wb.load_run(result.name)
    assert_only_the_gateway_knows(gateway, api, result, wb.themes(stored), wb.audit(stored))
    assert TEAM not in repr([variant, options.get("graders")])


def test_the_projects_key_and_headers_reach_no_other_server(api, gateway):
    state_for_the_project(gateway.stated)
    api.reply = play
    for settings in ({"base_url": api.url}, {"model": "openai:house"}):
        run(questions(1), HAIKU.replace(**settings))
    run(RUBRIC, answering("own", "yes"), graders=[wb.judges.rubric(base_url=api.url)])
    run(questions(1), HAIKU.replace(**gateway.stated).replace(base_url=api.url))
    assert len(api.headers) == 5 and not gateway.headers
    assert not [secret for secret in (KEY, PASS, TEAM) if secret in str(api.headers)]


def test_an_agent_adds_its_own_headers_to_the_projects(gateway):
    state_for_the_project(gateway.stated)
    run(RUBRIC[:1], HAIKU.replace(headers={"x-team": "mine"}))
    assert [(h["x-team"], h["x-door"]) for h in gateway.headers] == [("mine", PASS)] * 2


def test_with_only_a_compatible_gateway_no_judge_goes_to_anthropic(api, gateway):
    state_for_the_project(gateway.stated | {"base_url": f"{gateway.url}/v1"}, "openai")
    gateway.reply = lambda request: '{"verdict": "pass", "confidence": 1}'
    result = run(RUBRIC, answering("own", "yes"))
    assert outcomes(result) == ["passed"] * 2
    assert_only_the_gateway_knows(gateway, api, result)


def test_a_gateway_that_echoes_or_redirects_gives_nothing_away(api, gateway):
    state_for_the_project(gateway.stated)
    gateway.reply = lambda r: (
        error(400, f"{KEY} {PASS} {TEAM}") if len(gateway.requests) == 1 else f"{PASS} {TEAM}"
    )
    result = run(questions(2))
    gateway.reply = lambda request: Response(307, "", {"location": f"{api.url}/v1/messages"})
    with pytest.raises(wb.FatalError, match="redirects"):
        run(questions(1))
    assert_only_the_gateway_knows(gateway, api, result)


@pytest.mark.parametrize("model", [HAIKU.model, "openai:house"])
def test_a_key_in_a_header_is_the_only_key(gateway, model):
    run(questions(1), HAIKU.replace(model=model, base_url=gateway.url, headers={"x-api-key": KEY}))
    assert gateway.headers[0]["x-api-key"] == KEY and "authorization" not in gateway.headers[0]
    assert DUMMY_KEY not in str(gateway.headers)


def test_a_new_key_replays_and_another_header_or_gateway_does_not(api, gateway):
    def paid_for(**headers):
        before = len(gateway.requests)
        run(questions(1), HAIKU.replace(headers=headers), name="n")
        return len(gateway.requests) - before

    run(questions(1), name="n")
    state_for_the_project(gateway.stated)
    assert paid_for() == 1
    os.environ |= {"CORP": "another-key-1", "DOOR": "another-code-2"}
    assert (paid_for(), paid_for(route="eu"), paid_for(route="us"), paid_for(route="us")) == (
        0,
        1,
        1,
        0,
    )


def test_another_process_refuses_where_a_header_was_not_stored(api, gateway):
    result = run([*RUBRIC, *FAILS], HAIKU.replace(**gateway.stated), name="n")
    asked = len(gateway.headers)
    with start_script("run = wb.load_run('n'); print(run.gate); wb.themes(run)") as script:
        said = script.stdout.read()
    assert said.startswith("fail") and "was kept out of the store" in said
    assert len(gateway.headers) == asked
    assert_only_the_gateway_knows(gateway, api, result)


@pytest.mark.parametrize(
    ("endpoints", "remedy"),
    [
        ({"base_url": "https://gateway.test"}, "map a provider to its settings"),
        ({"claude": {}}, "Choose from: anthropic, openai, bedrock"),
        ({"anthropic": {"api_key": KEY}}, "Did you mean 'api_key_env'"),
        ({"anthropic": {"api_key_env": KEY}}, "not the key"),
        ({"anthropic": {"base_url": "gateway.test"}}, "must start with http"),
        ({"anthropic": {"base_url": "${NOT_SET}"}}, "NOT_SET is not set"),
        ({"anthropic": {"headers": f"X-Key: {KEY}"}}, "map names to values"),
        ({"anthropic": {"headers": {"X-Key": f"{KEY}\nX: y"}}}, "one line"),
        ({"anthropic": {"headers": {"X-Key": "${NOT_SET}"}}}, "NOT_SET is not set"),
    ],
)
def test_a_slip_is_refused_without_being_quoted(api, endpoints, remedy):
    with pytest.raises(wb.InputError, match=remedy) as refused:
        run(questions(1), endpoints=endpoints)
    assert KEY not in str(refused.value) and not api.headers


@pytest.mark.parametrize("table", ["[tool.workbench.endpoint.anthropic]", "[tool.workbench"])
def test_a_slip_in_the_project_sends_nothing_to_the_provider(api, table):
    Path("pyproject.toml").write_text(table)
    with pytest.raises(wb.InputError, match=r"pyproject\.toml"):
        run(questions(1))
    assert not api.headers


def test_a_judge_is_saved_with_a_variable_and_never_with_a_key():
    named = wb.Judge("Is kind.", headers={"X-Key": "${DOOR}"})
    assert wb.judges.load(named.save("judge.yaml")).settings == named.settings
    with pytest.raises(wb.InputError, match="environment variable"):
        named.replace(headers={"X-Key": KEY}).save("judge.yaml")
