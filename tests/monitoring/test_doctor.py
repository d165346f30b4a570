"""Is the suite still any good? `doctor` and `mutate`."""

import json
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

import workbench as wb
from tests.helpers import HAIKU, answering, yes_cases
from tests.report_tools import workbench
from tests.scripted_api import error, last_user_text, message, system_text, tool_results, tool_use
from tests.scripted_judge import JUDGE, fair, open_cases, writer
from workbench.formats.examples import lay_out_project
from workbench.judging.labels import items_of, save_label
from workbench.monitoring.mutation import mutants_of
from workbench.records.labels import is_held_out
from workbench.store.database import Store

CASES = yes_cases(20)


def found(*suite):
    return {problem.kind: list(problem.cases) for problem in wb.doctor(*suite).problems}


def backdate(table, column, days, where="1"):
    moment = (datetime.now(UTC) - timedelta(days)).isoformat()
    with Store() as store, store.transaction() as writer:
        writer.execute(f"UPDATE {table} SET {column} = ? WHERE {where}", [moment])


def test_a_sound_suite_has_no_problem_and_a_small_one_exits_1():
    lay_out_project(Path.cwd())
    assert found("data/support/experiment.yaml") == found("data/support/cases.jsonl") == {}
    wb.Dataset(CASES[:5]).save("few.csv")
    done = workbench("doctor", "few.csv", "--json")
    assert (done.returncode, json.loads(done.stdout)["problems"][0]["kind"]) == (1, "too few cases")
    assert not Path("data/results.db").exists()


def test_duplicates_are_cases_that_the_agent_cannot_tell_apart():
    asked = {"a": "What is 2+3?", "b": " what is  2+3", "c": "What is 2-3?"}
    cases = [wb.Case(id=id, input=text, expected="5", note=id) for id, text in asked.items()]
    agent = wb.Variant("haiku", model=HAIKU)
    assert found(wb.suite(cases, agent))["duplicates"] == ["a", "b"]
    assert "duplicates" not in found(wb.suite(cases, agent.replace(prompt="{note}: {input}")))


def test_a_case_that_no_variant_has_passed_is_named_but_an_outage_is_not():
    down = ConnectionError("down")
    wb.run(CASES, answering("a", {"c0": "no", "c1": "no", "c2": down}))
    wb.run(CASES, answering("b", {"c0": "no", "c2": down}))
    assert found() == {"never passed": ["c0"]}


@pytest.mark.parametrize("name", [None, "same"])
def test_an_expectation_that_was_bent_to_fit_is_named(name):
    agent = answering("own", {"c0": "no", "c1": "no"}, version="1")
    wb.run(CASES, agent, name=name)
    edits = [CASES[0].replace(expected="no"), CASES[1].replace(input="new", expected="no")]
    edited = [*edits, CASES[2].replace(must_include="y"), *CASES[3:]]
    wb.run(edited, agent, name=name)
    assert found(edited) == {"turned green": ["c0"]}
    assert "expected went from 'yes' to 'no'" in repr(wb.doctor(edited))


def test_a_month_at_100_percent():
    for _ in range(3):
        wb.run(CASES, answering("own", {}))
    assert found() == {}
    backdate("runs", "started_at", 31, "rowid = 1")
    assert found() == {"saturated": []}


def test_models_near_or_past_retirement(monkeypatch):
    soon = date.today() + timedelta(40)
    monkeypatch.setattr(
        "anthropic.resources.messages.DEPRECATED_MODELS",
        {HAIKU: f"{soon:%B} {soon.day}th, {soon:%Y}"},
    )
    models = [HAIKU, "claude-sonnet-4-5-20250929", "claude-sonnet-4-6", "claude-opus-4-5"]
    checkup = wb.doctor(wb.suite(CASES, *(wb.Variant(model, model=model) for model in models)))
    assert [problem.message.partition(",")[0] for problem in checkup.problems] == [
        f"{HAIKU} retires on {soon}",
        "claude-sonnet-4-5-20250929 is retired. Move to a newer model.",
    ]


