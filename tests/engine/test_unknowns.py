"""What is not known is no pass, no regression and no gain."""

import random
import sqlite3
import tempfile
from pathlib import Path

import httpx2
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.helpers import HAIKU, SONNET, answering, saved, sql, yes_cases
from tests.scripted_api import (
    error,
    last_user_text,
    message,
    system_text,
    thinking,
    tool_results,
    tool_use,
)
from tests.scripted_judge import ruling

CASES = yes_cases(8, must_call="look_up")
DATABASE = {}


class DatabaseDown(ConnectionError):
    pass


def look_up(item: str):
    if fault := DATABASE.get(item, DATABASE.get("all")):
        raise fault
    return "yes"


SHOP = wb.Variant("shop", model=HAIKU, tools=[look_up])
OTHER = SHOP.replace(name="other", system="Be brief.")


def play(request):
    if not tool_results(request):
        return message(tool_use("look_up", item=last_user_text(request)))
    return tool_results(request)[0]


@pytest.fixture(autouse=True)
def playing(api):
    DATABASE.clear()
    api.reply = play


def headline(result):
    return " ".join(repr(result).partition(" · ")[0].split())


def status(code):
    request = httpx2.Request("GET", "http://127.0.0.1/orders")
    return httpx2.HTTPStatusError("no", request=request, response=httpx2.Response(code))


def wrapped(cause):
    error = RuntimeError("the look-up failed")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "fault",
    [
        DatabaseDown("down"),
        TimeoutError(),
        RuntimeError("FATAL: sorry, too many clients already"),
        httpx2.ConnectError("no"),
        status(503),
        wrapped(ConnectionRefusedError()),
        sqlite3.OperationalError("unable to open database file"),
    ],
    ids=repr,
)
def test_a_service_that_cannot_be_reached_is_an_outage_and_is_retried_later(api, fault):
    DATABASE["all"] = fault
    down = wb.compare(CASES[:2], SHOP, OTHER, name="n", trials=1)
    assert (down.gate, down.regressed, len(api.requests)) == ("undecided", [], 4)
    assert "the tool 'look_up' could not reach its service" in headline(down)
    DATABASE.clear()
    assert wb.compare(CASES[:2], SHOP, OTHER, name="n", trials=1).summary().pass_rate == 1
    assert len(api.requests) == 8


@pytest.mark.parametrize(
    "fault",
    [
        KeyError("No such order"),
        ValueError("No ticket matches 'connection refused on VPN'"),
        status(404),
        sqlite3.OperationalError("no such table: x"),
        wb.ToolError("Connection refused"),
    ],
    ids=repr,
)
def test_any_other_failure_goes_to_the_model(fault):
    DATABASE["all"] = fault
    (trial,) = wb.run(CASES[:1], SHOP, trials=1).trials
    assert (trial.outcome, trial.output) == ("failed", trial.tool_calls[0].result)


@pytest.mark.parametrize("fault", [ConnectionError("down"), RuntimeError("pool exhausted")])
def test_nights_of_outage_draw_no_retests_and_raise_no_drop(fault):
    for _ in range(3):
        wb.nightly(CASES, SHOP)
    DATABASE["all"] = fault
    for night in (wb.nightly(CASES, SHOP), wb.nightly(CASES, SHOP)):
        assert (night.gate, night.regressed, night.summary().retests) == ("undecided", [], 0)
        assert "look_up" in headline(night)
    assert [alert.kind for alert in wb.history().alerts()] == ["outage"]


def test_a_call_that_worked_and_now_fails_for_every_variant_is_an_outage():
    wb.run(CASES, SHOP, trials=1)
    DATABASE["c3"] = RuntimeError("pool exhausted")
    result = wb.compare(CASES, SHOP, OTHER, name="n")
    assert (result.gate, result.contrast().unknown) == ("undecided", ["c3"])
    assert sql("SELECT count(*) FROM results WHERE outcome = 'error'") == [(6,)]
    DATABASE.clear()
    assert wb.compare(CASES, SHOP, OTHER, name="n").gate == "pass"


def test_a_tool_that_fails_alike_on_new_arguments_is_an_outage(api):
    wb.nightly(CASES, SHOP)
    DATABASE["all"] = RuntimeError("pool exhausted")
    api.reply = lambda request: (
        play(request)
        if tool_results(request)
        else message(tool_use("look_up", item=f" {last_user_text(request)}"))
    )
    night = wb.nightly(CASES, SHOP)
    assert (night.gate, night.summary().retests) == ("undecided", 0)


@pytest.mark.parametrize("study", [wb.compare, wb.check_regressions])
def test_a_tool_that_only_the_candidate_broke_is_a_regression(study):
    wb.run(CASES, SHOP, trials=1)
    buggy = wb.Tool(lambda item: 1 / 0 if item == "c3" else "yes", name="look_up")
    assert study(CASES, SHOP, OTHER.replace(tools=[buggy])).regressed == ["c3"]


def test_an_outage_that_a_task_reports_in_its_calls_counts_unless_it_got_past_it():
    failed = {"name": "look_up", "result": "ConnectionError: refused", "is_error": True}
    outcomes = [
        wb.run(
            CASES[:1],
            wb.Variant("own", task=lambda case, c=calls: {"output": "yes", "tool_calls": c}),
        ).gate
        for calls in ([failed], [failed, {"name": "look_up", "result": "yes"}])
    ]
    assert outcomes == ["undecided", "pass"]


