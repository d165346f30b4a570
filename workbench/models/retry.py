"""The one retry layer, for model calls and for users' HTTP agents.

    async def attempt() -> T:
        ...  # one request
        raise HttpFault("HTTP 503: ...", status, response.headers)  # no status: no answer came

    result = await retry(attempt)

`retry` tries again where the fault may pass, and else raises it. An `HttpFault` is a
`CallError`, so its message must hold no key. Any other exception passes straight through.
"""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from workbench.records.errors import CallError

T = TypeVar("T")

# Eight attempts lose one call in four million at 15% faults, and end in about five seconds.
FAULT_DELAYS_S = (0.1, 0.2, 0.4, 0.8, 1.6, 2.0, 2.0)
# A busy server is worth a longer wait than a broken one.
BUSY_DELAYS_S = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 8.0, 8.0, 8.0)
BUSY_STATUSES = (429, 529)
MOST_WAIT_S = 130.0
_jitter = random.Random()  # its own generator, so that users' seeded draws are left alone


class HttpFault(CallError):
    """One attempt failed. `status` is None where no answer came."""

    def __init__(
        self, message: str, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}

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


async def retry(attempt: Callable[[], Awaitable[T]]) -> T:
    """Await `attempt()` until it returns, backing off with jitter after each `HttpFault`."""
    waited = 0.0
    failures = {FAULT_DELAYS_S: 0, BUSY_DELAYS_S: 0}
    while True:
        try:
            return await attempt()
        except HttpFault as fault:
            delays = BUSY_DELAYS_S if fault.status in BUSY_STATUSES else FAULT_DELAYS_S
            if not fault.may_pass or failures[delays] == len(delays):
                raise
            delay = fault.retry_after_s + delays[failures[delays]] * _jitter.uniform(0.5, 1)
            failures[delays] += 1
            waited += delay
            if waited > MOST_WAIT_S:
                raise
        await asyncio.sleep(delay)
