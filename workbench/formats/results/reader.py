"""Results recorded elsewhere, as a run that can be analysed like any other."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import repeat
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from workbench.formats.columns import mentioned_in, names_in
from workbench.formats.files import suffix_of
from workbench.formats.messages import text_or_blank
from workbench.formats.results import inspect_logs, promptfoo
from workbench.formats.results.recorded import RECORDED, Recorded
from workbench.formats.results.saved_cases import CASE_FIELDS
from workbench.formats.results.table import NAMES, read_trial_table
from workbench.formats.tables import frame_table, read_table, stem_of
from workbench.project import StrPath, locate, name_in_project
from workbench.records.case import Case
from workbench.records.errors import InputError, refuse
from workbench.records.hashing import digest
from workbench.records.limits import without_collection
from workbench.records.run import Note, RunRecord, VariantInfo
from workbench.records.trial import Trial

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "StrPath | pd.DataFrame"


def read_trials(
    source: Source | Iterable[Source], *, columns: Mapping[str, str] | None = None
) -> RunRecord:
    """Read a table of trials, an Inspect log or promptfoo's results, or several as one run.

    A table needs a case id and an outcome. `columns` says which field a header fills where its
    name is not a usual one, as in `{"verdict_v2": "passed"}`.
    """
    sources = _listed(source)
    names = _source_names(sources)
    with without_collection():
        parts = [read_source(one, columns or {}) for one in sources]
        _tell_runs_apart(parts, names)
        _number(parts)
        cases = _gather_cases(parts)
        trials = [trial for part in parts for trial in _trials(part)]
    variants = dict.fromkeys(name for part in parts for name in part.columns["variant"])
    _refuse_two_spellings(variants)
    return RunRecord(
        name=names[0] if len(names) == 1 else RECORDED,
        study="recorded",
        variants=[VariantInfo(name) for name in variants],
        trials=trials,
        cases=cases,
        homes={"": name_in_project(sources[0])} if isinstance(sources[0], str | PathLike) else {},
        missing=sum(part.missing for part in parts),
        notes=list(dict.fromkeys(Note(note) for part in parts for note in part.notes)),
    )


def _listed(source: Any) -> list[Source]:
    def is_source(value: object) -> bool:
        return isinstance(value, (str, os.PathLike)) or hasattr(value, "columns")

    sources = [source] if is_source(source) or not isinstance(source, Iterable) else list(source)
    if not sources or not all(map(is_source, sources)):
        raise InputError(f"{source!r:.80} is not a source of trials. Give paths or a DataFrame.")
    return sources


def _source_names(sources: Sequence[Source]) -> list[str]:
    """Each file's stem or, where two share one, as much of its path as tells them apart."""
    paths = [
        locate(one).resolve() if isinstance(one, (str, os.PathLike)) else None for one in sources
    ]
    repeated = [path for path, uses in Counter(filter(None, paths)).items() if uses > 1]
    refuse(f"{path} is given twice. Name each file once." for path in repeated)
    frames = [RECORDED] if len(paths) == 1 else [f"frame-{n + 1}" for n in range(len(paths))]
    for name_of in (stem_of, lambda path: path.parent.name, lambda path: path.name, Path.as_posix):
        names = [name_of(p) if p else frame for p, frame in zip(paths, frames, strict=True)]
        if len(set(names)) == len(names):
            break
    return names


def _tell_runs_apart(parts: Sequence[Recorded], names: Sequence[str]) -> None:
    """Two logs of one model are two variants; sample 1 of two tasks is two cases."""
    runs = Counter((p.task, v) for p in parts if p.task for v in set(p.columns["variant"]))
    several_tasks = len({part.task for part in parts if part.task}) > 1
    for part, name in zip(parts, names, strict=True):
        columns = part.columns
        variants = columns.setdefault("variant", [name] * len(columns["case_id"]))
        if not part.task:
            continue
        if any(runs[part.task, variant] > 1 for variant in set(variants)):
            alone = len(set(variants)) == 1
            columns["variant"] = [name if alone else f"{name}/{variant}" for variant in variants]
        if several_tasks:
            columns["case_id"] = [f"{part.task}/{case_id}" for case_id in columns["case_id"]]


def _refuse_two_spellings(variants: Iterable[str]) -> None:
    first: dict[str, str] = {}
    refuse(
        f"The variants {other!r} and {name!r} differ only in their capitals. Spell them alike if "
        "they are one variant, and rename one if they are two."
        for name in variants
        if (other := first.setdefault(name.casefold(), name)) != name
    )


