"""Edits of a user's case file change only what they must."""

from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import workbench as wb
from tests.formats.test_case_files import CASES, ROWS, workbook
from workbench.formats.cases.dataset import Dataset
from workbench.formats.cases.edits import add_tag, append_cases
from workbench.records.errors import InputError

# What the edit adds stands between the angle quotes.
TAGGED = [
    (
        "jsonl",
        '{"id":"a","input":"\\u00e9","n":1.10‹, "tags": ["kept"]›}\r\n\r\n{"id":"b","input":"q"}',
    ),
    ("jsonl", '{"id": "a", "tags": ["x"‹, "kept"›], "input": "q"}\n'),
    ("json", '{"cases": [{\n  "id": "a",\n  "input": "q"‹,\n  "tags": ["kept"]›\n}]}'),
    ("yaml", "# 東京\n- id: a  # first\r\n‹›  input: q\n  tags: [x‹, kept›]  # ours\n"),
    ("yaml", "cases:\r\n  - id: a  # first‹\r\n    tags: [kept]›\r\n    input: q\r\n"),
    ("yaml", "- input: |\n    two\n    lines‹\n  tags: [kept]›\n\n  # why\n  id: a\n"),
    ("yaml", "- id: a\n  tags:\n    - x  # ours‹\n    - kept›\n  input: q\n"),
    ("yaml", "- id: a\n  tags:\n  - |\n    x‹\n  - kept›\n  input: q\n"),
    ("yaml", "- id: a\n  tags:‹ [kept]›\n  input: q\n"),
    ("yaml", "- {id: a‹, tags: [kept]›, input: q}\n"),
    ("csv", '\ufeffCases\r\nid;input‹;tags›\r\nb;"x\ny"‹;›\r\n\r\na;"q"‹;kept›\r\n'),
    ("csv", 'id,Tags,input\na,x‹; kept›,"q"\nb,,q'),
    ("csv", "id,input,expected,tags\na,q‹,,kept›\n"),
]
APPENDED = [
    ("jsonl", '{"id":"a","input":"q"}‹\n{"id": "new", "input": "r", "expected": "no"}\n›'),
    ("json", '[\n {"id":"a","input":"q"}‹,\n {"id": "new", "input": "r", "expected": "no"}›\n]'),
    (
        "yaml",
        "cases:\n  - id: a\n    input: q‹\n  - id: new\n    input: r\n    expected: 'no'›\n# end\n",
    ),
    ("csv", "id;Question‹;expected›\r\na;q‹;›\r\n‹new;r;no\r\n›"),
]


def write_before(suffix, marked):
    path = Path(f"cases.{suffix}")
    path.write_bytes("".join(part.rpartition("›")[2] for part in marked.split("‹")).encode())
    return path, marked.replace("‹", "").replace("›", "").encode()


@pytest.mark.parametrize(("suffix", "marked"), TAGGED)
def test_a_tag_is_added_and_nothing_else_changes(suffix, marked):
    path, after = write_before(suffix, marked)
    assert add_tag(path, ["a"], "kept") == ["a"]
    assert add_tag(path, ["a"], "kept") == []
    assert path.read_bytes() == after


@pytest.mark.parametrize(("suffix", "marked"), APPENDED)
def test_cases_are_appended_and_nothing_else_changes(suffix, marked):
    path, after = write_before(suffix, marked)
    append_cases(path, [wb.Case(id="new", input="r", expected="no")])
    assert path.read_bytes() == after


def test_a_mapping_input_is_appended_under_its_own_columns():
    path, after = write_before("csv", "id,input.city,expected\na,Rome,x\n‹b,Łódź,y\n›")
    append_cases(path, [wb.Case(id="b", input={"city": "Łódź"}, expected="y")])
    assert path.read_bytes() == after


def test_a_tag_keeps_derived_ids():
    path, _ = write_before("csv", "question,answer\nq,1\nr,2\n")
    first, _ = wb.load_cases(path)
    add_tag(path, first.id, "kept")
    assert wb.load_cases(path, tags="kept") == [first.replace(tags="kept")]


def test_an_edit_that_would_touch_another_case_is_refused():
    path, before = write_before(
        "yaml", "- {id: a, input: q, tags: &t [x]}\n- {id: b, input: q, tags: *t}"
    )
    with pytest.raises(InputError, match="Add the tag 'kept' by hand to: a"):
        add_tag(path, ["a"], "kept")
    assert (path.read_bytes(), list(Path().iterdir())) == (before, [path])


def test_a_workbook_an_unknown_id_and_a_repeated_id_are_refused():
    workbook(ROWS)
    with pytest.raises(InputError, match="without loss"):
        add_tag("cases.xlsx", ["a"], "kept")
    path = append_cases("new/cases.jsonl", [wb.Case(id="refund", input="q")])
    with pytest.raises(InputError, match="Did you mean 'refund'"):
        add_tag(path, ["refnud"], "kept")
    with pytest.raises(InputError, match=r"repeats the id of .*line 1"):
        append_cases(path, [wb.Case(id="refund", input="r")])


@example(cases=[wb.Case(id="a", input="q"), wb.Case(id="b", input={})], suffix="csv")
@given(cases=CASES, suffix=st.sampled_from(["jsonl", "json", "yaml", "csv"]))
def test_any_saved_file_takes_new_cases_and_tags(cases, suffix):
    cases = [case.replace(metadata={}) for case in cases] if suffix == "csv" else cases
    path = append_cases(Dataset(cases[:1]).save(f"cases.{suffix}"), cases[1:])
    add_tag(path, [case.id for case in cases], "regression")
    assert wb.load_cases(path) == [case.replace(tags=[*case.tags, "regression"]) for case in cases]
