"""Each case, before and after: a row for each, or a bubble for each group where there are many."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from workbench.analysis.by_case import CaseFigures, by_case, side_of
from workbench.analysis.states import MARKED_MOVE
from workbench.records.findings import CaseRow, Findings
from workbench.views import trials
from workbench.views.chart_rows import Measure
from workbench.views.plots import base
from workbench.views.plots.base import AXIS, COLOURS, TONES, Figure, Trace, escape, hovering
from workbench.views.plots.distributions import MOST_NAMED, histogram
from workbench.views.plots.shown import foremost, left_out, offset
from workbench.views.wording import count, listed, one_line

MOST_ROWS = 60
ROW, SERIES, AXES = 16, 3, 110
"""Heights in pixels: of a row, what each series adds to it, and of the axis and the legend."""
STEPS = 40
"""Cases share a bubble if they round to the same of so many steps of the scale."""
SYMBOLS = {
    **dict.fromkeys(("regressed", "suspect", "fell"), "triangle-down"),
    **dict.fromkeys(("fixed", "rose"), "triangle-up"),
    **{"failing": "x", "flaky": "diamond", "errors": "square"},
}


class _Cases:
    """The figures of the variants that are shown, and the words for them."""

    def __init__(self, findings: Findings, measure: Measure) -> None:
        self.measure, self.baseline = measure, findings.record.baseline
        self.variants = {name: by_case(side_of(findings, name)) for name in foremost(findings)}
        self.others = [name for name in self.variants if name != self.baseline]
        self.lead = findings.lead or self.others[0]
        self._findings = findings
        self._rows = {name: {r.case_id: r for r in findings.rows[name]} for name in self.others}
        ran = {case_id: None for own in self.variants.values() for case_id in own}
        ids = [case_id for case_id in {**self._rows[self.lead], **ran} if case_id in ran]
        self.ids = sorted(ids, key=lambda c: self._gain(c) or 0) if measure.score else ids
        """Worst first."""

    def value(self, variant: str, case_id: str) -> float | None:
        found, score = self.variants[variant].get(case_id), self.measure.score
        if found is None:
            return None
        return found.scores.get(score) if score else found.pass_rate

    def row(self, variant: str, case_id: str) -> CaseRow | None:
        return self._rows.get(variant, {}).get(case_id)

    def state(self, case_id: str) -> str:
        """The lead's, as in the grid. That is of all checks, so a score tells only how it moved."""
        if not self.measure.score:
            row = self.row(self.lead, case_id)
            return row.state if row else "not run"
        if not self.baseline:
            return self.lead
        if (gain := self._gain(case_id)) is None:
            return "unknown"
        return "about the same" if abs(gain) < MARKED_MOVE else "rose" if gain > 0 else "fell"

    def _gain(self, case_id: str) -> float | None:
        """As a share of the scale: over the baseline, or else over the worst value."""
        worst, best = self.measure.scale
        before = self.value(self.baseline, case_id) if self.baseline else worst
        after = self.value(self.lead, case_id)
        return None if before is None or after is None else (after - before) / (best - worst)

    def hover(self, variant: str, case_id: str) -> str:
        row, case = self.row(variant, case_id), self._findings.record.cases.get(case_id)
        sides = dict.fromkeys(filter(None, (self.baseline, variant)))
        told = [f"{one_line(n, 60)}: {self._outcome(self.variants[n].get(case_id))}" for n in sides]
        asked = one_line(str(case), 100) if case and str(case) != case_id else ""
        why = [row.state, trials.short_reason(row, 100)] if row and not self.measure.score else []
        return "\n".join(filter(None, [case_id, asked, *told, ": ".join(filter(None, why))]))

    def _outcome(self, found: CaseFigures | None) -> str:
        if found is None:
            return "not run"
        graded, score = len(found.trials) - found.errors, self.measure.score
        known = f"{found.passed} of {graded} passed" if graded else "unknown"
        if score:
            known = self.measure.write(found.scores[score]) if score in found.scores else "unknown"
        return f"{known}, {count(found.errors, 'error')}" if found.errors else known


