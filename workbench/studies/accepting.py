"""Let a known loss through the gate."""

from dataclasses import replace
from pathlib import Path

from workbench.analysis.gate import past_a_guardrail
from workbench.analysis.tally import Side
from workbench.formats.accepted import accepted_file, add_accepted
from workbench.records.errors import InputError, suggest
from workbench.records.findings import Findings
from workbench.records.run import Acceptance, RunRecord
from workbench.records.secrets import Redactor
from workbench.store.database import IN_MEMORY, Store
from workbench.store.runs import set_accepted
from workbench.studies.reanalysis import homes


def accept(findings: Findings, case_id: str, reason: str) -> RunRecord:
    """Write the acceptance beside the suite and into the stored run, and give the new record."""
    record = findings.record
    if not isinstance(reason, str) or not reason.strip():
        raise InputError("Give a reason, so that whoever reads the card knows why it was accepted.")
    variant = _variant_that_broke(findings, case_id)
    side = Side([trial for trial in record.trials if trial.variant == variant])
    if case_id in past_a_guardrail(side.trials, record.rules):
        raise InputError(
            f"{case_id!r} failed a guardrail, and that is never accepted. Mend the agent, or "
            "change the check's rule in the gate."
        )
    known = Acceptance(case_id, Redactor()(reason.strip()), side.content_of(case_id))
    add_accepted(_home(record, case_id), known, variant)
    record = replace(record, accepted=list(dict.fromkeys([known, *record.accepted])))
    if record.run_id and record.store not in (None, IN_MEMORY) and Path(str(record.store)).exists():
        with Store(record.store) as store:
            set_accepted(store, record)
    return record


def file_of(record: RunRecord, case_id: str) -> Path:
    return accepted_file(_home(record, case_id))


def _home(record: RunRecord, case_id: str) -> str:
    known = homes(record)
    return known.get(case_id, known[""])


def _variant_that_broke(findings: Findings, case_id: str) -> str:
    contrasts = sorted(findings.comparisons, key=lambda found: found.candidate == findings.lead)
    broke = {
        case: found.candidate
        for found in contrasts
        for case in (*found.regressed, *found.suspect, *found.accepted)
    }
    if case_id not in broke:
        others = suggest(case_id, broke) if broke else "No case did."
        raise InputError(f"{case_id!r} did not regress, so there is no loss to accept. {others}")
    return broke[case_id]
