"""The user's function and the user's URL."""

import asyncio
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import workbench as wb
from tests.conftest import CLOSED_PORT, DUMMY_KEY
from tests.helpers import answering, figures, yes_cases


def run_once(task, cases=None, **options):
    return wb.run(cases or yes_cases(1), wb.Variant("own", task=task), trials=1, **options)


class Later:
    async def __call__(self, case):
        await asyncio.sleep(0)
        return "yes"


@pytest.mark.parametrize(
    "task",
    [
        lambda case: "yes",
        Later(),
        lambda case: Later()(case),
        lambda case: asyncio.run(Later()(case)),
    ],
)
def test_any_callable_serves(task):
    assert run_once(task).gate == "pass"


def test_what_an_agent_reports_is_kept():
    calls = [
        {"name": "a", "arguments": {"n": 1}, "result": {"ok": True}},
        {"type": "function", "function": {"name": "b", "arguments": '{"n": 2}'}},
    ]
    answer = {
        "output": "yes",
        "tool_calls": calls,
        "cost_usd": 0.5,
        "model": "m",
        "usage": {"input_tokens": 7},
    }
    (trial,) = run_once(lambda case: answer).trials
    assert trial.tool_calls == (
        wb.ToolCall("a", {"n": 1}, '{"ok": true}'),
        wb.ToolCall("b", {"n": 2}),
    )
    assert trial.tool_calls[1]["arguments"] == {"n": 2}
    assert (trial.cost_usd, trial.model, trial.usage.input_tokens) == (0.5, "m", 7)
    assert figures(run_once(lambda case: "yes"))["cost_usd"] is None


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "raised", [ValueError("yes"), SystemExit(0), asyncio.CancelledError(), StopIteration()]
)
def test_whatever_a_task_raises_is_that_trials_error(raised, is_async):
    def task(case):
        if case.id == "c1":
            raise raised
        return "yes"

    async def async_task(case):
        return task(case)

    run = run_once(async_task if is_async else task, yes_cases(3))
    assert [trial.outcome for trial in run.trials] == ["passed", "error", "passed"]
    assert type(raised).__name__ in run.trials[1].error


@pytest.mark.parametrize(
    "answer",
    [
        None,
        object(),
        {"output": "yes", "tool_calls": [{}]},
        {"output": "yes", "error": "x"},
        "y" * 5_000_001,
        {"answer": "yes", "tool_calls": [{"name": "f"}]},
        {"error": "yes"},
        {"output": "yes", "toolcalls": [{"name": "f"}]},
    ],
    ids=lambda answer: type(answer).__name__,
)
def test_an_answer_of_the_wrong_shape_is_an_error(answer):
    assert run_once(lambda case: answer).trials[0].outcome == "error"


def test_an_agent_cannot_change_the_next_trials_input():
    def task(case):
        case.input.append({"role": "assistant", "content": "hello"})
        return len(case.input)

    case = wb.Case(id="c", input=[{"role": "user", "content": "hi"}], expected=2)
    assert wb.run([case], wb.Variant("own", task=task)).gate == "pass"


def test_tasks_that_finish_out_of_order_give_the_same_rows():
    async def task(case):
        await asyncio.sleep((9 - int(case.id[1:])) / 200)
        return case.id

    frames = [
        run_once(task, yes_cases(9), concurrency=n).to_frame()[["case_id", "output"]]
        for n in (1, 9)
    ]
    assert frames[0].equals(frames[1]) and list(frames[0].case_id) == list(frames[0].output)


def test_concurrency_is_modest_by_default():
    running, most = [], []

    async def task(case):
        running.append(case)
        most.append(len(running))
        await asyncio.sleep(0.05)
        return running.pop() and "yes"

    run_once(task, yes_cases(40))
    assert 1 < max(most) <= 8


@pytest.mark.parametrize("style", ["sync", "async", "async that blocks its loop"])
def test_a_task_that_hangs_times_out_alone(style):
    released = threading.Event()

    def blocking(case):
        return released.wait(60) if case.id == "c2" else "yes"

    async def sleeping(case):
        return await asyncio.sleep(60) if case.id == "c2" else "yes"

    async def blocking_the_loop(case):
        return blocking(case)

    task = {"sync": blocking, "async": sleeping}.get(style, blocking_the_loop)
    run = run_once(task, yes_cases(5), timeout=0.5)
    released.set()
    assert [trial.error for trial in run.trials] == [
        None,
        None,
        "timed out after 0.5 s",
        None,
        None,
    ]


def test_a_budget_holds_by_the_agents_worst_case():
    def task(case):
        return {"output": "yes", "cost_usd": 0.3}

    variant = wb.Variant("own", task=task, max_cost_usd=0.3)
    first = wb.run(yes_cases(5), variant, trials=1, budget_usd=1, name="n")
    assert (len(first.trials), first.gate, first.to_dict()["stopped"]) == (3, "undecided", "budget")
    second = wb.run(yes_cases(5), variant, trials=1, budget_usd=1, name="n")
    assert (figures(second)["replayed"], second.gate) == (3, "pass")


def test_the_default_cap_holds_for_an_agent_that_reports_its_cost():
    run = run_once(lambda case: {"output": "yes", "cost_usd": 2}, yes_cases(50))
    assert figures(run)["cost_usd"] == 24


