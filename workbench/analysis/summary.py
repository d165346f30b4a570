"""One variant's rates, counts, cost and speed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.analysis.tally import Side, Tally, Verdicts, cases_by_tag
from workbench.records.case import Case
from workbench.records.findings import Interval, Summary
from workbench.records.trial import Trial, total_cost
from workbench.stats.intervals import mean_interval
from workbench.stats.rates import Floats, Ints, pass_at_k, pass_hat_k


def summarise(side: Side, cases: Mapping[str, Case]) -> Summary:
    tally = Tally.of(side.verdicts)
    measured = [trial for trials in side.measured.values() for trial in trials]
    passed, errors = int(tally.passes.sum()), int(tally.errors.sum())
    statuses = Counter(trial.status for trial in measured)
    at_k, at_k_interval = _over_k(pass_at_k, tally)
    hat_k, hat_k_interval = _over_k(pass_hat_k, tally)
    tagged = cases_by_tag(cases, side.verdicts)
    return Summary(
        cases=len(tally.case_ids),
        trials=len(measured),
        passed=passed,
        failed=len(measured) - passed - errors,
        errors=errors,
        refused=statuses["refused"],
        truncated=statuses["truncated"],
        agent_errors=statuses["error"],
        grader_errors=errors - statuses["error"],
        broken_grades=sum(g.label == "error" for trial in measured for g in trial.grades),
        retests=len(side.trials) - len(measured),
        replayed=sum(trial.replayed for trial in side.trials),
        pass_rate=at_k.get(1),
        interval=at_k_interval.get(1),
        pass_at_k=at_k,
        pass_hat_k=hat_k,
        pass_at_k_interval=at_k_interval,
        pass_hat_k_interval=hat_k_interval,
        check_rates={
            check: _rate(side.verdicts_of(check, graded)) for check, graded in side.grades.items()
        },
        tag_rates={tag: _rate(side.verdicts, ids) for tag, ids in tagged.items()},
        **_costs(side.trials, measured, passed),
        **_effort(measured or side.trials),
    )


def _rate(verdicts: Verdicts, case_ids: Sequence[str] | None = None) -> float:
    return float(Tally.of(verdicts, case_ids).rates().mean())


def _over_k(
    estimate: Callable[[Ints, Ints, int], Floats], tally: Tally
) -> tuple[dict[int, float], dict[int, Interval]]:
    """A figure for k exists only where every case has k trials."""
    most = int(tally.trials.min()) if tally.case_ids else 0
    by_k = {k: estimate(tally.passes, tally.trials, k) for k in range(1, most + 1)}
    means = {k: float(values.mean()) for k, values in by_k.items()}
    return means, {k: mean_interval(values) for k, values in by_k.items()}


def _costs(trials: Sequence[Trial], measured: Sequence[Trial], passed: int) -> dict[str, Any]:
    costs = [trial.cost_usd for trial in trials]
    of_measured = total_cost(trial.cost_usd for trial in measured) if measured else None
    grades = [grade for trial in trials for grade in trial.grades if grade.cost_usd != 0]
    extras = [trial.metadata for trial in trials if trial.metadata]
    extras += [grade.details for grade in grades if grade.details]
    return {
        "cost_usd": total_cost(costs) if costs else None,
        "known_cost_usd": float(sum(filter(None, costs))),
        "cost_per_trial_usd": None if of_measured is None else of_measured / len(measured),
        "cost_per_pass_usd": None if of_measured is None or not passed else of_measured / passed,
        "judge_cost_usd": total_cost(grade.cost_usd for grade in grades),
        **{
            saving: float(sum(extra.get(saving, 0) for extra in extras))
            for saving in ("saved_by_cache_usd", "saved_by_batch_usd")
        },
    }


def _effort(trials: Sequence[Trial]) -> dict[str, Any]:
    answered = [trial for trial in trials if trial.status != "error"]
    latencies = [trial.latency_s for trial in answered if trial.latency_s is not None]
    median, slow = np.percentile(latencies, [50, 95]).tolist() if latencies else (None, None)
    calls = [t.tool_call_count for t in answered]
    # Results recorded elsewhere may say nothing of tools, which is not the same as none.
    calls_are_known = any(calls) or any(trial.id for trial in answered)
    usages = [trial.usage for trial in trials if trial.usage]
    are_calls_listed = any(trial.tool_calls or trial.id for trial in trials)
    failures = Counter(
        f"{call.name}: {(call.result or 'an error')[:200]}"
        for trial in trials
        for call in trial.tool_calls
        if call.is_error
    )
    return {
        "failed_tool_calls": failures.total() if are_calls_listed else None,
        "tool_failure": max(failures, key=failures.__getitem__, default=""),
        "median_latency_s": median,
        "p95_latency_s": slow,
        "mean_tool_calls": sum(calls) / len(calls) if calls_are_known else None,
        "input_tokens": sum(usage.prompt_tokens for usage in usages) if usages else None,
        "output_tokens": sum(usage.output_tokens for usage in usages) if usages else None,
        "models": sorted({trial.model for trial in trials if trial.model}),
    }
