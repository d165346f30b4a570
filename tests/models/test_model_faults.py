import json
import random
import time
import traceback

import pytest

import workbench as wb
from tests.conftest import DUMMY_KEY
from tests.model_runs import HAIKU, lookup, outcomes, questions, run
from tests.scripted_api import DROP, Response, error, last_user_text, message, tool_use
from tests.scripted_judge import STRICT, ruling
from workbench.records.errors import FatalError, InputError


def test_nothing_is_lost_when_15_percent_of_calls_fail(api):
    draws = random.Random(0)
    faults = [error(500), error(529), DROP]
    api.reply = lambda r: draws.choice(faults) if draws.random() < 0.15 else last_user_text(r)
    assert outcomes(run(questions(200))) == ["passed"] * 200
    assert len(api.requests) > 215


@pytest.mark.parametrize(
    ("fault", "attempts"),
    [
        (error(500), 8),
        (DROP, 8),
        (Response(200, "<html>Sign in to the network</html>"), 8),
        (error(400, "prompt is too long: 250000 tokens > 200000 maximum"), 1),
        (error(413), 1),
    ],
)
def test_a_fault_on_one_case_is_that_trials_error(api, hurried, fault, attempts):
    api.reply = lambda r: fault if last_user_text(r) == "<1>" else last_user_text(r)
    assert outcomes(run(questions(3))) == ["passed", "error", "passed"]
    asked = [last_user_text(request) for request in api.requests]
    assert asked.count("<1>") == attempts and len(asked) <= attempts + 4


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (error(401, "invalid key"), "Set ANTHROPIC_API_KEY"),
        (error(402), "spend limit"),
        (error(429, code="enforced_spend_limit_reached"), "spend limit"),
        (error(400, "You have reached your specified API usage limits."), "spend limit"),
        (error(400, "max_tokens: 999999 > 64000"), "rejects a setting"),
        (error(429, headers={"retry-after": 3600}), "refuses every call"),
    ],
)
def test_a_fault_that_dooms_every_call_stops_the_run_at_once(api, fault, words):
    api.reply = lambda request: fault
    with pytest.raises(FatalError, match=words):
        run(questions(100), concurrency=1)
    assert len(api.requests) == 1


@pytest.mark.parametrize("code", ["organization_on_hold", "cmek_key_disabled"])
def test_an_error_code_of_the_account_stops_the_run_whatever_the_words(api, code):
    api.reply = lambda request: error(400, "Something new.", code=code)
    with pytest.raises(FatalError, match=r"account may not make calls.*Something new"):
        run(questions(100), concurrency=1)
    assert len(api.requests) == 1


def test_one_400_for_every_input_stops_the_run(api):
    api.reply = lambda r: error(400, f"Not in your plan (req_0000000{len(api.requests)}).")
    with pytest.raises(FatalError, match=r"rejects every call.*Not in your plan"):
        run(questions(100))
    assert len(api.requests) < 10


@pytest.mark.parametrize(
    ("fault", "served_first"),
    [
        (error(400, "Could not process image"), 0),
        (error(403, "No URLs.", code="organization_media_urls_disabled"), 0),
        (error(400, "max_tokens: the input leaves too little room"), 1),
        (Response(403, "<html>Blocked by the firewall</html>"), 1),
    ],
)
def test_an_error_that_only_some_inputs_get_stops_nothing(api, fault, served_first):
    seen = []

    def reply(request):
        seen.append(said := last_user_text(request))
        is_bad = said in [asked for asked in seen if "<" in asked][served_first:][:4]
        return fault if is_bad else said

    api.reply = reply
    assert sorted(outcomes(run(questions(6), concurrency=1))) == ["error"] * 4 + ["passed"] * 2


def test_a_key_that_is_revoked_halfway_stops_the_run(api):
    api.reply = lambda r: error(403, "revoked") if len(api.requests) > 2 else last_user_text(r)
    with pytest.raises(FatalError, match="refused the credentials"):
        run(questions(50), concurrency=1)
    assert len(api.requests) == 4


def test_a_key_without_a_workspace_is_sent_the_one_that_is_set(api, monkeypatch):
    api.needs_workspace = True
    with pytest.raises(FatalError, match="Set ANTHROPIC_WORKSPACE_ID"):
        run(questions(20), concurrency=1)
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_1")
    assert outcomes(run(questions(1))) == outcomes(run(questions(1), batch=True)) == ["passed"]
    assert api.headers[-1]["anthropic-workspace-id"] == "wrkspc_1" and len(api.rejections) == 1


def test_the_default_judges_work_for_an_account_that_keeps_no_data(api):
    api.keeps_no_data = True
    api.reply = lambda request: ruling("fail")
    [trial] = run([wb.Case(id="c", input="Hi", rubric="Is kind")]).trials
    assert (trial.outcome, trial.grades[0].graded_by) == ("failed", STRICT)
    with pytest.raises(FatalError, match="data retention"):
        run(questions(20), HAIKU.replace(model="claude-opus-5-6"))


@pytest.mark.parametrize("blank", [[], [""], [" \n"]])
def test_a_blank_block_or_turn_of_claudes_is_not_sent_back(api, blank):
    replies = [message(*blank, tool_use("lookup", order="1")), message(*blank), "<0>"]
    api.reply = lambda request: replies[len(api.requests) - 1]
    cases = [questions(1)[0].replace(later_turns=["Well?"])]
    assert outcomes(run(cases, HAIKU.replace(tools=[lookup]))) == ["passed"]


