"""Find a grid's cases by words, as they are shown, and by state, tag, failed check and split."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from workbench.records.case import Case
from workbench.records.findings import CaseRow
from workbench.views.diffs import arguments_text
from workbench.views.trials import short_reason
from workbench.views.wording import readable, visible

FACETS = ("state", "tag", "check", "split")
LONGEST_REASON = 2000


class CaseSearch:
    def __init__(self, rows: Sequence[CaseRow], cases: Mapping[str, Case]) -> None:
        self._rows, self._cases = rows, cases
        self._facets = [_facets(row, cases.get(row.case_id)) for row in rows]
        self.choices = {
            facet: Counter(value for own in self._facets for value in own[facet])
            for facet in FACETS
        }
        """For each facet, how many cases have each value."""

    def find(self, text: str = "", **facets: str) -> list[CaseRow]:
        """The rows, in order, that hold every word of `text` and match every facet given."""
        words = _folded(text.replace("…", " ")).split()  # a reason may be copied where it is cut
        wanted = [item for item in facets.items() if item[1]]
        return [
            row
            for place, row in enumerate(self._rows)
            if all(value in self._facets[place][facet] for facet, value in wanted)
            and all(word in self._texts[place] for word in words)
        ]

    @cached_property
    def _texts(self) -> list[str]:
        return [_folded("\n".join(_words(r, self._cases.get(r.case_id)))) for r in self._rows]


def _facets(row: CaseRow, case: Case | None) -> dict[str, Iterable[str]]:
    grades = (grade for trial in (*row.baseline, *row.candidate) for grade in trial.grades)
    return {
        "state": [row.state],
        "tag": dict.fromkeys(case.tags if case else ()),
        "check": dict.fromkeys(grade.check for grade in grades if not grade.passed),
        "split": [case.split] if case and case.split else [],
    }


def _words(row: CaseRow, case: Case | None) -> Iterable[str]:
    found = [row.case_id, short_reason(row, LONGEST_REASON)]
    if case:
        found += [readable(case.input), *case.tags]
    for trial in (*row.baseline, *row.candidate):
        found += [trial.output, trial.reason]
        found += [grade.explanation for grade in trial.grades]
        found += [
            f"{call.name} {arguments_text(call)} {call.result or ''}" for call in trial.tool_calls
        ]
    return dict.fromkeys(found)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", visible(text)).casefold()
