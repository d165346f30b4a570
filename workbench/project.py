"""Where the user's project is, and which commit it stands on."""

import os
import subprocess
from pathlib import Path

from workbench.records.trial import Commit

ROOT_MARKERS = (".git", "pyproject.toml")
StrPath = str | os.PathLike[str]


def project_root(start: StrPath | None = None) -> Path:
    """The nearest folder upward with `.git` or `pyproject.toml`; outside a project, `start`."""
    here = Path(start or Path.cwd()).resolve()
    for folder in (here, *here.parents):
        if any((folder / marker).exists() for marker in ROOT_MARKERS):
            return folder
    return here


def locate(path: StrPath) -> Path:
    """A file to read: under the current folder or, failing that, under the project's root.

    A notebook runs in `notebooks/`, yet names its files as the command line does.
    """
    given = Path(path).expanduser()
    if given.exists():
        return given
    rooted = project_root() / given
    return rooted if rooted.exists() else given


def name_in_project(path: StrPath) -> str:
    """A file's path from the project's root, less its suffix: the same in every checkout."""
    file, root = locate(path).resolve().with_suffix(""), project_root()
    return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()


def current_commit() -> Commit | None:
    """HEAD, and whether tracked files differ from it. None outside git or before any commit."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        status = subprocess.run(command, capture_output=True, check=True, timeout=30).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    lines = status.splitlines()
    sha = lines[0].removeprefix(b"# branch.oid ").decode()
    dirty = any(not line.startswith(b"#") for line in lines)
    return None if sha == "(initial)" else Commit(sha, dirty)
