"""Which column of a results table holds which fact about a trial."""

from __future__ import annotations

from collections.abc import Mapping

from workbench.formats.cells import plain_name
from workbench.formats.tables import Table
from workbench.records.errors import InputError, refuse, suggest

VERDICT_NAMES = "pass is_pass success is_success correct is_correct resolved pass_fail ok"
# The usual names for each field after its own, likeliest first.
USUAL_NAMES = {
    "variant": "variant_name",
    "case_id": "caseid task_id test_id test_case_id sample_id example_id question_id problem_id "
    "instance_id item_id case test_case id test test_name case_name item task",
    "trial": "trial_id trial_number trial_index trial_no epoch repetition repetition_number "
    "repeat rep attempt run_index run_number run seed",
    "passed": f"{VERDICT_NAMES} outcome verdict grade reward score result status",
    "outcome": "status",
    "score": "reward",
    "check": "scorer metric assertion evaluator check_name",
    "error": "error_message exception",
    "output": "final_response final_answer actual_output model_output response completion "
    "prediction answer",
    "reason": "grader_detail explanation failure_reason feedback comment",
    "tool_calls": "tool_call_count num_tool_calls n_tool_calls",
    "transcript": "traj trajectory messages conversation",
    "input": "question",
    "expected": "expected_output target ideal",
    "tags": "tag category",
    "input_tokens": "prompt_tokens tokens_in",
    "output_tokens": "completion_tokens tokens_out",
    "cache_read_tokens": "cache_read_input_tokens",
    "cache_write_tokens": "cache_creation_input_tokens",
    "cost_usd": "cost total_cost total_cost_usd",
    "latency_s": "latency_seconds latency_sec duration_s duration_seconds seconds elapsed_s",
    "latency_ms": "duration_ms elapsed_ms time_ms",
    "model": "agent_model model_name model_id",
    "ran_at": "timestamp run_date date created_at",
    "git_sha": "",
    **dict.fromkeys(("git_dirty", "graded_by", "grades", "purpose", "replayed", "case_hash"), ""),
}
NAMES = {field: (field, *names.split()) for field, names in USUAL_NAMES.items()}
KNOWN_HEADERS = frozenset(name for names in NAMES.values() for name in names)
# With no column for the variant, those of these that vary name it together.
SETTINGS = (
    *("arm", "candidate", "experiment", "config", "agent", "provider", "model", "model_name"),
    *("model_id", "agent_model", "prompt_version", "prompt_name", "temperature"),
)
FIELD_ALIASES = {"case": "case_id", "id": "case_id", "cost": "cost_usd", "latency": "latency_s"}
NAMED_CASE = ("test", "test_name", "case_name", "item", "task")
REQUIRED = {"case_id": "the case's id", "passed": "whether the trial passed"}


def find_columns(table: Table, chosen: Mapping[str, str]) -> dict[str, str]:
    """The column for each field: the one `chosen`, or else the one with the likeliest name."""
    by_name: dict[str, list[str]] = {}
    for column in filter(None, table.columns):
        by_name.setdefault(plain_name(column), []).append(column)
    found = {}
    for field, column in _by_field(chosen).items():
        matches = [column] if column in table.columns else by_name.get(plain_name(column))
        if not matches:
            raise InputError(
                f"{table.name} has no column {column!r} for {field}. "
                f"{suggest(column, table.columns)}"
            )
        found[field] = matches[0]
    taken = set(found.values()) | set(_row_ids(table, by_name))
    for field, names in NAMES.items():
        options = ([c for c in by_name.get(name, ()) if c not in taken] for name in names)
        if field not in found and (matches := next(filter(None, options), None)):
            if field == "passed" and "passed" not in by_name:
                matches = _differing_verdicts(table) or matches
            if len(matches) > 1:
                raise InputError(
                    f"{table.name}: {' and '.join(map(repr, matches))} could each be {field}. "
                    f"Keep one, or choose with columns={{{field!r}: {matches[0]!r}}}."
                )
            found[field] = matches[0]
            taken.add(matches[0])
    refuse(
        f"{table.name} has no column for {meaning}. Its columns are: "
        f"{', '.join(table.columns):.400}. Name one {field!r}, or choose it with "
        f"columns={{{field!r}: ...}}."
        for field, meaning in REQUIRED.items()
        if field not in found
    )
    return found


def _differing_verdicts(table: Table) -> list[str]:
    """`success` beside `correct` may only say that the call came back."""
    columns = [column for column in table.columns if plain_name(column) in VERDICT_NAMES.split()]
    return columns if len({str(table.column(column)) for column in columns}) > 1 else []


def _row_ids(table: Table, by_name: Mapping[str, list[str]]) -> list[str]:
    """An `id` that numbers the rows of several variants or trials, beside the case's own name."""
    repeats = any(name in by_name for name in ("variant", *NAMES["trial"]))
    if not repeats or not any(name in by_name for name in NAMED_CASE):
        return []
    return [
        c for c in by_name.get("id", ()) if len(set(map(str, table.column(c)))) == len(table.rows)
    ]


def _by_field(chosen: Mapping[str, str]) -> dict[str, str]:
    fields = {FIELD_ALIASES.get(field, field): column for field, column in chosen.items()}
    if "outcome" in fields and "passed" not in fields:
        fields["passed"] = fields.pop("outcome")
    refuse(
        f"{field!r} is not a field of a trial. {suggest(field, NAMES)}"
        for field in fields
        if field not in NAMES
    )
    return fields
