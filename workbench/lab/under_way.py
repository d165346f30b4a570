"""Background work by name. A cell that is run again makes a new widget, which must find it."""

from collections.abc import Hashable
from typing import Any, Protocol, TypeVar, cast

from workbench.engine.session import Job


class Work(Protocol):
    @property
    def job(self) -> Job[Any]: ...


W = TypeVar("W", bound=Work)
_latest: dict[tuple[type, Hashable], Work] = {}


def remember(key: Hashable, work: W) -> W:
    _latest[type(work), key] = work
    return work


def under_way(key: Hashable, kind: type[W]) -> W | None:
    work = _latest.get((kind, key))
    return cast(W, work) if work and not work.job.future.done() else None
