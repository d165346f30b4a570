"""A real MCP server over stdio."""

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


def test_a_server_that_does_not_start_is_refused_before_any_call(api):
    variant = wb.Variant("a", model=HAIKU, tools=[wb.MCP(sys.executable, "absent.py")])
    with pytest.raises(wb.InputError, match="did not list its tools"):
        wb.run([wb.Case(id="c", input="x", expected=1)], variant)
    assert api.requests == []
