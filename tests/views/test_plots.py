"""A result's plotly figures."""

import html
import json
import subprocess
import sys

import pandas as pd
import plotly.graph_objects as go
import pytest
from plotly.offline import get_plotlyjs

import workbench as wb
from tests.helpers import answering, failing_on, recorded, yes_cases
from workbench.views.chart_data import trend
from workbench.views.charts import trend_chart
from workbench.views.plots.base import THEME
from workbench.views.plots.lines import line_plot

ODD = ["<b>x</b>", "$a$", "%{x}", "a &amp; b"]
DOWN = answering("down", RuntimeError("down"))


def points(figure):
    """Each dot or bar that is drawn, as its hover text, x and y."""
    return [
        (html.unescape(text.replace("<br>", " ")), x, y)
        for trace in figure.data
        if trace.type != "heatmap" and trace.hovertext
        for text, x, y in zip(trace.hovertext, trace.x, trace.y, strict=True)
        if x is not None and y is not None
    ]


def point(figure, *words):
    [found] = [own[1:] for own in points(figure) if all(word in own[0] for word in words)]
    return found


def caption(figure):
    return figure.layout.title.subtitle.text.replace("<br>", " ")


def tagged(count):
    cases = yes_cases(count, must_not_include="sorry")
    return [case.replace(tags=["odd" if n % 2 else "even"]) for n, case in enumerate(cases)]


def test_each_plot_of_a_comparison_has_the_cards_figures():
    old, new = failing_on("old", [0, 2, 4], 0.001), failing_on("new", [1], 0.004)
    result = wb.compare(tagged(12), old, new, trials=2, name="both")
    for own in (result, wb.load_run("both")):
        assert isinstance(own.plot(), go.Figure) and own.plot() == own.plot("cases")
        assert point(own.plot(), "c1 old: 2 of 2 passed new: 0 of 2 passed regressed") == (0, 0)
        assert point(own.plot("pass_k"), "old, pass^2") == (2, 0.75)
        assert point(own.plot("cost"), "old") == pytest.approx((1, 0.75))
        assert point(own.plot("variants"), "new")[0] == pytest.approx(11 / 12)
        assert point(own.plot("checks"), "expected")[0] == pytest.approx(result.delta)
    [trace] = [t for t in result.plot("tags").data if 0.5 in t.x]
    place, found = trace.x.index(0.5), result.contrast().by_tag["even"]
    ends = 0.5 - trace.error_x.arrayminus[place], 0.5 + trace.error_x.array[place]
    assert ends == pytest.approx(found.interval)


def test_a_plot_that_there_is_not_names_those_that_there_are():
    run = wb.run(yes_cases(3), answering("a", "yes"), trials=1)
    have = "This result has 'cases', 'variants', 'checks'.$"
    for kind, why in {
        "pie": "no plot 'pie'",
        "pass_k": "two or more trials",
        "tags": "tags",
    }.items():
        with pytest.raises(wb.InputError, match=f"{why}.*{have}"):
            run.plot(kind)
    with pytest.raises(wb.InputError, match="no score 'tone'"):
        run.plot(score="tone")
    with pytest.raises(wb.InputError, match="no variant 'b'"):
        run.plot(variant="b")


def test_an_outage_is_never_drawn_as_zero():
    old, new = failing_on("old", [0], 0.001), failing_on("new", [], 0.002)
    result = wb.compare(tagged(4), old, new, DOWN, trials=2)
    assert {x for text, x, _ in points(result.plot("cases")) if "down:" in text} == {"?"}
    for kind in ("variants", "pass_k", "checks", "tags", "cost"):
        drawn = [text for text, _, _ in points(result.plot(kind))]
        assert any("new" in text for text in drawn) and not any("down" in text for text in drawn)
    assert "down, pass" not in result._repr_html_()


def test_a_tag_whose_cases_met_errors_has_no_difference():
    new = answering("new", dict.fromkeys(["c1", "c3"], RuntimeError("down")))
    result = wb.compare(tagged(6), answering("old", "yes"), new, trials=2)
    tags = result.plot("tags")
    assert [x for _, x, _ in points(tags)] == [0]
    assert "odd<br>3 cases, unknown" in tags.layout.yaxis.ticktext
    assert point(result.plot("pass_k"), "new, pass^2", "up to 100% but for 4 errors")


def test_a_check_that_errors_hid_on_most_cases_has_no_difference():
    new = answering("new", dict.fromkeys(["c0", "c1"], RuntimeError("down")))
    result = wb.compare(yes_cases(3), answering("old", "yes"), new, trials=2)
    assert points(result.plot("checks")) == []


