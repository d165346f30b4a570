"""The client with which the proxy passes calls on: `httpx2`'s, over aiohttp's connections.

Its own connections would take as much CPU as all else that the proxy does. The SDKs' aiohttp
transport will not do: it reports a dropped call, which may be billed, as one that was never sent.
"""

import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import aiohttp
import httpx2
from yarl import URL

from workbench.models.providers.sdk import CONNECT_TIMEOUT_S, READ_TIMEOUT_S, aiohttp_session

TIMEOUT = httpx2.Timeout(READ_TIMEOUT_S, connect=CONNECT_TIMEOUT_S)
LIMITS = httpx2.Limits(max_connections=None)
LONGEST_HEADER = 100_000
ERRORS = {
    aiohttp.ConnectionTimeoutError: httpx2.ConnectTimeout,
    aiohttp.ServerTimeoutError: httpx2.ReadTimeout,
    aiohttp.ClientConnectorError: httpx2.ConnectError,
    aiohttp.ClientError: httpx2.ReadError,
}


def upstream_client() -> httpx2.AsyncClient:
    trusted = httpx2.create_ssl_context()
    client = httpx2.AsyncClient(verify=trusted, timeout=TIMEOUT, limits=LIMITS)
    # Given as an argument, it would make the client ignore HTTPS_PROXY and the like.
    client._transport = _Transport(trusted)
    return client


class _Transport(httpx2.AsyncBaseTransport):
    """It adds nothing to a request, and keeps no cookie from one trial for the next."""

    def __init__(self, trusted: ssl.SSLContext) -> None:
        self._session = aiohttp_session(
            trusted,
            LIMITS,
            timeout=aiohttp.ClientTimeout(connect=TIMEOUT.connect, sock_read=TIMEOUT.read),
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
