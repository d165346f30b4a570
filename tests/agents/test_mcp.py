"""A real MCP server, over stdio and over HTTP."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from tests.helpers import HAIKU
from tests.scripted_api import message, tool_results, tool_use

SERVER = '''
from mcp.server.mcpserver import MCPServer

server = MCPServer("stock")

@server.tool()
def in_stock(item: str) -> str:
    """Count an item."""
    return f"3 of {item}"

server.run()
'''


def test_its_tools_are_used_and_a_rewording_is_reported(api):
    calls = tool_use("in_stock", item="東京"), tool_use("in_stock")
    api.reply = lambda r: tool_results(r)[0] if tool_results(r) else message(*calls)
    cases = [wb.Case(id="c", input="How many?", expected="3 of 東京", must_call="in_stock")]
    variant = wb.Variant("a", model=HAIKU, tools=[wb.MCP(sys.executable, "server.py")])

    Path("server.py").write_text(SERVER)
    before = wb.run(cases, variant, name="n")
    assert before.gate == "pass"
    assert [call.is_error for call in before.trials[0].tool_calls] == [False, True]

    Path("server.py").write_text(SERVER.replace("Count an item.", "Guess the stock."))
    after = wb.run(cases, variant, name="n")
    assert not after.trials[0].replayed
    changed = wb.compare_runs(before, after)
    assert changed.contrast().differs_in == ["tools"]
    assert "Guess" in changed._repr_html_()


GUARDED = """
import socket, sys, uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import EmbeddedResource, TextResourceContents
from starlette.responses import Response

server = MCPServer("shop")

@server.tool(name="docs.read")
def read() -> EmbeddedResource:
    page = TextResourceContents(uri="shop://returns", text="30 days")
    return EmbeddedResource(type="resource", resource=page)

@server.tool(name="docs_read")
def blank() -> str:
    return ""

inner = server.streamable_http_app()

async def app(scope, receive, send):
    is_let_in = scope["type"] != "http" or (b"x-key", b"open-sesame-1") in scope["headers"]
    await (inner if is_let_in else Response(status_code=401))(scope, receive, send)

listener = socket.socket(fileno=int(sys.argv[1]))
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
"""


def test_headers_dotted_names_resources_and_empty_text(api, monkeypatch):
    api.reply = lambda r: (
        "ok" if tool_results(r) else message(*(tool_use(t["name"]) for t in r["tools"]))
    )
    monkeypatch.setenv("SHOP", "open-sesame-1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, port = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", listener.fileno()
        Path("e.yaml").write_text(
            "cases: [{input: a, must_not_call: docs.read}]\ntrials: 1\nvariants:\n  a:\n"
            f"    model: {HAIKU}\n    tools: [{{mcp: '{url}', headers: {{x-key: '${{SHOP}}'}}}}]"
        )
        with subprocess.Popen(
            [sys.executable, "-c", GUARDED, str(port)], pass_fds=[port]
        ) as server:
            try:
                [trial] = wb.load_experiment("e.yaml").run().trials
                with pytest.raises(wb.InputError, match="headers="):
                    wb.MCP(url).schemas()
            finally:
                server.kill()
    calls = [(call.name, call.result) for call in trial.tool_calls]
    assert calls == [("docs.read", "30 days"), ("docs_read", "")]
    assert trial.outcome == "failed" and not api.rejections


def test_a_server_that_does_not_start_is_refused_before_any_call(api):
    variant = wb.Variant("a", model=HAIKU, tools=[wb.MCP(sys.executable, "absent.py")])
    with pytest.raises(wb.InputError, match="did not list its tools"):
        wb.run([wb.Case(id="c", input="x", expected=1)], variant)
    assert api.requests == []
