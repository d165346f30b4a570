"""`optimize` and `repair`, from a script and the command line."""

import json
import os
import signal
import threading
from pathlib import Path

import anthropic
import pytest
from typer.testing import CliRunner

import workbench as wb
from tests.benchmarks.optimizing import run_workbench
from tests.benchmarks.prompt_world import World
from tests.helpers import HAIKU, SONNET, sql, words
from tests.parrot import BASELINE, CASES, parrot
from tests.scripted_api import error, last_user_text, system_text
from workbench.cli import app

KINDS = ("fruit", "metal", "bird")
SUITE = [
    wb.Case(id=f"{kind}-{n}", input=f"{kind} {n}", expected="known", split=split)
    for kind in KINDS
    for n, split in enumerate(["dev"] * 4 + ["test"] * 2)
]
HELD_OUT = {case.id for case in SUITE if case.split == "test"}


def knowing(name="base", prompt="fruit", calls=None, cost_usd=None):
    """It knows the kinds that its prompt names, and forgets a case that is named after "not:"."""

    async def agent(case, system=prompt):
        if calls is not None:
            calls.append((system, case.id))
        said = system.split()
        knows = case.input.split()[0] in said and f"not:{case.id}" not in said
        return {"output": "known" if knows else "no idea", "cost_usd": cost_usd}

    return wb.Variant(name, task=agent)


def kind_of(trial):
    return trial.case_id.split("-")[0]


def teacher(texts, failures):
    kind = kind_of(failures[0])
    targets = [trial.case_id for trial in failures if kind_of(trial) == kind]
    return wb.Edit(texts={"system": f"{texts['system']} {kind}"}, targets=targets)


def offering(*prompts):
    left = list(prompts)
    return lambda texts, failures: wb.Edit({"system": left.pop(0)}) if left else None


def optimize(cases=SUITE, variant=None, adviser=teacher, **options):
    return wb.optimize(cases, variant or knowing(), adviser=adviser, progress=False, **options)


def fates(found):
    return [step.fate for step in found.steps]


def test_it_mends_what_fails_and_measures_that_on_held_out_cases_alone():
    shown, calls = set(), []

    def adviser(texts, failures):
        shown.update(trial.case_id for trial in failures)
        assert all(trial.passed is False for trial in failures)
        return teacher(texts, failures)

    found = optimize(variant=knowing(calls=calls), adviser=adviser, name="kinds")
    assert set(found.texts["system"].split()) == set(KINDS)
    assert (found.decision, found.gate, fates(found)) == ("ship", "pass", ["kept", "kept"])
    assert found.delta == pytest.approx(4 / 6)
    assert shown and not shown & HELD_OUT
    assert {trial.case_id for trial in found.comparison.trials} == HELD_OUT
    assert not any(trial.replayed for trial in found.comparison.trials)
    assert found.trials == len(calls)
    assert wb.run(SUITE, found.variant, progress=False).pass_rate == 1
    assert json.loads(json.dumps(found.to_dict()))["delta"] == found.delta
    assert "Held-out cases" in words(found) and "2 edits tried, 2 kept" in words(found)
    assert wb.load_prompt(found.save("best.yaml"), knowing()).name == found.variant.name
    Path("mine.md").write_text("my own")
    with pytest.raises(wb.InputError, match="overwrite=True"):
        found.save("mine.md")
    lab = wb.Iteration(SUITE, knowing(calls=calls), name="kinds")
    assert list(lab.revisions.all) == [step.revision for step in found.steps]
    assert lab.variant.name == found.variant.name and len(lab.revisions.looks) == 1


@pytest.mark.parametrize("victim", ["fruit-1", "fruit-5"])
def test_an_edit_that_breaks_one_case_is_dropped_even_if_that_is_held_out(victim):
    found = optimize(adviser=offering(f"fruit metal bird not:{victim}", "fruit", "fruit fish"))
    assert fates(found) == ["broke cases", "refused", "no gain"]
    assert victim in found.steps[0].why
    assert (found.decision, found.delta, found.texts) == ("keep", 0, {"system": "fruit"})
    assert found.comparison is None and "none of 3 edits helped" in words(found)


def test_an_edit_that_mends_a_few_of_many_targets_is_kept():
    birds = [wb.Case(id=f"x{n}", input=f"x{n}", expected="known", split="dev") for n in range(5)]
    assert fates(optimize([*SUITE[:12], *birds], adviser=offering("fruit x3"))) == ["kept"]


