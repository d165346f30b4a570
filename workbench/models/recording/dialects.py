"""Where each API keeps the parts of a request, and how its reply is read."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

from workbench.models.calls import Json, blocks_of
from workbench.models.providers.chat import from_chat
from workbench.models.providers.responses import from_response
from workbench.models.providers.streams import whole_completion, whole_message, whole_response

EVENT = re.compile(rb"\ndata: ?(\{.*)")
BEDROCK_EVENT = re.compile(rb'\{"bytes": ?"([^"]+)"')
INSTRUCTING = ("system", "developer")
# The blocks that the Claude Agent SDK puts in front of its user's prompt.
NOT_THE_USERS = ("x-anthropic-billing-header", "You are a Claude agent,", "You are Claude Code,")

Place = tuple[Json, str]
"""A mapping within a request, and the key in it that holds a text."""


class Dialect:
    """Anthropic's Messages API. The subclasses state what OpenAI's two have otherwise."""

    turns = "messages"
    system_field: str | None = "system"
    limits: tuple[str, ...] = ("max_tokens",)
    effort: tuple[str, ...] = ("output_config", "effort")
    assemble: Callable[[list[Json]], Json] = staticmethod(whole_message)
    translate: Callable[[Any], Json] = staticmethod(copy)

    def turns_in(self, body: Json) -> list[Json]:
        turns = body.get(self.turns) or []
        return [{"role": "user", "content": turns}] if isinstance(turns, str) else turns

    def system_places(self, body: Json) -> Iterator[Place]:
        """Each text of the system prompt: in its own field, or in the opening turns."""
        holders = [(body, self.system_field)] if self.system_field else []
        holders += [(turn, "content") for turn in self._instructions(body)]
        for holder, key in holders:
            if isinstance(content := holder.get(key), str):
                yield holder, key
            else:
                texts = (block for block in content or () if "text" in block)
                yield from ((b, "text") for b in texts if not b["text"].startswith(NOT_THE_USERS))

    def add_system(self, body: Json, text: str) -> None:
        if self.system_field:
            blocks = body.get(self.system_field)
            body[self.system_field] = [*blocks, *blocks_of(text)] if blocks else text
        else:
            body[self.turns].insert(0, {"role": "system", "content": text})

    def drop_blank_system(self, body: Json) -> None:
        """The APIs reject a blank text."""
        turns = self._instructions(body)
        for holder, key in [(body, self.system_field or ""), *((t, "content") for t in turns)]:
            if isinstance(content := holder.get(key), list):
                holder[key] = [block for block in content if block.get("text", "-").strip()]
            if not (content.strip() if isinstance(content, str) else holder.get(key)):
                holder.pop(key, None)
        if turns:
            body[self.turns][: len(turns)] = [turn for turn in turns if "content" in turn]

    def _instructions(self, body: Json) -> list[Json]:
        turns = self.turns_in(body)
        others = (n for n, turn in enumerate(turns) if turn.get("role") not in INSTRUCTING)
        return turns[: next(others, len(turns))]

    def tool(self, entry: Json) -> Json:
        """The part of a tool's entry that has its name and description."""
        return entry

    def result_places(self, body: Json) -> Iterator[tuple[str, Place]]:
        """Each tool result so far, with the name of its tool."""
        turns = self.turns_in(body)
        lists = (turn.get(key) for turn in turns for key in ("content", "tool_calls"))
        parts = [*turns, *(part for found in lists if isinstance(found, list) for part in found)]
        names = {
            part.get("call_id") or part.get("id"): name
            for part in parts
            if (name := part.get("function", part).get("name"))
        }
        for part in parts:
            if call := part.get("tool_use_id") or part.get("tool_call_id"):
                yield names.get(call, ""), (part, "content")
            elif part.get("type") == "function_call_output":
                yield names.get(part.get("call_id"), ""), (part, "output")

    def whole(self, reply: bytes) -> bytes | Json:
        """A stream as if it had come whole. One that broke off raises `LookupError`."""
        if reply.lstrip().startswith(b"{"):
            return reply
        found = EVENT.findall(b"\n" + reply) or map(base64.b64decode, BEDROCK_EVENT.findall(reply))
        events = json.loads(b"[%b]" % b",".join(found))
        return events[-1] if events[-1].get("error") else self.assemble(events)


class Chat(Dialect):
    system_field = None
    limits = ("max_completion_tokens", "max_tokens")
    effort = ("reasoning_effort",)
    assemble = staticmethod(whole_completion)
    translate = staticmethod(from_chat)

    def tool(self, entry: Json) -> Json:
        return entry.get(entry.get("type", "")) or entry


class Responses(Dialect):
    turns, system_field = "input", "instructions"
    limits = ("max_output_tokens",)
    effort = ("reasoning", "effort")
    assemble = staticmethod(whole_response)
    translate = staticmethod(from_response)


MESSAGES, CHAT, RESPONSES = Dialect(), Chat(), Responses()
