"""Gather calls into Anthropic's Message Batches, and see each batch through, across restarts.

The journal holds a record of each batch from before it is created until its results are
journalled under the calls' own keys. Whenever the process dies, a later run finds one or the other.
"""

import asyncio
import json
import time
import uuid
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from workbench.models.calls import Journal, Json, Request, encode
from workbench.models.pacing import HttpFault, retry
from workbench.models.providers.anthropic import Anthropic
from workbench.models.providers.complaints import Complaint, NotSent, Ominous
from workbench.records.errors import CallError, FatalError

PATH = "/v1/messages/batches"
CLOCK_SKEW_S = 300
RECORDS = "batches/"
QUIET_S, LONGEST_GATHER_S = 0.25, 30.0
FIRST_POLL_S, LONGEST_POLL_S, POLL_GROWTH = 0.1, 30.0, 1.5
MOST_REQUESTS, MOST_BYTES = 100_000, 250_000_000
MOST_FAILED_POLLS = 20
CLOSING_TIMEOUT_S = 3.0
UNCLEAR_STATUSES = (None, 408, 500, 502, 503, 504)
NOT_BILLED: Json = {"type": "canceled"}


class BatchApi:
    """The API's requests."""

    def __init__(self, provider: Anthropic) -> None:
        self._provider = provider

    async def create(self, items: list[bytes]) -> str:
        """One attempt only: the API has no idempotency key, so a second could be billed too."""
        body = b'{"requests":[' + b",".join(items) + b"]}"
        return str((await self._provider.fetch("post", PATH, body)).json()["id"])

    async def lookalikes(self, size: int, sent_at: float) -> list[str]:
        """The batches that an unanswered `create` may have made, nearest in time first."""
        gaps = {}
        for batch in json.loads(await self._get(f"{PATH}?limit=100"))["data"]:
            gap = datetime.fromisoformat(batch["created_at"]).timestamp() - sent_at
            if sum(batch["request_counts"].values()) == size and gap > -CLOCK_SKEW_S:
                gaps[batch["id"]] = abs(gap)
        return sorted(gaps, key=gaps.__getitem__)

    async def has_ended(self, batch_id: str) -> bool:
        status = json.loads(await self._get(f"{PATH}/{batch_id}"))["processing_status"]
        return bool(status == "ended")

    async def results(self, batch_id: str) -> dict[str, Json]:
        """Each result by its custom id. They come in no order."""
        lines = (await self._get(f"{PATH}/{batch_id}/results")).splitlines()
        return {row["custom_id"]: row["result"] for row in map(json.loads, filter(None, lines))}

    async def cancel(self, batch_id: str) -> None:
        await self._provider.fetch("post", f"{PATH}/{batch_id}/cancel")

    async def _get(self, path: str) -> bytes:
        return (await retry(lambda: self._provider.fetch("get", path))).content


@dataclass
class Batch:
    keys: list[str]
    """The journal key of each request."""
    endpoint: str
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)
    sent_at: float = field(default_factory=time.time)
    id: str | None = None
    """None until the API has answered the request that creates it."""

    def custom_id(self, index: int) -> str:
        return f"{self.nonce}-{index}"


