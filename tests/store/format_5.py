"""The work that format_5.sql holds, and what the release that wrote it said of each run.

It was written by running `write()` with the package as of commit 1d4f63f. Never write it again
with a later one.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import workbench as wb
from tests.helpers import HAIKU, answering, yes_cases
from tests.scripted_api import last_user_text, message, system_text, tool_results, tool_use

DUMP, SAID = Path(__file__).with_suffix(".sql"), Path(__file__).with_suffix(".json")
CASES = yes_cases(4)
NIGHTLY = [wb.Case(id=f"n{n}", input=f"night {n}", expected="yes") for n in range(3)]
STOCK = {}


def look_up(item: str) -> str:
    """Say whether an item is in stock."""
    return STOCK.get(item, "yes")


PLAIN = wb.Variant("plain", model=HAIKU, max_tokens=50)
SHOP = PLAIN.replace(name="shop", tools=[look_up])


def play(request):
    if "output_config" in request:
        return json.dumps({"explanation": "Fine.", "verdict": "pass", "confidence": 1})
    asked = last_user_text(request)
    if request.get("tools") and not tool_results(request):
        return message(tool_use("look_up", item=asked))
    if asked == "c0" and "careful" not in system_text(request):
        return "no"
    return (tool_results(request) or ["yes"])[0]


def comparison():
    careful = PLAIN.replace(name="careful", system="Be careful.")
    judge = wb.Judge("Is it polite?", model=HAIKU)
    return wb.compare(CASES, PLAIN, careful, trials=1, name="api", graders=[judge], label=str.upper)


def with_tools():
    return wb.run(CASES, SHOP, trials=1, name="tools")


def lab():
    return wb.Iteration(CASES, SHOP, trials=1, name="lab")


def write(api):
    from workbench.experiments.judging.labels import items_of, save_label

    api.reply = play
    said = [comparison(), with_tools(), wb.run(CASES, PLAIN, trials=1, name="own-regraded")]
    said.append(wb.regrade(said[1], [wb.checks.length(max=2, unit="characters")]))
    save_label(said[0], items_of(said[0].record)[0], "pass", note="Fine by me.")
    said += [wb.nightly(NIGHTLY, answering("own", {}), name=f"night-{n}") for n in (1, 2)]
    unlucky = iter(["no"])
    flaky = wb.Variant("own", task=lambda case: next(unlucky, "yes"))
    said.append(wb.nightly(NIGHTLY, flaky, name="night-3"))
    said.append(wb.nightly(NIGHTLY, answering("own", {"n1": "no"}), name="night-4"))
    wb.pin("tools")
    iteration = lab()
    iteration.run("careful", system="Be careful.")
    iteration.edit({"system": "Not run yet."})
    Path("log.jsonl").write_text(json.dumps({"input": "Where is it?", "output": "I cannot help"}))
    traces = wb.load_traces("log.jsonl", input="input", output="output")
    said.append(traces.grade(wb.checks.must_not_include("cannot"), name="traffic"))
    wb.draft_cases(said[-1])
    with closing(sqlite3.connect("data/results.db")) as store:
        pragmas = [
            f"PRAGMA {name} = {store.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("application_id", "user_version")
        ]
        DUMP.write_text("\n".join([*store.iterdump(), *pragmas, ""]))
    facts = {
        result.name: {
            "gate": result.gate,
            "rates": {name: s["pass_rate"] for name, s in result.to_dict()["variants"].items()},
            "regressed": [c["regressed"] for c in result.to_dict()["comparisons"]],
            "labels": result.to_dict()["labels"],
        }
        for result in said
    }
    SAID.write_text(json.dumps(facts, indent=1) + "\n")
