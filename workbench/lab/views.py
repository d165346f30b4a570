"""The prompt lab's own wording: a card that claims no more than tuning shows, and revisions."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from markupsafe import Markup

from workbench.analysis.states import shortfalls
from workbench.lab.advice import too_few_failed
from workbench.lab.revisions import RevisionFigures, verdict_of
from workbench.lab.search_log import Fate
from workbench.records.findings import Findings
from workbench.records.run import Progress
from workbench.records.trial import Trial
from workbench.views.card import Card, build_card
from workbench.views.charts import Point, trend_chart
from workbench.views.diffs import TOKEN, changed_runs
from workbench.views.figures import Figure
from workbench.views.headline import Headline, is_unfinished
from workbench.views.wording import (
    VERDICTS,
    Tone,
    count,
    on_a_scale,
    one_line,
    percent,
    point_range,
    points,
    scale_range,
)

CHART_WIDTH = 440
TITLES = {"system": "System prompt", "prompt": "Template"}
HINTS = {"prompt": "{input}", "examples": "user: …  then, on a new line,  assistant: …"}
CONTEXT_CHARS, LONGEST_CHANGE = 48, 600
FATES: Mapping[Fate, Tone] = {
    "kept": "good",
    "broke cases": "bad",
    "errors": "open",
    "refused": "open",
    "cut short": "open",
    "no gain": "plain",
}
"""Of a search's edits, the most telling first."""


class Failure(NamedTuple):
    trial: Trial
    failed: int
    trials: int


def lab_card(findings: Findings, is_held_out: bool, progress: Progress | None) -> Card:
    """The lab has a next step of its own, since its buttons take the place of calls."""
    card = build_card(findings)
    line, warnings = card.headline, card.warnings
    if progress:
        line = Headline("plain", f"Running {findings.record.variants[-1].name}", progress.phase)
        warnings = [text for text in warnings if not text.startswith("Unfinished")]
        card = replace(card, gate="undecided", decision=None, gate_reasons=[], context="")
    elif not findings.comparisons and line.decision in ("Passes", "Does not pass"):
        line = Headline("plain", "Baseline", line.because)
    elif is_held_out and (why := too_few_failed(findings)):
        line = Headline("open", "Too few failures to tell", why)
    elif line.decision == "Promising":  # the held-out cases decide
        card = replace(card, decision=None)
    figures = [f for f in card.figures if not f.label.startswith(("pass^", "pass@"))]
    if not findings.record.trials:
        figures = []
    elif findings.comparisons and (progress or is_unfinished(findings)):
        # Part of a run supports no verdict.
        figures = [
            Figure(
                figures[0].label, figures[0].value, reading="so far", notes=figures[:2][-1].notes
            )
        ]
        line = line._replace(because=line.because.partition(", though")[0])
    elif any(trial.passed is None for trial in findings.record.trials):
        figures = [replace(f, tone="plain") if f.tone == "good" else f for f in figures]
    subject = f"Held-out cases · {card.subject}" if is_held_out else card.subject
    return replace(
        card, headline=line, warnings=warnings, subject=subject, figures=figures, next=""
    )


def failures(findings: Findings) -> list[Failure]:
    """A trial that failed from each such case of the last variant, worst first."""
    found = []
    for row in findings.rows[findings.record.variants[-1].name]:
        if failed := [trial for trial in shortfalls(row, findings) if trial.passed is False]:
            graded = sum(trial.passed is not None for trial in row.candidate)
            found.append(Failure(failed[0], len(failed), graded))
    return found


def tool_keys(texts: Mapping[str, str]) -> list[str]:
    return [key for key in texts if key.startswith("tool ")]


def title_of(key: str) -> str:
    kind, _, name = key.partition(" ")
    return f"Tool: {name}" if kind == "tool" and name else TITLES.get(key, key.capitalize())


def outcome(standing: RevisionFigures) -> tuple[str, Tone]:
    """How a revision did, in a few words."""
    if not standing.is_current:
        return "out of date", "plain"
    if standing.is_unmeasured:
        return "kept by Optimize", "plain"
    if not standing.has_ended or standing.contrast is None:
        return "unfinished", "open"
    return reading(standing.contrast)


