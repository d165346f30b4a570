"""A colleague's review: the blind page and sheets, and the labels that come back."""

import csv
import json
from pathlib import Path

import openpyxl
import pytest
from PIL import Image

import workbench as wb
from tests.helpers import HAIKU, answering, sql, words, yes_cases
from tests.scripted_judge import QUIET, fair, judged
from tests.test_example_notebooks import run_cells
from workbench import cli
from workbench.judging.labels import items_of, labels_of, review_queue, save_label

HOSTILE = '=1+1 </template></script><img src="https://example.test/x" onerror="document.title=1">'


def compared(name="old-prompt vs new-prompt", wrong="no", files=(), **options):
    """Six distinct answers: four that pass, and two from the candidate that fail."""
    new = answering("new-prompt", {"c0": wrong, "c1": HOSTILE})
    old, cases = answering("old-prompt", "yes"), yes_cases(4, files=files)
    return wb.compare(cases, old, new, trials=2, name=name, **QUIET, **options)


def photo():
    Image.new("RGB", (9, 9)).save("photo.png")
    return "photo.png"


def rows_of(path):
    if Path(path).suffix == ".csv":
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    header, *rows = openpyxl.load_workbook(path).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def filled(result, name, label, path="back.csv", **options):
    """The sheet as it comes back. `label` is a word, or a function of the row."""
    rows = rows_of(wb.export_review(result, "sent.csv", **options))
    for row in rows:
        row["label"] = label(row) if callable(label) else label
    rows[-1]["your name"] = name
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def honest(row):
    return "pass" if row["answer"].startswith(("yes", "good")) else "fail"


@pytest.mark.parametrize("suffix", ["html", "csv", "xlsx"])
def test_the_file_is_the_same_whichever_variant_answered_and_whatever_the_grader_said(suffix):
    def sent(first, second, verdict, store):
        variants = answering(first, "one"), answering(second, "two")
        variants = sorted(variants, key=lambda variant: variant.name)
        cases = [wb.Case(id=f"c{n}", input=f"Question {n}?", tags=[first]) for n in range(3)]

        def grader(case, trial):
            return wb.Grade(trial.output == verdict, explanation=f"because of {verdict}")

        result = wb.compare(cases, *variants, graders=[grader], name="r", store=store, **QUIET)
        path = wb.export_review(result, f"{store}.{suffix}")
        return rows_of(path) if suffix == "xlsx" else path.read_text(encoding="utf-8")

    one = sent("haiku", "sonnet", "one", "a.db")
    assert one == sent("zeta", "alpha", "two", "b.db")
    assert "Question 2?" in str(one)


def test_the_sheet_has_the_labelers_queue_with_questions_and_no_formula():
    result = compared()
    rows = rows_of(wb.export_review(result, "review.xlsx", instructions="Be strict."))
    assert [(row["question"], row["answer"].removeprefix("'")) for row in rows] == [
        (item.case.input, item.trial.output) for item in review_queue(result)
    ]
    assert rows[0]["what a right answer must do"] == "Be strict.\n\nExpected answer:\nyes"
    cells = [cell for row in openpyxl.load_workbook("review.xlsx").active for cell in row]
    assert "f" not in {cell.data_type for cell in cells}
    assert f"'{HOSTILE}" in [row["answer"] for row in rows_of(wb.export_review(result, "r.csv"))]
    assert len(rows_of(wb.export_review(result, "r.csv", passes=3, failures=1))) == 4


def test_a_review_holds_the_conversation_and_evidence_but_not_the_variants_prompt(api):
    api.reply = lambda request: f"Reply {len(request['messages']) // 2}."
    Path("policy.txt").write_text("Thirty days.")
    about = {"context": ["A passage."], "shop": "Hats", "owner": "private", "plan": "gold"}
    case = wb.Case(id="c", input="Hi", later_turns=["And?"], files=["policy.txt"], **about)
    variant = wb.Variant("v", model=HAIKU, prompt="TEMPLATE {shop} {input}")
    result = wb.run([case.replace(must_include=["refund"])], variant, trials=1, **QUIET)
    [row] = rows_of(wb.export_review(result, "r.csv", show=["plan"]))
    assert row["answer"] == "Assistant:\nReply 0.\n\nUser:\nAnd?\n\nAssistant:\nReply 1."
    assert all(text in row["question"] for text in ("Thirty days.", "A passage.", "Hats", "gold"))
    assert row["what a right answer must do"] == "Must include:\nrefund"
    assert "TEMPLATE" not in str(row) and "private" not in str(row)


