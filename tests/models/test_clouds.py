"""Bedrock, Vertex and Foundry through their real clients, with dummy credentials."""

import socket

import pytest

import workbench as wb
from tests import api_clouds
from tests.conftest import CLOSED_PORT, DUMMY_KEY
from tests.helpers import answering
from tests.model_runs import HAIKU, lookup, outcomes, questions, run
from tests.scripted_api import Response, message, thinking, tool_results, tool_use
from tests.scripted_judge import ruling
from tests.test_docs import play

BEDROCK = "bedrock:us.anthropic.claude-sonnet-5-6"
MANTLE = "bedrock:anthropic.claude-sonnet-5-5"
VERTEX, FOUNDRY = "vertex:claude-sonnet-5-6", "foundry:claude-sonnet-5-6"
KEYS = {BEDROCK: "dummy-bedrock-key", MANTLE: "dummy-bedrock-key", FOUNDRY: "dummy-foundry-key"}
KEYS[VERTEX] = "dummy-vertex-token"
RUBRIC = [wb.Case(id="c", input="Where is order 7?", rubric="Says where it is")]


@pytest.fixture(autouse=True)
def clouds(api, monkeypatch):
    """Anthropic's own API is out of reach, and nothing but the server may be reached."""
    variables = api_clouds.environment(api.url) | {"VERTEX_TOKEN": KEYS[VERTEX]}
    variables |= {"ANTHROPIC_BASE_URL": CLOSED_PORT, "ANTHROPIC_CUSTOM_HEADERS": "x-gate: hush"}
    for name, value in (variables | {"ANTHROPIC_WORKSPACE_ID": "hush"}).items():
        monkeypatch.setenv(name, value)
    looked_up, connect = [], socket.socket.connect

    def only_the_server(own, address):
        assert f"http://{address[0]}:{address[1]}" == api.url, looked_up.append(address)
        return connect(own, address)

    monkeypatch.setattr(socket.socket, "connect", only_the_server)
    monkeypatch.setattr("google.auth.default", lambda **_: looked_up.append("google"))
    yield
    assert not looked_up and DUMMY_KEY not in str(api.headers) and "hush" not in str(api.headers)


def on(model, **settings):
    token = {"api_key_env": "VERTEX_TOKEN"} if model.startswith("vertex:") else {}
    return HAIKU.replace(model=model, **token | settings)


def agent_and_judge(request):
    if "output_config" in request:
        return ruling("pass", confidence=0.5)
    return "".join(tool_results(request)) or message(thinking(), tool_use("lookup", order="7"))


@pytest.mark.parametrize("max_tokens", [100, 20_000])
@pytest.mark.parametrize("model", KEYS)
def test_a_tool_loop_and_the_default_judges_stay_on_the_cloud(api, monkeypatch, model, max_tokens):
    monkeypatch.setattr("boto3.Session", None)
    api.reply = agent_and_judge
    [trial] = run(RUBRIC, on(model, tools=[lookup], max_tokens=max_tokens)).trials
    assert (trial.passed, trial.output, api.rejections) == (True, "order 7 has shipped", [])
    judges = [request["model"] for request in api.requests[2:]]
    assert judges == ["claude-haiku-5-5", "claude-opus-5-5"]
    assert trial.grades[0].graded_by == model.partition("claude")[0] + "claude-opus-5-5"
    assert all(KEYS[model] in str(headers) for headers in api.headers)
    assert trial.grades[0].cost_usd > 0


@pytest.mark.parametrize("model", [BEDROCK, VERTEX, FOUNDRY])
def test_advisers_stay_on_the_cloud_too(api, model):
    api.reply = play
    lab = wb.Iteration(
        [wb.Case(id="c", input="hi", expected="no")], on(model, system="Hi."), trials=1
    )
    assert wb.themes(wb.load_run(lab.run().name)).model == model
    with pytest.raises(wb.WorkbenchError, match="no usable reply"):
        lab.start_suggesting(None).result()
    assert "You help to improve" in str(api.requests[-1])


def test_what_follows_a_judge_on_a_cloud_stays_there(api):
    api.reply = play
    judge = wb.Judge("Is kind.", model=BEDROCK, name="kind")
    result = run(
        [wb.Case(id="c", input="hi")],
        answering("own", "No."),
        graders=[judge, lambda case, trial: False],
        gate={"kind": "guardrail"},
    )
    assert wb.themes(result).model == BEDROCK


@pytest.mark.parametrize(("region", "area"), [("eu-west-1", "eu."), ("ap-south-1", "")])
def test_stating_a_cloud_puts_the_judges_of_an_own_agent_there(api, monkeypatch, region, area):
    monkeypatch.setenv("AWS_REGION", region)
    api.reply = play
    [trial] = run(RUBRIC, answering("own", "Here."), endpoints={"bedrock": {}}).trials
    assert trial.passed and trial.grades[0].graded_by == f"bedrock:{area}anthropic.claude-haiku-5-5"


@pytest.mark.parametrize(
    ("model", "dollars"),
    [
        (BEDROCK, 2.2),
        ("bedrock:global.anthropic.claude-sonnet-5-6", 2),
        ("bedrock:arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-5-5", 4.4),
        ("vertex:claude-haiku-4-5@20251001", 1),
        (FOUNDRY, 2),
    ],
)
def test_each_cloud_has_its_own_prices(api, model, dollars):
    api.reply = lambda request: message("<0>", usage={"input_tokens": 1000, "output_tokens": 0})
    assert run(questions(1), on(model)).trials[0].cost_usd == pytest.approx(dollars / 1000)


