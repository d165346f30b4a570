"""The card's rates and differences, each with its interval."""

from dataclasses import dataclass, replace

from workbench.analysis.decision import merit_of
from workbench.analysis.differences import in_shares
from workbench.records.findings import Contrast, Difference, Findings, Interval, Mean, Summary
from workbench.views.wording import (
    VERDICTS,
    Tone,
    count,
    listed,
    on_a_scale,
    percent,
    percent_range,
    point_range,
    points,
    scale_range,
    tally,
)

MOST_KS = 4
MOST_SCORES = 4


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
    ranked = sorted(findings.variants.items(), key=lambda item: -_standing(item[1]))
    return [_ranked(name, summary) for name, summary in ranked]


def difference_figure(label: str, difference: Difference) -> Figure:
    """A score's bar is drawn in shares of its scale, so that it can stand beside a rate's."""
    scale, ends = difference.scale, (difference.baseline, difference.candidate)
    return Figure(
        label,
        " → ".join(on_a_scale(end, scale) if scale else percent(end) for end in ends),
        on_a_scale(difference.delta, scale, "+") if scale else points(difference.delta),
        scale_range(difference.interval, scale, "+") if scale else point_range(difference.interval),
        *VERDICTS[difference.verdict],
        difference.gain,
        in_shares(difference),
    )


def _mean_figure(label: str, score: Mean, reading: str = "") -> Figure:
    worst, best = score.scale
    point, *ends = ((value - worst) / (best - worst) for value in (score.mean, *score.interval))
    value, spread = on_a_scale(score.mean, score.scale), scale_range(score.interval, score.scale)
    reading = reading or f"mean, from {worst:g} to {best:g}"
    return Figure(label, value, "", spread, reading, point=point, interval=(min(ends), max(ends)))


def rate_figure(label: str, rate: float | None, interval: Interval | None, reading: str) -> Figure:
    spread = percent_range(interval) if interval else ""
    return Figure(label, percent(rate), "", spread, reading, point=rate, interval=interval)


def _odd_endings(summary: Summary) -> tuple[str, ...]:
    """In a long list, a variant's counts get a line only if trials did more than pass and fail."""
    return (tally(summary),) if summary.errors or summary.refused or summary.truncated else ()


def _standing(summary: Summary) -> float:
    return merit_of(summary) if summary.pass_rate is None else summary.pass_rate


def _ranked(name: str, summary: Summary) -> Figure:
    passed = f"{summary.passed:,} of {summary.trials:,} passed"
    row = rate_figure(name, summary.pass_rate, summary.interval, passed)
    means = [f"{check} {on_a_scale(s.mean, s.scale)}" for check, s in summary.scores.items()]
    if summary.pass_rate is None and means:
        row, means = (
            _mean_figure(name, next(iter(summary.scores.values())), tally(summary)),
            means[1:],
        )
    row = replace(row, caveat=listed(means, MOST_SCORES))
    return replace(row, notes=_odd_endings(summary))


def _one_variant(summary: Summary) -> list[Figure]:
    scores = [_mean_figure(check, score) for check, score in summary.scores.items()]
    if summary.pass_rate is None and scores:
        return [*scores[:-1], replace(scores[-1], notes=(tally(summary),))]
    rows = [rate_figure("pass rate", summary.pass_rate, summary.interval, tally(summary)), *scores]
    k = max(summary.pass_hat_k, default=1)
    for each in range(2, k + 1) if k <= MOST_KS else [k]:
        rate, interval = summary.pass_hat_k[each], summary.pass_hat_k_interval.get(each)
        rows.append(rate_figure(f"pass^{each}", rate, interval, f"{each} of {each} tries pass"))
    if k > 1:
        rate, interval = summary.pass_at_k[k], summary.pass_at_k_interval.get(k)
        rows.append(rate_figure(f"pass@{k}", rate, interval, f"at least 1 of {k} tries passes"))
    return rows


def _tallies(findings: Findings, *names: str) -> tuple[str, ...]:
    summaries = {name: findings.variants[name] for name in names}
    return tuple(f"{name}: {tally(side)}" for name, side in summaries.items() if side.trials)


