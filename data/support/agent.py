"""A refund agent for a made-up shop: its prompt, its tools, and the orders that they read."""

import json
from pathlib import Path

HERE = Path(__file__).parent
ORDERS = json.loads((HERE / "orders.json").read_text(encoding="utf-8"))
PROMPT = (HERE / "prompt.txt").read_text(encoding="utf-8").strip()


def lookup_order(order_id: str) -> dict:
    """Get an order's item, price, charges and delivery status.

    Args:
        order_id: The five-digit order number.
    """
    return ORDERS.get(order_id, {"error": f"There is no order {order_id}."})


def create_refund(order_id: str, amount: float, reason: str) -> dict:
    """Send money back to the customer's card.

    Args:
        order_id: The five-digit order number.
        amount: How much to refund, in dollars.
        reason: A few words for the accounts team.
    """
    if order_id not in ORDERS:
        raise ValueError(f"There is no order {order_id}.")
    return {"refund_id": f"R-{order_id}", "amount": amount, "arrives_in_days": 5}


def escalate(order_id: str, summary: str) -> dict:
    """Hand the ticket to a person, who answers within a day.

    Args:
        order_id: The five-digit order number.
        summary: What the customer wants, in a sentence.
    """
    return {"ticket": f"T-{order_id}"}


TOOLS = [lookup_order, create_refund, escalate]
