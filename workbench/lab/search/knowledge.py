"""What a search has seen of its best prompt so far, read as the counts that its policy takes."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from statistics import fmean

import numpy as np

from workbench.analysis.dips import guarded_checks
from workbench.analysis.states import MARKED_MOVE, held_to_the_best
from workbench.records.trial import Trial
from workbench.stats.edit_search import likely_rates
from workbench.stats.intervals import Floats

IsGood = Callable[[Trial], bool]
FAILING_BELOW, GUARDED_ABOVE = 0.6, 0.5
"""Likely pass rates."""


class Knowledge:
    """The incumbent's graded trials by case, with those of its forebears where nothing changed.

    `aims` has the cases to mend, each with the checks to mend on it; none stands for all.
    """

    def __init__(self, case_ids: Iterable[str], aims: Mapping[str, Sequence[str]]) -> None:
        self.trials: dict[str, list[Trial]] = {case_id: [] for case_id in case_ids}
        self.rows = {case_id: row for row, case_id in enumerate(self.trials)}
        self._aims = aims
        self._shortfalls: dict[str, list[Trial]] = {case_id: [] for case_id in self.trials}

    def add(self, trials: Iterable[Trial]) -> None:
        """An error shows nothing, so it is left out."""
        for trial in trials:
            if trial.passed is not None and trial.case_id in self.trials:
                self.trials[trial.case_id].append(trial)
                if not (seen := self._as_aimed(trial)).passed:
                    self._shortfalls[trial.case_id].append(seen)

    def hand_over(self, trials: Sequence[Trial]) -> None:
        """Take in a new incumbent's trials. A failing case that did better starts afresh."""
        for case_id in self.failing(self.trials):
            own = [t for t in trials if t.case_id == case_id and t.passed is not None]
            if own and fmean(map(self.merit, own)) > self.mean_merit(case_id):
                self.trials[case_id], self._shortfalls[case_id] = [], []
        self.add(trials)

    def failing(self, among: Collection[str]) -> list[str]:
        """Those that mostly fall short, going by these cases alone."""
        counts = np.array(
            [
                (len(self.trials[c]) - len(self._shortfalls[c]), len(self._shortfalls[c]))
                for c in among
            ]
        ).reshape(-1, 2)
        rates = likely_rates(counts)
        return [
            case_id
            for case_id, rate in zip(among, rates, strict=True)
            if self._shortfalls[case_id] and rate < FAILING_BELOW
        ]

    def failure(self, case_id: str) -> Trial:
        """Its latest trial that fell short, judged by the checks that are aimed at."""
        return self._shortfalls[case_id][-1]

    def right_answer(self, case_id: str) -> Trial | None:
        return next((t for t in self.trials[case_id] if held_to_the_best(t).passed), None)

    def merit(self, trial: Trial) -> float:
        """From 0 to 1: the mean over the checks that are aimed at."""
        grades = [grade for grade in self._as_aimed(trial).grades if not grade.advisory]
        return fmean([(g.score if g.scale else g.passed) or 0 for g in grades] or [0])

    def mean_merit(self, case_id: str) -> float:
        return round(fmean([*map(self.merit, self.trials[case_id])] or [0]), 9)

    def improves(self) -> tuple[IsGood, Floats]:
        """The test of a race: a trial is right, or better than the incumbent's usual one."""
        usual = {case_id: self.mean_merit(case_id) for case_id in self.trials}

        def is_good(trial: Trial) -> bool:
            is_better = round(self.merit(trial), 9) > usual[trial.case_id]
            return is_better or bool(self._as_aimed(trial).passed)

        return is_good, self._counts(is_good)

    def holds(self) -> tuple[IsGood, Floats, dict[str, float]]:
        """The test of a screen, and how likely the incumbent is to meet it on each guarded case.

        A trial must pass each check that the case mostly passes, with no score markedly lower.
        """
        guards = {case_id: _guards(own) for case_id, own in self.trials.items()}

        def is_good(trial: Trial) -> bool:
            checks, floors = guards[trial.case_id]
            scores = {grade.check: grade.score for grade in trial.grades}
            return (
                trial.status == "ok"
                and bool(checks or floors)
                and all(g.passed for g in trial.grades if g.check in checks)
                and all((scores.get(check, floor) or 0) >= floor for check, floor in floors.items())
            )

        counts = self._counts(is_good)
        rates = zip(self.trials, likely_rates(counts), counts[:, 0], strict=True)
        return is_good, counts, {c: r for c, r, good in rates if good and r > GUARDED_ABOVE}

    def _counts(self, is_good: IsGood) -> Floats:
        goods = [(sum(map(is_good, own)), len(own)) for own in self.trials.values()]
        return np.array([(good, trials - good) for good, trials in goods], dtype=float)

    def _as_aimed(self, trial: Trial) -> Trial:
        checks = self._aims.get(trial.case_id)
        return held_to_the_best(trial.judged_by(checks) if checks else trial)


def _guards(trials: Sequence[Trial]) -> tuple[set[str], dict[str, float]]:
    """The checks that mostly pass, and the least that each score may be."""
    checks = set()
    for check in guarded_checks(trials):
        verdicts = [trial.passed_on(check) for trial in trials]
        if verdicts.count(True) >= max(1, verdicts.count(False)):
            checks.add(check)
    scores: dict[str, list[float]] = {}
    for grade in (grade for trial in trials for grade in trial.grades):
        if grade.scale and not grade.advisory and grade.score is not None:
            scores.setdefault(grade.check, []).append(grade.score)
    floors = {check: fmean(own) - MARKED_MOVE for check, own in scores.items()}
    return checks, {check: floor for check, floor in floors.items() if floor > 0}
