"""When the next request to one model may leave."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Mapping

from workbench.models.buckets import Buckets, Costs, Send, read_limits
from workbench.models.retry import HttpFault
from workbench.records.trial import Usage

MOST_IN_FLIGHT = 1000
# Until a reply has come, requests leave one by one: a refusal returns at once and names the limit.
FIRST_RATE, FIRST_RATE_IF_CHOSEN = 16, 500
MOST_BEFORE_A_REPLY = 256
# A crowd that left in one turn of the event loop would count its own queue as latency.
MOST_AT_ONCE = 8
FIRST_WINDOW = 32
GROWTH_PER_REPLY, SHRINKAGE = 4, 0.7
# The pauses add up to over a minute for a model that has answered before, else to seven seconds.
FIRST_PAUSE_S, FIRST_PAUSE_IF_NEVER_SERVED_S = 0.1, 0.01
MOST_PAUSES, PAUSE_GROWTH = 7, 2.75
MOST_PAUSED_S = 75.0
FIRST_OUTPUT_GUESS = 200.0
LEARNING_RATE = 0.1


class Pacer:
    """Holds requests to a window of concurrent calls, and to the limits in the headers.

    `ceiling` is never passed. Where the user chose it, the window starts there.
    """

    def __init__(self, ceiling: int = MOST_IN_FLIGHT, *, chosen: bool = False) -> None:
        self._ceiling = ceiling
        self._chosen = chosen
        self._window: float = ceiling if chosen else min(ceiling, MOST_BEFORE_A_REPLY)
        self._in_flight = 0
        self._served = 0
        self._was_crowded = False
        self._buckets = Buckets()
        self._input_share = 1.0
        self._output_tokens = FIRST_OUTPUT_GUESS
        self._queue: deque[tuple[int, asyncio.Future[Send]]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._next_at = 0.0
        self._pauses = 0
        self._paused_s = 0.0
        self._paused_after = 0

    @property
    def is_shut_out(self) -> bool:
        """Whether the server has refused everything for as long as it is worth waiting."""
        is_long = self._pauses > MOST_PAUSES or self._paused_s > MOST_PAUSED_S
        return is_long and self._in_flight <= 1

    async def enter(self, input_tokens: int, *, ahead: bool = False) -> Send:
        """Wait for a turn. Call `leave` after it, whatever happens."""
        turn: asyncio.Future[Send] = asyncio.get_running_loop().create_future()
        (self._queue.appendleft if ahead else self._queue.append)((input_tokens, turn))
        self._admit()
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self._in_flight -= 1
        self._admit()

    def served(self, send: Send, headers: Mapping[str, str], usage: Usage, estimate: int) -> None:
        """Learn from a reply whose input was estimated at `estimate` tokens."""
        self._buckets.correct(send, headers, time.monotonic(), refused=False)
        if not self._served and not self._pauses:
            self._next_at = 0.0
        if self._was_crowded:
            self._window += 1 / self._window
        elif self._buckets.known or self._chosen:
            self._window = self._ceiling
        elif self._served:
            self._window += GROWTH_PER_REPLY
        else:
            self._window = max(FIRST_WINDOW, self._in_flight + GROWTH_PER_REPLY)
        self._window = min(self._window, self._ceiling)
        self._served += 1
        self._pauses, self._paused_s = 0, 0.0
        weight = max(LEARNING_RATE, 1 / self._served)
        counted = usage.input_tokens + usage.cache_write_5m_tokens  # cache reads are not limited
        self._input_share += weight * (counted / estimate - self._input_share)
        self._output_tokens += weight * (usage.output_tokens - self._output_tokens)

    def refused(self, send: Send, fault: HttpFault) -> None:
        """Learn from a 429."""
        now = time.monotonic()
        self._buckets.correct(send, fault.headers, now, refused=True)
        is_explained = any(left < send.costs[kind] for kind, _, left in read_limits(fault.headers))
        if not is_explained:
            self._was_crowded = True
            self._window = max(1.0, min(self._window, self._in_flight - 1))
        if send.number <= self._paused_after:
            return  # it left before the last refusal was known
        self._paused_after = self._buckets.sent
        self._pauses += 1
        if is_explained and self._pauses == 1:
            return  # the bucket now knows how long to wait
        self._window = self._window if is_explained else max(1.0, self._window * SHRINKAGE)
        first = FIRST_PAUSE_S if self._served else FIRST_PAUSE_IF_NEVER_SERVED_S
        pause = max(fault.retry_after_s, first * PAUSE_GROWTH ** min(self._pauses - 1, MOST_PAUSES))
        self._paused_s += pause
        self._next_at = now + min(pause, MOST_PAUSED_S)

    def _costs(self, input_tokens: int) -> Costs:
        read, written = input_tokens * self._input_share, self._output_tokens
        return {
            "requests": 1,
            "input-tokens": read,
            "output-tokens": written,
            "tokens": read + written,
        }

    def _admit(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        last = self._buckets.sent + MOST_AT_ONCE
        while self._queue and self._in_flight + 1 <= self._window:
            input_tokens, turn = self._queue[0]
            if not turn.cancelled():
                now, costs = time.monotonic(), self._costs(input_tokens)
                wait = max(self._next_at - now, self._buckets.wait_s(costs, now))
                if wait > 0 or self._buckets.sent == last:
                    self._timer = turn.get_loop().call_later(max(wait, 0), self._admit)
                    return
                self._in_flight += 1
                turn.set_result(self._buckets.take(costs, now))
                if not self._served:
                    first_rate = FIRST_RATE_IF_CHOSEN if self._chosen else FIRST_RATE
                    self._next_at = now + 1 / (first_rate + self._buckets.sent)
            self._queue.popleft()
