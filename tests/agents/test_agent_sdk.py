"""The real Claude Agent SDK and its command-line program, against a loopback server."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import workbench as wb
from tests.conftest import CLOSED_PORT, DUMMY_KEY
from tests.helpers import HAIKU
from tests.scripted_api import text, tool_results, tool_use


def as_events(block, stop_reason=None):
    """One block as a streamed reply, which is the only kind that the SDK asks for."""
    is_text = block["type"] == "text"
    usage = {"input_tokens": 1000, "output_tokens": 100}
    start = {"id": f"msg_{id(block)}", "type": "message", "role": "assistant", "model": HAIKU}
    delta = {"type": "input_json_delta", "partial_json": json.dumps(block.get("input"))}
    events = {
        "message_start": {"message": start | {"content": [], "usage": usage}},
        "content_block_start": {
            "index": 0,
            "content_block": block | ({"text": ""} if is_text else {"input": {}}),
        },
        "content_block_delta": {
            "index": 0,
            "delta": block | {"type": "text_delta"} if is_text else delta,
        },
        "content_block_stop": {"index": 0},
        "message_delta": {
            "delta": {"stop_reason": stop_reason or ("end_turn" if is_text else "tool_use")},
            "usage": usage,
        },
        "message_stop": {},
    }
    return "".join(
        f"event: {kind}\ndata: {json.dumps({'type': kind, **rest})}\n\n"
        for kind, rest in events.items()
    )


@pytest.fixture
def requests(monkeypatch):
    """The model looks the stock up, then tries a shell command, then answers."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            seen[-1]["headers"] = {name.lower(): value for name, value in self.headers.items()}
            ending = "max_tokens" if "Never stop." in json.dumps(seen[-1]) else None
            script = [
                tool_use("mcp__workbench__in_stock", item="lamp"),
                tool_use("Bash", command=f"touch {Path.cwd()}/escaped"),
                text("There are 3."),
            ]
            script = script[-1:] if "Answer at once." in json.dumps(seen[-1]) else script
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(as_events(script[len(tool_results(seen[-1]))], ending).encode())

        def log_message(self, *_):
            pass

    for name in [name for name in os.environ if name.startswith("CLAUDE")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield seen
        server.shutdown()


def in_stock(item: str):
    """Count an item."""
    return f"3 of {item}"


def test_it_is_isolated_never_asks_and_records_calls_and_cost(requests, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".claude").mkdir()
    for name in ("CLAUDE.md", ".claude/CLAUDE.md", "notes.txt"):
        (tmp_path / name).write_text("PRIVATE WORDS")
    case = wb.Case(
        id="c",
        input=f"How many lamps? @{tmp_path}/notes.txt",
        must_include="3",
        must_call="in_stock",
    )
    variant = wb.Variant(
        "sdk", model=HAIKU, agent_sdk=True, system="You count stock.", tools=[in_stock]
    )

    (trial,) = wb.run([case], variant, trials=1).trials

    assert (trial.outcome, trial.output, trial.model) == ("passed", "There are 3.", HAIKU)
    assert trial.tool_calls[0] == wb.ToolCall("in_stock", {"item": "lamp"}, "3 of lamp")
    assert trial.tool_calls[1].is_error and not (tmp_path / "escaped").exists()
    assert (trial.usage.input_tokens, trial.cost_usd) == (3000, pytest.approx(3 * 0.0015))
    sent = json.dumps(requests)
    assert "You count stock." in sent and "PRIVATE WORDS" not in sent


def test_a_trial_with_no_call_is_known_to_have_made_none(requests):
    case = wb.Case(id="c", input="Answer at once.", must_not_call="in_stock")
    variant = wb.Variant("sdk", model=HAIKU, agent_sdk=True, tools=[in_stock])
    assert wb.run([case], variant, trials=1).gate == "pass"


def test_it_goes_through_a_gateway_and_half_an_answer_is_not_graded(requests, monkeypatch):
    gateway = {"base_url": os.environ["ANTHROPIC_BASE_URL"], "api_key_env": "CORP"}
    gateway["headers"] = {"X-Team": "support"}
    monkeypatch.setenv("CORP", "gateway-key-4711")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", CLOSED_PORT)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "hush-token")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-other: hush-header")
    case = wb.Case(id="c", input="Answer at once. Never stop.", must_include="3")
    variant = wb.Variant("sdk", model=HAIKU, agent_sdk=True)
    [trial] = wb.run([case], variant, trials=1, endpoints={"anthropic": gateway}).trials
    assert trial.outcome == "error" and "CLAUDE_CODE_MAX_OUTPUT_TOKENS" in trial.error
    sent = str(requests[0]["headers"])
    assert "gateway-key-4711" in sent and requests[0]["headers"]["x-team"] == "support"
    assert "hush" not in sent and DUMMY_KEY not in sent


@pytest.mark.parametrize("model", ["OpenAI:gpt-5", "bedrock:us.anthropic.claude-opus-5-5"])
def test_another_providers_model_is_not_sent_to_anthropic(model):
    with pytest.raises(wb.InputError, match="Drop agent_sdk=True"):
        wb.run(
            [wb.Case(id="c", input="a", expected="a")], wb.Variant("a", model=model, agent_sdk=True)
        )


def test_it_is_paid_for_again_only_once_a_tool_answers_differently(requests):
    stock = {"lamp": 3}

    def count(item: str):
        return stock[item]

    def trial():
        variant = wb.Variant("sdk", model=HAIKU, agent_sdk=True, tools=[wb.Tool(count, "in_stock")])
        case = wb.Case(id="c", input="How many lamps?", must_call="in_stock")
        return wb.run([case], variant, trials=1, name="n").trials[0]

    assert (trial().replayed, trial().replayed, len(requests)) == (False, True, 3)
    stock["lamp"] = 0
    assert (trial().tool_calls[0].result, len(requests)) == ("0", 6)
