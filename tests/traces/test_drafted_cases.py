"""Cases that a model drafts, and the families that rewordings make."""

import json

import pytest

import workbench as wb
from tests.conftest import DUMMY_KEY
from tests.conversations import role_of, writes
from tests.documents import png_bytes, put
from tests.helpers import HAIKU, answering, words, yes_cases
from tests.scripted_api import error, last_user_text
from tests.scripted_judge import JUDGE, fair, section, writer
from workbench.judging.labels import items_of, save_label
from workbench.lab.workspace import held_out_ids

CASES = [
    wb.Case(id="twice", input="Charged twice for 41822.", must_call="refund", tags="money"),
    wb.Case(id="hours", input="When do you open?", expected="At 9", tags="faq", split="test"),
]


def numbered(request):
    start = len(section(request, "taken").split("\n"))
    numbers = range(start, start + int(section(request, "how_many")))
    return writes(*({"input": f"Question {n}?", "expected": str(n)} for n in numbers))


def test_new_cases_are_previewed_accepted_and_marked(api):
    api.reply = numbered
    path = wb.Dataset(CASES).save("cases.csv")
    drafts = wb.draft_cases(like=CASES, n=12, tag="faq")
    assert (len(drafts), len(api.requests), api.rejections) == (12, 2, [])
    assert "When do you open?" in section(api.requests[0], "example")
    with pytest.raises(wb.InputError, match="read the drafts"):
        drafts.accept(path)
    waiting = wb.load_drafts()
    assert 'expected: "13"' in repr(waiting) and "A model wrote these" in waiting._repr_html_()
    first, *others = (draft.id for draft in waiting)
    waiting.accept(path, first, tags="mine")
    waiting.accept(path, others)
    tags = [case.tags for case in wb.load_cases(path)[2:]]
    assert tags == [("mine", "model-written"), *[("faq", "model-written")] * 11]


def test_repeats_and_unusable_drafts_are_dropped_and_counted(api):
    api.reply = lambda request: writes(
        {"input": "when do you OPEN", "expected": "At 9"},
        {"input": "Is 2+2 four?", "expected": "yes"},
        {"input": "Is 2-2 four?", "expected": "no"},
        {"input": "is 2 + 2 four", "expected": "yes"},
        {"input": "Nothing checks this."},
        {"input": "No such tool.", "must_call": ["wire_money"]},
        {"input": ["no", "text"], "expected": "x"},
        "no object",
    )
    drafts = wb.draft_cases(like=CASES, n=2)
    assert [draft.case.expected for draft in drafts] == ["yes", "no"]
    assert "2 that repeated" in words(drafts) and "4 that could not be used" in words(drafts)
    drafts.dismiss()
    assert "0 of the 2 cases asked for" in words(wb.draft_cases(like=CASES, n=2))


def test_structured_fields_and_a_files_own_header_carry_over(api):
    record = {"id": "a", "question": "Total?", "expected": {"sum": 1}, "checks": ["valid_json"]}
    cases = wb.load_cases(put("c.jsonl", json.dumps(record | {"city": "Oslo"})))
    written = {"input": "Sum?", "expected": '{"sum": 2}', "metadata": '{"city": "Rome"}'}
    api.reply = lambda request: writes(written | {"checks": '["no_such"]'}, written)
    (draft,) = wb.draft_cases(like=cases, n=1)
    assert draft.case.expected == {"sum": 2}
    assert draft.case.metadata == {"city": "Rome", "question": "Sum?"}
    api.reply = lambda request: writes("What is due?")
    (draft,) = wb.draft_cases(like=cases, rewordings=1)
    assert draft.case.metadata == {"city": "Oslo", "question": "What is due?"}


def test_drafts_aim_at_a_theme(api):
    group = {"name": "Says no", "description": "It refuses.", "severity": "low", "failures": [1]}
    found = json.dumps({"description": "It said no.", "themes": [group]})
    api.reply = lambda request: numbered(request) if role_of(request) == "writer" else found
    cases = yes_cases(30)
    (theme,) = wb.themes(wb.run(cases, answering("mine", {"c29": "no"}), trials=1))
    wb.draft_cases(like=cases, n=1, theme=theme)
    assert "Says no: It refuses.\n- It said no." in section(api.requests[-1], "aim")
    assert "c29" in section(api.requests[-1], "example")


