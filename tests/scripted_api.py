"""A strict, scripted stand-in for Anthropic's, the clouds' and OpenAI's APIs, on loopback.

    def test_something(api):
        api.reply = lambda request: "yes" if "sky" in last_user_text(request) else error(500)

A script returns text, one block (`text`, `thinking`, `tool_use`), a `message`, an `error`, `DROP`
or, in a batch, `EXPIRED`. Scripts run on the server's threads, and may sleep. An error that may
pass is retried for some seconds; `error(500, retry=False)` tells the client not to.
"""

import itertools
import json
import os
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import unquote

import pytest

from tests import api_clouds, api_openai, api_rules, api_streams
from tests.api_rules import Rejected, blocks, require

DROP = "drop the connection", None
EXPIRED = "let the batch request expire", None
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_numbers = itertools.count(1)


@dataclass
class Response:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def text(words):
    return {"type": "text", "text": words}


def thinking(thought=""):
    return {"type": "thinking", "thinking": thought, "signature": api_rules.signature(thought)}


def tool_use(name, /, **arguments):
    return {"type": "tool_use", "id": f"toolu_{next(_numbers)}", "name": name, "input": arguments}


def message(*content, stop_reason=None, usage=None, **fields):
    """A whole reply. `usage` replaces the simulated counts; `fields` may be `headers`."""
    content = [text(block) if isinstance(block, str) else block for block in content]
    calls_a_tool = any(block["type"] == "tool_use" for block in content)
    stop_reason = stop_reason or ("tool_use" if calls_a_tool else "end_turn")
    fields |= {"usage": usage} if usage else {}
    return {"type": "message", "content": content, "stop_reason": stop_reason, **fields}


def error(status, words="scripted failure", *, code=None, headers=None, retry=True):
    detail = {"type": ERROR_TYPES.get(status, "api_error"), "message": words}
    detail |= {"details": {"error_code": code}} if code else {}
    headers = (headers or {}) | ({} if retry else {"x-should-retry": "false"})
    return Response(status, {"type": "error", "error": detail}, headers)


def last_user_text(request):
    """The text of the latest user turn that has any: tool results are passed over."""
    for turn in reversed(request["messages"]):
        if turn["role"] == "user":
            found = [block["text"] for block in blocks(turn["content"]) if block["type"] == "text"]
            if found:
                return "\n".join(found)
    return ""


def system_text(request):
    """The system prompt, whether or not it was marked for caching."""
    return "".join(block["text"] for block in blocks(request.get("system", "")))


def tool_results(request):
    """The content of every tool result so far, in order."""
    parts = [block for turn in request["messages"] for block in blocks(turn["content"] or "")]
    chat = [turn["content"] for turn in request["messages"] if turn["role"] == "tool"]
    return chat or [block.get("content") for block in parts if block["type"] == "tool_result"]


