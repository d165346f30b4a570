"""Is the suite still any good? A look at its cases and their history, with no model call."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from workbench.agents import make_agent
from workbench.experiments.experiment_file import Experiment, load_experiment
from workbench.experiments.judging.run_judges import with_current_standing
from workbench.experiments.monitoring import suite_checks as checks
from workbench.experiments.monitoring.suite_checks import Problem
from workbench.experiments.monitoring.trend_points import points_on, stored_points
from workbench.formats.cases.dataset import Dataset
from workbench.formats.cases.reader import load_cases
from workbench.formats.files import suffix_of
from workbench.formats.tables import read_document
from workbench.graders.base import Grader
from workbench.graders.suite import plan_grading
from workbench.project import StrPath, locate
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.history import TrendPoint, is_traffic
from workbench.records.options import Options
from workbench.records.run import JudgeInfo, VariantInfo
from workbench.store.case_history import case_versions, last_audit, stretches
from workbench.store.database import IN_MEMORY, Store, store_path
from workbench.store.history import grader_keys
from workbench.store.runs import read_run
from workbench.views.checkup import Line, Listed
from workbench.views.wording import count

Judges = list[tuple[JudgeInfo, set[str]]]
"""Each with the keys that its labels are stored under."""


@dataclass(frozen=True, repr=False)
class Checkup(Listed):
    problems: Sequence[Problem]
    cases: int
    runs: int

    def _shown(self) -> tuple[str, list[Line], str]:
        found = count(len(self.problems), "problem") if self.problems else "No problem found"
        headline = f"{found} in {count(self.cases, 'case')} and {count(self.runs, 'run')}"
        lines = [Line("open", problem.kind, problem.message) for problem in self.problems]
        return headline, lines, "" if self.runs else "Some checks need stored runs of this suite."


def doctor(
    suite: StrPath | Experiment | Iterable[Case] | None = None, *, store: StrPath | None = None
) -> Checkup:
    """Examine an experiment, cases, or a file of either. By default, the suite that ran last."""
    given = _load(suite) if isinstance(suite, (str, os.PathLike)) else suite
    if isinstance(given, Experiment):
        store = store or given.options.get("store")
    exists = store_path(store).exists()
    with Store(store if exists else IN_MEMORY) as opened:
        points = [p for p in stored_points(opened)[0] if not is_traffic(p.variant.settings)]
        if given is None and not points:
            raise InputError("No suite has been run yet. Name an experiment or a file of cases.")
        if given is None:
            given = read_run(opened, points[-1].run).cases.values()
        cases = given.cases if isinstance(given, Experiment) else Dataset(given)
        own = points_on(cases, points)
        variants, judges = (
            _planned(opened, given) if isinstance(given, Experiment) else _last_run(opened, own)
        )
        problems = [
            *checks.too_few(cases),
            *checks.duplicates(cases, variants),
            *_from_history(opened, cases),
            *checks.saturated(own),
            *(p for j, keys in judges for p in checks.unaudited(j, last_audit(opened, keys))),
            *checks.retiring(_models(variants, judges)),
        ]
    return Checkup(problems, len(cases), len({point.run for point in own}))


def _load(path: StrPath) -> Experiment | Dataset:
    document = read_document(path) if suffix_of(locate(path)) in (".yaml", ".yml") else None
    is_experiment = isinstance(document, Mapping) and "variants" in document
    return load_experiment(path) if is_experiment else load_cases(path)


def _from_history(store: Store, cases: Sequence[Case]) -> Iterator[Problem]:
    record = stretches(store)
    yield from checks.never_passed(cases, record)
    yield from checks.turned_green(cases, case_versions(store), record)


def _planned(store: Store, experiment: Experiment) -> tuple[list[VariantInfo], Judges]:
    variants = [make_agent(variant).info for variant in experiment.variants]
    options = Options(**experiment.options)
    plan = plan_grading(experiment.cases, options.graders, options.rules, variants)
    graders: dict[str, tuple[Grader, set[str]]] = {}
    for case in experiment.cases:
        for step in plan[case.id]:
            graders.setdefault(step.name, (step.grader, set()))[1].add(step.grader.key(case))
    standings = [(grader.standing(store, variants), keys) for grader, keys in graders.values()]
    return variants, [(judge, keys) for judge, keys in standings if judge]


def _last_run(store: Store, points: Sequence[TrendPoint]) -> tuple[list[VariantInfo], Judges]:
    """With no experiment to go by, the variants and judges are those of the last run."""
    if not points:
        return [], []
    record = with_current_standing(read_run(store, points[-1].run))
    used = set().union(*grader_keys(store, points[-1].run).values())
    steps = [step.rpartition(":") for step in used]
    judges = [
        (judge, {key for name, _, key in steps if name == judge.name}) for judge in record.judges
    ]
    return list(record.variants), judges


def _models(variants: Sequence[VariantInfo], judges: Judges) -> Iterator[str]:
    yield from filter(None, (variant.settings.get("model") for variant in variants))
    yield from (model for judge, _ in judges for model in judge.models)
