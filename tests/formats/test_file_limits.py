"""Whatever a file holds, a reader gives a result or an `InputError`."""

import gzip
import json
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.formats.test_case_files import refusal
from workbench.formats import files
from workbench.formats.results.reader import read_trials
from workbench.formats.tables import read_document
from workbench.records.errors import InputError
from workbench.records.limits import MAX_FILE_BYTES, MAX_OUTPUT_CHARS


def bomb(level):
    lines = [f"a{n}: &a{n} {level.replace('*', f'*a{n - 1}')}" for n in range(1, 40)]
    return "\n".join(["a0: &a0 {k: v}", *lines])


PAST_A_LIMIT = {
    "deep json": ("c.json", "[" * 200_000, "nested more than 100"),
    "deep record": ("c.jsonl", '{"input":' * 300 + "1" + "}" * 300, "nested more than 100"),
    "deep yaml": ("c.yaml", "[" * 200_000, "nested more than 100"),
    "alias bomb": ("c.yaml", bomb("[*, *, *, *]"), "aliases expand"),
    "merge bomb": ("c.yaml", bomb("{<<: [*, *, *]}"), "aliases expand"),
    "cycle": ("c.yaml", "- &a {input: *a}", "no earlier anchor"),
    "many lines": ("c.csv", "a\n" * (files.MAX_LINES + 1), "more than 10,000,000 lines"),
    "long cell": ("c.csv", "id,input\na," + "x" * (MAX_OUTPUT_CHARS + 1), "5,000,000 characters"),
    "long text": ("c.jsonl", json.dumps({"input": "x" * (MAX_OUTPUT_CHARS + 1)}), "5,000,000"),
    "long number": ("c.jsonl", '{"input": ' + "9" * 9999 + "}", "a number is too long"),
}


@pytest.mark.parametrize("kind", PAST_A_LIMIT)
def test_text_past_a_limit_is_refused(kind):
    name, text, cause = PAST_A_LIMIT[kind]
    assert cause in refusal(text, name)


def test_a_file_past_the_limit_is_refused_unread():
    with Path("big.jsonl").open("wb") as stream:
        stream.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="more than 512 MB"):
        wb.load_cases("big.jsonl")


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.eval"])
def test_a_small_file_that_unpacks_past_the_limit_is_refused_in_little_memory(name, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 20 << 20)
    if name.endswith(".gz"):
        Path(name).write_bytes(gzip.compress(bytes(1 << 20)) * 21)
    else:
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("header.json", bytes(21 << 20))
    tracemalloc.start()
    with pytest.raises(InputError, match="more than 20 MB"):
        read_trials(name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 << 20


KEYS = (
    "id input expected tags checks metadata must_include must_call split selected_by rubric vars "
    "assert type value ideal target choices output messages role content expected_tools cases "
    "max_tool_calls __expected input.a case_id passed trial score error tool_calls traj grades "
    "variant cost eval status samples scores model success provider prompt gradingResult options "
    "defaultTest tests function label explanation check date info task user assistant equals"
)
NAMES = st.sampled_from(KEYS.split())
SYNTAX = st.sampled_from(
    [
        *",;\t|\"\n\r{}[]:-#&*!?' \0",
        ": ",
        "- ",
        "\n  ",
        "1",
        "0.5",
        "<<",
        "!!set",
        "!!int",
        "!!binary",
    ]
)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | NAMES | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=8,
)
STARTS = [
    {},
    {"id": "a", "input": "q", "passed": True},
    {"vars": {}},
    {"status": "x", "eval": {"model": "m"}},
    {"success": True, "provider": {"id": "p"}, "prompt": {}, "vars": {}},
]


def read_every_way(name, text):
    Path(name).write_bytes(text.encode())
    for read in (wb.load_cases, read_trials, read_document):
        with suppress(InputError):
            read(name)


@given(
    start=st.sampled_from(["", "id,input,passed,", "- id: a\n  input: q\n  "]),
    parts=st.lists(NAMES | SYNTAX, max_size=30),
    suffix=st.sampled_from(["csv", "jsonl", "yaml"]),
)
def test_no_text_crashes_a_reader(start, parts, suffix):
    read_every_way(f"f.{suffix}", start + "".join(parts))


@given(start=st.sampled_from(STARTS), fields=st.dictionaries(NAMES, DATA, max_size=3))
def test_no_record_crashes_a_reader(start, fields):
    read_every_way("f.json", json.dumps(start | fields))
    read_every_way("f.yaml", json.dumps([start | fields], ensure_ascii=False))
    cells = [
        '"' + json.dumps(v).strip('"').replace('"', '""') + '"' for v in (start | fields).values()
    ]
    read_every_way("f.csv", ",".join(start | fields) + "\n" + ",".join(cells))


def test_millions_of_empty_mappings_are_refused_before_they_are_built(tmp_path):
    (tmp_path / "bomb.json").write_text('[{"input": [' + "{}," * 10_000_000 + "{}]}]")
    with pytest.raises(wb.InputError, match="lists and mappings"):
        wb.load_cases("bomb.json")
