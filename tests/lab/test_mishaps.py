"""The widgets after an outage, a stop, a restart or a slip: nothing is lost, and none misleads."""

import html
import itertools
import re
import threading

import pytest

import workbench as wb
from tests.lab.pictures import listed, wait_for, words
from tests.parrot import BASELINE, CASES, parrot
from tests.scripted_api import error, last_user_text, system_text
from workbench.engine import session
from workbench.lab.suggestion import adviser_for

BOTH, METAL = "Know: fruit, metal.", "Know: metal."
DOWN = error(500, retry=False)


@pytest.fixture(autouse=True)
def scripted(api):
    api.reply = parrot


def new_lab(baseline=BASELINE, **options):
    return wb.PromptLab(CASES, baseline, progress=False, **options)


def down_for(*questions, system=""):
    def reply(request):
        is_hit = last_user_text(request).startswith(questions) and system in system_text(request)
        return DOWN if is_hit else parrot(request)

    return reply


@pytest.fixture
def stall(api):
    """Call it to have the server hang after so many more replies. `reached` says that it has."""
    released, reached = threading.Event(), threading.Event()

    def after(replies, only=lambda request: True):
        numbers = itertools.count()

        def reply(request):
            if only(request) and next(numbers) >= replies:
                reached.set()
                released.wait(60)
            return parrot(request)

        api.reply = reply

    after.reached, after.release = reached, released.set
    yield after
    released.set()


def test_an_outage_while_checking_what_passed_earns_no_star_and_is_retried(api):
    lab = new_lab()
    api.reply = down_for("fruit", system=METAL)
    lab.run(system=METAL)
    assert lab.variant is BASELINE and "★" not in words(lab)
    assert not re.search(r'class="[^"]*\bgood\b[^"]*">\s*better', lab.picture["html"])
    assert "3 cases checked" not in words(lab) and "Retry the" in words(lab)

    lab.act("type", fields={"text system": BOTH})
    api.reply = parrot
    api.requests.clear()
    wait_for(lab, "errors of r1")
    lab.act("retry", "r1")
    wait_for(lab, "broke 3")
    assert {last_user_text(request)[:5] for request in api.requests} == {"fruit"}
    assert lab.variant is BASELINE and "Retry" not in words(lab)


def test_errors_of_the_baseline_are_no_failures_and_are_retried(api):
    lab = new_lab()
    api.reply = down_for("fruit 0", "metal 0")
    lab.run()
    assert "Failures of base 7 cases" in words(lab)
    wait_for(lab, "Retry the baseline's 6 errors 6 calls")
    api.reply = parrot
    api.requests.clear()
    lab.act("retry")
    wait_for(lab, "Failures of base 8 cases")
    assert len(api.requests) == 6
    assert lab.run(system=BOTH).contrast().measured == 8


def test_a_case_whose_baseline_only_met_errors_is_still_guarded(api):
    api.reply = down_for("fruit 0")
    lab = new_lab()
    lab.run()
    api.reply = parrot
    lab.act("run", fields={"text system": METAL})
    wait_for(lab, "broke 3")
    assert lab.iteration.revisions.result("r1").contrast().measured == 8


def test_an_own_agent_is_run_again_only_where_it_met_errors():
    calls, is_down = [], True

    def agent(case, system="Know: fruit."):
        calls.append(case.id)
        if is_down and case.id == "metal-1":
            raise ValueError("down")
        return "known" if case.tags[0] in system else "no idea"

    lab = new_lab(wb.Variant("mine", task=agent))
    lab.run()
    is_down = False
    calls.clear()
    lab.run()
    assert calls == ["metal-1"] * 3


def test_a_revision_of_an_own_agent_is_priced_by_the_baselines_trials():
    def agent(case, system="Know: fruit."):
        return {"output": "no idea", "cost_usd": 0.01}

    lab = new_lab(wb.Variant("mine", task=agent), trials=1)
    lab.run()
    lab.act("type", fields={"text system": BOTH})
    wait_for(lab, "Run 22 calls, $0.22")


def breaks_held_out_fruit(request):
    is_broken = last_user_text(request) in ("fruit 3", "fruit 4") and BOTH in system_text(request)
    return "no idea" if is_broken else parrot(request)


