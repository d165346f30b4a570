"""The Jinja environment behind every piece of HTML and SVG. It escapes all that it is given."""

from __future__ import annotations

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from workbench.views import diffs, marks, trials, wording

ENVIRONMENT = Environment(
    loader=PackageLoader("workbench.views"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
ENVIRONMENT.globals.update(diffs=diffs, marks=marks, trials=trials, wording=wording)


@cache
def macros(template: str) -> Any:
    """A template's macros, as functions that return markup."""
    return ENVIRONMENT.get_template(f"{template}.html").module
