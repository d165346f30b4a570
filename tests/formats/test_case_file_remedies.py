"""Doing what the refusal of a case file says loads the right cases."""

import gzip
import io
import re
import zipfile
from pathlib import Path

import pytest

import workbench as wb
from tests.formats.test_case_files import jsonl, workbook
from tests.formats.test_remedies import RIGHT, cases, refused
from workbench.formats.history import as_request
from workbench.records.limits import MAX_NESTING, MAX_OUTPUT_CHARS

CSV = "input,expected\nq,a\n"
ROWS = [["input", "expected"], ["q", "a"]]
CASE = {"input": "q", "expected": "a"}
DEEP = "[" * (MAX_NESTING + 1) + "]" * (MAX_NESTING + 1)


def refusal(name, **options):
    with pytest.raises(wb.InputError) as caught:
        wb.load_cases(name, **options)
    return str(caught.value)


def says(message, words):
    """Whether the message holds the words, where "..." stands for any text."""
    return re.search(".*".join(map(re.escape, words.split("..."))), message)


def loaded(name):
    return [case.to_dict() for case in wb.load_cases(name)]


def edited(name, text, words, old, new):
    """The cases, once the refusal that holds `words` has been met by putting `new` for `old`."""
    assert says(refused(cases, name, text), words)
    Path(name).write_text(text.replace(old, new))
    return loaded(name)


def in_yaml(more):
    return "f.yaml", f"- {{id: c, input: q, {more}}}"


def in_json(more):
    return "f.json", f'{{"id": "c", "input": "q", {more}}}'


def in_csv(header, cell):
    return "f.csv", f"id,input,{header}\nc,q,{cell}\n"


def short(value):
    return value[:30] if isinstance(value, str) else ""


