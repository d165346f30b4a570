"""A case's files on their way to each agent and the judge, into the store, and onto the page."""

import base64
import json
import shutil
import sys
from pathlib import Path

import anthropic
import pytest

import workbench as wb
from tests.agents.test_agent_sdk import requests  # noqa: F401
from tests.agents.test_own_agents import http_agent
from tests.conftest import DUMMY_KEY
from tests.documents import attached, pdf_bytes, png_bytes, put
from tests.helpers import HAIKU, SONNET, sql
from tests.scripted_api import last_user_text, message
from tests.scripted_judge import JUDGE, ruling

PDF, PNG, NOTE = pdf_bytes("Total 12\n" * 80), png_bytes(), "Paid <b>in full</b>."
CLERK = wb.Variant("clerk", model=HAIKU, max_tokens=50)


def encoded(data):
    return base64.b64encode(data).decode()


BLOCKS = [
    {"type": kind, "source": {"type": how, "media_type": media_type, "data": data}}
    for kind, how, media_type, data in [
        ("document", "base64", "application/pdf", encoded(PDF)),
        ("image", "base64", "image/png", encoded(PNG)),
        ("document", "text", "text/plain", NOTE),
    ]
]


@pytest.fixture
def case():
    files = [put("in/a.pdf", PDF), put("in/b.png", PNG), put("in/c.md", f"\ufeff{NOTE}")]
    return wb.Case(id="a", input="Total?", files=files, expected="12")


def test_they_lead_the_first_message_and_the_judge_gets_them_too(api, case):
    api.reply = lambda request: ruling(True) if "output_config" in request else "12"
    cases = [case.replace(later_turns="Sure?")]
    run = wb.run(cases, CLERK.replace(prompt="Asked: {input}"), trials=1, graders=[JUDGE])
    assert (run.gate, api.rejections) == ("pass", [])
    assert list(map(attached, api.requests)) == [BLOCKS] * 3
    assert api.requests[0]["messages"][0]["content"][3]["text"] == "Asked: Total?"
    assert "a.pdf" not in json.dumps(api.requests)


def test_a_case_may_be_nothing_but_its_files(api, case):
    wb.run([case.replace(input="")], CLERK, trials=1)
    assert api.requests[0]["messages"] == [{"role": "user", "content": BLOCKS}]


@pytest.mark.parametrize(
    ("model", "kinds"),
    [
        ("openai:gpt-4o", ["file", "image_url", "text", "text"]),
        ("openai:gpt-5.6", ["input_file", "input_image", "input_text", "input_text"]),
    ],
)
def test_openai_gets_its_own_parts(api, case, model, kinds):
    def look_up() -> str:
        """With a tool, the newer model is asked through the Responses API."""

    wb.run([case], wb.Variant("gpt", model=model, tools=[look_up]), trials=1)
    parts = api.requests[0]["messages"][0]["content"]
    assert ([part["type"] for part in parts], api.rejections) == (kinds, [])
    assert f"data:application/pdf;base64,{encoded(PDF)}" in str(parts[0])
    assert f"data:image/png;base64,{encoded(PNG)}" in str(parts[1]) and NOTE in parts[2]["text"]


def test_the_agent_sdk_gets_them(requests, case):  # noqa: F811
    wb.run([case], wb.Variant("sdk", model=HAIKU, agent_sdk=True, max_turns=1), trials=1)
    sent = attached(requests[0])
    assert [block["source"]["media_type"] for block in sent] == [
        block["source"]["media_type"] for block in BLOCKS
    ]
    assert sent[0] == BLOCKS[0]


def test_a_url_gets_them(case):
    with http_agent(lambda body, _: (200, "12" if body["files"] == BLOCKS else "?")) as url:
        assert wb.run([case], wb.Variant("mine", url=url), trials=1).gate == "pass"


def test_a_url_with_fields_of_its_own_must_name_them(case):
    with http_agent(lambda body, _: (200, "12" if body["docs"] == BLOCKS else "?")) as url:
        mine = wb.Variant("mine", url=url, request_fields={"q": "{input}", "docs": "{files}"})
        assert wb.run([case], mine, trials=1).gate == "pass"
    with pytest.raises(wb.InputError, match="which the request would leave out"):
        wb.run([case], mine.replace(request_fields={"q": "{input}"}))


def test_a_command_gets_their_paths(case):
    program = "import os, json; print(open(json.loads(os.getenv('WORKBENCH_FILES'))[2]).read())"
    mine = wb.Variant("mine", command=[sys.executable, "-c", program])
    assert NOTE in wb.run([case], mine, trials=1).trials[0].output


