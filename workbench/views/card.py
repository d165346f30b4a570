"""The decision card's wording, once, as plain data for every renderer."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.analysis.changes import SETTING_NAMES
from workbench.records.findings import Contrast, Findings
from workbench.records.run import GateState, RunRecord
from workbench.records.trial import CALLS_NOT_SEEN
from workbench.views.facts import Fact, by_candidate, capped, facts
from workbench.views.figures import Figure, figures
from workbench.views.headline import Headline, headline, is_unfinished
from workbench.views.wording import count, listed, money, one_line, sentence

SETTINGS = SETTING_NAMES | {
    "model": "the model",
    "tools": "the tools",
    "tool_code": "the tools",
    "task": "the task function",
    "task_arguments": "the task's arguments",
    "url": "the URL",
    "version": "the version",
}


@dataclass(frozen=True, slots=True)
class Card:
    headline: Headline
    subject: str
    """Such as "haiku → sonnet · 24 cases × 3 trials"."""
    context: str
    warnings: Sequence[str]
    figures: Sequence[Figure]
    key: str
    """How to read the figures' brackets."""
    facts: Sequence[Fact]
    gate: GateState
    gate_reasons: Sequence[str]
    next: Sequence[str]
    provenance: str
    """The run's name, date and commit, and the models that answered."""


def build_card(findings: Findings) -> Card:
    rows = figures(findings)
    advice = [] if is_unfinished(findings) else by_candidate(findings.comparisons, _advice)
    return Card(
        headline=headline(findings),
        subject=" · ".join(filter(None, [_variants(findings), _size(findings)])),
        context=" ".join([*context(findings), *map(sentence, findings.record.notes)]),
        warnings=warnings(findings),
        figures=rows,
        key=_key(findings) if any(row.interval for row in rows) else "",
        facts=facts(findings),
        gate=findings.gate,
        gate_reasons=capped(findings.gate_reasons),
        next=capped(advice),
        provenance=" · ".join([*_origin(findings.record), *_models(findings)]),
    )


def _advice(contrast: Contrast) -> str:
    """A candidate that fails the gate needs mending, not more cases."""
    return contrast.plan.advice if contrast.plan and contrast.gate != "fail" else ""


def _variants(findings: Findings) -> str:
    candidates = [contrast.candidate for contrast in findings.comparisons]
    if candidates:
        return f"{findings.comparisons[0].baseline} → {listed(candidates, 3)}"
    return listed(list(findings.variants)) if len(findings.variants) <= 3 else ""


def _size(findings: Findings) -> str:
    ran = [summary for summary in findings.variants.values() if summary.trials]
    cases = count(max((summary.cases for summary in ran), default=0), "case")
    each = {summary.trials / summary.cases for summary in ran}
    if len(each) == 1 and max(each).is_integer():
        return f"{cases} × {count(int(max(each)), 'trial')}"
    return f"{cases}, {count(sum(summary.trials for summary in ran), 'trial')}"


def _key(findings: Findings) -> str:
    if not findings.comparisons:
        return "Brackets are 95% intervals over cases."
    first = findings.comparisons[0]
    where = " on the failing cases" if first.scope == "failing cases" else ""
    level = f"{first.confidence * 100:.4g}%"
    shared = ", widened for several candidates" if len(findings.comparisons) > 1 else ""
    return f"Differences are in points{where}, with {level} intervals{shared}."


def _origin(record: RunRecord) -> list[str]:
    name = record.run_id or record.name
    is_recorded = record.study == "recorded" and record.role != "night"
    parts = [f"recorded results: {name}" if is_recorded else f"run {name}"]
    if record.started_at:
        parts.append(f"{record.started_at[:16].replace('T', ' ')} UTC")
    if record.commit:
        edits = " with uncommitted changes" if record.commit.dirty else ""
        parts.append(f"commit {record.commit.sha[:7]}{edits}")
    return parts


def _models(findings: Findings) -> list[str]:
    models = dict.fromkeys(m for summary in findings.variants.values() for m in summary.models)
    return [listed(list(models))] if models else []


def context(findings: Findings) -> list[str]:
    """What a reader needs in order to know what the figures are about."""
    record = findings.record
    is_told = any(note.kind == "changes" for note in record.notes)
    described = not is_told and any(variant.settings for variant in record.variants)
    said = (
        capped(by_candidate(findings.comparisons, lambda c: what_differs(c.differs_in)))
        if described
        else ()
    )
    return [*map(sentence, said), *_graded(findings), *_early_stop(findings), *_replay(findings)]


