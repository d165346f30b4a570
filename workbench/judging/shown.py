"""What the small results, such as an audit or a calibration, have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from workbench.formats.files import write_text
from workbench.project import StrPath
from workbench.views.sheet import Sheet, sheet_html, sheet_page, sheet_text
from workbench.views.wording import money


class Shown(ABC):
    @abstractmethod
    def sheet(self) -> Sheet:
        """What is displayed, as plain data."""

    def to_html(self, path: StrPath) -> Path:
        """Write one page that works offline."""
        return write_text(path, sheet_page(self.sheet()))

    def _repr_html_(self) -> str:
        return sheet_html(self.sheet())

    def __repr__(self) -> str:
        return sheet_text(self.sheet())


def spending(models: Iterable[str], spent_usd: float | None) -> str:
    cost = "cost unknown" if spent_usd is None else f"{money(spent_usd)} spent"
    return f"{', '.join(dict.fromkeys(models))} · {cost}"
