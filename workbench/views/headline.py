"""The decision in one line, from the gate and the verdict together."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from workbench.records.findings import Contrast, Findings, Summary
from workbench.views.wording import Tone, count, listed, one_line, percent, points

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
    if len(findings.comparisons) == 1:
        return contrast_headline(findings, findings.comparisons[0])
    if findings.comparisons:
        return _several_candidates(findings)
    return _no_baseline(findings)


def contrast_headline(findings: Findings, contrast: Contrast) -> Headline:
    if contrast.gate == "fail":
        gain = f", though it is {_size(contrast)}" if contrast.verdict == "better" else ""
        line = Headline("bad", f"Don't ship {contrast.candidate}", _harm(contrast) + gain)
        return _with_limit(line, findings, contrast)
    if contrast.gate == "pass" and findings.record.role == "night":
        checked = (
            f"{count(contrast.comparable + len(contrast.changed), 'case')} held to the baseline"
        )
        return Headline("good", "No regression found", checked)
    if contrast.gate == "pass":
        line = _passed(contrast)
        # A lab's revision was tuned on these very cases.
        if findings.record.role == "lab" and findings.record.selections and line.tone == "good":
            line = line._replace(decision="Promising") if contrast.verdict == "better" else line
        return _with_limit(line, findings, contrast)
    sides = [findings.variants[name] for name in (contrast.baseline, contrast.candidate)]
    return (
        _unfinished(findings)
        or _outage(findings, sides)
        or Headline("open", "Can't tell", _doubt(findings, contrast))
    )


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
    if contrast.verdict not in ("better", "worse") or 2 * (behind - ahead) <= abs(
        contrast.delta or 0
    ):
        return line
    name = names[contrast.verdict == "worse"]
    own = (t for t in findings.record.trials if t.variant == name and t.status == "truncated")
    ((how, _),) = Counter(trial.reason for trial in own).most_common(1)
    return line._replace(because=f"{line.because}, mostly because {name} was {how}")


def _size(contrast: Contrast) -> str:
    where = " on the failing cases" if contrast.scope == "failing cases" else ""
    return f"{points(abs(contrast.delta or 0)).lstrip('+')} points {contrast.verdict}{where}"


def _harm(contrast: Contrast) -> str:
    harms = [_size(contrast)] if contrast.verdict == "worse" else []
    if contrast.regressed:
        harms.append(f"{count(len(contrast.regressed), 'case')} broke")
    return ", and ".join(harms) or "it fails a rule of the gate"


def _doubt(findings: Findings, contrast: Contrast) -> str:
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
    return one_line(re.split(r"\. |: ", contrast.gate_reasons[0])[0], 120) + _cause(findings)


def _passed(contrast: Contrast) -> Headline:
    if contrast.regressed or contrast.verdict == "worse":
        return Headline("open", "Passes your gate", f"but {_harm(contrast)}")
    if contrast.scope == "regressions only":
        checked = count(contrast.comparable, "case")
        return Headline("good", "No regression found", f"{checked} checked")
    on_failing = contrast.scope == "failing cases"
    if contrast.verdict == "better" and on_failing and not contrast.was_passing:
        return Headline("open", "Promising", f"{_size(contrast)}; no passing case was checked")
    if contrast.verdict == "better":
        suite = contrast.comparable + len(contrast.not_run)
        sample = f", from {contrast.comparable:,} of {suite:,} cases" if contrast.not_run else ""
        return Headline("good", f"Ship {contrast.candidate}", _size(contrast) + sample)
    where = " on the failing cases" if on_failing else ""
    if contrast.verdict == "equivalent":
        margin = f"{contrast.margin * 100:g} points"
        return Headline("plain", "No difference", f"within {margin} of each other{where}")
    return Headline("open", f"Can't tell which is better{where}", "no regression found")


def _several_candidates(findings: Findings) -> Headline:
    contrasts = findings.comparisons
    baseline = contrasts[0].baseline
    lines = {contrast.candidate: contrast_headline(findings, contrast) for contrast in contrasts}
    good = [contrast for contrast in contrasts if lines[contrast.candidate].tone == "good"]
    if good:
        return _winners(good, lines[good[0].candidate])
    better = [contrast for contrast in contrasts if contrast.verdict == "better"]
    if all(contrast.gate == "fail" for contrast in contrasts):
        gain = f", though {len(better)} scored better" if better else ""
        return Headline("bad", f"Keep {baseline}", f"every candidate fails the gate{gain}")
    if all(line.decision == "No difference" for line in lines.values()):
        return lines[contrasts[0].candidate]
    because = f"no candidate is shown to be better than {baseline}"
    if better:
        because = f"{len(better)} scored better than {baseline}, but none is cleared to ship"
    return (
        _unfinished(findings)
        or _outage(findings, findings.variants.values())
        or Headline("open", "No clear winner", because)
    )


def _winners(good: Sequence[Contrast], first: Headline) -> Headline:
    names = [contrast.candidate for contrast in sorted(good, key=lambda c: -(c.delta or 0))]
    if good[0].scope == "regressions only":
        return Headline("good", "No regression found", f"in {listed(names)}")
    if len(good) == 1:
        return first
    which = listed(names, last="or") if len(names) <= 3 else f"one of {len(names)} candidates"
    where = " on the failing cases" if good[0].scope == "failing cases" else ""
    because = f"each beats {good[0].baseline}{where}; they were not tested against each other"
    return Headline("good", f"Ship {which}", because)


def _no_baseline(findings: Findings) -> Headline:
    summaries = list(findings.variants.values())
    rates = [summary.pass_rate for summary in summaries if summary.pass_rate is not None]
    if findings.gate != "fail" and (
        blocked := _unfinished(findings) or _outage(findings, summaries)
    ):
        return blocked
    if not rates:
        return Headline("open", "Can't tell", "there are no trials")
    if len(summaries) > 1:
        spread = f"pass rates from {percent(min(rates))} to {percent(max(rates))}"
        return Headline("plain", count(len(summaries), "variant"), spread)
    passed = f"{summaries[0].passed:,} of {count(summaries[0].trials, 'trial')} passed"
    if findings.gate == "pass":
        return Headline("good", "Passes", passed)
    if findings.gate == "fail":
        return Headline("bad", "Does not pass", passed)
    return Headline("open", "Can't tell", passed + _cause(findings))
