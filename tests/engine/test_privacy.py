"""Keys and users' data go only where the user sent them."""

import base64
import json
import os
from pathlib import Path
from unittest import mock
from urllib.parse import quote

import pytest

import workbench as wb
from tests.conftest import DUMMY_KEY
from tests.helpers import HAIKU, answering, yes_cases
from tests.report_tools import workbench
from tests.scripted_api import last_user_text, scripted_api
from tests.scripted_judge import JUDGE, ruling, section
from tests.test_docs import play

RUBRIC = [wb.Case(id=n, input=f"Customer {n} writes", rubric="Is kind") for n in range(2)]


@pytest.fixture
def private(api):
    """A second server, which no variable names."""
    with mock.patch.dict(os.environ):
        usual = {name: os.environ[name] for name in ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL")}
        with scripted_api() as server:
            os.environ.update(usual)
            server.reply = play
            yield server


def on(server, model, **settings):
    path = "/v1" * model.startswith("openai:")
    return wb.Variant("mine", model=model, base_url=server.url + path, **settings)


@pytest.mark.parametrize("model", [HAIKU, "openai:house"])
def test_a_base_url_gets_only_a_key_that_is_named_for_it(private, model):
    os.environ |= {f"{p}_CUSTOM_HEADERS": "x-gateway: hush-1" for p in ("ANTHROPIC", "OPENAI")}
    os.environ |= {"OPENAI_ORG_ID": "hush-2", "ANTHROPIC_AUTH_TOKEN": "hush-3"}
    wb.run(yes_cases(1), on(private, model), trials=1)
    assert private.requests and DUMMY_KEY not in str(private.headers)
    assert "hush" not in str(private.headers)
    with pytest.raises(wb.InputError, match="HOUSE is not set"):
        wb.run(yes_cases(1), on(private, model, api_key_env="HOUSE"))
    os.environ["HOUSE"] = "the-house-key"
    wb.run(yes_cases(1), on(private, model, api_key_env="HOUSE"), trials=1)
    assert private.headers[-1]["authorization"] == "Bearer the-house-key"


def test_a_key_given_in_place_of_its_variable_is_not_repeated():
    with pytest.raises(wb.InputError, match="not the key") as refused:
        wb.Variant("a", model=HAIKU, api_key_env=DUMMY_KEY)
    assert DUMMY_KEY not in str(refused.value)


@pytest.mark.parametrize("model", [HAIKU, "openai:house"])
def test_judges_and_advisers_stay_on_a_private_server(api, private, model):
    def reply(request):
        schema = request.get("response_format", {}).get("json_schema")
        return play(request | {"output_config": {"format": schema}} if schema else request)

    private.reply = reply
    mine = on(private, model, system="Be kind.")
    result = wb.compare(RUBRIC, mine, mine.replace(name="b"), trials=1)
    assert result.gate == "pass"
    wb.audit(wb.load_run(result.name))
    wb.pairwise(result, "Is kinder.")
    lab = wb.Iteration([wb.Case(id="c", input="hi", expected="no")], mine, trials=1)
    assert wb.themes(lab.run())
    with pytest.raises(wb.WorkbenchError, match="no usable reply"):
        lab.start_suggesting(None).result()
    assert "You help to improve" in json.dumps(private.requests[-1]) and api.requests == []


def test_a_judge_goes_where_the_user_names(api, private):
    api.reply = play
    wb.run(RUBRIC, on(private, "openai:house"), graders=[wb.judges.rubric(model=HAIKU)], trials=1)
    assert (len(api.requests), len(private.requests)) == (2, 2)
    elsewhere = wb.judges.rubric(model=HAIKU, base_url=private.url)
    wb.run(RUBRIC, answering("own", "Hello"), graders=[elsewhere], trials=1)
    assert (len(api.requests), len(private.requests)) == (2, 4)
    sides = answering("a", "Hello"), answering("b", "Hi")
    wb.pairwise(wb.compare(RUBRIC, *sides, graders=[elsewhere], trials=1), "Is kinder.")
    assert (len(api.requests), len(private.requests)) == (2, 12)


SECRET = "Zq7/x+Tr0ub4dor&3"
ENVIRONMENTS = {
    "DATABASE_URL": f"postgres://app:{quote(SECRET, safe='')}@db/shop",
    "SHOP_DSN": "host=db password=Zq7Tr0ub4dor user=app",
    **dict.fromkeys(
        ("PGPASSWORD", "DB_PASS", "MYSQL_PWD", "GITHUB_PAT", "SSHPASS", "OPENAIKEY"), SECRET
    ),
    "GOOGLE_CREDENTIALS": json.dumps({"private_key": SECRET}),
    **dict.fromkeys(("AWS_BEARER_TOKEN_BEDROCK", "OPENAI_API_KEY_2", "SECRET_KEY_BASE"), SECRET),
}


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_a_secret_that_an_exception_quotes_is_masked_everywhere(monkeypatch, name):
    monkeypatch.setenv(name, ENVIRONMENTS[name])
    known = SECRET if name != "SHOP_DSN" else "Zq7Tr0ub4dor"
    said = f"{ENVIRONMENTS[name]}: {known} or {quote(known, safe='')} was refused"
    run = wb.run(yes_cases(1), answering("own", RuntimeError(said)))
    files = [run.to_html("r.html"), run.to_junit("r.xml"), *Path("data").glob("results.db*")]
    shown = [repr(run), run.to_markdown(), *(str(f.read_bytes()) for f in files if f.is_file())]
    assert "was refused" in run.trials[0].error and "Tr0ub4dor" not in "".join(shown)


def test_a_secret_is_masked_for_a_judge_in_recorded_results_and_in_the_terminal(api, monkeypatch):
    monkeypatch.setenv("DB_PASS", SECRET)
    api.reply = play
    wb.run(RUBRIC, answering("own", f"It is {SECRET}"), trials=1)
    Path("r.csv").write_text(f"case_id,passed,error\na,,{SECRET} was refused\n")
    Path("agent.py").write_text("import os\nraise OSError(os.environ['DB_PASS'] + ' was refused')")
    Path("e.yaml").write_text(
        "cases: [{input: a, expected: a}]\nvariants: {a: {task: 'agent.py:f'}}"
    )
    shown = [repr(wb.load_trials("r.csv")), workbench("run", "e.yaml").stderr]
    assert all("was refused" in " ".join(text.split()) for text in shown)
    assert "Tr0ub4dor" not in str([shown, api.requests])


def test_ordinary_settings_are_not_masked(monkeypatch):
    monkeypatch.setenv("SUPPORT_URL", "https://shop.test/how-to-return-an-item-in-30-days")
    monkeypatch.setenv("KEY_VAULT_REGION", "eu-west-1")
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    said = f"{os.environ['SUPPORT_URL']} eu-west-1 postgresql http://localhost:3000?to=a@shop.test"
    assert wb.run(yes_cases(1), answering("own", said)).trials[0].output == said


def test_a_password_in_any_address_is_masked():
    run = wb.run(yes_cases(1), answering("own", OSError("redis://default:abc@cache:6379 is gone")))
    assert "redis://default:[redacted]@cache:6379" in run.trials[0].error


@pytest.mark.parametrize(
    ("name", "word"),
    [
        ("DB_PASSWORD", "password"),
        ("SORT_KEY", "created_at"),
        ("API_TOKEN", "test1234"),
        ("MAX_TOKENS", "100000"),
        ("X", "sk-ant-made-up"),
    ],
)
def test_a_word_of_the_suite_is_no_secret(monkeypatch, name, word):
    if name != "X":
        monkeypatch.setenv(name, word)
    cases = [wb.Case(id="c", input=f"Where is my {word}?", expected=f"No {word}.")]
    run = wb.run(cases, wb.Variant("own", task=lambda case: f"Your {word} is here."))
    stored = wb.load_run(run.name)
    assert list(stored.record.cases.values()) == cases
    assert word in stored.failing().save("failing.jsonl").read_text()
    assert wb.regrade(stored, [wb.checks.must_include(word)]).trials[0].grades[-1].passed


def test_a_judge_gets_a_document_as_a_document(api):
    data = base64.b64encode(b"%PDF-1.4 tiny").decode()
    pdf = {
        "type": "document",
        "source": {"type": "base64", "media_type": "application/pdf", "data": data},
    }
    asked = [{"role": "user", "content": [pdf, {"type": "text", "text": "What is due?"}]}]
    api.reply = lambda request: ruling("pass")
    wb.run([wb.Case(id="c", input=asked)], answering("own", "$5"), graders=[JUDGE], trials=1)
    (request,) = api.requests
    assert request["messages"][0]["content"][0] == pdf and data not in last_user_text(request)


LOOKED_UP = [
    {"role": "user", "content": "Is it open?"},
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "t", "name": "hours", "input": {}}],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "9 to 5"}]},
    {"role": "assistant", "content": "Until 5."},
]


