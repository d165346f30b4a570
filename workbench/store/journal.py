"""Paid work outside any stored trial: unfinished trials' replies, batch ids, judges' answers."""

import json
import sqlite3
from typing import Any

from workbench.records.secrets import Redactor
from workbench.store.codec import dump
from workbench.store.database import Store

UNDER_PREFIX = "name = ?1 AND key >= ?2 AND key < ?2 || char(1114111)"


class StoredJournal:
    """The journal of one run name. Each write is committed at once."""

    def __init__(self, store: Store, name: str, redact: Redactor) -> None:
        self._store, self._name, self._redact = store, name, redact
        # Most runs never write here, and so need never look.
        self._is_empty = not store.query("SELECT 1 FROM journal WHERE name = ? LIMIT 1", [name])

    def get(self, key: str) -> dict[str, Any] | None:
        return self.scan(key).get(key)

    def scan(self, prefix: str) -> dict[str, dict[str, Any]]:
        if self._is_empty:
            return {}
        sql = f"SELECT key, value FROM journal WHERE {UNDER_PREFIX}"
        return {key: json.loads(text) for key, text in self._store.query(sql, [self._name, prefix])}

    def put(self, key: str, value: dict[str, Any]) -> None:
        self._is_empty = False
        row = (self._name, key, dump(self._redact(value)))
        self._store.query("INSERT OR REPLACE INTO journal VALUES (?, ?, ?)", row)

    def delete(self, prefix: str) -> None:
        with self._store.transaction() as writer:
            self.delete_within(writer, prefix)

    def delete_within(self, writer: sqlite3.Connection, prefix: str) -> None:
        """Delete as part of the transaction that stores the finished work."""
        if not self._is_empty:
            writer.execute(f"DELETE FROM journal WHERE {UNDER_PREFIX}", [self._name, prefix])


def read_answer(store: Store, key: str, endpoint: str) -> Any:
    """What was paid for under a key, if the same endpoint would be asked today. Else None."""
    sql = "SELECT body FROM answers WHERE key = ?1 AND coalesce(endpoint, ?2) = ?2"
    return next((json.loads(body) for (body,) in store.query(sql, [key, endpoint])), None)


def write_answer(store: Store, key: str, endpoint: str, answer: Any) -> None:
    row = (key, dump(answer), endpoint)
    with store.transaction() as writer:
        writer.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", row)
