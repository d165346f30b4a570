"""How the values of each score are spread."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from workbench.analysis.by_case import score_values, side_of
from workbench.records.findings import Findings
from workbench.views.chart_rows import Doubts, Measure, scales_of
from workbench.views.plots import base
from workbench.views.plots.base import Figure, Panel, escape, hovering
from workbench.views.plots.shown import foremost, left_out
from workbench.views.wording import count, listed, percent

BINS = 10
MOST_NAMED = 8
MOST_PANELS = 4


def scores_plot(findings: Findings, score: str | None) -> Figure | None:
    """A panel for each score, or for the one that is named."""
    scales = {check: own for check, own in scales_of(findings).items() if score in (None, check)}
    if not scales:
        return None
    sides = {name: side_of(findings, name) for name in foremost(findings)}
    panels: list[Panel] = []
    doubts, errors = Doubts(findings), 0
    for check, scale in list(scales.items())[:MOST_PANELS]:
        found = {n: score_values(s, check) if check in s.scales else {} for n, s in sides.items()}
        values = {n: [(c, v) for c in own for v in own[c]] for n, own in found.items()}
        panels.append(histogram(values, Measure(check, scale), "trial", in_legend=not panels))
        errors = max(errors, sum(doubts.of(name, "check", check).errors for name in sides))
    others = listed(list(scales)[MOST_PANELS:])
    caption = "The share of trials with each value."
    caption += f" Left out: {count(errors, 'trial')} with an error." * bool(errors)
    caption += f" score= picks another: {others}." * bool(others) + left_out(findings, list(sides))
    return base.stacked(
        panels, each=150, gap=44, title="Scores", caption=caption, showlegend=len(sides) > 1
    )


def histogram(
    values: Mapping[str, Sequence[tuple[str, float]]],
    measure: Measure,
    unit: str,
    *,
    in_legend: bool = True,
) -> Panel:
    """Of each variant's pairs of a case and a value: a bar for each value, or else for each bin."""
    distinct = {round(value, 9) for own in values.values() for _, value in own}
    low, high = sorted(measure.scale)
    edges = [round(low + (high - low) * n / BINS, 9) for n in range(BINS + 1)]
    spots = sorted(distinct)
    width = min((right - left for left, right in pairwise(spots)), default=high - low)
    if are_few := width >= (high - low) / (2 * BINS):
        starts, labels = spots, list(map(measure.write, spots))
        width = min(width, (high - low) / 5)
    else:
        starts, width = edges[:-1], (high - low) / BINS
        spots = [start + width / 2 for start in starts]
        labels = [" to ".join(map(measure.write, pair)) for pair in pairwise(edges)]
    traces = []
    for index, (name, own) in enumerate(values.items()):
        bins = defaultdict(list)
        for case_id, value in own:
            bins[max(0, bisect_right(starts, round(value, 9)) - 1)].append(case_id)
        hovers = [
            f"{name}\n{labels[n]}: {count(len(ids), unit)} ({percent(len(ids) / len(own))})\n"
            + listed(list(dict.fromkeys(ids)), MOST_NAMED)
            for n, ids in bins.items()
        ]
        each = 0.8 * width / len(values)
        traces.append(
            {
                "type": "bar",
                "name": escape(name, 32),
                "legendgroup": str(index),
                "showlegend": in_legend,
                "x": [spots[n] for n in bins],
                "y": [len(ids) / len(own) for ids in bins.values()],
                "width": each,
                "offset": each * (index - len(values) / 2),
                "marker": {"color": base.marker(index)["color"]},
                **hovering(hovers),
            }
        )
    room = width * (0.6 if are_few else 0.1)
    x = {**base.value_axis(measure), "range": [low - room, high + room], "showgrid": False}
    x |= {"tickvals": spots} if are_few and 1 < len(spots) <= BINS / 2 + 1 else {}
    return Panel(measure.score or "", traces, x, {"tickformat": "~%", "rangemode": "tozero"})
