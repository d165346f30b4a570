"""The user's own agents whose model calls can be seen: what they share, and the function."""

import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from rapidfuzz.fuzz import partial_ratio

from workbench.agents.base import Attempt, Services, StoredReplies, describe_function
from workbench.agents.own import OwnAgent
from workbench.agents.seen import SWAPPED, note_calls
from workbench.models.budget import Hold
from workbench.models.calls import Meter
from workbench.models.pacing import HttpFault
from workbench.models.providers import request_problems
from workbench.models.providers.complaints import SPEND_WORDS
from workbench.models.recording.evidence import SENTENCE_END, seen_settings
from workbench.models.recording.relay import Delivered
from workbench.models.recording.seen_calls import PackedReply, SeenCalls, seen_replies
from workbench.models.recording.swaps import Swaps
from workbench.records.case import Case
from workbench.records.errors import CallError, FatalError, InputError, refuse
from workbench.records.hashing import digest
from workbench.records.trial import Trial
from workbench.records.variant import Variant
from workbench.user_code import Returned, bound_values, own_copy, require_parameters, wants_text

# How Anthropic's and OpenAI's SDKs, and Pydantic AI, tell of a service that is too busy.
BUSY = re.compile(r"(?:^anthropic\.\w+|Error code|status_code): (429|503|529)\b(?!.*too large)")
NO_KEY = {
    "ANTHROPIC_API_KEY": re.compile(
        r"not resolve authentication method|anthropic\.CredentialsError"
    ),
    "OPENAI_API_KEY": re.compile("OpenAIError.*OPENAI_API_KEY"),
}
"""What each SDK raises, before it sends anything, where it has no key."""
MOST_NEAR_MISSES, NEARLY = 5, 90
"""A passage is given up on once so many cases sent text so like it, in percent, and none it."""
MOST_CASES_UNSEEN = 20
"""With no call seen on so many cases, a swap is given up on before the rest are paid for."""


