"""Case files as people save and type them."""

import datetime
import gzip
import json
import pickle
from pathlib import Path

import openpyxl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import workbench as wb
from workbench.formats.cases.dataset import Dataset
from workbench.formats.cases.reader import describe_reading
from workbench.formats.tables import read_document
from workbench.records.errors import InputError

CLEAN = [
    wb.Case(id="a", input="Charged twice, help", must_include=["refund", "sorry"], tags=["x", "y"]),
    wb.Case(id="b", input="几点开门", expected="9", max_tool_calls=0),
]
ROWS = [
    ["id", "input", "expected", "must_include", "max_tool_calls", "tags"],
    ["a", "Charged twice, help", "", "refund|sorry", "", "x, y"],
    ["b", "几点开门", "9", "", "0", ""],
]


def load(text, name="cases.csv", **selection):
    Path(name).write_bytes(text.encode())
    return wb.load_cases(name, **selection)


def refusal(text, name="cases.csv"):
    with pytest.raises(InputError) as caught:
        load(text, name)
    return str(caught.value)


def table(rows, delimiter=",", ending="\n"):
    quoted = [[f'"{cell}"' if "," in cell else cell for cell in row] for row in rows]
    return "".join(delimiter.join(row) + ending for row in quoted)


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def workbook(rows, name="cases.xlsx"):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(name)
    return book


