"""A prompt lab's typed text in the store: the draft, and the drafts that it took the place of."""

import json
import secrets
from collections.abc import Mapping

from workbench.lab.workspace import Workspace
from workbench.store.codec import dump
from workbench.store.database import Store, now
from workbench.studies.prompt_files import WAS, Texts

CURRENT, SET_ASIDE = "current", "set aside"
INSERT = "INSERT OR REPLACE INTO revision_drafts VALUES (?, ?, ?)"


class Drafts:
    """A row holds the texts that differ from the baseline's, and what each of them was.

    A row from release 0.1.0 holds every text, under the baseline's fingerprint.
    """

    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._slots = CURRENT, space.fingerprint, ""
        self._rows = self._read_rows()

    def read(self) -> dict[str, str]:
        """The draft's edits. If the baseline has since changed one of those texts, none."""
        rows, original = self._rows, self._space.redact(self._space.original)
        edits = next((rows[slot] for slot in self._slots if slot in rows), {})
        were = {key.removeprefix(WAS): text for key, text in edits.items() if key.startswith(WAS)}
        if all(original.get(key) == text for key, text in were.items()):
            return edits
        self._write(self._new_slot(), edits, CURRENT)
        return {}

    def write(self, draft: Texts) -> None:
        """What another widget on the same lab has typed meanwhile is set aside."""
        if (theirs := self._read_rows().get(CURRENT)) and theirs != self._rows.get(CURRENT):
            self._write(self._new_slot(), theirs)
        self._write(CURRENT, self._edits(draft), *self._slots)

    def set_aside(self, draft: Texts) -> None:
        self._write(self._new_slot(), self._edits(draft))

    @property
    def earlier(self) -> dict[str, dict[str, str]]:
        """By a key, the newest first."""
        slots = sorted(self._rows.keys() - set(self._slots), reverse=True)
        return {slot: self._rows[slot] for slot in slots}

    def _edits(self, draft: Texts) -> dict[str, str]:
        original = self._space.original
        changed = {key: text for key, text in draft.items() if text != original[key]}
        return changed | {WAS + key: original[key] for key in changed}

    def _new_slot(self) -> str:
        return f"{SET_ASIDE} {now()} {secrets.token_hex(2)}"

    def _read_rows(self) -> dict[str, dict[str, str]]:
        sql = "SELECT baseline, texts FROM revision_drafts WHERE lab = ?"
        with Store(self._space.options.store) as store:
            return {slot: json.loads(texts) for slot, texts in store.query(sql, [self._space.name])}

    def _write(self, slot: str, edits: Mapping[str, str], *replaced: str) -> None:
        lab, sql = self._space.name, "DELETE FROM revision_drafts WHERE lab = ? AND baseline = ?"
        edits = self._space.redact(dict(edits))
        with Store(self._space.options.store) as store, store.transaction() as writer:
            writer.executemany(sql, [(lab, old) for old in replaced])
            writer.execute(INSERT, (lab, slot, dump(edits)))
        self._rows = {old: row for old, row in self._rows.items() if old not in replaced}
        self._rows[slot] = edits
