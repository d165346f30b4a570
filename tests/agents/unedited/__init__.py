"""One agent, written as its users would write it on each SDK and framework.

None of them knows of the workbench. Each looks up the order in a question, and then answers.
"""

MODEL, GPT = "claude-haiku-4-5", "gpt-4.1-mini"
PROMPT = "You track orders. Be brief."
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


def lookup(order: str) -> str:
    """Look an order up."""
    return f"order {order} has shipped"
