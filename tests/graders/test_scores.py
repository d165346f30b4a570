"""Metrics, graders that return a mapping, fields of an object, and recall."""

import json
from decimal import Decimal

import numpy as np
import pytest

import workbench as wb
from tests.helpers import answering, sql, words, yes_cases


def grades_of(grader, output="yes", **options):
    (trial,) = wb.run(
        [wb.Case(id="c", input="go")], answering("a", output), graders=[grader], trials=1, **options
    ).trials
    return {grade.check: grade for grade in trial.grades}


def stars(case, trial):
    return float(trial.output)


@pytest.mark.parametrize("number", [2, 2.0, np.float32(2), Decimal(2)])
def test_a_metric_keeps_its_scale_and_fails_no_trial(number):
    grade = grades_of(wb.Metric(lambda case, trial: number, range=(1, 5), name="m"))["m"]
    assert (grade.value, grade.score, grade.passed) == (2, 0.25, True)


@pytest.mark.parametrize("number", [0, 5.1, float("nan"), float("inf"), None, "3"])
def test_what_is_off_the_scale_is_a_grader_error(number):
    grade = grades_of(wb.Metric(lambda case, trial: number, range=(1, 5), name="m"))["m"]
    assert grade.passed is None
    assert "numbers from 1 to 5" in grade.explanation


@pytest.mark.parametrize(
    ("output", "settings", "passed"),
    [
        ("4", {}, True),
        ("3.9", {}, False),
        ("4", {"lower_is_better": True}, True),
        ("4.1", {"lower_is_better": True}, False),
    ],
)
def test_a_pass_mark_is_the_worst_value_that_passes(output, settings, passed):
    metric = wb.Metric(stars, (1, 5), passes_at=4, **settings)
    assert grades_of(metric, output)["stars"].passed is passed


@pytest.mark.parametrize(
    "settings",
    [{"range": (5, 1)}, {"range": 5}, {"range": (0, float("inf"))}, {"passes_at": 2}],
)
def test_a_metric_with_no_usable_scale_is_refused(settings):
    with pytest.raises(wb.InputError, match=r"range=\(1, 5\)|from 0 to 1"):
        wb.Metric(stars, **settings)


def test_a_mapping_is_one_check_for_each_key_and_is_stored_so():
    def review(case, trial):
        return {"polite": True, "short": False, "clear": 0.75, "kind": wb.Grade("fail", 0, "curt")}

    grades = grades_of(review, name="mapped")
    assert {check: grade.passed for check, grade in grades.items()} == {
        "polite": True,
        "short": False,
        "clear": True,
        "kind": False,
    }
    assert {grade.check: grade for grade in wb.load_run("mapped").trials[0].grades} == grades
    assert dict(sql("SELECT check_name, value FROM all_grades"))["clear"] == 0.75


@pytest.mark.parametrize("returned", [{}, {"overall": True}, {"a": True, " a": True}, {"": True}])
def test_a_mapping_without_usable_keys_is_a_grader_error(returned):
    (grade,) = grades_of(lambda case, trial: returned).values()
    assert grade.passed is None
    assert "different short names" in grade.explanation


def test_one_bad_value_spoils_its_own_check_and_is_graded_again():
    values = iter([None, True])

    def review(case, trial):
        return {"polite": True, "short": next(values)}

    review.version = "1"
    run = wb.run(yes_cases(1), answering("a", "yes"), graders=[review], trials=1)
    assert [grade.passed for grade in run.trials[0].grades] == [True, True, None]
    assert run.retry_errors().gate == "pass"


def test_a_key_that_another_check_has_goes_by_its_grader():
    def review(case, trial):
        return {"expected": False}

    (trial,) = wb.run(yes_cases(1), answering("a", "yes"), graders=[review], trials=1).trials
    assert [(g.check, g.passed) for g in trial.grades] == [
        ("expected", True),
        ("review.expected", False),
    ]


