"""Pulling traces from a loopback server that follows Langfuse's v2 observations API."""

import base64
import json
from datetime import datetime

import pytest

import workbench as wb
from tests.conftest import CLOSED_PORT
from tests.loopback import page_of, serving
from tests.trace_records import ANSWER, CALL, QUESTION, iso, observation, phoenix_spans, span

PUBLIC, SECRET = "pk-lf-dummy-public", "sk-lf-dummy-secret"
GROUPS = {
    "core": ("id", "traceId", "projectId", "parentObservationId", "type", "startTime", "endTime"),
    "basic": ("name", "level", "environment", "isRootObservation"),
    "io": ("input", "output"),
    "model": ("model",),
    "usage": ("usageDetails",),
    **dict.fromkeys(("metadata", "metrics", "trace_context", "time", "prompt"), ()),
}
when = datetime.fromisoformat
FILTERS = {
    **{name: lambda o, v, name=name: o[name] == v for name in ("traceId", "name", "environment")},
    "isRootObservation": lambda o, v: o["isRootObservation"] == {"true": True, "false": False}[v],
    "fromStartTime": lambda o, v: when(o["startTime"]) >= when(v),
    "toStartTime": lambda o, v: when(o["startTime"]) < when(v),
    "filter": lambda o, v: all(meets(o, **condition) for condition in json.loads(v)),
}


def meets(observation, type, column, operator, value):
    assert (type, operator) in (("string", "="), ("stringOptions", "any of"))
    return observation.get(column) in (value if type == "stringOptions" else [value])


class Server:
    def __init__(self):
        self.observations, self.faults, self.requests = [], [], 0

    def add(self, spans, **changes):
        for record in map(observation, spans):
            is_root = record["parentObservationId"] is None
            self.observations.append(record | {"isRootObservation": is_root} | changes)

    def __call__(self, path, query, headers):
        self.requests += 1
        query = {name: value for name, [value] in query.items()}
        login = base64.b64encode(f"{PUBLIC}:{SECRET}".encode()).decode()
        if headers["authorization"] != f"Basic {login}":
            return 401, {"message": f"Invalid credentials: {headers['authorization']}"}
        if self.faults:
            return self.faults.pop()
        if path != "/api/public/v2/observations":
            return 404, {}
        if query.keys() - {*FILTERS, "fields", "limit", "cursor"} or int(query["limit"]) > 1000:
            return 400, {"message": "Invalid request data"}
        asked = [(FILTERS[name], query[name]) for name in query.keys() & FILTERS]
        found = [o for o in self.observations if all(fits(o, value) for fits, value in asked)]
        found.sort(key=lambda o: o["startTime"], reverse=True)
        page, cursor = page_of(found, query.get("cursor"))
        keys = [k for group in query.get("fields", "core,basic").split(",") for k in GROUPS[group]]
        data = [{key: o[key] for key in keys} for o in page]
        return 200, {"data": data, "meta": {"cursor": cursor} if cursor else {}}


@pytest.fixture
def server(monkeypatch):
    with serving(state := Server()) as url:
        for name, value in {"BASE_URL": url, "PUBLIC_KEY": PUBLIC, "SECRET_KEY": SECRET}.items():
            monkeypatch.setenv(f"LANGFUSE_{name}", value)
        yield state


def test_every_page_is_read_though_one_is_empty(server):
    for number in range(1, 263):
        server.add(phoenix_spans(number))
    server.add([span(300, 1, "AGENT"), span(301, 1, "AGENT")])
    assert len(server.observations) == 1050

    traces = wb.Langfuse().traces(since=None)
    assert sum(len(trace.spans) for trace in traces) == 1050 and server.requests == 18
    whole = [trace for trace in traces if not trace.incomplete]
    assert len(whole) == 262 and len(traces) == 264
    assert all((t.input, t.output, t.tool_calls) == (QUESTION, ANSWER, (CALL,)) for t in whole)
    assert whole[0].tokens == 900 and whole[0].url.endswith(f"/project/p1/traces/{whole[0].id}")


def test_a_root_may_have_a_parent_elsewhere(server):
    root, *children = phoenix_spans()
    server.add([root], parentObservationId="another-service")
    server.add(children)
    [trace] = wb.Langfuse().traces(since=None)
    assert trace.incomplete is None and trace.tool_calls == (CALL,)


def test_filters_choose_roots_and_keep_all_their_children(server):
    server.add(phoenix_spans(1))
    server.add(phoenix_spans(2), environment="staging")
    server.add(phoenix_spans(3, name="nightly"))
    langfuse = wb.Langfuse()
    for filters, count in (
        ({"environment": "staging"}, 1),
        ({"name": "agent"}, 2),
        ({"limit": 2}, 2),
    ):
        traces = langfuse.traces(since=iso(0), until=iso(2), **filters)
        assert [len(trace.spans) for trace in traces] == [4] * count
    assert len(langfuse.traces(since=iso(2))) == 0


def test_a_few_traces_of_a_busy_project_are_filtered_on_the_server(server):
    for number in range(1, 1001):
        server.add(phoenix_spans(number), traceName="refunds" if number % 20 == 0 else "other")
    traces = wb.Langfuse().traces(since=None, name="refunds")
    assert [len(trace.spans) for trace in traces] == [4] * 50
    assert server.requests == 3


def test_a_rate_limit_is_waited_out(server):
    server.add(phoenix_spans())
    server.faults = [(429, {}, {"retry-after": "0"}), (503, {})]
    assert len(wb.Langfuse().traces(since=None)) == 1


def test_faults_name_their_remedy_and_no_key(server, monkeypatch):
    server.faults = [(404, {})]
    with pytest.raises(wb.FatalError, match="Langfuse 4"):
        wb.Langfuse().traces()
    server.faults = [(200, {"data": [], "meta": {"cursor": "same"}})] * 2
    with pytest.raises(wb.FatalError, match="same page twice"):
        wb.Langfuse().traces()
    with pytest.raises(wb.FatalError, match="does not answer"):
        wb.Langfuse(CLOSED_PORT).traces()
    with pytest.raises(wb.InputError, match="'24h'"):
        wb.Langfuse().traces(since="yesterday")
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-wrong-secret")
    with pytest.raises(wb.FatalError, match="refused the key") as refusal:
        wb.Langfuse().traces()
    assert "Basic" not in str(refusal.value)
    monkeypatch.delenv("LANGFUSE_SECRET_KEY")
    with pytest.raises(wb.InputError, match="Set LANGFUSE_BASE_URL"):
        wb.Langfuse()
