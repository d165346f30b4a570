"""A variant's tools: what the model is told of them, and the running of its calls."""

from __future__ import annotations

import time
from collections import Counter
from typing import Any

from workbench.agents.base import Attempt, Services
from workbench.agents.mcp_tools import MCP, Connection
from workbench.agents.tools import Tool, prepare
from workbench.fingerprints import fingerprint
from workbench.records.errors import CallError, refuse
from workbench.records.hashing import as_text, jsonable
from workbench.records.limits import MAX_OUTPUT_CHARS
from workbench.records.trial import Timing, ToolCall
from workbench.records.variant import Variant
from workbench.user_code import Returned


class Toolbox:
    def __init__(self, variant: Variant) -> None:
        functions = [prepare(Tool.of(tool)) for tool in variant.tools if not isinstance(tool, MCP)]
        self._functions = {tool.schema["name"]: tool for tool in functions}
        self.schemas = [tool.schema for tool in functions]
        self._servers: dict[str, Connection] = {}
        for server in (tool for tool in variant.tools if isinstance(tool, MCP)):
            listed = server.schemas()
            self.schemas += listed
            self._servers |= dict.fromkeys((tool["name"] for tool in listed), Connection(server))
        refuse(
            f"variant {variant.name!r} has {count} tools called {name!r}. Give each its own name."
            for name, count in Counter(schema["name"] for schema in self.schemas).items()
            if count > 1
        )
        refuse(
            f"variant {variant.name!r}: the tool {name!r} takes a wb.State. Add a setup=."
            for name, tool in self._functions.items()
            if tool.state_parameters and not variant.setup
        )
        hashes = {name: fingerprint(tool.function) for name, tool in self._functions.items()}
        code = {"tool_code": hashes} if hashes else {}
        self.described = {"tools": self.schemas, **code} if variant.tools else {}
        """Plain data to stand for the tools among the variant's settings."""

    async def use(
        self, name: str, arguments: Any, attempt: Attempt, services: Services
    ) -> ToolCall:
        """Run one call and record it. As in production, the model sees a failure and goes on."""
        meter = attempt.meter
        left = meter.timeout_s and max(meter.timeout_s - meter.working_s, 1e-3)
        was_rejected = False
        if name in self._servers:
            returned = await self._servers[name].call(name, arguments, left)
        else:
            try:
                if name not in self._functions:
                    raise ValueError(f"There is no tool called {name!r}.")
                bound = self._functions[name].bind(jsonable(arguments), attempt.state)
            except ValueError as error:
                returned, was_rejected = Returned(error=str(error)), True
            else:
                returned = await services.runner(bound, left)
        result = returned.error or as_text(returned.value)
        if len(result) > MAX_OUTPUT_CHARS:
            raise CallError(f"the tool {name!r} returned over {MAX_OUTPUT_CHARS:,} characters")
        call = ToolCall(name, arguments, result, bool(returned.error), was_rejected)
        meter.working_s += returned.seconds
        attempt.timings.append(
            Timing("tool", len(attempt.tool_calls), time.time(), returned.seconds)
        )
        attempt.tool_calls.append(call)
        if returned.timed_out:
            raise CallError(f"timed out after {meter.timeout_s:g} s, in the tool {name!r}")
        return call

    async def close(self) -> None:
        for connection in set(self._servers.values()):
            await connection.close()
