"""Pass rates over time, with alerts on lasting drops."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.analysis.alerts import find_alerts
from workbench.experiments.monitoring.trend_points import points_on, recorded_points, stored_points
from workbench.experiments.monitoring.webhook import post_new_alerts
from workbench.formats.files import write_text
from workbench.formats.results.exports import exact_frame
from workbench.project import StrPath
from workbench.records.case import Case
from workbench.records.errors import InputError, suggest
from workbench.records.hashing import jsonable
from workbench.records.history import Alert, Trend, TrendPoint, by_series
from workbench.store.database import Store, store_path
from workbench.views import history as views

if TYPE_CHECKING:
    import pandas as pd

FIGURES = ("trials", "passed", "errors", "pass_rate", "k", "pass_hat_k", "cost_usd")
COLUMNS = (
    *("run", "at", "suite", "variant", "git_sha", "git_dirty", "model", "cases", *FIGURES),
    *("low", "high", "gate", "failures"),
)


class History:
    """One point for each variant in each run. In a notebook it displays as alerts and charts."""

    def __init__(self, trend: Trend, store: StrPath | None = None) -> None:
        self.trend = trend
        self._store = store

    def alerts(self) -> list[Alert]:
        """Every lasting drop and outage, oldest first. `ended` is None for those that go on."""
        return list(self.trend.alerts)

    def post_alerts(self, url: str) -> list[Alert]:
        """Post the alerts that still go on to a webhook, each only once. Returns those posted."""
        return post_new_alerts(self.trend.alerts, url, self._store)

    def to_frame(self) -> pd.DataFrame:
        rows = list(map(_row, self.trend.points))
        return exact_frame({column: [row[column] for row in rows] for column in COLUMNS})

    def to_dict(self) -> dict[str, Any]:
        return {
            "runs": list(map(_row, self.trend.points)),
            "alerts": jsonable(self.trend.alerts),
            "left_out": dict(self.trend.left_out),
        }

    def to_html(self, path: StrPath) -> Path:
        """Write one page that works offline."""
        return write_text(path, views.render_page(self.trend))

    def to_markdown(self) -> str:
        return views.render_markdown(self.trend)

    def __len__(self) -> int:
        return len(self.trend.points)

    def _repr_html_(self) -> str:
        return views.render_fragment(self.trend)

    def __repr__(self) -> str:
        return views.render_text(self.trend)


def history(
    source: Any = None,
    *,
    store: StrPath | None = None,
    variant: str | None = None,
    cases: Iterable[Case] | None = None,
    columns: Mapping[str, str] | None = None,
) -> History:
    """The store's runs over time; or those of a file or DataFrame of trials, night by night.

    `variant` keeps one agent's runs, and `cases` those of the suite that these cases make up.
    In a file, the `trial` column names the night; `columns` maps our field names to its own.
    """
    points: Sequence[TrendPoint] = []
    left_out: dict[str, int] = {}
    if source is not None:
        points = recorded_points(source, columns or {})
    elif store is not None or store_path().exists():
        with Store(store, create=False) as opened:
            points, left_out = stored_points(opened, variant)
    trend = Trend(points, find_alerts(points), left_out)
    if variant is not None:
        names = dict.fromkeys(point.variant.name for point in points)
        if variant not in names and not left_out:
            raise InputError(f"No run has a variant {variant!r}. {suggest(variant, names)}")
        points = [point for point in points if point.variant.name == variant]
    if cases is not None:
        points = points_on(list(cases), points)
    return History(narrowed(trend, points), store)


def narrowed(trend: Trend, points: Sequence[TrendPoint]) -> Trend:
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
        "gate": point.gate,
        "failures": [count.case_id for count in point.failures],
    }
