"""What the tools that a provider runs by itself, such as a web search, add to a call's cost.

After each use the model reads the whole conversation again, with all that the tools have brought
back. Nothing in a request limits that but the model's context window.
"""

from collections.abc import Iterator

from workbench.models.calls import Json

SEARCH_USD = 0.01
"""Anthropic's and OpenAI's price for one search."""
FETCHING = ("web_search", "web_fetch", "file_search")
USES, FEWER_USES = 10, (5, 3, 2, 1)
"""What stands for a limit that the request does not set, and the limits to set in its place."""


def most_uses(request: Json) -> int:
    """How often its tools may search or fetch."""
    uses = sum(tool.get("max_uses") or USES for tool in request.get("tools", ()) if _fetches(tool))
    return uses and (request.get("max_tool_calls") or uses)


def fewer_uses(request: Json) -> Iterator[Json]:
    """Fields that set ever lower limits on the uses, where the request sets none."""
    tools = request.get("tools") or ()
    unlimited = [tool for tool in tools if _fetches(tool) and not tool.get("max_uses")]
    if not unlimited or request.get("max_tool_calls"):
        return iter(())
    if "name" not in unlimited[0]:  # OpenAI's have no names, and share one limit
        return ({"max_tool_calls": uses} for uses in FEWER_USES)
    return (
        {"tools": [tool | {"max_uses": uses} if tool in unlimited else tool for tool in tools]}
        for uses in FEWER_USES
    )


def met_the_limit(message: Json, limits: Json) -> bool:
    """Whether one of `fewer_uses` held the model back. OpenAI's replies do not say so."""
    if "max_tool_calls" in limits:
        uses = _used(message, "web_search_requests") + _used(message, "file_searches")
        return bool(uses >= limits["max_tool_calls"])
    results = (block.get("content") for block in (message["content"] if limits else ()))
    return any(isinstance(r, dict) and r.get("error_code") == "max_uses_exceeded" for r in results)


def search_fees(message: Json) -> float:
    return _used(message, "web_search_requests") * SEARCH_USD


def _used(message: Json, kind: str) -> float:
    return float(((message.get("usage") or {}).get("server_tool_use") or {}).get(kind) or 0)


def _fetches(tool: Json) -> bool:
    return str(tool.get("type")).startswith(FETCHING)