def test_of_two_equal_prompts_the_shorter_is_kept():
    long, short = "fruit metal and so on and on", "metal fruit"
    found = optimize(adviser=offering(long, f"{long} and on", short, "fruit"))
    assert fates(found) == ["kept", "no gain", "kept", "refused"]
    assert found.texts == {"system": short}


@pytest.mark.parametrize(
    ("added", "fate"),
    [
        ("The capital is PARIS.", "refused"),
        ("Say lima", "refused"),
        ("For 'what is six times seven', say 42", "refused"),
        ("The order is A-1043.", "refused"),
        ("Follow rule 42, and make a comparison.", "no gain"),
        ("Call a double charge billing.", "no gain"),
    ],
)
def test_an_edit_that_pastes_in_an_answer_is_refused_and_one_that_names_a_label_is_not(added, fate):
    cases = [
        wb.Case(id="france", input="Capital of France?", expected="Paris", split="dev"),
        wb.Case(id="peru", input="Capital of Peru?", must_include="Lima", split="test"),
        wb.Case(id="sum", input="What is six times seven?", expected="42"),
        wb.Case(id="a", input="Charged twice", expected={"order": "A-1043", "kind": "billing"}),
        wb.Case(id="b", input="Wrong amount", expected={"order": "B-77", "kind": "billing"}),
    ]
    (step,) = optimize(cases, adviser=offering(f"fruit {added}")).steps
    assert (step.fate, bool(step.trials)) == (fate, fate != "refused")


@pytest.mark.parametrize("cap", [20, 45, 80, 110])
def test_max_trials_is_a_hard_cap_and_cases_that_it_leaves_out_forbid_shipping(cap):
    calls = []
    found = optimize(variant=knowing(calls=calls), max_trials=cap, store=":memory:")
    assert found.trials == len(calls) <= cap
    if cap < 4 * len(SUITE):
        assert found.decision != "ship" and "went unchecked" in words(found)
    else:
        assert found.decision == "ship"
    assert not list(Path().iterdir())


def test_the_budget_covers_the_whole_and_leaves_room_for_the_last_look():
    calls = []
    found = optimize(variant=knowing(calls=calls, cost_usd=0.01), budget_usd=0.7)
    assert found.spent_usd == pytest.approx(len(calls) / 100) and found.spent_usd <= 0.7
    assert (found.decision, found.ending, fates(found)) == ("ship", "budget_usd", ["kept"])


def test_a_stopped_search_resumes_without_paying_or_asking_again():
    calls, asked = [], []

    def adviser(texts, failures):
        asked.append(texts["system"])
        if len(asked) == 2:
            os.kill(os.getpid(), signal.SIGINT)
            threading.Event().wait(2)
        return teacher(texts, failures)

    with pytest.raises(KeyboardInterrupt, match="name='again'"):
        optimize(variant=knowing(calls=calls), adviser=adviser, name="again")
    found = optimize(variant=knowing(calls=calls), adviser=adviser, name="again")
    assert (found.decision, found.trials, len(asked)) == ("ship", len(calls), 3)
    # Once it has finished, the user's own agent runs again, and that is another look.
    second = optimize(variant=knowing(calls=calls), name="again")
    assert len(calls) == found.trials + second.trials
    assert "looked at twice" in words(second)


def test_an_outage_is_no_gain_and_the_search_goes_on_after_it():
    outages = [False, True]

    def adviser(texts, failures):
        if outages and not outages[0]:
            del outages[0]
        return teacher(texts, failures)

    async def agent(case, system="fruit"):
        if outages[:1] == [True]:
            raise ConnectionError("the database is down")
        return "known" if case.input.split()[0] in system else "no idea"

    variant = wb.Variant("base", task=agent)
    found = optimize(variant=variant, adviser=adviser, name="down")
    assert (found.decision, found.gate, found.delta) == ("open", "undecided", 0)
    assert fates(found) == ["errors"] and "the database is down" in words(found)
    outages.clear()
    found = optimize(variant=variant, adviser=adviser, name="down")
    assert (found.decision, fates(found)) == ("ship", ["kept", "kept"])


