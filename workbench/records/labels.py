"""A label on an output, and how outputs are known from one run to the next."""

from dataclasses import dataclass, field
from typing import Literal

from workbench.records.case import Case
from workbench.records.hashing import digest
from workbench.records.trial import Trial

HUMAN = "human"
MODEL = "model"
"""The source of imported labels that a model wrote. They never make a judge trusted."""

Word = Literal["pass", "fail", "unsure"]
WORDS: dict[bool | None, Word] = {True: "pass", False: "fail", None: "unsure"}
ONE_HELD_OUT_IN = 4


@dataclass(frozen=True, slots=True)
class Label:
    label: Word
    note: str = ""
    graded_by: str = field(default=HUMAN, kw_only=True)

    @property
    def passed(self) -> bool | None:
        return None if self.label == "unsure" else self.label == "pass"


def output_key(case: Case | None, trial: Trial) -> str:
    """What a label belongs to: the same answer to the same question, in whichever run."""
    asked = (case and case.question) or None
    said = [trial.output, trial.tool_calls, *trial.conversation]
    return digest([trial.case_id, asked, trial.status, *said])


def answer_key(output: str) -> str:
    """The answer alone, to tell whether it is one of a judge's examples."""
    return digest(output.strip())


def is_held_out(family: str) -> bool:
    """A quarter of the cases test a judge, and the rest may tune it.

    The split goes by `Case.family`, because two answers to one question give each other away.
    """
    return int(digest(["held out", family]), 16) % ONE_HELD_OUT_IN == 0
