"""The search that users call."""

from collections.abc import Mapping
from typing import Any, Unpack

from workbench.engine.ledger import made_up_name
from workbench.formats.cases.dataset import Cases
from workbench.lab.search.advisers import AdviserArgument
from workbench.lab.search.brief import Brief
from workbench.lab.search.optimization import Optimization
from workbench.lab.search.searching import Searching
from workbench.lab.workspace import Workspace
from workbench.records.errors import InputError
from workbench.records.options import OptionArguments, Options
from workbench.records.variant import Variant


def optimize(
    cases: Cases,
    variant: Variant,
    adviser: AdviserArgument = None,
    max_trials: int | None = None,
    **options: Unpack[OptionArguments],
) -> Optimization:
    """Edit a variant's prompt until it stops improving, then test the result on held-out cases.

    Args:
        cases: The suite, or `run.failing(check)` to work on one check. The split `test` is held out
            for the final comparison, or else about 30% of the cases.
        variant: The agent whose prompts and tool descriptions are to be edited.
        adviser: Who proposes the edits: a model, or `fn(texts, failures)` that returns an `Edit`.
            By default Claude Sonnet, or the nearest to it where the agent's data already goes. With
            `False`, and by default for a local model, the only edits tried are added examples.
        max_trials: A hard cap on all trials, those of the final comparison too. By default ten for
            each case, and at least 300.
        options: Those of `compare`. `budget_usd` caps the whole search, `name` lets it resume, and
            `trials` is for the final comparison.
    """
    given = search_options(options)
    space = Workspace(cases, variant, given.name or made_up_name(), given)
    return Searching(Brief.to_optimize(space, space.original, max_trials), adviser).wait()


def inherited_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a comparison or an experiment file that hold for a search too."""
    own = ("name", "trials", "batch", "retry_errors")
    return {key: value for key, value in options.items() if key not in own}


def search_options(given: Mapping[str, Any]) -> Options:
    options = Options(**given)
    if options.trials == "auto":
        raise InputError("The last look has a fixed size. Give trials a number, or leave it out.")
    if options.batch:
        raise InputError("A search draws a few trials at a time, which no batch suits. Drop batch.")
    return options
