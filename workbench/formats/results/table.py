"""A table with one row a trial, read a column at a time so that large files stay quick."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import repeat
from typing import Any

from workbench.formats.cells import parse_number, parse_outcome, plain_name
from workbench.formats.columns import match_columns, one_column_each, stated_columns
from workbench.formats.grids import unguard
from workbench.formats.json_text import json_or_text
from workbench.formats.messages import read_conversation, text_or_blank
from workbench.formats.results import recorded as cells
from workbench.formats.results.recorded import (
    CHECK,
    RECORDED,
    Recorded,
    agreeing,
    joined_by_trial,
    utc_time,
)
from workbench.formats.results.saved_cases import CASE_FIELDS, read_other_fields
from workbench.formats.results.scores import SCORE, UNIT, read_score, scales_of, with_score
from workbench.formats.tables import Table
from workbench.records.errors import InputError, refuse
from workbench.records.trial import PASS_MARK, Commit, Grade, Usage

OUR_EXPORT = {"case_id", "outcome", "purpose", "graded_by"}
TOKEN_FIELDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
READERS: dict[str, Callable[[Any], Any]] = {
    "variant": cells.name,
    "case_id": cells.name,
    "trial": cells.label,
    "passed": cells.verdict,
    "outcome": cells.ending,
    "score": read_score,
    "error": cells.error,
    "output": cells.text,
    "reason": cells.text,
    "grades": cells.grades,
    "tool_calls": cells.tool_calls,
    "transcript": lambda value: read_conversation(json_or_text(value)),
    "tags": cells.tags,
    "rewording_of": cells.optional_text,
    CASE_FIELDS: read_other_fields,
    "purpose": cells.purpose,
    **dict.fromkeys(("replayed", "git_dirty"), lambda value: bool(parse_outcome(value))),
    "ran_at": utc_time,
    **dict.fromkeys(TOKEN_FIELDS, cells.count),
    **dict.fromkeys(("cost_usd", "latency_s", "latency_ms"), parse_number),
    **dict.fromkeys(("model", "graded_by", "case_hash", "git_sha", "check"), cells.optional_text),
    **dict.fromkeys(("input", "expected"), lambda value: None if value == "" else value),
}
VERDICT_FIELDS = ("passed", "outcome", "error", "reason", "graded_by")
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
    **dict.fromkeys(("replayed", "case_hash", "rewording_of", CASE_FIELDS), ""),
}
NAMES = {field: (field, *names.split()) for field, names in USUAL_NAMES.items()}
# With no column for the variant, those of these that vary name it together.
SETTINGS = (
    *("arm", "candidate", "experiment", "config", "agent", "provider", "model", "model_name"),
    *("model_id", "agent_model", "prompt_version", "prompt_name", "temperature"),
)
NAMED_CASE = ("test", "test_name", "case_name", "item", "task")
REQUIRED = {"case_id": "for the case's id", "passed": "for whether the trial passed"}


def read_trial_table(table: Table, chosen: Mapping[str, str], problems: list[str]) -> Recorded:
    found = _find_columns(table, chosen)
    scores, is_outcome = _take_scores(table, found, problems)
    columns = {field: _read_column(table, field, name, problems) for field, name in found.items()}
    refuse(problems)
    scales = scales_of(scores, columns.get("check") or [None] * len(scores)) if scores else []
    notes = []
    if is_outcome:
        # On any other scale than 0 to 1, nothing says where a pass begins.
        pairs = zip(scores, scales, strict=True)
        columns["passed"] = [True if type(v) is float and s != UNIT else v for v, s in pairs]
    if {verdict for verdict in set(columns["passed"]) if type(verdict) is float} - {0, 1}:
        notes.append(f"A {found.get('passed', SCORE)} of {PASS_MARK} or more is counted as a pass.")
    if set(scales) - {UNIT}:
        notes.append("A higher score is taken to be better.")
    if "variant" not in columns and (settings := _varying_settings(table, found["case_id"])):
        columns["variant"] = list(map("/".join, zip(*settings.values(), strict=True)))
        notes.append(f"Variants are told apart by {' and '.join(settings)}.")
    if "git_sha" in columns:
        dirty = columns.get("git_dirty") or repeat(False)
        columns["commit"] = [
            s and Commit(s, d) for s, d in zip(columns["git_sha"], dirty, strict=False)
        ]
    if "input" not in columns and {"info", "traj"} <= set(table.columns):
        columns["input"] = list(map(_tau_bench_instruction, table.column("info")))
    _settle_outcomes(columns)
    if scores:
        rows = zip(columns["grades"], scores, scales, strict=True)
        columns["grades"] = [with_score(*row, is_outcome=is_outcome) for row in rows]
    _gather_behaviour(columns)
    _gather_spending(columns)
    if "trial" in columns:
        columns["label"] = columns.pop("trial")
    recorded = Recorded(columns, table.where, notes)
    return joined_by_trial(recorded) if "check" in columns else recorded


def _varying_settings(table: Table, case_column: str) -> dict[str, list[str]]:
    named = [c for c in table.columns if plain_name(c) in SETTINGS and c != case_column]
    settings = {c: [text_or_blank(value).strip() for value in table.column(c)] for c in named}
    varying = {c: values for c, values in settings.items() if len(set(values) - {""}) > 1}
    return {c: [value or "unknown" for value in values] for c, values in varying.items()}


def _take_scores(
    table: Table, found: dict[str, str], problems: list[str]
) -> tuple[list[Any], bool]:
    """Take the column of scores out of those `found`. Is it all that says how each trial went?"""
    is_outcome = "score" not in found or "passed" not in found
    header = found.pop("score", None) or found["passed"]
    if "grades" in found and "passed" in found:
        return [], False
    trouble: list[str] = []
    is_named = header != found.get("passed") or plain_name(header) in (SCORE, "reward")
    scores = _read_column(table, "score", header, trouble) if is_named else []
    numbers = {value for value in scores if type(value) is float}
    # Under another name than `score`, zeros and ones only say what passed.
    is_a_verdict = "passed" in found and numbers <= {0, 1} and plain_name(header) != SCORE
    if (
        trouble
        and is_outcome
        and ("passed" not in found or _is_mostly_numbers(table, header, trouble))
    ):
        problems += trouble
    elif trouble or is_a_verdict or not numbers:
        return ([], False) if "passed" in found else (scores, True)
    if is_outcome:
        found.pop("passed", None)
    return scores, is_outcome


def _is_mostly_numbers(table: Table, header: str, trouble: Sequence[str]) -> bool:
    """Else it holds words such as pass and fail."""
    as_verdicts = list(_problems(table, header, table.column(header), cells.verdict))
    return len(trouble) < len(as_verdicts) or (
        bool(as_verdicts) and 10 * len(trouble) < len(table.rows)
    )


def _read_column(table: Table, field: str, column: str, problems: list[str]) -> list[Any]:
    values, read = table.column(column), READERS[field]
    if field == "passed" and plain_name(column) in ("passed", "pass", "success", "correct"):
        read = _plain_verdict
    if table.is_grid:
        parse = read
        read = cache((lambda v: parse(unguard(v))) if set(table.columns) >= OUR_EXPORT else parse)
    try:
        return list(map(read, values))
    except InputError:
        problems += _problems(table, column, values, read)
        return []


def _problems(
    table: Table, column: str, values: list[Any], read: Callable[[Any], Any]
) -> Iterable[str]:
    for index, value in enumerate(values):
        try:
            read(value)
        except InputError as error:
            yield f"{table.where(index)}, column {column!r}: {error}"


def _plain_verdict(value: Any) -> bool | str | None:
    """Under `passed`, 0.7 is more likely a rate over several trials than the score of one."""
    return cells.ending(value) or parse_outcome(value)


def _settle_outcomes(columns: dict[str, list[Any]]) -> None:
    """Replace the columns that say how each trial ended by its status, error and grades."""
    given = [columns.pop(field, []) or repeat(None) for field in VERDICT_FIELDS]
    if own_grades := columns.get("grades"):
        settled = list(map(_outcome, *given, own_grades))
    else:
        settled = list(map(cache(_outcome), *given))
    for position, field in enumerate(("status", "error", "grades")):
        columns[field] = [outcome[position] for outcome in settled]


def _outcome(*row: Any) -> tuple[str, str | None, tuple[Grade, ...]]:
    passed, ending, error, reason, graded_by, *rest = row
    score = None
    grades: tuple[Grade, ...] = rest[0] if rest else ()
    ending = passed if isinstance(passed, str) else ending
    if ending == "grader_error":
        return "ok", None, grades or (Grade("error", None, reason or "", check=CHECK),)
    if ending or error:
        return ending or "error", error or (reason if reason != ending else None) or None, grades
    if passed is None:
        return "error", reason or "no outcome was recorded", ()
    if isinstance(passed, float):
        passed, score = passed >= PASS_MARK, passed
    if grades:
        return "ok", None, agreeing(grades, passed)
    label, by = "pass" if passed else "fail", graded_by or RECORDED
    return "ok", None, (Grade(label, score, reason or "", check=CHECK, graded_by=by),)


def _gather_behaviour(columns: dict[str, list[Any]]) -> None:
    conversations = columns.pop("transcript", [])
    if any(conversation["transcript"] for conversation in conversations):
        for field in ("transcript", "tool_calls", "output"):
            columns.setdefault(field, [conversation[field] for conversation in conversations])
    if calls := columns.get("tool_calls"):
        columns["metadata"] = [{"tool_call_count": n} if isinstance(n, int) else {} for n in calls]
        columns["tool_calls"] = [made if isinstance(made, tuple) else () for made in calls]


def _gather_spending(columns: dict[str, list[Any]]) -> None:
    if not columns.keys().isdisjoint(TOKEN_FIELDS):
        counts = [columns.pop(field, []) or repeat(None) for field in TOKEN_FIELDS]
        columns["usage"] = list(map(_usage, *counts))
    if milliseconds := columns.pop("latency_ms", None):
        columns.setdefault("latency_s", [ms and ms / 1000 for ms in milliseconds])


def _usage(*counts: int | None) -> Usage | None:
    return None if set(counts) == {None} else Usage(*(count or 0 for count in counts))


def _tau_bench_instruction(info: Any) -> Any:
    task = info.get("task") if isinstance(info, dict) else None
    return task.get("instruction") if isinstance(task, dict) else None


def _find_columns(table: Table, columns: Mapping[str, str]) -> dict[str, str]:
    """The header for each field: the one in the user's `columns`, or else the likeliest."""
    try:
        stated = stated_columns(columns, table.columns, NAMES)
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
    if all(field != "passed" for _, field in stated):  # the outcome that was named decides
        stated = tuple((h, "passed" if field == "outcome" else field) for h, field in stated)
    # The name of a check is the user's, and must not be taken for one of our fields.
    checks = [c for c in table.columns if c.startswith("score.") and "grades" in table.columns]
    aside = {*_row_ids(table), *checks}
    found = match_columns([c for c in table.columns if c not in aside], NAMES, stated)
    # `success` beside `correct` may only say that the call came back.
    verdicts = match_columns(table.columns, {"passed": [VERDICT_NAMES]}, stated).get("passed", [])
    is_named = "passed" in map(plain_name, table.columns)
    if not is_named and len({str(table.column(column)) for column in verdicts}) > 1:
        found["passed"] = verdicts
    required = {f: why for f, why in REQUIRED.items() if f != "passed" or "score" not in found}
    return one_column_each(found, table, required, stated)


def _row_ids(table: Table) -> list[str]:
    """An `id` that numbers the rows of several variants or trials, beside the case's own name."""
    names = {"id": ["id"], "name": NAMED_CASE, "repeat": ["variant", *NAMES["trial"]]}
    found = match_columns(table.columns, names)
    ids = found["id"] if found.keys() == names.keys() else []
    return [column for column in ids if len(set(map(str, table.column(column)))) == len(table.rows)]
