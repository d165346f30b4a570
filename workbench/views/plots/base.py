"""What all plotly figures share: their look, and the escaping of text.

plotly.js takes no CSS variables. So a figure has no background, and colours that read on both white
and black; in a notebook, one style rule then gives its text the theme's own colour.
"""

import html
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go
from IPython.display import publish_display_data
from plotly.colors import hex_to_rgb

from workbench.views.chart_data import MOST_SERIES, shape_of
from workbench.views.chart_rows import Measure
from workbench.views.wording import Tone, one_line

Trace = dict[str, Any]
CLEAR = "rgba(0, 0, 0, 0)"
INK = "rgb(116, 119, 126)"
RULE = "rgba(128, 131, 138, 0.22)"
COLOURS = ("#2f7bf5", "#e06c10", "#a259e6", "#0f9c9c", "#858890")
SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down")
TONES: dict[Tone, str] = {
    "good": "#12995a",
    "bad": "#e84545",
    "open": "#c47a06",
    "plain": "#858890",
}
THEME = (
    f'<style>.js-plotly-plot text[style*="fill: {INK}"] {{ fill: '
    f"var(--jp-content-font-color0, var(--vscode-editor-foreground, {INK})) !important }}</style>"
)
# plotly wraps no text, so lines are broken where a phone would need it.
TITLE_WIDTH, CAPTION_WIDTH, HOVER_WIDTH, LABEL_WIDTH = 34, 48, 36, 20
TITLE_LINE, CAPTION_LINE, TOOLBAR, HEADING = 19, 15, 26, 22
MOST_CAPTION_LINES = 6
AXIS = {
    "automargin": True,
    "ticks": "",
    "gridcolor": RULE,
    "zeroline": False,
    "zerolinecolor": TONES["plain"],
    "ticklabelstandoff": 4,
}


class Figure(go.Figure):  # type: ignore[misc]
    """A plotly figure whose text takes the colour of the notebook's theme."""

    def _ipython_display_(self) -> None:
        publish_display_data({"text/html": THEME})
        super()._ipython_display_()


def escape(text: str, most: int = 200) -> str:
    """One line that plotly shows as it is, and reads no tag, formula or template in."""
    safe = html.escape(one_line(text, most), quote=False)
    return safe.replace("$", "&#36;").replace("%{", "&#37;{")


def wrapped(text: str, width: int = HOVER_WIDTH, most: int = 20) -> str:
    """As `escape`, for text of several lines. Ids stay whole, but text with no spaces is broken."""
    lines = [
        line
        for given in text.split("\n")
        for line in textwrap.wrap(
            given[: width * most],
            width,
            break_on_hyphens=False,
            break_long_words=not given.isascii(),
        )
    ]
    return "<br>".join(map(escape, lines if len(lines) <= most else [*lines[: most - 1], "…"]))


def marker(series: int, **more: Any) -> dict[str, Any]:
    """Each series has a shape as well as a colour."""
    return {
        "color": COLOURS[series % MOST_SERIES],
        "symbol": SHAPES[shape_of(series)],
        "size": 8,
        **more,
    }


def hovering(texts: Sequence[str]) -> Trace:
    return {"hovertext": [wrapped(text) for text in texts], "hoverinfo": "text"}


def ticked(ticks: Mapping[float, str], most: int = 200) -> dict[str, Any]:
    """An axis with these labels. Users' names are never its values, as two may shorten alike."""
    return {"tickvals": list(ticks), "ticktext": [escape(text, most) for text in ticks.values()]}


def whiskers(values: Sequence[Any], intervals: Sequence[Any], colour: str) -> dict[str, Any]:
    """Error bars, for the values that have an interval."""
    pairs = list(zip(values, intervals, strict=True))
    return {
        "array": [ends[1] - value if ends else None for value, ends in pairs],
        "arrayminus": [value - ends[0] if ends else None for value, ends in pairs],
        "color": f"rgba({', '.join(map(str, hex_to_rgb(colour)))}, 0.5)",
        "thickness": 2,
        "width": 0,
    }


