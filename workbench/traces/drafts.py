"""Draft cases that wait in the store, out of git, for someone to read and accept them."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from workbench.formats.cases.edits import append_cases
from workbench.formats.cases.reader import load_cases
from workbench.formats.json_text import to_json
from workbench.graders.suite import unchecked_cases
from workbench.project import StrPath, locate
from workbench.records.case import Case
from workbench.records.errors import InputError, refuse, suggest
from workbench.store.codec import dump
from workbench.store.database import Store, store_path
from workbench.traces import views
from workbench.traces.records import Draft

State = Literal["waiting", "accepted", "dismissed"]
Ids = str | Iterable[str] | None
MOST_PREVIEWED = 200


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


class Drafts:
    """Displaying or printing them is the preview. Only a previewed draft can be accepted."""

    def __init__(
        self,
        drafts: Iterable[Draft],
        store: StrPath | None,
        left_out: Mapping[str, int] | None = None,
    ) -> None:
        commonest_first = sorted(drafts, key=lambda draft: -len(draft.traces))
        self._waiting = {draft.id: draft for draft in commonest_first}
        self._store, self._left_out = store_path(store), left_out or {}
        self._previewed: set[str] = set()

    def accept(
        self,
        path: StrPath,
        ids: Ids = None,
        *,
        fill: Mapping[str, str] | None = None,
        **fields: Any,
    ) -> list[str]:
        """Add the previewed drafts, or some of them, to a case file. Returns their ids.

        `fill` puts test data in place of placeholders, as in `{"ORDER_1": "10417"}`. The other
        keywords, such as `must_call=` or `rubric=`, are set on each of the cases.
        """
        chosen = self._chosen(ids)
        if ids is None and self._previewed & self._waiting.keys():
            chosen = [draft for draft in chosen if draft.id in self._previewed]
        if any(draft.id not in self._previewed for draft in chosen):
            raise InputError(
                "No rule finds every name, so read the drafts before they go into a file that "
                "gets committed: display them, or print(drafts). Then accept them."
            )
        cases = [case.replace(**fields) for case in _filled([d.case for d in chosen], fill or {})]
        unchecked_cases(cases)  # refuses a check that cannot be built
        file = locate(path)
        present = {case.id for case in load_cases(file)} if _has_content(file) else set()
        if new := [case for case in cases if case.id not in present]:
            append_cases(file, new)
        return self._decide(chosen, "accepted")

    def dismiss(self, ids: Ids = None) -> list[str]:
        """Drop drafts for good: the same request will not be drafted again. Returns their ids."""
        return self._decide(self._chosen(ids), "dismissed")

    def _chosen(self, ids: Ids) -> list[Draft]:
        names = list(self._waiting if ids is None else [ids] if isinstance(ids, str) else ids)
        refuse(
            f"No draft {name!r} is waiting. {suggest(str(name), self._waiting)}"
            for name in names
            if name not in self._waiting
        )
        return [self._waiting[name] for name in dict.fromkeys(names)]

    def _decide(self, drafts: list[Draft], state: State) -> list[str]:
        ids = [draft.id for draft in drafts]
        with Store(self._store) as store:
            decide(store, ids, state)
        for draft_id in ids:
            del self._waiting[draft_id]
        return ids

    def _preview(self) -> views.Preview:
        shown = list(self)[:MOST_PREVIEWED]
        self._previewed.update(draft.id for draft in shown)
        return views.Preview(shown, len(self), self._left_out)

    def __len__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[Draft]:
        return iter(list(self._waiting.values()))

    def _repr_html_(self) -> str:
        return views.render_drafts(self._preview())

    def __repr__(self) -> str:
        return views.drafts_text(self._preview())


def load_drafts(*, store: StrPath | None = None) -> Drafts:
    """Every draft that is still waiting, the most often seen first."""
    if store is None and not store_path().exists():
        return Drafts([], store)
    with Store(store, create=False) as opened:
        return Drafts(read_drafts(opened, waiting=True).values(), store)


def _filled(cases: list[Case], fill: Mapping[str, str]) -> list[Case]:
    inputs = to_json([case.input for case in cases])
    values = {f"[{name.strip('[]')}]": to_json(str(value))[1:-1] for name, value in fill.items()}
    known = sorted(set(views.PLACEHOLDER.findall(inputs)))
    unknown = [name for name in values if name not in known] if cases else []
    refuse(f"No draft has {name}. {suggest(name, known)}" for name in unknown)
    filled = json.loads(views.PLACEHOLDER.sub(lambda m: values.get(m[0], m[0]), inputs))
    return [case.replace(input=asked) for case, asked in zip(cases, filled, strict=True)]


def _has_content(file: Path) -> bool:
    return bool(file.exists() and file.stat().st_size)
