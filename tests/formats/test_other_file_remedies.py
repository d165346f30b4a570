"""Doing what a refusal says loads results, labels, traces and experiments rightly."""

import ast
import json
import re
import sys
import zipfile
from pathlib import Path

import pytest

import workbench as wb
from tests.formats.test_remedies import RIGHT as FIRST_RIGHT
from tests.formats.test_remedies import SPAN, STEP, labels, refused, results, traces
from workbench.judging.label_files import read_label_pairs
from workbench.judging.label_import import read_labelled_outputs
from workbench.judging.labels import labels_of
from workbench.records.limits import MAX_OUTPUT_CHARS

BESIDE = {
    "human.csv": "id,label\n1,pass\n",
    "judge.csv": "id,label\n1,fail\n",
    "run.csv": "variant,id,trial,passed,output\nv,c,1,1,a\nv,c,2,1,b\n",
    "cases.csv": "input,expected\nq,a\n",
    "agent.py": "def answer(text):\n    return 'a'\n",
    "s.txt": "Be brief.",
    "lab.yaml": "name: lab\nsystem: Be brief.",
}


@pytest.fixture(autouse=True)
def beside(isolated, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name, text in BESIDE.items():
        Path(name).write_text(text)


def variants(source):
    return [(trial.variant, trial.number, trial.passed) for trial in wb.load_trials(source).trials]


def joined(human, judge, columns):
    return [(pair.human, pair.judge) for pair in read_label_pairs(human, judge, columns).rows]


def humans(name, columns=None):
    return joined(name, "judge.csv", columns or {})


def judges(name, columns=None):
    return joined("human.csv", name, columns or {})


def chosen(name, where=None, by=()):
    groups = read_label_pairs(name, None, {}).where(where or {}).grouped(by)
    return [(pair.human, pair.judge) for rows in groups.values() for pair in rows]


def outputs(name):
    return [
        (row.case_and_trial()[1].output, row.label.label) for row in read_labelled_outputs(name)
    ]


def imported(name):
    run = wb.load_trials("run.csv")
    wb.import_labels(run, name)
    return {key: said.label for key, said in labels_of(run).items()}


def prompted(name):
    found = wb.load_experiment(name)
    return [case.input for case in found.cases], [(v.name, v.system) for v in found.variants]


def coded(name):
    [variant] = wb.load_experiment(name).variants
    return (variant.task or variant.tools[0].function)("q")


RIGHT = FIRST_RIGHT | dict.fromkeys((humans, judges, chosen), FIRST_RIGHT[labels])
RIGHT |= {
    outputs: [("a", "fail")],
    imported: {("v", "c", "measure", 1): "fail"},
    prompted: (["q"], [("v", "Be brief.")]),
    coded: "a",
}
SAMPLE = '{"id": "c", "scores": {"match": {"value": "C"}}}'
HEADER = '{"status": "success", "eval": {"model": "m"}}'
LOG = f'{HEADER[:-1]}, "samples": [{SAMPLE}]}}'
PLAN = "cases: cases.csv\nvariants:\n- {name: v, model: claude-haiku-4-5, system: Be brief.}\n"
CODE = "cases: cases.csv\nvariants:\n- {name: v, task: 'agent.py:answer'}\n"
TOOL = CODE.replace("task: 'agent.py:answer'", "model: claude-haiku-4-5, tools: [{name: t}]")
LONG = "x" * (MAX_OUTPUT_CHARS + 1)


def says(message, words):
    """`words` are the cause and the remedy, with … for whatever stands between."""
    return re.search(".*".join(map(re.escape, words.split("…"))), message, re.DOTALL)


def refusal(read, *given, **options):
    with pytest.raises(wb.InputError) as caught:
        read(*given, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("read", "name", "text", "words", "old", "new"),
    [
        (results, "f.csv", "Row,passed\nc,1", "no column for the case's id…Call one 'case_id'",
         "Row", "case_id"),
        (results, "f.csv", "id,ok,correct\nc,1,0", "could each be passed. Rename all but one",
         "correct", "other"),
        (results, "f.csv", "id,passed,cost\nc,1,low", "not a number…clear it", "low", ""),
        (results, "f.csv", "id,passed,tokens_in\nc,1,1.5", "not a whole number, such as 12", "1.5",
         "12"),
        pytest.param(results, "f.jsonl", json.dumps({"id": "c", "passed": 1, "output": LONG}),
                     "'output': it holds more than…Shorten it", 'x"', '"', id="long output"),
        (results, "f.json", LOG.replace(SAMPLE, ""), "no samples…with samples logged", "[]",
         f"[{SAMPLE}]"),
        (labels, "f.csv", "Fine,judge\npass,fail", "no column…Call one 'human'", "Fine", "human"),
        (humans, "f.csv", "id,label\n", "f.csv has no labels…at least one row", "\n", "\n1,pass"),
        (judges, "f.csv", "id,label\n", "f.csv has no labels…at least one row", "\n", "\n1,fail"),
        (humans, "f.csv", "Row,label\n1,pass", "f.csv has no column…Call one 'id'", "Row", "id"),
        (humans, "f.csv", "id,Fine\n1,pass", "f.csv has no…Call one 'human'", "Fine", "human"),
        (judges, "f.csv", "id,Bot\n1,fail", "f.csv has no…Call one 'judge'", "Bot", "judge"),
        (humans, "f.csv", "id,label\n1,pas", "f.csv, 1…'pas'. Write pass", "pas", "pass"),
        (humans, "f.csv", "id,label\n1,pass\n1,fail", "line 3 labels '1' a second way. Keep one",
         "\n1,fail", ""),
        (humans, "f.csv", "id,label\n1,pass\n2,fail", "no row for '2'…drop it", "\n2,fail", ""),
        (judges, "f.csv", "id,label\n2,fail", "no row for '1'. Add it", "2,", "1,"),
        (outputs, "f.csv", "label\nfail", "no 'output'…Add one", "\nfail",
         ",output\nfail,a"),
        (outputs, "f.csv", "output,label,Label\na,fail,x", "two columns for 'label'. Rename one",
         "Label", "other"),
        (outputs, "f.csv", "output\na", "no column 'label'. Add one", "\na", ",label\na,fail"),
        (outputs, "f.csv", "output,label\na,", "no labels. Fill in pass or fail", "a,", "a,fail"),
        (outputs, "f.csv", "output,label\na,fial", "line 2…'fial'. Write pass, fail", "fial",
         "fail"),
        (outputs, "f.csv", "output,label,probability\na,fail,50", "is 50…at most 1", "50", "0.5"),
        (imported, "f.csv", "case_id,trial,label\nd,1,fail", "no case 'd'. Check 'case_id'", "\nd",
         "\nc"),
        (imported, "f.csv", "trial,label\n1,fail", "no case…'case_id'", "\n1,fail",
         ",case_id\n1,fail,c"),
        (imported, "f.csv", "case_id,trial,label\nc,3,fail", "no trial of that case…Check them",
         "3", "1"),
        (imported, "f.csv", "label,case_id\nfail,c", "several answers…'variant' and 'trial'",
         "\nfail,c", ",variant,trial\nfail,c,v,1"),
        (imported, "f.csv", "case_id,trial,label\nc,1,fail\nc,1,pass", "in two ways. Keep one",
         "\nc,1,pass", ""),
        (traces, "f.json", '["q"]', "record 1: 'q' is not a span…as JSON or JSONL", '"q"',
         json.dumps(SPAN)),
        (traces, "f.json", json.dumps(SPAN | {"start_time": ["noon", 0]}),
         "record 1: a field is malformed…'noon'…Correct or clear it", '["noon", 0]', "null"),
        (traces, "f.json", json.dumps(STEP | {"total_cost": "low"}), "'low' is not a number…clear",
         "low", ""),
        (prompted, "f.yaml", PLAN.replace("cases: cases.csv", ""), "'cases' is missing. Add it",
         "variants", "cases: cases.csv\nvariants"),
        (prompted, "f.yaml", "cases: cases.csv", "'variants' is missing. Add it",
         "cases: cases.csv", PLAN),
        (prompted, "f.yaml", PLAN + "trails: 2", "'trails' is not known…mean 'trials'", "trails",
         "trials"),
        (prompted, "f.yaml", PLAN + "trials: 2\nTrials: 3", "two spellings…Trials. Keep one",
         "Trials: 3", ""),
        (prompted, "f.yaml", PLAN + "select: 1", "select must hold…'key: value'", "t: 1",
         "t:\n  split:"),
        (prompted, "f.yaml", PLAN.replace("cases.csv", "{file: cases.csv, colums: {input: input}}"),
         "not known in a file of cases…mean 'columns'", "colums", "columns"),
        (prompted, "f.yaml", PLAN.replace("name: v, ", ""), "no name. Give each one", "{",
         "{name: v, "),
        (prompted, "f.yaml", PLAN + "baseline: w", "no variant 'w'…Choose from: v", ": w", ": v"),
        (prompted, "f.yaml", PLAN.replace("Be brief.", "s.txt"),
         "a file's name. Write system_file: s.txt", "system:", "system_file:"),
        (prompted, "f.yaml", PLAN.replace("Be brief.", "x, system_file: s.txt"),
         "both system and system_file. Keep one", "system: x,", ""),
        (prompted, "f.yaml", PLAN.replace("system: Be brief.", "system_file: lab.yaml"),
         "lab's settings. Write from_lab: lab.yaml", "system_file", "from_lab"),
        (coded, "f.yaml", CODE.replace(":answer", ""), "not name a function…FILE.py:FUNCTION",
         ".py", ".py:answer"),
        (coded, "f.yaml", CODE.replace("answer", "anser"), "no 'anser'…mean 'answer'", "anser",
         "answer"),
        (coded, "f.yaml", CODE.replace("agent", "src/agent"), "no file…Paths start from", "src/",
         ""),
        (coded, "f.yaml", TOOL, "no function. Add function: FILE.py:FUNCTION", "name: t",
         "name: t, function: agent.py:answer"),
    ],
)  # fmt: skip
def test_the_edit_that_a_refusal_asks_for(read, name, text, words, old, new):
    assert says(refused(read, name, text), words)
    Path(name).write_text(text.replace(old, new))
    assert read(name) == RIGHT[read]


TEAMS = "team,human,judge\nred,pass,fail"


@pytest.mark.parametrize(
    ("read", "text", "wrong", "words", "right"),
    [
        (results, "id,Fine\nc,1", {"columns": ["Fine"]}, "a mapping of header to field",
         {"columns": {"Fine": "passed"}}),
        (results, "id,Fine\nc,1", {"columns": {"Fine": "pased"}}, "not a field…mean 'passed'",
         {"columns": {"Fine": "passed"}}),
        (results, "id,Fine\nc,1", {"columns": {"Fin": "passed"}}, "no column 'Fin'…mean 'Fine'",
         {"columns": {"Fine": "passed"}}),
        (judges, "id,Bot\n1,fail", {"columns": {"Bott": "judge"}}, "no column 'Bott'…mean 'Bot'",
         {"columns": {"Bot": "judge"}}),
        (chosen, TEAMS + "\nblue,fail,fail", {"where": {"team": "redd"}},
         "No row has team 'redd'…mean 'red'", {"where": {"team": "red"}}),
        (chosen, TEAMS, {"by": ["teem"]}, "no column 'teem'…mean 'team'", {"by": ["team"]}),
        (traces, "ask,output\nq,a", {"input": "asks"}, "No trace has 'asks'…mean 'ask'",
         {"input": "ask"}),
    ],
)  # fmt: skip
def test_the_option_that_a_refusal_asks_for(read, text, wrong, words, right):
    assert says(refused(read, "f.csv", text, **wrong), words)
    assert read("f.csv", **right) == RIGHT[read]


@pytest.mark.parametrize(
    ("human", "judge", "headers"),
    [
        ("id,Fine", "id,Bot", ["Bot", "Fine"]),
        ("Row,label", "Key,label", ["Key", "Row"]),
        ("Row,label", "Row,label", ["Row"]),
        ("id,Fine", "id,Fine", ["Fine", "Fine"]),
        ("id,label,Label", "id,label", [""]),
    ],
)
def test_the_columns_that_refusals_of_two_files_of_labels_print(human, judge, headers):
    Path("human.csv").write_text(f"{human}\n1,pass\n")
    Path("judge.csv").write_text(f"{judge}\n1,fail\n")
    columns = {}
    for header in headers:
        message = refusal(humans, "human.csv", columns).replace("HEADER", header)
        columns = ast.literal_eval(re.search(r"columns=(\{.*?\})", message)[1])
    assert humans("human.csv", columns) == RIGHT[humans]


@pytest.mark.parametrize(("header", "label"), [("human", "pass"), ("Human", "fail")])
def test_the_chosen_one_of_two_like_headers_is_read(header, label):
    assert "could each be human" in refused(labels, "f.csv", "human,Human,judge\npass,fail,fail")
    assert labels("f.csv", {header: "human"}) == [(label, "fail")]


def test_one_label_in_two_spellings_is_not_a_second_label():
    Path("f.csv").write_text("id,label\n1,pass\n1,Pass\n")
    assert humans("f.csv") == RIGHT[humans]


@pytest.mark.parametrize(
    ("read", "text", "wrong", "words"),
    [
        (results, "id,passed\nc,1", [], "not a source of trials. Give paths"),
        (results, "id,passed\nc,1", ["f.csv", "./f.csv"], "given twice. Name each file once"),
        (traces, "input,output\nq,a", [{"input": "q"}], "not a path. Give a file"),
    ],
)
def test_the_source_that_a_refusal_asks_for(read, text, wrong, words):
    Path("f.csv").write_text(text)
    assert words in refusal(read, wrong)
    assert read(["f.csv"]) == RIGHT[read]


@pytest.mark.parametrize(
    ("row", "words", "mended", "right"),
    [
        ("V,c,2,0", "only in their capitals. Spell them alike", "v,c,2,0", ("v", 2, False)),
        ("V,c,1,0", "only in their capitals…rename one", "w,c,1,0", ("w", 1, False)),
        ("v,c,1,0", "b.csv…repeats a.csv…its own trial number", "v,c,2,0", ("v", 2, False)),
    ],
)
def test_two_files_of_results_that_clash(row, words, mended, right):
    header, files = "variant,id,trial,passed\n", ["a.csv", "b.csv"]
    Path("a.csv").write_text(header + "v,c,1,1")
    Path("b.csv").write_text(header + row)
    assert says(refusal(variants, files), words)
    Path("b.csv").write_text(header + mended)
    assert variants(files) == [("v", 1, True), right]


def archive(members):
    with zipfile.ZipFile("f.eval", "w") as packed:
        for name, text in members.items():
            packed.writestr(name, text)
    return "f.eval"


@pytest.mark.parametrize(
    ("lacking", "words"),
    [
        ("header.json", "it has no header. Copy it again"),
        ("samples/c.json", "no samples. Run the eval again with samples logged"),
    ],
)
def test_an_inspect_archive_that_lacks_a_part(lacking, words):
    whole = {"header.json": HEADER, "samples/c.json": SAMPLE}
    assert words in refusal(results, archive({n: whole[n] for n in whole if n != lacking}))
    assert results(archive(whole)) == RIGHT[results]


@pytest.mark.parametrize(
    ("name", "text", "shape"),
    [
        ("f.eval", HEADER.replace("model", "engine"), "an Inspect log"),
        ("f.json", LOG.replace("model", "engine"), "an Inspect log"),
        ("f.json", '[{"success": true, "provider": "p", "prompt": "q", "vars": {}}]', "promptfoo"),
    ],
)
def test_the_table_that_stands_in_for_a_log_of_unknown_shape(name, text, shape):
    Path("f.json").write_text(text)
    archive({"header.json": text, "samples/c.json": SAMPLE})
    message = refusal(variants, name)
    assert f"looks like {shape}" in message
    header = re.search(r"a table with the columns (\w+), (\w+) and (\w+)", message).groups()
    Path("f.csv").write_text(",".join(header) + "\nm,c,1")
    assert variants("f.csv") == [("m", 1, True)]


def test_a_variant_that_is_like_a_later_one():
    top, like, base = (
        "cases: cases.csv\nvariants:\n",
        "- {name: w, like: v}\n",
        PLAN.split(":\n")[1],
    )
    assert says(refused(prompted, "f.yaml", top + like + base), "'v' stands above. Put it there")
    Path("f.yaml").write_text(top + base + like)
    assert prompted("f.yaml") == (["q"], [("v", "Be brief."), ("w", "Be brief.")])


def test_a_variable_that_is_not_set(monkeypatch):
    monkeypatch.delenv("AGENT_URL", raising=False)
    text = CODE.replace("task: 'agent.py:answer'", "url: '${AGENT_URL}'")
    assert "AGENT_URL is not set. Set it" in refused(prompted, "f.yaml", text)
    monkeypatch.setenv("AGENT_URL", "http://127.0.0.1:9")
    assert wb.load_experiment("f.yaml").variants[0].url == "http://127.0.0.1:9"


def test_a_python_file_that_fails_to_load():
    Path("agent.py").write_text("unknown_name\n" + BESIDE["agent.py"])
    assert says(refused(coded, "f.yaml", CODE), "Loading agent.py failed…unknown_name…Mend")
    Path("agent.py").write_text(BESIDE["agent.py"])
    assert coded("f.yaml") == RIGHT[coded]
