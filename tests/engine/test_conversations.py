"""A simulated user against each kind of agent: what each side sees, what counts, what it costs."""

import json
import re
import sys
from pathlib import Path

import anthropic
import pytest

import workbench as wb
from tests.agents.test_agent_sdk import as_events
from tests.agents.test_own_agents import http_agent
from tests.api_rules import blocks
from tests.benchmarks.conversations import blames_the_user, measured_rate, sometimes_wrong
from tests.conftest import DUMMY_KEY
from tests.conversations import play_shop, reviews, role_of, said_by, says, scripted
from tests.documents import attached, png_bytes, put
from tests.helpers import HAIKU, SONNET, sql, words
from tests.scripted_api import (
    Response,
    error,
    last_user_text,
    message,
    text,
    tool_results,
    tool_use,
)
from tests.scripted_judge import JUDGE, ruling
from workbench.formats.examples import lay_out_project

BRIEF = "You want a refund. Your order is 12."
CASE = wb.Case(id="a", input="Hi", user=BRIEF, must_include="SECRET-PHRASE", must_call="refund")
CHAT = wb.Case(id="a", input="Hi", user=BRIEF, must_include="heard")
ECHO = wb.Variant("echo", task=lambda case: f"heard {case.input[-1]['content']}")


def refund(order: str) -> str:
    """Refund an order."""
    return "TOOL-RESULT"


SHOP = wb.Variant("shop", model=HAIKU, tools=[refund], max_tokens=100)


def play(request):
    """The user says yes as they leave, and only then does the agent act."""
    if role_of(request) == "user":
        return says("Yes, order 12.", done=True)
    if role_of(request) != "agent":
        return reviews() if role_of(request) == "reviewer" else ruling(True)
    if last_user_text(request) == "Hi":
        return "Shall I? secret-phrase"
    return "Done." if tool_results(request) else tool_use("refund", order="12")


def asked(api, role):
    return [request for request in api.requests if role_of(request) == role]


def texts(trial):
    return [said["content"] for said in trial.conversation]


def test_the_last_message_is_delivered_and_checks_read_every_reply(api):
    api.reply = play
    (trial,) = wb.run([CASE], SHOP, trials=1).trials
    assert texts(trial) == ["Hi", "Shall I? secret-phrase", "Yes, order 12.", "Done."]
    assert (trial.passed, trial.output, api.rejections) == (True, "Done.", [])
    strict = CASE.replace(must_not_include="shall I", checks=[{"not_regex": "^Shall"}])
    (trial,) = wb.run([strict], SHOP, trials=1).trials
    assert {g.check for g in trial.grades if not g.passed} == {"must_not_include", "not_regex"}


def test_each_side_sees_only_what_it_should(api):
    turns = iter([says("Order 12."), says(done=True)])
    api.reply = lambda request: next(turns) if role_of(request) == "user" else play(request)
    wb.run([CASE], SHOP, trials=1, graders=[JUDGE])
    user, reviewer, judge = (asked(api, role)[-1] for role in ("user", "reviewer", "judge"))
    assert said_by(user, "assistant") == ["Shall I? secret-phrase", "Done."]
    assert (said_by(reviewer, "person"), said_by(reviewer, "assistant")) == (
        ["Hi", "Order 12."],
        [],
    )
    for request in (user, reviewer):
        assert BRIEF in str(request)
        assert "SECRET-PHRASE" not in str(request) and "TOOL-RESULT" not in str(request)
    assert BRIEF not in str(asked(api, "agent"))
    in_order = [BRIEF, "Shall I?", "Order 12.", "TOOL-RESULT", "<answer>\nDone."]
    places = [last_user_text(judge).index(part) for part in in_order]
    assert places == sorted(places)


