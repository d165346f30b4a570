"""A history as lines of text, Markdown, and HTML with charts."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from markupsafe import Markup

from workbench.monitoring.alerts import cases_recur, changes_between_points
from workbench.monitoring.records import Alert, Trend, TrendPoint, by_recency, latest_measure
from workbench.monitoring.trend_charts import SCORE, charted_series, charts_of
from workbench.records.case import UNNAMED_SUITE, spelt_ids
from workbench.records.trial import Commit
from workbench.views.chart_data import LineChart
from workbench.views.templating import macros
from workbench.views.text import escape_markdown
from workbench.views.wording import (
    Tone,
    count,
    listed,
    money,
    on_a_scale,
    one_line,
    percent,
    sentence,
)

LATEST_RUNS = 10
MOST_FAILURES = 10
MOST_SUITES = MOST_SCORES = 4
MOST_ALERTS = 12
NO_RUNS = "There is no history yet. Every run on a whole suite adds a point to it."


class Notice(NamedTuple):
    """A line above the charts."""

    tone: Tone
    text: str
    alert_kind: str = ""


class SuiteView(NamedTuple):
    title: str
    charts: list[LineChart]
    rows: list[tuple[TrendPoint, list[str], dict[str, list[str]]]]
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
    if point.outage:
        lost = f"{point.passed:,}/{point.trials:,}{errors}" if point.trials else "could not run"
        tally = f"outage ({lost}): {one_line(point.outage, 200)}"
    return one_line(" ".join(filter(None, [point.day, _sha(point.commit), agent, tally])))


def describe_alert(alert: Alert) -> str:
    where = ", ".join(
        filter(None, [f"run {alert.run}" * (alert.run != alert.day), _sha(alert.commit)])
    )
    since = f"{'from' if alert.ended else 'since'} {alert.day}{where and f' ({where})'}"
    rates = f"{percent(alert.before)} → {percent(alert.after)}"
    if alert.score:
        rates = f"{alert.score} {alert.before:.3g} → {alert.after:.3g}"
    if alert.check:
        rates = f"{alert.check} {rates}, in cases that already failed another check"
    evidence = sentence(alert.evidence[:1].upper() + alert.evidence[1:]) * bool(alert.evidence)
    sentences = [
        f"Outage of {alert.variant} {since}."
        if alert.kind == "outage"
        else f"Drop in {alert.variant} {since}: {rates}.",
        f"Fell most: {listed(spelt_ids(alert.cases))}." if alert.cases else "",
        evidence,
        f"Changed in that run: {'; '.join(alert.changes)}." if alert.changes else "",
        f"Ended with {alert.ended}." if alert.ended else "",
    ]
    return one_line(" ".join(filter(None, sentences)))


def render_text(trend: Trend, last: int = LATEST_RUNS) -> str:
    blocks = ["\n".join(_series_lines(points, last)) for points in by_recency(trend.points)]
    notices = "\n".join(notice.text for notice in reversed(_notices(trend)))
    return "\n\n".join(filter(None, [*blocks, notices, _left_out(trend)]))


def render_markdown(trend: Trend) -> str:
    """The latest run of each series, and what is wrong now."""
    latest = [points[-1] for points in by_recency(trend.points)[-MOST_ALERTS:]]
    lines = [f"- {escape_markdown(f'{p.variant.name}: {describe_point(p)}')}" for p in latest]
    notices = [f"> {escape_markdown(n.text)}" for n in _notices(trend) if n.tone != "plain"]
    return "\n\n".join(["#### History", "\n".join(lines) or NO_RUNS, *notices[:MOST_ALERTS]]) + "\n"


def render_html(trend: Trend) -> Markup:
    suites = list(dict.fromkeys(point.suite for point in reversed(trend.points)))
    notices = _notices(trend)
    unseen = [
        f"{count(number, noun)} not shown here; to_frame() and alerts() have them all."
        for noun, number in (
            ("earlier alert", len(notices) - MOST_ALERTS),
            ("older suite", len(suites) - MOST_SUITES),
        )
        if number > 0
    ]
    html: Markup = macros("history").history(
        notices[:MOST_ALERTS],
        [_suite(trend, name) for name in suites[:MOST_SUITES]],
        " ".join([_left_out(trend), *unseen]).strip(),
    )
    return html


def _notices(trend: Trend) -> list[Notice]:
    """What is wrong now, and then the alerts that have ended; of each, the newest first."""
    alerts = [
        Notice(
            "plain" if alert.ended else "open" if alert.kind == "outage" else "bad",
            describe_alert(alert),
            alert.kind,
        )
        for alert in sorted(trend.alerts, key=lambda alert: alert.ended is None)[::-1]
    ]
    lasting = {
        (alert.suite, alert.variant, alert.kind) for alert in trend.alerts if not alert.ended
    }
    latest = [
        notice
        for series in reversed(by_recency(trend.points))
        for kind, notice in _latest_trouble(series, trend.points[-1].run)
        if (series[0].suite, series[0].variant.name, kind) not in lasting
    ]
    return [*latest, *alerts] or [Notice("plain", _all_clear(trend))]


def _latest_trouble(series: Sequence[TrendPoint], last_run: str) -> Iterator[tuple[str, Notice]]:
    """Each with the kind of alert that would say the same. An old study's outage is no news."""
    newest, name = series[-1], one_line(series[-1].variant.name)
    if newest.outage and (newest.role != "study" or newest.run == last_run):
        said = f"The latest run of {name} was an outage: {one_line(newest.outage, 300)}"
        yield "outage", Notice("open", sentence(said))
    nights = [point for point in reversed(series) if point.ruling.gate and not point.outage]
    if not nights or (ruling := nights[0].ruling).gate == "pass":
        return
    if ruling.regressed and not nights[0].regressed:  # accepted since
        return
    streak = list(takewhile(lambda point: point.ruling.gate == ruling.gate, nights))
    when = (
        f"{len(streak)} nights running, since {streak[-1].day}"
        if streak[1:]
        else f"on {streak[0].day}"
    )
    did = "failed" if ruling.gate == "fail" else "was undecided"
    said = ": ".join(
        filter(None, [f"The gate of {name} {did} {when}", one_line(ruling.reason, 300)])
    )
    yield "drop", Notice("bad" if ruling.gate == "fail" else "open", sentence(said))


