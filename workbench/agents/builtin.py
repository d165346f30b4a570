"""The built-in agent: a prompt, a model, and a loop over its tool calls."""

import time
from contextlib import nullcontext
from functools import partial
from typing import Any

from workbench.agents.base import DEFAULT_MAX_TURNS, Agent, Attempt, Services, StoredReplies
from workbench.agents.prompting import Script, script_for, templates_of
from workbench.agents.tools import Toolbox, server_calls
from workbench.models.calls import ANSWER_TOKENS, THINKING_TOKENS, Reply, Request, digest_of
from workbench.models.providers import provider_of
from workbench.models.providers.base import FURTHER
from workbench.models.recording.seen_calls import seen_replies
from workbench.records.case import Case
from workbench.records.errors import CallError, refuse
from workbench.records.trial import Timing, ToolCall, Trial, Usage
from workbench.records.variant import Variant

COMPLETE = ("end_turn", "stop_sequence")
GOING_ON = ("tool_use", "pause_turn")
MODEST_REPLY_TOKENS = 300
OURS = ("messages", "input", "system", "stream", "tools", "max_completion_tokens", "n")


class BuiltInAgent(Agent):
    def __init__(self, variant: Variant) -> None:
        self._toolbox, self._templates = Toolbox(variant), templates_of(variant)
        super().__init__(variant, **self._toolbox.described)
        self._dearest_usd = 0.0
        self._settings = _request_settings(variant, self._toolbox.offered)
        self.max_turns = variant.max_turns or DEFAULT_MAX_TURNS
        self._examples = [
            {"role": role, "content": turn}
            for pair in variant.examples
            for role, turn in zip(("user", "assistant"), pair, strict=True)
        ]

    def check(self, case: Case) -> None:
        self.first_request(case)

    def first_request(self, case: Case) -> Request:
        return self._request(script_for(case, self.variant.system, self._templates))

    def _request(self, script: Script) -> Request:
        request = {**self._settings, **self.routing, "messages": [*self._examples, *script.opening]}
        return request | {"system": script.system} if script.system else request

    def tool_function(self, name: str) -> object:
        return self._toolbox.function(name)

    def needs_rerun(self, trial: Trial) -> bool:
        """Before format 6, a cut-off at the default limit was stored as a failure."""
        is_old_cut_off = trial.error == "cut off at max_tokens=4096" and not self.variant.max_tokens
        return is_old_cut_off or super().needs_rerun(trial)

    def replies_in(self, case: Case, trial: Trial, *, is_same: bool) -> StoredReplies:
        replies = seen_replies(trial)  # those to the tools' own calls
        calls = [timing for timing in trial.timings if timing.kind == "model"]
        for number, call in enumerate(calls if trial.transcript else ()):
            asked, ended = call.request, call.stop_reason
            if asked is None and is_same:  # stored before format 6
                messages = [*self._examples, *trial.transcript[: call.index]]
                asked = digest_of(self.first_request(case) | {"messages": messages})
                ended = self._how_it_ended(trial, call.index)
            # The last reply of a trial that ended in an error may be the cause.
            if (
                asked
                and ended
                and not call.exchange
                and (trial.status != "error" or ended in GOING_ON)
            ):
                said = trial.transcript[call.index]["content"], ended, trial.model or ""
                reply = Reply(*said, call.usage or Usage(), call.cost_usd, request=asked)
                replies[number, asked] = reply, call.seconds
        return replies

    def _how_it_ended(self, trial: Trial, index: int) -> str | None:
        """The stop reason of a reply in a trial that is no error, or None if it must be redone."""
        reply, *later = trial.transcript[index:]
        if not later and trial.status != "ok":
            is_cut_off = trial.error == f"cut off at max_tokens={self.variant.max_tokens}"
            return "refusal" if trial.status == "refused" else "max_tokens" if is_cut_off else None
        if any(block["type"] == "tool_use" for block in reply["content"]):
            return "tool_use"
        return "pause_turn" if later and later[0]["role"] == "assistant" else "end_turn"

    async def attempt(self, case: Case, attempt: Attempt, services: Services) -> None:
        script = script_for(case, self.variant.system, self._templates)
        request = self._request(script)
        attempt.transcript += script.opening
        if not (script.later or self._toolbox.schemas or attempt.user):
            return await self._converse(request, attempt, services)
        likely_cost = partial(self._likely_cost, request, services)
        async with (
            nullcontext() if attempt.meter.stored else services.budget.expecting(likely_cost)
        ):
            await self._converse(request, attempt, services)
            async for turn in attempt.later_turns(script.later):
                attempt.transcript.append({"role": "user", "content": turn})
                await self._converse(request, attempt, services)
            self._dearest_usd = max(self._dearest_usd, attempt.meter.known_cost_usd)
        return None

    def _likely_cost(self, request: Request, services: Services) -> float:
        """The dearest trial so far; until there is one, every turn at a modest length."""
        if self._dearest_usd:
            return self._dearest_usd
        prices = services.gateway.prices
        turn = Usage(prices.input_tokens(request), min(MODEST_REPLY_TOKENS, request["max_tokens"]))
        return self.max_turns * prices.charge(request["model"], turn)

    async def _converse(self, request: Request, attempt: Attempt, services: Services) -> None:
        """Call the model, and its tools, until it has answered."""
        said = ""
        for _ in range(self.max_turns):
            # The API gives an empty reply now and then, and rejects one.
            messages = [*self._examples, *(turn for turn in attempt.transcript if turn["content"])]
            worked = attempt.meter.working_s
            reply = await services.gateway.call({**request, "messages": messages}, attempt.meter)
            seconds = attempt.meter.working_s - worked
            place = len(attempt.transcript)
            account = reply.usage, reply.cost_usd, reply.request, reply.stop_reason
            attempt.timings.append(Timing("model", place, time.time(), seconds, *account))
            attempt.transcript.append({"role": "assistant", "content": reply.content})
            attempt.output = said + reply.text
            uses = [block for block in reply.content if block["type"] == "tool_use"]
            attempt.tool_calls += server_calls(reply.content)
            if reply.stop_reason == "pause_turn":
                said = attempt.output
            elif any(use["name"] in self._toolbox.unanswered for use in uses):
                attempt.tool_calls += [ToolCall(use["name"], use["input"]) for use in uses]
                attempt.user = None  # no request may follow a call that has no result
                return None
            elif reply.stop_reason == "tool_use" and uses:
                said = ""
                results = [await self._use_tool(use, attempt, services) for use in uses]
                attempt.transcript.append({"role": "user", "content": results})
            else:
                return self._note_ending(reply, attempt)
        attempt.cut_off("max_turns", self.max_turns, is_chosen=bool(self.variant.max_turns))
        return None

    def _note_ending(self, reply: Reply, attempt: Attempt) -> None:
        if reply.stop_reason == "refusal":
            category = (reply.stop_details or {}).get("category")
            attempt.output = ""
            attempt.end("refused", "the model refused" + (f" ({category})" if category else ""))
        elif reply.stop_reason == "max_tokens":
            limit = self._settings["max_tokens"]
            attempt.cut_off("max_tokens", limit, is_chosen=bool(self.variant.max_tokens))
        elif reply.stop_reason == "model_context_window_exceeded":
            attempt.end("truncated", "cut off by the model's context window")
        elif reply.stop_reason not in COMPLETE:
            attempt.output = ""
            raise CallError(reply.problem)

    async def _use_tool(
        self, use: dict[str, Any], attempt: Attempt, services: Services
    ) -> dict[str, Any]:
        call = await self._toolbox.use(use["name"], use["input"], attempt, services)
        block = {"type": "tool_result", "tool_use_id": use["id"], "content": call.result}
        return block | {"is_error": True} if call.is_error else block

    async def close(self) -> None:
        await self._toolbox.close()


