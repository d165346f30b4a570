"""The base of everything that displays itself: as text, in a notebook, and as a page.

The HTML has no script, id or link to a resource, so any number of outputs can share a page.
"""

from pathlib import Path

from markupsafe import Markup

from workbench.formats.files import write_text
from workbench.project import StrPath
from workbench.views.templating import asset, macros
from workbench.views.wording import visible


class Shown:
    """A subclass gives `_text`, `_html` and `_title`."""

    def to_html(self, path: StrPath) -> Path:
        """Write one HTML page that works offline, and return its path.

        Args:
            path: The file to write or replace. Its folder is made if need be.
        """
        return write_text(path, page(self._title(), self._page_html()))

    def _repr_html_(self) -> str:
        return fragment(self._html())

    def __repr__(self) -> str:
        return self._text()

    def _text(self) -> str:
        raise NotImplementedError

    def _html(self) -> str:
        """Trusted HTML, without the shared styles."""
        raise NotImplementedError

    def _page_html(self) -> str:
        """A page may hold more than a notebook's output does."""
        return self._html()

    def _title(self) -> str:
        raise NotImplementedError


def fragment(html: str) -> str:
    """Trusted HTML with the shared styles, as a notebook's output."""
    return str(styles()) + scoped(html)


def page(title: str, html: str) -> str:
    """Trusted HTML with the shared styles, as one file that needs no network."""
    return visible(str(macros("report").page(title, styles(), Markup(scoped(html)))))


def styles() -> Markup:
    """A `<style>` element whose rules reach only what is inside `scoped`."""
    return Markup(f"<style>{asset('styles.css')}</style>")


def scoped(html: str) -> str:
    """Put trusted HTML, such as a chart, where the styles reach it and MathJax does not."""
    return visible(f'<div class="wb mathjax_ignore tex2jax_ignore">{html}</div>')
