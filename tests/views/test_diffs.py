"""Long outputs and many calls: every change shows, and full means full."""

import html
import re

import pytest

import workbench as wb
from tests.helpers import yes_cases
from workbench.records.trial import SIMULATED, ToolCall, Trial
from workbench.views.templating import macros

PROSE = " ".join(f"word{n}" for n in range(2400))


def marked(page, tag):
    return [html.unescape(text) for text in re.findall(rf"<{tag}\b[^>]*>(.*?)</{tag}>", page, re.S)]


def views_of(before, after):
    """The notebook's output and the page, for two agents that each give one reply."""
    old = wb.Variant("old", task=lambda case: before, version="1")
    new = wb.Variant("new", task=lambda case: after, version="1")
    result = wb.compare(yes_cases(1), old, new, trials=1, progress=False)
    pages = result._repr_html_(), result.to_html("page.html").read_text(encoding="utf-8")
    return [page.partition("What changed")[0] for page in pages]


def test_every_change_in_a_long_output_is_marked_and_nothing_else():
    after = f"Well then, {PROSE.replace('word1200 ', 'middle ')} finis"
    for page in views_of(f"{PROSE} end", after):
        assert marked(page, "del") == ["word1200", "end"]
        assert marked(page, "ins") == ["Well then, ", "middle", "finis"]
        assert page.count("identical characters cut") == 4


@pytest.mark.parametrize(
    "filler",
    [" ".join(f"w{n}" for n in range(30_000)), "la " * 60_000, "東京都" * 30_000],
    ids=["varied", "repeated", "unspaced"],
)
def test_changes_are_found_however_far_apart(filler):
    middle = filler.replace("w", "v")
    page = macros("diff").words(f"A {filler} B {middle} C", f"Xxxxxxx {filler} Y {middle} Z")
    assert (marked(page, "del"), marked(page, "ins")) == (["A", "B", "C"], ["Xxxxxxx", "Y", "Z"])
    assert len(page) < 5000


def test_a_new_line_break_has_something_to_see():
    assert "↵" in marked(macros("diff").words("one two", "one\ntwo"), "ins")[0]


def test_a_long_insertion_hides_no_later_change():
    added = " ".join(f"new{n}" for n in range(20_000))
    page = macros("diff").words(f"{PROSE} yes", f"{added} {PROSE} no")
    assert marked(page, "del") == ["yes"] and marked(page, "ins")[1:] == ["no"]


def test_a_diff_of_huge_texts_is_bounded_and_says_that_changes_are_left():
    before = " ".join(f"line{n} of the report is {'here ' * 10}" for n in range(20_000))
    page = macros("diff").words(before, before.replace("0 of", "0 in"))
    assert set(marked(page, "ins")) == {"in"} and "cut, with changes]" in page
    assert len(page) < 150_000


def test_two_long_outputs_with_nothing_in_common_are_shown_whole():
    other = PROSE.replace("word", "term")
    assert all(PROSE in page and other in page for page in views_of(PROSE, other))


def test_a_change_in_the_last_of_many_calls_shows():
    def reply(last):
        calls = [{"name": "get", "arguments": {"n": n}} for n in (*range(34), last)]
        return {"output": "yes", "tool_calls": calls}

    for page in views_of(reply(64), reply("64")):
        assert marked(page, "ins") == ['"', '"'] and "33 identical calls cut" in page


def test_long_results_that_all_differ_crowd_out_no_call():
    def calls(word, last):
        return [ToolCall("get", {"n": n}, PROSE.replace("word", word)) for n in (*range(34), last)]

    page = macros("diff").calls(calls("a", 7000), calls("b", 8000))
    assert marked(page, "ins") == ["8000"] and len(page) < 100_000


@pytest.mark.parametrize(
    ("before", "after"),
    [
        *((True, "true"), (None, "null"), (1, True), (1, 1.0), ([1], "[1]"), ("a", "a ")),
        *(("64", '"64"'), (f"{PROSE} a", f"{PROSE} b")),
    ],
    ids=lambda value: repr(value)[-9:],
)
def test_any_change_to_an_argument_is_marked(before, after):
    page = macros("diff").calls([ToolCall("f", {"x": before})], [ToolCall("f", {"x": after})])
    assert marked(page, "ins")


def test_a_change_deep_in_a_result_is_marked_and_the_order_of_arguments_is_none():
    before = ToolCall("f", {"a": 1, "b": {"c": 2, "d": 3}}, f"{PROSE} paid")
    after = ToolCall("f", {"b": {"d": 3, "c": 2}, "a": 1}, f"{PROSE} due")
    assert marked(macros("diff").calls([before], [after]), "ins") == ["due"]


def talk(replies):
    messages = [
        message
        for reply in replies
        for message in (
            {"role": "user", "content": "And?"},
            {"role": "assistant", "content": reply},
        )
    ]
    simulated = {"messages": messages, "calls_so_far": [0] * len(messages)}
    return Trial("a", "c", 1, output=replies[-1], metadata={SIMULATED: simulated})


def test_a_change_at_the_end_of_a_long_conversation_shows():
    before, after = (talk([*[PROSE] * 59, f"{PROSE} {word}"]) for word in ("granted", "denied"))
    page = macros("diff").pair(before, after)
    assert "granted" in page and "denied" in page and "58 identical turns cut" in page


HUGE = f"{PROSE * 4} end"
CALLS = (*[ToolCall("f", 1)] * 600, ToolCall("f", {"x": f"{HUGE}1"}, f"{HUGE}2"))


@pytest.mark.parametrize(
    "trial",
    [
        Trial("a", "c", 1, output=f"{HUGE}3", tool_calls=CALLS),
        Trial(
            *("a", "c", 1),
            output=f"{HUGE}3",
            tool_calls=CALLS,
            transcript=({"role": "user", "content": HUGE},),
        ),
        talk([f"{HUGE}1", *["Well."] * 60, f"{HUGE}2", f"{HUGE}3"]),
    ],
    ids=["calls", "transcript", "conversation"],
)
def test_a_full_transcript_leaves_nothing_out_and_a_listed_one_is_bounded(trial):
    page = macros("diff").transcript(trial)
    assert all(f"{HUGE}{n}" in page for n in (1, 2, 3)) and " cut]" not in page
    assert len(macros("diff").transcript(trial, 6000)) < 150_000
