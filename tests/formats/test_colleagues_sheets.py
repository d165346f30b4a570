"""Spreadsheets whose headers and cells were written for people."""

import ast
import datetime
import re
import shlex

import pytest
import yaml

import workbench as wb
from tests.formats.test_case_files import ROWS, jsonl, load, refusal, table, workbook
from workbench.formats.cases.dataset import Dataset
from workbench.formats.cases.edits import add_tag
from workbench.formats.cases.reader import describe_reading
from workbench.records.errors import InputError


@pytest.mark.parametrize(
    "header",
    [
        "No.;Customer question;Answer should mention;Must NOT say;Tool(s) expected;Notes",
        "#;Question;Required phrases;Forbidden words;Expected tool;Actual result",
        "Test #;User says;Must contain;Shouldn’t mention;Should call;Pass/Fail",
        "S/N;Customer's message;Words to include;Never say;Tools to call;Owner",
        "row;input;should_contain;must_not_contain;required_tools;expected_total",
        "序号;用户问题;必须包含;不能包含;应调用的工具;备注",
    ],
)
def test_headers_in_plain_words_fill_their_fields(header):
    [case] = load(f"Desk tests;;;;;\n{header}\n1;Where is B200?;shelf 4|floor;Sorry;find_book;x\n")
    assert (case.input, case.must_include) == ("Where is B200?", ("shelf 4", "floor"))
    assert (case.must_not_include, case.must_call) == (("Sorry",), ("find_book",))


@pytest.mark.parametrize(
    "header",
    [
        *("Keywords", "Should mention (any of)", "Should call tool?", "Expected behaviour"),
        *("What a good answer looks like", "Pass criteria", "Things to avoid", "工具", "Tools"),
        *("Erwartete Antwort", "must_includes", "Must cal", "expected_behavior", "Don't say this"),
        *("Bot must include", "bot_must_say", "prohibited_terms", "Tool", "回答中需要包含"),
        *("Tool name", "expected_outcome", "bot_doesnt_mention", "Good bot reply"),
    ],
)
def test_a_header_that_may_be_an_expectation_is_asked_about(header):
    text = f"Question,must_not_include,{header}\nq,sorry,x\n"
    assert refusal(text).startswith(f"cases.csv, line 1: {header!r}")
    assert load(text, columns={header: "must_include"})[0].must_include == ("x",)
    own = load(text, columns={header: "metadata"})
    assert own[0].metadata[header] == "x"
    assert wb.load_cases(own.save("again.csv")) == own


def test_unclear_headers_are_told_together_at_the_header():
    workbook([["Desk tests"], [], ["Question", "Keywords", "must_cal", "Tools"], [*"qabc"]])
    with pytest.raises(InputError, match=r"^cases\.xlsx, row 3: 3 names") as caught:
        wb.load_cases("cases.xlsx")
    assert "columns={'Keywords': 'metadata', 'must_cal': 'must_call', 'Tools':" in str(caught.value)


def test_two_columns_of_one_meaning_do_not_overwrite_each_other():
    assert "could each be" in refusal("input,Must not say,Forbidden words\nq,a,b\n")
    assert "'Expected reply' may be" in refusal("input,Answer,Expected reply\nq,a,b\n")


def test_keys_have_the_same_names_as_headers():
    [case] = load(jsonl({"User says": "q", "Answer should mention": "x"}), "c.jsonl")
    assert (case.input, case.must_include) == ("q", ("x",))


@pytest.mark.parametrize(
    "header",
    [
        "Tool version",
        "Notes",
        "Call date",
        "Search terms",
        "should_escalate",
        "expected_word_count",
    ],
)
def test_a_harmless_column_is_the_users_own(header):
    [case] = load(f"input,{header}\nq,2.1\n")
    assert (case.input, case.metadata) == ("q", {header: "2.1"})


def remedies(message):
    """The `columns` that a refusal prints for Python, a terminal and an experiment file."""
    found = re.search(r"columns=(\{.*?\}) \(in a terminal, (.*); beside .* (\{.*\})\)", message)
    options = dict(pair.split("=") for pair in shlex.split(found[2])[1::2])
    return ast.literal_eval(found[1]), options, yaml.safe_load(found[3])


@pytest.mark.parametrize("name", ["cases.csv", "cases.jsonl"])
@pytest.mark.parametrize(
    "header",
    [
        *("ticket,team", "review,stars", "text,sentiment,must_not_include", "Q,A", "情景,回答"),
        *("Caller's words: all,Agent reply", "Ticket,Team,Keywords", "ticket,expected"),
        "Phrase,Translation",
    ],
)
def test_no_input_is_made_from_left_over_columns_and_the_remedy_works(header, name):
    row = {"No.": "1"} | dict(zip(header.split(","), ["asked", "key", "x"], strict=False))
    text = table([list(row), list(row.values())]) if name == "cases.csv" else jsonl(row)
    message = refusal(text, name)
    assert "no column is named as the input" in message
    for columns in remedies(message):
        assert [case.input for case in wb.load_cases(name, columns=columns)] == ["asked"]


