"""Against the real Phoenix server, which `workbench phoenix` starts once for all these tests.

What was published is read back with Phoenix's own client.
"""

import ipaddress
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
from phoenix.client import Client

import workbench as wb
from tests.agents.test_unedited_agents import orders, track
from tests.agents.unedited import on_sdks
from tests.conftest import DUMMY_KEY, REPOSITORY
from tests.helpers import HAIKU, SONNET, answering, sql, yes_cases
from tests.scripted_api import error, last_user_text, message, system_text, tool_results, tool_use
from tests.test_docs import play
from tests.test_example_notebooks import papermill
from tests.traces.test_phoenix_outages import SCRIPT
from workbench.judging.labels import items_of, labels_of, save_label

COMMAND = [sys.executable, "-m", "workbench", "phoenix"]
USAGE = {"input_tokens": 400, "output_tokens": 50}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    command = [*COMMAND, "--port", "0", "--grpc-port", "0"]
    environment = os.environ | {"ANTHROPIC_API_KEY": DUMMY_KEY, "PHOENIX_HOST": "0.0.0.0"}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
    ) as parent:
        try:
            parent.url = parent.stdout.readline().split()[-1]
            [parent.child] = psutil.Process(parent.pid).children()
            yield parent
        finally:
            parent.send_signal(signal.SIGINT)
    assert parent.returncode == 0 and not parent.child.is_running()


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", server.url)
    return Client()


def eventually(read):
    """Phoenix stores spans a moment after it takes them."""
    deadline = time.monotonic() + 60
    while not (found := read()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def pulled(project, count):
    """A project's traces, once they all have their grades."""

    def read():
        try:
            traces = wb.Phoenix().traces(project)
        except wb.InputError:
            return None
        return sum(bool(trace.annotations) for trace in traces) == count and traces

    return eventually(read)


def experiments(client, dataset):
    """By variant, each experiment with its rows."""
    dataset_id = client.datasets.get_dataset(dataset=dataset).id
    return {
        found["metadata"]["variant"]: found
        | {"rows": client._client.get(f"v1/experiments/{found['id']}/json").json()}
        for found in client.experiments.list(dataset_id=dataset_id)
    }


def scores(experiment, name):
    notes = (note for row in experiment["rows"] for note in row["annotations"])
    return [note["score"] for note in notes if note["name"] == name]


def spending(client, experiment, tokens):
    """Phoenix's own totals for an experiment, once they have come to this many tokens."""
    query = (
        "query($id: ID!) {node(id: $id) {... on Experiment {costSummary {total {tokens cost}}}}}"
    )
    answer = client._client.post(
        "graphql", json={"query": query, "variables": {"id": experiment["id"]}}
    )
    total = answer.json()["data"]["node"]["costSummary"]["total"]
    return total["tokens"] == tokens and total


def lookup(item: str) -> str:
    """Find an item."""
    return f"{item} is in stock"


def shop(request):
    if "output_config" in request:
        verdict = {"explanation": "Fine.", "verdict": "pass", "confidence": 1}
        return message(json.dumps(verdict), usage={"input_tokens": 7000, "output_tokens": 7})
    if not tool_results(request):
        return message(tool_use("lookup", item="lamp"), usage=USAGE)
    gives_up = "gift" in last_user_text(request) and "gifts" not in system_text(request)
    return message("I cannot help." if gives_up else "Yes.", usage=USAGE)


def test_the_server_listens_on_loopback_alone_and_gets_no_key(server):
    listening = [c.laddr.ip for c in server.child.net_connections() if c.status == "LISTEN"]
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in listening]
    assert len(addresses) == 2 and all(address.is_loopback for address in addresses)
    environment = server.child.environ()
    assert environment["PHOENIX_TELEMETRY_ENABLED"] == "false"
    assert "ANTHROPIC_API_KEY" not in environment


def test_a_port_in_use_is_refused(server):
    port = server.url.rpartition(":")[2]
    done = subprocess.run([*COMMAND, "--port", port], capture_output=True, text=True)
    assert done.returncode == 2 and "--port" in done.stderr


