"""What the recorder sees of the user's own code, what it leaves alone, and what stays unknown."""

import asyncio
import contextlib
import json
import queue
import signal
import subprocess
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anthropic
import httpx
import httpx2
import pytest

import workbench as wb
from tests import api_streams
from tests.agents.test_unedited_agents import cost_of, orders, track
from tests.agents.unedited import MODEL, PROMPT, on_sdks
from tests.conftest import DUMMY_KEY
from tests.helpers import SONNET, words
from tests.model_runs import outcomes, questions, run
from tests.scripted_api import error, last_user_text, message, text, tool_use

USAGE = {"input_tokens": 1000, "output_tokens": 100}
CALL_USD = 0.0015


@pytest.fixture
def client(api):
    api.reply = lambda request: message(f"echo: {last_user_text(request)}", usage=USAGE)
    with anthropic.Anthropic() as made:
        yield made


@pytest.fixture
def ask(client):
    def ask(words, **settings):
        request = {"model": MODEL, "max_tokens": 200, **settings}
        turns = [{"role": "user", "content": str(words)}]
        return client.messages.create(**request, messages=turns).content[0].text

    return ask


@pytest.fixture
def tracker(api):
    api.reply, agent = track, on_sdks.anthropic_sync()
    return lambda case: agent(case.input)


def mine(task, **settings):
    return wb.Variant("mine", task=task, **settings)


def test_calls_from_threads_and_pools_go_to_their_own_trial(ask):
    def task(case):
        said = []
        thread = threading.Thread(target=lambda: said.append(ask(f"{case} thread")))
        thread.start()
        said += shared.map(ask, [f"{case} pool"] * 2)
        thread.join()
        return " ".join([*said, asyncio.run(in_executor(case))])

    async def in_executor(case):
        return await asyncio.get_running_loop().run_in_executor(None, ask, f"{case} executor")

    with ThreadPoolExecutor(3) as shared:
        result = run(questions(12), mine(task), concurrency=12, name="n")
        again = run(questions(12), mine(task), concurrency=12, name="n", budget_usd=0)
    for number, trial in enumerate(result.trials):
        assert trial.cost_usd == pytest.approx(4 * CALL_USD)
        assert all(f"<{number}>" in str(turn) for turn in trial.transcript)
    assert again.pass_rate == 1


@pytest.mark.parametrize("start", ["before the run", "in a trial", "in a trial's pool"])
def test_a_workers_calls_count_against_the_budget_and_for_no_trial(api, tracker, start):
    jobs, once = queue.Queue(), threading.Lock()

    def work():
        while job := jobs.get():
            try:
                job[1].put(tracker(job[0]))
            except anthropic.APIError as failure:
                job[1].put(str(failure))

    def task(case):
        if start != "before the run" and once.acquire(blocking=False):
            worker.start() if start == "in a trial" else ThreadPoolExecutor().submit(work)
        jobs.put((case, answer := queue.Queue()))
        return answer.get()

    worker = threading.Thread(target=work, daemon=True)
    if start == "before the run":
        worker.start()
    cases = [case.replace(must_not_call="lookup") for case in orders(30)]
    result = run(cases, mine(task), budget_usd=0.01)
    jobs.put(None)
    assert {(t.outcome, t.cost_usd, t.tool_calls) for t in result.trials} == {
        ("grader_error", None, ())
    }
    assert result.record.stopped == "budget" and 2 < len(api.requests) < 12
    assert "serves no one trial" in words(result)


def test_a_reported_cost_is_not_counted_twice(client):
    def task(case, extra):
        turns = [{"role": "user", "content": case.input}]
        reply = client.messages.create(model=MODEL, max_tokens=200, messages=turns)
        return {"output": reply, "usage": reply.usage, "model": MODEL} | extra

    for extra, cost in (({}, CALL_USD), ({"cost_usd": CALL_USD}, CALL_USD), ({"cost_usd": 1}, 1)):
        result = run(questions(2), mine(lambda case, extra=extra: task(case, extra)))
        assert [(t.cost_usd, t.usage.input_tokens) for t in result.trials] == [(cost, 1000)] * 2
        assert result.record.spent_usd == pytest.approx(2 * cost)


