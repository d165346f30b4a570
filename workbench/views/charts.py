"""Charts as inline SVG, which needs no script and survives export. `styles.css` colours them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from markupsafe import Markup

from workbench.records.findings import Difference, Findings, Interval, Summary
from workbench.views.figures import difference_figure
from workbench.views.templating import macros
from workbench.views.wording import count, money, one_line, percent, percent_range, visible

MOST_SERIES = 5
MOST_DIFFERENCES = 20
CHAR_WIDTH = 6.5
LEFT, RIGHT, TOP, BOTTOM, HEIGHT = 52, 20, 12, 198, 240


class Point(NamedTuple):
    """A value at a label. Labels are categories, however much they look like numbers."""

    label: str
    value: float | None
    interval: Interval | None = None


@dataclass(frozen=True, slots=True)
class _Dot:
    x: float
    y: float
    whisker: Interval | None
    title: str
    marked: bool = False


@dataclass(frozen=True, slots=True)
class _Line:
    dots: Sequence[_Dot]
    series: int
    dashed: bool = False


class _Axis:
    """A linear scale with round ticks that covers the values."""

    def __init__(self, values: Sequence[float], start: float, end: float) -> None:
        low, high = min(values, default=0), max(values, default=1)
        if high - low < 1e-9:
            low, high = min(low, 0), max(high, 0) if low else 1
        power = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(power * n for n in (1, 2, 5, 10) if power * n * 5 >= high - low - 1e-12)
        first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
        self.ticks = [index * step for index in range(first, last + 1)]
        self._start, self._scale = start, (end - start) / (self.ticks[-1] - self.ticks[0])

    def __call__(self, value: float) -> float:
        return round(self._start + (value - self.ticks[0]) * self._scale, 1)

    def span(self, interval: Interval | None) -> Interval | None:
        return (self(interval[0]), self(interval[1])) if interval else None

    def labels(self, write: Callable[[float], str]) -> list[tuple[float, str]]:
        return [(self(tick), write(tick).replace(".0%", "%")) for tick in self.ticks]


def charts_for(findings: Findings) -> list[Markup]:
    """Every chart that has something to show."""
    charts = []
    if findings.record.study != "regressions":
        on_failing = any(c.scope == "failing cases" for c in findings.comparisons)
        if not on_failing:
            charts += [pass_k_chart(findings.variants), cost_chart(findings.variants)]
        for contrast in findings.comparisons[:MOST_SERIES]:
            who = f"{contrast.candidate} against {contrast.baseline}"
            who += ", on the failing cases" if on_failing else ""
            if len(contrast.by_check) > 1:
                charts.append(difference_chart(f"By check: {who}", contrast.by_check))
            charts.append(difference_chart(f"By tag: {who}", contrast.by_tag))
    return [chart for chart in charts if chart]


def trend_chart(
    series: Mapping[str, Sequence[tuple[str, float | None, Interval | None]]],
    *,
    title: str = "Pass rate",
    marked: Mapping[str, str] | None = None,
    write: Callable[[float], str] = percent,
    width: int = 760,
) -> Markup:
    """Lines over labels, in their order of first appearance. `marked` gives notes by label."""
    labels = list(dict.fromkeys(point[0] for points in series.values() for point in points))
    places = _places(labels, width)
    y = _value_axis([Point(*point) for points in series.values() for point in points])
    notes = marked or {}
    lines = []
    for index, (name, points) in enumerate(series.items()):
        dots = []
        for label, value, interval in points:
            if value is not None and math.isfinite(value):
                spread = f" [{write(interval[0])}, {write(interval[1])}]" if interval else ""
                is_noted = label in notes and (len(series) == 1 or name in notes[label])
                note = f": {notes[label]}" if is_noted else ""
                hover = f"{name}, {label}: {write(value)}{spread}{note}"
                dots.append(
                    _Dot(places[label], y(value), y.span(interval), hover, marked=bool(note))
                )
        lines.append(_Line(dots, index))
    return _plot(
        title=title,
        caption="; ".join(f"◎ {label}: {note}" for label, note in notes.items()),
        legend=list(series) if len(series) > 1 else [],
        lines=lines,
        x_ticks=_thinned(places, width),
        y_ticks=y.labels(write),
        width=width,
    )


def pass_k_chart(variants: Mapping[str, Summary]) -> Markup:
    """pass@k rising and pass^k falling; of many variants, the best few."""
    repeated = {name: summary for name, summary in variants.items() if len(summary.pass_at_k) > 1}
    if not repeated:
        return Markup()
    best = sorted(repeated, key=lambda name: -(repeated[name].pass_rate or 0))[:MOST_SERIES]
    shown = {name: summary for name, summary in repeated.items() if name in best}
    every = range(1, max(max(summary.pass_at_k) for summary in shown.values()) + 1)
    ks = sorted({*every[:: math.ceil(len(every) / 20)], every[-1]})
    rates = [
        rate for s in shown.values() for rate in (*s.pass_at_k.values(), *s.pass_hat_k.values())
    ]
    x = _Axis([0, 1], LEFT + 16, 440 - RIGHT)
    places = {str(k): x((k - 1) / (ks[-1] - 1)) for k in ks}
    y = _Axis([max(0, min(rates) - 0.05), min(1, max(rates) + 0.05)], BOTTOM, TOP)
    lines = []
    for index, (name, summary) in enumerate(shown.items()):
        for sign, values, intervals in (
            ("@", summary.pass_at_k, summary.pass_at_k_interval),
            ("^", summary.pass_hat_k, summary.pass_hat_k_interval),
        ):
            dots = [
                _Dot(
                    places[str(k)],
                    y(values[k]),
                    None,
                    _hover(f"{name}, pass{sign}{k}", values[k], intervals.get(k)),
                )
                for k in ks
                if k in values
            ]
            lines.append(_Line(dots, index, dashed=sign == "@"))
    some = f" The best {len(shown)} of {len(repeated)} variants." if shown != repeated else ""
    return _plot(
        title="Reliability over k tries",
        caption=f"Dashed: pass@k, at least one try passes. Solid: pass^k, every try passes.{some}",
        legend=list(shown),
        lines=lines,
        x_ticks=_thinned(places, 440),
        y_ticks=y.labels(percent),
        x_title="tries at a case (k)",
    )


def cost_chart(variants: Mapping[str, Summary]) -> Markup:
    """Quality against cost, where at least two variants have a known cost."""
    priced = {
        name: (summary.cost_per_trial_usd * 1000, Point(name, summary.pass_rate, summary.interval))
        for name, summary in variants.items()
        if summary.cost_per_trial_usd is not None
    }
    if len(priced) < 2 or not any(cost for cost, _ in priced.values()):
        return Markup()
    x = _Axis([0, *(cost * 1.05 for cost, _ in priced.values())], LEFT + 16, 440 - RIGHT)
    y = _value_axis([point for _, point in priced.values()])
    lines = []
    for index, (cost, (name, rate, interval)) in enumerate(priced.values()):
        if rate is not None:
            hover = f"{_hover(name, rate, interval)}, {money(cost)} per 1,000 trials"
            dot = _Dot(x(cost), y(rate), y.span(interval), hover)
            lines.append(_Line([dot], index if len(priced) <= MOST_SERIES else 0))
    unknown = len(variants) - len(priced)
    left_out = f" Left out: {count(unknown, 'variant')} of unknown cost." if unknown else ""
    return _plot(
        title="Quality against cost",
        caption=f"Pass rate with its interval. Higher and further left is better.{left_out}",
        legend=list(priced) if len(priced) <= MOST_SERIES else [],
        lines=lines,
        x_ticks=x.labels(money),
        y_ticks=y.labels(percent),
        x_title="cost per 1,000 trials",
    )


def difference_chart(title: str, differences: Mapping[str, Difference]) -> Markup:
    """Paired differences as intervals around zero, worst first; of many, the largest."""
    if not differences:
        return Markup()
    largest = sorted(differences.items(), key=lambda item: -abs(item[1].delta))[:MOST_DIFFERENCES]
    rows = [
        difference_figure(f"{one_line(name, 60)} ({count(difference.cases, 'case')})", difference)
        for name, difference in sorted(largest, key=lambda item: item[1].delta)
    ]
    # Most parts are too small for a verdict, and a column of "can't tell" would drown the rest.
    rows = [replace(row, reading="", tone="plain") if row.tone == "open" else row for row in rows]
    html = macros("charts").differences(title, rows, len(differences) - len(rows))
    return Markup(visible(str(html)))


def _hover(name: str, rate: float, interval: Interval | None) -> str:
    return f"{name}: {percent(rate)} {percent_range(interval) if interval else ''}".strip()


def _value_axis(points: Sequence[Point]) -> _Axis:
    values = [number for point in points for number in (point.value, *(point.interval or ()))]
    return _Axis([v for v in values if v is not None and math.isfinite(v)], BOTTOM, TOP)


def _places(labels: Sequence[str], width: int) -> dict[str, float]:
    step = (width - LEFT - RIGHT) / max(len(labels), 1)
    return {label: round(LEFT + step * (index + 0.5), 1) for index, label in enumerate(labels)}


def _thinned(places: Mapping[str, float], width: int) -> list[tuple[float, str]]:
    """As many labels as fit side by side. Every point keeps its own in its hover text."""
    ticks = [(x, one_line(label, 16)) for label, x in places.items()]
    widest = max((len(label) for _, label in ticks), default=0) * CHAR_WIDTH + 14
    return ticks[:: math.ceil(len(ticks) * widest / (width - LEFT - RIGHT)) or 1]


def _plot(**parts: object) -> Markup:
    frame = {"left": LEFT, "bottom": BOTTOM, "height": HEIGHT}
    return Markup(visible(str(macros("charts").plot(frame=frame, **parts))))
