"""Inspect's logs, as .eval archives or as JSON."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.formats.cells import parse_number, parse_outcome
from workbench.formats.files import open_archive
from workbench.formats.json_text import parse_json
from workbench.formats.messages import read_conversation, text_of, text_or_blank
from workbench.formats.results.recorded import RECORDED, Recorded, as_columns, score, utc_time
from workbench.records.errors import InputError
from workbench.records.trial import Grade, Usage

# Correct, incorrect, no answer and partly correct, with the values that Inspect gives them.
LETTERS = {"C": ("pass", 1.0), "I": ("fail", 0.0), "N": ("fail", 0.0), "P": ("fail", 0.5)}
TOKEN_KEYS = (
    "input_tokens",
    "output_tokens",
    "input_tokens_cache_read",
    "input_tokens_cache_write",
)


def is_log(document: Any) -> bool:
    return isinstance(document, dict) and "status" in document and "eval" in document


def read_archive(path: Path) -> Recorded:
    with open_archive(path) as archive:

        def member(name: str) -> Any:
            return parse_json(archive.read(name).decode(errors="replace"), f"{path}, {name}")

        # A sample that was run again is stored twice under one name, and the last one counts.
        names = dict.fromkeys(archive.namelist())
        # A log that is still being written has no header yet.
        header = next((n for n in ("header.json", "_journal/start.json") if n in names), None)
        if header is None:
            raise InputError(f"{path} is not an Inspect log: it has no header. Copy it again.")
        samples = (member(n) for n in names if n.startswith("samples/") and n.endswith(".json"))
        return read_log({"status": "started", **member(header), "samples": samples}, str(path))


def read_log(log: Mapping[str, Any], name: str) -> Recorded:
    """One trial for each sample and epoch. The first scorer decides, as in Inspect's headline."""
    spec = log["eval"]
    scorers = [scorer["name"] for scorer in spec.get("scorers") or ()]
    rows = [_trial(sample, spec, scorers) for sample in log.get("samples") or ()]
    if not rows:
        raise InputError(f"{name} holds no samples. Run the eval again with samples logged.")
    places = [f"{name}, sample {row['case_id']} epoch {row['label']}" for row in rows]
    planned = len(spec.get("dataset", {}).get("sample_ids") or ())
    planned *= spec.get("config", {}).get("epochs") or 1
    missing = max(0, planned - len(rows)) if log["status"] != "success" else 0
    notes = _notes([grade for row in rows for grade in row["grades"]])
    if any(row["error"] for row in rows):
        notes.append(
            "Inspect's accuracy leaves out samples that ended in an error. Here they count."
        )
    if log["status"] != "success":
        notes.append(f"Inspect gives the status of {Path(name).name} as {log['status']!r}.")
    return Recorded(as_columns(rows), places.__getitem__, notes, missing, str(spec.get("task")))


def _trial(
    sample: Mapping[str, Any], spec: Mapping[str, Any], scorers: list[str]
) -> dict[str, Any]:
    attachments = {f"attachment://{k}": v for k, v in (sample.get("attachments") or {}).items()}
    given, messages, output = (
        _attached(sample.get(key), attachments) for key in ("input", "messages", "output")
    )
    conversation, output = read_conversation(messages), output or {}
    for choice in (output.get("choices") or [])[:1]:
        conversation["output"] = text_of(choice["message"]["content"])
    if isinstance(given, list):  # without the ids, which differ from run to run
        given = [{"role": turn["role"], "content": text_of(turn["content"])} for turn in given]
    error = sample.get("error")
    usage = (sample.get("model_usage") or {}).get(spec["model"]) or output.get("usage") or {}
    return conversation | {
        "variant": str(spec["model"]),
        "case_id": str(sample["id"]),
        "label": int(sample.get("epoch", 1)),
        "input": given,
        "expected": sample.get("target"),
        "status": "error" if error else "ok",
        "error": text_or_blank(error.get("message") if isinstance(error, dict) else error) or None,
        "grades": _grades(sample.get("scores") or {}, scorers),
        "model": text_or_blank(output.get("model")) or None,
        "usage": Usage(*(int(usage.get(key) or 0) for key in TOKEN_KEYS)) if usage else None,
        "cost_usd": parse_number(usage.get("total_cost")),
        "latency_s": parse_number(sample.get("working_time", sample.get("total_time"))),
        "ran_at": utc_time(sample.get("started_at") or spec.get("created")),
    }


def _attached(value: Any, attachments: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _attached(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [_attached(item, attachments) for item in value]
    return attachments.get(value, value) if isinstance(value, str) else value


def _grades(scores: Mapping[str, Any], scorers: Sequence[str]) -> tuple[Grade, ...]:
    grades: list[Grade] = []
    first = [name for name in scorers[:1] if name in scores or set(scores) <= set(scorers)]
    for scorer in dict.fromkeys([*first, *scores]):
        result = scores.get(scorer) or {}
        value, explanation = result.get("value"), text_or_blank(result.get("explanation"))
        parts = value if isinstance(value, dict) else {"": value}
        for part, part_value in parts.items():
            label, number = _verdict(part_value)
            said = f"the score {part_value!r:.80} is not from 0 to 1" if number is None else ""
            check = f"{scorer}.{part}" if part else scorer
            grade = Grade(label, number, said or explanation, check=check, graded_by=RECORDED)
            grades.append(replace(grade, advisory=bool(grades)))
    return tuple(grades)


def _verdict(value: Any) -> tuple[str, float | None]:
    if isinstance(value, str) and value in LETTERS:
        return LETTERS[value]
    try:
        passed = parse_outcome(value)
        number = None if passed is None else float(passed)
    except InputError:
        number = score(value)
    return ("error" if number is None else "", number)


def _notes(grades: Sequence[Grade]) -> list[str]:
    notes = []
    deciding = [grade for grade in grades if not grade.advisory]
    if len(deciding) < len(grades):
        notes.append(f"The first scorer, {deciding[0].check}, decides; the others are advisory.")
    if any(grade.score and not math.isclose(grade.score, 1) for grade in deciding):
        notes.append(
            "Inspect's accuracy gives partial credit. Here a trial passes or fails: 'P' fails, "
            "and a score of 0.5 or more passes."
        )
    return notes