@pytest.mark.parametrize("suffix", ["html", "csv"])
def test_secrets_are_masked_and_a_word_of_the_suite_is_not(suffix, monkeypatch):
    key, pasted = "k9Zq7Lm2Xw4Rt8Vb1Nc5", "sk-ant-pasted-by-a-customer"
    case = wb.Case(id="c", input=f"My password is {pasted} {key}", expected="yes")
    result = wb.run([case], answering("a", f"It is {key}"), trials=1, **QUIET)
    monkeypatch.setenv("SHOP_TOKEN", key)
    monkeypatch.setenv("DB_PASSWORD", "password")
    text = wb.export_review(result, f"r.{suffix}", instructions=key).read_text(encoding="utf-8")
    assert key not in text and pasted not in text and "My password is [redacted]" in text


def test_a_filled_workbook_comes_back_under_a_name_and_twice_changes_nothing():
    result = compared(files=[photo()])
    book = openpyxl.load_workbook(wb.export_review(result, "review.xlsx"))
    assert len(book["files"]._images) == 1
    for row in book.active.iter_rows(min_row=2):
        row[3].value = "Pass"
    book.active["E2"], book.active["F3"] = "- too curt", "Reviewer A"
    book.save("back.xlsx")
    assert wb.import_labels(result, "back.xlsx") == 6
    stored = sql("SELECT * FROM labels")
    assert wb.import_labels(wb.load_run(result.name), "back.xlsx", reviewer=" reviewer  a") == 6
    assert sql("SELECT * FROM labels") == stored
    frame = wb.reviews(result).to_frame()
    assert set(frame.reviewer) == {"Reviewer A"} and set(frame.note) == {"", "- too curt"}
    assert (wb.agreement(result).count, wb.agreement(result).accuracy) == (6, 4 / 6)
    corrected = wb.true_rate(result)
    assert (corrected.rate, corrected.cautions) == (1, [])


def test_a_colleagues_labels_make_a_judge_trusted(api):
    api.reply = fair
    result = judged(140)
    wb.import_labels(result, filled(result, "A", honest, passes=70))
    assert result.record.judges[0].trusted
    assert wb.calibrate(result, **QUIET).trusted
    wb.import_labels(result, filled(result, "B", "pass", passes=70))
    assert not result.record.judges[0].trusted  # every failure is now in dispute
    assert "70 answers on which colleagues are split" in words(wb.calibrate(result, **QUIET))


def test_two_colleagues_are_both_kept_and_a_tie_counts_only_once_it_is_settled():
    result = compared()
    wb.import_labels(result, filled(result, "A", honest))
    wb.import_labels(result, filled(result, "B", "pass"))
    found = wb.reviews(result)
    assert (found.reviewers, len(found.to_frame())) == (["A", "B"], 12)
    assert [answer.item.trial.case_id for answer in found.disagreements] == ["c0", "c1"]
    assert "A and B 4 of 6" in words(found) and "A: fail; B: pass" in words(found)
    assert "<img" not in found._repr_html_()
    assert (wb.agreement(result).count, wb.agreement(result).left_out) == (4, 2)
    assert "2 answers on which colleagues are split" in words(wb.true_rate(result))
    wb.import_labels(result, filled(result, "C", honest))
    assert (wb.agreement(result).count, wb.agreement(result).accuracy) == (6, 1)
    save_label(result, next(i for i in items_of(result.record) if i.trial.output == "no"), "pass")
    assert [answer.counts_as for answer in wb.reviews(result).disagreements] == ["pass", "fail"]


def test_a_sheet_that_was_filled_where_it_lies_is_never_overwritten():
    result = compared()
    before = Path(filled(result, "Reviewer", "fail")).read_bytes()
    assert wb.export_review(result, "back.csv").read_bytes() == before
    with pytest.raises(wb.InputError, match="holds labels on other answers"):
        wb.export_review(compared(name="later", wrong="never"), "back.csv")


def test_a_review_of_one_check_comes_back_on_that_check():
    result = compared()
    wb.import_labels(result, filled(result, "A", honest, check="expected"))
    assert labels_of(result) == {} and wb.agreement(result, check="expected").count == 6
    with pytest.raises(wb.InputError, match="is a review of 'expected', not 'overall'"):
        wb.import_labels(result, "back.csv", check="overall")


