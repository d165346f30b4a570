"""The prompt lab's own wording: a card that claims no more than tuning shows, and the next step."""

import difflib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from workbench.analysis.states import shortfalls
from workbench.lab.revisions import RevisionFigures, verdict_of
from workbench.lab.search_log import Fate
from workbench.records.findings import Findings
from workbench.records.run import Progress
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.stats.trial_noise import observe, suite_interval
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

WHOLE_SUITE = (
    "wb.compare(cases, baseline, lab.variant) then measures it on the whole suite, though the "
    "cases that you tuned on flatter it."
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


@cache
def fewest_gains(cases: int, trials: int) -> int:
    """How many cases must go from failing to passing for "better". It may be more than `cases`."""

    def is_enough(gains: int) -> bool:
        each = np.full(max(cases, gains), trials)
        mended = each * (np.arange(len(each)) < gains)
        return suite_interval(observe(0 * each, each), observe(mended, each), 0.95)[0] > 0

    return next(filter(is_enough, itertools.count(1)))


def before_confirming(standing: RevisionFigures, working: int, held_out: int, trials: int) -> str:
    """The next step. The held-out cases are unseen, so their failures are estimated."""
    contrast = standing.contrast
    if standing.is_unmeasured:
        return f"Optimize kept {standing.name}. With its texts in the editors, Run measures it."
    if not standing.has_ended or contrast is None:
        return f"Finish {standing.name}: with its texts in the editors, Resume runs the rest."
    if contrast["gate"] == "fail":
        return "Open the cases that did worse, then edit and run again."
    if not held_out:
        return "No case is held out, so no gain can be confirmed. Give some the split 'test'."
    needed = fewest_gains(held_out, trials)
    expected = round(held_out * (1 - contrast["was_passing"] / working))
    if expected >= needed or contrast.get("scores"):
        return "Edit and run again or, once this is your best, confirm it."
    return (
        "Confirming can catch a regression, but is unlikely to prove a gain: that takes "
        f"{needed} cases that improve, and about {expected} of the {held_out:,} held out should "
        "fail, going by the others."
    )


def too_few_failed(findings: Findings) -> str:
    """Why no edit could have been shown to be better on these cases, if that is so."""
    (contrast,) = findings.comparisons
    rows = findings.rows[contrast.candidate]
    failed = sum(
        not all(trial.passed for trial in row.baseline if trial.purpose == "measure")
        for row in rows
    )
    needed = fewest_gains(len(rows), contrast.k or 1)
    if (
        contrast.gate != "pass"
        or contrast.decision != "open"
        or contrast.scores
        or failed >= needed
    ):
        return ""
    return (
        f"{contrast.baseline} failed {failed} of {count(len(rows), 'held-out case')}, and proof "
        f"of a gain takes {needed}"
    )


def after_confirming(findings: Findings) -> str:
    (contrast,) = findings.comparisons
    name = contrast.candidate
    if contrast.decision == "review":
        return f"{name} gains, but broke cases. Open them, then edit and run again, or save it."
    if contrast.decision == "keep":
        return f"Keep {contrast.baseline}, or edit and run again. {name} did not hold up."
    if is_unfinished(findings) or contrast.gate == "undecided":
        return "This look settled nothing. Confirm again, which counts as another look."
    if contrast.decision == "ship":
        return f"Save {name} as the winner."
    could_gain = contrast.baseline_rate != 1 or contrast.scores
    if could_gain and (contrast.deciding_verdict == "equivalent" or (contrast.gain or 0) <= 0):
        return f"The gain did not show here. Keep {contrast.baseline}, or try a more general edit."
    why = "No edit could have proved a gain here. " if too_few_failed(findings) else ""
    return (
        f"{why}No regression was found, so you can save {name}. {WHOLE_SUITE} For proof, hold out "
        f"more cases that fail."
    )


def how_to_use(path: Path, holds: str | None, baseline: Variant) -> str:
    """`holds` is the one text in a prompt file; None if it has them all."""
    if holds is None:
        plain = "\nFor system_file: in an experiment file, save it as .txt or .md instead."
        return (
            f"In Python: wb.load_prompt({str(path)!r}, baseline){plain if baseline.model else ''}"
        )
    read = f"Path({str(path)!r}).read_text('utf-8')"
    if baseline.model and holds in ("system", "prompt"):
        return f"In an experiment file: {holds}_file: {path}\nIn Python: {holds}={read}"
    return f"It holds only the text {holds!r}. In Python: {read}"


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
        card = replace(card, gate="undecided", decision=None, gate_reasons=[])
    elif not findings.comparisons and line.decision in ("Passes", "Does not pass"):
        line = Headline("plain", "Baseline", line.because)
    elif is_held_out and (why := too_few_failed(findings)):
        line = Headline("open", "Too few failures to tell", why)
    elif line.decision == "Promising":  # the held-out cases decide
        card = replace(card, decision=None)
    figures = [f for f in card.figures if not f.label.startswith(("pass^", "pass@"))]
    if findings.comparisons and (progress or is_unfinished(findings)):
        # Part of a run supports no verdict.
        figures = [
            Figure(
                figures[0].label, figures[0].value, reading="so far", notes=figures[:2][-1].notes
            )
        ]
        line = line._replace(because=line.because.partition(", though")[0])
    subject = f"Held-out cases · {card.subject}" if is_held_out else card.subject
    return replace(
        card, headline=line, warnings=warnings, subject=subject, figures=figures, next=""
    )


def failures(findings: Findings) -> list[Failure]:
    """A trial that did not pass from each such case of the last variant, worst first."""
    found = []
    for row in findings.rows[findings.record.variants[-1].name]:
        if failed := shortfalls(row, findings):
            found.append(Failure(failed[0], len(failed), len(row.candidate)))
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
    if standing.errors:
        return count(standing.errors, "error"), "open"
    return reading(standing.contrast)


def reading(contrast: Mapping[str, Any]) -> tuple[str, Tone]:
    if contrast["regressed"]:
        return f"broke {len(contrast['regressed'])}", "bad"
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


def gain_title(standings: Sequence[RevisionFigures]) -> str:
    """A score's gain is on its own scale."""
    contrasts = (found for s in reversed(standings) for found in (s.contrast, s.held_out) if found)
    score = next((found.get("measure") for found in contrasts), None)
    return f"gain in {score or 'points'}"


def revisions_chart(baseline: str, standings: Sequence[RevisionFigures]) -> Markup:
    """Each finished revision's pass rate on the failing cases, after the baseline sample's."""
    ended = [s for s in standings if s.is_current and s.has_ended and any(gain(s.contrast))]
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
