"""What each check means for the gate."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from workbench.records.errors import InputError
from workbench.records.trial import Grade, Scale, Trial, on_scale

OVERALL = "overall"
"""Stands for the trial as a whole where a check's name is wanted."""

TARGET = re.compile(r"\s*(?:(?:mean|pass\^([1-9]\d*))\s*([<>]=)\s*)?(-?\d*\.?\d+)\s*(%?)\s*", re.I)


@dataclass(frozen=True, slots=True)
class Target:
    """A level that a check must reach for the gate to pass.

    In `gate=`, 0.8 and "pass^3 >= 0.9" are short for `Target(0.8)` and `Target(0.9, k=3)`.

    Args:
        at_least: The worst acceptable mean, on the check's own scale. For a check that passes or
            fails, that is a pass rate from 0 to 1.
        k: If given, the target is for pass^k, the chance that k trials of a case all pass.
        sign: ">=" or "<=", as the rule was written. It is set when a rule is read from text.
        is_percent: Whether `at_least` is a share of the way up the check's scale, as in "80%".
    """

    at_least: float
    k: int | None = None
    sign: str = field(default="", compare=False, repr=False, kw_only=True)
    """As it was written. Where low is good, it is "<=" or none."""
    is_percent: bool = field(default=False, compare=False, repr=False, kw_only=True)
    """If so, it is a share of the way from the bottom of the scale to its top."""

    def __post_init__(self) -> None:
        if self.k is not None and (self.k < 1 or not 0 <= self.at_least <= 1):
            raise InputError(f"{self!r} needs a threshold from 0 to 1, and k of 1 or more.")

    def __str__(self) -> str:
        threshold = f"{self.at_least * 100:.12g}%" if self.is_percent else f"{self.at_least:.12g}"
        return f"{f'pass^{self.k}' if self.k else 'mean'} {self.sign or '>='} {threshold}"

    def threshold(self, scale: Scale) -> float:
        return (
            on_scale(self.at_least, (min(scale), max(scale))) if self.is_percent else self.at_least
        )

    def on(self, scale: Scale) -> str:
        """In words, for a check with this scale."""
        sign = ">=" if scale[0] < scale[1] else "<="
        return f"{f'pass^{self.k}' if self.k else 'mean'} {sign} {self.threshold(scale):g}"


Rule = Literal["guardrail", "advisory"] | Target


def parse_rules(gate: Mapping[str, object]) -> dict[str, Rule]:
    """Rules by check, from "guardrail", "advisory", 0.8, "pass^3 >= 0.9" or a `Target`."""
    return {check: _parse_rule(check, rule) for check, rule in gate.items()}


def rule_for(grade: Grade, rules: Mapping[str, Rule]) -> Rule | None:
    """One of a grader's several checks follows the grader's rule, unless it has its own."""
    return next((rules[name] for name in grade.names if name in rules), None)


def flaw_in(rule: Rule, check: str, scale: Scale | None, *, can_fail: bool) -> str:
    """Why the rule could never do what it says on this check; empty if it can."""
    is_on_passes = rule == "guardrail" or (isinstance(rule, Target) and (rule.k or not scale))
    if is_on_passes and not can_fail:
        return (
            f"The rule for {check!r} cannot be broken, as a score fails no trial. Give the score "
            "passes_at=, or a target for its mean."
        )
    if not isinstance(rule, Target):
        return ""
    worst, best = scale if scale and not rule.k else (0, 1)
    if rule.sign == (">=" if worst > best else "<="):
        good = "low" if worst > best else "high"
        return f"For {check!r}, {good} is good. Write {rule.on((worst, best))!r}."
    low, high = sorted((worst, best))
    if not low <= rule.threshold((worst, best)) <= high:
        return f"The target for {check!r} needs a threshold from {low:g} to {high:g}."
    return ""


def under_rules(trial: Trial, rules: Mapping[str, Rule]) -> Trial:
    """The trial with its advisory grades marked, so that they do not decide its outcome.

    A grade that sums up several fields is advisory if one of them is, and the others then decide.
    """
    if not rules:
        return trial
    own = [(grade, rule_for(grade, rules)) for grade in trial.grades]
    partly = {g.names[-1] for g, rule in own if rule == "advisory" and not g.sums_up}
    grades = (
        replace(
            g, advisory=rule == "advisory" or (not rule and g.sums_up and g.names[-1] in partly)
        )
        for g, rule in own
    )
    return trial.but(grades=tuple(grades))


def without_a_rule(grades: Sequence[Grade], rules: Mapping[str, Rule]) -> list[Grade]:
    """A rule for a field provides for the sums of fields too, and one for a sum for every field."""
    ruled = [grade for grade in grades if rule_for(grade, rules)]
    partly = {grade.names[-1] for grade in ruled if not (grade.sums_up and grade.advisory)}
    wholly = {grade.names[-1] for grade in ruled if grade.sums_up and not grade.advisory}
    return [
        grade
        for grade in grades
        if not rule_for(grade, rules)
        and grade.names[-1] not in (partly if grade.sums_up else wholly)
    ]


def _parse_rule(check: str, rule: object) -> Rule:
    if isinstance(rule, Target):
        return rule
    text = str(rule).strip().lower()
    if text == "guardrail":
        return "guardrail"
    if text == "advisory":
        return "advisory"
    if match := TARGET.fullmatch(text):
        k, sign, threshold, percent = match.groups()
        return Target(
            float(threshold) / (100 if percent else 1),
            int(k) if k else None,
            sign=sign or "",
            is_percent=bool(percent),
        )
    raise InputError(
        f"The gate's rule for {check!r} is {rule!r}. Use 'guardrail', 'advisory', "
        "or a target such as 0.8 or 'pass^3 >= 0.9'."
    )
