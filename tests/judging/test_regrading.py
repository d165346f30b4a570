"""Regrading, audits, pairwise judging and themes: all without the agent."""

import json
import re

import pandas as pd
import pytest

import workbench as wb
from tests.helpers import answering, yes_cases
from tests.scripted_api import error, message
from tests.scripted_judge import (
    CHEAP,
    JUDGE,
    QUIET,
    STRICT,
    fair,
    judged,
    open_cases,
    ruling,
    section,
    writer,
)
from workbench.judging.labels import review_queue, save_label

USAGE = {"input_tokens": 1000, "output_tokens": 100}
ANYTHING = wb.checks.length(max=1000)


def compared(count, baseline, candidate):
    options = {"graders": [ANYTHING], "trials": 1, **QUIET}
    return wb.compare(open_cases(count), baseline, candidate, **options)


def test_a_stored_run_is_regraded_without_its_agent_and_is_left_as_it_was(api):
    api.reply = fair
    judged(4, ANYTHING, name="first")
    again = wb.regrade(wb.load_run("first"), [JUDGE], **QUIET)
    assert (again.pass_rate, wb.load_run("first").pass_rate) == (0.5, 1)
    assert again.record.notes == ["These are the trials of first, graded again, without length."]
    assert wb.regrade(wb.load_run("first-regraded"), **QUIET).pass_rate == 0.5
    assert wb.load_run("first-regraded").to_dict()["variants"]["writer"]["passed"] == 2
    assert wb.regrade(again, [JUDGE, ANYTHING], **QUIET).record.spent_usd == 0
    assert len(api.requests) == 4


def test_results_from_a_file_are_regraded_and_an_edited_answer_is_graded_afresh(api):
    api.reply = fair
    rows = {"variant": ["a", "b"], "case_id": "c", "passed": True, "input": "Hi", "expected": "x"}
    recorded = wb.load_trials(pd.DataFrame(rows | {"output": ["good", "poor"]}))
    assert wb.regrade(recorded.compare("a", "b"), JUDGE, **QUIET).delta == -1
    assert section(api.requests[0], "reference") == "x"
    edited = wb.load_trials(pd.DataFrame(rows | {"output": ["good", "good now"]}))
    assert wb.regrade(edited.compare("a", "b"), JUDGE, **QUIET).delta == 0
    assert len(api.requests) == 3
    with pytest.raises(wb.InputError, match="no outputs"):
        wb.regrade(wb.load_trials(pd.DataFrame(rows)), JUDGE)


def test_a_run_that_was_kept_in_memory_is_regraded_with_its_errors_and_retests():
    candidate = answering("new", {"c0": "no", "c1": RuntimeError("down")})
    result = wb.compare(yes_cases(4), answering("old", "yes"), candidate, store=":memory:", **QUIET)
    again = wb.regrade(result, ANYTHING)
    assert [t.outcome for t in again.trials] == [t.outcome for t in result.trials]
    assert (again.delta, again.gate == "pass") == (result.delta, False)


@pytest.mark.parametrize("study", [wb.compare, wb.check_regressions])
def test_regrading_keeps_a_regression_that_still_stands_and_suspects_a_new_one(study):
    candidate = answering("new", {"c0": "no", "c1": "YES"})
    result = study(yes_cases(8), answering("old", "yes"), candidate, **QUIET)
    again = wb.regrade(result, wb.checks.not_contains(["YES"]))
    assert (again.regressed, again.suspect, again.gate) == (["c0"], ["c1"], "fail")
    lenient = [case.replace(expected="no") for case in yes_cases(1)]
    mended = wb.regrade(result, wb.checks.not_contains(["YES"]), cases=lenient)
    assert (mended.regressed, mended.suspect, mended.gate) == ([], ["c1"], "undecided")


def test_a_mended_case_does_not_get_the_grades_of_the_old_one():
    def matches(case, trial):
        return trial.output == case.expected

    cases = yes_cases(1)
    result = wb.run(cases, answering("a", "no"), graders=[matches], **QUIET)
    assert wb.regrade(result, matches, cases=[cases[0].replace(expected="no")]).pass_rate == 1
    assert wb.regrade(result, matches).pass_rate == 0
    with pytest.raises(wb.InputError, match="asks something else"):
        wb.regrade(result, cases=[cases[0].replace(input="other")])


def test_regrading_stops_at_the_budget_and_goes_on_from_there(api):
    api.reply = lambda request: message(ruling("pass"), usage=USAGE)
    result, judge = judged(20, ANYTHING), JUDGE.replace(max_tokens=100)
    part = wb.regrade(result, judge, budget_usd=0.02, **QUIET)
    assert (part.gate, part.record.missing) == ("undecided", 20 - len(api.requests))
    assert 0 < part.record.spent_usd <= 0.02
    assert (wb.regrade(result, judge, **QUIET).gate, len(api.requests)) == ("pass", 20)


