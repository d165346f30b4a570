"""Pinned baselines: which stored run a suite is held to, and what is known of its cases."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Unpack

from workbench.agents import make_agent
from workbench.agents.tools import Tool, prepare
from workbench.analysis.findings import analyze
from workbench.monitoring import queries
from workbench.monitoring.queries import Accepted
from workbench.monitoring.records import CaseCount
from workbench.project import StrPath
from workbench.records.errors import InputError
from workbench.records.run import RunRecord
from workbench.records.secrets import MASK
from workbench.records.variant import Variant
from workbench.stats.recheck import fewer_passes_p
from workbench.store.database import Store
from workbench.store.runs import read_run, resolve_run
from workbench.studies.loading import record_of
from workbench.studies.reanalysis import AnalysisOptions, joined, narrowed
from workbench.studies.results import Comparison, Result

PINNED = "pinned"
MOST_STORED_TRIALS = 24
RISE_BY_CHANCE = 0.01
NOT_STORED = ("tools", "base_url", "api_key_env", "headers", "endpoints", "setup", "teardown")
"""The store holds only a description of these, so a rebuilt agent takes today's."""


@dataclass
class Guard:
    """What one case is held to: its graded trials when pinned, and on the nights that followed.

    It starts afresh when the case or its graders are edited, and when the case has come to do
    better. The nights that showed a rise may have been lucky, so they give way to the next.
    """

    shown: Accepted
    """The run whose trials stand for the case on the card."""
    case_hash: str
    graders: set[str]
    passes: int
    trials: int
    has_just_risen: bool = False
    streak: int = 0
    """The trials of the latest nights on which it never failed."""
    parts: Mapping[str, Guard] = field(default_factory=dict)
    """By check, where the case has failed. A failure would else hide the other checks' breaks."""

    def after(self, night: Guard) -> Guard:
        """What the case is held to, once a night has passed with this."""
        whole = self._after(night)
        if whole.passes == whole.trials:
            return replace(whole, parts={})
        before, tonight = replace(self, parts={}), replace(night, parts={})
        parts = {
            check: self.parts.get(check, before)._after(night.parts.get(check, tonight))
            for check in {**self.parts, **night.parts}
        }
        return replace(whole, parts=parts)

    def _after(self, night: Guard) -> Guard:
        if self.has_just_risen or not self.fits(night.case_hash, night.graders):
            return night
        streak = self.streak + night.trials if night.passes == night.trials else 0
        by_chance = fewer_passes_p(streak, streak, self.passes, self.trials) if streak else 1
        if streak and (not self.passes or by_chance <= RISE_BY_CHANCE):
            return replace(night, passes=streak, trials=streak, has_just_risen=True)
        if self.trials >= MOST_STORED_TRIALS:
            return replace(self, streak=streak)
        return replace(self, passes=self.passes + night.passes, trials=self.trials + night.trials)

    def fits(self, case_hash: str, graders: set[str]) -> bool:
        return case_hash == self.case_hash and graders <= self.graders


@dataclass(frozen=True)
class Baseline:
    pin: Accepted
    """The pin that holds the most of tonight's cases."""
    guards: Mapping[str, Guard]
    """By case id."""
    gone: Sequence[str]
    """The cases that passed when these were last run, and that are absent tonight."""


