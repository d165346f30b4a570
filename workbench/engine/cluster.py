"""Runs the user's tasks and tools on a Dask cluster.

Only the user's own code goes out. Model calls, grading and the store stay with the driver, so
the budget and the rate limits hold exactly as they do on one machine.
"""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from workbench.records.errors import InputError, import_extra
from workbench.user_code import Returned, Seats, is_async

LARGEST_CHUNK = 8
GATHERING_S = 0.005


@dataclass(frozen=True)
class _Order:
    call: Callable[[], Any]
    timeout_s: float | None
    answer: asyncio.Future[Returned]


class ClusterRunner:
    """Sends calls in chunks. Dask reruns a dead worker's chunk, and answers for it once."""

    def __init__(self, client: Any) -> None:
        distributed = import_extra("distributed", "dask")
        if not isinstance(client, distributed.Client) or client.asynchronous:
            raise InputError(f"executor is {client!r:.80}. Give a synchronous distributed.Client.")
        self._client = client
        self._threads = max(1, sum(client.nthreads().values()))
        self.seats = 2 * LARGEST_CHUNK * self._threads
        """How many calls to keep in flight, so that no worker waits for the driver."""
        self._waiting: list[_Order] = []
        self._sent: set[Any] = set()

    async def __aenter__(self) -> Self:
        self._loop = asyncio.get_running_loop()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._waiting.clear()
        if self._sent:
            await asyncio.to_thread(self._client.cancel, list(self._sent))

    async def __call__(self, call: Callable[[], Any], timeout_s: float | None) -> Returned:
        order = _Order(call, timeout_s, self._loop.create_future())
        if not self._waiting:
            self._loop.call_later(GATHERING_S, self._send_waiting)
        self._waiting.append(order)
        return await order.answer

    def _send_waiting(self) -> None:
        orders, self._waiting = self._waiting, []
        size = max(1, min(LARGEST_CHUNK, math.ceil(len(orders) / (2 * self._threads))))
        for start in range(0, len(orders), size):
            self._send(orders[start : start + size])

    def _send(self, chunk: list[_Order]) -> None:
        calls = _Chunk([(order.call, order.timeout_s) for order in chunk])
        try:
            future = self._client.submit(calls.run, pure=False)
        except Exception as error:
            self._fail(chunk, error)
            return
        self._sent.add(future)

        def collect(_: object) -> None:  # on a thread of Dask's
            try:
                answers = future.result()
            except BaseException as error:
                self._loop.call_soon_threadsafe(self._fail, chunk, error, future)
            else:
                self._loop.call_soon_threadsafe(self._answer, chunk, answers, future)

        future.add_done_callback(collect)

    def _answer(self, chunk: list[_Order], answers: list[Returned], future: Any) -> None:
        self._sent.discard(future)
        for order, answer in zip(chunk, answers, strict=True):
            if not order.answer.done():
                order.answer.set_result(answer)

    def _fail(self, chunk: list[_Order], error: BaseException, future: Any = None) -> None:
        if len(chunk) == 1:
            self._answer(chunk, [Returned.raised(error)], future)
            return
        # One call that kills every worker it touches must not take its neighbours with it.
        self._sent.discard(future)
        for order in chunk:
            if not order.answer.done():
                self._send([order])


class _Chunk:
    """Calls travel inside an object, so that Dask does not read them as a task graph."""

    def __init__(self, calls: list[tuple[Callable[[], Any], float | None]]) -> None:
        self._calls = calls

    def run(self) -> list[Returned]:
        return asyncio.run(self._run())

    async def _run(self) -> list[Returned]:
        run = Seats(len(self._calls))
        if all(is_async(call) for call, _ in self._calls):
            return await asyncio.gather(*(run(*order) for order in self._calls))
        return [await run(*order) for order in self._calls]  # one thread's share of the CPU