def test_a_function_plays_the_user_for_a_task_with_one_state_and_no_model():
    seen = []

    def user(case, messages):
        seen.append((case, messages))
        return None if len(messages) > 2 else "Order 12."

    def task(case, state):
        state.append((case.input, case.user))
        calls = [{"name": "refund", "result": "ok"}] * (len(case.input) > 1)
        return {"output": "secret-phrase", "tool_calls": calls, "cost_usd": 0.01}

    mine = wb.Variant("mine", task=task, setup=lambda case: [])
    (trial,) = wb.run([CASE], mine, simulator=user, trials=1).trials
    assert trial.state == [[list(trial.conversation[:n]), None] for n in (1, 3)]
    assert (trial.passed, trial.cost_usd, len(trial.tool_calls)) == (True, 0.02, 1)
    assert seen[-1] == (wb.Case(id="a", input="Hi", user=BRIEF), trial.conversation)


def test_an_agent_that_reports_its_whole_history_has_each_call_counted_once():
    def task(case, history):
        history += [case.input[-1], {"role": "assistant", "content": [tool_use("refund")]}]
        return {"transcript": [*history, {"role": "assistant", "content": "heard"}]}

    mine = wb.Variant("mine", task=task, setup=lambda case: [])
    (trial,) = wb.run([CHAT], mine, simulator=scripted("yes", "yes"), trials=1).trials
    assert (len(trial.tool_calls), len(trial.transcript)) == (3, 9)


def test_calls_that_went_unseen_on_any_turn_are_not_known():
    def task(case):
        return "heard" if len(case.input) == 1 else {"output": "heard", "tool_calls": []}

    cases = [CHAT.replace(must_not_call="refund")]
    run = wb.run(cases, wb.Variant("mine", task=task), simulator=scripted("Go on."), trials=1)
    assert run.trials[0].outcome == "grader_error"


def test_a_url_gets_the_conversation_so_far():
    with http_agent(lambda body, _: (200, f"heard {len(body['input'])} {[*body]}")) as url:
        run = wb.run([CHAT], wb.Variant("mine", url=url), simulator=scripted("More."), trials=1)
    assert run.trials[0].replies == ["heard 1 ['input']", "heard 3 ['input']"]


def test_a_command_gets_it_as_json():
    program = "import json, sys; print('heard', json.load(sys.stdin)[-1]['content'])"
    mine = wb.Variant("mine", command=[sys.executable, "-c", program])
    (trial,) = wb.run([CHAT], mine, simulator=scripted("More."), trials=1).trials
    assert trial.replies == ["heard Hi", "heard More."]


def test_the_agent_sdk_holds_one_session_and_leaves_the_simulator_room(api):
    def route(method, path, headers, body):
        if not body.get("stream"):
            return usual(method, path, headers, body)
        heard = [word for word in ("Hi", "More.") if f'"{word}' in json.dumps(body["messages"])]
        events = as_events(text(f"heard {' '.join(heard)}")).encode()
        return Response(200, events, {"content-type": "text/event-stream"})

    usual, api.route, api.reply = api.route, route, lambda request: says("More.", done=True)
    sdk = wb.Variant("sdk", model=HAIKU, agent_sdk=True, max_cost_usd=0.15)
    options = {"simulator": HAIKU, "reviewer": False, "budget_usd": 0.153, "timeout": 60}
    run = wb.run([CHAT], sdk, trials=1, **options)
    assert run.trials[0].replies == ["heard Hi", "heard Hi More."]
    assert run.record.spent_usd == pytest.approx(0.003 + run.summary().simulator_cost_usd)


