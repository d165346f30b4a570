"""From a run's record to its findings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from workbench.analysis import gate
from workbench.analysis.contrast import contrast
from workbench.analysis.shifts import label_shifts, label_spread
from workbench.analysis.states import Pairing, rows, state_alone
from workbench.analysis.tally import Side, summarise
from workbench.records.findings import CaseRow, Findings, LabelSpread, Shift
from workbench.records.hashing import jsonable
from workbench.records.limits import without_collection
from workbench.records.run import RunRecord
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
    sides = {name: Side(own) for name, own in trials.items()}
    summaries = {name: summarise(side, record.cases) for name, side in sides.items()}
    labels = {name: _labels(side, label) for name, side in sides.items()} if label else {}
    baseline = None if record.baseline is None else sides.pop(record.baseline)

    comparisons, grids = [], {}
    objections = list(gate.of_the_run(record))
    for name, side in sides.items():
        own = list(gate.under_rules(side, record.rules))
        if baseline is None:
            own += gate.on_its_own(side, record)
            grids[name] = partial(_rows_alone, record, side)
        else:
            found, states = contrast(record, name, Pairing(record, baseline, side), summaries)
            own = [*gate.against_baseline(found, baseline, record), *own]
            state, reasons = gate.decide([*own, *gate.of_the_run(record)])
            moved = label_shifts(labels[found.baseline], labels[name]) if labels else []
            shifts = [*moved, *found.shifts]
            comparisons.append(replace(found, gate=state, gate_reasons=reasons, shifts=shifts))
            grids[name] = partial(rows, states, baseline, side)
        objections += [(s, f"{name}: {why}" if len(sides) > 1 else why) for s, why in own]

    spreads = {name: label_spread(by_case) for name, by_case in labels.items()}
    state, reasons = gate.decide(objections)
    return Findings(record, summaries, comparisons, _LazyRows(grids), state, reasons, spreads)


def with_stored_labels(findings: Findings, summary: Mapping[str, Any]) -> Findings:
    """What `label=` showed, from a run's `as_dict`. The function itself is not stored."""
    if not summary.get("labels"):
        return findings
    shifts = {found["candidate"]: found["shifts"] for found in summary["comparisons"]}
    spreads = {name: LabelSpread(**spread) for name, spread in summary["labels"].items()}
    return replace(
        findings,
        labels=spreads,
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
    return {
        "suite": str(record.suite),
        **{field: jsonable(getattr(record, field)) for field in (*about, "spent_usd", "judges")},
        **{
            field: jsonable(getattr(findings, field))
            for field in ("variants", "comparisons", "labels", "gate", "gate_reasons")
        },
    }


def _rows_alone(record: RunRecord, side: Side) -> list[CaseRow]:
    case_ids = side.measured if record.study == "recorded" else record.cases
    return rows({case: state_alone(side.all_verdicts(case)) for case in case_ids}, None, side)


def _labels(side: Side, label: Labeller) -> dict[str, list[str]]:
    redact = Redactor()

    def label_of(trial: Trial) -> str:
        returned = call_now(partial(label, trial.output))
        if returned.error:
            return redact(f"(label= raised {returned.problem})")
        return "(no label)" if returned.value is None else redact(str(returned.value))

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