@pytest.mark.parametrize("ceiling", [None, 0.3])
def test_the_cap_holds_for_an_agent_that_also_pays_for_what_is_not_seen(ask, ceiling):
    variant = mine(lambda case: {"output": ask(case), "cost_usd": 0.3}, max_cost_usd=ceiling)
    result = run(questions(12), variant, budget_usd=1)
    assert (len(result.trials), result.record.spent_usd) == (3, pytest.approx(0.9))


def test_only_offered_tools_can_be_known_not_to_have_been_called(api, ask, tracker):
    def through_urllib(case):
        body = {"model": MODEL, "max_tokens": 9, "messages": [{"role": "user", "content": "<1>"}]}
        headers = {"x-api-key": "k", "anthropic-version": "1", "content-type": "application/json"}
        sent = urllib.request.Request(f"{api.url}/v1/messages", json.dumps(body).encode(), headers)
        return urllib.request.urlopen(sent).read().decode()

    cases = [wb.Case(id="c", input="<1>", must_not_call="refund")]
    assert outcomes(run(cases, mine(tracker))) == ["passed"]
    api.reply = lambda request: "Action: refund"
    for variant in (mine(lambda case: ask(case)), mine(through_urllib)):
        assert outcomes(run(cases, variant)) == ["grader_error"]
    [unseen] = run(cases, mine(tracker, capture=False)).trials
    assert (unseen.outcome, unseen.cost_usd, unseen.transcript) == ("grader_error", None, ())


def test_the_calls_in_an_agents_examples_are_not_its_own(api, client):
    use = tool_use("refund", order="0")
    result = {"type": "tool_result", "tool_use_id": use["id"], "content": "done"}
    turns = [("user", "hi"), ("assistant", [use]), ("user", [result, text("<0>")])]
    request = on_sdks.ASKING | {"messages": [{"role": r, "content": c} for r, c in turns]}
    [trial] = run(questions(1), mine(lambda case: client.messages.create(**request))).trials
    assert (trial.outcome, trial.tool_calls, len(trial.transcript)) == ("passed", (), 4)


def test_a_replay_runs_the_code_again_and_pays_only_for_new_requests(api, ask):
    settings = {"suffix": "", "finish": str}

    def task(case):
        return settings["finish"](ask(ask(case) + settings["suffix"]))

    def rerun(**changes):
        settings.update(changes)
        api.requests = []
        return run(questions(3), mine(task), name="n", trials=2).pass_rate, len(api.requests)

    assert [rerun(), rerun(), rerun(finish=len)] == [(1, 12), (1, 0), (0, 0)]
    assert rerun(finish=str, suffix="!") == (1, 6)


def test_a_reply_is_not_replayed_for_another_server(api, client):
    def task(case):
        body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": case.input}]}
        return httpx.post(f"{api.url}/{where[0]}/chat/completions", json=body).json()

    where = ["a"]
    for where[0], total in (("a", 1), ("a", 1), ("b", 2)):
        assert run(questions(1), mine(task), name="n").pass_rate == 1
        assert len(api.requests) == total


def test_a_stop_for_the_budget_loses_no_paid_reply(api, tracker):
    first = run(orders(1), mine(tracker), name="n", budget_usd=0.0035)
    assert (first.trials, len(api.requests)) == ([], 1)
    [trial] = run(orders(1), mine(tracker), name="n").trials
    assert (trial.cost_usd, len(api.requests)) == (pytest.approx(cost_of(MODEL, 1)), 2)


def test_a_small_budget_lowers_a_large_limit_and_never_grades_what_that_cuts_off(api, ask):
    variant = mine(lambda case: ask(case, max_tokens=16_000))
    assert run(questions(3), variant, budget_usd=0.05).pass_rate == 1
    assert {request["max_tokens"] for request in api.requests} == {4096}
    api.reply = lambda request: message("<0>", stop_reason="max_tokens")
    cut = run(questions(1), variant, budget_usd=0.05, name="n")
    assert (cut.trials, cut.record.stopped) == ([], "budget")
    run(questions(1), variant, name="n")
    assert api.requests[-1]["max_tokens"] == 16_000


def test_a_call_that_the_agent_stops_waiting_for_in_an_outage_is_no_failure(api):
    async def task(case):
        turns = [{"role": "user", "content": case.input}]
        call = anthropic.AsyncAnthropic().messages.create(model=MODEL, max_tokens=9, messages=turns)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(call, 1)
        return "Sorry."

    api.reply = lambda request: error(529, headers={"retry-after": "30"})
    assert outcomes(run(questions(1), mine(task))) == ["error"]


