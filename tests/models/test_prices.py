import genai_prices
import pytest

import workbench as wb
from tests.model_runs import HAIKU, lookup, questions, run
from tests.scripted_api import error, message, tool_results, tool_use
from workbench.models.prices import Prices
from workbench.models.providers import known_models
from workbench.records.errors import InputError
from workbench.records.trial import Usage

MIXED_USAGE = {
    "input_tokens": 100,
    "output_tokens": 500,
    "cache_read_input_tokens": 10_000,
    "cache_creation_input_tokens": 3000,
    "cache_creation": {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 1000},
}


@pytest.mark.parametrize(("batch", "cost"), [(False, 0.0162), (True, 0.0081)])
@pytest.mark.parametrize(
    ("model", "prices"),
    [
        ("claude-sonnet-5", None),
        ("claude-haiku-4-5", {"claude-haiku-4-5": wb.Price(2, 10, 0.2, 2.5, 4)}),
        ("claude-haiku-4-5-20251001", {"claude-haiku-4-5": {"input": 2, "output": 10}}),
    ],
)
def test_each_kind_of_token_has_its_own_rate(api, model, prices, batch, cost):
    api.reply = lambda request: message("<0>", usage=MIXED_USAGE)
    [trial] = run(questions(1), HAIKU.replace(model=model), prices=prices, batch=batch).trials
    assert trial.cost_usd == pytest.approx(cost)
    assert trial.usage == Usage(100, 500, 10_000, 2000, 1000)
    assert trial.metadata["saved_by_cache_usd"] == pytest.approx(0.0312 - 0.0162)
    assert trial.metadata.get("saved_by_batch_usd", 0) == pytest.approx(0.0162 - cost)


@pytest.mark.parametrize("fresh", [0, 1200, 95_000, 95_001, 400_000])
@pytest.mark.parametrize(
    "model", ["claude-haiku-5-5", "claude-haiku-4-5", "claude-opus-5-6", "openai:gpt-5.4"]
)
def test_costs_agree_with_the_price_library_on_both_sides_of_a_tier(model, fresh):
    theirs = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=fresh + 5000, cache_read_tokens=5000, output_tokens=120),
        model.removeprefix("openai:"),
    )
    ours = Prices().cost(model, Usage(fresh, 120, 5000))
    assert ours == pytest.approx(float(theirs.total_price))


@pytest.mark.parametrize(
    ("model", "same_as"),
    [
        ("openai:claude-opus-5-6", "claude-opus-5-6"),
        ("openai:anthropic/claude-opus-5-6", "claude-opus-5-6"),
        ("gpt-5.1", "openai:gpt-5.1"),
        ("azure:gpt-5.1", "openai:gpt-5.1"),
        ("openai/gpt-4o-2024-05-13", "openai:gpt-4o-2024-05-13"),
    ],
)
def test_a_model_is_priced_by_its_name_under_any_provider(model, same_as):
    prices, usage = Prices(), Usage(1000, 100)
    assert prices.charge(model, usage) == prices.cost(model, usage) == prices.cost(same_as, usage)


def test_your_price_for_a_name_holds_under_any_provider():
    prices = Prices({"claude-opus-5-6": wb.Price(1, 1)})
    assert prices.cost("openai:anthropic/claude-opus-5-6", Usage(10**6, 10**6)) == 2


@pytest.mark.parametrize("model", ["", "house-model", "openai:llama3:8b"])
def test_an_unknown_price_is_charged_like_the_dearest_claude(model):
    prices, usage = Prices(), Usage(1000, 100)
    assert prices.cost(model, usage) is None
    assert prices.charge(model, usage) == max(prices.cost(m, usage) for m in known_models())


def test_an_unknown_price_is_never_zero(api):
    api.add_model("house-model")
    result = run(questions(2), HAIKU.replace(model="house-model"))
    assert [(trial.passed, trial.cost_usd) for trial in result.trials] == [(True, None)] * 2
    assert result.to_dict()["variants"]["haiku"]["cost_usd"] is None


def test_what_a_trial_spent_before_it_failed_is_counted(api):
    def reply(request):
        if tool_results(request):
            return error(500, retry=False)
        usage = {"input_tokens": 30_000, "output_tokens": 0}
        return message(tool_use("lookup", order="1"), usage=usage)

    api.reply = reply
    [trial] = run(questions(1), HAIKU.replace(tools=[lookup])).trials
    assert (trial.outcome, trial.cost_usd) == ("error", pytest.approx(0.03))


@pytest.mark.parametrize(
    "price", [3, {"input": 1}, {"input": 1, "ouput": 2}, {"input": -1, "output": "2"}]
)
def test_a_bad_price_is_refused(api, price):
    with pytest.raises(InputError, match="per million tokens"):
        run(questions(1), prices={"claude-haiku-4-5": price})
    assert not api.requests