def pin(run: Result | str, *, variant: str | None = None, store: StrPath | None = None) -> str:
    """Make a stored run the baseline for its suite, and return its id.

    Args:
        run: A result, or a stored run's name. Of a comparison, the last candidate is taken;
            of a sweep, its pick.
        variant: The variant whose nights are held to it. By default, the one of the same name.
        store: The store's path. By default, data/results.db under the project's root.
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
        queries.add_pin(opened, run_id, variant or record.subject.name, by_user=True)
    return run_id


def pinned_record(candidate: RunRecord, store: StrPath | None) -> RunRecord:
    """The pinned run that `candidate` is held to."""
    with Store(store or candidate.store, create=False) as opened:
        baseline = read_baseline(opened, candidate)
        if baseline is None:
            raise InputError(f"No run on the suite {candidate.suite} is pinned. Use wb.pin(run).")
        return read_run(opened, baseline.pin.run_id)


def read_baseline(store: Store, run: RunRecord) -> Baseline | None:
    """Each case is held to the newest pin that has it: the variant's own, or else another's."""
    variant = run.subject.name
    counts = cache(partial(graded_counts, store))
    pins = [
        pin
        for pin in queries.list_pins(store)
        if pin.suite.name == run.suite.name and not counts(pin).keys().isdisjoint(run.cases)
    ]
    if not pins:
        return None
    owner = max(pins, key=lambda pin: (pin.variant == variant, pin.by_user)).variant
    pins.sort(key=lambda pin: pin.variant != owner)
    pin_of = {
        case_id: pin for pin in reversed(pins) for case_id in counts(pin) if case_id in run.cases
    }
    ((main, _),) = Counter(pin_of.values()).most_common(1)
    guards: dict[str, Guard] = {}
    for pin in set(pin_of.values()):
        guards |= _guards(store, pin, [counts(pin)[c] for c in pin_of if pin_of[c] == pin])
    latest = main
    nights = queries.passing_nights(store, run.suite.name)
    # A new name takes over from the one that ran last.
    ran = [night.variant for night in nights if night.suite == run.suite]
    heeded = {variant} if variant in ran else {variant, *ran[-1:]}
    for night in nights:
        followed = {p for p in pins if night.variant in (p.variant, *heeded) and _follows(night, p)}
        if followed:
            later = [
                count
                for case_id, count in counts(night).items()
                if case_id in run.cases and pin_of.get(case_id, main) in followed
            ]
            for case_id, own in _guards(store, night, later).items():
                guards[case_id] = guards[case_id].after(own) if case_id in guards else own
            latest = night if later and night.suite == run.suite else latest
    was_run = counts(latest).values() if latest.suite == run.suite else ()
    return Baseline(
        main, guards, [c.case_id for c in was_run if c.passed and c.case_id not in run.cases]
    )


def graded_counts(store: Store, run: Accepted) -> dict[str, CaseCount]:
    counts = queries.count_cases(store, [run.run_id]).get((run.run_id, run.own_variant), ())
    return {count.case_id: count for count in counts if count.errors < count.trials}


def _follows(night: Accepted, pin: Accepted) -> bool:
    return night.run_id != pin.run_id and (night.baseline_id == pin.run_id or night.at > pin.at)


def _guards(store: Store, run: Accepted, own: Sequence[CaseCount]) -> dict[str, Guard]:
    graders = queries.grader_keys(store, run.run_id) if own else {}
    has_failed = any(c.passed < c.trials - c.errors for c in own)
    on_failed = queries.checks_of_failed_trials(store, run) if has_failed else {}
    guards = {}
    for c in own:
        whole = Guard(run, c.case_hash, graders[c.case_id], c.passed, c.trials - c.errors)
        checks = on_failed.get(c.case_id, {})
        parts = {
            check: replace(whole, passes=c.passed + passes, trials=whole.trials - unknown)
            for check, (passes, unknown) in checks.items()
            if len(checks) > 1
        }
        guards[c.case_id] = replace(whole, parts=parts)
    return guards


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
    """Compare two runs that were made apart. It calls no model.

    Args:
        baseline: A result, a stored run's name, or "pinned" for the run that is pinned for the
            candidate's suite. Of a comparison, its candidate is taken.
        candidate: A result or a stored run's name, taken in the same way.
        store: The store's path. By default, data/results.db under the project's root.
        options: How to read the trials: `margin`, `gate` and `label`, as for `compare`.
    """
    after = record_of(candidate, store)
    before = pinned_record(after, store) if baseline == PINNED else record_of(baseline, store)
    record = joined(before, after)
    record = narrowed(record, record.variants[0].name, (), options)
    return Comparison(analyze(record, options.get("label")))