def test_a_review_of_another_run_is_refused_and_the_right_one_is_named():
    back = filled(compared("first"), "A", honest)
    with pytest.raises(wb.InputError, match=r"another run, 'first'.*wb.load_run\('first'\)"):
        wb.import_labels(compared("second"), back)
    with pytest.raises(wb.InputError, match="another run, which is not in this store"):
        wb.import_labels(compared("third", store="other.db"), back)
    with pytest.raises(wb.InputError, match="another run, 'first#1'"):
        wb.import_labels(compared("first", wrong="never"), back)
    assert sql("SELECT * FROM labels") == []
    assert wb.import_labels(wb.load_run("first#1"), back) == 6


@pytest.mark.parametrize("name", ["named", None])
def test_a_review_comes_back_after_the_notebook_has_run_again(name):
    back = filled(compared(name), "A", honest)
    again = compared(name)
    assert wb.import_labels(again, back) == 6
    assert wb.true_rate(again).rate == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        (",Zed,", ",,", "does not say whose labels these are"),
        (",pass,", ",pas,", "the label is 'pas'"),
        (",Zed,a", ",Zed,", "line 12: the answer id is"),
        ("answer id", "x", "names no case or answer"),
    ],
)
def test_a_damaged_sheet_is_refused_whole(old, new, problem):
    result = compared()
    path = Path(filled(result, "Zed", honest))
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(wb.InputError, match=problem):
        wb.import_labels(result, path)
    assert labels_of(result) == {}


def test_the_commands_send_a_review_and_take_it_back(capsys):
    def run(*arguments):
        cli.app(list(arguments), standalone_mode=False)
        return capsys.readouterr().out

    result = compared("week")
    assert run("export-review", "week", "page.html", "--passes", "2") == "page.html\n"
    with pytest.raises(wb.InputError, match="Save my labels"):
        run("import-labels", "week", "page.html")
    files = filled(result, "A", honest, "a.csv"), filled(result, "B", "pass", "b.csv")
    assert json.loads(run("import-labels", "week", *files, "--json"))["disagreements"] == 2


def test_the_notebook_runs_on_claude_and_takes_in_what_came_back(api):
    api.reply = lambda request: '{"order_id": null}'
    parameters = {"model": HAIKU, "trials": 1, "tag": "smoke"}
    assert "NO LABELS YET" in run_cells("review", **parameters)
    assert "order_id" in Path("reports/review.html").read_text(encoding="utf-8")
    filled(wb.load_run("review"), "Zed", "pass", "reports/returned/back.csv")
    assert "Zed labelled 4 answers" in run_cells("review", **parameters)
    assert api.rejections == []


@pytest.mark.browser
def test_the_page_is_labelled_offline_and_remembers_its_work(page):
    cases = yes_cases(4, files=[photo()])
    result = wb.run(cases, answering("a", {"c1": HOSTILE}), trials=1, **QUIET)
    address = wb.export_review(result, "review.html").resolve().as_uri()
    queue, requests, errors = review_queue(result), [], []
    page.context.set_offline(True)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address)
    assert page.locator("#wanted img").evaluate("image => image.decode().then(() => 1)")
    page.keyboard.press("n")
    page.keyboard.type("puff")  # these letters label only outside the note
    page.keyboard.press("Enter")
    page.keyboard.press("f")
    page.get_by_role("button", name="Pass").dblclick()
    page.keyboard.press("s")
    assert "Type your name" in page.locator("#notice").inner_text()
    page.keyboard.type("Reviewer Å")
    page.set_viewport_size({"width": 390, "height": 700})
    page.reload()
    assert page.locator("#progress").inner_text().startswith("2 of 4 labelled")
    for place, item in enumerate(queue):
        page.locator("#places button").nth(place).click()
        assert page.locator("#answer .text").inner_text() == item.trial.output
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.get_by_role("button", name="Unsure").click()
    with page.expect_download() as download:
        page.locator("#save").click()
    download.value.save_as("back.json")
    assert (errors, {url for url in requests if not url.startswith("data:")}) == ([], {address})

    assert wb.import_labels(result, "back.json") == 3
    given = [labels_of(result).get(item.key) for item in queue]
    assert [own and (own.label, own.note, own.reviewer) for own in given] == [
        ("fail", "puff", "Reviewer Å"),
        ("pass", "", "Reviewer Å"),
        None,
        ("unsure", "", "Reviewer Å"),
    ]
    page.evaluate("localStorage.clear()")
    page.reload()
    page.locator("#file").set_input_files("back.json")
    page.get_by_text("3 of 4 labelled").wait_for()


def test_pruning_keeps_a_run_that_only_a_colleague_labelled():
    result = compared()
    wb.import_labels(result, filled(result, "Reviewer", "fail"))
    assert wb.prune(0, runs=True).trials == 0
