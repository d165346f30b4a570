"""Changes in behaviour that a pass rate hides. Only those both marked and real are reported."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from statistics import fmean, median
from typing import Any

import numpy as np

from workbench.records.findings import LabelSpread, Shift
from workbench.records.trial import Trial
from workbench.stats.changes import signed_rank_p
from workbench.stats.racing import LEAST_SECONDS, MARKED_RATIO

ALPHA = 0.05
"""The chance of any false shift, shared by the measures, and again by the labels."""
MARKED_SHARE = 0.15
NEARLY_ALWAYS = 0.8
SIDE_BY_SIDE_S = 600
"""A service's speed varies, so only trials this close in time show that an agent is faster."""

ByCase = Mapping[str, Sequence[Trial]]
Groups = Sequence[Sequence[Trial]]


@dataclass(frozen=True)
class Measure:
    name: str
    read: Callable[[Trial], Any]
    """A number, or None where it is not known."""
    least_change: float
    template: str
    average: Callable[[Sequence[float]], float] = fmean
    shown_times: int = 1


MEASURES = (
    Measure("tool calls", attrgetter("tool_call_count"), 0.25, "tool calls {:.1f} → {:.1f}"),
    Measure("length", lambda trial: len(trial.output), 20, "length {:,.0f} → {:,.0f} characters"),
    Measure("refusals", lambda trial: trial.status == "refused", 0.05, "refusals {:.0%} → {:.0%}"),
    Measure(
        "cost",
        attrgetter("cost_usd"),
        1e-5,
        "cost ${:,.2f} → ${:,.2f} per 1,000 trials",
        shown_times=1000,
    ),
    Measure(
        "latency",
        attrgetter("latency_s"),
        LEAST_SECONDS,
        "latency {:.2f} s → {:.2f} s",
        median,
    ),
)


def find_shifts(baseline: ByCase, candidate: ByCase, *, has_calls: bool = True) -> list[Shift]:
    """Shifts in tool calls, length, refusals, cost and latency."""
    sides = _answered(baseline, candidate)
    measures = MEASURES if has_calls else MEASURES[1:]
    return [shift for measure in measures if (shift := _by_case(measure, *sides))]


def spending_shifts(baseline: ByCase, candidate: ByCase) -> list[Shift]:
    """Shifts in cost and latency on these very cases, so each pair of trials is evidence."""
    cost, latency = MEASURES[-2:]
    trials = [trial for side in (baseline, candidate) for own in side.values() for trial in own]
    is_slow = max(filter(None, map(latency.read, trials)), default=0) >= latency.least_change
    if not is_slow and not any(map(cost.read, trials)):
        return []
    pairs = list(chain.from_iterable(map(zip, *_answered(baseline, candidate))))
    paid = [(old, new) for old, new in pairs if old.cost_usd or new.cost_usd]
    found = [_paired_shift(cost, paid)]
    if is_slow:
        found.append(_paired_shift(latency, [pair for pair in pairs if _ran_side_by_side(*pair)]))
    return [shift for shift in found if shift]


def is_a_saving(spending: Sequence[Shift]) -> bool:
    """To be cheaper but slower, or faster but dearer, is a trade that only the user can weigh."""
    return bool(spending) and all(shift.candidate < shift.baseline for shift in spending)


def _ran_side_by_side(old: Trial, new: Trial) -> bool:
    if not (old.id and new.id and old.ran_at and new.ran_at):  # recorded elsewhere
        return True
    apart = datetime.fromisoformat(new.ran_at) - datetime.fromisoformat(old.ran_at)
    return abs(apart.total_seconds()) <= SIDE_BY_SIDE_S


def _answered(baseline: ByCase, candidate: ByCase) -> list[Groups]:
    """For each side, its answers to each case that both have."""
    shared = [case for case in baseline if case in candidate]
    return [
        [[trial for trial in side[case] if trial.status != "error"] for case in shared]
        for side in (baseline, candidate)
    ]


def _paired_shift(measure: Measure, pairs: Sequence[tuple[Trial, Trial]]) -> Shift | None:
    return _shift(measure, ((measure.read(old), measure.read(new)) for old, new in pairs))