@pytest.mark.parametrize(
    ("gate", "state"),
    [
        ({}, "fail"),
        ({"short": "advisory"}, "pass"),
        ({"review": "advisory"}, "pass"),
        ({"review": "advisory", "short": "guardrail"}, "fail"),
        ({"short": "advisory", "brevity": "guardrail"}, "undecided"),
    ],
)
def test_the_gate_takes_a_key_or_the_grader_and_misses_no_idle_rule(gate, state):
    def review(case, trial):
        return {"polite": True, "short": False}

    run = wb.run(yes_cases(2), answering("a", "yes"), graders=[review], gate=gate, name="gated")
    assert run.gate == wb.load_run("gated").gate == state
    assert ("'brevity', which is not a check" in words(run)) == ("brevity" in gate)


def test_a_target_is_on_the_metric_s_scale():
    cases, metric = [wb.Case(id="c", input="go")], wb.Metric(stars, (1, 5))
    gates = [
        wb.run(cases, answering("a", "4"), graders=[metric], gate={"stars": target}).gate
        for target in (4, "mean >= 4.2")
    ]
    assert gates == ["pass", "fail"]
    with pytest.raises(wb.InputError, match="from 1 to 5"):
        wb.run(cases, answering("a", "4"), graders=[metric], gate={"stars": 0.8})


def test_a_metric_in_an_experiment_file(tmp_path):
    (tmp_path / "own.py").write_text(
        "def agent(case): return 'four'\ndef letters(case, trial): return len(trial.output)\n"
    )
    (tmp_path / "cases.jsonl").write_text('{"input": "go"}')
    (tmp_path / "study.yaml").write_text(
        "cases: cases.jsonl\nvariants: [{name: a, task: 'own.py:agent'}]\n"
        "checks: [{metric: 'own.py:letters', range: [0, 10], lower_is_better: true}]\n"
    )
    score = wb.load_experiment(tmp_path / "study.yaml").run().summary().scores["letters"]
    assert (score.mean, score.scale) == (4, (10, 0))


INVOICE = {"total": 12.5, "vendor": {"name": "Acme", "city": "Oslo"}, "lines": [1, 2]}


def fields_of(answer, expected=INVOICE, **options):
    output = answer if isinstance(answer, str) else json.dumps(answer)
    case = wb.Case(id="c", input="go", expected=expected)
    run = wb.run([case], answering("a", output), trials=1, **options)
    return run, {grade.check: grade for grade in run.trials[0].grades}


@pytest.mark.parametrize("expected", [INVOICE, json.dumps(INVOICE)])
def test_each_field_of_an_object_is_a_check_with_partial_credit(expected):
    run, grades = fields_of(INVOICE | {"total": 13.25, "vendor": {"name": "Acme"}}, expected)
    assert {check: grade.score for check, grade in grades.items()} == {
        "expected": 0,
        "expected.total": 0,
        "expected.vendor.name": 1,
        "expected.vendor.city": 0,
        "expected.lines": 1,
        "expected fields": 0.5,
    }
    assert run.trials[0].reason == (
        "expected: total: wanted 12.5, got 13.25; vendor.city: wanted 'Oslo', but it is missing"
    )


def test_the_whole_answer_still_decides_the_trial():
    assert fields_of(f"```json\n{json.dumps(INVOICE)}\n```")[0].gate == "pass"
    run, grades = fields_of(INVOICE | {"note": "hi"})
    assert (run.trials[0].reason, grades["expected fields"].score) == (
        "expected: note: not wanted",
        1,
    )
    assert fields_of("no idea")[1]["expected fields"].score == 0


def test_fields_follow_the_rule_of_the_whole_and_may_have_their_own():
    wrong = INVOICE | {"total": 0}
    assert fields_of(wrong, gate={"expected": 0})[0].gate == "pass"
    assert fields_of(wrong, gate={"expected": 0, "expected.total": "guardrail"})[0].gate == "fail"
    with pytest.raises(wb.InputError, match=r"Did you mean 'expected\.total'"):
        fields_of(wrong, gate={"expected.totl": "guardrail"})


def recall_of(context, relevant, **options):
    case = wb.Case(id="c", input="go", relevant=relevant)
    agent = answering("a", {"c": {"output": "done", "context": context}})
    return wb.run([case], agent, trials=1, **options).trials[0].grades[0]


