"""`run`, `analyze`, `show`, `accept`, `demo`, `init` and `cases`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import workbench as wb
from workbench.records.errors import InputError
from workbench.studies.command_line import (
    EXIT_CODES,
    AsJson,
    Budget,
    ExperimentFile,
    HtmlFile,
    JunitFile,
    RunName,
    Several,
    StoreFile,
    notify,
    pairs_of,
    present,
    print_found,
    users_code,
)

commands = typer.Typer()


@commands.command()
def run(
    experiment: ExperimentFile,
    tag: Annotated[Several, Option(help="Only cases with this tag. Repeatable.")] = None,
    split: Annotated[Several, Option(help="Only cases in this split. Repeatable.")] = None,
    case: Annotated[Several, Option(help="Only the case with this id. Repeatable.")] = None,
    name: RunName = None,
    trials: Annotated[
        str | None,
        Option(help="How many trials of each case, or 'auto' to go on until there is a decision."),
    ] = None,
    budget_usd: Budget = None,
    concurrency: Annotated[int | None, Option(help="The most trials at once.")] = None,
    batch: Annotated[bool, Option("--batch", help="Use Message Batches, at half price.")] = False,
    regressions: Annotated[
        bool, Option("--regressions", help="Only check that what passed still passes.")
    ] = False,
    retry_errors: Annotated[
        bool, Option("--retry-errors", help="With --name, run only the trials that were errors.")
    ] = False,
    confirm: Annotated[
        bool,
        Option("--confirm", help="Go on until there is a decision; with --name, from that run."),
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate calls and cost only.")] = False,
    store: StoreFile = None,
    as_json: AsJson = False,
    html: HtmlFile = None,
    junit: JunitFile = None,
) -> None:
    """Run an experiment file and print the decision card."""
    from workbench.studies.estimate import estimate_design
    from workbench.studies.loading import to_confirm
    from workbench.studies.results import conduct

    given = {"name": name, "trials": trials, "store": store, "batch": batch or None}
    limits = {
        "budget_usd": budget_usd,
        "concurrency": concurrency,
        "retry_errors": retry_errors or None,
    }
    options: Any = {key: value for key, value in (given | limits).items() if value is not None}
    with users_code():
        chosen = wb.load_experiment(experiment).select(tags=tag, split=split, ids=case)
        design = chosen.design(options, "regressions" if regressions else None)
        design = to_confirm(design) if confirm else design
        result = None if dry_run else conduct(design)
    if result is None:
        return print_found(estimate_design(design), as_json)
    present(result, as_json, html, junit)
    raise typer.Exit(EXIT_CODES[result.gate])


@commands.command()
def analyze(
    trials: Annotated[list[Path], Argument(help="Files of results recorded elsewhere.")],
    baseline: Annotated[str | None, Option(help="The variant to compare the others with.")] = None,
    candidate: Annotated[Several, Option(help="Compare only this variant. Repeatable.")] = None,
    column: Annotated[
        Several, Option(metavar="HEADER=FIELD", help="What a column is, as in ok=passed.")
    ] = None,
    margin: Annotated[
        float | None,
        Option(help="The largest loss in pass rate that is still no worse. By default, 0.05."),
    ] = None,
    as_json: AsJson = False,
    html: HtmlFile = None,
    junit: JunitFile = None,
) -> None:
    """Analyse recorded results. With no baseline it only summarises, and exits 0."""
    if baseline is None and (candidate or margin):
        raise InputError("--candidate and --margin are for a comparison. Add --baseline NAME.")
    if clash := {html, junit} & {path.resolve() for path in trials}:
        raise InputError(f"The report would overwrite {clash.pop()}. Name another file.")
    recorded = wb.load_trials(trials, columns=pairs_of("--column", column, "ok=passed"))
    if baseline is None:
        return present(recorded, as_json, html, junit)
    options: Any = {} if margin is None else {"margin": margin}
    result = recorded.compare(baseline, *candidate or (), **options)
    present(result, as_json, html, junit)
    raise typer.Exit(EXIT_CODES[result.gate])


@commands.command()
def show(
    name: Annotated[str, Argument(help="The name of a stored run.")],
    against: Annotated[str | None, Option(help="The baseline: a stored run, or 'pinned'.")] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
    html: HtmlFile = None,
    junit: JunitFile = None,
) -> None:
    """Show a stored run, or compare it with another. Calls no model."""
    result = (
        wb.compare_runs(against, name, store=store) if against else wb.load_run(name, store=store)
    )
    present(result, as_json, html, junit)
    raise typer.Exit(EXIT_CODES[result.gate])


@commands.command()
def accept(
    name: Annotated[str, Argument(help="The name of a stored comparison or night.")],
    case: Annotated[list[str], Argument(help="The ids of the cases that regressed in it.")],
    reason: Annotated[str, Option(help="Why the loss is accepted.")],
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Let a known regression through the gate, and show the run again. Calls no model."""
    from workbench.studies.accepting import where_kept

    result = wb.load_run(name, store=store)
    if not isinstance(result, wb.Comparison):
        raise InputError(
            f"{name!r} has no baseline, so nothing regressed in it. Name a comparison."
        )
    for case_id in case:
        result.accept(case_id, reason=reason)
        notify(f"Accepted {case_id}. {where_kept(result.record, case_id)}")
    present(result, as_json, None)
    raise typer.Exit(EXIT_CODES[result.gate])


@commands.command()
def demo(store: StoreFile = None, as_json: AsJson = False) -> None:
    """Compare two prompts on a small local model. It needs no key and costs nothing."""
    from workbench.formats.examples import EXAMPLES

    notify("Comparing two prompts on a local model. The first run downloads it (724 MB).")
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
        Several,
        Option(metavar="HEADER=FIELD", help="What a column is, as in Ask=input. Repeatable."),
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
