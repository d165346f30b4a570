"""Anthropic's API through its SDK. Bodies stay plain JSON: typed models would double the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import anthropic
import httpx2

from workbench.models.calls import Request, encode
from workbench.models.endpoints import CONNECT_TIMEOUT_S, READ_TIMEOUT_S, Answer, Endpoint
from workbench.models.rules import claude_problems
from workbench.records.errors import FatalError, InputError
from workbench.records.secrets import Redactor


class AnthropicEndpoint(Endpoint):
    key_remedy = "Set ANTHROPIC_API_KEY to a valid key that may use this model."

    def __init__(self, base_url: str | None) -> None:
        self._client = client = _connect(base_url)
        super().__init__(str(client.base_url), client.api_key, client.auth_token)

    def problems(self, request: Request) -> Iterator[str]:
        return claude_problems(request)

    async def send(self, request: Request) -> Answer:
        response = await self.fetch("post", "/v1/messages", encode(request), request["model"])
        return self.read(response.content), response.headers

    async def fetch(
        self, method: Literal["get", "post"], path: str, body: bytes | None = None, model: str = ""
    ) -> httpx2.Response:
        """One request, with the SDK's errors turned into ours."""
        client = self._client
        try:
            if method == "get":
                return await client.get(path, cast_to=httpx2.Response)
            return await client.post(path, cast_to=httpx2.Response, content=body)
        except anthropic.APIStatusError as error:
            response = error.response
            failure = self.rejected(model, response.status_code, response.text, response.headers)
        except anthropic.APIConnectionError as error:
            failure = self.unanswered(error)
        except anthropic.AnthropicError as error:
            failure = FatalError(self.redact(f"Anthropic's credentials cannot be used: {error}"))
        raise failure

    async def close(self) -> None:
        await self._client.close()


def _connect(base_url: str | None) -> anthropic.AsyncAnthropic:
    try:
        client = anthropic.AsyncAnthropic(
            base_url=base_url,
            max_retries=0,
            timeout=httpx2.Timeout(READ_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
            open_telemetry=False,
            http_client=anthropic.DefaultAioHttpClient(),
        )
    except (anthropic.AnthropicError, httpx2.InvalidURL) as error:
        problem = Redactor()(f"Anthropic's client cannot be set up ({error}).")
    else:
        client.api_key = (client.api_key or "").strip() or None  # as pasted, or read from a file
        headers = {name.lower() for name in client.default_headers}
        if client.credentials or headers & {"authorization", "x-api-key"}:
            return client
        problem = "No Anthropic credentials were found."
    raise InputError(
        f"{problem} Set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN or ANTHROPIC_PROFILE), or try "
        'a model that needs no key: "local:smollm2-360m".'
    )
