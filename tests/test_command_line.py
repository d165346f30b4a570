import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import workbench as wb
from tests.conftest import REPOSITORY
from tests.helpers import sql
from tests.scripted_support import play_support

WORKBENCH = [sys.executable, "-m", "workbench"]
AGENT = """
import os, time
def old(case):
    print("chatter")
    os.write(1, b"a child's chatter")
    return "yes"
def new(case):
    return "no" if case.id == "b" else "yes"
def down(case):
    raise ConnectionError
def slow(case):
    open("started", "w")
    time.sleep(60)
def short(case, trial):
    return len(trial.output) < 9
"""


def workbench(*arguments):
    return subprocess.run([*WORKBENCH, *map(str, arguments)], capture_output=True, text=True)


def experiment(candidate="new", extra=""):
    folder = Path("my suite")
    folder.mkdir(exist_ok=True)
    (folder / "agent.py").write_text(AGENT)
    (folder / "cases.csv").write_text("id,input,expected,tags\na,x,yes,smoke\nb,y,yes,\n")
    (folder / "e.yaml").write_text(
        f"cases: cases.csv\nvariants:\n  old: {{task: 'agent.py:old'}}\n"
        f"  new: {{task: 'agent.py:{candidate}'}}\n"
        f"checks: [{{regex: '^[yn]'}}, {{function: 'agent.py:short'}}]\n{extra}"
    )
    return folder / "e.yaml"


@pytest.mark.parametrize(
    ("candidate", "gate", "code"),
    [("old", "pass", 0), ("new", "fail", 1), ("down", "undecided", 3)],
)
def test_the_exit_code_is_the_gates_and_json_stands_alone(candidate, gate, code):
    done = workbench("run", experiment(candidate), "--json", "--html", "r.html", "--junit", "r.xml")
    assert (done.returncode, json.loads(done.stdout)["gate"]) == (code, gate)
    assert Path("r.html").exists() and Path("r.xml").exists()


def test_the_cards_next_steps_are_commands_that_lead_to_a_decision():
    file = experiment()
    broke = " ".join(workbench("run", file, "--name", "a").stdout.split())
    assert "workbench accept a b --reason ..." in broke
    accepted = workbench("accept", "a", "b", "--reason", "known")
    assert (accepted.returncode, Path("my suite/cases.accepted.yaml").exists()) == (0, True)
    assert "--name a --confirm would settle it" in " ".join(accepted.stdout.split())
    found = json.loads(workbench("run", file, "--name", "a", "--confirm", "--json").stdout)
    assert (found["run_id"], found["decision"], found["choice"]) == ("a", "either", "old")


def test_tag_name_and_show():
    done = workbench("run", experiment(), "--tag", "smoke", "--name", "007", "--trials", 2)
    assert done.returncode == 0 and "1 case × 2 trials" in done.stdout
    assert json.loads(workbench("show", "007", "--json").stdout)["variants"]["new"]["trials"] == 2


def test_a_wrong_call_exits_2_without_a_traceback():
    for arguments in (["run", "absent.yaml"], ["run", experiment(), "--tag", "smok"], ["rn"]):
        done = workbench(*arguments)
        assert (done.returncode, done.stdout) == (2, "") and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("candidate", "extra", "words"),
    [
        ("new", "trails: 3", "Did you mean 'trials'"),
        ("new", "trials: many", "trials is 'many'"),
        ("new", "baseline: olde", "Did you mean 'old'"),
        ("new", "cases: again.csv", "twice"),
        ("neww", "", "Did you mean 'new'"),
    ],
)
def test_a_wrong_experiment_file_names_the_cause(candidate, extra, words):
    with pytest.raises(wb.InputError, match=f"e.yaml.*{words}"):
        wb.load_experiment(experiment(candidate, extra))


def test_an_experiment_file_as_people_type_it(monkeypatch):
    monkeypatch.setenv("AGENT_TOKEN", "from-the-environment")
    Path("p.txt").write_bytes(b"\xef\xbb\xbfBe brief.\r\nBe kind.\r\n")
    Path("e.yaml").write_text(
        "Cases:\n  - {input: hi, expected: no}\nBudget USD: 2\nChecks:\nBaseline: b\nVariants:\n"
        "  - {Name: a, Model: m, System file: p.txt, Max tokens: 9}\n"
        "  - {name: b, like: a, model: n}\n"
        "  - {name: c, url: 'http://127.0.0.1:9',\n"
        "     headers: {Authorization: 'Bearer ${AGENT_TOKEN}'}}\n"
    )
    loaded = wb.load_experiment("e.yaml")
    b, _, c = loaded.variants
    assert b == wb.Variant("b", model="n", system="Be brief.\nBe kind.", max_tokens=9)
    assert c.headers == {"Authorization": "Bearer from-the-environment"}
    assert (loaded.cases[0].expected, loaded.options["budget_usd"]) == ("no", 2)


