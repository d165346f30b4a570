"""What the prompt lab tells its user to do next."""

from __future__ import annotations

from pathlib import Path

from workbench.analysis.held_out import fewest_gains
from workbench.records.findings import Findings
from workbench.records.revision import Standing
from workbench.records.variant import Variant
from workbench.views.headline import is_unfinished
from workbench.views.wording import count

WHOLE_SUITE = (
    "wb.compare(cases, baseline, lab.variant) then measures it on the whole suite, though the "
    "cases that you tuned on flatter it."
)


def before_confirming(standing: Standing, working: int, held_out: int) -> str:
    """The held-out cases are locked, so how many of them fail is judged from the others."""
    contrast = standing.contrast
    if not standing.has_ended or contrast is None:
        return f"Finish {standing.name}: with its texts in the editors, Resume runs the rest."
    if contrast["gate"] == "fail":
        return "Open the cases that did worse, then edit and run again."
    if not held_out:
        return "No case is held out, so no gain can be confirmed. Give some the split 'test'."
    needed = fewest_gains(held_out)
    expected = round(held_out * (1 - contrast["was_passing"] / working))
    if expected >= needed:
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
    needed = fewest_gains(len(rows))
    if contrast.gate != "pass" or contrast.verdict != "inconclusive" or failed >= needed:
        return ""
    return (
        f"{contrast.baseline} failed {failed} of {count(len(rows), 'held-out case')}, and proof "
        f"of a gain takes {needed}"
    )


def after_confirming(findings: Findings) -> str:
    (contrast,) = findings.comparisons
    name = contrast.candidate
    if contrast.gate == "fail" or contrast.verdict == "worse":
        return f"Keep {contrast.baseline}, or edit and run again. {name} did not hold up."
    if is_unfinished(findings) or contrast.gate == "undecided":
        return "This look settled nothing. Confirm again, which counts as another look."
    if contrast.verdict == "better":
        return f"Save {name} as the winner."
    could_gain = contrast.baseline_rate != 1
    if could_gain and (contrast.verdict == "equivalent" or (contrast.delta or 0) <= 0):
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
