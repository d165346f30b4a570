"""The Claude Agent SDK as the agent under test, cut off from the user's own settings."""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from workbench.agents.base import DEFAULT_MAX_TURNS, Attempt, Services
from workbench.agents.own import OwnAgent
from workbench.agents.prompting import Script, script_for, templates_of
from workbench.agents.tools import Toolbox
from workbench.models.budget import Hold
from workbench.models.pacing import BUSY_STATUSES, HttpFault
from workbench.models.providers import prefix_problem, provider_of, resolve
from workbench.models.providers.anthropic import Anthropic, workspace_header
from workbench.models.providers.base import NO_KEY
from workbench.records.case import Case
from workbench.records.errors import CallError, FatalError, InputError, import_extra
from workbench.records.hashing import as_text
from workbench.records.trial import ToolCall, Trial, Usage
from workbench.records.variant import Variant

SERVER = "workbench"
OWN_TOOL_PREFIX = f"mcp__{SERVER}__"
CUT_OFF = "cut off at the Agent SDK's limit on a reply. Raise CLAUDE_CODE_MAX_OUTPUT_TOKENS"
DOOMED_STATUSES = (401, 402, 403, 404)
OTHER_KEYS = ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
OTHER_ROUTES = [f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE")]
ISOLATION = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    "CLAUDE_CODE_MAX_RETRIES": "4",
}


