"""The real Claude Agent SDK and its command-line program, against a loopback server."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import workbench as wb
from tests.helpers import HAIKU
from tests.scripted_api import text, tool_results, tool_use


def as_events(block):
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
            "delta": {"stop_reason": "end_turn" if is_text else "tool_use"},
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
            script = [
                tool_use("mcp__workbench__in_stock", item="lamp"),
                tool_use("Bash", command=f"touch {Path.cwd()}/escaped"),
                text("There are 3."),
            ]
            script = script[-1:] if "Answer at once." in json.dumps(seen[-1]) else script
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(as_events(script[len(tool_results(seen[-1]))]).encode())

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