@pytest.mark.parametrize(
    ("name", "text", "words", "old", "new", "fields"),
    [
        (*in_json(f'"x": {DEEP}'), "100 levels deep. Flatten it", DEEP, "[]",
         {"metadata": {"x": []}}),
        (*in_yaml(f"x: {DEEP}"), "100 levels deep. Flatten it", DEEP, "[]",
         {"metadata": {"x": []}}),
        (*in_yaml("x: " + "[" * 2000), "100 levels deep. Flatten it", "[" * 2000, "[]",
         {"metadata": {"x": []}}),
        (*in_json(f'"expected": {"7" * 5000}'), "number is too long...in quotes", "7" * 5000,
         f'"{"7" * 5000}"', {"expected": "7" * 5000}),
        (*in_json(r'"expected": "C:\dir"'), r"Invalid \escape...\ that is not doubled", "\\",
         "\\\\", {"expected": r"C:\dir"}),
        (*in_json("\"expected\": 'a'"), 'not valid JSON...a quote other than "', "'", '"',
         {"expected": "a"}),
        (*in_yaml("ideal: a, ideal: b"), "'ideal' is given twice. Keep one", ", ideal: b", "",
         {"expected": "a"}),
        (*in_yaml("ideal: *a"), "no earlier anchor. Put it in quotes", "*a", "'*a'",
         {"expected": "*a"}),
        (*in_yaml("ideal: @a"), "not valid YAML...quotes...a symbol", "@a", "'@a'",
         {"expected": "@a"}),
        ("f.yaml", "id: c\ninput: q\nideal: a: b", "not valid YAML...quotes...': '", "a: b",
         "'a: b'", {"expected": "a: b"}),
        ("f.yaml", "- id: c\n\tinput: q", "not valid YAML...Indent with spaces", "\t", "  ", {}),
        (*in_yaml("ideal: !!int a"), "not valid YAML...'a'...Remove that", "!!int ", "",
         {"expected": "a"}),
        (*in_yaml("ideal: a\x07"), "#x0007...Remove that", "\x07", "", {"expected": "a"}),
        (*in_csv("checks", '"valid_json\n---\nvalid_json"'), "several documents. Remove the '---'",
         "\n---\nvalid_json", "", {"checks": ["valid_json"]}),
        (*in_csv("expected (json)", "1 2"), "give exactly one JSON value", "1 2", "1",
         {"expected": 1}),
        (*in_csv("max_tool_calls", "1.5"), "not a whole number...Correct", "1.5", "2",
         {"max_tool_calls": 2}),
        (*in_yaml("max_tool_calls: -1"), "is -1...greater than or equal to 0", "-1", "0",
         {"max_tool_calls": 0}),
        (*in_yaml("rubric: {a: b}"), "rubric is...should be a valid string", "{a: b}", "b",
         {"rubric": "b"}),
        (*in_yaml("tags: [[x]]"), "tags is...should be a valid string", "[[x]]", "[x]",
         {"tags": ["x"]}),
        (*in_yaml("selected_by: {name: Ann}"), "selected_by is...put it under 'metadata'",
         "selected_by: {name: Ann}", "metadata: {selected_by: {name: Ann}}",
         {"metadata": {"selected_by": {"name": "Ann"}}}),
        (*in_yaml("must_inclde: a"), "Did you mean 'must_include'? Rename it", "inclde", "include",
         {"must_include": ["a"]}),
        (*in_yaml("evaluators: [Own, {Equals: a}]"), "'Own' has no equivalent here. Remove it",
         "Own, ", "", {"checks": [{"equals": "a"}], "metadata": {"evaluators": [{"Equals": "a"}]}}),
        (*in_csv("expected (json)", "a"), "not valid JSON...missing...quote,", ",a", ',"""a"""',
         {"expected": "a"}),
        (*in_csv("expected,expected_output", ",a"), "not a field...'metadata.expected_output'",
         "expected_output", "metadata.expected_output", {"metadata": {"expected_output": "a"}}),
        ("f.yaml", "cases: [{id: c, input: q}]\nrubric: r", "beside the cases...or remove it",
         "rubric: r", "", {}),
        ("f.yaml", "- {id: c, input: {q: x, answer: a}}", "holds 'answer'...Move it out",
         ", answer: a}", "}, answer: a", {"input": {"q": "x"}, "expected": "a"}),
        ("f.yaml", "- {id: c, input: [{role: person, content: q}]}", "a 'role' (...user", "person",
         "user", {"input": [{"role": "user", "content": "q"}]}),
    ],
    ids=short,
)  # fmt: skip
def test_the_edit_to_a_case(name, text, words, old, new, fields):
    assert edited(name, text, words, old, new) == [{"id": "c", "input": "q", **fields}]


@pytest.mark.parametrize(
    ("name", "text", "words", "old", "new"),
    [
        ("f.csv", "id,input\n1,q\n1, q\n", "line 3...repeats the id of f.csv, line 2...its own id",
         "1, q", "2,q"),
        ("f.csv", "input\nq\nq\n", "line 3...repeats...its own id", "input\nq\nq",
         "id,input\n1,q\n2,q"),
        ("f.csv", "id,input\n1,q\n,q\n", "line 3...'id' is missing. Add it", "\n,", "\n2,"),
        ("f.csv", "id,input\n1,q\n2,\n", "line 3...'input' is missing. Add it", "2,", "2,q"),
    ],
)  # fmt: skip
def test_the_edit_to_a_second_case(name, text, words, old, new):
    assert edited(name, text, words, old, new) == [{"id": n, "input": "q"} for n in "12"]


EQUALS = "{type: equals, value: a}"


def promptfoo(setting="", assertion=EQUALS, variable="x", top=""):
    test = f"{{vars: {{q: {variable}}}, assert: [{assertion}], {setting}}}"
    return "f.yaml", f"tests: [{test}]\n{top}"


def checked(found):
    return [(case["input"], case["checks"]) for case in found]