class SdkAgent(OwnAgent):
    """The SDK makes its own model calls, so pacing and the budget treat it as a user's agent."""

    def __init__(self, variant: Variant) -> None:
        model = variant.model or ""
        if prefix_problem(model) or provider_of(model) is not Anthropic:
            raise InputError(
                f"variant {variant.name!r}: the Agent SDK is given Anthropic's ids, and {model} is "
                "none. Drop agent_sdk=True, or the prefix."
            )
        if any(isinstance(tool, Mapping) for tool in variant.tools):
            raise InputError(
                f"variant {variant.name!r}: the Agent SDK needs a function for each tool. Write "
                "wb.Tool(function, schema=...), and name its own tools in builtin_tools."
            )
        self._sdk = import_extra("claude_agent_sdk", "agent-sdk")
        self._toolbox, self._templates = Toolbox(variant), templates_of(variant)
        super().__init__(variant, agent_sdk=self._sdk.__version__, **self._toolbox.described)

    def check(self, case: Case) -> None:
        opening = self._script(case).opening
        if len(opening) > 1 or opening[0]["role"] != "user":
            raise InputError(
                f"{case.label}: the Agent SDK cannot start from earlier turns. Give one user "
                "message, and the later ones as later_turns."
            )

    def _script(self, case: Case) -> Script:
        return script_for(case, self.variant.system, self._templates)

    def tool_function(self, name: str) -> object:
        return self._toolbox.function(name)

    async def would_repeat(
        self, case: Case, trial: Trial, attempt: Attempt, services: Services
    ) -> bool:
        async with self.state_for(case, attempt, services):
            own = {schema["name"] for schema in self._toolbox.schemas}
            for call in trial.tool_calls:
                if call.name in self.variant.builtin_tools:  # only the SDK can run those
                    return False
                if call.name not in own:
                    continue
                again = await self._toolbox.use(call.name, call.arguments, attempt, services)
                if (again.result, again.is_error) != (call.result, call.is_error):
                    return False
        return True

    def watching(
        self, case: Case, attempt: Attempt, services: Services, hold: Hold
    ) -> AbstractAsyncContextManager[None]:
        """A simulated user's calls would wait for the very money that this trial holds."""

        async def unheld(user: Callable[[], Awaitable[str | None]]) -> str | None:
            started = time.perf_counter()
            async with services.budget.lending(hold, attempt.meter.cost_usd or 0.0):
                said = await user()
            attempt.meter.working_s -= time.perf_counter() - started
            return said

        attempt.user = attempt.user and partial(unheld, attempt.user)
        return nullcontext()

    async def ask(self, case: Case, attempt: Attempt, services: Services) -> Any:
        return await self.patiently(partial(self._ask_once, case, attempt, services), services)

    async def _ask_once(self, case: Case, attempt: Attempt, services: Services) -> Any:
        attempt.transcript.clear()
        attempt.meter.working_s = 0.0
        script, meter, started = self._script(case), attempt.meter, time.perf_counter()
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                options = self._options(script, Path(folder), attempt, services)
                async with (
                    asyncio.timeout(meter.timeout_s),
                    self._sdk.ClaudeSDKClient(options) as sdk,
                ):
                    await self._converse(sdk, script.opening[0]["content"], attempt)
                    async for turn in attempt.later_turns(script.later):
                        await self._converse(sdk, turn, attempt)
        except InputError as error:  # a key or a header is missing, for every trial
            raise FatalError(str(error)) from None
        except TimeoutError:
            raise CallError(f"timed out after {meter.timeout_s:g} s") from None
        finally:
            meter.working_s += time.perf_counter() - started
        return {"output": attempt.output, "tool_calls": []}  # no calls beyond those on the attempt

    def _options(self, script: Script, folder: Path, attempt: Attempt, services: Services) -> Any:
        variant, work = self.variant, folder / "work"
        work.mkdir()
        # Calls are recorded from the SDK's own messages, which list its built-in tools too.
        aside = replace(attempt, tool_calls=[], timings=[])

        def as_sdk_tool(schema: dict[str, Any]) -> Any:
            async def handle(arguments: dict[str, Any]) -> dict[str, Any]:
                try:
                    call = await self._toolbox.use(schema["name"], arguments, aside, services)
                except CallError as error:  # the SDK would only pass it on to the model
                    attempt.end("error", str(error))
                    raise
                return {
                    "content": [{"type": "text", "text": call.result}],
                    "is_error": call.is_error,
                }

            described = schema["name"], schema.get("description", ""), schema["input_schema"]
            return self._sdk.tool(*described)(handle)

        tools = [as_sdk_tool(schema) for schema in self._toolbox.offered]
        return self._sdk.ClaudeAgentOptions(
            model=Anthropic.name_of(variant.model or ""),
            system_prompt=script.system or None,
            effort=variant.effort,
            max_turns=variant.max_turns or DEFAULT_MAX_TURNS,
            max_budget_usd=variant.max_cost_usd or None,
            tools=list(variant.builtin_tools),
            mcp_servers={SERVER: self._sdk.create_sdk_mcp_server(SERVER, tools=tools)}
            if tools
            else {},
            allowed_tools=[
                *variant.builtin_tools,
                *(OWN_TOOL_PREFIX + tool.name for tool in tools),
            ],
            permission_mode="dontAsk",
            setting_sources=[],
            strict_mcp_config=True,
            skills=[],
            verbatim_prompts=True,  # a case's "@path" or "/command" is text
            cwd=work,
            env={**ISOLATION, **self._where_to_call(), "CLAUDE_CONFIG_DIR": str(folder / "config")},
            stderr=lambda _line: None,
        )

    def _where_to_call(self) -> dict[str, str]:
        """The SDK inherits the environment, so whatever another server must not get is blanked."""
        endpoint = resolve({"model": self.variant.model, **self.routing})
        is_own = Anthropic.is_own_address(endpoint.base_url)
        usual = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines() if is_own else []
        headers = workspace_header() if is_own and not endpoint.api_key_env else {}
        lines = [f"{name}: {value}" for name, value in (headers | endpoint.sent_headers()).items()]
        variables = {"ANTHROPIC_CUSTOM_HEADERS": "\n".join([*usual, *lines])}
        if endpoint.base_url:
            variables |= dict.fromkeys(OTHER_ROUTES, "") | {"ANTHROPIC_BASE_URL": endpoint.base_url}
        if endpoint.api_key_env or not is_own:
            key = endpoint.named_key() or NO_KEY
            variables |= dict.fromkeys(OTHER_KEYS, "") | {"ANTHROPIC_API_KEY": key}
        return variables

    async def _converse(self, client: Any, turn: Any, attempt: Attempt) -> None:
        async def said() -> AsyncIterator[dict[str, Any]]:
            yield {"type": "user", "message": attempt.transcript[-1], "parent_tool_use_id": None}

        attempt.transcript.append({"role": "user", "content": turn})
        await client.query(said())
        places: dict[str, int] = {}
        async for message in client.receive_response():
            if isinstance(message, self._sdk.ResultMessage):
                _note_result(message, attempt, self.variant)
            elif isinstance(message, (self._sdk.AssistantMessage, self._sdk.UserMessage)):
                is_reply = isinstance(message, self._sdk.AssistantMessage)
                if is_reply and not message.error:
                    attempt.meter.model = message.model
                blocks = [] if isinstance(message.content, str) else message.content
                content = [kept for b in blocks if (kept := self._note_block(b, attempt, places))]
                if content:
                    role = "assistant" if is_reply else "user"
                    attempt.transcript.append({"role": role, "content": content})

    def _note_block(self, block: Any, attempt: Attempt, places: dict[str, int]) -> dict[str, Any]:
        """Record a tool call or its result. Returns the block in Anthropic's shape, if any."""
        if isinstance(block, self._sdk.ToolUseBlock):
            name = self._toolbox.own_name(block.name.removeprefix(OWN_TOOL_PREFIX))
            places[block.id] = len(attempt.tool_calls)
            attempt.tool_calls.append(ToolCall(name, block.input))
            return {"type": "tool_use", "id": block.id, "name": name, "input": block.input}
        if isinstance(block, self._sdk.ToolResultBlock) and block.tool_use_id in places:
            parts = block.content if isinstance(block.content, list) else [{"text": block.content}]
            text = "\n".join(as_text(part.get("text") or "") for part in parts)
            place, failed = places[block.tool_use_id], bool(block.is_error)
            attempt.tool_calls[place] = replace(
                attempt.tool_calls[place], result=text, is_error=failed
            )
            return {"type": "tool_result", "tool_use_id": block.tool_use_id, "content": text}
        return (
            {"type": "text", "text": block.text} if isinstance(block, self._sdk.TextBlock) else {}
        )

    async def close(self) -> None:
        await self._toolbox.close()


def _note_result(result: Any, attempt: Attempt, variant: Variant) -> None:
    """Its totals include subagents and the conversation's earlier turns."""
    counts = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    by_model = (result.model_usage or {}).values()
    attempt.meter.usage = Usage(*(sum(used.get(key, 0) for used in by_model) for key in counts))
    attempt.meter.cost_usd = result.total_cost_usd
    attempt.output = result.result or ""
    if attempt.status == "error":
        return
    why = result.result or "; ".join(result.errors or ()) or result.subtype
    if result.subtype == "error_max_turns":
        limit = variant.max_turns
        attempt.cut_off("max_turns", limit or DEFAULT_MAX_TURNS, is_chosen=bool(limit))
    elif result.subtype == "error_max_budget_usd":
        attempt.end("truncated", why)
    elif result.stop_reason == "refusal":
        attempt.end("refused", "the model refused")
    elif result.stop_reason == "max_tokens":
        attempt.end("error", CUT_OFF)
    elif result.is_error:  # even where its subtype says "success"
        if result.api_error_status in BUSY_STATUSES and not result.total_cost_usd:
            raise HttpFault(f"the Agent SDK failed: {why}", result.api_error_status)
        kind = FatalError if result.api_error_status in DOOMED_STATUSES else CallError
        raise kind(f"the Agent SDK failed: {why}")
