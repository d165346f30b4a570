"""Draft cases, and what was decided about each."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable
from typing import Literal

from workbench.records.case import Case
from workbench.records.trace import Draft
from workbench.store.codec import dump
from workbench.store.database import Store

State = Literal["waiting", "accepted", "dismissed"]


def read_drafts(store: Store, *, waiting: bool) -> dict[str, Draft]:
    """By id, the oldest first: those that are waiting, or else those that were decided."""
    sql = "SELECT id, body FROM drafts WHERE (state = 'waiting') = ? ORDER BY rowid"
    return {draft_id: _decoded(body) for draft_id, body in store.query(sql, [waiting])}


def replace_waiting(writer: sqlite3.Connection, drafts: Iterable[Draft]) -> None:
    writer.execute("DELETE FROM drafts WHERE state = 'waiting'")
    rows = [(draft.id, _encoded(draft)) for draft in drafts]
    writer.executemany("INSERT INTO drafts VALUES (?, 'waiting', ?)", rows)


def decide(store: Store, ids: Iterable[str], state: State) -> None:
    with store.transaction() as writer:
        writer.executemany("UPDATE drafts SET state = ? WHERE id = ?", [(state, i) for i in ids])


def _encoded(draft: Draft) -> str:
    fields = {name: getattr(draft, name) for name in Draft.__slots__}
    return dump(fields | {"case": draft.case.to_dict()})


def _decoded(body: str) -> Draft:
    fields = json.loads(body)
    return Draft(**fields | {"case": Case(**fields["case"])})