def test_an_outage_is_waited_out_within_the_call_and_off_the_clock(api, tracker, hurried):
    begun, setups = [], []

    def reply(request):
        begun.append(time.monotonic())
        is_down = len(begun) > 4 and time.monotonic() < begun[4] + 1.5
        return error(500) if is_down else track(request) if "tools" in request else "OK"

    api.reply = reply
    variant = mine(lambda case, state: tracker(case), setup=setups.append)
    result = run(orders(6), variant, timeout=1.2)
    assert (outcomes(result), len(setups)) == (["passed"] * 6, 6)
    assert max(trial.latency_s for trial in result.trials) < 1.2


def test_one_input_that_always_fails_is_an_error_even_if_the_agent_hides_it(api, ask, hurried):
    def task(case):
        try:
            return ask(case)
        except anthropic.APIError as failure:
            caught.append(failure.status_code)
            return f"Sorry about {case}"

    caught = []
    api.reply = lambda request: error(500) if "<2>" in str(request) else last_user_text(request)
    assert outcomes(run(questions(3), mine(task), concurrency=1)) == ["passed", "passed", "error"]
    assert caught == [500]


def test_an_outage_that_does_not_end_leaves_a_run_that_resumes(api, ask, hurried):
    hurried(patience_s=0.1)
    api.reply = lambda request: error(529) if len(api.requests) > 3 else last_user_text(request)
    with pytest.raises(wb.FatalError, match="overloaded"):
        run(questions(8), mine(lambda case: ask(case)), name="n")
    api.reply = last_user_text
    assert run(questions(8), mine(lambda case: ask(case)), name="n").pass_rate == 1


def test_a_rejection_stops_the_run_unless_the_agent_has_a_way_round(api, ask):
    def falling_back(case):
        try:
            return ask(case, model="claude-unknown")
        except anthropic.NotFoundError:
            return ask(case)

    assert run(questions(2), mine(falling_back)).pass_rate == 1
    api.reply = lambda request: error(401, f"bad key {DUMMY_KEY}")
    with pytest.raises(wb.FatalError, match="refused the credentials") as raised:
        run(questions(9), mine(lambda case: ask(case)))
    assert DUMMY_KEY not in str(raised.value)
    assert len(api.requests) < 2 + 9  # a trial may start in the moment before the run stops


def test_a_stream_that_breaks_is_tried_again_without_paying_for_earlier_calls(api, hurried):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    api.on_stream = lambda events: [events[0], overloaded] if len(api.requests) == 2 else events
    api.reply, agent = track, on_sdks.anthropic_streamed()
    [trial] = run(orders(1), mine(lambda case: agent(case.input))).trials
    assert (trial.outcome, len(trial.tool_calls), len(api.requests)) == ("passed", 1, 3)


@pytest.fixture
def slow_stream():
    """A server that sends the rest of its stream only once `go_on` is set."""
    go_on = threading.Event()
    whole = message("<0> and the rest", usage=USAGE, model=MODEL, id="m", role="assistant")
    events = list(api_streams.message_events(whole))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(api_streams.as_server_events(events[:4]))
            if go_on.wait(20):
                self.wfile.write(api_streams.as_server_events(events[4:]))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", go_on
        go_on.set()
        server.shutdown()


def test_a_stream_is_passed_on_as_it_comes_and_a_call_may_be_made_within_it(slow_stream, ask):
    url, go_on = slow_stream
    request = {"model": MODEL, "max_tokens": 200, "messages": [{"role": "user", "content": "a"}]}

    def task(case):
        with anthropic.Anthropic(base_url=url).messages.stream(**request) as stream:
            first = next(iter(stream.text_stream))
            go_on.set()
            return ask(first)

    [trial] = run(questions(1), mine(task), concurrency=1, timeout=10).trials
    assert (trial.output, trial.cost_usd) == ("echo: <0> a", pytest.approx(2 * CALL_USD))


def test_a_stream_that_is_dropped_half_way_has_no_known_cost(slow_stream):
    request = {"model": MODEL, "max_tokens": 200, "messages": [{"role": "user", "content": "a"}]}

    def task(case):
        with anthropic.Anthropic(base_url=slow_stream[0]).messages.stream(**request) as stream:
            return next(iter(stream.text_stream))

    [trial] = run(questions(1), mine(task)).trials
    assert (trial.outcome, trial.cost_usd) == ("passed", None)


