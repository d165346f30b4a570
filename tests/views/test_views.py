"""What the card says, as text, Markdown, JUnit and HTML."""

import io
import re
import sys
from dataclasses import replace
from xml.etree import ElementTree

import nbclient
import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len
from rich.console import Console

import workbench as wb
from tests.helpers import recorded, words
from workbench.records.run import JudgeInfo, Note, Progress, VariantInfo
from workbench.records.trial import Commit, ToolCall, Trial
from workbench.views.card import build_card
from workbench.views.charts import trend_chart
from workbench.views.diffs import align_calls, changed_settings, word_diff
from workbench.views.progress import ProgressBar
from workbench.views.templating import macros
from workbench.views.text import print_findings, render_text
from workbench.views.wording import money, percent, points

HOSTILE = "</table><script>x</script> [bold]b[/bold] \x1b[31m\x00 | *a* @all $1 $2 \ud83d"


def suite(size=12):
    return [wb.Case(id=f"c{n}", input=str(n), expected="yes") for n in range(size)]


def agent(name, wrong=(), down=(), answer="no"):
    def task(case):
        if int(case.input) in down:
            raise ConnectionError("service unavailable")
        return answer if int(case.input) in wrong else "yes"

    return wb.Variant(name, task=task, version=f"{wrong} {down}")


def with_record(result, **changes):
    findings = result.findings
    return replace(findings, record=replace(findings.record, **changes))


@pytest.mark.parametrize(
    ("baseline", "candidate", "headline"),
    [
        (
            agent("a", wrong=range(9)),
            agent("b"),
            "Ship b: mends all 9 failing cases, and the other 3 still pass",
        ),
        (agent("a", wrong=range(9)), agent("b", wrong=[0]), "Ship b: 67 points better"),
        (agent("a"), agent("b", wrong=range(6)), "Keep a: b is 50 points worse, and 6 cases broke"),
        (agent("a"), agent("b", wrong=[3]), "Keep a: b broke 1 case, and no gain is shown"),
        (
            agent("a", wrong=range(11)),
            agent("b", wrong=[11]),
            "Review b: 83 points better, but 1 case broke",
        ),
        (
            agent("a"),
            agent("b"),
            "Can't tell yet whether b is better: level so far, and no regression found",
        ),
        (
            agent("a"),
            agent("b", down=range(12)),
            "Can't tell: an outage or a bug hit 36 of 36 trials (ConnectionError: service",
        ),
    ],
)
def test_the_headline_gives_the_decision(baseline, candidate, headline):
    assert repr(wb.compare(suite(), baseline, candidate)).splitlines()[0] == headline


def test_a_large_unchanged_suite_shows_no_difference():
    result = recorded({"a": [3] * 400, "b": [3] * 400}).compare("a", "b")
    assert words(result).startswith("Either will do: b is within 5 points of a")


def test_only_a_safe_candidate_is_named_among_several():
    broken = agent("broken", wrong=[19])
    result = wb.compare(suite(20), agent("a", wrong=range(15)), broken, agent("sound"))
    assert words(result).startswith("broken fails the gate: without it, ship sound (")
    assert (result.gate, build_card(result.findings).headline.tone) == ("fail", "bad")
    assert "Next: result.compare('a', 'sound') gives the gate of sound alone" in words(result)
    assert words(result.compare("a", "sound")).startswith("Ship sound:")
    assert "better, 1 broke" in words(result) and "broken: 1 regressed (c19)" in words(result)


@pytest.mark.parametrize("rival", [[0] * 20, [3] * 19 + [0], [3] * 20, [0] * 10 + [3] * 10])
def test_a_headline_is_green_only_above_a_gate_that_passes(rival):
    passes = {"a": [0] * 10 + [3] * 10, "b": [3] * 20, "c": rival, "d": [3] * 20}
    result = recorded(passes).compare("a")
    tone = build_card(result.findings).headline.tone
    assert tone == {"pass": "good", "fail": "bad", "undecided": "open"}[result.gate]


def test_errors_stand_beside_the_rate_with_the_way_to_retry():
    baseline, candidate = agent("a", wrong=range(3)), agent("b", down=range(6))
    result = wb.compare(suite(10), baseline, candidate, trials=1, name="outage")
    assert "b: 4 passed, 6 errors of 10" in words(result)
    assert "service unavailable" in words(result)
    assert "Next: result.retry_errors() retries" in words(result)
    assert "--name outage --retry-errors" in build_card(result.findings, in_a_shell=True).next


