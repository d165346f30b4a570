"""Findings as HTML: the card, the case grids, what changed and the charts.

The grids keep within an allowance, so that a page is quick to build and to open.
"""

from markupsafe import Markup

from workbench.records.findings import Findings
from workbench.views.card import build_card
from workbench.views.charts import charts_for
from workbench.views.diffs import changed_settings
from workbench.views.grid import Allowance, grid
from workbench.views.templating import macros

IN_A_NOTEBOOK = Allowance(rows=300, pairs=250, size=600_000)
"""With the card and the charts, that comes to about 1 MB at most."""
IN_A_PAGE = Allowance(rows=40_000, pairs=1_500, size=10_000_000)


def render_report(findings: Findings, allowance: Allowance) -> Markup:
    record = findings.record
    grids = {
        name: grid(
            rows, record.cases, (record.baseline or "", name), allowance.share(len(findings.rows))
        )
        for name, rows in findings.rows.items()
    }
    infos = {variant.name: variant for variant in record.variants}
    pairs = [(c.baseline, c.candidate) for c in findings.comparisons if c.differs_in]
    changed = [
        macros("diff").settings(old, new, changed_settings(infos[old], infos[new]))
        for old, new in pairs
    ]
    room = allowance.share(4)
    settings = [diff for diff in changed if room.take(diff, 1)]
    card = macros("card").card(build_card(findings), False)
    html: Markup = macros("report").report(
        card, grids, settings, len(changed) - len(settings), charts_for(findings)
    )
    return html
