"""The studies that users call."""

from collections.abc import Sequence
from typing import Unpack

from workbench.formats.cases.dataset import Cases, Dataset
from workbench.records.case import Suite, focus_of
from workbench.records.errors import InputError, refuse
from workbench.records.options import OptionArguments, Options
from workbench.records.run import Study
from workbench.records.variant import Variant
from workbench.store.database import IN_MEMORY, store_path
from workbench.studies import procedures
from workbench.studies.results import Comparison, Run
from workbench.studies.running import Design, Running

PROCEDURES = {
    "run": procedures.measure,
    "compare": procedures.compare,
    "regressions": procedures.screen,
}


def run(cases: Cases, variant: Variant, **options: Unpack[OptionArguments]) -> Run:
    """Run one variant on every case, `trials` times each.

    Args:
        cases: The suite: cases or dicts, or a DataFrame.
        variant: The agent to run.
        options: Such as `trials`, `graders`, `name` and `budget_usd`.
    """
    design = design_study("run", cases, [variant], Options(**options))
    return Run(Running(design).wait(), design)


def compare(
    cases: Cases,
    baseline: Variant,
    *candidates: Variant,
    **options: Unpack[OptionArguments],
) -> Comparison:
    """Run the variants interleaved, retest each case that dips, and decide which to use.

    Args:
        cases: The suite, as for `run`, or the failing cases of an earlier run.
        baseline: The agent that is in use.
        candidates: One or more that might replace it. Of a sweep, the pick is run afresh.
        options: Such as `trials`, which may be "auto" to go on until there is a decision.
    """
    design = design_study("compare", cases, [baseline, *candidates], Options(**options))
    return Comparison(Running(design).wait(), design)


def check_regressions(
    cases: Cases, baseline: Variant, candidate: Variant, **options: Unpack[OptionArguments]
) -> Comparison:
    """Ask only "does what passed still pass?", in as few trials as that takes.

    Args:
        cases: The suite, as for `run`.
        baseline: The agent that is in use. It is run mainly where the candidate fails.
        candidate: The agent that might replace it.
        options: As for `compare`, but without `trials`: it chooses their number for each case.
    """
    refuse_trials(options)
    design = design_study("regressions", cases, [baseline, candidate], Options(**options))
    return Comparison(Running(design).wait(), design)


def refuse_trials(options: OptionArguments) -> None:
    if "trials" in options:
        raise InputError(
            "A regression check chooses its own number of trials for each case. Leave trials out, "
            "or use compare for a fixed number."
        )


def design_study(
    study: Study, cases: Cases, variants: Sequence[Variant], options: Options
) -> Design:
    """What to run, not yet started. `Running(design)` starts it in the background."""
    dataset = cases if isinstance(cases, Dataset) else Dataset(cases)
    refuse(
        f"{variant!r:.80} is not a variant. Make one with wb.Variant(name, model=... or task=...)."
        for variant in variants
        if not isinstance(variant, Variant)
    )
    if study != "run" and len(variants) < 2:
        raise InputError("A comparison needs a baseline and a candidate. For one variant, use run.")
    if study == "regressions" and len(variants) > 2:
        raise InputError("A regression check takes one candidate. For several, use compare.")
    if study == "run" and options.trials == "auto":
        raise InputError("trials='auto' stops when a comparison is settled. Give run a number.")
    was_passing = dataset.passing if options.check_passing and study != "run" else ()
    if not dataset and not was_passing:
        raise InputError("There are no cases to run.")
    suite = Suite(options.suite) if options.suite else dataset.suite
    store = IN_MEMORY if options.store == IN_MEMORY else store_path(options.store)
    return Design(
        study,
        [*dataset, *was_passing],
        variants,
        options.model_copy(update={"store": store}),
        PROCEDURES[study],
        suite=suite,
        whole=dataset.whole,
        none_was_passing=dataset.none_was_passing,
        focus=None if study == "run" else focus_of([*dataset, *was_passing]),
    )
