"""How one variant did on each case, for charts and frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from workbench.analysis.tally import Side, graded_rate, share_of
from workbench.records.findings import Findings
from workbench.records.trial import Trial, on_scale


@dataclass(frozen=True, slots=True)
class CaseFigures:
    """Unlike a variant's figures, these leave errors out, so a case in an outage has none."""

    trials: Sequence[Trial]
    passed: int
    errors: int
    pass_rate: float | None
    scores: Mapping[str, float]
    """The mean of each check, on its own scale. A pass is 1 and a fail is 0."""


def side_of(findings: Findings, variant: str) -> Side:
    record = findings.record
    return Side([trial for trial in record.trials if trial.variant == variant], record.focus)


def by_case(side: Side) -> dict[str, CaseFigures]:
    """Over each case's measured trials or, where it was only checked for a break, its retests."""
    screened = (own for case_id, own in side.retests.items() if case_id not in side.measured)
    if more := [trial.but(purpose="measure") for own in screened for trial in own]:
        side = Side([*side.trials, *more], side.focus)
    scores: dict[str, dict[str, float]] = {case_id: {} for case_id in side.measured}
    for check in side.grades:
        for case_id, values in score_values(side, check).items():
            scores[case_id] |= {check: fmean(values)} if values else {}
    return {
        case_id: CaseFigures(
            side.measured[case_id],
            verdicts.count(True),
            verdicts.count(None),
            None if side.has_only_scores else graded_rate(verdicts),
            scores[case_id],
        )
        for case_id, verdicts in side.verdicts.items()
    }


def cases_of_check(side: Side, check: str) -> list[str]:
    """Those that it graded. As on the card, a score is also of the cases that got no answer."""
    graded = side.grades.get(check, {})
    if check not in side.scales:
        return list(graded)
    cases = side.measured.items()
    return [c for c, own in cases if c in graded or all(t.status != "ok" for t in own)]


def score_values(side: Side, check: str) -> dict[str, list[float]]:
    """By case, the known values of a score. As on the card, a refusal has the worst value."""
    scale = side.scales.get(check, (0.0, 1.0))
    return {
        case_id: [on_scale(share, scale) for g in own if (share := share_of(g, scale)) is not None]
        for case_id, own in side.grades_of(check, cases_of_check(side, check)).items()
    }