def warnings(findings: Findings) -> list[str]:
    """What went wrong with the run itself, and how to put it right."""
    return [*_unfinished(findings), *_errors(findings)]


def what_differs(settings: Sequence[str]) -> str:
    # A version only names a change; it counts where nothing else shows one.
    keys = [key for key in settings if key != "version"] or settings
    things = list(dict.fromkeys(SETTINGS.get(key, key) for key in keys))
    if not things:
        return "The variants have the same settings"
    if len(things) == 1:
        return f"Only {things[0]} changed"
    return f"{len(things)} things changed ({listed(things, 8)}), so their effects are mixed"


def _graded(findings: Findings) -> Iterator[str]:
    summaries = findings.variants.values()
    trials = sum(summary.trials for summary in summaries)
    if trials and not any(s.broken_grades for s in summaries) and not _error_reasons(findings):
        yield f"{count(trials, 'trial')} graded, no errors."
    if retests := sum(summary.retests for summary in summaries):
        yield f"The rates leave out {count(retests, 'retest')} of single cases."


def _early_stop(findings: Findings) -> Iterator[str]:
    if not findings.record.sequential:
        return
    left = min(len(contrast.not_run) for contrast in findings.comparisons)
    ran = max(contrast.comparable for contrast in findings.comparisons)
    rest = f"{left:,} were not run" if left else "none was left out"
    yield f'With trials="auto", {count(ran, "case")} ran in random order and {rest}.'


def _replay(findings: Findings) -> Iterator[str]:
    replayed = [trial.ran_at for trial in findings.record.trials if trial.replayed]
    if not replayed:
        return
    days = sorted({moment[:10] for moment in replayed if moment})
    when = f" from {' to '.join(dict.fromkeys([days[0], days[-1]]))}" if days else ""
    if findings.record.role == "night" and findings.comparisons:
        yield f"The baseline's trials are stored ones{when}."
        return
    yield (
        f"Replayed {count(len(replayed), 'stored trial')}{when}; "
        "their cost and latency are the original ones."
    )


def run_again(name: str) -> str:
    """How to resume a run, both in Python and on the command line."""
    return f"run again with name={name!r} (--name {shlex.quote(name)})"


def _unfinished(findings: Findings) -> Iterator[str]:
    record = findings.record
    if not is_unfinished(findings):
        return
    spent = (
        f" ({money(record.spent_usd)} spent, on unfinished trials too)" if record.spent_usd else ""
    )
    cause, remedy = {
        "budget": (
            f"Stopped at the budget of {money(record.budget_usd)}{spent}",
            ", which may spend as much again",
        ),
        "interrupted": ("Interrupted", ""),
        "fault": ("Stopped by a fault", " once it is mended"),
        None: ("Unfinished", ""),
    }[record.stopped]
    left = f", with {count(record.missing, 'trial')} not run" if record.missing else ""
    yield f"{cause}{left}. Finished trials are kept. To resume, {run_again(record.name)}{remedy}."


def _error_reasons(findings: Findings) -> Counter[str]:
    """Retests count here too, though the summaries leave them out."""
    if not any(summary.errors or summary.retests for summary in findings.variants.values()):
        return Counter()
    return Counter(trial.reason for trial in findings.record.trials if trial.passed is None)


def _errors(findings: Findings) -> Iterator[str]:
    summaries = findings.variants.values()
    if reasons := _error_reasons(findings):
        commonest = "".join(one_line(reason, 160) for reason, _ in reasons.most_common(1))
        flags = f"--name {shlex.quote(findings.record.name)} --retry-errors"
        can_retry = findings.record.study != "recorded" and findings.record.role != "night"
        can_retry &= not all(CALLS_NOT_SEEN in reason for reason in reasons)
        retry = f" To retry, call result.retry_errors() or run again with {flags}."
        yield (
            f"{count(reasons.total(), 'trial')} ended in an error, which is never a pass. "
            f"{'Most often' if len(reasons) > 1 else 'The error'}: {sentence(commonest)}"
            f"{retry if can_retry else ''}"
        )
    elif broken := sum(summary.broken_grades for summary in summaries):
        yield f"{count(broken, 'grade')} ended in a grader error, which changed no trial's outcome."
