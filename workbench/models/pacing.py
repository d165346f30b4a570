"""When the next request to one model may leave, and when one that failed is tried again.

`Backoff` is the one rule for retries. It allows another try after an `HttpFault` that may pass.
That is a `CallError`, so its message must hold no key.
"""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from itertools import islice
from typing import TypeVar

from workbench.records.errors import CallError
from workbench.records.trial import Usage

T = TypeVar("T")

# Eight attempts lose one call in four million at 15% faults, and end in about five seconds.
FAULT_DELAYS_S = (0.1, 0.2, 0.4, 0.8, 1.6, 2.0, 2.0)
# A busy server is worth a longer wait than a broken one.
BUSY_DELAYS_S = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 8.0, 8.0, 8.0)
BUSY_STATUSES = (429, 529)
MOST_WAIT_S = 130.0
_jitter = random.Random()  # its own generator, so that users' seeded draws are left alone
# Requests do not arrive as evenly as they leave, so run a little under the limit.
RATE_SHARE = 0.98
SPARE_SHARE, MOST_SPARE_S = 0.15, 0.15
CORRECT_EVERY_S = 0.1
SENDS_REMEMBERED = 5000
SMALLEST_BURST = 8
KINDS = ("requests", "input-tokens", "output-tokens", "tokens")

Costs = Mapping[str, float]
"""What one request takes from each kind of bucket."""
MOST_IN_FLIGHT = 1000
# Until a reply has come, requests leave one by one: a refusal returns at once and names the limit.
FIRST_RATE, FIRST_RATE_IF_CHOSEN = 16, 500
# Until so many have come, no crowd leaves at once: an overload would turn all of it back.
FEW_REPLIES = 16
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


class HttpFault(CallError):
    """One attempt failed. `status` is None where no answer came."""

    def __init__(
        self, message: str, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}
        self.may_be_billed = status is None

    @property
    def may_pass(self) -> bool:
        if advice := self.headers.get("x-should-retry"):
            return advice == "true"
        return self.status in (None, 408, 409, 429) or (self.status or 0) >= 500

    @property
    def retry_after_s(self) -> float:
        """The wait that the server asked for; 0 where it named none."""
        with suppress(KeyError, ValueError):
            return max(0.0, float(self.headers["retry-after-ms"]) / 1000)
        with suppress(KeyError, ValueError):
            return max(0.0, float(self.headers["retry-after"]))
        with suppress(KeyError, ValueError):
            moment = parsedate_to_datetime(self.headers["retry-after"])
            return max(0.0, moment.timestamp() - time.time())
        return 0.0


class Backoff:
    """The waits between one call's attempts, with jitter."""

    __slots__ = ("_busy", "_faults", "_waited_s")

    def __init__(self) -> None:
        self._busy, self._faults, self._waited_s = iter(BUSY_DELAYS_S), iter(FAULT_DELAYS_S), 0.0

    def after(self, fault: HttpFault) -> float | None:
        """None where it is not worth another attempt."""
        longest = next(self._busy if fault.status in BUSY_STATUSES else self._faults, None)
        if longest is None or not fault.may_pass:
            return None
        delay = fault.retry_after_s + longest * _jitter.uniform(0.5, 1)
        self._waited_s += delay
        return delay if self._waited_s <= MOST_WAIT_S else None


async def retry(attempt: Callable[[], Awaitable[T]]) -> T:
    """Await `attempt()` until it returns, backing off after each `HttpFault`."""
    backoff = Backoff()
    while True:
        try:
            return await attempt()
        except HttpFault as fault:
            if (delay := backoff.after(fault)) is None:
                raise
        await asyncio.sleep(delay)


@dataclass(frozen=True, slots=True)
class SentRequest:
    number: int
    at: float
    costs: Costs
    in_burst: bool
    """Requests in a burst overtake each other, so their headers cannot be placed in time."""


@dataclass(slots=True)
class Bucket:
    rate: float
    capacity: float
    level: float
    at: float

    def take(self, cost: float, now: float) -> None:
        self.level = min(self.capacity, self.level + (now - self.at) * self.rate) - cost
        self.at = now

    def wait_s(self, cost: float, now: float) -> float:
        spare = min(self.capacity * SPARE_SHARE, self.rate * MOST_SPARE_S)
        return (min(cost + spare, self.capacity) - self.level) / self.rate - (now - self.at)


