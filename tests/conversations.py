"""Scripts that play a customer, their reviewer and a writer of cases, for the loopback server."""

import json
import re

from tests.api_rules import blocks
from tests.scripted_api import last_user_text
from tests.scripted_judge import section
from tests.scripted_support import play_support


def role_of(request):
    """Who is being asked, going by the fields of the reply."""
    fields = request.get("output_config", {}).get("format", {}).get("schema", {})
    roles = {"done": "user", "confidence": "judge", "verdict": "reviewer", "drafts": "writer"}
    return next((role for f, role in roles.items() if f in fields.get("properties", ())), "agent")


def says(message="", done=False):
    return json.dumps({"message": message, "done": done})


def reviews(kept=True, why="Scripted."):
    return json.dumps({"explanation": why, "verdict": "kept" if kept else "strayed"})


def writes(*drafts):
    return json.dumps({"drafts": drafts})


def said_by(request, side):
    """In a request to the simulator or the reviewer: what the "person" or the "assistant" said."""
    return re.findall(f"<{side}>\n(.*?)\n</{side}>", last_user_text(request), re.DOTALL)


def scripted(*turns):
    """A simulator that says these things in turn, whatever it is told."""

    def customer(case, messages):
        said = sum(message["role"] == "user" for message in messages) - bool(case.input)
        return turns[said] if said < len(turns) else None

    return customer


def play_shop(request):
    """Everyone in data/support/conversations.jsonl. A customer holds the order number back."""
    brief, role = section(request, "brief"), role_of(request)
    if role == "user":
        order = re.search(r"\d{5}", brief)[0]
        turns = [brief.partition(".")[0].replace("Your", "My") + ".", f"It is order {order}."]
        said = len(said_by(request, "person"))
        return says(turns[said]) if said < len(turns) else says(done=True)
    if role == "writer":
        briefs = [f"Your {item} is broken. Your order is 16499." for item in "ABCD"]
        return writes(*({"user": brief, "must_call": ["escalate"]} for brief in briefs))
    if role == "reviewer":
        return reviews()
    turns = (blocks(turn["content"]) for turn in request["messages"] if turn["role"] == "user")
    ticket = " ".join(block.get("text", "") for turn in turns for block in turn)
    whole = [*request["messages"], {"role": "user", "content": ticket}]
    return play_support(request | {"messages": whole})
