"""Which traces to pull: a stretch of time, and how many at most."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Self

from workbench.records.errors import InputError

Moment = datetime | date | timedelta | str | None
UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
AGO = re.compile(r"(\d{1,5}(?:\.\d+)?) ?(m|min(?:ute)?s?|h|hours?|d|days?|w|weeks?)")


@dataclass(frozen=True, slots=True)
class Window:
    since: str | None
    until: str | None
    limit: int | None

    @classmethod
    def of(cls, since: Moment, until: Moment, limit: int | None) -> Self:
        if limit is not None and (type(limit) is not int or limit < 1):
            raise InputError(f"limit is {limit!r:.40}. Give a whole number, or None for all.")
        start, end = _instant("since", since), _instant("until", until)
        if start and end and start >= end:
            raise InputError(f"since ({start}) is not before until ({end}). Swap them.")
        return cls(start, end, limit)

    def is_filled_by(self, count: int) -> bool:
        return self.limit is not None and count >= self.limit


def iso(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).isoformat(timespec="microseconds")


def _instant(name: str, given: Moment) -> str | None:
    """A time with no zone is local, as `datetime.now()` gives it."""
    if given is None:
        return None
    if isinstance(given, str) and (ago := AGO.fullmatch(given.strip().lower())):
        given = timedelta(**{UNITS[ago[2][0]]: float(ago[1])})
    if isinstance(given, timedelta):
        given = datetime.now(UTC) - given
    try:
        return iso(datetime.fromisoformat(str(given).strip()).timestamp())
    except ValueError:
        raise InputError(
            f"{name} is {given!r:.40}. Give a time ago, such as '24h' or '7d', or a time, such as "
            "'2027-01-31T09:30'."
        ) from None