def test_round_the_loop(api, client, page):
    api.reply = shop
    old = wb.Variant("old", model=HAIKU, system="Be kind.", tools=[lookup])
    questions = [
        "A lamp?",
        "A gift for a@example.com?",
        "A gift for b@example.com?",
        "A gift card?",
    ]
    traffic = [wb.Case(id=f"q{n}", input=question) for n, question in enumerate(questions)]
    judge = wb.Judge("It is polite.", model=HAIKU)
    run = wb.run(traffic, old, trials=1, graders=[judge], trace="loop")

    traces = pulled("loop", 4)
    assert {trace.url for trace in traces} == {t.metadata["trace_url"] for t in run.trials}
    assert traces[0].url in run._repr_html_()
    for trace in traces:
        assert [span.kind for span in trace.spans] == ["step", "model", "tool", "model"]
        assert trace.tool_calls == (wb.ToolCall("lookup", {"item": "lamp"}, "lamp is in stock"),)
        assert (trace.tokens, trace.incomplete) == (900, None)
        assert {(a.name, a.label, a.by) for a in trace.annotations} == {
            ("all checks", "pass", "code"),
            ("judge", "pass", "model"),
        }

    for trace in traces:
        if "cannot" in trace.output:
            client.spans.add_span_annotation(
                span_id=trace.spans[0].id, annotation_name="review", label="bad", sync=True
            )
    failures = wb.Phoenix().traces("loop", since="1h", annotation={"review": "bad"})
    drafts = wb.draft_cases(failures)
    assert (len(failures), len(drafts)) == (3, 2) and "[EMAIL_1]" in repr(drafts)
    drafts.accept("cases.jsonl", must_not_include="I cannot help")

    cases = [*wb.load_cases("cases.jsonl"), traffic[0].replace(must_call="lookup")]
    new = old.replace(name="new", system="Be kind, about gifts too.")
    result = wb.compare(cases, old, new, trials=3, graders=[judge], name="gifts")
    calls = len(api.requests)
    url = result.to_phoenix()
    published = experiments(client, "gifts")
    assert len(client.datasets.get_dataset(dataset="gifts")) == 3
    for name, passed in (("old", 3), ("new", 9)):
        experiment = published[name]
        assert (experiment["repetitions"], experiment["successful_run_count"]) == (3, 9)
        assert (sum(scores(experiment, "all checks")), len(scores(experiment, "all checks"))) == (
            passed,
            9,
        )
        spent = eventually(partial(spending, client, experiment, tokens=9 * 900))
        assert spent["cost"] == pytest.approx(result.summary(name).cost_usd)

    assert wb.load_run("gifts").to_phoenix() == url == result.to_phoenix()
    assert experiments(client, "gifts") == published and len(api.requests) == calls
    assert len(client.datasets.get_dataset_versions(dataset="gifts")) == 1
    assert len(client.spans.get_spans(project_identifier="workbench", limit=1000)) == 18 * 4

    page.goto(url)
    page.get_by_text("old (gifts)").first.wait_for(timeout=60_000)
    page.get_by_text("I cannot help.").first.wait_for()


def test_publishing_keeps_the_examples_and_labels_that_were_there(client):
    theirs = [
        {"id": "c0", "input": {"input": "old"}, "output": {}, "metadata": {"owner": "qa"},
         "splits": ["hard"]},
        {"input": {"question": "Open?"}, "output": {"answer": "yes"}, "metadata": {}},
    ]  # fmt: skip
    client.datasets.create_dataset(name="shared", examples=theirs)
    cases = [
        *yes_cases(2, split="dev", tags="a"),
        wb.Case(id="m", input={"input": "x"}, expected=False),
    ]
    run = wb.run(
        cases, answering("v", {"c1": OSError("down"), "m": "\ud83d"}), trials=1, trace="kept"
    )
    root = next(t for t in pulled("kept", 3) if t.input == "c0").spans[0].id
    client.spans.add_span_annotation(
        span_id=root, annotation_name="expected", label="wrong", sync=True
    )
    run.to_phoenix("shared")

    [experiment] = experiments(client, "shared").values()
    assert (
        sorted(scores(experiment, "all checks")) == [0, 0, 1]
        and experiment["failed_run_count"] == 1
    )
    first = client.experiments.get_experiment(experiment_id=experiment["id"])["task_runs"]
    mine = next(task["id"] for task in first if task["output"] == "yes")
    client.experiments.log_evaluation(
        experiment_run_id=mine, name="expected", annotator_kind="HUMAN", score=0.25
    )
    run.to_phoenix("shared")
    assert 0.25 in scores(experiments(client, "shared")["v"], "expected")
    notes = client.spans.get_span_annotations(span_ids=[root], project_identifier="kept")
    assert {n["result"]["label"] for n in notes if n["name"] == "expected"} == {"wrong", "pass"}

    [hard] = client.datasets.get_dataset(dataset="shared", splits=["hard"]).examples
    assert (hard["input"], hard["metadata"]["owner"]) == ({"input": "c0"}, "qa")
    back = wb.Phoenix().cases("shared")
    [foreign] = [case for case in back if case not in cases]
    assert len(back) == 4 and (foreign.input, foreign.expected) == ({"question": "Open?"}, "yes")
    assert [case.id for case in wb.Phoenix().cases("shared", split="dev")] == ["c1"]

    wb.run(back, answering("w", "yes"), trials=1).to_phoenix("shared")
    assert len(client.datasets.get_dataset(dataset="shared")) == 4
    assert len(experiments(client, "shared")["w"]["rows"]) == 4


def test_a_retried_error_takes_the_place_of_the_old_one(api, client):
    api.reply = lambda request: error(500, retry=False)
    run = wb.run(yes_cases(1), wb.Variant("v", model=HAIKU), trials=1, name="retried")
    url = run.to_phoenix()
    api.reply = lambda request: "yes"
    assert run.retry_errors().to_phoenix() == url
    assert scores(experiments(client, "retried")["v"], "all checks") == [1]