class Batcher:
    """The batches of one run at one endpoint. Results are the API's own `result` objects."""

    def __init__(self, provider: Anthropic, journal: Journal | None) -> None:
        self._provider, self._api = provider, BatchApi(provider)
        self._journal = journal
        self._waiting: dict[str, asyncio.Future[Json]] = {}
        self._unsent: dict[str, Request] = {}
        self._arrivals = 0
        self._gathering: asyncio.Task[None] | None = None
        self._followers: set[asyncio.Task[None]] = set()
        self._creations: set[asyncio.Task[None]] = set()
        self._open: dict[str, Batch] = {}
        records = journal.scan(RECORDS).values() if journal else ()
        earlier = [Batch(**r) for r in records if r["endpoint"] == provider.address]
        self._earlier = {key: batch for batch in earlier for key in batch.keys}

    async def reattach(self, key: str) -> Json:
        """The result of a call that an earlier process submitted, if it did."""
        batch = self._earlier.pop(key, None)
        if batch is None:
            return NOT_BILLED
        if batch.nonce not in self._open:
            self._start(batch, self._follow(batch))
        return await self._result_of(key)

    async def submit(self, key: str, request: Request) -> Json:
        self._unsent[key] = self._provider.body_of(request)
        self._arrivals += 1
        self._gathering = self._gathering or asyncio.create_task(self._gather())
        try:
            return await self._result_of(key)
        finally:
            self._unsent.pop(key, None)

    async def close(self) -> None:
        """End the spending. Records stay, so that a later run collects what did finish."""
        unfinished = list(self._open.values())
        tasks = [*self._followers, *filter(None, [self._gathering])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSING_TIMEOUT_S):
                await asyncio.gather(*self._creations, return_exceptions=True)
                cancels = [self._api.cancel(batch.id) for batch in unfinished if batch.id]
                await asyncio.gather(*cancels, return_exceptions=True)

    async def _result_of(self, key: str) -> Json:
        self._waiting[key] = asyncio.get_running_loop().create_future()
        try:
            return await self._waiting[key]
        finally:
            del self._waiting[key]

    async def _gather(self) -> None:
        seen, deadline = -1, time.monotonic() + LONGEST_GATHER_S
        while seen != self._arrivals and time.monotonic() < deadline:
            seen = self._arrivals
            await asyncio.sleep(QUIET_S)
        unsent, self._unsent, self._gathering = list(self._unsent.items())[::-1], {}, None
        while unsent:
            batch = Batch([], self._provider.address)
            items: list[bytes] = []
            size = 0
            while unsent and len(items) < MOST_REQUESTS:
                item = encode({"custom_id": batch.custom_id(len(items)), "params": unsent[-1][1]})
                size += len(item) + 1
                if items and size > MOST_BYTES:
                    break
                items.append(item)
                batch.keys.append(unsent.pop()[0])
            self._start(batch, self._send(batch, items))

    def _start(self, batch: Batch, work: Coroutine[Any, Any, None]) -> None:
        def finish(task: asyncio.Task[None]) -> None:
            self._followers.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._open.pop(batch.nonce, None)
                for key in batch.keys:
                    if key in self._waiting and not self._waiting[key].done():
                        self._waiting[key].set_exception(error)

        self._open[batch.nonce] = batch
        task = asyncio.create_task(work)
        self._followers.add(task)
        task.add_done_callback(finish)

    async def _send(self, batch: Batch, items: list[bytes]) -> None:
        try:
            await retry(lambda: self._create_or_find(batch, items))
        except HttpFault as fault:
            raise FatalError(f"The batch could not be submitted ({fault}). Run again.") from None
        await self._follow(batch)

    async def _create_or_find(self, batch: Batch, items: list[bytes]) -> None:
        self._record(batch)
        creation = asyncio.create_task(self._create(batch, items))
        self._creations.add(creation)
        try:
            await asyncio.shield(creation)  # an interrupt must not cost us the batch's id
        except HttpFault as fault:
            may_exist = not isinstance(fault, NotSent) and fault.status in UNCLEAR_STATUSES
            if not may_exist or not await self._collect(batch):
                self._forget(batch)
                raise
        except FatalError:
            self._forget(batch)
            raise

    async def _create(self, batch: Batch, items: list[bytes]) -> None:
        batch.id = await self._api.create(items)
        self._record(batch)

    async def _follow(self, batch: Batch) -> None:
        if batch.nonce in self._open and not await self._collect(batch):
            self._deliver(batch, {})

    async def _collect(self, batch: Batch) -> bool:
        """Wait for the batch and hand out its results. False where it does not exist.

        Without an id, only its results tell it from other batches of the same size.
        """
        try:
            ids = [batch.id] if batch.id else await self._lookalikes(batch)
            for batch_id in ids:
                results = await self._results_when_ended(batch_id)
                if batch.custom_id(0) in results:
                    self._deliver(batch, results)
                    return True
        except HttpFault as fault:
            if fault.status != 404:  # results are kept for 29 days
                raise FatalError(
                    f"A batch could not be read ({fault}). It goes on without us: run again "
                    "under the same name to collect it."
                ) from None
        return False

    async def _lookalikes(self, batch: Batch) -> list[str]:
        await asyncio.sleep(QUIET_S)
        ours = {other.id for other in self._open.values()}
        return [
            i for i in await self._api.lookalikes(len(batch.keys), batch.sent_at) if i not in ours
        ]

    async def _results_when_ended(self, batch_id: str) -> dict[str, Json]:
        delay, failures = FIRST_POLL_S, 0
        while True:
            await asyncio.sleep(delay)
            delay = min(delay * POLL_GROWTH, LONGEST_POLL_S)
            try:
                if await self._api.has_ended(batch_id):
                    return await self._api.results(batch_id)
                failures = 0
            except HttpFault as fault:
                failures += 1
                if failures == MOST_FAILED_POLLS or not fault.may_pass:
                    raise

    def _deliver(self, batch: Batch, results: dict[str, Json]) -> None:
        by_key = {k: results.get(batch.custom_id(i), NOT_BILLED) for i, k in enumerate(batch.keys)}
        for key, result in by_key.items():
            if self._journal and result["type"] == "succeeded":
                self._journal.put(key, {"message": result["message"], "batch": True})
        self._forget(batch)
        del self._open[batch.nonce]
        for key, result in by_key.items():
            self._earlier.pop(key, None)
            if key in self._waiting and not self._waiting[key].done():
                self._waiting[key].set_result(result)

    def _record(self, batch: Batch) -> None:
        if self._journal:
            self._journal.put(RECORDS + batch.nonce, asdict(batch))

    def _forget(self, batch: Batch) -> None:
        if self._journal:
            self._journal.delete(RECORDS + batch.nonce)

    def entry(self, model: str, result: Json) -> Json:
        """A result as a journal entry, or the error that it means for its trial or the run."""
        if result["type"] == "succeeded":
            return {"message": result["message"], "batch": True}
        if result["type"] != "errored":
            raise CallError(f"the batch request was not run: {result['type']}")
        body = encode(result["error"]).decode()
        failure = self._provider.rejected(model, Complaint.of(body).status, body, {})
        raise FatalError(failure.doom) if isinstance(failure, Ominous) else failure
