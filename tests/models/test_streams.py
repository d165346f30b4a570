"""Long replies must outlast a network that drops silent connections."""

import socket

import pytest

from tests.model_runs import HAIKU, lookup, outcomes, questions, run
from tests.scripted_api import Response, message, thinking, tool_results, tool_use

MODELS = ["claude-haiku-4-5", "openai:gpt-5.6-luna", "openai:deepseek-v4-pro"]


def looking_up(request):
    calls = tool_use("lookup", order="<0> 東京"), tool_use("lookup", order="2")
    return "; ".join(tool_results(request)) or message(thinking("Hm, orders."), "Wait.", *calls)


@pytest.mark.parametrize("model", MODELS)
def test_a_reply_that_may_be_long_is_streamed_and_reads_the_same(api, model):
    api.reply = looking_up
    agent = HAIKU.replace(model=model, tools=[lookup])
    whole, streamed = (
        run(questions(1), agent.replace(max_tokens=most)).trials[0] for most in (16_000, 16_001)
    )
    assert [bool(request.get("stream")) for request in api.requests] == [False, False, True, True]
    assert streamed.output == whole.output == "order <0> 東京 has shipped; order 2 has shipped"
    assert streamed.cost_usd == pytest.approx(whole.cost_usd, rel=0.05) and not api.rejections


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


@pytest.mark.parametrize("ending", [[], [OVERLOADED]])
@pytest.mark.parametrize("model", MODELS)
def test_a_stream_that_breaks_off_is_asked_for_again(api, hurried, model, ending):
    api.reply = looking_up
    api.on_stream = lambda all_: all_[: len(all_) // 2] + ending if len(api.requests) == 1 else all_
    [trial] = run(
        questions(1), HAIKU.replace(model=model, tools=[lookup], max_tokens=20_000)
    ).trials
    assert trial.passed and (len(trial.tool_calls), len(api.requests)) == (2, 3)


def test_a_gateway_may_answer_a_stream_in_one_piece(api):
    api.reply = lambda request: Response(200, message("<0>"))
    assert outcomes(run(questions(1), HAIKU.replace(max_tokens=20_000))) == ["passed"]


@pytest.mark.parametrize("model", MODELS[:2])
def test_connections_are_kept_alive(api, monkeypatch, model):
    options, connect = [], socket.socket.connect

    def spy(own, address):
        is_on = own.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        options.append((is_on, own.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE)))
        return connect(own, address)

    monkeypatch.setattr(socket.socket, "connect", spy)
    run(questions(1), HAIKU.replace(model=model))
    assert options == [(1, 60)]