def _one_candidate(findings: Findings, contrast: Contrast) -> list[Figure]:
    notes = _tallies(findings, contrast.baseline, contrast.candidate)
    leading = leading_difference(contrast)
    if leading is None:
        rate = findings.variants[contrast.candidate].pass_rate
        row = Figure("pass rate", "not comparable", notes=notes)
        if contrast.scope == "regressions only":
            row = replace(
                row, value=percent(rate), reading=f"{contrast.candidate} alone, while screening"
            )
        is_moot = findings.comparisons[1:] or (rate is None and contrast.scores)
        return [*([] if is_moot else [row]), *_scores(findings, contrast)]
    if about := contrast.measure or findings.record.focus:
        notes = (f"{'the mean of' if contrast.measure else 'the check'} {about}", *notes)
    if contrast.scope == "failing cases":
        notes = ("only what was failing, with the baseline rerun; not the whole suite", *notes)
    if contrast.plan and contrast.plan.more_cases and contrast.decision == "ship":
        notes = (f"about {count(contrast.plan.more_cases, 'more case')} would settle that", *notes)
    label = f"on these {count(leading.cases, 'case')}" if leading.cases > 1 else "on this case"
    rows = [difference_figure(label, leading), replace(_beyond(leading, contrast), notes=notes)]
    if (grounds := contrast.grounds) and grounds.cases == "not accepted":
        row = difference_figure(f"on the other {grounds.difference.cases:,}", grounds.difference)
        rows.append(
            replace(row, notes=(f"{grounds.check or 'pass rate'}, less the accepted cases",))
        )
    return [*rows, *_scores(findings, contrast), *_over_k(contrast)]


def leading_difference(contrast: Contrast) -> Difference | None:
    if contrast.measure or contrast.scope == "regressions only":
        return contrast.scores.get(contrast.measure or "")
    before, after = contrast.baseline_rate, contrast.candidate_rate
    if before is None or after is None or contrast.delta is None or contrast.interval is None:
        return None
    found = (contrast.delta, contrast.interval, contrast.verdict, contrast.beyond)
    return Difference(contrast.measured, before, after, *found)


def _beyond(found: Difference, contrast: Contrast) -> Figure:
    assert found.beyond and found.beyond.interval
    further = replace(found, interval=found.beyond.interval, verdict=found.beyond.verdict)
    row = replace(difference_figure("on cases like them", further), value="", change="")
    if further.verdict == found.verdict != "inconclusive":
        return replace(row, reading="likely to hold")
    is_blind = contrast.errors_could_change_verdict or contrast.nothing_passed
    if further.verdict == "inconclusive":
        return replace(
            row, reading=row.reading if is_blind else "too few cases to say", tone="plain"
        )
    return row


def _scores(findings: Findings, contrast: Contrast) -> list[Figure]:
    """Every score that moved, and a few others. The one that decides may be of screened cases."""
    scores = {check: found for check, found in contrast.scores.items() if check != contrast.measure}
    if (grounds := contrast.grounds) and grounds.check and grounds.cases == "screened":
        where = ", where it passed" * (contrast.scope == "failing cases")
        scores[grounds.check + where] = grounds.difference
    moved = {check for check, found in scores.items() if found.verdict in ("better", "worse")}
    shown = {
        *moved,
        *[check for check in scores if check not in moved][: max(0, MOST_SCORES - len(moved))],
    }
    means, rows = findings.variants[contrast.candidate].scores, []
    for check in filter(shown.__contains__, scores):
        further = _beyond(scores[check], contrast)
        note = f"on cases like them {further.range}, {further.reading}"
        aside = "(advisory)" if check in means and means[check].is_advisory else ""
        if contrast.scope == "regressions only" and scores[check].cases < contrast.comparable:
            note = f"a spot check of {count(scores[check].cases, 'case')}; {note}"
        rows.append(replace(difference_figure(check, scores[check]), caveat=aside, notes=(note,)))
    return rows


def _over_k(contrast: Contrast) -> list[Figure]:
    """These decide nothing, so they say what they mean in place of a verdict."""
    k = contrast.k
    rows = (
        (f"pass^{k}", contrast.pass_hat_k, f"all {k} tries pass" if k != 2 else "both tries pass"),
        (f"pass@{k}", contrast.pass_at_k, f"any of {k} passes"),
    )
    return [
        replace(difference_figure(label, found), reading=meaning, tone="plain")
        for label, found, meaning in rows
        if found
    ]