def test_an_edit_that_crashes_the_agent_or_fails_a_guardrail_is_dropped():
    async def agent(case, system="fruit"):
        return "known" if case.input.split()[0] in system.format() else f"no idea of {system}"

    def discreet(case, trial):
        return "secret" not in trial.output or case.id != "bird-0"

    adviser = offering("fruit metal {x}", "fruit secret", "fruit metal")
    rules = {"graders": [discreet], "gate": {"discreet": "guardrail"}}
    found = optimize(variant=wb.Variant("base", task=agent), adviser=adviser, **rules)
    assert fates(found) == ["errors", "broke cases", "kept"]
    assert "guardrail on bird-0" in found.steps[1].why


def test_a_last_look_that_says_keep_gives_back_the_first_prompt():
    searching = {"is_over": False}

    def adviser(texts, failures):
        searching["is_over"] = texts["system"] != "fruit"
        return None if searching["is_over"] else teacher(texts, failures)

    async def agent(case, system="fruit"):
        is_spoilt = searching["is_over"] and system != "fruit"
        return "known" if case.input.split()[0] in system and not is_spoilt else "no idea"

    found = optimize(variant=wb.Variant("base", task=agent), adviser=adviser)
    assert (fates(found), found.decision, found.gate) == (["kept"], "keep", "fail")
    assert (found.texts, found.delta) == ({"system": "fruit"}, 0)
    assert found.comparison.delta < 0


def test_it_works_on_one_check_and_guards_another_on_cases_that_always_fail():
    async def agent(case, system="polite"):
        return system

    def marks(case, trial):
        output = trial.output
        return {"polite": "polite" in output, "brief": "brief" in output, "never": False}

    cases = [wb.Case(id=f"c{n}", input=str(n)) for n in range(10)]
    variant = wb.Variant("base", task=agent)
    failing = wb.run(cases, variant, graders=[marks], progress=False).failing("brief")
    found = optimize(failing, variant, offering("brief, really", "brief, polite"), graders=[marks])
    assert fates(found) == ["broke cases", "kept"]
    assert (found.decision, found.delta, found.ending) == ("ship", 1, "mended")


def test_it_raises_a_score_and_guards_it():
    async def agent(case, system="3 3"):
        return system.split()[int(case.input) % 2]

    def stars(case, trial):
        return int(trial.output)

    cases = [wb.Case(id=f"c{n}", input=str(n)) for n in range(12)]
    graders = [wb.Metric(stars, range=(1, 5))]
    adviser = offering("5 2", "3 3 more", "4 4")
    found = optimize(cases, wb.Variant("base", task=agent), adviser, graders=graders, name="stars")
    assert fates(found) == ["broke cases", "no gain", "kept"]
    assert (found.decision, found.delta) == ("ship", 1)
    lab = wb.PromptLab(cases, wb.Variant("base", task=agent), graders=graders, name="stars")
    assert "gain in stars" in lab._repr_html_()


def test_too_few_cases_to_hold_out_are_said_to_be_so():
    found = optimize([case.replace(split=None) for case in SUITE[3:9]])
    assert found.decision == "ship" and "shown on these cases only" in words(found)
    assert sorted(found.confirm().comparison.fixed) == [f"metal-{n}" for n in range(3)]


def test_a_model_advises_sees_nothing_held_out_and_is_paid_once(api):
    def reply(request):
        if request["model"] == SONNET and "tried>\nnone" in last_user_text(request):
            edit = {"text": "system", "old": "fruit", "new": "metal alone"}
            return json.dumps({"reason": "Swap.", "targets": ["metal-1"], "edits": [edit]})
        return parrot(request)

    api.reply = reply
    found = optimize(CASES, BASELINE, None, name="paid")
    assert (found.decision, fates(found)) == ("ship", ["broke cases", "kept"])
    assert found.steps[0].targets == ["metal-1"] and found.steps[1].reason == "It knows no metal."
    advice = [last_user_text(request) for request in api.requests if request["model"] == SONNET]
    assert "broke cases that passed" in advice[1]
    for case in CASES:
        assert case.split == "dev" or not any(case.id in a or case.input in a for a in advice)
    assert found.spent_usd > sum(step.cost_usd for step in found.steps) > 0
    api.requests.clear()
    again = optimize(CASES, BASELINE, None, name="paid")
    assert (api.requests, again.spent_usd, again.delta) == ([], 0, found.delta)
    assert sql("SELECT count(*) FROM held_out_looks") == [(1,)]


