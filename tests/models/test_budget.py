import asyncio
import time

import anthropic
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.model_runs import HAIKU, lookup, outcomes, questions, run
from tests.scripted_api import DROP, last_user_text, message, tool_results, tool_use
from workbench.models.budget import Budget
from workbench.models.calls import Meter
from workbench.models.gateway import Gateway
from workbench.models.prices import Prices
from workbench.records.errors import BudgetReached

CENT_A_CALL = {"claude-haiku-4-5": wb.Price(input=0, output=100)}
FULL_USAGE = {"input_tokens": 1, "output_tokens": 100}


def longest_reply(request):
    return message(last_user_text(request), usage=FULL_USAGE)


@pytest.mark.parametrize("batch", [False, True])
def test_the_cap_holds_and_the_run_resumes(api, batch):
    api.reply = longest_reply
    options = {"prices": CENT_A_CALL, "name": "capped", "batch": batch}
    call = 0.005 if batch else 0.01
    stopped = run(questions(20), budget_usd=7 * call, **options)
    assert (len(api.requests), len(stopped.trials)) == (7, 7)
    assert outcomes(run(questions(20), budget_usd=13 * call, **options)) == ["passed"] * 20
    assert len(api.requests) == 20


def test_calls_wait_for_room_that_cheap_replies_give_back(api):
    result = run(questions(20), HAIKU.replace(max_tokens=4096), budget_usd=0.03)
    assert outcomes(result) == ["passed"] * 20
    assert api.peak_in_flight == 1


def test_the_cap_holds_where_every_byte_is_a_token_written_to_cache(api):
    def reply(request):
        written = len(last_user_text(request).encode())
        usage = {"input_tokens": 0, "cache_creation_input_tokens": written, "output_tokens": 100}
        return message("ok", usage=usage)

    api.reply = reply
    cases = [wb.Case(id=str(n), input=f"{n}{'鬱' * 3000}", expected="ok") for n in range(20)]
    result = run(cases, budget_usd=0.05)
    assert len(api.requests) == len(result.trials)
    assert 0.035 < sum(trial.cost_usd for trial in result.trials) <= 0.05


def test_the_default_cap_is_25_dollars(api):
    api.reply = longest_reply
    run(questions(5), prices={"claude-haiku-4-5": wb.Price(input=0, output=100_000)})
    assert len(api.requests) == 2


def test_a_call_that_timed_out_counts_at_its_worst_case(api):
    api.reply = lambda request: time.sleep(2) or "late"
    result = run(questions(10), budget_usd=0.03, prices=CENT_A_CALL, timeout=0.3)
    assert outcomes(result) == ["error"] * 3


def test_a_dropped_connection_is_not_retried_past_the_cap(api):
    api.reply = lambda request: time.sleep(0.15) or DROP
    run(questions(1), budget_usd=0.03, prices=CENT_A_CALL)
    assert len(api.requests) == 3


@pytest.mark.parametrize(
    ("model", "budget_usd", "calls", "cost"),
    [
        ("house-model", None, 25, None),
        ("house-model", 3, 3, None),
        ("openai:house-model", None, 25, None),
        ("openai:claude-opus-5-6", None, 62, 0.398),
        ("openai:anthropic/claude-opus-5-6", None, 62, 0.398),
    ],
)
def test_the_cap_holds_for_any_model_under_any_provider(api, model, budget_usd, calls, cost):
    api.add_model("house-model")
    api.reply = lambda request: message("ok", usage={"input_tokens": 0, "output_tokens": 19_900})
    result = run(
        questions(100), HAIKU.replace(model=model, max_tokens=19_900), budget_usd=budget_usd
    )
    assert len(api.requests) == calls
    assert [trial.cost_usd for trial in result.trials] == [pytest.approx(cost)] * calls


def test_the_stand_in_halves_in_a_batch_and_a_price_of_0_lifts_it(api):
    api.add_model("house-model")
    api.reply, house = longest_reply, HAIKU.replace(model="house-model")
    assert len(run(questions(20), house, batch=True, budget_usd=0.01).trials) == 3
    free = run(questions(20), house, budget_usd=0, prices={"house-model": wb.Price(0, 0)})
    assert [trial.cost_usd for trial in free.trials] == [0] * 20


@pytest.mark.parametrize("model", ["house-model", "claude-haiku-4-5"])
def test_reaching_the_cap_says_whether_the_stand_in_was_used(api, model):
    request = {"model": model, "max_tokens": 100, "messages": [{"role": "user", "content": "Hi"}]}

    async def call():
        async with Gateway(Budget(0), prices=Prices()) as gateway:
            await gateway.call(request, Meter("trial"))

    with pytest.raises(BudgetReached) as reached:
        asyncio.run(call())
    words = ["stand-in of $10", "prices={'house-model': wb.Price(", "0 for a free server"]
    assert [word in str(reached.value) for word in words] == [model == "house-model"] * 3


