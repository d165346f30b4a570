"""Where the user's project is, what it states, and which commit it stands on."""

import subprocess
import tomllib
from functools import lru_cache
from typing import Any

from workbench.records.endpoint import read_endpoints
from workbench.records.errors import InputError, refuse
from workbench.records.paths import StrPath, locate, project_root
from workbench.records.trial import Commit

__all__ = ["StrPath", "locate", "project_root"]


def name_in_project(path: StrPath) -> str:
    """A file's path from the project's root, less its suffix: the same in every checkout."""
    file, root = locate(path).resolve().with_suffix(""), project_root()
    return (file.relative_to(root) if file.is_relative_to(root) else file).as_posix()


def project_endpoints() -> dict[str, dict[str, Any]]:
    """By provider, what `[tool.workbench.endpoints]` in the project's pyproject.toml states."""
    try:
        return read_endpoints(endpoints_as_written())
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{project_root() / 'pyproject.toml'}: {error}") from None


def endpoints_as_written() -> object:
    path = project_root() / "pyproject.toml"
    return _endpoints_in(path.read_text("utf-8-sig", "replace")) if path.is_file() else {}


@lru_cache(maxsize=8)
def _endpoints_in(pyproject: str) -> object:
    """A slip must not send the calls to the provider unnoticed, so any other key is refused."""
    if "workbench" not in pyproject:
        return {}
    own = tomllib.loads(pyproject).get("tool", {}).get("workbench", {})
    refuse(
        f"tool.workbench.{key} is not known. Write endpoints." for key in own.keys() - {"endpoints"}
    )
    return own.get("endpoints", {})


def current_commit() -> Commit | None:
    """HEAD, and whether tracked files differ from it. None outside git or before any commit."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        status = subprocess.run(
            command, cwd=project_root(), capture_output=True, check=True, timeout=30
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    lines = status.splitlines()
    sha = lines[0].removeprefix(b"# branch.oid ").decode()
    dirty = any(not line.startswith(b"#") for line in lines)
    return None if sha == "(initial)" else Commit(sha, dirty)