def test_a_finished_verdict_stands_and_saving_against_it_asks(api, stall):
    lab = new_lab()
    lab.run(system=BOTH)
    api.reply = breaks_held_out_fruit
    lab.act("confirm")
    wait_for(lab, "broke 2")
    stall(0)
    lab.act("confirm")
    assert stall.reached.wait(60)
    lab.act("stop")
    wait_for(lab, "Resume confirming")
    for shown in (lab, new_lab()):
        assert "broke 2" in words(shown) and "looked at once" in words(shown)
        assert shown.variant is BASELINE

    stall.release()
    lab.act("confirm")  # this time nothing breaks
    wait_for(lab, "That earlier verdict stands")
    assert "looked at twice" in words(lab)
    for _ in range(2):
        lab.act("save")
        assert "Save r1 anyway? r1 broke 2 held-out cases" in words(lab)
    assert lab.variant is BASELINE
    lab.act("replace")
    assert lab.variant.system == BOTH


def test_confirming_resumes_after_a_stop_and_after_errors_as_one_look(api, stall):
    lab = new_lab(concurrency=1)
    lab.run(system=BOTH)
    stall(10)
    lab.act("confirm")
    assert stall.reached.wait(60)
    lab.act("stop")
    wait_for(lab, "Resume confirming")

    lab = new_lab()
    wait_for(lab, "Resume confirming 14 calls")
    last = last_user_text(api.requests[-1])
    api.reply = down_for(last)
    lab.act("confirm")
    wait_for(lab, "Retry the 2 held-out errors")
    assert lab.variant is BASELINE
    api.reply = parrot
    api.requests.clear()
    lab.act("confirm")
    wait_for(lab, "Ship r1")
    assert len(api.requests) == 2 and "looked at once" in words(lab)


def test_a_draft_outlives_edit_buttons_scripts_and_changes_to_the_baseline():
    lab = new_lab(trials=1)
    lab.run(system=BOTH)
    lab.run(system=METAL)
    lab.act("type", fields={"text system": "Know: tin."})
    for revision in ("r1", "r2"):
        lab.act("restore", revision)
    assert "1 earlier draft, never run System prompt: − fruit + tin" in words(new_lab(trials=1))
    lab.act("undo")
    lab.act("undo")
    assert lab.iteration.draft["system"] == "Know: tin."

    other = BASELINE.replace(max_tokens=60, model="claude-sonnet-5-6")
    draft = new_lab(other).iteration.draft
    assert (draft["system"], draft["model"]) == ("Know: tin.", "claude-sonnet-5-6")

    lab.act("type", fields={"text system": "Know: zinc."})
    lab.run(system=BOTH)
    lab.act("type", fields={"text system": "Know: lead."})
    lab = new_lab(BASELINE.replace(system="Know: nothing."))
    assert lab.iteration.draft["system"] == "Know: nothing."
    earlier = lab.iteration.earlier_drafts
    assert [texts["system"][6:-1] for texts in earlier.values()] == ["lead", "zinc", "tin"]
    lab.act("bring_back", next(iter(earlier)))
    assert lab.iteration.draft["system"] == "Know: lead."


def test_two_widgets_on_one_lab_lose_neither_draft():
    labs = new_lab(), new_lab()
    for lab, text in zip(labs, ("Know: tin.", "Know: zinc."), strict=True):
        lab.act("type", fields={"text system": text})
    assert [texts["system"] for texts in new_lab().iteration.earlier_drafts.values()] == [
        "Know: tin."
    ]


@pytest.mark.parametrize(
    ("typed", "accepted"),
    [("Know: fruit. Be kind.", "Know: fruit, metal. Be kind."), ("Be kind.", BOTH)],
)
def test_a_suggestion_outlives_its_cell_and_loses_no_typing(stall, typed, accepted):
    lab = new_lab(trials=1)
    lab.run()
    stall(0, only=lambda request: "edits" in str(request["output_config"]))
    lab.act("suggest")
    lab.act("type", fields={"text system": typed})
    again = new_lab(trials=1)
    assert "Asking… Stop" in words(again)
    stall.release()
    wait_for(again, "It knows no metal.")
    lab = new_lab(trials=1)
    lab.act("accept")
    assert lab.iteration.draft["system"] == accepted
    assert [texts["system"] for texts in lab.iteration.earlier_drafts.values()] == [typed]
    assert "It knows no metal." not in words(new_lab(trials=1))