def test_a_remedy_keeps_what_was_already_said():
    with pytest.raises(InputError) as caught:
        load("Ask,must_cal\nq,find\n", columns={"Ask": "input"})
    [case] = wb.load_cases("cases.csv", columns=remedies(str(caught.value))[0])
    assert (case.input, case.must_call) == ("q", ("find",))


def test_several_columns_given_as_the_input_form_a_mapping():
    [case] = load("City,Days,label\nRome,3,x\n", columns={"City": "input", "Days": "input"})
    assert (case.input, case.metadata) == ({"City": "Rome", "Days": "3"}, {"label": "x"})
    assert load("City\nRome\n", columns={"City": "input.city"})[0].input == {"city": "Rome"}
    load("instruction,question\na,b\n")
    assert "sees all of: instruction, question." in str(describe_reading("cases.csv"))


def test_columns_overrule_a_header_and_find_it_under_a_title():
    text = "Owner,Desk,\nPrompt,Ask,Area\n,q,x\n"
    [case] = load(text, columns={"Prompt": "metadata", "ask": "input", "Area": "tags"})
    assert (case.input, case.tags, case.metadata["Prompt"]) == ("q", ("x",), "")
    with pytest.raises(InputError, match=r"(?s)mean 'Ask'\?.*mean 'tags'\?"):
        load(text, columns={"Askk": "input", "Area": "tag"})


def test_a_tag_goes_into_the_column_that_was_given_as_tags():
    columns = {"No.": "id", "Keywords": "must_include", "Area": "tags"}
    load("No.,Question,Keywords,Area\n1,q,x,-\nTotal: 1\n", columns=columns)
    assert add_tag("cases.csv", "1", "kept", columns) == ["1"]
    assert wb.load_cases("cases.csv", columns=columns)[0].tags == ("kept",)


@pytest.mark.parametrize("cell", ["-", "—", "n/a", "N/A", "none", "(None)", "无"])
def test_a_placeholder_is_an_empty_cell(cell):
    text = "id,input,must_not_include,must_call,tags,rubric,checks\na,q" + f",{cell}" * 5
    assert load(text) == [wb.Case(id="a", input="q")]
    meant = [wb.Case(id="a", input="q", must_include=[cell], must_call=[cell], rubric=cell)]
    assert wb.load_cases(Dataset(meant).save("meant.csv")) == meant


def test_a_word_that_may_be_meant_is_not_dropped():
    [case] = load('input,must_include,must_not_include,tags\nq,"""None""",null,NA\n')
    assert (case.must_include, case.must_not_include, case.tags) == (("None",), ("null",), ("NA",))
    assert "double quotes" in refusal("input,must_include\nq,None\n")
    assert "max_tool_calls" in refusal("input,must_call\nq,No tools\n")


@pytest.mark.parametrize(
    ("value", "layout", "shown"),
    [
        (datetime.time(9), "h:mm", "9:00"),
        (datetime.time(9), "hh:mm", "09:00"),
        (datetime.time(9, 0, 5), "h:mm", "9:00:05"),
        (datetime.time(17, 30), r"[$-409]h:mm\ AM/PM;@", "5:30 PM"),
        (datetime.time(0, 5), "h:mm:ss AM/PM", "12:05:00 AM"),
        (datetime.time(0, 4, 30), "mm:ss", "04:30"),
        (datetime.timedelta(hours=36), "[h]:mm", "36:00"),
        (0.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "$0.50"),
        (1200, "[$£-809]#,##0.00", "£1,200.00"),
        (0.125, '"$"0.00', "0.125"),
        (0.07, "0.0%", "7.0%"),
        (-1.5, "0.00", "-1.50"),
    ],
)
def test_times_and_money_read_as_they_are_shown(value, layout, shown):
    book = workbook([["input", "expected"], ["q", value]])
    book.active["B2"].number_format = layout
    book.save("cases.xlsx")
    assert wb.load_cases("cases.xlsx")[0].expected == shown


@pytest.mark.parametrize("footer", ["Total: 2,", "Total,2", "TOTAL 36 cases,", "共 2 条,"])
@pytest.mark.parametrize("header", ["id,input", "input,expected"])
def test_a_total_is_not_a_case(header, footer):
    assert len(load(f"{header}\na,q\nb,r\n\n{footer}\n")) == 2
    assert len(load(f"{header}\na,q\ntotal,7\n")) == 2


def test_a_sheet_of_notes_is_passed_over_and_a_sheet_can_be_named():
    book = workbook([["input.city", "input.days"], ["Rome", 3]])
    book.create_sheet("Notes", 0).append(["todo"])
    book.save("cases.xlsx")
    assert len(wb.load_cases("cases.xlsx")) == 1
    for title in ("Billing", "Search"):
        sheet = book.create_sheet(title)
        sheet.append(ROWS[0])
        sheet.append([title, "q"])
    book.save("cases.xlsx")
    with pytest.raises(InputError, match="sheet='Billing'"):
        wb.load_cases("cases.xlsx")
    assert wb.load_cases("cases.xlsx", sheet="search")[0].id == "Search"
    with pytest.raises(InputError, match="Did you mean 'Search'"):
        wb.load_cases("cases.xlsx", sheet="Serch")
    with pytest.raises(InputError, match="not a workbook"):
        load("input\nq\n", sheet="Search")
