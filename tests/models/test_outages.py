"""Overloads, at a hundredth of their length. `tests.benchmarks.outage` runs one in real time."""

import time

import anthropic
import openai
import pytest

import workbench as wb
from tests.loopback import serving
from tests.model_runs import HAIKU, lookup, outcomes, questions, run
from tests.scripted_api import DROP, error, last_user_text, tool_results, tool_use
from workbench.records.errors import FatalError

THREE_MINUTES = 1.8


def down(fault, seconds, after=0, otherwise=last_user_text):
    """A script that serves so many requests, and then fails for a while."""
    seen, began = [], []

    def reply(request):
        seen.append(request)
        if len(seen) > after and not began:
            began.append(time.monotonic())
        return fault if began and time.monotonic() < began[0] + seconds else otherwise(request)

    return reply


def test_an_overload_loses_no_trial_and_the_progress_bar_says_why(api, hurried, capsys):
    api.reply = down(error(529), THREE_MINUTES, after=20)
    result = run(questions(60), trials=3, progress=True)
    assert outcomes(result) == ["passed"] * 180 and len(api.requests) < 360
    assert "waiting for claude-haiku-4-5, which is overloaded (HTTP 529)" in capsys.readouterr().err
    assert max(trial.latency_s for trial in result.trials) < THREE_MINUTES


@pytest.mark.parametrize(
    ("fault", "after", "cases", "concurrency"),
    [
        (error(529), 0, 30, None),
        (error(500), 0, 30, 1),
        (error(503), 29, 30, None),
        (DROP, 3, 30, 4),
        (error(529), 0, 1, None),
    ],
)
def test_an_outage_is_waited_out_whenever_it_begins(api, hurried, fault, after, cases, concurrency):
    api.reply = down(fault, 0.6, after)
    assert outcomes(run(questions(cases), concurrency=concurrency)) == ["passed"] * cases
    assert len(api.requests) < cases + 25


def test_an_overload_that_a_cloud_calls_429_is_waited_out(api, hurried):
    api.reply = down(error(429), THREE_MINUTES, after=3)
    assert outcomes(run(questions(30), concurrency=4)) == ["passed"] * 30


def test_a_longer_outage_leaves_a_run_that_resumes_and_pays_nothing_twice(api, hurried):
    served = []

    def loop(request):
        served.append(request)
        return "".join(tool_results(request)) or tool_use("lookup", order=last_user_text(request))

    hurried(patience_s=0.3)
    api.reply = down(error(529), 60, after=15, otherwise=loop)
    agent = HAIKU.replace(tools=[lookup])
    with pytest.raises(FatalError, match=r"(?s)overloaded.*trials are kept; to resume"):
        run(questions(20), agent, name="night", concurrency=4)
    api.reply = loop
    assert outcomes(run(questions(20), agent, name="night")) == ["passed"] * 20
    assert len(served) == 40


@pytest.mark.parametrize("fault", [error(500), error(529)])
def test_inputs_that_always_fail_are_no_outage_even_when_they_alone_are_left(api, hurried, fault):
    api.reply = lambda r: fault if last_user_text(r) in ("<0>", "<1>") else last_user_text(r)
    for _ in range(2):
        result = run(questions(4), trials=3, name="n")
        assert outcomes(result) == ["error"] * 6 + ["passed"] * 6


def test_one_model_that_is_down_holds_up_no_other(api, hurried):
    def reply(request):
        others = [r for r in api.requests if r["model"] != HAIKU.model]
        is_down = request["model"] == HAIKU.model and len(others) < 20
        return error(529) if is_down else last_user_text(request)

    api.reply = reply
    other = HAIKU.replace(name="other", model="claude-sonnet-5-6")
    assert outcomes(wb.compare(questions(20), HAIKU, other, trials=1)) == ["passed"] * 40


def own_agent(sdk):
    if sdk is anthropic:
        create = anthropic.Anthropic(max_retries=0).messages.create
    else:
        create = openai.OpenAI(max_retries=0).chat.completions.create

    def task(case):
        turns = [{"role": "user", "content": case.input}]
        return create(model=HAIKU.model, max_tokens=99, messages=turns)

    return wb.Variant("own", task=task, capture=False)


@pytest.mark.parametrize(("sdk", "status"), [(anthropic, 529), (openai, 503)])
def test_a_task_whose_own_calls_meet_an_overload_loses_no_trial(api, hurried, sdk, status):
    api.reply = down(error(status), 0.6, after=5)
    assert outcomes(run(questions(40), own_agent(sdk))) == ["passed"] * 40
    assert len(api.requests) < 80


def test_a_task_whose_overload_does_not_end_has_errors_that_are_run_again(api, hurried):
    hurried(patience_s=0.1)
    api.reply, agent = down(error(529), 60, after=5), own_agent(anthropic)
    assert outcomes(run(questions(20), agent, name="n")).count("error") == 15
    api.reply = last_user_text
    assert outcomes(run(questions(20), agent, name="n")) == ["passed"] * 20


def test_each_try_of_a_task_in_an_overload_has_a_new_state(api, hurried):
    api.reply, agent = down(error(529), 0.3, after=2), own_agent(anthropic)

    def task(case, state):
        state.append("tried")
        return agent.task(case)

    result = run(questions(6), agent.replace(task=task, setup=lambda case: []))
    assert [(t.outcome, t.state) for t in result.trials] == [("passed", ["tried"])] * 6
    assert len(api.requests) > 6


def test_an_http_agent_that_is_busy_loses_no_trial(hurried):
    script = down((503, "busy"), 0.6, after=5, otherwise=lambda _: (200, "yes"))
    cases = [wb.Case(id=n, input=f"{n}", expected="yes") for n in range(30)]
    with serving(lambda *request: script(request)) as url:
        assert outcomes(run(cases, wb.Variant("web", url=url))) == ["passed"] * 30
