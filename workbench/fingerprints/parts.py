"""What each kind of object's behaviour depends on, by name."""

from __future__ import annotations

import argparse
import functools
import importlib
import importlib.util
import re
import string
import sys
from collections.abc import Mapping
from contextlib import suppress
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from workbench.fingerprints.bytecode import Uses, uses_of
from workbench.records.case import Case
from workbench.user_code import is_library, is_users_class, is_users_module

Parts = Mapping[str, object]
OUR_DEFINITIONS = ("workbench.records.variant", "workbench.graders.base")
# Other libraries' objects hold connections and keys, which are no part of what an agent is.
HOLDS_A_PROMPT = re.compile(r"Prompt|Template|Message")
CACHED_FUNCTION = type(functools.cache(len))
WRAPPED = {
    staticmethod: "__func__",
    classmethod: "__func__",
    CACHED_FUNCTION: "__wrapped__",
    property: "fget",
    functools.cached_property: "func",
}


def parts_of(value: Any, uses: Uses) -> Parts:
    """`uses` gains what the code among the parts uses."""
    if isinstance(value, FunctionType):
        return _function_parts(value, uses)
    if isinstance(value, MethodType):
        return {"<function>": value.__func__, "<self>": value.__self__}
    if isinstance(value, BuiltinMethodType):
        return {"<self>": value.__self__}
    if isinstance(value, functools.partial):
        return {"<function>": value.func, "<arguments>": (value.args, value.keywords)}
    if type(value) in WRAPPED:
        return {"<function>": getattr(value, WRAPPED[type(value)])}
    if isinstance(value, type):
        return _class_parts(value) if is_users_class(value) else {}
    return _data_parts(value)


def _data_parts(value: Any) -> Parts:
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    if isinstance(value, (re.Pattern, string.Template)):
        return {"<text>": (getattr(value, "template", value.pattern), value.flags)}
    if isinstance(value, Case):
        return {"<case>": value.to_dict()}
    if library in ("numpy", "pandas") and hasattr(value, "shape"):
        return {"<data>": value.to_csv() if hasattr(value, "to_csv") else repr(value.tolist())}
    if library == "jinja2" and hasattr(value, "root_render_func"):
        return {"<text>": value.root_render_func.__code__}
    is_open = isinstance(value, (SimpleNamespace, argparse.Namespace)) or is_users_class(kind)
    if not (is_open or kind.__module__ in OUR_DEFINITIONS or HOLDS_A_PROMPT.search(kind.__name__)):
        return {}
    slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
    fields = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    for name, held in list(getattr(value, "__dict__", {}).items()):
        if not isinstance(getattr(kind, name, None), functools.cached_property):
            fields[name] = held
    return {"<class>": kind, **fields}


def _function_parts(function: FunctionType, uses: Uses) -> Parts:
    code = function.__code__
    cells = dict(zip(code.co_freevars, map(_contents, function.__closure__ or ()), strict=True))
    if is_library(code.co_filename):
        # A decorator from a library: the user's function is what it wraps or closes over.
        inner = {name: cell for name, cell in cells.items() if isinstance(cell, FunctionType)}
        overloads = tuple(getattr(function, "registry", {}).values())
        return {**inner, "<function>": getattr(function, "__wrapped__", None), "<more>": overloads}
    own, known = uses_of(code), function.__globals__
    uses.add(own)
    read = {name: known[name] for name in own.globals if name in known} | cells
    read |= {m.__name__: m for spec in own.imports if (m := _users_import(function, *spec))}
    defaults = (function.__defaults__, function.__kwdefaults__)
    members = _module_members(read, list(own.names))
    return {"<code>": code, "<defaults>": defaults, **vars(function), **read, **members}


def _users_import(function: FunctionType, name: str, dots: int) -> ModuleType | None:
    """One of the user's modules that the function imports, as it is about to do."""
    with suppress(Exception):  # it is not a module, or the call itself will meet the fault
        name = importlib.util.resolve_name(
            "." * dots + name, function.__globals__.get("__package__")
        )
        top = name.partition(".")[0]
        spec = None if top in sys.modules else importlib.util.find_spec(top)
        places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
        is_own = not any(map(is_library, places)) if spec else is_users_module(sys.modules[top])
        if is_own and top not in sys.builtin_module_names:
            return importlib.import_module(name)
    return None


def _module_members(read: Parts, names: list[str]) -> dict[str, object]:
    """What `prompts.SYSTEM` and `agent.tools.search` stand for, in the user's own modules."""
    members: dict[str, object] = {}
    modules = [value for value in read.values() if isinstance(value, ModuleType)]
    for module in modules:
        if is_users_module(module):
            for name in filter(vars(module).__contains__, names):
                member = members[f"{module.__name__}.{name}"] = vars(module)[name]
                if isinstance(member, ModuleType) and member not in modules:
                    modules.append(member)
    return members


def _class_parts(cls: type) -> Parts:
    members = {
        name: member
        for name, member in vars(cls).items()
        if not name.startswith(("__", "_abc")) or isinstance(member, FunctionType)
    }
    fields = vars(cls).get("__pydantic_fields__", {}).values()
    described = tuple((field.default, field.description) for field in fields)
    return {**members, "<doc>": cls.__doc__, "<fields>": described, "<bases>": cls.__bases__}


def _contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None
