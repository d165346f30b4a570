"""What the providers that go through Anthropic's or OpenAI's SDK share."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import parse_qsl

from workbench.models.calls import Json, encode
from workbench.models.pacing import HttpFault
from workbench.models.providers.base import NO_KEY, Provider
from workbench.records.endpoint import Endpoint
from workbench.records.errors import FatalError

if TYPE_CHECKING:
    import aiohttp
    import httpx2

T = TypeVar("T")
# A trial's own timeout governs the wait for a reply; this one only ends a dead connection.
READ_TIMEOUT_S, CONNECT_TIMEOUT_S = 3600.0, 10.0
LONGEST_UNSTREAMED = 16_000
"""A reply that may be longer is streamed, as networks drop a connection that stays silent."""
# macOS has its own name for the first.
KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}
KEY_HEADERS = ("authorization", "x-api-key", "api-key")


class SdkProvider(Provider):
    """Bodies stay plain JSON: the SDKs' typed models would double the CPU."""

    sdk_name: str
    _sdk: Any
    _client: Any
    _credential_errors: tuple[type[Exception], ...] = ()

    def client_settings(self, endpoint: Endpoint, usual_headers: Mapping[str, Any]) -> Json:
        """The arguments that every client takes. Only the provider gets the `usual_headers`."""
        import httpx2

        own = endpoint.sent_headers()
        # The SDK adds these from the environment, and they too are meant for the provider.
        lines = os.environ.get(f"{self.sdk_name.upper()}_CUSTOM_HEADERS", "").splitlines()
        from_variable = [line.partition(":")[0].strip() for line in lines if ":" in line]
        if self.prefix == self.sdk_name and self.is_own_address(endpoint.base_url):
            taken = {name.lower() for name in from_variable}
            headers = {n: v for n, v in usual_headers.items() if v and n.lower() not in taken}
        else:
            headers = dict.fromkeys([*from_variable, *usual_headers], self._sdk.omit)
        given = endpoint.base_url or os.environ.get(self.url_variable, "")
        url, _, query = given.partition("?")
        return {
            "base_url": url or None,
            "default_query": dict(parse_qsl(query, keep_blank_values=True)),
            "default_headers": headers | own,
            "max_retries": 0,
            "timeout": httpx2.Timeout(READ_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
            "http_client": self._http_client(own),
        }

    def _http_client(self, own_headers: Mapping[str, str]) -> Any:
        hooks = {"request": [partial(_insist_on, own_headers)] if own_headers else []}
        # A redirect would carry the headers to another host.
        client = self._sdk.DefaultAioHttpClient(follow_redirects=False, event_hooks=hooks)
        # The SDKs' aiohttp transports ignore socket options. Those under mounts are for proxies.
        for transport in filter(None, [client._transport, *client._mounts.values()]):
            transport.client = partial(aiohttp_session, transport.ssl_context, transport.limits)
        return client

    async def post(
        self, path: str, body: Json, model: str, assemble: Callable[[list[Json]], Json]
    ) -> tuple[bytes | Json, Mapping[str, str]]:
        """A response's body and headers. Of a stream, the body that `assemble` makes of it."""
        if not body.get("stream"):
            import httpx2

            sent = self._client.post(path, cast_to=httpx2.Response, **self.payload(body))
            response = await self.guarded(sent, model)
            return response.content, response.headers
        events, headers = await self.guarded(self._events(path, body), model)
        try:
            return events if isinstance(events, bytes) else assemble(events), headers
        except (LookupError, TypeError, AttributeError):
            raise HttpFault(f"the reply from {self.address} broke off before its end") from None

    def payload(self, body: Json) -> Json:
        """How the SDK is handed a body."""
        return {"content": encode(body)}

    async def _events(self, path: str, body: Json) -> tuple[list[Json] | bytes, Mapping[str, str]]:
        as_stream = {"stream": True, "stream_cls": self._sdk.AsyncStream[object]}
        stream = await self._client.post(path, cast_to=object, **as_stream, **self.payload(body))
        async with stream:
            headers = stream.response.headers
            if headers.get("content-type", "").startswith("application/json"):
                return await stream.response.aread(), headers  # a gateway that does not stream
            return [event async for event in stream], headers

    async def guarded(self, call: Awaitable[T], model: str) -> T:
        """One request, with the SDK's errors turned into ours."""
        import httpx2

        sdk = self._sdk
        failure: Exception
        try:
            return await call
        except (sdk.APIConnectionError, httpx2.TransportError, json.JSONDecodeError) as error:
            failure = self.unanswered(error)
        except sdk.APIError as error:
            response = getattr(error, "response", None)
            if response is None or response.is_success:
                failure = self.broke_off(model, error.body)
            else:
                status, headers = response.status_code, response.headers
                failure = self.rejected(model, status, response.text, headers)
        except self._credential_errors as error:
            said = f"The credentials for {self.address} cannot be used ({error})."
            failure = FatalError(self.redact(f"{said} {self.key_remedy}"))
        raise failure

    async def close(self) -> None:
        await self._client.close()


async def _insist_on(headers: Mapping[str, str], request: httpx2.Request) -> None:
    """The user's headers have the last word, and a key among them stands alone."""
    if any(name.lower() in KEY_HEADERS for name in headers):
        for name in KEY_HEADERS:
            if request.headers.get(name, "").removeprefix("Bearer ") == NO_KEY:
                del request.headers[name]
    request.headers.update(headers)


def aiohttp_session(
    ssl_context: Any, limits: httpx2.Limits, **options: Any
) -> aiohttp.ClientSession:
    import aiohttp

    connector = aiohttp.TCPConnector(
        ssl=ssl_context,
        limit=limits.max_connections or 0,
        keepalive_timeout=limits.keepalive_expiry,
        socket_factory=_kept_alive,
    )
    return aiohttp.ClientSession(connector=connector, **options)


def _kept_alive(address: tuple[Any, ...]) -> socket.socket:
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in KEEP_ALIVE.items():
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made
