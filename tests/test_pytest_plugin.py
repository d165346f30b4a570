"""Suites as tests, in a pytest of their own that finds the plugin by its entry point."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from tests.helpers import sql
from tests.scripted_support import play_support
from workbench.formats.examples import lay_out_project

SUITE = """
import workbench as wb

cases = [
    wb.Case(id="greets", input="hi", must_include="hello", tags=["smoke"]),
    wb.Case(id="refund <1>", input="money", must_include="refund"),
    wb.Case(id="gate", input="boom", must_include="x"),
]


def agent(case):
    if case.input == "boom":
        raise ConnectionError("the service is down")
    return "hello there"


test_agent = wb.suite(cases, wb.Variant("own", task=agent), trials=4)
"""


def run_pytest(*words):
    command = [sys.executable, "-m", "pytest", "--strict-markers", "--junitxml=out.xml", *words]
    done = subprocess.run(command, capture_output=True, text=True)
    tests = ElementTree.parse("out.xml").iter("testcase")
    return done, {test.get("name"): [part.tag for part in test] for test in tests}


def test_each_case_is_a_test_that_explains_its_failure():
    Path("test_agent.py").write_text(SUITE)
    done, tests = run_pytest()
    assert done.returncode == 1
    assert tests == {
        "case[greets]": [],
        **{name: ["failure"] for name in ("case[refund <1>]", "case[gate]", "gate")},
    }
    for said in (
        "own passed 0 of 4 trials",
        "trial 4: must_include",
        "output: hello there",
        "down",
    ):
        assert said in Path("out.xml").read_text()
    assert sql("SELECT count(*) FROM trials") == [(12,)]


def test_only_the_selected_cases_are_paid_for():
    Path("test_agent.py").write_text(SUITE)
    assert run_pytest("--collect-only")[0].returncode == 0 and not Path("data").exists()
    done, tests = run_pytest("-m", "smoke")
    assert (done.returncode, tests) == (0, {"case[greets]": []})
    assert sql("SELECT count(*) FROM trials") == [(4,)]


def test_a_selection_is_held_to_the_gate_although_the_gates_test_is_left_out():
    variants = "*(wb.Variant(name, task=lambda case: '') for name in 'ab')"
    Path("test_agent.py").write_text(SUITE.replace('wb.Variant("own", task=agent)', variants))
    done, tests = run_pytest("-m", "smoke")
    assert (done.returncode, tests) == (1, {"case[greets]": ["failure"]})


def test_the_decision_is_printed_whether_or_not_the_gate_passes():
    variants = "wb.Variant('a', task=str), wb.Variant('b', task=lambda case: 'hello refund x')"
    Path("test_agent.py").write_text(SUITE.replace('wb.Variant("own", task=agent)', variants))
    done, _ = run_pytest()
    said = "test_agent.py::test_agent: Ship b: mends all 3 failing cases (decision: ship)"
    assert (done.returncode, said in done.stdout) == (0, True), done.stdout


def test_a_selection_may_leave_out_the_cases_that_a_rule_is_for():
    suite = SUITE.replace('must_include="x"', 'must_not_include="x"')
    rule = "gate={'must_not_include': 'guardrail'}"
    Path("test_agent.py").write_text(suite.replace("trials=4", rule))
    done, tests = run_pytest("-m", "smoke")
    assert (done.returncode, tests) == (0, {"case[greets]": []}), done.stdout


def test_parallel_workers_draw_the_trials_once_and_the_gates_rules_hold():
    allowing = SUITE.replace('"boom",', '"x",').replace("trials=4", "gate={'overall': 0.3}")
    Path("test_agent.py").write_text(allowing)
    done, tests = run_pytest("-n", "2")
    assert (done.returncode, tests["case[refund <1>]"]) == (0, ["skipped"])
    assert sql("SELECT count(*) FROM trials") == [(9,)]


def test_an_experiment_file_is_collected_only_by_name(api):
    api.reply = play_support
    lay_out_project(Path.cwd())
    assert run_pytest()[1] == {}
    done, tests = run_pytest("data/support/experiment.yaml", "-m", "smoke")
    assert done.returncode == 0 and "case[refund-twice]" in tests
    Path("pytest.ini").write_text("[pytest]\nworkbench_experiments = data/support/experiment.yaml")
    assert "61 tests collected" in run_pytest("--collect-only")[0].stdout


def test_a_project_without_a_suite_loads_nothing_heavy():
    Path("test_plain.py").write_text(
        "import sys\n\ndef test_it():\n"
        "    ours = {name for name in sys.modules if name.startswith('workbench')}\n"
        "    assert ours == {'workbench', 'workbench.pytest_plugin'}\n"
    )
    done, _ = run_pytest()
    assert done.returncode == 0, done.stdout