def test_the_calls_of_a_task_that_sends_them_are_stored_without_them(api, case):
    def task(case):
        turn = {"role": "user", "content": [file.block for file in case.files]}
        return anthropic.Anthropic().messages.create(model=HAIKU, max_tokens=50, messages=[turn])

    (trial,) = wb.run([case], wb.Variant("mine", task=task), trials=1, budget_usd=0.05).trials
    assert attached(api.requests[0]) == BLOCKS
    assert trial.transcript[0]["content"] == [file.mention for file in case.files]


def test_an_agent_that_could_not_see_them_is_refused(case):
    def only_text(question: str):
        raise AssertionError

    with pytest.raises(wb.InputError, match="has files, so the task must take the whole case"):
        wb.run([case], wb.Variant("mine", task=only_text))
    with pytest.raises(wb.InputError, match="reads only text"):
        wb.estimate([case], wb.Variant("small", model="local:smollm2-135m"))


def test_they_are_stored_once_and_outlive_their_folder(api, case):
    api.reply = lambda request: ruling(True) if "output_config" in request else "12"
    mine = wb.Variant("mine", task=lambda c: "12" if Path(c.files[0]).read_bytes() == PDF else "?")
    result = wb.compare([case, case.replace(id="b")], CLERK, mine, name="read")
    shutil.rmtree("in")
    assert sql("SELECT count(*) FROM files") == [(3,)]
    assert encoded(PDF) not in str(
        [sql(f"SELECT * FROM {t}") for t in ("trials", "cases", "texts")]
    )
    assert result.confirm().summary("mine").pass_rate == 1

    loaded = wb.load_run("read")
    assert loaded.record.cases["a"] == case
    assert wb.regrade(loaded, [JUDGE]).summary("mine").pass_rate == 1
    assert attached(api.requests[-1]) == BLOCKS
    assert wb.run(loaded.record.cases.values(), mine).gate == "pass"
    page = loaded._repr_html_()
    assert page.count("data:image/webp") == 4 and "Paid &lt;b&gt;in full" in page


def test_a_moved_file_costs_nothing_and_an_edited_one_is_run_again(api, case):
    def calls_for(path):
        before = len(api.requests)
        wb.run([case.replace(files=[path])], CLERK, name="read", trials=2)
        return len(api.requests) - before

    assert calls_for("in/a.pdf") == 2
    assert calls_for(put("elsewhere/renamed.pdf", PDF)) == 0
    assert calls_for(put("in/a.pdf", pdf_bytes("Total 13"))) == 2
    with pytest.raises(wb.InputError, match="asks something else"):
        wb.regrade(wb.load_run("read"), cases=[case])


def test_cases_that_differ_only_in_their_files_are_told_apart(api, case):
    api.reply = lambda request: ruling(True)
    cases = [case, case.replace(id="b", files=case.files[:1])]
    run = wb.run(
        cases, wb.Variant("mine", task=lambda case: "12"), trials=1, graders=[wb.Judge("Good.")]
    )
    api.requests.clear()
    wb.audit(run)
    assert {len(attached(request)) for request in api.requests} == {1, 3}
    assert "ask the same thing" not in repr(wb.doctor(cases))


def test_a_key_in_a_text_file_stays_out_of_the_store(case):
    leaky = case.replace(files=[put("notes.txt", f"key: {DUMMY_KEY}7")])
    wb.run([leaky], wb.Variant("mine", task=lambda case: "12"), trials=1)
    assert sql("SELECT body FROM files") == [(b"key: [redacted]7",)]


@pytest.mark.parametrize("content", [b"%PDF-1.4 tiny", PDF], ids=["unreadable", "one page"])
def test_a_small_pdf_runs_under_a_small_budget(api, case, content):
    cases = [case.replace(files=[put("small.pdf", content)])]
    run = wb.run(cases, CLERK.replace(model=SONNET), budget_usd=0.05)
    assert (run.record.stopped, len(run.trials)) == (None, 3)


@pytest.mark.parametrize(("pages", "text"), [(40, "x"), (1, "ab " * 10_000)], ids=["long", "dense"])
def test_the_cap_holds_where_a_pdf_is_billed_at_its_most(api, case, pages, text):
    usage = {"input_tokens": pages * (4784 + len(text) - 1), "output_tokens": 50}
    api.reply = lambda request: message(last_user_text(request), usage=usage)
    cases = [case.replace(files=[put("large.pdf", pdf_bytes(*[text] * pages))])]
    run = wb.run(cases, CLERK, trials=40, budget_usd=0.5)
    assert run.record.stopped == "budget" and 0.15 < run.record.spent_usd <= 0.5
