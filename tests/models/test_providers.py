import asyncio

import pytest

from tests.conftest import DUMMY_KEY
from tests.model_runs import HAIKU, outcomes, questions, run, start_script
from workbench.models.budget import Budget
from workbench.models.calls import Meter
from workbench.models.gateway import Gateway
from workbench.models.prices import Prices
from workbench.models.providers import PROVIDERS, endpoint_of
from workbench.models.providers.openai import OpenAI
from workbench.records.errors import FatalError, InputError


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        ("OpenAI:gpt-5.1", "Did you mean 'openai:'"),
        ("opnai:gpt-5.1", "Did you mean 'openai:'"),
        ("LOCAL:smollm2-360m", "Did you mean 'local:'"),
        ("ollama:llama3", "Choose from: anthropic:, openai:, local:, bedrock:"),
    ],
)
def test_an_unknown_prefix_is_refused_before_a_key_is_asked_for(api, monkeypatch, model, remedy):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(InputError, match=remedy):
        run(questions(1), HAIKU.replace(model=model))
    assert not api.headers


def test_an_unknown_prefix_is_not_sent_even_if_nobody_checked_it(api):
    async def call():
        async with Gateway(Budget(), prices=Prices()) as gateway:
            await gateway.call(
                {"model": "OpenAI:gpt-5.1", "max_tokens": 9, "messages": []}, Meter("")
            )

    with pytest.raises(FatalError, match="no provider"):
        asyncio.run(call())
    assert not api.headers


@pytest.mark.parametrize(
    ("model", "batch"),
    [
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", False),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/a", False),
        ("llama3:8b", False),
        ("anthropic:mistral:latest", False),
        ("anthropic:mistral:latest", True),
    ],
)
def test_an_id_may_hold_a_colon(api, model, batch):
    api.add_model(name := model.removeprefix("anthropic:"))
    assert outcomes(run(questions(1), HAIKU.replace(model=model), batch=batch)) == ["passed"]
    assert [request["model"] for request in api.requests] == [name]


@pytest.mark.parametrize(
    ("model", "variable", "default"),
    [
        ("claude-haiku-4-5", "ANTHROPIC_BASE_URL", "https://api.anthropic.com/"),
        ("openai:gpt-5.1", "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    ],
)
def test_an_endpoint_is_where_the_calls_would_go(monkeypatch, model, variable, default):
    monkeypatch.delenv(variable)
    usual = endpoint_of(model)
    assert endpoint_of(model, default) == usual
    monkeypatch.setenv(variable, "http://127.0.0.1:9")
    assert endpoint_of(model) == endpoint_of(model, "http://127.0.0.1:9/") != usual
    assert endpoint_of(model, default) == usual


def test_looking_a_provider_up_needs_no_key_and_imports_no_sdk(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("OPENAI_API_KEY")
    with start_script(
        "from workbench.models.providers import endpoint_of, request_problems\n"
        "import workbench.models.gateway\n"
        "for model in ('claude-opus-5-6', 'openai:gpt-5.1', 'local:smollm2-360m', 'bedrock:x'):\n"
        "    request = {'model': model, 'messages': [], 'thinking': {'type': 'disabled'}}\n"
        "    assert endpoint_of(model) and list(request_problems(request))\n"
        "print(sys.modules.keys() & {'anthropic', 'openai', 'httpx2', 'aiohttp', 'genai_prices'})"
    ) as script:
        assert script.stdout.read().strip() == "set()"


def test_a_new_provider_is_one_class_and_one_line(api, monkeypatch):
    class House(OpenAI):
        prefix, default_url, url_variable = "house", f"{api.url}/v1", "HOUSE_BASE_URL"

    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-gateway: hush")
    monkeypatch.setitem(PROVIDERS, House.prefix, House)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9")
    [trial] = run(questions(1), HAIKU.replace(model="house:gpt-5.1")).trials
    assert trial.passed and trial.cost_usd > 0
    assert api.requests[0]["model"] == "gpt-5.1"
    assert DUMMY_KEY not in str(api.headers) and "hush" not in str(api.headers)
