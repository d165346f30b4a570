"""The widgets through their actions, with no browser, and their static views."""

import re
import threading
import time
from pathlib import Path

import pandas as pd
import pytest

import workbench as wb
from tests.conftest import DUMMY_KEY
from tests.lab.pictures import listed, wait_for, words
from tests.parrot import BASELINE, CASES, parrot
from tests.scripted_api import error, last_user_text
from workbench.judging.labels import labels_of
from workbench.lab.advice import fewest_gains

METALS = BASELINE.replace(name="metals", system="Know: metal.")


@pytest.fixture(autouse=True)
def scripted(api):
    api.reply = parrot


def explorer():
    return wb.Explorer(wb.compare(CASES, BASELINE, METALS, name="swap", progress=False))


@pytest.mark.parametrize(
    ("fields", "found"),
    [
        ({"search": "FRUIT 3"}, ["fruit-3"]),
        ({"state": "regressed", "split": "test"}, ["fruit-3", "fruit-4"]),
        ({"tag": "metal", "split": "test", "check": "expected"}, ["metal-8", "metal-9"]),
        ({"search": "idea metal-1"}, ["metal-1"]),
        ({"search": "pear"}, []),
    ],
)
def test_search_and_filters_narrow_the_grid(fields, found):
    widget = explorer()
    widget.act("type", fields=fields)
    assert listed(widget) == found
    widget.act("clear")
    assert len(listed(widget)) == len(CASES)


def test_a_retest_draws_fresh_trials_of_the_selected_cases_and_changes_no_rate(api):
    widget = explorer()
    before = wb.load_run("swap").to_dict()
    api.requests.clear()
    widget.act("select", "metal-2")
    wait_for(widget, "Retest 6 calls")
    widget.act("retest")
    wait_for(widget, "On fresh trials: 1 rose")
    assert [request["messages"][0]["content"] for request in api.requests] == ["metal 2"] * 6
    assert wb.load_run("swap").to_dict() == before
    assert "metal-2 ✗✗✗ retests 0/3 ✓✓✓ retests 3/3" in words(wb.Explorer(wb.load_run("swap")))


def test_selected_cases_are_saved_to_a_new_file_only():
    widget = explorer()
    widget.act("select_all", fields={"tag": "fruit"})
    widget.act("save", fields={"file": "broke.jsonl"})
    saved = wb.load_cases("broke.jsonl")
    assert [case.id for case in saved] == [f"fruit-{n}" for n in range(5)]
    assert {case.selected_by.was for case in saved} == {"failing"}
    widget.act("save")  # a double click
    assert "Saved 5 cases" in words(widget)
    widget.act("select", "fruit-0")
    with pytest.raises(wb.InputError, match="exists already"):
        widget.act("save")
    assert "broke.jsonl exists already" in words(widget)


def test_recorded_results_can_be_explored_but_not_retested():
    rows = [
        {"variant": variant, "case_id": f"{n:03}", "trial": 1, "passed": variant == "a"}
        for variant in "ab"
        for n in range(45)
    ]
    widget = wb.Explorer(wb.load_trials(pd.DataFrame(rows)))
    widget.act("type", fields={"variant": "b"})
    widget.act("page", "2")
    assert listed(widget) == ["040", "041", "042", "043", "044"]
    widget.act("step", "1")
    assert "✗ failed b , trial 1" in words(widget)
    with pytest.raises(wb.InputError, match="no agent to retest"):
        widget.act("retest")


def test_the_lab_claims_a_ship_only_on_held_out_cases():
    cases = [*CASES, *(c.replace(id=f"{c.id}b", split="test") for c in CASES if "metal" in c.tags)]
    lab = wb.PromptLab(cases, BASELINE, progress=False)
    lab.run(system="Know: fruit, metal.")
    assert "Promising: mends all" in words(lab)
    assert "unlikely to prove" not in words(lab)
    lab.act("confirm")
    wait_for(lab, "Ship r1")
    assert "Next: Save r1 as the winner" in words(lab)
    assert "1 revision tried; held-out cases looked at once" in words(lab)


def improved(**options):
    lab = wb.PromptLab(CASES, BASELINE, progress=False, **options)
    lab.run(system="Know: fruit, metal.")
    return lab


def test_too_few_held_out_failures_are_foreseen_and_have_a_next_step():
    lab = improved(trials=1)
    assert "takes 4 cases that improve, and about 3 of the 4 held out should fail" in words(lab)
    lab.act("confirm")
    wait_for(lab, "Too few failures to tell: base failed 2 of 4 held-out cases")
    assert "you can save r1. wb.compare(cases, baseline, lab.variant)" in words(lab)


