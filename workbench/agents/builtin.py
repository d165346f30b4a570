"""The built-in agent: a prompt, a model, and a loop over its tool calls."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from workbench.agents.base import Agent, Attempt, Services
from workbench.agents.template import as_text, fill, placeholders
from workbench.agents.tools import Tool, prepare
from workbench.models.calls import Reply, Request
from workbench.records.case import Case
from workbench.records.errors import CallError, InputError, refuse
from workbench.records.fingerprint import fingerprint
from workbench.records.hashing import jsonable
from workbench.records.trial import Timing, ToolCall
from workbench.records.variant import Variant

COMPLETE = ("end_turn", "stop_sequence")


class BuiltInAgent(Agent):
    def __init__(self, variant: Variant) -> None:
        tools = [prepare(Tool.of(tool)) for tool in variant.tools]
        refuse(
            f"variant {variant.name!r} has {count} tools called {name!r}. Give each its own name."
            for name, count in Counter(tool.schema["name"] for tool in tools).items()
            if count > 1
        )
        if variant.prompt is not None and not placeholders(variant.prompt):
            raise InputError(
                f"variant {variant.name!r}: the prompt has no placeholder, so every case would "
                "get the same message. Put {input} in it, or pass the text as system=."
            )
        schemas = [tool.schema for tool in tools]
        code = fingerprint(*(tool.function for tool in tools))
        super().__init__(variant, **({"tools": schemas, "tool_code": code} if tools else {}))
        self._tools = {tool.schema["name"]: tool for tool in tools}
        self._settings = _request_settings(variant, schemas)
        self._examples = [
            {"role": role, "content": turn}
            for pair in variant.examples
            for role, turn in zip(("user", "assistant"), pair, strict=True)
        ]

    def first_request(self, case: Case) -> Request:
        messages = self._opening(case)
        system = [fill(self.variant.system or "", case)]
        system += [as_text(turn["content"]) for turn in messages if turn["role"] == "system"]
        turns = [turn for turn in messages if turn["role"] != "system"]
        if not turns or any(not as_text(turn["content"] or "").strip() for turn in turns):
            raise InputError(f"{case.label}: the message is empty, which models reject. Add text.")
        request = {**self._settings, "messages": [*self._examples, *turns]}
        if joined := "\n\n".join(filter(str.strip, system)):
            request["system"] = joined
        return request

    def _opening(self, case: Case) -> list[dict[str, Any]]:
        """The case's own turns. The template wraps the last of them."""
        template = self.variant.prompt
        if not isinstance(case.input, list):
            text = fill(template, case) if template else as_text(case.input)
            return [{"role": "user", "content": text}]
        turns = [{"role": turn["role"], "content": turn["content"]} for turn in case.input]
        if template:
            if turns[-1]["role"] != "user" or not isinstance(turns[-1]["content"], str):
                raise InputError(
                    f"{case.label}: a prompt template wraps the last message, which must be a "
                    "user's text. End the case with one, or drop the template."
                )
            turns[-1]["content"] = fill(template, case.replace(input=turns[-1]["content"]))
        return turns

    async def attempt(self, case: Case, attempt: Attempt, services: Services) -> None:
        request = self.first_request(case)
        attempt.transcript += request["messages"][len(self._examples) :]
        await self._converse(request, attempt, services)

    async def _converse(self, request: Request, attempt: Attempt, services: Services) -> None:
        """Call the model, and its tools, until it has answered."""
        said = ""
        for _ in range(self.variant.max_turns):
            messages = [*self._examples, *attempt.transcript]
            worked = attempt.meter.working_s
            reply = await services.gateway.call({**request, "messages": messages}, attempt.meter)
            seconds = attempt.meter.working_s - worked
            place = len(attempt.transcript)
            attempt.timings.append(Timing("model", place, time.time(), seconds, reply.usage))
            attempt.transcript.append({"role": "assistant", "content": reply.content})
            attempt.output = said + reply.text
            uses = [block for block in reply.content if block["type"] == "tool_use"]
            if reply.stop_reason == "pause_turn":
                said = attempt.output
            elif reply.stop_reason == "tool_use" and uses:
                said = ""
                results = [await self._use_tool(use, attempt, services) for use in uses]
                attempt.transcript.append({"role": "user", "content": results})
            else:
                return self._note_ending(reply, attempt)
        attempt.end("truncated", f"no answer within max_turns={self.variant.max_turns}")
        return None

    def _note_ending(self, reply: Reply, attempt: Attempt) -> None:
        if reply.stop_reason == "refusal":
            category = (reply.stop_details or {}).get("category")
            attempt.output = ""
            attempt.end("refused", "the model refused" + (f" ({category})" if category else ""))
        elif reply.stop_reason == "max_tokens":
            attempt.end("truncated", f"cut off at max_tokens={self.variant.max_tokens}")
        elif reply.stop_reason == "model_context_window_exceeded":
            attempt.end("truncated", "cut off by the model's context window")
        elif reply.stop_reason not in COMPLETE:
            attempt.output = ""
            raise CallError(f"the model stopped with {reply.stop_reason!r} and no usable answer")

    async def _use_tool(
        self, use: Mapping[str, Any], attempt: Attempt, services: Services
    ) -> dict[str, Any]:
        """Run one tool call. As in production, the model sees a tool's failure and goes on."""
        name, meter = use["name"], attempt.meter
        try:
            if name not in self._tools:
                raise ValueError(f"There is no tool called {name!r}.")
            call = self._tools[name].bind(jsonable(use["input"]))
        except ValueError as error:
            result, failed = str(error), True
        else:
            left = meter.timeout_s and max(meter.timeout_s - meter.working_s, 1e-3)
            returned = await services.runner(call, left)
            meter.working_s += returned.seconds
            place = len(attempt.tool_calls)
            attempt.timings.append(Timing("tool", place, time.time(), returned.seconds))
            if returned.timed_out:
                attempt.tool_calls.append(ToolCall(name, use["input"], returned.error, True))
                raise CallError(f"timed out after {meter.timeout_s:g} s, in the tool {name!r}")
            result, failed = returned.error or as_text(returned.value), bool(returned.error)
        attempt.tool_calls.append(ToolCall(name, use["input"], result, failed))
        block = {"type": "tool_result", "tool_use_id": use["id"], "content": result}
        return block | {"is_error": True} if failed else block


def _request_settings(variant: Variant, tools: list[dict[str, Any]]) -> Request:
    """The parameters that the user chose, and no others."""
    schema = variant.output_schema
    output = {
        "effort": variant.effort,
        "format": schema and {"type": "json_schema", "schema": schema},
    }
    settings = {
        "model": variant.model,
        "max_tokens": variant.max_tokens,
        "tools": tools or None,
        "thinking": _thinking(variant.thinking),
        "output_config": {key: value for key, value in output.items() if value} or None,
        "stop_sequences": list(variant.stop_sequences) or None,
        "temperature": variant.temperature,
        "base_url": variant.base_url,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _thinking(choice: bool | int | dict[str, Any] | None) -> dict[str, Any] | None:
    if isinstance(choice, bool):
        return {"type": "adaptive" if choice else "disabled"}
    if isinstance(choice, int):
        return {"type": "enabled", "budget_tokens": choice}
    return choice
