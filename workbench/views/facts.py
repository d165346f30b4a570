"""The card's labelled lines: cases, behaviour, cost and judges. Empty ones are left out."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from workbench.analysis.classes import OTHER
from workbench.records.case import spelt_ids
from workbench.records.findings import Contrast, Findings, Summary
from workbench.records.trial import total_cost
from workbench.views.classes import commonest_mistake, worth_showing
from workbench.views.wording import count, listed, money, one_line, percent, seconds

MOST_LINES = 6
MOST_CHECKS = 8
MOST_IN_DETAIL = 2
"""With more candidates than this, all but the lead have their line in the table and no more."""


class Fact(NamedTuple):
    label: str
    lines: tuple[str, ...]


def facts(findings: Findings) -> list[Fact]:
    contrasts = in_detail(findings)
    on_failing = any(contrast.scope == "failing cases" for contrast in contrasts)
    lines = {
        "was passing" if on_failing else "regressions": by_candidate(
            contrasts, partial(_losses, findings)
        ),
        "gains": by_candidate(contrasts, _gains),
        "accepted": list(_accepted(contrasts)),
        "cases": [] if contrasts else _case_states(findings),
        "not paired": by_candidate(contrasts, _unpaired),
        "checks": by_candidate(contrasts, _moved_checks) if contrasts else _check_rates(findings),
        "classes": _classes(findings),
        "behaviour": by_candidate(contrasts, _shifts),
        "tools": list(_tool_failures(findings)),
        "labels": list(_labels(findings)),
        "user": list(_simulated_user(findings)),
        "families": _families(findings),
        "cost": list(_cost(findings)),
        "latency": _latency(findings),
    }
    found = [Fact(label, capped(said)) for label, said in lines.items() if said]
    judges = tuple(_judges(findings))
    return [*found, Fact("judges", judges)] if judges else found


def in_detail(findings: Findings) -> Sequence[Contrast]:
    is_few = len(findings.comparisons) <= MOST_IN_DETAIL and not findings.record.finalists
    return findings.comparisons if is_few else [findings.leading]


def by_candidate(contrasts: Sequence[Contrast], say: Callable[[Contrast], str]) -> list[str]:
    """What there is to say of each candidate, under its name where there are several."""
    said = {contrast.candidate: say(contrast) for contrast in contrasts}
    if len(set(said.values())) == 1:
        each = "each candidate: " if len(said) > 1 else ""
        return [f"{each}{text}" for text in set(said.values()) if text]
    return [f"{name}: {text}" for name, text in said.items() if text]


def capped(lines: Sequence[str]) -> tuple[str, ...]:
    if len(lines) <= MOST_LINES:
        return tuple(lines)
    return (*lines[: MOST_LINES - 1], f"and {len(lines) - MOST_LINES + 1:,} more")


def _named(groups: dict[str, Sequence[str]]) -> list[str]:
    return [
        f"{len(ids):,} {what} ({listed(spelt_ids(ids), 3)})" for what, ids in groups.items() if ids
    ]


def _passing_cases_checked(findings: Findings, contrast: Contrast) -> int:
    unseen = {*contrast.not_run, *contrast.unknown}
    left_out = (findings.record.cases[case_id].selected_by for case_id in unseen)
    return contrast.was_passing - sum(bool(by and by.was == "passing") for by in left_out)


def _losses(findings: Findings, contrast: Contrast) -> str:
    """The gate's reasons name the open cases, so only the proven ones are named here."""
    if contrast.scope != "failing cases":
        among = f" in the {count(contrast.comparable, 'case')} run" if contrast.not_run else ""
        none = "no other" if contrast.accepted else "none"
        parts = [] if contrast.regressed else [f"{none} confirmed{among}"]
    elif checked := _passing_cases_checked(findings, contrast):
        none = "" if contrast.regressed or contrast.accepted else ", no regression confirmed"
        parts = [f"{count(checked, 'case')} checked{none}"]
    else:
        parts = ["no case was" if findings.record.none_was_passing else "not checked"]
    parts += _named({"regressed": contrast.regressed})
    if contrast.suspect:
        parts.append(f"{len(contrast.suspect):,} suspect")
    if contrast.unknown:
        parts.append(f"{len(contrast.unknown):,} hidden by errors")
    if contrast.cleared:
        parts.append(f"{count(len(contrast.cleared), 'dip')} put down to chance")
    return "; ".join(parts) if contrast.comparable else ""