def test_rewordings_keep_all_but_the_words(api):
    api.reply = lambda request: writes("Billed again, 41822!", "Billed again!", "41822: twice.")
    case = CASES[0].replace(files=[put("a.png", png_bytes())], split="test")
    wb.draft_cases(like=[case, CASES[1]], rewordings=3, tag="money")
    drafts = wb.load_drafts()
    assert "rewords twice" in repr(drafts)
    drafts.accept("more/cases.yaml")
    found = wb.load_cases("more/cases.yaml")
    assert [c.input for c in found] == ["Billed again, 41822!", "41822: twice."]
    same = {"id": "twice", "input": case.input, "tags": "money"}
    assert {c.replace(**same) for c in found} == {case.replace(rewording_of="twice")}
    api.reply = lambda request: writes("Order 41822, two charges.")
    (again,) = wb.draft_cases(like=found, rewordings=1)
    assert again.case.family == "twice"


def test_a_budget_or_an_outage_is_told_and_no_key_is_sent(api):
    assert "The budget of $0.001" in words(wb.draft_cases(like=CASES, budget_usd=0.001))
    api.reply = lambda request: error(500, retry=False)
    leaky = CASES[0].replace(input=f"My key is {DUMMY_KEY}-0123456789")
    assert "went unanswered" in words(wb.draft_cases(like=[leaky], model=HAIKU))
    assert "[redacted]" in last_user_text(api.requests[0])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "Give traces to draft from, or else like="),
        ({"source": [], "n": 3}, "n= goes with like="),
        ({"like": []}, "has no cases"),
        ({"like": "cases.csv"}, "wb.load_cases"),
        ({"like": CASES, "n": 0}, "from 1 to 500"),
        ({"like": CASES, "n": 1, "rewordings": 1}, "not both"),
        ({"like": CASES, "rewordings": 1, "tag": "none"}, "None of those cases"),
        ({"like": CASES, "budget": 1}, "Did you mean 'budget_usd'"),
    ],
)
def test_bad_arguments_are_refused(arguments, said):
    with pytest.raises(wb.InputError, match=said):
        wb.draft_cases(**arguments)


def with_rewordings(cases, count=10):
    return [
        case.replace(id=f"{case.id}{n:03}", rewording_of=case.id) if n else case
        for case in cases
        for n in range(1 + count)
    ]


def test_rewordings_add_nothing_to_beyond():
    def compare(cases):
        old = wb.Variant("old", task=lambda case: "no" if case.input < "c4" else "yes")
        return wb.compare(cases, old, answering("new", "yes"), trials=1)

    alone, reworded = compare(yes_cases(8)), compare(with_rewordings(yes_cases(8)))
    assert reworded.beyond == alone.beyond and reworded.interval[0] > alone.interval[0]
    assert reworded.summary().interval == alone.summary().interval
    assert wb.load_run(reworded.name).beyond == alone.beyond
    assert wb.load_trials(reworded.save("trials.csv")).compare("old").beyond == alone.beyond
    assert "beyond these 88 they count as 8" in words(reworded)


def test_a_rewording_of_a_rewording_is_refused():
    first, second = with_rewordings(yes_cases(1), 1)
    with pytest.raises(wb.InputError, match="Set its rewording_of to 'c0'"):
        wb.run([first, second, second.replace(id="x", rewording_of=second.id)], writer())


@pytest.mark.parametrize("marked", [(), ("c3002",)])
def test_the_lab_holds_out_whole_families(marked):
    cases = with_rewordings(yes_cases(12), 3)
    cases = [case.replace(split="test") if case.id in marked else case for case in cases]
    families = {"c3"} if marked else held_out_ids(yes_cases(12))
    assert held_out_ids(cases) == {case.id for case in cases if case.family in families}


def test_a_judge_is_tested_on_whole_families(api):
    api.reply = fair
    cases = with_rewordings([wb.Case(id=f"c{n}", input="Hi") for n in range(8)], 2)
    run = wb.run(cases, writer(), graders=[JUDGE], trials=1)
    for item in items_of(run.record):
        save_label(run, item, "pass")
    graded = wb.calibrate(run).judges[0].graded
    assert len({(g.item.case.family, g.held_out) for g in graded}) == 8
    held_out = sum(g.held_out for g in graded)
    assert held_out and f" of {held_out} held-out" in words(run)