def test_a_tight_cap_finishes_tool_loops_and_a_resume_replays_paid_turns(api):
    def reply(request):
        block = last_user_text(request) if tool_results(request) else tool_use("lookup", order="1")
        return message(block, usage=FULL_USAGE)

    api.reply = reply
    variant, options = HAIKU.replace(tools=[lookup]), {"prices": CENT_A_CALL, "name": "loops"}
    assert len(run(questions(4), variant, budget_usd=0.05, concurrency=1, **options).trials) == 2
    resumed = run(questions(4), variant, budget_usd=0.03, **options)
    assert [trial.cost_usd for trial in resumed.trials] == [pytest.approx(0.02)] * 4
    assert len(api.requests) == 8


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1), st.booleans()), max_size=30))
def test_no_order_of_calls_and_cancellations_passes_the_cap_or_hangs(calls):
    budget, billed = Budget(2.0), []

    async def spend(worst_case, share):
        async with budget.reserve(worst_case, ahead=share > 0.5) as hold:
            billed.append(worst_case * share)
            await asyncio.sleep(0)
            hold.settle(worst_case * share)

    async def main():
        tasks = [asyncio.create_task(spend(worst, share)) for worst, share, _ in calls]
        for task, (*_, is_cancelled) in zip(tasks, calls, strict=True):
            await asyncio.sleep(0)
            if is_cancelled:
                task.cancel()
        return await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 10)

    for ending in asyncio.run(main()):
        assert isinstance(ending, BudgetReached | asyncio.CancelledError | None)
    assert sum(billed) <= 2 + 1e-9


SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def searching(api, wanted):
    """Each search nearly fills Haiku's context window, and costs $0.20."""

    def reply(request):
        uses = min(wanted, request["tools"][0].get("max_uses", wanted))
        error = {"type": "web_search_tool_result_error", "error_code": "max_uses_exceeded"}
        refused = {"type": "web_search_tool_result", "tool_use_id": "s", "content": error}
        usage = {"input_tokens": uses * 190_000, "output_tokens": 0}
        usage["server_tool_use"] = {"web_search_requests": uses}
        spent.append(uses * 0.2)
        return message(*[refused] * (uses < wanted), "<0>", usage=usage)

    spent, api.reply = [], reply
    return spent


def with_tool(tool, is_own):
    def task(case):
        turns = [{"role": "user", "content": case.input}]
        reply = client.messages.create(
            model=HAIKU.model, max_tokens=99, messages=turns, tools=[tool]
        )
        return reply.content[-1].text

    client = anthropic.Anthropic()
    return wb.Variant("own", task=task) if is_own else HAIKU.replace(tools=[tool])


@pytest.mark.parametrize("is_own", [False, True])
def test_the_cap_holds_however_much_a_search_brings_back(api, is_own):
    spent = searching(api, 2)
    result = run(questions(12), with_tool(SEARCH | {"max_uses": 2}, is_own), budget_usd=1.5)
    assert (len(result.trials), result.record.stopped) == (3, "budget")
    assert sum(spent) == pytest.approx(result.record.spent_usd) and sum(spent) <= 1.5


@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.parametrize(("wanted", "trials"), [(2, 1), (4, 0)])
def test_unlimited_searches_get_the_limit_that_fits_and_a_cut_answer_is_no_trial(
    api, is_own, wanted, trials
):
    searching(api, wanted)
    result = run(questions(1), with_tool(SEARCH, is_own), budget_usd=1)
    assert [request["tools"][0]["max_uses"] for request in api.requests] == [3]
    assert len(result.trials) == trials
    assert trials or "lower the search tool's max_uses" in " ".join(result.record.notes)


@pytest.mark.parametrize(("wanted", "trials"), [(1, 1), (9, 0)])
def test_openais_unlimited_searches_get_the_limit_that_fits(api, wanted, trials):
    def reply(request):
        searches = {"web_search_requests": min(wanted, request.get("max_tool_calls", wanted))}
        return message("<0>", usage={**FULL_USAGE, "server_tool_use": searches})

    def task(case):
        asked = {"input": [{"role": "user", "content": case.input}], "max_output_tokens": 99}
        reply = client.responses.create(model="gpt-4.1", tools=[{"type": "web_search"}], **asked)
        return reply.output_text

    api.reply, client = reply, openai.OpenAI()
    free = {"gpt-4.1": wb.Price(input=0, output=0)}
    result = run(questions(1), wb.Variant("own", task=task), budget_usd=0.035, prices=free)
    assert [request["max_tool_calls"] for request in api.requests] == [3]
    assert len(result.trials) == trials and not api.rejections
    assert result.record.spent_usd == pytest.approx(0.01 * min(wanted, 3))