def _all_clear(trend: Trend) -> str:
    runs = len({point.run for point in trend.points if not point.outage})
    if runs < 3:
        return "Too few runs to see a trend." if runs else NO_RUNS
    return f"No lasting drop in {count(runs, 'run')}."


def _series_lines(points: Sequence[TrendPoint], last: int) -> Iterator[str]:
    newest = points[-1]
    shown = f", the last {last}" if len(points) > last else ""
    yield one_line(f"{newest.variant.name}{_on(newest.suite)} ({_size(points, ', ')}{shown})")
    for point, changes in _with_changes(points, last):
        extras = [
            f"pass^{point.k} {percent(point.pass_hat_k)}" if (point.k or 0) > 1 else "",
            "" if point.cost_usd is None else money(point.cost_usd),
            f"run {one_line(point.run)}" if point.run != point.day else "",
        ]
        yield "  ".join(filter(None, [describe_point(point), *extras]))
        yield from (f"    changed: {one_line(change)}" for change in changes)
    counts = {own.case_id: own for own in newest.counts}
    cases = [(state, counts[c]) for state, ids in _not_passed(newest).items() for c in ids]
    for state, case in cases[:MOST_FAILURES]:
        word = {"failed": "FAIL", "errors": "ERROR"}.get(state, state.upper())
        tally = f"{case.passed}/{case.trials}"
        yield f"  {word} {one_line(case.case_id, 80)} {tally}: {one_line(case.reason, 120)}"
    if len(cases) > MOST_FAILURES:
        yield f"  and {len(cases) - MOST_FAILURES:,} more"


def _not_passed(point: TrendPoint) -> dict[str, list[str]]:
    """Case ids by state, the worst first. An outage's errors say nothing of its cases."""
    states = dict.fromkeys(point.accepted, "accepted") | dict.fromkeys(point.regressed, "regressed")
    found: dict[str, list[str]] = {"regressed": [], "failed": [], "accepted": [], "errors": []}
    for case in point.failures:
        found[states.get(case.case_id, "failed")].append(case.case_id)
    if not point.outage:
        found["errors"] = [case.case_id for case in point.counts if case.errors and not case.failed]
    return {state: ids for state, ids in found.items() if ids}


def _with_changes(points: Sequence[TrendPoint], last: int) -> list[tuple[TrendPoint, list[str]]]:
    """Against the last run that was no outage."""
    recur = cases_recur(points)
    return [
        (point, changes_between_points(latest_measure(points[:i]), point, cases=recur) if i else [])
        for i, point in list(enumerate(points))[-last:]
    ]


def _size(points: Sequence[TrendPoint], between: str) -> str:
    cases, runs = len(latest_measure(points).counts), len({point.run for point in points})
    return between.join([*([count(cases, "case")] if cases else []), count(runs, "run")])


def _left_out(trend: Trend) -> str:
    kinds = [f"{count(number, 'run')} {why}" for why, number in trend.left_out.items()]
    return f"Left out: {listed(kinds)}." if kinds else ""


def _on(suite: str) -> str:
    return "" if suite == UNNAMED_SUITE else f" on {suite}"


def _sha(commit: Commit | None) -> str:
    return f"sha {commit.sha[:7]}{'-dirty' * commit.dirty}" if commit else ""


def _suite(trend: Trend, suite: str) -> SuiteView:
    points = [point for point in trend.points if point.suite == suite]
    series = charted_series(trend, suite)
    place = {point.run: place for place, point in enumerate(points)}
    rows = [
        (point, changes, {state: spelt_ids(ids) for state, ids in _not_passed(point).items()})
        for own in series
        for point, changes in _with_changes(own, LATEST_RUNS)
    ]
    rows.sort(key=lambda row: -place[row[0].run])
    names = listed([own[0].variant.name for own in series], 3)
    charts = charts_of(trend, suite)
    left_out = [kind for kind in charts if kind.startswith(SCORE)][MOST_SCORES:]
    return SuiteView(
        f"{names}{_on(suite)} · {_size(points, ' · ')}",
        [chart for kind, chart in charts.items() if kind not in left_out],
        rows[:LATEST_RUNS],
    )
