"""Pinned baselines: which stored run a suite is held to, and what is known of its cases."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

from workbench.agents import make_agent
from workbench.agents.tools import Tool, prepare
from workbench.analysis.findings import analyze
from workbench.monitoring import queries
from workbench.project import StrPath
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.run import RunRecord
from workbench.records.secrets import MASK
from workbench.records.variant import Variant
from workbench.store.database import Store
from workbench.store.runs import read_run, resolve_run
from workbench.studies.loading import record_of
from workbench.studies.reanalysis import AnalysisOptions, joined, narrowed
from workbench.studies.results import Comparison, Result

PINNED = "pinned"
MOST_STORED_TRIALS = 24
NOT_STORED = ("tools", "base_url", "setup", "teardown")
"""The store holds only a description of these, so a rebuilt agent takes today's."""


class Stored(NamedTuple):
    """A case's graded trials in the baseline, and on the nights that matched it."""

    passes: int
    trials: int
    fingerprint: str
    graders: set[str]


@dataclass(frozen=True)
class Baseline:
    record: RunRecord
    """The pinned run; and for a case that it lacks, the first passing night that had the case."""
    stored: Mapping[str, Stored]
    """By case id, for the cases that have not been edited since."""


def pin(run: Result | str, *, variant: str | None = None, store: StrPath | None = None) -> str:
    """Make a stored run the baseline for its suite, and return its id.

    Of a comparison, the last candidate is taken. It becomes the baseline of nightly runs of the
    variant with the same name, or of the one that `variant` names.
    """
    if isinstance(run, Result):
        if run.record.run_id is None:
            raise InputError("This result is in no store, so it cannot be pinned. Pin a run.")
        store, run = run.record.store, run.record.run_id
    with Store(store, create=False) as opened:
        run_id = resolve_run(opened, run)
        record = read_run(opened, run_id)
        if record.selections or record.study == "regressions" or record.stopped:
            raise InputError(
                f"{run_id!r} is unfinished, or was run on failing cases or as a regression check, "
                "so it does not measure its suite. Pin a finished run or comparison."
            )
        queries.add_pin(opened, run_id, variant or record.variants[-1].name, by_user=True)
    return run_id


def pinned_run(store: Store, cases: Iterable[Case], variant: str) -> str | None:
    """The newest pin on these cases for this variant; failing that, the user's for any."""
    asked = {queries.question(case.id, case.input) for case in cases}
    fitting = []
    for found in queries.list_pins(store):
        if found.by_user or found.variant == variant:
            theirs = set(queries.questions(store, found.case_keys).values())
            shared = len(asked & theirs)
            if 2 * shared >= min(len(asked), len(theirs)):
                fitting.append(((found.variant == variant, 2 * shared >= len(asked)), found.run_id))
    return max(fitting, key=lambda fit: fit[0])[1] if fitting else None


def pinned_record(candidate: RunRecord, store: StrPath | None) -> RunRecord:
    """The pinned run that `candidate` is held to."""
    with Store(store or candidate.store, create=False) as opened:
        run_id = pinned_run(opened, candidate.cases.values(), candidate.variants[-1].name)
        if run_id is None:
            raise InputError("No run on these cases is pinned. Pin one with wb.pin(run).")
        return read_run(opened, run_id)


def read_baseline(store: Store, run_id: str, cases: Mapping[str, Case]) -> Baseline:
    record = read_run(store, run_id)
    info = record.variants[-1]
    trials = [trial for trial in record.trials if trial.variant == info.name]
    stored: dict[str, Stored] = {}
    runs = [(run_id, info.name, info.fingerprint), *queries.passing_nights(store, run_id)]
    for night, name, fingerprint in runs:
        first = _add_night(store, stored, cases, (night, name, fingerprint))
        if first and night != run_id:
            later = [t for t in read_run(store, night).trials if t.case_id in first]
            trials = [trial for trial in trials if trial.case_id not in first]
            trials += [replace(trial, variant=info.name) for trial in later]
    return Baseline(replace(record, trials=trials), stored)


def _add_night(
    store: Store, stored: dict[str, Stored], cases: Mapping[str, Case], run: tuple[str, str, str]
) -> set[str]:
    """Add a run's trials to those of the same agent. Returns the cases that it is first to have."""
    run_id, name, fingerprint = run
    counts = [
        count
        for count in queries.count_cases(store, [run_id]).get((run_id, name), ())
        if count.errors < count.trials
        and count.case_id in cases
        and count.case_hash == cases[count.case_id].content_hash
    ]
    first = {count.case_id for count in counts} - stored.keys()
    graders = queries.grader_keys(store, run_id) if first else {}
    stored |= {case_id: Stored(0, 0, fingerprint, graders[case_id]) for case_id in first}
    for case_id, _, passes, errors, trials, _ in counts:
        known = stored[case_id]
        if known.fingerprint == fingerprint and known.trials < MOST_STORED_TRIALS:
            total = known.passes + passes, known.trials + trials - errors
            stored[case_id] = Stored(*total, fingerprint, known.graders)
    return first


def rebuilt(settings: Mapping[str, Any], today: Variant, name: str) -> Variant | None:
    """The built-in agent with stored settings and today's functions, if that is the same agent."""
    if today.kind != "model" or "model" not in settings or MASK in str(settings.get("system")):
        return None
    plain = {key: value for key, value in settings.items() if key not in (*NOT_STORED, "tool_code")}
    live = {key: value for key, value in today.chosen().items() if key in NOT_STORED}
    try:
        if settings.get("tools") != make_agent(today).info.settings.get("tools"):
            tools = {prepare(tool).schema["name"]: tool for tool in map(Tool.of, today.tools)}
            live["tools"] = [
                tools[schema["name"]].replace(description=schema.get("description", ""))
                for schema in settings.get("tools", ())
            ]
        variant = Variant(name, **plain, **live)
        described = make_agent(variant).info.settings
    except (KeyError, InputError):
        return None
    is_same = all(described.get(key) == settings.get(key) for key in ("tools", "base_url"))
    return variant if is_same else None


def compare_runs(
    baseline: Result | str,
    candidate: Result | str,
    *,
    store: StrPath | None = None,
    **options: Unpack[AnalysisOptions],
) -> Comparison:
    """Compare two results, or two stored runs by name. Of a comparison, its candidate is taken.

    The baseline "pinned" is the run that is pinned for the candidate's suite.
    """
    after = record_of(candidate, store)
    before = pinned_record(after, store) if baseline == PINNED else record_of(baseline, store)
    record = joined(before, after)
    record = narrowed(record, record.variants[0].name, (), options)
    return Comparison(analyze(record, options.get("label")))
