"""A judge's pass rate, corrected by human labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.benchmarks.true_rate import read_devai, simulate
from workbench.judging.labels import ReviewItem, review_queue, save_label
from workbench.stats.agreement import Sample, corrected_difference


@pytest.mark.parametrize("failures", [None, 70, 90])
def test_the_interval_covers_devais_human_rate(public_data, failures):
    human, judged = read_devai(public_data / "devai-agent-judge" / "labels.csv")
    coverage, width, alone = simulate(human, judged, failures, 500)
    assert coverage >= 0.93
    assert failures or width <= 0.75 * alone


def test_a_judge_that_favours_one_side_does_not_make_a_difference():
    random, cases, covered = np.random.default_rng(0), np.repeat(np.arange(60), 3), []
    for _ in range(300):
        rates, sides = random.beta(1, 0.7, 60)[cases], []
        for leniency in (0.05, 0.6):
            human = random.random(cases.size) < rates
            judged = human | (random.random(60) < leniency)[cases]
            chances = np.where(judged, 0.2, 1.0)
            labels = np.where(random.random(cases.size) < chances, human, np.nan)
            sides.append(Sample(cases, judged.astype(float), labels, chances))
        low, high = corrected_difference(*sides)[1]
        covered.append(low <= 0 <= high)
    assert np.mean(covered) >= 0.95


def recorded(**outputs):
    """The graders pass "good" and "slick"; people pass only "good"."""
    rows = [
        {"variant": name, "case_id": f"c{n}", "output": f"{word} {name}", "passed": word != "poor"}
        for name, words in outputs.items()
        for n, word in enumerate(words)
    ]
    return wb.load_trials(pd.DataFrame(rows))


def review(result, passes):
    for item in review_queue(result, passes=passes):
        save_label(result, item, "pass" if "good" in item.trial.output else "fail")


def test_a_failures_first_review_is_weighted():
    result = recorded(a=["good"] * 160 + ["poor"] * 40)
    with pytest.raises(wb.InputError, match="None of the trials"):
        wb.true_rate(result)
    review(result, 10)
    assert wb.true_rate(result).rate == pytest.approx(0.8)  # the labels alone say 0.2


def test_a_hand_picked_label_does_not_move_the_rate():
    result = recorded(a=["good"] * 50)
    review(result, 10)
    drawn = {item.trial.case_id for item in review_queue(result)}
    picked = next(trial for trial in result.trials if trial.case_id not in drawn)
    save_label(result, ReviewItem(picked, None), "fail")
    assert wb.true_rate(result).rate == pytest.approx(1)


def test_a_gain_that_only_the_judge_sees_is_corrected_away():
    result = recorded(a=["good"] * 50 + ["poor"] * 50, b=["good"] * 50 + ["slick"] * 50)
    result = result.compare("a", "b")
    review(result, 60)
    difference = wb.true_rate(result).differences["b"]
    assert (result.verdict, difference.verdict) == ("better", "inconclusive")
    assert difference.interval[0] < 0 < difference.interval[1] < result.delta


def test_imported_labels_are_weighted_by_their_probability():
    result = recorded(a=["good"] * 10)
    Path("labels.csv").write_text("case_id,label,probability\nc0,fail,1\nc1,pass,0.25\n")
    wb.import_labels(result, "labels.csv")
    assert wb.true_rate(result).rate == pytest.approx(0.8)