def test_a_judge_is_unchecked_until_people_agree_with_it_and_overdue_a_month_later(api):
    api.reply = fair
    suite = wb.suite(open_cases(160), writer(), graders=[JUDGE], trials=1)
    run = suite.run()
    assert found(suite) == found() == {"unchecked judge": []}
    for item in items_of(run.record):
        if is_held_out(item.trial.case_id):
            save_label(run, item, "pass" if item.trial.passed else "fail")
    assert found(suite) == found() == {}
    backdate("labels", "labelled_at", 45)
    assert found(suite) == found() == {"overdue judge": []}


def look_up(item: str) -> str:
    """Say whether an item is in stock."""
    return "yes"


def weather(city: str) -> str:
    """Get the weather."""
    return "rain"


def play(request):
    """c7 needs one sentence of the prompt; c9 needs look_up and its result."""
    asked, tools = last_user_text(request), [tool["name"] for tool in request["tools"]]
    if asked == "c9" and "look_up" in tools:
        results = tool_results(request)
        return (results[0] or "unsure") if results else message(tool_use("look_up", item="c9"))
    return (
        "no" if asked == "c9" or (asked == "c7" and "agree" not in system_text(request)) else "yes"
    )


AGENT = wb.Variant("shop", model=HAIKU, system="Always agree. Be kind.", tools=[look_up, weather])


def test_mutate_lists_the_breakages_that_the_suite_misses(api):
    api.reply = play
    result = wb.mutate(yes_cases(10), AGENT)
    assert {(b.kind, b.subject): b.cases for b in result.breakages if b.outcome == "caught"} == {
        ("dropped the sentence", "Always agree."): ["c7"],
        ("removed the tool", "look_up"): ["c9"],
        ("blanked the result of", "look_up"): ["c9"],
    }
    assert [b.subject for b in result.missed] == ["Be kind.", "look_up", *["weather"] * 3]
    assert "caught 3 of 8 breakages" in repr(result) and "Be kind." in result._repr_html_()
    assert api.rejections == [] and len(wb.history()) == 0


def test_an_outage_or_a_spent_budget_is_neither_a_catch_nor_a_miss(api):
    api.reply = lambda r: play(r) if "Be kind" in system_text(r) else error(500, retry=False)
    agent = AGENT.replace(max_tokens=20)
    assert wb.mutate(yes_cases(2), agent).breakages[1].outcome == "undecided"
    assert {b.outcome for b in wb.mutate(yes_cases(2), agent, budget_usd=0).breakages} == {
        "undecided"
    }


def test_sentences_are_found_in_lists_and_headings_and_placeholders_are_kept():
    system = (
        "# Rules\n1. Refund up to $4.50, e.g. for tea. Then stop!\n<tone>\n要有礼貌。不要退款。"
    )
    agent = wb.Variant("a", model=HAIKU, system=system, prompt="Be brief.\nTicket: {input}")
    assert [mutant.subject for mutant in mutants_of(agent)] == [
        *(
            "1. Refund up to $4.50, e.g. for tea.",
            "Then stop!",
            "要有礼貌。",
            "不要退款。",
            "Be brief.",
        )
    ]
    with pytest.raises(wb.InputError, match="nothing to break"):
        wb.mutate(CASES, answering("own", {}))


def test_a_checkup_shows_long_messages_whole_in_text_and_on_a_page():
    ids = [f"case-{number}-{'x' * 60}" for number in range(8)]
    checkup = wb.doctor([wb.Case(id=case_id, input="Same?", expected="yes") for case_id in ids])
    remedy = "Keep one, with all their checks."
    assert remedy in repr(checkup)
    assert remedy in checkup.to_html("checkup.html").read_text(encoding="utf-8")


def test_mutate_says_why_nothing_could_be_tested(api):
    api.reply = lambda request: "no"
    agent = wb.Variant("haiku", model="claude-haiku-4-5", system="Say yes.")
    said = repr(wb.mutate(yes_cases(2), agent))
    assert said.startswith("Nothing was tested: the intact agent passed no case (expected")
