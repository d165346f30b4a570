"""The Jinja environment behind every piece of HTML and SVG. It escapes all that it is given."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from workbench.views import diffs, trials, wording

PACKAGE = Path(__file__).parent.parent
# Each package keeps its own templates, and their names are unique across all.
ENVIRONMENT = Environment(
    loader=FileSystemLoader(sorted(PACKAGE.glob("*/templates"))),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
ENVIRONMENT.globals.update(diffs=diffs, trial_views=trials, wording=wording)


@cache
def macros(template: str) -> Any:
    """A template's macros, as functions that return markup."""
    return ENVIRONMENT.get_template(f"{template}.html").module


@cache
def asset(name: str) -> str:
    """The text of a style sheet or script that lies among the templates."""
    return next(PACKAGE.glob(f"*/templates/{name}")).read_text(encoding="utf-8")