def test_errors_in_retests_are_not_hidden():
    result = wb.check_regressions(suite(), agent("a", down=range(12)), agent("b", wrong=[2]))
    assert "no errors" not in words(result)
    assert "service unavailable" in build_card(result.findings).warnings[0]


def test_a_case_that_passed_but_for_an_error_is_not_folded_away():
    result = recorded({"a": [3, 2]}, error=[None] * 5 + ["timed out"])
    unfolded, _ = result._repr_html_().split('class="wb-fold"')
    assert re.findall('data-case="(.*?)"', unfolded) == ["c1"]


def test_the_card_says_when_more_than_one_thing_changed():
    result = wb.compare(suite(), agent("a"), agent("b", wrong=[0]))
    assert "Only the task function changed." in words(result)
    contrast = replace(result.findings.comparisons[0], differs_in=["model", "system"])
    card = build_card(replace(result.findings, comparisons=[contrast]))
    assert "2 things changed (the model and the system prompt)" in card.context


def test_a_gain_on_failing_cases_is_labelled_as_that():
    baseline = agent("a", wrong=range(9))
    result = wb.compare(wb.run(suite(), baseline).failing(), baseline, agent("b", wrong=[0]))
    assert words(result).startswith("Ship b: 89 points better on the failing cases")
    assert "on these 9 cases 0% → 88.9%" in words(result)
    assert "not the whole suite" in words(result)
    assert "was passing 3 cases checked" in words(result)


def test_a_regression_check_claims_no_difference_in_rates():
    result = wb.check_regressions(suite(), agent("a"), agent("b"))
    assert words(result).startswith("No regression found: 12 cases checked")
    assert not any(figure.change for figure in build_card(result.findings).figures)


def test_an_early_stop_says_what_was_not_run():
    result = wb.compare(suite(300), agent("a", wrong=range(300)), agent("b"), trials="auto")
    ran, left = re.search(
        r"(\d+) cases ran in random order and (\d+) were not", words(result)
    ).groups()
    assert int(ran) + int(left) == 300


def test_a_replay_is_labelled_with_its_date():
    first = wb.run(suite(), agent("a"), name="again")
    day = first.findings.record.trials[0].ran_at[:10]
    assert "Replayed" not in words(first)
    assert f"Replayed 36 stored trials from {day}" in words(
        wb.run(suite(), agent("a"), name="again")
    )


def test_a_stopped_run_says_how_to_resume():
    result = wb.run(suite(), agent("a"), name="night")
    findings = with_record(result, stopped="budget", missing=7, budget_usd=5)
    card = build_card(replace(findings, gate="undecided"))
    assert str(card.headline) == "Unfinished: the budget ran out"
    assert "$5.00, with 7 trials not run" in card.warnings[0]
    assert "name='night' (--name night)" in card.next


def test_judges_notes_and_commit_are_shown():
    judge = JudgeInfo("tone", "f", ("haiku",), cautions=("it is weaker than the agent",))
    extras = {
        "judges": [judge],
        "notes": [Note("4 revisions were tried")],
        "commit": Commit("4f1c9ab00", True),
    }
    text = " ".join(render_text(with_record(wb.run(suite(), agent("a")), **extras)).split())
    assert "tone (haiku): not yet checked against human labels; it is weaker" in text
    assert "4 revisions were tried." in text
    assert "commit 4f1c9ab with uncommitted changes" in text


def test_cost_is_unknown_or_per_thousand_trials():
    rates = {"a": [3, 2], "b": [3, 3]}
    assert "cost unknown" in words(recorded(rates).compare("a", "b"))
    assert "$2.00 → $2.00 per 1,000 trials" in words(
        recorded(rates, cost_usd=0.002).compare("a", "b")
    )


def test_many_variants_are_ranked_without_naming_a_winner():
    result = recorded({f"m{n}": [3] * n + [0] * (35 - n) for n in range(35)})
    card = build_card(result.findings)
    assert card.headline.decision == "35 variants"
    assert [figure.label for figure in card.figures] == [f"m{n}" for n in reversed(range(35))]


