"""A workbook's cell as its author saw it, except that nothing is rounded away."""

from __future__ import annotations

import datetime
import re

LOCALE_OR_PADDING = re.compile(r"\[\$-[^\]]*\]|[_*].|[\\\"]")
CURRENCY = re.compile(r"\[\$([^\]-]+)[^\]]*\]")
NUMBER = re.compile(r"([$€£¥]? ?)(#,##)?(0+)(?:\.(0+))?( ?[$€£¥%]?)")
CLOCK = re.compile(r"\[?(h+|m+)\]?([:.])(mm|ss)(:ss)?( ?am/pm)?")


def shown(value: object, number_format: str) -> str:
    if isinstance(value, str):
        return re.sub("_x000[dD]_", "\r", value)
    if isinstance(value, bool):
        return str(value).upper()
    layout = LOCALE_OR_PADDING.sub("", CURRENCY.sub(r"\1", number_format.partition(";")[0]))
    if isinstance(value, (int, float)):
        return _number(value, layout.strip())
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.time):
        since_midnight = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
        return _clock(since_midnight, layout) or value.isoformat()
    if isinstance(value, datetime.timedelta):
        return _clock(value, layout) or str(value)
    return str(value)


def _number(value: float, layout: str) -> str:
    percent = "%" * layout.endswith("%")
    value = value * 100 if percent else value
    exact = str(value) if isinstance(value, int) else f"{value:.15g}"
    if parts := NUMBER.fullmatch(layout):
        before, grouped, whole, decimals, after = parts.groups("")
        width = len(whole) + len(decimals) + bool(decimals)
        padded = f"{abs(value):0{width}.{len(decimals)}f}"
        if float(padded) == abs(float(exact)):
            # A bare 1,234 could be read back as a decimal, so only money keeps its commas.
            digits = f"{abs(value):,.{len(decimals)}f}" if grouped and before + after else padded
            return f"{'-' * (value < 0)}{before}{digits}{after}"
    return exact + percent


def _clock(span: datetime.timedelta, layout: str) -> str | None:
    parts = CLOCK.fullmatch(layout.lower())
    if not parts or span.microseconds or span.days < 0:
        return None
    first, mark, _, with_seconds, half_day = parts.groups("")
    minutes, seconds = divmod(int(span.total_seconds()), 60)
    if first[0] == "m":
        return f"{minutes:0{len(first)}}{mark}{seconds:02}"
    hours, minutes = divmod(minutes, 60)
    ending = f":{seconds:02}" if with_seconds or seconds else ""
    if half_day:
        ending += half_day.replace("am/pm", "AM" if hours % 24 < 12 else "PM")
        hours = hours % 12 or 12
    return f"{hours:0{len(first)}}{mark}{minutes:02}{ending}"
