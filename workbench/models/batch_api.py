"""The requests of Anthropic's Message Batches API."""

from __future__ import annotations

import json
from datetime import datetime
from typing import TYPE_CHECKING

from workbench.models.calls import Json
from workbench.models.retry import retry

if TYPE_CHECKING:
    from workbench.models.anthropic_api import AnthropicEndpoint

PATH = "/v1/messages/batches"
CLOCK_SKEW_S = 300


class BatchApi:
    def __init__(self, endpoint: AnthropicEndpoint) -> None:
        self.endpoint = endpoint

    async def create(self, items: list[bytes]) -> str:
        """One attempt only: the API has no idempotency key, so a second could be billed too."""
        body = b'{"requests":[' + b",".join(items) + b"]}"
        return str((await self.endpoint.fetch("post", PATH, body)).json()["id"])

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
        await self.endpoint.fetch("post", f"{PATH}/{batch_id}/cancel")

    async def _get(self, path: str) -> bytes:
        return (await retry(lambda: self.endpoint.fetch("get", path))).content
