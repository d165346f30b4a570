"""Charts as inline SVG, which needs no script and survives export. `styles.css` colours them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from workbench.records.findings import Findings, Interval
from workbench.views import chart_data
from workbench.views.chart_data import MOST_SERIES as MOST_SERIES
from workbench.views.chart_data import Dot, Line, LineChart, Points, shape_of
from workbench.views.chart_rows import differences, measure_of, worst_first
from workbench.views.figures import Figure
from workbench.views.templating import macros
from workbench.views.wording import one_line, percent, visible

CHAR_WIDTH = 6.5
LEFT, RIGHT, TOP, BOTTOM, HEIGHT, WIDTH = 52, 20, 12, 198, 240, 440
Span = tuple[float, float]


class Point(NamedTuple):
    """A value at a label. Labels are categories, however much they look like numbers."""

    label: str
    value: float | None
    interval: Interval | None = None


def charts_for(findings: Findings) -> list[Markup]:
    """Every chart that has something to show."""
    charts = []
    for chart in chart_data.pass_k(findings), chart_data.cost(findings, measure_of(findings)):
        if chart:
            low, high = min(chart.x_ticks), max(chart.x_ticks)
            charts.append(_plot(chart, _scale((low, high), (LEFT + 16, WIDTH - RIGHT)), WIDTH))
    for contrast in (
        findings.comparisons[:MOST_SERIES] if findings.record.study != "regressions" else ()
    ):
        who = f"{contrast.candidate} against {contrast.baseline}"
        who += ", on the failing cases" * (contrast.scope == "failing cases")
        if len(contrast.by_check) > 1:
            charts.append(
                _differences(f"By check: {who}", differences(findings, contrast, "check"))
            )
        if contrast.by_tag:
            charts.append(_differences(f"By tag: {who}", differences(findings, contrast, "tag")))
    return charts


def trend_chart(
    series: Points,
    *,
    title: str = "Pass rate",
    marked: Mapping[str, str] | None = None,
    write: Callable[[float], str] = percent,
    width: int = 760,
) -> Markup:
    """Lines over labels, in their order of first appearance.

    Args:
        series: The points of each line, by its name.
        title: What the values are.
        marked: Notes by label. A noted point gets a ring or, if it has no value, is a gap in the
            line. Of several lines, a note belongs to those that it names.
        write: How a value is written.
        width: In pixels.
    """
    chart = chart_data.trend(series, title, marked or {}, write)
    labels = max(len(chart.x_ticks), 1)
    return _plot(chart, _scale((-0.5, labels - 0.5), (LEFT, width - RIGHT)), width)


def _differences(title: str, rows: Mapping[str, Figure]) -> Markup:
    shown = [
        replace(rows[name], label=f"{one_line(name, 60)} ({rows[name].label})")
        for name in worst_first(rows)
    ]
    return Markup(visible(str(macros("charts").differences(title, shown, len(rows) - len(shown)))))


def _scale(values: Span, places: Span) -> Callable[[float], float]:
    stretch = (places[1] - places[0]) / (values[1] - values[0])
    return lambda value: round(places[0] + (value - values[0]) * stretch, 1)


def _strokes(line: Line) -> list[Sequence[Dot]]:
    """The parts of a line between its gaps."""
    return [
        list(dots) for is_gap, dots in groupby(line.dots, lambda dot: dot.y is None) if not is_gap
    ]


def _thinned(ticks: Mapping[float, str], width: int) -> list[tuple[float, str]]:
    """As many labels as fit side by side. Every point keeps its own in its hover text."""
    short = [(value, one_line(label, 16)) for value, label in ticks.items()]
    widest = max((len(label) for _, label in short), default=0) * CHAR_WIDTH + 14
    return short[:: math.ceil(len(short) * widest / (width - LEFT - RIGHT)) or 1]


def _plot(chart: LineChart, x: Callable[[float], float], width: int) -> Markup:
    frame = {"left": LEFT, "top": TOP, "bottom": BOTTOM, "height": HEIGHT}
    y = _scale((min(chart.y_ticks), max(chart.y_ticks)), (BOTTOM, TOP))
    html = macros("charts").plot(
        chart, frame, x, y, _thinned(chart.x_ticks, width), _strokes, shape_of, width
    )
    return Markup(visible(str(html)))
