"""Findings as HTML: a notebook's output, one offline page, and the pieces of both.

Nothing here has a script, an id or a link to a resource, so any number of pieces can share a page.
A piece that is shown on its own needs `styles()` somewhere in that page.
"""

from collections.abc import Mapping, Sequence
from functools import cache

from markupsafe import Markup

from workbench.records.case import Case
from workbench.records.findings import CaseRow, Findings
from workbench.records.run import VariantInfo
from workbench.records.trial import Trial
from workbench.views.card import build_card
from workbench.views.charts import charts_for
from workbench.views.diffs import changed_settings
from workbench.views.grid import Allowance, grid
from workbench.views.templating import asset, macros
from workbench.views.wording import visible

IN_A_NOTEBOOK = Allowance(rows=300, pairs=250, size=600_000)
IN_A_PAGE = Allowance(rows=40_000, pairs=1_500, size=10_000_000)


def render_fragment(findings: Findings) -> str:
    """The card, grid, diffs and charts with their styles, in about 1 MB at most."""
    return styles() + scoped(_report(findings, IN_A_NOTEBOOK))


def render_page(findings: Findings) -> str:
    """The same as one file that needs no network, with a line for every case."""
    title = f"{findings.record.name}: {build_card(findings).headline.decision}"
    body = Markup(scoped(_report(findings, IN_A_PAGE)))
    return visible(str(macros("report").page(title, Markup(styles()), body)))


@cache
def styles() -> str:
    """A `<style>` element whose rules reach only the workbench's own pieces."""
    css = asset("styles.css")
    return f"<style>{css}</style>"


def scoped(html: str) -> str:
    """Put trusted HTML, such as a chart, where the styles reach it and MathJax does not."""
    return visible(f'<div class="wb mathjax_ignore tex2jax_ignore">{html}</div>')


def render_card(findings: Findings, compact: bool = False) -> str:
    """`compact` keeps the decision, the warnings, the figures and what broke."""
    return scoped(macros("card").card(build_card(findings), compact))


def render_grid(
    rows: Sequence[CaseRow],
    *,
    cases: Mapping[str, Case] | None = None,
    names: tuple[str, str] = ("baseline", "candidate"),
    diffs: bool = True,
) -> str:
    """Rows carry `data-case` and `data-state`. Without `diffs`, they do not open."""
    allowance = IN_A_NOTEBOOK.share(1)
    if not diffs:
        allowance.pairs = 0
    return scoped(grid(rows, cases or {}, names, allowance))


def render_diff(
    case: Case | None, baseline_trial: Trial | None, candidate_trial: Trial | None
) -> str:
    return scoped(macros("diff").diff(case, baseline_trial, candidate_trial))


def render_transcript(trial: Trial) -> str:
    return scoped(macros("diff").transcript(trial))


def render_settings_diff(baseline_info: VariantInfo, candidate_info: VariantInfo) -> str:
    return scoped(_settings_diff(baseline_info, candidate_info))


def render_word_diff(before: str, after: str) -> str:
    return scoped(macros("diff").words(before, after))


def _settings_diff(baseline: VariantInfo, candidate: VariantInfo) -> Markup:
    changes = changed_settings(baseline, candidate)
    html: Markup = macros("diff").settings(baseline.name, candidate.name, changes)
    return html


def _report(findings: Findings, allowance: Allowance) -> Markup:
    record = findings.record
    grids = {
        name: grid(
            rows, record.cases, (record.baseline or "", name), allowance.share(len(findings.rows))
        )
        for name, rows in findings.rows.items()
    }
    infos = {variant.name: variant for variant in record.variants}
    changed = [
        _settings_diff(infos[contrast.baseline], infos[contrast.candidate])
        for contrast in findings.comparisons
        if contrast.differs_in
    ]
    room = allowance.share(4)
    settings = [diff for diff in changed if room.take(diff, 1)]
    card = macros("card").card(build_card(findings), False)
    html: Markup = macros("report").report(
        card, grids, settings, len(changed) - len(settings), charts_for(findings)
    )
    return html