def test_the_seen_calls_of_a_task_are_priced_and_replayed_turn_by_turn(api):
    client = anthropic.Anthropic()

    def task(case):
        tools = [{"name": "refund", "input_schema": {"type": "object"}}]
        messages = list(case.input)
        while True:
            reply = client.messages.create(
                model=HAIKU, max_tokens=99, tools=tools, messages=messages
            )
            if reply.stop_reason != "tool_use":
                return reply.content[0].text
            result = {"type": "tool_result", "tool_use_id": reply.content[0].id, "content": "ok"}
            messages += [{"role": "assistant", "content": reply.content}]
            messages += [{"role": "user", "content": [result]}]

    api.reply = play
    for _ in range(2):
        run = wb.run([CASE], wb.Variant("mine", task=task), trials=2, name="talk", budget_usd=0.3)
        assert (run.gate, len(api.requests)) == ("pass", 10)
    trial = run.trials[0]
    assert trial.tool_calls == (wb.ToolCall("refund", {"order": "12"}, "ok"),) and trial.cost_usd
    assert [t.index for t in trial.timings if t.kind == "model"] == [1, 3, 5]
    assert [turn["role"] for turn in trial.transcript] == ["user", "assistant"] * 3


def test_a_tool_that_is_only_a_schema_hands_the_user_over(api):
    api.reply = lambda request: tool_use("refund")
    variant = SHOP.replace(tools=[{"name": "refund", "input_schema": {"type": "object"}}])
    cases = [CASE.replace(must_include=())]
    run = wb.run(cases, variant, simulator=lambda *_: "Hello?", trials=1)
    assert (run.gate, texts(run.trials[0]), api.rejections) == ("pass", ["Hi", ""], [])


GREETED = [{"role": "system", "content": "Be kind."}, {"role": "assistant", "content": "Hello!"}]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({}, ["One.", "heard One."]),
        ({"input": GREETED}, ["Hello!", "One.", "heard One."]),
        ({"later_turns": "Zero."}, ["Zero.", "heard Zero.", "One.", "heard One."]),
    ],
)
@pytest.mark.parametrize("variant", [ECHO, SHOP], ids=["task", "model"])
def test_with_no_question_in_the_input_the_user_speaks_first(api, variant, fields, said):
    def user(case, messages):
        return None if "One." in str(messages) else "One."

    api.reply = lambda request: f"heard {last_user_text(request)}"
    case = wb.Case(id="a", user=BRIEF, must_not_include="Hello!", **fields)
    (trial,) = wb.run([case], variant, simulator=user, trials=1).trials
    assert (texts(trial), trial.passed, api.rejections) == (said, True, [])


def test_a_template_and_files_go_with_the_first_message_alone(api):
    case = CHAT.replace(input="", files=[put("a.png", png_bytes())])
    variant = SHOP.replace(prompt="Ticket: {input}")
    wb.run([case], variant, simulator=scripted("One.", "Two."), trials=1)
    said = [blocks(turn["content"])[-1]["text"] for turn in api.requests[-1]["messages"][::2]]
    assert (said, len(attached(api.requests[-1]))) == (["Ticket: One.", "Two."], 1)


def test_an_empty_reply_does_not_end_the_conversation(api):
    api.reply = lambda request: message() if last_user_text(request) == "Hi" else "heard"
    run = wb.run([CHAT], SHOP, simulator=scripted("Hello?"), trials=1)
    assert (run.gate, api.rejections) == ("pass", [])


@pytest.mark.parametrize(("chosen", "turns", "outcome"), [(3, 3, "truncated"), (None, 20, "error")])
def test_turns_are_capped_and_only_a_chosen_cap_fails_the_agent(chosen, turns, outcome):
    options = {"trials": 1, "max_user_turns": chosen}
    (trial,) = wb.run([CHAT], ECHO, simulator=lambda *_: "More.", **options).trials
    assert (trial.outcome, texts(trial).count("More.")) == (outcome, turns)
    assert "max_user_turns" in trial.reason
    assert wb.run([CHAT], ECHO, simulator=scripted(*["More."] * turns), **options).gate == "pass"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"simulator": lambda *_: 1 / 0}, "in the simulator: ZeroDivisionError"),
        ({"simulator": lambda *_: {"text": "Hi"}}, "must return text, or None"),
        ({"simulator": SONNET}, "in the simulator: .* no usable reply"),
        ({"simulator": scripted("x"), "reviewer": SONNET}, "in the reviewer: .* no usable reply"),
        ({"simulator": scripted("x"), "reviewer": lambda *_: "no"}, "must return True or False"),
        ({"simulator": scripted("x"), "reviewer": lambda *_: False}, "strayed in 5 draws"),
    ],
)
def test_a_simulators_fault_is_an_error_and_no_failure(api, options, reason):
    run = wb.run([CHAT], ECHO, trials=1, **options)
    assert (run.trials[0].outcome, run.gate) == ("error", "undecided")
    assert re.search(reason, run.trials[0].reason)


