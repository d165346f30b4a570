"""The card's rates and differences, each with its interval."""

from dataclasses import dataclass, replace

from workbench.records.findings import Contrast, Difference, Findings, Interval, Summary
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

    @property
    def is_a_difference(self) -> bool:
        return bool(self.interval and (self.change or not self.value))


def figures(findings: Findings) -> list[Figure]:
    if findings.comparisons:
        return _one_candidate(findings, findings.leading)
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


def _overall(findings: Findings, contrast: Contrast) -> Figure:
    before, after = contrast.baseline_rate, contrast.candidate_rate
    if contrast.scope == "regressions only":
        rate = percent(findings.variants[contrast.candidate].pass_rate)
        return Figure("pass rate", rate, reading=f"{contrast.candidate} alone, while screening")
    if before is None or after is None or contrast.delta is None or contrast.interval is None:
        return Figure("pass rate", "not comparable")
    cases = contrast.measured
    label = f"on these {count(cases, 'case')}" if cases > 1 else "on this case"
    paired = Difference(cases, before, after, contrast.delta, contrast.interval, contrast.verdict)
    return difference_figure(label, paired)


def _tallies(findings: Findings, *names: str) -> tuple[str, ...]:
    summaries = {name: findings.variants[name] for name in names}
    return tuple(f"{name}: {tally(side)}" for name, side in summaries.items() if side.trials)


def _one_candidate(findings: Findings, contrast: Contrast) -> list[Figure]:
    notes = _tallies(findings, contrast.baseline, contrast.candidate)
    overall = _overall(findings, contrast)
    if not overall.interval:
        return [] if findings.comparisons[1:] else [replace(overall, notes=notes)]
    if contrast.scope == "failing cases":
        notes = (
            "only what was failing, with the baseline rerun; not the whole suite",
            *notes,
        )
    if contrast.plan and contrast.plan.more_cases and contrast.decision == "ship":
        notes = (f"about {count(contrast.plan.more_cases, 'more case')} would settle that", *notes)
    rows = [overall, replace(_beyond(contrast), notes=notes)]
    k = contrast.k
    for label, found, meaning in (
        (f"pass^{k}", contrast.pass_hat_k, f"all {k} tries pass" if k != 2 else "both tries pass"),
        (f"pass@{k}", contrast.pass_at_k, f"any of {k} passes"),
    ):
        if found:
            # These decide nothing, so they say what they mean in place of a verdict.
            rows.append(replace(difference_figure(label, found), reading=meaning, tone="plain"))
    return rows


def _beyond(contrast: Contrast) -> Figure:
    interval, verdict = contrast.beyond.interval, contrast.beyond.verdict
    assert interval is not None
    reading, tone = VERDICTS[verdict]
    if verdict == contrast.verdict != "inconclusive":
        reading = "likely to hold"
    elif verdict == "inconclusive":
        is_blind = contrast.errors_could_change_verdict or contrast.nothing_passed
        reading, tone = reading if is_blind else "too few cases to say", "plain"
    return Figure(
        "on cases like them", "", "", point_range(interval), reading, tone, contrast.delta, interval
    )