def _gains(contrast: Contrast) -> str:
    fixed = set(contrast.fixed)
    mended = [case_id for case_id in contrast.mended if case_id not in fixed]
    parts = _named({"fixed": contrast.fixed, "mended": mended})
    if rose := len(contrast.rose) - len(mended):
        parts.append(f"{rose:,} rose{' a little' * bool(parts)}")
    return "; ".join(parts) + ("; not confirmed one by one" if contrast.rose else "")


def _accepted(contrasts: Sequence[Contrast]) -> Iterator[str]:
    reasons = {case: reason for found in contrasts for case, reason in found.accepted.items()}
    for case_id, reason in zip(spelt_ids(reasons), reasons.values(), strict=True):
        yield f"{one_line(case_id, 80)}: {one_line(reason, 200)}"
    if lapsed := dict.fromkeys(case for found in contrasts for case in found.lapsed):
        yield f"lapsed, as the case has changed: {listed(spelt_ids(lapsed))}"


def _moved_checks(contrast: Contrast) -> str:
    """Those that are shown to have moved, or on which a case broke; the worst first."""
    if len({*contrast.by_check, *contrast.regressed_on}) < 2 and contrast.scope == "suite":
        return ""
    said = {
        check: f"{check} {percent(found.baseline)} → {percent(found.candidate)}, {found.verdict}"
        for check, found in sorted(contrast.by_check.items(), key=lambda item: item[1].delta)
        if found.verdict in ("better", "worse") and len(contrast.by_check) > 1
    }
    lines = []
    for check, case_ids in contrast.regressed_on.items():
        start = f"{said.pop(check)}, and" if check in said else check
        lines.append(f"{start} broke on {count(len(case_ids), 'case')}")
    lines += said.values()
    more = [f"{len(lines) - MOST_CHECKS:,} more"] if lines[MOST_CHECKS:] else []
    return "; ".join([*lines[:MOST_CHECKS], *more])


def _classes(findings: Findings) -> list[str]:
    if not (found := list(worth_showing(findings).values())):
        return []
    line = "macro F1 " + (" → " if findings.lead else ", ").join(f"{c.macro_f1:.2f}" for c in found)
    if mistake := commonest_mistake(found[-1], list(found[-1].matrix)):
        times, truth, answer = mistake
        taken = "got no class" if answer == OTHER else f"was taken for {one_line(answer, 40)}"
        line += f"; most often, {one_line(truth, 40)} {taken} ({count(times, 'trial')})"
    return [line]


def _unpaired(contrast: Contrast) -> str:
    parts = _named(
        {"changed": contrast.changed, "removed": contrast.removed, "added": contrast.added}
    )
    if contrast.not_run:
        parts.append(f"{len(contrast.not_run):,} not run")
    return "; ".join([*parts, f"{contrast.comparable:,} comparable"]) if parts else ""


def _shifts(contrast: Contrast) -> str:
    """Cost and latency have their figures on lines of their own."""
    return "; ".join(
        f"markedly {'higher' if shift.candidate > shift.baseline else 'lower'} {shift.measure}"
        if shift.measure in ("cost", "latency")
        else shift.description
        for shift in contrast.shifts
    )


def _case_states(findings: Findings) -> list[str]:
    if len(findings.rows) != 1:
        return []
    (rows,) = findings.rows.values()
    words = {"failing": "never passed", "flaky": "flaky", "errors": "hidden by errors"}
    groups: dict[str, Sequence[str]] = {
        word: [row.case_id for row in rows if row.state == state] for state, word in words.items()
    }
    return _named(groups)


def _check_rates(findings: Findings) -> list[str]:
    if len(findings.variants) != 1:
        return []
    (summary,) = findings.variants.values()
    rates = sorted(summary.check_rates.items(), key=lambda item: item[1])
    said = [f"{check} {percent(rate)}" for check, rate in rates]
    return [listed(said, 6)] if len(said) > 1 else []


def _tool_failures(findings: Findings) -> Iterator[str]:
    """The model sees these and goes on, so they are not among the trials' errors."""
    for name, summary in findings.variants.items():
        if summary.failed_tool_calls:
            failed = count(summary.failed_tool_calls, "call")
            yield f"{name}: {failed} failed, most often {one_line(summary.tool_failure, 140)}"