def test_a_deployment_with_a_name_of_its_own_is_its_own_judge(api):
    api.add_model("support-prod")
    api.reply = play
    [trial] = run(RUBRIC, on("foundry:support-prod")).trials
    assert (trial.grades[0].graded_by, trial.cost_usd) == ("foundry:support-prod", None)


PICTURE = {"type": "image", "source": {"type": "url", "url": "https://shop.test/a.png"}}


@pytest.mark.parametrize(
    ("model", "change", "remedy"),
    [
        *((model, {"batch": True}, "Leave it out") for model in (BEDROCK, VERTEX, FOUNDRY)),
        *(
            (model, {"input": [{"role": "user", "content": [PICTURE]}]}, "base64")
            for model in (BEDROCK, VERTEX)
        ),
        *((model, {"thinking": False}, "rejects thinking") for model in (BEDROCK, VERTEX, FOUNDRY)),
        ("bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0", {}, "older than Claude 4.7"),
        ("bedrock:claude-opus-5-5", {}, "bedrock:global.anthropic.claude-opus-5-5"),
        ("bedrock:anthropic.claude-opus-5-6", {}, "bedrock:global.anthropic.claude-opus-5-6"),
        ("bedrock:amazon.nova-pro-v1:0", {}, "no id of Claude"),
        ("bedrock:", {}, "names no model"),
        ("vertex:claude-haiku-4-5-20251001", {}, "vertex:claude-haiku-4-5@20251001"),
        (VERTEX, {"CLOUD_ML_REGION": "us-east5"}, "global, us or eu"),
        (VERTEX, {"CLOUD_ML_REGION": ""}, "Set CLOUD_ML_REGION"),
        (VERTEX, {"ANTHROPIC_VERTEX_PROJECT_ID": ""}, "Set ANTHROPIC_VERTEX_PROJECT_ID"),
        (FOUNDRY, {"ANTHROPIC_FOUNDRY_API_KEY": ""}, "Set ANTHROPIC_FOUNDRY_API_KEY"),
        (FOUNDRY, {"ANTHROPIC_FOUNDRY_BASE_URL": ""}, "Set ANTHROPIC_FOUNDRY_RESOURCE"),
    ],
)
def test_what_a_cloud_lacks_is_refused_before_any_call(api, monkeypatch, model, change, remedy):
    for name in filter(str.isupper, change):
        monkeypatch.setenv(name, change[name])
    cases = [wb.Case(id="c", input=change.get("input", "Hi"), expected="yes")]
    with pytest.raises(wb.InputError, match=remedy):
        run(cases, on(model, thinking=change.get("thinking")), batch="batch" in change)
    assert not api.headers


def test_bedrock_signs_with_an_access_key(api, monkeypatch):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "DUMMYACCESSKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret-key")
    assert outcomes(run(questions(1), on(BEDROCK))) == ["passed"]
    assert api.headers[0]["authorization"].startswith("AWS4-HMAC-SHA256 Credential=DUMMYACCESSKEY/")


def test_vertex_uses_googles_default_credentials_or_says_how_to_get_them(api, monkeypatch):
    from google.auth.credentials import Credentials
    from google.auth.exceptions import DefaultCredentialsError

    class Dummy(Credentials):
        def refresh(self, request):
            self.token = "dummy-default-token"

    found = [Dummy()]

    def default(**_):
        if not found:
            raise DefaultCredentialsError("none were found")
        return found.pop(), None

    monkeypatch.setattr("google.auth.default", default)
    assert outcomes(run(questions(1), on(VERTEX, api_key_env=None))) == ["passed"]
    assert api.headers[0]["authorization"] == "Bearer dummy-default-token"
    with pytest.raises(wb.FatalError, match="gcloud auth application-default login"):
        run(questions(1), on(VERTEX, api_key_env=None))


@pytest.mark.parametrize(
    ("model", "path"), [(BEDROCK, ""), (VERTEX, "/v1"), (FOUNDRY, api_clouds.FOUNDRY)]
)
def test_a_gateway_in_front_of_a_cloud_gets_only_its_own_key(api, monkeypatch, model, path):
    monkeypatch.setenv(f"ANTHROPIC_{model.partition(':')[0].upper()}_BASE_URL", CLOSED_PORT)
    gateway = {"base_url": api.url + path, "headers": {"Authorization": "Bearer own-key"}}
    assert outcomes(run(questions(1), HAIKU.replace(model=model, **gateway))) == ["passed"]
    assert api.headers[0]["authorization"] == "Bearer own-key" and "dummy-" not in str(api.headers)


@pytest.mark.parametrize(
    ("model", "answer", "words"),
    [
        (BEDROCK, Response(403, {"message": "No access."}), r"No access\.\). Set AWS_BEARER"),
        (VERTEX, Response(404, [{"error": {"message": "Gone."}}]), r"Gone\.\).*CLOUD_ML_REGION"),
        (FOUNDRY, Response(404, {"error": {"code": "DeploymentNotFound"}}), "Deploy it"),
    ],
)
def test_a_clouds_own_error_is_read_and_has_its_remedy(api, model, answer, words):
    api.reply = lambda request: answer
    with pytest.raises(wb.FatalError, match=words):
        run(questions(5), on(model))
