"""One variant's trials summed up: its rates, scores, costs and effort."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from workbench.analysis.families import Families, by_family, families_of
from workbench.analysis.tally import Figure, Side, Tally, Verdicts, cases_by_tag
from workbench.records.case import Case
from workbench.records.conversation import simulations
from workbench.records.findings import Interval, Mean, Summary
from workbench.records.trial import (
    SIMULATED,
    Trial,
    on_scale,
    total_cost,
)
from workbench.stats.intervals import Floats, mean_interval, pass_at_k, pass_hat_k


def summarise(side: Side, cases: Mapping[str, Case]) -> Summary:
    tally = Tally.of(side.verdicts)
    measured = [trial for trials in side.measured.values() for trial in trials]
    passed, errors = int(tally.passes.sum()), int(tally.errors.sum())
    statuses = Counter([trial.status for trial in measured if trial.status != "ok"])
    rated = Tally.of({}) if side.has_only_scores else tally
    families = families_of(cases)
    at_k, at_k_interval = _over_k(pass_at_k, rated, families)
    hat_k, hat_k_interval = _over_k(pass_hat_k, rated, families)
    tagged = cases_by_tag(cases, rated.case_ids)
    retests = sum(map(len, side.retests.values()))
    broken = measured if side.has_broken_grades else ()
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
        broken_grades=sum(g.label == "error" for trial in broken for g in trial.grades),
        retests=retests,
        selection_trials=len(side.trials) - len(measured) - retests,
        replayed=sum([trial.replayed for trial in side.trials]),
        pass_rate=at_k.get(1),
        interval=at_k_interval.get(1),
        pass_at_k=at_k,
        pass_hat_k=hat_k,
        pass_at_k_interval=at_k_interval,
        pass_hat_k_interval=hat_k_interval,
        check_rates={
            check: _rate(side.verdicts_of(check, graded))
            for check, graded in side.grades.items()
            if check in side.can_fail or check not in side.scales
        },
        scores={
            check: _mean(side, check, families) for check in side.scales if check in side.grades
        },
        tag_rates={tag: _rate(side.verdicts, ids) for tag, ids in tagged.items()},
        **_costs(side, measured, passed),
        **_effort(side, measured or side.trials),
    )


def _mean(side: Side, check: str, families: Families) -> Mean:
    scale, answered = side.scales[check], {t.case_id for t in side.trials if t.status == "ok"}
    cases = (case for case in side.measured if case in side.grades[check] or case not in answered)
    tally = Tally.of_scores(side.grades_of(check, cases), scale)
    shares = tally.rates()
    low, high = sorted(on_scale(end, scale) for end in _interval(shares, tally, families))
    return Mean(
        on_scale(float(shares.mean()), scale), (low, high), scale, check not in side.counted
    )


def _rate(verdicts: Verdicts, case_ids: Sequence[str] | None = None) -> float:
    return float(Tally.of(verdicts, case_ids).rates().mean())


def _over_k(
    estimate: Figure, tally: Tally, families: Families
) -> tuple[dict[int, float], dict[int, Interval]]:
    """A figure for k exists only where every case has k trials."""
    most = int(tally.trials.min()) if tally.case_ids else 0
    by_k = {k: estimate(tally.passes, tally.trials, k) for k in range(1, most + 1)}
    means = {k: float(values.mean()) for k, values in by_k.items()}
    return means, {k: _interval(values, tally, families) for k, values in by_k.items()}


def _interval(values: Floats, tally: Tally, families: Families) -> Interval:
    """Families of unequal size could leave the mean over cases outside it."""
    low, high = mean_interval(by_family(values, tally.case_ids, families))
    return min(low, float(values.mean())), max(high, float(values.mean()))


def _costs(side: Side, measured: Sequence[Trial], passed: int) -> dict[str, Any]:
    trials = side.trials
    costs = [trial.cost_usd for trial in trials]
    of_measured = total_cost([trial.cost_usd for trial in measured]) if measured else None
    judged = trials if any(grade.cost_usd != 0 for grade in side.distinct_grades) else ()
    grades = [grade for trial in judged for grade in trial.grades if grade.cost_usd != 0]
    simulated = simulations(side.noting(SIMULATED))
    details = [grade.details for grade in grades if grade.details]
    return {
        "cost_usd": total_cost(costs) if costs else None,
        "known_cost_usd": float(sum(filter(None, costs))),
        "cost_per_trial_usd": None if of_measured is None else of_measured / len(measured),
        "cost_per_pass_usd": None if of_measured is None or not passed else of_measured / passed,
        "judge_cost_usd": total_cost(grade.cost_usd for grade in grades),
        "simulator_cost_usd": total_cost(own["cost_usd"] for own in simulated),
        "simulators": sorted({own["played_by"] for own in simulated}),
        "conversations": len(simulated),
        "redrawn": sum(len(own["strayed"]) for own in simulated),
        **{
            saving: float(
                sum(
                    e.get(saving, 0) for e in [*(t.metadata for t in side.noting(saving)), *details]
                )
            )
            for saving in ("saved_by_cache_usd", "saved_by_batch_usd")
        },
    }


def _effort(side: Side, trials: Sequence[Trial]) -> dict[str, Any]:
    answered = [trial for trial in trials if trial.status != "error"]
    latencies = [trial.latency_s for trial in answered if trial.latency_s is not None]
    median, slow = np.percentile(latencies, [50, 95]).tolist() if latencies else (None, None)
    calls = sum([trial.tool_call_count for trial in answered]) if side.may_have_calls else 0
    # Results recorded elsewhere may say nothing of tools, which is not the same as none.
    calls_are_known = calls or any(trial.id for trial in answered)
    usages = [trial.usage for trial in trials if trial.usage]
    are_calls_listed = any(trial.tool_calls or trial.id for trial in trials)
    failures = Counter(
        f"{call.name}: {(call.result or 'an error')[:200]}"
        for trial in (trials if side.may_have_calls else ())
        for call in trial.tool_calls
        if call.is_error
    )
    return {
        "failed_tool_calls": failures.total() if are_calls_listed else None,
        "tool_failure": max(failures, key=failures.__getitem__, default=""),
        "median_latency_s": median,
        "p95_latency_s": slow,
        "mean_tool_calls": calls / len(answered) if calls_are_known else None,
        "input_tokens": sum(usage.prompt_tokens for usage in usages) if usages else None,
        "output_tokens": sum(usage.output_tokens for usage in usages) if usages else None,
        "models": sorted({trial.model for trial in trials if trial.model}),
    }
