"""Trials counted by case, which is the unit of every rate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from workbench.records.case import Case
from workbench.records.trial import (
    SCORED,
    Grade,
    Purpose,
    Scale,
    Trial,
)
from workbench.stats.intervals import Floats, Ints, pass_hat_k
from workbench.stats.trial_noise import Observed, observe, observe_scores

Verdicts = Mapping[str, Sequence[bool | None]]
"""By case: whether each trial passed, or None where an error left that unknown."""

Figure = Callable[[Ints, Ints, int], Floats]
"""`pass_hat_k` or `pass_at_k`."""

ERRORED, UNANSWERED = Grade("error"), Grade("fail")


@dataclass(frozen=True)
class Tally:
    case_ids: Sequence[str]
    passes: Any
    """Of a score, its sum, as shares of the scale."""
    errors: Ints
    trials: Ints
    squares: Floats | None = None
    """Only of a score."""

    @classmethod
    def of(cls, verdicts: Verdicts, case_ids: Iterable[str] | None = None) -> Tally:
        ids = list(verdicts if case_ids is None else case_ids)
        counts = [(v.count(True), v.count(None), len(v)) for v in map(verdicts.__getitem__, ids)]
        passes, errors, trials = np.array(counts, dtype=np.int64).reshape(-1, 3).T
        return cls(ids, passes, errors, trials)

    @classmethod
    def of_scores(cls, grades: Mapping[str, Sequence[Grade]], scale: Scale) -> Tally:
        cases = np.repeat(np.arange(len(grades)), [len(own) for own in grades.values()])
        shares = np.array([share_of(g, scale) for own in grades.values() for g in own], dtype=float)
        known = np.nan_to_num(shares)
        totals, errors, squares = (
            np.bincount(cases, of) for of in (known, np.isnan(shares), known**2)
        )
        return cls(
            list(grades), totals, errors.astype(np.int64), np.bincount(cases), squares.astype(float)
        )

    def rates(self, k: int = 1, *, errors_pass: bool = False) -> Floats:
        """Each case's pass^k. Errors count as not passed, unless they are given the benefit."""
        passes = self.passes + self.errors if errors_pass else self.passes
        return np.asarray(passes / self.trials) if k == 1 else pass_hat_k(passes, self.trials, k)

    def observed(
        self, k: int = 1, figure: Figure = pass_hat_k, *, errors_pass: bool = False
    ) -> Observed:
        benefit = self.errors * errors_pass
        if self.squares is not None:
            return observe_scores(self.passes + benefit, self.squares + benefit, self.trials)
        return observe(self.passes + benefit, self.trials, k, figure)

    @property
    def graded(self) -> Ints:
        return self.trials - self.errors


def share_of(grade: Grade, scale: Scale) -> float | None:
    """Its score on a scale that may be wider than its own, as where two files are compared."""
    if grade.passed is None or grade.scale in (None, scale):
        return None if grade.passed is None else grade.score
    return ((grade.value or 0) - scale[0]) / (scale[1] - scale[0])


def widest(scales: Iterable[Scale]) -> Scale:
    first, *others = scales
    ends = sorted(end for scale in (first, *others) for end in scale)
    return (ends[0], ends[-1]) if first[0] < first[1] else (ends[-1], ends[0])


