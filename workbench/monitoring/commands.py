"""`history`, `pin`, `prune`, `doctor` and `mutate`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import workbench as wb
from workbench.studies.command_line import (
    EXIT_CODES,
    AsJson,
    Budget,
    ExperimentFile,
    HtmlFile,
    RunName,
    Several,
    StoreFile,
    notify,
    print_found,
    print_json,
    users_code,
)

commands = typer.Typer()


@commands.command()
def history(
    trials: Annotated[
        Path | None, Argument(help="Recorded trials, with the night in the column 'trial'.")
    ] = None,
    variant: Annotated[str | None, Option(help="Only this variant.")] = None,
    suite: Annotated[str | None, Option(help="Only the suite of this name.")] = None,
    last: Annotated[int, Option(min=1, help="How many runs to list.")] = 10,
    webhook: Annotated[str | None, Option(help="Post each new alert to this URL.")] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
    html: HtmlFile = None,
) -> None:
    """List pass rates over time, the latest failures, and alerts on lasting drops."""
    from workbench.monitoring.views import render_text
    from workbench.views.wording import count

    found = wb.history(trials, store=store, variant=variant, suite=suite)
    if as_json:
        print_json(found.to_dict())
    else:
        print(render_text(found.trend, last))
    if html:
        notify(f"Report: {found.to_html(html)}")
    if webhook:
        notify(f"Posted {count(len(found.post_alerts(webhook)), 'new alert')}.")


@commands.command()
def pin(
    run: Annotated[str, Argument(help="The name of a stored run.")],
    variant: Annotated[
        str | None, Option(help="The variant whose baseline it is. By default, its own.")
    ] = None,
    store: StoreFile = None,
) -> None:
    """Make a stored run the baseline that nightly runs of its suite are held to."""
    print(f"Pinned {wb.pin(run, variant=variant, store=store)}.")


@commands.command()
def prune(
    older_than: Annotated[float, Option(metavar="DAYS", help="Prune runs older than this.")],
    runs: Annotated[bool, Option("--runs", help="Delete their answers too.")] = False,
    store: StoreFile = None,
) -> None:
    """Delete old transcripts for good. Rates, labels and pinned runs stay."""
    print(wb.prune(older_than, runs=runs, store=store))


@commands.command()
def doctor(
    suite: Annotated[
        Path | None, Argument(help="An experiment or case file. By default, the last suite run.")
    ] = None,
    live: Annotated[
        bool, Option("--live", help="Try its models, tool loops and judges, for a few cents.")
    ] = False,
    budget_usd: Annotated[float, Option(min=0, help="The most that --live may spend.")] = 0.25,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Check whether a suite is still any good, or its models answer. Exits 1 on a problem."""
    with users_code():
        checkup = wb.doctor(suite, store=store, live=live, budget_usd=budget_usd)
    print_found(checkup, as_json)
    raise typer.Exit(EXIT_CODES["fail" if checkup.problems else "pass"])


@commands.command()
def mutate(
    experiment: ExperimentFile,
    variant: Annotated[str | None, Option(help="The one to break. By default, the first.")] = None,
    tag: Annotated[Several, Option(help="Only cases with this tag. Repeatable.")] = None,
    name: RunName = None,
    budget_usd: Budget = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Break the agent on purpose, and list what the suite missed. Exits 1 on a miss."""
    from workbench.experiments.monitoring.agent_choice import chosen_agent

    given = {"budget_usd": budget_usd, "store": store}
    with users_code():
        chosen = wb.load_experiment(experiment).select(tags=tag)
        # The file's name belongs to its own run, which this must not continue.
        options: Any = {**chosen.options, "name": name}
        options |= {key: value for key, value in given.items() if value is not None}
        found = wb.mutate(chosen.cases, chosen_agent(chosen, variant), **options)
    print_found(found, as_json)
    is_open = any(breakage.outcome == "undecided" for breakage in found.breakages)
    raise typer.Exit(EXIT_CODES["fail" if found.missed else "undecided" if is_open else "pass"])