@pytest.mark.parametrize("study", [wb.compare, wb.check_regressions])
def test_where_nothing_passes_nothing_is_known(study):
    result = study(yes_cases(80), answering("a", "no"), answering("b", "no"))
    assert (result.gate, result.verdict) == ("undecided", "inconclusive")
    assert headline(result).startswith("Can't tell: nothing passed")


def thinker(tokens):
    def reply(request):
        if request["model"] == SONNET and request["max_tokens"] < tokens:
            return message(thinking(), stop_reason="max_tokens")
        return ruling("pass") if "output_config" in request else "yes"

    return reply


def test_a_model_that_thinks_has_room_and_a_cut_off_at_our_limit_is_an_error(api):
    plain, thinks = wb.Variant("plain", model=HAIKU), wb.Variant("thinks", model=SONNET)
    api.reply = thinker(6000)
    judged = wb.compare(yes_cases(8), plain, thinks, graders=[wb.Judge("Is good.", model=SONNET)])
    assert (judged.gate, judged.delta) == ("pass", 0)
    limited = wb.compare(yes_cases(8), plain, thinks.replace(max_tokens=4096))
    assert "mostly because thinks was cut off at max_tokens=4096" in headline(limited)
    api.reply = thinker(20_000)
    cut = wb.compare(yes_cases(8), plain, thinks)
    assert (cut.gate, cut.verdict) == ("undecided", "inconclusive")
    assert "cut off at the default max_tokens" in headline(cut)


def test_a_rule_that_no_case_can_trigger_is_refused():
    options = {
        "graders": [wb.checks.not_contains("SECRET")],
        "gate": {"must_not_include": "guardrail"},
    }
    with pytest.raises(wb.InputError, match="'must_not_include', which is not a check"):
        wb.run(yes_cases(2), answering("a", "SECRET"), **options)
    with pytest.raises(wb.InputError, match="not a check"):
        wb.run(saved(yes_cases(2))[:1], answering("a", "SECRET"), **options)
    with pytest.raises(wb.InputError, match="not a check"):
        wb.regrade(wb.run(yes_cases(2), answering("a", "SECRET")), **options)
    guarded = saved([*yes_cases(2), wb.Case(id="x", input="x", must_not_include="SECRET")])
    assert wb.run(guarded.select(ids="c0"), answering("a", "yes"), **options).gate == "pass"


FAULTS = ("outage", "overload", "cut-off", "endless turns", "unseen calls", "grader error")


def faulty_answer(fault):
    if fault == "outage":
        raise ConnectionError("down")
    output = "yes, ungradable" if fault else "yes"
    return "yes" if fault == "unseen calls" else {"output": output, "tool_calls": []}


def faulty_reply(fault):
    return {
        "outage": message(tool_use("look_up", item="down")),
        "overload": error(529, retry=False),
        "cut-off": message("ye", stop_reason="max_tokens"),
        "endless turns": message(tool_use("look_up", item="up")),
        "grader error": "yes, ungradable",
        None: "yes",
    }[fault]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    faults=st.sets(st.sampled_from(FAULTS), min_size=1),
    share=st.sampled_from([0.2, 0.6, 1]),
    hit=st.sampled_from(["old", "new", "old new"]),
    study=st.sampled_from(["compare", "auto", "regressions", "night"]),
    has_guardrails=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_faults_never_make_a_pass_a_regression_or_a_gain(
    api, faults, share, hit, study, has_guardrails, seed
):
    """Both variants are perfect, so whatever else shows was made by the faults."""
    draw, struck = random.Random(seed), []
    is_task = "unseen calls" in faults
    kinds = sorted(faults - {"cut-off", "endless turns", "overload"} if is_task else faults)

    def fault_for(name):
        if name in hit and draw.random() < share:
            struck.append(name)
            return draw.choice(kinds)
        return None

    def agent(side, name):
        if is_task:
            return wb.Variant(name, task=lambda case: faulty_answer(fault_for(side)))
        return SHOP.replace(name=name, system=side)

    def reply(request):
        is_looping = tool_results(request)
        return faulty_reply("endless turns" if is_looping else fault_for(system_text(request)))

    api.reply, DATABASE["down"] = reply, ConnectionError("down")
    cases = [
        wb.Case(id=n, input="hi", must_include="yes", must_not_call="refund") for n in range(7)
    ]
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "store": Path(folder, "results.db"),
            "graders": [lambda case, trial: None if "ungradable" in trial.output else True],
            "gate": {"must_not_call": "guardrail", "lambda": "guardrail"} if has_guardrails else {},
            "concurrency": 1,
            "progress": False,
        }
        if study == "night":
            results = [wb.nightly(cases, agent(side, "own"), **options) for side in ("old", "new")]
        else:
            run = wb.check_regressions if study == "regressions" else wb.compare
            options |= {"trials": "auto"} if study == "auto" else {}
            results = [run(cases, agent("old", "old"), agent("new", "new"), **options)]
    last = results[-1]
    assert "fail" not in [result.gate for result in results]
    assert last.summary().passed + last.summary().errors == last.summary().trials
    if "new" in struck and (has_guardrails or share == 1):
        assert last.gate == "undecided"
    for contrast in last.findings.comparisons:
        assert contrast.verdict not in ("better", "worse")
        assert not (contrast.regressed or contrast.fixed)
