"""Tool schemas, request fields and reply fields that users have already."""

import pytest

import workbench as wb
from tests.agents.test_own_agents import http_agent
from tests.agents.unedited import SCHEMA
from tests.model_runs import HAIKU, questions, run
from tests.scripted_api import message, tool_results, tool_use

ANTHROPICS = {"name": "find", "description": "Find it.", "input_schema": SCHEMA}
OPENAIS = {"name": "find", "description": "Find it.", "parameters": SCHEMA}


@pytest.mark.parametrize("schema", [ANTHROPICS, {"type": "function", "function": OPENAIS}])
def test_a_schema_is_sent_as_it_is_and_checks_the_arguments(api, schema):
    script = [tool_use("find", order=1), tool_use("find", order="1"), "<0>"]
    api.reply = lambda request: script[len(tool_results(request))]
    tool = wb.Tool(lambda **given: f"found {given}", schema=schema)
    [trial] = run(questions(1), HAIKU.replace(tools=[tool])).trials
    assert api.requests[0]["tools"] == [ANTHROPICS]
    assert [(call.was_rejected, call.result) for call in trial.tool_calls] == [
        (True, "1 is not of type 'string'"),
        (False, "found {'order': '1'}"),
    ]


def test_the_call_of_a_bare_schema_ends_the_trial(api):
    api.reply = lambda request: tool_use("find", order="1")
    choice = {"tool_choice": {"type": "any"}}
    variant = HAIKU.replace(tools=[ANTHROPICS], request_fields=choice)
    assert run([wb.Case(id="c", input="a", must_call="find")], variant).pass_rate == 1
    assert [request["tool_choice"] for request in api.requests] == [{"type": "any"}]
    with pytest.raises(wb.InputError, match="request_fields has 'max_tokens'"):
        run(questions(1), HAIKU.replace(request_fields={"max_tokens": 10**5}))


def test_a_web_search_is_a_tool_call_with_a_price(api):
    use = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "lamps"}}
    pages = [{"title": "Lamps", "encrypted_content": "x"}]
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": pages}
    usage = {"input_tokens": 1000, "output_tokens": 0}
    usage["server_tool_use"] = {"web_search_requests": 1}
    api.reply = lambda request: message(use, found, "<0>", usage=usage)
    variant = HAIKU.replace(tools=[{"type": "web_search_20250305", "name": "web_search"}])
    result = run(questions(1), variant)
    [call] = result.trials[0].tool_calls
    assert call == wb.ToolCall("web_search", {"query": "lamps"}, '[{"title": "Lamps"}]')
    assert (result.trials[0].cost_usd, result.record.spent_usd) == pytest.approx((0.011, 0.011))
    assert run(questions(1), variant, budget_usd=0.01).trials == []


def test_a_url_has_its_own_fields():
    def answer(body, request):
        bodies.append(body)
        return 200, {"data": [{"text": "yes"}], "sources": ["a page"]} if body["q"] else {}

    bodies, cases = [], [wb.Case(id=n, input={"n": n} if n else {}, expected="yes") for n in (1, 0)]
    fields = {"request_fields": {"q": "{input}", "who": ["case {id}"], "stream": False}}
    fields["reply_fields"] = {"output": "data.0.text", "context": "sources"}
    with http_agent(answer) as url:
        good, bad = run(cases, wb.Variant("web", url=url, **fields)).trials
    assert {"q": {"n": 1}, "who": ["case 1"], "stream": False} in bodies
    assert (good.outcome, good.context) == ("passed", ["a page"])
    assert "nothing at 'data.0.text'" in bad.error