def cases_plot(findings: Findings, measure: Measure) -> Figure | None:
    cases = _Cases(findings, measure)
    if not cases.ids:
        return None
    some = left_out(findings, list(cases.variants))
    if len(cases.ids) <= MOST_ROWS:
        return _rows(cases, some)
    known = [c for c in cases.ids if cases.baseline and cases.value(cases.baseline, c) is not None]
    if cases.baseline and 2 * len(known) > len(cases.ids):  # a regression check seldom runs it
        return _bubbles(cases, cases.baseline, left_out(findings, [cases.baseline, cases.lead]))
    return _spread(cases, some)


def _marker(state: str) -> dict[str, Any]:
    """Each state has a shape as well as a colour."""
    tone = trials.TONES.get(state)
    colour = TONES[tone] if tone and tone != "plain" else COLOURS[0]
    return {"color": colour, "symbol": SYMBOLS.get(state, "circle"), "size": 9}


def _rows(cases: _Cases, some: str) -> Figure:
    places = {case_id: float(y) for y, case_id in enumerate(cases.ids)}
    traces, is_one = [], len(cases.others) == 1
    if cases.baseline:
        ring = {
            "color": TONES["plain"],
            "symbol": "circle-open",
            "size": 14,
            "line": {"width": 1.5},
        }
        traces += [_moves(cases, cases.baseline, places)] * is_one
        traces += _dots(cases, cases.baseline, cases.baseline, places, ring)
    if is_one:
        for state in dict.fromkeys(map(cases.state, cases.ids)):
            own = {case_id: y for case_id, y in places.items() if cases.state(case_id) == state}
            traces += _dots(cases, cases.lead, state, own, _marker(state))
    for index, name in enumerate(() if is_one else cases.others):
        own = {case_id: y + offset(index, len(cases.others)) for case_id, y in places.items()}
        traces += _dots(
            cases, name, name, own, base.marker(list(cases.variants).index(name), size=7)
        )
    has_unknown = any("xaxis" in trace for trace in traces)
    key = (
        f" Rings: {cases.baseline}." + f" Filled: {cases.lead}." * is_one if cases.baseline else ""
    )
    unknown = " On the far right: not known." * has_unknown
    return base.figure(
        traces,
        title="Each case, before and after" if cases.baseline else "Each case",
        caption=f"Worst first.{key}{unknown}{some}",
        height=AXES + len(places) * (ROW + SERIES * len(cases.others)),
        x={
            **base.value_axis(cases.measure),
            **base.titled(cases.measure.title),
            "domain": [0, 0.8 if has_unknown else 1],
        },
        y=base.rows_axis(list(map(base.short, cases.ids))),
        xaxis2={**AXIS, "domain": [0.88, 1], "type": "category", "fixedrange": True},
        showlegend=True,
    )


def _dots(
    cases: _Cases, variant: str, name: str, places: Mapping[str, float], marker: Mapping[str, Any]
) -> list[Trace]:
    """What is not known stands on an axis of its own, so that it has no value."""
    values = {c: cases.value(variant, c) for c in places if c in cases.variants[variant]}
    known = [case_id for case_id, value in values.items() if value is not None]
    unknown = [case_id for case_id, value in values.items() if value is None]
    parts: list[tuple[list[str], Trace]] = [
        (known, {"x": [values[case_id] for case_id in known]}),
        (unknown, {"x": ["?"] * len(unknown), "xaxis": "x2", "showlegend": not known}),
    ]
    return [
        {
            **part,
            **dict.fromkeys(("name", "legendgroup"), escape(name, 32)),
            "y": [places[case_id] for case_id in ids],
            "mode": "markers",
            "marker": marker,
            "cliponaxis": False,
            **hovering([cases.hover(variant, case_id) for case_id in ids]),
        }
        for ids, part in parts
        if ids
    ]


