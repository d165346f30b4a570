"""A row for each variant, check or tag, with a dot and an interval."""

from collections.abc import Mapping, Sequence
from typing import Any

from workbench.records.findings import Findings
from workbench.views import figures
from workbench.views.chart_data import is_of_the_suite, ticks
from workbench.views.chart_rows import Measure, Part, differences, quality, rates, worst_first
from workbench.views.plots import base
from workbench.views.plots.base import COLOURS, TONES, Figure, Trace, escape, hovering
from workbench.views.plots.shown import foremost, left_out, offset
from workbench.views.wording import count

Rows = Mapping[str, figures.Figure]
MOST_VARIANTS = 40
ROW, SERIES, AXES = 28, 7, 90
"""Heights in pixels: of a row, what each series adds to it, and of the axis and the legend."""


def variants_plot(findings: Findings, measure: Measure) -> Figure | None:
    rows = quality(findings, measure)
    if not is_of_the_suite(findings) or all(row.point is None for row in rows.values()):
        return None
    sign = 1 if measure.scale[0] < measure.scale[1] else -1
    ranked = sorted(rows, key=lambda n: (rows[n].point is None, -sign * (rows[n].point or 0)))
    names = ranked[:MOST_VARIANTS]
    roles = {findings.choice: "the choice", findings.record.baseline: "baseline"}
    labels = [_label(name, rows[name].value, roles.get(name, "")) for name in names]
    some = f" The best {len(names)} of {len(rows):,}." * (len(names) < len(rows))
    return _plot(
        {"": rows},
        names,
        labels,
        title=f"{measure.title} by variant",
        caption=f"Each with its own interval, on cases like these.{some}",
        x=base.value_axis(measure),
    )


def parts_plot(findings: Findings, part: Part) -> Figure | None:
    """Against a baseline, the difference by check or by tag; else the pass rate."""
    shown = foremost(findings)
    contrasts = [found for found in findings.comparisons if found.candidate in shown]
    series = {found.candidate: differences(findings, found, part) for found in contrasts}
    series = series if findings.comparisons else {n: rates(findings, n, part) for n in shown}
    if not any(series.values()):
        return None
    rows = dict(series.get(findings.lead or "", {}))
    for own in series.values():
        rows |= {name: row for name, row in own.items() if name not in rows}
    names = worst_first(rows)
    more = f" Left out: {count(len(rows) - len(names), f'more {part}')}." * (len(rows) > len(names))
    more += left_out(findings, shown)
    is_one = len(series) == 1
    if not contrasts:
        labels = [_label(name, rows[name].value * is_one) for name in names]
        title, x = f"Pass rate by {part}", base.value_axis(Measure())
        return _plot(
            series, names, labels, title=title, caption=f"Worst first.{more}", order=shown, x=x
        )
    labels = [
        _label(n, rows[n].label, (rows[n].reading or _unknown(rows[n])) * is_one) for n in names
    ]
    who = f"{contrasts[0].candidate} against" if is_one else "Against"
    who += f" {contrasts[0].baseline}" + ", on the failing cases" * (
        contrasts[0].scope == "failing cases"
    )
    ends = [
        abs(end) for own in series.values() for row in own.values() for end in row.interval or ()
    ]
    reach = 1.08 * max([0.01, *ends])
    return _plot(
        series,
        names,
        labels,
        order=shown,
        title=f"Difference by {part}",
        caption=f"{who}. A bar that crosses zero could be chance.{more}",
        x={
            "range": [-reach, reach],
            "zeroline": True,
            **base.ticked(ticks([-reach, reach], lambda x: f"{x * 100:+.3g}" if x else "0")),
            **base.titled("change, in points"),
        },
    )


def _unknown(row: figures.Figure) -> str:
    return row.value if row.point is None else ""


def _label(name: str, *below: str) -> str:
    return f"{base.short(name)}\n{', '.join(filter(None, below))}".strip("\n")


def _plot(
    series: Mapping[str, Rows],
    names: Sequence[str],
    labels: Sequence[str],
    *,
    caption: str,
    order: Sequence[str] = ("",),
    **more: Any,
) -> Figure:
    """`order` gives each series the colour that its variant has in the other plots."""
    traces = []
    for index, (who, rows) in enumerate(series.items()):
        places = {n: y + offset(index, len(series)) for y, n in enumerate(names) if n in rows}
        # One trace has one colour of bar, so a lone series has a trace for each verdict.
        tones = {name: rows[name].tone if len(series) == 1 else "plain" for name in places}
        for tone in dict.fromkeys(tones.values()):
            lone = {"color": TONES[tone] if tone != "plain" else COLOURS[0], "symbol": "circle"}
            marker = base.marker(order.index(who), **(lone if len(series) == 1 else {}))
            own = {name: y for name, y in places.items() if tones[name] == tone}
            traces.append(_dots(who, rows, own, marker))
    if any(row.caveat for rows in series.values() for row in rows.values()):
        caption += " An error counts as not passed; where errors decide, there is no dot."
    return base.figure(
        traces,
        caption=caption,
        height=AXES + len(names) * (ROW + SERIES * len(series)),
        y=base.rows_axis(labels),
        showlegend=len(series) > 1,
        **more,
    )


def _dots(who: str, rows: Rows, places: Mapping[str, float], marker: Mapping[str, Any]) -> Trace:
    values = [rows[name].point for name in places]
    return {
        "name": escape(who, 32),
        "x": values,
        "y": list(places.values()),
        "mode": "markers",
        "marker": marker,
        "error_x": base.whiskers(values, [rows[name].interval for name in places], marker["color"]),
        **hovering([_hover(who, name, rows[name]) for name in places]),
    }


def _hover(who: str, name: str, row: figures.Figure) -> str:
    size = row.label if row.label != name else ""
    change = f"{row.change} points " if row.change else ""
    lines = (who, name, ", ".join(filter(None, [row.value, size])), change + row.range)
    return "\n".join(filter(None, [*lines, row.reading, row.caveat]))
