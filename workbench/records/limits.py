"""Stated limits on input, all well above real use, and what keeps large input quick."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MAX_FILE_BYTES = 512 * 1024 * 1024
MAX_NESTING = 100
MAX_VALUES = 1_000_000
MAX_BRACKETS = 10_000_000
MAX_OUTPUT_CHARS = 5_000_000
MAX_TRIALS = 10_000
MAX_USER_TURNS = 500
NEW_OBJECTS = 20_000
"""During a run, how many objects are made and kept between two looks for cycles."""
MANY_OBJECTS = 50_000


def longest_text(value: object) -> int:
    """The length of the longest string in JSON data."""
    if isinstance(value, (dict, list, tuple)):
        return max(
            map(longest_text, value.values() if isinstance(value, dict) else value), default=0
        )
    return len(value) if isinstance(value, str) else 0


def size_problem(value: object) -> str | None:
    """Why one record is too deep or too large to take. It ends on cycles and YAML alias bombs."""
    level, seen = [value], 0
    for _ in range(MAX_NESTING + 1):
        children: list[object] = []
        for item in level:
            if isinstance(item, (dict, list, tuple)):
                children += item.values() if isinstance(item, dict) else item
                if seen + len(children) > MAX_VALUES:
                    return f"it holds more than {MAX_VALUES:,} values"
        if not children:
            return None
        level, seen = children, seen + len(children)
    return f"it is nested more than {MAX_NESTING} levels deep"


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Trials in flight keep many objects alive, which the cycle collector would walk in vain."""
    usual = gc.get_threshold()
    is_ours = 0 < usual[0] < NEW_OBJECTS  # or it is off, or another run has seen to it
    if is_ours:
        gc.set_threshold(NEW_OBJECTS)
    try:
        yield
    finally:
        if is_ours:
            gc.set_threshold(*usual)


@contextmanager
def without_collection() -> Iterator[None]:
    """The cycle collector would take as long as the work itself, and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled and gc.get_count()[0] > MANY_OBJECTS:
            gc.freeze()  # and so they pass to the oldest generation without being walked
            gc.unfreeze()
        if was_enabled:
            gc.enable()
