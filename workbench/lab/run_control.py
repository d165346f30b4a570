"""The prompt lab's buttons that draw trials: Run, Retry and Confirm, each with its price."""

from collections.abc import Callable
from functools import partial

from markupsafe import Markup

from workbench.lab.grid_panel import Quote, Quoter
from workbench.lab.iteration import Iteration
from workbench.lab.revisions import RevisionFigures
from workbench.studies.running import Running
from workbench.views.templating import macros
from workbench.views.wording import count


class RunControl:
    def __init__(self, iteration: Iteration, redraw: Callable[[], None]) -> None:
        self._iteration = iteration
        self._run, self._baseline, self._retry, self._confirm = (Quoter(redraw) for _ in range(4))

    def draw_bar(
        self, name: str, running: Running | None, *, is_busy: bool
    ) -> tuple[Markup, Quote | None]:
        """The bar at the top, and the price of its Run button."""
        iteration, price, retry = self._iteration, None, None
        verb, can_run = self._verb()
        if can_run and not is_busy:
            price = self._run.of((iteration.revisions, iteration.draft), iteration.next_design)
        else:
            self._run.forget()
        if iteration.has_failures and iteration.baseline_errors and not is_busy:
            quote = self._baseline.of(iteration.revisions, iteration.retry_design)
            retry = macros("lab").retry(self._retry_the_baseline, "", quote)
        field, progress = name if verb == "Run" else None, running and running.progress
        holds_a_cell = running and running.holds_a_cell
        return macros("lab").run_bar(verb, price, field, progress, holds_a_cell, retry), price

    def draw_next(self, revision: str, *, is_loading: bool) -> Markup:
        """The buttons that take the revision on show further."""
        iteration, revisions, parts = self._iteration, self._iteration.revisions, macros("lab")
        key, buttons = (revisions, revision), Markup()
        is_in_the_bar = iteration.tried and iteration.tried.name == revision
        if (verb := _to_finish(revisions.standing(revision))) and not is_in_the_bar:
            price = self._retry.of(key, partial(iteration.retry_design, revision))
            buttons += parts.retry(verb, revision, price)
        verb = (
            "Confirm again"
            if revisions.standing(revision).held_out
            else "Confirm on held-out cases"
        )
        if look := revisions.open_look(revision):
            errors = revisions.errors_in(look)
            verb = f"Retry the {count(errors, 'held-out error')}" if errors else "Resume confirming"
        price = self._confirm.of(key, partial(iteration.confirmation_design, revision))
        html: Markup = buttons + macros("panels").paid(verb, "confirm", price, off=is_loading)
        return html

    def _verb(self) -> tuple[str, bool]:
        """What the Run button says, and whether it can be pressed."""
        iteration = self._iteration
        if not iteration.has_failures:
            return (
                self._retry_the_baseline if iteration.baseline_errors else "Run the baseline",
                True,
            )
        if iteration.draft == iteration.original:
            return "Edit to run a revision", False
        if not (tried := iteration.tried):
            return "Run", True
        verb = _to_finish(iteration.revisions.standing(tried.name))
        return verb or f"{tried.name} has run: edit to try another", bool(verb)

    @property
    def _retry_the_baseline(self) -> str:
        return f"Retry the baseline's {count(self._iteration.baseline_errors, 'error')}"


def _to_finish(standing: RevisionFigures) -> str:
    """What is left to do of a revision's run, if anything."""
    if not standing.has_ended:
        return f"{'Run' if standing.is_unmeasured else 'Resume'} {standing.name}"
    errors = standing.errors
    return f"Retry the {count(errors, 'error')} of {standing.name}" if errors else ""