def test_ctrl_c_returns_at_once_and_says_how_to_resume():
    command = [*WORKBENCH, "run", str(experiment("slow")), "--name", "n"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not Path("started").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert "to resume, run again with" in process.communicate(timeout=30)[1]
    assert process.returncode == 130


def test_the_support_example_and_its_dry_run(api):
    api.reply = play_support
    file = REPOSITORY / "data/support/experiment.yaml"
    planned = json.loads(workbench("run", file, "--dry-run", "--json").stdout)
    assert (planned["trials"], api.requests) == (360, []) and 0 < planned["total_usd"] < 10
    done = workbench("run", file, "--trials", 1, "--json")
    assert (done.returncode, api.rejections) == (0, []), done.stdout
    assert sql("SELECT count(*), sum(passed) FROM results") == [(120, 120)]


def test_analyze_reads_real_haiku_and_sonnet_transcripts(public_data):
    file = public_data / "bashkit-haiku-sonnet/transcripts.jsonl"
    done = workbench(
        "analyze", file, "--baseline", "claude-haiku-4-5", "--json", "--html", "r.html"
    )
    (found,) = json.loads(done.stdout)["comparisons"]
    assert (done.returncode, round(found["delta"], 3), found["verdict"]) == (1, -0.098, "worse")
    page = Path("r.html").read_text()
    assert "not found in any tool output" in page and "<ins" in page

    summary = workbench("analyze", file, "--json")
    assert (summary.returncode, json.loads(summary.stdout)["comparisons"]) == (0, [])


def test_analyze_takes_column_names():
    Path("t.csv").write_text("who,what,how\nv,a,yes\nv,b,no\n")
    columns = ["--column", "variant=who", "--column", "case_id=what", "--column", "passed=how"]
    assert (
        json.loads(workbench("analyze", "t.csv", *columns, "--json").stdout)["variants"]["v"][
            "pass_rate"
        ]
        == 0.5
    )


def test_cases_shows_how_a_file_was_read():
    Path("c.csv").write_text("My suite\n\nID;Question;Must Include\n1;Hi;hello\n2;Bye;\n")
    shown = workbench("cases", "c.csv").stdout
    assert "2 cases" in shown and "must_include" in shown and "1 case (2)" in shown


def test_init_lays_out_a_project_and_overwrites_nothing():
    assert workbench("init", "new").returncode == 0
    prompt = Path("new/data/support/prompt.txt")
    prompt.write_text("mine")
    assert "kept" in workbench("init", "new").stdout and prompt.read_text() == "mine"
    assert wb.project_root("new/notebooks") == Path("new").resolve()
    assert Path("new/notebooks/quickstart.ipynb").exists()


def test_help_and_import_load_nothing_heavy():
    heavy = {"numpy", "pydantic", "anthropic", "rich"}
    script = f"import sys, workbench.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_loading_again_sees_an_edit_to_a_helper_and_takes_a_list_of_tools(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("desk.py").write_text(
        "from shelves import SHELF\ndef find(): return SHELF\nTOOLS = [find]"
    )
    Path("e.yaml").write_text(
        "cases: [{input: a, expected: b}]\nvariants: {a: {model: m, tools: 'desk.py:TOOLS'}}"
    )
    for shelf in (4, 77):
        Path("shelves.py").write_text(f"SHELF = {shelf}")
        assert wb.load_experiment("e.yaml").variants[0].tools[0]() == shelf


def test_a_file_is_never_mistaken_for_the_prompt():
    def load(setting):
        Path("e.yaml").write_text(
            f"cases: [{{input: a, expected: b}}]\nvariants: {{a: {{model: m, {setting}}}}}"
        )
        return wb.load_experiment("e.yaml").variants[0]

    Path("won.yaml").write_text("name: r1\nsystem: Be brief.")
    for setting, remedy in (
        ("system: prompt.md", "system_file: "),
        ("system_file: won.yaml", "from_lab: "),
    ):
        with pytest.raises(wb.InputError, match=remedy):
            load(setting)
    assert load("from_lab: won.yaml") == wb.Variant("a", model="m", system="Be brief.")


def test_a_full_disk_under_the_output_gives_a_message():
    wb.run([wb.Case(id="c", input="hi", expected="hi")], wb.Variant("echo", task=str), name="n")
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "workbench", "show", "n", "--json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "No space" in done.stderr
