"""The prompt lab's Optimize button, and the list of edits under it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from markupsafe import Markup

from workbench.lab.grid_panel import Quoter
from workbench.lab.iteration import Iteration
from workbench.lab.search.advisers import AdviserArgument
from workbench.lab.search.brief import Brief
from workbench.lab.search.searching import Searching
from workbench.lab.search_log import SearchLog
from workbench.lab.suggestion import editable_of
from workbench.models.budget import Budget
from workbench.studies.designs import design_study
from workbench.studies.estimate import Estimate, estimate_design
from workbench.studies.prompt_files import Texts, edited
from workbench.views.templating import macros


class SearchControl:
    def __init__(
        self,
        iteration: Iteration,
        adviser: AdviserArgument,
        max_trials: int | None,
        redraw: Callable[[], None],
    ) -> None:
        self._iteration, self._adviser, self._max_trials = iteration, adviser, max_trials
        self._price = Quoter(redraw)
        self.searching: Searching | None = None

    def start(self) -> Searching:
        return self._iteration.start_optimizing(self._adviser, self._max_trials)

    def draw(self, *, is_busy: bool) -> Markup:
        draft, searching, price = self._iteration.draft, self.searching, None
        if not editable_of(draft):
            return Markup()
        if is_busy:
            self._price.forget()
        else:
            price = self._price.of(draft, partial(self._at_most, draft))
            price = price._replace(
                label=f"up to {price.label}" if price.detail else price.label,
                detail=price.detail and "The adviser's calls come on top, within budget_usd.",
            )
        log = SearchLog(0, "", steps=searching.steps) if searching else self._latest
        html: Markup = macros("lab").search_section(log, price, searching and searching.progress)
        return html

    def draw_still(self) -> Markup:
        html: Markup = macros("lab").search_edits(self._latest, False)
        return html

    @property
    def _latest(self) -> SearchLog | None:
        return next(reversed(self._iteration.revisions.searches), None)

    def _at_most(self, draft: Texts) -> Estimate:
        """What `max_trials` trials of the draft would cost, or the budget if that is less."""
        iteration = self._iteration
        brief = Brief.to_optimize(iteration, draft, self._max_trials)
        variant = edited(iteration.baseline, draft, iteration.baseline.name)
        options = iteration.options.model_copy(update={"name": None, "batch": False})
        one = estimate_design(
            replace(design_study("run", brief.cases, [variant], options), parent=iteration.name)
        )
        times = brief.max_trials / one.trials
        cost = one.total_usd and min(one.total_usd * times, Budget(options.budget_usd).cap_usd)
        calls = round((one.calls + one.judge_calls) * times)
        return Estimate(brief.max_trials, 0, calls, cost, 0, 0.0)