@pytest.mark.parametrize("relevant", [["d1", "d2", 7], "d1; d2; 7", '["d1", "d2", 7, "d1"]'])
@pytest.mark.parametrize(
    "context",
    [
        ["d1", "d1", "d12", 7, "x", "d2"],
        [{"id": name, "score": 1} for name in ("d1", "d1", "d12", 7, "x", "d2")],
        [{"metadata": {"source": name}} for name in ("d1", "d1", "d12", "7", "x", "d2")],
    ],
)
def test_recall_counts_each_relevant_document_once_in_the_first_k(context, relevant):
    grade = recall_of(context, relevant)
    assert (grade.check, grade.value) == ("recall@5", pytest.approx(2 / 3))
    assert recall_of(context, relevant, graders=[wb.checks.recall(6)]).value == 1
    assert recall_of(context, relevant, graders=[{"recall": 1}]).check == "recall@1"


def test_recall_is_scikit_learn_s():
    from sklearn.metrics import recall_score

    rng = np.random.default_rng(0)
    for _ in range(10):
        ranked, relevant = rng.permutation(12).tolist(), rng.permutation(12)[:4].tolist()
        truth, found = (np.isin(range(12), some) for some in (relevant, ranked[:5]))
        assert recall_of(ranked, relevant).value == pytest.approx(recall_score(truth, found))


@pytest.mark.parametrize("context", [None, "d1", [{"score": 1}]])
def test_a_context_that_names_no_document_is_unknown_and_not_zero(context):
    assert recall_of(context, ["d1"]).passed is None


def test_recall_refuses_a_case_that_does_not_say_what_is_relevant():
    with pytest.raises(wb.InputError, match="needs 'relevant'"):
        wb.run(yes_cases(1), answering("a", "yes"), graders=[wb.checks.recall()])


@pytest.mark.parametrize(
    ("settings", "rule", "gate"),
    [
        ({}, "mean >= 80%", "fail"),
        ({}, "30%", "pass"),
        ({"lower_is_better": True}, "mean <= 40", "pass"),
        ({"lower_is_better": True}, 39, "fail"),
        ({"passes_at": 50}, "guardrail", "fail"),
    ],
)
def test_a_target_is_read_on_the_scale_as_it_was_written(settings, rule, gate):
    options = {"graders": [wb.Metric(stars, (0, 100), **settings)], "gate": {"stars": rule}}
    run = wb.run([wb.Case(id="c", input="go")], answering("a", "40"), name="held", **options)
    assert run.gate == wb.load_run("held").gate == gate


@pytest.mark.parametrize(
    ("gate", "remedy"),
    [
        ({"stars": "guardrail"}, "passes_at="),
        ({"stars": "pass^1 >= 0.9"}, "passes_at="),
        ({"overall": 0.9}, "passes_at="),
        ({"stars": "mean <= 2"}, "high is good"),
    ],
)
def test_a_rule_that_cannot_do_what_it_says_is_refused(gate, remedy):
    with pytest.raises(wb.InputError, match=remedy):
        grades_of(wb.Metric(stars, (1, 5)), gate=gate)


@pytest.mark.parametrize(
    ("name", "rule", "gate"),
    [
        ("review", 3, "pass"),
        ("review", 4, "fail"),
        ("a", 4, "pass"),
        ("b", "guardrail", "undecided"),
    ],
)
def test_rules_for_the_keys_of_a_metric(name, rule, gate):
    metric = wb.Metric(lambda case, trial: {"a": 5, "b": 3}, (1, 5), name="review")
    assert (
        wb.run(yes_cases(1), answering("a", "yes"), graders=[metric], gate={name: rule}).gate
        == gate
    )


@pytest.mark.parametrize("toxic", [True, wb.Grade(score=1, explanation="rude")])
def test_low_is_good_for_a_bool_and_a_grade_too(toxic):
    grade = grades_of(wb.Metric(lambda case, trial: toxic, lower_is_better=True, name="m"))["m"]
    assert (grade.value, grade.score) == (1, 0)


@pytest.mark.parametrize(
    ("gate", "state"),
    [
        ({"expected.total": "advisory"}, "pass"),
        ({"expected.lines": "advisory"}, "fail"),
        ({"expected fields": "advisory"}, "fail"),
        ({"expected fields": 0.7}, "pass"),
        ({"expected fields": 0.8, "expected": "advisory"}, "fail"),
    ],
)
def test_a_field_may_be_let_off_and_partial_credit_may_pass(gate, state):
    assert fields_of(INVOICE | {"total": 0}, gate=gate)[0].gate == state
