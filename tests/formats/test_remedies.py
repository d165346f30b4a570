"""Doing what a refusal says loads the file rightly."""

import ast
import json
import re
from pathlib import Path

import pytest

import workbench as wb
from tests.formats.test_case_files import jsonl
from workbench.judging.label_files import read_label_pairs


def cases(name, **options):
    return [(case.input, case.expected) for case in wb.load_cases(name, **options)]


def results(name, **options):
    return [(trial.case_id, trial.passed) for trial in wb.load_trials(name, **options).trials]


def labels(name, columns=None):
    return [(pair.human, pair.judge) for pair in read_label_pairs(name, None, columns or {}).rows]


def traces(name, **options):
    return [(trace.input, trace.output) for trace in wb.load_traces(name, **options)]


RIGHT = {
    cases: [("q", "a")],
    results: [("c", True)],
    labels: [("pass", "fail")],
    traces: [("q", "a")],
}


def refused(read, name, text, **options):
    Path(name).write_text(text, errors="surrogateescape")
    with pytest.raises(wb.InputError) as caught:
        read(name, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("read", "name", "text", "said"),
    [
        *((cases, "f.csv", f"question,answer,{right}\nq,old,a\n", {})
          for right in ("truth", "reference", "gt_answer", "correct_bot_reply", "Expected reply")),
        (cases, "f.csv", "input,output,reference\nq,old,a\n", {}),
        (cases, "f.csv", "question,answer,ground_truths\nq,old,['a']\n", {}),
        (cases, "f.csv", "input,expcted\nq,a\n", {}),
        (cases, "f.csv", "input,ideal,ground_truth\nq,a,b\n", {}),
        (cases, "f.csv", "Ask,expected,Keywords\nq,a,x\n", {}),
        (cases, "f.jsonl", jsonl({"row": {"ticket": "q", "answer": "a"}}), {}),
        (cases, "f.jsonl", jsonl({"input": "q", "ideal": "a", "rubrics": ["x", "y"]}), {}),
        (cases, "f.jsonl", jsonl({"input": "q", "ideal": "a", "evaluators": ["Ann"]}), {}),
        (cases, "f.yaml", "{cases: [{inputs: q, expected_output: a}], evaluators: [Own]}", {}),
        (cases, "f.yaml", "- {input: q, ideal: a, assert: [{type: is-json}]}", {}),
        (results, "f.csv", "Row,success,correct\nc,1,0\n", {"Row": "case_id"}),
        (results, "f.csv", "Row,Fine\nc,1\n", {"Row": "case_id"}),
        (results, "f.csv", "id,passed,Passed\nc,1,0\n", {}),
        (labels, "f.csv", "Fine,Bot\npass,fail\n", {"Bot": "judge"}),
        (labels, "f.csv", "human,Human,Bot\npass,pass,fail\n", {"Bot": "judge"}),
    ],
)  # fmt: skip
def test_the_columns_that_a_refusal_prints(read, name, text, said):
    message = refused(read, name, text, columns=said).replace("HEADER", "Fine")
    columns = ast.literal_eval(re.search(r"columns=(\{.*?\})", message)[1])
    assert read(name, columns=columns) == RIGHT[read]


TEST = "- {vars: {q: x}, assert: [{type: equals, value: a}]}"
SPAN = {"span_id": "s", "trace_id": "t", "input": "q", "output": "a"}
STEP = {"id": "s", "trace_id": "t", "type": "SPAN", "input": "q", "output": "a"}