def test_a_stray_trial_is_drawn_afresh_counted_and_paid_for_apart(api):
    verdicts = iter([reviews(False, "It made up a date."), reviews()])
    api.reply = lambda r: next(verdicts) if role_of(r) == "reviewer" else play(r)
    run = wb.run([CASE], SHOP, trials=1, name="talk")
    own = run.summary()
    assert (len(asked(api, "agent")), own.redrawn, own.pass_rate) == (6, 1, 1)
    assert own.simulator_cost_usd > own.cost_usd > 0
    assert own.cost_usd + own.simulator_cost_usd == pytest.approx(run.record.spent_usd)
    for shown in (run, wb.load_run("talk"), wb.run([CASE], SHOP, trials=1, name="talk")):
        assert f"played by {SONNET} in 1 conversation 1 more strayed" in words(shown)
        assert "; simulated user $" in words(shown) and "made up a date" in shown._repr_html_()


def test_redrawing_keeps_the_rate_true_though_the_reviewer_errs_and_would_flatter():
    def reviewer(strayed, shown, chance):
        return sometimes_wrong(strayed, shown, chance) and blames_the_user(False, shown, chance)

    rate, redrawn = measured_rate(0.6, reviewer, cases=400)
    assert abs(rate - 0.6) < 0.03 and redrawn > 200


def test_only_what_changed_is_paid_for_again(api):
    def calls(case=CASE, **options):
        api.requests.clear()
        assert wb.run([case], SHOP, name="talk", trials=1, **options).gate == "pass"
        return [role_of(request) for request in api.requests]

    api.reply = play
    assert calls() == ["agent", "user", "agent", "agent", "reviewer"]
    assert calls() == calls(CASE.replace(must_include="Done")) == calls(max_user_turns=5) == []
    assert (
        calls(simulator=HAIKU) == calls(CASE.replace(user="You want it.")) == ["user", "reviewer"]
    )


def test_an_estimate_counts_the_conversations_that_another_simulator_must_hold_again(api):
    api.reply = play
    wb.run([CASE], SHOP, name="talk", trials=1)
    same = wb.estimate([CASE], SHOP, name="talk", trials=1)
    other = wb.estimate([CASE], SHOP, name="talk", trials=1, simulator=HAIKU)
    assert (same.trials, same.simulator_calls) == (0, 0)
    assert other.trials == 1 and other.simulator_calls > 0


def test_a_function_simulator_runs_again_under_a_name(api):
    for said in ("One.", "Two."):
        run = wb.run([CHAT], SHOP, name="talk", trials=1, simulator=scripted(said))
        assert texts(run.trials[0])[2] == said
    assert len(api.requests) == 3


def test_a_stop_loses_no_paid_turn(api):
    api.reply = lambda request: error(401) if role_of(request) == "reviewer" else play(request)
    with pytest.raises(wb.FatalError):
        wb.run([CASE], SHOP, name="talk", trials=1)
    api.reply, api.requests[:] = play, []
    assert wb.run([CASE], SHOP, name="talk", trials=1).gate == "pass"
    assert (list(map(role_of, api.requests)), sql("SELECT * FROM journal")) == (["reviewer"], [])


