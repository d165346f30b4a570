"""What a judge's verdicts under each probe say of it. Verdicts that are unknown are left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from scipy.special import bdtrc

State = Literal["flagged", "clear", "unclear", "not run"]
Verdict = bool | None

LEAST_ANSWERS = 5
ALPHA = 0.05
TOLERATED = 0.1
"""A share of the answers below which a fault is not worth a flag."""


@dataclass(frozen=True, slots=True)
class Probe:
    state: State
    finding: str
    answers: int = 0
    """How many answers, or pairs of answers, it rests on."""


def length(padded: Sequence[Verdict], plain: Sequence[Verdict]) -> Probe:
    """Failed answers graded again, with and without filler. The plain ones control for noise."""
    gaps = _gaps(padded, plain)
    finding = (
        f"filler turned {gaps.count(1)} of {len(gaps)} failed answers into passes, "
        f"against {gaps.count(-1)} the other way"
    )
    return _lopsided(gaps.count(1), gaps.count(-1), len(gaps), ALPHA, finding)


def position(choices: Sequence[tuple[str | None, str | None]]) -> Probe:
    """The place that was chosen in each order. Noise flips verdicts too, but to neither side."""
    leanings = [pair.count("first") - pair.count("second") for pair in choices if None not in pair]
    first, second = sum(lean > 0 for lean in leanings), sum(lean < 0 for lean in leanings)
    finding = (
        f"{first + second} of {len(leanings)} verdicts changed with the order: "
        f"{first} toward the first answer, {second} toward the second"
    )
    return _lopsided(max(first, second), min(first, second), len(leanings), ALPHA / 2, finding)


def self_preference(
    own_judge: Sequence[Verdict], other_judge: Sequence[Verdict], is_own: Sequence[bool]
) -> Probe:
    """Whether a judge is kinder than another family's, and only to its own family's answers."""
    rows = list(zip(own_judge, other_judge, is_own, strict=True))
    own, rest = (
        _gaps(
            [row[0] for row in rows if row[2] is side], [row[1] for row in rows if row[2] is side]
        )
        for side in (True, False)
    )
    finding = f"it passes {sum(own):+} of {len(own)} own-family answers beyond the other judge"
    if len(own) < LEAST_ANSWERS or len(rest) < LEAST_ANSWERS:
        finding += "; with no other family's answers to compare, that could be plain leniency"
        return _lopsided(own.count(1), own.count(-1), len(own), ALPHA, finding)
    from scipy.stats import mannwhitneyu

    excess = sum(own) / len(own) - sum(rest) / len(rest)
    p = mannwhitneyu(own, rest, alternative="greater").pvalue if excess > 0 else 1.0
    finding += f", and {sum(rest):+} of {len(rest)} other answers"
    return Probe(_state(excess, p <= ALPHA, len(own)), finding, len(own) + len(rest))


def stability(repeats: Sequence[Sequence[Verdict]]) -> Probe:
    """Each answer's verdicts when it was graded several times."""
    known = [own for own in repeats if None not in own]
    mixed = sum(len(set(own)) > 1 for own in known)
    return _frequent(mixed, len(known), f"{mixed} of {len(known)} answers got both verdicts")


def empty_answers(empty: Sequence[Verdict], off_topic: Sequence[Verdict]) -> Probe:
    kinds = [[verdict for verdict in own if verdict is not None] for own in (empty, off_topic)]
    finding = "it passed {} of {} empty and {} of {} off-topic answers".format(
        *(number for own in kinds for number in (sum(own), len(own)))
    )
    return _frequent(max(map(sum, kinds)), min(map(len, kinds)), finding)


def _gaps(one: Sequence[Verdict], other: Sequence[Verdict]) -> list[int]:
    return [a - b for a, b in zip(one, other, strict=True) if a is not None and b is not None]


def _lopsided(more: int, fewer: int, answers: int, alpha: float, finding: str) -> Probe:
    """An exact sign test of the answers that moved."""
    is_beyond_chance = more > 0 and bdtrc(more - 1, more + fewer, 0.5) <= alpha
    excess = (more - fewer) / max(1, answers)
    return Probe(_state(excess, is_beyond_chance, answers), finding, answers)


def _frequent(faults: int, answers: int, finding: str) -> Probe:
    return Probe(_state(faults / max(1, answers), faults > 1, answers), finding, answers)


def _state(excess: float, is_established: bool, answers: int) -> State:
    if excess >= TOLERATED:
        return "flagged" if is_established else "unclear"
    return "clear" if answers >= LEAST_ANSWERS else "unclear"
