"""Timers, cron lines, workflows and hooks. Nothing is installed outside the test's folder."""

import os
import re
import subprocess
import sys
from pathlib import Path
from shutil import which

import pytest
import yaml

from tests.conftest import need
from tests.report_tools import experiment as write_experiment
from tests.report_tools import notebook, workbench
from workbench.reports.subject import NIGHTLY

AWKWARD = """it's "50%" of $HOME `id` \\% \\\\ ; ${{ github.token }} #"""
NOTEBOOK = "my 100% $notes/night's.ipynb"


@pytest.fixture(autouse=True)
def project(isolated, tmp_path, monkeypatch):
    root = tmp_path / 'a "project\'s" 5% $folder'
    root.mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    git("init", "-q")
    notebook("import os; open('got', 'w').write(os.environ['GREETING'] + label)", path=NOTEBOOK,
             parameters="label = api_key = ''")  # fmt: skip
    return root


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *words], capture_output=True, text=True)


def schedule(kind, *words):
    return workbench("schedule", NOTEBOOK, "--for", kind, "-p", "label", AWKWARD, *words)


def test_systemd_accepts_the_units_and_reads_the_words_as_given(project):
    need(which("systemd-analyze"), "there is no systemd-analyze on PATH")
    units = schedule("systemd", "--at", "3:05").stdout.splitlines()
    verify = ["systemd-analyze", "verify", *(f"schedules/{Path(unit).name}" for unit in units)]
    checked = subprocess.run(verify, capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "")
    debug = os.environ | {"SYSTEMD_LOG_LEVEL": "debug"}
    read = subprocess.run(verify, capture_output=True, text=True, env=debug).stdout
    assert f"WorkingDirectory: {project}\n" in read and "OnCalendar: *-*-* 03:05:00" in read
    # It prints the command for a shell, before the step at which $$ becomes $.
    (command,) = re.findall(r"Command Line: (.*)", read)
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True)
    assert words.replace("$$", "$").splitlines()[3:] == [
        *("report", NOTEBOOK, "--out", "reports", "-p", "label", AWKWARD)
    ]


def test_the_cron_line_makes_the_report(tmp_path):
    keys = tmp_path / ".config/workbench/env"
    keys.parent.mkdir(parents=True)
    keys.write_text("GREETING=hello\n")
    *when, command = schedule("cron").stdout.rstrip("\n").split(" ", 5)
    assert when == ["30", "2", "*", "*", "*"] and not re.search(r"(?<!\\)%", command)
    as_cron_passes_it = re.sub(r"\\([%\\])", r"\1", command)
    bare = {"HOME": str(tmp_path), "PATH": "/usr/bin:/bin"}
    subprocess.run(["sh", "-c", as_cron_passes_it], cwd=tmp_path, env=bare, check=True)
    assert Path(NOTEBOOK).with_name("got").read_text() == f"hello{AWKWARD}"


def test_the_workflow_passes_actionlint_and_keeps_text_as_text():
    need(which("actionlint"), "there is no actionlint on PATH")
    path = Path(schedule("github").stdout.splitlines()[0])
    linted = subprocess.run(["actionlint", path], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")
    steps = yaml.safe_load(path.read_text())["jobs"]["report"]["steps"]
    (script,) = [step["run"] for step in steps if step.get("name") == "Run the report"]
    echo = "workbench() { printf '%s\\n' \"$@\"; }\n"
    words = subprocess.check_output(["bash", "-c", echo + script], text=True).splitlines()
    assert (words[1], words[-1]) == (NOTEBOOK, AWKWARD) and "${{" not in script

    path.write_text("edited")
    assert "--force" in schedule("github").stderr and path.read_text() == "edited"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-p", "api_key", "abc123"], "holds a key"),
        (["-p", "label", "two\nlines"], "line break"),
        (["-p", "lable", "x"], "Did you mean 'label'"),
        (["--at", "25:00"], "time of day"),
        (["--env", "DB_PASS=hunter2"], "not its value"),
    ],
)
def test_what_would_fail_or_leak_at_night_is_refused_now(words, said):
    done = schedule("systemd", *words)
    assert done.returncode == 2 and said in done.stderr and not Path("schedules").exists()


