"""A result as a DataFrame with a row for each case or for each variant."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from workbench.analysis.by_case import by_case, side_of
from workbench.formats.results.exports import exact_frame
from workbench.formats.results.saved_cases import case_columns
from workbench.records.findings import Contrast, Findings, Summary
from workbench.records.trial import total_cost

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
COUNTS = dict.fromkeys(("trials", "passed", "failed", "errors"), "int64")
BY_CASE = {
    **dict.fromkeys(("variant", "case_id", "state"), "object"),
    **COUNTS,
    **dict.fromkeys(("pass_rate", "delta", "cost_usd", "mean_latency_s"), "float64"),
    "reason": "object",
}
BY_VARIANT = {
    "variant": "object",
    "cases": "int64",
    **COUNTS,
    **dict.fromkeys(("pass_rate", "pass_rate_low", "pass_rate_high"), "float64"),
    "k": "Int64",
    **dict.fromkeys(("pass_at_k", "pass_hat_k", "delta", "delta_low", "delta_high"), "float64"),
    **dict.fromkeys(("verdict", "decision"), "object"),
    **dict.fromkeys(("regressed", "fixed"), "Int64"),
    **dict.fromkeys(("cost_usd", "cost_per_trial_usd", "median_latency_s"), "float64"),
}


def frame_by_case(findings: Findings) -> pd.DataFrame:
    """One row for each case of each variant."""
    figures = {name: by_case(side_of(findings, name)) for name in findings.variants}
    before, rows = figures.get(findings.record.baseline or "", {}), []
    for name, cases in figures.items():
        grid = {row.case_id: row for row in findings.rows.get(name, ())}
        for case_id, own in cases.items():
            line, old = grid.get(case_id), before.get(case_id)
            was = old.pass_rate if line and old and line.state != "changed" else None
            seconds = [t.latency_s for t in own.trials if t.latency_s is not None]
            rows.append(
                {
                    "variant": name,
                    "case_id": case_id,
                    "state": line and line.state,
                    "trials": len(own.trials),
                    "passed": own.passed,
                    "failed": len(own.trials) - own.passed - own.errors,
                    "errors": own.errors,
                    "pass_rate": own.pass_rate,
                    "delta": None if was is None or own.pass_rate is None else own.pass_rate - was,
                    "cost_usd": total_cost(trial.cost_usd for trial in own.trials),
                    "mean_latency_s": fmean(seconds) if seconds else None,
                    "reason": next(filter(None, (trial.reason for trial in own.trials)), ""),
                    **_scores(own.scores),
                }
            )
    ids = [row["case_id"] for row in rows]
    return _frame(rows, BY_CASE, case_columns(findings.record.cases, ids))


def frame_by_variant(findings: Findings) -> pd.DataFrame:
    """One row for each variant, with the card's figures."""
    contrasts = {found.candidate: found for found in findings.comparisons}
    k = min(
        (max(own.pass_at_k) for own in findings.variants.values() if own.pass_at_k), default=None
    )
    rows = []
    for name, own in findings.variants.items():
        row = {column: getattr(own, column) for column in ("cases", *COUNTS, "cost_usd")}
        row |= {"variant": name, "cost_per_trial_usd": own.cost_per_trial_usd}
        row |= {"median_latency_s": own.median_latency_s}
        row |= _rates(own, k) if _was_graded(own) else {}
        rows.append(row | (_against(contrasts[name], findings) if name in contrasts else {}))
    return _frame(rows, BY_VARIANT, {})


def _was_graded(summary: Summary) -> bool:
    """After a total outage the pass rate is unknown, and not zero."""
    return summary.trials > summary.errors


def _rates(summary: Summary, k: int | None) -> Row:
    low, high = summary.interval or (None, None)
    return {
        **{"pass_rate": summary.pass_rate, "pass_rate_low": low, "pass_rate_high": high, "k": k},
        "pass_at_k": summary.pass_at_k.get(k or 0),
        "pass_hat_k": summary.pass_hat_k.get(k or 0),
        **_scores({**summary.check_rates, **{c: own.mean for c, own in summary.scores.items()}}),
    }


def _against(found: Contrast, findings: Findings) -> Row:
    row: Row = {"verdict": found.verdict, "decision": found.decision}
    row |= {"regressed": len(found.regressed), "fixed": len(found.fixed)}
    sides = (findings.variants[name] for name in (found.baseline, found.candidate))
    if found.interval and all(map(_was_graded, sides)):
        row |= {"delta": found.delta, "delta_low": found.interval[0]}
        row |= {"delta_high": found.interval[1]}
    return row


def _scores(means: Mapping[str, float]) -> Row:
    return {f"score.{check}": mean for check, mean in means.items()}


def _frame(
    rows: Sequence[Row], types: Mapping[str, str], more: Mapping[str, Sequence[Any]]
) -> pd.DataFrame:
    """The columns of `types`, then `more`, then the scores."""
    scores = {name: "float64" for row in rows for name in row if name not in types}
    columns = {name: [row.get(name) for row in rows] for name in (*types, *scores)}
    frame = exact_frame({**columns, **more})
    return frame.astype({**types, **scores})[[*types, *more, *scores]]
