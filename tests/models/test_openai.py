import pytest

import workbench as wb
from tests.model_runs import HAIKU, lookup, outcomes, questions, run
from tests.scripted_api import (
    Response,
    error,
    last_user_text,
    message,
    system_text,
    tool_results,
    tool_use,
)
from tests.scripted_judge import ruling
from workbench.records.errors import InputError
from workbench.records.trial import Usage

GPT = HAIKU.replace(model="openai:gpt-5.1")


def completion(turn, finish_reason="stop", **usage):
    choices = [{"message": turn, "finish_reason": finish_reason}]
    return Response(200, {"choices": choices, "usage": usage})


def complaint(status, **fields):
    return Response(status, {"error": {"message": "No.", **fields}})


def looking_up(request):
    return "; ".join(tool_results(request)) or message("Wait.", tool_use("lookup", order="<0>"))


@pytest.fixture
def openai_itself(monkeypatch):
    monkeypatch.setattr("workbench.models.providers.openai.OPENAI_HOSTS", ("127.0.0.1",))


def test_chosen_settings_are_translated_and_no_others_are_sent(api):
    schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
    settings = {"temperature": 0, "effort": "low", "stop_sequences": ["END"]}
    run(questions(1), GPT)
    run(questions(1), GPT.replace(system="Be brief.", output_schema=schema, **settings))
    plain, chosen = api.requests
    question = {"role": "user", "content": "<0>"}
    assert plain == {"model": "gpt-5.1", "max_tokens": 100, "messages": [question]}
    assert chosen == plain | {
        "messages": [{"role": "system", "content": "Be brief."}, question],
        "temperature": 0,
        "reasoning_effort": "low",
        "stop": ["END"],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": schema, "strict": True},
        },
    }


def test_a_tool_loop_with_parallel_calls(api):
    calls = message("Checking.", tool_use("lookup", order="1"), tool_use("lookup", order="東"))
    api.reply = lambda request: "; ".join(tool_results(request)) or calls
    [trial] = run(questions(1), GPT.replace(tools=[lookup])).trials
    assert trial.output == "order 1 has shipped; order 東 has shipped"


def test_malformed_arguments_go_back_to_the_model_as_a_failed_call(api):
    call = {"function": {"name": "lookup", "arguments": '{"order": '}}
    api.reply = lambda r: "<0>" if tool_results(r) else completion({"tool_calls": [call]})
    [trial] = run(questions(1), GPT.replace(tools=[lookup])).trials
    assert trial.passed and trial.tool_calls[0].is_error


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (message("<0>", stop_reason="max_tokens"), "truncated"),
        (message(stop_reason="refusal"), "refused"),
        (completion({"content": None, "refusal": "No."}), "refused"),
        (completion({"content": "no", "reasoning_content": "<0>"}), "failed"),
        (completion({"content": "<0>"}, "error"), "error"),
        (completion({"content": "<0>"}, "abort"), "error"),
        (completion({"content": "<0>"}, "insufficient_system_resource"), "error"),
        (completion({"content": "<0>"}, "eos"), "passed"),
        (complaint(400, code="content_filter"), "refused"),
        (complaint(403, code=403, metadata={"flagged_input": "<0>"}), "refused"),
        (complaint(200, code=400), "error"),
    ],
)
def test_endings_are_told_apart(api, reply, outcome):
    api.reply = lambda request: reply
    assert outcomes(run(questions(1), GPT)) == [outcome]


def test_cached_tokens_are_priced_apart(api):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 8000, "output_tokens": 100}
    api.reply = lambda request: message("<0>", usage=usage)
    [trial] = run(questions(1), GPT).trials
    assert trial.usage == Usage(1000, 100, 8000)
    assert trial.cost_usd == pytest.approx((1000 * 1.25 + 8000 * 0.125 + 100 * 10) / 1e6)


def test_a_reply_without_usage_has_an_unknown_cost(api):
    api.reply = lambda request: completion({"content": "<0>"})
    [trial] = run(questions(1), GPT).trials
    assert (trial.passed, trial.cost_usd) == (True, None)


