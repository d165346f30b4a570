"""From a candidate's figures and its gate to a decision; and from several, to one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from workbench.analysis.differences import is_a_gain
from workbench.records.findings import Contrast, Decision, Summary
from workbench.records.run import Objection, RunRecord
from workbench.stats.racing import pick

MOST_HOPEFUL_FIRST = get_args(Decision)


def decide(found: Contrast, record: RunRecord, *, fails_a_rule: bool) -> Decision:
    """`found` has its gate."""
    verdict = found.deciding_verdict
    gains = is_a_gain(verdict, found.saves)
    if found.gate == "fail":
        is_whole = not record.stopped and not found.errors_could_change_verdict
        if fails_a_rule or verdict == "worse" or not found.regressed:
            return "keep"
        return "review" if gains else "keep" if is_whole else "open"
    if found.gate == "undecided" or verdict == "inconclusive" or is_unguarded(found, record):
        return "open"
    return "ship" if gains else "either"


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
    gains = [-1.0 if found.delta is None else found.delta for found in alike]
    costs = [summaries[found.candidate].cost_per_trial_usd for found in alike]
    return alike[pick(gains, costs, record.margin)]


def hidden_rivals(
    lead: Contrast, summaries: Mapping[str, Summary], record: RunRecord
) -> Iterator[Objection]:
    """A candidate that met an outage has not lost."""
    reached = summaries[lead.candidate].pass_rate or 0
    for name, summary in summaries.items():
        lost = summary.errors / (summary.trials or 1)
        is_rival = name not in (lead.baseline, lead.candidate) and lost > record.margin
        if is_rival and (summary.pass_rate or 0) + lost >= reached - record.margin:
            yield "undecided", f"errors could hide that {name} is the better choice"
