"""Reports and notebook output, as a browser shows them."""

from itertools import pairwise

import pytest

import workbench as wb
from tests.report_tools import hard_to_read_on_a_phone
from workbench.views import shown
from workbench.views.charts import trend_chart

pytestmark = pytest.mark.browser

LITERAL = ["</table><script>alert(1)</script>", "was $12, now $9", "=2+3", "a\u2028b"]
TOOL_RESULT = "Łódź 東京 a < b & c"


def comparison(answers):
    """A case for each answer, which the candidate gives in place of "yes"."""

    def candidate(case):
        call = {"name": "look", "arguments": {"q": 1}, "result": TOOL_RESULT}
        return {"output": answers[int(case.id)], "tool_calls": [call]}

    cases = [wb.Case(id=n, input="q", expected="yes", tags=[n]) for n in range(len(answers))]
    return wb.compare(
        cases, wb.Variant("a", task=lambda case: "yes"), wb.Variant("b", task=candidate)
    )


def show(page, result, tmp_path):
    result.to_html(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())


def test_outputs_and_tool_results_are_shown_literally_and_offline(page, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    show(page, comparison([*LITERAL, "cut \ud83d"]), tmp_path)
    for number, output in enumerate([*LITERAL, "cut "]):
        row = page.locator(f'[data-case="{number}"]')
        row.locator("summary").click()
        assert output in row.locator(".wb-pair:visible").inner_text()
        assert TOOL_RESULT in row.inner_text()
    assert page.locator("script").count() == 0
    assert page.locator(".wb.mathjax_ignore.tex2jax_ignore").count() == 1
    assert requests == [page.url]


def test_labels_that_look_like_numbers_are_drawn_as_categories(page):
    labels = ["1", "007", "7", "9007199254740993", "2e3"]
    chart = trend_chart({"a": [(label, 0.5, (0.4, 0.6)) for label in labels]}, marked={"7": "drop"})
    page.set_content(shown.fragment(chart))
    places = [dot.bounding_box()["x"] for dot in page.locator(".wb-dot circle").all()]
    steps = [right - left for left, right in pairwise(places)]
    assert steps == pytest.approx([steps[0]] * 4, abs=2)
    assert steps[0] > 50
    assert page.locator(".wb-marked").count() == 1


def test_pickers_in_two_copies_of_an_output_do_not_interfere(page):
    def numbered(word):
        replies = iter(range(1000))
        return wb.Variant(word, task=lambda case: f"{word} #{next(replies)}.")

    cases = [wb.Case(id="c", input="q", must_include="yes")]
    fragment = wb.compare(cases, numbered("yes"), numbered("no"))._repr_html_()
    page.set_content(fragment * 2)
    first, second = page.locator("[data-case]").all()
    for row in (first, second):
        row.locator("summary").click()
    opening = second.locator(".wb-pair:visible").inner_text()
    assert opening.index("✓ passed") < opening.index("✗ failed")
    seen = {opening}
    for side in ("before", "after"):
        first.locator(f"[name={side}]").nth(1).check()
        seen.add(first.locator(".wb-pair:visible").inner_text())
    assert len(seen) == 3
    assert second.locator(".wb-pair:visible").inner_text() == opening


@pytest.mark.parametrize("width", [1280, 420])
def test_nothing_is_cut_off_and_the_card_fits_one_screen(page, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 900})
    show(page, comparison(["x" * 500, "no", "yes"]), tmp_path)
    page.locator("summary").first.click()
    boxes = "html, .wb-card, .wb-grid"
    assert page.eval_on_selector_all(boxes, "all => all.every(e => e.scrollWidth <= e.clientWidth)")
    assert page.locator(".wb-card").bounding_box()["height"] < 860


def test_a_phone_shows_whole_ids_every_column_and_one_side_above_the_other(page, tmp_path):
    ids = [f"final-sale-item{joint}damaged_in_transit_{n}" for joint in "-_" for n in range(3)]
    cases = [wb.Case(id=case_id, input="q", expected="yes") for case_id in ids]

    def agent(name, wrong):
        async def task(case):
            return {"output": "no" if case.id in wrong else "yes", "cost_usd": 0.001}

        return wb.Variant(f"claude-sale-{name}", task=task)

    variants = agent("old", ids[:1]), agent("careful", ()), agent("brief", ids[1:])
    show(page, wb.compare(cases, *variants), tmp_path)
    page.locator("summary.wb-line").first.click()
    assert hard_to_read_on_a_phone(page) == []
    before, after = (side.bounding_box() for side in page.locator(".wb-verdict:visible").all())
    assert after["y"] >= before["y"] + before["height"] and after["width"] > 300


def test_the_page_follows_the_colour_scheme(page, tmp_path):
    show(page, comparison(["no"]), tmp_path)
    colours = "e => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]"
    for scheme, dark_ink in (("light", True), ("dark", False)):
        page.emulate_media(color_scheme=scheme)
        ink, paper = (int(c[4:].split(",")[0]) for c in page.eval_on_selector(".wb", colours))
        assert (paper - ink if dark_ink else ink - paper) > 180
