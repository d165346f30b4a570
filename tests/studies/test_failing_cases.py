"""Trials that selected a case never measure it."""

import pytest

import workbench as wb
from tests.helpers import HAIKU, answering, figures, sql, yes_cases
from tests.scripted_api import last_user_text, system_text

OLD = wb.Variant("old", model=HAIKU)
FAILING = {f"c{n}": "no" for n in range(8)}


@pytest.mark.parametrize(
    "carry", [lambda d: d, lambda d: wb.load_cases(d.save("failing.jsonl")), list]
)
def test_the_baseline_is_drawn_afresh_even_under_the_same_name(api, carry):
    api.reply = lambda request: FAILING.get(last_user_text(request), "yes")
    failing = wb.run(yes_cases(12), OLD, name="n").failing()
    assert [case.id for case in failing] == list(FAILING)

    api.reply = lambda request: "yes"  # the failures were only bad luck
    result = wb.compare(carry(failing), OLD, OLD.replace(name="new", system="New."), name="n")
    assert (figures(result, "old")["pass_rate"], figures(result, "old")["replayed"]) == (1, 0)
    assert (result.delta, result.verdict) == (0, "inconclusive")
    assert sql("SELECT count(*) FROM results WHERE run_id = 'n'") == [(36,)]


def test_later_candidates_share_the_one_fresh_baseline_sample(api):
    api.reply = lambda r: "yes" if system_text(r) else FAILING.get(last_user_text(r), "yes")
    failing = wb.run(yes_cases(8), OLD, name="n").failing()
    for name in ("first", "second"):
        result = wb.compare(failing, OLD, OLD.replace(name=name, system=name), name="n")
    assert (figures(result, "old")["replayed"], len(api.requests)) == (24, 4 * 24)


@pytest.mark.parametrize("carry", [lambda d: d, lambda d: wb.load_cases(d.save("failing.jsonl"))])
def test_a_fix_that_breaks_a_passing_case_is_caught_and_shown_apart(carry):
    old, new = answering("old", FAILING), answering("new", {"c11": "no"})
    result = wb.compare(carry(wb.run(yes_cases(12), old).failing()), old, new)
    assert (result.verdict, result.regressed, result.gate) == ("better", ["c11"], "fail")
    assert (result.contrast().scope, figures(result)["cases"], result.delta) == (
        "failing cases",
        8,
        1,
    )
    assert "was failing" in repr(result) and "was passing" in repr(result)
    assert "on these 8 cases" in repr(result)


def test_the_passing_cases_can_be_left_out():
    old, new = answering("old", FAILING), answering("new", {"c11": "no"})
    result = wb.compare(wb.run(yes_cases(12), old).failing(), old, new, check_passing=False)
    assert {trial.case_id for trial in result.trials} == set(FAILING)


def test_failing_by_check_and_errors():
    cases = yes_cases(4, must_not_include=["sorry"])
    run = wb.run(cases, answering("a", {"c0": "no", "c1": "sorry", "c2": OSError()}))
    assert [case.id for case in run.failing()] == ["c0", "c1", "c2"]
    assert [case.id for case in run.failing("must_not_include")] == ["c1"]
    assert [case.id for case in run.failing().passing] == ["c3"]
    with pytest.raises(wb.InputError, match="Did you mean 'expected'"):
        run.failing("expectd")


def test_a_fix_is_claimed_only_once_it_is_confirmed():
    result = wb.compare(yes_cases(10), answering("old", {"c3": "no"}), answering("new", "yes"))
    assert (result.fixed, result.contrast().rose) == ([], ["c3"])
    assert (result.confirm().fixed, result.decision) == (["c3"], "ship")


def test_the_selecting_run_cannot_be_taken_as_the_baseline():
    selecting = wb.run(yes_cases(12), answering("a", FAILING))
    with pytest.raises(wb.InputError, match="a mere rerun would beat it"):
        wb.compare_runs(selecting, wb.run(selecting.failing(), answering("a", "yes")))
