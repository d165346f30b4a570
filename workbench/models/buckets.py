"""A local copy of the server's rate-limit buckets, corrected from its headers."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

# Requests do not arrive as evenly as they leave, so run a little under the limit.
RATE_SHARE = 0.98
SPARE_SHARE, MOST_SPARE_S = 0.15, 0.15
CORRECT_EVERY_S = 0.1
SENDS_REMEMBERED = 5000
SMALLEST_BURST = 8
KINDS = ("requests", "input-tokens", "output-tokens", "tokens")

Costs = Mapping[str, float]
"""What one request takes from each kind of bucket."""


@dataclass(frozen=True, slots=True)
class Send:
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
        self._sends: deque[Send] = deque(maxlen=SENDS_REMEMBERED)
        self._corrected_by = 0
        self._corrected_at = 0.0

    def wait_s(self, costs: Costs, now: float) -> float:
        return max((b.wait_s(costs[kind], now) for kind, b in self.known.items()), default=0.0)

    def take(self, costs: Costs, now: float) -> Send:
        for kind, bucket in self.known.items():
            bucket.take(costs[kind], now)
        rates = [b.rate / costs[kind] for kind, b in self.known.items() if costs[kind]]
        usual = int(2 * min(rates, default=SENDS_REMEMBERED)) + SMALLEST_BURST
        in_burst = len(self._sends) >= usual and now - self._sends[-usual].at < 1
        self.sent += 1
        self._sends.append(Send(self.sent, now, costs, in_burst))
        return self._sends[-1]

    def correct(self, send: Send, headers: Mapping[str, str], now: float, refused: bool) -> None:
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
