"""The decision card's wording, once, as plain data for every renderer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.analysis.changes import SETTING_NAMES
from workbench.records.findings import Decision, Findings
from workbench.records.run import GateState, RunRecord
from workbench.views.facts import Fact, by_candidate, capped, facts, in_detail
from workbench.views.figures import Figure, figures
from workbench.views.headline import Headline, blocking_rivals, headline, is_unfinished
from workbench.views.next_step import next_step
from workbench.views.ranking import Entrant, ranking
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
    ranking: Sequence[Entrant]
    """Of several candidates: the baseline, the lead, and the rest from the best down."""
    key: str
    """How to read the figures' brackets."""
    facts: Sequence[Fact]
    gate: GateState
    decision: Decision | None
    decided_for: str
    """Such as ", for b alone", where another candidate holds up the gate."""
    gate_reasons: Sequence[str]
    next: str
    provenance: str
    """The run's name, date and commit, and the models that answered."""

    @property
    def header(self) -> tuple[str, ...]:
        return self.ranking[0].titles if self.ranking else ()

    @property
    def columns(self) -> dict[int, str]:
        """The ranking's titles by place, less those of empty columns."""
        rows = [row.cells for row in self.ranking]
        return {n: title for n, title in enumerate(self.header) if any(cells[n] for cells in rows)}

    @property
    def lead_title(self) -> str:
        """Under a ranking, what the figures are about."""
        if not (self.ranking and self.figures):
            return ""
        return f"{self.ranking[1].name} against {self.ranking[0].name}"


def build_card(findings: Findings, *, in_a_shell: bool = False) -> Card:
    """`in_a_shell`: the next step is a command, and not a call."""
    rows = figures(findings)
    return Card(
        headline=headline(findings),
        subject=" · ".join(filter(None, [_variants(findings), _size(findings)])),
        context=" ".join([*context(findings), *map(sentence, findings.record.notes)]),
        warnings=warnings(findings),
        figures=rows,
        ranking=ranking(findings),
        key=_key(findings) if any(row.interval for row in rows) else "",
        facts=facts(findings),
        gate=findings.gate,
        decision=findings.decision,
        decided_for=f", for {findings.lead} alone" if blocking_rivals(findings) else "",
        gate_reasons=capped(findings.gate_reasons),
        next=next_step(findings, in_a_shell=in_a_shell),
        provenance=" · ".join([*_origin(findings.record), *_models(findings)]),
    )


def _variants(findings: Findings) -> str:
    candidates = [contrast.candidate for contrast in findings.comparisons]
    if len(candidates) > 2:
        return f"{findings.record.baseline} → {count(len(candidates), 'candidate')}"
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
    first = findings.leading
    where = " on the failing cases" if first.scope == "failing cases" else ""
    level = f"{first.confidence * 100:.4g}%"
    shared = (
        ", widened for several candidates"
        if findings.comparisons[1:] and not findings.record.finalists
        else ""
    )
    if first.measure:
        return f"Means{where} and their differences, with {level} intervals{shared}."
    return f"Pass rates{where}; differences in points, with {level} intervals{shared}."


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
        capped(by_candidate(in_detail(findings), lambda c: what_differs(c.differs_in)))
        if described
        else ()
    )
    differences = [
        sentence(line.replace("each candidate: ", "Each candidate: ", 1)) for line in said
    ]
    return [*differences, *_graded(findings), *_early_stop(findings), *_replay(findings)]


def warnings(findings: Findings) -> list[str]:
    """What went wrong with the run itself."""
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
    record = findings.record
    if record.finalists:
        picked = f"{findings.lead} was picked from {count(len(findings.comparisons), 'candidate')}"
        yield f"{picked}, and then measured against {record.baseline} on fresh trials."
    if (
        findings.lead in record.sequential
        and not record.stopped
        and (left := findings.leading.not_run)
    ):
        ran = count(findings.leading.comparable, "case")
        yield f'With trials="auto", {ran} ran in random order and {len(left):,} were not run.'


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


def _unfinished(findings: Findings) -> Iterator[str]:
    record = findings.record
    if not is_unfinished(findings):
        return
    spent = (
        f" ({money(record.spent_usd)} spent, on unfinished trials too)" if record.spent_usd else ""
    )
    cause = {
        "budget": f"Stopped at the budget of {money(record.budget_usd)}{spent}",
        "interrupted": "Interrupted",
        "fault": "Stopped by a fault",
        None: "Unfinished",
    }[record.stopped]
    left = f", with {count(record.missing, 'trial')} not run" if record.missing else ""
    yield f"{cause}{left}. Finished trials are kept."


def _error_reasons(findings: Findings) -> Counter[str]:
    """Retests count here too, though the summaries leave them out."""
    if not any(
        summary.errors or summary.retests or summary.selection_trials
        for summary in findings.variants.values()
    ):
        return Counter()
    return Counter(trial.reason for trial in findings.record.trials if trial.passed is None)


def _errors(findings: Findings) -> Iterator[str]:
    summaries = findings.variants.values()
    if reasons := _error_reasons(findings):
        commonest = "".join(one_line(reason, 160) for reason, _ in reasons.most_common(1))
        yield (
            f"{count(reasons.total(), 'trial')} ended in an error, which is never a pass. "
            f"{'Most often' if len(reasons) > 1 else 'The error'}: {sentence(commonest)}"
        )
    elif broken := sum(summary.broken_grades for summary in summaries):
        yield f"{count(broken, 'grade')} ended in a grader error, which changed no trial's outcome."