@pytest.mark.parametrize("adviser", [False, SONNET])
def test_examples_come_from_working_cases_and_need_no_adviser(api, adviser):
    def reply(request):
        if request["model"] == SONNET:
            return error(403, "not for you")
        shown = json.dumps(request["messages"][:-1]) + system_text(request)
        return "known" if last_user_text(request).split()[0] in shown else "no idea"

    api.reply = reply
    found = optimize(CASES, BASELINE, adviser)
    asked = {question for question, _ in found.variant.examples}
    assert found.decision == "ship" and found.steps[0].source == "examples"
    assert asked and asked <= {case.input for case in CASES if case.split == "dev"}
    assert not {question.replace(" ", "-") for question in asked} & {*found.steps[0].targets}
    assert ("The adviser claude-sonnet-5-6 failed" in words(found)) == bool(adviser)


def test_it_edits_the_calls_of_an_unchanged_agent_and_leaves_the_look_its_money(api):
    api.reply, client = parrot, anthropic.Anthropic(base_url=api.url)

    def agent(case):
        tool = {"name": "weigh", "description": "Weighs.", "input_schema": {"type": "object"}}
        reply = client.messages.create(
            model=HAIKU,
            max_tokens=4000,
            system="Know: fruit",
            tools=[tool] if case.id.startswith("fruit") else [],
            messages=[{"role": "user", "content": case.input}],
        )
        return reply.content[0].text

    def adviser(texts, failures):
        assert set(texts) == {"system", "tool weigh"}
        return edits.pop(0) if edits else teacher(texts, failures)

    edits = [wb.Edit({"tool weigh": "Weighs things well."})]  # no failing case has this tool
    mine = wb.Variant("mine", task=agent)
    found = optimize(SUITE[:12], mine, adviser, budget_usd=0.028)
    assert (found.decision, fates(found)) == ("ship", ["no gain", "kept"])
    assert found.trials == len(api.requests) and found.spent_usd <= 0.028
    loaded = wb.load_prompt(found.save("mine.yaml"), mine)
    assert wb.run(SUITE[:12], loaded, trials=1, progress=False).pass_rate == 1


def test_a_search_that_could_try_nothing_is_open(api):
    api.reply = lambda request: error(403, "not for you")
    for found in (optimize(adviser=SONNET), optimize(variant=knowing(cost_usd=1), budget_usd=5)):
        assert (found.decision, found.delta, found.steps) == ("open", 0, [])
        with pytest.raises(wb.GateError, match="Unfinished"):
            found.assert_passed()


