"""Exported trials are exact, safe to open, and read back to the same result."""

import csv
import errno
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.formats.files import write_text
from workbench.formats.results.exports import trials_frame, write_trials
from workbench.formats.results.reader import read_trials
from workbench.records.errors import InputError
from workbench.records.trial import Commit, Grade, ToolCall, Trial, Usage

SUFFIXES = ["csv", "tsv", "jsonl", "json", "xlsx"]
PASS, FAIL = Grade("pass", check="expected"), Grade("fail", None, "wanted 4", check="expected")
TONE = Grade("curt", 0.25, "too short", check="tone", graded_by="judge", advisory=True)
TRIALS = [
    Trial("old", "0042", 1, (PASS, TONE), "4", model="m", usage=Usage(1, 2, 3, 4), cost_usd=0.125),
    Trial("old", "42", 1, (FAIL,), "NA", tool_calls=(ToolCall("find", {"n": 1}, "東京"),)),
    Trial("old", "42", 1, (PASS,), purpose="retest", replayed=True, commit=Commit("1e5", True)),
    Trial("new", "0042", 1, status="error", error="HTTP 500", latency_s=1.5, case_hash="007"),
    Trial("new", "0042", 2, status="refused", ran_at="2026-03-01T09:00:00+00:00"),
    Trial("new", "42", 1, status="truncated", error="cut off at max_tokens"),
    Trial("new", "42", 2, (PASS, Grade("error", None, "no verdict", check="rubric"))),
]
FORMULAS = ["=2+3", "+1+1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1"]
AWKWARD = [
    *FORMULAS,
    *("'=2+3", "'quoted'", "-18", "1.10", "None", "9007199254740993", "#N/A", "_x000D_", " pad "),
    *("Łódź 東京 a < b & c", "</table><script>", "was $12, now $9", "a\r\nb", "\x1b[0m\x00"),
    *("cut \ud83d", "a\u2028b", "\\ud83d", "\\u005c", 'say "hi", twice'),
]


def with_text(texts):
    return [Trial("v", str(n), 1, (replace(FAIL, explanation=t),), t) for n, t in enumerate(texts)]


def test_the_frame():
    frame = trials_frame(TRIALS)
    assert frame["passed"].tolist() == [True, False, True, False, False, False, False]
    assert frame["outcome"].tolist()[3:] == ["error", "refused", "truncated", "grader_error"]
    assert frame.loc[1, ["case_id", "output", "tool_calls"]].tolist() == ["42", "NA", 1]
    assert frame.loc[0, ["score.tone", "input_tokens", "cost_usd"]].tolist() == [0.25, 1, 0.125]
    assert frame["cost_usd"].isna().sum() == 6
    assert list(trials_frame([]))[:4] == ["variant", "case_id", "trial", "passed"]


@pytest.mark.parametrize("suffix", [*SUFFIXES, None])
def test_an_export_reads_back_to_the_same_trials(suffix):
    cases = {"42": wb.Case(id="42", input="q", tags=["a, b"])}
    frame = trials_frame(TRIALS, cases)
    record = read_trials(write_trials(TRIALS, f"out/t.{suffix}", cases) if suffix else frame)
    assert [trial.grades for trial in record.trials] == [trial.grades for trial in TRIALS]
    assert trials_frame(record.trials, record.cases).equals(frame)


def test_jsonl_keeps_whole_tool_calls():
    assert read_trials(write_trials(TRIALS, "t.jsonl")).trials[1].tool_calls == TRIALS[1].tool_calls


def test_a_frame_that_pandas_saved_gives_the_same_result(public_data):
    run = wb.load_trials(public_data / "bashkit-haiku-sonnet" / "transcripts.jsonl")
    run.to_frame().to_csv("frame.csv")
    only_counted = {"failed_tool_calls": None, "tool_failure": ""}
    expected = {name: found | only_counted for name, found in run.to_dict()["variants"].items()}
    assert wb.load_trials("frame.csv").to_dict()["variants"] == expected


