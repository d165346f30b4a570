"""One run's recorder: it ties each call of the user's code to its trial or grade."""

import asyncio
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Self

from workbench.models.calls import Meter
from workbench.models.gateway import Gateway
from workbench.models.recording.hooks import NOBODY, Owner, listening, owned_by
from workbench.models.recording.line import Line
from workbench.models.recording.requests import SeenRequest
from workbench.models.recording.seen_calls import IsAlive, Relays, SeenCall, SeenCalls
from workbench.models.recording.swaps import Swaps
from workbench.records.errors import FatalError
from workbench.records.run import Note
from workbench.records.secrets import Redactor
from workbench.user_code import Returned, excusing

if TYPE_CHECKING:
    from workbench.models.recording.proxy import Proxy


class Recorder:
    """It does nothing to the process until some code is watched, and undoes all at the end."""

    def __init__(self, gateway: Gateway, redact: Redactor) -> None:
        self.thread = threading.current_thread()
        self.noting_only: list[SeenCall] | None = None
        """If set, calls are noted here. Stored replies are given, and nothing is sent."""
        self._relays, self._stack = Relays(gateway, redact), AsyncExitStack()
        self._watched: dict[SeenCalls, list[str]] = {}
        """With the secrets of their addresses at the proxy."""
        self._strays = SeenCalls(self._relays, Meter(""))
        self._strays.on_call, self._strays.on_reply = self._warn_of_a_stray, self._note_stray
        self._stray_count, self._unclaimed_usd = 0, 0.0
        self._is_listening = False
        self._proxy: Proxy | None = None
        self._starting_proxy = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._stack:
            await self._strays.close()

    @property
    def is_watching(self) -> bool:
        return bool(self._watched)

    @property
    def notes(self) -> list[Note]:
        said = (
            f"{self._stray_count:,} of the model calls came from a thread or task that serves no "
            "one trial. They count against the budget, but are in no trial's cost. Hand such "
            "work to a ThreadPoolExecutor, or start a thread for each case."
        )
        return [Note(said)] if self._stray_count else []

    @asynccontextmanager
    async def watch(
        self, meter: Meter, swaps: Swaps | None = None, is_free: bool = False
    ) -> AsyncIterator[SeenCalls]:
        """See the calls of the code that is run within."""
        if not self._is_listening:
            self._is_listening = True
            self._stack.enter_context(listening(self))
        is_dry = self._strays.is_dry = self.noting_only is not None
        seen = SeenCalls(self._relays, meter, swaps, is_free=is_free, is_dry=is_dry)
        self._watched[seen] = []
        try:
            with owned_by(Owner(self, seen)), excusing(seen.waited_s):
                yield seen
        except asyncio.CancelledError:
            seen.was_abandoned = True
            raise
        finally:
            given = self._watched.pop(seen)
            if self._proxy:
                self._proxy.dismiss(given)
            await seen.close()
            if self.noting_only is not None:
                self.noting_only += seen.calls

    def looking_away(self) -> AbstractContextManager[None]:
        return owned_by(NOBODY)

    async def settle(self, seen: SeenCalls, returned: Returned) -> float:
        """Call this once the code has returned. Gives the seconds that it worked for.

        Raises what one of its calls met, if that leaves its answer in doubt or stops the run.
        """
        seconds = returned.seconds if returned.timed_out else seen.working_s(returned.seconds)
        seen.was_abandoned = returned.timed_out
        for call in () if returned.timed_out else await seen.settle():
            self._warn_of_a_stray()
            self._note_stray(call)
        if stop := seen.stop or self._strays.stop:  # a stray call may have been this code's
            raise stop
        if (fault := seen.failure) and not returned.timed_out:
            raise FatalError(doom) if (doom := getattr(fault, "doom", "")) else fault
        return seconds

    def beyond_strays(self, reported_usd: float) -> float:
        """What is left of a cost that an agent reports, less stray calls, which are counted."""
        claimed = min(reported_usd, self._unclaimed_usd)
        self._unclaimed_usd -= claimed
        return reported_usd - claimed

    def open(self, seen: SeenCalls | None, request: SeenRequest, maker: IsAlive | None) -> Line:
        """From any thread. Code that was given up on gets no more calls."""
        if seen is None or (seen.is_over and not seen.was_abandoned):
            return self._strays.open(request)
        return seen.open(request, maker)

    async def environment(self, seen: SeenCalls, own: Mapping[str, str]) -> dict[str, str]:
        """The environment for a program whose calls are to be seen."""
        from workbench.models.recording.proxy import Proxy  # aiohttp is slow to import

        async with self._starting_proxy:
            if self._proxy is None:
                proxy = Proxy()
                await proxy.start(self._stack)
                self._proxy = proxy
        environment, given = self._proxy.admit(own, seen.open)
        self._watched.get(seen, []).extend(given)
        return environment

    def redirect(self, seen: SeenCalls, environment: Mapping[str, str]) -> dict[str, str]:
        """The same, from another thread."""
        making = self.environment(seen, environment)
        return asyncio.run_coroutine_threadsafe(making, self._relays.loop).result()

    def _warn_of_a_stray(self) -> None:
        for seen in self._watched:
            seen.met_strays = True
            seen.on_call()

    def _note_stray(self, call: SeenCall) -> None:
        """Any trial that is under way may be the one whose tools it asked for."""
        self._stray_count += 1
        self._unclaimed_usd += 0.0 if call.was_replayed else self._strays.charge(call)
        self._strays.calls.clear()
        if call.message and call.message["stop_reason"] == "tool_use":
            for seen in self._watched:
                seen.may_lack_calls = True
