"""A known loss can be let through, until its case changes."""

from pathlib import Path

import pytest

import workbench as wb
from tests.helpers import failing_on, recorded, saved, words, yes_cases

OLD, NEW = failing_on("old", range(8)), failing_on("new", [19])
FILE = Path("suites/refunds.accepted.yaml")


@pytest.fixture
def cases():
    return saved(yes_cases(20), "suites/refunds.jsonl")


def test_an_accepted_loss_passes_the_gate_here_and_later(cases):
    result = wb.compare(cases, OLD, NEW, name="upgrade")
    assert (result.decision, result.gate) == ("review", "fail")
    assert "8 mended (c0," in words(result) and "result.accept('c19', reason=...)" in words(result)
    delta = result.delta
    result.accept("c19", reason="We no longer sell these.").accept(
        "c19", reason="We no longer sell these."
    )
    assert FILE.read_text().count("- case: c19") == 1
    later = [wb.load_run("upgrade"), wb.compare(cases, OLD, NEW), result.compare("old")]
    for found in (result, *later):
        assert (found.decision, found.gate, found.regressed, found.delta) == (
            "ship",
            "pass",
            [],
            delta,
        )
        assert "accepted c19: We no longer sell these." in words(found)
    assert wb.check_regressions(cases, OLD, NEW).gate == "pass"
    assert wb.compare(cases.select(ids=["c0", "c1", "c19"]), OLD, NEW).gate == "pass"
    FILE.unlink()
    assert wb.compare(cases, OLD, NEW).decision == "review"


def test_it_lapses_when_the_case_changes_but_not_when_it_is_tagged(cases):
    wb.compare(cases, OLD, NEW).accept("c19", reason="known")
    assert wb.compare([c.replace(tags=["smoke"]) for c in cases], OLD, NEW).gate == "pass"
    result = wb.compare([c.replace(input="another") for c in cases], OLD, NEW)
    assert (result.decision, result.regressed) == ("review", ["c19"])
    assert "lapsed, as the case has changed: c19" in words(result)
    assert result.accept("c19", reason="still known").gate == "pass"


def test_it_never_covers_a_guardrail(cases):
    def not_c19(case, trial):
        return case.id != "c19" or trial.output == "yes"

    guarded = {"graders": [not_c19], "gate": {"not_c19": "guardrail"}}
    with pytest.raises(wb.InputError, match="failed a guardrail"):
        wb.compare(cases, OLD, NEW, **guarded).accept("c19", reason="known")
    wb.compare(cases, OLD, NEW).accept("c19", reason="known")
    result = wb.compare(cases, OLD, NEW, **guarded)
    assert (result.decision, result.gate, result.regressed) == ("keep", "fail", ["c19"])


@pytest.mark.parametrize("trials", [3, "auto"])
def test_the_other_cases_decide_once_the_losses_are_accepted(trials):
    old, cheap = failing_on("old", (), 0.005), failing_on("cheap", [0, 1, 2], 0.001)
    result = wb.compare(yes_cases(40), old, cheap)
    for case_id in ("c0", "c1"):
        assert result.accept(case_id, reason="known").gate == "fail"
    assert result.accept("c2", reason="known").decision == "ship"
    again = wb.compare(yes_cases(40), old, cheap, trials=trials)
    assert (again.verdict, again.decision) == ("worse", "ship")


def test_a_night_and_recorded_results_keep_to_it(cases):
    wb.nightly(cases, OLD)
    night = wb.nightly(cases, NEW.replace(name="old"))
    assert (night.gate, night.accept("c19", reason="known").gate) == ("fail", "pass")
    assert wb.load_run(night.name).gate == wb.nightly(cases, NEW.replace(name="old")).gate == "pass"
    recorded({"a": [0] * 8 + [9], "b": [9] * 8 + [0]}, 9).save("logs/trials.csv")
    wb.load_trials("logs/trials.csv").compare("a").accept("c8", reason="known")
    assert Path("logs/trials.accepted.yaml").exists()
    assert wb.load_trials("logs/trials.csv").compare("a").decision == "ship"


@pytest.mark.parametrize(
    ("case_id", "reason", "said"),
    [("c19", " ", "Give a reason"), ("c18", "why", "did not regress.*Did you mean 'c19'")],
)
def test_a_wrong_call_is_refused(cases, case_id, reason, said):
    with pytest.raises(wb.InputError, match=said):
        wb.compare(cases, OLD, NEW).accept(case_id, reason=reason)
    assert not FILE.exists()


@pytest.mark.parametrize("text", ["# ours\n", "\ufeff# ours\r\n\r\n", "[]", "", "# ours\n---\n"])
def test_a_file_that_was_edited_by_hand_takes_more(cases, text):
    FILE.write_bytes(text.encode())
    wb.compare(cases, OLD, NEW).accept("c19", reason="no: 'really'\n# yes")
    assert ("# ours" in FILE.read_text()) == ("ours" in text)
    assert wb.compare(cases, OLD, NEW).contrast().accepted == {"c19": "no: 'really'\n# yes"}


@pytest.mark.parametrize(
    ("text", "said"),
    [("c19: fine", "must be a list"), ("- {case: c19, reason: x}", "no 'content'")],
)
def test_a_broken_file_is_refused_before_any_call(cases, text, said):
    FILE.write_text(text)
    calls = []
    with pytest.raises(wb.InputError, match=said):
        wb.compare(cases, OLD, wb.Variant("new", task=calls.append))
    assert not calls


def test_the_explorer_has_a_button_for_it(cases):
    explorer = wb.Explorer(wb.compare(cases, OLD, NEW))
    explorer.act("select_all")
    assert "Accept the loss of 1 case" in explorer.picture["html"]
    with pytest.raises(wb.InputError, match="Give a reason"):
        explorer.act("accept")
    explorer.act("accept", fields={"reason": "known"})
    explorer.act("accept")
    assert 'data-decision="ship"' in explorer.picture["html"]
    assert FILE.read_text().count("- case:") == 1