SAVED_AS = {
    "clean": table(ROWS),
    "excel": "\ufeff" + table(ROWS, ending="\r\n"),
    "old mac": table(ROWS, ending="\r"),
    "semicolons": table(ROWS, ";"),
    "tabs": table(ROWS, "\t"),
    "sep line": "sep=;\n" + table(ROWS, ";"),
    "spaces after commas": table(ROWS, ", "),
    "title": "Support cases, March\nInput,from the help desk\n,,,,,\n" + table(ROWS),
    "empty rows": "\n" + table([ROWS[0], [""] * 6, ROWS[1], [], ROWS[2], [" "]]),
    "empty columns": table([["", *row, "", ""] for row in ROWS]),
    "two files joined": table([*ROWS[:2], ROWS[0], ROWS[2]]),
    "short row": table([*ROWS[:2], ROWS[2][:5]]),
    "headers": table(
        [
            ["Case ID", " INPUT", "Expected Output", "Must Include", "maxToolCalls", "Tags"],
            *ROWS[1:],
        ]
    ),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert load(text) == CLEAN


def test_a_packed_file_reads_the_same():
    Path("cases.csv.gz").write_bytes(gzip.compress(table(ROWS).encode()))
    assert wb.load_cases("cases.csv.gz") == CLEAN


def test_a_workbook_with_a_title_and_a_notes_sheet_reads_the_same():
    book = workbook([["Support cases"], [], *ROWS[:2], ["b", "几点开门", 9.0, None, 0]])
    book.create_sheet("Notes", 0).append(["Ask before you edit"])
    book.save("cases.xlsx")
    assert wb.load_cases("cases.xlsx") == CLEAN


def test_two_sheets_of_cases_are_not_cut_down_to_one():
    book = workbook(ROWS)
    book.copy_worksheet(book.active).title = "More"
    book.save("cases.xlsx")
    with pytest.raises(InputError, match="'Sheet' and 'More'"):
        wb.load_cases("cases.xlsx")


def test_workbook_cells_read_as_they_are_shown():
    values = [42, 1.1, 0.25, datetime.date(2026, 3, 1), datetime.time(12, 30), True]
    book = workbook([ROWS[0][:3], *([n, "q", value] for n, value in enumerate(values))])
    for row, shown in enumerate(["0000", "0.00", "0%", "yyyy-mm-dd", "h:mm"], 2):
        book.active.cell(row, 3).number_format = shown
    book.save("cases.xlsx")
    shown = ["0042", "1.10", "25%", "2026-03-01", "12:30", "TRUE"]
    assert [case.expected for case in wb.load_cases("cases.xlsx")] == shown


def test_a_formula_that_was_never_worked_out_is_not_an_empty_cell():
    workbook([ROWS[0][:3], ["a", "q", "=2+3"]])
    with pytest.raises(InputError, match="C2 holds a formula"):
        wb.load_cases("cases.xlsx")


def test_cells_stay_exact_through_the_frame_and_a_saved_file():
    rows = [("0042", "NA"), ("42", "1.10"), ("9007199254740993", "None")]
    cases = load("\ufeffid,input\r\n" + table(rows, ending="\r\n"))
    assert [(case.id, case.input) for case in cases] == rows
    assert list(cases.to_frame().itertuples(index=False, name=None)) == rows
    assert wb.load_cases(cases.save("again.csv")) == cases


@pytest.mark.parametrize(
    ("cell", "entries"),
    [
        ("refund", ["refund"]),
        ("I cannot help", ["I cannot help"]),
        ("refund, sorry", ["refund", "sorry"]),
        ("Sorry, no; five days", ["Sorry, no", "five days"]),
        ("- one two\n- three", ["one two", "three"]),
        ('["a, b", 7]', ["a, b", "7"]),
        ("['a, b', \"it's\"]", ["a, b", "it's"]),
        ("[full refund, sorry]", ["full refund", "sorry"]),
        ('"Sorry, I cannot"', ["Sorry, I cannot"]),
        ("$1,000", ["$1,000"]),
        ("[redacted]", ["[redacted]"]),
        ("退款、抱歉", ["退款", "抱歉"]),
    ],
)
def test_lists_typed_in_a_cell(cell, entries):
    [case] = load('id,input,must_include\na,q,"' + cell.replace('"', '""') + '"\n')
    assert list(case.must_include) == entries


def test_a_comma_that_may_or_may_not_part_phrases_is_asked_about():
    message = refusal('id,input,must_not_include\na,q,"Sorry, I cannot help"\n')
    assert "line 2" in message
    assert "could be one phrase or 2" in message


def test_structured_cells():
    turns = '"[{""role"": ""user"", ""content"": ""hi""}]"'
    first, second = load(
        f"id,input,checks,metadata.tag\na,{turns},valid_json,t\nb,[1],regex: ^\\d+$,\n"
    )
    assert first.input == [{"role": "user", "content": "hi"}]
    assert (first.checks, first.metadata) == (("valid_json",), {"tag": "t"})
    assert (second.input, second.checks) == ("[1]", ({"regex": r"^\d+$"},))


@pytest.mark.parametrize(
    "typed", ["no", "007", "1.10", "12:30", "2026-03-01", "1e3", "0x1F", "1_0"]
)
def test_yaml_keeps_text_as_typed(typed):
    fields = f"id: {typed}\n  input: {typed}\n  expected: {typed}\n  must_include:\n  - {typed}"
    assert load(f"- {fields}", "cases.yaml") == [
        wb.Case(id=typed, input=typed, expected=typed, must_include=[typed])
    ]


def test_yaml_numbers_are_still_numbers():
    Path("study.yaml").write_text("budget: 5.00\ntolerance: 1e-6\ntrials: 3\nthinking: true\n")
    document = pickle.loads(pickle.dumps(read_document("study.yaml")))
    assert document == {"budget": 5.0, "tolerance": 1e-6, "trials": 3, "thinking": True}
    assert str(document["budget"]) == "5.00"


def test_null_zero_false_and_empty_text_are_expectations_but_an_empty_cell_is_not():
    values = [None, 0, False, ""]
    cases = load(jsonl(*({"id": repr(v), "input": "q", "expected": v} for v in values)), "c.jsonl")
    assert [(case.has_expected, case.expected) for case in cases] == [(True, v) for v in values]
    assert not load("id,input,expected\na,q,\n")[0].has_expected
    assert not load("- {id: a, input: q, expected: }", "c.yaml")[0].has_expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.json", '{"name": "suite", "cases": [{"id": "a", "input": "q"}]}'),
        ("c.json", '{"my questions": [{"id": "a", "input": "q"}]}'),
        ("c.json", '{"a": {"input": "q"}}'),
        ("c.jsonl", '\n[\n{"id": "a",\n"input": "q"}]'),
        ("c.yaml", "shared: &s {input: q}\ncases:\n  - {<<: *s, id: a}"),
        ("c.yaml", "a:\n  input: q"),
        ("c.yml", "---\nid: a\ninput: q\n---\n"),
    ],
)
def test_layouts_of_a_document(name, text):
    assert load(text, name) == [wb.Case(id="a", input="q")]


def test_a_line_separator_does_not_end_a_line():
    assert load('{"id": "a", "input": "x\u2028y\x85"}\n', "c.jsonl")[0].input == "x\u2028y\x85"


