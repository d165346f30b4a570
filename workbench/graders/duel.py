"""Asking a judge which of two answers is better, without saying whose they are."""

from __future__ import annotations

from collections.abc import Callable

from workbench.graders.asking import tagged
from workbench.graders.judge import Judge
from workbench.graders.judge_prompt import (
    MATERIAL,
    read_ruling,
    task_sections,
    verdict_schema,
    work_sections,
)
from workbench.models.calls import Request
from workbench.records.case import Case
from workbench.records.trial import Trial

# Each is scored as a pass, because the reader is most careful with those.
CHOICES = {"first": 1.0, "second": 1.0, "tie": 1.0}
COMPARING = """\
You compare the work of two AI agents on one question, against one criterion and nothing else. \
The order in which they stand was chosen at random and means nothing.

{criterion}

{material}

Reply with one JSON object:
- explanation: one or two sentences that point to the difference.
- verdict: "first" or "second" for the one that meets the criterion better, or "tie".
- confidence: from 0 to 1, how likely it is that a careful expert would choose the same."""


def duel(
    judge: Judge, case: Case, first: Trial, second: Trial
) -> tuple[Request, Callable[[str], list[str] | None]]:
    """The request for the judge's strictest model, and a reader of its choice and explanation."""
    sections = task_sections(judge.settings, case, None)
    for place, trial in (("first", first), ("second", second)):
        sections += [(f"{place}_{tag}", t) for tag, t in work_sections(judge.settings, case, trial)]
    material, criterion = tagged(sections), tagged([("criterion", judge.settings.criterion)])
    system = COMPARING.format(criterion=criterion, material=MATERIAL)

    def read(reply: str) -> list[str] | None:
        ruling = read_ruling(CHOICES, material, reply)
        return [ruling.label, ruling.explanation] if ruling else None

    return judge.request_with(judge.models[-1], system, material, verdict_schema(CHOICES)), read
