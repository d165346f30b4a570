"""Files that run a check by themselves: for systemd, cron or git's pre-push."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from workbench.experiments.monitoring.agent_choice import chosen_agent
from workbench.formats.files import write_text
from workbench.monitoring.nightly import night_design
from workbench.records.errors import InputError, refuse
from workbench.records.hashing import digest
from workbench.records.secrets import Redactor, keys_in
from workbench.reports.keys import KEYS_FILE
from workbench.reports.subject import Subject, below
from workbench.store.database import store_path
from workbench.studies.estimate import estimate_design
from workbench.studies.experiment_file import load_experiment
from workbench.studies.running import Design

LONGEST_CRON_COMMAND = 990
# GitHub's own expressions use the usual braces.
TEMPLATES = Environment(
    loader=PackageLoader("workbench.reports"),
    variable_start_string="<<",
    variable_end_string=">>",
    undefined=StrictUndefined,
    keep_trailing_newline=True,
)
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


@dataclass(frozen=True)
class ScheduledReport:
    """A call of `workbench report`, from the project's `root`."""

    root: Path
    subject: Subject
    out: Path
    values: Mapping[str, str]
    values_file: Path | None
    at: str
    name: str | None
    night: Design | None

    def __post_init__(self) -> None:
        refuse(
            f"The parameter {name!r} holds a key, which would stand in the schedule's file. Let "
            "the notebook read it from the environment."
            for name, value in self.values.items()
            if any(keys_in(value, name)) or Redactor()(value) != value
        )
        if not all(word.isprintable() for word in (str(self.root), *self.arguments)):
            raise InputError(
                "A path or parameter holds a line break or a control code. Rename the path, or "
                "put the parameter in a file and pass -f."
            )

    @property
    def time(self) -> tuple[int, int]:
        if match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", self.at):
            return int(match[1]), int(match[2])
        raise InputError(f"--at is {self.at!r}. Give a time of day, such as 02:30.")

    @property
    def slug(self) -> str:
        return slug_of(self.subject.name)

    @property
    def store(self) -> Path:
        if self.night is None:
            return store_path()
        own = self.subject.values.get("store")
        return self.root / str(own) if own else store_path(self.night.options.store)

    @property
    def arguments(self) -> list[str]:
        words = ["report", self.path(self.subject.source), "--out", self.path(self.out)]
        words += [f"--name={self.name}"] if self.name else []
        words += ["-f", self.path(self.values_file)] if self.values_file else []
        return [*words, *(word for pair in self.values.items() for word in ("-p", *pair))]

    def path(self, path: Path) -> str:
        """Relative to the root where it lies below it, and never like an option."""
        text = str(below(self.root, path))
        return f"./{text}" if text.startswith("-") else text


def slug_of(name: str) -> str:
    """The name in plain letters, with a digest where that loses any of it."""
    plain = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:60]
    return name if plain == name else f"{plain or 'report'}-{digest(name)[:6]}"


def checked_night(subject: Subject) -> Design | None:
    """What the subject's experiment would run, once it has passed every check that is free."""
    if subject.experiment is None:
        return None
    experiment = load_experiment(subject.experiment)
    choices = (subject.values.get(key, "") for key in ("variant", "model", "system_file"))
    agent = chosen_agent(experiment, *choices)
    design = night_design(experiment.cases, agent, experiment.options)
    estimate_design(design)
    return design


def systemd(job: ScheduledReport) -> dict[str, str]:
    """One timer for each page. All of a user's units share one folder, whatever their project."""
    name = f"workbench-{job.slug}-{digest([str(job.root), job.path(job.out)])[:6]}"
    # systemd refuses quotes and the like in the program's own path, but not in an argument.
    program = [] if re.fullmatch(r"[\w/.+-]+", sys.executable) else ["/usr/bin/nice", "-n0"]
    words = [*program, sys.executable, "-m", "workbench", *job.arguments]
    fields = {
        "name": job.slug,
        "root": str(job.root).replace("%", "%%"),
        "keys": KEYS_FILE,
        "command": " ".join(map(_systemd_word, words)),
        "time": "{:02}:{:02}".format(*job.time),
    }
    return {f"{name}.{kind}": render(f"report.{kind}", fields) for kind in ("service", "timer")}


def _systemd_word(word: str) -> str:
    if re.fullmatch(r"[\w/.+-]+", word):
        return word
    escaped = re.sub(r'["\\]', r"\\\g<0>", word)
    doubled = escaped.replace("%", "%%").replace("$", "$$")
    return f'"{doubled}"'


def cron_line(job: ScheduledReport) -> str:
    keys = f'"$HOME/{KEYS_FILE}"'
    words = [sys.executable, "-m", "workbench", *job.arguments]
    command = (
        f"set -a; [ -f {keys} ] && . {keys}; "
        f"cd {_cron_word(str(job.root))} && {' '.join(map(_cron_word, words))}"
    )
    if len(command.encode()) > LONGEST_CRON_COMMAND:
        raise InputError(
            "The line is too long for cron. Put the parameters in a file, and pass -f."
        )
    hour, minute = job.time
    return f"{minute} {hour} * * * {command}"


def _cron_word(word: str) -> str:
    """Cron reads % as a line break, and some crons read two backslashes as one."""
    if "%" not in word and "\\" not in word:
        return shlex.quote(word)
    spelt = {"'": "'\"'\"'", "\\": "\\''", "%": "'\\%'"}
    return f"'{''.join(spelt.get(character, character) for character in word)}'"


def write_files(files: Mapping[str, str], folder: Path, *, force: bool) -> list[Path]:
    refuse(
        f"{folder / name} is there already, and differs. To replace it, add --force; to keep both, "
        "give this report a --name."
        for name, text in files.items()
        if not force and (folder / name).is_file() and (folder / name).read_bytes() != text.encode()
    )
    return [write_text(folder / name, text) for name, text in files.items()]


def render(template: str, fields: Mapping[str, object]) -> str:
    return TEMPLATES.get_template(template).render(fields)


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
