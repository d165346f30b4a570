"""Nightly runs against a pinned baseline, and what changed between two runs."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import workbench as wb
from tests.benchmarks.history import nights
from tests.helpers import HAIKU, SONNET, answering, saved, sql, yes_cases
from tests.report_tools import workbench
from tests.scripted_api import (
    error,
    last_user_text,
    message,
    system_text,
    tool_results,
    tool_use,
)

CASES = yes_cases(12)
STOCK = {}


def look_up(item: str) -> str:
    """Say whether an item is in stock."""
    if isinstance(found := STOCK.get(item, "yes"), Exception):
        raise found
    return found


def play(request):
    """Says what the tool said; but c0 needs the prompt, and c1 the tool's description."""
    asked = last_user_text(request)
    if not tool_results(request):
        return message(tool_use("look_up", item=asked))
    needs = {"c0": system_text(request), "c1": request["tools"][0].get("description", "")}
    return tool_results(request)[0] if "stock" in needs.get(asked, "stock") else "no"


@pytest.fixture
def agent(api):
    STOCK.clear()
    api.reply = play
    return wb.Variant("shop", model=HAIKU, system="Check the stock.", tools=[look_up])


def test_the_first_night_passes_despite_failures_and_every_night_is_fresh():
    variant = answering("own", {"c0": "no"}, version="1")
    results = [wb.nightly(CASES, variant, name="night") for _ in range(3)]
    assert [result.gate for result in results] == ["pass"] * 3
    assert sql("SELECT count(*) FROM trials") == [(3 * 36,)]
    assert wb.history().to_frame().gate.tolist() == ["pass"] * 3


@pytest.mark.parametrize("answer", [ConnectionError("down"), "no"])
def test_a_first_night_on_which_nothing_works_is_no_baseline(answer):
    assert wb.nightly(CASES, answering("own", answer)).gate == "undecided"
    assert isinstance(wb.nightly(CASES, answering("own", "yes")), wb.Run)


@pytest.mark.parametrize(
    ("change", "broken", "named"),
    [
        ({"system": "Be brief."}, "c0", "the system prompt"),
        ({"tools": [wb.Tool(look_up, description="Look.")]}, "c1", "tool schemas (look_up edited)"),
    ],
)
def test_an_edit_is_proved_on_fresh_trials_of_the_rebuilt_baseline(agent, change, broken, named):
    wb.nightly(CASES, agent)
    result = wb.nightly(CASES, agent.replace(**change))
    assert (result.gate, result.regressed) == ("fail", [broken])
    assert result.summary("shop (pinned)").retests > 0 and named in " ".join(result.record.notes)
    assert wb.history().to_frame().trials.tolist() == [36, 36]


@pytest.mark.parametrize("change", [{}, {"system": "Please check the stock."}])
def test_new_data_behind_a_tool_is_caught_though_the_old_settings_fail_too(agent, change):
    wb.nightly(CASES, agent)
    STOCK["c5"] = "no"
    result = wb.nightly(CASES, agent.replace(**change))
    assert result.regressed == ["c5"]
    assert "the retrieved context (look_up" in " ".join(result.record.notes)


def test_a_tool_that_begins_to_raise_is_named_with_its_error(agent):
    before = wb.nightly(CASES, agent)
    STOCK["c5"] = KeyError("c5")
    result = wb.nightly(CASES, agent)
    notes = " ".join(result.record.notes)
    assert "look_up now fails with KeyError, in c5" in notes and "retrieved" not in notes
    assert "no longer fails with" in " ".join(
        wb.compare_runs(result.name, before.name).record.notes
    )


def test_a_nights_cost_in_the_history_is_what_it_spent_with_its_retests(agent):
    results = [wb.nightly(CASES, agent), wb.nightly(CASES, agent.replace(system="Hi."))]
    history = wb.history()
    assert results[1].summary("shop").retests and history.to_dict()["left_out"] == {}
    spent = [result.record.spent_usd for result in results]
    assert history.to_frame().cost_usd.tolist() == pytest.approx(spent)