def test_an_edit_that_cannot_run_costs_no_trial(api):
    api.reply = parrot
    (step,) = optimize(CASES, BASELINE, offering("Know {nothing}")).steps[:1]
    assert (step.fate, step.trials) == ("refused", 0) and "nothing" in step.why


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"max_trials": 5}, "20 or more"),
        ({"max_trials": "many"}, "whole number"),
        ({"trials": "auto"}, "fixed size"),
        ({"batch": True}, "Drop batch"),
        ({"adviser": 3}, "a model's name"),
        ({"adviser": lambda texts: None}, r"fn\(texts, failures\)"),
        ({"adviser": False}, "needs an adviser"),
        ({"adviser": HAIKU}, "ANTHROPIC_API_KEY"),
        ({"variant": wb.Variant("plain", task=lambda case: "")}, "no text to edit"),
        ({"variant": "base"}, "not a variant"),
    ],
)
def test_bad_input_is_refused_before_any_trial(given, said, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    calls = []
    with pytest.raises(wb.InputError, match=said):
        optimize(**{"variant": knowing(calls=calls)} | given)
    assert not calls


@pytest.mark.parametrize(
    ("adviser", "said"),
    [
        (lambda texts, failures: "text", r"Return wb\.Edit"),
        (lambda texts, failures: wb.Edit({"sistem": "x"}), "system"),
        (lambda texts, failures: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_function_that_never_works_is_an_error(adviser, said):
    with pytest.raises(wb.InputError, match=f"(?s){said}.*to resume"):
        optimize(adviser=adviser)


def test_the_page_keeps_an_edit_as_text():
    html = optimize(adviser=offering("fruit metal <img src=x>"))._repr_html_()
    assert "&lt;img" in html and "<img" not in html


def test_in_a_noisy_world_it_gains_and_where_nothing_helps_it_does_not_ship():
    world = World(3)
    prompt, claimed, _ = run_workbench(world, 600, 3)
    assert world.true_rate(prompt) - world.true_rate(world.seed_prompt) > 0.15
    assert claimed > 0 and not world.broken(prompt)
    assert run_workbench(World(3, null=True), 300, 3)[2] is False


def upgrade(new="metal bird", cases=SUITE):
    return wb.compare(cases, knowing("old", "fruit"), knowing("new", new), progress=False)


def test_a_repair_aims_at_what_broke_and_ends_in_a_fresh_comparison_with_the_baseline():
    cases = [case.replace(split=None) for case in SUITE[2:]]
    result, shown = upgrade("metal", cases), set()
    assert result.decision == "review" and "result.repair()" in words(result)

    def adviser(texts, failures):
        shown.update(map(kind_of, failures))
        return wb.Edit({"system": next(prompts)})

    prompts = iter(["fruit only", "fruit metal"])
    found = result.repair(adviser=adviser, max_trials=200)
    assert (shown, fates(found)) == ({"fruit"}, ["broke cases", "kept"])
    assert (found.decision, found.regressed, found.delta) == ("ship", [], 6 / 16)
    assert found.comparison.record.baseline == "old" and len(found.comparison.record.cases) == 16
    assert not {t.id for t in found.comparison.trials} & {t.id for t in result.trials}
    assert found.trials <= 200 and "the mend is shown on these cases only" in words(found)
    assert result.decision == "review"


def test_a_repair_holds_out_broken_cases_where_it_can():
    shown = set()

    def adviser(texts, failures):
        shown.update(trial.case_id for trial in failures)
        return teacher(texts, failures)

    found = upgrade().repair(adviser=adviser)
    assert shown == {f"fruit-{n}" for n in range(4)}
    assert found.decision == "ship" and "never saw fruit-4 and fruit-5" in words(found)


def test_a_repair_mends_a_score_that_fell():
    def saying(name, marks):
        async def agent(case, system=marks):
            return system.split()[int(case.input) % 2]

        return wb.Variant(name, task=agent)

    cases = [wb.Case(id=f"c{n}", input=str(n)) for n in range(10)]
    stars = wb.Metric(lambda case, trial: int(trial.output), range=(1, 5))
    old, new = saying("old", "4 4"), saying("new", "1 5")
    result = wb.compare(cases, old, new, graders=[stars], progress=False)
    found = result.repair(adviser=offering("4 3", "4 5"))
    assert (result.decision, fates(found)) == ("keep", ["broke cases", "kept"])
    assert (found.decision, found.delta) == ("ship", 0.5)


def test_a_repair_that_finds_nothing_leaves_the_review_standing():
    found = upgrade().repair(adviser=offering("metal bird fish"))
    assert (found.decision, found.gate, found.delta) == ("review", "fail", 0)
    assert words(found).startswith("Not repaired") and len(found.regressed) == 6
    with pytest.raises(wb.GateError):
        found.assert_passed()
    with pytest.raises(wb.InputError, match="broke nothing"):
        upgrade("fruit metal").repair(adviser=teacher)


def test_the_command_optimizes_saves_and_repairs(api):
    api.reply = parrot
    wb.Dataset(CASES).save("cases.jsonl")
    variants = {"base": {"model": HAIKU, "system": "Know: fruit.", "max_tokens": 50}}
    variants["new"] = {"like": "base", "system": "Know: metal."}
    Path("e.yaml").write_text(json.dumps({"cases": "cases.jsonl", "variants": variants}))
    Path("advice.py").write_text(
        "import workbench as wb\n"
        "def both(texts, failures): return wb.Edit({'system': 'fruit metal'})"
    )

    def workbench(*arguments):
        return CliRunner().invoke(app, ["optimize", "e.yaml", *arguments])

    done = workbench("--json", "--save", "best.md", "--html", "best.html", "--max-trials", "150")
    assert (done.exit_code, json.loads(done.stdout)["decision"]) == (0, "ship"), done.stderr
    assert Path("best.md").read_text() == "Know: fruit, metal." and Path("best.html").exists()
    assert wb.load_experiment("e.yaml").run(name="up", progress=False).decision == "review"
    done = workbench("--repair", "up", "--adviser", "advice.py:both")
    assert done.exit_code == 0 and done.stdout.startswith("Ship new-edit-1"), done.stderr
