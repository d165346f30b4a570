"""A history as lines of text, Markdown, and HTML with charts."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from workbench.monitoring.alerts import cases_recur, changes_between_points
from workbench.monitoring.records import Alert, Trend, TrendPoint, by_series
from workbench.records.case import UNNAMED_SUITE, spelt_ids
from workbench.records.findings import Interval
from workbench.records.trial import Commit
from workbench.views.charts import MOST_SERIES, trend_chart
from workbench.views.templating import macros
from workbench.views.text import escape_markdown
from workbench.views.wording import count, listed, money, on_a_scale, one_line, percent

LATEST_RUNS = 10
MOST_FAILURES = 10
MOST_CHARTED = 400
MOST_SUITES = MOST_SCORES = 4
MOST_ALERTS = 12
MOST_WHISKERS = 40
NO_RUNS = "There is no history yet. Every run on a whole suite adds a point to it."


class SuiteView(NamedTuple):
    title: str
    charts: list[Markup]
    rows: list[tuple[TrendPoint, list[str], list[str]]]
    """The latest points, newest first, each with what changed just before it and its failures."""


def describe_point(point: TrendPoint) -> str:
    """Such as "2027-01-05 sha 4f1c9ab claude-sonnet-5-6 58/60 (96.7%)"."""
    agent = ", ".join(point.models) or point.variant.settings.get("model") or point.variant.name
    errors = f", {count(point.errors, 'error')}" if point.errors else ""
    passed = f"{point.passed:,}/{point.trials:,} ({percent(point.pass_rate)})"
    means = [f"{check} {on_a_scale(s.mean, s.scale)}" for check, s in point.scores.items()]
    tally = (
        ", ".join([*([passed] if point.pass_rate is not None else []), *means[:MOST_SCORES]])
        + errors
    )
    parts = [point.day, _sha(point.commit), agent, tally if point.trials else "could not run"]
    return one_line(" ".join(filter(None, parts)))


def describe_alert(alert: Alert) -> str:
    where = ", ".join(
        filter(None, [f"run {alert.run}" * (alert.run != alert.day), _sha(alert.commit)])
    )
    since = f"{'from' if alert.ended else 'since'} {alert.day}{where and f' ({where})'}"
    rates = f"{percent(alert.before)} → {percent(alert.after)}"
    if alert.score:
        rates = f"{alert.score} {alert.before:.3g} → {alert.after:.3g}"
    sentences = [
        f"{'Outage of' if alert.kind == 'outage' else 'Drop in'} {alert.variant} {since}: {rates}.",
        alert.evidence and f"{alert.evidence.capitalize()}.",
        f"Fell most: {listed(spelt_ids(alert.cases))}." if alert.cases else "",
        f"Changed in that run: {'; '.join(alert.changes)}." if alert.changes else "",
        f"Recovered in {alert.ended}." if alert.ended else "",
    ]
    return one_line(" ".join(filter(None, sentences)))


def render_text(trend: Trend, last: int = LATEST_RUNS) -> str:
    blocks = ["\n".join(_series_lines(points, last)) for points in _by_recency(trend)]
    alerts = "\n".join(map(describe_alert, trend.alerts))
    return "\n\n".join(filter(None, [*blocks, alerts or _all_clear(trend), _left_out(trend)]))


def render_markdown(trend: Trend) -> str:
    """The latest run of each series, and the alerts that go on."""
    latest = [points[-1] for points in _by_recency(trend)[-MOST_ALERTS:]]
    lines = [f"- {escape_markdown(f'{p.variant.name}: {describe_point(p)}')}" for p in latest]
    alerts = [f"> {escape_markdown(describe_alert(a))}" for a in trend.alerts if not a.ended]
    return "\n\n".join(["#### History", "\n".join(lines) or NO_RUNS, *alerts[-MOST_ALERTS:]]) + "\n"


def render_html(trend: Trend) -> Markup:
    suites = list(dict.fromkeys(point.suite for point in reversed(trend.points)))
    alerts = sorted(trend.alerts, key=lambda alert: alert.ended is None)[::-1]
    unseen = [
        f"{count(number, noun)} not shown here; to_frame() and alerts() have them all."
        for noun, number in (
            ("earlier alert", len(alerts) - MOST_ALERTS),
            ("older suite", len(suites) - MOST_SUITES),
        )
        if number > 0
    ]
    html: Markup = macros("history").history(
        [(alert, describe_alert(alert)) for alert in alerts[:MOST_ALERTS]],
        "" if alerts else _all_clear(trend),
        [_suite(trend, name) for name in suites[:MOST_SUITES]],
        " ".join([_left_out(trend), *unseen]).strip(),
    )
    return html


def _by_recency(trend: Trend) -> list[list[TrendPoint]]:
    place = {point.run: place for place, point in enumerate(trend.points)}
    return sorted(by_series(trend.points).values(), key=lambda points: place[points[-1].run])


def _series_lines(points: Sequence[TrendPoint], last: int) -> Iterator[str]:
    newest = points[-1]
    shown = f", the last {last}" if len(points) > last else ""
    size = f"{count(len(newest.counts), 'case')}, {count(len(points), 'run')}{shown}"
    yield one_line(f"{newest.variant.name}{_on(newest.suite)} ({size})")
    for point, changes in _with_changes(points, last):
        extras = [
            f"pass^{point.k} {percent(point.pass_hat_k)}" if (point.k or 0) > 1 else "",
            "" if point.cost_usd is None else money(point.cost_usd),
            f"run {one_line(point.run)}" if point.run != point.day else "",
        ]
        yield "  ".join(filter(None, [describe_point(point), *extras]))
        yield from (f"    changed: {one_line(change)}" for change in changes)
    for failure in newest.failures[:MOST_FAILURES]:
        word = "REGRESSED" if failure.case_id in newest.regressed else "FAIL"
        tally = f"{failure.passed}/{failure.trials}"
        yield f"  {word} {one_line(failure.case_id, 80)} {tally}: {one_line(failure.reason, 120)}"
    if len(newest.failures) > MOST_FAILURES:
        yield f"  and {len(newest.failures) - MOST_FAILURES:,} more"


def _with_changes(points: Sequence[TrendPoint], last: int) -> list[tuple[TrendPoint, list[str]]]:
    places = range(max(0, len(points) - last), len(points))
    recur = cases_recur(points)
    return [
        (points[i], changes_between_points(points[i - 1], points[i], cases=recur) if i else [])
        for i in places
    ]


def _all_clear(trend: Trend) -> str:
    runs = len({point.run for point in trend.points})
    if runs < 3:
        return "Too few runs to see a trend." if runs else NO_RUNS
    has_failed = any(own[-1].gate == "fail" for own in by_series(trend.points).values())
    yet = " The latest night failed its gate, but that is not yet a trend." * has_failed
    return f"No lasting drop in {count(runs, 'run')}.{yet}"


def _left_out(trend: Trend) -> str:
    kinds = [f"{count(number, 'run')} {why}" for why, number in trend.left_out.items()]
    return f"Left out: {listed(kinds)}." if kinds else ""


def _on(suite: str) -> str:
    return "" if suite == UNNAMED_SUITE else f" on {suite}"


def _sha(commit: Commit | None) -> str:
    return f"sha {commit.sha[:7]}{'-dirty' * commit.dirty}" if commit else ""


def _suite(trend: Trend, suite: str) -> SuiteView:
    points = [point for point in trend.points if point.suite == suite]
    series = [own for own in _by_recency(trend) if own[0].suite == suite][-MOST_SERIES:]
    labels = _labels(points)
    began = [alert for alert in trend.alerts if alert.suite == suite and alert.run in labels]

    def lines(
        value: Callable[[TrendPoint], float | None], whiskers: bool = False
    ) -> dict[str, list[tuple[str, float | None, Interval | None]]]:
        """Every line has every label, which keeps the labels in order of time."""
        charted = {own[0].variant.name: {point.run: point for point in own} for own in series}
        return {
            name: [
                (label, value(own[run]), own[run].interval if whiskers else None)
                if run in own
                else (label, None, None)
                for run, label in labels.items()
            ]
            for name, own in charted.items()
        }

    rates = lines(lambda point: point.pass_rate, len(points) <= MOST_WHISKERS)
    charts = (
        [trend_chart(rates, marked=_marks(began, labels, None))]
        if any(p.pass_rate is not None for p in points) or not points[-1].scores
        else []
    )
    for check, latest in list(points[-1].scores.items())[:MOST_SCORES]:
        means, write = lines(partial(_mean_of, check)), partial(on_a_scale, scale=latest.scale)
        charts.append(
            trend_chart(
                means, title=f"Mean {check}", marked=_marks(began, labels, check), write=write
            )
        )
    if (k := points[-1].k or 0) > 1:
        reliable = lines(lambda point: point.pass_hat_k if point.k == k else None)
        charts.append(trend_chart(reliable, title=f"pass^{k}: all {k} trials of a case pass"))
    if any(point.cost_usd for point in points):
        # An empty point with a range draws nothing, but starts the axis at zero.
        costs = lines(lambda point: point.cost_usd)
        costs = {name: [*own, (own[0][0], None, (0.0, 0.0))] for name, own in costs.items()}
        charts.append(trend_chart(costs, title="Cost of a run", write=money))
    place = {point.run: place for place, point in enumerate(points)}
    rows = [
        (point, changes, spelt_ids(failure.case_id for failure in point.failures))
        for own in series
        for point, changes in _with_changes(own, LATEST_RUNS)
    ]
    rows.sort(key=lambda row: -place[row[0].run])
    names = listed([own[0].variant.name for own in series], 3)
    size = f"{count(len(points[-1].counts), 'case')} · {count(len(place), 'run')}"
    return SuiteView(f"{names}{_on(suite)} · {size}", charts, rows[:LATEST_RUNS])


def _mean_of(check: str, point: TrendPoint) -> float | None:
    return point.scores[check].mean if check in point.scores else None


def _marks(began: Sequence[Alert], labels: dict[str, str], score: str | None) -> dict[str, str]:
    own = [alert for alert in began if alert.score == score][-MOST_ALERTS:]
    return {
        labels[run]: ", ".join(f"{alert.kind} ({alert.variant})" for alert in alerts)
        for run, alerts in groupby(own, key=lambda alert: alert.run)
    }


def _labels(points: Sequence[TrendPoint]) -> dict[str, str]:
    """By run: its day, numbered from the second run of a day."""
    seen: Counter[str] = Counter()
    labels = {}
    for run, day in list({point.run: point.day for point in points}.items())[-MOST_CHARTED:]:
        seen[day] += 1
        labels[run] = day if seen[day] == 1 else f"{day} #{seen[day]}"
    return labels