def test_retests_that_a_fault_stops_are_no_point_of_the_trend(agent, api):
    wb.nightly(CASES, agent)
    api.requests.clear()
    STOCK["c5"] = "no"
    api.reply = lambda request: play(request) if len(api.requests) <= 72 else error(401)
    with pytest.raises(wb.FatalError):
        wb.nightly(CASES, agent)
    assert wb.history().to_frame().trials.tolist() == [36, 36]


def test_a_nightly_check_of_part_of_a_suite_has_a_trend_of_its_own():
    own = answering("own", {})
    cases = saved([case.replace(tags=["smoke"] * (n < 4)) for n, case in enumerate(CASES)])
    smoke = cases.select(tags="smoke")
    wb.nightly(smoke, own)
    wb.run(cases, own)
    wb.run(smoke, answering("scratch", {}))
    frame = wb.history(cases=smoke).to_frame()
    assert frame[["suite", "trials"]].values.tolist() == [["cases (smoke)", 12]]


def test_pinning_part_of_a_suite_leaves_the_rest_guarded():
    cases = saved(CASES)
    wb.nightly(cases, answering("own", {}))
    wb.pin(wb.run(cases[:4], answering("own", {"c0": "no"})))
    assert wb.nightly(cases, answering("own", {"c0": "no", "c9": "no"})).regressed == ["c9"]


def test_a_baseline_whose_model_is_gone_is_still_held_against(agent, api):
    wb.nightly(CASES, agent)
    api.reply = lambda request: error(404, "model") if request["model"] == HAIKU else play(request)
    assert wb.nightly(CASES, agent.replace(model=SONNET, system="Hi.")).regressed == ["c0"]


def test_a_new_model_behind_the_same_name_is_named(agent, api):
    before = wb.run(CASES, agent, trials=1)
    api.reply = lambda request: message("yes", model="claude-haiku-4-5-20270101")
    notes = wb.compare_runs(before, wb.run(CASES, agent, trials=1)).record.notes
    assert f"the model that answered ({HAIKU} → claude-haiku-4-5-20270101)" in " ".join(notes)


def test_retests_share_the_nights_budget(agent):
    spent = wb.nightly(CASES, agent, concurrency=1).record.spent_usd
    result = wb.nightly(CASES, agent.replace(system="Hi.", max_tokens=50), budget_usd=spent * 1.05)
    assert result.gate == "undecided" and result.record.spent_usd <= spent * 1.05


def test_a_regression_stays_until_it_is_mended_or_pinned():
    wb.nightly(CASES, answering("own", {}))
    broken = answering("own", {"c3": "no"})
    results = [wb.nightly(CASES, broken) for _ in range(3)]
    assert [result.regressed for result in results] == [["c3"]] * 3
    assert wb.compare_runs("pinned", results[-1].name).suspect == ["c3"]
    wb.pin(results[-1])
    assert wb.nightly(CASES, broken).gate == "pass"


def test_any_run_can_be_pinned_but_not_one_on_failing_cases():
    run = wb.run(CASES, answering("released", {"c0": "no"}), name="v1")
    wb.pin("v1")
    assert wb.nightly(CASES, answering("main", {"c1": "no"})).regressed == ["c1"]
    with pytest.raises(wb.InputError, match="failing cases"):
        wb.pin(wb.run(run.failing(), answering("fix", {})))


def test_suites_have_baselines_of_their_own():
    wb.nightly(saved(CASES), answering("a", {}))
    others = [case.replace(input="another question") for case in CASES]
    assert wb.nightly(saved(others, "b.jsonl"), answering("a", {"c0": "no"})).gate == "pass"
    assert wb.nightly(saved(CASES), answering("a", {"c0": "no"})).regressed == ["c0"]


def test_a_new_variant_is_held_to_the_suites_baseline_until_it_has_its_own():
    wb.nightly(CASES, answering("a", {}))
    weaker = answering("b", {"c0": "no"})
    first = wb.nightly(CASES, weaker)
    assert first.regressed == ["c0"] and f"workbench pin {first.name}" in str(first.record.notes)
    wb.pin(first)
    assert wb.nightly(CASES, weaker).gate == "pass"
    assert wb.nightly(CASES, answering("a", {"c0": "no"})).regressed == ["c0"]