@pytest.mark.parametrize("evidence", [{"context": ["9 to 5"]}, {"transcript": LOOKED_UP}, {}])
def test_faithfulness_sees_what_a_task_read_or_gives_no_grade(api, evidence):
    api.reply = lambda request: ruling("9 to 5" in last_user_text(request))
    own = wb.Variant("own", task=lambda case: {"output": "Until 5.", **evidence})
    run = wb.run(
        [wb.Case(id="c", input="Is it open?")], own, graders=[wb.judges.faithfulness(HAIKU)]
    )
    assert (run.gate, len(api.requests)) == (("pass", 3) if evidence else ("undecided", 0))


def test_a_judge_is_shown_only_turns_that_took_place(api):
    api.reply = lambda request: ruling(section(request, "user_turn") == "Is it open?")
    cases = [wb.Case(id="c", input="Is it open?", later_turns=["Are you sure?"])]
    told = wb.Variant("own", task=lambda case: {"output": "Until 5.", "transcript": LOOKED_UP})
    assert wb.run(cases, told, graders=[JUDGE]).gate == "pass"
    assert "Are you sure?" not in json.dumps(api.requests)
    assert (
        "'transcript'" in wb.run(cases, answering("own", "Yes"), graders=[JUDGE]).trials[0].reason
    )
