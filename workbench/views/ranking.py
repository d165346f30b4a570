"""Several candidates in one table of quality, cost and latency."""

from typing import NamedTuple

from workbench.records.findings import Contrast, Findings, Summary
from workbench.views.wording import (
    VERDICTS,
    Tone,
    count,
    money,
    percent,
    point_range,
    points,
    seconds,
)

HEADER = ("", "passes", "change", "interval", "$ per 1,000", "latency", "")


class Entrant(NamedTuple):
    """A row under `HEADER`. A cell is empty where nothing is known."""

    name: str
    rate: str
    change: str
    interval: str
    cost: str
    latency: str
    reading: str
    tone: Tone
    is_choice: bool

    @property
    def cells(self) -> tuple[str, ...]:
        return (
            self.name,
            self.rate,
            self.change,
            self.interval,
            self.cost,
            self.latency,
            self.reading,
        )


def ranking(findings: Findings) -> list[Entrant]:
    """Empty for a single candidate."""
    if len(findings.comparisons) < 2:
        return []
    ranked = sorted(
        findings.comparisons,
        key=lambda c: (c.candidate != findings.lead, c.delta is None, -(c.delta or 0)),
    )
    rows = [_entrant(findings, ranked[0].baseline, None)]
    return rows + [_entrant(findings, found.candidate, found) for found in ranked]


def _entrant(findings: Findings, name: str, found: Contrast | None) -> Entrant:
    summary, is_choice = findings.variants[name], name == findings.choice
    is_timed = any((side.p95_latency_s or 0) >= 0.005 for side in findings.variants.values())
    cost = summary.cost_per_trial_usd
    reading, tone = _reading(findings, found, summary) if found else ("baseline", "plain")
    return Entrant(
        name=name,
        rate=percent(summary.pass_rate) if summary.trials else "",
        change=points(found.delta) if found and found.delta is not None else "",
        interval=point_range(found.interval) if found and found.interval else "",
        cost="" if cost is None else money(cost * 1000),
        latency=seconds(summary.median_latency_s) if is_timed and summary.trials else "",
        reading=f"the choice: {reading}" if is_choice else reading,
        tone=tone,
        is_choice=is_choice,
    )


def _reading(findings: Findings, found: Contrast, summary: Summary) -> tuple[str, Tone]:
    record = findings.record
    if summary.errors > found.margin * summary.trials:
        return count(summary.errors, "error"), "open"
    if found.regressed:
        also = f"{found.verdict}, " * (found.verdict in ("better", "worse"))
        return f"{also}{len(found.regressed):,} broke", "bad"
    if found.gate == "fail" and found.verdict != "worse":
        return "fails a rule", "bad"
    is_dropped = record.finalists and record.sequential and found.candidate not in record.finalists
    if is_dropped and found.verdict != "worse":
        return f"stopped at {count(summary.trials, 'trial')}", "plain"
    reading, tone = VERDICTS[found.verdict]
    is_doubted = found.suspect and found.verdict != "worse"
    return (f"{reading}, {len(found.suspect):,} suspect", "open") if is_doubted else (reading, tone)