def test_the_newer_name_for_max_tokens_is_used_where_the_server_asks_for_it(api):
    refusal = error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
    api.reply = lambda request: refusal if "max_tokens" in request else "<0>"
    assert outcomes(run(questions(1), GPT)) == ["passed"]
    assert api.requests[-1]["max_completion_tokens"] == 100


def test_the_key_is_sent_and_a_keyless_server_needs_none(api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "an-openai-key")
    run(questions(1), GPT)
    assert api.headers[0]["authorization"] == "Bearer an-openai-key"
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9")
    variant = GPT.replace(model="openai:llama3:8b", base_url=f"{api.url}/v1")
    assert outcomes(run(questions(1), variant)) == ["passed"]
    assert api.requests[-1]["model"] == "llama3:8b"


def test_openai_itself_needs_a_key(api, monkeypatch, openai_itself):
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(InputError, match="Set OPENAI_API_KEY"):
        run(questions(1), GPT)


@pytest.mark.parametrize("model", ["gpt-5.6-luna", "gpt-4.1"])
def test_openai_itself_gets_the_responses_api_and_its_reasoning_back(api, openai_itself, model):
    api.reply = looking_up
    variant = GPT.replace(model=f"openai:{model}", tools=[lookup], system="Be brief.")
    [trial] = run(questions(1), variant).trials
    assert (trial.output, api.rejections) == ("order <0> has shipped", []) and trial.cost_usd
    assert api.paths == ["/v1/responses"] * 2
    assert (api.requests[1]["store"], api.requests[1]["instructions"]) == (False, "Be brief.")
    kinds = [item.get("type") for item in api.requests[1]["input"]]
    assert ("reasoning" in kinds) == (model != "gpt-4.1")
    assert api.requests[1]["input"][-3]["phase"] == "commentary"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (message("<0>", stop_reason="max_tokens"), "truncated"),
        (message(stop_reason="refusal"), "refused"),
        (Response(200, {"status": "cancelled", "output": []}), "error"),
    ],
)
def test_endings_of_the_responses_api_are_told_apart(api, openai_itself, reply, outcome):
    api.reply = lambda request: reply
    assert outcomes(run(questions(1), GPT)) == [outcome]


def test_a_judge_at_openai_sends_its_schema_and_effort(api, openai_itself):
    api.reply = lambda request: ruling("pass") if "text" in request else "<0>"
    judge = wb.Judge("Is kind.", model="openai:gpt-5.6-luna", effort="low")
    assert outcomes(run(questions(1), GPT.replace(stop_sequences=["X"]), graders=[judge])) == [
        "passed"
    ]
    assert api.paths == ["/v1/chat/completions", "/v1/responses"]
    assert api.requests[1]["text"]["format"]["strict"] and api.requests[1]["reasoning"] == {
        "effort": "low"
    }


def test_a_proxy_gets_whichever_api_it_says_that_it_serves(api):
    needs_them = error(400, "Function tools are not supported. Please use /v1/responses instead.")
    api.reply = lambda request: looking_up(request) if "input" in request else needs_them
    for model, paths in (("gpt-5.6-luna", 2), ("house-alias", 3)):
        api.paths.clear()
        assert outcomes(
            run(questions(1), GPT.replace(model=f"openai:{model}", tools=[lookup]))
        ) == ["passed"]
        assert api.paths[-2:] == ["/v1/responses"] * 2 and len(api.paths) == paths


def test_a_server_without_the_responses_api_gets_chat_completions(api, openai_itself):
    api.has_responses = False
    assert outcomes(run(questions(3), GPT, concurrency=1)) == ["passed"] * 3
    assert api.paths == ["/v1/responses", *["/v1/chat/completions"] * 3]


def test_a_model_that_was_shut_down_is_said_to_be(api):
    gone = GPT.replace(model="openai:gpt-5")
    with pytest.raises(wb.FatalError, match="It is retired"):
        run(questions(1), gone)
    assert "openai:gpt-5 is retired" in repr(wb.doctor(wb.suite(questions(1), gone)))


