"""Scores are compared as scores, and each check is guarded by itself."""

import json

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.benchmarks import scores
from tests.helpers import answering, saved, words
from tests.test_command_line import workbench

BROKEN = [f"c{n}" for n in range(5, 10)]


def cases(count):
    return [wb.Case(id=f"c{n}", input=f"c{n}") for n in range(count)]


def stars(case, trial):
    return float(trial.output)


def share(case, trial):
    return float(trial.output) / 5


STARS = wb.Metric(stars, range=(1, 5))


def rated(old, new, count=80, graders=(STARS,), study=wb.compare, **options):
    sides = answering("old", old), answering("new", new)
    return study(cases(count), *sides, graders=list(graders), **options)


@pytest.mark.parametrize("options", [{}, {"trials": "auto"}, {"study": wb.check_regressions}])
def test_a_fall_from_five_to_three_is_worse_on_its_own_scale(options):
    result = rated("5", "3", **options)
    score = result.scores["stars"]
    assert (score.baseline, score.candidate, score.delta) == (5, 3, -2)
    assert score.interval[0] <= -2 <= score.interval[1] < 0
    assert (score.verdict, result.gate, result.decision) == ("worse", "fail", "keep")
    assert "Keep old: new is 2.00 worse in stars" in words(result)


def test_a_plain_grader_s_number_is_a_score_too_in_every_view(tmp_path):
    result = rated("5", "3", graders=[share], name="fell")
    assert result.scores["share"].beyond.verdict == "worse"
    assert result.to_dict()["comparisons"][0]["scores"]["share"]["delta"] == pytest.approx(-0.4)
    junit = result.to_junit(tmp_path / "junit.xml").read_text()
    for view in (words(wb.load_run("fell")), result.to_markdown(), result._repr_html_(), junit):
        assert "went from 1 to 0.6" in view
    assert "baseline: share" not in words(result)


def test_numbers_that_were_all_zero_or_one_have_a_mean_all_the_same():
    assert rated("5", "5", 10, graders=[share]).scores["share"].delta == 0


def test_a_better_score_ships_unless_it_is_advisory_and_low_may_be_good():
    assert rated("3", "4", 20).decision == "ship"
    low = wb.Metric(stars, (1, 5), lower_is_better=True)
    assert rated("4", "3", 20, graders=[low]).scores["stars"].verdict == "better"
    graders = [STARS, wb.checks.length(max=1)]
    for old, new in (("3", "5"), ("5", "3")):
        result = rated(old, new, 40, graders=graders, gate={"stars": "advisory"})
        assert (result.gate, result.decision) == ("pass", "either")


def test_an_outage_is_no_fall_in_a_score():
    assert rated("5", OSError("down"), 20).gate == "undecided"


def test_a_grader_that_breaks_leaves_its_keys_unknown():
    calls = iter(range(10_000))

    def review(case, trial):
        if trial.variant == "new" and next(calls) % 2:
            raise OSError("down")
        return {"fluent": float(trial.output)}

    result = rated("3", "4", 20, graders=[wb.Metric(review, (1, 5))], trials=4)
    assert result.scores["fluent"].verdict == "inconclusive"
    assert result.gate == "undecided"


def test_a_race_picks_by_score():
    rivals = [answering(f"v{n}", str(n)) for n in (2, 4, 3)]
    result = wb.compare(cases(12), answering("old", "2"), *rivals, graders=[STARS], trials="auto")
    assert (result.decision, result.choice) == ("ship", "v4")


def review(case, trial):
    return {"cited": False, "actionable": trial.output == "act", "short": True}


def acting(name, on):
    return answering(name, {f"c{n}": "act" for n in on})


def test_a_fix_that_breaks_what_passed_one_check_is_caught_though_another_always_fails():
    old, new = acting("old", range(5, 10)), acting("new", range(5))
    failing = wb.run(cases(10), old, graders=[review]).failing("actionable")
    assert ([case.id for case in failing.passing], len(failing)) == (BROKEN, 5)
    result = wb.compare(failing, old, new, graders=[review])
    assert (result.verdict, result.decision, result.gate) == ("better", "review", "fail")
    assert result.regressed_on == {"actionable": BROKEN}
    assert "actionable 0% → 100%, better, and broke on 5 cases" in words(result)


@pytest.mark.parametrize("study", [wb.compare, wb.check_regressions])
def test_the_whole_suite_names_the_cases_and_the_check(study):
    result = study(cases(10), acting("old", range(5, 10)), acting("new", ()), graders=[review])
    assert result.regressed_on == {"actionable": BROKEN}
    assert result.decision == "keep"
    assert "5 cases regressed on actionable" in words(result)


def test_a_night_guards_each_check_and_each_score():
    suite, options = saved(cases(10)), {"graders": [review]}
    wb.pin(wb.nightly(suite, acting("agent", range(5, 10)), **options))
    assert wb.nightly(suite, acting("agent", range(5, 10)), **options).gate != "fail"
    assert wb.nightly(suite, acting("agent", ()), **options).regressed_on == {"actionable": BROKEN}
    suite = saved(cases(30), "scored.jsonl")
    nights = [wb.nightly(suite, answering("agent", said), graders=[STARS]) for said in "553"]
    assert [night.gate for night in nights] == ["pass", "pass", "fail"]


