"""What a variant says to its model for a case: the system prompt and the user's turns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from workbench.agents.template import fill, placeholders
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.hashing import as_text
from workbench.records.variant import Variant


@dataclass(frozen=True, slots=True)
class Script:
    system: str
    opening: list[dict[str, Any]]
    later: list[str]
    """User turns that each follow an answer: the variant's steps, then the case's own."""


def templates_of(variant: Variant) -> list[str]:
    templates = list(variant.steps) if variant.prompt is None else [variant.prompt]
    if templates and not any(map(placeholders, [*templates, variant.system or ""])):
        raise InputError(
            f"variant {variant.name!r}: the prompt has no placeholder, so every case would "
            "get the same message. Put {input} in it, or pass the text as system=."
        )
    return templates


def script_for(case: Case, system: str | None, templates: list[str]) -> Script:
    """Raises `InputError` for an unfilled placeholder or an empty message."""
    is_conversation = isinstance(case.input, list)
    given = case.input if is_conversation else [{"role": "user", "content": as_text(case.input)}]
    turns = [{"role": t["role"], "content": t["content"]} for t in given if t["role"] != "system"]
    systems = [as_text(turn["content"]) for turn in given if turn["role"] == "system"]
    if templates and is_conversation:
        case = case.replace(input=_last_question(case, turns))
    steps = [fill(template, case) for template in templates]
    if steps:
        turns[-1]["content"] = steps[0]
    later = [*steps[1:], *case.later_turns]
    texts = [*(as_text(turn["content"] or "") for turn in turns), *later]
    if not turns or not all(map(str.strip, texts)):
        raise InputError(f"{case.label}: a message is empty, which models reject. Add text.")
    joined = "\n\n".join(filter(str.strip, [fill(system or "", case), *systems]))
    return Script(joined, turns, later)


def _last_question(case: Case, turns: list[dict[str, Any]]) -> str:
    if not turns or turns[-1]["role"] != "user" or not isinstance(turns[-1]["content"], str):
        raise InputError(
            f"{case.label}: a prompt template wraps the last message, which must be a user's "
            "text. End the case with one, or drop the template."
        )
    return turns[-1]["content"]