def test_other_names_for_the_input_and_the_expectation():
    [case] = load("question,context,answer\nWhy?,Because.,42\n")
    assert (case.input, case.expected) == ("Why?", "42")
    assert case.metadata == {"question": "Why?", "context": "Because."}
    [case] = load("id,input,expected,answer\na,q,1,2\n")
    assert (case.expected, case.metadata) == ("1", {"answer": "2"})
    assert "could each be 'expected'" in refusal("input,ideal,ground_truth\nq,1,2\n")


def test_a_misspelt_input_is_named():
    assert "Did you mean 'input'?" in refusal("id,inptu,expected\na,q,1\n")


def test_derived_ids_follow_the_input_and_not_the_row_or_the_expectation():
    before = load("input,expected\nWhat is 2+2?,5\nName a colour,red\n")
    after = load("input,expected\nName a colour,red\nWhat is 2+2?,4\n")
    assert before[0].id == after[1].id
    assert before[0].id.startswith("what-is-2-2-")
    assert len({case.id for case in load("input,expected\nq,1\nq,2\n")}) == 2


def test_a_number_and_its_text_are_one_id():
    message = refusal(jsonl({"id": 12, "input": "a"}, {"id": "12", "input": "b"}), "c.jsonl")
    assert "c.jsonl, line 2: case '12' repeats the id of c.jsonl, line 1" in message


def test_every_problem_is_told_at_once_in_order():
    lines = [
        '{"id": "a", "input": "q", "must_cal": ["x"]}',
        '{"id": "b", "input": "q",',
        '{"id": "c"}',
        '{"id": "d", "input": "q", "input": "r"}',
        '{"input": "q"}',
        "7",
    ]
    causes = ["'must_call'?", "not valid JSON", "'input' is missing", "twice", "'id' is", "record"]
    told = refusal("\n".join(lines).replace("\n7", '\n{"id": "e", "input": "q"}\n7'), "c.jsonl")
    for line, cause, message in zip([1, 2, 3, 4, 5, 7], causes, told.split("\n"), strict=True):
        assert message.startswith(f"c.jsonl, line {line}: ")
        assert cause in message


