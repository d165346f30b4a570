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


class Outages:
    """Finds the second kind, which shows only across trials."""

    def __init__(self, setup: Setup, store: Store) -> None:
        self._agents, self._store = setup.agents, store
        self._failing: defaultdict[str, set[str]] = defaultdict(set)
        """By tool, the variants for which a call that used to work has failed in this run."""

    def among(self, fresh: Sequence[Trial], everything: Iterable[Trial]) -> Iterator[Trial]:
        """Those of the fresh trials that an outage hit, as errors."""
        worked: dict[str | None, set[str]] = {}
        suspects = []
        for trial in fresh:
            failed = [(key, call) for key, call in _calls(trial) if _may_be_down(call)]
            if failed and trial.status != "error":
                if trial.case_hash not in worked:
                    worked[trial.case_hash] = self._calls_that_worked(trial)
                suspects += [
                    (trial, call) for key, call in failed if key in worked[trial.case_hash]
                ]
        for trial, call in suspects:
            self._failing[call.name].add(trial.variant)
        ran = {trial.variant for trial in everything} if suspects else set()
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

    def _calls_that_worked(self, trial: Trial) -> set[str]:
        earlier = latest_on_case(self._store, trial.case_hash or "")
        return {key for old in earlier for key, call in _calls(old) if not call.is_error}


def _calls(trial: Trial) -> Iterator[tuple[str, ToolCall]]:
    """Each call is known by the calls before it too, since a second refund may rightly fail."""
    key = ""
    for call in trial.tool_calls:
        yield (key := digest([key, call.name, call.arguments])), call


def _may_be_down(call: ToolCall) -> bool:
    is_meant = (call.result or "").startswith(f"{ToolError.__name__}:")
    return call.is_error and not call.was_rejected and not is_meant
