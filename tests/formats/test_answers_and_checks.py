"""Whatever file a case comes from, its answer stays hidden and its checks are kept."""

import json

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.formats.test_case_files import jsonl, load, refusal
from tests.formats.test_trial_files import rows, saved
from tests.model_runs import HAIKU, outcomes, run


def graded(cases, *answers):
    return [outcomes(run(cases, wb.Variant("v", task=lambda _, a=a: a)))[0] for a in answers]


@pytest.mark.parametrize(
    "prompts", ['prompts: ["Name it: {{ clue | trim }}"]', "prompts: [file://p.txt]", ""]
)
def test_a_grading_variable_is_not_sent(api, prompts):
    config = """
defaultTest: {assert: [{type: icontains, value: "{{metal}}"}]}
tests: [{vars: {clue: Liquid at room temperature, metal: mercury, ground_truth: Hg}}]"""
    cases = load(prompts + config, "promptfooconfig.yaml")
    run(cases)
    assert api.requests[0]["messages"][0]["content"] == '{"clue": "Liquid at room temperature"}'
    assert graded(cases, "Mercury.", "Lead.") == ["passed", "failed"]


def test_a_variable_that_the_prompt_names_is_sent_though_it_grades_too():
    tests = "tests: [{vars: {a: x, b: y}, assert: [{type: contains, value: '{{b}}'}]}]"
    assert load(f"prompts: ['{{{{a}}}} {{{{b}}}}']\n{tests}", "p.yaml")[0].input == {
        "a": "x",
        "b": "y",
    }
    [case] = load("question,city,__expected\nWhere?,Oslo,contains:{{city}}\n")
    assert (case.input, case.metadata) == ({"question": "Where?"}, {"city": "Oslo"})


@pytest.mark.parametrize(
    "record",
    [
        {"rows": [{"row_idx": 0, "row": {"question": "q", "answer": "a"}, "truncated_cells": []}]},
        {"item": {"input": "q", "correct_answer": "a"}},
        {"doc_id": 0, "doc": {"question": "q", "answer": "so #### a"}, "target": "a"},
        [{"sample": {"prompt": "q"}, "grading": {"ideal": "a"}}],
    ],
)
def test_a_record_one_level_down_is_opened(record):
    [case] = load(json.dumps(record), "c.json")
    assert (case.input, case.expected) == ("q", "a")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.jsonl", jsonl({"name": "n", "inputs": {"question": "q", "answer": "a"}})),
        ("c.jsonl", jsonl({"input": {"doc": [{"ground_truth": "a"}]}, "rubric": "Is right"})),
        ("c.jsonl", jsonl({"input": {"text": "q", "label": "a"}, "expected": "a"})),
        ("c.csv", "input.question,input.answer\nq,a\n"),
        ("c.csv", "input\n\"{'question': 'q', 'expected_output': 'a'}\"\n"),
    ],
)
def test_an_answer_inside_the_input_is_refused(name, text):
    assert "would show the agent the answer" in refusal(text, name)


def test_an_answer_may_be_what_the_agent_assesses():
    asked = {"question": "q", "answer": "a"}
    assert load(jsonl({"input": asked, "expected": "wrong"}), "c.jsonl")[0].input == asked
    assert load(jsonl({"input": asked}), "c.jsonl", columns={"input": "input"})[0].input == asked


@pytest.mark.parametrize(
    "turns",
    [
        [{"role": "user", "content": "q"}, {"role": "assistant", "content": [{"text": "a"}]}],
        [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}],
        [{"type": "human", "content": "q"}, {"type": "ai", "content": "a"}],
    ],
)
def test_a_conversations_last_reply_is_the_expectation(turns):
    pd.DataFrame({"messages": [turns]}).to_csv("c.csv")
    for [case] in (wb.load_cases("c.csv"), load(jsonl({"messages": turns}), "c.jsonl")):
        assert (case.input, case.expected) == ([{"role": "user", "content": "q"}], "a")