def _tokens(value):
    return max(1, len(json.dumps(value, ensure_ascii=False).encode()) // 4)


class ScriptedApi:
    def __init__(self):
        self.url = ""
        self.reply = lambda request: f"echo: {last_user_text(request)}"
        self.requests = []
        """Accepted bodies, those inside batches too."""
        self.rejections = []
        """Why each request that broke a rule was rejected."""
        self.headers = []
        self.paths = []
        self.needs_workspace = self.keeps_no_data = False
        """What kind of account it is."""
        self.has_responses = True
        """False for a server that has only chat completions."""
        self.on_stream = lambda events: events
        """May cut a stream short, or add an error to it."""
        self.models = {f"claude-{name}": rules for name, rules in api_rules.MODELS.items()}
        self.batches = {}
        self.hold_batches = False
        """While this is true, batches stay in progress."""
        self.on_batch_created = lambda batch: None
        """May return `DROP` or an `error`, to be sent although the batch was made."""
        self.in_flight = self.peak_in_flight = 0
        self.crashes = []
        self._cached = set()
        self._lock = threading.RLock()

    def add_model(self, name):
        self.models[name] = api_rules.NEWEST

    def route(self, method, path, headers, body):
        self.headers.append(headers)
        self.paths.append(path)
        path = unquote(path.partition("?")[0])
        if path.endswith("/chat/completions"):
            return self._chat(body)
        if path.endswith("/responses"):
            require(self.has_responses, "Not found", 404)
            return self._respond(body)
        if request := api_clouds.as_message_request(path, headers, body):
            return self._message(request, in_frames=path.endswith("response-stream"))
        key = headers.get("authorization", "").removeprefix("Bearer").strip()
        require(key or headers.get("x-api-key"), "an API key is required", 401)
        require(headers.get("anthropic-version"), "anthropic-version: header is required")
        match method, path.strip("/").split("/"):
            case "POST", ["v1", "messages"]:
                account = {name: vars(self)[name] for name in ("needs_workspace", "keeps_no_data")}
                api_rules.check_account(body, headers, **account)
                api_rules.check_betas(body, headers)
                api_rules.require_a_stream(body, body.get("max_tokens", 0))
                return self._message(body)
            case _, ["v1", "messages", "batches", *rest]:
                with self._lock:
                    return self._batch_route(method, rest, body)
        raise Rejected("Not found", 404)

    def _run_script(self, request):
        with self._lock:
            self.requests.append(request)
            self.in_flight += 1
            self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            reply = self.reply(request)
        finally:
            with self._lock:
                self.in_flight -= 1
        if isinstance(reply, (Response, tuple)):
            return reply
        return reply if isinstance(reply, dict) and reply["type"] == "message" else message(reply)

    def _message(self, request, in_frames=False):
        api_rules.check_message_request(request, self.models)
        usage, written = self._input_usage(request)
        reply = self._run_script(request)
        if not isinstance(reply, dict):
            return reply
        self._cached |= written  # an entry can be read only once its reply has begun
        usage["output_tokens"] = min(request["max_tokens"], _tokens(reply["content"]))
        frame = {"id": f"msg_{next(_numbers)}", "role": "assistant", "model": request["model"]}
        body = {**frame, "usage": usage, **reply}
        if request.get("stream"):
            return self._streamed(api_streams.message_events(body), in_frames)
        return Response(200, body, body.pop("headers", {}))

    def _streamed(self, events, in_frames=False):
        encode = api_streams.as_aws_frames if in_frames else api_streams.as_server_events
        kind = "application/vnd.amazon.eventstream" if in_frames else "text/event-stream"
        return Response(200, encode(self.on_stream(list(events))), {"content-type": kind})

    def _input_usage(self, request):
        """Token counts as prompt caching would give them, and the prefixes that it would keep."""
        parts = [*request.get("tools", []), *blocks(request.get("system") or [])]
        parts += [block for turn in request["messages"] for block in blocks(turn["content"])]
        prefix = json.dumps([request.get(name) for name in ("model", "thinking", "output_config")])
        total = longest_hit = read = marked = 0
        written = set()
        for part in parts:
            plain = {name: value for name, value in part.items() if name != "cache_control"}
            prefix, total = hash((prefix, json.dumps(plain))), total + _tokens(plain)
            longest_hit = total if prefix in self._cached else longest_hit
            is_marked = plain != part or (part is parts[-1] and "cache_control" in request)
            if is_marked and total >= self.models[request["model"]][0]:
                read, marked = longest_hit, total
                written.add(prefix)
        usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": marked - read}
        return {"input_tokens": total - marked, **usage}, written

    def _batch_route(self, method, path, body):
        if (method, path) == ("POST", []):
            api_rules.check_batch(body["requests"])
            name, now = f"msgbatch_{next(_numbers)}", datetime.now(UTC).isoformat()
            batch = self.batches[name] = {"id": name, "created_at": now, **body}
            return self.on_batch_created(batch) or Response(200, self._describe(batch))
        if not path:
            newest_first = [self._describe(batch) for batch in reversed(self.batches.values())]
            return Response(200, {"data": newest_first, "has_more": False})
        require(path[0] in self.batches, "no such batch", 404)
        batch = self.batches[path[0]]
        if path[1:] == ["results"]:
            require("results" in batch, "the batch has not ended")
            return Response(200, "".join(f"{json.dumps(r)}\n" for r in reversed(batch["results"])))
        if path[1:] == ["cancel"]:
            batch["canceled"] = True
            self.end_batch(batch, finished=batch.get("finished", 0))
        elif not self.hold_batches:
            self.end_batch(batch)
        return Response(200, self._describe(batch))

    def end_batch(self, batch, finished=None):
        """Answer the first `finished` requests (by default all), and cancel the rest."""
        if "results" not in batch:
            results = [self._result(item["params"]) for item in batch["requests"][:finished]]
            pairs = itertools.zip_longest(batch["requests"], results)
            batch["results"] = [
                {"custom_id": item["custom_id"], "result": result or {"type": "canceled"}}
                for item, result in pairs
            ]

    def _result(self, request):
        try:
            response = self._message(request)
        except Rejected as rejection:
            self.rejections.append(str(rejection))
            response = error(rejection.status, str(rejection))
        if response is EXPIRED:
            return {"type": "expired"}
        if response.status == 200:
            return {"type": "succeeded", "message": response.body}
        return {"type": "errored", "error": response.body}

    def _describe(self, batch):
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        for line in batch.get("results", []):
            counts[line["result"]["type"]] += 1
        ended = "results" in batch
        return {
            "id": batch["id"],
            "type": "message_batch",
            "created_at": batch["created_at"],
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": counts | {"processing": 0 if ended else len(batch["requests"])},
            "results_url": f"{self.url}/v1/messages/batches/{batch['id']}/results" * ended or None,
        }

    def _chat(self, request):
        api_openai.check_chat_request(request)
        reply = self._run_script(request)
        if not isinstance(reply, dict):
            return reply
        body = api_openai.as_completion(request, reply, _counts(request["messages"], reply))
        if request.get("stream"):
            return self._streamed(api_streams.completion_chunks(body, "stream_options" in request))
        return Response(200, body, reply.get("headers", {}))

    def _respond(self, request):
        api_openai.check_response_request(request)
        reply = self._run_script(request | {"messages": list(api_openai.turns_of(request))})
        if not isinstance(reply, dict):
            return reply
        counts = _counts(request["input"], reply)
        body = api_openai.as_response(request, reply, counts, next(_numbers))
        if request.get("stream"):
            return self._streamed(api_streams.response_events(body))
        return Response(200, body, reply.get("headers", {}))


def _counts(turns, reply):
    words = "".join(block.get("text", "") for block in reply["content"])
    return reply.get("usage", {"input_tokens": _tokens(turns), "output_tokens": _tokens(words)})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _respond(self):
        api = self.server.api
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            require(not raw or headers.get("content-type") == "application/json", "not JSON")
            body = json.loads(raw) if raw else None
            return api.route(self.command, self.path, headers, body)
        except Rejected as rejection:
            api.rejections.append(str(rejection))
            return error(rejection.status, str(rejection))
        except Exception as crash:
            api.crashes.append(crash)
            return error(500, f"the script raised {crash!r}", retry=False)

    def do_POST(self):
        response = self._respond()
        if response is DROP:
            self.close_connection = True
            return
        is_text = isinstance(response.body, str)
        data = response.body
        if not isinstance(data, bytes):
            data = (data if is_text else json.dumps(data)).encode()
        self.send_response(response.status)
        kind = "text/plain" if is_text else "application/json"
        for name, value in {"content-type": kind, **response.headers}.items():
            self.send_header(name, str(value))
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def handle(self):
        with suppress(ConnectionError):  # the client timed out or was interrupted
            super().handle()

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 2048


@contextmanager
def scripted_api():
    """Serve, with both SDKs' variables pointing here, in this process and its children."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        api = server.api = ScriptedApi()
        api.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        environment = {"ANTHROPIC_BASE_URL": api.url, "OPENAI_BASE_URL": f"{api.url}/v1"}
        for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
            environment[name] = "sk-ant-dummy-key-for-tests"
        try:
            with mock.patch.dict(os.environ, environment):
                yield api
        finally:
            server.shutdown()
    if api.crashes:
        raise api.crashes[0]


@pytest.fixture
def api(isolated):
    with scripted_api() as served:
        yield served
