"""From a candidate's figures and its gate to a decision; and from several, to one."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import get_args

from workbench.analysis.differences import is_a_gain
from workbench.records.findings import Contrast, Decision, Summary
from workbench.records.run import Objection, RunRecord
from workbench.stats.racing import Spending, pick

MOST_HOPEFUL_FIRST = get_args(Decision)


def decide(found: Contrast, record: RunRecord) -> Decision:
    """`found` has its gate."""
    verdict = found.deciding_verdict
    gains = is_a_gain(verdict, found.saves)
    if found.gate == "fail":
        is_whole = not record.stopped and not found.errors_could_change_verdict
        if found.fails_a_rule or verdict == "worse" or not found.regressed:
            return "keep"
        return "review" if gains else "keep" if is_whole else "open"
    # A sweep's other candidates were measured only by the trials that ranked them.
    is_unconfirmed = gains and record.finalists and found.candidate not in record.finalists
    if found.gate == "undecided" or is_unguarded(found, record) or is_unconfirmed:
        return "open"
    only_guards = record.role == "night" or found.scope == "regressions only"
    return "ship" if gains else "either" if verdict != "inconclusive" or only_guards else "open"


def is_unguarded(found: Contrast, record: RunRecord) -> bool:
    """Whether it ran on failing cases, and nobody looked at those that passed."""
    return found.scope == "failing cases" and not (found.was_passing or record.none_was_passing)


def lead_among(
    contrasts: Sequence[Contrast], summaries: Mapping[str, Summary], record: RunRecord
) -> Contrast:
    """The candidate that the decision is about. In a sweep, only a finalist can be."""
    entrants = [found for found in contrasts if found.candidate in record.finalists] or contrasts
    best = min((found.decision for found in entrants), key=MOST_HOPEFUL_FIRST.index)
    alike = [found for found in entrants if found.decision == best]
    gains = [-1.0 if found.gain is None else found.gain for found in alike]
    sides = (summaries[found.candidate] for found in alike)
    costs = [Spending(side.cost_per_trial_usd, side.median_latency_s) for side in sides]
    return alike[pick(gains, costs, record.margin)]


def merit_of(summary: Summary) -> float:
    """The mean of its pass rate and of the scores that count, as shares of their scales."""
    counted = [score for score in summary.scores.values() if not score.is_advisory]
    shares = [(s.mean - s.scale[0]) / (s.scale[1] - s.scale[0]) for s in counted]
    return fmean([*shares, *([] if summary.pass_rate is None else [summary.pass_rate])] or [0])


def hidden_rivals(
    lead: Contrast, summaries: Mapping[str, Summary], record: RunRecord
) -> Iterator[Objection]:
    """A candidate that met an outage has not lost."""
    reached = merit_of(summaries[lead.candidate])
    for name, summary in summaries.items():
        lost = summary.errors / (summary.trials or 1)
        is_rival = name not in (lead.baseline, lead.candidate) and lost > record.margin
        if is_rival and merit_of(summary) + lost >= reached - record.margin:
            yield (
                "undecided",
                f"errors could hide that {name} is the better choice. Retry them, or leave it out",
            )