@pytest.mark.parametrize(("unfit", "outcome"), [(1, "passed"), (2, "error")])
def test_output_that_did_not_fit_the_schema_is_paid_for_and_asked_for_again(api, unfit, outcome):
    def reply(request):
        ending = "schema_enforcement_failed" if len(api.requests) <= unfit else None
        return message("<0>", stop_reason=ending, usage={"input_tokens": 1000, "output_tokens": 0})

    api.reply = reply
    [trial] = run(questions(1)).trials
    assert (trial.outcome, trial.cost_usd) == (outcome, pytest.approx(0.002))
    assert trial.passed or "did not fit the schema" in trial.error


def test_an_unknown_model_stops_the_run(api):
    with pytest.raises(FatalError, match="does not know the model 'claude-hiaku'"):
        run(questions(100), HAIKU.replace(model="claude-hiaku"))
    assert len(api.rejections) < 20


@pytest.mark.parametrize("served_first", [0, 5])
@pytest.mark.parametrize("stated", [False, True])
def test_429_for_ever_stops_the_run(api, hurried, served_first, stated):
    hurried(patience_s=0.3)
    name = "anthropic-ratelimit-requests"
    headers = {f"{name}-limit": 6000, f"{name}-remaining": 0} if stated else {}
    api.reply = lambda r: error(429, headers=headers) if len(api.requests) > served_first else "ok"
    with pytest.raises(FatalError, match="refuses every call"):
        run(questions(300))
    assert len(api.requests) < 150


def test_an_endpoint_that_never_answers_stops_the_run(hurried):
    with pytest.raises(FatalError, match=r"no answer from http://127\.0\.0\.1:9"):
        run(questions(3))


def test_a_slow_call_times_out_alone(api):
    api.reply = lambda r: time.sleep(5 * (last_user_text(r) == "<1>")) or last_user_text(r)
    result = run(questions(3), timeout=1)
    assert outcomes(result) == ["passed", "error", "passed"]
    assert "timed out" in result.trials[1].error


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "openai:gpt-5.1"])
def test_an_echoed_key_is_in_no_error_or_file(api, monkeypatch, tmp_path, model):
    key = "plain-looking-secret-4711"
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    monkeypatch.setenv("OPENAI_API_KEY", key)
    api.reply = lambda r: error(400 if len(api.requests) == 1 else 401, f"bad key {key}")
    with pytest.raises(FatalError) as raised:
        run(questions(2), HAIKU.replace(model=model), concurrency=1)
    link = raised.value
    while link:
        assert key not in "".join(traceback.format_exception_only(link))
        link = link.__cause__ or link.__context__
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files and not any(key.encode() in path.read_bytes() for path in files)


@pytest.mark.parametrize(
    ("model", "settings", "words"),
    [
        ("claude-haiku-4-5", {"temperature": 0}, "temperature"),
        ("claude-haiku-4-5-20251001", {"effort": "low"}, "effort"),
        ("claude-sonnet-4-6", {"effort": "xhigh"}, "effort"),
        ("claude-haiku-4-5", {"thinking": {"type": "adaptive"}}, "thinking=2048"),
        ("claude-haiku-4-5", {"thinking": 2048}, "less than max_tokens"),
        ("claude-sonnet-5-6", {"thinking": False}, "thinking"),
        ("claude-haiku-5-5", {"thinking": False, "effort": "max"}, "must think"),
    ],
)
def test_a_setting_that_the_model_rejects_is_refused_before_any_call(api, model, settings, words):
    with pytest.raises(InputError, match=words):
        run(questions(1), HAIKU.replace(model=model, **settings))
    assert not api.headers


def test_prefill_is_refused_only_where_the_model_rejects_it(api):
    turns = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Well"}]
    cases = [wb.Case(id="prefilled", input=turns, must_include=["hi"])]
    assert outcomes(run(cases)) == ["passed"]
    with pytest.raises(InputError, match="prefilled reply"):
        run(cases, HAIKU.replace(model="claude-sonnet-5-6"))


@pytest.mark.parametrize("key", [None, ""])
def test_missing_credentials_say_what_to_set(api, monkeypatch, key):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    if key is not None:
        monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    with pytest.raises(InputError, match="Set ANTHROPIC_API_KEY"):
        run(questions(1))


def test_a_token_or_a_profile_on_disk_is_credentials_too(api, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    files = {
        "configs": {"authentication": {"type": "user_oauth"}},
        "credentials": {"type": "oauth_token", "access_token": "token-from-a-profile"},
    }
    for folder, content in files.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "default.json").write_text(json.dumps(content))
        (tmp_path / folder / "default.json").chmod(0o600)
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    run(questions(1))
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", DUMMY_KEY)
    run(questions(1))
    sent = [headers["authorization"] for headers in api.headers]
    assert sent == ["Bearer token-from-a-profile", f"Bearer {DUMMY_KEY}"]


def test_a_key_pasted_with_a_line_break_works(api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", f"{DUMMY_KEY}\r\n")
    assert outcomes(run(questions(1))) == ["passed"]
