"""Which runs were on the same suite, told from their cases alone."""

from __future__ import annotations

from collections.abc import Collection, Sequence

Cases = frozenset[str]

ESTABLISHED_RUNS = 3
MOST_REMOVED = 0.1


def number_suites(runs: Sequence[Cases], watched: Collection[Cases] = ()) -> list[int | None]:
    """For each run, oldest first, its suite's number; None for a run on part of a suite.

    A set of cases continues a suite if it takes over from that suite's last set and resembles it.
    Sets that are run side by side, such as a suite and its smoke tests, never do. A set that is
    `watched` every night is a suite, even if it is part of another.
    """
    places: dict[Cases, list[int]] = {}
    for place, cases in enumerate(runs):
        places.setdefault(cases, []).append(place)
    suites: list[list[Cases]] = []
    for cases, own in places.items():
        for suite in suites:
            if places[suite[-1]][-1] < own[0] and _continues(cases, suite[-1], places[suite[-1]]):
                suite.append(cases)
                break
        else:
            suites.append([cases])
    spans = [sorted(place for cases in suite for place in places[cases]) for suite in suites]
    whole = [
        suite
        for suite, span in zip(suites, spans, strict=True)
        if any(cases in watched for cases in suite)
        or not any(
            _is_part(suite[-1], other) and (len(span) < ESTABLISHED_RUNS or span[0] < theirs[-1])
            for other, theirs in zip(suites, spans, strict=True)
            if other is not suite
        )
    ]
    numbers = {cases: number for number, suite in enumerate(whole, 1) for cases in suite}
    return [numbers.get(cases) for cases in runs]


def _continues(new: Cases, old: Cases, runs_of_old: Sequence[int]) -> bool:
    kept = len(new & old)
    if new < old:
        return len(old) - kept <= max(1, MOST_REMOVED * len(old)) and kept > 1
    return 2 * kept >= len(old) and (2 * kept >= len(new) or len(runs_of_old) >= ESTABLISHED_RUNS)


def _is_part(cases: Cases, suite: Sequence[Cases]) -> bool:
    return any(cases < other for other in suite)
