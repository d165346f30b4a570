"""A case's files: how they are named in each format, what is refused, and what makes two alike."""

import json
import os
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.documents import pdf_bytes, png_bytes, put
from workbench.formats.cases.edits import add_tag, append_cases

PDF, PNG = pdf_bytes("Total 12"), png_bytes()


@pytest.fixture(autouse=True)
def documents():
    put("suite/scans/a.pdf", PDF)
    put("suite/scans/Smith, J.png", PNG)


BOTH = ["scans/a.pdf", "scans/Smith, J.png"]
WRITTEN = {
    "c.jsonl": json.dumps({"id": "a", "input": "Read.", "files": BOTH}),
    "c.json": json.dumps([{"id": "a", "input": "Read.", "files": "; ".join(BOTH)}]),
    "c.yaml": "- id: a\n  input: Read.\n  files:\n  - scans/a.pdf\n  - scans/Smith, J.png\n",
    "c.csv": 'ID,Input,Files\na,Read.,"scans/a.pdf, scans/Smith, J.png"\n',
    "c.tsv": "id\tinput\tfiles\na\tRead.\t scans\\a.pdf | scans\\Smith, J.png \n",
}


@pytest.mark.parametrize("name", [*WRITTEN, "c.xlsx"])
def test_paths_lead_from_the_case_file(name):
    put("scans/a.pdf", pdf_bytes("A namesake in the current folder"))
    if name in WRITTEN:
        put(f"suite/{name}", WRITTEN[name])
    else:
        row = {"id": "a", "input": "Read.", "files": "\n".join(BOTH)}
        pd.DataFrame([row]).to_excel(f"suite/{name}", index=False)
    (case,) = wb.load_cases(f"suite/{name}")
    assert [(f.media_type, f.read_bytes()) for f in case.files] == [
        ("application/pdf", PDF),
        ("image/png", PNG),
    ]


def test_paths_lead_from_an_experiment_file():
    cases = "cases: [{input: Read., files: [scans/a.pdf], expected: 12}]"
    put("suite/e.yaml", f"{cases}\nvariants: {{a: {{model: claude-haiku-4-5}}}}")
    assert wb.load_experiment("suite/e.yaml").cases[0].files[0].read_bytes() == PDF


def test_a_table_needs_no_input_and_its_ids_survive_a_mended_expectation():
    rows = 'files,expected.total\nscans/a.pdf,{}\n"scans/Smith, J.png",12\n'
    before, after = (wb.load_cases(put("suite/c.csv", rows.format(n))) for n in (12, 13))
    assert [c.id for c in before] == [c.id for c in after] and before[0].id != before[1].id
    with pytest.raises(wb.InputError, match="Is it 'Ask'"):
        wb.load_cases(put("suite/c.csv", "files,Ask\nscans/a.pdf,What is the total?\n"))


@pytest.mark.parametrize("suffix", ["jsonl", "json", "yaml", "csv"])
def test_saved_cases_find_their_files_wherever_the_project_goes(suffix):
    cases = wb.load_cases(put("suite/c.jsonl", WRITTEN["c.jsonl"]))
    path = cases.save(f"suite/later/c.{suffix}")
    append_cases(path, [cases[0].replace(id="b")])
    add_tag(path, "b", "smoke")
    shutil.move("suite", "moved")
    again = wb.load_cases(f"moved/later/c.{suffix}")
    assert again == [cases[0], cases[0].replace(id="b", tags="smoke")]


def test_a_file_that_is_gone_is_saved_beside_the_cases():
    cases = wb.load_cases(put("suite/c.jsonl", WRITTEN["c.jsonl"]))
    shutil.rmtree("suite")
    assert wb.load_cases(cases.save("kept.csv")) == cases
    assert [file.name for file in Path("kept.files").rglob("*.pdf")] == ["a.pdf"]


def test_content_goes_by_the_bytes():
    def content(*paths):
        return wb.Case(id="a", input="Read.", files=paths).content_hash

    first = content("suite/scans/a.pdf")
    assert content(put("other name.pdf", PDF)) == first != content()
    assert content(put("suite/scans/a.pdf", pdf_bytes("Total 13"))) != first