def test_a_field_that_breaks_is_named_though_another_was_always_wrong():
    truth = {"total": 1, "date": "today", "vendor": "Acme"}
    suite = [case.replace(expected=truth) for case in cases(10)]
    before, after = (json.dumps(truth | {"date": "?", "total": total}) for total in (1, 2))
    new = answering("new", {c.id: after if c.id in BROKEN else before for c in suite})
    result = wb.compare(suite, answering("old", before), new)
    assert result.regressed_on == {"expected.total": BROKEN}
    assert result.scores["expected fields"].verdict == "worse"


def test_scores_survive_saving_and_loading(tmp_path):
    result = rated("4", "3", 12)
    again = wb.load_trials(result.save(tmp_path / "trials.csv")).compare("old", "new")
    (score,) = again.scores.values()
    assert (score.baseline, score.candidate, score.verdict) == (4, 3, "worse")


def test_a_recorded_score_column_is_the_check_score():
    rows = [
        {"variant": variant, "case_id": n, "score": -n - loss}
        for variant, loss in (("old", 0), ("new", 2.5))
        for n in range(20)
    ]
    result = wb.load_trials(pd.DataFrame(rows)).compare("old", "new")
    assert result.scores["score"].delta == pytest.approx(-2.5)
    assert (result.verdict, result.gate) == ("worse", "fail")


def test_wmt_s_published_means_are_reproduced(public_data):
    printed = workbench("analyze", public_data / "wmt-mqm-scores" / "trials.csv", "--json")
    variants = json.loads(printed.stdout)["variants"].values()
    penalties = sorted(round(-own["scores"]["score"]["mean"], 2) for own in variants)
    assert penalties == [0.75, 0.91, 1.41, 2.02, 2.25, 2.33, 2.35, 2.45, 2.48, 2.99]


@pytest.mark.parametrize("always_failing", [12, 60])
def test_a_check_that_fails_now_and_then_is_found_behind_one_that_always_does(always_failing):
    before = np.ones((scores.CASES, scores.CHECKS))
    before[:always_failing, 1] = 0
    after = before.copy()
    after[:3, 0] = 0.2
    result, trials = scores.compared(wb.check_regressions, before, after, 0)
    assert (result.regressed_on, trials < 360) == ({"check 0": ["0", "1", "2"]}, True)


def test_the_cell_that_is_no_score_is_the_one_named(tmp_path):
    (tmp_path / "s.csv").write_text("case_id,score\na,3\nb,#DIV/0\nc,4\n")
    with pytest.raises(wb.InputError, match=r"line 3.*is not a number, such as 1.5 or -2"):
        wb.load_trials(tmp_path / "s.csv")


def test_a_regraded_score_keeps_nothing_of_where_auto_stopped():
    result = rated("1", "3", 12, trials="auto")
    again = wb.regrade(result, [wb.Metric(stars, (1, 5), lower_is_better=True)])
    assert (result.decision, again.decision) == ("ship", "keep")
    assert wb.regrade(result).interval == result.interval


def test_a_check_that_is_worse_all_over_blocks_a_gain_in_another():
    def two(case, trial):
        is_new = trial.variant == "new"
        slips = is_new and trial.purpose == "measure" and trial.number == 1
        return {"right": is_new, "polite": not slips}

    result = rated("", "", 30, graders=[two], trials=4)
    assert (result.verdict, result.regressed, result.decision) == ("better", [], "keep")
    assert "new is 25 points worse in polite" in words(result)


def test_a_key_that_the_candidate_lacks_is_unknown():
    def keys(case, trial):
        return dict.fromkeys(trial.output, True)

    result = rated("xy", "x", 10, graders=[keys])
    assert result.gate == "undecided" and "'y' is missing" in words(result)
    assert rated("xy", "x", 10, graders=[keys], gate={"y": "advisory"}).gate == "pass"


@pytest.mark.parametrize("name", "abcd")
def test_a_few_cases_that_plunge_are_found_by_a_screen(name):
    new = {case.id: "1" if n < 9 else "5" for n, case in enumerate(cases(90))}
    assert rated("5", new, 90, study=wb.check_regressions, name=name).gate == "fail"


def test_a_few_cases_that_plunge_fail_a_night():
    suite, new = saved(cases(60)), {f"c{n}": "1" if n < 8 else "5" for n in range(60)}
    nights = [wb.nightly(suite, answering("agent", said), graders=[STARS]) for said in ("5", new)]
    assert [night.gate for night in nights] == ["pass", "fail"]


def test_where_nothing_fails_the_low_scores_are_the_failing_cases():
    agent = answering("a", {"c0": "2", "c1": "5"})
    run = wb.run(cases(2), agent, graders=[STARS, wb.checks.length(max=9)])
    assert [case.id for case in run.failing()] == ["c0"]


def test_the_worst_score_throughout_for_both_says_nothing():
    assert rated("1", "1", 10).gate == "undecided"


def test_rounding_leaves_a_share_a_share():
    table = pd.DataFrame({"case_id": ["a", "b"], "score": [0.1, 1.0000000000000002]})
    assert wb.load_trials(table).pass_rate == 0.5
