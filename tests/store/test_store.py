import json
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest

import workbench as wb
from tests.helpers import HAIKU, answering, figures, sql, yes_cases
from tests.scripted_api import message


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def start_python(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_plain_sql_gives_the_cards_pass_rate_and_keeps_retests_apart():
    candidate = answering("new", {"c0": "no", "c1": RuntimeError("boom")})
    result = wb.compare(yes_cases(8), answering("old", "yes"), candidate, name="n")
    rates = dict(sql("SELECT variant, avg(passed) FROM results WHERE run_id = 'n' GROUP BY 1"))
    assert rates == {"old": 1, "new": pytest.approx(figures(result)["pass_rate"])}
    assert sql(
        "SELECT DISTINCT case_id, graded_by, reason FROM results WHERE outcome = 'failed'"
    ) == [("c0", "code", "expected: wanted 'yes', got 'no'")]
    retests = sql("SELECT count(*) FROM all_grades WHERE purpose = 'retest' AND variant = 'new'")
    assert retests == [(figures(result)["retests"],)] != [(0,)]


def test_a_trial_records_the_returned_model_and_the_commit(api):
    git("init", "-q")
    Path("prompt.txt").write_text("one")
    git("add", ".")
    git("commit", "-qm", "start")
    api.reply = lambda request: message("yes", model=HAIKU)
    wb.run(yes_cases(1), wb.Variant("a", model="claude-haiku-4-5"), trials=1)
    assert git("status", "--porcelain") == ""
    Path("prompt.txt").write_text("two")
    wb.run(yes_cases(1), wb.Variant("a", model=HAIKU), trials=1)
    sha = git("rev-parse", "HEAD")
    rows = sql("SELECT agent_model, git_sha, git_dirty FROM results ORDER BY ran_at")
    assert rows == [(HAIKU, sha, 0), (HAIKU, sha, 1)]


def test_the_store_is_under_the_projects_root_from_any_folder(tmp_path, monkeypatch):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    wb.run(yes_cases(1), answering("a", "yes"))
    assert sql("SELECT count(*) FROM results", store=tmp_path / "data/results.db") == [(3,)]


def test_odd_text_is_stored_and_read_back():
    outputs = {"c0": "cut \ud83d", "c1": "a\u2028b\x00", "c2": "Łódź 東京 a < b & c"}
    wb.run(yes_cases(3), answering("a", outputs), trials=1, name="n")
    stored = wb.load_run("n")
    assert {trial.case_id: trial.output for trial in stored.trials} == outputs
    json.dumps(stored.to_dict(), allow_nan=False)
    assert (
        len(sql("SELECT reason FROM results"))
        == len(sql("SELECT explanation FROM all_grades"))
        == 3
    )


WRITER = """
    import sys, workbench as wb
    cases = [wb.Case(id=n, input="x", expected="yes") for n in range(100)]
    variant = wb.Variant("a", task=lambda case: print("call") or "yes", version=1)
    wb.run(cases, variant, trials=2, name=sys.argv[1], concurrency=1, progress=False)
"""


@pytest.mark.parametrize(("names", "rows"), [(("one", "two"), 400), (("same", "same"), 200)])
def test_two_processes_share_a_store_and_never_pay_twice(names, rows):
    writers = [start_python(WRITER, name) for name in names]
    printed = [writer.communicate() for writer in writers]
    assert [writer.returncode for writer in writers] == [0, 0], printed
    assert sql("SELECT count(*) FROM results") == [(rows,)]
    assert sum(out.count("call") for out, _ in printed) == rows


def test_a_full_disk_stops_the_spending_and_loses_nothing():
    script = """
        import resource, signal, sys, workbench as wb
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        if sys.argv[1] == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000))
        cases = [wb.Case(id=n, input="x", must_include="y") for n in range(200)]
        variant = wb.Variant("a", task=lambda case: print("call") or "y" * 20_000)
        wb.run(cases, variant, trials=1, name="n", concurrency=1, progress=False)
    """
    out, err = start_python(script, "full").communicate()
    assert "StoreError: Cannot use the store" in err and "name='n'" in err
    ((kept,),) = sql("SELECT count(*) FROM results")
    assert 0 < kept == out.count("call") - 1 < 199
    assert start_python(script, "freed").communicate()[0].count("call") == 200 - kept


def test_a_killed_run_keeps_what_finished():
    script = """
        import os, sys, workbench as wb
        calls = []
        def task(case):
            calls.append(case.id)
            if len(calls) == 13 and sys.argv[1] == "die":
                os.kill(os.getpid(), 9)
            return "yes"
        cases = [wb.Case(id=n, input="x", expected="yes") for n in range(20)]
        run = wb.run(cases, wb.Variant("a", task=task), trials=1, name="n", concurrency=1)
        print(len(calls), run.gate)
    """
    killed = start_python(script, "die")
    killed.communicate()
    assert killed.returncode == -signal.SIGKILL
    unfinished = wb.load_run("n")
    assert (len(unfinished.trials), unfinished.gate) == (12, "undecided")
    assert start_python(script, "live").communicate()[0].split() == ["8", "pass"]


def refuse_to_open(path, words):
    before, calls = Path(path).read_bytes(), []
    with pytest.raises(wb.FatalError, match=words):
        wb.run(yes_cases(1), wb.Variant("a", task=calls.append), store=path)
    assert (Path(path).read_bytes(), calls) == (before, [])


def test_a_damaged_store_is_left_as_it_is():
    Path("bad.db").write_text("not a database, but long enough to be taken for one " * 20)
    refuse_to_open("bad.db", "damaged or is not a store")


def test_a_newer_store_and_another_programs_database_are_left_as_they_are():
    wb.run(yes_cases(1), answering("a", "yes"), store="new.db")
    for path, statement in (
        ("new.db", "PRAGMA user_version = 999"),
        ("app.db", "CREATE TABLE t (x)"),
    ):
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(statement)
    refuse_to_open("new.db", "newer workbench")
    refuse_to_open("app.db", "another program's database")


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    folder = tmp_path / "locked"
    if os.geteuid() == 0:  # root may write anywhere, but not through a file
        folder.touch()
    else:
        folder.mkdir(mode=0o500)
    with pytest.raises(wb.FatalError, match=r"locked.*writable"):
        wb.run(yes_cases(1), answering("a", "yes"), store=folder / "results.db")


def test_an_id_that_cannot_be_stored_is_refused_before_the_agent_runs():
    asked = []
    case = wb.Case(id="cut \ud83d", input="Ready?", expected="yes")
    with pytest.raises(wb.InputError, match="half of a character"):
        wb.run([case], wb.Variant("a", task=lambda case: asked.append(case)))
    assert not asked


def test_a_comparison_opens_with_its_trials_in_the_order_that_it_had():
    sides = answering("old", "yes"), answering("new", "yes")
    made = wb.compare(yes_cases(4), *sides, trials=2, name="both", progress=False)
    assert wb.load_run("both").trials == made.trials


def test_a_large_run_is_read_back_whole_and_in_order():
    """More trials than are decoded at once, and texts just short and just long enough to share."""

    async def task(case):
        long = '"' + "x" * (480 + int(case.id) % 40)
        calls = [{"name": "find", "arguments": {"text": long}, "result": long.upper()}]
        return {"output": f"yes {long}", "tool_calls": calls, "cost_usd": 1e-5 / 3}

    cases = [wb.Case(id=n, input=str(n), must_include=["yes", "no"][n % 2]) for n in range(260)]
    check = wb.checks.length(max=500).named('odd\n"{name}"')
    options = {"trials": 2, "name": "large", "progress": False}
    made = wb.run(cases, wb.Variant("a", task=task, version=1), **options)
    assert wb.load_run("large").trials == made.trials
    checked = wb.run(cases, wb.Variant("a", task=task, version=1), graders=[check], **options)
    assert [t.passed_on(check.name) for t in checked.trials] == [
        len(trial.output) <= 500 for trial in made.trials
    ]
    assert wb.load_run("large").trials == [t.but(replayed=False) for t in checked.trials]
