"""Dots and lines over two axes: a trend, pass@k and pass^k, and quality against cost."""

from workbench.views.chart_data import Line, LineChart
from workbench.views.plots import base
from workbench.views.plots.base import TONES, Figure, Trace, escape, hovering

MOST_MARKERS = 60
MOST_LABELS = 5


def cost_plot(chart: LineChart) -> Figure:
    """From no cost, so that distances are fair."""
    most = max(chart.x_ticks)
    drawn = line_plot(chart)
    drawn.update_xaxes(range=[-0.04 * most, 1.04 * most], showgrid=True)
    return drawn


def line_plot(chart: LineChart) -> Figure:
    low, *_, high = chart.y_ticks
    room = (high - low) * 0.05
    labels = list(chart.x_ticks.items())
    step = -(-len(labels) // MOST_LABELS) if len(labels) > MOST_LABELS + 3 else 1
    return base.figure(
        [*(_line(line, chart) for line in chart.lines), *_marks(chart, low, high)],
        title=chart.title,
        caption=chart.caption,
        height=280 + 12 * len(chart.legend),
        x={
            **base.ticked(dict(labels[::-step][::-1]), 16),
            "showgrid": False,
            **base.titled(chart.x_title),
        },
        y={**base.ticked(chart.y_ticks), "range": [low - room, high + room]},
        showlegend=bool(chart.legend),
    )


def _line(line: Line, chart: LineChart) -> Trace:
    marker = base.marker(line.series, size=8 if len(line.dots) <= MOST_MARKERS else 3)
    values = [dot.y for dot in line.dots]
    return {
        "name": escape(line.name, 32),
        "legendgroup": str(line.series),
        "showlegend": line.name in chart.legend and not line.dashed,
        "x": [dot.x for dot in line.dots],
        "y": values,
        "mode": "lines+markers" if len(values) > 1 else "markers",
        "marker": marker,
        "line": {"color": marker["color"], "width": 2, "dash": "dot" if line.dashed else "solid"},
        "error_y": base.whiskers(values, [dot.interval for dot in line.dots], marker["color"]),
        **hovering([dot.hover for dot in line.dots]),
    }


def _marks(chart: LineChart, low: float, high: float) -> list[Trace]:
    """A ring round each marked dot, and an upright line through each gap."""
    dots = [dot for line in chart.lines for dot in line.dots]
    marks: list[Trace] = []
    if rings := [dot for dot in dots if dot.marked]:
        ring = {"symbol": "circle-open", "size": 17, "color": TONES["bad"], "line": {"width": 2}}
        places = {"x": [dot.x for dot in rings], "y": [dot.y for dot in rings]}
        marks.append({**places, "mode": "markers", "marker": ring, "hoverinfo": "skip"})
    if gaps := [dot for dot in dots if dot.y is None]:
        # A bar, since it answers to the pointer all along its height and states no value.
        places = {"x": [dot.x for dot in gaps], "y": [high - low] * len(gaps)}
        band = {"type": "bar", "base": low, "width": 0.5, "marker": {"color": base.RULE}}
        marks.append({**places, **band, **hovering([dot.hover for dot in gaps])})
    return [{**mark, "showlegend": False} for mark in marks]
