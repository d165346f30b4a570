"""A pre-push hook that runs the smoke tests."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from workbench.experiments.experiment_file import load_experiment
from workbench.formats.files import write_text
from workbench.records.errors import InputError

OPENING = """\
#!/bin/sh
# Written by `workbench hook`. Delete this file to remove it.
# A push that only deletes branches, or has nothing to send, needs no test.
grep -qv '^(delete)' || exit 0
"""
CLOSING = """\
status=$?
[ $status -eq 0 ] || echo "The smoke tests did not pass. To push anyway: git push --no-verify" >&2
exit $status
"""
COMMAND = re.compile(r".* -m workbench run .* (--tag=\S+|'--tag=.*')\n")


def install_hook(experiment: Path, tag: str) -> Path:
    """Only a hook that this wrote, and that nobody has edited since, is replaced."""
    load_experiment(experiment).select(tags=tag)
    top, common, hooks = (
        Path(_git(*asked)).resolve()
        for asked in (["--show-toplevel"], ["--git-common-dir"], ["--git-path", "hooks"])
    )
    # Git runs hooks from the top of the work tree, and each worktree has its own.
    file = f"./{os.path.relpath(experiment.resolve(), top)}"
    command = shlex.join([sys.executable, "-m", "workbench", "run", file, f"--tag={tag}"])
    path = hooks / "pre-push"
    remedy = f"It was left alone. Add this line to your pre-push hook:\n{command} || exit $?"
    if not hooks.is_relative_to(common) and not hooks.is_relative_to(top):
        raise InputError(f"core.hooksPath is {hooks}, which other repositories may use. {remedy}")
    if path.is_symlink() or (path.exists() and not _is_ours(path)):
        raise InputError(f"There is another hook at {path}. {remedy}")
    write_text(path, f"{OPENING}{command}\n{CLOSING}").chmod(0o755)
    return path


def _is_ours(path: Path) -> bool:
    text = path.read_text(encoding="utf-8", errors="replace")
    command = text.removeprefix(OPENING).removesuffix(CLOSING)
    return text == f"{OPENING}{command}{CLOSING}" and bool(COMMAND.fullmatch(command))


def _git(*asked: str) -> str:
    try:
        answer = subprocess.run(["git", "rev-parse", *asked], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        raise InputError("This is not a git repository. Run it in one, or git init.") from None
    return os.fsdecode(answer.stdout).removesuffix("\n")
