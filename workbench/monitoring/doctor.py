"""Is the suite still any good? A look at its cases and their history, or a try of its models."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import takewhile
from typing import Literal, overload

from workbench.agents import make_agent
from workbench.agents.prompting import placeholders
from workbench.formats.cases.dataset import Dataset
from workbench.formats.cases.reader import load_cases
from workbench.formats.files import suffix_of
from workbench.formats.tables import read_document
from workbench.graders.base import Grader
from workbench.graders.judges import with_current_standing
from workbench.graders.suite import plan_grading
from workbench.models.providers import is_retired, retires_on
from workbench.monitoring.live_checkup import CAP_USD, LiveCheckup, Problem, try_models
from workbench.monitoring.queries import (
    CaseTally,
    case_tallies,
    case_versions,
    grader_keys,
    last_audit,
)
from workbench.monitoring.records import TrendPoint, by_series
from workbench.monitoring.trend_points import points_on, stored_points
from workbench.project import StrPath, locate
from workbench.records.case import Case, spelt_ids
from workbench.records.errors import InputError
from workbench.records.hashing import digest
from workbench.records.options import Options
from workbench.records.run import JudgeInfo, VariantInfo
from workbench.stats.intervals import mean_interval
from workbench.store.database import IN_MEMORY, Store, store_path
from workbench.store.runs import read_run
from workbench.studies.experiment_file import Experiment, load_experiment
from workbench.views.headline import Headline
from workbench.views.sheet import Line, Sheet, ShownAsSheet
from workbench.views.wording import count, listed, percent, readable

FEWEST_CASES = 20
FEWEST_TRIALS = 3
MONTH_DAYS = 30
RETIREMENT_NOTICE_DAYS = 120
NOT_EXPECTATIONS = {"id", "input", "tags", "split", "metadata", "selected_by"}
Examined = StrPath | Experiment | Iterable[Case] | None
Judges = list[tuple[JudgeInfo, set[str]]]
"""Each with the keys that its labels are stored under."""


def too_few(cases: Sequence[Case]) -> Iterator[Problem]:
    if len(cases) < FEWEST_CASES:
        low, _ = mean_interval([1.0] * len(cases))
        yield Problem(
            "too few cases",
            f"With {count(len(cases), 'case')}, an agent that passes them all may still pass only "
            f"{percent(low)} of others like them. Aim for {FEWEST_CASES} or more.",
        )


def duplicates(cases: Sequence[Case], variants: Sequence[VariantInfo]) -> Iterator[Problem]:
    """Cases that ask the same thing, but for capitals, spacing and the closing mark."""
    fields = _fields_in_prompts(variants)
    groups = defaultdict(list)
    for case in cases:
        asked = " ".join(readable(case.question).casefold().split()).rstrip(".?!。？！")
        seen = {k: v for k, v in case.metadata.items() if fields is None or k in fields}
        groups[digest([asked, seen])].append(case.id)
    for ids in groups.values():
        if len(ids) > 1:
            said = f"{listed(spelt_ids(ids), 8)} ask the same thing, so it counts {len(ids)} times."
            yield Problem("duplicates", f"{said} Keep one, with all their checks.", ids)


def _fields_in_prompts(variants: Sequence[VariantInfo]) -> set[str] | None:
    """None where an agent may read any of a case's metadata."""
    settings = [variant.settings for variant in variants]
    if not settings or any("model" not in own or "setup" in own for own in settings):
        return None
    texts = [t for s in settings for t in (s.get("system"), s.get("prompt"), *s.get("steps", ()))]
    return {name for text in texts if text for name in placeholders(text)}


def never_passed(cases: Sequence[Case], record: Sequence[CaseTally]) -> Iterator[Problem]:
    totals: defaultdict[tuple[str, str], list[CaseTally]] = defaultdict(list)
    for tally in record:
        totals[tally.case_id, tally.case_hash].append(tally)
    ids = [
        case.id
        for case in cases
        if not any(tally.passed for tally in totals[case.id, case.content_hash])
        and sum(tally.trials for tally in totals[case.id, case.content_hash]) >= FEWEST_TRIALS
    ]
    if ids:
        said = f"No variant has ever passed {listed(spelt_ids(ids), 8)}."
        yield Problem("never passed", f"{said} Read the answers: the case may be at fault.", ids)


def turned_green(
    cases: Sequence[Case], versions: Iterable[Case], record: Sequence[CaseTally]
) -> Iterator[Problem]:
    """Cases that mostly failed until their expectations were edited, and passed at once after."""
    known = {(case.id, case.content_hash): case for case in versions}
    by_case = defaultdict(list)
    for tally in record:
        by_case[tally.case_id].append(tally)
    for case in cases:
        own = by_case[case.id]
        after = next((tally for tally in own if tally.case_hash == case.content_hash), None)
        if after is None or after.passed * 2 <= after.trials:
            continue
        earlier = [
            tally
            for tally in own[: own.index(after)]
            if (old := known.get(tally[:2])) and old.question == case.question
        ]
        same_agent = [tally for tally in earlier if tally.fingerprint == after.fingerprint]
        for before in (same_agent or earlier)[-1:]:
            was, now = known[before[:2]].to_dict(), case.to_dict()
            edits = [
                f"{name} went from {_shown(was, name)} to {_shown(now, name)}"
                for name in {**was, **now}
                if name not in NOT_EXPECTATIONS and was.get(name, ...) != now.get(name, ...)
            ]
            if edits and before.passed * 2 < before.trials:
                yield Problem(
                    "turned green",
                    f"{case.id} passed {before.passed} of {before.trials} trials, and "
                    f"{after.passed} of {after.trials} once {' and '.join(edits)}"
                    f"{'' if same_agent else ' (the agent changed too)'}. "
                    "Make sure that the old expectation was wrong.",
                    [case.id],
                )


