"""Cases to and from JSON. The bytes of their files are kept apart, once."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from workbench.records.case import Case
from workbench.records.files import File
from workbench.store.codec import dump
from workbench.store.database import AMONG, Store


def stored_fields(case: Case) -> dict[str, Any]:
    files = [
        {"path": str(file.origin), "media_type": file.media_type, "sha256": file.sha256}
        for file in case.files
    ]
    return case.to_dict() | ({"files": files} if files else {})


def insert_files(writer: sqlite3.Connection, cases: Iterable[Case]) -> None:
    files = {file.sha256: file.read_bytes() for case in cases for file in case.files}
    known = writer.execute(f"SELECT sha256 FROM files WHERE sha256 {AMONG}", [dump(list(files))])
    new = files.keys() - {sha256 for (sha256,) in known}
    writer.executemany("INSERT INTO files VALUES (?, ?)", ((key, files[key]) for key in new))


def stored_cases(store: Store, records: Sequence[dict[str, Any]]) -> list[Case]:
    """The cases that these `stored_fields` stand for."""
    named = {tuple(file.values()) for fields in records for file in fields.get("files", ())}
    sql = f"SELECT sha256, body FROM files WHERE sha256 {AMONG}"
    bodies = dict(store.query(sql, [dump([sha256 for *_, sha256 in named])])) if named else {}
    files = {key: File.kept(key[0], key[1], bodies[key[2]]) for key in named}
    for fields in records:
        if "files" in fields:
            fields["files"] = [files[tuple(file.values())] for file in fields["files"]]
    return [Case(**fields) for fields in records]
