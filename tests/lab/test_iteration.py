"""Iterating on a prompt from a script: what the prompt lab does, without the widget."""

import itertools
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import workbench as wb
from tests.conftest import REPOSITORY
from tests.parrot import BASELINE, CASES, HAIKU, parrot
from tests.scripted_api import error, last_user_text, system_text
from workbench.studies.estimate import estimate_design

BOTH = "Know: fruit, metal."
HELD_OUT = {case.input for case in CASES if case.split == "test"}


@pytest.fixture(autouse=True)
def scripted(api):
    api.reply = parrot


def lab(cases=CASES, baseline=BASELINE, **options):
    return wb.Iteration(cases, baseline, progress=False, **options)


def asked(api):
    return [(system_text(request), last_user_text(request)) for request in api.requests]


def ids_of(result, variant):
    return {t.id for t in result.trials if t.variant == variant and t.purpose == "measure"}


def test_revisions_share_one_baseline_sample_drawn_after_the_selection(api):
    selecting = lab().run()
    first = lab().run(system=BOTH)
    api.requests.clear()
    second = lab().run("terse", system="fruit metal")
    assert len(ids_of(first, "base")) == 8 * 3
    assert ids_of(first, "base") == ids_of(second, "base")
    assert not ids_of(first, "base") & ids_of(selecting, "base")
    assert {system for system, _ in asked(api)} == {"fruit metal"}
    kinds = [question.split()[0] for _, question in asked(api)]
    assert [kind for kind, _ in itertools.groupby(kinds)] == ["metal", "fruit"]


def test_the_estimate_is_what_a_revision_that_breaks_nothing_costs(api):
    iteration = lab()
    iteration.run()
    iteration.edit({"system": BOTH})
    api.requests.clear()
    estimate = estimate_design(iteration.next_design())
    iteration.run()
    assert estimate.calls == len(api.requests)


def test_every_revision_is_there_for_a_new_process_and_any_two_compare(api):
    lab().run("both", system=BOTH)
    lab().run(system="Know: metal.")
    api.requests.clear()
    revisions = lab().revisions
    assert list(revisions.all) == ["both", "r2"]
    assert revisions.result("both").regressed == []
    assert sorted(revisions.result("r2").regressed) == ["fruit-0", "fruit-1", "fruit-2"]
    assert wb.load_run("base-lab/both").delta == 1
    between = revisions.compare("both", "r2").contrast()
    assert (between.delta, between.comparable, between.was_passing) == (0, 8, 0)
    assert lab().variant.system == BOTH, "a revision that broke cases is no winner"
    assert not api.requests


def test_held_out_cases_run_only_when_confirming_and_afresh_each_time(api):
    iteration = lab(concurrency=1)
    iteration.run(system=BOTH)
    assert not HELD_OUT & {question for _, question in asked(api)}
    for looked in ("once", "twice"):
        api.requests.clear()
        result = iteration.confirm()
        assert Counter(question for _, question in asked(api)) == dict.fromkeys(HELD_OUT, 6)
        assert len(list(itertools.groupby(system for system, _ in asked(api)))) > 12
        assert f"1 revision tried; held-out cases looked at {looked}." in result.record.notes
    assert "looked at twice" in lab(name="another").revisions.tally
    assert "looked at twice" in lab().revisions.result("r1").record.notes[0]


def test_with_no_split_a_case_keeps_its_side_as_the_suite_grows():
    cases = [wb.Case(id=n, input="fruit", expected="known") for n in range(200)]
    few, many = ({c.id for c in lab(cases[:size]).held_out} for size in (40, 200))
    assert few == {case_id for case_id in many if int(case_id) < 40}
    assert 40 < len(many) < 80
    with pytest.raises(wb.InputError, match="No case is held out"):
        lab(cases[:3]).confirm("r1")


def test_a_failing_case_dataset_is_not_selected_again(api):
    run = wb.run(CASES, BASELINE, progress=False)
    api.requests.clear()
    iteration = lab(run.failing())
    assert {t.case_id for t in iteration.selecting_result().trials} == {
        case.id for case in CASES if case.split == "dev"
    }
    result = iteration.run(system=BOTH)
    assert sum(system == BASELINE.system for system, _ in asked(api)) == 8 * 3
    assert not ids_of(result, "base") & ids_of(run, "base")


def test_a_revision_whose_process_was_killed_is_there_to_resume(api):
    lab().run(system="fruit metal")
    script = f"""import sys; sys.path.append({str(REPOSITORY)!r})
from tests.parrot import *
wb.Iteration(CASES, BASELINE, concurrency=1).run(system={BOTH!r})"""

    def kill_at_the_sixth(request):
        if len(api.requests) == 6:
            process.kill()
            process.wait()
        return parrot(request)

    api.requests.clear()
    api.reply = kill_at_the_sixth
    process = subprocess.Popen([sys.executable, "-c", script])
    assert process.wait() < 0
    revisions = lab().revisions
    assert [standing.has_ended for standing in revisions.standings] == [True, False]
    assert revisions.result("r2").summary("r2").trials == 5
    assert lab().run().summary("r2").replayed == 5


def test_an_outage_selects_no_failing_cases(api):
    api.reply = lambda request: error(500, retry=False)
    assert lab().run(system=BOTH).summary().errors == 33
    assert not lab().has_failures
    api.reply = parrot
    assert lab().run().contrast().was_passing == 3


def test_a_changed_suite_keeps_the_old_revisions_but_not_their_figures():
    lab().run(system=BOTH)
    changed = lab(CASES[1:])
    assert not changed.revisions.standing("r1").is_current
    assert changed.variant is BASELINE
    assert changed.run().contrast().candidate == "r2"


