"""Changing the user's own agent by what is swapped into its calls."""

import queue
import threading
from datetime import date, datetime

import anthropic
import pytest

import workbench as wb
from tests.agents.test_seen_calls import ask, client, mine, tracker  # noqa: F401
from tests.agents.test_unedited_agents import orders, track
from tests.agents.unedited import MODEL, PROMPT, on_sdks
from tests.helpers import SONNET, words
from tests.model_runs import questions, run
from tests.scripted_api import last_user_text, system_text, tool_results

# ruff: noqa: F811
OPUS = "claude-opus-5-6"


def test_an_upgrade_is_two_lines(api, tracker):
    haiku = mine(tracker)
    result = wb.compare(orders(3), haiku, haiku.replace(name="sonnet", model=SONNET), trials=1)
    assert {(t.variant, t.model) for t in result.trials} == {("mine", MODEL), ("sonnet", SONNET)}
    assert "Only the model changed" in words(result)


def test_mappings_pick_among_models_and_prompts(api, ask):
    def task(case):
        ask(case, system="Route it.", model=f"{MODEL}-20251001")
        return ask(case, system=f"Answer {case.id}. Be brief.", model=OPUS)

    swaps = {"model": {MODEL: SONNET}, "system": {"Be brief.": "Route it.", "Route it.": ""}}
    run(questions(1), mine(task, **swaps, effort="low"))
    sent = [(r["model"], r.get("system"), r["output_config"]) for r in api.requests]
    low = {"effort": "low"}
    assert sent == [(SONNET, None, low), (OPUS, "Answer q0. Route it.", low)]
    assert mine(task, **swaps).replace(model=OPUS).chosen().keys() >= {"model", "system_edits"}


@pytest.mark.parametrize("make", [on_sdks.openai_streamed, on_sdks.openai_responses])
def test_openais_requests_take_every_swap(api, make):
    api.reply = lambda request: "done" if tool_results(request) else track(request)
    agent, swaps = make(), {"tool_descriptions": {"lookup": "Find it."}, "muted_tools": "lookup"}
    run(
        orders(1),
        mine(lambda case: agent(case.input), model="openai:gpt-4.1", effort="low", **swaps),
    )
    first, second = api.requests
    assert (first["model"], tool_results(second), api.rejections) == ("gpt-4.1", [""], [])
    assert "Find it." in str(first["tools"])
    assert (first.get("reasoning_effort") or first["reasoning"]["effort"]) == "low"


@pytest.mark.parametrize("cloud", ["bedrock", "vertex"])
def test_a_model_in_a_clouds_path_is_swapped_and_its_stream_is_read(api, cloud):
    if cloud == "bedrock":
        client = anthropic.AnthropicBedrock(api_key="k", aws_region="us-east-1", base_url=api.url)
    else:
        where = {"region": "global", "project_id": "p", "base_url": f"{api.url}/v1"}
        client = anthropic.AnthropicVertex(access_token="k", **where)
    area = "global.anthropic." * (cloud == "bedrock")

    def task(case):
        turns = [{"role": "user", "content": case.input}]
        with client.messages.stream(model=area + OPUS, max_tokens=99, messages=turns) as stream:
            return stream.get_final_text()

    results = [run(questions(1), mine(task, model=area + SONNET), name="n") for _ in range(2)]
    assert [result.trials[0].reason for result in results] == ["", ""]
    assert [r["model"] for r in api.requests] == [SONNET] and results[0].trials[0].cost_usd > 0


@pytest.mark.parametrize(
    "swap",
    [
        {"model": {"claude-haiku-4.5": SONNET}},
        {"model": "openai:gpt-4.1"},
        {"system": {"Be polite.": "Be kind."}},
        {"tool_descriptions": {"look_up": "Find it."}},
    ],
)
def test_a_swap_that_matches_nothing_is_an_error_also_on_a_second_run(tracker, swap):
    for _ in range(2):
        with pytest.raises(wb.FatalError, match=f"matched nothing.*It calls {MODEL}"):
            run(orders(2), mine(tracker, **swap), name="n")


def test_a_trial_that_may_have_been_swapped_in_part_is_an_error(ask):
    jobs, answers = queue.Queue(), queue.Queue()
    threading.Thread(target=lambda: answers.put(ask(jobs.get())), daemon=True).start()
    task = mine(lambda case: jobs.put(ask(case)) or answers.get(), model=SONNET)
    [trial] = run(questions(1), task).trials
    assert trial.outcome == "error" and "unswapped" in trial.error


