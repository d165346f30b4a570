"""A result as a DataFrame by trial, case and variant, and as a file that holds its cases."""

import csv
from pathlib import Path

import pandas as pd
import pytest

import workbench as wb
from tests.helpers import answering, recorded, yes_cases

CASES = [
    wb.Case(id="c0", input="=2+3", expected="yes", tags=["easy", "a, b"], region="EU"),
    wb.Case(id="c1", input={"city": "Łódź"}, expected=5, split="test"),
    wb.Case(id="c2", input=[{"role": "user", "content": "hi"}], must_include=["ye", "s"]),
    wb.Case(id="c3", input='["text"]', expected=None, checks=["valid_json"]),
    wb.Case(id="c4", input="5", expected="5", max_tool_calls=0),
]


def odd_names(case, trial):
    return {"input": 0.5, "tags": 0.25, "%": 1.0, "$": 0.75}


@pytest.fixture
def result():
    new = answering("new", {"c0": "no", "c1": "5", "c2": RuntimeError("down")})
    return wb.compare(CASES, answering("old", "yes"), new, graders=[wb.Metric(odd_names)], trials=2)


def test_a_saved_result_holds_its_cases_and_loads_to_the_same(result):
    frame = result.to_frame()
    rows = frame.drop_duplicates("case_id").set_index("case_id")
    assert rows.loc["c0", ["input", "expected", "score.input"]].tolist() == ["=2+3", "yes", 0.5]
    assert rows.loc["c1", ["input", "expected"]].tolist() == [{"city": "Łódź"}, 5]
    assert rows.loc["c2", "must_include"] == '["ye", "s"]'
    for source in (frame, *(result.save(f"t.{end}") for end in ("csv", "jsonl", "xlsx"))):
        loaded = wb.load_trials(source)
        assert loaded.record.cases == result.record.cases
        pd.testing.assert_frame_equal(loaded.to_frame(), frame)
        assert loaded.compare("old").interval == result.interval
    with Path("t.csv").open(newline="", encoding="utf-8-sig") as stream:
        assert {row["input"] for row in csv.DictReader(stream) if row["case_id"] == "c0"} == {
            "'=2+3"
        }


def test_by_case_leaves_errors_out(result):
    frame = result.to_frame(by="case")
    assert len(frame) == 10
    new = frame[frame["variant"] == "new"].set_index("case_id")
    assert new.loc["c0", ["pass_rate", "delta", "state"]].tolist() == [0, -1, "regressed"]
    assert new.loc["c0", ["tags", "score.expected"]].tolist() == [["easy", "a, b"], 0]
    assert new.loc["c2", ["errors", "failed", "state"]].tolist() == [2, 0, "errors"]
    assert new.loc["c2", ["pass_rate", "delta", "score.input"]].isna().all()
    assert [frame[name].dtype.kind for name in ("trials", "cost_usd", "score.%")] == [*"iff"]


def test_by_variant_has_the_cards_figures_and_no_rate_for_an_outage():
    down = answering("down", RuntimeError("down"))
    result = wb.compare(yes_cases(4), answering("old", {"c0": "no"}), answering("new", "yes"), down)
    frame = result.to_frame(by="variant").set_index("variant")
    assert frame.loc["old", ["pass_rate", "pass_hat_k", "score.expected"]].tolist() == [0.75] * 3
    assert (*frame.loc["new", ["delta_low", "delta_high"]],) == result.contrast("new").interval
    assert frame.loc["down", ["pass_rate", "delta", "score.expected"]].isna().all()
    assert [str(frame[name].dtype) for name in ("errors", "regressed")] == ["int64", "Int64"]


@pytest.mark.parametrize("asked", [{"by": "cases"}, {"by": "case", "retests": True}])
def test_an_unknown_shape_is_refused(asked):
    with pytest.raises(wb.InputError, match="by"):
        recorded({"a": [1]}).to_frame(**asked)


def test_a_case_that_no_table_can_hold_is_not_run_again_without_its_files():
    Path("note.txt").write_text("hello")
    cases = [wb.Case(id="c0", input="read", files=["note.txt"], expected="hello")]
    loaded = wb.load_trials(wb.run(cases, answering("a", "no"), trials=1).save("t.csv"))
    with pytest.raises(wb.InputError, match="Pass the cases too"):
        loaded.failing()
    assert loaded.failing(cases=cases)[0].files == cases[0].files


def test_a_confusion_matrix_uses_the_cases_that_were_stored_or_saved():
    cases = [wb.Case(id=f"c{n}", input="q", expected=["yes", "no"][n % 2]) for n in range(4)]
    run = wb.run(cases, answering("a", "yes"), trials=1, name="classes")
    frame, matrix = run.to_frame(), {"no": {"yes": 2}, "yes": {"yes": 2}}
    for loaded in (wb.load_run("classes"), wb.load_trials(run.save("t.csv"))):
        assert loaded.confusion()["a"].matrix == matrix
    assert wb.load_trials(frame.drop(columns="input")).confusion()["a"].matrix == matrix
    bare = wb.load_trials(frame.drop(columns=["input", "expected"]))
    with pytest.raises(wb.InputError, match="pass the cases"):
        bare.confusion()
    assert bare.confusion(cases)["a"].matrix == matrix
