"""Fingerprints of Python callables, so that stored work is reused only where it still holds.

A fingerprint covers a function's code, the user's own functions and classes that it names, and
the data and prompt files that it reads. It leaves out line numbers, comments and the insides of
installed libraries. Nor do the code's own doings count as a change: a log that it only writes to
is left out, and the state that a run leaves behind stands for the state that it began with.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from workbench.fingerprints.walk import describe
from workbench.records.hashing import digest

_began_as: dict[str, str] = {}
_taken: ContextVar[list[tuple[tuple[object, ...], str]] | None] = ContextVar("taken", default=None)


def fingerprint(*things: object) -> str:
    """One digest for callables that work together, such as a variant's tools."""
    objects, files = describe(things)
    now = digest(objects)
    found = _began_as.get(now, now)
    if (taken := _taken.get()) is not None:
        taken.append((things, found))
    return digest([found, files])


@contextmanager
def remembering() -> Iterator[Callable[[], None]]:
    """Gives a function that forgives what the things fingerprinted here have since done.

    Call it only where the user cannot have run code in between.
    """
    taken: list[tuple[tuple[object, ...], str]] = []

    def forgive() -> None:
        for things, found in taken:
            _began_as[digest(describe(things)[0])] = found

    token = _taken.set(taken)
    try:
        yield forgive
    finally:
        _taken.reset(token)
