"""The prompt lab's own wording: a card that claims no more than tuning shows, and a chart."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from markupsafe import Markup

from workbench.records.findings import Findings
from workbench.records.progress import Progress
from workbench.records.revision import Standing
from workbench.records.trial import Trial
from workbench.views.card import Card, build_card
from workbench.views.charts import Point, trend_chart
from workbench.views.figures import Figure
from workbench.views.headline import Headline, is_unfinished
from workbench.views.lab_advice import too_few_failed
from workbench.views.wording import VERDICTS, Tone, count, point_range, points

CHART_WIDTH = 440
# In the lab, the Run button does both.
REMEDY_IN_CODE = re.compile(r" To (?:resume|retry), .*")
TITLES = {"system": "System prompt", "prompt": "Template"}
HINTS = {"prompt": "{input}", "examples": "user: …  then, on a new line,  assistant: …"}


class Failure(NamedTuple):
    trial: Trial
    failed: int
    trials: int


def lab_card(findings: Findings, is_held_out: bool, cases: int, progress: Progress | None) -> Card:
    """`cases` is how many the lab works on."""
    card = build_card(findings)
    if len(findings.record.cases) == cases and card.headline.decision == "Promising":
        # Every case was failing, so none is left unchecked.
        card = replace(
            card,
            headline=Headline("good", "Promising", card.headline.because.partition(";")[0]),
            facts=[fact for fact in card.facts if fact[0] != "was passing"],
        )
    line, warnings = card.headline, [REMEDY_IN_CODE.sub("", text) for text in card.warnings]
    if progress:
        line = Headline("plain", f"Running {findings.record.variants[-1].name}", progress.phase)
        warnings = [text for text in warnings if not text.startswith("Unfinished")]
        card = replace(card, gate="undecided", gate_reasons=[])
    elif not findings.comparisons and line.decision in ("Passes", "Does not pass"):
        line = Headline("plain", "Baseline", line.because)
    elif line.decision.startswith("Ship") and not is_held_out:
        line = Headline("good", "Promising", line.because)
    elif is_held_out and (why := too_few_failed(findings)):
        line = Headline("open", "Too few failures to tell", why)
    figures = card.figures[:1]
    if findings.comparisons and (progress or is_unfinished(findings)):
        # Part of a run supports no verdict.
        figures = [Figure(f.label, f.value, reading="so far", notes=f.notes) for f in figures]
        line = line._replace(because=line.because.partition(", though")[0])
    subject = f"Held-out cases · {card.subject}" if is_held_out else card.subject
    return replace(card, headline=line, warnings=warnings, subject=subject, figures=figures)


def failures(findings: Findings) -> list[Failure]:
    """A trial that did not pass from each such case of the last variant, worst first."""
    found = []
    for row in findings.rows[findings.record.variants[-1].name]:
        if failed := [trial for trial in row.candidate if not trial.passed]:
            found.append(Failure(failed[0], len(failed), len(row.candidate)))
    return found


def tool_keys(texts: Mapping[str, str]) -> list[str]:
    return [key for key in texts if key.startswith("tool ")]


def title_of(key: str) -> str:
    kind, _, name = key.partition(" ")
    return f"Tool: {name}" if kind == "tool" and name else TITLES.get(key, key.capitalize())


def outcome(standing: Standing) -> tuple[str, Tone]:
    """How a revision did, in a few words."""
    if not standing.is_current:
        return "out of date", "plain"
    if not standing.has_ended or standing.contrast is None:
        return "unfinished", "open"
    return (
        (count(standing.errors, "error"), "open") if standing.errors else reading(standing.contrast)
    )


def reading(contrast: Mapping[str, Any]) -> tuple[str, Tone]:
    if contrast["regressed"]:
        return f"broke {len(contrast['regressed'])}", "bad"
    if contrast["suspect"]:
        return count(len(contrast["suspect"]), "suspect"), "open"
    return ("none broke", "good") if contrast["delta"] is None else VERDICTS[contrast["verdict"]]


def gain(contrast: Mapping[str, Any] | None) -> tuple[str, str]:
    if not contrast or contrast["delta"] is None:
        return "", ""
    return points(contrast["delta"]), point_range(contrast["interval"])


def revisions_chart(baseline: str, standings: Sequence[Standing]) -> Markup:
    """Each finished revision's pass rate on the failing cases, after the baseline sample's."""
    ended = [s for s in standings if s.is_current and s.has_ended and any(gain(s.contrast))]
    if not ended:
        return Markup()
    line = [Point(baseline, *ended[-1].rates[baseline])]
    line += [Point(standing.name, *standing.rates[standing.name]) for standing in ended]
    broke = {s.name: outcome(s)[0] for s in ended if s.contrast and s.contrast["regressed"]}
    title = "Pass rate on the failing cases"
    return trend_chart({"revisions": line}, title=title, marked=broke, width=CHART_WIDTH)