@pytest.mark.parametrize(
    ("name", "text", "words", "old", "new"),
    [
        *((*promptfoo(f"{key}: 1"), f"{key!r} has no equivalent here. Remove it", f"{key}: 1", "")
          for key in ("threshold", "assertScoringFunction", "providerOutput")),
        *((*promptfoo(f"options: {{{key}: z}}"), f"{key!r} has no equivalent here. Remove it",
           f"{key}: z", "") for key in ("transform", "transformVars", "prefix", "suffix")),
        *(("f.csv", f"q,__expected,__{key}\nx,a,1", f"{key!r} has no equivalent here. Remove it",
           f",__{key}\nx,a,1", "\nx,a") for key in ("threshold", "prefix", "config:__expected:k")),
        *((*promptfoo(assertion=f"{EQUALS}, {other}"), f"{cause}...no equivalent here. Remove it",
           f", {other}", "")
          for other, cause in [
              ("{type: javascript, value: z}", "'javascript'"),
              ("{$ref: z}", "'z'"),
              ("{type: assert-set, threshold: 1, assert: []}", "'assert-set'"),
              ("{type: contains, value: z, transform: t}", "'contains' with a 'transform'"),
              ("{type: contains, value: z, weight: 0}", "'contains' with a 'weight' of 0"),
          ]),
        *((*promptfoo(assertion=f"{{type: equals, value: {value}}}"),
           f"{value} needs promptfoo...Write out the value", value, "a")
          for value in ("'file://a.txt'", "'{{ q | upper }}'", "'{{other}}'")),
        (*promptfoo(assertion="{type: equals}"), "no 'value'. Add one", "{type: equals}", EQUALS),
        (*promptfoo(assertion="a.yaml"), "an assertion is...as named fields", "a.yaml", EQUALS),
        (*promptfoo(variable="'file://q'"), "'q' names a file. Put the file's text", "file://q",
         "x"),
        ("f.yaml", f"- {{vars: v.yaml, assert: [{EQUALS}]}}", "vars is 'v.yaml'. Write it out",
         "v.yaml", "{q: x}"),
        (*promptfoo(assertion="", top="defaultTest: d.yaml"), "defaultTest is...Write it out",
         "d.yaml", f"{{assert: [{EQUALS}]}}"),
    ],
    ids=short,
)  # fmt: skip
def test_the_edit_to_a_promptfoo_test(name, text, words, old, new):
    assert checked(edited(name, text, words, old, new)) == [({"q": "x"}, [{"equals": "a"}])]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        (*promptfoo(variable="[x, y]"), "a test of each 'q'. Write a test for each"),
        (*promptfoo(top="scenarios: [{config: [{vars: {q: y}}]}]"), "'scenarios'...as tests"),
    ],
)
def test_writing_out_the_tests_that_promptfoo_would_make(name, text, words):
    tests = "".join(f"- {{vars: {{q: {q}}}, assert: [{EQUALS}]}}\n" for q in "xy")
    found = edited(name, text, words, text, tests)
    assert checked(found) == [({"q": q}, [{"equals": "a"}]) for q in "xy"]


@pytest.mark.parametrize(
    ("name", "text", "old", "new"),
    [
        (*promptfoo(assertion="{type: latency}"), "latency", "latency, threshold: 500"),
        ("f.csv", "q,__expected\nx,latency:500", ":500", "(500)"),
    ],
)
def test_adding_a_threshold(name, text, old, new):
    found = edited(name, text, "needs a number as its 'threshold'. Add one...latency(", old, new)
    assert checked(found) == [({"q": "x"}, [{"max_latency": 0.5}])]


def test_loading_the_tests_that_a_config_names_and_without_columns():
    config = "prompts: ['{{q}}']\ntests: file://f.yaml"
    assert "config. Load the file that holds its tests" in refused(cases, "config.yaml", config)
    message = refused(cases, *promptfoo(), columns={"vars": "input"})
    assert "promptfoo's tests. Load it without `columns`" in message
    assert checked(loaded("f.yaml")) == [({"q": "x"}, [{"equals": "a"}])]


