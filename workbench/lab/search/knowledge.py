"""What a search has seen of its best prompt so far, read as the counts that its policy takes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from workbench.analysis.dips import guarded_checks
from workbench.analysis.states import MARKED_MOVE, held_to_the_best
from workbench.records.trial import Trial
from workbench.stats.edit_search import likely_rates
from workbench.stats.intervals import Floats

IsGood = Callable[[Trial], bool]
FAILING_BELOW, GUARDED_ABOVE = 0.6, 0.5
"""Likely pass rates."""


class Reading(NamedTuple):
    """A trial, by the checks that are aimed at."""

    merit: float
    """Their mean, from 0 to 1."""
    is_right: bool

    def beats(self, merit: float) -> bool:
        return self.is_right or self.merit > merit


class Knowledge:
    """The incumbent's graded trials by case, with those of its forebears where nothing changed.

    `aims` has the cases to mend, each with the checks to mend on it; none stands for all.
    """

    def __init__(self, case_ids: Iterable[str], aims: Mapping[str, Sequence[str]]) -> None:
        self.trials: dict[str, list[Trial]] = {case_id: [] for case_id in case_ids}
        self.rows = {case_id: row for row, case_id in enumerate(self.trials)}
        self._aims = aims
        self._readings: dict[str, list[Reading]] = {case_id: [] for case_id in self.trials}

    def add(self, trials: Iterable[Trial]) -> None:
        """An error shows nothing, so it is left out."""
        for trial in trials:
            if trial.passed is not None and trial.case_id in self.trials:
                self.trials[trial.case_id].append(trial)
                self._readings[trial.case_id].append(self._read(trial))

    def hand_over(self, trials: Sequence[Trial]) -> None:
        """Take in a new incumbent's trials. A failing case that did better starts afresh."""
        merits = defaultdict(list)
        for trial in (trial for trial in trials if trial.passed is not None):
            merits[trial.case_id].append(self._read(trial).merit)
        for case_id in merits.keys() & self.failing(self.trials):
            if fmean(merits[case_id]) > self.mean_merit(case_id):
                self.trials[case_id], self._readings[case_id] = [], []
        self.add(trials)

    def failing(self, among: Collection[str]) -> list[str]:
        """Those that mostly fall short, going by these cases alone."""
        counts = _counts([r.is_right for r in self._readings[case_id]] for case_id in among)
        found = zip(among, likely_rates(counts), counts[:, 1], strict=True)
        return [case_id for case_id, rate, short in found if short and rate < FAILING_BELOW]

    def failure(self, case_id: str) -> Trial:
        """Its latest trial that fell short, judged by the checks that are aimed at."""
        return next(t for t in map(self._as_aimed, reversed(self.trials[case_id])) if not t.passed)

    def right_answer(self, case_id: str) -> Trial | None:
        return next((t for t in self.trials[case_id] if held_to_the_best(t).passed), None)

    def mean_merit(self, case_id: str) -> float:
        return round(fmean([reading.merit for reading in self._readings[case_id]] or [0]), 9)

    def improves(self) -> tuple[IsGood, Floats]:
        """The test of a race: a trial is right, or better than the incumbent's usual one."""
        usual = {case_id: self.mean_merit(case_id) for case_id in self.trials}
        counts = _counts([r.beats(usual[c]) for r in own] for c, own in self._readings.items())
        return lambda trial: self._read(trial).beats(usual[trial.case_id]), counts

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

        counts = _counts([*map(is_good, own)] for own in self.trials.values())
        rates = zip(self.trials, likely_rates(counts), counts[:, 0], strict=True)
        return is_good, counts, {c: r for c, r, good in rates if good and r > GUARDED_ABOVE}

    def _read(self, trial: Trial) -> Reading:
        aimed = self._as_aimed(trial)
        shares = [(g.score if g.scale else g.passed) or 0 for g in aimed.grades if not g.advisory]
        return Reading(round(fmean(shares or [0]), 9), bool(aimed.passed))

    def _as_aimed(self, trial: Trial) -> Trial:
        checks = self._aims.get(trial.case_id)
        return held_to_the_best(trial.judged_by(checks) if checks else trial)


def _counts(by_case: Iterable[list[bool]]) -> Floats:
    rows = [(own.count(True), own.count(False)) for own in by_case]
    return np.array(rows, dtype=float).reshape(-1, 2)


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
