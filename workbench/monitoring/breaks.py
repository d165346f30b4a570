"""Cases that the nightly check found regressed night after night.

Retests have proved these, so they need no test of their own, however few they are.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from workbench.monitoring.records import TrendPoint
from workbench.stats.drops import Drop

NIGHTS_BEFORE = 5
"""How many runs give the pass rate from before a break."""


def find_breaks(series: Sequence[TrendPoint]) -> Iterator[tuple[Drop, list[str]]]:
    """The cases that broke on one night, and did again on a later one. It ends with the last."""
    by_night: defaultdict[int, dict[str, tuple[int, int]]] = defaultdict(dict)
    for case_id, nights, ended in _spells(series):
        if nights[1:]:
            by_night[nights[0]][case_id] = nights[1], ended
    for began, cases in sorted(by_night.items()):
        before = [run for run in range(began) if not series[run].outage][-NIGHTS_BEFORE:]
        detected = min(second for second, _ in cases.values())
        ended = max(ended for _, ended in cases.values())
        drop = Drop(began, detected, before or [began], ended if ended < len(series) else None)
        yield drop, list(cases)


def _spells(series: Sequence[TrendPoint]) -> Iterator[tuple[str, list[int], int]]:
    """A case, the nights on which it regressed, and the first that cleared it or else the end."""
    lasting: defaultdict[str, list[int]] = defaultdict(list)
    for place, point in enumerate(series):
        for case_id in point.regressed:
            lasting[case_id].append(place)
        if point.ruling.gate and not point.outage:
            for case_id in sorted(lasting.keys() - {*point.regressed, *point.ruling.unsettled}):
                yield case_id, lasting.pop(case_id), place
    yield from ((case_id, nights, len(series)) for case_id, nights in lasting.items())