@pytest.mark.parametrize(
    ("wrong", "words", "right"),
    [
        ({"sheet": "S"}, "not a workbook...Name no sheet", {}),
        ({"columns": ["input"]}, "a mapping of header to field", {"columns": {"input": "input"}}),
        ({"tags": "smok"}, "tag 'smok'. Did you mean 'smoke'?", {"tags": "smoke"}),
        ({"split": "x"}, "split 'x'. Choose from: dev, test", {"split": "dev"}),
        ({"ids": "x"}, "id 'x'. Choose from: 1, 2", {"ids": "1"}),
        ({"tags": "smoke", "split": "test"}, "No case has...more widely", {"tags": "smoke"}),
    ],
)  # fmt: skip
def test_the_call_that_a_refusal_asks_for(wrong, words, right):
    text = "id,input,expected,tags,split\n1,q,a,smoke,dev\n2,r,b,,test\n"
    assert says(refused(cases, "f.csv", text, **wrong), words)
    others = [] if right.keys() - {"columns"} else [("r", "b")]
    assert cases("f.csv", **right) == RIGHT[cases] + others


def test_naming_an_input_that_is_meant_to_hold_an_answer():
    asked = {"question": "q", "answer": "a"}
    text = jsonl({"id": "c", "inputs": asked})
    assert "name the input in `columns`" in refused(cases, "f.jsonl", text)
    assert cases("f.jsonl", columns={"inputs": "input"}) == [(asked, None)]


@pytest.mark.parametrize(
    ("wrong", "words", "right"),
    [
        ("cases/frist.csv", "no file...Did you mean 'first.csv'?", "cases/first.csv"),
        ("first.csv", "no file first.csv. Check the path", "cases/first.csv"),
        ("cases", "is a folder. Give a file", "cases/first.csv"),
        ("cases/first.dat", "not in a known format...ends in....csv", "cases/first.csv"),
        ("cases/first.csv/f.csv", "Cannot read...Name a file that you can", "cases/first.csv"),
    ],
)
def test_the_path_that_a_refusal_asks_for(wrong, words, right):
    Path("cases").mkdir()
    for name in ("first.csv", "first.dat"):
        Path("cases", name).write_text(CSV)
    assert says(refusal(wrong), words)
    assert cases(right) == RIGHT[cases]


def save(name, records):
    if name.endswith(".xlsx"):
        workbook([list(records[0]), *(list(record.values()) for record in records)], name)
    else:
        data = jsonl(*records).encode()
        Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


@pytest.mark.parametrize(
    ("name", "limit", "value", "words"),
    [
        *((name, "files.MAX_FILE_BYTES", 50_000, "MB, which is the limit. Split it")
          for name in ("f.jsonl", "f.jsonl.gz", "f.xlsx")),
        ("f.jsonl", "files.MAX_LINES", 1, "more than 1 lines. Split it"),
        ("f.jsonl", "json_text.MAX_BRACKETS", 1, "over 1 lists and mappings. Split it"),
    ],
)  # fmt: skip
def test_splitting_a_file_that_is_too_large(monkeypatch, name, limit, value, words):
    monkeypatch.setattr(f"workbench.formats.{limit}", value)
    records = [{"id": letter, "input": letter * 26_000} for letter in "ab"]
    save(name, records)
    assert words in refusal(name)
    for record in records:
        save(record["id"] + name, [record])
    assert loaded(f"a{name}") + loaded(f"b{name}") == records


@pytest.mark.parametrize(("name", "text"), [in_csv("ideal", "LONG"), in_json('"ideal": "LONG"')])
def test_shortening_a_text_to_the_limit(name, text):
    most = "a" * MAX_OUTPUT_CHARS
    words = f"more than {MAX_OUTPUT_CHARS:,} characters. Shorten it"
    [case] = edited(name, text.replace("LONG", f"{most}!"), words, "!", "")
    assert case == {"id": "c", "input": "q", "expected": most}


@pytest.mark.parametrize(
    ("limit", "entry", "words"),
    [
        ("records.limits.MAX_VALUES", "[1, 2]", "more than 100 values. Flatten or shorten"),
        ("formats.yaml_text.MAX_VALUES", "*n", "aliases expand past the size limit. Use fewer"),
    ],
)
def test_shortening_a_case_with_too_many_values(monkeypatch, limit, entry, words):
    monkeypatch.setattr(f"workbench.{limit}", 100)
    many, numbers = ", ".join([entry] * 50), [1, 2] * (10 if entry == "*n" else 1)
    [case] = edited(*in_yaml(f"x: &n {numbers}, ideal: [{many}]"), words, many, "*n")
    assert case["expected"] == numbers


