"""Findings as HTML: the card, the case grids, what changed and the charts.

The grids keep within an allowance, so that a page is quick to build and to open.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from workbench.models.recording.evidence import as_seen_in, may_be_seen, seen_settings
from workbench.records.case import Case
from workbench.records.findings import CaseRow, Contrast, Findings
from workbench.records.run import VariantInfo
from workbench.records.trial import Trial
from workbench.views.card import build_card
from workbench.views.charts import charts_for
from workbench.views.classes import matrices_html, worth_showing
from workbench.views.diffs import changed_settings
from workbench.views.templating import macros
from workbench.views.trials import MOST_CHOICES, choices, has_content, marks, needs_a_look, retests
from workbench.views.wording import one_line

UNFOLDED_ROWS = 30
BYTES_IN_A_PAIR = 10_000
"""A longer diff counts as several."""

ROOM_FOR_PICTURES = 200_000
"""With less left than this, cases open without pictures of their files, so that more can."""


@dataclass(slots=True)
class Allowance:
    """What a grid may still spend. Diffs take time by the pair of trials, and space by the byte."""

    rows: int
    pairs: int
    size: int

    def share(self, ways: int) -> "Allowance":
        """A new allowance, of one of so many equal parts."""
        return Allowance(self.rows // ways, self.pairs // ways, self.size // ways)

    def take(self, html: Markup, pairs: int) -> bool:
        """Whether a diff fits. One that does not still uses up pairs, as it took the time."""
        size = len(html.encode(errors="replace"))
        self.pairs -= max(pairs, size // BYTES_IN_A_PAIR)
        if size > self.size:
            return False
        self.size -= size
        return True


def grid(
    rows: Sequence[CaseRow], cases: Mapping[str, Case], names: tuple[str, str], allowance: Allowance
) -> Markup:
    """Rows carry `data-case` and `data-state`. It spends the `allowance` that it is given."""
    shown = rows[: allowance.rows]
    groups: dict[str, list[CaseRow]] = {"worst": [], "more": [], "stable": [], "not run": []}
    for row in shown:
        if needs_a_look(row):
            groups["worst" if len(groups["worst"]) < UNFOLDED_ROWS else "more"].append(row)
        else:
            groups[row.state].append(row)
    openable = [
        [row for row in group if allowance.pairs and (row.case_id in cases or has_content(row))]
        for group in groups.values()
    ]
    bodies = _bodies(openable, cases, allowance)
    html: Markup = macros("grid").grid(
        unfolded=groups.pop("worst"),
        folded=groups,
        bodies=bodies,
        names=names if any(row.baseline for row in shown) else names[1:],
        trial_marks=trial_marks,
        asked=questions_of(shown, cases),
        left_out=len(rows) - len(shown),
        unopened=sum(map(len, openable)) - len(bodies),
    )
    return html


def questions_of(rows: Sequence[CaseRow], cases: Mapping[str, Case]) -> dict[str, str]:
    """The start of each input whose id is only a number, and so says nothing."""
    numbered = (row.case_id for row in rows if row.case_id.isdecimal())
    return {case_id: one_line(str(cases[case_id]), 60) for case_id in numbered if case_id in cases}


def _bodies(
    groups: Sequence[Sequence[CaseRow]], cases: Mapping[str, Case], allowance: Allowance
) -> dict[str, Markup]:
    """Group by group, each row gets its most telling pair; what is left goes on trial pickers."""
    bodies: dict[str, Markup] = {}
    for group in groups:
        for most in (1, MOST_CHOICES):
            for row in group:
                if allowance.pairs <= 0:
                    return bodies
                _add_body(bodies, row, cases.get(row.case_id), most, allowance)
    return bodies


def _add_body(
    bodies: dict[str, Markup], row: CaseRow, case: Case | None, most: int, allowance: Allowance
) -> None:
    before, after = choices(row)
    pairs = (len(before[:most]) or 1) * (len(after[:most]) or 1)
    if most > 1:
        opening = len(bodies.get(row.case_id, ""))
        if pairs == 1 or not opening or opening * pairs > allowance.size // 3:
            return
    html = macros("diff").picker(case, before, after, most, allowance.size > ROOM_FOR_PICTURES)
    if allowance.take(html, pairs):
        allowance.size += len(bodies.get(row.case_id, ""))
        bodies[row.case_id] = html


def trial_marks(trials: Sequence[Trial]) -> Markup:
    """Built here, a run of like marks to an element: a large report has over 100,000 marks."""
    runs = groupby(marks(trials))
    html = "".join(f'<b class="{tone}">{mark * len(list(run))}</b>' for (mark, tone), run in runs)
    again = retests(trials)
    return Markup(f"{html}<small>retests {again}</small>" if again else html)


IN_A_NOTEBOOK = Allowance(rows=300, pairs=250, size=600_000)
"""With the card and the charts, that comes to about 1 MB at most."""
IN_A_PAGE = Allowance(rows=40_000, pairs=1_500, size=10_000_000)


def _as_they_ran(findings: Findings, found: Contrast) -> list[VariantInfo]:
    """The user's own agents with the model, prompt and tools that they sent on one case."""
    infos = {info.name: info for info in findings.record.variants}
    pair = [infos[found.baseline], infos[found.candidate]]
    for row in findings.rows[found.candidate] if all(map(may_be_seen, pair)) else ():
        trials = [side[0] for side in (row.baseline, row.candidate) if side]
        if len(trials) == 2 and all(any(seen_settings(trial)) for trial in trials):
            return [as_seen_in(trial, info) for trial, info in zip(trials, pair, strict=True)]
    return pair


def render_report(findings: Findings, allowance: Allowance) -> Markup:
    record = findings.record
    grids = {
        name: grid(
            rows, record.cases, (record.baseline or "", name), allowance.share(len(findings.rows))
        )
        for name, rows in sorted(findings.rows.items(), key=lambda item: item[0] != findings.lead)
    }
    is_noted = any(note.kind == "changes" for note in record.notes)
    changed = [
        macros("diff").settings(found.baseline, found.candidate, settings)
        for found in findings.comparisons
        if found.differs_in or is_noted
        if (settings := changed_settings(*_as_they_ran(findings, found))) or found.differs_in
    ]
    room = allowance.share(4)
    settings = [diff for diff in changed if room.take(diff, 1)]
    matrices = worth_showing(findings)
    classes = matrices_html(matrices) if matrices else None
    card = macros("card").card(build_card(findings), False)
    html: Markup = macros("report").report(
        card, grids, settings, len(changed) - len(settings), charts_for(findings), classes
    )
    return html
