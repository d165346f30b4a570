"""Agents on real SDKs and frameworks get all that the built-in one gets, with no edit."""

import json
import os
import re
import shutil
import threading
from pathlib import Path

import pytest

import workbench as wb
from tests.agents.unedited import on_frameworks, on_sdks
from tests.conftest import need
from tests.scripted_api import error, message, tool_use

AT_ONCE = 16
PYTHON_AGENTS = [
    on_sdks.anthropic_sync,
    on_sdks.anthropic_streamed,
    on_sdks.anthropic_async_streamed,
    on_sdks.openai_streamed,
    on_sdks.openai_responses,
    on_frameworks.langgraph,
    on_frameworks.pydantic_ai,
]
# Dollars a million tokens, in and out.
PRICES = {"claude-haiku-4-5": (1, 5), "claude-sonnet-5-6": (2, 10)}
PRICES |= {"gpt-4.1-mini": (0.4, 1.6), "gpt-4.1": (2, 8)}
UPGRADES = {"claude-haiku-4-5": "claude-sonnet-5-6", "gpt-4.1-mini": "gpt-4.1"}


def orders(count):
    return [
        wb.Case(id=f"o{n}", input=f"Where is <{n}>?", must_include=f"order {n} has shipped")
        for n in range(1, count + 1)
    ]


def track(request):
    """Each order has token counts of its own, so that a call under the wrong trial shows."""
    turns = json.dumps(request["messages"])
    order = re.search(r"<(\d+)>", turns)[1]
    usage = {"input_tokens": 100 + int(order), "output_tokens": 150}
    if result := re.search(r"order \d+ has shipped", turns):
        return message(result[0], usage=usage)
    [tool] = request["tools"]
    return message(tool_use(tool.get("function", tool)["name"], order=order), usage=usage)


def cost_of(model, order):
    read, written = PRICES[model]
    return 2 * ((100 + order) * read + 150 * written) / 1e6


def crowded(count):
    """The first calls of `count` orders, after one alone, are answered only all together."""
    together, first = threading.Barrier(count, timeout=120), []

    def reply(request):
        asked = track(request)
        if asked["stop_reason"] == "tool_use":
            first.append(request)
            if 1 < len(first) <= count + 1:
                together.wait()
        return asked

    return reply


def limited(reply):
    """Every third request is over the rate limit."""
    turns = iter(range(10**6))
    refusal = error(429, "rate limited", headers={"retry-after-ms": "5"})
    return lambda request: refusal if next(turns) % 3 == 1 else reply(request)


def check_everything(api, mine, *, at_once=AT_ONCE, few=3, cap_usd=0.008):
    options = {"trials": 1, "concurrency": AT_ONCE, "progress": False}
    api.reply, cases = crowded(at_once), orders(at_once + 1)
    run = wb.run(cases, mine, name="first", **options)
    own = api.requests[0]["model"]
    assert (run.pass_rate, api.rejections, api.peak_in_flight) == (1, [], at_once)
    for order, trial in enumerate(run.trials, 1):
        [call] = trial.tool_calls
        assert call.name.endswith("lookup") and call.arguments == {"order": str(order)}
        assert call.result == f"order {order} has shipped"
        assert trial.cost_usd == pytest.approx(cost_of(own, order))
        assert [turn["role"] for turn in trial.transcript] == ["user", "assistant"] * 2
    assert run.record.spent_usd == pytest.approx(sum(trial.cost_usd for trial in run.trials))

    paid = len(api.requests)
    again = wb.run(cases[:few], mine, name="first", budget_usd=0, **options)
    assert (again.pass_rate, len(api.requests), again.record.spent_usd) == (1, paid, 0)
    assert [trial.replayed for trial in again.trials] == [True] * few

    api.reply, api.requests = limited(track), []
    swaps = {"model": UPGRADES[own], "system": "Be kind."}
    upgraded = wb.run(cases[:few], mine.replace(**swaps), **options)
    assert (upgraded.pass_rate, api.rejections) == (1, [])
    assert {request["model"] for request in api.requests} == {UPGRADES[own]}
    assert all("Be kind." in str(r) and "Be brief." not in str(r) for r in api.requests)
    assert upgraded.trials[0].cost_usd == pytest.approx(cost_of(UPGRADES[own], 1))

    api.reply, api.requests = track, []
    capped = wb.run(orders(40), mine, budget_usd=cap_usd, **options)
    counts = [track(request)["usage"] for request in api.requests]
    read, written = PRICES[own]
    spent = sum(c["input_tokens"] * read + c["output_tokens"] * written for c in counts) / 1e6
    assert 0 < spent <= cap_usd and capped.record.spent_usd == pytest.approx(spent)
    assert capped.record.stopped == "budget" and {t.outcome for t in capped.trials} == {"passed"}


@pytest.mark.parametrize("make", PYTHON_AGENTS, ids=lambda make: make.__name__)
def test_an_agent_in_this_process(api, make):
    agent = make()
    check_everything(api, wb.Variant("mine", task=lambda case: agent(case.input)))


def test_a_node_script(api):
    need(shutil.which("node"), "there is no node on PATH")
    script = Path(on_sdks.__file__).with_name("agent.mjs")
    check_everything(api, wb.Variant("mine", command=["node", script]), few=2, cap_usd=0.004)


def test_an_agent_on_the_claude_agent_sdk(api, monkeypatch, tmp_path):
    """Each trial starts a large program, so only WORKBENCH_FULL_CROWD=1 runs 16 at once."""
    at_once = AT_ONCE if os.environ.get("WORKBENCH_FULL_CROWD") else 2
    for name in [name for name in os.environ if name.startswith("CLAUDE")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1")
    monkeypatch.setenv("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "1100")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    agent = on_frameworks.claude_agent_sdk()
    mine = wb.Variant("mine", task=lambda case: agent(case.input))
    check_everything(api, mine, at_once=at_once, few=1, cap_usd=0.013)
