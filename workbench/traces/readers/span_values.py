"""The times, counts and nested values in a span, as tracing tools write them."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from workbench.formats.cells import first, is_missing, parse_number
from workbench.formats.json_text import json_or_text
from workbench.records.errors import InputError

LATEST_UNIX_TIME = 1e11


def text(fields: Mapping[str, Any], keys: Iterable[str]) -> str | None:
    value = first(fields, keys)
    return None if value is None else str(value)


def number(fields: Mapping[str, Any], keys: Iterable[str]) -> float | None:
    value = first(fields, keys)
    if type(value) in (int, float):
        return float(value) if 0 <= value < math.inf else None
    return None if isinstance(value, (dict, list)) else parse_number(value)


def count(fields: Mapping[str, Any], keys: Iterable[str]) -> int:
    return int(number(fields, keys) or 0)


def moment(value: Any) -> float | None:
    """Unix time from ISO 8601 (UTC unless it says otherwise), or from seconds to nanoseconds."""
    if is_missing(value):
        return None
    if isinstance(value, list) and len(value) == 2:  # OpenTelemetry for JavaScript
        return float(value[0]) + float(value[1]) / 1e9
    with suppress(ValueError, TypeError):
        amount = float(value)
        for unit in (1, 1e3, 1e6, 1e9):
            if 0 <= amount / unit < LATEST_UNIX_TIME:
                return amount / unit or None
    try:
        parsed = datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise InputError(
            f"{value!r:.60} is not a time. Write it as in 2027-01-31T09:30:00Z."
        ) from None
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def unquoted(value: Any) -> Any:
    """Text that was written out as a JSON string, without its quotes."""
    if isinstance(value, str) and value.startswith('"') and value.endswith('"'):
        with suppress(ValueError):
            return json.loads(value)
    return value


def paths(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """A value and everything in it, JSON within text too, under paths such as `input.user.0`."""
    value = json_or_text(value)
    if path and value is not None:
        yield path, value
    if isinstance(value, (dict, list)):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths(child, f"{path}.{key}" if path else str(key))
