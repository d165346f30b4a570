"""The command line: parse, call, print.

Commands import what they need inside their bodies, so that `--help` is instant.
"""

from __future__ import annotations

import io
import sys

import typer

from workbench.cli import history, judges, projects, reports, studies, traces
from workbench.cli.output import WRONG_CALL, complain
from workbench.records.errors import WorkbenchError

app = typer.Typer(
    help="Should I ship this change to my agent? Exit codes: 0 the gate passed, 1 it failed, "
    "3 it is undecided, 2 the call or a file is wrong.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (projects, studies, judges, reports, history, traces):
    app.add_typer(group.commands)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a timer's locale may be ASCII
    try:
        app(prog_name="workbench")
    except WorkbenchError as error:
        complain(f"error: {error}")
        sys.exit(WRONG_CALL)
    except Exception:
        # Python's own exit code for a crash is 1, which would read as a failed gate.
        sys.excepthook(*sys.exc_info())
        sys.exit(WRONG_CALL)
    finally:
        sys.stdout = sys.stderr  # for whatever the user's code prints on its way out