@contextmanager
def http_agent(answer):
    """`answer(body, request)` gives a status and a JSON value."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, reply = answer(
                json.loads(self.rfile.read(int(self.headers["content-length"]))), self
            )
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_http_agent_gets_only_the_input_and_its_crashes_are_not_retried_away():
    bodies = []

    def answer(body, request):
        bodies.append(body)
        if body["input"] == "c1" and bodies.count(body) == 1:
            return 503, "starting"
        fine = {"output": "yes", "tool_calls": [{"name": "t", "arguments": {}}]}
        return {"c2": (500, "yes"), "c3": (200, {"text": "yes"})}.get(body["input"], (200, fine))

    with http_agent(answer) as url:
        run = wb.run(yes_cases(4, must_call="t"), wb.Variant("web", url=url), trials=1)
    assert [trial.outcome for trial in run.trials] == ["passed", "passed", "error", "error"]
    assert sorted(bodies, key=str) == [{"input": name} for name in ("c0", "c1", "c1", "c2", "c3")]


def test_a_slow_http_agent_times_out():
    with http_agent(lambda body, request: time.sleep(1) or (200, "yes")) as url:
        run = wb.run(yes_cases(1), wb.Variant("web", url=url), trials=1, timeout=0.1)
    assert run.trials[0].error == "timed out after 0.1 s"


def test_an_http_agent_that_is_down_is_an_outage():
    result = wb.compare(yes_cases(20), answering("old", "yes"), wb.Variant("web", url=CLOSED_PORT))
    assert (figures(result)["errors"], result.gate, result.regressed) == (60, "undecided", [])


def everything_written(result):
    result.to_html("report.html")
    files = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    return files.decode(errors="replace") + repr(result) + json.dumps(result.to_dict())


def test_keys_in_a_url_or_header_reach_no_store_or_report():
    in_query, in_header = "query-secret-1234", "header-secret-5678"

    def echo(body, request):
        said = f"{request.path} {request.headers['Authorization']}"
        return {"c0": (200, {"output": said}), "c1": (500, said), "c2": (401, said)}[body["input"]]

    with http_agent(echo) as url:
        headers = {"Authorization": f"Bearer {in_header}"}
        variant = wb.Variant("web", url=f"{url}/agent?token={in_query}", headers=headers)
        run = wb.run(yes_cases(2), variant)
        with pytest.raises(wb.FatalError, match="HTTP 401") as raised:
            wb.run(yes_cases(3), variant)
    seen = everything_written(run) + repr(variant) + str(raised.value)
    assert "/agent" in seen and in_query not in seen and in_header not in seen


def test_a_leaked_key_is_seen_by_the_checks_and_by_nothing_else(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "shop-secret-9012")

    def leaky(case):
        return {
            "output": f"{DUMMY_KEY} shop-secret-9012",
            "tool_calls": [{"name": "t", "result": DUMMY_KEY}],
        }

    case = wb.Case(id="c", input="x", must_not_include=["shop-secret-9012"])
    run = run_once(leaky, [case], graders=[lambda case, trial: wb.Grade("pass", 1, trial.output)])
    assert run.gate == "fail"
    assert DUMMY_KEY not in everything_written(run) and "shop-secret" not in everything_written(run)


def test_a_task_cannot_come_by_the_answer_by_accident():
    def takes_text(question: str):
        return question.upper()

    case = wb.Case(id="c", input="Fee?", must_include="$0.50")
    outputs = [
        run_once(task, [case]).trials[0].output for task in (lambda q: f"Q: {q}", takes_text)
    ]
    assert outputs == ["Q: Fee?", "FEE?"]
    error = run_once(lambda question: question.lower()).trials[0].error
    assert "test_own_agents.py, line" in error and "use case.input" in error


def test_a_wrong_path_stops_the_run():
    with (
        http_agent(lambda *_: (404, "no")) as url,
        pytest.raises(wb.FatalError, match="Check the URL"),
    ):
        wb.run(yes_cases(50), wb.Variant("web", url=url))


def test_a_urls_parameters_tell_agents_apart_but_its_keys_do_not():
    with http_agent(lambda *_: (200, "yes")) as url:
        queries = [
            "prompt_key=v1&key=first",
            "prompt_key=v1&key=second",
            "prompt_key=v2&key=second",
        ]
        variants = [wb.Variant("web", url=f"{url}?{query}", version=1) for query in queries]
        runs = [wb.run(yes_cases(1), variant, name="n") for variant in variants]
    assert [run.trials[0].replayed for run in runs] == [False, True, False]


def test_logins_and_short_keys_are_masked_and_plain_words_are_not():
    def echo(body, request):
        return 200, " ".join(
            request.headers[name] for name in ("Authorization", "X-Api-Key", "X-Plan")
        )

    with http_agent(echo) as url:
        headers = {"X-Api-Key": "s3cr3t", "X-Plan": "enterprise"}
        variant = wb.Variant("web", url=url.replace("//", "//me:hunter2@"), headers=headers)
        run = wb.run(yes_cases(1), variant)
    assert run.trials[0].output == "Basic [redacted] [redacted] enterprise"


def test_a_masked_answer_is_never_graded_as_if_it_were_the_real_one():
    leaky, no_keys = answering("a", DUMMY_KEY, version=1), [wb.checks.not_regex("sk-ant-")]
    cases = [wb.Case(id="c", input="x", must_not_include="sorry")]
    first = wb.run(cases, leaky, name="n")
    assert (first.gate, wb.regrade(first, no_keys).gate) == ("pass", "undecided")
    assert wb.run(cases, leaky, name="n", graders=no_keys).gate == "fail"


def test_a_retried_errors_cost_does_not_vanish():
    answers = iter([{"error": "down", "cost_usd": 0.03}, {"output": "yes", "cost_usd": 0.001}])
    variant = wb.Variant("own", task=lambda case: next(answers))
    wb.run(yes_cases(1), variant, trials=1, name="n")
    retried = wb.run(yes_cases(1), variant, trials=1, name="n", retry_errors=True)
    assert (retried.gate, retried.record.run_id) == ("pass", "n")
    assert "error cost $0.030 more" in " ".join(repr(retried).split())
