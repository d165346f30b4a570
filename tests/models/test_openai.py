import pytest

from tests.model_runs import HAIKU, lookup, outcomes, questions, run
from tests.scripted_api import Response, error, message, tool_results, tool_use
from workbench.records.errors import InputError
from workbench.records.trial import Usage

GPT = HAIKU.replace(model="openai:gpt-5.1")


def completion(turn, finish_reason="stop"):
    return Response(200, {"choices": [{"message": turn, "finish_reason": finish_reason}]})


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


def test_openai_itself_needs_a_key(api, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setattr("workbench.models.providers.openai.OPENAI_HOSTS", ("127.0.0.1",))
    with pytest.raises(InputError, match="Set OPENAI_API_KEY"):
        run(questions(1), GPT)


def test_thinking_is_refused_rather_than_dropped(api):
    with pytest.raises(InputError, match="thinking"):
        run(questions(1), GPT.replace(thinking=True))
