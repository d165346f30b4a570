"""`report`, `schedule` and `hook`."""

from __future__ import annotations

import shlex
import signal
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from workbench.project import locate, project_root
from workbench.records.errors import InputError
from workbench.studies.command_line import (
    AsJson,
    ExperimentFile,
    Several,
    notify,
    print_json,
    users_code,
)

if TYPE_CHECKING:
    from workbench.reports.subject import Subject

commands = typer.Typer()
DEFAULT_TIMEOUT_S = 4 * 3600

Source = Annotated[
    Path, Argument(help="An experiment file, for its nightly check; or any Python notebook.")
]
Name = Annotated[
    str | None, Option(help="The report's name. By default, it is named after the file.")
]
OutFolder = Annotated[
    Path | None, Option("--out", help="The folder for reports. By default, reports/.")
]
Values = Annotated[
    list[str] | None,
    Option("-p", "--parameter", metavar="NAME VALUE", help="Set a parameter. Repeatable."),
]
ValuesFile = Annotated[
    Path | None, Option("-f", "--parameters-file", help="Parameters in YAML or JSON.")
]


class Scheduler(StrEnum):
    systemd = "systemd"
    cron = "cron"
    github = "github"


class TakesPairs(TyperCommand):
    """Joins `-p NAME VALUE` into one word, as typer has no repeatable option of two."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words, joined = iter(args), []
        for word in words:
            if word not in ("-p", "--parameter"):
                joined.append(word)
                continue
            name = next(words, "")
            value = [] if "=" in name else [next(words, None)]
            if None in value:
                raise InputError(f"-p {name} has no value. Write -p NAME VALUE.")
            joined.append("=".join(["--parameter", name, *map(str, value)]))
        return super().parse_args(ctx, joined)


def _pairs(values: list[str] | None) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in values or ())


def _subject(
    source: Path, values: list[str] | None, values_file: Path | None, name: str | None
) -> Subject:
    from workbench.reports.subject import read_values, subject_of

    return subject_of(locate(source), read_values(values_file) | _pairs(values), name)


@commands.command(cls=TakesPairs)
def report(
    source: Source,
    out: OutFolder = None,
    name: Name = None,
    values: Values = None,
    values_file: ValuesFile = None,
    timeout: Annotated[
        float, Option(min=1, help="Seconds for the whole notebook.")
    ] = DEFAULT_TIMEOUT_S,
    show_code: Annotated[bool, Option("--show-code", help="Put the code on the page.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run a nightly check or a notebook, and write an offline page with summaries."""
    from workbench.reports.page import HEADLINES
    from workbench.reports.report import REPORTS, make_report
    from workbench.views.wording import visible

    # A scheduler's stop, like Ctrl-C, must end the kernel's spending and leave a page.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    made = make_report(
        _subject(source, values, values_file, name),
        (out or project_root() / REPORTS).expanduser(),
        timeout_s=timeout,
        show_code=show_code,
    )
    summary = made.summary
    if as_json:
        print_json(summary)
    else:
        said = summary["message"] or made.headline
        print(visible(f"{HEADLINES[summary['status']][1]}.\n{said}".strip()))
    notify(f"Report: {made.page}")
    notify(f"Index: {made.index}" if made.index else "index.html is not ours, so it was left.")
    raise typer.Exit(summary["exit_code"])


@commands.command(cls=TakesPairs)
def schedule(
    source: Source,
    scheduler: Annotated[Scheduler, Option("--for", help="What runs it.")] = Scheduler.systemd,
    at: Annotated[str, Option(help="The time of day: local, or UTC on GitHub.")] = "02:30",
    to: Annotated[
        Path | None, Option(help="Where to write. By default, schedules/ or .github/workflows/.")
    ] = None,
    out: OutFolder = None,
    name: Name = None,
    values: Values = None,
    values_file: ValuesFile = None,
    env: Annotated[
        Several, Option(metavar="NAME", help="A variable that your own code reads. Repeatable.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace files that differ.")] = False,
) -> None:
    """Write a systemd timer, a cron line or a GitHub workflow that makes a report every day."""
    from workbench.reports import schedule as files
    from workbench.reports.keys import KEYS_FILE
    from workbench.reports.needs import needs_of
    from workbench.reports.workflow import secret_for, write_workflow
    from workbench.views.wording import count

    root = project_root()
    given = locate(values_file) if values_file else None
    subject = _subject(source, values, values_file, name)
    with users_code():
        night = files.checked_night(subject)
        needs = needs_of(subject.experiment, night, env or [])
    job = files.ScheduledReport(
        root, subject, out or root / "reports", _pairs(values), given, at, name, night
    )
    if night and subject.experiment:
        notify(
            f"Each night: {night.variants[0].name} of {job.path(subject.experiment)}, on "
            f"{count(len(night.cases), 'case')}. The page: {job.path(job.out)}/{subject.name}.html"
        )
    on_github = scheduler == Scheduler.github
    place = "the repository's secrets" if on_github else f"~/{KEYS_FILE}, as NAME=value"
    needed = ", ".join(map(secret_for if on_github else str, sorted(needs.variables)))
    if needed:
        notify(f"Add to {place}: {needed}.")
    notify(
        f"Optional in {place}: {', '.join(sorted(needs.optional))}. If your own code reads "
        "other variables, name each with --env."
    )
    if scheduler == Scheduler.cron:
        line = files.cron_line(job)
        if to:
            files.write_files({f"workbench-{job.slug}.cron": f"{line}\n"}, to, force=force)
        print(line)
        return notify("Add this line with crontab -e.")
    if on_github:
        written = write_workflow(job, needs, to, force)
        advice = "Commit what was written, and push it to the default branch."
    else:
        written = files.write_files(files.systemd(job), to or root / "schedules", force=force)
        service, timer = (shlex.quote(str(path.resolve())) for path in written)
        advice = (
            f"To start it:\n  systemctl --user link {service}\n"
            f"  systemctl --user enable --now {timer}\n  loginctl enable-linger"
        )
    print("\n".join(map(str, written)))
    return notify(advice)


@commands.command()
def hook(
    experiment: ExperimentFile,
    tag: Annotated[str, Option(help="The cases to run before a push.")] = "smoke",
) -> None:
    """Install a pre-push hook that runs the smoke tests. It never overwrites another hook."""
    from workbench.reports.schedule import install_hook

    print(f"Installed {install_hook(locate(experiment), tag)}")
