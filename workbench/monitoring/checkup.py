"""A headline over labelled lines: what `doctor` and `mutate` found."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench.records.hashing import jsonable
from workbench.views.html import scoped, styles
from workbench.views.templating import macros
from workbench.views.wording import Tone, one_line


class Line(NamedTuple):
    tone: Tone
    label: str
    text: str


def render_text(headline: str, lines: Sequence[Line], footnote: str) -> str:
    width = max((len(line.label) for line in lines), default=0)
    rows = [f"  {line.label:{width}}  {one_line(line.text)}" for line in lines]
    return "\n".join(filter(None, [f"{headline}.", *rows, footnote]))


def render_html(headline: str, lines: Sequence[Line], footnote: str) -> str:
    return styles() + scoped(macros("checkup").checkup(headline, lines, footnote))


class Listed:
    """A dataclass that displays as the headline and lines that `_shown` gives."""

    def to_dict(self) -> dict[str, Any]:
        return dict(jsonable(self))

    def _repr_html_(self) -> str:
        return render_html(*self._shown())

    def __repr__(self) -> str:
        return render_text(*self._shown())

    def _shown(self) -> tuple[str, list[Line], str]:
        raise NotImplementedError
