"""Which names a function's code reads, writes to and imports."""

from __future__ import annotations

import dis
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType

MUTATORS = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "subtract"}
    | {"pop", "popleft", "popitem", "remove", "discard", "clear"}
)
GIVE_NOTHING_BACK = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "clear"}
)
GLOBAL_READS = frozenset({"LOAD_GLOBAL", "LOAD_NAME"})
READS = GLOBAL_READS | {"LOAD_DEREF", "LOAD_ATTR"}
ASSIGNMENTS = frozenset({"STORE_GLOBAL", "STORE_ATTR", "STORE_DEREF"})
WRITES_INTO = frozenset({"STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE"})


@dataclass
class Uses:
    globals: dict[str, None] = field(default_factory=dict)
    names: dict[str, None] = field(default_factory=dict)
    """Attributes too."""
    imports: dict[tuple[str, int], None] = field(default_factory=dict)
    """Each module, with its number of leading dots."""
    reads: Counter[str] = field(default_factory=Counter)
    """Loads that do more than lead to a write."""
    changed: set[str] = field(default_factory=set)
    """Collections that are changed in place, and counters."""

    def add(self, other: Uses) -> None:
        self.names |= other.names
        self.reads += other.reads
        self.changed |= other.changed


@lru_cache(maxsize=2048)
def uses_of(code: CodeType) -> Uses:
    uses = Uses()
    for block in _blocks(code):
        uses.names |= dict.fromkeys(block.co_names)
        _note(list(dis.get_instructions(block)), uses)
    return uses


def _blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)


def _note(steps: list[dis.Instruction], uses: Uses) -> None:
    # The instructions of `self.log[key].append` or `calls += 1` all start at one place in the
    # source, so the last name loaded from that place is what a write there changes.
    loaded: defaultdict[object, list[str]] = defaultdict(list)
    for index, step in enumerate(steps):
        chain = loaded[step.positions and (step.positions.lineno, step.positions.col_offset)]
        mutates = step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in MUTATORS
        counts = step.opname in ASSIGNMENTS and chain[-1:] == [step.argval]
        if chain and (mutates or counts or step.opname in WRITES_INTO):
            uses.changed.add(chain[-1])
            uses.reads[chain[-1]] -= not mutates or step.argval in GIVE_NOTHING_BACK
        elif step.opname in READS:
            chain.append(step.argval)
            uses.reads[step.argval] += 1
            if step.opname in GLOBAL_READS:
                uses.globals[step.argval] = None
        elif step.opname == "IMPORT_NAME":
            earlier = [other for other in steps[:index] if other.opname != "EXTENDED_ARG"]
            dots, members = earlier[-2].argval, earlier[-1].argval or ()
            names = [step.argval, *(f"{step.argval}.{member}".lstrip(".") for member in members)]
            uses.imports |= dict.fromkeys((name, dots) for name in names)