def test_a_file_is_a_path_to_the_bytes_that_the_case_was_made_with():
    (file,) = wb.Case(id="a", files="suite/scans/a.pdf").files
    assert Path(file).samefile("suite/scans/a.pdf")
    put("suite/scans/a.pdf", pdf_bytes("Total 13"))
    for same in (file, pickle.loads(pickle.dumps(file))):
        assert (Path(same).read_bytes(), Path(str(same)).name) == (PDF, "a.pdf")


def test_an_image_is_known_by_its_bytes():
    assert wb.File(put("photo.JPG", PNG)).media_type == "image/png"


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("scans/b.pdf", None, "no file .*b.pdf. Did you mean 'a.pdf'"),
        ("scans", None, "is a folder"),
        ("https://example.com/a.pdf", None, "Download it"),
        ("letter.docx", b"PK\x03\x04", "letter.docx is not a PDF"),
        ("login.pdf", b"<html>Sign in</html>", "login.pdf is not a PDF"),
        ("blank.txt", b"\xef\xbb\xbf\n", "is empty"),
        ("notes.txt", "é".encode("utf-16"), "is not UTF-8"),
        ("huge.pdf", 24 << 20, "too large: it holds 24.0 MB, and the limit is 23"),
        ("huge.png", PNG + bytes(5 << 20), "the limit is 5 MB"),
        ("wide.png", png_bytes((8001, 1)), "8,000 pixels"),
        ("long.pdf", pdf_bytes(*"x" * 601), "601 pages"),
        ("locked.pdf", PDF.replace(b"/Root", b"/Encrypt << /Filter /Standard >> /Root"), "locked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_line(name, content, said):
    if isinstance(content, int):
        os.truncate(put(f"suite/{name}", PDF), content)
    elif content:
        put(f"suite/{name}", content)
    with pytest.raises(wb.InputError, match=f"line 3: case 'b': .*{said}"):
        wb.load_cases(put("suite/c.csv", f"id,input,files\na,Hello.,\nb,Read.,{name}\n"))


def test_files_that_are_too_large_together_are_refused():
    os.truncate(put("big.pdf", PDF), 12 << 20)
    with pytest.raises(wb.InputError, match=r"case 'a': .*the limit for one case is 23 MB"):
        wb.Case(id="a", files=["big.pdf", "big.pdf"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.recursive(st.none() | st.booleans() | st.text() | st.floats(), st.lists, max_leaves=3))
def test_whatever_stands_under_files_is_read_or_refused(value):
    try:
        (case,) = wb.load_cases(put("c.json", json.dumps([{"input": "Hi", "files": value}])))
    except wb.InputError as error:
        assert "c.json" in str(error)
    else:
        assert case.files == ()


def test_other_data_under_those_names_stays_the_users_own():
    record = {"id": "a", "input": "Hi", "files": {"a.txt": "for a sandbox"}, "file": "a.py"}
    (case,) = wb.load_cases(put("c.jsonl", json.dumps(record)))
    assert (case.files, [*case.metadata]) == ((), ["files", "file"])
    with pytest.raises(wb.InputError, match=r"call them 'metadata.files'"):
        wb.load_cases(put("c.csv", "id,input,files\na,Hi,src/main.py\n"))


def test_a_column_of_documents_under_another_name_is_pointed_out():
    with pytest.raises(wb.InputError, match=r"columns={'Scan': 'files'}"):
        wb.load_cases(put("suite/c.csv", "Scan,expected\nscans/a.pdf,12\n"))
    assert wb.load_cases("suite/c.csv", columns={"Scan": "files"})[0].files
    cases = wb.load_cases(put("suite/c.csv", "input,Scan,expected\nTotal?,scans/a.pdf,12\n"))
    said = wb.estimate(cases, wb.Variant("a", model="claude-haiku-4-5")).caveat
    assert "The model does not see the files that 'Scan' names" in said