def _simulated_user(findings: Findings) -> Iterator[str]:
    summaries = findings.variants.values()
    if held := sum(summary.conversations for summary in summaries):
        names = dict.fromkeys(name for summary in summaries for name in summary.simulators)
        yield f"played by {listed(list(names))} in {count(held, 'conversation')}"
    if redrawn := sum(summary.redrawn for summary in summaries):
        each = f" ({_across(findings, lambda s: f'{s.redrawn:,}')})" if len(summaries) > 1 else ""
        yield f"{redrawn:,} more strayed from the brief and were drawn again{each}"


def _families(findings: Findings) -> list[str]:
    cases = findings.record.cases.values()
    if (families := len({case.family for case in cases})) == len(cases):
        return []
    return [f"some cases reword others, so beyond these {len(cases):,} they count as {families:,}"]


def _labels(findings: Findings) -> Iterator[str]:
    for name, spread in findings.labels.items():
        shares = sorted(spread.shares.items(), key=lambda item: -item[1])
        line = f"{name}: {listed([f'{label} {percent(share)}' for label, share in shares], 5)}"
        if spread.consistency is not None:
            line += f"; two tries agree {percent(spread.consistency)} of the time"
        yield line


def _across(findings: Findings, say: Callable[[Summary], str]) -> str:
    """One figure for each variant: an arrow between two, names where there are more."""
    if len(findings.comparisons) == 1 and len(findings.variants) == 2:
        names = findings.comparisons[0].baseline, findings.comparisons[0].candidate
        if all(findings.variants[name].trials for name in names):
            return " → ".join(say(findings.variants[name]) for name in names)
    if len(findings.variants) == 1:
        return say(*findings.variants.values())
    return listed([f"{name} {say(s)}" for name, s in findings.variants.items() if s.trials], 5)


def _per_thousand(summary: Summary) -> str:
    each = summary.cost_per_trial_usd
    return money(None if each is None else each * 1000)


def _cost(findings: Findings) -> Iterator[str]:
    summaries = [
        side
        for side in findings.variants.values()
        if side.trials or side.retests or side.selection_trials
    ]
    if not summaries:
        return
    total = total_cost(summary.cost_usd for summary in summaries)
    known = sum(summary.known_cost_usd for summary in summaries)
    # Several candidates have theirs in the table.
    if any(summary.cost_per_trial_usd for summary in summaries) and not findings.comparisons[1:]:
        line = f"{_across(findings, _per_thousand)} per 1,000 trials"
        if len(summaries) <= 2 and all(summary.cost_per_pass_usd for summary in summaries):
            line += f"; {_across(findings, lambda s: money(s.cost_per_pass_usd))} per pass"
        yield line
    if findings.record.role == "night":  # the baseline's trials were paid for on another night
        retests = ", with the retests" * any(summary.retests for summary in summaries)
        spent = findings.record.spent_usd
        yield f"{money(spent)} spent tonight{retests}" if spent else money(spent)
        return
    parts = [f"{money(total)} in all" if total else money(total)]
    if total is None and known:
        parts = [f"total unknown, at least {money(known)}"]
    apart = {
        "judging": total_cost(summary.judge_cost_usd for summary in summaries),
        "simulated user": total_cost(summary.simulator_cost_usd for summary in summaries),
    }
    if others := [f"{what} {money(usd)}" for what, usd in apart.items() if usd != 0]:
        parts = [f"agents {parts[0]}", *others]
    savings = {
        "caching": sum(summary.saved_by_cache_usd for summary in summaries),
        "batches": sum(summary.saved_by_batch_usd for summary in summaries),
    }
    parts += [f"{how} saved {money(saved)}" for how, saved in savings.items() if saved > 0]
    yield "; ".join(parts)


def _latency(findings: Findings) -> list[str]:
    if findings.comparisons[1:] or not any(
        (s.p95_latency_s or 0) >= 0.005 for s in findings.variants.values()
    ):
        return []
    line = f"median {_across(findings, lambda s: seconds(s.median_latency_s))}"
    if len(findings.variants) <= 2:
        line += f"; 95th percentile {_across(findings, lambda s: seconds(s.p95_latency_s))}"
    return [line]


def _judges(findings: Findings) -> Iterator[str]:
    for judge in findings.record.judges:
        yield "; ".join(
            [f"{judge.name} ({', '.join(judge.models)}): {judge.standing}", *judge.cautions]
        )
