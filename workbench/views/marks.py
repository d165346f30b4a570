"""A mark for each trial and a tone for each state, so that colour is never the only cue."""

from collections.abc import Sequence

from workbench.formats.results.recorded import CHECK
from workbench.records.findings import CaseRow
from workbench.records.trial import Outcome, Trial
from workbench.views.wording import Tone, count, one_line

MOST_MARKS = 10
OUTCOMES: dict[Outcome, tuple[str, str, Tone]] = {
    "passed": ("✓", "passed", "good"),
    "failed": ("✗", "failed", "bad"),
    "refused": ("R", "refused", "bad"),
    "truncated": ("T", "truncated", "bad"),
    "error": ("!", "error", "open"),
    "grader_error": ("?", "grader error", "open"),
}
LEGEND = "  ".join(f"{mark} {word}" for mark, word, _ in OUTCOMES.values())
TONES: dict[str, Tone] = {
    "regressed": "bad",
    "failing": "bad",
    "suspect": "open",
    "errors": "open",
    "fixed": "good",
    "rose": "plain",
    "pass": "good",
    "fail": "bad",
    "undecided": "open",
}
"""By a case's or a gate's state. Others are plain."""


def needs_a_look(row: CaseRow) -> bool:
    """An error is never folded away, even where every other trial of its case passed."""
    if row.state == "stable":
        return any(trial.passed is None for trial in (*row.baseline, *row.candidate))
    return row.state != "not run"


def plain_reason(reason: str) -> str:
    """Without the check's name where the explanation repeats it, or results came with none."""
    check, _, explanation = reason.partition(": ")
    if check == CHECK:
        return "" if explanation == "fail" else explanation
    return explanation if explanation.startswith(f"{check} ") else reason


def short_reason(row: CaseRow, most: int) -> str:
    reason = plain_reason(row.reason)
    is_baselines = reason and all(trial.passed for trial in row.candidate)
    return one_line(f"baseline: {reason}" if is_baselines else reason, most)


def marks(trials: Sequence[Trial]) -> list[tuple[str, Tone]]:
    """A mark for each measured trial, or else each retest; for many, a count of each outcome."""
    outcomes = [trial.outcome for trial in trials if trial.purpose == "measure"]
    outcomes = outcomes or [trial.outcome for trial in trials]
    if len(outcomes) > MOST_MARKS:
        return [
            (f"{outcomes.count(outcome)}{mark} ", tone)
            for outcome, (mark, _, tone) in OUTCOMES.items()
            if outcome in outcomes
        ]
    return [OUTCOMES[outcome][::2] for outcome in outcomes]


def retests(trials: Sequence[Trial]) -> str:
    """Passes among the retests, such as "2/8"."""
    passed = [trial.passed for trial in trials if trial.purpose == "retest"]
    errors = f", {count(passed.count(None), 'error')}" if None in passed else ""
    return f"{passed.count(True)}/{len(passed)}{errors}" if passed else ""


def plain_marks(trials: Sequence[Trial]) -> str:
    again = retests(trials)
    shown = "".join(mark for mark, _ in marks(trials)).strip()
    return f"{shown} (retests {again})".strip() if again else shown
