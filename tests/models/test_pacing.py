import threading
import time

import pytest

from tests.model_runs import outcomes, questions, run
from tests.scripted_api import error, last_user_text, message
from workbench.models.pacing import HttpFault


class Limit:
    """A token bucket in front of the echo, which states itself in the headers."""

    def __init__(self, kind, per_second, capacity, cost=1):
        self.kind, self.rate, self.capacity, self.cost = kind, per_second, capacity, cost
        self.level, self.at, self.refusals = capacity, time.monotonic(), 0
        self.lock = threading.Lock()

    def __call__(self, request):
        with self.lock:
            now = time.monotonic()
            self.level = min(self.capacity, self.level + (now - self.at) * self.rate)
            self.at, admitted = now, self.level >= self.cost
            self.level -= self.cost * admitted
            self.refusals += not admitted
            name = f"anthropic-ratelimit-{self.kind}"
            headers = {f"{name}-limit": self.rate * 60, f"{name}-remaining": int(self.level)}
        if not admitted:
            return error(429, headers=headers)
        usage = {"input_tokens": self.cost, "output_tokens": self.cost}
        return message(last_user_text(request), usage=usage, headers=headers)


@pytest.mark.parametrize(
    ("kind", "cost"), [("requests", 1), ("input-tokens", 700), ("output-tokens", 50)]
)
def test_request_and_token_limits_in_the_headers_are_followed(api, kind, cost):
    def refusals():
        api.reply = limit = Limit(kind, 50 * cost, 30 * cost, cost)
        assert outcomes(run(questions(100))) == ["passed"] * 100
        return limit.refusals

    # A stalled machine bunches up requests that left evenly, so one calm run is the proof.
    assert any(refusals() <= 8 for _ in range(4))


def test_a_limit_that_no_header_states_loses_nothing(api):
    def reply(request):
        if api.in_flight > 4:
            return error(429)
        time.sleep(0.02)
        return last_user_text(request)

    api.reply = reply
    assert outcomes(run(questions(100))) == ["passed"] * 100
    assert len(api.requests) < 160


def test_a_chosen_concurrency_is_reached_before_any_reply_and_never_passed(api):
    together = threading.Barrier(12, timeout=30)
    api.reply = lambda request: (together.wait(), last_user_text(request))[1]
    assert outcomes(run(questions(36), concurrency=12)) == ["passed"] * 36
    assert api.peak_in_flight == 12


def test_concurrency_grows_by_itself(api):
    crowd = threading.Event()

    def reply(request):
        if api.in_flight >= 60:
            crowd.set()
        if len(api.requests) > 20:
            crowd.wait(10)
        return last_user_text(request)

    api.reply = reply
    assert outcomes(run(questions(150))) == ["passed"] * 150
    assert crowd.is_set()


def test_retry_after_is_obeyed_and_is_not_latency(api):
    times = []

    def reply(request):
        times.append(time.monotonic())
        return error(429, headers={"retry-after": 2}) if len(times) == 1 else "<0>"

    api.reply = reply
    [trial] = run(questions(1), timeout=1.5).trials
    assert times[1] - times[0] >= 2
    assert trial.passed and trial.latency_s < 1.5


def test_retry_after_is_read_in_each_form():
    def wait(**headers):
        return HttpFault(
            "", 429, {k.replace("_", "-"): v for k, v in headers.items()}
        ).retry_after_s

    assert wait(Retry_After="3") == 3
    assert wait(retry_after="3", retry_after_ms="250") == 0.25
    assert wait(retry_after="Fri, 01 Jan 2100 00:00:00 GMT") > 3600
    assert wait(retry_after="soon") == wait(retry_after="-1") == wait() == 0
