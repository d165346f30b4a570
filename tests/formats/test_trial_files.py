"""Tables of results that were recorded elsewhere."""

import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import workbench as wb
from tests.formats.test_case_files import jsonl, workbook
from workbench.formats.results.reader import read_trials
from workbench.records.errors import InputError

CLEAN = "variant,case_id,trial,passed\nold,007,1,1\nold,007,2,0\nnew,007,1,1\n"


def saved(text, name="trials.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


def rows(source, **options):
    trials = read_trials(source, **options).trials
    return [(trial.variant, trial.case_id, trial.number, trial.outcome) for trial in trials]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffNightly results\r\n\r\nVariant;Case ID;Trial;Passed?\r\nold;007;1;TRUE\r\n;;;\r\n"
        "old;007;2;FALSE\r\nnew;007;1;True\r\n",
        "model\ttask_id\tepoch\tresult\nold\t007\t1\tpass\nold\t007\t2\tFail\nnew\t007\t1\t✅\n",
        ",variant,test,success\n0,old,007,yes\n1,old,007,no \n2,new,007, Y\n",
        "id,variant,test_name,run,reward\n1,old,007,1.0,1.0\n2,old,007,2.0,0.0\n3,new,007,1.0,1\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert rows(saved(text)) == rows(saved(CLEAN))


def test_a_workbook_and_a_frame_read_the_same():
    expected = [
        ("old", "007", 1, "passed"),
        ("old", "007", 2, "failed"),
        ("new", "007", 1, "passed"),
    ]
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"case_id": str}).astype({"passed": bool})
    workbook([list(frame), *frame.to_numpy().tolist()], "trials.xlsx")
    assert rows(saved(CLEAN)) == rows("trials.xlsx") == rows(frame) == expected
    assert rows(frame.set_index(["variant", "case_id"])) == expected


def test_an_error_or_a_blank_outcome_is_neither_a_pass_nor_dropped():
    text = "case_id,passed,error\na,1,\nb,1,HTTP 500\nc,,\nd,timeout,\ne,0,False\nf,N/A,\n"
    for source in (saved(text), pd.read_csv(io.StringIO(text))):
        [summary] = wb.load_trials(source).to_dict()["variants"].values()
        assert [summary[key] for key in ("trials", "passed", "failed", "errors")] == [6, 1, 1, 4]


