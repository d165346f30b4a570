"""Copies of the built-in agent, each broken in one way."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import wraps
from typing import Any

from workbench.agents.template import placeholders
from workbench.agents.tools import Tool, prepare
from workbench.records.variant import Variant

BLANK_RESULT = "blanked the result of"
# A line, or a sentence within one. The dot of "1." or "e.g." ends none.
SENTENCE = re.compile(r"\S.*?(?:(?<!\b\w)(?<!^\d\d)[.!?](?=\s+[^\sa-z])|[。！？]|$)", re.M)
HEADING = re.compile(r"#+ .*|</?[\w-]+>|[\W\d_]*|[^.]{0,40}:")


@dataclass(frozen=True)
class Mutant:
    kind: str
    subject: str
    """The sentence, or the tool's name."""
    variant: Variant


def mutants_of(variant: Variant) -> list[Mutant]:
    changes = [*_without_sentences(variant), *_with_broken_tools(variant)]
    return [
        Mutant(kind, subject, variant.replace(name=f"mutant {number}", **change))
        for number, (kind, subject, change) in enumerate(changes, 1)
    ]


def _without_sentences(variant: Variant) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for setting in ("system", "prompt"):
        text = getattr(variant, setting) or ""
        for found in SENTENCE.finditer(text):
            sentence = found[0].strip()
            # Without its placeholder, a template would not even ask the question.
            if not HEADING.fullmatch(sentence) and not (
                setting == "prompt" and placeholders(sentence)
            ):
                rest = text[: found.start()] + text[found.end() :].lstrip(" ")
                yield "dropped the sentence", sentence, {setting: rest.strip() or None}


def _with_broken_tools(variant: Variant) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for place, given in enumerate(variant.tools):
        if not isinstance(given, Tool) and not callable(given):
            continue
        tool = Tool.of(given)
        schema = prepare(tool).schema
        name = schema["name"]
        stand_ins = {
            "removed the tool": [],
            BLANK_RESULT: [Tool(_mute(tool.function), name, tool.description)],
        }
        if "description" in schema:
            stand_ins["blanked the description of"] = [tool.replace(description="")]
        for kind, stand_in in stand_ins.items():
            yield (
                kind,
                name,
                {"tools": (*variant.tools[:place], *stand_in, *variant.tools[place + 1 :])},
            )


def _mute(function: Callable[..., Any]) -> Callable[..., str]:
    """The same signature and docstring, so the model sees the same tool. It is never run."""

    @wraps(function)
    def muted(*_: Any, **__: Any) -> str:
        return ""

    return muted
