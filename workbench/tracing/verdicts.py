"""A trial's grades and human labels, in the form of Phoenix's annotations and evaluations."""

from __future__ import annotations

from collections.abc import Mapping

from workbench.records.gate import OVERALL
from workbench.records.labels import HUMAN, Label
from workbench.records.trial import Trial
from workbench.tracing.service import Json

OURS = {"source": "workbench"}
"""Marks what the workbench wrote, and so may write again."""
OUTCOME = "all checks"
"""Phoenix lists names in alphabetical order, and this should come first."""
RESERVED_NAMES = {"note": "note check"}


def verdicts_of(trial: Trial, labels: Mapping[str, Label]) -> list[Json]:
    """The outcome, each grade, and the `labels` by their check.

    An error scores 0 overall. Phoenix leaves a missing score out of its mean, which would then
    be higher than the pass rate.
    """
    word = {"passed": "pass", "failed": "fail"}.get(trial.outcome, trial.outcome)
    found = [_verdict(OUTCOME, "CODE", word, float(bool(trial.passed)), trial.reason)]
    for grade in trial.grades:
        kind = "CODE" if grade.graded_by == "code" else "LLM"
        name = RESERVED_NAMES.get(grade.check, grade.check)
        found.append(_verdict(name, kind, grade.label, grade.score, grade.explanation))
    for check, label in labels.items():
        score = None if label.passed is None else float(label.passed)
        name = HUMAN if check == OVERALL else f"{HUMAN}: {check}"
        found.append(_verdict(name, "HUMAN", label.label, score, label.note))
    return list({verdict["name"]: verdict for verdict in reversed(found)}.values())[::-1]


def _verdict(name: str, kind: str, label: str, score: float | None, explanation: str) -> Json:
    result = {"label": label, "score": score, "explanation": explanation or None}
    return {"name": name, "annotator_kind": kind, "result": result, "metadata": OURS}
