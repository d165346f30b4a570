"""Which column of a results table holds which fact about a trial."""

from __future__ import annotations

from collections.abc import Mapping

from workbench.formats.cells import plain_name
from workbench.formats.columns import match_columns, one_column_each, stated_columns
from workbench.formats.tables import Table
from workbench.records.errors import InputError

VERDICT_NAMES = "pass is_pass success is_success correct is_correct resolved pass_fail ok"
# The usual names for each field after its own, likeliest first.
USUAL_NAMES = {
    "variant": "variant_name",
    "case_id": "task_id test_id test_case_id sample_id example_id question_id problem_id "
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
    **dict.fromkeys(("git_sha", "git_dirty", "graded_by", "grades", "purpose"), ""),
    **dict.fromkeys(("replayed", "case_hash"), ""),
}
NAMES = {field: (field, *names.split()) for field, names in USUAL_NAMES.items()}
# With no column for the variant, those of these that vary name it together.
SETTINGS = (
    *("arm", "candidate", "experiment", "config", "agent", "provider", "model", "model_name"),
    *("model_id", "agent_model", "prompt_version", "prompt_name", "temperature"),
)
NAMED_CASE = ("test", "test_name", "case_name", "item", "task")
REQUIRED = {"case_id": "for the case's id", "passed": "for whether the trial passed"}


def find_columns(table: Table, columns: Mapping[str, str]) -> dict[str, str]:
    """The header for each field: the one in the user's `columns`, or else the likeliest."""
    try:
        stated = stated_columns(columns, table.columns, NAMES)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
    if all(field != "passed" for _, field in stated):  # the outcome that was named decides
        stated = tuple((h, "passed" if field == "outcome" else field) for h, field in stated)
    row_ids = _row_ids(table)
    found = match_columns([c for c in table.columns if c not in row_ids], NAMES, stated)
    # `success` beside `correct` may only say that the call came back.
    verdicts = match_columns(table.columns, {"passed": [VERDICT_NAMES]}, stated).get("passed", [])
    is_named = "passed" in map(plain_name, table.columns)
    if not is_named and len({str(table.column(column)) for column in verdicts}) > 1:
        found["passed"] = verdicts
    return one_column_each(found, table, REQUIRED)


def _row_ids(table: Table) -> list[str]:
    """An `id` that numbers the rows of several variants or trials, beside the case's own name."""
    names = {"id": ["id"], "name": NAMED_CASE, "repeat": ["variant", *NAMES["trial"]]}
    found = match_columns(table.columns, names)
    ids = found["id"] if found.keys() == names.keys() else []
    return [column for column in ids if len(set(map(str, table.column(column)))) == len(table.rows)]
