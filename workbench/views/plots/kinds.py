"""The plots of a result, by name, and which of them tells the most."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from workbench.records.errors import InputError, suggest
from workbench.records.findings import Findings
from workbench.views import chart_data
from workbench.views.chart_rows import measure_of, scales_of
from workbench.views.classes import worth_showing
from workbench.views.plots.base import Figure
from workbench.views.plots.cases import cases_plot
from workbench.views.plots.confusion import confusion_plot
from workbench.views.plots.distributions import scores_plot
from workbench.views.plots.lines import cost_plot, line_plot
from workbench.views.plots.rows import parts_plot, variants_plot

WHOLE_SUITE = "from run or compare on a whole suite"


@dataclass(frozen=True, slots=True)
class Kind:
    draw: Callable[[Findings, str | None], Figure | None]
    """From the findings and `score=`. None where they have no data for it."""
    needs: str
    takes_a_score: bool = False


def _pass_k(findings: Findings, _: str | None) -> Figure | None:
    chart = chart_data.pass_k(findings)
    return line_plot(chart) if chart else None


def _cost(findings: Findings, score: str | None) -> Figure | None:
    chart = chart_data.cost(findings, measure_of(findings, score))
    return cost_plot(chart) if chart else None


KINDS = {
    "cases": Kind(lambda f, score: cases_plot(f, measure_of(f, score)), "a trial", True),
    "variants": Kind(
        lambda f, score: variants_plot(f, measure_of(f, score)),
        f"graded trials, {WHOLE_SUITE}",
        True,
    ),
    "pass_k": Kind(_pass_k, f"two or more trials of each case that pass or fail, {WHOLE_SUITE}"),
    "checks": Kind(
        lambda f, _: parts_plot(f, "check"), "measured trials that a check passed or failed"
    ),
    "tags": Kind(lambda f, _: parts_plot(f, "tag"), "cases with tags, and a pass rate"),
    "cost": Kind(_cost, f"the quality and cost of two or more variants, {WHOLE_SUITE}", True),
    "scores": Kind(scores_plot, "a check that gives numbers, such as a Metric", True),
    "confusion": Kind(
        lambda f, _: confusion_plot(f), "cases that each expect one of a few classes"
    ),
}


def plot(findings: Findings, kind: str | None, variant: str | None, score: str | None) -> Figure:
    """See `Result.plot`."""
    findings = _narrowed(findings, variant) if variant else findings
    if score is not None and score not in (scales := scales_of(findings)):
        remedy = suggest(score, scales) if scales else "No check of this result gives numbers."
        raise InputError(f"There is no score {score!r}. {remedy}")
    problem = f"There is no plot {kind!r:.80}."
    for name in _most_telling(findings, score) if kind is None else {str(kind)} & KINDS.keys():
        if score is not None and not KINDS[name].takes_a_score:
            raise InputError(f"The plot {name!r} is not of a score. Leave score= out.")
        if (drawn := KINDS[name].draw(findings, score)) is not None:
            return drawn
        problem = f"The plot {name!r} needs {KINDS[name].needs}."
    others = [repr(name) for name, own in KINDS.items() if own.draw(findings, None) is not None]
    raise InputError(f"{problem} This result has {', '.join(others) or 'nothing to plot'}.")


def _most_telling(findings: Findings, score: str | None) -> list[str]:
    """Those to try, in turn."""
    if len(findings.variants) > 2:
        return ["cost", "variants", "cases"]
    if findings.comparisons:
        return ["cases"]
    if measure_of(findings, score).score:
        return ["scores"]
    return ["confusion", "cases"] if worth_showing(findings) else ["cases"]


def _narrowed(findings: Findings, variant: str) -> Findings:
    """The one variant, beside the baseline if there is one."""
    kept = (variant, findings.record.baseline)
    comparisons = [found for found in findings.comparisons if found.candidate == variant]
    if findings.comparisons and not comparisons:
        raise InputError(f"{variant!r} is the baseline, which every plot shows. Name a candidate.")
    return replace(
        findings,
        variants={name: own for name, own in findings.variants.items() if name in kept},
        comparisons=comparisons,
        lead=variant if comparisons else None,
        decision=findings.decision if variant == findings.lead else None,
    )
