"""How a history shows outages, broken cases and accepted losses, in words and in its plot."""

import pandas as pd
import pytest

import workbench as wb
from tests.helpers import SONNET, answering, yes_cases
from tests.scripted_api import error

CASES = yes_cases(12)
BROKEN = {"c0": "no", "c1": "no"}
DOWN = ConnectionError("the shop is down")


def nights(*answers, cases=CASES):
    return [wb.nightly(cases, answering("own", answer)) for answer in answers]


def rings(figure):
    return [x for trace in figure.data[1:] if trace.type == "scatter" for x in trace.x]


def test_a_night_of_529s_is_a_gap_with_its_cause(api, hurried):
    hurried(0.1)
    agent = wb.Variant("sonnet", model=SONNET)
    api.reply = lambda request: "yes"
    first = wb.nightly(CASES[:3], agent, trials=1)
    api.reply = lambda request: error(529, "Overloaded")
    with pytest.raises(wb.FatalError):
        wb.nightly(CASES[:3], agent, trials=1)

    history = wb.history()
    _, down = history.to_dict()["runs"]
    assert (down["pass_rate"], down["failures"], down["gate"]) == (None, [], "undecided")
    for told in (down["outage"], repr(history), repr(wb.load_run(down["run"]))):
        assert "Overloaded" in told
    line = history.plot().data[0]
    assert line.y == (1, None) and first.name in line.hovertext[0].replace("<br>", "")
    assert "outage" in line.hovertext[1]


@pytest.mark.parametrize("lost", [12, 3])
def test_errors_that_leave_a_night_undecided_are_no_plunge_and_no_failures(lost):
    nights({}, {f"c{n}": DOWN for n in range(lost)}, {})
    history = wb.history()
    assert history.plot().data[0].y == (1, None, 1)
    assert history.to_frame().failures.tolist() == [[]] * 3
    assert "the shop is down" in history._repr_html_()


def test_a_case_that_always_raises_leaves_no_gap():
    for _ in range(2):
        wb.run(CASES, answering("own", {"c0": DOWN, "c1": DOWN}))
    assert wb.history().plot().data[0].y == (10 / 12,) * 2
    assert "ERROR c0 0/3: ConnectionError" in repr(wb.history())


def test_a_small_break_is_marked_on_its_night_and_alerts_on_the_next():
    *_, broke = nights({}, {}, BROKEN)
    history = wb.history()
    assert (history.alerts(), rings(history.plot())) == ([], [2])
    assert "The gate of own failed on" in repr(history) and "No lasting" not in repr(history)

    _, second, _ = nights(DOWN, BROKEN, BROKEN)
    history = wb.history()
    (alert,) = history.alerts()
    assert (alert.kind, alert.run, alert.detected) == ("drop", broke.name, second.name)
    assert (alert.cases, alert.ended, rings(history.plot())) == (["c0", "c1"], None, [2])
    assert "No lasting" not in history._repr_html_()


def test_a_second_break_has_an_alert_of_its_own_and_a_mended_one_ends():
    other = {"c5": "no"}
    ran = nights({}, {}, BROKEN, BROKEN, BROKEN | other, BROKEN | other, other, other)
    assert [(alert.run, alert.cases, alert.ended) for alert in wb.history().alerts()] == [
        (ran[2].name, ["c0", "c1"], ran[6].name),
        (ran[4].name, ["c5"], None),
    ]


def test_a_gate_that_fails_by_a_rule_every_night_is_no_all_clear():
    for _ in range(3):
        wb.nightly(CASES, answering("own", BROKEN), gate={"expected": "guardrail"})
    assert "failed 3 nights running" in repr(wb.history())


def test_an_accepted_loss_is_no_longer_regressed_and_raises_no_alert():
    *_, latest = nights({}, {}, {}, BROKEN, BROKEN)
    latest.accept("c0", reason="It is no longer sold.")
    assert [alert.cases for alert in wb.history().alerts()] == [["c1"]]
    latest.accept("c1", reason="Nor is this.")
    history = wb.history()
    assert history.to_frame().gate.tolist()[-1] == wb.load_run(latest.name).gate == "pass"
    assert "REGRESSED" not in repr(history) and "ACCEPTED c0" in repr(history)
    nights(BROKEN, BROKEN)
    assert (wb.history().alerts(), rings(wb.history().plot())) == ([], [])


@pytest.mark.parametrize("run", [wb.nightly, wb.run])
def test_a_check_that_breaks_behind_one_that_always_fails_raises_an_alert(run):
    hard = {"must_include": "never said", "must_not_include": "secret"}
    cases = [*CASES, *(wb.Case(id=f"hard{n}", input=str(n), **hard) for n in range(2))]
    leaks = {"hard0": "secret", "hard1": "secret"}
    names = [run(cases, answering("own", answer)).name for answer in [{}] * 4 + [leaks] * 2]
    (alert,) = wb.history().alerts()
    assert (alert.run, alert.cases) == (names[4], ["hard0", "hard1"])


def test_a_plot_is_of_the_kind_or_score_that_is_asked_for():
    assert wb.history().plot().data == ()
    rows = [{"trial": "2027-01-05", "case_id": n, "score": n / 4} for n in range(4)]
    history = wb.history(pd.DataFrame(rows).assign(cost_usd=0.25))
    assert history.plot(score="score").data[0].y == (0.375,)
    assert history.plot("cost").data[0].y == (1,)
    with pytest.raises(wb.InputError, match=r"no plot 'costs'\. It has .*score='score', 'cost'"):
        history.plot("costs")
