"""The decision in one line."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from workbench.analysis.differences import is_a_gain
from workbench.records.findings import Contrast, Findings, Summary
from workbench.records.trial import Scale
from workbench.views.wording import Tone, count, listed, on_a_scale, one_line, percent, times

STOPS = {
    "budget": "the budget ran out",
    "interrupted": "the run was interrupted",
    "fault": "a fault stopped the run",
    None: "some trials were not run",
}


class Headline(NamedTuple):
    tone: Tone
    decision: str
    because: str = ""

    def __str__(self) -> str:
        return f"{self.decision}: {self.because}" if self.because else self.decision


def headline(findings: Findings) -> Headline:
    if not findings.comparisons:
        return _no_baseline(findings)
    lead, others = findings.leading, len(findings.comparisons) - 1
    if findings.decision == "open" and lead.decision != "open":
        doubt = findings.gate_reasons[-1].partition(". ")[0]
        return _unfinished(findings) or Headline(
            "open", "Can't tell", one_line(doubt, 120) + _cause(findings)
        )
    if others and findings.decision == "keep":
        return Headline("bad", f"Keep {lead.baseline}", "no candidate is shown to be a gain")
    line = _with_limit(_of_a_candidate(findings, lead), findings, lead)
    return _despite(blocking_rivals(findings), line, findings)


def blocking_rivals(findings: Findings) -> list[str]:
    """The other candidates that make the run's gate worse than the lead's own."""
    lead = findings.leading if findings.comparisons else None
    if not lead or lead.decision != findings.decision or lead.gate in (findings.gate, "fail"):
        return []
    return [found.candidate for found in findings.comparisons if found.gate == findings.gate]


def _despite(rivals: Sequence[str], line: Headline, findings: Findings) -> Headline:
    """The gate covers every candidate, so the headline takes its colour and names the cause."""
    if not rivals:
        return line
    who, are_several = listed(rivals, 2), len(rivals) > 1
    advice = line.decision[0].lower() + line.decision[1:]
    because = f"without {'them' if are_several else 'it'}, {advice} ({line.because})"
    if findings.gate == "fail":
        return Headline("bad", f"{who} {'fail' if are_several else 'fails'} the gate", because)
    return Headline(
        "open", f"Can't tell whether {who} {'pass' if are_several else 'passes'} the gate", because
    )


def _of_a_candidate(findings: Findings, contrast: Contrast) -> Headline:
    record, name = findings.record, contrast.candidate
    if contrast.decision == "keep":
        kept = "the baseline" if record.role == "night" else contrast.baseline
        return Headline("bad", f"Keep {kept}", _harm(contrast))
    if contrast.decision == "review":
        broke = count(len(contrast.regressed), "case")
        is_better = contrast.deciding_verdict == "better"
        gain = _size(contrast) if is_better else _gain(findings, contrast)
        return Headline("open", f"Review {name}", f"{gain}, but {broke} broke")
    if contrast.gate != "pass":
        sides = [findings.variants[side] for side in (contrast.baseline, name)]
        return _unfinished(findings) or _undecided(findings, sides)
    if record.role == "night" or contrast.scope == "regressions only":
        cases = count(contrast.comparable + len(contrast.changed), "case")
        checked = "held to the baseline" if record.role == "night" else "checked"
        found = "No new regression" if contrast.accepted else "No regression found"
        return Headline("good", found, f"{cases} {checked}{_losses_accepted(contrast)}")
    if contrast.decision == "ship":
        verb = "Ship" if contrast.deciding_verdict == "better" else "Switch to"
        # A lab's revision was tuned on these very cases.
        is_tuned = record.role == "lab" and record.selections
        said = _gain(findings, contrast) + _losses_accepted(contrast)
        return Headline("good", "Promising" if is_tuned else f"{verb} {name}", said)
    if contrast.decision == "either":
        spends = [shift.candidate > shift.baseline for shift in contrast.spending]
        advice = f"Stay with {contrast.baseline}" if spends and all(spends) else "Either will do"
        return Headline("plain", advice, _likeness(contrast) + _losses_accepted(contrast))
    if contrast.deciding_verdict == "better":
        return Headline("open", "Promising", f"{_size(contrast)}; no passing case was checked")
    if contrast.deciding_verdict != "inconclusive":
        return Headline("open", "Can't tell", "no passing case was checked")
    question = f"Can't tell yet whether {name} is {'no worse' if contrast.saves else 'better'}"
    return Headline("open", question, _so_far(contrast))


def _gain(findings: Findings, contrast: Contrast) -> str:
    if contrast.deciding_verdict != "better":
        return f"no worse{_where(contrast)}{_spending(contrast)}"
    suite = contrast.comparable + len(contrast.not_run)
    sample = f", from {contrast.comparable:,} of {suite:,} cases" if contrast.not_run else ""
    return (_all_mended(findings, contrast) or _size(contrast) + sample) + _spending(contrast)


def _all_mended(findings: Findings, contrast: Contrast) -> str:
    """Where it never failed, and every case on which the baseline did is mended."""
    rows = (
        findings.rows[contrast.candidate]
        if contrast.candidate_rate == 1 and contrast.mended
        else ()
    )
    mended = set(contrast.mended)
    others = [row for row in rows if row.case_id not in mended]
    if not rows or any(row.state != "stable" for row in others):
        return ""
    cases = {1: "the failing case", 2: "both failing cases"}.get(len(mended))
    rest = "one still passes" if len(others) == 1 else f"{len(others):,} still pass"
    return (
        f"mends {cases or f'all {len(mended):,} failing cases'}"
        + (f", and the other {rest}" if others else "")
        + (f", on {one_line(findings.record.focus, 60)}" if findings.record.focus else "")
    )


def _spending(contrast: Contrast) -> str:
    ways = {"cost": ("at", "cost"), "latency": ("taking", "time")}
    said = [
        f"{ways[shift.measure][0]} {times(shift.baseline, shift.candidate, ways[shift.measure][1])}"
        for shift in contrast.spending
    ]
    return f", {' and '.join(said)}" if said else ""


def _likeness(contrast: Contrast) -> str:
    name, found = contrast.candidate, contrast.grounds and contrast.grounds.difference
    scale = found.scale if found else None
    if found and found.verdict == "no_worse":
        most = _amount(max(found.interval, key=abs), scale)
        said = f"{name} is no worse, and may be up to {most} better"
    else:
        margin = _amount(contrast.margin * (scale[1] - scale[0] if scale else 1), scale)
        said = f"{name} is within {margin} of {contrast.baseline}"
    return said + _where(contrast) + _spending(contrast)


def _so_far(contrast: Contrast) -> str:
    gap = "level"
    if contrast.grounds and abs((found := contrast.grounds.difference).gain) >= 0.005:
        gap = f"{_amount(found.delta, found.scale)} {'ahead' if found.gain > 0 else 'behind'}"
    broke = _losses_accepted(contrast) or ", and no regression found"
    return f"{gap} so far{_where(contrast)}{_spending(contrast)}{broke}"


def _losses_accepted(contrast: Contrast) -> str:
    number = len(contrast.accepted)
    return f"; {number:,} known loss{'es' * (number > 1)} accepted" if number else ""


def _where(contrast: Contrast) -> str:
    """What the deciding figure is of, unless it is the pass rate of the suite."""
    check, cases = (
        (contrast.grounds.check, contrast.grounds.cases) if contrast.grounds else (None, "")
    )
    on = {"not accepted": " on the other cases"}
    if contrast.scope == "failing cases":
        on |= {"measured": " on the failing cases", "screened": " on the cases that passed"}
    return (f" in {one_line(check, 60)}" if check else "") + on.get(cases, "")


def _size(contrast: Contrast) -> str:
    assert contrast.grounds is not None
    found = contrast.grounds.difference
    return f"{_amount(found.delta, found.scale)} {found.verdict}{_where(contrast)}"


def _amount(gap: float, scale: Scale | None) -> str:
    if scale:
        return on_a_scale(abs(gap), scale)
    size = abs(gap) * 100
    return count(round(size), "point") if size >= 1 else f"{size:.1g} points"


def _harm(contrast: Contrast) -> str:
    name, broke = contrast.candidate, count(len(contrast.regressed), "case")
    if contrast.deciding_verdict == "worse":
        return f"{name} is {_size(contrast)}" + (
            f", and {broke} broke" if contrast.regressed else ""
        )
    if contrast.regressed and not is_a_gain(contrast.deciding_verdict, contrast.saves):
        return f"{name} broke {broke}, and no gain is shown"
    though = f", though it is {_size(contrast)}" if contrast.deciding_verdict == "better" else ""
    return f"{name} fails a rule of the gate{though}"


def _undecided(findings: Findings, sides: Iterable[Summary]) -> Headline:
    return _outage(findings, sides) or Headline("open", "Can't tell", _doubt(findings))


def is_unfinished(findings: Findings) -> bool:
    return bool(findings.record.stopped or findings.record.missing)


def _unfinished(findings: Findings) -> Headline | None:
    if is_unfinished(findings):
        return Headline("open", "Unfinished", STOPS[findings.record.stopped])
    return None


def _outage(findings: Findings, summaries: Iterable[Summary]) -> Headline | None:
    """A headline about the errors, if they hit half or more of a variant's trials."""
    down = [side for side in summaries if side.errors and side.errors * 2 >= side.trials]
    if not down:
        return None
    errors, trials = sum(side.errors for side in down), sum(side.trials for side in down)
    share = f"{errors:,} of {count(trials, 'trial')}"
    is_agents = any(side.agent_errors for side in down)
    what = f"an outage or a bug hit {share}" if is_agents else f"{share} went ungraded"
    return Headline("open", "Can't tell", what + _cause(findings))


