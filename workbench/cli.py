"""The command line: parse, call, print.

Commands import what they need inside their bodies, so that `--help` is instant.
"""

import errno
import io
import os
import sys
import traceback

import typer

from workbench.judging import commands as judging
from workbench.lab import commands as lab
from workbench.monitoring import commands as monitoring
from workbench.records.errors import WorkbenchError
from workbench.reports import commands as reports
from workbench.studies import commands as studies
from workbench.studies.command_line import WRONG_CALL, notify
from workbench.traces import commands as traces

app = typer.Typer(
    help="Should I ship this change to my agent? Exit codes: 0 the gate passed, 1 it failed, "
    "3 it is undecided, 2 the call or a file is wrong.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (studies, lab, judging, reports, monitoring, traces):
    app.add_typer(group.commands)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a timer's locale may be ASCII
    try:
        try:
            app(prog_name="workbench")
        finally:
            sys.stdout.flush()
    except WorkbenchError as error:
        notify(f"error: {error}")
        sys.exit(WRONG_CALL)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE):
            notify(traceback.format_exc().rstrip())
        elif error.errno != errno.EPIPE:
            notify(f"error: the output could not be written: {error.strerror}. Free some space.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try again on its way out
        sys.exit(WRONG_CALL)
    except Exception:
        # Python's own exit code for a crash is 1, which would read as a failed gate.
        notify(traceback.format_exc().rstrip())
        sys.exit(WRONG_CALL)
    finally:
        sys.stdout = sys.stderr  # for whatever the user's code prints on its way out
