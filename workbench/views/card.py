"""The decision card's wording, once, as plain data for every renderer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.records.findings import Contrast, Findings, GateState
from workbench.records.run import RunRecord
from workbench.views.facts import Fact, by_candidate, capped, facts
from workbench.views.figures import Figure, figures
from workbench.views.headline import Headline, headline, is_unfinished
from workbench.views.notices import context, warnings
from workbench.views.wording import count, listed, sentence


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
    is_recorded = record.study == "recorded" and not record.is_nightly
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
