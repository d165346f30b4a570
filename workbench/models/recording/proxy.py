"""The entrance for other programs: a proxy on loopback, with a secret address for each trial."""

import secrets
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import lru_cache

import httpx2
from aiohttp import web

from workbench.models.recording.clients import OF_THE_BYTES, Exchange
from workbench.models.recording.line import Line
from workbench.models.recording.requests import SeenRequest
from workbench.models.recording.upstream import request_for, upstream
from workbench.models.recording.variables import servers_in

HOST = "127.0.0.1"
OF_THE_CONNECTION = ("host", "connection", "keep-alive", "accept-encoding", "expect", *OF_THE_BYTES)
LARGEST_REQUEST = 256 * 2**20

Open = Callable[[SeenRequest], Line]


class Proxy:
    def __init__(self) -> None:
        self._routes: dict[str, tuple[str, Open]] = {}
        """By the secret in an address, the server that it stands for and who sees its calls."""

    async def start(self, stack: AsyncExitStack) -> None:
        self._send = await stack.enter_async_context(upstream())
        self._parsed = lru_cache(maxsize=64)(httpx2.URL)
        app = web.Application(client_max_size=LARGEST_REQUEST)
        app.router.add_route("*", "/{secret}{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, HOST, 0).start()
        self._url = f"http://{HOST}:{runner.addresses[0][1]}"

    def admit(self, environment: Mapping[str, str], see: Open) -> tuple[dict[str, str], list[str]]:
        """The environment in which a program's calls come here, and the secrets to `dismiss`."""
        servers = servers_in(environment)
        given = {variable: secrets.token_urlsafe(24) for variable in servers}
        self._routes |= {given[variable]: (url, see) for variable, url in servers.items()}
        changed = {variable: f"{self._url}/{secret}" for variable, secret in given.items()}
        direct = environment.get("no_proxy") or environment.get("NO_PROXY")
        if direct != "*":  # or the program would ask its own proxy for this one
            hosts = f"{direct},{HOST}" if direct else HOST
            changed |= dict.fromkeys(("no_proxy", "NO_PROXY"), hosts)
        return {**environment, **changed}, list(given.values())

    def dismiss(self, given: list[str]) -> None:
        for secret in given:
            del self._routes[secret]

    async def _handle(self, asked: web.Request) -> web.StreamResponse:
        secret = asked.match_info["secret"]
        if secret not in self._routes:
            return web.Response(status=404)
        server, see = self._routes[secret]
        url = _joined(server, asked.raw_path.removeprefix(f"/{secret}"))
        named = ((name.lower(), value) for name, value in asked.headers.items())
        headers = {name: value for name, value in named if name not in OF_THE_CONNECTION}
        request = request_for(asked.method, self._parsed(url), headers, await asked.read())
        seen = SeenRequest.read(url, headers, request.content) if asked.method == "POST" else None
        try:
            if seen is None:
                reply = await self._send(request)
            else:
                exchange = Exchange(httpx2, request, see(seen), is_streamed=seen.is_streamed)
                reply = await exchange.carry_async(self._send)
        except httpx2.TransportError as error:
            said = {"error": {"type": "api_error", "message": f"no answer: {type(error).__name__}"}}
            return web.json_response(said, status=502, headers={"x-should-retry": "false"})
        return await _passed_on(reply, asked)


async def _passed_on(reply: httpx2.Response, asked: web.Request) -> web.StreamResponse:
    headers = [pair for pair in reply.headers.multi_items() if pair[0] not in OF_THE_CONNECTION]
    if reply.is_closed:  # all of it is here, and goes out in one write
        return web.Response(status=reply.status_code, headers=headers, body=reply.content)
    response = web.StreamResponse(status=reply.status_code, headers=headers)
    try:
        with suppress(ConnectionError):  # the program has hung up
            await response.prepare(asked)
            async for piece in reply.aiter_bytes():
                await response.write(piece)
    except httpx2.TransportError:
        if asked.transport:
            asked.transport.abort()  # so that the program sees the break too
    finally:
        await reply.aclose()
    return response


def _joined(server: str, path: str) -> str:
    """The path can only go on from the server's own, so no other host can be named."""
    base, _, query = server.partition("?")
    if path == "/messages" and not base.rstrip("/").endswith("/v1"):
        path = "/v1/messages"  # some libraries expect the version in the variable
    url = base.rstrip("/") + (path if path.startswith(("/", "?")) else f"/{path}")
    return f"{url}{'&' if '?' in url else '?'}{query}" if query else url
