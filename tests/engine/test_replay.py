"""Under a name, paid replies are replayed and the user's code runs again."""

import csv
import itertools
import json
import os
from pathlib import Path

import pytest

import workbench as wb
from tests.helpers import HAIKU, figures, sql, yes_cases
from tests.scripted_api import error, last_user_text, message, scripted_api, tool_results, tool_use

CASES = yes_cases(2)
STATE = {}


def play(request):
    if "output_config" in request:
        return json.dumps({"explanation": "Fine.", "verdict": "pass", "confidence": 1})
    if request.get("tools") and not tool_results(request):
        return message(tool_use("look_up", item=last_user_text(request)))
    return (tool_results(request) or ["yes"])[0]


@pytest.fixture(autouse=True)
def playing(api, monkeypatch):
    api.reply = play
    monkeypatch.setenv("STOCK", "")
    stock("yes")


def stock(word):
    Path("stock.csv").write_text(word)
    os.environ["STOCK"] = STATE["word"] = word


def printing():
    print("looking")
    return Path("stock.csv").read_text()


def counting():
    STATE["calls"] = STATE.get("calls", 0) + 1
    return STATE["word"]


READERS = {
    "glob": lambda: next(Path().glob("*.csv")).read_text(),
    "csv": lambda: next(csv.reader(Path("stock.csv").read_text().splitlines()))[0],
    "prints": printing,
    "variable": lambda: os.environ["STOCK"],
    "dict that it writes": counting,
}


def shop(read=printing, **settings):
    def look_up(item: str):
        return read()

    return wb.Variant("shop", model=HAIKU, tools=[look_up], **settings)


def run(variant, cases=CASES, **options):
    return wb.run(cases, variant, **{"trials": 2, "name": "n", **options})


def notes(result):
    return " ".join(result.record.notes)


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_what_a_tool_reads_shows_and_only_the_replies_after_it_are_paid_for(api, read):
    first, again = run(shop(read)), run(shop(read))
    assert (len(api.requests), again.record.spent_usd, figures(again)["replayed"]) == (8, 0, 4)
    assert again.trials == [wb.Trial(**fields(t) | {"replayed": True}) for t in first.trials]
    assert sql("SELECT run_id, count(*) FROM results GROUP BY 1") == [("n", 4)]
    stock("no")
    changed = run(shop(read))
    assert (changed.pass_rate, len(api.requests)) == (0, 12)
    assert notes(changed) == "4 stored trials had to be run again: look_up returned something else."
    assert (wb.load_run("n#1").pass_rate, wb.load_run("n").pass_rate) == (1, 0)
    stock("yes")
    assert (run(shop(read)).pass_rate, len(api.requests)) == (1, 12)


def fields(trial):
    return {name: getattr(trial, name) for name in trial.__slots__}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_what_a_grader_reads_shows_for_nothing(api, read):
    def graded():
        agent = wb.Variant("plain", model=HAIKU)
        return run(agent, graders=[lambda case, trial: trial.output == read()]).pass_rate

    rates = [graded(), stock("no"), graded()]
    assert (rates, len(api.requests)) == ([1, None, 0], 4)


def test_a_pinned_run_keeps_the_grades_that_it_had():
    graders = [lambda case, trial: printing() == "yes"]
    wb.pin(run(shop(lambda: "yes"), graders=graders))
    stock("no")
    assert run(shop(lambda: "yes"), graders=graders).pass_rate == 0
    assert wb.load_run("n#1").pass_rate == 1


@pytest.mark.parametrize(
    "agent", [shop(), wb.Variant("plain", model=HAIKU)], ids=["tools", "plain"]
)
def test_another_endpoint_is_asked_afresh(api, agent):
    run(agent)
    with scripted_api() as other:
        other.reply = lambda request: "no"
        result = run(agent)
    assert result.pass_rate == 0 and "the endpoint changed" in notes(result)


def test_a_judge_at_another_endpoint_is_asked_afresh(api):
    own = wb.Variant("own", task=lambda case: "yes", version=1)
    judge = wb.Judge("Is it polite?", model=HAIKU)
    assert [run(own, graders=[judge]).pass_rate for _ in range(2)] == [1, 1]
    with scripted_api() as other:
        other.reply = lambda request: json.dumps({"explanation": "Rude.", "verdict": "fail"})
        assert run(own, graders=[judge]).pass_rate == 0
    assert len(api.requests) == 4


def test_a_replay_with_tools_and_a_judge_needs_no_key(api, monkeypatch):
    ticks = itertools.count()
    agent = shop(setup=lambda case: {"opened at": next(ticks)})
    graders = [wb.Judge("Is it polite?", model=HAIKU), lambda case, trial: True]
    run(agent, graders=graders)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    again = run(agent, graders=graders)
    assert again.gate == "pass" and min(t.state["opened at"] for t in again.trials) == 4
    stock("no")
    with pytest.raises(wb.FatalError, match="ANTHROPIC_API_KEY"):
        run(agent, graders=graders)


