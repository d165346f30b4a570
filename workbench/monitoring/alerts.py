"""Alerts from a history: where each lasting drop began, and whether it was an outage."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np

from workbench.analysis.changes import Conditions, changed_conditions
from workbench.monitoring.breaks import find_breaks
from workbench.monitoring.records import Alert, TrendPoint, by_series, latest_measure
from workbench.records.trial import Scale, on_scale
from workbench.stats.drops import Drop, find_drops
from workbench.stats.intervals import Floats, Ints

Points = Sequence[TrendPoint]

SMALLEST_OUTAGE = 0.05
"""A rise in the share of errors that is smaller than this wakes nobody."""
MARKED_FALL = 0.3
SMALLEST_SCORE_DROP, MARKED_SCORE_FALL = 0.025, 0.15
"""Of the mean and of one case, as shares of the scale."""
TOO_FAST = "every trial failed, in under half the usual time"
CONFIRMED = "retests confirmed it on more than one night"
AT_ONCE = "every trial of every variant failed at once"


def find_alerts(points: Points) -> list[Alert]:
    """In order of their beginning. Errors make outages; only graded trials make drops."""
    order = {point.run: place for place, point in enumerate(points)}
    alerts = []
    for series in by_series(points).values():
        falls = [*_breaks(series), *_drops(series, points), *_check_drops(series)]
        alerts += [*_outages(series), *_told_once(falls, series), *_score_drops(series)]
    return sorted(alerts, key=lambda alert: order[alert.run])


def with_hidden_outages(points: Points, alerts: Sequence[Alert]) -> list[TrendPoint]:
    """A run that passed nothing during an outage is a gap too, though it recorded failures."""
    began = {(a.suite, a.variant, a.run): a for a in alerts if a.evidence in (TOO_FAST, AT_ONCE)}
    causes: dict[tuple[str, str], str] = {}
    shown = []
    for point in points:
        series = point.suite, point.variant.name
        if alert := began.get((*series, point.run)):
            causes[series] = alert.evidence
        if point.passed:
            causes.pop(series, None)
        is_hidden = series in causes and not point.outage
        shown.append(point.as_an_outage(causes[series]) if is_hidden else point)
    return shown


def cases_recur(points: Points) -> bool:
    """Whether runs repeat their cases. Samples of production traffic do not."""
    distinct = {count.case_id for point in points for count in point.counts}
    repeats = len(distinct) <= 0.75 * sum(len(point.counts) for point in points)
    return repeats and points[-1].role != "traffic"


def _outages(series: Points) -> Iterator[Alert]:
    asked = np.array([[point.trials + point.prevented] for point in series])
    graded = np.array([[point.trials - point.errors] for point in series])
    for drop in find_drops(graded, asked):
        before, after = (1 - graded[runs].sum() / asked[runs].sum() for runs in _sides(drop))
        if after - before >= SMALLEST_OUTAGE:
            evidence = f"{after:.0%} of the trials ended in an error or could not run"
            evidence = ": ".join(filter(None, [evidence, series[drop.began].outage]))
            yield replace(_alert(series, drop), kind="outage", evidence=evidence)


def _breaks(series: Points) -> Iterator[Alert]:
    for drop, cases in find_breaks(series):
        yield replace(_alert(series, drop), cases=cases, evidence=CONFIRMED)


def _drops(series: Points, everything: Points) -> Iterator[Alert]:
    case_ids, passes, graded = _tables(series)
    for drop in find_drops(passes, graded):
        alert = _alert(series, drop)
        if evidence := _hidden_outage(series, drop, everything):
            yield replace(alert, kind="outage", evidence=evidence)
        else:
            yield replace(alert, cases=_fell_most(case_ids, passes, graded, drop))


def _check_drops(series: Points) -> Iterator[Alert]:
    """Each check by itself, in the cases that fail anyway."""
    checks = dict.fromkeys(check for point in series for check in point.in_failing_cases)
    for check in checks if checks and cases_recur(series) else ():
        case_ids, passes, graded = _case_tables(series, partial(_on_check, check))
        for drop in find_drops(passes, graded) if 0 < passes.sum() < graded.sum() else ():
            was, now = (float(passes[runs].sum() / graded[runs].sum()) for runs in _sides(drop))
            cases = _fell_most(case_ids, passes, graded, drop)
            yield replace(_alert(series, drop), check=check, cases=cases, before=was, after=now)


def _on_check(check: str, point: TrendPoint) -> Mapping[str, tuple[int, int]]:
    return point.in_failing_cases.get(check, {})


def _fell_most(case_ids: Sequence[str], passes: Ints, graded: Ints, drop: Drop) -> list[str]:
    with np.errstate(invalid="ignore"):
        before, after = (passes[runs].sum(0) / graded[runs].sum(0) for runs in _sides(drop))
    by_case = zip(case_ids, np.nan_to_num(before - after), strict=False)
    falls = sorted(by_case, key=lambda fall: -fall[1])
    return [case_id for case_id, fall in falls if fall >= MARKED_FALL]


def _told_once(alerts: Sequence[Alert], series: Points) -> list[Alert]:
    """Several tests may find one fall, and the first to find it tells it.

    A later test adds nothing if a lasting alert has all its cases. If it saw a wider fall begin in
    the same run, the first alert lasts for as long as either does.
    """
    places = {point.run: place for place, point in enumerate(series)} | {None: len(series)}
    told: list[Alert] = []
    for alert in sorted(alerts, key=lambda a: (places[a.detected], a.kind != "outage")):
        lasting = [
            first
            for first in told
            if places[alert.run] < places[first.ended]
            and (first.evidence, first.check) != (alert.evidence, alert.check)
        ]
        if alert.cases and any({*alert.cases} <= {*first.cases} for first in lasting):
            continue
        if first := next((first for first in lasting if first.run == alert.run), None):
            ended = max(first.ended, alert.ended, key=places.__getitem__)
            told[told.index(first)] = replace(first, ended=ended)
        else:
            told.append(alert)
    return told


def _score_drops(series: Points) -> Iterator[Alert]:
    """A case counts as a pass on the runs where it is at its usual score or above.

    That needs no assumption about a score's noise, and the test for pass rates then serves.
    """
    for check, latest in latest_measure(series).scores.items():
        if latest.is_advisory:
            continue
        case_ids, scores = _score_table(series, check, latest.scale)
        known, filled = ~np.isnan(scores), np.nan_to_num(scores)
        usual = filled.sum(0) / known.sum(0) if case_ids else filled.sum() / max(1, known.sum())
        counts = np.array([known & (filled >= usual - 1e-9), known], dtype=np.int64)
        passes, graded = counts if case_ids else counts.sum(axis=2, keepdims=True)
        for drop in find_drops(passes, graded):
            with np.errstate(invalid="ignore"):
                before, after = (filled[runs].sum(0) / known[runs].sum(0) for runs in _sides(drop))
            shared = ~np.isnan(before + after) if case_ids else slice(None)
            was, now = (float(np.nanmean(side[shared])) for side in (before, after))
            falls = sorted(zip(np.nan_to_num(after - before), case_ids, strict=False))
            if was - now >= SMALLEST_SCORE_DROP:
                cases = [case_id for change, case_id in falls if change <= -MARKED_SCORE_FALL]
                was, now = on_scale(was, latest.scale), on_scale(now, latest.scale)
                yield replace(_alert(series, drop), score=check, before=was, after=now, cases=cases)


def _score_table(series: Points, check: str, scale: Scale) -> tuple[list[str], Floats]:
    """Case ids, and scores by run and case. Cases that do not recur share unnamed columns."""
    recur, columns, cells = cases_recur(series), dict[object, int](), []
    for row, point in enumerate(series):
        if check in point.scores and point.scores[check].scale == scale:
            own = point.case_scores.get(check, {})
            scored = (count for count in point.counts if count.case_id in own)
            for place, count in enumerate(scored):
                column = columns.setdefault(count[:2] if recur else place, len(columns))
                cells.append((row, column, own[count.case_id]))
    scores = np.full((len(series), len(columns)), np.nan)
    for row, column, score in cells:
        scores[row, column] = score
    return [key[0] for key in columns if isinstance(key, tuple)], scores


def _tables(series: Points) -> tuple[list[str], Ints, Ints]:
    """Case ids, passes and graded trials. Cases that do not recur share one column."""
    if cases_recur(series):
        return _case_tables(series, _on_the_whole)
    pooled = np.array([[[point.passed], [point.trials - point.errors]] for point in series])
    return [], pooled[:, 0], pooled[:, 1]


def _on_the_whole(point: TrendPoint) -> Mapping[str, tuple[int, int]]:
    return {count.case_id: (count.passed, count.trials - count.errors) for count in point.counts}


def _case_tables(
    series: Points, counts_of: Callable[[TrendPoint], Mapping[str, tuple[int, int]]]
) -> tuple[list[str], Ints, Ints]:
    """An edited case starts a column of its own, and an accepted one is left out."""
    columns: dict[tuple[str, str], int] = {}
    cells = [
        (row, columns.setdefault(count[:2], len(columns)), *own[count.case_id])
        for row, (point, own) in enumerate(zip(series, map(counts_of, series), strict=True))
        for count in point.counts
        if count.case_id in own and count.case_id not in point.accepted
    ]
    row, column, passed, graded = np.array(cells, dtype=np.int64).reshape(-1, 4).T
    tables = np.zeros((2, len(series), len(columns)), dtype=np.int64)
    tables[:, row, column] = passed, graded
    return [case_id for case_id, _ in columns], tables[0], tables[1]


def _hidden_outage(series: Points, drop: Drop, everything: Points) -> str:
    """Evidence that a drop is an outage, which agents often record as ordinary failures."""
    usual, during = ([series[run] for run in runs] for runs in _sides(drop))
    runs = {point.run for point in during}
    alongside = [point for point in everything if point.run in runs]
    if any(p.passed for p in alongside) or usual[-1].variant != during[0].variant:
        return ""
    times = [[p.latency_s for p in side if p.latency_s is not None] for side in (usual, during)]
    if all(times) and median(times[0]) > max(2 * median(times[1]), 0.5):
        return TOO_FAST
    if len({point.variant.name for point in alongside}) > 1:
        return AT_ONCE
    return ""


def _sides(drop: Drop) -> tuple[list[int], list[int]]:
    return drop.reference, list(range(drop.began, drop.detected + 1))


def _alert(series: Points, drop: Drop) -> Alert:
    first = series[drop.began]
    sides = ([series[run] for run in runs] for runs in _sides(drop))
    measured = ([point for point in side if not point.outage] or side for side in sides)
    before, after = (
        sum(point.passed for point in side) / max(1, sum(point.trials for point in side))
        for side in measured
    )
    changes = changes_between_points(series[drop.reference[-1]], first, cases=cases_recur(series))
    return Alert(
        kind="drop",
        suite=first.suite,
        variant=first.variant.name,
        run=first.run,
        day=first.day,
        commit=first.commit,
        detected=series[drop.detected].run,
        ended=None if drop.ended is None else series[drop.ended].run,
        before=before,
        after=after,
        cases=[],
        changes=changes,
    )


def changes_between_points(before: TrendPoint, after: TrendPoint, *, cases: bool) -> list[str]:
    """What changed, as far as it shows without reading trials; of the `cases` only if asked."""
    cases = cases and not (before.prevented or after.prevented)  # those not run are not removed

    def conditions(point: TrendPoint) -> Conditions:
        hashes = {count.case_id: count.case_hash for count in point.counts if cases}
        return Conditions(point.variant, point.models, hashes, point.judges)

    return list(changed_conditions(conditions(before), conditions(after)))
