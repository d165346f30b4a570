"""The rates and differences that charts show, with what errors leave unknown of each.

The card counts an error as not passed. A chart shows the same figure, with an interval that reaches
as far as the errors could move it, and shows no figure that errors decide more than half of.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal

from workbench.analysis.by_case import cases_of_check, side_of
from workbench.analysis.tally import Tally, cases_by_tag, widest
from workbench.records.findings import Contrast, Findings, Interval
from workbench.records.trial import Scale
from workbench.stats.intervals import pass_at_k, pass_hat_k
from workbench.views.figures import Figure, difference_figure, rate_figure
from workbench.views.wording import count, on_a_scale, percent

MOST_DOUBT = 0.5
MOST_PARTS = 20
Part = Literal["check", "tag"]


@dataclass(frozen=True, slots=True)
class Doubt:
    errors: int = 0
    share: float = 0.0
    """Of the figure's scale: how far it would rise, had every error gone well."""

    @property
    def hides_the_figure(self) -> bool:
        return self.share > MOST_DOUBT

    @property
    def words(self) -> str:
        return count(self.errors, "error") if self.errors else ""


class Doubts:
    """It looks at a variant's trials only if there is an error among them."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._side = findings, cache(partial(side_of, findings))
        self._whole = cache(lambda variant: Tally.of(self._side(variant).verdicts))
        self._tagged = cache(lambda v: cases_by_tag(findings.record.cases, self._side(v).measured))

    def of(self, variant: str, part: Part | None = None, name: str = "") -> Doubt:
        """Of its pass rate, or of one check or tag."""
        summary = self._findings.variants[variant]
        if not summary.errors and not summary.broken_grades:
            return Doubt()
        side = self._side(variant)
        if part == "check":
            sides = map(self._side, self._findings.variants)  # its own errors may hide the check
            cases = {case_id for own in sides for case_id in cases_of_check(own, name)}
            tally = Tally.of(side.verdicts_of(name, cases))
        else:
            tally = Tally.of(side.verdicts, self._tagged(variant)[name] if part else None)
        errors = int(tally.errors.sum())
        return Doubt(errors, float((tally.errors / tally.trials).mean()) if errors else 0.0)

    def over_k(self, variant: str, sign: str, k: int) -> Doubt:
        """Of pass@k or pass^k."""
        if not (errors := self._findings.variants[variant].errors):
            return Doubt()
        tally, rates = self._whole(variant), pass_at_k if sign == "@" else pass_hat_k
        at_best = rates(tally.passes + tally.errors, tally.trials, k)
        return Doubt(errors, float((at_best - rates(tally.passes, tally.trials, k)).mean()))


@dataclass(frozen=True, slots=True)
class Measure:
    """What stands for quality: the pass rate, or else one score."""

    score: str | None = None
    scale: Scale = (0.0, 1.0)

    @property
    def title(self) -> str:
        return f"Mean {self.score}" if self.score else "Pass rate"

    @property
    def write(self) -> Callable[[float], str]:
        return partial(on_a_scale, scale=self.scale) if self.score else percent


def scales_of(findings: Findings) -> dict[str, Scale]:
    """Each score's scale, those that count first."""
    means = [pair for summary in findings.variants.values() for pair in summary.scores.items()]
    scales: dict[str, Scale] = {}
    for check, mean in sorted(means, key=lambda pair: pair[1].is_advisory):
        scales[check] = widest([mean.scale, scales.get(check, mean.scale)])
    return scales


def measure_of(findings: Findings, score: str | None = None) -> Measure:
    """By default the pass rate, unless all that was graded has scores alone."""
    scales = scales_of(findings)
    is_rated = any(
        s.pass_rate is not None and s.trials > s.errors for s in findings.variants.values()
    )
    if score is None and not is_rated:
        score = (findings.lead and findings.leading.measure) or next(iter(scales), None)
    return Measure(score, scales[score]) if score else Measure()


def quality(findings: Findings, measure: Measure) -> dict[str, Figure]:
    """For each variant. `point` and `interval` are on the measure's own scale."""
    doubts, rows = Doubts(findings), {}
    worst, best = measure.scale
    for name, summary in findings.variants.items():
        mean = summary.scores.get(measure.score or "")
        value, interval = (summary.pass_rate, summary.interval)
        if measure.score:
            value, interval = (mean.mean, mean.interval) if mean else (None, None)
        doubt = doubts.of(name, "check", measure.score) if measure.score else doubts.of(name)
        if value is None or interval is None or doubt.hides_the_figure:
            rows[name] = Figure(
                name, "unknown" if doubt.errors else "not measured", caveat=doubt.words
            )
            continue
        ends = [end + share * (best - worst) for end in interval for share in (0, doubt.share)]
        reach: Interval = max(min(ends), min(worst, best)), min(max(ends), max(worst, best))
        spread = f"[{', '.join(map(measure.write, reach))}]"
        rows[name] = Figure(
            name, measure.write(value), "", spread, point=value, interval=reach, caveat=doubt.words
        )
    return rows


def rates(findings: Findings, variant: str, part: Part) -> dict[str, Figure]:
    """One variant's pass rate by check or by tag, worst first."""
    summary, doubts, rows = findings.variants[variant], Doubts(findings), {}
    found = summary.check_rates if part == "check" else summary.tag_rates
    for name, rate in sorted(found.items(), key=lambda item: item[1]):
        doubt = doubts.of(variant, part, name)
        row = rate_figure(name, None if doubt.hides_the_figure else rate, None, "")
        rows[name] = replace(row, caveat=doubt.words)
    return rows


def differences(findings: Findings, contrast: Contrast, part: Part) -> dict[str, Figure]:
    """The paired difference by check or by tag, the largest first."""
    doubts, rows = Doubts(findings), {}
    for name, found in (contrast.by_check if part == "check" else contrast.by_tag).items():
        sides = [doubts.of(side, part, name) for side in (contrast.baseline, contrast.candidate)]
        doubt = Doubt(sum(side.errors for side in sides), max(side.share for side in sides))
        row = difference_figure(count(found.cases, "case"), found)
        if doubt.hides_the_figure:
            row = Figure(row.label, "unknown")
        # Most parts are too small for a verdict, and "can't tell" would drown the rest.
        elif row.tone == "open":
            row = replace(row, reading="", tone="plain")
        rows[name] = replace(row, caveat=doubt.words)
    return dict(sorted(rows.items(), key=lambda item: -abs(item[1].point or 0)))


def worst_first(rows: Mapping[str, Figure]) -> list[str]:
    """The names of as many as a chart has room for, from the start of `rows`."""
    return sorted(list(rows)[:MOST_PARTS], key=lambda name: rows[name].point or 0)