def asked_again(case, **more):
    return case.replace(input=f"{case.input}?", **more)


EDITS = {
    "a new column": lambda case: case.replace(metadata={"owner": "billing"}),
    "a question mark": asked_again,
    "a new id": lambda case: case.replace(id=f"new-{case.id}"),
    "a new id and input": lambda case: asked_again(case, id=f"new-{case.id}"),
}


def breaking(name, count):
    return wb.Variant(
        name, task=lambda case: "no" if int(case.id.rpartition("c")[2]) < count else "yes"
    )


@pytest.mark.parametrize("edited", [18, 20])
@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_no_edit_of_the_cases_makes_a_failure_the_baseline(edit, edited):
    cases = yes_cases(20)
    wb.nightly(saved(cases), breaking("own", 0), trials=2)
    after = saved([*map(edit, cases[:edited]), *cases[edited:]])
    gates = [wb.nightly(after, breaking("own", 18), trials=2).gate for _ in range(2)]
    assert "pass" not in gates and sql("SELECT count(*) FROM pins") == [(1,)]
    assert wb.nightly(after, breaking("own", 0)).gate == "pass"
    assert wb.nightly(after, breaking("own", 1)).gate == "fail"


@pytest.mark.parametrize(("path", "name"), [("cases.jsonl", "renamed"), ("moved/cases.csv", "own")])
def test_nor_does_renaming_the_variant_or_moving_the_file(path, name):
    wb.nightly(saved(CASES), breaking("own", 0))
    gates = [wb.nightly(saved(CASES, path), breaking(name, 10)).gate for _ in range(2)]
    assert "pass" not in gates and sql("SELECT count(*) FROM pins") == [(1,)]


def test_nor_does_moving_the_file_and_editing_its_cases():
    wb.nightly(saved(CASES), breaking("own", 0))
    moved = saved(list(map(asked_again, CASES)), "second.jsonl")
    assert wb.nightly(moved, breaking("own", 10)).gate == "undecided"


def test_nor_do_cases_that_come_back_under_new_ids():
    wb.nightly(CASES, breaking("own", 0))
    assert wb.nightly(CASES[10:], breaking("own", 10)).gate == "pass"
    back = [*map(EDITS["a new id"], CASES[:10]), *CASES[10:]]
    assert wb.nightly(back, breaking("own", 10)).gate == "undecided"


def test_a_new_variants_first_night_on_a_few_cases_leaves_the_rest_guarded():
    wb.nightly(CASES, breaking("v1", 0))
    assert wb.nightly(CASES[10:], breaking("v2", 10)).gate == "pass"
    assert wb.nightly(CASES, breaking("v2", 10)).gate == "fail"


def test_a_new_variant_is_held_to_what_the_last_one_came_to_pass():
    wb.pin(wb.nightly(CASES, breaking("v1", 10)))
    assert {wb.nightly(CASES, breaking("v2", 0)).gate for _ in range(3)} == {"pass"}
    assert wb.nightly(CASES, breaking("v3", 10)).gate == "fail"


def test_an_outage_on_edited_cases_is_no_pass():
    wb.nightly(CASES, answering("own", {}))
    down = answering("own", ConnectionError("down"))
    assert wb.nightly(list(map(asked_again, CASES)), down).gate == "undecided"


@pytest.mark.parametrize(("good", "gate"), [(1, "undecided"), (2, "fail"), (10, "fail")])
def test_what_has_come_to_pass_is_guarded(good, gate):
    wb.nightly(CASES, breaking("own", 10))
    assert {wb.nightly(CASES, answering("own", {})).gate for _ in range(good)} == {"pass"}
    assert wb.nightly(CASES, breaking("own", 10)).gate == gate


def test_running_a_pinned_name_again_leaves_the_baseline_as_it_was(agent):
    wb.pin(wb.run(CASES, agent, name="v1"))
    wb.run(CASES, agent, name="v1", graders=[lambda case, trial: False])
    assert wb.load_run("v1#1").pass_rate == 1
    STOCK["c5"] = "no"
    assert wb.nightly(CASES, agent).regressed == ["c5"]


