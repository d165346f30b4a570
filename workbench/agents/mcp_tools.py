"""An MCP server as a source of tools."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from workbench.project import StrPath
from workbench.records.endpoint import Endpoint, check_headers
from workbench.records.errors import CallError, InputError, import_extra
from workbench.records.hashing import as_text
from workbench.records.secrets import Redactor, keys_in, public_url
from workbench.user_code import Returned

STARTUP_S = 60


class MCP:
    """All the tools of an MCP server, to list among a variant's `tools`.

    Args:
        command: The program that starts the server and its arguments, as in `MCP("python",
            "server.py")`; or the URL of a running server.
        env: Environment variables for the program. It gets only these and a few basic ones, such as
            PATH.
        cwd: The folder in which the program runs. By default, the current one.
        headers: HTTP headers for a URL. `${NAME}` in a value is read from the environment.
    """

    def __init__(
        self,
        *command: StrPath,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        if not command:
            raise InputError("MCP needs the server's command or URL, as in MCP('python', 'a.py').")
        self.command = [str(part) for part in command]
        self.env, self.cwd = dict(env or {}), cwd
        self.url = self.command[0] if self.command[0].startswith(("http://", "https://")) else None
        if headers and not self.url:
            raise InputError("MCP sends headers only to a URL. Give a command its keys in env=.")
        self._endpoint = Endpoint(self.url, None, check_headers(headers or {}))
        self.secrets = [*keys_in(self.env), *self._endpoint.secrets()]

    def __repr__(self) -> str:
        return f"MCP({public_url(self.url) if self.url else Path(self.command[0]).name})"

    def schemas(self) -> list[dict[str, Any]]:
        """The tools as the server describes them now, so that a change there is noticed."""
        import_extra("mcp", "mcp")
        try:
            # On a thread, because a notebook's own loop is already running.
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(asyncio.run, self._list()).result()
        except Exception as error:
            raise InputError(
                f"{self!r} did not list its tools ({self.explain(error)}). Check that the "
                "server starts and answers by itself, and gets its key by env= or headers=."
            ) from None

    async def _list(self) -> list[dict[str, Any]]:
        tools, cursor = [], None
        async with asyncio.timeout(STARTUP_S), self.connect() as client:
            while True:
                page = await client.list_tools(cursor=cursor)
                tools += page.tools
                if not (cursor := page.next_cursor):
                    break
        return [
            {"name": t.name, "description": t.description or "", "input_schema": t.input_schema}
            for t in sorted(tools, key=lambda tool: tool.name)
        ]

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Any]:
        import httpx2
        import mcp
        from mcp.client.streamable_http import streamable_http_client

        async with AsyncExitStack() as stack:
            if self.url:
                timeout = httpx2.Timeout(STARTUP_S, read=None)  # a trial has its own
                http = httpx2.AsyncClient(headers=self._endpoint.sent_headers(), timeout=timeout)
                await stack.enter_async_context(http)
                target = streamable_http_client(self.url, http_client=http)
            else:
                program, *args = self.command
                cwd = None if self.cwd is None else Path(self.cwd)
                server = mcp.StdioServerParameters(
                    command=program, args=args, env=self.env, cwd=cwd
                )
                # A server's log may hold its keys, and a notebook's stderr is not a real file.
                log = stack.enter_context(open(os.devnull, "w"))  # noqa: ASYNC230, PTH123, SIM115
                target = mcp.stdio_client(server, errlog=log)
            yield await stack.enter_async_context(mcp.Client(target, cache=None))

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return Redactor(self.secrets)(f"{type(error).__name__}: {error}")


def _text_of(block: Any) -> str:
    """A block of a result. What is not text is named, with its address if it has one."""
    holder = getattr(block, "resource", block)
    if (text := getattr(holder, "text", None)) is not None:
        return str(text)
    return f"[{block.type}: {holder.uri}]" if hasattr(holder, "uri") else f"[{block.type}]"


class Connection:
    """One server for all of a run's trials, started by the first call."""

    def __init__(self, server: MCP) -> None:
        self.server = server
        self._client: asyncio.Future[Any] | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    async def call(self, name: str, arguments: Any, timeout_s: float | None) -> Returned:
        """A tool's own failure is for the model to see; a dead server is the trial's error."""
        try:
            client = await asyncio.shield(self._client or self._start())
            started = time.perf_counter()
            async with asyncio.timeout(timeout_s):
                result = await client.call_tool(name, arguments)
        except TimeoutError:
            return Returned.late(timeout_s)
        except Exception as error:
            raise CallError(f"{self.server!r} failed: {self.server.explain(error)}") from None
        text = "\n".join(map(_text_of, result.content))
        if not result.content and result.structured_content is not None:
            text = as_text(result.structured_content)
        failure = (text or "The tool failed.") if result.is_error else None
        return Returned(text, failure, time.perf_counter() - started)

    def _start(self) -> asyncio.Future[Any]:
        self._client = asyncio.get_running_loop().create_future()
        self._keeper = asyncio.create_task(self._keep(self._client))
        return self._client

    async def _keep(self, ready: asyncio.Future[Any]) -> None:
        """The SDK's connection must be opened and closed by one and the same task."""
        try:
            async with self.server.connect() as client:
                ready.set_result(client)
                await self._closing.wait()
        except Exception as error:
            if not ready.done():
                ready.set_exception(error)

    async def close(self) -> None:
        self._closing.set()
        if self._keeper:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._keeper, 5)