def test_the_lab_shows_what_it_spent_and_what_a_revision_costs():
    prices = {
        BASELINE.model: wb.Price(input=1, output=1),
        "claude-opus-5-6": wb.Price(input=4, output=4),
    }
    lab = new_lab(prices=prices, trials=1)
    results = [lab.run(), lab.run(model="claude-opus-5-6")]
    spent = sum(result.record.spent_usd for result in results)
    assert lab.iteration.revisions.spent_usd == pytest.approx(spent)
    shown = words(new_lab(prices=prices, trials=1))
    assert "4.0×" in shown and "per 1,000 trials" in shown
    assert float(re.search(r"\$([\d.]+) spent so far", shown)[1]) == pytest.approx(spent, rel=0.05)


def test_a_hang_is_named_and_stop_ends_a_loop_of_runs(api, stall, monkeypatch):
    monkeypatch.setattr(session, "SILENCE_S", 0.3)
    lab = new_lab(concurrency=1, trials=1)
    lab.run()
    api.requests.clear()
    stall(3)

    def press_stop():
        stall.reached.wait(60)
        wait_for(lab, "no reply for")
        shown.append(words(lab))
        lab.act("stop")

    shown = []
    threading.Thread(target=press_stop).start()
    with pytest.raises(KeyboardInterrupt, match="Stopped"):
        for system in (BOTH, METAL):
            lab.run(system=system)
    assert len(api.requests) == 4 and "no errors" not in shown[0]


def test_the_labeler_finds_its_labels_or_says_where_they_are():
    def labeler(answer):
        agent = wb.Variant("mine", task=lambda case: f"{case.tags[0]} {answer}")
        cases = [case.replace(expected=None, must_include=["fruit"]) for case in CASES]
        return wb.Labeler(wb.run(cases, agent, name="week", progress=False), passes=4)

    first = labeler("today")
    for place in range(3):
        first.act("label", f"fail {place}")
    assert "3 of 14 labelled" in words(labeler("today"))
    later = words(labeler("tomorrow"))
    assert "0 of 14 labelled" in later
    there = eval(re.search(r"wb\.Labeler\(.*?\)\)", later)[0])
    assert "3 of 15 labelled" in words(there) and "earlier run" not in words(there)


def explorer():
    others = [
        BASELINE.replace(name=name, system=text) for name, text in (("a", METAL), ("b", "No."))
    ]
    return wb.Explorer(wb.compare(CASES, BASELINE, *others, progress=False))


def test_the_explorer_finds_each_reason_as_shown_and_keeps_ticks_across_variants():
    widget = explorer()
    for case_id in ("fruit-0", "metal-0"):
        row = re.search(f'(?s)data-case="{case_id}".*?"wb-reason">(.*?)<', widget.picture["html"])
        widget.act("type", fields={"search": f"{html.unescape(row[1])[:-3]}…"})
        assert case_id in listed(widget)
        widget.act("select", case_id)
        widget.act("clear")
    widget.act("type", fields={"tag": "fruit"})
    widget.act("type", fields={"variant": "b"})
    assert widget.selected == ["fruit-0", "metal-0"] and len(listed(widget)) == 5


def test_a_saved_mix_of_states_is_compared_as_what_it_was():
    widget = wb.Explorer(wb.run(CASES, BASELINE, progress=False))
    for case_id in ("fruit-0", "fruit-1", "metal-0", "metal-1", "metal-2"):
        widget.act("select", case_id)
    widget.act("save")
    fixed = BASELINE.replace(name="fixed", system=BOTH)
    result = wb.compare(wb.load_cases("data/selected.jsonl"), BASELINE, fixed, progress=False)
    assert (result.contrast().measured, result.contrast().was_passing) == (3, 2)


def test_a_retest_of_errors_is_no_good_news(api):
    widget = wb.Explorer(wb.run(CASES, BASELINE, trials=1, progress=False))
    api.reply = lambda request: DOWN
    widget.act("select", "fruit-0")
    widget.act("retest")
    wait_for(widget, "1 of 1 trial of the retest ended in an error, so retest again")
    assert "scripted failure" in words(widget) and "wb-message good" not in widget.picture["html"]


def test_failures_of_an_own_agent_stay_on_the_stated_cloud_whatever_model_is_swapped_in():
    mine = wb.Variant("mine", task=str, model="claude-sonnet-5-6")
    assert adviser_for(mine, {"bedrock": {}}).startswith("bedrock:")
