"""OpenAI, or any server that speaks its chat completions, through its SDK."""

from __future__ import annotations

import os
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from workbench.models.calls import Json, Request, encode, split_model
from workbench.models.chat_format import from_chat, to_chat
from workbench.models.endpoints import CONNECT_TIMEOUT_S, READ_TIMEOUT_S, Answer, Endpoint
from workbench.records.errors import InputError

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_HOSTS = ("api.openai.com", ".openai.azure.com")
# A self-hosted server queues what it cannot run, and that wait would count as the trial's time.
MOST_IN_FLIGHT_ELSEWHERE = 16


class OpenAIEndpoint(Endpoint):
    key_remedy = "Set OPENAI_API_KEY to a valid key that may use this model."

    def __init__(self, base_url: str | None) -> None:
        url = base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        key = os.environ.get("OPENAI_API_KEY", "").strip()
        super().__init__(url, key)
        is_openai = (urlsplit(url).hostname or "").endswith(OPENAI_HOSTS)
        if is_openai and not key:
            raise InputError(
                "No OpenAI key was found. Set OPENAI_API_KEY or, for another compatible server, "
                "give base_url= or set OPENAI_BASE_URL."
            )
        if not is_openai:
            self.most_in_flight = MOST_IN_FLIGHT_ELSEWHERE
        # OpenAI's reasoning models reject the older name; other servers may ignore the newer one.
        self._limit_field = "max_completion_tokens" if is_openai else "max_tokens"
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=key or "none",  # the SDK insists on one; a keyless server ignores it
            max_retries=0,
            timeout=httpx2.Timeout(READ_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
            http_client=openai.DefaultAioHttpClient(),
        )

    async def send(self, request: Request) -> Answer:
        model, field = request["model"], self._limit_field
        body = encode(to_chat(request, split_model(model)[1], field))
        try:
            response = await self._client.post(
                "/chat/completions",
                cast_to=httpx2.Response,
                content=body,
                options={"security": {"bearer_auth": True}},
            )
        except openai.APIStatusError as error:
            response = error.response
            failure = self.rejected(model, response.status_code, response.text, response.headers)
        except openai.APIConnectionError as error:
            failure = self.unanswered(error)
        else:
            return self.read(response.content), response.headers
        if field == "max_tokens" and "max_completion_tokens" in str(failure):
            self._limit_field = "max_completion_tokens"  # a proxy in front of OpenAI
            return await self.send(request)
        raise failure

    def to_message(self, body: Any) -> Json:
        return from_chat(body)

    async def close(self) -> None:
        await self._client.close()
