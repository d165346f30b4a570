"""Which of a result's variants a plot has room for."""

from collections.abc import Sequence

from workbench.analysis.decision import merit_of
from workbench.records.findings import Findings
from workbench.views.chart_data import MOST_SERIES


def foremost(findings: Findings) -> list[str]:
    """The baseline, the candidate that the decision is about, and the best others; in order."""
    musts = (findings.record.baseline, findings.lead)
    ranked = sorted(
        findings.variants, key=lambda name: (name not in musts, -merit_of(findings.variants[name]))
    )
    return [name for name in findings.variants if name in ranked[:MOST_SERIES]]


def left_out(findings: Findings, shown: Sequence[str]) -> str:
    """A sentence to end a caption with, if some variants are not shown."""
    total = len(findings.variants)
    return f" {len(shown)} of {total:,} variants; variant= picks another." * (len(shown) < total)


def offset(series: int, among: int) -> float:
    """How far from the middle of its row a dot stands, so that equal values hide no dot."""
    return (series - (among - 1) / 2) * 0.7 / among
