"""What each chart shows, worked out once for both the SVG charts and the plotly ones."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from workbench.records.findings import Interval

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
    rings = {dot.x for line in lines for dot in line.dots if dot.marked}
    return LineChart(
        title,
        "; ".join(f"{'◎' if places.get(at) in rings else '▮'} {at}: {notes[at]}" for at in notes),
        lines,
        {x: label for label, x in places.items()},
        ticks((end for _, value, ends in points for end in (value, *(ends or ()))), write),
        legend=list(series) if len(series) > 1 else [],
    )
