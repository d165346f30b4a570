"""When Claude models stop being served."""

from __future__ import annotations

import re
from datetime import date, datetime

from workbench.models.prices import SNAPSHOT_DATE

RETIRED = re.compile(r"claude-(?:instant|[123]\b|sonnet-4(?:-[05])?$|opus-4(?:-[01])?$)")


def is_retired(model: str) -> bool:
    return bool(RETIRED.match(SNAPSHOT_DATE.sub("", model)))


def retires_on(model: str) -> date | None:
    """The announced day, from Anthropic's SDK, so that upgrading it brings newer notices."""
    from anthropic.resources.messages import DEPRECATED_MODELS

    day = DEPRECATED_MODELS.get(model)
    if day is None:
        return None
    return datetime.strptime(re.sub(r"(?<=\d)(?:st|nd|rd|th)", "", day), "%B %d, %Y").date()