def test_scores_alone_are_drawn_on_their_own_scale():
    def length(case, trial):
        return len(trial.output)

    cases = [wb.Case(id=f"c{n}", input="q") for n in range(4)]
    new = answering("new", {"c0": "words", "c1": RuntimeError("down")})
    result = wb.compare(
        cases, answering("old", "ok"), new, graders=[wb.Metric(length, range=(1, 5))]
    )
    assert point(result.plot(), "c0 q old: 2.00 new: 5.00")[0] == 5
    bars = [(x, y) for text, x, y in points(result.plot("scores")) if text.startswith("new")]
    assert bars == [(5, 1 / 3), (3, 2 / 3)]
    assert "3 trials with an error" in caption(result.plot("scores"))
    with pytest.raises(wb.InputError, match=r"has 'cases', 'variants', 'scores'\.$"):
        result.plot("pass_k")


def test_the_confusion_matrix_counts_trials():
    cases = [wb.Case(id=f"c{n}", input="q", expected=["yes", "no"][n % 2]) for n in range(4)]
    figure = wb.run(cases, answering("a", {"c1": "no", "c2": "hm"}), trials=3).plot()
    assert figure.layout.xaxis.ticktext == ("no", "yes", "(no class)")
    assert [list(row) for row in figure.data[0].text] == [["3", "3", ""], ["", "3", "3"]]


def test_a_case_that_was_only_screened_is_drawn_if_it_broke():
    old, new = failing_on("old", [0]), failing_on("new", [3])
    result = wb.compare(wb.run(yes_cases(5), old).failing(), old, new)
    assert point(result.plot(), "c3", "regressed") == (0, 0)
    assert result.to_frame(by="case").query("state == 'regressed'")["case_id"].tolist() == ["c3"]


def test_of_many_candidates_any_can_be_picked():
    result = recorded({f"v{n}": [3, 3, n % 4] for n in range(9)}).compare("v0")
    assert len(points(result.plot())) == 9
    assert "5 of 9 variants" in caption(result.plot("cases"))
    assert point(result.plot("cases", variant="v8"), "c2", "v8: 0 of 3")[0] == 0


def test_thousands_of_cases_make_a_small_figure_that_names_what_broke():
    run = recorded({"old": [1] * 2000, "new": [1] * 1999 + [0]}, trials=1)
    for figure in (run.compare("old").plot(), run.plot()):
        assert len(figure.to_json()) < 20_000 and figure.layout.height < 600
        assert point(figure, "1 case", "c1999")


def test_a_trend_has_a_gap_only_where_a_note_says_why():
    line = [("mon", 0.5, None), ("tue", None, None), ("wed", None, None), ("thu", 0.75, None)]
    figure = line_plot(trend({"a": line}, "Pass rate", {"wed": "outage"}, str))
    assert (figure.data[0].x, figure.data[0].y) == ((0, 2, 3), (0.5, None, 0.75))
    assert point(figure, "wed: outage")[0] == 2
    assert trend_chart({"a": line}, marked={"wed": "outage"}).count("<polyline") == 2


def test_plotly_is_not_imported_until_a_plot_is_asked_for():
    code = "import sys, workbench.studies.results; sys.exit('plotly' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.browser
def test_users_text_stays_text_in_the_themes_colour_on_a_phone(page):
    rows = [{"variant": v, "case_id": c, "passed": True} for v in ODD[:2] for c in ODD]
    figure = wb.load_trials(pd.DataFrame(rows)).compare(ODD[0]).plot()
    page.set_content(f'{THEME}<div id="a" style="width:300px;--jp-content-font-color0:#f0f1f2">')
    page.add_script_tag(content=get_plotlyjs())
    page.evaluate(
        "async figure => void await Plotly.newPlot('a', figure)", json.loads(figure.to_json())
    )
    assert page.locator(".ytick text").all_text_contents() == ODD
    for text in page.locator("#a text").all():
        assert text.evaluate("text => getComputedStyle(text).fill") == "rgb(240, 241, 242)"
        assert text.evaluate("text => text.getBoundingClientRect().right") <= 308
    page.locator(".scatterlayer .point").nth(2).hover(force=True)
    assert page.locator(".hovertext .line").all_text_contents()[:2] == [
        "%{x}",
        "<b>x</b>: 1 of 1 passed",
    ]
    assert not page.locator(
        '.modebar-btn[data-title*="Share" i], .modebar-btn[data-title*="cloud" i]'
    ).count()
