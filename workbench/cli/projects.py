"""`demo`, `init` and `cases`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import workbench as wb
from workbench.cli.output import AsJson, StoreFile, complain, pairs_of, present, users_code

commands = typer.Typer()


@commands.command()
def demo(store: StoreFile = None, as_json: AsJson = False) -> None:
    """Compare two prompts on a small local model. It needs no key and costs nothing."""
    from workbench.formats.examples import EXAMPLES

    complain("Comparing two prompts on a local model. The first run downloads it (724 MB).")
    with users_code():
        # The packaged copy, since the project's own may since have been pointed at a paid model.
        experiment = wb.load_experiment(EXAMPLES / "data" / "tickets" / "experiment.yaml")
        result = experiment.run(store=store, budget_usd=0)
    present(result, as_json, wb.project_root() / "reports" / "demo.html")


@commands.command()
def init(folder: Annotated[Path, Argument(help="Where to lay the project out.")] = Path()) -> None:
    """Lay out a project with notebooks and example suites. It overwrites nothing."""
    from workbench.formats.examples import lay_out_project

    written, kept = lay_out_project(folder)
    print(f"Wrote {len(written)} files in {folder}" + (f", and kept {len(kept)}." if kept else "."))
    print("Next, in that folder: workbench demo, or jupyter lab notebooks/quickstart.ipynb")


@commands.command()
def cases(
    file: Annotated[Path, Argument(help="A file of cases.")],
    column: Annotated[
        list[str] | None, Option(metavar="HEADER=FIELD", help="What a column is. Repeatable.")
    ] = None,
    sheet: Annotated[str | None, Option(help="Which sheet of a workbook.")] = None,
) -> None:
    """Check a case file and show how it was read."""
    from workbench.formats.cases.reader import describe_reading
    from workbench.graders.suite import unchecked_cases
    from workbench.views.wording import count, listed, visible

    reading = describe_reading(file, columns=pairs_of("--column", column, "Ask=input"), sheet=sheet)
    print(visible(str(reading)))
    if unchecked := unchecked_cases(reading.cases):
        which = f"{count(len(unchecked), 'case')} ({visible(listed(unchecked))})"
        print(f"No check of their own, so they need the experiment's checks: {which}")
