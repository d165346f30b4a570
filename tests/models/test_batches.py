import signal
import threading

import pytest

import workbench as wb
from tests.model_runs import HAIKU, lookup, outcomes, questions, run, start_script, wait_until
from tests.scripted_api import DROP, EXPIRED, error, last_user_text, tool_results, tool_use
from workbench.models import batches
from workbench.records.errors import FatalError, InputError


def sizes(api):
    return [len(batch["requests"]) for batch in api.batches.values()]


def is_polled(api):
    return len(api.headers) > 1


def test_a_batch_gives_the_same_rows_at_half_the_price(api):
    live, batched = (run(questions(12), trials=2, batch=batch).trials for batch in (False, True))
    assert sizes(api) == [24]
    for one, other in zip(live, batched, strict=True):
        assert (one.case_id, one.number, one.output) == (other.case_id, other.number, other.output)
        assert other.cost_usd == pytest.approx(one.cost_usd / 2)
        assert other.latency_s is None


def test_a_tool_loop_goes_turn_by_turn(api):
    api.reply = lambda r: last_user_text(r) if tool_results(r) else tool_use("lookup", order="1")
    assert outcomes(run(questions(5), HAIKU.replace(tools=[lookup]), batch=True)) == ["passed"] * 5
    assert sizes(api) == [5, 5]


def test_a_restart_reattaches_and_a_retry_sends_only_what_failed(api):
    cases = [case.replace(id=case.id.ljust(80, "é")) for case in questions(5)]
    api.hold_batches = True
    with start_script(
        "cases = [case.replace(id=case.id.ljust(80, 'é')) for case in questions(5)]\n"
        "run(cases, batch=True, name='nightly')"
    ) as process:
        wait_until(lambda: is_polled(api))
        process.kill()
    failures = {"<3>": error(500), "<4>": EXPIRED}
    api.reply = lambda request: failures.get(last_user_text(request), last_user_text(request))
    api.hold_batches = False
    assert outcomes(run(cases, batch=True, name="nightly")) == ["passed"] * 3 + ["error"] * 2
    assert sizes(api) == [5]
    failures.clear()
    assert outcomes(run(cases, batch=True, name="nightly")) == ["passed"] * 5
    assert sizes(api) == [5, 2]


def test_a_process_killed_before_it_heard_the_id_does_not_submit_twice(api):
    killed = threading.Event()
    api.on_batch_created = lambda batch: killed.wait(60) and DROP
    with start_script("run(questions(3), batch=True, name='nightly')") as process:
        wait_until(lambda: api.batches)
        process.kill()
    killed.set()
    assert outcomes(run(questions(3), batch=True, name="nightly")) == ["passed"] * 3
    assert sizes(api) == [3]


@pytest.mark.parametrize("batch", [True, False])
def test_an_interrupt_cancels_the_batch_and_a_resume_keeps_what_finished(api, batch):
    api.hold_batches = True
    api.on_batch_created = lambda batch: batch.update(finished=2)
    with start_script(
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "run(questions(5), batch=True, name='nightly')"
    ) as process:
        wait_until(lambda: is_polled(api))
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert [batch.get("canceled") for batch in api.batches.values()] == [True]
    api.hold_batches = False
    assert outcomes(run(questions(5), batch=batch, name="nightly")) == ["passed"] * 5
    assert len(api.requests) == 5


@pytest.mark.parametrize("answer", [DROP, error(500)])
def test_a_creation_whose_answer_was_lost_is_found_among_others_like_it(api, answer):
    run(questions(3), batch=True)
    api.on_batch_created = lambda batch: answer
    cases = [wb.Case(id=word, input=word, must_include=[word]) for word in ("ax", "by", "cz")]
    assert outcomes(run(cases, batch=True)) == ["passed"] * 3
    assert sizes(api) == [3, 3]


@pytest.mark.parametrize("status", [429, 500])
def test_a_creation_that_made_nothing_is_sent_again(api, status):
    def fail_once(batch):
        api.on_batch_created = lambda batch: None
        api.batches.clear()
        return error(status)

    api.on_batch_created = fail_once
    assert outcomes(run(questions(3), batch=True)) == ["passed"] * 3
    assert sizes(api) == [3]


def test_a_batch_past_the_apis_limit_is_split(api, monkeypatch):
    monkeypatch.setattr(batches, "MOST_REQUESTS", 4)
    assert outcomes(run(questions(10), batch=True)) == ["passed"] * 10
    assert sorted(sizes(api)) == [2, 4, 4]


def test_an_unknown_model_in_the_results_stops_the_run(api):
    with pytest.raises(FatalError, match="does not know the model"):
        run(questions(3), HAIKU.replace(model="claude-hiaku"), batch=True)


def test_other_providers_have_no_batches(api):
    with pytest.raises(InputError, match="batch=True"):
        run(questions(1), HAIKU.replace(model="openai:gpt-5.1"), batch=True)
