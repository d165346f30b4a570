"""What the prompt lab says to do next, and what it says against saving a revision."""

import itertools
from functools import cache
from pathlib import Path

import numpy as np

from workbench.lab.revisions import RevisionFigures, Revisions, verdict_of
from workbench.lab.workspace import Workspace
from workbench.records.findings import Findings
from workbench.records.variant import Variant
from workbench.stats.trial_noise import observe, suite_interval
from workbench.views.headline import is_unfinished
from workbench.views.wording import count

WHOLE_SUITE = (
    "wb.compare(cases, baseline, lab.variant) then measures it on the whole suite, though the "
    "cases that you tuned on flatter it."
)


def advice(space: Workspace, revisions: Revisions, revision: str, look: Findings | None) -> str:
    """The next step for a revision, or for a look at it on the held-out cases."""
    standing = revisions.standing(revision)
    if look and look.record.name == revisions.open_look(revision):
        if is_unfinished(look):
            return "Resume to run the rest. It is still the same look."
        return "The errors may hide what broke, so retry them. It is still the same look."
    if look and look.record.name != revisions.confirmation_run(revision):
        return f"{against_saving(standing)} That earlier verdict stands.".strip()
    if look:
        return after_confirming(look)
    if standing.held_out and not standing.errors:
        return "It has met the held-out cases: its entry under Revisions opens that card."
    trials = int(space.options.trials)
    return before_confirming(standing, len(space.cases), len(space.held_out), trials)


def against_saving(standing: RevisionFigures) -> str:
    """What its runs showed against it, or could not show. Empty if nothing."""
    name = standing.name
    for found, where in ((standing.held_out, "held-out case"), (standing.contrast, "case")):
        if found and found["regressed"]:
            return f"{name} broke {count(len(found['regressed']), where)}."
        if found and verdict_of(found) == "worse":
            return f"{name} did worse than the baseline on the {where}s."
        if found and found["gate"] == "fail":
            return f"{name} failed the gate on the {where}s."
        if found and found["errors"]:
            return f"{count(found['errors'], 'error')} may hide what {name} broke."
    is_whole = standing.has_ended or standing.held_out
    return "" if is_whole else f"{name} has not run to the end."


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
        return f"Optimize kept {standing.name}. Run it to measure it."
    if not standing.has_ended or contrast is None:
        return f"Finish {standing.name}: Resume runs the rest."
    if standing.errors:
        return "The errors may hide what broke, so retry them."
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
        or contrast.decision not in ("open", "either")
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
    if contrast.gate == "undecided":
        return "This look settled nothing. Confirm again, which counts as another look."
    if contrast.decision == "ship":
        return f"Save {name} as the winner."
    could_gain = contrast.baseline_rate != 1 or contrast.scores
    if could_gain and (contrast.deciding_verdict == "equivalent" or (contrast.gain or 0) <= 0):
        return f"The gain did not show here. Keep {contrast.baseline}, or try a more general edit."
    why = "No edit could have proved a gain here. " if too_few_failed(findings) else ""
    return (
        f"{why}No regression was found, so you can save {name}. {WHOLE_SUITE} For proof, give more "
        "cases that fail the split 'test'."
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