def test_many_candidates_get_a_line_each():
    rates = {f"m{n}": [3] * 19 + [2 + n % 2] for n in range(8)}
    result = recorded({"old": [3] * 20, **rates}).compare("old", *rates)
    rows = build_card(result.findings).ranking
    assert sorted(row.name for row in rows) == sorted(["old", *rates])
    assert sum(row.reading == "can't tell, 1 suspect" for row in rows) == 4


@given(st.floats(1e-9, 1 - 1e-9))
def test_rounding_never_reaches_all_or_nothing(value):
    assert percent(value) not in ("0%", "0.0%", "100%", "100.0%")
    assert float(points(value)) > 0 > float(points(-value))
    assert float(money(value)[1:]) > 0


@pytest.fixture
def hostile():
    def explains(case, trial):
        return wb.Grade("pass" if trial.output == "yes" else "fail", explanation=trial.output)

    cases = [wb.Case(id="<i>東京|[red]", input="0"), wb.Case(id="x" * 200, input="1")]
    candidate = agent("[/b]<u>", wrong=[0, 1], answer=HOSTILE)
    return wb.compare(cases, agent("a"), candidate, graders=[explains])


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_terminal_text_stays_text_within_80_columns(hostile, encoding):
    sink = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    print_findings(hostile.findings, Console(file=sink, width=80, color_system=None))
    text = sink.buffer.getvalue().decode()
    assert "[bold]b[/bold] \\x1b[31m" in text
    assert "\x1b" not in text
    assert max(map(cell_len, text.splitlines())) <= 80


def test_markdown_stays_text(hostile):
    rendered = MarkdownIt("commonmark").enable("table").render(hostile.to_markdown())
    assert not {"script", "i", "u", "em", "a"} & set(re.findall(r"<(\w+)", rendered))
    assert "<td>&lt;i&gt;東京|[red]</td>" in rendered
    assert "@all" not in rendered


def test_junit_is_valid_whatever_the_output_holds(hostile, tmp_path):
    hostile.to_junit(tmp_path / "junit.xml")
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("3", "3")
    assert [case.get("name") for case in root.iter("testcase")][::2] == ["<i>東京|[red]", "gate"]
    assert "</table><script>" in root.find(".//failure").text


def test_junit_is_green_where_the_gate_allows_a_failure(tmp_path):
    wb.run(suite(), agent("a", wrong=[0]), gate={"overall": 0.8}).to_junit(tmp_path / "j.xml")
    root = ElementTree.parse(tmp_path / "j.xml").getroot()
    assert [root.get(total) for total in ("failures", "errors", "skipped")] == ["0", "0", "1"]


def test_junit_does_not_blame_a_candidate_for_old_failures(tmp_path):
    wb.compare(suite(), agent("a", wrong=[0]), agent("b", wrong=[0])).to_junit(tmp_path / "j.xml")
    root = ElementTree.parse(tmp_path / "j.xml").getroot()
    assert [root.get(total) for total in ("failures", "errors", "skipped")] == ["0", "0", "1"]


@pytest.mark.parametrize(
    ("before", "after", "removed", "added"),
    [
        ("Refund $12.50 today.", "Refund $9.50 today.", ["12.50"], ["9.50"]),
        ("我们明天退款给您", "我们今天退款给您", ["明"], ["今"]),
        ("返金は東京で行います", "返金は大阪で行います", ["東京"], ["大阪"]),
        ("we can help you", "we will not you", ["can help"], ["will not"]),
    ],
)
def test_only_the_changed_words_are_marked(before, after, removed, added):
    page = macros("diff").words(before, after)
    assert re.findall("<del>(.*?)</del>", page) == removed
    assert re.findall("<ins>(.*?)</ins>", page) == added


@given(st.text("ab 東\n.1"), st.text("ab 東\n.1"))
def test_a_diff_loses_no_text(before, after):
    sides = word_diff(before, after)
    assert ["".join(piece for piece, _ in side.pieces) for side in sides] == [before, after]


def test_unrelated_texts_are_unmarked_but_an_addition_is_marked():
    one, other = (" ".join(f"the {word}{n}," for n in range(60)) for word in ("cat", "dog"))
    assert "<ins>" not in macros("diff").words(one, other)
    assert f"<ins> {other}</ins>" in macros("diff").words(
        "Be very brief.", f"Be very brief. {other}"
    )