def figure(
    traces: Sequence[Trace],
    *,
    title: str,
    caption: str = "",
    height: int = 300,
    x: Mapping[str, Any] | None = None,
    y: Mapping[str, Any] | None = None,
    **layout: Any,
) -> Figure:
    """`title` and `caption` are plain text. `height` is that of all below them."""
    heading = wrapped(title, TITLE_WIDTH, 2)
    below = wrapped(caption, CAPTION_WIDTH, MOST_CAPTION_LINES)
    top = TOOLBAR + TITLE_LINE * (heading.count("<br>") + 1) + 16
    top += CAPTION_LINE * max(1, below.count("<br>")) + 12 if below else 0
    look = {
        "template": "none",
        "height": top + height,
        "margin": {"t": top, "b": 8, "l": 8, "r": 16},
        "paper_bgcolor": CLEAR,
        "plot_bgcolor": CLEAR,
        "font": {"family": "Inter, system-ui, sans-serif", "size": 12, "color": INK},
        "title": {
            "text": heading,
            "font": {"size": 15, "weight": 600},
            "subtitle": {"text": below, "font": {"size": 11, "color": INK}},
            **{"x": 0, "xanchor": "left", "y": 1, "yanchor": "top"},
            "pad": {"t": TOOLBAR, "l": 4},
        },
        "legend": {
            **{"x": 0, "xref": "container", "y": 0, "yref": "container", "yanchor": "bottom"},
            **{"orientation": "h", "tracegroupgap": 0, "traceorder": "normal"},
        },
        "hovermode": "closest",
        "hoverlabel": {
            "align": "left",
            "bgcolor": "#2b2f37",
            "bordercolor": TONES["plain"],
            "font": {"color": "#fff", "size": 12},
        },
        "modebar": {
            "bgcolor": CLEAR,
            "color": TONES["plain"],
            "activecolor": COLOURS[0],
            "remove": ["lasso", "select", "autoscale", "sendChartToCloud"],
        },
        "xaxis": {**AXIS, **(x or {})},
        "yaxis": {**AXIS, **(y or {})},
    }
    return Figure(list(traces), look | layout)


def short(name: str) -> str:
    """A name for an axis. It loses its middle, since ids often differ only at one end."""
    line = one_line(name)
    return line if len(line) <= LABEL_WIDTH else f"{line[: LABEL_WIDTH - 8]}…{line[-7:]}"


def rows_axis(labels: Sequence[str]) -> dict[str, Any]:
    """An axis with a row for each label, from the top. A label may have a second line."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": ["<br>".join(map(escape, label.split("\n"))) for label in labels],
        "tickfont": {"size": 11},
        "range": [len(labels) - 0.4, -0.6],
        "fixedrange": True,
    }


def titled(title: str) -> dict[str, Any]:
    return {"title": {"text": escape(title, CAPTION_WIDTH), "font": {"size": 12}, "standoff": 6}}


class Panel(NamedTuple):
    heading: str
    traces: Sequence[Trace]
    x: Mapping[str, Any]
    y: Mapping[str, Any]


def stacked(panels: Sequence[Panel], *, each: int, gap: int, title: str, **more: Any) -> Figure:
    """Panels one below another, as a phone has no room for two abreast. Sizes are in pixels."""
    height = len(panels) * (each + HEADING + gap) - gap
    traces, headings = [], []
    layout: dict[str, Any] = {}
    for place, panel in enumerate(panels):
        n, top = place + 1 if place else "", height - place * (each + HEADING + gap) - HEADING
        traces += [{**trace, "xaxis": f"x{n}", "yaxis": f"y{n}"} for trace in panel.traces]
        layout[f"xaxis{n}"] = {**AXIS, **panel.x, "anchor": f"y{n}"}
        domain = [(top - each) / height, top / height]
        layout[f"yaxis{n}"] = {**AXIS, **panel.y, "anchor": f"x{n}", "domain": domain}
        where = {"xref": "paper", "x": 1, "xanchor": "right", "yref": "paper", "y": top / height}
        text = f"<b>{escape(panel.heading, CAPTION_WIDTH - 6)}</b>"
        headings.append({**where, "yanchor": "bottom", "showarrow": False, "text": text})
    return figure(traces, title=title, height=height + gap, annotations=headings, **layout, **more)


def value_axis(measure: Measure) -> dict[str, Any]:
    """The whole scale, with room for a dot at either end."""
    low, high = sorted(measure.scale)
    room = (high - low) * 0.06
    return {"range": [low - room, high + room], "tickformat": "" if measure.score else ".0%"}