def _shown(fields: Mapping[str, object], name: str) -> str:
    return f"{fields[name]!r:.80}" if name in fields else "nothing"


def saturated(points: Sequence[TrendPoint]) -> Iterator[Problem]:
    for (_, variant), series in by_series(points).items():
        graded = [point for point in reversed(series) if point.errors < point.trials]
        streak = list(takewhile(lambda point: point.passed + point.errors == point.trials, graded))
        days = _days_since(streak[-1].at) - _days_since(streak[0].at) if streak else 0
        if days >= MONTH_DAYS - 1 and len(streak) >= FEWEST_TRIALS:
            yield Problem(
                "saturated",
                f"{variant} has been at 100% since {streak[-1].day}, over "
                f"{count(len(streak), 'run')}. The suite can show no gain: add harder cases.",
            )


def unaudited(judge: JudgeInfo, audited_at: str | None) -> Iterator[Problem]:
    remedy = "Label a sample of the answers that it graded."
    if not judge.trusted:
        yield Problem("unchecked judge", f"The judge {judge.name!r}: {judge.standing}. {remedy}")
    elif audited_at and (days := _days_since(audited_at)) > MONTH_DAYS:
        said = f"The judge {judge.name!r} was last checked by a person {days} days ago."
        yield Problem("overdue judge", f"{said} {remedy}")


def retiring(models: Iterable[str]) -> Iterator[Problem]:
    for model in dict.fromkeys(models):
        day = retires_on(model)
        left = -_days_since(day.isoformat()) if day else None
        if is_retired(model) or (left is not None and left <= 0):
            yield Problem("retiring model", f"{model} is retired. Move to a newer model.")
        elif left is not None and left <= RETIREMENT_NOTICE_DAYS:
            yield Problem(
                "retiring model",
                f"{model} retires on {day}, in {count(left, 'day')}. Compare it with a newer "
                "model while it still answers.",
            )


def _days_since(moment: str | None) -> int:
    return (datetime.now(UTC).date() - date.fromisoformat(moment[:10])).days if moment else 0


@dataclass(frozen=True, repr=False)
class Checkup(ShownAsSheet):
    """What `doctor` found.

    Args:
        problems: Each has a `kind`, a `message` with the remedy, and the `cases` that it is about.
        cases: How many cases were examined.
        runs: How many stored runs of the suite were examined.
    """

    problems: Sequence[Problem]
    cases: int
    runs: int

    def sheet(self) -> Sheet:
        found = count(len(self.problems), "problem") if self.problems else "No problem found"
        headline = f"{found} in {count(self.cases, 'case')} and {count(self.runs, 'run')}"
        lines = [Line("open", problem.kind, problem.message) for problem in self.problems]
        footer = "" if self.runs else "Some checks need stored runs of this suite."
        return Sheet(Headline("open" if lines else "good", headline), lines=lines, footer=footer)


@overload
def doctor(
    suite: Examined = None, *, store: StrPath | None = None, live: Literal[False] = False
) -> Checkup: ...
@overload
def doctor(
    suite: Examined = None, *, store: StrPath | None = None, live: bool, budget_usd: float = CAP_USD
) -> Checkup | LiveCheckup: ...
def doctor(
    suite: Examined = None,
    *,
    store: StrPath | None = None,
    live: bool = False,
    budget_usd: float = CAP_USD,
) -> Checkup | LiveCheckup:
    """Check whether a suite still tests anything or, with `live`, whether its models answer.

    Args:
        suite: An experiment, cases, or a file of either. By default, the suite that ran last.
        store: The store's path. By default, the experiment's, or data/results.db under the
            project's root.
        live: Try the models instead, for a few cents: a reply from each, a tool loop where it has
            tools, and a verdict from each model of each judge.
        budget_usd: The most that `live` may spend.
    """
    given = _load(suite) if isinstance(suite, (str, os.PathLike)) else suite
    if isinstance(given, Experiment):
        store = store or given.options.get("store")
    if live:
        return try_models(given, store, budget_usd)
    exists = store_path(store).exists()
    with Store(store if exists else IN_MEMORY) as opened:
        points = [p for p in stored_points(opened)[0] if p.role != "traffic"]
        if given is None and not points:
            raise InputError("No suite has been run yet. Name an experiment or a file of cases.")
        if given is None:
            cases = Dataset(read_run(opened, points[-1].run).cases.values())
            own = [point for point in points if point.suite == points[-1].suite]
        else:
            listed_cases = given.cases if isinstance(given, Experiment) else given
            cases = listed_cases if isinstance(listed_cases, Dataset) else Dataset(listed_cases)
            own = points_on(opened, cases, points)
        variants, judges = (
            _planned(opened, given) if isinstance(given, Experiment) else _last_run(opened, own)
        )
        problems = [
            *too_few(cases),
            *duplicates(cases, variants),
            *_from_history(opened, cases),
            *saturated(own),
            *(p for j, keys in judges for p in unaudited(j, last_audit(opened, keys))),
            *retiring(_models(variants, judges)),
        ]
    return Checkup(problems, len(cases), len({point.run for point in own}))


def _load(path: StrPath) -> Experiment | Dataset:
    document = read_document(path) if suffix_of(locate(path)) in (".yaml", ".yml") else None
    is_experiment = isinstance(document, Mapping) and "variants" in document
    return load_experiment(path) if is_experiment else load_cases(path)


def _from_history(store: Store, cases: Sequence[Case]) -> Iterator[Problem]:
    record = case_tallies(store)
    yield from never_passed(cases, record)
    yield from turned_green(cases, case_versions(store), record)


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
