"""Prompt caching, only where it pays.

Writing a prefix costs a quarter more than sending it, and reading it back a tenth or less. So a
prefix is marked once a second call is seen to share it, and short prompts are left untouched.
"""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass

from workbench.models.calls import BYTES_PER_TOKEN, Json, Request, blocks_of, encode
from workbench.models.live_calls import Call

SMALLEST_STEP = 256
"""A further marker must add this many tokens to be worth waiting for."""
MOST_MARKERS = 4
# In a batch no call can go first, so several may each pay to write the same prefix.
FEWEST_SHARERS, FEWEST_SHARERS_IN_BATCH = 2, 5
LIFETIME_S = 300.0
WAIT_FOR_SHARERS_S = 0.02
# A write pays for itself if it is read about a quarter of the time.
WORTHWHILE_CHANCE = 1 / 3
HEAD = -1
"""The position of the tools and system prompt, before message 0."""


@dataclass(slots=True)
class Prefix:
    calls: int = 0
    used_at: float = 0.0
    written: asyncio.Event | None = None


class PromptCache:
    """What one run has sent, and what it has asked the API to keep."""

    def __init__(self) -> None:
        self._prefixes: dict[int, Prefix] = {}
        self._swept_at = time.monotonic()
        self._turns: Counter[tuple[str, int, bool]] = Counter()

    async def mark(self, call: Call, minimum: int, *, lead: bool) -> None:
        """Mark the call's shared prefixes of `minimum` tokens or more.

        With `lead`, wait for the one call that writes each prefix.
        """
        if call.tokens.likely < minimum or b'"cache_control":{' in encode(call.request):
            return
        prefixes = self._count(call, minimum)
        if any(prefix.written is None for _, _, prefix in prefixes):
            await asyncio.sleep(WAIT_FOR_SHARERS_S)  # trials that start together arrive together
        chosen = self._choose(call, prefixes, FEWEST_SHARERS if lead else FEWEST_SHARERS_IN_BATCH)
        for _, prefix in chosen if lead else ():
            if prefix.written is None:
                prefix.written = call.tried
            else:
                await prefix.written.wait()
        call.request = _marked(call.request, [position for position, _ in chosen])

    def note(self, call: Call, went_on: bool) -> None:
        """Learn how often a tool loop goes on from each turn."""
        self._turns[call.request["model"], len(call.request["messages"]), went_on] += 1

    def _count(self, call: Call, minimum: int) -> list[tuple[int, float, Prefix]]:
        """Each prefix that is long enough, with its last position and its tokens."""
        now, request = time.monotonic(), call.request
        if now - self._swept_at > LIFETIME_S:
            alive = self._prefixes.items()
            self._prefixes = {key: p for key, p in alive if now - p.used_at < LIFETIME_S}
            self._swept_at = now
        head = {key: value for key, value in request.items() if key != "messages"}
        parts = [encode(part) for part in (head, *request["messages"])]
        found, key = [], 0
        tokens = call.tokens.likely - sum(map(len, parts)) / BYTES_PER_TOKEN
        for position, part in enumerate(parts, HEAD):
            key, tokens = hash((key, part)), tokens + len(part) / BYTES_PER_TOKEN
            if tokens >= minimum:
                prefix = self._prefixes.setdefault(key, Prefix())
                prefix.calls, prefix.used_at = prefix.calls + 1, now
                found.append((position, tokens, prefix))
        return found

    def _choose(
        self, call: Call, prefixes: list[tuple[int, float, Prefix]], sharers: int
    ) -> list[tuple[int, Prefix]]:
        """The longest prefix of each group of sharers, and a loop's turn if another is likely."""
        chosen: list[tuple[int, Prefix]] = []
        covered = 0.0
        for index, (position, tokens, prefix) in enumerate(prefixes, 1):
            if index < len(prefixes):
                ends_a_group = prefix.calls > prefixes[index][2].calls
                # Were this call's own earlier turn all that shared it, writing would be too late.
                is_reused = prefix.written is not None or prefix.calls >= sharers + call.meter.calls
                is_wanted = ends_a_group and is_reused
            else:
                is_wanted = prefix.calls >= sharers or self._will_go_on(call.request)
            if is_wanted and (prefix.written or tokens - covered >= SMALLEST_STEP):
                chosen.append((position, prefix))
                covered = tokens
        if not chosen:
            return []
        # A marker costs nothing, and the shortest prefix is the likeliest to be shared later.
        shortest = (prefixes[0][0], prefixes[0][2])
        return [shortest, *[pair for pair in chosen if pair[0] != shortest[0]][1 - MOST_MARKERS :]]

    def _will_go_on(self, request: Request) -> bool:
        turn = (request["model"], len(request["messages"]))
        went_on, ended = self._turns[*turn, True], self._turns[*turn, False]
        return bool(request.get("tools")) and went_on > WORTHWHILE_CHANCE * (went_on + ended)


def _marked(request: Request, positions: list[int]) -> Request:
    marked = {**request, "messages": list(request["messages"])}
    for position in positions:
        if position != HEAD:
            turn = marked["messages"][position]
            marked["messages"][position] = {**turn, "content": _with_marker(turn["content"])}
        elif field := next((name for name in ("system", "tools") if request.get(name)), None):
            marked[field] = _with_marker(request[field])
    return marked


def _with_marker(content: str | list[Json]) -> str | list[Json]:
    if not content or "thinking" in blocks_of(content)[-1].get("type", ""):
        return content
    *rest, last = blocks_of(content)
    return [*rest, {**last, "cache_control": {"type": "ephemeral"}}]