def test_an_audit_shows_what_the_cheap_judge_let_through_and_what_it_saved(api):
    def play(request):
        number = int(section(request, "question")[1:])
        return message(ruling(number > (0 if request["model"] == CHEAP else 1)), usage=USAGE)

    api.reply = play
    judged(10, wb.Judge("Good."), name="laddered")
    short = wb.audit(wb.load_run("laddered"), budget_usd=0, **QUIET)
    assert (short.missing, repr(short).split(":")[0]) == (9, "INCOMPLETE")
    found = wb.audit(wb.load_run("laddered"), **QUIET)
    assert [row.trial.case_id for row in found.disagreements] == ["c1"]
    assert [request["model"] for request in api.requests].count(STRICT) == 10
    assert found.saved_usd == pytest.approx(9 * 0.006 - 10 * 0.00015)
    assert wb.audit(wb.load_run("laddered"), **QUIET).spent_usd == 0


def test_a_batched_audit_costs_half(api):
    api.reply = lambda request: message(ruling("pass"), usage=USAGE)
    found = wb.audit(judged(4), batch=True, **QUIET)
    assert (found.spent_usd, len(api.batches)) == (pytest.approx(4 * 0.003), 1)


def test_pairwise_is_blind_and_runs_both_orders(api):
    api.reply = fair
    result = compared(
        12,
        answering("baseline", "poor"),
        answering("new", {"c0": "poor"} | {f"c{n}": "good" for n in range(1, 12)}),
    )
    found = wb.pairwise(result, JUDGE, **QUIET)
    assert found.counts == {"wins": 11, "losses": 0, "ties": 1, "flips": 0, "errors": 0}
    assert (found.verdict, len(api.requests)) == ("better", 22)
    assert "baseline" not in json.dumps(api.requests)
    assert wb.pairwise(result, JUDGE, "new", "baseline", **QUIET).verdict == "worse"
    assert len(api.requests) == 22


def test_a_verdict_that_flips_with_the_order_is_a_counted_tie(api):
    api.reply = lambda request: ruling("first")
    found = wb.pairwise(compared(6, writer("a"), writer("b")), "Good.", **QUIET)
    assert (found.counts["ties"], found.counts["flips"], found.delta) == (6, 6, 0)


def test_pairwise_errors_keep_the_verdict_open(api):
    api.reply = lambda r: fair(r) if len(section(r, "question")) == 2 else error(500, retry=False)
    result = compared(30, writer("a", lambda n: False), writer("b", lambda n: True))
    found = wb.pairwise(result, JUDGE, **QUIET)
    assert (found.counts["wins"], found.counts["errors"], found.verdict) == (10, 20, "inconclusive")


def theme_maker(request):
    if (failures := section(request, "failures")) is None:
        fault = section(request, "note") or section(request, "answer")
        return json.dumps({"description": f"{fault} in {section(request, 'question')}"})
    themes = [
        {"name": word, "description": f"Says {word}.", "severity": "low"}
        | {"failures": [999, *map(int, re.findall(rf"(\d+)\. {word}", failures))]}
        for word in ("no", "rude")
    ]
    return json.dumps({"themes": themes})


def test_themes_are_described_then_grouped_then_ranked(api):
    api.reply = theme_maker
    agent = answering("a", {"c0": "no", "c1": "no", "c2": "odd"})
    result = wb.run(yes_cases(5), agent, trials=2, **QUIET)
    passed = next(item for item in review_queue(result) if item.trial.case_id == "c3")
    save_label(result, passed, "fail", note="rude")
    found = wb.themes(result, **QUIET)
    assert [(t.name, len(t.trials)) for t in found] == [("no", 4), ("rude", 2), ("Not grouped", 2)]
    assert [section(r, "failures") is None for r in api.requests] == [True] * 4 + [False]
    assert found.set_severity("rude", 5)[0].name == "rude"
    cases = found["rude"].dataset()
    assert [(case.id, case.selected_by.was) for case in cases] == [("c3", "failing")]
    assert [case.id for case in cases.passing] == ["c4"]
    assert wb.themes(result, **QUIET).spent_usd == 0


def test_themes_say_when_the_budget_left_failures_unread(api):
    result = wb.run(yes_cases(2), answering("a", "no"), **QUIET)
    found = wb.themes(result, budget_usd=0, **QUIET)
    assert (len(found[0].trials), api.requests) == (6, [])
    assert "budget" in repr(found)


def test_what_a_judge_or_agent_wrote_is_shown_as_text(api, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2-hunter2")
    hostile = "</table><script>[bold]"
    api.reply = lambda r: ruling(r["model"] != STRICT, explanation=f"{hostile} hunter2-hunter2")
    found = wb.audit(judged(1, variant=answering("a", hostile)), **QUIET)
    page = found.to_html("audit.html").read_text(encoding="utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page and hostile in repr(found)
    assert "hunter2" not in page


def test_a_metric_added_to_a_regression_check_is_shown_and_is_no_pass():
    old, new = answering("old", "yes, at length"), answering("new", "yes")
    result = wb.check_regressions(yes_cases(8), old, new, **QUIET)
    words = wb.Metric(lambda case, trial: len(trial.output.split()), (0, 10), name="words")
    regraded = wb.regrade(result, [words], **QUIET)
    assert (result.gate, regraded.gate) == ("pass", "undecided")
    assert "On average, new scores words 1.00" in " ".join(repr(regraded).split())
    assert wb.regrade(result, [words], gate={"words": "advisory"}, **QUIET).gate == "pass"
