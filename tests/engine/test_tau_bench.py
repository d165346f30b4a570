"""tau-bench's recorded airline conversations, played again through the simulator hook."""

import json

import workbench as wb
from tests.helpers import HAIKU
from tests.scripted_api import message, system_text

JSON_TYPES = {str: "string", int: "number", float: "number", list: "array"}
HANDED_OVER = "(The recording ends here.)"


def calls_in(turn):
    functions = (call["function"] for call in turn.get("tool_calls") or ())
    return [(call["name"], json.loads(call["arguments"])) for call in functions]


def tools_for(recordings):
    """The recordings hold no schemas, so each is made from the arguments that were used."""
    properties = {}
    for turn in (turn for turns in recordings.values() for turn in turns):
        for name, arguments in calls_in(turn):
            types = {key: {"type": JSON_TYPES[type(value)]} for key, value in arguments.items()}
            properties[name] = properties.get(name, {}) | types

    def answer(results: wb.State, **arguments):
        return results.pop(0)

    schemas = (
        {"name": name, "parameters": {"type": "object", "properties": own}}
        for name, own in properties.items()
    )
    return [wb.Tool(answer, schema={"type": "function", "function": s}) for s in schemas]


def test_every_turn_and_call_comes_out_as_it_was_recorded(api, public_data):
    records = json.loads((public_data / "tau-bench-airline/native_first5tasks.json").read_text())
    recordings = {f"{r['task_id']}-{r['trial']}": r["traj"] for r in records}
    briefs = [record["info"]["task"]["instruction"] for record in records]
    cases = [
        wb.Case(id=name, user=brief, max_tool_calls=99)
        for name, brief in zip(recordings, briefs, strict=True)
    ]

    def of_role(name, role):
        return [turn for turn in recordings[name] if turn["role"] == role]

    def said_by_user(name):
        """The benchmark stops at this mark, and the agent never hears that message."""
        return [t["content"] for t in of_role(name, "user") if "###STOP###" not in t["content"]]

    def user(case, messages):
        return [*said_by_user(case.id), None][len(messages) // 2]

    def model(request):
        number = len(request["messages"]) // 2
        turn = [*of_role(system_text(request), "assistant"), {"content": HANDED_OVER}][number]
        uses = [
            {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": arguments}
            for name, arguments in calls_in(turn)
        ]
        return message(*filter(None, [turn["content"]]), *uses)

    api.reply = model
    agent = wb.Variant(
        "recorded",
        model=HAIKU,
        system="{id}",
        tools=tools_for(recordings),
        setup=lambda case: [turn["content"] for turn in of_role(case.id, "tool")],
        max_turns=30,
    )
    run = wb.run(cases, agent, simulator=user, trials=1)

    assert (run.gate, len(run.trials), api.rejections) == ("pass", 20, [])
    for trial in run.trials:
        replies = of_role(trial.case_id, "assistant")
        assert [said["content"] for said in trial.conversation[::2]] == said_by_user(trial.case_id)
        assert [reply for reply in trial.replies if reply != HANDED_OVER] == [
            turn["content"] for turn in replies if not calls_in(turn)
        ]
        calls = [call for turn in replies for call in calls_in(turn)]
        results = [turn["content"] for turn in of_role(trial.case_id, "tool")]
        assert [((c.name, c.arguments), c.result) for c in trial.tool_calls] == [
            *zip(calls, results, strict=True)
        ]
    turns = sum(len(trial.conversation) // 2 for trial in run.trials)
    assert (turns, sum(len(trial.tool_calls) for trial in run.trials)) == (132, 182)