def test_a_long_output_is_cut_around_its_first_change():
    page = macros("diff").words("la " * 500_000 + "yes" + " la" * 9000, "la " * 500_000 + "no")
    assert "<del>yes" in page
    assert "identical characters cut" in page
    assert "more characters cut" in page
    assert len(page) < 20_000


def test_tool_calls_line_up_around_a_missing_one():
    first, second, refund = ToolCall("look", 1), ToolCall("look", 2), ToolCall("refund", 5)
    changed = ToolCall("refund", 50)
    pairs = align_calls([first, second, refund], [second, changed])
    assert pairs == [(first, None), (second, second), (refund, changed)]


def test_a_settings_diff_shows_only_what_differs():
    def info(name, description):
        tools = [{"name": "refund", "description": description}]
        return VariantInfo(name, settings={"model": "same-model", "tools": tools})

    changes = changed_settings(info("a", "Refund an order"), info("b", "Refund any order"))
    page = macros("diff").settings("a", "b", changes)
    assert "tool refund" in page
    assert "<ins>any</ins>" in page
    assert "same-model" not in page


@pytest.mark.parametrize(("url", "links"), [("https://t.test/1", 1), ("javascript:alert(1)", 0)])
def test_only_a_web_address_becomes_a_trace_link(url, links):
    trial = Trial("a", "c", 1, metadata={"trace_url": url})
    assert macros("diff").diff(None, None, trial).count("href=") == links


def test_a_transcript_shows_each_block():
    blocks = [
        {"type": "thinking", "thinking": "hmm"},
        {"type": "tool_use", "name": "f", "input": {}},
    ]
    messages = ({"role": "user", "content": "a < b"}, {"role": "assistant", "content": blocks})
    page = macros("diff").transcript(Trial("a", "c", 1, transcript=messages))
    assert all(text in page for text in ("a &lt; b", "hmm", "calls f"))


@pytest.mark.parametrize("values", [[], [0.0], [1.0, 1.0], [None, 0.5], [0.2, 0.9, 0.4]])
def test_a_trend_draws_each_known_value(values):
    chart = trend_chart({"a": [(str(n), value, None) for n, value in enumerate(values)]})
    assert chart.count("wb-dot") == len([value for value in values if value is not None])


def test_a_large_result_is_bounded_in_a_notebook_and_whole_in_a_report(tmp_path):
    rates = {"a": [3] * 700, "b": [1] * 700}
    outputs = [f"{n} {'東京 <b> word ' * 300}" for n in range(4200)]
    result = recorded(rates, output=outputs).compare("a", "b")
    fragment = result._repr_html_()
    assert len(fragment.encode()) < 1_000_000
    assert "leaves out the last 400 cases" in fragment
    result.to_html(tmp_path / "all.html")
    assert (tmp_path / "all.html").read_text(encoding="utf-8").count("data-case=") == 700


def progress(elapsed_s):
    return Progress("night", "running", 30, 120, 2, 0.25, elapsed_s, 75)


def test_a_quick_run_shows_no_progress(capsys):
    with ProgressBar() as bar:
        bar.update(progress(0.2))
    assert capsys.readouterr() == ("", "")


def test_a_log_gets_an_occasional_plain_line(capsys):
    with ProgressBar() as bar:
        bar.say("judged by haiku")
        for tick in range(20):
            bar.update(progress(1 + tick / 5))
    line = "night: running, 30/120 trials, 2 errors, $0.25 spent, 1:15 left"
    assert capsys.readouterr() == ("", f"judged by haiku\n{line}\n")


def test_a_terminal_gets_a_bar_on_stderr(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with ProgressBar() as bar:
        bar.update(progress(1))
    out, err = capsys.readouterr()
    assert not out
    assert "━" in err
    assert "30/120 trials" in err


def test_a_notebook_gets_one_display_and_nothing_is_left_in_it():
    source = """
import time, workbench as wb
slow = wb.Variant("a", task=lambda case: time.sleep(1.2) or "yes")
result = wb.run([wb.Case(id=1, input="q", expected="yes")], slow, trials=1)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    nbclient.execute(notebook, kernel_name="python3")
    assert [output.get("data") for output in notebook.cells[0].outputs] == [{"text/plain": ""}]