def test_a_key_that_a_stream_splits_is_not_stored(api):
    api.reply, agent = lambda request: f"<0> {DUMMY_KEY}", on_sdks.anthropic_streamed()
    [trial] = run(questions(1), mine(lambda case: agent(case.input))).trials
    assert trial.timings[0].exchange["reply"] == ""
    assert DUMMY_KEY.encode() not in Path("data/results.db").read_bytes()


def test_a_tools_and_a_graders_own_calls_are_priced_and_replayed(api, ask):
    def summarise(order: str):
        return ask(f"summary of {order}")

    def agrees(case, trial):
        return "echo" in ask(f"is {trial.output} fine?")

    def reply(request):
        is_first = "tools" in request and len(request["messages"]) == 1
        said = tool_use("summarise", order="1") if is_first else f"echo <0> {len(api.requests)}"
        return message(said, usage=USAGE)

    api.reply = reply
    variant = wb.Variant("built-in", model=MODEL, max_tokens=200, tools=[summarise])
    first, again = (run(questions(1), variant, graders=[agrees], name="n") for _ in range(2))
    [trial] = first.trials
    assert (trial.cost_usd, trial.grades[-1].cost_usd) == pytest.approx((3 * CALL_USD, CALL_USD))
    assert (len(trial.transcript), first.record.spent_usd) == (4, pytest.approx(4 * CALL_USD))
    assert (again.pass_rate, again.trials[0].replayed, len(api.requests)) == (1, True, 4)


def test_a_judge_sees_the_agents_prompt_tools_and_results(api, tracker):
    def reply(request):
        is_judge = "output_config" in request
        return '{"explanation": "Fine.", "verdict": "pass"}' if is_judge else track(request)

    api.reply, needs = reply, ["instructions", "available_tools"]
    judge = wb.Judge("Does it follow its instructions?", model=SONNET, needs=needs)
    assert run(orders(1), mine(tracker), graders=[judge]).pass_rate == 1
    shown = str(api.requests[-1])
    assert PROMPT in shown and "Look an order up." in shown and "tool_result" in shown
    with pytest.raises(wb.InputError, match="no call of the agent showed"):
        run(orders(1), mine(lambda case: "order 1 has shipped"), graders=[judge])


def wrapped():
    holders = (httpx.Client, httpx.AsyncClient, httpx2.Client, httpx2.AsyncClient)
    holders += (threading.Thread, ThreadPoolExecutor, subprocess.Popen)
    return [dict(vars(holder)) for holder in holders]


def test_other_requests_and_the_process_are_left_as_they_were(api, ask):
    def task(case):
        status = httpx.post(f"{api.url}/v1/messages", json={"to": "a customer"}).status_code
        return f"{ask(case)} {status}"

    before = wrapped()
    [trial] = run(questions(1), mine(task, model=SONNET)).trials
    assert (trial.output, wrapped()) == ("echo: <0> 401", before)
    ask("afterwards")
    assert [request["model"] for request in api.requests] == [SONNET, MODEL]
    assert api.headers[1]["authorization"] == api.headers[2]["authorization"]


def test_an_interrupt_ends_the_agents_calls_and_puts_everything_back(api, ask):
    def task(case):
        try:
            while len(api.requests) < 50:
                ask(case)
        finally:
            ended.set()

    def reply(request):
        if len(api.requests) == 3:
            signal.raise_signal(signal.SIGINT)
            interrupted.wait(10)
        return "again"

    before, interrupted, ended, api.reply = wrapped(), threading.Event(), threading.Event(), reply
    with pytest.raises(KeyboardInterrupt):
        run(questions(2), mine(task))
    assert wrapped() == before
    interrupted.set()
    assert ended.wait(10) and len(api.requests) == 3


def test_a_task_that_has_timed_out_gets_no_more_calls(api, ask):
    order, late, refused = iter("12"), threading.Event(), queue.Queue()

    def task(case):
        if next(order) == "2":
            return late.set() or f"{case} {refused.get()}"
        late.wait()
        try:
            return ask(case)
        except anthropic.APIStatusError as failure:
            return refused.put(failure.status_code)

    result = run(questions(2), mine(task), timeout=1)
    assert (sorted(outcomes(result)), api.requests) == (["error", "passed"], [])
