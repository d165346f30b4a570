"""Waiting out a service that is down or overloaded, without losing a call or hammering it.

A few failures in a row pause every call. One at a time then goes as a probe, at growing intervals,
until one is answered. A call is given up only while the service answers others.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from workbench.models.pacing import Backoff, HttpFault
from workbench.records.errors import CallError, FatalError

T = TypeVar("T")
# At 15% faults, five in a row come once in 13,000 calls.
FAILURES_IN_A_ROW = 5
SHORTEST_GAP_S, LONGEST_GAP_S = 2.0, 45.0
PATIENCE_S = 300.0
STATES = {429: "refuses every call", 503: "is unavailable", 529: "is overloaded"}
_choice = random.Random().choice  # its own generator, so that users' seeded draws are left alone


class GaveUp(FatalError):
    """The service was down for longer than it is waited for."""


class Paused(Exception):
    """The service went down while this attempt waited for its turn."""


@dataclass(slots=True)
class Tries:
    """The attempts of one call. Requests are numbered as they leave."""

    count: int = 0
    latest: int = 0
    previous: int = 0
    first_failed_at: int | None = None
    """How many requests had left when it first failed."""
    is_probe: bool = False


Attempt = Callable[[Tries], Awaitable[T]]
"""It calls `Downtime.depart` just before its request leaves."""


def _state(fault: HttpFault) -> str:
    return STATES.get(fault.status or 0, "fails every call" if fault.status else "does not answer")


class Downtime:
    """The state of one service. `may_be_down` says which of its faults may be an outage."""

    def __init__(
        self, name: str, may_be_down: Callable[[HttpFault], bool], patience_s: float | None = None
    ) -> None:
        self._name, self._may_be_down = name, may_be_down
        self._patience_s = PATIENCE_S if patience_s is None else patience_s
        self._sent = self._answered = self._paused_after = 0
        self._failed: set[int] = set()
        self._cause: HttpFault | None = None
        """Set while calls are paused."""
        self._since = 0.0
        self._failed_probes = self._outages = 0
        self._waiting: dict[asyncio.Future[bool], Tries] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._is_probing = False
        self._gave_up = ""

    @property
    def waiting(self) -> str:
        """For the progress bar: what is waited for, and why. Empty unless a probe has failed."""
        cause = self._cause
        if cause is None or not (self._failed_probes or cause.retry_after_s):
            return ""
        status = f" (HTTP {cause.status})" if cause.status else ""
        return f"waiting for {self._name}, which {_state(cause)}{status}"

    async def see_through(self, attempt: Attempt[T], check: Attempt[object] | None = None) -> T:
        """Try until the call is answered, or fails by itself. `GaveUp` ends a long outage.

        `check` is a harmless request, which tells a bad input from an outage.
        """
        tries, backoff, outages = Tries(), Backoff(), self._outages
        last_fault = None
        while True:
            tries.is_probe = self._cause is not None and await self._turn(tries)
            # Every other time, in case it is the check that cannot be served.
            if tries.is_probe and tries.count and check and self._failed_probes % 2 == 0:
                with suppress(CallError):
                    await self._watch(check, Tries(is_probe=True))
                continue
            if outages != self._outages:  # its failures so far were not its own
                backoff, outages, last_fault = Backoff(), self._outages, None
                tries.first_failed_at = None
            if last_fault and not tries.is_probe:
                raise last_fault
            try:
                return await self._watch(attempt, tries)
            except Paused:
                pass
            except HttpFault as fault:
                if (delay := backoff.after(fault)) is not None:
                    await asyncio.sleep(0 if self._cause else delay)
                elif self._is_in_doubt(fault, tries, can_check=check is not None):
                    self.pause(fault, tries)
                    last_fault = fault
                else:
                    raise

    def depart(self, tries: Tries) -> None:
        if self._gave_up:
            raise GaveUp(self._gave_up)
        if self._cause and not tries.is_probe:
            raise Paused
        self._sent += 1
        tries.count, tries.previous, tries.latest = tries.count + 1, tries.latest, self._sent

    def pause(self, fault: HttpFault, tries: Tries) -> None:
        if self._cause is None:
            self._cause, self._since, self._failed_probes = fault, time.monotonic(), 0
            self._paused_after = tries.latest

    def _is_in_doubt(self, fault: HttpFault, tries: Tries, *, can_check: bool) -> bool:
        """Whether a call that is out of attempts may have met an outage."""
        if not fault.may_pass or self._cause:
            return fault.may_pass
        may_be_down = fault.status == 429 or self._may_be_down(fault)
        return can_check and may_be_down and self._answered < tries.previous

    async def _watch(self, attempt: Attempt[T], tries: Tries) -> T:
        try:
            answer = await attempt(tries)
        except HttpFault as fault:
            self._note_fault(fault, tries) if fault.may_pass else self._note_answer(tries)
            raise
        except CallError as error:  # such as a timeout, which says nothing of the service
            if tries.is_probe:
                self._note_fault(HttpFault(str(error)), tries)
            raise
        else:
            self._note_answer(tries)
            return answer
        finally:
            if tries.is_probe:
                self._is_probing = False
                self._plan_a_probe()

    def _note_answer(self, tries: Tries) -> None:
        """A reply to a request that left before the failures shows nothing."""
        self._answered = max(self._answered, tries.latest)
        if self._cause and tries.latest > self._paused_after:
            self._release()

    def _note_fault(self, fault: HttpFault, tries: Tries) -> None:
        if tries.first_failed_at is None:
            tries.first_failed_at = self._sent
        if self._cause and tries.is_probe:
            self._note_failed_probe(fault)
        elif self._may_be_down(fault):
            self._failed.add(tries.latest)
            row = range(tries.latest - FAILURES_IN_A_ROW + 1, tries.latest)
            others_work = self._answered > min(tries.first_failed_at, tries.latest)
            if self._failed.issuperset(row) and not others_work:
                self.pause(fault, tries)

    def _note_failed_probe(self, fault: HttpFault) -> None:
        self._cause, waited = fault, time.monotonic() - self._since
        self._failed_probes += 1
        self._outages += 1
        if waited >= self._patience_s:
            after = f" after {waited / 60:.0f} minutes" if waited >= 120 else ""
            self._gave_up = (
                f"Gave up{after} on {self._name}, which {_state(fault)} ({fault}). Run again when "
                "it is back."
            )
            self._release()
            raise GaveUp(self._gave_up) from None

    async def _turn(self, tries: Tries) -> bool:
        """Wait for the end of the pause, or to be chosen as the probe. True for the latter."""
        turn: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[turn] = tries
        self._plan_a_probe()
        try:
            return await turn
        finally:
            del self._waiting[turn]

    def _plan_a_probe(self) -> None:
        if self._cause and self._waiting and not (self._timer or self._is_probing):
            waited = time.monotonic() - self._since
            gap = min(max(2 * waited, SHORTEST_GAP_S), LONGEST_GAP_S) if self._failed_probes else 0
            gap = min(max(gap, self._cause.retry_after_s), self._patience_s)
            self._timer = asyncio.get_running_loop().call_later(gap, self._choose_a_probe)

    def _choose_a_probe(self) -> None:
        """One that has failed may be at fault itself, and so may the next trial of its case."""
        self._timer = None
        if waiting := [turn for turn in self._waiting if not turn.done()]:
            self._is_probing = True
            _choice([t for t in waiting if not self._waiting[t].count] or waiting).set_result(True)

    def _release(self) -> None:
        self._cause = None
        if self._timer:
            self._timer.cancel()
            self._timer = None
        for turn in self._waiting:
            if not turn.done():
                turn.set_result(False)
