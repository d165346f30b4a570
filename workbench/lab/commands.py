"""`optimize`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import workbench as wb
from workbench.records.errors import InputError, suggest
from workbench.studies.command_line import (
    EXIT_CODES,
    AsJson,
    Budget,
    ExperimentFile,
    HtmlFile,
    StoreFile,
    notify,
    print_json,
    users_code,
)

commands = typer.Typer()


@commands.command()
def optimize(
    experiment: ExperimentFile,
    variant: Annotated[
        str | None, Option(help="The variant to edit. By default, the baseline.")
    ] = None,
    repair: Annotated[
        str | None, Option(metavar="RUN", help="Mend what broke in this stored comparison.")
    ] = None,
    adviser: Annotated[
        str | None, Option(help="A model, FILE.py:FUNCTION, or 'none' for example turns alone.")
    ] = None,
    max_trials: Annotated[int | None, Option(help="A hard cap on all trials.")] = None,
    budget_usd: Budget = None,
    name: Annotated[str | None, Option(help="Under a name, a stopped search resumes.")] = None,
    save: Annotated[
        Path | None, Option(resolve_path=True, help="Write the revised prompt to this new file.")
    ] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
    html: HtmlFile = None,
) -> None:
    """Edit a prompt automatically, and measure the gain on held-out cases."""
    from workbench.lab.search.optimizing import inherited_options

    if variant and repair:
        raise InputError("--repair edits the candidate of its run. Leave --variant out.")
    if save and save.exists():
        raise InputError(f"{save} exists. Name a new file for --save.")
    given = {"name": name, "store": store, "budget_usd": budget_usd}
    options: Any = {key: value for key, value in given.items() if value is not None}
    with users_code():
        loaded = wb.load_experiment(experiment)
        search: Any = {"adviser": _adviser(adviser), "max_trials": max_trials}
        if repair:
            found = _stored_comparison(loaded, repair, options).repair(**search, **options)
        else:
            options = inherited_options(loaded.options) | options
            found = wb.optimize(loaded.cases, _variant(loaded, variant), **search, **options)
    try:
        print_json(found.to_dict()) if as_json else print(found.as_text(in_a_shell=True))
    finally:
        if html:
            notify(f"Report: {found.to_html(html)}")
        if save and found.variant is not found.brief.space.baseline:
            notify(f"Prompt: {found.save(save)}")
    raise typer.Exit(EXIT_CODES[found.gate])


def _adviser(given: str | None) -> Any:
    from workbench.formats.python_files import FunctionLoader

    if given and ".py:" in given:
        return FunctionLoader(Path.cwd())(given)
    return False if given == "none" else given


def _variant(experiment: Any, name: str | None) -> Any:
    by_name = {variant.name: variant for variant in experiment.variants}
    if name is not None and name not in by_name:
        raise InputError(f"The experiment has no variant {name!r}. {suggest(name, by_name)}")
    return by_name[name] if name else experiment.variants[0]


def _stored_comparison(experiment: Any, run: str, options: Any) -> Any:
    """The run's findings, with the experiment's agents to draw new trials from."""
    stored = wb.load_run(run, store=options.get("store", experiment.options.get("store")))
    if not isinstance(stored, wb.Comparison):
        raise InputError(f"{run!r} has no baseline, so nothing broke in it. Name a comparison.")
    sides = stored.findings.leading.baseline, stored.findings.leading.candidate
    pair = wb.suite(
        experiment.cases, *(_variant(experiment, n) for n in sides), **experiment.options
    )
    return wb.Comparison(stored.findings, pair.design({}))