def test_a_misspelt_header_is_told_once():
    message = refusal("id,input,must_cal\n" + "".join(f"{n},q,x\n" for n in range(40)))
    assert message.startswith("cases.csv, line 1: 'must_cal' is not a field.")
    assert "\n" not in message
    message = refusal(
        jsonl(*({"id": n, "input": "q", "must_cal": "x"} for n in "abcde")), "c.jsonl"
    )
    assert message.startswith("c.jsonl, line 1: case 'a': 'must_cal' is not a field.")
    assert "4 more lines" in message


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.csv", 'id,input\na,"two\nlines"\nb,Hello, world\n', "line 4: there are 3 cells"),
        ("c.csv", 'id,input\na,"never closed\nb,q\n', "line 2: a quote is not closed"),
        ("c.csv", "id,input,input\na,q,r\n", "'input' is given twice"),
        ("c.csv", "id,input,Input\na,q,r\n", "could each be 'input'"),
        ("c.json", '[{"id": "a", "input": "q"}, {"id": "b"}]', "record 2: case 'b'"),
        ("c.csv", "id,input\n", "holds no cases"),
        ("c.csv", "id,expected\na,1\n", "Add one that is called 'input'"),
        ("c.json", '[\n{"id": "a", "input": "q"},\n{"id": "b"}\n]', "line 3: case 'b'"),
        ("c.yaml", "- id: a\n  input: q\n  input: r\n", "line 3: the key 'input' is given twice"),
        ("c.yaml", "- id: a\n  input: Note: this\n", "line 2: this is not valid YAML"),
        ("c.yaml", "- !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("c.xlsx", "id,input", "is not a .xlsx file"),
        ("c.docx", "id,input", "not in a known format"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(name, text, cause):
    assert cause in refusal(text, name)


def test_a_wrong_encoding_or_name_gets_its_remedy():
    Path("cases.csv").write_bytes("id,input\na,café\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 2: .*CSV UTF-8"):
        wb.load_cases("cases.csv")
    with pytest.raises(InputError, match=r"Did you mean 'cases\.csv'"):
        wb.load_cases("case.csv")


@pytest.mark.parametrize(
    ("slip", "field"),
    [
        *[("must_cal", "must_call"), ("mustinclude", "must_include"), ("tag", "tags")],
        *[("expcted", "expected"), ("rubirc", "rubric"), ("max_tools_call", "max_tool_calls")],
        *[("must_contain", "must_include"), ("must_not_contain", "must_not_include")],
        *[("must_contian", "must_include"), ("must_inc", "must_include")],
        *[("should_call", "must_call"), ("forbidden_tools", "must_not_call")],
        *[("must_not_incude", "must_not_include"), ("expected_output", "expected")],
    ],
)
def test_a_slip_or_a_synonym_is_refused_with_the_right_field(slip, field):
    with pytest.raises(InputError, match=f"Did you mean '{field}'"):
        wb.Case(id="a", input="q", **{slip: "x"})
    assert wb.Case(id="a", input="q", metadata={slip: "x"}).metadata == {slip: "x"}


def test_ordinary_columns_are_kept():
    names = "selected checkout check_in checked checker exported expired rejected tasks stage tabs"
    names += " input_2 input_lang uid idx sprint max_tokens mustard expected_total Selected_by"
    [case] = load(table([["id", "input", *names.split()], ["a", "q", *names.split()]]))
    assert case.metadata == {name: name for name in names.split()}


def test_selection():
    text = "id,input,tags,split\n1,q,smoke,dev\n2,q,Smoke; slow,test\n3,q,slow,test\n"
    assert [case.id for case in load(text, tags="smoke")] == ["1", "2"]
    assert [case.id for case in load(text, tags=["smoke", "slow"], split="test")] == ["2", "3"]
    assert [case.id for case in load(text, ids=[3, "1"])] == ["1", "3"]
    with pytest.raises(InputError, match="Did you mean 'slow'"):
        load(text, tags="slwo")
    with pytest.raises(InputError, match="No case has"):
        load(text, tags="slow", split="dev")


def test_a_dataset_acts_as_a_list():
    cases = Dataset(CLEAN)
    assert cases[:1] + cases[1:] == CLEAN[:1] + cases[1:] == CLEAN
    assert isinstance(cases[:1], Dataset)
    assert repr(cases) == "Dataset(2 cases: a, b)"


@pytest.mark.parametrize("suffix", ["jsonl", "json", "yaml", "csv", "tsv"])
def test_cases_that_were_passing_ride_along(suffix):
    origin = {"id": "s1", "run": "r", "variant": "v", "passed": 0, "trials": 3}
    failing = CLEAN[0].replace(selected_by={**origin, "was": "failing"})
    passing = CLEAN[1].replace(selected_by={**origin, "was": "passing"})
    path = Dataset([failing], [passing])[:1].select(tags="x").save(f"new/failing.{suffix}")
    loaded = wb.load_cases(path, ids="a")
    assert (list(loaded), loaded.passing) == ([failing], (passing,))


def test_the_reading_is_described():
    load("My cases\nQuestion;Answer;Region\nq;a;EU\n")
    reading = describe_reading("cases.csv")
    assert reading.columns == {
        "Question": "input",
        "Answer": "expected",
        "Region": "metadata.Region",
    }
    assert str(reading).startswith("cases.csv: 1 case (CSV with semicolons, header on line 2)")


TRAPS = ["no", "007", "1.10", "=2+3", "a, b", "a;b", "[1]", " x ", "x\r\ny", "\x85", "null", "id"]
TEXT = st.text(max_size=8) | st.sampled_from(TRAPS)
WORDS = TEXT.filter(str.strip)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
FIELDS = st.fixed_dictionaries(
    {"id": WORDS, "input": TEXT | st.dictionaries(TEXT, VALUES, max_size=2)},
    optional={
        "expected": VALUES,
        "must_include": st.lists(WORDS, max_size=2),
        "tags": st.lists(WORDS, max_size=2),
        "rubric": TEXT,
        "split": TEXT,
        "metadata": st.dictionaries(
            TEXT | st.sampled_from(["answer", "tag", "city"]), VALUES, max_size=2
        ),
    },
)
CASES = st.lists(FIELDS, min_size=1, max_size=3, unique_by=lambda fields: fields["id"]).map(
    lambda listed: [wb.Case(**fields) for fields in listed]
)


@example(cases=[wb.Case(id="a", input="q", expected=1e100)], suffix="yaml")
@given(cases=CASES, suffix=st.sampled_from(["jsonl", "json", "yaml", "csv", "tsv"]))
def test_saved_cases_load_as_they_were(cases, suffix):
    loaded = wb.load_cases(Dataset(cases).save(f"cases.{suffix}"))
    assert loaded == cases
    assert [case.content_hash for case in loaded] == [case.content_hash for case in cases]
