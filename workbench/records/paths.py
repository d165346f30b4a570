"""Where the user's project is, and which file a relative path means."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

ROOT_MARKERS = (".git", "pyproject.toml")
StrPath = str | os.PathLike[str]
_held_root: ContextVar[Path | None] = ContextVar("held_root", default=None)


def project_root(start: StrPath | None = None) -> Path:
    """The project's folder: the nearest one upward that has `.git` or `pyproject.toml`.

    Args:
        start: Where to start looking; by default the current folder. Outside any project, this
            folder is returned.
    """
    if not start and (held := _held_root.get()):
        return held
    here = Path(start or Path.cwd()).resolve()
    for folder in (here, *here.parents):
        if any((folder / marker).exists() for marker in ROOT_MARKERS):
            return folder
    return here


@contextmanager
def holding_root(root: Path) -> Iterator[None]:
    """Within this, and in the work that it starts, the current folder cannot move the project."""
    token = _held_root.set(root)
    try:
        yield
    finally:
        _held_root.reset(token)


def locate(path: StrPath) -> Path:
    """A file to read: under the current folder or, failing that, under the project's root.

    A notebook runs in `notebooks/`, yet names its files as the command line does.
    """
    given = Path(path).expanduser()
    if given.exists():
        return given
    rooted = project_root() / given
    return rooted if rooted.exists() else given
