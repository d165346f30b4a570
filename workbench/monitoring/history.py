"""Pass rates and scores over time, with alerts on lasting drops."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from workbench.formats.cases.dataset import Cases, Dataset
from workbench.formats.results.exports import exact_frame
from workbench.monitoring import views
from workbench.monitoring.alerts import find_alerts, with_hidden_outages
from workbench.monitoring.queries import add_posted_alerts, posted_alerts
from workbench.monitoring.records import Alert, Trend, TrendPoint, by_series
from workbench.monitoring.trend_charts import chosen_chart
from workbench.monitoring.trend_points import points_on, recorded_points, stored_points
from workbench.project import StrPath
from workbench.records.errors import CallError, InputError, suggest
from workbench.records.hashing import digest, jsonable
from workbench.records.secrets import Redactor
from workbench.store.codec import dump
from workbench.store.database import Store, store_path
from workbench.views.shown import Shown
from workbench.views.wording import web_address

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

FIGURES = ("trials", "passed", "errors", "pass_rate", "k", "pass_hat_k", "cost_usd")
COLUMNS = (
    *("run", "at", "suite", "variant", "git_sha", "git_dirty", "model", "cases", *FIGURES),
    *("low", "high", "gate", "failures", "regressed", "outage"),
)
TIMEOUT_S = 15


class History(Shown):
    """One point for each variant in each run. In a notebook it displays as alerts and charts."""

    def __init__(self, trend: Trend, store: StrPath | None = None) -> None:
        self.trend = trend
        self._store = store

    def alerts(self) -> list[Alert]:
        """Every lasting drop and outage, oldest first. `ended` is None for those that go on."""
        return list(self.trend.alerts)

    def post_alerts(self, url: str) -> list[Alert]:
        """Post the alerts that still go on to a webhook, each only once, and return those posted.

        Args:
            url: The webhook's address. It gets JSON with `text` and `alerts`.
        """
        return post_new_alerts(self.trend.alerts, url, self._store)

    def plot(self, kind: str | None = None, *, score: str | None = None) -> go.Figure:
        """Draw the trend of the suite that ran last as a plotly figure, with a line per variant.

        Hovering names the run. An outage is a gap, and a ring marks where a break or drop began.

        Args:
            kind: "pass_rate", "pass_k" (pass^k) or "cost". By default the pass rate, or the first
                score where the suite has scores alone.
            score: The name of a check that gives numbers, to draw its mean in place of a `kind`.
        """
        from workbench.views.plots.lines import line_plot

        return line_plot(chosen_chart(self.trend, kind, score))

    def to_frame(self) -> pd.DataFrame:
        """One row for each variant in each run. An outage has its cause, and no rates."""
        rows = list(map(_row, self.trend.points))
        columns = {column: [row[column] for row in rows] for column in COLUMNS}
        for check in dict.fromkeys(check for row in rows for check in row["scores"]):
            columns[f"score.{check}"] = [row["scores"].get(check) for row in rows]
        return exact_frame(columns)

    def to_dict(self) -> dict[str, Any]:
        """The `runs`, the `alerts`, and how many runs were `left_out`, as JSON data."""
        return {
            "runs": list(map(_row, self.trend.points)),
            "alerts": jsonable(self.trend.alerts),
            "left_out": dict(self.trend.left_out),
        }

    def to_markdown(self) -> str:
        """The latest run of each variant, and what is wrong now."""
        return views.render_markdown(self.trend)

    def __len__(self) -> int:
        return len(self.trend.points)

    def _text(self) -> str:
        return views.render_text(self.trend)

    def _html(self) -> str:
        return views.render_html(self.trend)

    def _title(self) -> str:
        return "History"


def history(
    source: Any = None,
    *,
    store: StrPath | None = None,
    variant: str | None = None,
    cases: Cases | None = None,
    suite: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> History:
    """The store's runs over time; or those of a file or DataFrame of trials, night by night.

    Args:
        source: Trials recorded elsewhere, whose `trial` column names the night. By default,
            the runs in the store.
        store: The store's path. By default, data/results.db under the project's root.
        variant: Keep only this agent's runs.
        cases: Keep only the runs on the suite that these cases were loaded as.
        suite: Keep only the runs on the suite of this name.
        columns: Which field each of the source's columns is, as in {"night": "trial"}.
    """
    points: Sequence[TrendPoint] = []
    left_out: dict[str, int] = {}
    on_cases = None
    if source is not None:
        points = recorded_points(source, columns or {})
    elif store is not None or store_path().exists():
        with Store(store, create=False) as opened:
            points, left_out = stored_points(opened, variant)
            if cases is not None:
                given = cases if isinstance(cases, Dataset) else Dataset(cases)
                on_cases = {point.suite for point in points_on(opened, given, points)}
    alerts = find_alerts(points)
    trend = Trend(with_hidden_outages(points, alerts), alerts, left_out)
    if variant is not None:
        if not left_out:
            _refuse_unknown("variant", variant, [point.variant.name for point in points])
        points = [point for point in points if point.variant.name == variant]
    if suite is not None:
        _refuse_unknown("suite", suite, [point.suite for point in trend.points])
        points = [point for point in points if point.suite == suite]
    elif on_cases is not None:
        points = [point for point in points if point.suite in on_cases]
    return History(only_series_of(trend, points), store)


def _refuse_unknown(kind: str, name: str, known: Sequence[str]) -> None:
    if name not in known:
        raise InputError(f"No run has a {kind} {name!r}. {suggest(name, dict.fromkeys(known))}")


def only_series_of(trend: Trend, points: Sequence[TrendPoint]) -> Trend:
    """Only the series, each one variant on one suite, that these points belong to."""
    kept = by_series(points)
    return Trend(
        [point for point in trend.points if (point.suite, point.variant.name) in kept],
        [alert for alert in trend.alerts if (alert.suite, alert.variant) in kept],
        trend.left_out,
    )


def _row(point: TrendPoint) -> dict[str, Any]:
    low, high = point.interval or (None, None)
    return {
        "run": point.run,
        "at": point.at,
        "suite": point.suite,
        "variant": point.variant.name,
        "git_sha": point.commit and point.commit.sha,
        "git_dirty": point.commit and point.commit.dirty,
        "model": ", ".join(point.models) or None,
        "cases": len(point.counts),
        **{figure: getattr(point, figure) for figure in FIGURES},
        "low": low,
        "high": high,
        "gate": point.ruling.gate,
        "outage": point.outage or None,
        "regressed": point.regressed,
        "scores": {check: score.mean for check, score in point.scores.items()},
        "failures": [count.case_id for count in point.failures],
    }


def post_new_alerts(alerts: Sequence[Alert], url: str, store: StrPath | None) -> list[Alert]:
    """The store remembers what was delivered, so a failed post is made again next time."""
    if not web_address(url):
        raise InputError("The webhook's URL must start with https:// or http://.")
    keyed = {
        digest([url, a.kind, a.variant, a.run, *filter(None, [a.score])]): a
        for a in alerts
        if a.ended is None
    }
    if not keyed:
        return []
    with Store(store) as opened:
        posted = posted_alerts(opened)
        new = {key: alert for key, alert in keyed.items() if key not in posted}
        if new:
            _post(list(new.values()), url)
            add_posted_alerts(opened, new)
    return list(new.values())


def _post(alerts: Sequence[Alert], url: str) -> None:
    """A webhook's URL is its key, so no message quotes it."""
    import httpx2

    # Slack reads <!channel> as a mention.
    text = html.escape("\n".join(map(views.describe_alert, alerts)), quote=False)
    body = dump(Redactor()({"text": text, "alerts": jsonable(alerts)}))
    headers = {"content-type": "application/json"}
    try:
        answer = httpx2.post(url, content=body, headers=headers, timeout=TIMEOUT_S)
        problem = "" if answer.is_success else f"answered {answer.status_code}"
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        problem = f"could not be reached ({type(error).__name__})"
    if problem:
        raise CallError(f"The webhook {problem}. Check its URL; the alerts will be posted again.")