def _averages(measure: Measure, groups: Groups, values: Sequence[Any]) -> list[float | None]:
    """Of each group, from the values of all its side's trials."""
    parts = (values[start:end] for start, end in pairwise(accumulate(map(len, groups), initial=0)))
    if None in values:
        parts = ([value for value in part if value is not None] for part in parts)
    return [measure.average(part) if part else None for part in parts]


def _by_case(measure: Measure, baseline: Groups, candidate: Groups) -> Shift | None:
    old, new = (list(map(measure.read, chain.from_iterable(s))) for s in (baseline, candidate))
    known = [value for value in old + new if value is not None]
    if not known or max(known) - min(known) < measure.least_change / 2:  # no mean can move enough
        return None
    averages = zip(
        _averages(measure, baseline, old), _averages(measure, candidate, new), strict=True
    )
    return _shift(measure, averages)


def _shift(measure: Measure, figures: Iterable[tuple[float | None, float | None]]) -> Shift | None:
    pairs = [(was, now) for was, now in figures if was is not None and now is not None]
    before, after = [was for was, _ in pairs], [now for _, now in pairs]
    if not before:
        return None
    was, now = measure.average(before), measure.average(after)
    if abs(now - was) < measure.least_change or max(was, now) < MARKED_RATIO * min(was, now):
        return None
    is_usual = np.sign(np.subtract(after, before)).sum() * (now - was) > 0
    if not is_usual or not _real(before, after, ALPHA / len(MEASURES)):
        return None
    shown = measure.template.format(was * measure.shown_times, now * measure.shown_times)
    return Shift(measure.name, was, now, shown)


def label_spread(labels: Mapping[str, Sequence[str]]) -> LabelSpread:
    """Each label's share, commonest first, and their consistency. Every case weighs the same."""
    tallies = [Counter(given) for given in labels.values() if given]
    shares: dict[str, float] = {}
    for tally in tallies:
        for label, count in tally.items():
            shares[label] = shares.get(label, 0.0) + count / tally.total()
    agreements = [
        sum(count * (count - 1) for count in tally.values()) / (total * (total - 1))
        for tally in tallies
        if (total := tally.total()) > 1
    ]
    ranked = sorted(shares, key=lambda label: (-shares[label], label))
    return LabelSpread(
        {label: shares[label] / len(tallies) for label in ranked},
        fmean(agreements) if agreements else None,
    )


def label_shifts(
    baseline: Mapping[str, Sequence[str]], candidate: Mapping[str, Sequence[str]]
) -> list[Shift]:
    """Labels whose share moved, rises first, and a warning if one came to crowd out the rest."""
    cases = [case for case in baseline if baseline[case] and candidate.get(case)]
    sides = [{case: side[case] for case in cases} for side in (baseline, candidate)]
    old, new = (label_spread(side) for side in sides)
    shares = {
        label: (old.shares.get(label, 0.0), new.shares.get(label, 0.0))
        for label in (*new.shares, *old.shares)
    }
    # Rare labels cannot move markedly, and the shares of two labels are one test.
    common = [label for label, (was, now) in shares.items() if max(was, now) >= MARKED_SHARE]
    tests = 1 if len(shares) == 2 else len(common)
    moved = []
    for label in sorted(common, key=lambda label: shares[label][0] - shares[label][1]):
        before, after = (
            [given.count(label) / len(given) for given in side.values()] for side in sides
        )
        was, now = shares[label]
        if abs(now - was) >= MARKED_SHARE and _real(before, after, ALPHA / tests):
            moved.append((label, was, now))
    shifts = [
        Shift(f"label {label}", was, now, f'says "{label}" in {was:.0%} → {now:.0%} of answers')
        for label, was, now in moved
    ]
    if moved and moved[0][2] >= max(NEARLY_ALWAYS, moved[0][1]):
        shifts.insert(1, _one_answer(*moved[0], old, new))
    return shifts


def _one_answer(label: str, was: float, now: float, old: LabelSpread, new: LabelSpread) -> Shift:
    before, after = old.consistency, new.consistency
    warning = f'nearly always gives one answer, "{label}"'
    if before is not None and after is not None and after > before:
        warning = f'more consistent ({before:.0%} → {after:.0%}) by nearly always saying "{label}"'
    return Shift("one answer", was, now, warning)


def _real(before: Sequence[float], after: Sequence[float], alpha: float) -> bool:
    return signed_rank_p(np.subtract(after, before).round(12)) <= alpha
