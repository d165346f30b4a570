"""Scripts for the loopback server that play a judge, and small runs for them to judge."""

import json
import re

import workbench as wb
from tests.helpers import SONNET
from tests.scripted_api import last_user_text

CHEAP, STRICT = "claude-haiku-5-5", "claude-opus-5-5"
JUDGE = wb.Judge("The answer is good.", model=SONNET)
QUIET = {"progress": False}


def ruling(verdict, confidence=0.95, explanation="Scripted."):
    verdict = {True: "pass", False: "fail"}.get(verdict, verdict)
    return json.dumps({"explanation": explanation, "verdict": verdict, "confidence": confidence})


def section(request, tag):
    """What stands in a tag of the judge's material, or None."""
    material = last_user_text(request)
    mark = re.match(r"Only tags whose names end in (\w+)", material)
    name = tag + (mark[1] if mark else "")
    found = re.search(f"<{name}>\n(.*?)\n</{name}>", material, re.DOTALL)
    return found and found[1]


def fair(request):
    """Passes an answer that starts with "good", and prefers it to one that does not."""
    if section(request, "answer") is not None:
        return ruling(section(request, "answer").startswith("good"))
    first, second = (
        section(request, f"{p}_answer").startswith("good") for p in ("first", "second")
    )
    return ruling("tie" if first == second else "first" if first else "second")


def open_cases(count, **fields):
    return [wb.Case(id=f"c{n}", input=f"c{n}", **fields) for n in range(count)]


def writer(name="writer", is_good=lambda number: number % 2 == 0):
    async def task(case):
        quality = "good" if is_good(int(case.id[1:])) else "poor"
        return {"output": f"{quality} {case.id} by {name}", "tool_calls": []}

    return wb.Variant(name, task=task, max_cost_usd=0)


def judged(count, judge=JUDGE, variant=None, **options):
    options = {"graders": [judge], "trials": 1, **QUIET, **options}
    return wb.run(open_cases(count), variant or writer(), **options)
