"""The card's rates and differences, each with its interval."""

from dataclasses import dataclass, replace

from workbench.records.findings import Contrast, Difference, Findings, Interval, Summary
from workbench.views.facts import MOST_IN_DETAIL
from workbench.views.headline import contrast_headline
from workbench.views.wording import (
    VERDICTS,
    Tone,
    count,
    percent,
    percent_range,
    point_range,
    points,
    tally,
)

MOST_KS = 4


@dataclass(frozen=True, slots=True)
class Figure:
    """A rate, or with `change` a difference. `point` and `interval` are for drawing it."""

    label: str
    value: str
    change: str = ""
    range: str = ""
    reading: str = ""
    tone: Tone = "plain"
    point: float | None = None
    interval: Interval | None = None
    notes: tuple[str, ...] = ()
    caveat: str = ""
    """A few words to follow the reading."""


def figures(findings: Findings) -> list[Figure]:
    if len(findings.comparisons) == 1:
        return _one_candidate(findings, findings.comparisons[0])
    if findings.comparisons:
        return _several_candidates(findings)
    if len(findings.variants) == 1:
        return _one_variant(*findings.variants.values())
    ranked = sorted(findings.variants.items(), key=lambda item: -(item[1].pass_rate or 0))
    return [_ranked(name, summary) for name, summary in ranked]


def difference_figure(label: str, difference: Difference) -> Figure:
    return Figure(
        label,
        f"{percent(difference.baseline)} → {percent(difference.candidate)}",
        points(difference.delta),
        point_range(difference.interval),
        *VERDICTS[difference.verdict],
        difference.delta,
        difference.interval,
    )


def rate_figure(label: str, rate: float | None, interval: Interval | None, reading: str) -> Figure:
    spread = percent_range(interval) if interval else ""
    return Figure(label, percent(rate), "", spread, reading, point=rate, interval=interval)


def _odd_endings(summary: Summary) -> tuple[str, ...]:
    """In a long list, a variant's counts get a line only if trials did more than pass and fail."""
    return (tally(summary),) if summary.errors or summary.refused or summary.truncated else ()


def _ranked(name: str, summary: Summary) -> Figure:
    passed = f"{summary.passed:,} of {summary.trials:,} passed"
    row = rate_figure(name, summary.pass_rate, summary.interval, passed)
    return replace(row, notes=_odd_endings(summary))


def _one_variant(summary: Summary) -> list[Figure]:
    rows = [rate_figure("pass rate", summary.pass_rate, summary.interval, tally(summary))]
    k = max(summary.pass_hat_k, default=1)
    for each in range(2, k + 1) if k <= MOST_KS else [k]:
        rate, interval = summary.pass_hat_k[each], summary.pass_hat_k_interval.get(each)
        rows.append(rate_figure(f"pass^{each}", rate, interval, f"{each} of {each} tries pass"))
    if k > 1:
        rate, interval = summary.pass_at_k[k], summary.pass_at_k_interval.get(k)
        rows.append(rate_figure(f"pass@{k}", rate, interval, f"at least 1 of {k} tries passes"))
    return rows


def _overall(label: str, findings: Findings, contrast: Contrast) -> Figure:
    before, after = contrast.baseline_rate, contrast.candidate_rate
    if contrast.scope == "regressions only":
        rate = findings.variants[contrast.candidate].pass_rate
        return Figure(label, percent(rate), reading=f"{contrast.candidate} alone, while screening")
    if before is None or after is None or contrast.delta is None or contrast.interval is None:
        return Figure(label, "not comparable")
    paired = Difference(
        contrast.comparable, before, after, contrast.delta, contrast.interval, contrast.verdict
    )
    return difference_figure(label, paired)


def _tallies(findings: Findings, *names: str) -> tuple[str, ...]:
    summaries = {name: findings.variants[name] for name in names}
    return tuple(f"{name}: {tally(side)}" for name, side in summaries.items() if side.trials)


def _one_candidate(findings: Findings, contrast: Contrast) -> list[Figure]:
    label, notes = "pass rate", _tallies(findings, contrast.baseline, contrast.candidate)
    if contrast.scope == "failing cases":
        label = "was failing"
        cases = min(
            findings.variants[name].cases for name in (contrast.baseline, contrast.candidate)
        )
        scope = f"{count(cases, 'case')}, baseline rerun; not the whole suite"
        notes = (scope, *notes)
    elif contrast.scope == "suite" and any(
        findings.variants[name].cases != contrast.comparable
        for name in (contrast.baseline, contrast.candidate)
    ):
        notes = (f"on the {count(contrast.comparable, 'case')} that both ran", *notes)
    rows = [replace(_overall(label, findings, contrast), notes=notes)]
    if contrast.pass_hat_k and contrast.scope != "regressions only":
        row = difference_figure(f"pass^{contrast.k}", contrast.pass_hat_k)
        note = f"the chance that {contrast.k} of {contrast.k} tries at a case pass"
        rows.append(replace(row, notes=(note,)))
    return rows


def _several_candidates(findings: Findings) -> list[Figure]:
    name = findings.comparisons[0].baseline
    baseline = findings.variants[name]
    rows = []
    if baseline.trials:
        rate = percent(baseline.pass_rate)
        rows.append(Figure(name, rate, reading="baseline", notes=(tally(baseline),)))
    for contrast in sorted(findings.comparisons, key=lambda c: -(c.delta or 0)):
        row = _overall(contrast.candidate, findings, contrast)
        summary = findings.variants[contrast.candidate]
        if len(findings.comparisons) <= MOST_IN_DETAIL:
            rows.append(
                replace(row, notes=(tally(summary), str(contrast_headline(findings, contrast))))
            )
        else:
            rows.append(replace(row, caveat=_caveat(contrast), notes=_odd_endings(summary)))
    return rows


def _caveat(contrast: Contrast) -> str:
    if contrast.regressed:
        return f"({len(contrast.regressed):,} broke)"
    if contrast.suspect:
        return f"({len(contrast.suspect):,} suspect)"
    return f"(gate {contrast.gate})"
