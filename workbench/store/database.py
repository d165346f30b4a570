"""Opening the store: where it lies, its migrations, and what to say when SQLite fails."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from workbench.project import StrPath, project_root
from workbench.records.errors import InputError, StoreError
from workbench.store.migrations import fill_in_run_facts

IN_MEMORY = ":memory:"
APPLICATION_ID = 0x57424E43  # "WBNC"
BUSY_SECONDS = 30
ROWS_AT_ONCE = 200
CACHE_KB = 32_000
"""At most. A large commit that outgrows the cache writes its pages several times."""
AMONG = "IN (SELECT value FROM json_each(?))"
"""Takes its values as one JSON list, so there may be any number of them."""
MIGRATIONS = sorted((Path(__file__).parent / "migrations").glob("*.sql"))
STEPS_IN_PYTHON = {6: fill_in_run_facts}
REMEDIES = {
    "SQLITE_FULL": "The disk is full. Free some space and run again under the same name.",
    "SQLITE_IOERR": "The disk may be full or failing. Mend that and run again under the same name.",
    "SQLITE_READONLY": "It is read-only. Make it and its folder writable, or choose another store.",
    "SQLITE_CANTOPEN": "It must be a file in a writable folder. Mend that or choose another store.",
    "SQLITE_BUSY": "Another program holds it locked. Close that and run again under the same name.",
    "SQLITE_NOTADB": "It is damaged or is not a store. It was left as it is; choose another store.",
    "SQLITE_CORRUPT": "It is damaged, and was left as it is. Choose another store, or rescue its "
    "rows with the sqlite3 shell's .recover.",
}


def store_path(store: StrPath | None = None) -> Path:
    """The given path, or `data/results.db` under the project's root."""
    if store is None:
        return project_root() / "data" / "results.db"
    return Path(IN_MEMORY) if store == IN_MEMORY else Path(store).expanduser().resolve()


def now() -> str:
    """The time as the store writes it: ISO 8601 in UTC, so that it sorts as text."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Store:
    """One connection, for one thread. The other modules of this package hold the queries."""

    def __init__(self, store: StrPath | None = None, *, create: bool = True) -> None:
        """Without `create`, the store must exist, and may be read-only."""
        self.path = store_path(store)
        self.is_on_disk = str(self.path) != IN_MEMORY
        if not create and not self.path.exists():
            raise InputError(f"There is no store at {self.path}. Run something first, or name one.")
        with self._explained():
            if self.is_on_disk:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            is_writable = create or all(
                os.access(p, os.W_OK) for p in (self.path, self.path.parent)
            )
            self._connection = _connect(self.path if is_writable else _read_only(self.path))
            try:
                self._prepare() if is_writable else self._prepare_to_read()
            except BaseException:
                self._connection.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """One statement. Outside a transaction, what it writes is committed at once."""
        with self._explained():
            return self._connection.execute(sql, parameters).fetchall()

    def query_in_parts(self, sql: str, parameters: Sequence[Any]) -> Iterator[list[Any]]:
        """For very many rows, which are then never all in memory."""
        with self._explained(), closing(self._connection.execute(sql, parameters)) as cursor:
            while rows := cursor.fetchmany(ROWS_AT_ONCE):
                yield rows

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Everything written inside is committed together, or not at all."""
        with self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def try_lock(self, purpose: str) -> ExitStack | None:
        """A held lock, which the system frees if this process dies; None if another has it."""
        lock, held = self._lock(purpose), ExitStack()
        with self._explained(), suppress(Timeout):
            lock.acquire(timeout=0)
            held.callback(lock.release)
            held.callback(_remove, Path(lock.lock_file))
            return held
        return None

    def shrink(self) -> None:
        """Give the room of deleted rows back, and remove the locks that nobody holds."""
        self.query("VACUUM")
        self.query("PRAGMA wal_checkpoint(TRUNCATE)")
        for file in Path(f"{self.path}-locks").glob("*"):
            if held := self.try_lock(file.name):
                held.close()

    def _lock(self, purpose: str) -> FileLock:
        return FileLock(Path(f"{self.path}-locks", purpose))

    def _prepare(self) -> None:
        if self._version() < len(MIGRATIONS):
            if self.is_on_disk:
                # Switching to WAL fails at once, without waiting, if another process is at it.
                with self._lock("migrate"):
                    self._connection.execute("PRAGMA journal_mode = WAL")
                    self._migrate()
                    _keep_out_of_git(self.path)
            else:
                self._migrate()
        # In WAL mode this survives a killed process, and spares a disk flush on each trial.
        self._connection.execute("PRAGMA synchronous = NORMAL")
        self._connection.execute(f"PRAGMA cache_size = -{CACHE_KB}")

    def _prepare_to_read(self) -> None:
        """An older format is brought up to date in a temporary copy."""
        if self._version() < len(MIGRATIONS):
            with closing(self._connection) as original:
                self._connection = _connect("")
                original.backup(self._connection)
            self._migrate()
        self._connection.execute("PRAGMA query_only = ON")

    def _version(self) -> int:
        version, application, tables = self._connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if tables and application != APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database. Choose another store.")
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self.path} was written by a newer workbench (format {version}; this one reads "
                f"up to {len(MIGRATIONS)}). Upgrade the workbench. The store was left as it is."
            )
        return int(version)

    def _migrate(self) -> None:
        done = self._version()
        for version, script in enumerate(MIGRATIONS[done:], done + 1):
            with self._connection as writer:
                writer.executescript(f"BEGIN IMMEDIATE; {script.read_text(encoding='utf-8')}")
                if version in STEPS_IN_PYTHON:
                    STEPS_IN_PYTHON[version](writer)
                writer.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                writer.execute(f"PRAGMA user_version = {version}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            code = getattr(error, "sqlite_errorname", "SQLITE_CANTOPEN")
            remedy = REMEDIES.get("_".join(code.split("_")[:2]), "")
            raise StoreError(f"Cannot use the store {self.path}: {error}. {remedy}") from error


def _connect(target: Path | str) -> sqlite3.Connection:
    is_uri = isinstance(target, str)
    return sqlite3.connect(target, timeout=BUSY_SECONDS, isolation_level=None, uri=is_uri)


def _read_only(path: Path) -> str:
    """Without its log beside it, a store in WAL mode opens only if it is declared unchanging."""
    return f"{path.as_uri()}?{'mode=ro' if Path(f'{path}-wal').exists() else 'immutable=1'}"


def _keep_out_of_git(path: Path) -> None:
    """Transcripts may hold customers' words, so no `git add .` should pick the store up."""
    ignore = path.with_name(".gitignore")
    pattern = "/" + "".join(f"\\{c}" if c in "[]*?\\" else c for c in path.name) + "*"
    if not ignore.exists():
        ignore.write_text(f"/.gitignore\n{pattern}\n", encoding="utf-8")
    elif pattern.encode() not in ignore.read_bytes().splitlines():
        with ignore.open("a", encoding="utf-8") as lines:
            lines.write(f"\n{pattern}\n")


def _remove(lock_file: Path) -> None:
    with suppress(OSError):  # Windows removes it on release
        lock_file.unlink()
