"""`calibrate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import workbench as wb
from workbench.records.errors import InputError
from workbench.studies.command_line import (
    AsJson,
    Budget,
    Several,
    StoreFile,
    pairs_of,
    print_found,
    print_json,
    users_code,
)

commands = typer.Typer()


@commands.command()
def calibrate(
    labels: Annotated[Path, Argument(help="A file with columns human_label and judge_label.")],
    judge_labels: Annotated[
        Path | None, Argument(help="The judge's labels, if they are in a file of their own.")
    ] = None,
    by: Annotated[Several, Option(metavar="COLUMN", help="Report each value apart.")] = None,
    where: Annotated[Several, Option(metavar="COLUMN=VALUE", help="Only these rows.")] = None,
    column: Annotated[
        Several, Option(metavar="HEADER=FIELD", help="Which column is human, judge or id.")
    ] = None,
    judge: Annotated[
        Several,
        Option(help="Run this judge (a file or a ready-made name) on the labelled outputs."),
    ] = None,
    budget_usd: Budget = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Measure a judge against human labels. Without --judge it calls no model."""
    from workbench.graders.judges import from_entry
    from workbench.judging.agreement import agreement_by, side_by_side
    from workbench.judging.label_files import read_label_pairs
    from workbench.views.headline import Headline
    from workbench.views.sheet import Sheet, sheet_text

    if judge:
        if judge_labels or by or where or column:
            raise InputError("--judge takes one file, and no --by, --where or --column.")
        judges = [from_entry(entry, Path()) for entry in judge]
        with users_code():
            found = wb.calibrate(labels, *judges, budget_usd=budget_usd, store=store)
        return print_found(found, as_json)
    pairs = read_label_pairs(labels, judge_labels, pairs_of("--column", column, "gold=human"))
    groups = agreement_by(pairs.where(pairs_of("--where", where, "subset=dev")), by or ())
    if list(groups) == [""]:
        return print_found(groups[""], as_json)
    if as_json:
        return print_json({"groups": {name: group.to_dict() for name, group in groups.items()}})
    table, about = side_by_side(groups, "group"), f"{len(groups):,} groups in {labels}"
    return print(sheet_text(Sheet(Headline("plain", "AGREEMENT", about), listings=[table])))