def zipped(data):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("content.xml", data)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("f.jsonl.gz", lambda data: data[:-12], "is damaged...copy it again"),
        ("f.jsonl.gz", gzip.decompress, "not a .gz file...Save"),
        ("f.xlsx", lambda data: data[:-100], "is damaged...copy it again"),
        ("f.xlsx", lambda _: CSV.encode(), "not a .xlsx file...Save"),
        # How a workbook with a password starts.
        ("f.xlsx", lambda _: b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "again, with no password"),
        ("f.xlsx", zipped, "cannot be read as a workbook...again as .xlsx"),
    ],
)
def test_saving_a_damaged_file_again(name, damage, words):
    save(name, [CASE])
    Path(name).write_bytes(damage(Path(name).read_bytes()))
    assert says(refusal(name), words)
    save(name, [CASE])
    assert cases(name) == RIGHT[cases]


def test_unpacking_a_workbook():
    save("f.xlsx", [CASE])
    Path("g.xlsx.gz").write_bytes(gzip.compress(Path("f.xlsx").read_bytes()))
    assert "packed workbook. Unpack it" in refusal("g.xlsx.gz")
    Path("g.xlsx").write_bytes(gzip.decompress(Path("g.xlsx.gz").read_bytes()))
    assert cases("g.xlsx") == RIGHT[cases]


def test_saving_a_workbook_with_too_many_cells_as_csv(monkeypatch):
    monkeypatch.setattr("workbench.formats.grids.MAX_SHEET_CELLS", 3)
    workbook(ROWS, "f.xlsx")
    assert "too many cells for a workbook. Save it as CSV" in refusal("f.xlsx")
    Path("f.csv").write_text(CSV)
    assert cases("f.csv") == RIGHT[cases]


def test_saving_a_workbook_with_its_formulas_worked_out():
    workbook([ROWS[0], ["q", "=1+1"]], "f.xlsx")
    assert says(refusal("f.xlsx"), "B2 holds a formula...spreadsheet program and save it again")
    with zipfile.ZipFile("f.xlsx") as before, zipfile.ZipFile("g.xlsx", "w") as after:
        for member in before.namelist():  # such a program stores the result beside the formula
            after.writestr(member, re.sub(rb"<v ?/>|<v></v>", b"<v>2</v>", before.read(member)))
    assert cases("g.xlsx") == [("q", "2")]


def test_naming_or_hiding_a_sheet():
    book = workbook(ROWS, "f.xlsx")
    old = book.copy_worksheet(book.active)
    old["B2"] = "old"
    book.save("f.xlsx")
    assert says(refusal("f.xlsx"), "could each be the table. Hide the ones...sheet='Sheet'")
    assert "no sheet 'Shet'. Did you mean 'Sheet'?" in refusal("f.xlsx", sheet="Shet")
    assert cases("f.xlsx", sheet="Sheet") == RIGHT[cases]
    old.sheet_state = "hidden"
    book.save("f.xlsx")
    assert cases("f.xlsx") == RIGHT[cases]


@pytest.mark.parametrize(
    ("url", "source"),
    [
        ("http://127.0.0.1/a.png", {"type": "url", "url": "http://127.0.0.1/a.png"}),
        ("data:image/png;base64,AA", {"type": "base64", "media_type": "image/png", "data": "AA"}),
    ],
)
def test_giving_an_image_so_that_it_can_be_sent(url, source):
    def sent(image):
        part = {"type": "image_url", "image_url": {"url": image}}
        save("f.jsonl", [{"input": [{"role": "user", "content": [part]}]}])
        return as_request(wb.load_cases("f.jsonl")[0].input)[1]

    with pytest.raises(wb.InputError, match=r"cannot be sent.*by its address, or as a data: URL"):
        sent("a.png")
    assert sent(url) == [{"role": "user", "content": [{"type": "image", "source": source}]}]
