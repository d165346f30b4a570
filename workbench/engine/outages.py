"""Tell a tool's service being down from the agent's own failure.

A tool's failure is an outage if it says that a service cannot be reached, or if the very same call
worked before and now fails for every variant. Such a trial is an error: no pass, no regression,
and run again next time. Any other failure, such as "no such order", is for the model to deal with.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from workbench.engine.setup import Setup
from workbench.records.errors import ToolError
from workbench.records.hashing import digest
from workbench.records.trial import ToolCall, Trial
from workbench.store.database import Store
from workbench.store.trials import latest_on_case

FEWEST_CALLS_ALIKE = 3


class Outages:
    """Finds the second kind, which shows only across trials."""

    def __init__(self, setup: Setup, store: Store) -> None:
        self._agents, self._store = setup.agents, store
        self._failing: defaultdict[str, set[str]] = defaultdict(set)
        """By tool, the variants for which a call that used to work has failed in this run."""

    def among(self, fresh: Sequence[Trial], everything: Iterable[Trial]) -> Iterator[Trial]:
        """Those of the fresh trials that an outage hit, as errors."""
        answered = [trial for trial in fresh if trial.status != "error"]
        failing = [trial for trial in answered if any(map(_may_be_down, trial.tool_calls))]
        if not failing:
            return
        worked = {key: self._worked_on(key) for key in {trial.case_hash for trial in failing}}
        dead = _failing_alike(answered)
        suspects = [
            (trial, call)
            for trial in failing
            for key, call in _calls(trial)
            if _may_be_down(call)
            and (call.name if call.name in dead else key) in worked[trial.case_hash]
        ]
        for trial, call in suspects:
            self._failing[call.name].add(trial.variant)
        ran = {trial.variant for trial in everything}
        for trial, call in suspects:
            if all(
                self._shares(other, trial, call.name, ran, everything) for other in self._agents
            ):
                why = (
                    f"the tool {call.name!r} now fails on a call that worked before "
                    f"({call.result!s:.200}). If that is meant, have it raise wb.ToolError"
                )
                yield replace(trial, status="error", error=why, output="", grades=())

    def _shares(
        self, variant: str, hit: Trial, tool: str, ran: set[str], everything: Iterable[Trial]
    ) -> bool:
        """Whether nothing shows that the tool works for this variant."""
        if variant in self._failing[tool]:
            return True
        functions = [self._agents[name].tool_function(tool) for name in (variant, hit.variant)]
        if functions[0] is not None:
            return functions[0] == functions[1]
        calls = (call for t in everything if t.variant == variant for call in t.tool_calls)
        return variant in ran and all(call.name != tool or call.is_error for call in calls)

    def _worked_on(self, case_hash: str | None) -> set[str]:
        """The calls that have worked on a case, and their tools' names."""
        calls = (
            pair for old in latest_on_case(self._store, case_hash or "") for pair in _calls(old)
        )
        return {name for key, call in calls if not call.is_error for name in (key, call.name)}


def _failing_alike(trials: Sequence[Trial]) -> set[str]:
    """The tools that gave every call the same failure, whatever its arguments."""
    by_tool = defaultdict(list)
    for call in (call for trial in trials for call in trial.tool_calls if not call.was_rejected):
        by_tool[call.name].append(call)
    return {
        tool
        for tool, calls in by_tool.items()
        if len({(call.is_error, call.result) for call in calls}) == 1
        and len({digest(call.arguments) for call in calls}) >= FEWEST_CALLS_ALIKE
    }


def _calls(trial: Trial) -> Iterator[tuple[str, ToolCall]]:
    """Each call is known by the calls before it too, since a second refund may rightly fail."""
    key = ""
    for call in trial.tool_calls:
        yield (key := digest([key, call.name, call.arguments])), call


def _may_be_down(call: ToolCall) -> bool:
    is_meant = (call.result or "").startswith(f"{ToolError.__name__}:")
    return call.is_error and not call.was_rejected and not is_meant
