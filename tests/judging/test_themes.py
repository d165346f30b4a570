"""Themes on a score that has no pass mark."""

import workbench as wb
from tests.helpers import answering, words
from tests.judging.test_regrading import theme_maker
from tests.scripted_judge import QUIET, section

RATINGS = {"no": 1, "rude": 2, "fair": 4, "yes": 5}


def rated(answers, **fields):
    def warmth(case, trial):
        return RATINGS[trial.output]

    cases = [wb.Case(id=f"c{n}", input=f"c{n}", **fields) for n in range(6)]
    graders = [wb.Metric(warmth, range=(1, 5))]
    return wb.run(cases, answering("a", answers), graders=graders, trials=2, **QUIET)


def test_the_lowest_scoring_trials_are_grouped(api):
    api.reply = theme_maker
    found = wb.themes(rated({"c0": "no", "c1": "no", "c2": "rude", "c3": "fair"}), **QUIET)
    assert [(theme.name, theme.case_ids) for theme in found] == [
        ("no", ["c0", "c1"]),
        ("rude", ["c2"]),
    ]
    assert "where 1 is worst and 5 is best" in section(api.requests[0], "graders")
    assert "4 of 6 low-scoring trials" in words(found)
    assert [case.id for case in found["rude"].dataset()] == ["c2"]


def test_perfect_scores_have_no_theme_and_failures_come_before_low_scores(api):
    api.reply = theme_maker
    assert len(wb.themes(rated("yes"), **QUIET)) == 0 and api.requests == []
    found = wb.themes(rated({"c0": "no", "c1": "rude"}, must_not_include=["rude"]), **QUIET)
    assert [theme.case_ids for theme in found] == [["c1"]]
