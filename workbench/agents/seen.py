"""The calls that the user's own agent was seen to make, as a trial's transcript and tool calls."""

import re
from collections.abc import Iterator
from itertools import takewhile

from workbench.agents.base import Attempt
from workbench.agents.tools import server_calls
from workbench.formats.messages import as_turn, of_type, read_message, text_of
from workbench.models.calls import Json, blocks_of
from workbench.models.recording.seen_calls import SeenCall, SeenCalls
from workbench.records.trial import Timing, ToolCall

SWAPPED = "swapped"
"""In a trial's metadata: the variant's swaps that applied to a call which was answered."""
REMINDERS = re.compile(r"\n\n?<system-reminder>.*</system-reminder>\s*\Z", re.DOTALL)
"""What the Claude Agent SDK adds to a tool's result."""


def note_calls(seen: SeenCalls, attempt: Attempt) -> None:
    """Each call adds the turns that no earlier one had, and then its reply.

    Only a reply makes a tool call, so those in examples and in a case's history do not count. Its
    result is whatever a later request sends back.
    """
    transcript: list[Json] = []
    calls: list[ToolCall] = []
    replies: set[str] = set()
    waiting: dict[str, tuple[int, float]] = {}
    """By id, the place of each call that has no result yet, and when it was asked for."""
    for call, reply in seen.answered:
        for turn in _new_turns(call, replies, transcript[-1:]):
            for block in of_type("tool_result", blocks_of(turn["content"])):
                if found := waiting.pop(str(block.get("tool_use_id")), None):
                    place, since = found
                    result = REMINDERS.sub("", text_of(block.get("content")))
                    failed = bool(block.get("is_error"))
                    calls[place] = ToolCall(
                        calls[place].name, calls[place].arguments, result, failed
                    )
                    seconds = max(call.started_at - since, 0.0)
                    attempt.timings.append(Timing("tool", place, call.started_at, seconds))
            transcript.append(turn)
        attempt.timings.append(seen.timing(call, reply, len(transcript)))
        transcript.append({"role": "assistant", "content": reply.content})
        replies.update(_marks(reply.content))
        calls += server_calls(reply.content)
        for use in of_type("tool_use", reply.content):
            waiting[use["id"]] = len(calls), call.ended_at
            calls.append(ToolCall(use["name"], use["input"]))
    attempt.transcript[:], attempt.tool_calls[:] = transcript, calls
    # With no tool on offer, whatever the agent does is done by its code, where nobody looks.
    has_tools = bool(calls) or any(call.had_tools for call, _ in seen.answered)
    attempt.saw_calls = has_tools and not seen.may_lack_calls
    if swapped := {label for call, _ in seen.answered for label in call.request.swapped}:
        attempt.metadata[SWAPPED] = sorted(swapped)


def _new_turns(call: SeenCall, replies: set[str], latest: list[Json]) -> list[Json]:
    """Those after the latest turn that is a known reply; all, where a new conversation begins."""
    new: list[Json] = []
    # Most agents send the latest reply back just as it came, which need not be read again.
    unread = takewhile(lambda turn: turn not in latest, reversed(call.request.turns))
    for message in filter(None, map(read_message, unread)):
        if message["role"] == "assistant" and not replies.isdisjoint(_marks(message["blocks"])):
            break
        if message["role"] != "system":
            new.append(as_turn(message))
    return new[::-1]


def _marks(blocks: list[Json]) -> Iterator[str]:
    """What a reply is known by when a framework sends it back in a shape of its own."""
    for block in blocks:
        if block.get("type") == "tool_use":
            yield str(block["id"])
        elif block.get("type") == "text" and block["text"].strip():
            yield block["text"].strip()
