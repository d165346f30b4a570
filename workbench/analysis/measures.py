"""The pass rate, the scores and the single checks of a comparison; and which of them decides."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from workbench.analysis.differences import (
    Measured,
    Standard,
    as_stopped,
    breakdown,
    in_shares,
    measure,
    on_its_scale,
)
from workbench.analysis.states import Pairing
from workbench.analysis.tally import Side, cases_by_tag
from workbench.records.findings import Beyond, Contrast, Difference, Grounds
from workbench.records.run import RunRecord, Sequential, Verdict
from workbench.records.trial import SPOT_CHECK
from workbench.stats.intervals import pass_at_k
from workbench.stats.trial_noise import is_settled

K_WHEN_STOPPED = 3
"""Where the run chose its own number of trials, pass^k is for this k."""
CHECKS_SHARE = 0.4
"""The false-alarm rate that several checks share, as a part of the pass rate's."""
WEIGHTIEST_FIRST: Sequence[Verdict] = ("worse", "better", "inconclusive", "no_worse", "equivalent")

Measures = Mapping[str | None, Measured]
"""By score, and the pass rate under None."""


def figures(
    record: RunRecord,
    name: str,
    pairing: Pairing,
    standard: Standard,
    accepted: Collection[str],
    broken: Collection[str],
) -> dict[str, Any]:
    """The fields of a `Contrast` that are about means over cases."""
    screened = _spot_checked(pairing, accepted)
    sharing = len(pairing.deciding(pairing.measured)) + len(screened.deciding(screened.measured))
    each = standard.shared_by(max(1, sharing), beyond_too=standard.is_nightly)
    stopped = record.sequential.get(name)
    found = _measures(pairing, pairing.measured, each, stopped)
    elsewhere = _measures(screened, screened.measured, replace(each, is_nightly=False), None)
    lead = next(iter(pairing.deciding(pairing.measured)), None)
    breakdowns = _breakdowns(record, pairing, standard)

    deciding = _deciding(pairing, found)
    grounds = _weightiest(deciding)
    gain = fmean(m.difference.gain for m in deciding.values()) if deciding else None
    if accepted and not (grounds and grounds.difference.verdict == "better"):
        counted = [case_id for case_id in pairing.measured if case_id not in accepted]
        deciding = _deciding(pairing, _measures(pairing, counted, each, None))
        grounds = (rest := _weightiest(deciding)) and replace(rest, cases="not accepted")
    if not (grounds and grounds.difference.verdict == "worse"):
        # Beside a gain, a loss that lies in the broken cases alone is a matter for review.
        is_better = grounds and grounds.difference.verdict == "better"
        aside = {*accepted, *(broken if is_better else ())}
        grounds = (
            _hidden_loss(pairing, standard, aside, accepted, breakdowns["by_check"]) or grounds
        )
    on_screened = _weightiest(_deciding(screened, elsewhere))
    if on_screened and on_screened.difference.verdict == "worse":
        grounds = replace(on_screened, cases="screened")
    scores = {c: m.difference for c, m in {**elsewhere, **found}.items() if c is not None}
    return {
        **_leading(found[lead].difference if lead in found else None),
        **_over_k(pairing, standard, stopped),
        **breakdowns,
        "measure": lead,
        "scores": scores,
        "grounds": grounds,
        "gain": gain,
        "errors_could_change_verdict": _errors_matter(deciding, standard),
    }


def wants_more_trials(found: Contrast) -> bool:
    """Whether they could change the decision."""
    may_gain = (found.gain or 0) > 0 or found.saves
    if found.decision == "keep" and not (found.regressed and may_gain):
        return False
    if found.grounds is None or found.deciding_verdict in ("better", "worse", "equivalent"):
        return False
    interval = in_shares(found.grounds.difference)
    return not (found.nothing_passed or is_settled(interval, found.margin, found.saves))


def _measures(
    pairing: Pairing, case_ids: Sequence[str], standard: Standard, stopped: Sequential | None
) -> Measures:
    looked_at: dict[str | None, Sequence[float]] = {}
    if stopped:
        looked_at = {None: (stopped.delta, *stopped.interval)}
        looked_at.update(stopped.scores.items())
    found = {}
    for check in [*([] if pairing.has_only_scores else [None]), *pairing.scales]:
        if tallies := pairing.tallies(check, case_ids):
            # No single case is guarded on a score, so a night must heed a loss on these cases.
            strict = replace(standard, is_nightly=False, confidence_here=standard.confidence)
            own = measure(*tallies, strict if check and standard.is_nightly else standard)
            own = as_stopped(own, looked_at[check], standard) if check in looked_at else own
            scale = pairing.scales[check] if check else None
            found[check] = own._replace(difference=on_its_scale(own.difference, scale))
    return found