def _moves(cases: _Cases, baseline: str, places: Mapping[str, float]) -> Trace:
    """A line from before to after."""
    return {
        "x": [
            x for c in places for x in (cases.value(baseline, c), cases.value(cases.lead, c), None)
        ],
        "y": [y for place in places.values() for y in (place, place, None)],
        "mode": "lines",
        "line": {"color": TONES["plain"], "width": 1.5},
        "hoverinfo": "skip",
        "showlegend": False,
    }


def _bubbles(cases: _Cases, baseline: str, some: str) -> Figure:
    step, write = abs(cases.measure.scale[1] - cases.measure.scale[0]) / STEPS, cases.measure.write
    groups: dict[str, dict[tuple[int, int], list[tuple[str, float, float]]]] = {}
    unknown = []
    for case_id in cases.ids:
        before, after = cases.value(baseline, case_id), cases.value(cases.lead, case_id)
        if before is None or after is None:
            unknown.append(case_id)
        else:
            spots = groups.setdefault(cases.state(case_id), defaultdict(list))
            spots[round(before / step), round(after / step)].append((case_id, before, after))
    most = max((len(own) for spots in groups.values() for own in spots.values()), default=1)

    def hover(state: str, own: Sequence[tuple[str, float, float]]) -> str:
        named = [
            f"{one_line(c, 60)}: {write(old)} → {write(new)}" for c, old, new in own[:MOST_NAMED]
        ]
        more = [f"and {len(own) - MOST_NAMED:,} more"] * (len(own) > MOST_NAMED)
        return "\n".join([f"{count(len(own), 'case')}, {state}", *named, *more])

    ends = sorted(cases.measure.scale)
    line = {"mode": "lines", "line": {"color": base.RULE}, "hoverinfo": "skip", "showlegend": False}
    traces: list[Trace] = [{"x": ends, "y": ends, **line}]
    for state, spots in reversed(groups.items()):  # the worst on top
        sizes = [7 + min(33, most) * ((len(own) - 1) / most) ** 0.5 for own in spots.values()]
        traces.append(
            {
                "name": f"{state} ({sum(map(len, spots.values())):,})",
                "x": [fmean(before for _, before, _ in own) for own in spots.values()],
                "y": [fmean(after for *_, after in own) for own in spots.values()],
                "mode": "markers",
                "marker": _marker(state) | {"size": sizes, "opacity": 0.7, "line": {"width": 0}},
                "cliponaxis": False,
                **hovering([hover(state, own) for own in spots.values()]),
            }
        )
    axis = base.value_axis(cases.measure)
    drawn = base.figure(
        traces,
        title="Each case, before and after",
        caption=f"{cases.measure.title}. A larger mark holds more cases; those on the diagonal did "
        f"not move.{_not_drawn(unknown)}{some}",
        height=420,
        x={**axis, **base.titled(f"before: {baseline}")},
        y={**axis, **base.titled(f"after: {cases.lead}")},
        showlegend=True,
    )
    drawn.update_layout(legend={"traceorder": "reversed", "itemsizing": "constant"})
    return drawn


def _spread(cases: _Cases, some: str) -> Figure:
    """With nothing to set them against: how many cases have each value."""
    values = {
        name: [(c, value) for c in cases.ids if (value := cases.value(name, c)) is not None]
        for name in cases.others
    }
    unknown = {
        c: None for n in cases.others for c in cases.variants[n] if cases.value(n, c) is None
    }
    panel = histogram(values, cases.measure, "case")
    alone = f" {cases.baseline} is not known on enough of them." * bool(cases.baseline)
    return base.figure(
        panel.traces,
        title=f"Cases by {cases.measure.score or 'pass rate'}",
        caption=f"Point at a bar for its cases.{alone}{_not_drawn(list(unknown))}{some}",
        x={**panel.x, **base.titled(cases.measure.title)},
        y=panel.y,
        showlegend=True,
    )


def _not_drawn(case_ids: Sequence[str]) -> str:
    names = listed([base.short(case_id) for case_id in case_ids], 2)
    return f" Not known, so not drawn: {names}." * bool(case_ids)