def test_an_outcome_corrected_in_the_export_counts():
    frame = trials_frame(TRIALS[:2]).assign(passed=[False, True])
    assert [trial.passed for trial in read_trials(frame).trials] == [False, True]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_awkward_text_survives(suffix):
    assert trials_frame(with_text(AWKWARD))["output"].tolist() == AWKWARD
    trials = read_trials(write_trials(with_text(AWKWARD), f"t.{suffix}")).trials
    assert [trial.output for trial in trials] == AWKWARD
    assert [trial.grades[0].explanation for trial in trials] == AWKWARD


@given(
    text=st.text() | st.lists(st.sampled_from([*AWKWARD, "\\", "'", "_"])).map("".join),
    suffix=st.sampled_from(SUFFIXES),
)
def test_any_text_survives(text, suffix):
    assert read_trials(write_trials(with_text([text]), f"t.{suffix}")).trials[0].output == text


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "xlsx"])
def test_cells_stay_exact_from_the_case_file_through_the_store_to_the_export(suffix):
    answers = {"0042": "NA", "42": "1.10", "9007199254740993": "None"}
    rows = "".join(f"{name},{text},{text}\r\n" for name, text in answers.items())
    Path("cases.csv").write_bytes(f"\ufeffid,input,expected\r\n{rows}".encode())
    awkward = {"cut": "cut \ud83d", "separator": "a\u2028b", "far": "Łódź 東京 a < b & c"}
    cases = wb.load_cases("cases.csv") + [
        wb.Case(id=name, input=text, must_not_include="sorry") for name, text in awkward.items()
    ]
    echo = wb.Variant("echo", task=lambda case: case.input, version="1")
    wb.run(cases, echo, trials=1, name="exact")
    stored = wb.run(cases, echo, trials=1, name="exact")
    stored.save(f"t.{suffix}")
    for frame in (stored.to_frame(), wb.load_trials(f"t.{suffix}").to_frame()):
        assert dict(zip(frame["case_id"], frame["output"], strict=True)) == answers | awkward
        assert frame["replayed"].all()
        assert frame["passed"].all()


def test_no_cell_is_a_formula():
    trials = [Trial(text, text, 1, (FAIL,), text, error=text) for text in FORMULAS]
    cases = [wb.Case(id=text, input=text, must_include=text, note=text) for text in FORMULAS]
    for path in (write_trials(trials, "t.csv"), wb.Dataset(cases).save("c.csv")):
        with path.open(newline="", encoding="utf-8-sig") as stream:
            cells = [cell for row in csv.reader(stream) for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    sheet = openpyxl.load_workbook(write_trials(trials, "t.xlsx")).active
    assert "f" not in {cell.data_type for row in sheet.iter_rows() for cell in row}


def test_an_apostrophe_in_someone_elses_file_is_kept():
    Path("t.csv").write_text("case_id,passed,output\na,1,'-x'\n")
    assert read_trials("t.csv").trials[0].output == "'-x'"


def test_a_workbook_does_not_cut_an_output_short():
    with pytest.raises(InputError, match=r"Save them as \.csv or \.jsonl"):
        write_trials(with_text(["x" * 40_000]), "t.xlsx")
    assert not list(Path().iterdir())


def test_text_is_written_whole_or_not_at_all(monkeypatch):
    path = write_text("a/b/report.html", "cut \ud83d")

    def fill_the_disk(self, data):
        self.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match="No space left on device"):
        write_text(path, "new")
    assert (path.read_text(), list(path.parent.iterdir())) == ("cut \\ud83d", [path])


@pytest.mark.parametrize("path", ["file/report.html", "."])
def test_a_path_that_cannot_be_written_is_refused(path):
    Path("file").touch()
    with pytest.raises(InputError, match=r"Cannot write|is a folder"):
        write_text(path, "text")
