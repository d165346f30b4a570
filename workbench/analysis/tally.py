"""Trials counted by case, which is the unit of every rate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from workbench.records.case import Case
from workbench.records.trial import Grade, Trial
from workbench.stats.rates import Floats, Ints, pass_hat_k

Verdicts = Mapping[str, Sequence[bool | None]]
"""By case: whether each trial passed, or None where an error left that unknown."""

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