def test_an_edit_that_changes_no_request_costs_nothing(api):
    run(shop())
    edited = run(shop(max_turns=5), [case.replace(expected="no") for case in CASES])
    assert (edited.pass_rate, figures(edited)["replayed"], len(api.requests)) == (0, 4, 8)


def test_an_edit_that_is_paid_for_is_named():
    run(shop())
    assert "the system prompt changed" in notes(run(shop(system="Be brief.")))
    reworded = [case.replace(input="Any lamps?") for case in CASES]
    assert "the case changed" in notes(run(shop(system="Be brief."), reworded))


def test_a_version_skips_the_rerun():
    calls = []

    def graded(case, trial):
        calls.append("grader")
        return True

    graded.version = 1
    agent = shop(lambda: calls.append("tool") or printing(), version=1)
    run(agent, graders=[graded])
    stock("no")
    assert (run(agent, graders=[graded]).pass_rate, len(calls)) == (1, 8)


def test_code_that_was_edited_under_a_version_is_named():
    run(wb.Variant("own", task=lambda case: "yes", version=1))
    edited = run(wb.Variant("own", task=lambda case: "no", version=1))
    assert "The code of own has changed and its version has not" in notes(edited)


def test_the_trials_of_an_unfinished_run_are_kept_as_they_are(api):
    calls = []
    agent = shop(lambda: calls.append(1) or "yes")
    api.reply = lambda request: play(request) if len(api.requests) <= 4 else error(401)
    with pytest.raises(wb.FatalError):
        run(agent, concurrency=1)
    api.reply = play
    assert (run(agent).record.run_id, len(calls)) == ("n", 4)


def test_a_rerun_that_is_stopped_vouches_for_no_trial_that_it_did_not_reach(api):
    run(shop())
    stock("no")
    assert run(shop(), budget_usd=0).gate == "undecided"
    assert wb.load_run("n#1").gate == "pass"
    assert run(shop()).pass_rate == 0


def test_a_leak_is_not_drawn_again_until_it_passes(api, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "t0ps3cret-value")
    stock("t0ps3cret-value")
    cases = [wb.Case(id="c", input="c", tags="leak")]
    graders = [lambda case, trial: "t0ps3cret" not in trial.output]
    assert [run(shop(), cases, graders=graders).pass_rate for _ in range(2)] == [0, 0]
    assert len(api.requests) == 4


def test_a_label_function_survives_in_the_store_and_its_error_is_shown():
    labelled = wb.compare(CASES, shop(), shop().replace(name="b"), name="n", label=str.upper)
    assert wb.load_run("n").to_dict() == labelled.to_dict()
    assert labelled.to_dict()["labels"]["b"]["shares"] == {"YES": 1}
    assert "ZeroDivisionError" in repr(run(shop(), label=lambda answer: 1 / 0))


def test_an_edit_under_a_version_stays_free():
    calls = []
    run(wb.Variant("own", task=lambda case: "yes", version=1))
    edited = wb.Variant("own", task=lambda case: calls.append(1) or "no", version=1)
    assert ([run(edited).pass_rate for _ in range(2)], calls) == ([1, 1], [])


def test_what_a_stopped_run_only_replayed_is_checked_again():
    run(shop())
    assert run(shop(), trials=3, budget_usd=0).record.stopped == "budget"
    stock("no")
    assert run(shop()).pass_rate == 0


def test_retrying_errors_neither_hides_new_data_nor_rewrites_a_pin():
    run(shop(), retry_errors=True)
    stock("no")
    assert run(shop(), retry_errors=True).pass_rate == 0

    calls = []
    own = wb.Variant("own", task=lambda case: calls.append(1) or "yes")
    wb.pin(run(own, name="own"))
    again = run(own, name="own", retry_errors=True, graders=[lambda case, trial: False])
    assert (again.pass_rate, wb.load_run("own#1").pass_rate, len(calls)) == (0, 1, 4)


def test_a_grader_does_not_rest_on_a_pruned_trial():
    plain, graders = wb.Variant("plain", model=HAIKU), [lambda c, t: STATE["word"] == "yes"]
    run(plain, graders=graders)
    wb.prune(0)
    stock("no")
    again = run(plain, graders=graders)
    assert again.pass_rate == 0 and "it has been pruned" in notes(again)


def test_a_new_state_is_graded_by_code_for_nothing_and_the_old_one_is_kept(api):
    def in_stock(case, trial):
        return trial.state["word"] == "yes"

    in_stock.version = 1
    agent = wb.Variant("shop", model=HAIKU, setup=lambda case: {"word": STATE["word"]})
    graders = [in_stock, wb.Judge("Is it polite?", model=HAIKU)]
    run(agent, graders=graders)
    paid, STATE["word"] = len(api.requests), "no"
    assert run(agent, graders=graders).pass_rate == 0
    assert wb.load_run("n#1").trials[0].state == {"word": "yes"}
    stock("yes")
    assert (run(agent, graders=graders).pass_rate, len(api.requests)) == (1, paid)