@pytest.mark.parametrize("cases", [6, 9, 20, 60])
def test_the_fewest_gains_are_those_that_a_comparison_needs(cases):
    def verdict(gains):
        rows = [
            {"variant": name, "case_id": n, "trial": 1, "passed": name == "b" or n >= gains}
            for name in "ab"
            for n in range(cases)
        ]
        return wb.load_trials(pd.DataFrame(rows)).compare("a", "b").verdict

    assert verdict(fewest_gains(cases, 1)) == "better" != verdict(fewest_gains(cases, 1) - 1)


def test_a_stopped_run_gives_no_verdict(api):
    lab = wb.PromptLab(CASES, BASELINE, progress=False)
    lab.run()
    released = threading.Event()

    def stall_on_fruit(request):
        if "fruit" in last_user_text(request):
            released.wait(60)
        return parrot(request)

    api.reply = stall_on_fruit
    lab.act("run", fields={"text system": "Know: fruit, metal."})
    wait_for(lab, "r1: 24 passed of 24")
    assert "better" not in words(lab)
    lab.act("stop")
    wait_for(lab, "Next: Finish r1")
    released.set()
    assert "0% → 100% so far" in words(lab)
    assert "better" not in words(lab)


def test_the_users_file_is_replaced_only_as_it_was_shown():
    lab, file = improved(), Path("prompt.md")
    file.write_text("Mine.")
    lab.act("save", fields={"file": "prompt.md"})
    assert re.search("<del>Mine", lab.picture["html"])
    lab.act("save")
    assert file.read_text() == "Mine."
    file.write_text("Newer.")
    lab.act("replace")
    assert file.read_text() == "Newer."
    lab.act("replace")
    assert file.read_text() == "Know: fruit, metal."


def test_the_notice_after_saving_gives_lines_that_work():
    lab = improved()
    lab.act("save")
    call = re.search(r"wb\.load_prompt\(.*?, baseline\)", words(lab))[0]
    assert eval(call, {"wb": wb, "baseline": BASELINE}) == lab.variant
    lab.act("save", fields={"file": "best.txt"})
    line = re.search(r"system_file: \S+", words(lab))[0]
    wb.Dataset(CASES).save("cases.jsonl")
    variant = f"- name: a\n  model: {BASELINE.model}\n  {line}"
    Path("try.yaml").write_text(f"cases: cases.jsonl\nvariants:\n{variant}")
    assert wb.load_experiment("try.yaml").variants[0].system == lab.variant.system


def test_a_click_is_answered_while_a_revision_loads_and_the_last_one_asked_for_shows(monkeypatch):
    lab, released = improved(), threading.Event()
    lab.run(system="Know: metal.")
    load = lab.iteration.to_improve
    monkeypatch.setattr(lab.iteration, "to_improve", lambda r: released.wait(60) and load(r))
    lab.act("show", "r1")
    assert "Loading r1" in words(lab)
    lab.act("type", fields={"against": "r2"})
    released.set()
    wait_for(lab, "r2 → r1")
    lab.act("show", "nothing")
    wait_for(lab, "There is no revision 'nothing'")
    assert "r2 → r1" in words(lab)


def test_the_lab_says_why_a_draft_cannot_run_and_reset_can_be_undone():
    lab = wb.PromptLab(CASES, BASELINE, progress=False)
    lab.run()
    lab.act("type", fields={"text prompt": "{input} {polcy}"})
    wait_for(lab, "the prompt wants {polcy}")
    assert words(lab).count("the prompt wants") == 1
    lab.act("restore")
    assert "No change yet" in words(lab)
    lab.act("undo")
    assert lab.iteration.draft["prompt"] == "{input} {polcy}"


def test_an_edit_that_was_taken_back_can_be_made_again_and_run():
    lab = wb.PromptLab(wb.run(CASES, BASELINE, progress=False).failing(), BASELINE)
    for system in ("Know: metal.", BASELINE.system):
        lab.act("type", fields={"text system": system})
    time.sleep(0.6)  # the first edit's price would have been worked out by now
    lab.act("type", fields={"text system": "Know: metal."})
    wait_for(lab, "trials to run")
    assert "Cannot run" not in words(lab)


def test_a_model_that_takes_no_effort_clears_the_effort():
    lab = wb.PromptLab(CASES, BASELINE.replace(model="claude-sonnet-5-6", effort="high"))
    lab.act("type", fields={"text model": "claude-haiku-4-5"})
    assert (lab.iteration.draft["model"], lab.iteration.draft["effort"]) == ("claude-haiku-4-5", "")


def test_a_fault_in_the_background_is_shown_without_the_key(api):
    api.reply = lambda request: error(401, f"bad key {DUMMY_KEY}")
    lab = wb.PromptLab(CASES, BASELINE)
    lab.act("run")
    wait_for(lab, "Dismiss")
    assert isinstance(lab.error, wb.FatalError)
    assert "Run the baseline" in words(lab)
    assert DUMMY_KEY not in lab.picture["html"] + lab._repr_html_()


