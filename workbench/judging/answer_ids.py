"""The ids of the answers in a review. They lead back to the run, and tell a reader nothing."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

from workbench.judging.labels import store_of
from workbench.records.errors import InputError, refuse
from workbench.records.gate import OVERALL
from workbench.records.hashing import digest
from workbench.records.run import RunRecord
from workbench.store.labels import run_names
from workbench.store.runs import exact_name
from workbench.studies.results import Result

# The letter in front keeps a spreadsheet from taking an id for a number.
SHAPE = re.compile(r"a([0-9a-f]{12})-([0-9a-f]{6})-([0-9a-f]{6})")
OUTPUT_DIGITS, TAG_DIGITS = 12, 6


class AnswerId(NamedTuple):
    """Digests of the output, the run and the check. A run's own name may name its variants."""

    output: str
    run: str
    check: str

    @classmethod
    def of(cls, output: str, record: RunRecord, check: str) -> Self:
        return cls(output[:OUTPUT_DIGITS], _tag(record.run_id or record.name), _tag(check))

    @classmethod
    def read(cls, text: str) -> Self | None:
        found = SHAPE.fullmatch(text.lower())
        return cls(*found.groups()) if found else None

    def __str__(self) -> str:
        return f"a{self.output}-{self.run}-{self.check}"


def _tag(name: str) -> str:
    return digest(name)[:TAG_DIGITS]


def outputs_named(
    result: Result, outputs: Iterable[str], cells: Mapping[str, str], file: str
) -> tuple[str, dict[str, str]]:
    """The check that a returned review is about, and the output that each of its rows names.

    `cells` holds each row's id, by where the row is. Refuses a review of another run.
    """
    ids = {where: read for where, cell in cells.items() if (read := AnswerId.read(cell))}
    refuse(
        f"{where}: the answer id is {cell!r:.60}. Copy it back from the file that you sent."
        for where, cell in cells.items()
        if where not in ids
    )
    known = {output[:OUTPUT_DIGITS]: output for output in outputs}
    for tag in dict.fromkeys(own.run for own in ids.values()):
        is_all_here = all(own.output in known for own in ids.values() if own.run == tag)
        _refuse_another_run(result, tag, is_all_here, file)
    refuse(
        f"{where}: these results have no answer with the id {own}. Give the results that the "
        "review was made from or, if the id was edited, copy it back from the file that you sent."
        for where, own in ids.items()
        if own.output not in known
    )
    tags = {own.check for own in ids.values()}
    return _check(result.record, tags, file), {at: known[own.output] for at, own in ids.items()}


def _refuse_another_run(result: Result, tag: str, is_all_here: bool, file: str) -> None:
    """The same study run again, or regraded, will do as long as it has all the answers."""
    record = result.record
    if tag == _tag(record.run_id or record.name):
        return
    with store_of(record) as store:
        names = run_names(store)
    origin = next((run_id for run_id in names if _tag(run_id) == tag), None)
    is_unnamed = result.design is not None and result.design.options.name is None
    is_kin = origin is not None and (names[origin] == record.name or origin == record.parent)
    if is_all_here and (is_unnamed or is_kin):
        return
    if origin is None:
        raise InputError(
            f"{file} is a review of another run, which is not in this store. Import it into the "
            "results that it was made from."
        )
    with store_of(record) as store:
        origin = exact_name(store, origin)
    raise InputError(
        f"{file} is a review of another run, {origin!r}. Import it there: "
        f"wb.import_labels(wb.load_run({origin!r}), {file!r})."
    )


def _check(record: RunRecord, tags: set[str], file: str) -> str:
    if len(tags) > 1:
        raise InputError(f"{file} mixes reviews of different checks. Import each by itself.")
    checks = {OVERALL, *(grade.check for trial in record.trials for grade in trial.grades)}
    for check in checks:
        if _tag(check) in tags:
            return check
    raise InputError(
        f"{file} is a review of a check that these results lack. Import it into the results that "
        "it was made from."
    )
