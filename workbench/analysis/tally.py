"""Trials counted by case, which is the unit of every rate, and summed up for one variant."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from workbench.records.case import Case
from workbench.records.findings import Interval, Summary
from workbench.records.trial import Grade, Trial, total_cost
from workbench.stats.intervals import Floats, Ints, mean_interval, pass_at_k, pass_hat_k
from workbench.stats.trial_noise import Observed, observe

Verdicts = Mapping[str, Sequence[bool | None]]
"""By case: whether each trial passed, or None where an error left that unknown."""

Figure = Callable[[Ints, Ints, int], Floats]
"""`pass_hat_k` or `pass_at_k`."""

ERRORED, UNANSWERED = Grade("error"), Grade("fail")


@dataclass(frozen=True)
class Tally:
    case_ids: Sequence[str]
    passes: Ints
    errors: Ints
    trials: Ints

    @classmethod
    def of(cls, verdicts: Verdicts, case_ids: Iterable[str] | None = None) -> Tally:
        ids = list(verdicts if case_ids is None else case_ids)
        counts = [(v.count(True), v.count(None), len(v)) for v in map(verdicts.__getitem__, ids)]
        return cls(ids, *np.array(counts, dtype=np.int64).reshape(-1, 3).T)

    def rates(self, k: int = 1, *, errors_pass: bool = False) -> Floats:
        """Each case's pass^k. Errors count as not passed, unless they are given the benefit."""
        passes = self.passes + self.errors if errors_pass else self.passes
        return passes / self.trials if k == 1 else pass_hat_k(passes, self.trials, k)

    def observed(self, k: int, figure: Figure, *, errors_pass: bool = False) -> Observed:
        return observe(self.passes + self.errors * errors_pass, self.trials, k, figure)

    @property
    def graded(self) -> Ints:
        return self.trials - self.errors


class Side:
    """One variant's trials, grouped by case."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.trials = trials
        self.measured = _by_case(trial for trial in trials if trial.purpose == "measure")
        self.retests = _by_case(trial for trial in trials if trial.purpose == "retest")
        self.verdicts = {
            case_id: [trial.passed for trial in group] for case_id, group in self.measured.items()
        }

    def all_of(self, case_id: str) -> list[Trial]:
        return [*self.measured.get(case_id, ()), *self.retests.get(case_id, ())]

    def all_verdicts(self, case_id: str) -> list[bool | None]:
        retested = (trial.passed for trial in self.retests.get(case_id, ()))
        return [*self.verdicts.get(case_id, ()), *retested]

    def content_hashes(self, case_id: str) -> set[str]:
        return {trial.case_hash for trial in self.all_of(case_id) if trial.case_hash}

    def content_of(self, case_id: str) -> str:
        return min(self.content_hashes(case_id), default="")

    @cached_property
    def grades(self) -> dict[str, dict[str, list[Grade]]]:
        """The grades of the measured trials, by check and then by case."""
        found: dict[str, dict[str, list[Grade]]] = defaultdict(lambda: defaultdict(list))
        for case_id, trials in self.measured.items():
            for trial in trials:
                for grade in trial.grades:
                    found[grade.check][case_id].append(grade)
        return {check: dict(by_case) for check, by_case in found.items()}

    @cached_property
    def is_bare(self) -> bool:
        """Whether the trials hold outcomes and nothing else, as in a table of results."""
        return not any(
            t.output or t.tool_calls or t.metadata or t.cost_usd or t.latency_s or t.status != "ok"
            for t in self.trials
        )

    @cached_property
    def _unanswered(self) -> dict[str, list[Grade]]:
        """Trials that no check saw stay in the denominator of every check of their case."""
        return {
            case_id: [ERRORED if t.status == "error" else UNANSWERED for t in trials]
            for case_id, trials in _by_case(
                t for t in self.trials if t.status != "ok" and t.purpose == "measure"
            ).items()
        }

    def grades_of(self, check: str, case_ids: Iterable[str]) -> dict[str, list[Grade]]:
        """One check's grades on the cases that it applies to."""
        given, unanswered = self.grades.get(check, {}), self._unanswered
        grades = {case: [*given.get(case, ()), *unanswered.get(case, ())] for case in case_ids}
        return {case: found for case, found in grades.items() if found}

    def verdicts_of(self, check: str, case_ids: Iterable[str]) -> Verdicts:
        grades = self.grades_of(check, case_ids)
        return {case: [grade.passed for grade in found] for case, found in grades.items()}


def graded_rate(verdicts: Sequence[bool | None]) -> float | None:
    """The share that passed, of the trials whose outcome is known."""
    graded = len(verdicts) - verdicts.count(None)
    return verdicts.count(True) / graded if graded else None


def cases_by_tag(cases: Mapping[str, Case], among: Iterable[str]) -> dict[str, list[str]]:
    tagged = defaultdict(list)
    for case_id in filter(cases.__contains__, among):
        for tag in dict.fromkeys(cases[case_id].tags):
            tagged[tag].append(case_id)
    return dict(sorted(tagged.items()))


def _by_case(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.case_id].append(trial)
    return dict(groups)


def summarise(side: Side, cases: Mapping[str, Case]) -> Summary:
    tally = Tally.of(side.verdicts)
    measured = [trial for trials in side.measured.values() for trial in trials]
    passed, errors = int(tally.passes.sum()), int(tally.errors.sum())
    statuses = Counter(trial.status for trial in measured)
    at_k, at_k_interval = _over_k(pass_at_k, tally)
    hat_k, hat_k_interval = _over_k(pass_hat_k, tally)
    tagged = cases_by_tag(cases, side.verdicts)
    retests = sum(map(len, side.retests.values()))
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
        retests=retests,
        selection_trials=len(side.trials) - len(measured) - retests,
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


def _over_k(estimate: Figure, tally: Tally) -> tuple[dict[int, float], dict[int, Interval]]:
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