@pytest.mark.parametrize("gap", [float("nan"), np.float32("nan"), pd.NA, pd.NaT])
def test_a_missing_value_is_no_expectation(gap):
    row = dict.fromkeys(wb.Case.model_fields, gap) | {"id": "a", "input": "q"}
    assert wb.Case(**row) == wb.Case(id="a", input="q")
    assert wb.Case(**row | {"must_include": ["x", gap]}).must_include == ("x",)
    with pytest.raises(wb.InputError, match="'input' is missing"):
        wb.Case(id="a", input=gap)
    with pytest.raises(wb.InputError, match="no value for 'city'"):
        run([wb.Case(id="a", input="q", expected="a", city=gap)], HAIKU.replace(prompt="{city}"))


def test_a_frames_rows_grade_as_its_file_does():
    cases = load("id,input,expected,must_include\na,q,about 30,\nb,r,,30\n")
    frame = pd.read_csv("cases.csv")
    for records in (frame.to_dict("records"), json.loads(frame.to_json(orient="records"))):
        assert [wb.Case(**row) for row in records] == load(jsonl(*records), "c.jsonl") == cases


DATASET = """
name: stock
cases:
  - {name: a, inputs: q, expected_output: Ten left, evaluators: [%s]}
evaluators: [%s]
"""


@pytest.mark.parametrize("layout", [(1, 0), (0, 1)])
@pytest.mark.parametrize(
    ("evaluator", "fields"),
    [
        ("{Contains: Ten}", {"checks": [{"contains": "Ten"}]}),
        ("{Contains: {value: ten, case_sensitive: false}}", {"must_include": ["ten"]}),
        ("EqualsExpected, {IsInstance: str}", {"checks": [{"equals": "Ten left"}]}),
        ("{Equals: '{{x}}'}", {"checks": [{"equals": "{{x}}"}]}),
        ("{LLMJudge: {rubric: Is brief}}", {"rubric": "Is brief"}),
        ("{MaxDuration: 2}", {"checks": [{"max_latency": 2}]}),
    ],
)
def test_evaluators_of_a_case_or_a_dataset_are_applied(layout, evaluator, fields):
    [case] = load(DATASET % tuple(evaluator * n for n in layout), "d.yaml")
    assert case == case.replace(**fields)
    assert "'Custom' has no equivalent" in refusal(
        DATASET % tuple("Custom" * n for n in layout), "d.yaml"
    )


def test_assertions_beside_an_input_are_applied():
    record = {"input": "q", "checks": [{"type": "not-contains", "value": "No"}]}
    assert graded(load(jsonl(record), "c.jsonl"), "Yes", "No") == ["passed", "failed"]


@pytest.mark.parametrize(
    "key", ["scorers", "graders", "expected_facts", "reference_tool_calls", "instruction_id_list"]
)
def test_other_tools_checks_are_not_dropped(key):
    case = {"input": "q", "expected": "a"}
    assert repr(key) in refusal(jsonl(case | {key: ["x"]}), "c.jsonl")
    assert repr(key) in refusal(json.dumps({"cases": [case], key: ["x"]}), "c.json")


def test_checks_that_only_the_users_grader_can_read_are_kept_for_it():
    cases = load(jsonl({"input": "q", "expectations": ["x"]}), "c.jsonl")
    assert cases[0].metadata == {"expectations": ["x"]}
    with pytest.raises(wb.InputError, match="pass graders="):
        graded(cases, "a")


def test_checks_beside_the_cases_count_only_through_an_anchor():
    text = "defaults: &d {must_not_include: [sorry]}\ncases: [{%s input: q}]"
    assert "'must_not_include' stands beside" in refusal(text % "", "c.yaml")
    assert load(text % "<<: *d,", "c.yaml")[0].must_not_include == ("sorry",)


@pytest.mark.parametrize("header", ["keywords_banned", "tool_calls_required", "has_to_say_terms"])
def test_a_name_made_for_code_may_be_a_check_in_either_order(header):
    assert "may be an expectation" in refusal(f"input,expected,{header}\nq,a,x\n")


@pytest.mark.parametrize("header", ["correct_bot_reply", "ideal_agent_response", "gold_output"])
def test_names_for_the_right_answer(header):
    assert load(f"input,must_not_include,{header}\nq,x,a\n")[0].expected == "a"


