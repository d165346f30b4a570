"""Messages and tool calls read the same, whoever recorded them and wherever they are loaded."""

import pytest

import workbench as wb
from tests.formats.test_case_files import jsonl
from tests.formats.test_trial_files import saved
from tests.trace_records import ANSWER, CALL, QUESTION
from tests.traces.test_trace_messages import CONVERSATIONS
from workbench.formats.messages import read_tool_call
from workbench.records.errors import InputError


@pytest.mark.parametrize("style", CONVERSATIONS)
def test_a_recorded_trial_may_be_in_any_shape_that_a_trace_may(style):
    asked, call, results, answer = CONVERSATIONS[style]
    result = (results["messages"] if isinstance(results, dict) else results)[-1]
    row = {"case_id": "a", "passed": True, "messages": [asked, call, result, answer]}
    run = wb.load_trials(saved(jsonl(row), "trials.jsonl"))
    [trial] = run.record.trials
    assert (trial.output, trial.tool_calls) == (ANSWER, (CALL,))
    assert [turn["role"] for turn in trial.transcript] == ["user", "assistant"] * 2
    assert trial.transcript[0]["content"] == QUESTION
    assert trial.transcript[1]["content"] == [
        {"type": "tool_use", "id": "c1", "name": "lookup", "input": {"item": "lamp"}}
    ]
    assert wb.load_trials(run.save("again.jsonl")).record.trials[0].transcript == trial.transcript


@pytest.mark.parametrize("key", ["arguments", "input", "args", "parameters", "input_parameters"])
@pytest.mark.parametrize("arguments", [{"n": 1}, '{"n": 1}'])
def test_a_tool_call_in_its_usual_shapes(key, arguments):
    call, ending = {"name": "find", key: arguments}, {"result": "", "is_error": True}
    for entry in (call | ending, {"type": "function", "function": call, **ending}):
        assert read_tool_call(entry) == wb.ToolCall("find", {"n": 1}, "", is_error=True)


@pytest.mark.parametrize("entry", [{"arguments": {}}, {"name": 7}, None, 7, ""])
def test_a_name_can_be_required(entry):
    assert read_tool_call("find", require_name=True) == wb.ToolCall("find")
    with pytest.raises(InputError, match="has no name"):
        read_tool_call(entry, require_name=True)
