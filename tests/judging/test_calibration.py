"""Human labels, and when they make a judge trusted."""

import json
from pathlib import Path

import pytest

import workbench as wb
from tests.helpers import HAIKU, sql
from tests.scripted_api import system_text
from tests.scripted_judge import JUDGE, QUIET, fair, judged, ruling, section, writer
from workbench.judging.labels import (
    labels_of,
    remove_label,
    review_queue,
    running_agreement,
    save_label,
)
from workbench.records.labels import is_held_out

HELD_OUT = [f"h{n}" for n in range(400) if is_held_out(f"h{n}")]
TUNING = [f"h{n}" for n in range(400) if not is_held_out(f"h{n}")]


def label_file(groups, ids=HELD_OUT, **fields):
    """`groups` gives how many outputs start with each word, and their label."""
    kinds = [kind for kind, number in groups.items() for _ in range(number)]
    rows = [
        {"id": name, "input": name, "output": f"{word} {name}", "label": label, **fields}
        for name, (word, label) in zip(ids, kinds, strict=False)
    ]
    Path("labels.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return "labels.jsonl"


def truth(item):
    return "pass" if item.trial.output.startswith("good") else "fail"


@pytest.mark.parametrize(
    ("groups", "trusted"),
    [
        (
            {("good", "pass"): 19, ("poor", "pass"): 1, ("poor", "fail"): 8, ("good", "fail"): 2},
            True,
        ),
        ({("good", "pass"): 19, ("poor", "fail"): 10}, False),
        ({("good", "pass"): 40, ("poor", "fail"): 9}, False),
        ({("good", "pass"): 16, ("poor", "pass"): 4, ("poor", "fail"): 10}, False),
        ({("good", "pass"): 60, ("poor", "fail"): 7, ("good", "fail"): 3}, False),
    ],
    ids=["just enough", "29 labels", "9 failures", "87% agreement", "70% caught"],
)
def test_trust_takes_enough_labels_agreement_and_recall(api, groups, trusted):
    api.reply = fair
    assert wb.calibrate(label_file(groups), JUDGE, **QUIET).trusted is trusted
    assert judged(1).record.judges[0].trusted is trusted


PERFECT = {("good", "pass"): 20, ("poor", "fail"): 10}


def test_a_new_prompt_or_model_starts_untrusted_and_a_new_name_does_not(api):
    api.reply = fair
    wb.calibrate(label_file(PERFECT), JUDGE, **QUIET)
    changes = [{"name": "renamed"}, {"criterion": "Fine."}, {"model": HAIKU}, {"sees": []}]
    standings = [judged(1, JUDGE.replace(**change)).record.judges[0] for change in changes]
    assert [info.trusted for info in standings] == [True, False, False, False]


def test_labels_from_a_model_or_that_could_have_tuned_the_judge_give_no_trust(api):
    api.reply = fair
    by_model = wb.calibrate(label_file(PERFECT, labelled_by="model"), JUDGE, **QUIET)
    assert (by_model.held_out.accuracy, by_model.trusted) == (1, False)
    assert "do not count toward trust" in repr(by_model)
    tuned = wb.calibrate(label_file(PERFECT, TUNING), JUDGE, **QUIET)
    assert not tuned.trusted and "No labelled case is held out" in repr(tuned)
    leaky = JUDGE.replace(examples=[{"output": f"good {HELD_OUT[0]}", "verdict": "pass"}])
    found = wb.calibrate(label_file(PERFECT), leaky, **QUIET)
    assert (found.held_out.count, found.trusted) == (29, False)


def test_a_judge_error_counts_against_the_judge(api):
    api.reply = lambda r: "Hmm." if section(r, "answer").startswith("odd") else fair(r)
    found = wb.calibrate(label_file(PERFECT | {("odd", "fail"): 5}), JUDGE, **QUIET)
    assert (found.held_out.recall, found.trusted) == (10 / 15, False)


def test_two_prompts_are_compared_on_the_same_labels(api):
    api.reply = lambda r: fair(r) if "<example_answer>" in system_text(r) else ruling("pass")
    ids = [f"h{n}" for n in range(200)]
    path = label_file({("good", "pass"): 100, ("poor", "fail"): 100}, ids)
    first = wb.calibrate(path, JUDGE, **QUIET)
    assert {graded.item.trial.case_id for graded in first.disagreements} == {*ids[100:]} & {*TUNING}
    examples = first.examples(2)
    assert [(e["verdict"], e["input"] in TUNING) for e in examples] == [
        ("fail", True),
        ("pass", True),
    ]
    both = wb.calibrate(path, JUDGE, JUDGE.replace(examples=examples), **QUIET)
    assert (both.differences["judge 2"].verdict, both.trusted) == ("better", True)
    assert len(api.requests) == 2 * 200


def test_the_review_sample_is_every_failure_and_ten_passes(api):
    api.reply = fair
    result = judged(50, variant=writer(is_good=lambda n: n >= 10), name="week")
    queue = review_queue(result)
    chances = sorted((item.trial.passed, item.probability) for item in queue)
    assert chances == [(False, 1)] * 10 + [(True, 0.25)] * 10
    assert [item.key for item in review_queue(wb.load_run("week"))] == [i.key for i in queue]


def test_the_queue_has_ten_distinct_passes_and_is_the_same_when_the_task_runs_again():
    def queue():
        agent = wb.Variant("mine", task=lambda case: "no" if case.id == "c0" else "yes")
        cases = [wb.Case(id=f"c{n}", input="Yes?", expected="yes") for n in range(13)]
        result = wb.run(cases, agent, trials=5, progress=False)
        return [(item.trial.case_id, item.trial.passed) for item in review_queue(result)]

    first = queue()
    assert sorted(passed for _, passed in first) == [False] + [True] * 10
    assert len(set(first)) == 11
    assert queue() == first


def test_labels_belong_to_an_output_and_outlast_every_judge(api):
    api.reply = fair
    result = judged(4)
    item = next(item for item in review_queue(result) if item.trial.passed)
    assert running_agreement(result) is None
    save_label(result, item, "fail", note="Too curt")
    api.reply = lambda request: ruling("pass")
    later = wb.regrade(judged(4), JUDGE.replace(criterion="Fine."), **QUIET)
    assert [(own.label, own.note) for own in labels_of(later).values()] == [("fail", "Too curt")]
    assert labels_of(judged(4, variant=writer("other"))) == {}
    assert sql("SELECT label FROM labels WHERE graded_by = 'human'") == [("fail",)]
    assert running_agreement(result).recall == 0
    remove_label(result, item)
    assert labels_of(result) == {}


def test_reviewing_a_run_brings_its_card_up_to_date_at_no_cost(api):
    api.reply = fair
    result = judged(140, name="reviewed")
    for item in review_queue(result, passes=70):
        save_label(result, item, truth(item))
    assert "trusted: agrees with" in result.to_markdown()
    assert wb.load_run("reviewed").record.judges[0].trusted
    assert len(api.requests) == 140
    assert wb.calibrate(result, **QUIET).held_out.kappa == 1


def test_a_label_on_a_trial_with_two_judges_tests_neither(api):
    api.reply = fair
    result = judged(20, graders=[JUDGE, JUDGE.replace(name="tone", criterion="Polite.")])
    for item in review_queue(result):
        save_label(result, item, truth(item))
        save_label(result, item, truth(item), check="tone")
    assert ["not yet" in info.standing for info in result.record.judges] == [True, False]


def test_labels_are_imported_whole_or_not_at_all(api):
    api.reply = fair
    result, path = judged(3), Path("labels.csv")
    path.write_text("Case ID;Label;Note\nc0;FALSE;Curt\nc9;pass;\nc1;;\n")
    with pytest.raises(wb.InputError, match=r"line 3: the run has no case 'c9'"):
        wb.import_labels(result, path)
    assert labels_of(result) == {}
    path.write_text(path.read_text().replace("c9", "c2"))
    assert wb.import_labels(result, path) == 2
    path.write_text("case_id,label,labelled_by\nc0,pass,model\n")
    wb.import_labels(result, path)
    assert [own.label for own in labels_of(result).values()] == ["fail", "pass"]
