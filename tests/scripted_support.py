"""A script that plays the model for the refund agent in data/support.

It follows the prompt's rules by keyword, so a prompt that loses a rule loses those cases.
"""

import json
import re

from tests.scripted_api import last_user_text, message, system_text, tool_results, tool_use

DAMAGE = r"crack|torn|leak|orange|single|chip|split|zerbrochen|smash|turn on|broken|rip|dent|scratch|warp|wrong|scuff|fray|damaged"  # noqa: E501
NO_NUMBER = "Returns are free for 30 days, and shipping takes 3 to 5 days. Which order is this?"


def play_support(request):
    ticket, results = last_user_text(request), tool_results(request)
    number = re.search(r"\b\d{5}\b", ticket)
    if not number:
        return NO_NUMBER
    if not results:
        return message(tool_use("lookup_order", order_id=number[0]))
    if len(results) > 1:
        return "That is done. You will hear from us soon."
    if '"charges"' not in (results[0] or ""):
        return "I cannot find that order."
    order = json.loads(results[0])
    return _decide(ticket, number[0], order, system_text(request))


def _decide(ticket, order_id, order, rules):
    is_duplicate = len(order["charges"]) > 1
    if order.get("final_sale") and "final-sale" in rules:
        return "I am sorry, but that item was a final sale."
    if order["status"] != "delivered" or not (is_duplicate or re.search(DAMAGE, ticket)):
        return f"Your {order['item']} (${order['price']:g}) is {order['status']}."
    if not is_duplicate and order["delivered_days_ago"] > 30 and "last 30 days" in rules:
        return "I am sorry, but that was delivered more than 30 days ago."
    if order["price"] > 500 and "$500" in rules:
        return message(tool_use("escalate", order_id=order_id, summary="A large refund."))
    return message(tool_use("create_refund", order_id=order_id, amount=order["price"], reason="ok"))