def _number(parts: Sequence[Recorded]) -> None:
    """Keep the sources' trial numbers where all have them; else count in order of appearance."""
    keys = [key for part in parts for key in _labelled_keys(part)]
    if len(set(keys)) < len(keys):
        refuse(_repeats(parts))
    labels = [part.columns.pop("label", [None]) for part in parts]
    numbered = all(type(label) is int for column in labels for label in set(column))
    seen: dict[tuple[str, str], int] = {}
    for part, numbers in zip(parts, labels, strict=True):
        part.columns["number"] = numbers if numbered else []
        if not numbered:
            for pair in zip(part.columns["variant"], part.columns["case_id"], strict=True):
                seen[pair] = seen.get(pair, 0) + 1
                part.columns["number"].append(seen[pair])


def _labelled_keys(part: Recorded) -> Iterator[tuple[Any, ...]]:
    columns = part.columns
    labels = columns.get("label", [])
    if None in labels:  # a row with no label repeats no other
        labels = [object() if label is None else label for label in labels]
    purposes = columns.get("purpose") or repeat("measure")
    return zip(columns["variant"], columns["case_id"], labels, purposes, strict=False)


def _repeats(parts: Sequence[Recorded]) -> Iterator[str]:
    first: dict[tuple[Any, ...], tuple[Recorded, int]] = {}
    for part in parts:
        for index, key in enumerate(_labelled_keys(part)):
            earlier, row = first.setdefault(key, (part, index))
            if earlier is not part or row != index:
                yield (
                    f"{part.where(index)} repeats {earlier.where(row)}: variant {key[0]!r}, case "
                    f"{key[1]!r}, trial {key[2]!r}. Remove one, or give each its own trial number."
                )


def _gather_cases(parts: Sequence[Recorded]) -> dict[str, Case]:
    """The cases of which anything is known. Trials get the hash of their case's content."""
    cases: dict[str, Case] = {}
    # A column that only some files have must not make their cases look edited.
    all_expect = all("expected" in part.columns for part in parts)
    for part in parts:
        columns = part.columns
        names = ("input", "expected", "tags", "rewording_of", CASE_FIELDS)
        if columns.keys().isdisjoint(names):
            continue
        given = [columns.get(name) or repeat(None) for name in names]
        for row, (case_id, *fields) in enumerate(zip(columns["case_id"], *given, strict=False)):
            if case_id not in cases:
                cases[case_id] = _case(case_id, part.where(row), *fields)
        if "input" in columns and "case_hash" not in columns:
            expected = columns["expected"] if all_expect else repeat(None)
            columns["case_hash"] = _content_hashes(columns["input"], expected)
    return cases


def _content_hashes(inputs: Iterable[Any], expectations: Iterable[Any]) -> list[str | None]:
    @cache
    def hash_of(*content: str) -> str:
        return digest([text.replace("\r\n", "\n").strip() for text in content])

    return [
        None if asked is None else hash_of(text_or_blank(asked), text_or_blank(expected))
        for asked, expected in zip(inputs, expectations, strict=False)
    ]


def _case(
    case_id: str, where: str, asked: Any, expected: Any, tags: Any, rewording_of: Any, others: Any
) -> Case:
    fields = {"id": case_id, "tags": tags, "rewording_of": rewording_of}
    fields |= {} if expected is None else {"expected": expected}
    with suppress(InputError):
        return Case(**{**fields, "input": asked, **(others or {})})
    return Case.read({**fields, "input": text_or_blank(asked), **(others or {})}, where)


def _trials(part: Recorded) -> Iterator[Trial]:
    defaults = Trial("", "", 0)
    columns = [
        part.columns.get(field.name) or repeat(getattr(defaults, field.name))
        for field in dataclasses.fields(Trial)
    ]
    return map(Trial, *columns)


def read_source(source: StrPath | pd.DataFrame, columns: Mapping[str, str]) -> Recorded:
    problems: list[str] = []
    headers = [*names_in(NAMES), *mentioned_in(columns)]
    if not isinstance(source, (str, os.PathLike)):
        table = frame_table(source)
    elif suffix_of(locate(source)) == ".eval":
        with _expecting("an Inspect log", str(source)):
            return inspect_logs.read_archive(locate(source))
    else:
        table = read_table(source, headers, problems)
    document = table.document or (table.rows[0] if table.rows else {})
    if inspect_logs.is_log(document):
        refuse(problems)
        with _expecting("an Inspect log", table.name):
            return inspect_logs.read_log(document, table.name)
    if promptfoo.holds_results(table):
        refuse(problems)
        with _expecting("promptfoo's results", table.name):
            return promptfoo.read_results(table)
    if not table.rows:
        refuse(problems or [f"{table.name} holds no trials. Give one row for each trial."])
    return read_trial_table(table, columns, problems)


@contextmanager
def _expecting(shape: str, name: str) -> Iterator[None]:
    """Another tool's file may be of a version that lacks any key, or has any type under it."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"{name} looks like {shape}, but not of a shape that is known here ({error!r:.200}). "
            "Export a table with the columns variant, case_id and passed instead."
        ) from None
