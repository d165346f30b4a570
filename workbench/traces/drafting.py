"""Failing traces into draft cases: masked, merged where they ask the same, and stored."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from workbench.formats.messages import as_text
from workbench.graders.base import CHECKS, Check, Grader, build_check
from workbench.graders.judge import Judge
from workbench.project import StrPath
from workbench.records.case import Case, derived_id
from workbench.records.errors import InputError
from workbench.store.database import Store
from workbench.studies.results import Result
from workbench.traces.drafts import Drafts, read_drafts, replace_waiting
from workbench.traces.grading import Recording, kind_of, steps_for
from workbench.traces.masking import Masker, Patterns, Rule, own_rules
from workbench.traces.records import Draft, Trace

TAG = "from-traces"
MOST_REASONS = 3


@dataclass(frozen=True, slots=True)
class _Failure:
    trace: Trace
    reasons: Sequence[str]
    graders: Sequence[Grader] = ()


def draft_cases(
    source: Result | Iterable[Trace], *, patterns: Patterns = (), store: StrPath | None = None
) -> Drafts:
    """Draft a case from each trace that failed in a graded run, or from each of some traces.

    Personal data is replaced, and so is whatever your own `patterns` match. The drafts wait in
    the store until you accept them. What was accepted or dismissed before does not come back.
    """
    rules = own_rules(patterns)
    if isinstance(source, Result):
        failures, store = list(_graded_failures(source)), store or source.record.store
    else:
        failures = [_Failure(trace, _complaints(trace)) for trace in _as_traces(source)]
    new = [_draft(failure, rules) for failure in failures if failure.trace.input is not None]
    redrafted = {trace_id for draft in new for trace_id in draft.traces}
    with Store(store) as opened, opened.transaction() as writer:
        decided = read_drafts(opened, waiting=False)
        settled = {trace_id for draft in decided.values() for trace_id in draft.traces}
        fresh = [d for d in new if d.id not in decided and settled.isdisjoint(d.traces)]
        # Drafting again with more patterns must not leave the less masked draft behind.
        waiting = {
            draft.id: draft
            for draft in read_drafts(opened, waiting=True).values()
            if not redrafted.issuperset(draft.traces)
        }
        for draft in fresh:
            waiting[draft.id] = _merged(waiting[draft.id], draft) if draft.id in waiting else draft
        replace_waiting(writer, waiting.values())
    notes = {
        "drafted before, and accepted or dismissed": len(new) - len(fresh),
        "with no input recorded": len(failures) - len(new),
    }
    drafts = [waiting[draft_id] for draft_id in dict.fromkeys(draft.id for draft in fresh)]
    return Drafts(drafts, store, left_out={why: count for why, count in notes.items() if count})


def _as_traces(source: Any) -> list[Trace]:
    traces: list[Any] = list(source) if isinstance(source, Iterable) else [source]
    if not all(isinstance(trace, Trace) for trace in traces):
        raise InputError(f"{source!r:.80} is not traces. Give load_traces(path), or its .grade().")
    return traces


def _graded_failures(result: Result) -> Iterator[_Failure]:
    """A crash is a failure. An incomplete trace or a broken grader says nothing of the agent."""
    recording = result.design.variants[0].task if result.design else None
    if result.design is None or not isinstance(recording, Recording):
        raise InputError(
            "Drafts are made from traces.grade(...), or from traces. For a run on your own cases, "
            "use run.failing()."
        )
    steps = steps_for(result.design.cases[0], result.design.options)
    graders = {step.name: step.grader for step in steps}
    for trial in result.trials:
        trace = recording.traces[trial.case_id]
        failed = [grade for grade in trial.grades if grade.passed is False and not grade.advisory]
        if trace.error:
            yield _Failure(trace, _complaints(trace))
        elif failed:
            reasons = [f"{grade.check}: {grade.explanation or grade.label}" for grade in failed]
            yield _Failure(trace, reasons, [graders[grade.check] for grade in failed])


def _complaints(trace: Trace) -> list[str]:
    notes = sorted(trace.annotations, key=lambda note: note.by != "human")
    said = [
        f"{note.name}: {note.explanation or note.label or note.score}"
        for note in notes
        if note.passed is False and (note.by == "human" or note.label)
    ]
    return [f"the agent failed: {trace.error}", *said] if trace.error else said


def _draft(failure: _Failure, rules: Sequence[Rule]) -> Draft:
    trace = failure.trace
    mask = Masker(trace, rules)
    asked = mask(trace.input)
    gist = " ".join(as_text(asked).casefold().split()).rstrip(" .!?")
    criteria = [g.settings.criterion for g in failure.graders if isinstance(g, Judge)]
    case = Case(
        id=derived_id(asked, gist),
        input=asked,
        checks=[spec for grader in failure.graders if (spec := _as_data(grader))],
        rubric="\n".join(criteria) or None,
        tags=[TAG],
        metadata={"trace": trace.url or trace.id},
    )
    reasons = mask(failure.reasons[:MOST_REASONS])
    return Draft(case, mask(trace.output), reasons, {trace.id: trace.url})


def _as_data(grader: Grader) -> Any:
    """A built-in check as a case file writes it, so that the case keeps the check it failed."""
    if not isinstance(grader, Check) or not isinstance(grader.arguments, dict):
        return None
    kind, arguments = kind_of(grader), grader.arguments
    takes_several = len(inspect.signature(CHECKS[kind]).parameters) > 1
    given = arguments if takes_several else next(iter(arguments.values()), None)
    if kind.endswith("regex") and isinstance(given, list):
        flags = "".join(c for c in "aimsx" if given[1] & getattr(re, c.upper()))
        given = f"(?{flags}){given[0]}" if flags else given[0]
    spec = {kind: given} | ({"name": grader.name} if grader.name != kind else {})
    with suppress(InputError):
        build_check(spec)
        return spec
    return None


def _merged(first: Draft, other: Draft) -> Draft:
    checks = [*first.case.checks, *(c for c in other.case.checks if c not in first.case.checks)]
    return replace(
        first,
        case=first.case.replace(checks=checks, rubric=first.case.rubric or other.case.rubric),
        reasons=list(dict.fromkeys([*first.reasons, *other.reasons]))[:MOST_REASONS],
        traces={**first.traces, **other.traces},
    )
