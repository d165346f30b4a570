"""What the tools that a provider runs by itself, such as a web search, add to a call's cost."""

from collections.abc import Iterable

from workbench.models.calls import Json

SEARCH_USD = 0.01
"""Anthropic's and OpenAI's price for one search."""
FETCHING = ("web_search", "web_fetch", "file_search")
# Nothing in a request bounds what they bring back, so the budget sets this much aside.
USES, TOKENS_A_USE = 10, 25_000


def allowance(tools: Iterable[Json]) -> tuple[int, float]:
    """The input tokens and the fees to set aside for a request with these tools."""
    fetching = [tool for tool in tools if str(tool.get("type")).startswith(FETCHING)]
    uses = sum(tool.get("max_uses") or USES for tool in fetching)
    return uses * TOKENS_A_USE, uses * SEARCH_USD


def search_fees(message: Json) -> float:
    used = (message.get("usage") or {}).get("server_tool_use") or {}
    return float(used.get("web_search_requests") or 0) * SEARCH_USD
