"""A search's two caps, and the part of each that is set aside for the last look."""

import math
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, Literal

from workbench.engine.session import Session
from workbench.lab.search_log import SearchLog
from workbench.models.budget import Budget, Hold
from workbench.records.conversation import simulations
from workbench.records.findings import Findings
from workbench.records.gate import Target
from workbench.records.options import Options
from workbench.records.run import Progress
from workbench.records.secrets import Redactor
from workbench.records.trial import Trial, total_cost

FEWEST_TRIALS = 20
TRIALS_A_CASE = 4
"""The least that `max_trials` must allow for each case, or only a sample of them takes part."""
RETESTS_A_CASE, FEWEST_RETESTS_A_CASE = 1.5, 0.5
LARGEST_LOOK = (0.25, 0.65)
"""The most that is set aside, as a share of a cap: for a look at few cases, and at all of them."""
PLAIN_LOOK = 40
"""About so many trials of each side show a plain gain, however few the cases."""
PRICE_MARGIN = 1.15
FEWEST_TO_PRICE = 6


def fewest_in_a_look(options: Options) -> int:
    """Trials of each case and side. A target of pass^k needs k."""
    return max([1, *(rule.k or 1 for rule in options.rules.values() if isinstance(rule, Target))])


class CappedSession(Session):
    """A search cannot know how many trials it will take, so its progress is toward the cap."""

    budget: "_WatchedBudget"

    def __init__(self, name: str, options: Options, redact: Redactor, max_trials: int) -> None:
        super().__init__(name, options, redact)
        self.budget, self.max_trials = _WatchedBudget(options.budget_usd), max_trials

    @property
    def progress(self) -> Progress:
        return replace(super().progress, total=self.max_trials, remaining_s=None)


class _WatchedBudget(Budget):
    largest_hold_usd = 0.0

    @asynccontextmanager
    async def reserve(self, worst_case_usd: float, **how: Any) -> AsyncIterator[Hold]:
        self.largest_hold_usd = max(self.largest_hold_usd, worst_case_usd)
        async with super().reserve(worst_case_usd, **how) as hold:
            yield hold


class Allowance:
    """Replayed trials count as they did when they were drawn, so a resumed search ends alike."""

    def __init__(self, session: CappedSession, log: SearchLog, cases: int, look_cases: int) -> None:
        self.max_trials, self._budget, options = session.max_trials, session.budget, session.options
        self._log, self._look_cases = log, look_cases
        self._largest_look = max(LARGEST_LOOK[0], LARGEST_LOOK[1] * look_cases / cases)
        self._fewest = fewest_in_a_look(options)
        if "trials" in options.model_fields_set:
            self._usual = self._most = int(options.trials)
            self._largest_look = LARGEST_LOOK[1]
        else:
            self._usual = max(2, self._fewest, min(10, PLAIN_LOOK // 2 // look_cases))
            self._most = max(3, self._fewest, min(10, math.ceil(PLAIN_LOOK / look_cases)))
        self.trials, self._counted_usd = 0, 0.0
        self._price_usd = self._advice_usd = 0.0

    async def counting(self, run: Awaitable[Findings]) -> Findings:
        """Wait for a run, and count its trials."""
        budget, before = self._budget, self._budget.spent_usd
        budget.largest_hold_usd = self._log.headroom_usd
        findings = await run
        self._log.headroom_usd, trials = budget.largest_hold_usd, findings.record.trials
        cost = max(budget.spent_usd - before, sum(cost_of([trial]) or 0 for trial in trials))
        self.trials += len(trials)
        self._counted_usd += cost
        self._price_usd = max(self._price_usd, cost / max(len(trials), FEWEST_TO_PRICE))
        return findings

    def count_advice(self, cost_usd: float) -> None:
        self._counted_usd += cost_usd
        self._advice_usd = max(self._advice_usd, cost_usd)

    @property
    def left(self) -> int:
        """How many more trials both caps allow."""
        return min(self.max_trials - self.trials, self._affordable(0))

    @property
    def left_to_search(self) -> int:
        return self._left_beside_a_look(RETESTS_A_CASE)

    @property
    def left_to_finish(self) -> int:
        """An edit that is under way is worth more than the look's last retests."""
        return self._left_beside_a_look(FEWEST_RETESTS_A_CASE)

    def _left_beside_a_look(self, retests: float) -> int:
        left = min(self.max_trials - self.trials, self._affordable(self._advice_usd))
        look = self._look_cases * (2 * self._usual + retests)
        look = min(look, self._largest_look * (left + self.trials))
        return left - math.ceil(max(look, 2 * self._look_cases * self._fewest))

    @property
    def look_trials(self) -> int:
        """Of each case and side. It is fixed before the look begins."""
        room = self.left / self._look_cases
        usual = min(self._usual, int(room // 2))
        return max(self._fewest, usual, min(self._most, int((room - RETESTS_A_CASE) // 2)))

    @property
    def binding_cap(self) -> Literal["budget_usd", "max_trials"]:
        is_money = self._affordable(self._advice_usd) < self.max_trials - self.trials
        return "budget_usd" if is_money else "max_trials"

    def _affordable(self, less_usd: float) -> int:
        budget = self._budget
        spent = max(self._counted_usd, budget.spent_usd + budget.unsure_usd)
        left = budget.cap_usd - spent - self._log.headroom_usd - less_usd
        if not self._price_usd:
            return self.max_trials
        return int(min(self.max_trials, max(0, left / self._price_usd / PRICE_MARGIN)))


def cost_of(trials: Sequence[Trial]) -> float | None:
    """With their judging and simulated users. None where any of it is unknown."""
    costs = [c for t in trials for c in (t.cost_usd, *(grade.cost_usd for grade in t.grades))]
    return total_cost([*costs, *(played["cost_usd"] for played in simulations(trials))])