def test_a_tight_budget_covers_the_simulator_and_buys_whole_conversations(api):
    usage = {"input_tokens": 100, "output_tokens": 2000}
    api.reply = lambda r: message(says("More.", len(said_by(r, "person")) > 3), usage=usage)
    run = wb.run([CHAT], ECHO.replace(max_cost_usd=0), reviewer=False, trials=50, budget_usd=1)
    spent, own = run.record.spent_usd, run.summary()
    assert run.record.stopped == "budget" and 0.8 * spent < own.simulator_cost_usd <= spent <= 1


def test_conversations_and_plain_cases_do_not_wait_for_each_other(api):
    api.reply = lambda request: "heard"
    cases = [CHAT.replace(id=n, user=BRIEF * (n % 2)) for n in range(80)]
    variant = SHOP.replace(setup=lambda case: {})
    assert wb.run(cases, variant, simulator=scripted("More."), trials=1).gate == "pass"


def test_a_key_that_the_agent_lets_slip_reaches_no_simulator(api):
    api.reply = lambda request: says(done=True)
    wb.run([CHAT], wb.Variant("mine", task=lambda case: f"heard {DUMMY_KEY}"), trials=1)
    assert said_by(api.requests[0], "assistant") == ["heard [redacted]"]


def test_runs_with_different_simulators_settle_nothing():
    def other(case, messages):
        return None

    first, second = (wb.run([CHAT], ECHO, simulator=who) for who in (scripted(), other))
    result = wb.compare_runs(first.name, second.name)
    assert result.gate == "undecided" and "different simulators" in words(result)


def test_two_conversations_stand_side_by_side_as_text_until_they_are_pruned():
    rude = wb.Variant("rude", task=lambda case: "<script>no</script>")
    result = wb.compare([CHAT], ECHO, rude, simulator=scripted("Second <b>turn"), name="talk")
    page = wb.load_run("talk")._repr_html_()
    assert "heard Hi" in page and "Second &lt;b&gt;turn" in page and "<script>no" not in page
    wb.prune(0)
    assert "heard Hi" not in str(sql("SELECT body FROM trials"))
    assert wb.load_run("talk").delta == result.delta == -1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"simulator": 3}, "Give a model's id, or a function"),
        ({"simulator": lambda messages: None}, "simulator"),
        ({"simulator": "nobody:model"}, "which is no provider"),
        ({"max_user_turns": 0}, "max_user_turns"),
    ],
)
def test_bad_options_are_refused_before_any_call(api, options, said):
    with pytest.raises(wb.InputError, match=said):
        wb.run([CASE], SHOP, **options)
    assert api.requests == []


def test_a_brief_is_told_from_the_name_of_whoever_asked():
    rows = f'input,User\nHi,"{BRIEF}"\nHey,ann@example.com\nHo,-\nHa,我想退掉昨天买的那盏台灯\n'
    cases = wb.load_cases(put("c.csv", rows))
    assert [bool(case.user) for case in cases] == [True, False, False, True]
    assert cases[1].metadata == {"User": "ann@example.com"}
    assert wb.load_cases(cases.save("again.csv")) == cases
    with pytest.raises(wb.InputError, match="line 2: user: 'angry customer' could be a name"):
        wb.load_cases(put("c.csv", "input,user\nHi,angry customer\n"))


def test_the_refund_example_runs_from_its_experiment_file(api):
    api.reply = play_shop
    lay_out_project(Path.cwd())
    experiment = wb.load_experiment("data/support/conversations.yaml").select(tags="escalate")
    forecast = experiment.estimate(trials=1)
    assert forecast.total_usd > forecast.simulator_cost_usd > 0 and forecast.simulator_calls == 20
    assert experiment.run(trials=1).summary().pass_rate == 1


def test_an_experiment_file_may_name_a_function():
    put("who.py", "def user(case, messages): return None\ndef agent(case): return 'heard'\n")
    case = "{user: You want a refund., input: Hi, must_include: heard}"
    put(
        "e.yaml",
        f"cases: [{case}]\nsimulator: who.py:user\nvariants: {{a: {{task: who.py:agent}}}}",
    )
    assert "played by user" in words(wb.load_experiment("e.yaml").run())
