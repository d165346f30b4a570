"""Signs that a suite no longer tests what it seems to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from itertools import takewhile

from workbench.agents.template import placeholders
from workbench.models.retirement import is_retired, retires_on
from workbench.records.case import Case, spelt_ids
from workbench.records.hashing import digest
from workbench.records.history import TrendPoint, by_series
from workbench.records.run import JudgeInfo, VariantInfo
from workbench.stats.intervals import mean_interval
from workbench.store.case_history import Stretch
from workbench.views.wording import as_text, count, listed, percent

FEWEST_CASES = 20
FEWEST_TRIALS = 3
MONTH_DAYS = 30
RETIREMENT_NOTICE_DAYS = 120
NOT_EXPECTATIONS = {"id", "input", "tags", "split", "metadata", "selected_by"}


@dataclass(frozen=True, slots=True)
class Problem:
    kind: str
    message: str
    """What is wrong, and the remedy."""
    cases: Sequence[str] = ()


def too_few(cases: Sequence[Case]) -> Iterator[Problem]:
    if len(cases) < FEWEST_CASES:
        low, _ = mean_interval([1.0] * len(cases))
        yield Problem(
            "too few cases",
            f"With {count(len(cases), 'case')}, an agent that passes them all may still pass only "
            f"{percent(low)} of others like them. Aim for {FEWEST_CASES} or more.",
        )


def duplicates(cases: Sequence[Case], variants: Sequence[VariantInfo]) -> Iterator[Problem]:
    """Cases that ask the same thing, but for capitals, spacing and the closing mark."""
    fields = _fields_in_prompts(variants)
    groups = defaultdict(list)
    for case in cases:
        asked = " ".join(as_text(case.input).casefold().split()).rstrip(".?!。？！")
        seen = {k: v for k, v in case.metadata.items() if fields is None or k in fields}
        groups[digest([asked, seen])].append(case.id)
    for ids in groups.values():
        if len(ids) > 1:
            said = f"{listed(spelt_ids(ids), 8)} ask the same thing, so it counts {len(ids)} times."
            yield Problem("duplicates", f"{said} Keep one, with all their checks.", ids)


def _fields_in_prompts(variants: Sequence[VariantInfo]) -> set[str] | None:
    """None where an agent may read any of a case's metadata."""
    settings = [variant.settings for variant in variants]
    if not settings or any("model" not in own or "setup" in own for own in settings):
        return None
    texts = [t for s in settings for t in (s.get("system"), s.get("prompt"), *s.get("steps", ()))]
    return {name for text in texts if text for name in placeholders(text)}


def never_passed(cases: Sequence[Case], record: Sequence[Stretch]) -> Iterator[Problem]:
    totals: defaultdict[tuple[str, str], list[Stretch]] = defaultdict(list)
    for stretch in record:
        totals[stretch.case_id, stretch.case_hash].append(stretch)
    ids = [
        case.id
        for case in cases
        if not any(stretch.passed for stretch in totals[case.id, case.content_hash])
        and sum(stretch.trials for stretch in totals[case.id, case.content_hash]) >= FEWEST_TRIALS
    ]
    if ids:
        said = f"No variant has ever passed {listed(spelt_ids(ids), 8)}."
        yield Problem("never passed", f"{said} Read the answers: the case may be at fault.", ids)


def turned_green(
    cases: Sequence[Case], versions: Iterable[Case], record: Sequence[Stretch]
) -> Iterator[Problem]:
    """Cases that mostly failed until their expectations were edited, and passed at once after."""
    known = {(case.id, case.content_hash): case for case in versions}
    by_case = defaultdict(list)
    for stretch in record:
        by_case[stretch.case_id].append(stretch)
    for case in cases:
        own = by_case[case.id]
        after = next((stretch for stretch in own if stretch.case_hash == case.content_hash), None)
        if after is None or after.passed * 2 <= after.trials:
            continue
        earlier = [
            stretch
            for stretch in own[: own.index(after)]
            if (old := known.get(stretch[:2])) and old.input == case.input
        ]
        same_agent = [stretch for stretch in earlier if stretch.fingerprint == after.fingerprint]
        for before in (same_agent or earlier)[-1:]:
            was, now = known[before[:2]].to_dict(), case.to_dict()
            edits = [
                f"{name} went from {_shown(was, name)} to {_shown(now, name)}"
                for name in {**was, **now}
                if name not in NOT_EXPECTATIONS and was.get(name, ...) != now.get(name, ...)
            ]
            if edits and before.passed * 2 < before.trials:
                yield Problem(
                    "turned green",
                    f"{case.id} passed {before.passed} of {before.trials} trials, and "
                    f"{after.passed} of {after.trials} once {' and '.join(edits)}"
                    f"{'' if same_agent else ' (the agent changed too)'}. "
                    "Make sure that the old expectation was wrong.",
                    [case.id],
                )


def _shown(fields: Mapping[str, object], name: str) -> str:
    return f"{fields[name]!r:.80}" if name in fields else "nothing"


def saturated(points: Sequence[TrendPoint]) -> Iterator[Problem]:
    for (_, variant), series in by_series(points).items():
        graded = [point for point in reversed(series) if point.errors < point.trials]
        streak = list(takewhile(lambda point: point.passed + point.errors == point.trials, graded))
        days = _days_since(streak[-1].at) - _days_since(streak[0].at) if streak else 0
        if days >= MONTH_DAYS - 1 and len(streak) >= FEWEST_TRIALS:
            yield Problem(
                "saturated",
                f"{variant} has been at 100% since {streak[-1].day}, over "
                f"{count(len(streak), 'run')}. The suite can show no gain: add harder cases.",
            )


def unaudited(judge: JudgeInfo, audited_at: str | None) -> Iterator[Problem]:
    remedy = "Label a sample of the answers that it graded."
    if not judge.trusted:
        yield Problem("unchecked judge", f"The judge {judge.name!r}: {judge.standing}. {remedy}")
    elif audited_at and (days := _days_since(audited_at)) > MONTH_DAYS:
        said = f"The judge {judge.name!r} was last checked by a person {days} days ago."
        yield Problem("overdue judge", f"{said} {remedy}")


def retiring(models: Iterable[str]) -> Iterator[Problem]:
    for model in dict.fromkeys(model for model in models if model.startswith("claude-")):
        day = retires_on(model)
        left = -_days_since(day.isoformat()) if day else None
        if is_retired(model) or (left is not None and left <= 0):
            yield Problem("retiring model", f"{model} is retired. Move to a newer model.")
        elif left is not None and left <= RETIREMENT_NOTICE_DAYS:
            yield Problem(
                "retiring model",
                f"{model} retires on {day}, in {count(left, 'day')}. Compare it with a newer "
                "model while it still answers.",
            )


def _days_since(moment: str | None) -> int:
    return (datetime.now(UTC).date() - date.fromisoformat(moment[:10])).days if moment else 0
