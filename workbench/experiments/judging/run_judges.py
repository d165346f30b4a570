"""The judges of a run, built again from its record."""

from __future__ import annotations

from dataclasses import replace

from workbench.graders.judge import Judge
from workbench.records.errors import InputError, suggest
from workbench.records.run import RunRecord
from workbench.store.database import IN_MEMORY, Store


def judges_of(record: RunRecord) -> dict[str, Judge]:
    """By the name of their check."""
    return {
        info.name: settled(Judge(**{**info.settings, "name": info.name}), record)
        for info in record.judges
        if info.settings
    }


def settled(judge: Judge, record: RunRecord) -> Judge:
    return judge.for_suite(list(record.cases.values()), record.variants)


def chosen_judge(record: RunRecord, given: Judge | str | None) -> Judge:
    """The given judge, the run's judge of that name, or the run's only judge."""
    if isinstance(given, Judge):
        return settled(given, record)
    own = judges_of(record)
    if not own or not isinstance(given, str | None):
        raise InputError(f"Give a judge, as in wb.Judge(...): {record.name!r} has none to use.")
    if given is None and len(own) > 1:
        raise InputError(f"This run has several judges. Name one of: {', '.join(own)}.")
    if given is not None and given not in own:
        raise InputError(f"This run has no judge {given!r}. {suggest(given, own)}")
    return own[given or next(iter(own))]


def with_current_standing(record: RunRecord) -> RunRecord:
    """The record with what the store's labels now say of its judges."""
    if not record.judges or record.store in (None, IN_MEMORY):
        return record
    with Store(record.store) as store:
        now = {name: j.standing(store, record.variants) for name, j in judges_of(record).items()}
    fresh = {(name, info.fingerprint): info for name, info in now.items()}
    return replace(record, judges=[fresh.get((j.name, j.fingerprint), j) for j in record.judges])