def _cause(findings: Findings) -> str:
    """The commonest error, up to its details or its remedy."""
    unknown = (trial for trial in findings.record.trials if trial.passed is None)
    reasons = Counter(re.split(r"\. | \(|\n", trial.reason, maxsplit=1)[0] for trial in unknown)
    return "".join(f" ({one_line(reason, 80)})" for reason, _ in reasons.most_common(1))


def _with_limit(line: Headline, findings: Findings, contrast: Contrast) -> Headline:
    """Say so where a limit that the user set explains most of the gap."""
    names = (contrast.baseline, contrast.candidate)
    sides = [findings.variants[name] for name in names[:: -1 if contrast.verdict == "worse" else 1]]
    behind, ahead = (side.truncated / (side.trials or 1) for side in sides)
    if (
        contrast.measure
        or contrast.verdict not in ("better", "worse")
        or 2 * (behind - ahead) <= abs(contrast.delta or 0)
    ):
        return line
    name = names[contrast.verdict == "worse"]
    own = (t for t in findings.record.trials if t.variant == name and t.status == "truncated")
    ((how, _),) = Counter(trial.reason for trial in own).most_common(1)
    return line._replace(because=f"{line.because}, mostly because {name} was {how}")


def _doubt(findings: Findings) -> str:
    contrast = findings.leading
    if contrast.nothing_passed:
        return "nothing passed, for either variant"
    if contrast.errors_could_change_verdict:
        return f"errors could change the answer{_cause(findings)}"
    if contrast.suspect:
        doubt = f"{count(len(contrast.suspect), 'case')} may have broken"
        return f"{_size(contrast)}, but {doubt}" if contrast.verdict == "better" else doubt
    if contrast.unknown:
        return f"errors may hide a regression in {count(len(contrast.unknown), 'case')}" + _cause(
            findings
        )
    if not contrast.comparable:
        return "no case can be compared"
    reason = (contrast.gate_reasons or findings.gate_reasons[-1:])[0]
    return one_line(re.split(r"\. |: ", reason)[0], 120) + _cause(findings)


