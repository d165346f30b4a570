"""From a run's record to its findings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from typing import Any

from workbench.analysis import gate
from workbench.analysis.classes import Reader, confusions
from workbench.analysis.contrast import contrast
from workbench.analysis.decision import decide, hidden_rivals, lead_among
from workbench.analysis.plan import plan_for
from workbench.analysis.shifts import label_shifts, label_spread
from workbench.analysis.states import Pairing, rows, state_alone
from workbench.analysis.summary import summarise
from workbench.analysis.tally import Side
from workbench.records.findings import (
    CaseRow,
    ClassFigures,
    Confusion,
    Findings,
    LabelSpread,
    Shift,
)
from workbench.records.hashing import jsonable
from workbench.records.limits import without_collection
from workbench.records.run import Objection, RunRecord
from workbench.records.secrets import Redactor
from workbench.records.trial import Trial
from workbench.user_code import call_now

Labeller = Callable[[str], Any]


@without_collection()
def analyze(record: RunRecord, label: Labeller | None = None) -> Findings:
    """`label` extracts a label from an answer, such as buy, hold or sell."""
    trials: dict[str, list[Trial]] = {info.name: [] for info in record.variants}
    for trial in record.trials:
        trials[trial.variant].append(trial)
    sides = {name: Side(own, record.focus) for name, own in trials.items()}
    summaries = {name: summarise(side, record.cases) for name, side in sides.items()}
    answer_of = _label_reader(label) if label else attrgetter("output")
    labels = {name: _labels(side, answer_of) for name, side in sides.items()} if label else {}
    confusion = confusions(record.cases, sides, answer_of)
    baseline = None if record.baseline is None else sides.pop(record.baseline)
    spreads = {name: label_spread(by_case) for name, by_case in labels.items()}

    comparisons, grids, against = [], {}, {}
    of_the_run = list(gate.of_the_run(record, summaries.values()))
    for name, side in sides.items():
        by_rules = list(gate.under_rules(side, record.rules))
        if baseline is None:
            against[name] = [*by_rules, *gate.on_its_own(side, record)]
            grids[name] = partial(_rows_alone, record, side)
            continue
        pairing = Pairing(record, baseline, side)
        found, states = contrast(record, name, pairing)
        against[name] = [*gate.against_baseline(found, baseline, record), *by_rules]
        state, reasons = gate.decide([*against[name], *of_the_run])
        moved = label_shifts(labels[found.baseline], labels[name]) if labels else []
        found = replace(found, gate=state, gate_reasons=reasons, shifts=[*moved, *found.shifts])
        found = replace(found, fails_a_rule=gate.decide(by_rules)[0] == "fail")
        found = replace(found, decision=decide(found, record))
        comparisons.append(replace(found, plan=plan_for(found, pairing, summaries, record)))
        grids[name] = partial(rows, states, pairing, side)

    findings = Findings(record, summaries, comparisons, _LazyRows(grids), "pass", [], spreads)
    return _concluded(replace(findings, confusion=confusion), of_the_run, against)


def _concluded(
    findings: Findings, of_the_run: Sequence[Objection], against: Mapping[str, Sequence[Objection]]
) -> Findings:
    """The run's gate and decision. In a sweep, only the pick's faults count."""
    record, objections = findings.record, list(of_the_run)
    lead = findings.comparisons and lead_among(findings.comparisons, findings.variants, record)
    hidden = list(hidden_rivals(lead, findings.variants, record)) if lead else []
    for name in sorted(against, key=lambda name: not (lead and name == lead.candidate)):
        own = against[name]
        if lead and name != lead.candidate and record.finalists:
            own = []
        elif lead and name != lead.candidate and record.stopped:  # such doubts go without saying
            own = [objection for objection in own if objection[0] == "fail"]
        objections += [(s, f"{name}: {why}" if len(against) > 1 else why) for s, why in own]
    state, reasons = gate.decide([*objections, *hidden])
    findings = replace(findings, gate=state, gate_reasons=reasons)
    if not lead:
        return findings
    decision = lead.decision
    if hidden or (decision == "either" and state != "pass"):
        decision = "keep" if state == "fail" and not hidden else "open"
    return replace(findings, lead=lead.candidate, decision=decision)


def with_stored_labels(findings: Findings, summary: Mapping[str, Any]) -> Findings:
    """What `label=` showed, from a run's `as_dict`. The function itself is not stored."""
    if not summary.get("labels"):
        return findings
    shifts = {found["candidate"]: found["shifts"] for found in summary["comparisons"]}
    spreads = {name: LabelSpread(**spread) for name, spread in summary["labels"].items()}
    return replace(
        findings,
        labels=spreads,
        confusion={
            name: Confusion(
                **own | {"classes": {c: ClassFigures(**f) for c, f in own["classes"].items()}}
            )
            for name, own in summary.get("confusion", {}).items()
        },
        comparisons=[
            replace(found, shifts=[Shift(**shift) for shift in shifts.get(found.candidate, ())])
            for found in findings.comparisons
        ],
    )


def as_dict(findings: Findings) -> dict[str, Any]:
    """The findings as strict JSON data."""
    record = findings.record
    about = (
        "name",
        "run_id",
        "study",
        "role",
        "parent",
        "started_at",
        "commit",
        "stopped",
        "missing",
    )
    shown = ("variants", "comparisons", "labels", "confusion")
    return {
        "suite": str(record.suite),
        **{field: jsonable(getattr(record, field)) for field in (*about, "spent_usd", "judges")},
        **{
            field: jsonable(getattr(findings, field))
            for field in ("decision", "choice", "lead", "gate", "gate_reasons", *shown)
        },
    }


def _rows_alone(record: RunRecord, side: Side) -> list[CaseRow]:
    case_ids = side.measured if record.study == "recorded" else record.cases
    return rows({case: state_alone(side.all_verdicts(case)) for case in case_ids}, None, side)


def _label_reader(label: Labeller) -> Reader:
    redact = Redactor()

    @cache
    def label_of(output: str) -> str:
        returned = call_now(partial(label, output))
        if returned.error:
            return redact(f"(label= raised {returned.problem})")
        return "(no label)" if returned.value is None else redact(str(returned.value))

    return lambda trial: label_of(trial.output)


def _labels(side: Side, label_of: Reader) -> dict[str, list[str]]:
    answered = {
        case_id: [label_of(trial) for trial in trials if trial.status == "ok"]
        for case_id, trials in side.measured.items()
    }
    return {case_id: found for case_id, found in answered.items() if found}


class _LazyRows(Mapping[str, Sequence[CaseRow]]):
    """A grid is built when it is first looked at, since most of a leaderboard's never are."""

    def __init__(self, builders: Mapping[str, Callable[[], list[CaseRow]]]) -> None:
        self._builders = {name: cache(build) for name, build in builders.items()}

    def __getitem__(self, name: str) -> Sequence[CaseRow]:
        return self._builders[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._builders)

    def __len__(self) -> int:
        return len(self._builders)