def test_each_agent_has_one_timer_and_one_page():
    for path in ("a/exp.yaml", "客服.yaml", "销售.yaml"):
        write_experiment(path, trials="auto")
        assert workbench("schedule", path).returncode == 0
    other = workbench("schedule", "a/exp.yaml", "-p", "variant", "other")
    assert "other of a/exp.yaml" in other.stderr and "nightly-a-exp.other.html" in other.stderr
    assert "--name" in workbench("schedule", "a/exp.yaml", "-p", "trials", "5").stderr
    assert len(list(Path("schedules").glob("*.timer"))) == 4


def test_a_workflow_keeps_the_experiments_own_store():
    write_experiment("a/exp.yaml", store="kept.db")
    text = Path(
        workbench("schedule", "a/exp.yaml", "--for", "github").stdout.splitlines()[0]
    ).read_text()
    steps = yaml.safe_load(text)["jobs"]["report"]["steps"]
    assert [s["with"]["path"] for s in steps if "cache" in s.get("uses", "")] == ["a/kept.db*"] * 2
    assert "report a/exp.yaml" in text and "cat reports/nightly-a-exp.md" in text


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([NIGHTLY, "-p", "experiment", "ex.yaml"], "ex.yaml"),
        (["exp.yaml", "-p", "variant", "owm"], "Did you mean 'own'"),
        (["exp.yaml", "-p", "system_file", "gone.md"], "gone.md"),
        (["unchecked.yaml"], "quick"),
    ],
)
def test_an_experiment_is_checked_before_it_is_scheduled(words, said):
    write_experiment("exp.yaml")
    write_experiment("unchecked.yaml", cases=[{"id": "quick", "input": "hi"}])
    done = workbench("schedule", *words, "--for", "cron")
    assert (done.returncode, done.stdout) == (2, "") and said in done.stderr


@pytest.fixture
def experiment():
    cases = [
        {"id": "quick", "input": "hi", "expected": "yes", "tags": ["smoke"]},
        {"id": "slow", "input": "hi", "expected": "never"},
    ]
    variants = {"own": {"task": "agent.py:answer"}}
    return write_experiment(Path(NOTEBOOK).with_name("suite.yaml"), cases=cases, variants=variants)


def test_the_hook_blocks_a_real_push(experiment, tmp_path):
    git("init", "-q", "--bare", tmp_path / "remote.git")
    git("remote", "add", "origin", tmp_path / "remote.git")
    assert [workbench("hook", experiment).returncode for _ in range(2)] == [0, 0]
    git("commit", "--allow-empty", "-m", "good")
    assert git("push", "origin", "HEAD:main", "HEAD:spare").returncode == 0
    pushed = git("ls-remote", "origin", "main").stdout

    experiment.with_name("agent.py").write_text("def answer(case):\n    return 'certainly not'\n")
    git("commit", "--allow-empty", "-m", "bad")
    blocked = git("push", "origin", "HEAD:main")

    assert blocked.returncode != 0 and "quick" in blocked.stdout and "--no-verify" in blocked.stderr
    assert git("ls-remote", "origin", "main").stdout == pushed
    assert git("push", "origin", ":spare").returncode == 0


def test_another_hook_is_never_overwritten(experiment):
    hook = Path(".git/hooks/pre-push")
    workbench("hook", experiment)
    edited = hook.read_text().replace("status=$?", "make lint\nstatus=$?")
    hook.write_text(edited)
    done = workbench("hook", experiment)
    assert done.returncode == 2 and sys.executable in done.stderr and hook.read_text() == edited