def test_a_draft_that_cannot_run_is_kept_but_is_no_revision(api):
    lab().run()
    api.requests.clear()
    with pytest.raises(wb.InputError, match="polcy"):
        lab().run(prompt="{input} {polcy}")
    with pytest.raises(wb.InputError, match="Did you mean 'system'"):
        lab().run(sytem="x")
    with pytest.raises(wb.InputError, match="'base' is taken"):
        lab().run("base", prompt="Q: {input}")
    assert (lab().draft["prompt"], lab().revisions.all, api.requests) == ("Q: {input}", {}, [])


def test_examples_are_edited_as_turns(api):
    awkward = ("Two lines,\nassistant: not a turn", "{\n    1\n}")
    iteration = lab(baseline=BASELINE.replace(examples=[awkward]))
    iteration.run(examples=iteration.draft["examples"] + "\nUser: tin\nAssistant: known\n")
    sent = [turn["content"] for turn in api.requests[-1]["messages"]]
    assert sent[:4] == [*awkward, "tin", "known"]
    with pytest.raises(wb.InputError, match="starts with 'assistant:'"):
        iteration.run(examples="user: tin")


CALLS = []


def own_agent(case, system="Know: fruit."):
    CALLS.append(system)
    return "known" if case.input.split()[0] in system else "no idea"


@pytest.mark.parametrize(("version", "redrawn"), [(1, set()), (None, {"Know: fruit."})])
def test_a_task_is_edited_through_its_text_parameters(version, redrawn):
    """Only a version can say that the baseline's sample still holds."""
    baseline = wb.Variant("mine", task=own_agent, version=version)
    assert lab(baseline=baseline).run(system=BOTH).delta == 1
    CALLS.clear()
    lab(baseline=baseline).run(system="fruit metal")
    assert set(CALLS) == {"fruit metal"} | redrawn
    assert lab(baseline=baseline).variant.version == baseline.version


def look_up(term: str):
    """Find a term."""


def test_the_winner_goes_to_a_prompt_file_that_gives_it_back(api):
    baseline = BASELINE.replace(tools=[look_up])
    iteration = lab(baseline=baseline)
    system = f"{BOTH}\n  yes: no # Łódź 東京\n"
    iteration.run(system=system, model="claude-sonnet-5-6", **{"tool look_up": "Define a word."})
    assert api.requests[-1]["tools"][0]["description"] == "Define a word."
    assert wb.load_prompt(iteration.save("prompts/best.yaml"), baseline) == iteration.variant
    with pytest.raises(wb.InputError, match=r"End the file's name in \.yaml"):
        iteration.save("best.txt")
    iteration.run(model=HAIKU, **{"tool look_up": "Find a term."})
    assert iteration.save("best.txt", "r2").read_text(encoding="utf-8") == system
    assert lab(baseline=baseline).variant.name == "r2"


def test_saving_replaces_only_the_labs_own_files():
    iteration = lab()
    iteration.run(system=BOTH)
    Path("experiment.yaml").write_text("mine")
    with pytest.raises(wb.InputError, match="did not write"):
        iteration.save("experiment.yaml")
    assert Path("experiment.yaml").read_text() == "mine"
    iteration.run(system="fruit metal")
    for name in ("best.yaml", "best.md"):
        assert iteration.save(name, "r1") == iteration.save(name, "r2")
    Path("best.md").write_text("edited by hand")
    with pytest.raises(wb.InputError, match="did not write"):
        iteration.save("best.md")
    assert iteration.save("best.md", overwrite=True).read_text() == "fruit metal"


@pytest.mark.parametrize(
    ("text", "problem"),
    [("", "not a prompt file"), ("system: 12", "in quotes"), ("sytem: x", "Did you mean 'system'")],
)
def test_a_wrong_prompt_file_is_refused(text, problem):
    Path("prompt.yaml").write_text(text)
    with pytest.raises(wb.InputError, match=rf"prompt\.yaml.*{problem}"):
        wb.load_prompt("prompt.yaml", BASELINE)


def test_a_suggestion_reads_no_held_out_case_and_changes_nothing_by_itself(api):
    iteration = lab()
    iteration.run(system="Know: fruit!")
    iteration.confirm("r1")
    api.requests.clear()
    suggestion = iteration.start_suggesting("r1").result()
    assert suggestion.texts == {"system": "Know: fruit, metal!"}
    assert (suggestion.themes, len(api.requests)) == (("Unknown metals",), 8 + 2)
    assert not any(held in question for _, question in asked(api) for held in HELD_OUT)
    assert iteration.draft["system"] == "Know: fruit!"


def test_an_adviser_that_answers_in_prose_is_quoted(api):
    iteration = lab()
    iteration.run()
    api.reply = lambda request: "Happy to help!"
    with pytest.raises(wb.InputError, match=r"(?s)no usable reply.*Happy to help.*adviser="):
        iteration.start_suggesting(None).result()


def test_a_suggestion_that_quotes_what_is_not_there_is_an_error():
    iteration = lab()
    iteration.run(system="Know nothing.")
    with pytest.raises(wb.WorkbenchError, match="no usable reply"):
        iteration.start_suggesting("r1").result()


def test_a_revision_is_only_promising_until_it_is_confirmed():
    iteration = lab()
    assert repr(iteration.run("fix", system=BOTH)).startswith("Promising")
    assert repr(wb.load_run(f"{iteration.name}/fix")).startswith("Promising")
