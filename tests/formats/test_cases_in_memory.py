"""A DataFrame or a list of dicts as cases."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.helpers import answering

SHEET = """\
Case ID,Question,Expected,Must include,Tags,max_tool_calls,metadata.region
7,How many days?,30,,"easy, returns",2,EU
8,Refund me,,refund; 41822,-,,
,,,,,,
9,How many weeks?,4,,hard,0,US
"""


def test_a_frame_reads_as_the_file_that_it_came_from():
    Path("cases.csv").write_text(SHEET)
    from_file = wb.load_cases("cases.csv")
    assert wb.load_cases(pd.read_csv("cases.csv", dtype=str)) == from_file
    for frame in (pd.read_csv("cases.csv"), pd.read_csv("cases.csv").convert_dtypes()):
        cases = wb.Dataset(frame)
        assert [repr(case.expected) for case in cases] == ["30", "None", "4"]
        assert cases[1] == from_file[1] and not cases[1].has_expected
        assert [c.replace(expected="") for c in cases] == [
            c.replace(expected="") for c in from_file
        ]


def test_cases_come_back_from_their_own_frame():
    Path("note.txt").write_text("hello")
    cases = wb.Dataset(
        [
            wb.Case(id="007", input="q", expected=0, tags=["a, b"], region="EU"),
            wb.Case(id="b", input={"city": "Łódź"}, must_include=["x; y"], max_tool_calls=0),
            wb.Case(id="c", input=[{"role": "user", "content": "hi"}], checks=["valid_json"]),
            wb.Case(id="d", input="read", files=["note.txt"], expected={"n": [1]}, split="test"),
        ]
    )
    assert wb.Dataset(cases.to_frame()) == cases


def test_numpy_values_become_plain_ones():
    row = {"id": np.int64(3), "input": {"n": np.float32(0.5)}, "expected": np.bool_(False)}
    row |= {"tags": np.array(["a", "b"]), "rubric": pd.NA, "day": pd.Timestamp("2026-03-01")}
    plain = wb.Case(id=3, input={"n": 0.5}, expected=False, tags=["a", "b"], day=str(row["day"]))
    for cases in ([row], pd.DataFrame([row])):
        [case] = wb.Dataset(cases)
        assert repr(case) == repr(plain)


def test_an_empty_expectation_is_not_filled_from_another_column():
    frame = pd.DataFrame({"input": ["a", "b"], "expected": ["x", None], "output": ["old", "old"]})
    for cases in (frame, frame.to_dict("records")):
        assert [case.has_expected for case in wb.Dataset(cases)] == [True, False]


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (pd.Index(["a", "b"]), ["a", "b"]),
        (pd.Index([5, 9], name="ticket"), ["5", "9"]),
        (pd.Index([5, 9], name="case_id"), ["5", "9"]),
        (pd.Index([5, 9]), [case.id for case in wb.Dataset([{"input": "x"}, {"input": "y"}])]),
    ],
)
def test_the_index_holds_the_ids_unless_it_is_row_numbers(index, ids):
    frame = pd.DataFrame({"input": ["x", "y"]}, index=index)
    assert [case.id for case in wb.Dataset(frame)] == ids
    assert [case.id for case in wb.Dataset(frame.assign(id=["p", "q"]))] == ["p", "q"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,input,expcted\na,q,1", "Did you mean 'expected'"),
        ("id,input\na,q\na,r", r"(row|item) 1: case 'a' repeats the id of the \w+, \w+ 0"),
        ("id,input\na,q\nb,", r"(row|item) 1: case 'b': 'input' is missing"),
        ("id,Ask\na,q", r"columns=\{'Ask': 'input'\}"),
        ("id,input,truth\na,q,r", "may be the right answer"),
    ],
)
def test_what_a_file_is_refused_for_is_refused_before_any_trial(text, message):
    frame = pd.read_csv(io.StringIO(text))
    for cases in (frame, frame.to_dict("records")):
        with pytest.raises(wb.InputError, match=message):
            wb.run(cases, answering("a", "yes"))


def test_load_cases_maps_columns_and_selects():
    frame = pd.DataFrame({"Ref": ["a", "b"], "Ask": ["q", "r"], "tags": [["x"], []]}, ["m", "n"])
    cases = wb.load_cases(frame, columns={"Ask": "input", "Ref": "id"}, tags="x")
    assert [(case.id, case.input) for case in cases] == [("a", "q")]
    with pytest.raises(wb.InputError, match="no cases"):
        wb.load_cases(frame[:0])


def test_dicts_may_stand_among_cases_but_one_dict_is_no_list():
    mixed = [{"id": "a", "input": "q"}, wb.Case(id="b", input="r"), {"id": "c", "input": "s"}]
    assert [case.id for case in wb.Dataset(mixed)] == ["a", "b", "c"]
    with pytest.raises(wb.InputError, match="Give a list of cases or of dicts"):
        wb.Dataset(mixed[0])


@pytest.mark.parametrize("form", [pd.DataFrame, list])
def test_each_study_takes_them(form):
    cases = form([{"id": f"c{n}", "input": "q", "expected": "yes"} for n in range(4)])
    old, new = answering("old", {"c1": "no"}), answering("new", "yes")
    run = wb.run(cases, old, trials=1)
    assert run.pass_rate == 0.75
    assert [case.id for case in run.failing(cases=cases)] == ["c1"]
    assert wb.compare(cases, old, new, trials=1).delta == 0.25
    assert wb.check_regressions(cases, old, new).gate == "pass"
    assert wb.estimate(cases, old, trials=2).trials == 8
    assert wb.nightly(cases, new, trials=1, suite="frame").summary().cases == 4