def test_an_agent_that_cannot_be_seen_is_not_compared_with_itself_for_long():
    ran = []
    blind = mine(lambda case: ran.append(case) or "yes", model=SONNET)
    with pytest.raises(wb.FatalError, match="No call of it was seen"):
        run(questions(200), blind)
    assert len(ran) < 40


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"model": SONNET, "capture": False}, "capture=False"),
        ({"model": MODEL, "effort": "low"}, "rejects effort"),
        ({"max_tokens": 9}, "would ignore max_tokens"),
        ({"command": ["node"]}, "exactly one"),
    ],
)
def test_swaps_that_cannot_work_are_refused_first(settings, said):
    with pytest.raises(wb.InputError, match=said):
        run(questions(1), mine(lambda case: "yes", **settings))


def test_the_lab_edits_the_agents_own_prompt_and_saves_it(api, ask):
    def task(case):
        ask(case, system="Route it.")
        return ask(case, system=f"You sell lamps to {case.id}.\nAnswer in English. Be brief.")

    api.reply = lambda request: last_user_text(request) * ("twice" in system_text(request)) or "no"
    cases = run(questions(4), mine(task)).failing()
    api.requests = []
    lab = wb.PromptLab(cases, mine(task), progress=False).iteration
    passages = {"system": "Answer in English. Be brief.", "system 2": "Route it."}
    assert (lab.original, api.requests) == ({"model": MODEL, "effort": "", **passages}, [])

    lab.edit({"system": "Say it twice."})
    lab.start("twice").wait()
    lab.reload()
    lab.save("prompt.yaml", "twice")
    api.requests = []
    assert run(questions(1), wb.load_prompt("prompt.yaml", mine(task))).pass_rate == 1
    assert list(map(system_text, api.requests)) == [
        "Route it.",
        "You sell lamps to q0.\nSay it twice.",
    ]


def test_mutation_breaks_the_agents_own_prompt_and_tools(api, tracker):
    def reply(request):
        is_able = "tools" in request and "track" in system_text(request)
        return track(request) if is_able and tool_results(request) != [""] else "I cannot."

    api.reply = reply
    found = wb.mutate(orders(2), mine(tracker), progress=False).breakages
    assert {(b.kind, b.subject): b.outcome for b in found} == {
        ("dropped the sentence", PROMPT.partition(" Be")[0]): "caught",
        ("dropped the sentence", "Be brief."): "missed",
        ("removed the tool", "lookup"): "caught",
        ("blanked the result of", "lookup"): "caught",
        ("blanked the description of", "lookup"): "missed",
    }
    assert api.rejections == []


def test_an_edit_of_a_prompt_that_tells_the_date_still_applies_on_another_day(api, ask):
    day = date.today()
    agent = mine(lambda case: ask(case, system=f"Be brief.\nToday is {day:%d %B %Y}. Refund."))
    lab = wb.Iteration(questions(2), agent, progress=False, trials=1)
    assert {lab.draft["system"], lab.draft["system 2"]} == {"Be brief.", "Refund."}
    lab.run("kind", system="Be kind.")
    file, day = lab.save("kind.yaml", "kind"), date(2031, 5, 17)
    run(questions(1), wb.load_prompt(file, agent))
    assert system_text(api.requests[-1]) == "Be kind.\nToday is 17 May 2031. Refund."


def test_a_swap_made_for_an_older_prompt_stops_the_run_early(api, ask):
    old = "You are the support agent of a shop. Refund within 30 days. Be brief and kind."
    agent = mine(lambda case: ask(case, system=old.replace("30", "60")), system={old: "No."})
    with pytest.raises(wb.FatalError, match=r"'Refund within 30 days\.' is not in it"):
        run(questions(20), agent, concurrency=1)
    assert len(api.requests) == 5


def test_what_changed_in_the_agents_own_code_is_read_from_its_calls(api, ask):
    rule = "Refund duplicates."
    agent = mine(lambda case: ask(case, system=f"It is {datetime.now()}. {rule} Asked: {case}"))
    cases = [case.replace(expected=None, must_include=["echo"]) for case in questions(3)]
    first, same = (wb.nightly(cases, agent, trials=1, progress=False) for _ in range(2))
    assert "Now the baseline" in words(first) and "Changed" not in words(same)
    rule = "Never refund."
    night = wb.nightly(cases, agent, trials=1, progress=False)
    assert "the system prompt (− 'Refund duplicates.', + 'Never refund.')" in words(night)
    assert "same settings" not in words(night)
    page = wb.compare(cases, agent, agent.replace(name="new", model=SONNET), trials=1)._repr_html_()
    assert "(not set)" not in page


def test_an_agent_with_no_key_stops_the_run_and_names_the_variable(monkeypatch):
    def agent(case):
        turns = [{"role": "user", "content": case.input}]
        return anthropic.Anthropic().messages.create(model=MODEL, max_tokens=9, messages=turns)

    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(wb.FatalError, match="Set ANTHROPIC_API_KEY"):
        run(questions(3), mine(agent))