def test_a_night_lists_its_cases_in_the_suites_order():
    wb.nightly(CASES, answering("own", {}))
    assert wb.nightly(CASES, answering("own", "no")).regressed == [case.id for case in CASES]


def test_a_stored_night_says_what_the_night_said():
    answers = [{"c0": "no"}, {"c0": "no"}, {"c1": "no"}, ConnectionError("down")]
    nights = [wb.nightly(CASES, answering("own", answer), label=str.upper) for answer in answers]
    assert [night.gate for night in nights] == ["pass", "pass", "fail", "undecided"]
    for night, code in zip(nights, [0, 0, 1, 3], strict=True):
        assert wb.load_run(night.name).to_dict() == night.to_dict()
        assert workbench("show", night.name).returncode == code


def test_one_budget_covers_a_night_and_its_retests():
    paid = []

    def costing(answer):
        def task(case):
            paid.append(0.4)
            return {"output": answer, "cost_usd": 0.4}

        return wb.Variant("own", task=task)

    wb.nightly(yes_cases(20), costing("yes"))
    paid.clear()
    night = wb.nightly(yes_cases(20), costing("no"))
    assert 24 < sum(paid) <= 25 and night.record.spent_usd == pytest.approx(sum(paid))


def test_a_night_that_was_stopped_in_its_retests_resumes_there():
    paid, broken = [], []

    def task(case):
        paid.append(1)
        return {"output": "no" if case.id in broken else "yes", "cost_usd": 4}

    night = partial(wb.nightly, yes_cases(2), wb.Variant("own", task=task))
    night()
    broken.append("c0")
    stopped = night()
    assert (stopped.record.stopped, len(paid)) == ("budget", 12)
    resumed = night(name=stopped.name, budget_usd=500)
    assert (resumed.name, resumed.regressed) == (stopped.name, ["c0"])
    assert len(paid) == 12 + resumed.summary().retests


def test_of_two_nights_at_once_under_one_name_neither_replays_the_other(agent, api):
    api.reply = lambda request: time.sleep(0.1) or play(request)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: wb.nightly(CASES, agent, name="n", progress=False), range(2)))
    assert sql("SELECT count(*) FROM trials") == [(2 * 36,)]


def test_a_new_case_is_guarded_from_the_night_after_it_first_passed():
    wb.nightly(CASES, answering("own", {}))
    assert wb.nightly(yes_cases(13), answering("own", {})).gate == "pass"
    assert wb.nightly(yes_cases(13), answering("own", {"c12": "no"})).regressed == ["c12"]


def test_what_cannot_be_proved_is_undecided_and_never_failed():
    wb.nightly(CASES, answering("own", {}), trials=1)
    broken = wb.nightly(CASES, answering("own", {"c0": "no"}), trials=1)
    outage = wb.nightly(CASES, answering("own", ConnectionError("down")))
    assert (broken.gate, broken.suspect, outage.gate) == ("undecided", ["c0"], "undecided")


def test_a_stricter_grader_is_not_the_agents_regression():
    wb.nightly(CASES, answering("own", {}))
    result = wb.nightly(CASES, answering("own", {}), graders=[lambda case, trial: case.id != "c0"])
    assert (result.regressed, result.suspect) == ([], ["c0"])


def test_a_flaky_agent_that_has_not_changed_passes():
    rates = [0.3, 0.5, 0.7, 0.9, 1] * 4
    gates = [result.gate for seed in range(4) for result in nights(rates, rates, 4, seed)]
    assert "fail" not in gates and gates.count("pass") >= 18


def test_an_own_agents_retests_count_the_night_at_its_worst_cost():
    wb.nightly(CASES, answering("own", {}))
    result = wb.nightly(CASES, answering("own", {"c0": "no"}, max_cost_usd=1), budget_usd=40)
    assert result.gate == "undecided" and sql("SELECT count(*) FROM trials")[0][0] <= 36 + 40
