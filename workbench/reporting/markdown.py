"""Markdown as HTML. Mathematics becomes MathML, which needs no script; prices stay prices."""

from __future__ import annotations

import re
from functools import cache
from html import escape
from typing import Any

import mistune
from latex2mathml.converter import convert

# Pandoc's rule: no space inside either dollar sign, and no digit (or letter) after the second.
MATHEMATICS = (
    r"\$\$(?P<shown_apart>[^$]+)\$\$"
    r"|(?<![\w$])\$(?![\s$]|[\d.,]+[kKM]?[\s/)*_–-])(?P<in_line>[^$\n]+?)(?<![\s\\(])\$(?![\w{])"
)


def render_markdown(text: str) -> str:
    return str(_parser()(text))


@cache
def _parser() -> mistune.Markdown:
    plugins = ["table", "strikethrough", "task_lists", "url"]
    # Notebooks may hold HTML, and images as data.
    renderer = mistune.HTMLRenderer(escape=False, allow_harmful_protocols=("data:image/",))
    parser = mistune.create_markdown(renderer=renderer, plugins=plugins)
    parser.inline.register("mathematics", MATHEMATICS, _mathematics, before="link")
    return parser


def _mathematics(_: object, match: re.Match[str], state: Any) -> int:
    apart = match["shown_apart"]
    try:
        html = convert(apart or match["in_line"], display="block" if apart else "inline")
    except Exception:  # the converter's errors share no base class
        html = escape(match[0])
    state.append_token({"type": "inline_html", "raw": html})
    return match.end()
