"""Prompt templates. A case's text is put in once, as data, and is never read as a template."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping

from workbench.formats.tables import plain_name
from workbench.records.case import Case
from workbench.records.errors import InputError
from workbench.records.hashing import as_text

NAME = r"[^\W\d]\w*"
# Only a name in braces is a placeholder, so a JSON example needs no escaping.
PLACEHOLDER = re.compile(rf"\\(\{{+\s*{NAME}\s*\}}+)|\{{\{{\s*({NAME})\s*\}}\}}|\{{({NAME})\}}")
ANSWER_FIELDS = frozenset({"expected", "rubric", "must_include", "must_not_include", "must_call"})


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
