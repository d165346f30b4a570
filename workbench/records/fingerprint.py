"""Fingerprints of Python callables, so that stored work is reused only where it still holds.

A fingerprint covers a function's code, the user's own functions and classes that it names, and
the data that it reads from globals, closures and defaults. It leaves out line numbers, comments,
the insides of installed libraries, and state: the numbers and collections that the code itself
writes to, such as a call counter or a log, since those would make every run look like a new agent.
Where it is in doubt it covers too much, which costs a rerun and never gives a stale result.
"""

from __future__ import annotations

import dis
import enum
import functools
import os
import re
import string
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from workbench.records.case import Case
from workbench.records.hashing import digest

LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    f"{Path(__file__).parent.parent}{os.sep}",
    "<frozen",
)
LITERALS = (str, bytes, Number, type(None), PurePath, enum.Enum, date, time, timedelta, range)
MUTATORS = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "subtract"}
    | {"pop", "popleft", "popitem", "remove", "discard", "clear"}
)
READS_BY_NAME = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR"})
WRITES_BY_NAME = frozenset({"STORE_GLOBAL", "STORE_ATTR"})
WRITES_INTO = frozenset({"STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE"})
CONSTRUCTORS = frozenset({"__init__", "__post_init__", "model_post_init"})
OUR_DEFINITIONS = ("workbench.records.variant", "workbench.graders.base")
DEEPEST = 60


def fingerprint(*things: object) -> str:
    """One digest for callables that work together, such as a variant's tools."""
    survey = _Walk(_Uses())
    survey.describe(things)
    return digest(_Walk(survey.uses).describe(things))


@dataclass
class _Uses:
    """The names that the code writes to, and the texts that stand in it."""

    written: set[str] = field(default_factory=set)
    literals: set[str] = field(default_factory=set)


class _Walk:
    """Describes an object as plain data, and notes what its code uses."""

    def __init__(self, uses: _Uses) -> None:
        self.uses = uses
        self._seen: dict[int, tuple[int, object]] = {}

    def describe(self, value: Any, depth: int = 0) -> object:
        if isinstance(value, LITERALS):
            return repr(value)
        if depth > DEEPEST:
            return type(value).__qualname__
        if isinstance(value, (tuple, frozenset)):  # whether equal ones are shared is an accident
            return self._describe_new(value, depth + 1)
        if id(value) in self._seen:
            return ["seen", self._seen[id(value)][0]]
        self._seen[id(value)] = (len(self._seen), value)  # held, so that its id is not reused
        return self._describe_new(value, depth + 1)

    def _describe_new(self, value: Any, depth: int) -> object:
        if isinstance(value, (set, frozenset)):
            return sorted((self.describe(item, depth) for item in value), key=repr)
        if isinstance(value, (list, tuple)):
            return [self.describe(item, depth) for item in value]
        if isinstance(value, dict):
            return [self.describe(item, depth) for item in list(value.items())]
        if isinstance(value, CodeType):
            self.uses.literals.update(c for c in value.co_consts if isinstance(c, str))
            names = (value.co_names, value.co_varnames, value.co_exceptiontable)
            return [value.co_code.hex(), repr(names), self.describe(value.co_consts, depth)]
        label = getattr(value, "__name__", None) if _is_named(value) else type(value).__name__
        return [label, self._named(_parts(value, self.uses.written), depth)]

    def _named(self, parts: Mapping[str, object], depth: int) -> object:
        return [[name, self.describe(self._settled(name, parts[name]), depth)] for name in parts]

    def _settled(self, name: str, value: object) -> object:
        """The value, or as much of a piece of state as may be a prompt or the user's code."""
        if name.rpartition(".")[2] not in self.uses.written or isinstance(value, str):
            return value
        if isinstance(value, dict):
            spelt_out = (item for item in value.items() if item[0] in self.uses.literals)
            return tuple(item for item in spelt_out if isinstance(item[1], str))
        return value if _is_named(value) or _is_users(type(value)) else ()


def _is_named(value: object) -> bool:
    return isinstance(value, (FunctionType, type, ModuleType, type(len)))


def _parts(value: Any, state: set[str]) -> Mapping[str, object]:
    """What an object's behaviour depends on, by name."""
    if isinstance(value, FunctionType):
        return _function_parts(value, state)
    if isinstance(value, MethodType):
        return {"<function>": value.__func__, "<self>": value.__self__}
    if isinstance(value, functools.partial):
        return {"<function>": value.func, "<arguments>": (value.args, value.keywords)}
    if isinstance(value, (staticmethod, classmethod, type(functools.cache(len)))):
        return {"<function>": value.__wrapped__}
    if isinstance(value, property):
        return {"<function>": value.fget}
    if isinstance(value, type):
        return _class_parts(value) if _is_users(value) else {}
    return _data_parts(value)


