"""Run a notebook through papermill, on this interpreter, writing nothing of it to disk."""

import json
import logging
import math
import os
import re
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from queue import Empty
from typing import IO, Any, Literal

from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.channels import AsyncZMQSocketChannel
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import CellTimeoutError
from nbformat import NotebookNode
from papermill.engines import NBClientEngine
from papermill.execute import remove_error_markers
from papermill.log import logger
from papermill.parameterize import parameterize_notebook
from traitlets import Type

from workbench.reports import in_kernel
from workbench.reports.keys import KEYS_FILE

LOOK_EVERY_S = 0.5
Status = Literal[
    "completed",
    "pass",
    "fail",
    "undecided",
    "error",
    "crashed",
    "timed out",
    "kernel died",
    "stopped",
]
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
KERNEL_ARGUMENTS = (
    f"--ext={in_kernel.__name__}",
    "--InteractiveShell.xmode=Plain",
    "--InteractiveShell.colors=nocolor",
)
START_TIMEOUT_S = 180
ABOUT_A_KEY = re.compile(r"api.?key|credential|authenticat", re.I)
WHERE_KEYS_GO = (
    f"A timer or cron line takes its keys from ~/{KEYS_FILE}, and a GitHub workflow from the "
    "repository's secrets."
)
HOW_TO_RESUME = re.compile(r"; to resume, run again with name=.*")
"""That advice is for `run`. A report starts afresh, and its `--name` names the page."""


class WatchfulChannel(AsyncZMQSocketChannel):
    """nbclient answers an `Output` widget on the socket where it awaits the cell's reply.

    That send can use up ZeroMQ's one signal that the reply has come, and a single long wait would
    then never end.
    """

    async def get_msg(self, timeout: float | None = None) -> dict[str, Any]:  # type: ignore[override]  # noqa: ASYNC109
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            try:
                return await super().get_msg(max(0, min(LOOK_EVERY_S, deadline - time.monotonic())))
            except Empty:
                if time.monotonic() >= deadline:
                    raise


class WatchfulClient(AsyncKernelClient):
    shell_channel_class = Type(WatchfulChannel)


@dataclass(frozen=True)
class Execution:
    notebook: NotebookNode
    status: Status
    message: str
    found: list[dict[str, Any]]
    """What `in_kernel` says of each result and history."""
    loaded_keys: list[str]
    """The keys that the notebook put in its environment, as from a .env file."""


def execute(
    notebook: NotebookNode, values: Mapping[str, Any], folder: Path, timeout_s: float
) -> Execution:
    """The notebook runs in `folder`. However it ends, the outputs so far are returned."""
    notebook = _prepared(notebook, values)
    deadline = cache(lambda: time.monotonic() + timeout_s)  # it counts from the first cell
    logger.setLevel(logging.CRITICAL)  # it would print a failed cell, keys and all
    ending: tuple[Status, str] | None = None
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        findings = Path(scratch, "findings.json")
        try:
            NBClientEngine.execute_notebook(
                notebook,
                KERNEL["name"],
                progress_bar=False,
                start_timeout=START_TIMEOUT_S,
                timeout_func=lambda _: max(1, math.ceil(deadline() - time.monotonic())),
                kernel_manager_class=_manager(folder, findings, log),
                extra_arguments=list(KERNEL_ARGUMENTS),
                coalesce_streams=True,
            )
        except CellTimeoutError:
            ending = "timed out", f"{_where(notebook)} was still running after {timeout_s:g} s."
        except KeyboardInterrupt:
            ending = "stopped", f"{_where(notebook)} was interrupted."
        except RuntimeError as error:
            log.seek(0)
            said = log.read().decode(errors="replace").strip().splitlines()[-3:]
            lines = [line for line in said if "IPKernelApp] WARNING" not in line]
            ending = "kernel died", "\n".join([f"{_where(notebook)}: {error}", *lines])
        told = json.loads(findings.read_bytes()) if findings.exists() else {}
    status, message = ending or _ending(notebook, told)
    if status in ("error", "undecided") and ABOUT_A_KEY.search(message):
        message += f"\n{WHERE_KEYS_GO}"
    return Execution(notebook, status, message, told.get("found", []), told.get("loaded_keys", []))


def _prepared(notebook: NotebookNode, values: Mapping[str, Any]) -> NotebookNode:
    """An executed copy may be run again, without its earlier parameters and widgets."""
    notebook.metadata.update(kernelspec=KERNEL, papermill={})
    notebook.metadata.pop("widgets", None)
    notebook = remove_error_markers(notebook)
    notebook.cells = [
        cell
        for cell in notebook.cells
        if "injected-parameters" not in cell.metadata.setdefault("tags", [])
    ]
    return parameterize_notebook(notebook, dict(values)) if values else notebook


def _manager(folder: Path, findings: Path, log: IO[bytes]) -> type[AsyncKernelManager]:
    environment = os.environ | {
        in_kernel.FILE_VARIABLE: str(findings),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        "PLOTLY_RENDERER": "plotly_mimetype",
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
    }

    class Manager(AsyncKernelManager):
        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            # With no folders to look in, "python3" is this interpreter and no other.
            self.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
            self.client_factory = WatchfulClient
            # The kernel echoes what its subprocesses print, which must not reach a CI log.
            quiet = {"stdout": log, "stderr": log}
            await super().start_kernel(**options, **quiet, cwd=str(folder), env=environment)

    return Manager


def _started(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.metadata.papermill.get("start_time")]


def _where(notebook: NotebookNode) -> str:
    own = [cell for cell in _started(notebook) if "injected-parameters" not in cell.metadata.tags]
    return f"Cell {len(own)}" if own else "Before the first cell"


def _ending(notebook: NotebookNode, told: Mapping[str, Any]) -> tuple[Status, str]:
    reasons = "\n".join(f"- {reason}" for reason in told.get("reasons", ()))
    completed: tuple[Status, str] = told.get("gate") or "completed", reasons
    if not notebook.metadata.papermill["exception"]:
        return completed
    error = told.get("error") or {"name": "an error", "text": "", "is_message": False}
    name, text = error["name"], error["text"]
    if name == "GateError" or (name == "SystemExit" and text in ("", "0", "None")):
        return completed
    if error["is_message"]:
        return "error", HOW_TO_RESUME.sub(".", text)
    return "crashed", f"{_where(notebook)} raised {name}: {text}".removesuffix(": ")