class Buckets:
    """Headers state a limit per minute, but not how large a burst may be.

    A bucket's capacity is therefore the most that it was ever seen to hold. A reply's headers
    are as old as its request, so the sends since then are replayed on top of them.
    """

    def __init__(self) -> None:
        self.known: dict[str, Bucket] = {}
        self.sent = 0
        self._sends: deque[SentRequest] = deque(maxlen=SENDS_REMEMBERED)
        self._corrected_by = 0
        self._corrected_at = 0.0

    def wait_s(self, costs: Costs, now: float) -> float:
        return max((b.wait_s(costs[kind], now) for kind, b in self.known.items()), default=0.0)

    def take(self, costs: Costs, now: float) -> SentRequest:
        for kind, bucket in self.known.items():
            bucket.take(costs[kind], now)
        rates = [b.rate / costs[kind] for kind, b in self.known.items() if costs[kind]]
        usual = int(2 * min(rates, default=SENDS_REMEMBERED)) + SMALLEST_BURST
        in_burst = len(self._sends) >= usual and now - self._sends[-usual].at < 1
        self.sent += 1
        self._sends.append(SentRequest(self.sent, now, costs, in_burst))
        return self._sends[-1]

    def correct(
        self, send: SentRequest, headers: Mapping[str, str], now: float, refused: bool
    ) -> None:
        if send.number < self._corrected_by:
            return
        if not refused and (send.in_burst or now - self._corrected_at < CORRECT_EVERY_S):
            return
        later = list(islice(reversed(self._sends), self.sent - send.number))[::-1]
        for kind, limit, remaining in read_limits(headers):
            cost, before = send.costs[kind], self.known.get(kind)
            seen = max(cost, remaining if refused else remaining + cost)
            capacity = min(limit, max(seen, before.capacity if before else 0))
            bucket = Bucket(limit / 60 * RATE_SHARE, capacity, remaining, send.at)
            for other in later:
                bucket.take(other.costs[kind], other.at)
                bucket.level = max(bucket.level, -other.costs[kind])  # a refusal takes nothing
            if before:
                # Good news may come from a request that overtook others, so trust it by degrees.
                before.take(0, now)
                bucket.take(0, now)
                allowed = capacity - before.capacity + bucket.rate * CORRECT_EVERY_S
                bucket.level = min(bucket.level, before.level + allowed)
            self.known[kind] = bucket
        self._corrected_by, self._corrected_at = send.number, now


def read_limits(headers: Mapping[str, str]) -> Iterator[tuple[str, float, float]]:
    """Each kind of limit in Anthropic's or OpenAI's headers: its size a minute and what is left."""
    for kind in KINDS:
        if kind == "tokens" and "anthropic-ratelimit-input-tokens-limit" in headers:
            continue  # it repeats the tighter of the two that came before
        for name in (f"anthropic-ratelimit-{kind}-{{}}", f"x-ratelimit-{{}}-{kind}"):
            limit, left = (headers.get(name.format(part), "") for part in ("limit", "remaining"))
            if limit.isdecimal() and left.isdecimal() and int(limit):
                yield kind, float(limit), float(left)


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
        self._queue: deque[tuple[int, asyncio.Future[SentRequest]]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._next_at = 0.0
        self._pauses = 0
        self._paused_s = 0.0
        self._paused_after = 0
        self._ramp = math.inf

    @property
    def pause_left_s(self) -> float:
        return self._next_at - time.monotonic() if self._pauses else 0.0

    def start_over(self) -> None:
        """A service that has been down gets a few calls at first, and more with each reply."""
        self._ramp, self._pauses, self._paused_s, self._next_at = GROWTH_PER_REPLY, 0, 0.0, 0.0

    @property
    def is_shut_out(self) -> bool:
        """Whether the server has refused everything for as long as it is worth waiting."""
        is_long = self._pauses > MOST_PAUSES or self._paused_s > MOST_PAUSED_S
        return is_long and self._in_flight <= 1

    async def enter(self, input_tokens: int, *, ahead: bool = False) -> SentRequest:
        """Wait for a turn. Call `leave` after it, whatever happens."""
        turn: asyncio.Future[SentRequest] = asyncio.get_running_loop().create_future()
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

    def served(
        self, send: SentRequest, headers: Mapping[str, str], usage: Usage, estimate: int
    ) -> None:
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
        self._ramp += GROWTH_PER_REPLY
        self._served += 1
        self._pauses, self._paused_s = 0, 0.0
        weight = max(LEARNING_RATE, 1 / self._served)
        counted = usage.input_tokens + usage.cache_write_5m_tokens  # cache reads are not limited
        self._input_share += weight * (counted / estimate - self._input_share)
        self._output_tokens += weight * (usage.output_tokens - self._output_tokens)

    def refused(self, send: SentRequest, fault: HttpFault) -> None:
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
        while self._queue and self._in_flight + 1 <= min(self._window, self._ramp):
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
                elif self._served < FEW_REPLIES:
                    self._next_at = now + 1 / FIRST_RATE_IF_CHOSEN
            self._queue.popleft()