def _no_baseline(findings: Findings) -> Headline:
    summaries = list(findings.variants.values())
    rates = [summary.pass_rate for summary in summaries if summary.pass_rate is not None]
    if findings.gate != "fail" and (
        blocked := _unfinished(findings) or _outage(findings, summaries)
    ):
        return blocked
    if not rates and (scored := _only_scores(findings)):
        return scored
    if not rates:
        return Headline("open", "Can't tell", "there are no trials")
    if len(summaries) > 1:
        spread = f"pass rates from {percent(min(rates))} to {percent(max(rates))}"
        return Headline("plain", count(len(summaries), "variant"), spread)
    passed = f"{summaries[0].passed:,} of {count(summaries[0].trials, 'trial')} passed"
    if findings.gate == "pass":
        is_pinned = findings.record.role == "night"  # a later night has a baseline beside it
        return Headline("good", "Now the baseline" if is_pinned else "Passes", passed)
    if findings.gate == "fail":
        return Headline("bad", "Does not pass", passed)
    return Headline("open", "Can't tell", passed + _cause(findings))


def _only_scores(findings: Findings) -> Headline | None:
    summaries = findings.variants.values()
    check = next((check for summary in summaries for check in summary.scores), "")
    found = sorted((s.scores[check] for s in summaries if check in s.scores), key=lambda m: m.mean)
    if not found:
        return None
    low, high = (on_a_scale(score.mean, score.scale) for score in (found[0], found[-1]))
    if len(summaries) > 1:
        return Headline(
            "plain", count(len(summaries), "variant"), f"mean {check} from {low} to {high}"
        )
    verdicts: dict[str, tuple[Tone, str]] = {
        "pass": ("plain", "Scored"),
        "fail": ("bad", "Does not pass"),
    }
    return Headline(
        *verdicts.get(findings.gate, ("open", "Can't tell")), f"the mean {check} is {low}"
    )
