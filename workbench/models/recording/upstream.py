"""How the proxy passes calls on: as `httpx2`'s requests, over aiohttp's connections.

Those of `httpx2` would take as much CPU as all else that the proxy does. The SDKs' aiohttp
transport will not do: it reports a dropped call, which may be billed, as one that was never sent.
"""

import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache

import aiohttp
import httpx2
from yarl import URL

from workbench.models.providers.sdk import CONNECT_TIMEOUT_S, aiohttp_session

TIMEOUT = httpx2.Timeout(None, connect=CONNECT_TIMEOUT_S)
"""The program chooses how long to wait for a reply. Its hanging up ends the call."""
LIMITS = httpx2.Limits(max_connections=None)
LONGEST_HEADER = 100_000
ERRORS = {
    aiohttp.ConnectionTimeoutError: httpx2.ConnectTimeout,
    aiohttp.ClientConnectorError: httpx2.ConnectError,
    aiohttp.ClientError: httpx2.ReadError,
}


@asynccontextmanager
async def upstream() -> AsyncIterator[Callable[[httpx2.Request], Awaitable[httpx2.Response]]]:
    """What sends a request. The client only says which way it goes, by HTTPS_PROXY and the like."""
    trusted = _trusted(*map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")))
    client = httpx2.AsyncClient(verify=trusted, limits=LIMITS)
    client._transport = _Transport(trusted)  # as an argument, it would turn those variables off
    async with client:
        yield lambda request: client._transport_for_url(request.url).handle_async_request(request)


@lru_cache(maxsize=1)
def _trusted(*_variables: str | None) -> ssl.SSLContext:
    """Reading the certificates takes as long as twenty calls."""
    return httpx2.create_ssl_context()


def request_for(
    method: str, url: httpx2.URL, headers: dict[str, str], body: bytes
) -> httpx2.Request:
    """Given a stream, the library adds no header of its own, and takes half as long."""
    headers = {"host": url.netloc.decode(), **headers}
    if body or method != "GET":
        headers["content-length"] = str(len(body))
    stream, extensions = httpx2.ByteStream(body), {"timeout": TIMEOUT.as_dict()}
    request = httpx2.Request(method, url, headers=headers, stream=stream, extensions=extensions)
    request.read()
    if url.userinfo:
        return next(httpx2.BasicAuth(url.username, url.password).auth_flow(request))
    return request


class _Transport(httpx2.AsyncBaseTransport):
    """It adds nothing to a request, and keeps no cookie from one trial for the next."""

    def __init__(self, trusted: ssl.SSLContext) -> None:
        self._session = aiohttp_session(
            trusted,
            LIMITS,
            timeout=aiohttp.ClientTimeout(connect=TIMEOUT.connect),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            auto_decompress=False,
            max_field_size=LONGEST_HEADER,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        with _as_httpx_errors():
            reply = await self._session.request(
                request.method,
                URL(str(request.url), encoded=True).with_user(None),  # a login is a header by now
                headers=request.headers.multi_items(),
                data=request.content or None,
                allow_redirects=False,
            )
        return httpx2.Response(reply.status, headers=reply.raw_headers, stream=_Body(reply))

    async def aclose(self) -> None:
        await self._session.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reply: aiohttp.ClientResponse) -> None:
        self._reply = reply

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            async for piece in self._reply.content.iter_any():
                yield piece

    async def aclose(self) -> None:
        self._reply.release()


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientError as error:
        kind = next(ours for theirs, ours in ERRORS.items() if isinstance(error, theirs))
        raise kind(str(error)) from error
