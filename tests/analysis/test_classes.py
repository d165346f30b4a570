"""Confusion matrices, held to scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

import workbench as wb
from tests.helpers import answering, words

CLASSES = ["billing", "other", "refund", "shipping"]


def suite(truth):
    return [wb.Case(id=f"c{n}", input=f"c{n}", expected=label) for n, label in enumerate(truth)]


def saying(name, answers):
    return answering(name, {f"c{n}": answer for n, answer in enumerate(answers)})


@pytest.mark.parametrize("seed", range(5))
def test_the_figures_are_scikit_learn_s(seed):
    rng = np.random.default_rng(seed)
    truth = [*CLASSES, *rng.choice(CLASSES, 26).tolist()]
    said = {
        name: np.where(rng.random(30) < 0.5, truth, rng.choice([*CLASSES[1:], "?"], 30)).tolist()
        for name in ("old", "new")
    }
    variants = [saying(name, [f" {a.title()}\n" for a in own]) for name, own in said.items()]
    result = wb.compare(suite(truth), *variants, trials=1)
    for name, answers in said.items():
        found, settings = result.confusion()[name], {"labels": CLASSES, "zero_division": 0}
        matrix = [[found.matrix[row].get(column, 0) for column in CLASSES] for row in CLASSES]
        assert matrix == metrics.confusion_matrix(truth, answers, labels=CLASSES).tolist()
        figures = [(c.precision, c.recall, c.f1, c.trials) for c in found.classes.values()]
        theirs = metrics.precision_recall_fscore_support(truth, answers, **settings)
        assert np.transpose(figures) == pytest.approx(np.array(theirs))
        macro = metrics.f1_score(truth, answers, average="macro", **settings)
        assert found.macro_f1 == result.to_dict()["confusion"][name]["macro_f1"]
        assert found.macro_f1 == pytest.approx(macro)
        assert found.accuracy == pytest.approx(result.summary(name).pass_rate)


def test_the_card_names_the_commonest_mistake_and_the_report_has_both_matrices():
    truth = ["<b>", "refund"] * 4
    result = wb.compare(suite(truth), saying("old", truth), answering("new", "refund"), trials=2)
    assert "macro F1 1.00 → 0.33; most often, <b> was taken for refund (8 trials)" in words(result)
    html = result._repr_html_()
    assert html.count('class="wb-ranking wb-matrix"') == 2
    assert "&lt;b&gt;" in html
    assert "old: macro F1 1.00" in repr(result.confusion())


def test_numbers_are_classes_and_errors_are_left_out():
    run = wb.run(suite([0, 1, 1, 0]), saying("a", ["0.0", "1", "true", OSError()]), trials=1)
    assert run.confusion()["a"].matrix == {"0": {"0": 1}, "1": {"1": 1, "(no class)": 1}}


def test_label_picks_the_class_out_of_an_answer_and_a_loaded_run_keeps_it():
    agent = saying("a", ["I say: up", "I say: up"])
    with pytest.raises(wb.InputError, match="give label="):
        wb.run(suite(["up", "down"]), agent).confusion()
    run = wb.run(suite(["up", "down"]), agent, label=lambda text: text.split()[-1], name="told")
    assert run.confusion()["a"].accuracy == 0.5
    assert wb.load_run("told").confusion() == run.confusion()


def test_answers_that_seldom_repeat_are_not_shown_as_classes():
    assert "macro F1" not in words(wb.run(suite([1, 2, 3]), saying("a", "123")))