def test_quotes_keep_an_entry_whole():
    cases = load('q,__expected\nq,"contains-all: ""1,200"", a ""b"",""c \\""d\\"""""\n')
    assert [check["contains"] for check in cases[0].checks] == ["1,200", 'a "b"', 'c "d"']
    [case] = load('input,must_not_include\nq,"""No; sorry""; later"\n')
    assert case.must_not_include == ("No; sorry", "later")


def test_a_metadata_column_that_is_no_mapping_is_kept():
    [case] = load(",question,ground_truth,metadata\n0,q,a,[{'page': 2}]\n")
    assert (case.input, case.expected, case.metadata["metadata"]) == ("q", "a", [{"page": 2}])


def test_a_cached_copy_is_not_another_trial():
    result = {"success": True, "provider": {"id": "p"}, "prompt": {}, "vars": {"q": "Hi"}}
    results = [result | {"response": {"output": "a", "cached": c}} for c in (False, True, False)]
    assert len(rows(saved(json.dumps(results), "out.json"))) == 2


PIXEL = "data:image/png;base64,iVBORw0KGgo="
ASKED = {"name": "stock", "arguments": '{"sku": "L4"}'}
SAYS = {"role": "user", "content": "Any L4?"}
HISTORIES = {
    "chat": [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PIXEL}}]},
        {"role": "assistant", "tool_calls": [{"id": i, "function": ASKED} for i in ("a", "f.s:1")]},
        {"role": "tool", "tool_call_id": "a", "content": "3 left"},
        {"role": "tool", "tool_call_id": "f.s:1", "content": [{"type": "text", "text": "4 left"}]},
    ],
    "responses": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "input_image", "image_url": PIXEL}]},
        {"type": "reasoning", "id": "r", "summary": []},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        *({"type": "function_call", "call_id": i, **ASKED} for i in "ab"),
        {"type": "function_call_output", "call_id": "a", "output": "3 left"},
        {"type": "function_call_output", "call_id": "b", "output": "4 left"},
    ],
    "functions": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "image_url", "image_url": PIXEL}]},
        {"role": "assistant", "content": None, "function_call": ASKED},
        {"role": "function", "name": "stock", "content": "3 left"},
        {"role": "assistant", "content": "", "function_call": ASKED},
        {"role": "function", "name": "stock", "content": "4 left"},
    ],
}


@pytest.mark.parametrize("shape", HISTORIES)
def test_openais_history_reaches_either_provider_intact(api, shape):
    cases = load(jsonl({"input": [*HISTORIES[shape], SAYS], "must_include": "L4"}), "c.jsonl")
    assert wb.load_cases(cases.save("c.csv")) == cases
    for model in ("claude-haiku-4-5", "openai:own"):
        assert outcomes(run(cases, HAIKU.replace(model=model))) == ["passed"]
    for sent in map(json.dumps, api.requests):
        counts = [sent.count(part) for part in ("Be brief.", "iVBOR", "3 left", "4 left", "sku")]
        assert counts == [1, 1, 1, 1, 2]
    assert (len(api.requests), api.rejections) == (2, [])


def test_a_pdf_is_sent_and_a_part_that_cannot_be_is_refused(api):
    def asking(**file):
        turn = {"role": "user", "content": [{"type": "file", "file": file}]}
        return [wb.Case(id="a", input=[turn], expected="a")]

    for model in ("claude-haiku-4-5", "openai:own"):
        run(asking(file_data="data:application/pdf;base64,JVBERi0="), HAIKU.replace(model=model))
    assert ["JVBERi0=" in json.dumps(request) for request in api.requests] == [True, True]
    with pytest.raises(wb.InputError, match="case 'a': its 'file' part cannot be sent"):
        run(asking(file_id="file-1"))


def test_an_example_that_ends_in_a_call_expects_that_call():
    turns = [SAYS, {"role": "assistant", "tool_calls": [{"id": "a", "function": ASKED}]}]
    [case] = load(jsonl({"messages": turns}), "c.jsonl")
    assert (case.input, case.must_call) == ([SAYS], ("stock",))
    assert case.checks == ({"tool_arguments": {"tool": "stock", "arguments": {"sku": "L4"}}},)