@pytest.mark.parametrize(
    ("read", "name", "text", "remedy", "old", "new"),
    [
        (cases, "f.csv", "expected\na\n", "Add one that is called", "\na", ",input\na,q"),
        (cases, "f.csv", "input,expected,input\nq,a,\n", "Rename one", "d,input", "d,note"),
        (cases, "f.csv", "input,expected\nq,a,x\n", "Name the extra column", "d\n", "d,note\n"),
        (cases, "f.csv", 'input,expected\n"q,a\n', "whole cell in quotes", '"q', '"q"'),
        (cases, "f.csv", "input,expected,n\nq,a,\udce9\n", "again as UTF-8", "\udce9", "é"),
        (cases, "f.csv", "id,input,expected\n", "Add one", "\n", "\n1,q,a"),
        (cases, "f.csv", "input,ideal,must_call\nq,a,no tool", "max_tool_calls",
         "must_call\nq,a,no tool", "max_tool_calls\nq,a,0"),
        (cases, "f.csv", "input,ideal,must_include\nq,a,none", "double quotes", "none",
         '"""none"""'),
        (cases, "f.csv", 'input,ideal,must_include\nq,a,"b c, d"', "Put ; between", "c,", "c;"),
        (cases, "f.csv", "input,ideal,max_tool_calls\nq,a,few", "clear it", "few", ""),
        (cases, "f.csv", "input,input.x,ideal\nq,y,a", "Keep one", "input.x", "x"),
        (cases, "f.json", '{"input": "q", "ideal": "a",}', "comma after the last", ",}", "}"),
        (cases, "f.json", '{"input": "q", "ideal": "a", "ideal": 1}', "Keep one",
         ', "ideal": 1', ""),
        (cases, "f.json", '["q"]', "Give named fields", '"q"', '{"input": "q", "ideal": "a"}'),
        (cases, "f.yaml", "- {id: ' ', input: q, ideal: a}", "an id of its own", "' '", "c"),
        (cases, "f.yaml", "- {input: [q], ideal: a}", "Give text", "[q]", "q"),
        (cases, "f.yaml", "- {input: q, ideal: a, must_call: ['']}", "Remove it", "''", ""),
        (cases, "f.yaml", "- {input: q, ideal: a, expected_tools: [{}]}", "a 'name'", "{}",
         "{name: t}"),
        (cases, "f.yaml", "cases: [{input: q}]\nchecks: [valid_json]", "into each case",
         "}]\nchecks: [valid_json]", ", ideal: a, checks: [valid_json]}]"),
        (results, "f.csv", "id,passed\n", "one row for each trial", "\n", "\nc,1"),
        (results, "f.csv", "id,passed\n,1\n", "Fill it in", ",1", "c,1"),
        (results, "f.csv", "id,passed\nc,fine\n", "Write pass or fail", "fine", "pass"),
        (results, "f.csv", 'id,passed,cost\nc,1,"1,200"\n', "1200 or 1.200", "1,200", "1.200"),
        (results, "f.csv", "id,trial,passed\nc,1,1\nc,1,0\n", "Remove one", "c,1,0\n", ""),
        (results, "f.csv", "id,passed,grades\nc,1,B\n", "Remove the column", ",grades\nc,1,B",
         "\nc,1"),
        (labels, "f.csv", "human,judge\n", "at least one row", "\n", "\npass,fail"),
        (labels, "f.csv", "human,judge\npas,fail\n", "Write pass, fail", "pas", "pass"),
        (traces, "f.json", "[]", "an input and an output", "[]", '{"input": "q", "output": "a"}'),
        (traces, "f.json", json.dumps(SPAN | {"start_time": "noon"}), "2027-01-31T09:30:00Z",
         "noon", "2027-01-31T09:30:00Z"),
        (traces, "f.json", json.dumps(SPAN | {"trace_id": "", "parent_id": "p"}), "their trace ids",
         '""', '"t"'),
        (traces, "f.json", json.dumps(STEP | {"trace_id": ""}), "its trace id", '""', '"t"'),
        (traces, "f.jsonl", jsonl(SPAN, SPAN | {"input": "r"}), "its own id",
         '"s", "trace_id": "t", "input": "r"', '"u", "trace_id": "t", "input": "r"'),
    ],
)  # fmt: skip
def test_the_edit_that_a_refusal_asks_for(read, name, text, remedy, old, new):
    assert remedy in refused(read, name, text)
    Path(name).write_text(text.replace(old, new))
    assert read(name) == RIGHT[read]


def test_a_configs_default_checks_survive_its_remedy():
    config = "prompts: ['{{q}}']\ndefaultTest: {assert: [{type: is-json}]}\ntests:"
    assert "Write its tests out" in refused(cases, "f.yaml", f"{config} file://t.yaml")
    Path("f.yaml").write_text(f"{config}\n{TEST}")
    assert wb.load_cases("f.yaml")[0].checks == ("valid_json", {"equals": "a"})


def test_the_fields_that_a_refusal_of_a_log_lists():
    message = refused(traces, "f.jsonl", jsonl(*[{"ask": "q", "data": {"said": "a"}, "x": 1}] * 2))
    assert "ask, data, data.said and x" in message
    assert traces("f.jsonl", input="ask", output="data.said") == RIGHT[traces] * 2