def test_a_lab_made_again_takes_over_the_run_of_the_last(api):
    api.reply = lambda request: time.sleep(0.5) or parrot(request)
    wb.PromptLab(CASES, BASELINE, concurrency=1).act("run")
    again = wb.PromptLab(CASES, BASELINE, concurrency=1)
    again.act("stop")
    wait_for(again, "Run the baseline")
    assert len(api.requests) < 33


def test_the_queue_is_every_failure_and_ten_passes():
    cases = [c.replace(id=f"{c.id}-{n}") for c in CASES for n in range(3)]
    labeler = wb.Labeler(wb.run(cases, BASELINE, trials=1, progress=False))
    assert "0 of 40 labelled" in words(labeler)
    for place in range(40):
        labeler.act("label", f"fail {place}")
    assert (labeler.agreement.accuracy, labeler.agreement.recall) == (0.75, 0.75)
    assert "Nothing is left" in words(labeler)


def test_a_key_pressed_twice_labels_no_unseen_output_and_undo_restores_a_label():
    run = wb.run(CASES, BASELINE, trials=1, progress=False)
    labeler = wb.Labeler(run)
    labeler.act("label", "pass 0")
    labeler.act("label", "pass 0")
    labeler.act("step", "-1")
    labeler.act("type", fields={"note": "on second thought"})
    labeler.act("label", "fail 0")
    labeler.act("undo")
    assert [(said.label, said.note) for said in labels_of(run).values()] == [
        ("pass", "on second thought")
    ]


def test_the_labeler_shows_the_criterion_but_not_the_judges_reason(api):
    ruling = '{"explanation": "far too curt", "verdict": "fail", "confidence": 1}'
    api.reply = lambda request: ruling if "output_config" in request else parrot(request)
    judge = wb.Judge("The answer is polite.", model="claude-sonnet-5-6")
    run = wb.run(CASES[:1], METALS.replace(system="fruit"), graders=[judge], progress=False)
    labeler = wb.Labeler(run)
    assert "The answer is polite." in words(labeler)
    assert not re.search("curt|metals", labeler.picture["html"] + labeler._repr_html_())
    labeler.act("label", "pass 0")
    assert re.search("disagreed .* from metals.* far too curt", words(labeler))


@pytest.mark.parametrize("widget", [wb.Explorer, wb.Labeler])
def test_what_is_not_a_result_is_refused(widget):
    with pytest.raises(wb.InputError, match="is not a result"):
        widget(Path("results.csv"))


def test_optimize_shows_revisions_as_they_come_and_hands_over_when_stopped(api):
    released, asked_again, asked = threading.Event(), threading.Event(), []

    def adviser(texts, failures):
        asked.append(texts["system"])
        if len(asked) == 2:
            asked_again.set()
            released.wait(60)
        return wb.Edit({"system": f"{texts['system']} {failures[0].case_id.split('-')[0]}"})

    birds = [wb.Case(id=f"bird-{n}", input=f"bird {n}", expected="known") for n in range(6)]
    lab = wb.PromptLab([*CASES, *birds], BASELINE, adviser=adviser, max_trials=200)
    wait_for(lab, "Optimize up to 200 calls, $")
    lab.act("optimize")
    lab.act("optimize")  # a double click
    wait_for(lab, "base-edit-1 kept by Optimize")
    assert asked_again.wait(60)
    assert "1 edit tried, 1 kept" in words(lab)
    with pytest.raises(wb.InputError, match="already running"):
        lab.iteration.start()
    lab.act("take_over")
    wait_for(lab, "The last search is unfinished")
    released.set()
    assert lab.iteration.draft["system"] == asked[1] and lab.variant is BASELINE
    assert not lab.iteration.revisions.looks

    lab.act("optimize")
    wait_for(lab, "Held-out cases · base → base-edit-2")
    assert {"metal", "bird"} <= set(lab.variant.system.split())
    again = wb.PromptLab([*CASES, *birds], BASELINE)
    assert "Ship base-edit-2" in words(again) and "Run the baseline" in words(again)
    assert again.variant == lab.variant


def test_suggest_reads_the_shortfalls_of_a_score(api):
    def stars(case, trial):
        return 5 if trial.output == "known" else 2

    cases = [wb.Case(id=case.id, input=case.input, split=case.split) for case in CASES]
    lab = wb.PromptLab(cases, BASELINE, graders=[wb.Metric(stars, range=(1, 5))], progress=False)
    lab.run()
    lab.act("suggest")
    wait_for(lab, "It knows no metal.")
