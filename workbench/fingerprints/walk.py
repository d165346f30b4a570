"""An object, and all that it depends on, as plain data."""

from __future__ import annotations

import enum
import hashlib
import os
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from numbers import Number
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from workbench.fingerprints.bytecode import Uses
from workbench.fingerprints.parts import parts_of
from workbench.user_code import is_users_class

LITERALS = (str, bytes, Number, type(None), PurePath, enum.Enum, date, time, timedelta, range)
COLLECTIONS = (list, tuple, set, frozenset, deque, Mapping)
NAMED = (FunctionType, BuiltinFunctionType, type, ModuleType)
DEEPEST = 60
TEXT_FILES = (
    ".txt",
    ".md",
    ".j2",
    ".jinja",
    ".jinja2",
    ".prompt",
    ".yaml",
    ".yml",
    ".json",
    ".csv",
)
LARGEST_FILE = 20_000_000
FILE_READS = {"read", "read_text", "read_bytes", "readlines", "load", "safe_load", "read_csv"}
FILE_WRITES = {"write", "write_text", "write_bytes", "writelines", "dump", "print", "to_csv"}


def describe(things: object) -> tuple[object, list[str]]:
    """The objects, and the files that they read."""
    # It walks twice, since what is state shows only once all the code has been seen.
    uses = Uses()
    _Walk(Uses(), uses).describe(things)
    walk = _Walk(uses, Uses())
    described = walk.describe(things)
    # Where the code writes files too, one that it names may be its own log.
    only_reads = FILE_READS & uses.names.keys() and not FILE_WRITES & uses.names.keys()
    return described, sorted(_file_digests(walk.files, walk.folders)) if only_reads else []


class _Walk:
    def __init__(self, known: Uses, found: Uses) -> None:
        self._known, self._found = known, found
        self._seen: dict[int, tuple[int, object]] = {}
        self.files: set[str] = set()
        self.folders = {Path()}
        """Where a file that is named without its folder may lie."""

    def describe(self, value: Any, depth: int = 0) -> object:
        if isinstance(value, LITERALS):
            return self._literal(value, depth)
        if depth > DEEPEST or value is os.environ:
            return type(value).__qualname__
        if isinstance(value, (tuple, frozenset)):  # whether equal ones are shared is an accident
            return self._describe_new(value, depth + 1)
        if id(value) in self._seen:
            return ["seen", self._seen[id(value)][0]]
        self._seen[id(value)] = (len(self._seen), value)  # held, so that its id is not reused
        return self._describe_new(value, depth + 1)

    def _literal(self, value: object, depth: int) -> object:
        if isinstance(value, (str, PurePath)) and str(value).endswith(TEXT_FILES):
            self.files.add(str(value))
        elif isinstance(value, PurePath):
            self.folders.add(Path(value))
        if isinstance(value, enum.Enum):
            return [repr(value), self.describe(type(value), depth + 1)]
        return repr(value)

    def _describe_new(self, value: Any, depth: int) -> object:
        if isinstance(value, CodeType):
            self.folders.add(Path(value.co_filename).parent)
            names = (value.co_names, value.co_varnames, value.co_exceptiontable)
            return [value.co_code.hex(), repr(names), self.describe(value.co_consts, depth)]
        items = [self.describe(item, depth) for item in _items(value)]
        if isinstance(value, COLLECTIONS) and not is_users_class(type(value)):
            return items
        parts = parts_of(value, self._found)
        label = value.__name__ if isinstance(value, NAMED) else type(value).__name__
        return [
            label,
            items,
            [[n, self.describe(self._settled(n, parts[n]), depth)] for n in parts],
        ]

    def _settled(self, name: str, value: object) -> object:
        """Of state that the code changes, only the text that it also reads."""
        name = name.rpartition(".")[2]
        if name not in self._known.changed or not isinstance(value, (*COLLECTIONS, Number)):
            return value
        return _text_in(value, DEEPEST // 6) if self._known.reads[name] > 0 else ()


def _items(value: Any) -> list[Any]:
    """A snapshot, in an order that is the same in every process."""
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    if isinstance(value, Mapping):
        return list(value.items())
    return list(value) if isinstance(value, COLLECTIONS) else []


def _text_in(value: Any, depth: int) -> object:
    if isinstance(value, (str, *NAMED)):
        return value
    if not depth:
        return ()
    if isinstance(value, Mapping):
        return tuple((k, text) for k, v in _items(value) if (text := _text_in(v, depth - 1)) != ())
    return tuple(text for item in _items(value) if (text := _text_in(item, depth - 1)) != ())


def _file_digests(names: set[str], folders: set[Path]) -> set[str]:
    digests = set()
    for path in {folder / name for name in names for folder in folders}:
        with suppress(OSError, ValueError):
            if path.is_file() and path.stat().st_size <= LARGEST_FILE:
                digests.add(f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}")
    return digests
