"""Every combination of some settings' values, each with a name."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.records.errors import InputError

MOST_COMBINATIONS = 500
LONGEST_LABEL = 24


def combinations(name: str, axes: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The settings of each, with a `name` such as "base/claude-haiku-4-5/terse"."""
    if not axes or "name" in axes:
        raise InputError(
            "A grid takes the settings to vary, as in model=[...], and makes the names itself."
        )
    labelled = {setting: _labelled(setting, values) for setting, values in axes.items()}
    if (size := math.prod(map(len, labelled.values()))) > MOST_COMBINATIONS:
        raise InputError(
            f"The grid has {size:,} combinations, and the limit is {MOST_COMBINATIONS}. "
            "Vary fewer settings at once."
        )
    return [
        {setting: labelled[setting][label] for setting, label in zip(axes, labels, strict=True)}
        | {"name": "/".join([name, *labels])}
        for labels in itertools.product(*labelled.values())
    ]


def _labelled(setting: str, values: Any) -> dict[str, Any]:
    """A mapping brings its own labels. A list's values label themselves if they are short."""
    if isinstance(values, Mapping) and values:
        return {str(label): value for label, value in values.items()}
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, (str, bytes)) or not isinstance(values, Sequence) or not values:
        raise InputError(
            f"The grid's {setting} is {values!r:.60}. Give a list of values, or a mapping from "
            "a short label to each value."
        )
    if len(values) <= MOST_COMBINATIONS and any(values.count(value) > 1 for value in values):
        raise InputError(f"The grid's {setting} has one value twice. List each once.")
    labels = [_label(setting, value) for value in values]
    if not all(labels) or len(set(labels)) < len(labels):
        labels = [f"{setting}-{number}" for number in range(1, len(values) + 1)]
    return dict(zip(labels, values, strict=True))


def _label(setting: str, value: Any) -> str:
    if setting == "model":
        return str(value)
    # A URL or a header may hold a key, which a name would show everywhere.
    if setting in ("url", "base_url", "api_key_env"):
        return ""
    text = str(value) if isinstance(value, str | float | int | None) else ""
    text = getattr(value, "__name__", text)
    is_short = 0 < len(text) <= LONGEST_LABEL and text.isprintable() and " " not in text
    return f"{setting}={text}" if is_short else ""
