"""`calibrate`, `export-review` and `import-labels`."""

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
    notify,
    pairs_of,
    print_found,
    print_json,
    users_code,
)

commands = typer.Typer()
StoredRun = Annotated[str, Argument(help="The name of a stored run.")]
Check = Annotated[str | None, Option(help="The check to label. By default, the whole answer.")]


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


@commands.command("export-review")
def export_review(
    run: StoredRun,
    path: Annotated[Path, Argument(help="The file to send: .html, .xlsx or .csv.")],
    passes: Annotated[int, Option(help="How many random passes to include.")] = 10,
    failures: Annotated[
        int | None, Option(help="How many random failures to include. By default, all.")
    ] = None,
    check: Check = None,
    instructions: Annotated[str, Option(help="What your colleague should look for.")] = "",
    show: Annotated[
        Several, Option(metavar="FIELD", help="Show this field of the cases too.")
    ] = None,
    store: StoreFile = None,
) -> None:
    """Write a page or a sheet on which a colleague labels a run's answers, blind."""
    written = wb.export_review(
        wb.load_run(run, store=store),
        path,
        passes=passes,
        failures=failures,
        check=check,
        instructions=instructions,
        show=show or (),
    )
    print(written)


@commands.command("import-labels")
def import_labels(
    run: StoredRun,
    files: Annotated[list[Path], Argument(help="What colleagues sent back, or tables of labels.")],
    reviewer: Annotated[
        str | None, Option(help="Whose labels these are, in place of the name in the file.")
    ] = None,
    check: Check = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Store labels on a run's answers, and show where people and the graders disagree."""
    from workbench.views.wording import count

    if reviewer and len(files) > 1:
        raise InputError("--reviewer would put every file under one name. Give it one file.")
    result = wb.load_run(run, store=store)
    for file in files:
        imported = wb.import_labels(result, file, check=check, reviewer=reviewer)
        notify(f"{file}: {count(imported, 'label')}.")
    print_found(wb.reviews(result, check=check), as_json)