def _request_settings(variant: Variant, tools: list[dict[str, Any]]) -> Request:
    """The parameters that the user chose, and no others."""
    schema = variant.output_schema
    output = {
        "effort": variant.effort,
        "format": schema and {"type": "json_schema", "schema": schema},
    }
    settings = {
        "model": variant.model,
        "max_tokens": variant.max_tokens or _default_max_tokens(variant),
        "tools": tools or None,
        "thinking": _thinking(variant.thinking),
        "output_config": {key: value for key, value in output.items() if value} or None,
        "stop_sequences": list(variant.stop_sequences) or None,
        "temperature": variant.temperature,
    }
    chosen = {name: value for name, value in settings.items() if value is not None}
    refuse(
        f"variant {variant.name!r}: request_fields has {name!r}, which the workbench sets. Leave "
        "it out, or give the variant's own setting."
        for name in variant.request_fields
        if name in (*chosen, *OURS)
    )
    return chosen | ({FURTHER: variant.request_fields} if variant.request_fields else {})


def _default_max_tokens(variant: Variant) -> int:
    """Thinking counts toward the limit, so a model that thinks gets room for it."""
    thinking, model = _thinking(variant.thinking) or {}, variant.model or ""
    if thinking.get("type") == "disabled":
        return ANSWER_TOKENS
    if thinking or variant.effort or provider_of(model).needs_room_to_think(model):
        return max(THINKING_TOKENS, int(thinking.get("budget_tokens", 0)) + ANSWER_TOKENS)
    return ANSWER_TOKENS


def _thinking(choice: bool | int | dict[str, Any] | None) -> dict[str, Any] | None:
    if isinstance(choice, bool):
        return {"type": "adaptive" if choice else "disabled"}
    if isinstance(choice, int):
        return {"type": "enabled", "budget_tokens": choice}
    return choice
