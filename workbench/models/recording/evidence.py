"""What a stored trial shows of the prompts and tools in its agent's own calls."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from workbench.records.run import VariantInfo
from workbench.records.trial import Timing, Trial

IN_A_TOOL = -1
"""The index of a call that a tool made, since its reply is in no transcript."""
OF_A_CALL = ("model", "system", "tools")
SWAPPED_IN = (*OF_A_CALL, "model_swaps", "system_edits", "tool_descriptions")
SENTENCE_END = re.compile(r"(\n+|(?<=[.!?]) +)")


def may_be_seen(info: VariantInfo) -> bool:
    """Whether it is the user's own agent, and the recorder looks at its calls."""
    is_own = "task" in info.settings or "command" in info.settings
    return is_own and info.settings.get("capture", True)


def seen_settings(trial: Trial) -> Iterator[tuple[Timing, Mapping[str, Any]]]:
    """Each seen call, with its model, system prompt and tools as a variant's settings have them."""
    sent: dict[str, str] = {}
    for call in trial.timings:
        if call.exchange:
            sent |= call.exchange
            yield call, {**sent, "tools": json.loads(sent["tools"])}


def as_seen_in(trial: Trial, info: VariantInfo) -> VariantInfo:
    """The user's own agent with the prompts and tools that it sent, in place of its swaps."""
    if not may_be_seen(info):
        return info
    settings = {name: value for name, value in info.settings.items() if name not in SWAPPED_IN}
    if calls := [sent for _, sent in seen_settings(trial)]:
        prompts = dict.fromkeys(call["system"] for call in calls if call["system"])
        tools = {str(tool.get("name", tool)): tool for call in calls for tool in call["tools"]}
        found = calls[-1]["model"], "\n\n".join(prompts), list(tools.values())
        settings |= dict(zip(OF_A_CALL, found, strict=True))
    return replace(info, settings=settings)


def tells_the_date(sentence: str, moment: datetime) -> bool:
    """Whether it holds that year and day of the month, here or in UTC, and so changes by itself."""
    numbers = set(map(int, re.findall(r"(?<!\d)\d{1,4}(?!\d)", sentence)))
    return any({day.year, day.day} <= numbers for day in (moment, moment.astimezone()))
