"""The pass rate that people would give, from the graders' verdicts and a few labels."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.judging.agreement import INTERVAL_KEY
from workbench.judging.labels import check_name, items_of, store_of, ties_warning, verdict_of
from workbench.records.errors import InputError
from workbench.records.findings import Difference, Interval
from workbench.records.gate import OVERALL
from workbench.records.labels import HUMAN
from workbench.records.trial import Trial
from workbench.stats.agreement import Sample, corrected_difference, corrected_rate
from workbench.stats.intervals import verdict
from workbench.store.labels import read_labels, read_sample
from workbench.studies.results import Result
from workbench.views.figures import difference_figure, rate_figure
from workbench.views.headline import Headline
from workbench.views.sheet import Sheet, ShownAsSheet
from workbench.views.wording import VERDICTS, count, percent, points


class _Row(NamedTuple):
    trial: Trial
    family: str
    judged: bool | None
    label: bool | None
    probability: float | None


@dataclass(frozen=True, slots=True)
class CorrectedRate:
    """One variant's pass rate, before and after the labels corrected it."""

    judged: float
    """The graders' own pass rate."""
    rate: float
    interval: Interval
    labels: int


@dataclass(frozen=True, repr=False)
class TrueRate(ShownAsSheet):
    """The pass rates that people would give, and the differences between them."""

    variants: Mapping[str, CorrectedRate]
    differences: Mapping[str, Difference]
    """By candidate, against the baseline."""
    cautions: Sequence[str]

    @property
    def rate(self) -> float:
        """The last variant's corrected pass rate."""
        return list(self.variants.values())[-1].rate

    @property
    def interval(self) -> Interval:
        """The 95% interval for `rate`."""
        return list(self.variants.values())[-1].interval

    def sheet(self) -> Sheet:
        """What is displayed, as plain data."""
        figures = []
        for name, own in self.variants.items():
            reading = f"the graders said {percent(own.judged)}; {count(own.labels, 'label')}"
            figures.append(rate_figure(name, own.rate, own.interval, reading))
        figures += [difference_figure(f"change to {n}", d) for n, d in self.differences.items()]
        last = list(self.variants)[-1]
        headline = Headline("plain", "TRUE PASS RATE", f"{last} passes about {percent(self.rate)}")
        if difference := self.differences.get(last):
            reading, tone = VERDICTS[difference.verdict]
            because = f"{last} differs by {points(difference.delta)} points"
            headline = Headline(tone, reading.upper(), because)
        subject = "The graders' verdicts, corrected by the labels on a sample of the trials"
        return Sheet(headline, subject, self.cautions, figures, footer=INTERVAL_KEY)


def true_rate(result: Result, *, check: str | None = None) -> TrueRate:
    """Correct each pass rate, and each difference, with people's labels. It calls no model.

    Only labels on trials that were drawn for review or imported count, each weighted by its chance
    of being drawn: labels on hand-picked trials would bias the rate.

    Args:
        result: A run or comparison with labels from `Labeler` or `import_labels`.
        check: Correct the rate of this one check, with the labels on it. By default, the rate of
            whole trials.
    """
    record, name = result.record, check_name(result.record, check)
    with store_of(record) as store:
        labels, chances = read_labels(store, name), read_sample(store, name)
    sides: defaultdict[str, list[_Row]] = defaultdict(list)
    given = []
    for item in items_of(record):
        trial = item.trial
        was_checked = name == OVERALL or any(grade.check == name for grade in trial.grades)
        if trial.purpose == "measure" and was_checked:
            chance = chances.get(item.draw)
            label = labels.get(item.output) if chance else None
            given += [(item, label)] if label else []
            said = label.passed if label else None
            sides[trial.variant].append(
                _Row(trial, item.family, verdict_of(trial, name), said, chance)
            )
    if not any(row.label is not None for rows in sides.values() for row in rows):
        raise InputError(
            "None of the trials drawn for review has a label. Label them with wb.Labeler(result), "
            "or load labels with wb.import_labels(result, path)."
        )
    names = [info.name for info in record.variants if info.name in sides]
    base = record.baseline
    differences = {
        other: found
        for other in names
        if base in names and base != other
        if (found := _difference(sides[base or ""], sides[other], record.margin))
    }
    cautions = [caution for variant in names for caution in _gaps(variant, sides[variant])]
    cautions += ties_warning(given)
    sources = {label.graded_by for _, label in given}
    cautions += [f"Some labels are from {by!r}, not 'human'." for by in sorted(sources - {HUMAN})]
    return TrueRate({variant: _rate(sides[variant]) for variant in names}, differences, cautions)


def _rate(rows: Sequence[_Row]) -> CorrectedRate:
    sample = _sample(rows, dict.fromkeys(row.trial.case_id for row in rows))
    judged = np.bincount(sample.cases, sample.judged == 1) / np.bincount(sample.cases)
    labels = sum(row.label is not None for row in rows)
    return CorrectedRate(float(judged.mean()), *corrected_rate(sample), labels)


def _difference(
    baseline: Sequence[_Row], candidate: Sequence[_Row], margin: float
) -> Difference | None:
    old, new = (
        {(r.trial.case_id, r.trial.case_hash) for r in rows} for rows in (baseline, candidate)
    )
    shared = sorted({case_id for case_id, _ in old & new})
    if not shared:
        return None
    samples = [_sample(rows, shared) for rows in (baseline, candidate)]
    delta, interval = corrected_difference(*samples)
    # Errors could have gone either way, so the verdict must hold at both ends.
    lost_old, lost_new = (float(np.isnan(sample.judged).mean()) for sample in samples)
    reading = verdict((interval[0] - lost_old, interval[1] + lost_new), margin)
    before = corrected_rate(samples[0])[0]
    return Difference(len(shared), before, before + delta, delta, interval, reading)


def _sample(rows: Sequence[_Row], case_ids: Collection[str]) -> Sample:
    families = {row.trial.case_id: row.family for row in rows}
    places = {family: n for n, family in enumerate(dict.fromkeys(map(families.get, case_ids)))}
    wanted = set(case_ids)
    kept = [row for row in rows if row.trial.case_id in wanted]
    judged, labels, chances = np.array([row[2:] for row in kept], dtype=float).T
    return Sample(np.array([places[row.family] for row in kept]), judged, labels, chances)


def _gaps(variant: str, rows: Sequence[_Row]) -> Iterator[str]:
    for judged, word in ((True, "passes"), (False, "failures")):
        own = [row.label for row in rows if row.judged is judged]
        if own and set(own) == {None}:
            yield f"None of {variant}'s {word} is labelled, so its interval is wide. Label some."
    if errors := sum(row.judged is None for row in rows):
        yield f"{count(errors, 'trial')} of {variant} ended in an error, and count as not passed."