class WatchedAgent(OwnAgent):
    """Until one of its calls is seen, it is held back like any agent of the user's."""

    def __init__(self, variant: Variant, **described: Any) -> None:
        super().__init__(variant, **described)
        self._swaps = Swaps(variant)
        self._was_seen = False
        self._cases_unseen: set[str] = set()
        self._near_misses = {passage: set[str]() for passage in variant.system_edits}
        effort = {"output_config": {"effort": variant.effort}}
        refuse(
            f"variant {variant.name!r}: {problem}"
            for model in filter(None, [variant.model, *variant.model_swaps.values()])
            for problem in request_problems({"model": model, "messages": [], **effort})
        )

    @abstractmethod
    async def run_once(self, case: Case, attempt: Attempt, services: Services) -> Returned: ...

    def may_be_down(self, fault: HttpFault) -> bool:
        return fault.status in (429, 503, 529)

    def is_seen(self, meter: Meter) -> bool:
        stored = (reply for reply, _ in meter.stored.values())
        return self._was_seen or any(isinstance(reply, PackedReply) for reply in stored)

    def replies_in(self, case: Case, trial: Trial, *, is_same: bool) -> StoredReplies:
        return seen_replies(trial)

    def refuse_idle_swaps(self, trials: Sequence[Trial]) -> None:
        applied = {label for trial in trials for label in trial.metadata.get(SWAPPED, ())}
        if (idle := self._swaps.wanted - applied) and any(t.status != "error" for t in trials):
            self._refuse(idle, {sent["model"] for t in trials for _, sent in seen_settings(t)})

    def _refuse(self, idle: set[str], models: Collection[str] = ()) -> None:
        remedy = (
            f"It calls {', '.join(sorted(models))}. Check the spelling, and that these cases "
            "make it use that part."
            if models
            else "No call of it was seen: that takes Anthropic's or OpenAI's API, called through "
            "httpx by a task, or at the base URL in its environment by a command."
        )
        raise FatalError(
            f"Variant {self.variant.name!r} swaps {', '.join(sorted(idle)):.300}, which matched "
            f"nothing in the agent's calls, so it ran unchanged. {remedy}"
        )

    def _refuse_outdated_passages(self, case: Case, seen: SeenCalls) -> None:
        """If the agent's prompt was edited since the swap was made, the rest is not paid for."""
        prompts = {p for call in seen.calls for p in call.own_system} if self._near_misses else ()
        for passage, cases in list(self._near_misses.items()):
            if any(passage in prompt for prompt in prompts):
                del self._near_misses[passage]
            elif any(partial_ratio(passage, prompt, score_cutoff=NEARLY) for prompt in prompts):
                cases.add(case.id)
            if passage in self._near_misses and len(cases) >= MOST_NEAR_MISSES:
                gone = (s for s in SENTENCE_END.split(passage) if all(s not in p for p in prompts))
                raise FatalError(
                    f"Variant {self.variant.name!r} replaces a passage that the agent's prompt no "
                    f"longer has: {next(gone, passage)!r:.200} is not in it. Make the edit again, "
                    "from today's prompt."
                )

    async def run(self, case: Case, attempt: Attempt, services: Services) -> None:
        """A second try must not find the state as the first one left it."""
        run = partial(super().run, case, attempt, services)

        async def once() -> None:
            attempt.timings.clear()
            await run()

        await (self.patiently(once, services) if self.variant.setup else once())

    @asynccontextmanager
    async def watching(
        self, case: Case, attempt: Attempt, services: Services, hold: Hold
    ) -> AsyncIterator[SeenCalls | None]:
        if not self.variant.capture:
            with services.recorder.looking_away():
                yield None
            return
        watch = services.recorder.watch(attempt.meter, self._swaps, self.variant.max_cost_usd == 0)
        try:
            async with watch as seen:
                # Each call sets its own worst case aside, and would wait for this hold.
                seen.on_call = partial(services.budget.let_go, hold)
                yield seen
        finally:
            self._was_seen |= bool(seen.calls)
            note_calls(seen, attempt)
        if self._swaps.wanted and not self._was_seen:
            self._cases_unseen.add(case.id)
            if len(self._cases_unseen) >= MOST_CASES_UNSEEN:
                self._refuse(self._swaps.wanted)
        self._refuse_outdated_passages(case, seen)
        if self._swaps.wanted and seen.met_strays:
            raise CallError("a call that may be this trial's came from a shared thread, unswapped")

    async def ask(self, case: Case, attempt: Attempt, services: Services) -> Any:
        once = partial(self._ask_once, case, attempt, services)
        return await (once() if self.variant.setup else self.patiently(once, services))

    async def _ask_once(self, case: Case, attempt: Attempt, services: Services) -> Any:
        if seen := attempt.seen:
            seen.start_over()
        returned = await self.run_once(case, attempt, services)
        attempt.meter.working_s = returned.seconds
        if seen:
            try:
                attempt.meter.working_s = await services.recorder.settle(seen, returned)
            except Delivered as fault:  # in the middle of a stream
                again = HttpFault(str(fault), fault.status)
                raise again if fault.is_of_a_reply else CallError(fault) from None
            except HttpFault as fault:  # it has had all its tries
                raise CallError(fault) from None
        if returned.error:
            if (busy := BUSY.search(returned.error)) and not SPEND_WORDS.search(returned.error):
                raise HttpFault(returned.problem, int(busy[1]))
            for variable, sign in () if self._was_seen else NO_KEY.items():
                if sign.search(returned.error):
                    raise FatalError(
                        f"The agent {self.variant.name!r} has no API key. Set {variable} before "
                        "its client is made; in Jupyter, before the kernel starts. It said: "
                        f"{returned.problem:.300}"
                    )
            hint = ". A task is given a case: use case.input" if "'Case'" in returned.error else ""
            raise CallError(returned.problem + hint)
        return returned.value


class FunctionAgent(WatchedAgent):
    def __init__(self, variant: Variant) -> None:
        assert variant.task
        require_parameters(variant.task, "task", "case", *(["state"] if variant.setup else []))
        bound = bound_values(variant.task)
        arguments = {"task_arguments": digest(bound)[:12]} if bound else {}
        super().__init__(variant, task=describe_function(variant.task), **arguments)
        self._task, self._wants_text = variant.task, wants_text(variant.task)

    def check(self, case: Case) -> None:
        for field in ("later_turns", "files") if self._wants_text else ():
            if getattr(case, field):
                raise InputError(f"{case.label} has {field}, so the task must take the whole case.")

    async def run_once(self, case: Case, attempt: Attempt, services: Services) -> Returned:
        given = str(case) if self._wants_text else own_copy(case)
        call = partial(self._task, given, *([attempt.state] if self.variant.setup else []))
        return await services.run_task(call, attempt.meter.timeout_s)
