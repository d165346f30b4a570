"""What each chart of dots and lines shows, worked out once for both SVG and plotly."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from workbench.records.findings import Findings, Interval
from workbench.views.chart_rows import Doubts, Measure, quality
from workbench.views.wording import count, listed, money, percent, percent_range

MOST_SERIES = 5
"""There are so many colours, and as many shapes."""
MOST_NAMED = 15
MOST_KS = 20
Points = Mapping[str, Sequence[tuple[str, float | None, Interval | None]]]
"""For each line of a trend, by its name: a label, the value there, and the value's interval."""


@dataclass(frozen=True, slots=True)
class Dot:
    x: float
    y: float | None
    """None is a gap in the line."""
    interval: Interval | None
    hover: str
    marked: bool = False


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    dots: Sequence[Dot]
    series: int
    """Which colour and shape it has."""
    dashed: bool = False


@dataclass(frozen=True, slots=True)
class LineChart:
    title: str
    caption: str
    lines: Sequence[Line]
    x_ticks: Mapping[float, str]
    y_ticks: Mapping[float, str]
    """The first and the last are the ends of the axis."""
    legend: Sequence[str] = ()
    x_title: str = ""


def shape_of(series: int) -> int:
    """When the colours come round again, they do so with other shapes."""
    return (series + series // MOST_SERIES) % MOST_SERIES


def ticks(values: Iterable[float | None], write: Callable[[float], str]) -> dict[float, str]:
    """Round values that cover these, each with its label."""
    known = [value for value in values if value is not None and math.isfinite(value)]
    low, high = min(known, default=0), max(known, default=1)
    if high - low < 1e-9:
        low, high = min(low, 0), max(high, 0) if low else 1
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(power * n for n in (1, 2, 5, 10) if power * n * 5 >= high - low - 1e-12)
    first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
    return {n * step: write(n * step).replace(".0%", "%") for n in range(first, last + 1)}


def trend(
    series: Points, title: str, notes: Mapping[str, str], write: Callable[[float], str]
) -> LineChart:
    """A line passes over a label where it has no value, unless a note there says why."""
    points = [point for own in series.values() for point in own]
    places = {label: x for x, label in enumerate(dict.fromkeys(point[0] for point in points))}
    lines = []
    for index, (name, own) in enumerate(series.items()):
        dots = []
        for label, value, interval in own:
            is_noted = label in notes and (len(series) == 1 or name in notes[label])
            note = f": {notes[label]}" if is_noted else ""
            if value is not None and math.isfinite(value):
                spread = f" [{write(interval[0])}, {write(interval[1])}]" if interval else ""
                hover = f"{name}, {label}: {write(value)}{spread}{note}"
                dots.append(Dot(places[label], value, interval, hover, is_noted))
            elif is_noted:
                dots.append(Dot(places[label], None, None, f"{name}, {label}{note}"))
        lines.append(Line(name, dots, index))
    gaps = {dot.x for line in lines for dot in line.dots if dot.y is None}
    return LineChart(
        title,
        "; ".join(f"{'▮' if places.get(at) in gaps else '◎'} {at}: {notes[at]}" for at in notes),
        lines,
        {x: label for label, x in places.items()},
        ticks((end for _, value, ends in points for end in (value, *(ends or ()))), write),
        legend=list(series) if len(series) > 1 else [],
    )


def is_of_the_suite(findings: Findings) -> bool:
    """Whether the variants' own rates are fair, and not of cases picked for how they went."""
    on_failing = any(found.scope == "failing cases" for found in findings.comparisons)
    return findings.record.study != "regressions" and not on_failing


def _series(findings: Findings, variant: str, shown: Iterable[str]) -> int:
    """Where there are colours enough, a variant has the same one in every chart."""
    return list(findings.variants if len(findings.variants) <= MOST_SERIES else shown).index(
        variant
    )


def pass_k(findings: Findings) -> LineChart | None:
    """pass@k rising and pass^k falling; of many variants, the best few."""
    doubts = Doubts(findings)
    repeated = {name: own for name, own in findings.variants.items() if len(own.pass_at_k) > 1}
    unknown = [name for name in repeated if doubts.of(name).hides_the_figure]
    known = [name for name in repeated if name not in unknown]
    best = sorted(known, key=lambda name: -(repeated[name].pass_rate or 0))[:MOST_SERIES]
    if not best or not is_of_the_suite(findings):
        return None
    shown = {name: own for name, own in repeated.items() if name in best}
    every = range(1, max(max(own.pass_at_k) for own in shown.values()) + 1)
    ks = sorted({*every[:: math.ceil(len(every) / MOST_KS)], every[-1]})
    lines = []
    for name, own in shown.items():
        for sign, rates, intervals in (
            ("@", own.pass_at_k, own.pass_at_k_interval),
            ("^", own.pass_hat_k, own.pass_hat_k_interval),
        ):
            dots = []
            for k in filter(rates.__contains__, ks):
                doubt = doubts.over_k(name, sign, k)
                reach = (rates[k], rates[k] + doubt.share) if doubt.share else None
                hover = f"{name}, pass{sign}{k}: {percent(rates[k])} {percent_range(intervals[k])}"
                hover += f", or up to {percent(reach[1])} but for {doubt.words}" if reach else ""
                dots += [] if doubt.hides_the_figure else [Dot(k, rates[k], reach, hover)]
            lines.append(Line(name, dots, _series(findings, name, shown), dashed=sign == "@"))
    ends = [end for line in lines for dot in line.dots for end in dot.interval or [dot.y or 0]]
    caption = [
        "Dashed: pass@k, at least one try passes. Solid: pass^k, every try passes.",
        "A bar reaches as far as errors could raise it." * any(s.errors for s in shown.values()),
        f"The best {len(shown)} of {len(known)} variants." * (len(shown) < len(known)),
        f"Unknown for errors: {listed(unknown)}." * bool(unknown),
    ]
    return LineChart(
        "Reliability over k tries",
        " ".join(filter(None, caption)),
        lines,
        {k: str(k) for k in ks},
        ticks([max(0, min(ends) - 0.05), min(1, max(ends) + 0.05)], percent),
        legend=list(shown),
        x_title="tries at a case (k)",
    )


def cost(findings: Findings, measure: Measure) -> LineChart | None:
    """Quality against cost, where both are known of at least two variants."""
    rows = quality(findings, measure)
    prices = {
        name: summary.cost_per_trial_usd * 1000
        for name, summary in findings.variants.items()
        if summary.cost_per_trial_usd is not None and rows[name].point is not None
    }
    if len(prices) < 2 or not any(prices.values()) or not is_of_the_suite(findings):
        return None
    are_few, lines = len(prices) <= MOST_NAMED, []
    for name, price in prices.items():
        row = rows[name]
        told = (f"{name}: {row.value} {row.range}", f"{money(price)} per 1,000 trials", row.caveat)
        dot = Dot(price, row.point, row.interval, ", ".join(filter(None, told)))
        lines.append(Line(name, [dot], _series(findings, name, prices) if are_few else 0))
    unknown = len(rows) - len(prices)
    left_out = f" Left out: {count(unknown, 'variant')} of unknown cost or quality." * bool(unknown)
    way = "Higher" if measure.scale[0] < measure.scale[1] else "Lower"
    return LineChart(
        "Quality against cost",
        f"{measure.title} with its interval. {way} and further left is better.{left_out}",
        lines,
        ticks([0, max(prices.values()) * 1.05], lambda usd: money(usd).removesuffix(".00")),
        ticks((end for name in prices for end in rows[name].interval or ()), measure.write),
        legend=list(prices) if are_few else [],
        x_title="cost per 1,000 trials",
    )