def test_human_labels_go_both_ways(client):
    run = wb.run(yes_cases(3), answering("v", "yes"), trials=1, trace="labels")
    first, second, _ = items_of(run.record)
    save_label(run, first, "fail", note="Too curt.")
    phoenix = wb.Phoenix()
    phoenix.annotate(run)
    [trace] = phoenix.traces("labels", annotation={"human": lambda score: score < 1})
    assert trace.input == "c0" and "Too curt." in [note.explanation for note in trace.annotations]

    client.traces.add_trace_annotation(
        trace_id=second.trial.metadata["trace_url"].rpartition("/")[2],
        annotation_name="review",
        label="good",
        sync=True,
    )
    assert (phoenix.pull_labels(run, "review"), phoenix.pull_labels(run, "human")) == (1, 0)
    assert [label.label for label in labels_of(run).values()] == ["fail", "pass"]
    for item, stars in ((first, 1), (second, 5)):
        trace_id = item.trial.metadata["trace_url"].rpartition("/")[2]
        client.traces.add_trace_annotation(
            trace_id=trace_id, annotation_name="stars", score=stars, sync=True
        )
    with pytest.raises(wb.InputError, match="scores such as 5"):
        phoenix.pull_labels(run, "stars")


def test_a_pull_pages_through_everything(client):
    wb.Phoenix().annotate(wb.run(yes_cases(60), answering("v", "yes"), trials=2, trace="many"))
    traces = wb.Phoenix().traces("many")
    assert len({trace.id for trace in traces}) == 120 and not any(t.incomplete for t in traces)
    assert len(wb.Phoenix().traces("many", limit=101)) == 101
    assert len(wb.Phoenix().traces("many", until="1h")) == 0
    with pytest.raises(wb.InputError, match="Did you mean 'many'"):
        wb.Phoenix().traces("manny")


def test_a_script_sends_its_traces_before_it_ends_and_no_key_with_them(client, server):
    leaky = SCRIPT.replace(
        '"yes"), trace=True', f'"{DUMMY_KEY}"), trace="script", graders=[lambda case, trial: True]'
    )
    by_name = {"PHOENIX_COLLECTOR_ENDPOINT": server.url.replace("127.0.0.1", "localhost")}
    subprocess.run([sys.executable, "-c", leaky], env=os.environ | by_name, check=True)
    traces = wb.Phoenix().traces("script", annotation={"all checks": "fail"})
    assert [trace.output for trace in traces] == ["[redacted]"] * 3
    assert DUMMY_KEY not in repr([trace.annotations for trace in traces])


def test_the_loop_notebook(api, client):
    api.reply = play
    code, outputs = papermill("phoenix-loop")
    assert (code, api.rejections) == (0, []), outputs[-3000:]
    assert len(wb.load_cases("data/support/from-traces.jsonl")) == 2
    published = experiments(client, "support")
    assert [scores(published[name], "all checks").count(0) for name in ("current", "fixed")] == [
        15,
        0,
    ]


def test_the_monitoring_notebook(api, client):
    api.reply = play
    lines = (REPOSITORY / "data/traces/support.jsonl").read_text(encoding="utf-8").splitlines()
    client.spans.log_spans(project_identifier="live", spans=list(map(json.loads, lines)))
    eventually(
        lambda: client._client.get("v1/projects/live/spans").text.count("span_kind") == len(lines)
    )
    given = ["-p", "project", "live", "-r", "since", "2026-01-01", "-p", "model", SONNET]
    code, outputs = papermill("monitoring", *given)
    assert (code, api.rejections) == (0, []), outputs[-3000:]
    assert sql("SELECT count(*), sum(passed) FROM results") == [(8, 5)]
    assert len(wb.Phoenix().traces("live", annotation={"all checks": "fail"})) == 3
    assert len(client.spans.get_spans(project_identifier="live")) == len(lines)
    assert len(wb.load_drafts()) == 2 and len(wb.history()) == 1
    assert not list(Path("data").rglob("from-traces*"))


def test_an_own_agents_calls_and_its_own_spans_are_in_the_trials_trace(api, client):
    from opentelemetry.sdk.trace import TracerProvider

    tracer, own = TracerProvider(shutdown_on_exit=False).get_tracer("agent"), []
    api.reply, agent = track, on_sdks.anthropic_sync()

    def task(case):
        with tracer.start_as_current_span("my step") as span:
            own.append((f"{span.context.trace_id:032x}", f"{span.parent.span_id:016x}"))
            return agent(case.input)

    wb.run(orders(1), wb.Variant("mine", task=task), trials=1, trace="own-agent")
    pulled("own-agent", 1)
    spans = client.spans.get_spans(project_identifier="own-agent")
    assert sorted(span["span_kind"] for span in spans) == ["AGENT", "LLM", "LLM", "TOOL"]
    [root] = [span["context"] for span in spans if span["span_kind"] == "AGENT"]
    assert own == [(root["trace_id"], root["span_id"])]
    assert all("Be brief." in str(span) for span in spans if span["span_kind"] == "LLM")
