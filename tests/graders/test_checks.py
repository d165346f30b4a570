import json
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.helpers import answering, figures, yes_cases


def outcome(answer, graders=(), **fields):
    case = wb.Case(id="c", input="q", **fields)
    run = wb.run([case], answering("a", {"c": answer}), trials=1, graders=graders, store=":memory:")
    return run.trials[0].outcome


def calling(*names, **arguments):
    return {
        "output": "done",
        "tool_calls": [{"name": name, "arguments": arguments} for name in names],
    }


@pytest.mark.parametrize(
    ("expected", "right"), [(None, "null"), (0, "0"), (False, "False"), ("", " ")]
)
def test_empty_looking_expectations_are_still_expectations(expected, right):
    assert [outcome(answer, expected=expected) for answer in ("pear", right)] == [
        "failed",
        "passed",
    ]


def test_a_case_that_cannot_fail_is_refused_by_file_and_line(tmp_path):
    (tmp_path / "c.jsonl").write_text(
        '{"id": "a", "input": "x", "expected": 0}\n{"id": "b", "input": "x"}'
    )
    with pytest.raises(wb.InputError, match=r"c.jsonl, line 2: case 'b'.*cannot fail"):
        wb.run(wb.load_cases("c.jsonl"), answering("a", "pear"))


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (18, ["18", "18.0", " 18\n"], ["318", "-18", "18.5", "18 or 19", "1 8", "true"]),
        ("18", ["18", "18.0"], ["318", "018x"]),
        ("0042", ["0042"], ["42"]),
        ("1.10", ["1.10"], ["1.1"]),
        (9007199254740993, ["9007199254740993"], ["9007199254740992"]),
        (1200.5, ["1,200.50"], ["1,2005"]),
        (True, ["true", "True"], ["1", "not true"]),
        (0, ["0", "-0.0"], ["false", "", "null"]),
        ("Paris", ["paris", "Paris\n"], ["Not Paris", "Parisian"]),
        (
            {"a": [1, None]},
            ['{"a":[1.0,null]}', '```json\n{"a": [1, null]}\n```'],
            ['{"a":[true,null]}', "{}"],
        ),
    ],
)
def test_expected_compares_whole_values(expected, right, wrong):
    assert [outcome(answer, expected=expected) for answer in right] == ["passed"] * len(right)
    assert [outcome(answer, expected=expected) for answer in wrong] == ["failed"] * len(wrong)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: (
        st.lists(inner | st.text(), max_size=3) | st.dictionaries(st.text(), inner, max_size=3)
    ),
)


@given(JSON, st.text())
def test_any_value_matches_its_own_json_and_no_answer_breaks_a_check(value, noise):
    def grade(check, output):
        return check(None, wb.Trial("v", "c", 1, output=output))

    assert grade(wb.checks.expected(value), json.dumps(value, indent=1)).passed
    assert not grade(wb.checks.expected(value), json.dumps([value])).passed
    for check in (wb.checks.expected(value), wb.checks.number(1), wb.checks.valid_json()):
        assert grade(check, noise).passed in (True, False)


def test_a_tool_listed_twice_must_be_called_twice():
    outcomes = [
        outcome(calling(*["search"] * n), must_call=["search", "search"]) for n in (2, 1, 0)
    ]
    assert outcomes == ["passed", "failed", "failed"]


SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("fields", "right", "wrong"),
    [
        ({"must_include": ["Refund", "5 days"]}, "a refund in 5 days", "a refund"),
        ({"must_not_include": ["I can't help"]}, "Gladly.", "Sorry, i can’t HELP."),
        ({"must_call": ["a", "b"]}, calling("b", "x", "a"), calling("a")),
        ({"must_not_call": ["a"]}, calling("b"), calling("b", "a")),
        ({"max_tool_calls": 0}, calling(), calling("a")),
        ({"checks": [{"regex": r"^\d{5}$"}]}, "12345", "123456"),
        ({"checks": [{"not_regex": r"\d"}]}, "none", "1"),
        ({"checks": ["valid_json"]}, "[1]", "[NaN]"),
        ({"checks": ["valid_json"]}, "1", "[" * 100_000),
        ({"checks": [{"json_schema": SCHEMA}]}, '{"n": 1}', '{"n": "1"}'),
        ({"checks": [{"length": {"max": 2, "unit": "words"}}]}, "two words", "now three words"),
        (
            {"checks": [{"number": {"value": 0.3, "tolerance": 0.1}}]},
            "From 7 to 0.4.",
            "It is -0.3",
        ),
        ({"checks": [{"number": 18}]}, "Row A-18", "Row 318"),
        ({"checks": [{"equals": "Yes"}]}, "Yes\n", "yes"),
        ({"checks": [{"contains": "Yes"}, {"not_contains": "no"}]}, "Yes, No", "Yes, no"),
        ({"checks": [{"includes_any": ["a", "b"]}, {"contains_any": ["X", "B"]}]}, "B", "b"),
        ({"checks": [{"starts_with": "Dear"}]}, "Dear all", "Oh Dear"),
        ({"checks": [{"one_of": [1, "one"]}]}, "1.0", "two"),
        ({"checks": [{"tool_order": ["a", "b"]}]}, calling("a", "x", "b"), calling("b", "a")),
        (
            {"checks": [{"tool_arguments": {"tool": "t", "arguments": {"n": 1}}}]},
            calling("t", n=1.0, other=2),
            calling("t", n=True),
        ),
        (
            {"checks": [{"max_cost": 0.01}]},
            {"output": "", "cost_usd": 0.01},
            {"output": "", "cost_usd": 0.02},
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_each_check_passes_the_right_answer_and_fails_the_wrong(fields, right, wrong):
    assert (outcome(right, **fields), outcome(wrong, **fields)) == ("passed", "failed")


def test_ceilings_on_latency_and_on_an_unknown_cost():
    assert [outcome("x", [wb.checks.max_latency(s)]) for s in (60, 0)] == ["passed", "failed"]
    assert outcome("x", [wb.checks.max_cost(1)]) == "grader_error"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"regx": "a"}, "Did you mean 'regex'"),
        ({"regex": "("}, "regular expression"),
        ({"length": {"maximum": 3}}, "It takes: min, max, unit"),
        ({"json_schema": {"type": "strng"}}, "schema is not valid"),
        ({"regex": "a", "length": {}}, "is not a check"),
    ],
)
def test_a_wrong_check_is_refused_by_case(spec, words):
    with pytest.raises(wb.InputError, match=f"case 'c'.*{words}"):
        outcome("x", checks=[spec])


@pytest.mark.parametrize("wrap", [float, lambda score: wb.Grade(score=score)])
def test_scores_outside_0_to_1_are_grader_errors(wrap):
    scores = dict(
        zip(("c0", "c1", "c2", "c3", "c4"), (0.9, 0.5, math.nan, 7, math.inf), strict=True)
    )
    run = wb.run(
        yes_cases(5), answering("a", "yes"), trials=1, graders=[lambda c, t: wrap(scores[c.id])]
    )
    assert [trial.grades[-1].score for trial in run.trials] == [0.9, 0.5, None, None, None]
    assert (figures(run)["passed"], figures(run)["grader_errors"], run.gate) == (2, 3, "undecided")
    json.dumps(run.to_dict(), allow_nan=False)


def test_function_graders():
    async def slowly(case, trial):
        return wb.Grade("good", 0.8, "fine")

    assert outcome("x", [slowly, lambda case, trial: np.True_]) == "passed"
    assert outcome("x", [lambda case, trial: wb.Grade("fail", 0.9)]) == "failed"
    for broken in (
        lambda c, t: None,
        lambda c, t: "false",
        lambda c, t: 1 / 0,
        lambda c, t: re.match("x", "x"),
    ):
        assert outcome("x", [broken]) == "grader_error"
    with pytest.raises(wb.InputError, match=r"fn\(case, trial\)"):
        outcome("x", [lambda output: True])


def test_two_graders_with_one_name_both_count():
    run = wb.run(
        yes_cases(1), answering("a", "yes"), graders=[lambda c, t: True, lambda c, t: False]
    )
    assert figures(run)["check_rates"] == {"expected": 1, "lambda": 1, "lambda 2": 0}


def test_a_pattern_that_never_ends_is_a_grader_error():
    assert outcome("a" * 60 + "!", checks=[{"regex": "^(a|aa)+$"}]) == "grader_error"
    assert outcome("É", [wb.checks.regex(re.compile("é", re.IGNORECASE))]) == "passed"
