"""What a variant says to its model for a case: the system prompt and the user's turns.

A case's text is put into a template once, as data, and is never read as a template itself.
"""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.formats.cells import plain_name
from workbench.formats.history import as_request
from workbench.models.calls import blocks_of
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.files import names_a_document
from workbench.records.hashing import as_text
from workbench.records.variant import Variant

NAME = r"[^\W\d]\w*"
# Only a name in braces is a placeholder, so a JSON example needs no escaping.
PLACEHOLDER = re.compile(rf"\\(\{{+\s*{NAME}\s*\}}+)|\{{\{{\s*({NAME})\s*\}}\}}|\{{({NAME})\}}")
ANSWER_FIELDS = frozenset({"expected", "rubric", "must_include", "must_not_include", "must_call"})
GREETING = "Hello."


def placeholders(template: str) -> list[str]:
    return [name for _, *names in PLACEHOLDER.findall(template) for name in names if name]


def fill(template: str, case: Case) -> str:
    """The template with `{name}` taken from the case's input or its other columns."""
    if "{" not in template:
        return template
    given = {**case.metadata, **(case.input if isinstance(case.input, Mapping) else {})}
    values = {"id": case.id, "input": case.input}
    # A column headed "Order date" fills {order_date}.
    values |= {plain_name(str(name)): v for name, v in given.items()}
    values |= given

    def value_of(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        name = match[2] or match[3]
        if values.get(name) is None:
            raise InputError(f"{case.label}: {_why_unfilled(name, list(map(str, given)))}")
        return as_text(values[name])

    return PLACEHOLDER.sub(value_of, template)


def _why_unfilled(name: str, fields: list[str]) -> str:
    if name in ANSWER_FIELDS:
        return f"the prompt wants {{{name}}}, which would give the agent the answer. Remove it."
    close = difflib.get_close_matches(name, [field for field in fields if field != name], n=1)
    remedy = f"Is {close[0]!r} a slip for it?" if close else "Add that field to the case."
    return (
        f"the prompt wants {{{name}}}, but the case has no value for {name!r}. {remedy} "
        f"To send the braces as they are, write \\{{{name}}}."
    )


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
    if case.user_speaks_first:  # only a check or an estimate gets here before the user has
        said = [*case.input, {"role": "user", "content": GREETING}] if is_conversation else GREETING
        case = case.replace(input=said)
    given = case.input if is_conversation else [{"role": "user", "content": as_text(case.input)}]
    try:
        systems, turns = as_request(given) if is_conversation else ([], given)
    except InputError as error:
        raise InputError(f"{case.label}: {error}") from None
    if templates and is_conversation:
        case = case.replace(input=_last_question(case, turns))
    steps = [fill(template, case) for template in templates]
    if steps:
        turns[-1]["content"] = steps[0]
    later = [*steps[1:], *case.later_turns]
    if case.files:
        _attach_files(case, turns)
    said = [*(turn["content"] for turn in turns), *later]
    if not turns or not all(part.strip() if isinstance(part, str) else part for part in said):
        raise InputError(f"{case.label}: a message is empty, which models reject. Add text.")
    joined = "\n\n".join(filter(str.strip, [fill(system or "", case), *systems]))
    return Script(joined, turns, later)


def unsent_documents(case: Case) -> list[str]:
    """A column such as `scan` may be meant for the model, or only say where a case came from."""
    return [
        f"The model does not see the files that {name!r} names. To send them, call it 'files'."
        for name, value in case.metadata.items()
        if names_a_document(value) and not case.files
    ]


def _attach_files(case: Case, turns: list[dict[str, Any]]) -> None:
    """They lead the user's first message, as models do best with the question after them."""
    first = next((turn for turn in turns if turn["role"] == "user"), None)
    if first is None:
        turns.insert(0, first := {"role": "user", "content": ""})
    said = blocks_of(first["content"]) if as_text(first["content"] or "").strip() else []
    first["content"] = [*(file.block for file in case.files), *said]


def _last_question(case: Case, turns: list[dict[str, Any]]) -> str:
    if not turns or turns[-1]["role"] != "user" or not isinstance(turns[-1]["content"], str):
        raise InputError(
            f"{case.label}: a prompt template wraps the last message, which must be a user's "
            "text. End the case with one, or drop the template."
        )
    return turns[-1]["content"]
