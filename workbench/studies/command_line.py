"""What the commands share: their common options, printing, and exit codes."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.records.errors import InputError

if TYPE_CHECKING:
    from workbench.studies.results import Result

EXIT_CODES = {"pass": 0, "fail": 1, "undecided": 3}
WRONG_CALL, INTERRUPTED = 2, 130

Several = list[str] | None
ExperimentFile = Annotated[Path, typer.Argument(help="A YAML file of cases, variants and checks.")]
RunName = Annotated[
    str | None, typer.Option(help="The run's name. Reuse it to resume, without paying twice.")
]
Budget = Annotated[
    float | None, typer.Option("--budget-usd", "--budget", help="The most to spend, in dollars.")
]
AsJson = Annotated[
    bool, typer.Option("--json", help="Print the findings as JSON, and nothing else.")
]
HtmlFile = Annotated[
    Path | None, typer.Option("--html", resolve_path=True, help="Write the report to this file.")
]
JunitFile = Annotated[
    Path | None, typer.Option("--junit", resolve_path=True, help="Write JUnit XML to this file.")
]
StoreFile = Annotated[
    Path | None, typer.Option("--store", help="The store. By default, data/results.db.")
]


def notify(message: str) -> None:
    """Print to standard error, which keeps standard output for the result."""
    from workbench.records.secrets import Redactor
    from workbench.views.wording import visible

    print(visible(Redactor()(message)), file=sys.stderr)


def pairs_of(option: str, given: list[str] | None, example: str) -> dict[str, str]:
    """The values of an option of the form A=B."""
    if unpaired := [pair for pair in given or () if "=" not in pair]:
        raise InputError(f"{option} {unpaired[0]} needs an equals sign, as in {example}.")
    return dict(pair.split("=", 1) for pair in given or ())


def print_json(data: Mapping[str, Any] | list[Any]) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


def print_found(found: Any, as_json: bool) -> None:
    """Print anything that has a `to_dict()`."""
    return print_json(found.to_dict()) if as_json else print(found)


@contextmanager
def users_code() -> Iterator[None]:
    """What an agent prints goes to standard error, and an interrupt says how to resume."""
    standard_output = os.dup(1)
    os.dup2(2, 1)  # for the programs that an agent starts
    try:
        with redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt as interrupt:
        notify(str(interrupt) or "Stopped.")
        raise typer.Exit(INTERRUPTED) from None
    finally:
        os.dup2(standard_output, 1)
        os.close(standard_output)


def present(result: Result, as_json: bool, html: Path | None, junit: Path | None = None) -> None:
    """Print the card or the JSON, and write the files even if the reader closes the pipe."""
    try:
        _print_result(result, as_json)
    finally:
        if html:
            notify(f"Report: {result.to_html(html)}")
        if junit:
            notify(f"JUnit: {result.to_junit(junit)}")


def _print_result(result: Result, as_json: bool) -> None:
    if as_json:
        return print_json(result.to_dict())
    from rich.console import Console

    from workbench.views.text import print_findings

    return print_findings(result.findings, Console(), in_a_shell=True)
