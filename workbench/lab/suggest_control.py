"""The prompt lab's list of failures, and the Suggest button that reads them."""

from collections.abc import Callable
from functools import partial

from markupsafe import Markup

from workbench.lab.grid_panel import Quoter
from workbench.lab.iteration import Iteration
from workbench.lab.suggestion import Suggesting, estimate_suggestion
from workbench.lab.views import Failure, failures
from workbench.studies.results import Result
from workbench.views.templating import macros


class SuggestControl:
    def __init__(self, iteration: Iteration, adviser: str, redraw: Callable[[], None]) -> None:
        self._iteration, self._adviser, self._price = iteration, adviser, Quoter(redraw)
        self._result: Result | None = None
        self._failures: list[Failure] = []
        self.asking: Suggesting | None = None

    def list_failures(self, result: Result | None) -> None:
        self._result, self._failures = result, failures(result.findings) if result else []

    def start(self, revision: str | None) -> None:
        self._iteration.start_suggesting(revision, self._adviser)

    def draw(self) -> Markup:
        if (result := self._result) is None:
            return Markup()
        iteration, price = self._iteration, None
        if iteration.draft and self._failures:
            plan = result, iteration.draft, self._adviser, iteration.options
            price = self._price.of(result, partial(estimate_suggestion, *plan))
            price = price._replace(
                detail=f"{self._adviser} groups the failures and proposes an edit."
            )
        progress = self.asking and self.asking.progress
        html: Markup = macros("lab").failures_section(result, self._failures, price, progress)
        return html