def reading(contrast: Mapping[str, Any]) -> tuple[str, Tone]:
    if contrast["regressed"]:
        return f"broke {len(contrast['regressed'])}", "bad"
    if contrast["errors"]:
        return count(contrast["errors"], "error"), "open"
    if verdict_of(contrast) == "worse":
        return VERDICTS["worse"]
    if contrast["suspect"]:
        return count(len(contrast["suspect"]), "suspect"), "open"
    return ("none broke", "good") if contrast["delta"] is None else VERDICTS[verdict_of(contrast)]


def gain(contrast: Mapping[str, Any] | None) -> tuple[str, str]:
    if not contrast or contrast["delta"] is None:
        return "", ""
    if score := contrast.get("measure"):
        scale = contrast["scores"][score]["scale"]
        return on_a_scale(contrast["delta"], scale, "+"), scale_range(
            contrast["interval"], scale, "+"
        )
    return points(contrast["delta"]), point_range(contrast["interval"])


def cost_against(standing: RevisionFigures, baseline: str) -> str:
    """What a trial costs, beside the baseline's."""
    before, after = map(standing.cost_per_trial.get, (baseline, standing.name))
    if not before or after is None or standing.errors:
        return ""
    return f"{after / before:.{2 if after < before / 10 else 1}f}×"


def gain_title(standings: Sequence[RevisionFigures]) -> str:
    """A score's gain is on its own scale."""
    contrasts = (found for s in reversed(standings) for found in (s.contrast, s.held_out) if found)
    score = next((found.get("measure") for found in contrasts), None)
    return f"gain in {score or 'points'}"


def revisions_chart(baseline: str, standings: Sequence[RevisionFigures]) -> Markup:
    """Each finished revision's pass rate on the failing cases, after the baseline sample's."""
    ended = [s for s in standings if s.is_measured and any(gain(s.contrast))]
    if not ended:
        return Markup()
    line = [Point(baseline, *ended[-1].rates[baseline])]
    line += [Point(standing.name, *standing.rates[standing.name]) for standing in ended]
    broke = {s.name: outcome(s)[0] for s in ended if s.contrast and s.contrast["regressed"]}
    score = ended[-1].contrast and ended[-1].contrast.get("measure")
    title = f"{f'Mean {score}' if score else 'Pass rate'} on the failing cases"
    write = "{:.3g}".format if score else percent
    return trend_chart(
        {"revisions": line}, title=title, marked=broke, write=write, width=CHART_WIDTH
    )


def changes_between(
    before: Mapping[str, str], after: Mapping[str, str]
) -> list[tuple[str, str, list[tuple[str, str]]]]:
    """Each text that differs: its key, its title and its `inline_diff`."""
    return [
        (key, title_of(key), list(inline_diff(before[key], text)))
        for key, text in after.items()
        if text != before[key]
    ]


def in_one_line(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """What an edit removed and added."""
    marks = {"del": "−", "ins": "+"}
    said = []
    for _, title, pieces in changes_between(before, after):
        parts = [f"{marks[tag]} {text.strip()}" for tag, text in pieces if tag in marks]
        said.append(" ".join([f"{title}:"] * (len(before) > 1) + parts))
    return one_line("; ".join(said), LONGEST_CHANGE)


def unified_diff(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    lines = []
    for key, title, _ in changes_between(before, after):
        diff = difflib.unified_diff(before[key].splitlines(), after[key].splitlines(), n=1)
        lines += [title, *(line for line in list(diff)[2:] if not line.startswith("@@"))]
    return "\n".join(lines)


def inline_diff(before: str, after: str) -> Iterator[tuple[str, str]]:
    """Pieces tagged "del", "ins" or "span". What stayed is cut short, to keep edits in view."""
    runs = [
        run for run in changed_runs(TOKEN.findall(before), TOKEN.findall(after)) if any(run[:2])
    ]
    for place, (was, now, changed) in enumerate(runs):
        if changed:
            yield from ((tag, text) for tag, text in (("del", was), ("ins", now)) if text)
        else:
            head = was[:CONTEXT_CHARS].rpartition(" ")[0] if place else ""
            tail = was[-CONTEXT_CHARS:].partition(" ")[2] if place < len(runs) - 1 else ""
            yield "span", f"{head} … {tail}" if len(was) > 2 * CONTEXT_CHARS else was
