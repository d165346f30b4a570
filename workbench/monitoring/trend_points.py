"""The points of a history, from the store or from trials recorded elsewhere."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from datetime import UTC, datetime
from functools import cache
from statistics import fmean
from typing import Any

from workbench.analysis.findings import analyze
from workbench.analysis.summary import summarise
from workbench.analysis.tally import Side
from workbench.formats.accepted import read_accepted
from workbench.formats.cases.dataset import Dataset
from workbench.formats.results.reader import read_source
from workbench.monitoring.queries import (
    StoredRun,
    count_cases,
    count_checks,
    drew_since,
    list_runs,
    score_means,
)
from workbench.monitoring.records import CaseCount, CheckCounts, Ruling, TrendPoint
from workbench.records.errors import InputError
from workbench.records.findings import Mean
from workbench.records.hashing import jsonable
from workbench.records.run import Acceptance, JudgeInfo, VariantInfo
from workbench.records.trial import Trial, total_cost
from workbench.store.database import Store
from workbench.store.runs import read_concluded, unnamed_suites

# 01/02/2027 names no one day, and as plain names such nights would be put in the wrong order.
LOCAL_DATE = re.compile(
    r"\d\d?[-./]\d\d?[-./]\d{4}|\d+/\d+/\d|\d\d?[- ][a-z]{3,9}[- ]\d\d|[a-z]{3,9} \d\d?, \d{4}",
    re.I,
)
OUTAGE_SHARE, UNDECIDED_OUTAGE_SHARE = 0.5, 0.1
"""A run that lost this share of its trials is an outage. It takes less if a night is undecided."""
PART = "on part of a suite"
NOT_A_MEASURE = {
    "regraded": "graded again",
    "lab": "in a prompt lab",
    "retests": "retesting a few cases",
    "mutation": "looking only for regressions",
}


def stored_points(
    store: Store, variant: str | None = None
) -> tuple[list[TrendPoint], dict[str, int]]:
    """The runs that measured a suite, and a count by kind of the others (of `variant`)."""
    runs = list_runs(store)
    nights = {run.id for run in runs if run.role == "night"}
    retests = defaultdict(list)
    for run in runs:
        if run.role == "retests" and run.parent in nights:
            retests[run.parent].append(run)
    runs = [run for run in runs if run.role != "retests" or run.parent not in nights]
    run_whole = {run.suite.name for run in runs if not run.suite.part and not _why_left_out(run)}
    reasons = {run.id: _why_left_out(run) or PART * _is_only_a_part(run, run_whole) for run in runs}
    counts = count_cases(store, [run_id for run_id, why in reasons.items() if not why])
    accepted_in = cache(read_accepted)
    points = [
        _with_cost_of(retests[run.id], point)
        for run in runs
        if not reasons[run.id]
        for point in _points(store, run, counts, _accepted(run, accepted_in))
    ]
    left_out = Counter(
        reasons[run.id]
        for run in runs
        if reasons[run.id] and variant in (None, *(info["name"] for info in run.header["variants"]))
    )
    return points, dict(left_out)


def points_on(store: Store, cases: Dataset, points: Sequence[TrendPoint]) -> list[TrendPoint]:
    """Those of the suite that these cases are."""
    names = {str(cases.suite), *unnamed_suites(store, cases)}
    return [point for point in points if point.suite in names]


def _is_only_a_part(run: StoredRun, run_whole: set[str]) -> bool:
    """A part has a trend of its own if it is checked nightly, or the whole is never run."""
    return bool(run.suite.part) and run.role != "night" and run.suite.name in run_whole


def _with_cost_of(retests: Sequence[StoredRun], point: TrendPoint) -> TrendPoint:
    costs = [run.header["spent_usd"] for run in retests if run.summary]
    return replace(point, cost_usd=total_cost([point.cost_usd, *costs])) if costs else point


def _why_left_out(run: StoredRun) -> str:
    if run.role in NOT_A_MEASURE:
        return NOT_A_MEASURE[run.role]
    if run.header["selections"]:
        return "on failing cases"
    if run.header["study"] == "regressions":
        return "looking only for regressions"
    if run.summary is None:
        return "unfinished"
    measured = min(summary["cases"] for summary in run.summary["variants"].values())
    if measured < len(run.header["cases"]) and run.header["stopped"] != "fault":
        return "unfinished" if run.header["stopped"] else PART
    return ""


def _accepted(
    run: StoredRun, accepted_in: Callable[[tuple[str, ...]], list[Acceptance]]
) -> set[tuple[str, str]]:
    """The id and content of each case that was accepted for this run, or is for its suite today."""
    today = accepted_in(tuple(run.header.get("homes", {}).values()))
    own = (Acceptance(**known) for known in run.header.get("accepted", ()))
    return {(known.case, known.content) for known in (*today, *own)}


def _ruling(store: Store, run: StoredRun) -> Ruling:
    """As `load_run` gives it: a loss that was accepted afterwards may have changed the gate."""
    accepted = {known["case"] for known in run.header.get("accepted", ())}
    if accepted.isdisjoint([*run.ruling.regressed, *run.ruling.unsettled]):
        return run.ruling
    findings = analyze(read_concluded(store, run.id))
    (found,) = findings.comparisons
    reason = "".join(findings.gate_reasons[:1])
    return Ruling(findings.gate, reason, found.regressed, [*found.suspect, *found.unknown])


def _or_an_outage(point: TrendPoint, fault: str = "") -> TrendPoint:
    is_undecided = point.ruling.gate == "undecided"
    if point.lost_share < (UNDECIDED_OUTAGE_SHARE if is_undecided else OUTAGE_SHARE):
        return point
    errors = Counter(c.reason for c in point.counts if c.errors and c.reason and not c.failed)
    commonest = "".join(reason for reason, _ in errors.most_common(1))
    unnamed = "a fault stopped the run" if point.prevented else "trials ended in an error"
    return point.as_an_outage(fault or commonest or unnamed)


def _in_failing_cases(
    store: Store, run: StoredRun, variant: str, counts: Sequence[CaseCount]
) -> CheckCounts:
    """With one check, nothing can hide. An advisory check wakes nobody."""
    assert run.summary is not None
    failing = [count.case_id for count in counts if count.failed and not count.passed]
    if not failing or len(run.summary["variants"][variant]["check_rates"]) < 2:
        return {}
    advisory = {check for check, rule in run.header["rules"].items() if rule == "advisory"}
    found = count_checks(store, run.id, variant, failing)
    return {check: by_case for check, by_case in found.items() if check not in advisory}


def _points(
    store: Store,
    run: StoredRun,
    counts: Mapping[tuple[str, str], list[CaseCount]],
    accepted: set[tuple[str, str]],
) -> Iterator[TrendPoint]:
    assert run.summary is not None
    checks = {check for own in run.summary["variants"].values() for check in own.get("scores", ())}
    means: defaultdict[str, dict[str, dict[str, float]]] = defaultdict(dict)
    for variant, check, case_id, mean in score_means(store, run.id, checks) if checks else ():
        means[variant].setdefault(check, {})[case_id] = mean
    for info in run.header["variants"]:
        summary = run.summary["variants"].get(info["name"])
        own = counts.get((run.id, info["name"]), [])
        if summary is None:
            continue
        # A variant that was wholly replayed from an earlier run is no new observation.
        if summary["replayed"] >= summary["trials"] > 0 and not drew_since(
            store, run, info["name"]
        ):
            continue
        point = TrendPoint(
            run=run.id,
            variant=VariantInfo(**info),
            at=run.started_at,
            commit=run.commit,
            counts=own,
            suite=str(run.suite),
            role=run.role,
            prevented=run.header["missing"] if run.header["stopped"] == "fault" else 0,
            judges=[JudgeInfo(**judge) for judge in run.header["judges"]],
            ruling=_ruling(store, run),
            accepted={count.case_id for count in own if count[:2] in accepted},
            in_failing_cases=_in_failing_cases(store, run, info["name"], own),
            case_scores=means[info["name"]],
            **_figures(summary),
        )
        yield _or_an_outage(point, run.fault)


def recorded_points(source: Any, columns: Mapping[str, str]) -> list[TrendPoint]:
    """A point for each variant on each night."""
    table = read_source(source, columns).columns
    known = [field.name for field in fields(Trial) if field.name in table]
    nights: defaultdict[str, list[Trial]] = defaultdict(list)
    for night, *values in zip(_nights(table), *map(table.__getitem__, known), strict=True):
        given = dict(zip(known, values, strict=True))
        nights[night].append(Trial(**{"variant": "recorded", "number": 0, **given}))
    times = {night: _time(night, trials) for night, trials in nights.items()}
    order = list(nights)
    if all(times.values()):
        order.sort(key=lambda night: times[night] or "")
    elif all(night.isdecimal() for night in nights):
        order.sort(key=int)
    return [point for night in order for point in _night(night, times[night], nights[night])]


def _nights(table: Mapping[str, list[Any]]) -> list[str]:
    """The `trial` column names the night, unless it only numbers the trials of dated nights."""
    labels = table.get("label", [None])
    days = [time and time[:10] for time in table.get("ran_at", [None])]
    is_named = None not in labels and not all(isinstance(label, int) for label in labels)
    column = labels if is_named or "ran_at" not in table else days
    if None not in column and not any(LOCAL_DATE.match(str(night)) for night in set(column)):
        return list(map(str, column))
    raise InputError(
        "A history needs the night of every trial, in a column called 'trial' or 'date', with any "
        "date written as 2027-01-05. To name another column: columns={'night': 'trial'}."
    )


def _time(night: str, trials: Sequence[Trial]) -> str | None:
    with suppress(ValueError):
        moment = datetime.fromisoformat(night)
        return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()
    return min(filter(None, (trial.ran_at for trial in trials)), default=None)


def _night(night: str, at: str | None, trials: Sequence[Trial]) -> Iterator[TrendPoint]:
    by_variant = defaultdict(list)
    for trial in trials:
        by_variant[trial.variant].append(trial)
    for name, own in by_variant.items():
        side = Side(own)
        counts = [
            CaseCount(
                case_id,
                group[0].case_hash or "",
                side.verdicts[case_id].count(True),
                side.verdicts[case_id].count(None),
                len(group),
                max(trial.reason for trial in group),
            )
            for case_id, group in side.measured.items()
        ]
        figures = _figures(jsonable(summarise(side, {})))
        figures["case_scores"] = {
            check: {
                case_id: fmean(known)
                for case_id, grades in side.grades[check].items()
                if (known := [grade.score for grade in grades if grade.score is not None])
            }
            for check in figures["scores"]
        }
        failing = [count.case_id for count in counts if count.failed and not count.passed]
        figures["in_failing_cases"] = {
            check: {
                case_id: (verdicts.count(True), len(verdicts) - verdicts.count(None))
                for case_id, verdicts in side.verdicts_of(check, failing).items()
            }
            for check in sorted(side.counted & side.can_fail)
        }
        yield _or_an_outage(
            TrendPoint(night, VariantInfo(name), at, own[0].commit, counts=counts, **figures)
        )


def _figures(summary: Mapping[str, Any]) -> dict[str, Any]:
    k = len(summary["pass_hat_k"]) or None
    costs = summary["cost_usd"], summary["judge_cost_usd"]
    return {
        **{key: summary[key] for key in ("models", "trials", "passed", "errors", "pass_rate")},
        "interval": summary["interval"] and tuple(summary["interval"]),
        "k": k,
        "scores": {
            check: Mean(
                own["mean"], tuple(own["interval"]), tuple(own["scale"]), own["is_advisory"]
            )
            for check, own in summary.get("scores", {}).items()
        },
        "pass_hat_k": summary["pass_hat_k"].get(str(k)),
        "cost_usd": None if None in costs else sum(costs),
        "latency_s": summary["median_latency_s"],
    }