def _data_parts(value: Any) -> Mapping[str, object]:
    if isinstance(value, (re.Pattern, string.Template)):
        return {"<text>": (getattr(value, "template", value.pattern), value.flags)}
    if type(value).__module__.partition(".")[0] in ("numpy", "pandas") and hasattr(value, "shape"):
        return {"<data>": value.to_csv() if hasattr(value, "to_csv") else repr(value.tolist())}
    if isinstance(value, Case):
        return {"<case>": value.to_dict()}
    if isinstance(value, SimpleNamespace) or _is_users(type(value)) or _is_ours(value):
        slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
        cached = {
            n for n, v in vars(type(value)).items() if isinstance(v, functools.cached_property)
        }
        fields = {n: v for n, v in getattr(value, "__dict__", {}).items() if n not in cached}
        return {"<class>": type(value), **fields, **slots}
    return {}


def _function_parts(function: FunctionType, state: set[str]) -> dict[str, object]:
    code = function.__code__
    cells = dict(zip(code.co_freevars, map(_contents, function.__closure__ or ()), strict=True))
    if _is_library(code.co_filename):
        # A decorator from a library: the user's function is what it wraps or closes over.
        inner = {name: cell for name, cell in cells.items() if isinstance(cell, FunctionType)}
        return {**inner, "<function>": getattr(function, "__wrapped__", None)}
    names, written = _names(code)
    state |= written
    read = {name: function.__globals__[name] for name in names if name in function.__globals__}
    read |= {name: sys.modules[name] for name in names if name not in read and _is_module(name)}
    read |= cells
    defaults = (function.__defaults__, function.__kwdefaults__)
    return {"<code>": code, "<defaults>": defaults, **read, **_module_members(read, names)}


def _module_members(read: Mapping[str, object], names: list[str]) -> dict[str, object]:
    """What `prompts.SYSTEM` and `agent.tools.search` stand for, in the user's own modules."""
    members: dict[str, object] = {}
    modules = [value for value in read.values() if isinstance(value, ModuleType)]
    for module in modules:
        if _is_users_module(module):
            for name in filter(vars(module).__contains__, names):
                member = members[f"{module.__name__}.{name}"] = vars(module)[name]
                if isinstance(member, ModuleType) and member not in modules:
                    modules.append(member)
    return members


def _class_parts(cls: type) -> dict[str, object]:
    members = {
        name: member
        for name, member in vars(cls).items()
        if not name.startswith(("__", "_abc")) or name in ("__call__", *CONSTRUCTORS)
    }
    return {**members, "<bases>": cls.__bases__}


@functools.lru_cache(maxsize=2048)
def _names(code: CodeType) -> tuple[list[str], set[str]]:
    """The names that the code uses, and those that it writes to."""
    used: dict[str, None] = {}
    written: set[str] = set()
    for block in _blocks(code):
        used |= dict.fromkeys(block.co_names)
        if block.co_name not in CONSTRUCTORS:
            written.update(_written(block))
    return list(used), written


def _blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)


def _written(code: CodeType) -> Iterator[str]:
    # The instructions of `self.log[key].append` all start at one place in the source, so the
    # last name loaded from that place is what a write there changes.
    loaded: defaultdict[object, list[str]] = defaultdict(list)
    for step in dis.get_instructions(code):
        where = step.positions and (step.positions.lineno, step.positions.col_offset)
        mutates = step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in MUTATORS
        if mutates or step.opname in WRITES_INTO:
            yield from loaded[where][-1:]
        elif step.opname in READS_BY_NAME:
            loaded[where].append(step.argval)
        elif step.opname in WRITES_BY_NAME or (
            step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        ):
            yield step.argval


def _contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _is_library(path: str) -> bool:
    return path.startswith(LIBRARY_FOLDERS) or "site-packages" in path or "dist-packages" in path


def _is_users_module(module: ModuleType) -> bool:
    if module.__name__ in sys.builtin_module_names:
        return False
    path = vars(module).get("__file__")
    return module.__name__ == "__main__" or not path or not _is_library(path)


def _is_module(name: str) -> bool:
    """Whether `name` is one of the user's modules, as in an import inside a function."""
    return name in sys.modules and _is_users_module(sys.modules[name])


def _is_users(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return module is None or _is_users_module(module)


def _is_ours(value: object) -> bool:
    """Such as a ready-made check or a variant that the user's function refers to."""
    return type(value).__module__ in OUR_DEFINITIONS
