"""A label on an output, and how outputs are known from one run to the next."""

from collections.abc import Sequence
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
    """What a person or a model said of one output.

    Args:
        label: One of pass, fail and unsure.
        note: The reason, if one was given.
        graded_by: "human" for a person, or else the model that gave the label.
        reviewer: The colleague who gave it, or several with commas. Empty for the user's own.
        is_tied: Whether it is unsure because as many people said pass as fail.
    """

    label: Word
    note: str = ""
    graded_by: str = field(default=HUMAN, kw_only=True)
    reviewer: str = field(default="", kw_only=True)
    is_tied: bool = field(default=False, kw_only=True)

    @property
    def passed(self) -> bool | None:
        """None for unsure."""
        return None if self.label == "unsure" else self.label == "pass"


def combined(labels: Sequence[Label]) -> Label:
    """The label that counts, of those on one output.

    A person's stands over a model's, and the user's own pass or fail over a colleague's. Among
    colleagues the majority decides, and a tie is unsure.
    """
    people = [label for label in labels if label.graded_by == HUMAN] or labels
    own = [label for label in people if not label.reviewer and label.passed is not None]
    if own or len(people) == 1:
        return (own or people)[0]
    passes, fails = (sum(label.passed is said for label in people) for said in (True, False))
    word = WORDS[None if passes == fails else passes > fails]
    behind = [label for label in people if word in (label.label, "unsure")]
    notes = [": ".join(filter(None, [own.reviewer, own.note])) for own in behind if own.note]
    names = ", ".join(label.reviewer for label in behind if label.reviewer)
    return Label(word, "\n".join(notes), reviewer=names, is_tied=passes == fails > 0)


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
