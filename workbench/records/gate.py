"""What each check means for the gate."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from workbench.records.errors import InputError
from workbench.records.trial import Grade, Scale, Trial

OVERALL = "overall"
"""Stands for the trial as a whole where a check's name is wanted."""

TARGET = re.compile(r"\s*(?:(?:mean|pass\^([1-9]\d*))\s*>=\s*)?(-?\d*\.?\d+)\s*(%?)\s*", re.I)


@dataclass(frozen=True, slots=True)
class Target:
    """A threshold on a check's mean, on its own scale, or, given `k`, on its pass^k."""

    at_least: float
    k: int | None = None

    def __post_init__(self) -> None:
        if self.k is not None and (self.k < 1 or not 0 <= self.at_least <= 1):
            raise InputError(f"{self!r} needs a threshold from 0 to 1, and k of 1 or more.")

    def __str__(self) -> str:
        return f"{f'pass^{self.k}' if self.k else 'mean'} >= {self.at_least:g}"


Rule = Literal["guardrail", "advisory"] | Target


def parse_rules(gate: Mapping[str, object]) -> dict[str, Rule]:
    """Rules by check, from "guardrail", "advisory", 0.8, "pass^3 >= 0.9" or a `Target`."""
    return {check: _parse_rule(check, rule) for check, rule in gate.items()}


def rule_for(grade: Grade, rules: Mapping[str, Rule]) -> Rule | None:
    """One of a grader's several checks follows the grader's rule, unless it has its own."""
    return next((rules[name] for name in grade.names if name in rules), None)


def targets_off_scale(rules: Mapping[str, Rule], scales: Mapping[str, Scale | None]) -> list[str]:
    """What is wrong with each target that its check could never be near."""
    problems = []
    for check, rule in rules.items():
        low, high = sorted(scales.get(check) or (0, 1))
        if isinstance(rule, Target) and not rule.k and not low <= rule.at_least <= high:
            problems.append(f"The target for {check!r} needs a threshold from {low:g} to {high:g}.")
    return problems


def under_rules(trial: Trial, rules: Mapping[str, Rule]) -> Trial:
    """The trial with its advisory grades marked, so that they do not decide its outcome."""
    if not rules:
        return trial
    grades = (replace(g, advisory=rule_for(g, rules) == "advisory") for g in trial.grades)
    return trial.but(grades=tuple(grades))


def _parse_rule(check: str, rule: object) -> Rule:
    if isinstance(rule, Target):
        return rule
    text = str(rule).strip().lower()
    if text == "guardrail":
        return "guardrail"
    if text == "advisory":
        return "advisory"
    if match := TARGET.fullmatch(text):
        k, threshold, percent = match.groups()
        return Target(float(threshold) / (100 if percent else 1), int(k) if k else None)
    raise InputError(
        f"The gate's rule for {check!r} is {rule!r}. Use 'guardrail', 'advisory', "
        "or a target such as 0.8 or 'pass^3 >= 0.9'."
    )
