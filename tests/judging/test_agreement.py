"""Agreement between two sets of labels, against published figures and scikit-learn."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from typer.testing import CliRunner

import workbench as wb
from workbench.cli import app


def calibrate(*arguments):
    done = CliRunner().invoke(app, ["calibrate", *map(str, arguments)], catch_exceptions=False)
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def published(folder):
    return list(csv.DictReader((folder / "published.csv").read_text().splitlines()))


def test_devai_is_reproduced(public_data):
    folder = public_data / "devai-agent-judge"
    for row in published(folder):
        found = wb.agreement(folder / "labels.csv", where={"agent": row["agent"]})
        counts = [n for judged in found.confusion.values() for n in judged.values()]
        assert counts == [int(row[name]) for name in ("TP", "FN", "FP", "TN")]
        assert found.accuracy * 100 == pytest.approx(
            float(row["published_agreement_pct"]), abs=0.01
        )
        assert found.kappa == pytest.approx(float(row["kappa"]), abs=1e-6)
    assert "0.775" in calibrate(folder / "labels.csv", "--by", "agent")


def test_llmbar_is_reproduced(public_data):
    folder = public_data / "llmbar"
    groups = calibrate(folder / "labels.csv", "--by", "subset", "--json")["groups"]
    names = ("correct_original", "correct_swapped", "correct_both", "same_in_both_orders")
    assert len(groups) == len(published(folder)) == 144
    for row in published(folder):
        orders = groups[f"{row['judge']}, {row['subset']}"]["orders"]
        counts = [*orders["correct"].values(), orders["correct_in_both"], orders["same_in_both"]]
        assert counts == [int(row[f"published_{name}"]) for name in names]
    # The published kappa, 0.2678, comes from recoding the judge's 2 but not the human's.
    where = {"judge": "GPT-4/Vanilla", "subset": "Natural", "order": "original"}
    assert wb.agreement(folder / "labels.csv", where=where).kappa == pytest.approx(0.8977, abs=1e-4)


@given(st.lists(st.tuples(st.sampled_from([0, 1, 2, 3]), st.sampled_from([0, 1, 2])), min_size=2))
def test_kappa_is_scikit_learns(pairs):
    from sklearn.metrics import cohen_kappa_score

    human, judge = zip(*pairs, strict=True)
    assume(len({*human, *judge}) > 1)
    found = wb.agreement(human, judge)
    assert found.kappa == pytest.approx(cohen_kappa_score(human, judge), abs=1e-9)
    assert all(low <= found.figures[n] <= high for n, (low, high) in found.intervals.items())
    assert all(low < high for low, high in found.intervals.values())


@pytest.mark.parametrize(
    "human",
    [
        [True, False, False, False, True],
        np.array([1.0, 0, 0, 0, 1]),
        pd.Series(["Pass ", "FAIL", "fail", "fail", "pass"], index=[9, 8, 7, 6, 5]),
        ["correct", "incorrect", "incorrect", "incorrect", "correct"],
    ],
)
def test_precision_and_recall_are_of_failures_however_they_are_spelt(human):
    found = wb.agreement(human, [1, 0, 1, 1, 1])
    assert (found.accuracy, found.precision, found.recall) == (0.6, 1, 1 / 3)
    assert found.disagreements == (2, 3)


def test_a_judge_that_passes_everything_catches_nothing():
    found = wb.agreement([1] * 19 + [0], [1] * 20)
    assert (found.accuracy, found.kappa, found.recall) == (0.95, 0, 0)
    assert math.isnan(found.precision) and found.to_dict()["precision"] is None


def test_a_blank_from_the_judge_is_wrong_and_one_from_a_person_is_left_out():
    found = wb.agreement([1, 0, None, "unsure"], [1, math.nan, 1, 0])
    assert (found.count, found.left_out, found.accuracy) == (2, 2, 0.5)


def test_two_files_are_joined_by_id():
    Path("human.csv").write_text("id,label\na,pass\nb,fail\nc,fail\n")
    Path("judge.jsonl").write_text(
        "".join(
            f'{{"id": "{name}", "verdict": {said}}}\n'
            for name, said in zip("cbda", "1001", strict=True)
        )
    )
    found = calibrate("human.csv", "judge.jsonl", "--json")
    assert (found["count"], found["recall"], found["disagreements"]) == (3, 0.5, ["c"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b\n1,1\n", "no column 'judge_label'"),
        ("human,judge\n", "no labels"),
        ("human,judge\nPass.,pass\nfial,fail\n", "line 3: the human label is 'fial'"),
        ("judge,human,judge_label\nx,1,1\ny,1,0\n", "2 judges"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(text, words):
    Path("labels.csv").write_text(text)
    with pytest.raises(wb.InputError, match=words):
        wb.agreement("labels.csv")


@pytest.mark.parametrize(("human", "judge"), [([1, 0], [1]), ([], []), ([1], None), ([1], "1")])
def test_labels_that_do_not_pair_up_are_refused(human, judge):
    with pytest.raises(wb.InputError):
        wb.agreement(human, judge)


def test_labels_that_share_a_case_count_for_less():
    human, judge = [1, 0] * 10, [1, 0] * 8 + [0, 1] * 2
    once = wb.agreement(human, judge).intervals
    repeated = wb.agreement(human * 10, judge * 10, cases=[*range(20)] * 10).intervals
    for figure in ("accuracy", "kappa", "recall"):
        assert repeated[figure] == pytest.approx(once[figure], abs=0.03)
    assert wb.agreement(human * 10, judge * 10).intervals["accuracy"][0] > once["accuracy"][0] + 0.1
