"""Several candidates in one table of quality, cost and latency."""

from collections.abc import Mapping
from typing import NamedTuple

from workbench.records.findings import Contrast, Findings, Summary
from workbench.views.figures import Figure, difference_figure, leading_difference
from workbench.views.wording import (
    VERDICTS,
    Tone,
    count,
    money,
    on_a_scale,
    percent,
    seconds,
)

MOST_SCORES = 3


class Entrant(NamedTuple):
    """A cell is empty where nothing is known."""

    name: str
    figures: Mapping[str, str]
    """By the title of their column."""
    reading: str
    tone: Tone
    is_choice: bool

    @property
    def titles(self) -> tuple[str, ...]:
        return "", *self.figures, ""

    @property
    def cells(self) -> tuple[str, ...]:
        return self.name, *self.figures.values(), self.reading


def ranking(findings: Findings) -> list[Entrant]:
    """Empty for a single candidate."""
    if len(findings.comparisons) < 2:
        return []
    ranked = sorted(
        findings.comparisons,
        key=lambda c: (c.candidate != findings.lead, c.gain is None, -(c.gain or 0)),
    )
    rows = [_entrant(findings, ranked[0].baseline, None)]
    return rows + [_entrant(findings, found.candidate, found) for found in ranked]


def _entrant(findings: Findings, name: str, found: Contrast | None) -> Entrant:
    summary, is_choice = findings.variants[name], name == findings.choice
    is_timed = any((side.p95_latency_s or 0) >= 0.005 for side in findings.variants.values())
    checks = dict.fromkeys(check for side in findings.variants.values() for check in side.scores)
    means = {
        check: on_a_scale(score.mean, score.scale) if (score := summary.scores.get(check)) else ""
        for check in list(checks)[:MOST_SCORES]
    }
    leading = found and leading_difference(found)
    change = difference_figure(name, leading) if leading else Figure(name, "")
    cost, measure = summary.cost_per_trial_usd, findings.leading.measure
    rate = "" if summary.pass_rate is None else percent(summary.pass_rate)
    figures = {
        **({measure: means.pop(measure, "")} if measure else {"passes": rate}),
        "change": change.change,
        "interval": change.range,
        **means,
        "$ per 1,000": "" if cost is None else money(cost * 1000),
        "latency": seconds(summary.median_latency_s) if is_timed and summary.trials else "",
    }
    reading, tone = _reading(findings, found, summary) if found else ("baseline", "plain")
    return Entrant(
        name, figures, f"the choice: {reading}" if is_choice else reading, tone, is_choice
    )


def _reading(findings: Findings, found: Contrast, summary: Summary) -> tuple[str, Tone]:
    record, verdict = findings.record, found.deciding_verdict
    if summary.errors > found.margin * summary.trials:
        return count(summary.errors, "error"), "open"
    if found.regressed:
        also = f"{verdict}, " * (verdict in ("better", "worse"))
        return f"{also}{len(found.regressed):,} broke", "bad"
    if found.gate == "fail" and verdict != "worse":
        return "fails a rule", "bad"
    is_dropped = record.finalists and record.sequential and found.candidate not in record.finalists
    if is_dropped and verdict != "worse":
        return f"stopped at {count(summary.trials, 'trial')}", "plain"
    reading, tone = VERDICTS[verdict]
    is_doubted = found.suspect and verdict != "worse"
    return (f"{reading}, {len(found.suspect):,} suspect", "open") if is_doubted else (reading, tone)