def _deciding(pairing: Pairing, found: Measures) -> Measures:
    return {check: own for check, own in found.items() if check is None or check in pairing.counted}


def _weightiest(found: Measures) -> Grounds | None:
    """Of those that are alike, the pass rate; but of those that are no worse, the most hopeful."""

    def rank(check: str | None) -> tuple[int, float]:
        own = found[check].difference
        return WEIGHTIEST_FIRST.index(own.verdict), -in_shares(own)[1] * (own.verdict == "no_worse")

    return next(
        (Grounds(check, found[check].difference) for check in sorted(found, key=rank)), None
    )


def _errors_matter(found: Measures, standard: Standard) -> bool:
    def weight(verdicts: Iterable[Verdict]) -> int:
        return standard.weight_of(min(verdicts, key=WEIGHTIEST_FIRST.index, default="inconclusive"))

    return weight(m.at_worst for m in found.values()) != weight(m.at_best for m in found.values())


def _hidden_loss(
    pairing: Pairing,
    standard: Standard,
    aside: Collection[str],
    accepted: Collection[str],
    by_check: Mapping[str, Difference],
) -> Grounds | None:
    """A check that is worse, even without the cases set `aside`, though the pass rate is not."""
    if len(by_check) < 2:
        return None
    rest = by_check
    if aside:
        rest = _by_check(pairing, [c for c in pairing.measured if c not in aside], standard)
    worse = [c for c, found in rest.items() if found.verdict == "worse" and c in pairing.counted]
    if not (check := min(worse, key=lambda check: rest[check].delta, default=None)):
        return None
    if accepted or by_check[check].verdict != "worse":
        return Grounds(check, rest[check], "not accepted" if accepted else "measured")
    return Grounds(check, by_check[check])


def _spot_checked(pairing: Pairing, accepted: Collection[str]) -> Pairing:
    """The first trials of screened cases, where they were drawn whatever the others showed."""
    before = [
        trial.but(purpose="measure")
        for case_id, trials in pairing.baseline.retests.items()
        for trial in trials
        if trial.number == SPOT_CHECK and case_id not in accepted
    ]
    firsts = (
        min(own, key=lambda trial: (trial.purpose != "measure", trial.number))
        for own in (pairing.candidate.all_of(trial.case_id) for trial in before)
        if own
    )
    after = [trial.but(purpose="measure") for trial in firsts]
    return Pairing(RunRecord("", "recorded", (), ()), Side(before), Side(after), only_scores=True)


def _leading(found: Difference | None) -> dict[str, Any]:
    return {
        "delta": found and found.delta,
        "interval": found and found.interval,
        "verdict": found.verdict if found else "inconclusive",
        "beyond": found.beyond if found else Beyond(None, "inconclusive"),
        "baseline_rate": found and found.baseline,
        "candidate_rate": found and found.candidate,
    }


def _over_k(pairing: Pairing, standard: Standard, stopped: Sequential | None) -> dict[str, Any]:
    before, after = pairing.before, pairing.after
    k = int(min(before.trials.min(), after.trials.min())) if pairing.measured else 0
    k = min(k, K_WHEN_STOPPED) if stopped else k
    if k < 2 or pairing.has_only_scores:
        return dict.fromkeys(("k", "pass_hat_k", "pass_at_k"))
    return {
        "k": k,
        "pass_hat_k": measure(before, after, standard, k).difference,
        "pass_at_k": measure(before, after, standard, k, pass_at_k).difference,
    }


def _breakdowns(record: RunRecord, pairing: Pairing, standard: Standard) -> dict[str, Any]:
    baseline, candidate = pairing.baseline, pairing.candidate
    rated = () if pairing.has_only_scores else pairing.measured
    tags = {
        tag: ({case_id: baseline.verdicts[case_id] for case_id in case_ids}, candidate.verdicts)
        for tag, case_ids in cases_by_tag(record.cases, rated).items()
    }
    by_check = _by_check(pairing, pairing.measured, standard)
    return {"by_check": by_check, "by_tag": breakdown(tags, standard)}


def _by_check(pairing: Pairing, among: Sequence[str], standard: Standard) -> dict[str, Difference]:
    baseline, candidate = pairing.baseline, pairing.candidate
    checks = {}
    for check in {**baseline.grades, **candidate.grades}:
        if check in pairing.can_fail or check not in pairing.scales:
            case_ids = pairing.graded_by(check, among)
            checks[check] = (
                baseline.verdicts_of(check, case_ids),
                candidate.verdicts_of(check, case_ids),
            )
    if len(checks) > 1:
        standard = standard.shared_by(1 / CHECKS_SHARE, beyond_too=False)
    return breakdown(checks, standard)