class Side:
    """One variant's trials, grouped by case."""

    def __init__(self, trials: Sequence[Trial], focus: str | None = None) -> None:
        """With a `focus`, a trial's verdict is that of this one check, where it has it."""
        self.trials, self.focus = trials, focus
        self.measured, self.retests = _by_case(trials, "measure"), _by_case(trials, "retest")
        self._check_verdicts: defaultdict[str, dict[str, list[bool | None]]] = defaultdict(dict)
        self.verdicts = {case_id: self.passed(own) for case_id, own in self.measured.items()}

    def passed(self, trials: Iterable[Trial]) -> list[bool | None]:
        if self.focus is None:
            return [trial.passed for trial in trials]
        return [trial.judged_by([self.focus]).passed for trial in trials]

    def all_of(self, case_id: str) -> list[Trial]:
        return [*self.measured.get(case_id, ()), *self.retests.get(case_id, ())]

    def all_verdicts(self, case_id: str) -> list[bool | None]:
        return [*self.verdicts.get(case_id, ()), *self.passed(self.retests.get(case_id, ()))]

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
    def may_have_calls(self) -> bool:
        """Whether any trial lists a tool call, or gives their number."""
        return "tool_call_count" in self._noted or any(t.tool_calls for t in self.trials)

    @cached_property
    def distinct_grades(self) -> Collection[Grade]:
        return distinct_grades(self.trials)

    @cached_property
    def _noted(self) -> set[str]:
        return set().union(*[trial.metadata for trial in self.trials])

    def noting(self, key: str) -> list[Trial]:
        """The trials with this key in their metadata. Most keys are in none."""
        return [t for t in self.trials if key in t.metadata] if key in self._noted else []

    @cached_property
    def has_broken_grades(self) -> bool:
        return any(grade.label == "error" for grade in self.distinct_grades)

    @cached_property
    def _kinds(self) -> set[tuple[str, Scale | None, bool, bool]]:
        """Of the grades: the check, the scale of a score, if it can fail, and if it counts."""
        return {
            (
                grade.check,
                grade.scale or (None if grade.score in (0, 1) else (0.0, 1.0)),
                grade.label != SCORED,
                not grade.advisory,
            )
            for grade in self.distinct_grades
            if grade.label != "error"
        }

    @cached_property
    def scales(self) -> dict[str, Scale]:
        """The checks that give numbers, by name."""
        names = sorted({check for check, scale, _, _ in self._kinds if scale})
        return {
            n: widest(sorted(s for check, s, _, _ in self._kinds if check == n and s))
            for n in names
        }

    @cached_property
    def can_fail(self) -> set[str]:
        """The checks that give a pass or a fail."""
        return {check for check, _, can_fail, _ in self._kinds if can_fail}

    @cached_property
    def counted(self) -> set[str]:
        """The checks that are not advisory."""
        return {check for check, _, _, counts in self._kinds if counts}

    @property
    def has_only_scores(self) -> bool:
        """Whether a pass rate would say nothing."""
        checks = self.counted & {self.focus} or self.counted
        return bool(checks) and checks.isdisjoint(self.can_fail)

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
        unanswered = _by_case([t for t in self.trials if t.status != "ok"], "measure")
        return {
            case_id: [ERRORED if t.status == "error" else UNANSWERED for t in trials]
            for case_id, trials in unanswered.items()
        }

    @cached_property
    def _half_graded(self) -> list[Trial]:
        """The trials on which a grader of several checks gave none of them."""
        if not self.has_broken_grades:
            return []
        measured = [trial for own in self.measured.values() for trial in own]
        broken = [t for t in measured if any(grade.label == "error" for grade in t.grades)]
        wholes = {
            g.names[-1] for t in (measured if broken else ()) for g in t.grades if g.names[1:]
        }
        return [
            t for t in broken if any(g.label == "error" and g.check in wholes for g in t.grades)
        ]

    def grades_of(self, check: str, case_ids: Iterable[str]) -> dict[str, list[Grade]]:
        """One check's grades on the cases that it applies to."""
        given, unanswered = self.grades.get(check, {}), self._unanswered
        grades = {case: [*given.get(case, ()), *unanswered.get(case, ())] for case in case_ids}
        for trial in self._half_graded:  # the grader that broke may be the one that makes it
            if trial.case_id in grades and all(grade.check != check for grade in trial.grades):
                grades[trial.case_id].append(ERRORED)
        return {case: found for case, found in grades.items() if found}

    def how_often_given(self, check: str, case_ids: Sequence[str]) -> tuple[int, int]:
        """Of the trials that passed: how many have this check, and how many there are."""
        given = self.grades.get(check, {})
        short = [c for c in case_ids if len(given.get(c, ())) < len(self.measured[c])]
        lacking = sum(
            bool(trial.passed) and all(grade.check != check for grade in trial.grades)
            for case_id in short
            for trial in self.measured[case_id]
        )
        passed = sum(self.verdicts[case_id].count(True) for case_id in case_ids)
        return max(0, passed - lacking), max(passed, lacking)

    def verdicts_of(self, check: str, case_ids: Iterable[str]) -> Verdicts:
        known, wanted = self._check_verdicts[check], list(case_ids)
        grades = self.grades_of(check, [case for case in wanted if case not in known])
        known |= {case: [grade.passed for grade in found] for case, found in grades.items()}
        return {case: known[case] for case in wanted if case in known}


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


def distinct_grades(trials: Iterable[Trial]) -> Collection[Grade]:
    """Each grade once, though many trials share it, as those from the store do."""
    return {id(grade): grade for trial in trials for grade in trial.grades}.values()


def _by_case(trials: Iterable[Trial], purpose: Purpose) -> dict[str, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        if trial.purpose == purpose:
            groups[trial.case_id].append(trial)
    return dict(groups)
