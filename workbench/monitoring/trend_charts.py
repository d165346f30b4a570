"""What the charts of one suite's history show, for both SVG and plotly."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from workbench.monitoring.records import Trend, TrendPoint, by_recency, latest_measure
from workbench.records.case import spelt_ids
from workbench.records.errors import InputError
from workbench.records.findings import Interval
from workbench.views.chart_data import MOST_SERIES, Dot, Line, LineChart, ticks
from workbench.views.wording import count, listed, money, on_a_scale, one_line, percent

PASS_RATE, PASS_HAT_K, COST = "pass_rate", "pass_k", "cost"
SCORE = "score "
"""Before a score's name, in the kind of its chart."""
MOST_CHARTED = 400
MOST_WHISKERS = 40
MOST_IN_A_CAPTION = 4
Reading = tuple[float | None, Interval | None]
Marks = Mapping[tuple[str, str], str]
"""By run and variant: what began there."""


def charted_series(trend: Trend, suite: str) -> list[list[TrendPoint]]:
    """Those of the variants that ran last."""
    return [own for own in by_recency(trend.points) if own[0].suite == suite][-MOST_SERIES:]


def charts_of(trend: Trend, suite: str) -> dict[str, LineChart]:
    """By kind: the pass rate, each score by its name, pass^k and the cost, where there is any."""
    series = charted_series(trend, suite)
    points = [point for point in trend.points if point.suite == suite]
    latest, chart = latest_measure(points), partial(_chart, series, _labels(points))
    began = [alert for alert in trend.alerts if alert.suite == suite]
    breaks = {key: note for own in series for key, note in _breaks(own)}

    def marks(score: str | None) -> Marks:
        own = (alert for alert in began if alert.score == score and alert.kind == "drop")
        return {(alert.run, alert.variant): "a drop began" for alert in own} | breaks

    charts = {}
    if any(point.pass_rate is not None for point in points) or not latest.scores:
        has_whiskers = len(points) <= MOST_WHISKERS
        charts[PASS_RATE] = chart(
            "Pass rate", lambda p: (p.pass_rate, p.interval if has_whiskers else None), marks(None)
        )
    for check, score in latest.scores.items():
        write = partial(on_a_scale, scale=score.scale)
        charts[SCORE + check] = chart(f"Mean {check}", partial(_mean, check), marks(check), write)
    if (k := latest.k or 0) > 1:
        title = f"pass^{k}: all {k} trials of a case pass"
        charts[PASS_HAT_K] = chart(title, lambda p: (p.pass_hat_k if p.k == k else None, None), {})
    if any(point.cost_usd for point in points):
        charts[COST] = chart("Cost of a run", lambda p: (p.cost_usd, None), {}, money, [0])
    return charts


def chosen_chart(trend: Trend, kind: str | None, score: str | None) -> LineChart:
    """See `History.plot`. Its title names the suite where the history has several."""
    if kind is not None and score is not None:
        raise InputError("Give a kind of plot or score=, and not both.")
    if not trend.points:
        return LineChart("Pass rate", "There is no history yet.", [], {}, ticks([], percent))
    suite = trend.points[-1].suite
    charts = charts_of(trend, suite)
    wanted = SCORE + score if score is not None else next(iter(charts)) if kind is None else kind
    if wanted not in charts:
        choices = (f"score={k.removeprefix(SCORE)!r}" if SCORE in k else repr(k) for k in charts)
        what = f"plot {kind!r:.80}" if score is None else f"score {score!r:.80}"
        raise InputError(f"This history has no {what}. It has {', '.join(choices)}.")
    chart = charts[wanted]
    is_alone = all(point.suite == suite for point in trend.points)
    return chart if is_alone else replace(chart, title=f"{chart.title}, on {suite}")


def _mean(check: str, point: TrendPoint) -> Reading:
    return point.scores[check].mean if check in point.scores else None, None


def _breaks(series: Sequence[TrendPoint]) -> Iterator[tuple[tuple[str, str], str]]:
    """The nights on which cases first regressed, or else the gate began to fail."""
    broken, was_failing = set[str](), False
    for point in (point for point in series if point.ruling.gate and not point.outage):
        key, is_failing = (point.run, point.variant.name), point.ruling.gate == "fail"
        if new := set(point.regressed) - broken:
            yield key, f"{count(len(new), 'case')} regressed"
        elif is_failing and not was_failing and not point.ruling.regressed:
            yield key, "the gate failed"
        broken = {*point.regressed, *broken.intersection(point.ruling.unsettled)}
        was_failing = is_failing


def _chart(
    series: Sequence[Sequence[TrendPoint]],
    labels: Mapping[str, str],
    title: str,
    read: Callable[[TrendPoint], Reading],
    marks: Marks,
    write: Callable[[float], str] = percent,
    also_on_the_axis: Sequence[float] = (),
) -> LineChart:
    places = {run: place for place, run in enumerate(labels)}
    lines, rings, gaps = [], [], []
    for index, own in enumerate(series):
        name, dots = own[0].variant.name, []
        for point in (point for point in own if point.run in places):
            x, label, note = places[point.run], labels[point.run], marks.get((point.run, name), "")
            value, interval = read(point)
            if point.outage:
                dots.append(Dot(x, None, None, _hover(point, "outage", point.outage)))
                gaps.append((x, label))
            elif value is not None:
                spread = f" [{write(interval[0])}, {write(interval[1])}]" if interval else ""
                hover = _hover(point, write(value) + spread, note)
                dots.append(Dot(x, value, interval, hover, marked=bool(note)))
                if note:
                    rings.append((x, f"◎ {label}: {note}{f' ({name})' * (len(series) > 1)}."))
        lines.append(Line(name, dots, index))
    caption = [note for _, note in sorted(rings)[-MOST_IN_A_CAPTION:]]
    if gaps:
        newest_first = [label for _, label in sorted(set(gaps), reverse=True)]
        caption.append(f"▮ Outage: {listed(newest_first, MOST_IN_A_CAPTION)}.")
    ends = (end for line in lines for dot in line.dots for end in (dot.y, *(dot.interval or ())))
    return LineChart(
        title,
        " ".join(caption),
        lines,
        dict(enumerate(labels.values())),
        ticks([*ends, *also_on_the_axis], write),
        legend=[line.name for line in lines] if lines[1:] else [],
    )


def _hover(point: TrendPoint, reading: str, note: str) -> str:
    regressed = listed(spelt_ids(point.regressed))
    lines = [
        f"{point.variant.name}, {point.day}: {reading}",
        f"run {point.run}" * (point.run != point.day),
        f"commit {point.commit.sha[:7]}" if point.commit else "",
        f"regressed: {regressed}" if regressed and not point.outage else note,
        f"{count(point.errors, 'error')}, counted as not passed"
        * (point.errors > 0 and not point.outage),
    ]
    return "\n".join(one_line(line, 200) for line in lines if line)


def _labels(points: Sequence[TrendPoint]) -> dict[str, str]:
    """By run: its day, numbered from the second run of a day."""
    seen: Counter[str] = Counter()
    labels = {}
    for run, day in list({point.run: point.day for point in points}.items())[-MOST_CHARTED:]:
        seen[day] += 1
        labels[run] = day if seen[day] == 1 else f"{day} #{seen[day]}"
    return labels
