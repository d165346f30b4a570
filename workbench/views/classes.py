"""A confusion matrix for each variant, with each class's precision, recall and F1."""

from collections.abc import Mapping
from dataclasses import dataclass

from markupsafe import Markup

from workbench.analysis.classes import OTHER
from workbench.records.errors import InputError, suggest
from workbench.records.findings import Confusion, Findings
from workbench.views.sheet import table_text
from workbench.views.shown import Shown
from workbench.views.templating import macros
from workbench.views.wording import one_line

MOST_COLUMNS = 12
"""With more classes, each has its commonest mistake in place of a row of the matrix."""


@dataclass(frozen=True, repr=False)
class Confusions(Shown):
    """Take one variant's `matrix`, `classes`, `accuracy` and `macro_f1` by its name."""

    variants: Mapping[str, Confusion]

    def __getitem__(self, name: str) -> Confusion:
        if name not in self.variants:
            raise InputError(f"There is no variant {name!r}. {suggest(name, self.variants)}")
        return self.variants[name]

    def _text(self) -> str:
        return "\n\n".join(
            f"{_caption(name, own)}\n{table_text(_rows(own))}"
            for name, own in self.variants.items()
        )

    def _html(self) -> str:
        return matrices_html(self.variants)

    def _title(self) -> str:
        return "Classes"


def matrices_html(variants: Mapping[str, Confusion]) -> Markup:
    tables = {_caption(name, own): _rows(own) for name, own in variants.items()}
    html: Markup = macros("classes").matrices(tables)
    return html


def worth_showing(findings: Findings) -> dict[str, Confusion]:
    """The baseline's and the lead's, where there are at least two cases to a class."""
    names = [findings.leading.baseline, findings.lead] if findings.lead else list(findings.variants)
    found = {name: findings.confusion[name] for name in names if name in findings.confusion}
    is_one = len(found) <= 2 and all(own.cases >= 2 * len(own.matrix) for own in found.values())
    return found if is_one else {}


def commonest_mistake(found: Confusion, among: list[str]) -> tuple[int, str, str] | None:
    """How often, the expected class, and the answer."""
    cells = ((n, truth, answer) for truth in among for answer, n in found.matrix[truth].items())
    return max((cell for cell in cells if cell[1] != cell[2]), default=None)


def _caption(name: str, found: Confusion) -> str:
    return f"{one_line(name, 80)}: macro F1 {found.macro_f1:.2f}, accuracy {found.accuracy:.2f}"


def _rows(found: Confusion) -> list[list[str]]:
    """The header, then a row for each expected class."""
    is_small = len(found.classes) <= MOST_COLUMNS
    answers = [*found.classes, *[OTHER] * any(OTHER in row for row in found.matrix.values())]
    middle = answers if is_small else ["most often taken for"]
    rows = [["expected ↓ answered →" if is_small else "", *middle, "precision", "recall", "F1"]]
    for name, own in found.classes.items():
        if is_small:
            cells = [f"{found.matrix[name].get(answer, 0):,}" for answer in answers]
        else:
            mistake = commonest_mistake(found, [name])
            cells = [f"{mistake[2]} ({mistake[0]:,} of {own.trials:,})" if mistake else ""]
        rows.append([name, *cells, *(f"{x:.2f}" for x in (own.precision, own.recall, own.f1))])
    return rows
