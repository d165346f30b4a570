"""What the workbench raises. Each message names the cause and the remedy."""

from __future__ import annotations

import difflib
import importlib
import json
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

if TYPE_CHECKING:
    from importlib.metadata import Distribution

    from pydantic import ValidationError

MOST_PROBLEMS_LISTED = 10


class WorkbenchError(Exception):
    """The base of every error that is meant for the user's eyes."""


class InputError(WorkbenchError, ValueError):
    """A file, case, variant or option is wrong. Nothing has been paid for."""


class FatalError(WorkbenchError):
    """A fault that dooms every call, such as a bad key. Finished trials are kept."""


class LateInputError(FatalError, InputError):
    """An input is wrong in a way that only running the user's agent could show."""


class StoreError(FatalError):
    """The store cannot be opened or written."""


class BudgetReached(WorkbenchError):
    """The next call could pass the cap. A run stops here and returns what it has."""


class CallError(WorkbenchError):
    """One model or HTTP call failed for good. Its trial records that, and the run goes on."""


class ToolError(Exception):
    """Raise this in a tool for a failure that the model should see, and that is never an outage."""


class GateError(AssertionError):
    """`assert_passed()` found that the gate did not pass.

    Args:
        message: The reasons.
        gate: "fail" or "undecided".
    """

    def __init__(self, message: str, gate: str = "fail") -> None:
        super().__init__(message)
        self.gate = gate


def refuse(problems: Iterable[str]) -> None:
    """Raise one `InputError` for all the problems, so that one edit can mend them all."""
    listed = list(dict.fromkeys(problems))
    if len(listed) > MOST_PROBLEMS_LISTED:
        listed[MOST_PROBLEMS_LISTED:] = [f"... and {len(listed) - MOST_PROBLEMS_LISTED} more."]
    if listed:
        raise InputError("\n".join(listed))


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the closest known one, or the choices."""
    names = list(known)
    if close := difflib.get_close_matches(word, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names[:40])}." if names else "There are none to choose from."


def explain(error: ValidationError, fields: Iterable[str] = ()) -> str:
    """A pydantic error in the user's terms: the field, the bad value and what is wanted."""
    sentences: dict[str, str] = {}
    for problem in error.errors():
        field = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "missing":
            sentence = f"{field!r} is missing. Add it."
        elif problem["type"] == "extra_forbidden":
            sentence = f"{field!r} is not known. {suggest(field, fields)}"
        elif problem["type"] == "value_error":
            sentence = str(problem["ctx"]["error"])
        else:
            wanted = problem["msg"].replace("Input should", "it should")
            sentence = f"{field} is {problem['input']!r:.80}, but {wanted}."
        sentences.setdefault(field, sentence)
    return " ".join(sentences.values())


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the {extra!r} extra ({error.name} is not installed). Install it with:\n"
            f"{_install_command(extra)}"
        ) from None


def own_distribution() -> Distribution:
    from importlib.metadata import distribution

    return distribution("eval-workbench")


def own_origin() -> dict[str, Any]:
    """Where the workbench was installed from, as the installer recorded it."""
    return dict(json.loads(own_distribution().read_text("direct_url.json") or "{}"))


def git_requirement(extras: str) -> str:
    """The very commit that was installed, for a copy that came from git."""
    origin = own_origin()
    folder = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return f"eval-workbench{extras} @ git+{origin['url']}@{origin['vcs_info']['commit_id']}{folder}"


def _install_command(extra: str) -> str:
    """From wherever the workbench itself came, since it is not on PyPI."""
    origin = own_origin()
    source = origin.get("url", "").removeprefix("file://") or "."
    if "vcs_info" in origin:
        requirement = git_requirement(f"[{extra}]")
        return f'pip install "{requirement}"'
    editable = "-e " if origin.get("dir_info", {}).get("editable") else ""
    return f'pip install {editable}"{unquote(source)}[{extra}]"'
