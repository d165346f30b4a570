import itertools
from collections import Counter

import pytest

import workbench as wb
from tests.helpers import answering, figures, yes_cases

GOOD = answering("good", "yes")


def polite(case, trial):
    return case.id != "c0"


def quality(case, trial):
    return 0.4 if case.id == "c0" else 0.9


@pytest.mark.parametrize(
    ("answers", "gate"),
    [
        ({}, "pass"),
        ({"c0": "no"}, "fail"),
        ({"c0": OSError()}, "undecided"),
        ({"c0": OSError(), "c1": "no"}, "fail"),
    ],
)
def test_a_run_passes_only_if_every_trial_did(answers, gate):
    assert wb.run(yes_cases(3), answering("a", answers)).gate == gate


def test_old_failures_do_not_block_a_comparison_but_a_regression_does():
    old = answering("old", {"c0": "no"})
    wb.compare(yes_cases(10), old, answering("same", {"c0": "no"})).assert_passed()
    broken = wb.compare(yes_cases(10), old, answering("new", {"c1": "no"}))
    with pytest.raises(AssertionError, match="1 case regressed: c1") as raised:
        broken.assert_passed()
    assert raised.value.gate == "fail"


def test_an_open_suspect_leaves_it_undecided_until_confirmed():
    result = wb.compare(yes_cases(10), GOOD, answering("new", {"c1": "no"}), retest=False)
    assert (result.gate, result.suspect, figures(result)["retests"]) == ("undecided", ["c1"], 0)
    with pytest.raises(wb.GateError, match="undecided"):
        result.assert_passed()
    assert (result.confirm().gate, result.regressed, figures(result)["trials"]) == (
        "fail",
        ["c1"],
        30,
    )


def test_a_guardrail_blocks_even_where_the_baseline_fails_too():
    options = {"graders": [polite], "gate": {"polite": "guardrail"}}
    result = wb.compare(yes_cases(5), GOOD, answering("new", "yes"), **options)
    assert result.to_dict()["gate_reasons"] == ["1 case failed the guardrail 'polite': c0"]


def test_an_advisory_check_is_shown_and_never_blocks():
    result = wb.run(yes_cases(4), GOOD, graders=[polite], gate={"polite": "advisory"}, name="n")
    assert (result.gate, result.pass_rate, figures(result)["check_rates"]["polite"]) == (
        "pass",
        1,
        0.75,
    )
    assert wb.load_run("n").pass_rate == 1


@pytest.mark.parametrize(
    ("target", "gate"),
    [
        (0.8, "pass"),
        ("mean >= 81%", "fail"),
        ("pass^3 >= 0.8", "pass"),
        (wb.Target(0.9, k=3), "fail"),
    ],
)
def test_a_target_is_a_threshold(target, gate):
    assert wb.run(yes_cases(5), GOOD, graders=[quality], gate={"quality": target}).gate == gate


def test_pass_hat_k_is_stricter_than_the_mean():
    answers = itertools.cycle(["yes", "yes", "no"])
    flaky = wb.Variant("flaky", task=lambda case: next(answers))
    assert wb.run(yes_cases(4), flaky, gate={"overall": 0.6}, concurrency=1).gate == "pass"
    assert (
        wb.run(yes_cases(4), flaky, gate={"overall": "pass^3 >= 0.6"}, concurrency=1).gate == "fail"
    )


def test_errors_that_could_decide_a_target_leave_it_undecided():
    shaky = answering("a", {"c0": OSError()})
    for check in ("overall", "expected"):
        gates = [
            wb.run(yes_cases(5), shaky, gate={check: t, "overall": t}).gate for t in (0.8, 0.9)
        ]
        assert gates == ["pass", "undecided"]


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        ({"polit": "guardrail"}, "Did you mean 'polite'"),
        ({"polite": "gaurdrail"}, "Use 'guardrail'"),
        ({"polite": 80}, "from 0 to 1"),
        ({"polite": "pass^5 >= 0.9"}, "needs trials=5"),
        ({"polite": "advisory", "expected": "advisory"}, "cannot fail"),
    ],
)
def test_a_wrong_gate_is_refused(gate, words):
    with pytest.raises(wb.InputError, match=words):
        wb.run(yes_cases(1), GOOD, graders=[polite], gate=gate)


def test_reliable_capability_cases_are_offered_for_promotion():
    path = wb.Dataset(yes_cases(3, tags=["capability"])).save("cases.jsonl")
    agent = answering("a", {"c2": "no"}, version=1)
    runs = [wb.run(wb.load_cases(path), agent) for _ in range(3)]
    assert ["promote" in repr(run) for run in runs] == [False, False, True]
    assert runs[-1].promote(path) == ["c0", "c1"]
    assert [case.id for case in wb.load_cases(path, tags="regression")] == ["c0", "c1"]


def scripted(name, *outcomes):
    """Each case gets these answers in turn, and then the last for ever. None is an outage."""
    asked = Counter()

    async def task(case):
        answer = outcomes[min(asked[case.id], len(outcomes) - 1)]
        asked[case.id] += 1
        if answer is None:
            raise ConnectionError
        return answer

    return wb.Variant(name, task=task)


@pytest.mark.parametrize("study", [wb.compare, wb.check_regressions])
def test_one_failure_and_then_an_outage_does_not_excuse_a_broken_case(study):
    result = study(yes_cases(3), scripted("old", "no", None), scripted("new", "no"))
    assert result.gate == "undecided"


def test_a_screen_does_not_retry_a_crashing_candidate_into_a_pass():
    assert (
        wb.check_regressions(yes_cases(20), GOOD, scripted("new", None, "yes")).gate == "undecided"
    )