@pytest.mark.parametrize("max_tokens", [100, 20_000])
@pytest.mark.parametrize(
    "model", ["gemini-3-pro-preview", "deepseek-v4-pro", "google/gemini-3-pro-preview"]
)
def test_what_a_server_adds_to_a_turn_is_sent_back_live_and_from_the_store(api, model, max_tokens):
    api.reply = looking_up
    variant = GPT.replace(model=f"openai:{model}", tools=[lookup], max_tokens=max_tokens)
    [trial] = run(questions(1), variant, name="n").trials
    assert trial.passed and trial.cost_usd
    moved = variant.replace(tools=[wb.Tool(lambda order: "<0> is late", "lookup", lookup.__doc__)])
    assert outcomes(run(questions(1), moved, name="n")) == ["passed"] and not api.rejections


def test_a_judge_does_without_a_schema_and_an_agent_is_told(api):
    def reply(request):
        system = system_text({"system": request["messages"][0]["content"]})
        return (
            ruling("pass") if '"additionalProperties": false' in system else last_user_text(request)
        )

    api.reply = reply
    deepseek = GPT.replace(model="openai:deepseek-v4-pro")
    judge = wb.Judge("Is kind.", model=deepseek.model)
    assert outcomes(run(questions(4), deepseek, graders=[judge], concurrency=1)) == ["passed"] * 4
    assert len(api.rejections) == 1
    with pytest.raises(wb.FatalError, match="rejects the output schema"):
        run(questions(4), deepseek.replace(output_schema={"type": "string"}))


@pytest.mark.parametrize(
    ("stated", "usage"),
    [
        ({"prompt_tokens_details": {"cache_write_tokens": 800}}, Usage(200, 10, 0, 800)),
        ({"prompt_cache_hit_tokens": 600}, Usage(400, 10, 600)),
        ({"total_tokens": 1510}, Usage(1000, 510)),
    ],
)
def test_each_servers_own_counts_are_priced(api, stated, usage):
    api.reply = lambda r: completion(
        {"content": "<0>"}, prompt_tokens=1000, completion_tokens=10, **stated
    )
    [trial] = run(questions(1), GPT.replace(model="openai:gpt-5.6-luna")).trials
    cost = usage.input_tokens * 0.2 + usage.output_tokens * 1.2 + usage.cache_read_tokens * 0.02
    assert trial.usage == usage
    assert trial.cost_usd == pytest.approx((cost + usage.cache_write_5m_tokens * 0.25) / 1e6)


def test_azures_api_version_is_sent_and_is_no_secret(api, monkeypatch):
    monkeypatch.setenv("AZURE_KEY", "an-azure-key")
    api.reply = lambda r: ruling("pass") if "response_format" in r else "Due on 2024-10-21."
    url = f"{api.url}/openai/deployments/chat?api-version=2024-10-21"
    cases = [wb.Case(id="c", input="When?", rubric="Gives a day")]
    [trial] = run(cases, GPT.replace(base_url=url, api_key_env="AZURE_KEY")).trials
    assert trial.passed and trial.output == "Due on 2024-10-21."
    assert set(api.paths) == {"/openai/deployments/chat/chat/completions?api-version=2024-10-21"}
    assert api.headers[-1]["api-key"] == "an-azure-key"


@pytest.mark.parametrize(
    ("prompt", "read", "outcome"),
    [
        ("word " * 9000, 4096, "error"),
        ("注文" * 9000, 2050, "error"),
        ("word " * 4000, 4096, "passed"),
    ],
    ids=["cut", "cut-chinese", "whole"],
)
def test_a_prompt_that_the_server_cut_is_an_error(api, prompt, read, outcome):
    api.reply = lambda r: completion({"content": "yes"}, prompt_tokens=read, completion_tokens=1)
    cases = [wb.Case(id="long", input=prompt, expected="yes")]
    [trial] = run(cases, GPT.replace(model="openai:llama3:8b")).trials
    assert trial.outcome == outcome and (trial.passed or "OLLAMA_CONTEXT_LENGTH" in trial.error)


def test_thinking_is_refused_rather_than_dropped(api):
    with pytest.raises(InputError, match="thinking"):
        run(questions(1), GPT.replace(thinking=True))
