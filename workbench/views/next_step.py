"""The one step that a card ends with, and its price."""

import math
import shlex
from collections.abc import Iterator, Sequence

from workbench.analysis.decision import is_unguarded
from workbench.analysis.plan import price_of, round_up
from workbench.records.findings import Contrast, Findings
from workbench.records.trial import CALLS_NOT_SEEN
from workbench.stats.edit_search import usual_trials
from workbench.stats.retesting import PAIRS_BY_ROUND
from workbench.views.headline import blocking_rivals, is_unfinished
from workbench.views.wording import count, listed, money

PAIRS_A_SUSPECT = sum(PAIRS_BY_ROUND[:3])
"""About what it takes to clear or convict one."""


def run_again(name: str) -> str:
    """How to resume a run, both in Python and on the command line."""
    return f"run again with name={name!r} (--name {shlex.quote(name)})"


def next_step(findings: Findings, *, in_a_shell: bool) -> str:
    """Empty where there is nothing left to do."""
    return next(filter(None, _Steps(findings, in_a_shell).in_order()), "")


class _Steps:
    def __init__(self, findings: Findings, in_a_shell: bool) -> None:
        self._findings, self._record = findings, findings.record
        self._is_live = self._record.study != "recorded" and self._record.role != "night"
        # A night is read in a report, where there is no `result` to call.
        in_a_shell = in_a_shell or self._record.role == "night"
        self._in_a_shell = in_a_shell and self._record.run_id is not None

    def in_order(self) -> Iterator[str]:
        findings = self._findings
        if is_unfinished(findings):
            yield self._resume()
        if findings.decision == "review":
            yield self._accept(findings.leading)
        if findings.decision in (None, "open"):
            yield self._retry()
        if findings.decision == "open":
            yield self._settle(findings.leading)
        if findings.decision in ("keep", "either"):
            yield self._more_trials(findings.leading, "show if there is a gain")
        if findings.decision == "ship" and self._is_live and (left := findings.leading.not_run):
            size = _size(2 * len(left), self._price_of_a_trial(findings.leading))
            yield f"{self._confirm(0)} checks the {count(len(left), 'case')} not yet run{size}."
        if findings.decision == "ship" and (rivals := blocking_rivals(findings)):
            yield self._leave_out(rivals)
        if findings.decision == "keep":
            yield self._accept(findings.leading)

    def _leave_out(self, rivals: Sequence[str]) -> str:
        found = self._findings.leading
        if self._in_a_shell:
            return f"To pass the gate, mend {listed(rivals)} or run with {found.candidate} alone."
        call = f"result.compare({found.baseline!r}, {found.candidate!r})"
        return f"{call} gives the gate of {found.candidate} alone, from these trials."

    def _resume(self) -> str:
        record = self._record
        prices = [price_of(side) for side in self._findings.variants.values() if side.trials]
        known = [price for price in prices if price is not None]
        left = _size(record.missing, sum(known) / len(known) if known else None, "at least")
        condition = {"budget": ", which may spend as much again", "fault": " once it is mended"}
        return (
            f"To resume, {run_again(record.name)}{condition.get(record.stopped or '', '')}{left}."
        )

    def _retry(self) -> str:
        errors = [
            t for t in self._record.trials if t.passed is None and CALLS_NOT_SEEN not in t.reason
        ]
        if not errors or not self._is_live:
            return ""
        prices = [price_of(self._findings.variants[trial.variant]) for trial in errors]
        price = None if None in prices else sum(filter(None, prices)) / len(errors)
        call = self._call("result.retry_errors()", "--retry-errors")
        return f"{call} retries what ended in an error{_size(len(errors), price)}."

    def _settle(self, found: Contrast) -> str:
        record = self._record
        if found.nothing_passed:
            return "Open a case, and look for a fault that both variants share."
        if found.suspect:
            return self._settle_suspects(found)
        if found.gate != "pass":
            return ""
        if is_unguarded(found, record) and found.deciding_verdict != "inconclusive":
            return "wb.check_regressions(cases, ...) on the whole suite checks what passed."
        if found.candidate in record.sequential:
            return "The gap is too near the margin to settle. Choose on cost, or widen margin=."
        return self._more_trials(found, "settle it")

    def _settle_suspects(self, found: Contrast) -> str:
        was_retested = (
            self._record.claims.get(found.candidate, {}).get(found.suspect[0]) == "suspect"
        )
        if was_retested and (self._record.is_confirming or self._record.study != "compare"):
            return self._accept(found)
        pairs = PAIRS_A_SUSPECT * len(found.suspect)
        size = _size(2 * pairs, self._price_of_a_trial(found))
        if not self._is_live:
            return f"Run the cases that dipped again, with both variants{size}."
        more = self._more_trials(found, "settle it")
        return more or f"{self._confirm(0)} retests the dips{size}."

    def _more_trials(self, found: Contrast, goal: str) -> str:
        if not found.plan or not found.plan.more_trials:
            return ""
        more, cases = found.plan.more_trials, self._findings.variants[found.candidate].cases
        size = _size(2 * more * cases, self._price_of_a_trial(found))
        if self._is_live:
            call = self._confirm(2 * more * cases * (self._price_of_a_trial(found) or 0))
            return f"{call} would {goal}{size}."
        return f"Recording {count(more, 'more trial')} of each case would {goal}{size}."

    def _accept(self, found: Contrast) -> str:
        broken = [*found.regressed, *found.suspect]
        if not broken or found.deciding_verdict == "worse" or found.fails_a_rule:
            return ""
        case, one = broken[0], "a loss" if broken[1:] else "the loss"
        call = f"result.accept({case!r}, reason=...)"
        if self._in_a_shell:
            call = f"workbench accept {shlex.join([str(self._record.run_id), case])} --reason ..."
        return f"Mend what broke{self._repair(found)}, or let {one} through with {call}"

    def _repair(self, found: Contrast) -> str:
        record = self._record
        settings = next(v.settings for v in record.variants if v.name == found.candidate)
        if not self._is_live or record.role != "study" or "url" in settings:
            return ""
        trials = usual_trials(len(record.cases), is_a_repair=True)
        size = _size(trials, price_of(self._findings.variants[found.candidate]), "at most")
        if self._in_a_shell:
            return f" with workbench optimize FILE --repair {shlex.quote(str(record.run_id))}{size}"
        return f" with repaired = result.repair(){size}" if self._findings.has_agents else ""

    def _confirm(self, price: float) -> str:
        """With a budget that leaves room for a forecast's error, if the run's own would not do."""
        if price <= (self._record.budget_usd or math.inf):
            return self._call("result.confirm()", "--confirm")
        budget = round_up(math.ceil(2 * price))
        return self._call(
            f"result.confirm(budget_usd={budget})", f"--confirm --budget-usd {budget}"
        )

    def _call(self, python: str, flag: str) -> str:
        if self._in_a_shell:
            return f"Running again with --name {shlex.quote(self._record.name)} {flag}"
        if not self._findings.has_agents and self._record.role == "study":
            return f"Running the study again with name={self._record.name!r}, then {python},"
        return python

    def _price_of_a_trial(self, found: Contrast) -> float | None:
        pair = price_of(*(self._findings.variants[n] for n in (found.baseline, found.candidate)))
        return pair and pair / 2


def _size(trials: int, price: float | None, about: str = "about") -> str:
    if not trials:
        return ""
    trials = round_up(trials) if about == "about" else trials
    cost = "cost unknown" if price is None else money(price * trials)
    return f" ({about} {count(trials, 'trial')}, {cost})"
