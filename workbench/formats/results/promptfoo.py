"""The results that `promptfoo eval --output` writes, as JSON, JSONL or YAML."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.formats.cells import parse_number
from workbench.formats.messages import text_or_blank
from workbench.formats.results.recorded import RECORDED, Recorded, agreeing, as_columns, score, tags
from workbench.formats.tables import Table
from workbench.records.case import derived_id
from workbench.records.hashing import digest
from workbench.records.trial import Grade, Usage

ERROR = 2  # promptfoo's `failureReason` for a call that failed; 1 is a failed assertion
LONGEST_PROMPT_NAME = 32


def holds_results(table: Table) -> bool:
    return (
        not table.is_grid
        and {"success", "provider", "prompt"} <= set(table.columns)
        and ("gradingResult" in table.columns or "vars" in table.columns)
    )


def read_results(table: Table) -> Recorded:
    """A variant for each provider and prompt, and a case for each test."""
    rows = [_trial(result) for result in table.rows]
    tests: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        tests[digest(row["input"])].add(digest(row["expected"]))
    for row, variant in zip(rows, _variant_names(table.rows), strict=True):
        shares_input = len(tests[digest(row["input"])]) > 1
        content = [row["input"], row["expected"]] if shares_input else row["input"]
        row.update(variant=variant, case_id=derived_id(row["input"], content))
    notes = []
    if cached := sum(row["replayed"] for row in rows):
        notes.append(
            f"promptfoo took {cached:,} of {len(rows):,} answers from its cache. For fresh trials, "
            "run it with --no-cache. A cached copy of an answer counts once."
        )
    first: dict[tuple[str, ...], int] = {}
    kept = [
        place
        for place, row in enumerate(rows)
        if first.setdefault((row["variant"], row["case_id"], row["output"]), place) == place
        or not row["replayed"]
    ]
    columns = as_columns([rows[place] for place in kept])
    return Recorded(columns, lambda row: table.where(kept[row]), notes, task="promptfoo")


def _variant_names(results: Sequence[Mapping[str, Any]]) -> list[str]:
    providers = [str(r["provider"].get("label") or r["provider"]["id"]) for r in results]
    labels = [
        text_or_blank(r["prompt"].get("label") or r["prompt"].get("display")) for r in results
    ]
    # Each column of promptfoo's table is one provider with one prompt, whatever their labels.
    columns = [
        (r.get("promptIdx", 0), *pair) for r, *pair in zip(results, providers, labels, strict=True)
    ]
    in_order = sorted(set(columns))
    prompts = {label: n for n, label in enumerate(dict.fromkeys(c[2] for c in in_order), 1)}
    names, uses = {}, Counter[str]()
    for column in in_order:
        _, provider, label = column
        is_name = 0 < len(label) <= LONGEST_PROMPT_NAME and "{{" not in label
        prompt = label if is_name else f"prompt-{prompts[label]}"
        parts = [provider] * (len(set(providers)) > 1) + [prompt] * (len(prompts) > 1)
        name = "/".join(parts) or provider
        uses[name] += 1
        names[column] = name if uses[name] == 1 else f"{name}#{uses[name]}"
    return [names[column] for column in columns]


def _trial(result: Mapping[str, Any]) -> dict[str, Any]:
    response, grading = result.get("response") or {}, result.get("gradingResult") or {}
    test, tokens = result.get("testCase") or {}, response.get("tokenUsage") or {}
    error = response.get("error") or result.get("error")
    broke = result.get("failureReason") == ERROR or response.get("error") or (error and not grading)
    reason = text_or_blank(grading.get("reason"))
    cached = bool(response.get("cached"))
    latency = None if cached else parse_number(result.get("latencyMs"))
    counts = [int(tokens.get(key) or 0) for key in ("prompt", "completion")]
    return {
        "input": test.get("vars") or result.get("vars") or {},
        "expected": test.get("assert") or None,
        "tags": tags((test.get("metadata") or {}).get("tags")),
        "output": text_or_blank(response.get("output")),
        "status": "error" if broke else "ok",
        "error": text_or_blank(error) if broke else None,
        "grades": () if broke else agreeing(_grades(grading), result["success"] is True, reason),
        "usage": Usage(*counts) if any(counts) else None,
        # promptfoo writes a cost of 0 for a model that it has no price for.
        "cost_usd": parse_number(response.get("cost", result.get("cost") or None)),
        "latency_s": latency and latency / 1000,
        "replayed": cached,
    }


def _grades(grading: Mapping[str, Any]) -> tuple[Grade, ...]:
    grades, uses = [], Counter[str]()
    for part in grading.get("componentResults") or ():
        assertion = part.get("assertion") or {}
        name = str(assertion.get("metric") or assertion.get("type") or "assertion")
        uses[name] += 1
        grades.append(
            Grade(
                "pass" if part["pass"] else "fail",
                score(part.get("score")),
                text_or_blank(part.get("reason")),
                check=name if uses[name] == 1 else f"{name} {uses[name]}",
                graded_by=RECORDED,
            )
        )
    return tuple(grades)