def test_a_repeated_row_is_refused_by_line():
    with pytest.raises(InputError, match=r"trials\.csv, line 5 repeats trials\.csv, line 3"):
        wb.load_trials(saved(CLEAN + "old,007,2,1\n"))
    with pytest.raises(InputError, match=r"b\.csv, line 2 repeats a\.csv, line 2"):
        wb.load_trials([saved(CLEAN, "a.csv"), saved(CLEAN, "b.csv")])
    with pytest.raises(InputError, match="given twice"):
        wb.load_trials(["a.csv", "./a.csv"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case_id,passed\na,1\nb,maybe\n", "line 3, column 'passed': 'maybe' is not an outcome"),
        ("case_id,passed\na,0.67\n", "'0.67' is not an outcome"),
        ("case_id,passed\na,1\nb,4\n", "'4' is not an outcome"),
        ("case_id,passed\n,1\n", "line 2, column 'case_id': it is blank"),
        ("case_id,good\na,1\n", "no column for whether the trial passed"),
        ("case_id,passed,cost\na,1,-2\n", "'-2' is not a number"),
        ("case_id;passed;cost\na;1;1,234\n", "could mean 1234 or 1.234"),
        ("variant,case_id,passed\nOld,a,1\nold,b,1\n", "differ only in their capitals"),
        ("case_id,success,correct\na,1,0\n", "'success' and 'correct' could each be passed"),
        ("case_id,trial,check,passed\na,1,x,1\na,1,y,1\na,1,x,0\n", "line 4 repeats"),
        ("case_id,passed\n", "holds no trials"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        wb.load_trials(saved(text))


def test_rows_for_each_check_are_one_trial():
    text = "case_id,scorer,passed\na,facts,1\na,tone,0\na,facts,1\na,tone,1\nb,facts,1\nb,tone,\n"
    assert [row[1:] for row in rows(saved(text))] == [
        *(("a", 1, "failed"), ("a", 2, "passed"), ("b", 1, "error"))
    ]
    assert read_trials("trials.csv").trials[0].deciding_grade.check == "tone"


def test_columns_go_from_header_to_field():
    path = saved("key,passed,second_opinion\na,1,0\n")
    assert rows(path, columns={"Key": "case_id", "second_opinion": "passed"})[0][3] == "failed"
    with pytest.raises(InputError, match="Did you mean 'key'"):
        read_trials(path, columns={"kye": "case_id"})
    with pytest.raises(InputError, match="Did you mean 'output'"):
        read_trials(path, columns={"key": "outptu"})
    with pytest.raises(InputError, match="Give a mapping"):
        read_trials(path, columns=["key"])


def test_a_pair_that_makes_sense_only_in_reverse_is_read_so():
    path = saved("key,passed,second_opinion\na,1,0\n")
    assert rows(path, columns={"case_id": "Key", "passed": "second_opinion"})[0][3] == "failed"
    assert wb.load_cases(saved("Ask\nq\n"), columns={"input": "Ask"})[0].input == "q"


def test_a_pair_that_makes_sense_both_ways_goes_from_header_to_field():
    path = saved("case_id,passed,variant,model\na,1,v,m\n")
    assert rows(path, columns={"model": "variant"})[0][0] == "m"


@pytest.mark.parametrize(
    "columns", [{"mine": "human", "guess": "judge"}, {"human": "mine", "judge": "guess"}]
)
def test_label_files_take_the_same_columns(columns):
    both = saved("id,mine,guess,label\na,pass,pass,fail\nb,fail,pass,fail\n", "both.csv")
    human = saved("id,mine\na,pass\nb,fail\n", "human.csv")
    assert wb.agreement(both, columns=columns).accuracy == 0.5
    assert wb.agreement(human, both, columns=columns).accuracy == 0.5


def test_variants_are_named_by_file_folder_or_the_settings_that_vary():
    text = "case_id,passed\na,1\n"
    for paths in (["old.csv", "new.csv"], ["old/results.csv", "new/results.csv"]):
        assert [row[0] for row in rows([saved(text, path) for path in paths])] == ["old", "new"]
    grid = "agent,model,prompt_version,case_id,passed\nbot,s,v1,a,1\nbot,s,v2,a,1\nbot,h,v1,a,0\n"
    assert [row[0] for row in rows(saved(grid))] == ["s/v1", "s/v2", "h/v1"]


def test_trial_labels_may_be_text():
    text = "case_id,trial,passed\na,2026-02-19T04:17Z,1\na,2026-02-20T04:15Z,0\n"
    assert [row[2:] for row in rows(saved(text))] == [(1, "passed"), (2, "failed")]


def test_scores_pass_from_a_half_and_the_run_says_so():
    record = read_trials(saved("case_id;score\na;0,9\nb;40%\n"))
    assert [(t.passed, t.grades[0].score) for t in record.trials] == [(True, 0.9), (False, 0.4)]
    assert record.notes == ["A score of 0.5 or more is counted as a pass."]


def test_a_score_on_another_scale_is_left_out():
    record = read_trials(saved("case_id,passed,score\na,0,1\nb,1,5\n"))
    assert [trial.grades[0].score for trial in record.trials] == [0, 1]


def test_what_is_not_known_is_not_zero():
    text = 'case_id,passed,Cost ($),prompt_tokens,duration_ms\na,1,$0.02,"1,200",1500\nb,1,,,\n'
    known, unknown = read_trials(saved(text)).trials
    assert (known.cost_usd, known.usage.input_tokens, known.latency_s) == (0.02, 1200, 1.5)
    assert (unknown.cost_usd, unknown.usage, unknown.latency_s) == (None, None, None)


def test_an_edited_case_gets_another_hash():
    old = saved("case_id,input,expected,tags,passed\na,Hi,1,x; y,1\nb,Why?,2,,1\n", "old.csv")
    new = jsonl(
        *({"id": k, "input": v, "passed": True} for k, v in {"a": "Hi", "b": "How?"}.items())
    )
    record = read_trials([old, saved(new, "new.jsonl")])
    old_a, old_b, new_a, new_b = (trial.case_hash for trial in record.trials)
    assert old_a == new_a
    assert old_b != new_b
    assert record.cases["a"] == wb.Case(id="a", input="Hi", expected="1", tags=["x", "y"])


def test_tool_calls_in_their_usual_shapes():
    shapes = [
        [{"name": "find", "arguments": {"n": 1}}],
        [{"type": "function", "function": {"name": "find", "arguments": '{"n": 1}'}}],
        [{"type": "tool_use", "name": "find", "input": {"n": 1}}],
    ]
    text = jsonl(*({"id": "a", "passed": True, "tool_calls": calls} for calls in shapes))
    trials = read_trials(saved(text, "t.jsonl")).trials
    assert [(c.name, c.arguments) for t in trials for c in t.tool_calls] == [("find", {"n": 1})] * 3


def test_bashkit_transcripts(public_data):
    record = read_trials(public_data / "bashkit-haiku-sonnet" / "transcripts.jsonl")
    assert (len(record.trials), sum(trial.passed for trial in record.trials)) == (348, 309)
    trial = next(trial for trial in record.trials if not trial.passed)
    assert trial.output.startswith("Let me fix the syntax error")
    assert "port=9090" in trial.reason
    assert (trial.latency_s, trial.cost_usd) == (34.658, None)
    assert trial.tool_calls[0].arguments == {"commands": "cat /config/defaults.ini"}
    assert trial.tool_calls[3].is_error
    assert trial.tool_calls[3].result.endswith("invalid assignment target\nexit code 1")


def test_tau_benchs_own_file_agrees_with_its_table(public_data):
    folder = public_data / "tau-bench-airline"
    table = {(t.case_id, t.number): t for t in read_trials(folder / "trials.csv").trials}
    native = read_trials(folder / "native_first5tasks.json")
    assert (len(native.trials), len(native.cases)) == (20, 5)
    for trial in native.trials:
        row = table[trial.case_id, trial.number]
        assert (trial.passed, len(trial.tool_calls)) == (
            row.passed,
            row.metadata["tool_call_count"],
        )
        assert trial.output
        assert all(call.result is not None for call in trial.tool_calls)


def test_cruxeval_loads_without_pandas(public_data):
    script = (
        "import sys; from workbench.formats.results.reader import read_trials;"
        "print(len(read_trials(sys.argv[1]).trials), 'pandas' in sys.modules)"
    )
    path = public_data / "cruxeval-output" / "trials_temp0.8.csv.gz"
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.split() == ["248000", "False"]
