"""Stable digests of plain data."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

_sorted_json = json.JSONEncoder(sort_keys=True).encode


def digest(value: object) -> str:
    """A short hash of JSON-like data that is the same in every process."""
    return hashlib.sha256(_sorted_json(jsonable(value)).encode()).hexdigest()[:20]


def jsonable(value: Any) -> Any:
    """`value` as strict JSON data. NaN and infinity become None; other objects become text."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, (list, tuple)):
        return [jsonable(item) for item in value]
    if isinstance(value, (dict, Mapping)):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, (set, frozenset)):
        return sorted(map(jsonable, value), key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f.name: jsonable(getattr(value, f.name)) for f in dataclasses.fields(value)}
    for converter in ("model_dump", "tolist"):  # pydantic, numpy
        if hasattr(type(value), converter):
            return jsonable(getattr(value, converter)())
    return str(value)


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(jsonable(value), ensure_ascii=False)
