"""Where the next edit comes from: the adviser, or example turns."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from workbench.engine.session import Session
from workbench.lab.search.advisers import Adviser, Edit
from workbench.lab.search.allowance import Allowance
from workbench.lab.search.brief import Brief
from workbench.lab.search.examples import takes_examples, with_examples
from workbench.lab.search.knowledge import Knowledge
from workbench.lab.search_log import SearchLog, write_search
from workbench.lab.suggestion import MOST_FAILURES, editable_of
from workbench.records.errors import BudgetReached, CallError, FatalError, InputError
from workbench.records.hashing import digest, jsonable
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.studies.prompt_files import Texts

EXAMPLES = "examples"
EXAMPLES_PATIENCE, EXAMPLES_AFTER = 6, 3
"""Examples lengthen every call, so they get a turn only after so many of the adviser's misses."""
RESTED_AFTER = 6
"""A case that was aimed at so much more often than another is not shown, so none is starved."""
MOST_FAULTS = 2


class Proposal(NamedTuple):
    source: str
    edit: Edit
    cost_usd: float | None = 0.0
    is_unaimed: bool = True
    """Whether its targets are simply all the failures at hand."""
    quoted: Sequence[str] = ()
    """The cases that it makes into examples."""


class Proposer:
    def __init__(
        self,
        brief: Brief,
        adviser: Adviser | None,
        log: SearchLog,
        session: Session,
        allowance: Allowance,
        *,
        resumes: bool,
    ) -> None:
        self._brief, self._adviser, self._log = brief, adviser, log
        self._session, self._allowance = session, allowance
        # The user's function runs again, unless its search was left unfinished.
        self._replays = resumes or bool(adviser and adviser.is_paid)
        self._shuffler = random.Random(f"{log.key} {log.number}")
        self._aimed_at: Counter[str] = Counter()
        self._misses: Counter[str] = Counter()
        self._faults = 0
        self.quoted: set[str] = set()
        """The cases that stand in the prompt as examples."""
        self.problem = ""
        """Why the adviser was given up on, if it failed."""

    async def next(
        self, texts: Texts, variant: Variant, failing: Sequence[str], known: Knowledge
    ) -> Proposal | None:
        """None once every source has run dry."""
        while True:
            adviser, misses = self._adviser, self._misses
            if adviser and misses[adviser.name] >= adviser.patience:
                adviser = None
            may_quote = takes_examples(variant) and misses[EXAMPLES] < EXAMPLES_PATIENCE
            is_due = not adviser or misses[adviser.name] >= EXAMPLES_AFTER * (misses[EXAMPLES] + 1)
            if may_quote and is_due:
                proposal = self._examples(variant, failing, known)
            elif adviser:
                proposal = await self._advice(adviser, texts, failing, known)
            else:
                return None
            if proposal:
                misses[proposal.source] += 1
                self._aimed_at.update(proposal.edit.targets)
                return proposal

    def keep(self, proposal: Proposal) -> None:
        self._misses.clear()
        self._aimed_at.clear()
        self.quoted.update(proposal.quoted)

    def _examples(
        self, variant: Variant, failing: Sequence[str], known: Knowledge
    ) -> Proposal | None:
        brief = self._brief
        # A repair's last look must not be flattered on the very cases that broke.
        barred = {case.family for case in brief.cases if brief.repairs and case.id in brief.aims}
        cases = [c for c in brief.working if c.id not in self.quoted and c.family not in barred]
        text, quoted = with_examples(variant, cases, failing, known, self._shuffler)
        if not quoted:
            self._misses[EXAMPLES] = EXAMPLES_PATIENCE
            return None
        targets = [case_id for case_id in failing if case_id not in quoted]
        return Proposal(EXAMPLES, Edit({"examples": text}, targets), quoted=quoted)

    async def _advice(
        self, adviser: Adviser, texts: Texts, failing: Sequence[str], known: Knowledge
    ) -> Proposal | None:
        shown = self._to_show(failing, known)
        try:
            edit, cost = await self._ask(adviser, texts, [known.failure(c) for c in shown])
        except (CallError, BudgetReached, FatalError) as error:
            self._give_up_on(adviser, error)
            return None
        self._faults = 0
        if edit is None:
            self._adviser = None
            return None
        targets = [case_id for case_id in edit.targets if case_id in failing] or shown
        return Proposal(
            adviser.name, replace(edit, targets=targets), cost, len(targets) >= len(shown)
        )

    def _to_show(self, failing: Sequence[str], known: Knowledge) -> list[str]:
        """The worst first, and those that have had the fewest tries."""
        tries = self._aimed_at
        fewest = min(tries[case_id] for case_id in failing)
        ranks = {
            case_id: tries[case_id] + 10 * known.mean_merit(case_id) + 3 * self._shuffler.random()
            for case_id in failing
            if tries[case_id] <= fewest + RESTED_AFTER
        }
        return sorted(ranks, key=ranks.__getitem__)[:MOST_FAILURES]

    async def _ask(
        self, adviser: Adviser, texts: Texts, failures: Sequence[Trial]
    ) -> tuple[Edit | None, float | None]:
        session, log, texts = self._session, self._log, editable_of(texts)
        shown = [(trial.case_id, trial.output, trial.reason) for trial in failures]
        asked = digest([adviser.name, len(log.steps), texts, shown])
        stored: Any = log.advice.get(asked) if self._replays else None
        if stored:
            self._allowance.count_advice(stored["charged"])
            return Edit(**stored["edit"]), stored["cost"]
        before = session.budget.spent_usd
        try:
            edit = await adviser.propose(texts, failures, log.steps, session)
        finally:
            self._allowance.count_advice(charged := session.budget.spent_usd - before)
        cost = None if adviser.name in session.budget.unpriced_models else charged
        # The store masks keys, and a masked text must never become the prompt.
        if edit and session.redact(plain := jsonable(edit)) == plain:
            log.advice[asked] = {"edit": plain, "cost": cost, "charged": charged}
            write_search(session.journal, log)
        return edit, cost

    def _give_up_on(self, adviser: Adviser, error: Exception) -> None:
        """What was gained still gets its last look. A function that never worked is a bug."""
        problem = self._session.redact(f"The adviser {adviser.name} failed: {error}")
        if not adviser.is_paid and not any(s.source == adviser.name for s in self._log.steps):
            raise InputError(problem)
        self._session.gateway.forget_fault()
        self._faults += 1
        if self._faults >= MOST_FAULTS or not isinstance(error, CallError):
            self._adviser, self.problem = None, problem
