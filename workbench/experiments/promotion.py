"""Capability cases that have come to pass reliably belong in the regression set."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.engine.sampler import Sampler
from workbench.records.case import Case
from workbench.records.variant import Variant
from workbench.views.wording import count, listed

CAPABILITY, REGRESSION = "capability", "regression"
# A case that truly passes 70% of the time gets this far without a failure 4 times in 100.
RELIABLE_AFTER = 9


async def reliable_capabilities(
    sampler: Sampler, cases: Sequence[Case], variant: Variant
) -> list[str]:
    """The ids of those that this variant has always passed, here and in its earlier runs."""
    hopefuls = [case for case in cases if CAPABILITY in case.tags and REGRESSION not in case.tags]
    if not hopefuls:
        return []
    history, measured = await sampler.history(hopefuls, variant), sampler.measured(variant)
    ready = []
    for case in hopefuls:
        passes, trials = history.get(case.id, (0, 0))
        now = [trial.passed for trial in measured.get(case.id, ())]
        if now and all(now) and passes == trials and trials + len(now) >= RELIABLE_AFTER:
            ready.append(case.id)
    return ready


def promotion_offer(case_ids: Sequence[str]) -> str:
    return (
        f"Passing reliably: {count(len(case_ids), 'capability case')} ({listed(case_ids)}). "
        f"result.promote(CASE_FILE) adds the tag {REGRESSION!r} there."
    )
